"""The field elements that each seed stands for. Device and servers must draw them alike."""

import numpy as np

from hushrec.crypto.pine.field import Elements, Words
from hushrec.crypto.pine.instance import MAIN_PROOFS, NORM_PROOFS, Pine
from hushrec.crypto.pine.xof import SEED_BYTES, Server, Stream, Usage, joint_seed

_COUNTS = bytes([NORM_PROOFS, MAIN_PROOFS])
_HELPER = bytes([Server.HELPER])


def split_seeds(joined: bytes) -> list[bytes]:
    return [bytes(joined[at : at + SEED_BYTES]) for at in range(0, len(joined), SEED_BYTES)]


def helper_encoding(seed: bytes, count: int) -> Words:
    """The start of the helper's share of the encoding."""
    return Stream(seed, Usage.ENCODING_SHARE, _HELPER).words(count)


def helper_proofs(pine: Pine, seed: bytes) -> Words:
    return Stream(seed, Usage.PROOF_SHARE, _COUNTS, _HELPER).words(pine.proofs_length)


def wire_seeds(pine: Pine, seed: bytes) -> tuple[Elements, Elements]:
    """Those of the norm proof, and a row for each main proof."""
    count = pine.norm_chunk + MAIN_PROOFS * 2 * pine.main_chunk
    drawn = Stream(seed, Usage.WIRE_SEEDS, _COUNTS).words(count).astype(np.uint64)
    return drawn[: pine.norm_chunk], drawn[pine.norm_chunk :].reshape(MAIN_PROOFS, -1)


def joint_randomness(parts: bytes) -> Elements:
    """For each main proof, what combines the flags, the checks and the circuit's four results."""
    stream = Stream(joint_seed(Usage.JOINT_SEED, parts), Usage.JOINT_RANDOMNESS, _COUNTS[1:])
    return stream.words(3 * MAIN_PROOFS).astype(np.uint64).reshape(MAIN_PROOFS, 3)


def query_points(key: bytes, nonce: bytes) -> list[int]:
    """Where the norm proof is opened, then each main proof."""
    points = Stream(key, Usage.QUERY_POINTS, _COUNTS, nonce).words(NORM_PROOFS + MAIN_PROOFS)
    return list(map(int, points))
