"""The TOML files that people read, edit and pass around."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hushrec.data.files import FilePath, replace_file
from hushrec.errors import FormatError, InputError
from hushrec.protocol.deployment import Deployment, Document
from hushrec.protocol.upgrades import deployment_from_v1

Kind = TypeVar("Kind", bound=Document | Deployment)


def read_document(
    path: FilePath, kind: type[Kind], upgrade: Callable[[dict[str, Any]], object] = dict
) -> Kind:
    try:
        fields = msgspec.toml.decode(Path(path).read_text(encoding="utf-8-sig"))
        return msgspec.convert(upgrade(fields), kind, str_keys=True)
    except OSError as error:
        raise InputError(
            f"cannot read {path} ({error.strerror}); check the path and its permissions"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(
            f"{path} is not the file that is needed here, or is damaged ({error}); "
            "use the one that `hushrec init` wrote, saved as UTF-8"
        ) from None


def read_deployment_file(path: FilePath) -> Deployment:
    return read_document(path, Deployment, deployment_from_v1)


def document_bytes(document: Document | Deployment, comment: str) -> bytes:
    return f"# {comment}\n".encode() + msgspec.toml.encode(_present(msgspec.to_builtins(document)))


def rewrite_document(path: Path, document: Document | Deployment) -> None:
    """It keeps the file's comment, and who may read it."""
    comment, mode = path.read_text("utf-8-sig").partition("\n")[0], path.stat().st_mode
    replace_file(path, document_bytes(document, comment.removeprefix("# ")))
    path.chmod(mode)


def _present(value: object) -> object:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _present(inner) for key, inner in value.items() if inner is not None}
    return value
