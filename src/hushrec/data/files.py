"""Writing files so that a crash or a second run loses nothing."""

import os
import secrets
from pathlib import Path

from hushrec.errors import InputError

FilePath = str | os.PathLike[str]


def replace_file(path: FilePath, content: bytes) -> None:
    """Write `content` in one step: a reader sees the old file or the new one, never a part."""
    target = Path(path)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        create_file(draft, content)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(target)) from None


def create_file(path: FilePath, content: bytes, *, secret: bool = False) -> None:
    """Write a file that must not exist yet. A secret one is readable by its owner alone."""
    mode = 0o600 if secret else 0o666
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError:
        raise InputError(f"{path} exists and is never overwritten; choose another place") from None
