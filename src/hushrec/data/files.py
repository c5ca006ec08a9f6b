"""Writing files so that a crash or a second run loses nothing."""

import os
import secrets
from pathlib import Path

from hushrec.errors import InputError

FilePath = str | os.PathLike[str]


def check_writable(path: FilePath, *inputs: FilePath | None) -> None:
    """Refuse, before long work, a place where its result cannot go or would replace an input."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"the folder {target.parent} does not exist; create it first")
    if target.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}; choose a file in a folder that you can write to")
    for source in filter(Path.exists, map(Path, filter(None, inputs))):
        if target.exists() and target.samefile(source):
            raise InputError(f"{path} is being read, and would be lost; choose another file")
        if target.parent.samefile(source):
            raise InputError(f"{source} is being read as ratings; put {target.name} elsewhere")


def replace_file(path: FilePath, content: bytes) -> None:
    """Write `content` in one step: a reader sees the old file or the new one, never a part."""
    target = Path(path)
    draft = target.parent / f".{target.name}.{secrets.token_hex(4)}"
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
