"""Opening a model: a saved one, or a device's copy."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from hushrec.data.catalogue import Catalogue
from hushrec.data.files import FilePath
from hushrec.errors import FormatError, InputError
from hushrec.models.drivers import prepare
from hushrec.models.model import MODEL, Model, own_class
from hushrec.models.registry import learner_named


def model_from_bytes(data: bytes, allowed: Collection[str] | None = None) -> Model[Any]:
    """A learner whose name is not `allowed` is not even imported."""
    stored = MODEL.decode(data)
    if allowed is not None and stored.model not in allowed:
        raise FormatError(f"the deployment file does not allow the model {stored.model[:40]!r}")
    catalogue = Catalogue.from_bytes(stored.catalogue)
    try:
        learner = prepare(learner_named(stored.model, stored.settings), stored.figures)
    except InputError as error:
        raise FormatError(f"cannot open the model: {error}") from None
    if stored.own_class != own_class(learner):
        raise FormatError(
            f"this model is not from the class that the name {learner.name!r} stands for here; "
            f"give {stored.own_class[:40]} a name of its own, or define it last"
        )
    positional = learner.needs_catalogue or stored.from_version_1
    if positional and stored.figures.items != len(catalogue):
        raise FormatError("malformed model: its catalogue has the wrong size; use another copy")
    parameters = stored.parameters
    if stored.from_version_1:
        parameters = learner.upgraded(stored.figures, catalogue, parameters)
    return learner.model(stored.figures, catalogue, parameters)


def load(path: FilePath) -> Model[Any]:
    """Read a model that `Model.save` wrote."""
    try:
        return model_from_bytes(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
