"""The limit on a report's size, in KiB with its proof, and how many values that leaves."""

from hushrec.limits import check_setting
from hushrec.protocol.plan import Plan, Round
from hushrec.protocol.sums.base import SecureSum

DEFAULT_REPORT_KB = 512
LARGEST_REPORT_KB = 2**22

_SMALLEST_REPORT_KB = 24
_ENVELOPE_BYTES = 300
_PROOF_BYTES = 20_288
_BYTES_PER_1000_VALUES = 4_032


def check_report_kb(kb: int | None) -> None:
    check_setting("a report's size in KiB", kb, _SMALLEST_REPORT_KB, LARGEST_REPORT_KB)


def values_within(kb: int) -> int:
    """As many as fit with a proof, whatever the sum, so that all sums learn the same."""
    check_report_kb(kb)
    return (kb * 1024 - _PROOF_BYTES) * 1_000 // _BYTES_PER_1000_VALUES


def report_bytes(round: Round, secure_sum: SecureSum) -> int:
    return secure_sum.vector_bytes(round) + _ENVELOPE_BYTES


def largest_kb(plan: Plan, secure_sum: SecureSum) -> int:
    """Of the plan's reports, rounded up."""
    return -(-max(report_bytes(each, secure_sum) for each in plan.rounds()) // 1024)
