"""Large integers: their bytes, and many modular powers at a time."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import gmpy2
from gmpy2 import mpz

from hushrec.cores import THREADS, Workers, spread
from hushrec.errors import FormatError
from hushrec.formats import Format

Job = TypeVar("Job")
Result = TypeVar("Result")

_POWERS = Format("job-powers", tuple[bytes, int, bytes, bytes])
_POWERS_PER_JOB = 1, 32


def byte_length(number: int | mpz) -> int:
    return (number.bit_length() + 7) // 8


def as_bytes(number: mpz) -> bytes:
    return bytes(number.to_bytes(byte_length(number), "big"))


def join(numbers: Iterable[mpz], modulus: mpz) -> bytes:
    """Residues as big-endian integers of one size."""
    size = byte_length(modulus)
    return b"".join([number.to_bytes(size, "big") for number in numbers])


def split(data: bytes, modulus: mpz, count: int) -> list[mpz]:
    size = byte_length(modulus)
    if len(data) != count * size:
        raise FormatError(f"malformed message: {len(data)} bytes for {count} numbers; resend it")
    numbers = [mpz.from_bytes(data[at : at + size], "big") for at in range(0, len(data), size)]
    if any(number >= modulus for number in numbers):
        raise FormatError("malformed message: a number is too large for its key; resend it")
    return numbers


def random_below(limit: int | mpz) -> mpz:
    return mpz(secrets.randbelow(int(limit)))


def random_unit(n: mpz) -> mpz:
    while gmpy2.gcd(number := random_below(n), n) != 1:
        pass
    return number


def on_all_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """`map` for work that is spent in long calls to GMP."""

    def unlocked(start: int) -> list[Result]:
        with gmpy2.context(allow_release_gil=True):
            return [work(job) for job in jobs[start : start + step]]

    step = min(8, len(jobs) // 16 + 1)
    return [result for part in spread(unlocked, range(0, len(jobs), step)) for result in part]


def secret_powers(
    bases: Sequence[mpz], exponent: mpz, modulus: mpz, workers: Workers = THREADS
) -> list[mpz]:
    """Each base to one power, in a time that does not depend on it. The workers learn it."""

    def job(run: Sequence[mpz]) -> bytes:
        residues = join((base % modulus for base in run), modulus)
        return _POWERS.encode((residues, len(run), as_bytes(exponent), as_bytes(modulus)))

    powers = b"".join(workers.share(_secret_powers, bases, job, _POWERS_PER_JOB))
    return split(powers, modulus, len(bases))


def _secret_powers(job: bytes) -> bytes:
    residues, count, *numbers = _POWERS.decode(job)
    exponent, modulus = (mpz.from_bytes(number, "big") for number in numbers)
    bases = split(residues, modulus, count)
    with gmpy2.context(allow_release_gil=True):
        powers = [gmpy2.powmod_sec(base, exponent, modulus) for base in bases]
    return join(powers, modulus)


def product_of_powers(bases: Sequence[mpz], exponents: Sequence[int], modulus: mpz) -> mpz:
    """Π base^exponent by Pippenger's buckets. The time taken depends on the exponents."""
    terms = [(base, power) for base, power in zip(bases, exponents, strict=True) if power]
    bits = max((power.bit_length() for _, power in terms), default=0) + 1
    window = min(range(2, 17), key=lambda size: -(-bits // size) * (len(terms) + (1 << size)))
    if len(terms) < 8:
        return product((gmpy2.powmod(base, power, modulus) for base, power in terms), modulus)
    result = mpz(1)
    # Two's complement digits: only the top one is signed, so one inversion serves all signs.
    top = (bits - 1) // window * window
    for shift in range(top, -1, -window):
        mask = -1 if shift == top else (1 << window) - 1
        buckets: dict[int, mpz] = {}
        for base, power in terms:
            if digit := power >> shift & mask:
                buckets[digit] = buckets[digit] * base % modulus if digit in buckets else base
        below = _weigh({-digit: value for digit, value in buckets.items()}, modulus)
        result = gmpy2.powmod(result, 1 << window, modulus) * _weigh(buckets, modulus) % modulus
        result = result * gmpy2.invert(below, modulus) % modulus
    return result


def product(numbers: Iterable[mpz], modulus: mpz) -> mpz:
    result = mpz(1)
    for number in numbers:
        result = result * number % modulus
    return result


def _weigh(buckets: dict[int, mpz], modulus: mpz) -> mpz:
    """Π bucket^digit over the positive digits."""
    running = result = mpz(1)
    for digit in range(max(buckets, default=0), 0, -1):
        if digit in buckets:
            running = running * buckets[digit] % modulus
        result = result * running % modulus
    return result
