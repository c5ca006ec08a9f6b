"""A file's bytes: unpacked within limits, and as UTF-8."""

import codecs
import io
import os
import re
import zlib
from pathlib import Path

from hushrec.data.reading.table import option
from hushrec.errors import InputError

MOST_BYTES = 4 << 30
# Ratings shrink about 5 times under gzip. No stretch of a file may exceed MOST_EXPANSION by
# more than ALWAYS_UNPACKED.
MOST_EXPANSION = 100
ALWAYS_UNPACKED = 8 << 20
_PIECE = 1 << 14
_GZIP = b"\x1f\x8b"

_FOREIGN = {
    rb"PK\x03\x04": "a spreadsheet workbook or a zip archive; save the sheet as CSV, or unzip it",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|(?s:.{257})ustar[\0 ]": "an archive; unpack it",
    rb"SQLite format 3|ARROW1|%PDF|\x93NUMPY|%%MatrixMarket": "of another format; export CSV",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "a web page or XML; export the table as CSV",
}


def read_content(path: Path) -> tuple[bytes, int]:
    """The file's bytes, unpacked if it is gzipped, and how many it has on disk."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            _check_size(path, size)
            parts = [file.read(max(size, _PIECE))]
            size = len(parts[0])
            while part := file.read(1 << 22):  # a pipe has no size
                parts.append(part)
                _check_size(path, size := size + len(part))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    content = b"".join(parts)
    if content.startswith(_GZIP):
        content = _unpacked(path, content)
    for start, advice in _FOREIGN.items():
        if re.match(start, content[:1024].removeprefix(codecs.BOM_UTF8)):
            raise InputError(f"{path} is {advice}")
    return content, size


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds more than {MOST_BYTES >> 30} GiB; split it, or use Parquet")


def _unpacked(path: Path, packed: bytes) -> bytes:
    damaged = InputError(f"{path} is a damaged or cut-off gzip file; fetch it again")
    content, member, room = io.BytesIO(), zlib.decompressobj(31), ALWAYS_UNPACKED
    for start in range(0, len(packed), _PIECE):
        piece = packed[start : start + _PIECE]
        room = min(room + MOST_EXPANSION * len(piece), ALWAYS_UNPACKED)
        while piece := piece.lstrip(b"\0") if member.eof else piece:
            member = zlib.decompressobj(31) if member.eof else member
            try:
                room -= content.write(member.decompress(piece))
            except zlib.error:
                raise damaged from None
            piece = member.unused_data
        if room < 0:
            raise InputError(
                f"{path} unpacks to over {MOST_EXPANSION} times its size; unpack it first"
            )
        _check_size(path, content.tell())
    if not member.eof:
        raise damaged
    return content.getvalue()


def as_utf8(source: str, content: bytes, encoding: str, option_name: str) -> bytes:
    """UTF-8 with no byte-order marks and with lines that end in a line feed."""
    advice = f"name its encoding with {option(option_name)}, such as cp1252, latin-1 or utf-16"
    if encoding != "utf-8" or not content.isascii():  # ASCII is UTF-8 already
        try:
            content = content.decode(encoding).encode().replace(codecs.BOM_UTF8, b"")
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}; {advice}") from None
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(f"{source}, line {line}: not {encoding} text; {advice}") from None
    if b"\0" in content:
        raise InputError(f"{source} is not {encoding} text, as it holds zero bytes; {advice}")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removesuffix(b"\x1a")
