"""The personal server: it holds the model and the shelf, and shows only what the quota allows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError, HushrecError
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.loading import model_from_bytes
from hushrec.models.model import Model
from hushrec.models.pulse.trending import Trending
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.publishing import MODEL, NOTICE, SHELF_CHANGE, TRENDS, Notice, NoticeV1
from hushrec.protocol.quota import Shown
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, expendable
from hushrec.protocol.upgrades import ShownV1, shown_from_v1


class Held(msgspec.Struct, frozen=True):
    """The model that a device holds."""

    version: int
    id: bytes = b""


_NOTICE = expendable("notice", bytes)
_SEALED_MODEL = expendable("sealed-model", bytes)
_HELD = expendable("model-version", Held, {1: (int, Held)})
_SHELF = expendable("shelf", bytes)
_SHELF_DIGEST = expendable("shelf-digest", bytes)
_SEALED_CANDIDATE = expendable("sealed-candidate", bytes)
_SEALED_TRENDS = expendable("sealed-trends", bytes)
_SHOWN = expendable("shown", Shown, {1: (ShownV1, shown_from_v1)})


class PersonalServer:
    def __init__(self, deployment: Deployment) -> None:
        self._keys = deployment.recommender_key, deployment.model_key
        self._policy = deployment.policy
        self._notice: tuple[bytes, Notice] | None = None
        self.drop_caches()

    def drop_caches(self) -> None:
        self._model: tuple[Held, Model[Any]] | None = None
        self._shelf = b"", Catalogue([])
        self._listing: tuple[tuple[Held | None, bytes, bytes | None], Model[Any]] | None = None

    def read_notice(self, signed: bytes) -> Notice:
        if not self._notice or self._notice[0] != signed:
            self._notice = signed, NOTICE.read(signed, *self._keys)
        return self._notice[1]

    def keep_notice(self, records: Records, signed: bytes) -> None:
        _NOTICE.put(records, signed)

    def keep_model(self, records: Records, sealed: bytes, id: bytes) -> None:
        held, model = self._opened(sealed)
        if held.id != id:
            raise FormatError("the recommender sent another model than it announced; sync again")
        _SEALED_MODEL.put(records, sealed)
        _HELD.put(records, held)
        self._model = held, model

    def sealed_candidate(self, records: Records, id: bytes) -> bytes | None:
        """The stored one, if it is this model and undamaged."""
        with suppress(HushrecError):
            if (sealed := _SEALED_CANDIDATE.get(records)) and MODEL.read(
                sealed, *self._keys
            ).id == id:
                return sealed
        return None

    def candidate(self, records: Records, sealed: bytes, id: bytes) -> KeyedModel[Any] | None:
        """Keep it, and give it over the shelf if it can be tallied."""
        held, model = self._opened(sealed)
        if held.id != id:
            raise FormatError("the recommender sent another model than it announced; sync again")
        _SEALED_CANDIDATE.put(records, sealed)
        return model.over(self.shelf(records)) if isinstance(model, KeyedModel) else None

    def trends_id(self, records: Records) -> bytes | None:
        """Empty if there are none, and None if they are damaged."""
        with suppress(HushrecError):
            sealed = _SEALED_TRENDS.get(records)
            return TRENDS.read(sealed, *self._keys)[0] if sealed else b""
        return None

    def keep_trends(self, records: Records, sealed: bytes | None) -> None:
        records.drop(_SEALED_TRENDS.name)
        if sealed:
            TRENDS.read(sealed, *self._keys)
            _SEALED_TRENDS.put(records, sealed)

    def change_shelf(self, records: Records, sealed: bytes, base: bytes, result: bytes) -> None:
        change = SHELF_CHANGE.read(sealed, *self._keys)
        if change.result != result or change.base not in (base, b""):
            raise FormatError("the recommender sent another shelf than it announced; sync again")
        if change.base and _SHELF_DIGEST.get(records) != base:
            return  # another process was quicker
        changed = change.applied(self.shelf(records) if change.base else Catalogue([]))
        _SHELF.put(records, changed.to_bytes())
        _SHELF_DIGEST.put(records, result)
        self._shelf = result, changed

    def shelf(self, records: Records) -> Catalogue:
        try:
            if (digest := _SHELF_DIGEST.get(records) or b"") != self._shelf[0]:
                stored = _SHELF.get(records) or b""
                self._shelf = digest, Catalogue.from_bytes(stored) if digest else Catalogue([])
        except HushrecError as error:
            raise FormatError(f"the stored shelf is unusable ({error}); sync again") from None
        return self._shelf[1]

    def sound_shelf(self, records: Records) -> bytes:
        """The digest of the stored shelf, unless it is damaged."""
        with suppress(HushrecError):
            if _SHELF.get(records):
                return _SHELF_DIGEST.get(records) or b""
        return b""

    def holds(self, records: Records, id: bytes) -> bool:
        """Whether an undamaged copy of this model is stored."""
        with suppress(HushrecError):
            held, sealed = _HELD.get(records), _SEALED_MODEL.get(records)
            if held and sealed and held.id == id:
                published = MODEL.read(sealed, *self._keys)
                return Held(published.version, published.id) == held
        return False

    def version(self, records: Records) -> int | None:
        held = _HELD.get(records)
        return held.version if held else None

    def clear(self, records: Records) -> None:
        for each in (
            _NOTICE,
            _SEALED_MODEL,
            _SEALED_CANDIDATE,
            _SEALED_TRENDS,
            _HELD,
            _SHELF,
            _SHELF_DIGEST,
        ):
            records.drop(each.name)

    def model(self, records: Records) -> Model[Any]:
        """The model over the shelf of the last sync; before any training, the fallback."""
        basis = _HELD.get(records), _SHELF_DIGEST.get(records) or b"", _SEALED_TRENDS.get(records)
        if not self._listing or self._listing[0] != basis:
            model = self._over_shelf(records, basis[0])
            if basis[2] and isinstance(model, KeyedModel):
                model = Trending(model, TRENDS.read(basis[2], *self._keys)[1])
            self._listing = basis, model
        return self._listing[1]

    def notice(self, records: Records) -> Notice | None:
        signed = _NOTICE.get(records)
        return self.read_notice(signed) if signed else None

    def forget(self, records: Records, items: set[str]) -> None:
        """That these items were shown. They still count against the quota."""
        if periods := _SHOWN.get(records):
            periods.blank(items)
            _SHOWN.put(records, periods)

    def quota_left(self, records: Records) -> int | None:
        """None means no limit."""
        notice = self.notice(records)
        if not (notice and notice.grant):
            return None
        return max(0, notice.grant.items - len((_SHOWN.get(records) or Shown()).of(notice.grant)))

    def release(self, records: Records, items: Sequence[str]) -> list[bool]:
        """Which of `items` may be shown, in order. Showing one again in a period is free.

        So is any list before the first model or trends, which shows nothing that was learned.
        """
        notice = self.notice(records)
        if not (notice and notice.grant and items and (_HELD.get(records) or notice.trends_id)):
            return [True] * len(items)
        periods = _SHOWN.get(records) or Shown()
        before = len(shown := periods.of(notice.grant))
        for item in items:
            if len(shown) < notice.grant.items:
                shown.add(item)
        if shown.isdisjoint(items):
            raise Refusal(
                Cause.OVER_QUOTA,
                f"this period's quota of {notice.grant.items} recommendations is used up; "
                "sync in the next period",
            )
        if len(shown) > before:
            _SHOWN.put(records, periods)
        return [item in shown for item in items]

    def _over_shelf(self, records: Records, held: Held | None) -> Model[Any]:
        listed = self.shelf(records)
        if held is None:
            return Untrained(listed, self._policy.scale)
        if not self._model or self._model[0] != held:
            try:
                self._model = held, self._opened(_SEALED_MODEL.get(records) or b"")[1]
            except HushrecError as error:
                raise FormatError(f"the stored model is unusable ({error}); sync again") from None
        model = self._model[1]
        if len(listed) and not model.learner.needs_catalogue:
            return model.over(listed)
        notice = self.notice(records)
        gone = notice.withdrawn if isinstance(notice, NoticeV1) else listed.withdrawn
        return model.withdraw(gone) if gone else model

    def _opened(self, sealed: bytes) -> tuple[Held, Model[Any]]:
        published = MODEL.read(sealed, *self._keys)
        try:
            model = model_from_bytes(published.model, self._policy.models)
        except FormatError as error:
            # It is signed, so this is no damage: the app does not allow it, or is too old.
            raise Refusal(Cause.NOT_ALLOWED, str(error)) from None
        if model.scale != self._policy.scale:
            raise Refusal(
                Cause.NOT_ALLOWED,
                f"the recommender serves a {model.learner.name} model on a scale that the "
                "deployment file does not allow",
            )
        return Held(published.version, published.id), model
