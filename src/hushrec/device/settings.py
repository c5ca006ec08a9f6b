"""What a device remembers of its app: the deployment file, the token and its owner's choices."""

from typing import Any

import msgspec

from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.person import KEPT
from hushrec.protocol.store import Store, shelf
from hushrec.protocol.upgrades import deployment_from_v1


class DeviceSettings(msgspec.Struct):
    deployment: Deployment
    token: str = ""
    consent: bool = False
    share: bytes | None = None


def _from_v1(fields: dict[str, Any]) -> DeviceSettings:
    current = fields | {"deployment": deployment_from_v1(fields["deployment"])}
    return msgspec.convert(current, DeviceSettings)


SETTINGS = shelf("settings", DeviceSettings, {1: (dict[str, Any], _from_v1)})


def change_settings(store: Store, **changes: Any) -> None:
    with store.transaction() as records:
        SETTINGS.put(records, msgspec.structs.replace(SETTINGS.need(records), **changes))
        if changes.get("consent") is False:
            records.drop(KEPT.name)
