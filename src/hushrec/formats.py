"""The one envelope of every message, key and model: MessagePack `[kind, version, body]`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import msgspec
import numpy as np

from hushrec.errors import FormatError

Body = TypeVar("Body")
Older = Mapping[int, tuple[Any, Callable[[Any], Body]]]


class _Array(msgspec.Struct, array_like=True):
    dtype: Literal["<f8", "<f4", "<f2", "<i8", "<i4", "<i2", "|i1", "|b1"]
    shape: tuple[int, ...]
    data: memoryview


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return little.dtype.str, little.shape, little.tobytes()
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _to_numpy(_: type, value: object) -> np.ndarray:
    array = msgspec.convert(value, _Array)
    flat = np.frombuffer(array.data, array.dtype)
    if min(array.shape, default=0) < 0 or math.prod(array.shape) != flat.size:
        raise ValueError("an array's shape does not match its size")
    return flat.reshape(array.shape)


@dataclass(frozen=True)
class Format(Generic[Body]):
    """A named, versioned encoding of one type. NumPy arrays may appear anywhere in that type.

    `older` has, for each earlier version that still opens, its type and what upgrades it.
    """

    kind: str
    body: type[Body]
    version: int = 1
    older: Older[Body] = field(default_factory=dict)

    def encode(self, value: Body) -> bytes:
        envelope = (f"hushrec/{self.kind}", self.version, value)
        return msgspec.msgpack.encode(envelope, enc_hook=_from_numpy)

    def decode(self, data: bytes) -> Body:
        kind, version, body = self._parse(data, tuple[str, int, msgspec.Raw])
        if kind != f"hushrec/{self.kind}":
            raise FormatError(f"expected a hushrec {self.kind}, found {kind[:60]!r}")
        if version in self.older:
            old_type, upgrade = self.older[version]
            return upgrade(self._parse(body, old_type))
        if version != self.version:
            raise FormatError(
                f"this {self.kind} has format version {version}, and this hushrec reads "
                f"version {self.version}; use the release that wrote it, or a later one"
            )
        value: Body = self._parse(body, self.body)
        return value

    def _parse(self, data: bytes | msgspec.Raw, expected: Any) -> Any:
        try:
            return msgspec.msgpack.decode(data, type=expected, dec_hook=_to_numpy)
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
            raise FormatError(
                f"malformed {self.kind} ({str(error)[:200]}); use an undamaged copy"
            ) from None
