"""What Paillier's and ElGamal's keys and vectors do alike."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any, Self

from hushrec.errors import WrongKeyError


class NamedKey:
    """A public key with the short name that its ciphertexts carry."""

    def __init__(self, scheme: str, material: bytes) -> None:
        self._scheme = scheme
        self.id = hashlib.sha256(f"hushrec/{scheme}".encode() + material).digest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NamedKey) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<{self._scheme} key {self.id.hex()}>"

    def require_id(self, key_id: bytes) -> None:
        if key_id != self.id:
            raise WrongKeyError(
                f"this was made for key {key_id[:16].hex()}, not {self.id.hex()}; use that key"
            )


class Arithmetic(ABC):
    """The operators that follow from + and ×."""

    bound: int
    __array_ufunc__ = None  # NumPy operands defer to these operators.

    @abstractmethod
    def __add__(self, other: Any) -> Self: ...

    @abstractmethod
    def __mul__(self, factor: Any) -> Self: ...

    def __radd__(self, other: Any) -> Self:
        return self.__add__(other)

    def __rmul__(self, factor: Any) -> Self:
        return self.__mul__(factor)

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: Any) -> Self:
        # Negating a plain operand could wrap: it may be unsigned.
        return self + -other if isinstance(other, Arithmetic) else -(-self + other)

    def __rsub__(self, other: Any) -> Self:
        return (-self).__add__(other)
