"""What the pages say in states that are quicker to reach without processes or a browser."""

import re
from html import unescape

import httpx
from deployed import EPSILON, POLICY, enrolled
from in_process import Servers
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.protocol.ledger import Budget
from hushrec.protocol.recommender.evidence import Figure
from hushrec.protocol.recommender.quality import LiveStatus, Quality
from hushrec.protocol.sums.base import Sharing
from hushrec.service.pages import render
from hushrec.service.pages.jukebox import JukeboxPage
from hushrec.service.pages.overview import Overview


def words(template, **values):
    main = re.search("<main>.*</main>", render(template, **values), re.S)[0]
    return " ".join(unescape(re.sub("<[^>]*>", "", main)).split())


def shown(servers, **changes):
    status, now = replace(servers.operator.status(), **changes), servers.clock()
    values = {"deployment": servers.operator.deployment, "overview": Overview(status, now)}
    return words("operator.html", status=status, now=now, **values)


def test_the_first_list_needs_no_model_and_gives_tags_as_reasons(tmp_path, monkeypatch):
    servers = Servers.made(tmp_path, monkeypatch)
    tags = {"i5": ["jazz", "piano"], "i7": ["jazz"], "i8": ["metal"]}
    servers.operator.add_items(Catalogue(tags, {"i5": "Solo", "i7": "Trio"}, tags=tags))
    with enrolled(servers, tmp_path, ["u0"])[0] as device:
        device.forget()
        device.sync(report=False)
        jukebox = JukeboxPage(device)
        assert re.search(
            "Titles to start with .* Solo", words("jukebox.html", **jukebox.values("", 1))
        )
        jukebox.act({"item": "i5", "value": "5"})
        page = words("jukebox.html", **jukebox.values("", 1))
        assert "Trio because you liked Solo · both jazz" in page
        assert page.count("because") == 1


def test_the_jukebox_tells_that_one_fact_is_easier_to_guess_than_having_ratings(
    tmp_path, monkeypatch
):
    servers = Servers.made(tmp_path, monkeypatch, replace(POLICY, budget=Budget()))
    with enrolled(servers, tmp_path, ["u0"])[0] as device:
        page = words("jukebox.html", **JukeboxPage(device).values("", 1))
    assert re.search("any ratings at all.* 82 times in 100.* title, that is up to 97 and 100", page)
    assert "can also tell that you removed something" in page


def test_the_operator_is_told_which_key_holders_are_awaited(tmp_path, monkeypatch):
    holders = {"sum": "threshold-elgamal", "sharing": Sharing(holders=3, needed=2)}
    servers = Servers.made(tmp_path, monkeypatch, **holders)
    servers.begin(exact=True)
    servers.play(devices := servers.devices())
    devices[0].hold_key(tmp_path / "helper" / "group-0-holder-2.key")
    devices[0].sync()
    assert "1 more of: key holder 1 of group 0, key holder 3 of group 0" in shown(servers)


def test_a_helper_with_a_replaced_key_is_not_healthy(tmp_path, monkeypatch):
    servers = Servers.made(tmp_path, monkeypatch)
    assert "healthy" in shown(servers)
    answer = httpx.HTTPTransport.handle_request

    def with_another_key(_, request):
        asks_for_key = request.url.path.endswith("/pinned-key")
        return (
            httpx.Response(200, stream=httpx.ByteStream(bytes(32)))
            if asks_for_key
            else answer(request)
        )

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", with_another_key)
    assert "No: the helper is failing" in (page := shown(servers))
    assert "another key" in page
    assert "healthy" not in page


def test_only_an_affordable_training_is_invited_and_only_a_clear_lead_is_a_win(
    tmp_path, monkeypatch
):
    budget = Budget(EPSILON, lifetime_epsilon=3 * EPSILON)
    servers = Servers.made(tmp_path, monkeypatch, replace(POLICY, budget=budget))
    assert "start one with hushrec train" in shown(servers)
    servers.begin()
    servers.finish(servers.devices())
    assert "hushrec train" not in (page := shown(servers))
    assert "can afford a full one in" in page
    for own, answer in (0.2, "Yes: it beats"), (0.11, "cannot be told"), (0.05, "is worse"):
        days = [Quality(n * 1e5, 9, 1, Figure(own, 0.01), Figure(0.1, 0.01)) for n in range(3)]
        assert answer in shown(servers, live=LiveStatus("ranking", "trends", 0.5, days))
    servers.tick(31 * 86_400)
    assert "start one with hushrec train" in shown(servers)
