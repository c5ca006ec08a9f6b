"""Files that only their owner can read, written so that a crash or a second run loses nothing."""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

from hushrec.data import windows
from hushrec.errors import InputError

FilePath = str | os.PathLike[str]

_OWNER_ONLY = 0o600
_BLOCK = 2**20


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
    """Write `content` in one step: a reader sees the old file or the new one, never a part.

    The new file is its owner's alone, and allows nothing that the old one did not.
    """
    target = Path(path)
    draft = target.parent / f".{target.name}.{secrets.token_hex(4)}"
    try:
        _write_new(draft, content, secret=True)
        if target.exists():
            draft.chmod(target.stat().st_mode & _OWNER_ONLY)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(target)) from None
    _sync_folder(target.parent)


def create_file(path: FilePath, content: bytes, *, secret: bool = True) -> None:
    """Write a file that must not exist yet. A secret one is readable by its owner alone."""
    try:
        _write_new(Path(path), content, secret)
    except FileExistsError:
        raise InputError(f"{path} exists and is never overwritten; choose another place") from None
    _sync_folder(Path(path).parent)


def ensure_file(path: Path) -> None:
    """Make an empty secret file, unless there is one.

    An existing file is not opened: closing it would drop this process's SQLite locks on it.
    """
    with suppress(FileExistsError):
        os.close(_open_secret(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY))


def ensure_folder(path: Path) -> None:
    """Make a folder that only its owner can enter, unless there is one."""
    if not path.is_dir():
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if sys.platform == "win32":
            windows.restrict_folder(path)
        _sync_folder(path.parent)


def erase_file(path: FilePath) -> None:
    """Overwrite a file with zeros and remove it, if it exists. A crash may leave the zeros.

    Flash storage, snapshots and copy-on-write file systems can keep the old blocks all the same.
    """
    target = Path(path).resolve()
    with suppress(FileNotFoundError):
        target.chmod(_OWNER_ONLY)
        with target.open("r+b") as file:
            size = target.stat().st_size
            for start in range(0, size, _BLOCK):
                file.write(bytes(min(_BLOCK, size - start)))
            file.flush()
            _sync(file.fileno())
        target.unlink()
        _sync_folder(target.parent)
    Path(path).unlink(missing_ok=True)


def _write_new(path: Path, content: bytes, secret: bool) -> None:
    with open(path, "xb", opener=_open_secret if secret else None) as file:
        file.write(content)
        file.flush()
        _sync(file.fileno())


def _open_secret(path: FilePath, flags: int) -> int:
    if sys.platform == "win32":
        windows.create_restricted(path)
        flags &= ~os.O_EXCL
    return os.open(path, flags, _OWNER_ONLY)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There, fsync stops at the drive's cache. Some network drives offer no more.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    """Make a change of names durable, where the system lets a folder be opened and synced."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
