"""The Jukebox page in a browser, on a real device of a real deployment."""

from threading import Event

import httpx
import pytest
from deployed import POLICY, enrolled, finish, running, start
from msgspec.structs import replace
from playwright.sync_api import expect

from hushrec import Device, Refusal
from hushrec.data.catalogue import Catalogue
from hushrec.data.scale import Scale
from hushrec.io.documents import document_bytes
from hushrec.io.link import Link
from hushrec.protocol.ledger import Budget
from hushrec.protocol.refusals import Cause
from hushrec.service.pages.jukebox import levels
from hushrec.service.pages.jukebox_app import serving_jukebox
from hushrec.service.pages.search import TitleSearch

pytestmark = pytest.mark.xdist_group("pages")


@pytest.fixture
def address(device):
    with serving_jukebox(device) as address:
        yield address


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).first.click()


def listed(device):
    return [device.catalogue.title(item) for item in device.recommend().items]


def test_from_nothing_to_a_personal_list_by_keyboard(page, device, address):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address)
    expect(page.locator("#list")).to_contain_text("No model yet")
    expect(page.locator("#found")).to_contain_text("No titles yet")
    assert not device.traffic().requests
    for key in ["Tab"] * 3 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#list")).to_contain_text("Titles to start with")
    expect(page.locator("#connection")).to_contain_text("up to date, and no report was due")
    synced = device.traffic().requests

    page.keyboard.press("Tab")
    page.keyboard.type("VU deja")
    expect(page.locator("#found .title")).to_have_text(["Déjà Vu"])
    for key in ["Tab"] * 6 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#found [aria-pressed=true]")).to_have_text("5")
    expect(page.locator("#found [aria-pressed=true]")).to_be_focused()
    assert device.ratings == {"i1": 5}
    expect(page.locator("#list .title")).to_have_text(listed(device))
    assert "Déjà Vu" not in listed(device)
    because = ["because you liked Déjà Vu"] * len(device.explain(device.recommend().items))
    expect(page.locator("#list li small", has_text="because")).to_have_text(because)

    for key in ["Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#list")).to_contain_text("Not personal yet")
    assert device.ratings == {}
    assert device.traffic().requests == synced
    assert all(url.startswith(address) for url in asked)


def test_a_double_click_changes_one_title_and_a_removal_can_be_undone(page, device, address):
    def slow_double_click(name, within):
        button = page.locator(within).get_by_role("button", name=name, exact=True).first
        button.hover()
        box = button.bounding_box()
        with page.expect_response(lambda reply: reply.request.method == "GET"):
            button.click()
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page.locator(".settling")).to_have_count(0)

    device.sync()
    device.import_ratings({"i3": 2, "i4": 4})
    device.rate("i4", 5, time=1e9, tags=["jazz"])
    before = device.events
    page.goto(address)
    slow_double_click("Remove", "#mine")
    assert device.ratings == {"i3": 2}
    press(page, "Undo")
    expect(page.locator("#mine li")).to_have_count(2)
    assert device.events == before
    slow_double_click("5", "#list")
    assert len(device.ratings) == 3

    first, *_ = listed(device)
    press(page, "Not interested")
    expect(page.locator("#news")).to_contain_text("will not be offered")
    assert first not in listed(device)
    page.reload()
    expect(page.locator("#news")).to_be_empty()
    page.get_by_role("button", name="Bring back").click()
    expect(page.locator("#list .title").first).to_have_text(first)

    page.fill("#q", "=1+1")
    expect(page.locator("#found .title").first).to_have_text("=1+1")
    for width in 1200, 320:
        page.set_viewport_size({"width": width, "height": 700})
        button, where = page.locator("#found button").nth(2), "b => [b.offsetLeft, b.offsetTop]"
        place = button.evaluate(where)
        press(page, "3" if width == 1200 else "Remove", "#found")
        expect(button).to_have_attribute("aria-pressed", str(width == 1200).lower())
        assert button.evaluate(where) == place


def test_privacy_is_in_plain_words_and_its_figures_are_a_click_away(page, device, tmp_path):
    policy = replace(device.deployment.policy, budget=Budget(), allow_exact=False)
    deployment = replace(device.deployment, policy=policy)
    (file := tmp_path / "usual.toml").write_bytes(document_bytes(deployment, ""))
    with Device.open(tmp_path / "usual", file) as usual, serving_jukebox(usual) as address:
        page.goto(address)
        shown = page.inner_text("main")
        assert "up to 82 times in 100" in shown
        assert shown.count("100% left") == 2
        assert not set("εδμ") & set(shown)
        page.locator("#budget summary").click()
        assert "ε = 0 of 20" in page.inner_text("#budget")


def test_a_server_that_hangs_is_told_and_the_page_goes_on(page, device, address, monkeypatch):
    device.sync()
    answers, send = Event(), httpx.HTTPTransport.handle_request
    monkeypatch.setattr(
        httpx.HTTPTransport, "handle_request", lambda *sent: answers.wait(60) and send(*sent)
    )
    page.goto(address)
    press(page, "Sync")
    expect(page.locator("#connection")).to_contain_text("Syncing")
    press(page, "4", "#list")
    expect(page.locator("#mine li")).to_have_count(1)
    answers.set()
    expect(page.locator("#connection")).to_contain_text("up to date")


