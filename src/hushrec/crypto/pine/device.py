"""The device's step: encode a vector, prove it, and split both between the two servers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.pine import circuits, draws
from hushrec.crypto.pine.field import (
    MODULUS,
    WORD,
    Elements,
    Words,
    dot,
    reduce,
    residues,
    subtract,
)
from hushrec.crypto.pine.instance import HELPER_BYTES, MAIN_PROOFS, NONCE_BYTES, RAND_BYTES, Pine
from hushrec.crypto.pine.projections import project_vector
from hushrec.crypto.pine.xof import Server, Usage, part
from hushrec.errors import InputError

Vector = NDArray[np.integer[Any]]


class Shares(NamedTuple):
    """A report. Both servers get the public share, and each must see only its own other one."""

    public: bytes
    leader: bytes
    helper: bytes


def shard(pine: Pine, vector: Vector, nonce: bytes, rand: bytes) -> Shares:
    """Share and prove a vector. `nonce` and `rand` are random, and serve for one vector only.

    The first HELPER_BYTES of `rand` are the helper's share, so they may be derived from a secret
    that the helper knows. The rest hides the vector from the helper: no server may know it.

    With a chance below 2^-100 a projection of an honest vector falls outside its window. The report
    is then made all the same, and the servers reject it.
    """
    square = _checked_square(pine, vector, nonce, rand)
    if square > pine.bound**2:
        raise InputError(f"the vector's norm is over the bound of {pine.bound:,}; clip it first")
    return _shard(pine, vector.astype(np.int64, copy=False), square, nonce, rand)


def forge(pine: Pine, vector: Vector, nonce: bytes, rand: bytes) -> Shares:
    """A cheater's report, for tests and simulations: `shard` without its check of the norm.

    It has the right form and its shares add up to the vector, so only the proof can refuse it.
    """
    square = _checked_square(pine, vector, nonce, rand) % MODULUS
    with np.errstate(invalid="ignore"):  # huge values overflow, and no proof of them is right
        return _shard(pine, vector.astype(np.int64, copy=False), square, nonce, rand)


def _checked_square(pine: Pine, vector: Vector, nonce: bytes, rand: bytes) -> int:
    if vector.shape != (pine.length,) or vector.dtype.kind not in "iu":
        raise InputError(f"this proof takes a vector of {pine.length:,} integers")
    if (len(nonce), len(rand)) != (NONCE_BYTES, RAND_BYTES):
        raise InputError(f"a proof takes {NONCE_BYTES} bytes of nonce and {RAND_BYTES} random ones")
    floats = vector.astype(np.float64)  # exact within the bound, and cannot wrap beyond it
    return int(np.einsum("i,i", floats, floats))


def _shard(pine: Pine, vector: NDArray[np.int64], square: int, nonce: bytes, rand: bytes) -> Shares:
    encoding_seed, proof_seed, *blinds, wire_seed = draws.split_seeds(rand)
    helper_sign_blind, helper_joint_blind, sign_blind, joint_blind = blinds
    helper = draws.helper_encoding(encoding_seed, pine.encoding_length)
    encoding, leader = np.empty((2, pine.encoding_length), WORD)

    def commit(usage: Usage, blind: bytes, helper_blind: bytes, start: int, stop: int) -> bytes:
        """Share the next stretch of the encoding, and commit to both shares up to its end."""
        leader[start:stop] = subtract(encoding[start:stop], helper[start:stop])
        leader_part = part(usage, blind, Server.LEADER, nonce, leader[:stop])
        return leader_part + part(usage, helper_blind, Server.HELPER, nonce, helper[:stop])

    middle, end = pine.checks_start, pine.encoding_length
    encoding[: pine.length] = residues(vector)
    encoding[pine.length : middle] = _norm_flags(pine, square)
    sign_parts = commit(Usage.SIGN_PART, sign_blind, helper_sign_blind, 0, middle)

    projections = project_vector(sign_parts, vector)
    encoding[middle:] = _check_flags(pine, projections)
    joint_parts = commit(Usage.JOINT_PART, joint_blind, helper_joint_blind, middle, end)

    norm_seeds, main_seeds = draws.wire_seeds(pine, wire_seed)
    flags, joint = encoding[pine.length :].astype(np.uint64), draws.joint_randomness(joint_parts)
    main_proofs = _main_proofs(pine, main_seeds, flags, joint)
    proofs = np.concatenate([_norm_proof(pine, norm_seeds, vector), main_proofs]).astype(WORD)
    leader_proofs = subtract(proofs, draws.helper_proofs(pine, proof_seed))
    long_share = b"".join([leader.data, leader_proofs.data, sign_blind, joint_blind])
    return Shares(sign_parts + joint_parts, long_share, rand[:HELPER_BYTES])


def _norm_flags(pine: Pine, square: int) -> Words:
    return _bits(np.array([square, pine.bound**2 - square]), pine.norm_bits)


def _check_flags(pine: Pine, projections: NDArray[np.int64]) -> Words:
    flags = _bits(projections + (pine.reach - 1), pine.check_bits + 1)
    flags[pine.check_bits :: pine.check_bits + 1] = 1
    return flags


def _bits(numbers: NDArray[np.int64], width: int) -> Words:
    """The lowest bits of each number modulo q, lowest first."""
    bits = residues(numbers)[:, None] >> np.arange(width, dtype=np.uint32) & 1
    return bits.astype(WORD, copy=False).ravel()


def _norm_proof(pine: Pine, seeds: Elements, vector: NDArray[np.int64]) -> Elements:
    """The bound keeps these sums exact: two rows give at most 2^22, and a row and seeds 2^51."""
    rows = circuits.chunks(vector, pine.norm_chunk, np.float32)
    sums = np.empty((1, len(rows) + 1, len(rows) + 1), np.int64)
    sums[:, 0, 0] = dot(seeds[None], seeds)
    sums[:, 0, 1:] = sums[:, 1:, 0] = rows.astype(np.float64) @ seeds.astype(np.float64)
    sums[:, 1:, 1:] = rows @ rows.T
    return np.concatenate([seeds, *pine.norm.gadget_polynomials(sums)])


def _main_proofs(pine: Pine, seeds: Elements, flags: Elements, joint: Elements) -> Elements:
    """A Gram matrix has a row for each left call and a column for each right one, seeds first.

    The flags are bits, so floats hold these sums whole. The gaps are zero, and so are their rows.
    """
    left_seeds, right_seeds = seeds[:, ::2], seeds[:, 1::2]
    left = circuits.chunks(flags, pine.main_chunk)
    right = circuits.right_factors(pine, flags, one=1)
    by_call, by_wire = circuits.scales(pine, joint[:, 0], pine.flag_calls)

    # The scale by call is applied last, when the numbers may be large.
    rows = np.empty((MAIN_PROOFS, 1 + pine.flag_calls, pine.main_chunk))
    rows[:, 0] = left_seeds
    np.multiply(by_wire[:, None].astype(np.float64, order="C"), left, rows[:, 1:])
    grams = np.zeros((MAIN_PROOFS, pine.main.calls + 1, pine.main.calls + 1), np.int64)
    used, of_flags = grams[:, : 1 + pine.flag_calls], grams[:, 1 : 1 + pine.flag_calls]
    used[..., 1:] = (rows.reshape(-1, pine.main_chunk) @ right.T).reshape(*used.shape[:2], -1)
    used[:, 0, 0] = dot(left_seeds, right_seeds)
    of_flags[..., 0] = reduce(by_wire * right_seeds).astype(np.float64) @ left.T
    of_flags[...] = reduce(reduce(of_flags) * by_call[..., None])
    return np.concatenate([seeds, pine.main.gadget_polynomials(grams)], 1).ravel()
