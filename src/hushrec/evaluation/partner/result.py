"""What `evaluate_partnership` finds."""

from typing import Any, Literal

import msgspec

from hushrec.margins import Gain, Verdict
from hushrec.partner.tastes.worth import Customers as Customers
from hushrec.partner.tastes.worth import Measure, Worth

Method = Literal["alone", "scheme", "pooled", "factors", "popular"]


class Accuracy(msgspec.Struct, frozen=True):
    """`alone` and `pooled` use the scheme's kind of model on B's data and on both companies'.

    `factors` is B's factor model alone, which the slides' schemes have to beat, and `popular`
    lists B's most rated items. `new` customers have no value at B. Plays have no errors.
    """

    customers: Customers
    method: Method
    rows: int
    rmse: float | None
    mae: float | None
    ndcg10: float | None


class AgainstAlone(msgspec.Struct, frozen=True):
    """The scheme against the best that B does alone, on the same test rows."""

    customers: Customers
    measure: Measure
    alone: float
    together: float
    gain: Gain


class RoleCost(msgspec.Struct, frozen=True):
    cpu_seconds: float
    sent_bytes: int


class Similarities(msgspec.Struct, frozen=True):
    """Normalised similarities of sampled pairs: w_A·S^A + w_B·S^B beside the joined data's."""

    combined: list[float]
    joined: list[float]
    max_gap: float
    mean_gap: float


class Operations(msgspec.Struct, frozen=True, kw_only=True):
    """One prediction under encryption, on average, counted as the slides count."""

    queries: int
    encryptions: float
    products: float
    powers: float
    decryptions: float
    seconds: float
    sent_bytes: float
    max_difference: float
    """From the same prediction in the clear."""


class PartnerEvaluation(msgspec.Struct, frozen=True, kw_only=True):
    """`rmse` and `mae` are the scheme's, over all test rows; None if B has plays.

    `verdict` is "gain" if some of the `comparisons` show one beyond its margin, and none a loss.
    `measured` is what B itself finds in the protocol, on rows held out of its training data.
    `seconds` and `roles` cover the scheme's job, matching included, and not the comparisons.
    """

    scheme: str
    shared_users: int
    verdict: Verdict
    rmse: float | None
    mae: float | None
    rmse_alone: float | None
    rmse_pooled: float | None
    ndcg10: float | None
    ndcg10_alone: float | None
    seconds: float
    accuracy: list[Accuracy]
    comparisons: list[AgainstAlone]
    measured: Worth | None
    roles: dict[Literal["A", "B"], RoleCost]
    similarities: Similarities | None
    operations: Operations | None

    def row(self, customers: Customers, method: Method) -> Accuracy | None:
        wanted = (r for r in self.accuracy if (r.customers, r.method) == (customers, method))
        return next(wanted, None)

    def compared(self, customers: Customers, measure: Measure) -> AgainstAlone | None:
        wanted = (c for c in self.comparisons if (c.customers, c.measure) == (customers, measure))
        return next(wanted, None)

    def recovered(self, customers: Customers) -> float | None:
        """The part of the RMSE gap between B alone and pooled data that the scheme closes."""
        rmse = {row.method: row.rmse or 0 for row in self.accuracy if row.customers == customers}
        gap = rmse["alone"] - rmse["pooled"] if rmse else 0
        return (rmse["alone"] - rmse["scheme"]) / gap if gap > 1e-3 else None

    def as_dict(self) -> dict[str, Any]:
        """Everything but the sampled pairs."""
        plain: dict[str, Any] = msgspec.to_builtins(self)
        for pairs in ("combined", "joined"):
            (plain["similarities"] or {}).pop(pairs, None)
        return plain
