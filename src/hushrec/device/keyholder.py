"""A key holder asks the recommender for totals to open, so it can be a server or a phone."""

from contextlib import closing
from pathlib import Path

import msgspec

from hushrec.cores import THREADS, Workers
from hushrec.formats import Format
from hushrec.io.anchor import AnchoredStore
from hushrec.io.link import Link
from hushrec.protocol.deployment import Address, SumKeys
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import ANSWER, RELEASE, Answer
from hushrec.protocol.plan import read_plan
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.store import Store


class Share(msgspec.Struct, frozen=True, kw_only=True):
    """The file that a dealer writes for one key holder."""

    recommender: Address
    token: str
    sum: SumKeys
    secret_key: bytes
    min_cohort: int

    def __repr__(self) -> str:
        return "Share(…)"


SHARE = Format("key-share", Share)


class KeyHolder:
    """`file` is where the share lies, unless it lies in the store."""

    def __init__(
        self, store: Store, share: Share, file: Path | None = None, workers: Workers = THREADS
    ) -> None:
        self._share, key = share, share.secret_key
        anchored = AnchoredStore(store, key, file, remedy="deal new keys")
        self._helper = Helper(anchored, share.sum.secure_sum(), key, share.min_cohort, workers)

    def answer(self, attempts: int = 5) -> bool:
        """Answer the question that waits for this holder. False if there is none."""
        share = self._share
        with closing(Link(share.recommender, share.token, attempts=attempts)) as link:
            if not (question := link.get("/v2/question")):
                return False
            release = RELEASE.decode(question)
            plan = read_plan(release.plan).digest
            try:
                answer = Answer(plan, release.turn, self._helper.release(release))
            except Refusal as refusal:
                answer = Answer(plan, release.turn, b"", (refusal.cause, refusal.message))
            link.post("/v2/answers", ANSWER.encode(answer))
        return True
