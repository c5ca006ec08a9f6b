import json
import os
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from typing import get_args

import polars as pl
import pytest
from partners import Partners, halves
from support import FIXTURES, write_csv

from hushrec import HushrecError, Refusal
from hushrec.data.reading.customers import read_customers
from hushrec.data.writing import write_table
from hushrec.partner import messages as m
from hushrec.partner.company import Company
from hushrec.partner.records import use
from hushrec.partner.schemes import SCHEMES, SchemeName
from hushrec.service.local import free_address
from hushrec.service.partner.client import connected
from hushrec.service.partner.folder import PartnerFolder


@pytest.fixture
def partner(cli, tmp_path, monkeypatch):
    """Files a.csv and b.csv, and the folders A and B, which trust each other."""
    monkeypatch.chdir(tmp_path)
    for side, ratings in zip("AB", halves(40, 24, unshared=5), strict=True):
        write_csv(tmp_path / f"{side.lower()}.csv", ratings)
        url = free_address().url.replace("http", "https")
        cli("partner", "init", f"Firm {side}", "--url", url, "--folder", side, "--key-bits", 2048)
    for side, other in ("AB", "BA"):
        cli("partner", "trust", f"{other}/public.toml", "--folder", side)
    return lambda side, *arguments, **how: cli("partner", *arguments, "--folder", side, **how)


