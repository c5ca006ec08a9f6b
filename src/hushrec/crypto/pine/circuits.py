"""What is proved. Each function is linear in the encoding, so it works on shares too.

The norm circuit says that the claimed squared norm is right modulo q. The main circuit says that
every flag is a bit, that the claim is at most the bound's square, and that every projection is the
small number that its bits spell, so that the squared norm did not wrap around q.

`one` is the caller's share of the number 1: all of it on the device, and half at a server.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.pine.field import MODULUS, Elements, dot, powers, reduce
from hushrec.crypto.pine.instance import CHECKS, MAIN_PROOFS, Pine


def norm_wires(pine: Pine, seeds: NDArray[Any], vector: NDArray[Any]) -> NDArray[np.float64]:
    """A row for the seeds and for each call; a column for each wire."""
    wires = np.zeros((pine.norm.calls + 1, pine.norm_chunk))
    wires[0] = seeds
    wires[1:].reshape(-1)[: pine.length] = vector
    return wires


def main_wires(
    pine: Pine, seeds: Elements, flags: Elements, projections: Elements, joint: Elements, one: int
) -> tuple[Elements, Elements]:
    """The left and right factors of the gadget, by report, proof, call (seeds first) and wire.

    The first calls multiply r^i·flag by flag − 1. The others multiply s^k·(projection − what its
    bits spell) by the check's last flag. All these products are zero for an honest device.
    """
    checks = _checks(pine, flags)
    gaps = reduce(projections + (pine.reach - 1) * one + MODULUS - _spelled(checks[..., :-1]))
    left, right = np.zeros(
        (2, len(flags), MAIN_PROOFS, (pine.main.calls + 1) * pine.main_chunk), np.uint64
    )
    of_flags = slice(pine.main_chunk, pine.main_chunk + pine.flag_count)
    start = (1 + pine.flag_calls) * pine.main_chunk
    of_checks = slice(start, start + CHECKS)

    left[..., : pine.main_chunk], right[..., : pine.main_chunk] = seeds[..., ::2], seeds[..., 1::2]
    left[..., of_flags] = reduce(powers(joint[..., 0], pine.flag_count) * flags[:, None])
    right[..., of_flags] = reduce(flags + (MODULUS - one))[:, None]
    left[..., of_checks] = reduce(powers(joint[..., 1], CHECKS) * gaps[:, None])
    right[..., of_checks] = checks[:, None, :, -1]
    shape = (len(flags), MAIN_PROOFS, -1, pine.main_chunk)
    return left.reshape(shape), right.reshape(shape)


def norm_result(pine: Pine, flags: Elements, polynomials: Elements) -> Elements:
    """For each report, the claimed squared norm less the computed one."""
    computed = pine.norm.outputs(polynomials, 0, pine.norm.calls)
    return reduce(_spelled(flags[:, : pine.norm_bits]) + MODULUS - computed)


def main_results(
    pine: Pine, flags: Elements, polynomials: Elements, joint: Elements, one: int
) -> Elements:
    """For each report and proof, a random combination of four numbers that must all be zero."""
    claims = _spelled(flags[:, : 2 * pine.norm_bits].reshape(len(flags), 2, -1)).sum(-1)
    passed = _checks(pine, flags)[..., -1].sum(-1)
    results = np.broadcast_arrays(
        pine.main.outputs(polynomials, 0, pine.flag_calls),
        reduce(claims + -(pine.bound**2) * one % MODULUS)[:, None],
        pine.main.outputs(polynomials, pine.flag_calls, pine.check_calls),
        reduce(passed + -CHECKS * one % MODULUS)[:, None],
    )
    return dot(np.stack(results, -1), powers(joint[..., 2], len(results)))


def _checks(pine: Pine, flags: Elements) -> Elements:
    return flags[:, 2 * pine.norm_bits :].reshape(len(flags), CHECKS, -1)


def _spelled(bits: Elements) -> Elements:
    """The numbers whose bits, lowest first, lie along the last axis."""
    return reduce(bits @ (1 << np.arange(bits.shape[-1], dtype=np.uint64)))
