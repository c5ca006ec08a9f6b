"""A device's folder: opening its store under a deployment file, and erasing it."""

from pathlib import Path
from typing import TYPE_CHECKING

from hushrec.data.files import FilePath, erase_file
from hushrec.device.settings import SETTINGS, DeviceSettings
from hushrec.errors import InputError
from hushrec.io.documents import read_deployment_file
from hushrec.io.link import bearer
from hushrec.io.sqlite import FileStore
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.events import EventLog, logged
from hushrec.protocol.device.personal import PersonalServer
from hushrec.protocol.store import Records

if TYPE_CHECKING:
    pass


_STORE = "device.db"


def open_folder(
    folder: FilePath, deployment: FilePath | None, token: str | None
) -> tuple[FileStore, DeviceSettings]:
    """A deployment or token that is given replaces the stored one."""
    path = Path(folder) / _STORE
    given = None if deployment is None else read_deployment_file(deployment)
    if token is not None:
        bearer(token := token.strip())
    missing = InputError(f"{folder} holds no device yet; enrol it with a deployment file")
    if not (given or path.exists()):
        raise missing
    store = FileStore(path)
    try:
        with store.snapshot() as records:
            outdated = EventLog.is_outdated(records)
        with store.transaction() if given or token or outdated else store.snapshot() as records:
            settings = SETTINGS.get(records) or (given and DeviceSettings(given))
            if not settings:
                raise missing
            if outdated:
                EventLog(settings.deployment.policy.scale).upgrade(records)
            if given:
                _move(records, settings.deployment, given)
            if given or token:
                settings.deployment = given or settings.deployment
                settings.token = token or settings.token
                SETTINGS.put(records, settings)
    except BaseException:
        store.close()
        raise
    return store, settings


def erase_device(folder: FilePath) -> None:
    """Without opening it, so that a damaged store goes too."""
    if not (Path(folder) / _STORE).exists():
        raise InputError(f"{folder} holds no device")
    for name in f"{_STORE}-journal", _STORE:
        erase_file(Path(folder) / name)


def _move(records: Records, old: Deployment, new: Deployment) -> None:
    """Follow an update of the app. Ratings and ledger stay; what other keys signed goes."""
    if old.policy.scale != new.policy.scale and logged(records):
        raise InputError(
            "the deployment file has another scale than this device's ratings; "
            "forget them first, or use another folder"
        )
    if (old.recommender_key, old.model_key, old.policy.scale) != (
        new.recommender_key,
        new.model_key,
        new.policy.scale,
    ):
        from hushrec.device import neighbours  # slow to import, and seldom needed

        PersonalServer(old).clear(records)
        neighbours.forget_queries(records)
