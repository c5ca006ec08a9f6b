"""How long the operator stays signed in."""

import asyncio
import dataclasses

import httpx
import pytest
from fastapi import FastAPI
from msgspec.structs import replace

from hushrec.protocol.store import MemoryStore
from hushrec.service.folders import OPERATOR_TOKEN, RecommenderFolder
from hushrec.service.pages.operator_page import SIGN_IN_SECONDS, operator_page
from hushrec.service.recommender.scheduler import Scheduler

pytestmark = pytest.mark.xdist_group("pages")


def test_a_sign_in_holds_in_every_process_until_it_expires_or_the_token_changes(trained):
    store, folder = MemoryStore(), RecommenderFolder.read(trained.folder)

    def ask(method, folder=folder, now=0, **request):
        app = FastAPI()
        app.include_router(operator_page(folder, Scheduler(folder, store, lambda: now), {}))
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app))
        return asyncio.run(client.request(method, "https://127.0.0.1/operator", **request))

    token = (trained.folder / OPERATOR_TOKEN).read_text()
    cookie, *attributes = ask("POST", data={"token": token}).headers["set-cookie"].split("; ")
    assert "Secure" in attributes
    headers = {"Cookie": cookie}
    assert "No training has begun" in ask("GET", now=SIGN_IN_SECONDS - 1, headers=headers).text
    assert "Sign in" in ask("GET", now=SIGN_IN_SECONDS, headers=headers).text
    rekeyed = dataclasses.replace(folder, config=replace(folder.config, operator=bytes(32)))
    assert "Sign in" in ask("GET", rekeyed, headers=headers).text
