"""The operator's client. It needs only the deployment file and the operator's token."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, Self

from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue, Id, as_ids
from hushrec.data.files import FilePath
from hushrec.errors import InputError
from hushrec.io.link import Link
from hushrec.limits import check_setting
from hushrec.models.registry import default_model
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.plan import MAX_COHORT
from hushrec.protocol.recommender.items import ItemCounts
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.quoting import LEAST_SHARE_WORTH_TRAINING, Quote
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.report_size import check_report_kb
from hushrec.service.folders import OPERATOR_TOKEN, read_deployment
from hushrec.service.recommender import api
from hushrec.service.recommender.item_changes import ItemChanges, adding

DEFAULT_DEADLINE = 86_400.0

_EPSILON_STEP = 1e-6
"""A quoted ε is rounded to this."""


class Operator:
    def __init__(self, folder: FilePath) -> None:
        self.deployment = read_deployment(Path(folder))
        token = (Path(folder) / OPERATOR_TOKEN).read_text(encoding="utf-8-sig").strip()
        # A repeated rollback would go back twice, so the operator repeats by hand.
        self._link = Link(self.deployment.recommender, token, attempts=1, timeout=600)

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self,
        model: str | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        epsilon: float | None = None,
        exact: bool = False,
        warm: bool = False,
        per_period: int | None = None,
        live: bool = False,
        joins: int | None = None,
        devices: int | None = None,
        quorum: int | None = None,
        deadline: float = DEFAULT_DEADLINE,
        seed: int | None = None,
        report_kb: int | None = None,
    ) -> api.TrainingRequest:
        """A training with the defaults: what is left of the budget, or a schedule's share."""
        policy, secure_sum = self.deployment.policy, self.deployment.sum.secure_sum()
        if exact and epsilon is not None:
            raise InputError("exact sums have no epsilon; give one or the other")
        if live and (exact or warm or per_period or joins):
            raise InputError("live training plans itself; drop exact, warm, joins and the schedule")
        check_setting("trainings per period", per_period, 1, 1_000)
        check_setting("the quorum", quorum, policy.min_cohort * secure_sum.groups, MAX_COHORT)
        check_setting("the deadline in seconds", deadline, 0.0, 1e9)
        check_report_kb(report_kb)
        mu = policy.budget.mu / math.sqrt(per_period or 1)
        expected = self.deployment.devices if devices is None else devices
        order = Order(
            model=model or self._usual_model(warm),
            settings=dict(settings or {}),
            mu=None if exact else mu if epsilon is None else mu_of(epsilon, policy.budget.delta),
            devices=expected,
            min_cohort=policy.min_cohort,
            max_cohort=min(2 * max(expected, quorum or 0), MAX_COHORT),
            joins=joins,
            pace=Pace(quorum or expected, deadline),
            warm=warm,
            seed=seed,
            report_kb=report_kb,
            pacing="schedule" if per_period else "",
            tallied=not live,
        )
        if not (exact or epsilon or per_period or live):
            # What the earlier trainings have left, if that is worth a training.
            left = self.quote(api.TrainingRequest(order)).affordable_epsilon - _EPSILON_STEP
            if (
                LEAST_SHARE_WORTH_TRAINING * policy.budget.epsilon
                <= left
                < policy.budget.epsilon - 2 * _EPSILON_STEP
            ):
                order = replace(order, mu=mu_of(left, policy.budget.delta))
        if joins and not quorum:
            rounds = self.quote(api.TrainingRequest(order, per_period)).rounds
            order = replace(order, pace=Pace(min(expected, expected * joins // rounds), deadline))
        if secure_sum.shared:
            # Shares of noise are sized for the minimum cohort, so a low one wastes accuracy.
            least = max(policy.min_cohort, order.pace.quorum // (2 * secure_sum.groups))
            order = order if live else replace(order, min_cohort=least)
        return api.TrainingRequest(order, per_period, live)

    def quote(self, request: api.TrainingRequest) -> Quote:
        return self._link.json("POST", "/v1/quotes", request, Quote)

    def train(self, request: api.TrainingRequest | None = None) -> Quote:
        return self._link.json("POST", "/v1/trainings", request or self.request(), Quote)

    def cancel(self) -> None:
        self._link.json("DELETE", "/v1/trainings", None, NoneType)

    def close_round(self) -> None:
        self._link.json("POST", "/v1/close-round", None, NoneType)

    def status(self) -> api.Status:
        return self._link.json("GET", "/v1/status", None, api.Status)

    def add_items(self, items: Catalogue) -> ItemCounts:
        """A large catalogue goes in parts. If one fails, repeating the whole is safe."""
        return [self._link.json("POST", "/v1/items", part, ItemCounts) for part in adding(items)][
            -1
        ]

    def withdraw_items(self, items: Iterable[Id]) -> ItemCounts:
        return self._link.json("POST", "/v1/items", ItemChanges(withdraw=as_ids(items)), ItemCounts)

    def roll_back(self, version: int | None = None) -> int:
        return self._link.json("POST", "/v1/rollbacks", api.VersionChoice(version), int)

    def promote(self, version: int | None = None) -> int:
        return self._link.json("POST", "/v1/promotions", api.VersionChoice(version), int)

    def release(self) -> None:
        self._link.json("POST", "/v1/unpinnings", api.VersionChoice(), NoneType)

    def set_quota(self, items: int | None, days: float = 30, device: str | None = None) -> None:
        self._link.json("POST", "/v1/quotas", api.Quota(items, days, device), NoneType)

    def issue_tokens(self, devices: Iterable[str]) -> dict[str, str]:
        return self._link.json("POST", "/v1/tokens", api.DeviceNames([*devices]), dict[str, str])

    def list_tokens(self) -> list[api.Token]:
        return self._link.json("GET", "/v1/tokens", None, list[api.Token])

    def revoke_tokens(self, devices: Iterable[str]) -> list[str]:
        return self._link.json("POST", "/v1/revocations", api.DeviceNames([*devices]), list[str])

    def _usual_model(self, warm: bool) -> str:
        known = self.status().versions if warm else None
        if known and known.served:
            return known.served.model
        policy = self.deployment.policy
        usual = default_model(policy.scale)
        return usual if usual in policy.models else policy.models[0]
