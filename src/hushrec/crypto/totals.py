"""Adding many parties' encrypted vectors, and having a Paillier total decrypted unseen."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, Self, TypeVar

from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from hushrec.cores import THREADS, Workers
from hushrec.crypto.common import Arithmetic
from hushrec.crypto.packing import Layout, grid_bound, to_grid
from hushrec.crypto.paillier.integers import join, random_below, split
from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.crypto.paillier.modulus import Modulus
from hushrec.crypto.paillier.vectors import EncryptedVector
from hushrec.errors import FormatError
from hushrec.formats import Format

Vector = TypeVar("Vector", bound=Arithmetic)
Found = TypeVar("Found", covariant=True)

_OPENED = Format("paillier-opened", tuple[bytes, Layout, bytes])
_BLINDING = Format("paillier-blinding", tuple[bytes, Layout, bytes])


class SummingKey(Protocol[Found]):
    """A public key of either cryptosystem."""

    def empty_sum(self, length: int, capacity: int) -> Found: ...

    def read_term(self, data: bytes, length: int, capacity: int) -> Found:
        """Untrusted bytes as a vector whose bound is 0, since nobody has told its true one."""


class Total(Generic[Vector]):
    """A running sum of untrusted integer vectors, each encrypted with this capacity.

    Reports do not show their bounds, so a total past ±capacity, noise included, is caught when it
    is decrypted: by Paillier's checksum, or by ElGamal's search.
    """

    def __init__(self, key: SummingKey[Vector], length: int, capacity: int) -> None:
        self._key, self._length, self._capacity = key, length, grid_bound(capacity)
        self._sum = key.empty_sum(length, self._capacity)
        self._snapshot: Vector | None = None

    def check(self, report: bytes) -> Vector:
        """Raise FormatError or WrongKeyError unless `add` would take this report."""
        return self._key.read_term(report, self._length, self._capacity)

    def add(self, report: bytes) -> None:
        """A refused report leaves the total as it was."""
        self._sum, self._snapshot = self._sum + self.check(report), None

    @property
    def vector(self) -> Vector:
        """The sum so far. Replies and shares fit only the vector that they were asked for."""
        if self._snapshot is None:
            self._snapshot = copy(self._sum)
            self._snapshot.bound = self._capacity
        return self._snapshot


@dataclass(frozen=True)
class Blinding:
    """The secret that `blind` added to a vector."""

    key: Modulus
    layout: Layout
    pads: list[mpz] = field(repr=False)

    def unblind(self, opened: bytes) -> NDArray[Any]:
        """The values, from the reply of `open_blinded`; OutOfRangeError if a term was garbage."""
        layout, plaintexts = _read(_OPENED, opened, self.key)
        if layout != self.layout:
            raise FormatError("this reply answers another request; ask again")
        bare = (plaintext - pad for plaintext, pad in zip(plaintexts, self.pads, strict=True))
        return layout.unpack(bare, self.key.n, layout.capacity)

    def to_secret_bytes(self) -> bytes:
        return _BLINDING.encode((self.key.id, self.layout, join(self.pads, self.key.n)))

    @classmethod
    def from_secret_bytes(cls, data: bytes, key: Modulus) -> Self:
        return cls(key, *_read(_BLINDING, data, key))


def blind(vector: EncryptedVector) -> tuple[bytes, Blinding]:
    """A request whose plaintexts are uniform modulo n, and the secret that reads its reply."""
    key, layout = vector.key, vector.layout
    pads = [random_below(key.n) for _ in vector.numbers]
    blinded = EncryptedVector(key, layout, key.shift(vector.numbers, pads), layout.capacity)
    return blinded.to_bytes(), Blinding(key, layout, pads)


def open_blinded(
    key: PrivateKey, request: bytes, noise: ArrayLike, capacity: int, workers: Workers = THREADS
) -> bytes:
    """Decrypt a request and add integer noise to each value; for no noise, give zeros.

    The length and the capacity are the helper's own, so a request cannot misplace the noise.
    """
    public, steps = key.public, to_grid(noise)
    vector = EncryptedVector.from_bytes(
        request, public, length=len(steps), capacity=capacity, fraction_bits=0
    )
    pairs = zip(vector.layout.pack(steps), key.decrypt_raw(vector.numbers, workers), strict=True)
    noisy = ((extra + plaintext) % public.n for extra, plaintext in pairs)
    return _OPENED.encode((public.id, vector.layout, join(noisy, public.n)))


def _read(
    form: Format[tuple[bytes, Layout, bytes]], data: bytes, key: Modulus
) -> tuple[Layout, list[mpz]]:
    key_id, layout, body = form.decode(data)
    key.require_id(key_id)
    if not layout.suits(key.bits):
        raise FormatError(f"malformed {form.kind} (impossible packing); use an undamaged copy")
    return layout, split(body, key.n, layout.count)
