"""What a deployment file says about neighbour queries, in its table `policy.research`."""

import msgspec

from hushrec.crypto.paillier.keys import check_key_bits
from hushrec.errors import FormatError, InputError
from hushrec.protocol.deployment import Policy, Section
from hushrec.protocol.plan import Count


class QueryRules(Section, frozen=True, kw_only=True):
    daily_queries: Count = 20
    """How many peers' neighbour queries a device answers in 24 hours, and how many it may ask."""
    query_key_bits: int = 3072
    private_scores: bool = False
    """item-knn's similarities stay on the recommender, and devices ask it for scores."""


def query_rules(policy: Policy) -> QueryRules:
    try:
        rules = msgspec.convert(policy.research, QueryRules)
    except msgspec.ValidationError as error:
        raise FormatError(f"the deployment's policy.research is wrong ({error})") from None
    check_key_bits(rules.query_key_bits)
    return rules


def with_quotients(sum: str) -> str:
    if sum != "paillier":
        raise InputError("only item-knn over the paillier sum has quotients; choose both")
    return "paillier-quotients"
