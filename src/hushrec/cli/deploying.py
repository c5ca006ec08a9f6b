"""Commands that make keys and run servers: init and serve."""

import logging
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from hushrec.cli.options import (
    Groups,
    Holders,
    KeyBits,
    KindOption,
    Needed,
    Quotients,
    ScaleOption,
    command_group,
    grouped,
)
from hushrec.cli.output import say, watching
from hushrec.errors import HushrecError, InputError

if TYPE_CHECKING:
    from hushrec.protocol.deployment import Address
    from hushrec.service.folders import Config

init = command_group("Make a role's keys and files.")
serve = command_group("Run a server.")

Folder = Annotated[Path, Argument(help="This role's folder.")]
TheRecommender = Annotated[Path, Option(metavar="FILE", help="The recommender's public.toml.")]
MinCohort = Annotated[int, Option(help="No sum of fewer reports is opened.")]
Database = Annotated[str, Option(help="A SQLite file in the folder, or a PostgreSQL URL.")]
Authority = Annotated[
    Path | None, Option(metavar="FILE", help="PEM certificate of a private certificate authority.")
]
OwnCluster = Annotated[
    str | None,
    Option(
        envvar="HUSHREC_CLUSTER",
        metavar="ADDRESS",
        help="Your own Dask scheduler, for the heavy work.",
    ),
]


def _address(url: str, ca: Path | None) -> "Address":
    from hushrec.protocol.deployment import Address

    return Address(url=url, ca=ca.read_text(encoding="latin-1") if ca else None)


@init.command("recommender")
def init_recommender(
    folder: Folder,
    url: Annotated[str, Option(help="Where devices reach it.")] = "http://127.0.0.1:8470",
    ca: Authority = None,
    database: Database = "state.db",
) -> None:
    """Step 1, at the app's organisation."""
    from hushrec.service import setup

    setup.init_recommender(folder, _address(url, ca), database)
    say(f"Made {folder}. Send {folder / 'public.toml'} to whoever runs the helper.")


@init.command("helper")
def init_helper(
    folder: Folder,
    recommender: TheRecommender,
    url: Annotated[str, Option(help="Where the recommender reaches it.")] = "http://127.0.0.1:8471",
    ca: Authority = None,
    sum: Annotated[Literal["proved", "masks", "paillier", "elgamal"], Option()] = "proved",
    key_bits: KeyBits = 3072,
    min_cohort: MinCohort = 100,
    database: Database = "state.db",
) -> None:
    """Step 2, at another organisation."""
    from hushrec.protocol.sums.base import Sharing
    from hushrec.service import setup

    setup.init_helper(
        folder,
        _address(url, ca),
        recommender,
        sum=sum,
        sharing=Sharing(key_bits),
        min_cohort=min_cohort,
        database=database,
    )
    say(f"Made {folder}. Send {folder / 'public.toml'} back to whoever runs the recommender.")


@init.command("dealer")
def init_dealer(
    folder: Folder,
    recommender: TheRecommender,
    sum: Annotated[
        Literal["threshold-paillier", "threshold-elgamal"], Option()
    ] = "threshold-paillier",
    holders: Holders = 5,
    needed: Needed = 3,
    groups: Groups = 1,
    key_bits: KeyBits = 3072,
    min_cohort: MinCohort = 100,
) -> None:
    """Step 2 with key holders, by a trusted third party."""
    from hushrec.protocol.sums.base import Sharing
    from hushrec.service import setup

    sharing = Sharing(key_bits, holders, needed, groups)
    with watching() as watcher:
        tick = partial(watcher.advance, "Dealing keys", None)
        shares = setup.init_dealer(
            folder, recommender, sum=sum, sharing=sharing, min_cohort=min_cohort, tick=tick
        )
    say(
        f"Wrote {len(shares)} key files to {folder}. Hand each to its holder, then delete them "
        f"here. Send {folder / 'public.toml'} to whoever runs the recommender."
    )


