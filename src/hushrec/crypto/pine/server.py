"""A server's two steps: query its share of each report, then decide with the other's answer."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from hushrec.crypto.pine import circuits, draws
from hushrec.crypto.pine.field import (
    HALF,
    MODULUS,
    WORD,
    Elements,
    Words,
    add,
    dot,
    powers,
    product,
    reduce,
)
from hushrec.crypto.pine.instance import (
    HELPER_BYTES,
    KEY_BYTES,
    MAIN_PROOFS,
    NONCE_BYTES,
    PUBLIC_BYTES,
    Pine,
)
from hushrec.crypto.pine.projections import project_share
from hushrec.crypto.pine.xof import SEED_BYTES, Server, Usage, part
from hushrec.errors import InputError

# Every long message ends with two seeds.
_TAIL = 2 * SEED_BYTES
# Reports share NumPy's calls in groups that are small enough for the processor's cache.
_GROUP, _GROUP_VALUES = 8, 2**18


class Failure(StrEnum):
    """Why a server cannot query a report."""

    WRONG_LENGTH = "wrong-length"
    OUTSIDE_FIELD = "outside-field"
    ROOT_OF_UNITY = "root-of-unity"


class _Opened(NamedTuple):
    """One server's view of a well-formed report."""

    encoding: Words
    proofs: Words
    points: list[int]
    projections: Elements
    joint: Elements
    own_parts: bytes


