"""The servers' shares of the vector itself, which they add up once a report is accepted."""

from collections.abc import Iterable

import numpy as np

from hushrec.crypto.pine.draws import helper_encoding
from hushrec.crypto.pine.field import WORD, Words, reduce
from hushrec.crypto.pine.instance import Pine
from hushrec.crypto.pine.xof import SEED_BYTES


def leader_words(pine: Pine, share: bytes) -> Words:
    """The leader's share of the vector, as a view of a share that `query` took."""
    return np.frombuffer(share, WORD, pine.length)


def helper_seed(share: bytes) -> bytes:
    """All that the helper must keep of an accepted report."""
    return share[:SEED_BYTES]


def helper_words(pine: Pine, seed: bytes) -> Words:
    """The helper's share of the vector."""
    return helper_encoding(seed, pine.length)


def helper_total(pine: Pine, seeds: Iterable[bytes]) -> Words:
    """The sum of the helper's shares of up to 2^32 vectors."""
    total = np.zeros(pine.length, np.uint64)
    for seed in seeds:
        total += helper_words(pine, seed)
    return reduce(total).astype(WORD)