@contextmanager
def serving(side, *arguments):
    command = [sys.executable, "-m", "hushrec", "partner", "serve", f"{side.lower()}.csv"]
    with subprocess.Popen(
        [*command, "--folder", side, *arguments],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            assert any("listening" in line for line in server.stderr)
            yield
        finally:
            server.terminate()
    assert server.returncode == 0 or os.name != "posix"


def test_from_nothing_to_a_file_of_recommendations(partner, tmp_path):
    assert "Firm B will learn" in partner("A", "serve", "a.csv", status=2).err
    (tmp_path / "new.txt").write_text("u0\n=1+1\n")
    new, ask = ["--customers", "new.txt"], ["predict", "b.csv", "u7", "i1", "--scheme", "basic"]
    with serving("A", "--allow", "basic=2", "--yes"):
        assert "partner match" in partner("B", "recommend", "b.csv", "u7", status=2).err
        shown = partner("B", "match", "b.csv", *new, status=2).err
        assert "Firm A will learn" in shown and "--yes agrees to both steps" in shown
        counted = partner("B", "match", "b.csv", "--no-names", "--yes")
        assert "31. Nobody was named" in counted.out and "2 ids from the last" in counted.err
        matched = json.loads(partner("B", "match", "b.csv", "--names", "--yes", "--json").out)
        assert matched == {"customers": 37, "shared_users": 31, "named": True}
        assert "1 to 10 at B" in partner("B", *ask, "--scale", 1, 10, status=2).err
        written = partner("B", "recommend", "b.csv", "--out", "lists.csv", "-n", 3, "--yes")
        assert "Verdict: no gain" in written.err
        assert json.loads(partner("B", "gain", "b.csv", "--json").out)["verdict"] == "no gain"
        predicted = json.loads(partner("B", *ask, "--yes", "--json").out)["predictions"]
    lists = pl.read_csv("lists.csv")
    sources = dict(lists.select("customer", "source").rows())
    assert [sources[c] for c in ("u0", "u7", "'=1+1")] == ["average", "own", "average"]
    assert os.name != "posix" or not (tmp_path / "lists.csv").stat().st_mode & 0o077
    assert lists.filter(customer="u0")["rank"].to_list() == [1, 2, 3]

    # A request made while A is down waits for it. A remembers what it allowed and released.
    replies, request = [], m.CONFIRM.request.encode(m.Confirm(bytes(16), bytes(32)))

    def waiting():
        with connected(PartnerFolder(tmp_path / "B")) as send, pytest.raises(Refusal) as refused:
            send("confirm", request)
        replies.append(str(refused.value))

    (thread := threading.Thread(target=waiting)).start()
    with serving("A"):
        partner("B", "recommend", "b.csv", "--out", "again.parquet", "-n", 3)
        assert json.loads(partner("B", *ask, "--json").out)["predictions"] == predicted
        assert "allows 0 more" in partner("B", *ask, status=2).err
        thread.join()
    assert "no longer has this run" in replies[0]
    again = pl.read_parquet("again.parquet")
    assert again.drop("customer").equals(lists.drop("customer")) and "=1+1" in again["customer"]
    assert "released 0 summaries at ε = 10, and repeated 31" in partner("A", "log").out
    logged = partner("B", "log").out
    assert all(text in logged for text in ("1 predictions for u7", "1 to 10 at B", "allows 0 more"))


def test_the_sides_swap_and_other_certificates_are_refused(partner, tmp_path):
    partner("C", "init", "Firm C", "--key-bits", 2048)
    partner("C", "trust", "B/public.toml")
    with serving("B", "--yes"):
        assert "Matched 30" in partner("A", "match", "a.csv", "--yes").out
        assert "partner trust" in partner("C", "match", "a.csv", "--yes", status=2).err
        (tmp_path / "A" / "partner.toml").unlink()
        partner("A", "trust", "C/public.toml")
        url = PartnerFolder(tmp_path / "B").own.url
        refused = partner("A", "match", "a.csv", "--again", "--yes", "--url", url, status=2)
        assert "CERTIFICATE_VERIFY_FAILED" in refused.err
    assert partner("B", "log").out.count("began") == 1


def test_a_key_does_not_start_with_lost_or_older_records(partner, tmp_path):
    state = tmp_path / "A" / "state.db"
    older = state.read_bytes()
    with (
        closing(PartnerFolder(tmp_path / "A").open_store()) as store,
        store.transaction() as records,
    ):
        use(records, "runs")
    newest = state.read_bytes()
    state.write_bytes(older)
    assert "an older copy" in partner("A", "serve", "a.csv", "--yes", status=2).err
    state.unlink()
    for command in ("serve", "match"):
        assert "are missing" in partner("A", command, "a.csv", "--yes", status=2).err
    state.write_bytes(newest)
    partner("A", "log")


def test_a_is_asked_again_if_its_file_lacks_the_matched_customers(partner, tmp_path):
    partners = Partners(*map(Company, halves(40, 24)), tastes=True)
    with closing(PartnerFolder(tmp_path / "A").open_store()) as partners.store_a:
        partners.restart()
        partners.matched()
    write_csv(tmp_path / "few.csv", halves(10, 24)[0])
    assert "few.csv lacks most" in partner("A", "serve", "few.csv", status=2).err


def test_mistakes_are_explained_and_lose_nothing(partner, tmp_path):
    key = (tmp_path / "A" / "tls.key").read_bytes()
    partner("C", "init", "Firm C", "--key-bits", 2048)
    for side, arguments, cause in [
        ("A", ["init", "Firm A", "--key-bits", 2048], "never overwritten"),
        ("D", ["init", "Firm D", "--url", "http://127.0.0.1:1"], "https://"),
        ("D", ["log"], "partner init"),
        ("C", ["match", "a.csv"], "partner trust"),
        ("A", ["trust", "A/public.toml"], "your own"),
        ("A", ["trust", "B/certificate.pem"], "hushrec partner init"),
        ("A", ["trust", "C/public.toml"], "trusts Firm B"),
        ("A", ["serve", "a.csv", "--allow", "basic"], "SCHEME=LIMIT"),
        ("A", ["serve", "a.csv", "--allow", "magic=1"], "no scheme"),
        ("A", ["serve", "a.csv", "--epsilon", 20], "lifetime"),
        ("A", ["serve", "a.csv", "--kind", "plays", "--allow", "basic=1", "--yes"], "play counts"),
        ("B", ["recommend", "b.csv"], "--out"),
        ("B", ["recommend", "b.csv", "--out", "b.csv"], "is being read"),
        ("B", ["recommend", "b.csv", "--out", "lists.xlsx"], ".parquet"),
    ]:
        assert cause in partner(side, *arguments, status=2).err
    assert (tmp_path / "A" / "tls.key").read_bytes() == key
    assert os.name != "posix" or not (tmp_path / "A" / "tls.key").stat().st_mode & 0o077


@pytest.mark.parametrize("scheme", SCHEMES)
def test_evaluate(cli, tmp_path, scheme):
    a, b = (write_csv(tmp_path / f"{n}.csv", r) for n, r in enumerate(halves(20, 16, density=0.6)))
    command = ["partner", "evaluate", a, b, "--scheme", scheme, "--key-bits", 2048, "--sample", 1]
    result = json.loads(cli(*command, "--neighbours", 4, "--json").out)
    assert all(result[key] > 0 for key in ("shared_users", "rmse", "mae", "rmse_alone", "seconds"))
    counts = {
        "basic": [19, 19, 19],
        "precomputed": [0, 38, 19],
        "nearest": [4, 4, 4],
        "precomputed-nearest": [0, 8, 4],
    }
    if scheme in counts:
        work = result["operations"]
        assert [work[name] for name in ("encryptions", "products", "powers")] == counts[scheme]
        assert work["max_difference"] < 1e-4 < result["similarities"]["max_gap"]
    shown = cli(*command).out
    assert "pooled in the clear" in shown
    assert "; against B alone, " in shown


def test_evaluate_keeps_7_and_007_apart_in_six_ratings(cli):
    clean = FIXTURES / "inputs" / "clean.csv"
    assert json.loads(cli("partner", "evaluate", clean, clean, "--json").out)["shared_users"] == 3


def test_evaluate_reads_the_test_rows_in_their_own_encoding(cli, tmp_path):
    clean, test = FIXTURES / "inputs" / "clean.csv", tmp_path / "test.csv"
    test.write_text(clean.read_text("utf-8"), "utf-16-le")
    command = ["partner", "evaluate", clean, clean, "--json", "--test"]
    expected = json.loads(cli(*command, clean).out)
    found = json.loads(cli(*command, test, "--test-encoding", "utf-16-le").out)
    assert found["rmse_alone"] == expected["rmse_alone"]


@pytest.mark.parametrize("command", ["serve", "recommend"])
def test_commands_without_test_rows_offer_no_encoding_for_them(cli, command):
    offered = cli("partner", command, "--help").out
    assert "--encoding" in offered
    assert "--test-encoding" not in offered


def test_the_command_line_offers_every_scheme():
    assert get_args(SchemeName) == tuple(SCHEMES)


def test_ids_in_csv_are_never_formulas(tmp_path):
    guarded, plain = ["=1+1", "+49", "-x", "@a", "\tb", " =c", "'d"], ["007", 'a,"b"\n=c', "Zoë"]
    write_table(tmp_path / "ids.csv", pl.DataFrame({"id": guarded + plain, "score": -1.5}))
    read = pl.read_csv(tmp_path / "ids.csv")
    assert read["id"].to_list() == [f"'{each}" for each in guarded] + plain
    assert set(read["score"]) == {-1.5}


@pytest.mark.parametrize(
    "text", ["007\n7\n", "E-mail\r\n007\r\n7", "joined;Customer ID\n2020;7\n2021;007\n2022;7\n"]
)
def test_lists_of_customers(tmp_path, text):
    (tmp_path / "ids.csv").write_text(text)
    assert sorted(read_customers(tmp_path / "ids.csv")) == ["007", "7"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("customer_id,email\n7,ana@example.org\n", "keep only that one"),
        ("title\nDune\nAlien\n", "name it customer"),
        ("index,country\n0,NL\n1,DE\n", "name it customer"),
    ],
)
def test_a_list_without_one_clear_column_of_ids_is_refused(tmp_path, text, advice):
    (tmp_path / "ids.csv").write_text(text)
    with pytest.raises(HushrecError, match=advice):
        read_customers(tmp_path / "ids.csv")
