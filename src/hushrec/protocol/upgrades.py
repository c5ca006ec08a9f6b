"""What hushrec 0.1 stored, in today's forms."""

from typing import Any

import msgspec
import numpy as np

from hushrec.protocol.device.attendance import Account, Attendance
from hushrec.protocol.ledger import Debit, Ledger, Moment, default_lifetime_epsilon
from hushrec.protocol.quota import Shown

DEVICE_SHELVES_V1 = "pending", "credential"
"""A report of protocol 1 and its secret. No server takes it, and its debit stays."""

_RESEARCH_RULES = "daily_queries", "query_key_bits", "private_scores"


class AccountV1(msgspec.Struct):
    rounds: tuple[int, ...] = ()
    cost: float = 0.0
    exact: bool = False
    time: float = 0.0


class LedgerV1(msgspec.Struct):
    accounts: dict[bytes, AccountV1] = {}


def ledger_from_v1(old: LedgerV1) -> Ledger:
    """Recent debits still count against the period. The allowance for life starts now."""
    accounts = sorted(old.accounts.values(), key=lambda each: each.time)
    debits = [Debit(Moment(each.time, each.time), np.array([each.cost])) for each in accounts]
    return Ledger(np.zeros(1), debits, unlimited=sum(each.cost for each in accounts))


def attendance_from_v1(old: LedgerV1) -> Attendance:
    accounts = {
        plan: Account(Moment(each.time, each.time), np.array([each.cost]))
        for plan, each in old.accounts.items()
    }
    exact = sum(len(each.rounds) for each in old.accounts.values() if each.exact)
    return Attendance(1, accounts, exact)


class ShownV1(msgspec.Struct):
    until: float
    items: set[str]


def shown_from_v1(old: ShownV1) -> Shown:
    return Shown([(old.until, old.items)])


def deployment_from_v1(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a deployment in any format, in the current one."""
    if fields.get("format", 1) != 1:
        return fields
    old = msgspec.convert(fields, _DeploymentV1)
    policy, keys = dict(old.policy), dict(old.sum)
    policy["research"] = {rule: policy.pop(rule) for rule in _RESEARCH_RULES if rule in policy}
    if policy.pop("quotients", False):
        keys["name"] = "paillier-quotients"
    life = {"lifetime_epsilon": default_lifetime_epsilon(old.devices)}
    policy["budget"] = life | msgspec.convert(policy.get("budget", {}), dict[str, Any])
    return fields | {"format": 2, "policy": policy, "sum": keys}


class _DeploymentV1(msgspec.Struct):
    devices: int
    policy: dict[str, Any]
    sum: dict[str, Any]
