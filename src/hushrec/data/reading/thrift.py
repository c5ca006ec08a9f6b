"""Thrift's compact protocol, in which Parquet's headers are written. Fields go by number."""

import io
from typing import Any


class Long(int):
    """To be written as an i64, where a plain `int` is an i32."""


_KINDS = {int: 5, Long: 6, bytes: 8, list: 9, dict: 12}


def written(value: Any) -> bytes:
    """Of natural numbers, bytes, lists of 1 to 14 values, and structures."""
    if isinstance(value, int):
        return varint(2 * value)
    if isinstance(value, bytes):
        return varint(len(value)) + value
    if isinstance(value, list):
        return bytes([len(value) << 4 | _KINDS[type(value[0])]]) + b"".join(map(written, value))
    fields = (
        bytes([number - last << 4 | _KINDS[type(field)]]) + written(field)
        for last, (number, field) in zip([0, *value], value.items(), strict=False)
    )
    return b"".join(fields) + b"\0"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_struct(file: io.BytesIO) -> dict[int, Any]:
    fields, number = {}, 0
    while head := _byte(file):
        number = number + (head >> 4) if head >> 4 else _value(file, 4)
        fields[number] = head & 15 == 1 if head & 15 < 3 else _value(file, head & 15)
    return fields


def _value(file: io.BytesIO, kind: int) -> Any:
    match kind:
        case 1 | 2 | 3:
            return _byte(file)
        case 4 | 5 | 6:
            zigzag = read_varint(file)
            return zigzag >> 1 ^ -(zigzag & 1)
        case 7 | 8:
            return file.seek(8 if kind == 7 else read_varint(file), io.SEEK_CUR) and None
        case 9 | 10:
            head = _byte(file)
            count = read_varint(file) if head >> 4 == 15 else head >> 4
            if count > len(file.getvalue()):
                raise EOFError
            return [_value(file, head & 15) for _ in range(count)]
        case 12:
            return read_struct(file)
    raise LookupError(kind)


def read_varint(file: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := _byte(file)) & 127) << shift
        if byte < 128:
            return number
    raise OverflowError


def _byte(file: io.BytesIO) -> int:
    return file.read(1)[0]
