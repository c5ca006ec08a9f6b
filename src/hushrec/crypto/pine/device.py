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
    product,
    reduce,
    residues,
    subtract,
)
from hushrec.crypto.pine.instance import HELPER_BYTES, NONCE_BYTES, RAND_BYTES, Pine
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
    """Share and prove a vector. `nonce` and `rand` are fresh from the operating system.

    With a chance below 2^-100 a projection of an honest vector falls outside its window. The report
    is then made all the same, and the servers reject it.
    """
    _check(pine, vector, nonce, rand)
    floats = vector.astype(np.float64)  # exact within the bound, and cannot wrap beyond it
    if np.einsum("i,i", floats, floats) > pine.bound**2:
        raise InputError(f"the vector's norm is over the bound of {pine.bound:,}; clip it first")
    return _shard(pine, vector.astype(np.int64, copy=False), nonce, rand)


def forge(pine: Pine, vector: Vector, nonce: bytes, rand: bytes) -> Shares:
    """A cheater's report, for tests and simulations: `shard` without its check of the norm.

    It has the right form and its shares add up to the vector, so only the proof can refuse it.
    """
    _check(pine, vector, nonce, rand)
    with np.errstate(invalid="ignore"):  # huge values overflow, and no proof of them is right
        return _shard(pine, vector.astype(np.int64, copy=False), nonce, rand)


def _check(pine: Pine, vector: Vector, nonce: bytes, rand: bytes) -> None:
    if vector.shape != (pine.length,) or vector.dtype.kind not in "iu":
        raise InputError(f"this proof takes a vector of {pine.length:,} integers")
    if (len(nonce), len(rand)) != (NONCE_BYTES, RAND_BYTES):
        raise InputError(f"a proof takes {NONCE_BYTES} bytes of nonce and {RAND_BYTES} random ones")


def _shard(pine: Pine, vector: NDArray[np.int64], nonce: bytes, rand: bytes) -> Shares:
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
    encoding[pine.length : middle] = _norm_flags(pine, int(vector @ vector) % MODULUS)
    sign_parts = commit(Usage.SIGN_PART, sign_blind, helper_sign_blind, 0, middle)

    projections = project_vector(sign_parts, vector)
    encoding[middle:] = _check_flags(pine, projections)
    joint_parts = commit(Usage.JOINT_PART, joint_blind, helper_joint_blind, middle, end)

    norm_seeds, main_seeds = draws.wire_seeds(pine, wire_seed)
    flags, joint = encoding[pine.length :].astype(np.uint64), draws.joint_randomness(joint_parts)
    main_proofs = _main_proofs(pine, main_seeds, flags, reduce(projections), joint)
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
    return (
        (residues(numbers)[:, None] >> np.arange(width, dtype=np.uint32) & 1).astype(WORD).ravel()
    )


def _norm_proof(pine: Pine, seeds: Elements, vector: NDArray[np.int64]) -> Elements:
    wires = circuits.norm_wires(pine, seeds, vector)
    gram = np.empty((len(wires), len(wires)), np.uint64)
    gram[0] = gram[:, 0] = product(seeds[None], wires.T)[0]
    # No product of two rows is larger than the squared norm, so floats hold it whole.
    gram[1:, 1:] = reduce((wires[1:] @ wires[1:].T).astype(np.int64))
    return np.concatenate([seeds, pine.norm.gadget_polynomial(gram)])


def _main_proofs(
    pine: Pine, seeds: Elements, flags: Elements, projections: Elements, joint: Elements
) -> Elements:
    left, right = circuits.main_wires(pine, seeds, flags[None], projections, joint[None], one=1)
    gram = product(left[0], right[0].swapaxes(-1, -2))
    return np.hstack([seeds, pine.main.gadget_polynomial(gram)]).ravel()
