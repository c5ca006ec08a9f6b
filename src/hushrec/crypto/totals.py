"""Adding many parties' Paillier vectors, and having the total decrypted unseen."""

from dataclasses import dataclass, field
from typing import Any, Self

from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from hushrec.cores import THREADS, Workers
from hushrec.crypto.common import RunningTotal
from hushrec.crypto.packing import Layout, grid_bound, to_grid
from hushrec.crypto.paillier.integers import join, random_below, split
from hushrec.crypto.paillier.keys import PrivateKey, PublicKey
from hushrec.crypto.paillier.vectors import EncryptedVector
from hushrec.errors import FormatError
from hushrec.formats import Format

_OPENED = Format("paillier-opened", tuple[bytes, Layout, bytes])
_BLINDING = Format("paillier-blinding", tuple[bytes, Layout, bytes])


class Total(RunningTotal[EncryptedVector]):
    """A running sum of integer vectors, each encrypted with this capacity."""

    def __init__(self, key: PublicKey, length: int, capacity: int) -> None:
        layout = Layout.plan(key.bits, length, capacity := grid_bound(capacity))
        super().__init__(EncryptedVector(key, layout, [mpz(1)] * layout.count, 0), capacity)

    def check(self, report: bytes) -> EncryptedVector:
        key, length = self._sum.key, len(self._sum)
        return EncryptedVector.from_bytes(
            report, key, 0, length=length, capacity=self._capacity, fraction_bits=0
        )


@dataclass(frozen=True)
class Blinding:
    """The secret that `blind` added to a vector."""

    key: PublicKey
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
    def from_secret_bytes(cls, data: bytes, key: PublicKey) -> Self:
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

    The length and the capacity are the opener's own, so a request cannot misplace the noise.
    """
    public, steps = key.public, to_grid(noise)
    vector = EncryptedVector.from_bytes(
        request, public, length=len(steps), capacity=capacity, fraction_bits=0
    )
    pairs = zip(vector.layout.pack(steps), key.decrypt_raw(vector.numbers, workers), strict=True)
    noisy = ((extra + plaintext) % public.n for extra, plaintext in pairs)
    return _OPENED.encode((public.id, vector.layout, join(noisy, public.n)))


def _read(
    form: Format[tuple[bytes, Layout, bytes]], data: bytes, key: PublicKey
) -> tuple[Layout, list[mpz]]:
    key_id, layout, body = form.decode(data)
    key.require_id(key_id)
    if not layout.suits(key.bits):
        raise FormatError(f"malformed {form.kind} (impossible packing); use an undamaged copy")
    return layout, split(body, key.n, layout.count)
