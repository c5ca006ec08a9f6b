"""A server's folder and records in one ZIP file, which fits either kind of database."""

import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import get_args
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from hushrec.data.files import check_writable, ensure_file
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format
from hushrec.io.anchor import AnchoredStore
from hushrec.io.machine import MachineVault
from hushrec.protocol.plan import Track
from hushrec.protocol.plan_keys import PlanKeys
from hushrec.service import folders
from hushrec.service.database import Row, SqlStore
from hushrec.service.folders import Config, HelperFolder, RecommenderFolder
from hushrec.service.setup import write_folder

Database = Callable[[Config, Path], str]
"""Where the database of a folder is."""


class _Contents(msgspec.Struct):
    files: dict[str, bytes]
    parts: int


_CONTENTS = Format("backup", _Contents)
_PART = Format("backup-records", list[Row])
_PART_BYTES = 2**24


def back_up(folder: Path, file: Path, database: Database) -> int:
    """One consistent view, without stopping the server. Returns the number of records."""
    own, count, parts = _read(folder), 0, 0
    check_writable(file)
    if file.exists():
        raise InputError(f"{file} exists and is never overwritten; choose another name")
    if "://" not in (where := database(own.config, folder)) and not Path(where).exists():
        raise InputError(f"there is no database at {where}; start the server, or restore it")
    files = {n: (folder / n).read_bytes() for n in folders.FILES if (folder / n).exists()}
    ensure_file(draft := file.with_name(f".{file.name}.{secrets.token_hex(4)}"))
    try:
        with closing(SqlStore(where)) as store, draft.open("wb") as output:
            with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                for parts, rows in enumerate(_in_parts(store.rows()), 1):
                    archive.writestr(f"records/{parts}", _PART.encode(rows))
                    count += len(rows)
                archive.writestr("contents", _CONTENTS.encode(_Contents(files, parts)))
            output.flush()
            os.fsync(output.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return count


def restore(folder: Path, file: Path | None, database: Database, *, replace: bool) -> bool:
    """Put the records back, and the files if the folder has none. True if it is a helper's.

    A helper needs no `file`: all that its records protect goes with its plans' keys.
    """
    if file:
        _restore_files(folder, file)
    own = _read(folder)
    if not (file or isinstance(own, HelperFolder)):
        raise InputError("a recommender is restored from a file that `hushrec backup` wrote")
    with closing(SqlStore(database(own.config, folder))) as store:
        if file and not replace and not store.is_empty():
            raise InputError(
                f"the database of {folder} holds records, and those newer than the backup "
                "would be lost; if that is meant, add --replace"
            )
        if isinstance(own, HelperFolder):
            keys = PlanKeys(MachineVault(own.identity))
            for track in get_args(Track):
                keys.erase_key(track, keys.newest_key(track))
        if file:
            with store.emptied() as records:
                for rows in _parts_of(file):
                    for shelf, same in groupby(rows, itemgetter(0)):
                        records.write(shelf, {key: value for _, key, value in same})
        if isinstance(own, HelperFolder):
            AnchoredStore(store, own.identity, folder / folders.SECRET, remedy="", anew=True)
        store.purge()
    return isinstance(own, HelperFolder)


def _restore_files(folder: Path, file: Path) -> None:
    """A folder that is there stays as it is, since its keys may have been rotated meanwhile."""
    with _opened(file) as (_, contents):
        files = {name: contents.files[name] for name in folders.FILES if name in contents.files}
    for _ in _parts_of(file):
        pass  # Nothing is changed before all of it has proved sound.
    if not (folder / folders.SECRET).exists():
        public = {folders.PUBLIC: files.pop(folders.PUBLIC)}
        write_folder(folder, files, public)
    elif folders.identity(files.get) != _read(folder).identity:
        raise InputError(f"{file} is a backup of another server than {folder}; use a new folder")


def _read(folder: Path) -> HelperFolder | RecommenderFolder:
    is_helper = (folder / folders.RECOMMENDER).exists()
    return HelperFolder.read(folder) if is_helper else RecommenderFolder.read(folder)


def _in_parts(rows: Iterator[Row]) -> Iterator[list[Row]]:
    part, size = list[Row](), 0
    for row in rows:
        part.append(row)
        if (size := size + sum(map(len, row))) > _PART_BYTES:
            yield part
            part, size = [], 0
    yield part


def _parts_of(file: Path) -> Iterator[list[Row]]:
    with _opened(file) as (archive, contents):
        for number in range(1, contents.parts + 1):
            yield _PART.decode(archive.read(f"records/{number}"))


@contextmanager
def _opened(file: Path) -> Iterator[tuple[ZipFile, _Contents]]:
    try:
        with ZipFile(file) as archive:
            yield archive, _CONTENTS.decode(archive.read("contents"))
    except (BadZipFile, KeyError, EOFError, RuntimeError, ValueError, zlib.error):
        raise FormatError(
            f"{file} is damaged, or is not from `hushrec backup`; use another copy"
        ) from None
