import os
import shutil

import pytest
from deployed import RATINGS, enrolled, finish, running, start

from hushrec.data.catalogue import Catalogue

TITLES = {item: f"Song {item}" for item in RATINGS.catalogue} | {
    "i0": "<script>document.title = 'run'</script>",
    "i1": "Déjà Vu",
    "i2": "Unbroken" * 30,
    '"><img src=x>\n&%41': "=1+1",
}


# Playwright holds an event loop, which other modules must not find running.
@pytest.fixture(scope="module")
def browser():
    """CI must have a browser; elsewhere its tests are skipped."""
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """At phone width. It must end without a script's error or anything that the policy blocked."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    faults = []
    with browser.new_context(viewport={"width": 320, "height": 700}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert not faults


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    with running(root) as local:
        local.operator.add_items(Catalogue(TITLES, TITLES))
        devices = enrolled(local, root / "crowd")
        start(local)
        finish(local, devices)
        yield local
        for device in devices:
            device.close()


@pytest.fixture
def local(trained):
    yield trained
    if trained.operator.status().training.running:
        trained.operator.cancel()
    trained.operator.set_quota(None)


@pytest.fixture
def device(local, tmp_path):
    """Enrolled, with no ratings, and never synced."""
    with enrolled(local, tmp_path, ["u0"])[0] as device:
        device.forget()
        yield device
