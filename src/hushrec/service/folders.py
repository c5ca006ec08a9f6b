"""What each role keeps in its folder, and the public parts that organisations swap."""

import hashlib
import secrets
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hushrec.errors import InputError
from hushrec.formats import Format
from hushrec.io.documents import read_deployment_file, read_document
from hushrec.protocol.deployment import Address, Deployment, Document, Key, SumKeys

CONFIG = "config.toml"
PUBLIC = "public.toml"
SECRET = "secret.key"
PINNED_HELPER = "openers.toml"
RECOMMENDER = "recommender.toml"
DEPLOYMENT = "deployment.toml"
OPERATOR_TOKEN = "operator.token"
BACKEND_TOKEN = "backend.token"


def new_token() -> str:
    # The prefix keeps a token from looking like a command-line option.
    return f"hr1_{secrets.token_urlsafe(32)}"


def fingerprint(token: str) -> bytes:
    """Servers keep only this, so their files and databases hold nobody's credential."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Config(Document, frozen=True, kw_only=True):
    """`database` is a SQLite file, relative to the folder, or a PostgreSQL URL."""

    database: str = "state.db"
    operator: Key

    def database_in(self, folder: Path) -> str:
        return self.database if "://" in self.database else str(folder / self.database)


class RecommenderConfig(Config, frozen=True, kw_only=True):
    backend: Key


class RecommenderSecrets(msgspec.Struct, frozen=True):
    signing_key: Key
    model_key: Key
    helper_token: str


class RecommenderPublic(Document, frozen=True, kw_only=True):
    key: Key
    credential: Key
    recommender: Address


class HelperPublic(Document, frozen=True, kw_only=True):
    """The helper's public part, or a dealer's. `holders` has each group's credentials."""

    min_cohort: int
    holders: tuple[tuple[Key, ...], ...] = ()
    helper: Address | None = None
    sum: SumKeys


RECOMMENDER_SECRETS = Format("recommender-secrets", RecommenderSecrets)
HELPER_SECRET = Format("helper-secret", bytes)


@dataclass(frozen=True, repr=False)
class RecommenderFolder:
    config: RecommenderConfig
    secrets: RecommenderSecrets
    deployment: Deployment
    helper: HelperPublic

    @classmethod
    def read(cls, folder: Path) -> "RecommenderFolder":
        deployment = read_deployment(folder)
        return cls(
            read_document(folder / CONFIG, RecommenderConfig),
            RECOMMENDER_SECRETS.decode((folder / SECRET).read_bytes()),
            deployment,
            read_document(folder / PINNED_HELPER, HelperPublic),
        )


@dataclass(frozen=True, repr=False)
class HelperFolder:
    path: Path
    config: Config
    secret_key: bytes
    public: HelperPublic
    recommender: RecommenderPublic

    @classmethod
    def read(cls, folder: Path) -> "HelperFolder":
        if not (folder / RECOMMENDER).exists():
            raise InputError(f"{folder} is no helper's folder; make one with `hushrec init helper`")
        return cls(
            folder,
            read_document(folder / CONFIG, Config),
            HELPER_SECRET.decode((folder / SECRET).read_bytes()),
            read_document(folder / PUBLIC, HelperPublic),
            read_document(folder / RECOMMENDER, RecommenderPublic),
        )


def read_deployment(folder: Path) -> Deployment:
    if not (folder / DEPLOYMENT).exists():
        raise InputError(
            f"{folder} has no {DEPLOYMENT}; give the recommender's folder, "
            "after `hushrec init deployment`"
        )
    return read_deployment_file(folder / DEPLOYMENT)