def test_titles_ids_and_queries_stay_text(page, device, address):
    device.sync()
    device.import_ratings({"i0": 5, "i2": 4})
    page.goto(f"{address}?q=%22><img src=x>")
    expect(page.locator("#found")).to_contain_text('No title matches “"><img src=x>”')
    page.fill("#q", "=1+1")
    press(page, "2", "#found")
    expect(page.locator("#mine .title")).to_contain_text(["=1+1", "Unbroken", "<script>"])
    assert device.ratings['"><img src=x>\n&%41'] == 2
    assert page.locator("img, main script").count() == 0
    assert page.title() == "Jukebox · hushrec"


def test_a_report_is_shown_as_pending_then_as_it_was_answered(
    page, local, device, address, monkeypatch
):
    def cut_off(*_):
        raise httpx.ConnectError("no network")

    start(local)
    page.goto(address)
    send = httpx.HTTPTransport.handle_request
    with monkeypatch.context() as patch:
        patch.setattr(
            httpx.HTTPTransport,
            "handle_request",
            lambda self, request: (cut_off if request.method == "POST" else send)(self, request),
        )
        press(page, "Sync")
        expect(page.locator("#connection")).to_contain_text("Offline")
    expect(page.locator("#reports .badge")).to_have_text(["pending"])
    expect(page.locator("#list .title")).to_have_text(listed(device))
    press(page, "Sync")
    expect(page.locator("#reports .badge")).to_have_text(["acknowledged"])
    expect(page.locator("#connection")).to_contain_text("Your scrambled report was sent.")
    expect(page.locator("#connection")).not_to_contain_text("Offline")
    expect(page.locator("#list")).to_contain_text("being trained: step 1 of")
    expect(page.locator("#reports")).to_contain_text(device.sent()[0].beginning[:4].hex())
    expect(page.locator("#budget")).to_contain_text(f"ε = {device.budget().period_epsilon:.3g} of")
    expect(page.locator("#requests tbody tr")).to_have_count(len(device.traffic().requests))


def test_a_late_or_erased_report_is_never_called_acknowledged(local, device, monkeypatch):
    def cut_off(*_):
        raise Refusal(Cause.UNAVAILABLE, "no network")

    for _ in range(2):
        start(local)
        with monkeypatch.context() as patch, pytest.raises(Refusal):
            patch.setattr("hushrec.device.traffic.RecordedLink.post", cut_off)
            device.sync()
        device.forget() if len(device.sent()) == 1 else local.operator.cancel()
    device.sync()
    assert [*device.traffic().outcomes.values()] == ["unconfirmed", "round-closed"]


def test_the_record_of_requests_is_complete(local, device, monkeypatch):
    start(local)
    made, once = [], Link._once

    def noted(link, method, path, body, headers):
        made.append(
            (method, path.removesuffix(f"?key={device.deployment.key_name}"), len(body or b""))
        )
        return once(link, method, path, body, headers)

    monkeypatch.setattr(Link, "_once", noted)
    assert device.sync().reported
    assert [(each.method, each.path, each.size) for each in device.traffic().requests] == made
    assert device.traffic().known_as == "u0"


def test_the_quota_limits_the_list_and_its_reasons(page, local, device, address):
    local.operator.set_quota(2)
    device.sync()
    page.goto(address)
    expect(page.locator("#list li")).to_have_count(2)
    expect(page.locator("#list")).to_contain_text("quota is used up")
    expect(page.locator("#budget")).to_contain_text("suggestions0 left")
    shown = device.recommend().items
    device.import_ratings(dict.fromkeys(shown, 5))
    assert not device.explain(device.catalogue)
    with pytest.raises(Refusal, match="quota"):
        device.explain(set(device.catalogue) - set(shown))
    page.reload()
    expect(page.locator("#list")).to_contain_text("sync in the next period")
    expect(page.locator("#mine li")).to_have_count(2)


@pytest.mark.parametrize("scale", [None, Scale(-10, 10, 0.5)], ids=["plays", "wide"])
def test_other_scales_work_even_without_scripts(browser, device, tmp_path, scale):
    deployment = replace(device.deployment, policy=replace(device.deployment.policy, scale=scale))
    (file := tmp_path / "other.toml").write_bytes(document_bytes(deployment, ""))
    with (
        Device.open(tmp_path / "other", file) as other,
        serving_jukebox(other) as address,
        browser.new_context(java_script_enabled=False) as context,
    ):
        other.import_ratings({f"song {n}": 2 for n in range(11)})
        page = context.new_page()
        page.goto(address)
        page.get_by_role("link", name="Older").click()
        if scale:
            page.get_by_role("spinbutton").fill("-7.5")
        press(page, "Rate" if scale else "Add a play")
        page.get_by_role("link", name="Newer").click()
        latest = page.locator("#mine li small").first
        expect(latest).to_have_text("rated -7.5" if scale else "plays: 3")
        if scale:
            form, own = {"item": "song 0", "value": "5.555"}, {"Origin": address.rpartition("/")[0]}
            told = httpx.post(address, data=form, headers=own, follow_redirects=True).text
            assert "in steps of 0.5" in told
        assert other.ratings["song 0"] == (-7.5 if scale else 3)


