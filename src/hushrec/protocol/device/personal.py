"""The personal server: it holds the sealed model, and shows only what the quota allows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from hushrec.errors import FormatError, HushrecError
from hushrec.models.loading import model_from_bytes
from hushrec.models.model import Model
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.publishing import MODEL, NOTICE, Notice
from hushrec.protocol.quota import Shown
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf
from hushrec.protocol.upgrades import ShownV1, shown_from_v1


class Held(msgspec.Struct, frozen=True):
    """The model that a device holds."""

    version: int
    id: bytes = b""


_NOTICE = shelf("notice", bytes)
_SEALED_MODEL = shelf("sealed-model", bytes)
_HELD = shelf("model-version", Held, {1: (int, Held)})
_SHOWN = shelf("shown", Shown, {1: (ShownV1, shown_from_v1)})


class PersonalServer:
    def __init__(self, deployment: Deployment) -> None:
        self._keys = deployment.recommender_key, deployment.model_key
        self._policy = deployment.policy
        self._notice: tuple[bytes, Notice] | None = None
        self._model: tuple[Held, list[str], Model[Any]] | None = None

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
        self._model = held, [], model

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
        for each in (_NOTICE, _SEALED_MODEL, _HELD):
            records.drop(each.name)

    def model(self, records: Records) -> Model[Any]:
        """The model, without the items that were withdrawn at the last sync."""
        held, notice = _HELD.get(records), self.notice(records)
        if held is None or notice is None:
            raise Refusal(
                Cause.NOT_FOUND, "this device has no model yet; sync once a training has finished"
            )
        if not self._model or self._model[:2] != (held, notice.withdrawn):
            try:
                model = self._opened(_SEALED_MODEL.get(records) or b"")[1]
            except HushrecError as error:
                raise FormatError(f"the stored model is unusable ({error}); sync again") from None
            listed = model.withdraw(notice.withdrawn) if notice.withdrawn else model
            self._model = held, notice.withdrawn, listed
        return self._model[2]

    def notice(self, records: Records) -> Notice | None:
        signed = _NOTICE.get(records)
        return self.read_notice(signed) if signed else None

    def quota_left(self, records: Records) -> int | None:
        """None means no limit."""
        notice = self.notice(records)
        if not (notice and notice.grant):
            return None
        return max(0, notice.grant.items - len((_SHOWN.get(records) or Shown()).of(notice.grant)))

    def release(self, records: Records, items: Sequence[str]) -> list[bool]:
        """Which of `items` may be shown, in order. Showing one again in a period is free."""
        notice = self.notice(records)
        if not (notice and notice.grant and items):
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

    def _opened(self, sealed: bytes) -> tuple[Held, Model[Any]]:
        published = MODEL.read(sealed, *self._keys)
        model = model_from_bytes(published.model, self._policy.models)
        if model.scale != self._policy.scale:
            raise Refusal(
                Cause.NOT_ALLOWED,
                f"the recommender serves a {model.learner.name} model on a scale that the "
                "deployment file does not allow",
            )
        return Held(published.version, published.id), model
