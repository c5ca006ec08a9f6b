"""The variant's constants, and the layout that a length and a bound give."""

import operator

from hushrec.crypto.pine.polynomials import domain
from hushrec.crypto.pine.xof import SEED_BYTES
from hushrec.errors import InputError

ALPHA_TENTHS = 87
CHECKS = 100
NORM_PROOFS = 1
MAIN_PROOFS = 5
MAIN_CHUNK = 120

MAX_LENGTH = 2**22
# Above this the checks' window is too wide for the field, and they miss a squared norm that wraps.
MAX_BOUND = 1883

KEY_BYTES = SEED_BYTES
NONCE_BYTES = 16
RAND_BYTES = 7 * SEED_BYTES
PUBLIC_BYTES = HELPER_BYTES = 4 * SEED_BYTES


def norm_chunk(length: int) -> int:
    """The values squared in one call. At most 127 calls keep the soundness at any length."""
    calls = next((size - 1 for size in (2, 4, 8, 16, 32, 64) if length <= 16 * size**2), 127)
    return -(-length // calls)


class Pine:
    """Proofs that `length` integers have a squared norm of at most `bound`².

    The encoding that is shared holds the vector, then its flags: the bits of the squared norm, the
    bits of what it lacks to `bound`², and for each check the bits of its result and a 1.

    `chunks`, of the main circuit and the norm's, is there for the draft's test vectors.
    """

    def __init__(self, length: int, bound: int, *, chunks: tuple[int, int] | None = None) -> None:
        length, bound = operator.index(length), operator.index(bound)
        if not 1 <= length <= MAX_LENGTH:
            raise InputError(f"a proof covers 1 to {MAX_LENGTH:,} values, not {length:,}")
        if not 1 <= bound <= MAX_BOUND:
            raise InputError(f"a proof's bound is from 1 to {MAX_BOUND:,}, not {bound:,}")
        self.length, self.bound = length, bound
        self.main_chunk, self.norm_chunk = chunks or (MAIN_CHUNK, norm_chunk(length))

        self.norm_bits = (bound**2).bit_length()
        # A check passes if its projection lies in (−reach, reach].
        self.reach = 1 << (-(-ALPHA_TENTHS * bound // 10)).bit_length()
        self.check_bits = self.reach.bit_length()
        self.flag_count = 2 * self.norm_bits + CHECKS * (self.check_bits + 1)
        self.checks_start = length + 2 * self.norm_bits
        self.encoding_length = length + self.flag_count

        self.flag_calls = -(-self.flag_count // self.main_chunk)
        self.check_calls = -(-CHECKS // self.main_chunk)
        self.main = domain(self.flag_calls + self.check_calls)
        self.norm = domain(-(-length // self.norm_chunk))
        self.norm_proof_length = self.norm_chunk + self.norm.coefficients
        main_proof_length = 2 * self.main_chunk + self.main.coefficients
        self.proofs_length = self.norm_proof_length + MAIN_PROOFS * main_proof_length

    @property
    def leader_bytes(self) -> int:
        """The size of the leader's share."""
        return 4 * (self.encoding_length + self.proofs_length) + 2 * SEED_BYTES

    @property
    def verifier_bytes(self) -> int:
        """The size of either server's verifier share."""
        return 4 * (self.norm_chunk + 2 + MAIN_PROOFS * (2 * self.main_chunk + 2)) + 2 * SEED_BYTES
