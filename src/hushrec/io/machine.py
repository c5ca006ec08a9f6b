"""What a role keeps on its machine, apart from its folder and database and their backups."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_state_path

from hushrec.data.files import ensure_folder, erase_file, replace_file
from hushrec.errors import HushrecError

STATE_VARIABLE = "HUSHREC_STATE"

# Backup programs leave out a folder that holds this file.
_NO_BACKUP = "CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55\n"


class MachineVault:
    """The `Vault` of the role that has `key`: one small file for each name."""

    def __init__(self, key: bytes) -> None:
        root = os.environ.get(STATE_VARIABLE) or user_state_path("hushrec", appauthor=False)
        self.folder = Path(root) / hashlib.sha256(b"hushrec vault" + key).hexdigest()[:32]
        with self._explained():
            ensure_folder(self.folder)
            if not self.get(_NO_BACKUP[0]):
                self.put(*_NO_BACKUP)

    def get(self, name: str) -> bytes | None:
        with self._explained():
            try:
                return (self.folder / name).read_bytes()
            except FileNotFoundError:
                return None

    def put(self, name: str, value: bytes) -> None:
        with self._explained():
            replace_file(self.folder / name, value)

    def erase(self, name: str) -> None:
        with self._explained():
            erase_file(self.folder / name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HushrecError(
                f"cannot use {self.folder} ({error.strerror}); set {STATE_VARIABLE} to a private "
                "folder that outlives a restart and is in no backup"
            ) from None
