"""Making each role's keys and files. Nothing is ever overwritten."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from hushrec.crypto.signing import Signer
from hushrec.data.files import create_file, ensure_folder
from hushrec.device.keyholder import SHARE, Share
from hushrec.errors import InputError
from hushrec.io.documents import document_bytes, read_document
from hushrec.io.link import Link
from hushrec.limits import check_setting
from hushrec.models.registry import learner_named
from hushrec.protocol.accounting import DEFAULT_EPSILON, mu_of
from hushrec.protocol.deployment import Address, Deployment, Policy, SumKeys
from hushrec.protocol.plan import MAX_COHORT
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.registry import sum_named
from hushrec.service import folders
from hushrec.service.folders import (
    Config,
    HelperPublic,
    RecommenderConfig,
    RecommenderPublic,
    RecommenderSecrets,
    fingerprint,
    new_token,
)

# The noise in a mean shrinks with the cohort, so more devices can afford a smaller ε.
_EPSILON_FROM = {1_000_000: 1.0, 300_000: 2.0, 100_000: 3.0, 50_000: 4.0, 20_000: 6.0}


def default_epsilon(devices: int) -> float:
    return next((e for least, e in _EPSILON_FROM.items() if devices >= least), DEFAULT_EPSILON)


def init_recommender(folder: Path, address: Address, database: str = "state.db") -> None:
    Link(address).close()
    _check_database(database)
    secrets = RecommenderSecrets(os.urandom(32), os.urandom(32), new_token())
    operator, backend = new_token(), new_token()
    config = RecommenderConfig(
        database=database, operator=fingerprint(operator), backend=fingerprint(backend)
    )
    public = RecommenderPublic(
        key=Signer(secrets.signing_key).public,
        credential=fingerprint(secrets.helper_token),
        recommender=address,
    )
    write_folder(
        folder,
        secret={
            folders.SECRET: folders.RECOMMENDER_SECRETS.encode(secrets),
            folders.CONFIG: document_bytes(config, "The recommender's settings."),
            folders.OPERATOR_TOKEN: operator.encode(),
            folders.BACKEND_TOKEN: backend.encode(),
        },
        public={folders.PUBLIC: document_bytes(public, "Public: for the helper or the dealer.")},
    )


def init_helper(
    folder: Path,
    address: Address,
    recommender: Path,
    *,
    sum: str,
    sharing: Sharing,
    min_cohort: int,
    database: str = "state.db",
) -> None:
    Link(address).close()
    _check_database(database)
    check_setting("the minimum cohort", min_cohort, 1, MAX_COHORT)
    trusted, kind = read_document(recommender, RecommenderPublic), sum_named(sum)
    if kind.shared:
        raise InputError(f"{sum} has key holders and no helper; use `hushrec init dealer`")
    key, operator = kind.deal(sharing, lambda: None), new_token()
    public = HelperPublic(
        min_cohort=min_cohort, helper=address, sum=SumKeys(name=sum, keys=(key.public,))
    )
    public.sum.secure_sum()
    config = Config(database=database, operator=fingerprint(operator))
    write_folder(
        folder,
        secret={
            folders.SECRET: folders.HELPER_SECRET.encode(key.secrets[0]),
            folders.CONFIG: document_bytes(config, "The helper's settings."),
            folders.OPERATOR_TOKEN: operator.encode(),
        },
        public={
            folders.PUBLIC: document_bytes(public, "Public: for the recommender."),
            folders.RECOMMENDER: document_bytes(trusted, "The recommender that may ask."),
        },
    )


def init_dealer(
    folder: Path,
    recommender: Path,
    *,
    sum: str,
    sharing: Sharing,
    min_cohort: int,
    tick: Callable[[], None] = lambda: None,
) -> list[Path]:
    """One file for each key holder, and the public part. The whole key is never written."""
    check_setting("the minimum cohort", min_cohort, sharing.needed, MAX_COHORT)
    address, kind = read_document(recommender, RecommenderPublic).recommender, sum_named(sum)
    if not kind.shared:
        raise InputError(f"{sum} has a helper and no key holders; use `hushrec init helper`")
    _refuse_existing(folder, [folders.PUBLIC])
    dealt = [kind.deal(sharing, tick) for _ in range(sharing.groups)]
    keys = SumKeys(name=sum, keys=tuple(key.public for key in dealt))
    tokens = [[new_token() for _ in key.secrets] for key in dealt]
    shares = {
        f"group-{group}-holder-{number}.key": SHARE.encode(
            Share(
                recommender=address, token=token, sum=keys, secret_key=secret, min_cohort=min_cohort
            )
        )
        for group, key in enumerate(dealt)
        for number, (secret, token) in enumerate(zip(key.secrets, tokens[group], strict=True), 1)
    }
    holders = tuple(tuple(map(fingerprint, group)) for group in tokens)
    public = HelperPublic(min_cohort=min_cohort, holders=holders, sum=keys)
    write_folder(
        folder, shares, {folders.PUBLIC: document_bytes(public, "Public: for the recommender.")}
    )
    return [folder / name for name in shares]


def init_deployment(
    folder: Path, helper_public: HelperPublic, devices: int, policy: Policy, sum: str | None = None
) -> None:
    """Pin the helper in the recommender's folder, and write the app's file there."""
    own = read_document(folder / folders.PUBLIC, RecommenderPublic)
    secrets = folders.RECOMMENDER_SECRETS.decode((folder / folders.SECRET).read_bytes())
    least = policy.min_cohort * helper_public.sum.secure_sum().groups
    check_setting("the minimum cohort", policy.min_cohort, helper_public.min_cohort, MAX_COHORT)
    if not least <= devices <= MAX_COHORT:
        raise InputError(
            f"rounds need {least} devices or more (and take {MAX_COHORT:,} at most), not "
            f"{devices}; for a trial, give the helper a smaller --min-cohort"
        )
    for epsilon in policy.budget.epsilon, policy.budget.lifetime_epsilon:
        mu_of(epsilon, policy.budget.delta)
    pinned = SumKeys(name=sum or helper_public.sum.name, keys=helper_public.sum.keys)
    if sum_named(pinned.name).key_kind != sum_named(helper_public.sum.name).key_kind:
        raise InputError(f"the key of a {helper_public.sum.name} helper does not fit {pinned.name}")
    for model in policy.models:
        if not (learner_named(model, {}).bears_noise or policy.allow_exact):
            raise InputError(f"{model} has no noisy form; it needs --allow-exact")
    deployment = Deployment(
        devices=devices,
        recommender_key=own.key,
        model_key=secrets.model_key,
        recommender=own.recommender,
        policy=policy,
        sum=pinned,
    )
    write_folder(
        folder,
        secret={folders.DEPLOYMENT: document_bytes(deployment, "Ship this file inside the app.")},
        public={folders.PINNED_HELPER: document_bytes(helper_public, "Who opens the sums.")},
    )


def _check_database(database: str) -> None:
    if "://" in database:
        from hushrec.service.local import require_server_extra

        require_server_extra()
        from hushrec.service.postgres import connection_settings

        connection_settings(database)


def write_folder(folder: Path, secret: Mapping[str, bytes], public: Mapping[str, bytes]) -> None:
    _refuse_existing(folder, [*secret, *public])
    ensure_folder(folder)
    for name, content in {**secret, **public}.items():
        create_file(folder / name, content, secret=name in secret)


def _refuse_existing(folder: Path, names: list[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists and is never overwritten; use a new folder")
