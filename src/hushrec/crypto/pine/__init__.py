"""Secret shares of a vector with a proof that its norm is within a bound.

This is PINE (Rothblum, Omri, Chen and Talwar, 2024) for two servers, in the variant
Pine32HmacSha256Aes128. docs/reference/proofs.md specifies the bytes.

A device calls `shard`. Each server calls `query` on its share, once, and sends the result to the
other. Each then calls `decide`. The words of the accepted shares add up to the vectors' sum.
"""

from hushrec.crypto.pine.device import Shares, forge, shard
from hushrec.crypto.pine.field import MODULUS, Words, add, lift, residues, subtract
from hushrec.crypto.pine.instance import (
    HELPER_BYTES,
    KEY_BYTES,
    MAX_BOUND,
    MAX_LENGTH,
    NONCE_BYTES,
    PUBLIC_BYTES,
    RAND_BYTES,
    Pine,
)
from hushrec.crypto.pine.outputs import helper_seed, helper_total, helper_words, leader_words
from hushrec.crypto.pine.server import Failure, decide, query
from hushrec.crypto.pine.xof import SEED_BYTES, Server

__all__ = [
    "HELPER_BYTES",
    "KEY_BYTES",
    "MAX_BOUND",
    "MAX_LENGTH",
    "MODULUS",
    "NONCE_BYTES",
    "PUBLIC_BYTES",
    "RAND_BYTES",
    "SEED_BYTES",
    "Failure",
    "Pine",
    "Server",
    "Shares",
    "Words",
    "add",
    "decide",
    "forge",
    "helper_seed",
    "helper_total",
    "helper_words",
    "leader_words",
    "lift",
    "query",
    "residues",
    "shard",
    "subtract",
]
