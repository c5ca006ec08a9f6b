"""docs/reference/proofs.md's device in plain integers, sharing no code with the package.

It makes a flawless proof of whatever encoding it is given, so it is also the strongest cheater:
`norm_flags` and `check_flags` replace the honest ones.
"""

import hmac
import struct

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

Q = 4293918721


def stream(seed, usage, binder=b""):
    digest = hmac.digest(seed, bytes.fromhex(f"0701ffff1005{usage:04x}") + binder, "sha256")
    encryptor = Cipher(algorithms.AES(digest[:16]), modes.CTR(digest[16:])).encryptor()
    return lambda count: encryptor.update(bytes(count))


def elements(read, count):
    found = []
    while len(found) < count:
        if (word := int.from_bytes(read(4), "little")) < Q:
            found.append(word)
    return found


def encode(numbers):
    return struct.pack(f"<{len(numbers)}I", *(number % Q for number in numbers))


def bits(number, width):
    return [number % Q >> place & 1 for place in range(width)]


def project(parts, vector):
    read = stream(stream(bytes(32), 9, parts)(32), 8)
    projections = []
    for _ in range(100):
        octets = np.frombuffer(read(-(-len(vector) // 4)), np.uint8)
        pairs = np.unpackbits(octets, bitorder="little").reshape(-1, 2)[: len(vector)]
        projections.append(int((pairs.sum(1, np.int64) - 1) @ np.asarray(vector, np.int64)))
    return projections


def calls(values, chunk):
    values = values + [0] * (-len(values) % chunk)
    return [values[at : at + chunk] for at in range(0, len(values), chunk)]


def gadget_polynomial(left, right):
    """From the wires' values, a row for the seeds and for each call."""
    size = 2 ** (len(left) - 1).bit_length()
    root, scale = pow(3925978153, 2**20 // size, Q), pow(size, -1, Q)
    inverse = [[scale * pow(root, -i * k, Q) for k in range(len(left))] for i in range(size)]
    left, right = (np.array(inverse, object) @ np.array(side, object) % Q for side in (left, right))
    polynomial = [0] * (2 * size - 1)
    for (i, j), term in np.ndenumerate(left @ right.T):
        polynomial[i + j] += term
    return polynomial


def shard(vector, bound, nonce, rand, norm_flags=None, check_flags=None):
    vector, length = [int(value) for value in vector], len(vector)
    norm_bits, reach = (bound**2).bit_length(), 2 ** (-(-87 * bound // 10)).bit_length()
    check_bits, square = reach.bit_length(), sum(value**2 for value in vector)
    seeds = [rand[at : at + 32] for at in range(0, 224, 32)]

    def share(encoding, usage, leader_blind, helper_blind):
        helper = elements(stream(seeds[0], 1, b"\1"), len(encoding))
        leader = encode([whole - half for whole, half in zip(encoding, helper, strict=True)])
        leader_part = stream(leader_blind, usage, b"\0" + nonce + leader)(32)
        return leader, leader_part + stream(helper_blind, usage, b"\1" + nonce + encode(helper))(32)

    flags = norm_flags or bits(square, norm_bits) + bits(bound**2 - square, norm_bits)
    _, sign_parts = share(vector + flags, 10, seeds[4], seeds[2])
    gaps, passed = [], []
    for projection in project(sign_parts, vector):
        shifted = projection + reach - 1
        check = check_flags(shifted) if check_flags else [*bits(shifted, check_bits), 1]
        flags = flags + check
        gaps.append(shifted - sum(bit << place for place, bit in enumerate(check[:-1])))
        passed.append(check[-1])
    leader, joint_parts = share(vector + flags, 7, seeds[5], seeds[3])

    size = min(size for size in (2, 4, 8, 16, 32, 64, 128) if length <= 16 * size**2 or size == 128)
    chunk, wire_seeds = -(-length // (size - 1)), stream(seeds[6], 4, b"\1\5")
    proofs = elements(wire_seeds, chunk)
    proofs = proofs + gadget_polynomial(*[[proofs, *calls(vector, chunk)]] * 2)
    joint = stream(stream(bytes(32), 6, joint_parts)(32), 3, b"\5")
    for _ in range(5):
        (r, s, _), own = elements(joint, 3), elements(wire_seeds, 240)
        left = calls([pow(r, i, Q) * flag for i, flag in enumerate(flags)], 120)
        left += calls([pow(s, k, Q) * gap for k, gap in enumerate(gaps)], 120)
        right = calls([flag - 1 for flag in flags], 120) + calls(passed, 120)
        proofs += own + gadget_polynomial([own[::2], *left], [own[1::2], *right])
    helper = elements(stream(seeds[1], 2, b"\1\5\1"), len(proofs))
    leader += encode([whole - half for whole, half in zip(proofs, helper, strict=True)])
    return sign_parts + joint_parts, leader + seeds[4] + seeds[5], rand[:128]
