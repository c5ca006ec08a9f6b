"""The personal server: it holds the sealed model, and shows only what the quota allows."""

from collections.abc import Sequence
from typing import Any

import msgspec

from hushrec.errors import FormatError
from hushrec.models.loading import model_from_bytes
from hushrec.models.model import Model
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.neighbours.queries import RESULT, forget_queries
from hushrec.protocol.publishing import MODEL, NOTICE, Notice, PublishedModel
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf


class _Shown(msgspec.Struct):
    until: float
    items: set[str]


_NOTICE = shelf("notice", bytes)
_SEALED_MODEL = shelf("sealed-model", bytes)
_VERSION = shelf("model-version", int)
_SHOWN = shelf("shown", _Shown)


class PersonalServer:
    def __init__(self, deployment: Deployment) -> None:
        self._keys = deployment.recommender_key, deployment.model_key
        self._policy = deployment.policy
        self._notice: tuple[bytes, Notice] | None = None
        self._model: tuple[int, list[str], Model[Any]] | None = None

    def read_notice(self, signed: bytes) -> Notice:
        if not self._notice or self._notice[0] != signed:
            self._notice = signed, NOTICE.read(signed, *self._keys)
        return self._notice[1]

    def keep_notice(self, records: Records, signed: bytes) -> None:
        if _NOTICE.get(records) != signed:
            _NOTICE.put(records, signed)

    def keep_model(self, records: Records, sealed: bytes, version: int) -> None:
        self._opened(MODEL.read(sealed, *self._keys), version)
        _SEALED_MODEL.put(records, sealed)
        _VERSION.put(records, version)

    def version(self, records: Records) -> int | None:
        return _VERSION.get(records)

    def clear(self, records: Records) -> None:
        for each in (_NOTICE, _SEALED_MODEL, _VERSION):
            records.drop(each.name)
        forget_queries(records)

    def model(self, records: Records) -> Model[Any]:
        """The model, without the items that were withdrawn at the last sync."""
        version, notice = self.version(records), self.notice(records)
        if version is None or notice is None:
            raise Refusal(
                Cause.NOT_FOUND, "this device has no model yet; sync once a training has finished"
            )
        if not self._model or self._model[:2] != (version, notice.withdrawn):
            model = self._opened(MODEL.read(_SEALED_MODEL.need(records), *self._keys), version)
            listed = model.withdraw(notice.withdrawn) if notice.withdrawn else model
            self._model = version, notice.withdrawn, listed
        held = self._model[2]
        if isinstance(held, PublicPart) and (result := RESULT.get(records)):
            return held.answered(result.totals) if result.model == version else held
        return held

    def notice(self, records: Records) -> Notice | None:
        signed = _NOTICE.get(records)
        return self.read_notice(signed) if signed else None

    def quota_left(self, records: Records) -> int | None:
        """None means no limit."""
        notice = self.notice(records)
        if not (notice and notice.grant):
            return None
        return max(0, notice.grant.items - len(self._shown(records, notice.grant.until).items))

    def release(self, records: Records, items: Sequence[str]) -> list[bool]:
        """Which of `items` may be shown, in order. Showing one again in a period is free."""
        notice = self.notice(records)
        if not (notice and notice.grant and items):
            return [True] * len(items)
        shown = self._shown(records, notice.grant.until)
        before = len(shown.items)
        for item in items:
            if len(shown.items) < notice.grant.items:
                shown.items.add(item)
        if shown.items.isdisjoint(items):
            raise Refusal(
                Cause.OVER_QUOTA,
                f"this period's quota of {notice.grant.items} recommendations is used up; "
                "sync in the next period",
            )
        if len(shown.items) > before:
            _SHOWN.put(records, shown)
        return [item in shown.items for item in items]

    def _shown(self, records: Records, until: float) -> _Shown:
        """Only a signed later period starts afresh: the device's own clock has no say."""
        shown = _SHOWN.get(records)
        return shown if shown and shown.until >= until else _Shown(until, set())

    def _opened(self, published: PublishedModel, version: int) -> Model[Any]:
        model = model_from_bytes(published.model, self._policy.models)
        if published.version != version:
            raise FormatError("the recommender sent another model than it announced; sync again")
        if model.scale != self._policy.scale:
            raise Refusal(
                Cause.NOT_ALLOWED,
                f"the recommender serves a {model.learner.name} model on a scale that the "
                "deployment file does not allow",
            )
        return model
