"""A recommender that learns from ratings no server sees."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hushrec.data.catalogue import Catalogue as Catalogue
    from hushrec.data.ratings import Ratings as Ratings
    from hushrec.data.reading import read_catalogue as read_catalogue
    from hushrec.data.reading import read_events as read_events
    from hushrec.data.reading import read_ratings as read_ratings
    from hushrec.data.reading import read_split as read_split
    from hushrec.data.scale import Scale as Scale
    from hushrec.device.device import Device as Device
    from hushrec.errors import HushrecError as HushrecError
    from hushrec.evaluation.audit import audit as audit
    from hushrec.evaluation.comparison import compare as compare
    from hushrec.evaluation.metrics import Evaluation as Evaluation
    from hushrec.evaluation.metrics import evaluate as evaluate
    from hushrec.evaluation.replay.run import replay as replay
    from hushrec.evaluation.simulation.run import simulate as simulate
    from hushrec.evaluation.trial import Trial as Trial
    from hushrec.evaluation.trial import Watcher as Watcher
    from hushrec.models.factors.em import FactorsEM as FactorsEM
    from hushrec.models.factors.learner import Factors as Factors
    from hushrec.models.history import Event as Event
    from hushrec.models.item_knn import ItemKNN as ItemKNN
    from hushrec.models.learner import Learner as Learner
    from hushrec.models.loading import load as load
    from hushrec.models.model import Model as Model
    from hushrec.models.model import Predictions as Predictions
    from hushrec.models.model import Recommendations as Recommendations
    from hushrec.models.neighbours.jukebox import Jukebox as Jukebox
    from hushrec.models.online import Online as Online
    from hushrec.models.ranking.learner import Ranking as Ranking
    from hushrec.models.user_knn import UserKNN as UserKNN
    from hushrec.protocol.refusals import Refusal as Refusal
    from hushrec.service.recommender.operator import Operator as Operator

# Each name is imported on first use, so that a device and the command line start quickly.
_HOMES = {
    "Catalogue": "data.catalogue",
    "Device": "device.device",
    "Evaluation": "evaluation.metrics",
    "Event": "models.history",
    "Factors": "models.factors.learner",
    "FactorsEM": "models.factors.em",
    "HushrecError": "errors",
    "ItemKNN": "models.item_knn",
    "Jukebox": "models.neighbours.jukebox",
    "Learner": "models.learner",
    "Model": "models.model",
    "Online": "models.online",
    "Operator": "service.recommender.operator",
    "Predictions": "models.model",
    "Ranking": "models.ranking.learner",
    "Ratings": "data.ratings",
    "Recommendations": "models.model",
    "Refusal": "protocol.refusals",
    "Scale": "data.scale",
    "Trial": "evaluation.trial",
    "UserKNN": "models.user_knn",
    "Watcher": "evaluation.trial",
    "audit": "evaluation.audit",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.metrics",
    "load": "models.loading",
    "read_catalogue": "data.reading",
    "read_events": "data.reading",
    "replay": "evaluation.replay.run",
    "read_ratings": "data.reading",
    "read_split": "data.reading",
    "simulate": "evaluation.simulation.run",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hushrec' has no attribute {name!r}")
    return getattr(import_module(f"hushrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
