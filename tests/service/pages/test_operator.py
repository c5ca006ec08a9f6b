"""The operator's page, on a real recommender."""

import httpx
import pytest
from deployed import start
from playwright.sync_api import expect

from hushrec.service.folders import BACKEND_TOKEN, OPERATOR_TOKEN

pytestmark = pytest.mark.xdist_group("pages")


def token(local, name=OPERATOR_TOKEN):
    return (local.folder / name).read_text().strip()


def address(local):
    return f"{local.addresses['recommender'].url}/operator"


def test_it_follows_a_round_and_the_helper_by_itself(page, local, device):
    page.goto(address(local))
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("not the operator's token")
    page.get_by_label("Operator's token").fill(token(local))
    page.keyboard.press("Enter")
    expect(page.locator("#models tbody")).to_contain_text("served")
    expect(page.locator("#now")).to_contain_text("healthy")
    expect(page.locator("#quality")).to_contain_text("Version 1 is served: the first model")

    start(local)
    device.sync()
    httpx.get(f"{local.addresses['recommender'].url}/v1/status")
    expect(page.locator("#training")).to_contain_text("Round 1: 1 of 4 devices")
    expect(page.locator("#refusals")).to_contain_text("unauthorised")
    local.stop("helper")
    try:
        expect(page.locator("#now")).to_contain_text("No: the helper is failing")
        assert "cannot reach" in page.inner_text("#now")
        assert "wait for more" not in page.inner_text("#now")
    finally:
        local.start("helper")
    assert token(local) not in local.log("recommender").read_text()

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Operator's token")).to_be_visible()


def test_it_does_not_look_live_while_the_recommender_hangs(page, local):
    page.clock.install()
    page.goto(f"{address(local)}#token={token(local)}")
    expect(page.locator("#now")).to_be_visible()
    held = []
    page.route("**/operator", lambda route: held.append(route))
    with page.expect_request("**/operator"):
        page.clock.run_for(2_000)
    page.clock.run_for(5_000)
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    page.unroute("**/operator")
    page.clock.run_for(30_000)
    expect(page.locator("#unreachable")).to_be_hidden()


def test_it_says_why_a_round_waits(local):
    start(local)
    with httpx.Client(follow_redirects=True) as client:
        shown = client.post(address(local), data={"token": token(local)}).text
    assert "Round has 0 devices, needs 3" in shown


def test_the_cookie_reads_the_page_and_nothing_else_until_it_is_signed_out(local):
    def shown(cookie):
        return "Model versions" in httpx.get(address(local), headers={"Cookie": cookie}).text

    for wrong in ("", token(local, BACKEND_TOKEN)):
        refused = httpx.post(address(local), data={"token": wrong})
        assert (refused.status_code, refused.headers.get("set-cookie")) == (403, None)
    given = httpx.post(address(local), data={"token": token(local)}).headers["set-cookie"]
    cookie, *attributes = given.split("; ")
    assert {"HttpOnly", "SameSite=strict"} <= set(attributes)
    assert token(local) not in cookie
    assert shown(cookie)
    assert not shown(cookie[:-1])
    headers = {"Cookie": cookie, "Authorization": f"Bearer {cookie.partition('=')[2]}"}
    status = httpx.get(f"{local.addresses['recommender'].url}/v1/status", headers=headers)
    assert status.status_code == 401
    httpx.post(address(local), data={"leave": "1"}, headers={"Cookie": cookie})
    assert not shown(cookie)