def query(
    pine: Pine,
    server: Server,
    key: bytes,
    nonces: Sequence[bytes],
    publics: Sequence[bytes],
    shares: Sequence[bytes],
) -> list[bytes | Failure]:
    """For each report, this server's verifier share, or why there is none.

    Answers for the same share under another key, nonce or public share leak the vector. The caller
    must see to it that none of the three can change.
    """
    if len(key) != KEY_BYTES:
        raise InputError(f"a verification key has {KEY_BYTES} bytes")
    reports = list(zip(nonces, publics, shares, strict=True))
    size = max(1, min(_GROUP, _GROUP_VALUES // pine.length))
    answers: list[bytes | Failure] = []
    for first in range(0, len(reports), size):
        group = [_open(pine, server, key, *report) for report in reports[first : first + size]]
        verifiers = iter(_verifiers(pine, [each for each in group if isinstance(each, _Opened)]))
        answers += [each if isinstance(each, Failure) else next(verifiers) for each in group]
    return answers


def decide(pine: Pine, public: bytes, leader: bytes, helper: bytes) -> bool:
    """Whether the two verifier shares prove the report. `public` is what this server queried."""
    if not len(leader) == len(helper) == pine.verifier_bytes:
        return False
    # The device drew its randomness from the public share, which must commit to the real shares.
    parts = zip(draws.split_seeds(leader[-_TAIL:]), draws.split_seeds(helper[-_TAIL:]), strict=True)
    if public != b"".join(map(b"".join, parts)):
        return False
    shares = _words(leader), _words(helper)
    if max(share.max() for share in shares) >= MODULUS:
        return False
    verifier = add(*shares).astype(np.uint64)
    norm = verifier[None, : pine.norm_chunk + 2]
    main = verifier[pine.norm_chunk + 2 :].reshape(MAIN_PROOFS, -1)
    return _holds(norm, norm[:, 1:-1], norm[:, 1:-1]) and _holds(
        main, main[:, 1:-1:2], main[:, 2:-1:2]
    )


def _holds(verifiers: Elements, left: Elements, right: Elements) -> bool:
    """Each circuit gave zero, and each gadget polynomial is the gadget of its wires."""
    return not verifiers[:, 0].any() and np.array_equal(dot(left, right), verifiers[:, -1])


def _words(message: bytes) -> Words:
    return np.frombuffer(message, WORD, (len(message) - _TAIL) // WORD.itemsize)


def _open(
    pine: Pine, server: Server, key: bytes, nonce: bytes, public: bytes, share: bytes
) -> _Opened | Failure:
    share_bytes = pine.leader_bytes if server == Server.LEADER else HELPER_BYTES
    if (len(nonce), len(public), len(share)) != (NONCE_BYTES, PUBLIC_BYTES, share_bytes):
        return Failure.WRONG_LENGTH
    points = draws.query_points(key, nonce)
    sizes = [pine.norm.size] + [pine.main.size] * MAIN_PROOFS
    # At a root of unity a wire is a value of the encoding itself, with no seed to hide it.
    if any(pow(point, size, MODULUS) == 1 for point, size in zip(points, sizes, strict=True)):
        return Failure.ROOT_OF_UNITY

    if server == Server.LEADER:
        words = _words(share)
        if words.max() >= MODULUS:
            return Failure.OUTSIDE_FIELD
        encoding, proofs = words[: pine.encoding_length], words[pine.encoding_length :]
    else:
        encoding_seed, proof_seed = draws.split_seeds(share[:-_TAIL])
        encoding = draws.helper_encoding(encoding_seed, pine.encoding_length)
        proofs = draws.helper_proofs(pine, proof_seed)

    sign_blind, joint_blind = draws.split_seeds(share[-_TAIL:])
    parts = draws.split_seeds(public)
    signs, joints = parts[:2], parts[2:]
    signs[server] = part(Usage.SIGN_PART, sign_blind, server, nonce, encoding[: pine.checks_start])
    joints[server] = part(Usage.JOINT_PART, joint_blind, server, nonce, encoding)
    projections = project_share(b"".join(signs), encoding[: pine.length])
    joint = draws.joint_randomness(b"".join(joints))
    return _Opened(encoding, proofs, points, projections, joint, signs[server] + joints[server])


def _verifiers(pine: Pine, reports: list[_Opened]) -> list[bytes]:
    """For each proof: the circuit's result, the wires at the point, and the gadget polynomial."""
    if not reports:
        return []
    flags = np.array([report.encoding[pine.length :] for report in reports], np.uint64)
    proofs = np.array([report.proofs for report in reports], np.uint64)
    points = np.array([report.points for report in reports], np.uint64)
    at = powers(points, max(pine.norm.coefficients, pine.main.coefficients))
    norm = _query_norm(pine, reports, flags, proofs[:, : pine.norm_proof_length], at[:, 0])
    main = _query_main(pine, reports, flags, proofs[:, pine.norm_proof_length :], at[:, 1:])
    rows = np.hstack([norm, main]).astype(WORD)
    return [row.tobytes() + report.own_parts for row, report in zip(rows, reports, strict=True)]


def _query_norm(
    pine: Pine, reports: list[_Opened], flags: Elements, proofs: Elements, at: Elements
) -> Elements:
    seeds, polynomials = proofs[:, : pine.norm_chunk], proofs[:, pine.norm_chunk :]
    weights = pine.norm.weights(at)
    wires = weights[:, :1] * seeds
    for report, row, of_calls in zip(reports, wires, weights[:, None, 1:], strict=True):
        row += product(of_calls, circuits.chunks(report.encoding[: pine.length], pine.norm_chunk))[
            0
        ]
    gadgets = dot(polynomials, at[:, : pine.norm.coefficients])
    return np.column_stack([circuits.norm_result(pine, flags, polynomials), reduce(wires), gadgets])


def _query_main(
    pine: Pine, reports: list[_Opened], flags: Elements, proofs: Elements, at: Elements
) -> Elements:
    proofs = proofs.reshape(len(reports), MAIN_PROOFS, -1)
    seeds, polynomials = proofs[..., : 2 * pine.main_chunk], proofs[..., 2 * pine.main_chunk :]
    projections = np.array([report.projections for report in reports])
    joint = np.array([report.joint for report in reports])
    weights = pine.main.weights(at)
    of_seeds, of_calls = weights[..., :1], weights[..., 1:]
    of_flags, of_gaps = of_calls[..., : pine.flag_calls], of_calls[..., pine.flag_calls :]
    gaps = circuits.gaps(pine, flags, projections)
    by_call, by_wire = circuits.scales(pine, joint[..., :2], pine.flag_calls)

    wires = reduce(of_seeds * seeds)
    for kind, (own, values) in enumerate([(of_flags, flags), (of_gaps, gaps)]):
        scaled = reduce(own * by_call[:, :, kind, : own.shape[-1]])
        unscaled = product(scaled, circuits.chunks(values, pine.main_chunk))
        wires[..., ::2] += reduce(unscaled * by_wire[:, :, kind])
    wires[..., 1::2] += product(of_calls, circuits.right_factors(pine, flags, HALF))

    verifiers = np.empty((len(reports), MAIN_PROOFS, 2 * pine.main_chunk + 2), np.uint64)
    verifiers[..., 0] = circuits.main_results(pine, flags, polynomials, joint)
    verifiers[..., 1:-1] = reduce(wires)
    verifiers[..., -1] = dot(polynomials, at[..., : pine.main.coefficients])
    return verifiers.reshape(len(reports), -1)