@init.command("deployment")
def init_deployment(
    folder: Annotated[Path, Argument(help="The recommender's folder.")],
    helper: Annotated[Path, Option(metavar="FILE", help="The helper's or dealer's public.toml.")],
    devices: Annotated[int, Option(help="How many devices you expect.")],
    scale: ScaleOption = None,
    step: Annotated[float, Option(help="The spacing of ratings; 0 for none.")] = 1,
    kind: KindOption = None,
    epsilon: Annotated[
        float | None, Option(help="Each device's budget. By default 10, and less for many devices.")
    ] = None,
    lifetime_epsilon: Annotated[
        float | None, Option(help="For a device's life. By default 20, and 10 for many devices.")
    ] = None,
    sum: Annotated[
        Literal["proved", "masks"] | None, Option(help="Both fit one key. By default the helper's.")
    ] = None,
    days: Annotated[float, Option(min=1e-5, help="The budget's period.")] = 30,
    report_kb: Annotated[
        int, Option(metavar="N", help="The largest report in KiB that devices send with noise.")
    ] = 512,
    model: Annotated[
        list[str] | None, Option(help="A model to allow.  [default: factors, ranking]")
    ] = None,
    allow_exact: Annotated[
        bool, Option("--allow-exact", help="Allow answers without noise, if a device's owner does.")
    ] = False,
    daily_queries: Annotated[
        int, Option(min=0, max=1000, help="Neighbour queries that a device answers in a day.")
    ] = 20,
    key_bits: Annotated[int, Option(metavar="B", help="Size of neighbour queries' keys.")] = 3072,
    private_scores: Annotated[
        bool, Option("--private-scores", help="Keep item-knn's similarities from devices.")
    ] = False,
    quotients: Quotients = False,
) -> None:
    """Step 3: write the file that ships with the app."""
    from hushrec.data.scale import Scale
    from hushrec.io.documents import read_document
    from hushrec.protocol.deployment import Policy
    from hushrec.protocol.ledger import Budget, default_lifetime_epsilon
    from hushrec.protocol.neighbours.rules import query_rules, with_quotients
    from hushrec.service import folders, setup

    if (scale is None) != (kind == "plays"):
        raise InputError("give either the rating scale (--scale LOW HIGH) or --kind plays")
    helper_public = read_document(helper, folders.HelperPublic)
    life = default_lifetime_epsilon(devices) if lifetime_epsilon is None else lifetime_epsilon
    period = setup.default_epsilon(devices) if epsilon is None else epsilon
    budget = Budget(period, days=days, lifetime_epsilon=life)
    rules = {
        "daily_queries": daily_queries,
        "query_key_bits": key_bits,
        "private_scores": private_scores,
    }
    policy = Policy(
        scale=Scale(*scale, step or None) if scale else None,
        models=tuple(model or (Policy().models if scale else ["ranking"])),
        budget=budget,
        min_cohort=helper_public.min_cohort,
        report_kb=report_kb,
        allow_exact=allow_exact,
        research=rules if allow_exact else {},
    )
    query_rules(policy)
    pinned = with_quotients(helper_public.sum.name) if quotients else sum or helper_public.sum.name
    setup.init_deployment(folder, helper_public, devices, policy, pinned)
    say(
        f"Wrote {folder / folders.DEPLOYMENT}; ship it inside the app. Each device allows "
        f"ε = {budget.epsilon:g}, δ = {budget.delta:g} per {days:g} days, and "
        f"ε = {budget.lifetime_epsilon:g} in its life, over {pinned}."
    )


def _setting(name: str, help: str, **details: Any) -> Any:
    """An option that the environment can give too."""
    return Option(envvar=f"HUSHREC_{name}", help=help, **details)


