"""What is proved. All of it is linear in the encoding, so the servers work it out on shares.

The norm circuit says that the claimed squared norm is right modulo q. The main circuit says that
every flag is a bit, that the claim is at most the bound's square, and that every projection is the
small number that its bits spell, so that the squared norm did not wrap around q.

The main gadget adds up products. The first calls take r^i·flag times flag − 1. The others take
s^k·gap times the last flag of check k. A server's share of a constant is half of it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.pine.field import HALF, MODULUS, Elements, dot, powers, reduce
from hushrec.crypto.pine.instance import CHECKS, MAIN_PROOFS, Pine

Floats = NDArray[np.floating[Any]]


def chunks(values: NDArray[Any], size: int, kind: type[np.floating[Any]] = np.float64) -> Floats:
    """The last axis cut into a row for each call of a gadget, and filled up with zeros."""
    *stack, count = values.shape
    rows = np.empty((*stack, count + -count % size), kind)
    rows[..., :count], rows[..., count:] = values, 0
    return rows.reshape(*stack, -1, size)


def right_factors(pine: Pine, flags: Elements, one: int) -> Floats:
    """By call and wire: each flag less the caller's share of 1, then each check's last flag."""
    lowered, passed = flags.view(np.int64) - one, _checks(pine, flags)[..., -1]
    return np.concatenate([chunks(lowered, pine.main_chunk), chunks(passed, pine.main_chunk)], -2)


def gaps(pine: Pine, flags: Elements, projections: Elements) -> Elements:
    """A share of how far each projection is from what its bits spell."""
    spelled = _spelled(_checks(pine, flags)[..., :-1])
    return reduce(projections + ((pine.reach - 1) * HALF + MODULUS) - spelled)


def scales(pine: Pine, bases: Elements, calls: int) -> tuple[Elements, Elements]:
    """The left factor number i is scaled by base^i. That is a power by call times one by wire."""
    strides = [pow(base, pine.main_chunk, MODULUS) for base in bases.ravel().tolist()]
    both = np.array([np.array(strides, np.uint64).reshape(bases.shape), bases])
    by_call, by_wire = powers(both, max(calls, pine.main_chunk))
    return by_call[..., :calls], by_wire[..., : pine.main_chunk]


def norm_result(pine: Pine, flags: Elements, polynomials: Elements) -> Elements:
    """For each report, a share of the claimed squared norm less the computed one."""
    computed = pine.norm.outputs(polynomials, 0, pine.norm.calls)
    return reduce(_spelled(flags[:, : pine.norm_bits]) + MODULUS - computed)


def main_results(pine: Pine, flags: Elements, polynomials: Elements, joint: Elements) -> Elements:
    """For each report and proof, a share of a random combination of four things that must be 0."""
    claims = _spelled(flags[:, : 2 * pine.norm_bits].reshape(len(flags), 2, -1)).sum(-1)
    passed = _checks(pine, flags)[..., -1].sum(-1)
    results = np.empty((len(flags), MAIN_PROOFS, 4), np.uint64)
    results[..., 0] = pine.main.outputs(polynomials, 0, pine.flag_calls)
    results[..., 1] = reduce(claims + -(pine.bound**2) * HALF % MODULUS)[:, None]
    results[..., 2] = pine.main.outputs(polynomials, pine.flag_calls, pine.check_calls)
    results[..., 3] = reduce(passed + -CHECKS * HALF % MODULUS)[:, None]
    return dot(results, powers(joint[..., 2], 4))


def _checks(pine: Pine, flags: Elements) -> Elements:
    return flags[..., 2 * pine.norm_bits :].reshape(*flags.shape[:-1], CHECKS, -1)


def _spelled(bits: Elements) -> Elements:
    """The numbers whose bits, lowest first, lie along the last axis."""
    return reduce(bits @ (1 << np.arange(bits.shape[-1], dtype=np.uint64)))
