"""Company B over HTTPS, and its results as tables."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import polars as pl

from hushrec.data.catalogue import Catalogue
from hushrec.errors import InputError
from hushrec.io.link import Link
from hushrec.partner.advice import Listing, Source
from hushrec.partner.messages import HELLO, Send
from hushrec.protocol.deployment import Address
from hushrec.protocol.refusals import Refusal
from hushrec.service.partner.folder import PartnerFolder, require_tls

_ATTEMPTS = 10  # about a minute and a half, which outlasts a restart of A
_REPLY_SECONDS = 600


@contextmanager
def connected(folder: PartnerFolder, url: str | None = None) -> Iterator[Send]:
    """A first request fails soon. Later ones wait for a broken connection to come back."""
    partner = folder.partner
    if (url := url or partner.url) is None:
        raise InputError(f"{partner.name} gave no address; give --url https://host:port")
    require_tls(url)
    address, tls = Address(url=url), folder.tls(serving=False)
    with (
        closing(Link(address, attempts=2, timeout=30, tls=tls)) as first,
        closing(Link(address, attempts=_ATTEMPTS, timeout=_REPLY_SECONDS, tls=tls)) as patient,
    ):

        def send(step: str, request: bytes) -> bytes:
            greeting = step == HELLO.name
            try:
                return (first if greeting else patient).post(f"/v1/partner/{step}", request)
            except Refusal as refusal:
                if not refusal.passing:
                    raise
                hint = (
                    f"Both sides must have run `partner trust`: yours is {folder.own.fingerprint}, "
                    f"and you expect {partner.fingerprint}"
                    if greeting
                    else "The same command goes on from here"
                )
                raise Refusal(refusal.cause, f"{refusal}. {hint}") from None

        yield send


def source_name(source: int) -> str:
    return Source(source).name.lower()


def lists_table(
    customers: Sequence[str], lists: Iterable[Listing], catalogue: Catalogue
) -> pl.DataFrame:
    """One row for each customer and place: customer, rank, item, score, source."""
    positions: list[int] = []
    scores: list[float] = []
    lengths, sources = [], []
    for listing in lists:
        positions += listing.items
        scores += listing.scores
        lengths.append(len(listing.items))
        sources.append(source_name(listing.source))
    owners = pl.DataFrame(
        {"customer": customers, "length": lengths, "source": sources},
        {"customer": pl.String, "length": pl.Int64, "source": pl.String},
    )
    items = pl.Series(catalogue.ids).gather(positions)
    table = (
        owners.filter(pl.col("length") > 0)
        .with_columns(rank=pl.int_ranges(1, pl.col("length") + 1))
        .explode("rank")
        .select("customer", "rank", "source", item=items, score=pl.Series(scores, dtype=pl.Float64))
    )
    titles = [pl.col("item").replace(catalogue.titles).alias("title")] if catalogue.titles else []
    return table.select("customer", "rank", "item", *titles, "score", "source")
