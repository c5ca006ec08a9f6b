"""What each role keeps in its folder, and the public parts that organisations swap."""

import hashlib
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hushrec.crypto.signing import Signer
from hushrec.errors import InputError
from hushrec.formats import Format
from hushrec.io.documents import read_deployment_file, read_document
from hushrec.protocol.deployment import Address, Deployment, Document, Key, SumKeys, name_of_key
from hushrec.protocol.helper import PreviousKey

CONFIG = "config.toml"
PUBLIC = "public.toml"
SECRET = "secret.key"
PINNED_HELPER = "openers.toml"
RECOMMENDER = "recommender.toml"
DEPLOYMENT = "deployment.toml"
OPERATOR_TOKEN = "operator.token"
BACKEND_TOKEN = "backend.token"
PREVIOUS = "previous.key"
IDENTITY = "identity"
FILES = (
    *(CONFIG, PUBLIC, PINNED_HELPER, RECOMMENDER, DEPLOYMENT),
    *(OPERATOR_TOKEN, BACKEND_TOKEN, PREVIOUS, IDENTITY, SECRET),
)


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
    previous_key: Key | None = None
    holders: tuple[tuple[Key, ...], ...] = ()
    helper: Address | None = None
    sum: SumKeys


class AppKeys(msgspec.Struct, frozen=True):
    """What the recommender needs to serve the apps that have one deployment file."""

    signing_key: Key
    model_key: Key
    helper_key: Key
    """The digest of the one that they pin."""
    until: float = math.inf

    @property
    def name(self) -> str:
        return name_of_key(Signer(self.signing_key).public)

    def __repr__(self) -> str:
        return "AppKeys(…)"


APP_KEYS = Format("app-keys", AppKeys)
ROLE_IDENTITY = Format("identity", bytes)
RECOMMENDER_SECRETS = Format("recommender-secrets", RecommenderSecrets)
HELPER_SECRET = Format("helper-secret", bytes)


@dataclass(frozen=True, repr=False)
class RecommenderFolder:
    config: RecommenderConfig
    secrets: RecommenderSecrets
    deployment: Deployment
    helper: HelperPublic
    previous: AppKeys | None
    identity: bytes

    @classmethod
    def read(cls, folder: Path) -> "RecommenderFolder":
        deployment, files = read_deployment(folder), _files_of(folder)
        return cls(
            read_document(folder / CONFIG, RecommenderConfig),
            RECOMMENDER_SECRETS.decode((folder / SECRET).read_bytes()),
            deployment,
            read_document(folder / PINNED_HELPER, HelperPublic),
            APP_KEYS.decode(previous) if (previous := files(PREVIOUS)) else None,
            identity(files),
        )

    @property
    def current(self) -> AppKeys:
        pinned = self.deployment.sum.secure_sum().key_digest
        return AppKeys(self.secrets.signing_key, self.secrets.model_key, pinned)

    @property
    def app_keys(self) -> list[AppKeys]:
        return [*filter(None, (self.current, self.previous))]


@dataclass(frozen=True, repr=False)
class HelperFolder:
    path: Path
    config: Config
    secret_key: bytes
    public: HelperPublic
    recommender: RecommenderPublic
    previous_key: bytes | None
    identity: bytes

    @classmethod
    def read(cls, folder: Path) -> "HelperFolder":
        if not (folder / RECOMMENDER).exists():
            raise InputError(f"{folder} is no helper's folder; make one with `hushrec init helper`")
        files = _files_of(folder)
        return cls(
            folder,
            read_document(folder / CONFIG, Config),
            HELPER_SECRET.decode((folder / SECRET).read_bytes()),
            read_document(folder / PUBLIC, HelperPublic),
            read_document(folder / RECOMMENDER, RecommenderPublic),
            HELPER_SECRET.decode(previous) if (previous := files(PREVIOUS)) else None,
            identity(files),
        )

    @property
    def previous(self) -> PreviousKey | None:
        if not (public := self.public.previous_key):
            return None
        earlier = SumKeys(name=self.public.sum.name, keys=(public,)).secure_sum()
        return PreviousKey(earlier.key_digest, self.previous_key)


def identity(files: Callable[[str], bytes | None]) -> bytes:
    """Names a role's records and its state on the machine: by its first key, for ever."""
    if kept := files(IDENTITY):
        return ROLE_IDENTITY.decode(kept)
    return hashlib.sha256(b"hushrec identity" + (files(SECRET) or b"")).digest()


def _files_of(folder: Path) -> Callable[[str], bytes | None]:
    return lambda name: (folder / name).read_bytes() if (folder / name).exists() else None


def read_deployment(folder: Path) -> Deployment:
    if not (folder / DEPLOYMENT).exists():
        raise InputError(
            f"{folder} has no {DEPLOYMENT}; give the recommender's folder, "
            "after `hushrec init deployment`"
        )
    return read_deployment_file(folder / DEPLOYMENT)