@dataclass
class Listen:
    host: Annotated[str, _setting("HOST", "Beyond loopback, TLS or --proxy is needed.")] = (
        "127.0.0.1"
    )
    port: Annotated[
        int | None, _setting("PORT", "By default the URL's, or else 8470.", min=1, max=65535)
    ] = None
    tls_cert: Annotated[
        Path | None, _setting("TLS_CERT", "PEM certificate chain.", metavar="FILE")
    ] = None
    tls_key: Annotated[Path | None, _setting("TLS_KEY", "PEM private key.", metavar="FILE")] = None
    proxy: Annotated[
        str | None, _setting("PROXY", "Proxies that end TLS, comma-separated.", metavar="ADDRESSES")
    ] = None


DatabaseFile = Annotated[
    Path | None,
    _setting("DATABASE_FILE", "Holds the database's URL, in place of config.toml.", metavar="FILE"),
]
Origins = Annotated[
    str, _setting("ORIGINS", "Web pages that may call it, comma-separated.", metavar="URLS")
]


def database_of(config: "Config", folder: Path, file: Path | None) -> str:
    if not file:
        return config.database_in(folder)
    url = file.read_text("utf-8-sig", errors="replace").strip()
    if "://" not in url:
        raise InputError(f"{file} should hold a URL like postgresql://user:password@host/name")
    return url


def start_serving() -> None:
    """After its clean shutdown, Uvicorn raises the signal again; that should end in status 0."""
    import signal
    import sys

    from hushrec.service.logs import start_logging

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    start_logging()


@serve.command("recommender")
@grouped
def serve_recommender(
    folder: Folder, origins: Origins = "", database_file: DatabaseFile = None, *, listen: Listen
) -> None:
    """Take reports, and serve models."""
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.service.database import SqlStore
    from hushrec.service.folders import RecommenderFolder
    from hushrec.service.listening import Listening
    from hushrec.service.origins import open_to, read_origins
    from hushrec.service.recommender.app import recommender_app

    start_serving()
    listening, own = Listening(**asdict(listen)), RecommenderFolder.read(folder)
    pages, database = read_origins(origins), database_of(own.config, folder, database_file)
    with closing(SqlStore(database)) as store:
        listening.serve(open_to(pages, recommender_app(own, store)), own.deployment.recommender.url)


@serve.command("helper")
@grouped
def serve_helper(
    folder: Folder,
    cluster: OwnCluster = None,
    database_file: DatabaseFile = None,
    *,
    listen: Listen,
) -> None:
    """Open each round's total once."""
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.service.cluster import workers_at
    from hushrec.service.database import SqlStore
    from hushrec.service.folders import HelperFolder
    from hushrec.service.helper.app import helper_app
    from hushrec.service.listening import Listening

    start_serving()
    listening, own = Listening(**asdict(listen)), HelperFolder.read(folder)
    database = database_of(own.config, folder, database_file)
    with closing(SqlStore(database)) as store, workers_at(cluster) as workers:
        url = own.public.helper.url if own.public.helper else ""
        listening.serve(helper_app(own, store, workers), url)


@serve.command("keyholder")
def serve_keyholder(
    share: Annotated[Path, Argument(help="This holder's file from the dealer.")],
    every: Annotated[float, _setting("EVERY", "Seconds between visits.", min=0.05)] = 5,
    cluster: OwnCluster = None,
) -> None:
    """Visit the recommender, and help to open its totals. It listens on no port."""
    import time

    from hushrec.device.keyholder import SHARE, KeyHolder
    from hushrec.io.sqlite import FileStore
    from hushrec.service.cluster import workers_at

    start_serving()
    own, log, trouble = SHARE.decode(share.read_bytes()), logging.getLogger("hushrec"), ""
    with closing(FileStore(share.with_suffix(".db"))) as store, workers_at(cluster) as workers:
        holder = KeyHolder(store, own, share, workers)
        log.info("holding a key share for %s", own.recommender.url)
        while True:
            try:
                if holder.answer(attempts=1):
                    log.info("answered a release")
                trouble = ""
            except HushrecError as error:
                if trouble != (trouble := str(error)):
                    log.warning("%s", error)
            time.sleep(every)