def test_a_neighbour_model_says_how_to_ask_and_how_the_query_stands(page, tmp_path):
    policy = replace(POLICY, models=("user-knn",), research={"query_key_bits": 2048})
    with running(tmp_path, policy) as local:
        asker, *peers = enrolled(local, tmp_path / "crowd")
        start(local, "user-knn", {"min_overlap": 1}, exact=True)
        finish(local, [asker, *peers])
        with serving_jukebox(asker) as address:
            page.goto(address)
            expect(page.locator("#list")).to_contain_text("hushrec device ask")
            asker.ask()
            for news in ("comparing: 0 of 3 peers", "voting: 0 of 3 peers", "is answered"):
                press(page, "Sync")
                expect(page.locator("#connection")).to_contain_text(news)
                for peer in peers:
                    peer.sync()
            expect(page.locator("#list")).not_to_contain_text("Not personal")
        for device in (asker, *peers):
            device.close()


def test_only_the_owner_on_the_page_itself_gets_in(device, address):
    origin, _, secret = address.rpartition("/")
    own, rating = {"Origin": origin}, {"item": "i3", "value": "4"}
    device.rate("private-taste", 5)
    with httpx.Client(trust_env=False, verify=False) as client:
        for url, headers in [
            (f"{origin}/", own),
            (f"{origin}/openapi.json", own),
            (f"{origin}/é", own),
            (address[:-1], own),
            (address, {"Host": "rebound.test", "Origin": "http://rebound.test"}),
            (address, {"Origin": "http://127.0.0.1"}),
            (address, {"Origin": "null"}),
        ]:
            for reply in (
                client.get(url, headers=headers),
                client.post(url, data=rating, headers=headers),
            ):
                assert reply.status_code == 403
                assert secret not in reply.text
                assert "private-taste" not in reply.text
        assert client.post(address, data=rating).status_code == 403
        assert client.post(address, content=b"x" * 70_000, headers=own).status_code == 413
        for bad in ("9", "nan", ""):
            client.post(address, data=rating | {"value": bad}, headers=own)
            assert "is not on the scale 1 to 5" in client.get(address).text
        assert "i3" not in device.ratings
        assert client.post(address, data=rating, headers=own).status_code == 303
        assert device.ratings["i3"] == 4
        assert not client.cookies


def test_another_site_that_knows_the_address_cannot_read_post_or_frame(
    browser, local, device, address
):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{local.addresses['recommender'].url}/health")
        read = page.evaluate(
            """async (address) => {
                const body = new URLSearchParams({item: "i3", value: "4"});
                await fetch(address, {method: "POST", body, mode: "no-cors"}).catch(() => null);
                const frame = Object.assign(document.createElement("iframe"), {src: address});
                document.body.append(frame);
                await new Promise((loaded) => (frame.onload = loaded));
                return fetch(address).then((reply) => reply.text(), () => null);
            }""",
            address,
        )
        assert read is None
        assert not page.frames[1].url.startswith(address)
    assert device.ratings == {}


def test_search_puts_short_titles_first_and_hides_withdrawn_ones_unless_rated():
    titles = {f"{n}": f"Shut Up {n}" for n in range(20)} | {"up": "Up", "gone": "Up!"}
    search = TitleSearch(Catalogue(titles, titles, ["gone"]))
    assert search.matches("up", [], 10) == (["up", *"012345678"], 21)
    assert search.matches("UP", ["gone", "cups"], 2) == (["up", "gone"], 23)
    assert search.matches(" ", [], 10) == ([], 0)


def test_search_finds_names_as_people_type_them():
    typed = {
        "The The - Soul Mining": ["the the"],
        "R.E.M. - Murmur": ["rem", "R.E.M", "r.e.m. murmur"],
        "Guns N\u2019 Roses": ["guns n' roses", "guns n roses"],
        "Jane's Addiction": ["janes", "jane\u2019s"],
        "Røyksopp": ["royksopp", "RØYK"],
        "AC/DC": ["acdc", "ac dc", "ac-dc"],
        "!!! - Myth Takes": ["!!!"],
        "東京事変": ["東京"],
    }
    search = TitleSearch(Catalogue([*typed, "The Who", "Them", "Cream", "Remix", "Harem"]))
    for title, queries in typed.items():
        assert [search.matches(query, [], 1)[0] for query in queries] == [[title]] * len(queries)


def test_a_short_scale_gets_a_button_for_each_step():
    assert levels(Scale(1, 5)) == [1, 2, 3, 4, 5]
    assert levels(Scale(0, 1, 1)) == [0, 1]
    assert levels(Scale(0.1, 0.4, 0.1)) == [0.1, 0.2, 0.3, 0.4]
    assert levels(Scale(0, 1)) == levels(Scale(0, 100, 1)) == levels(Scale(0, 5, 2)) == []
