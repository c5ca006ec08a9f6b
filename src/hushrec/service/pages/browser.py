"""What both served pages share: the headers that confine them, and reading a form."""

import base64
import hashlib
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from hushrec.service.pages import render
from hushrec.service.web import read_body

_MAX_FORM_BYTES = 2**16


def _only(template: str) -> str:
    digest = hashlib.sha256(render(template).encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_only('style.css')}; script-src {_only('live.js')}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer, a browser would hide a form's origin from its own server too.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def page(template: str, status_code: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(render(template, **values), status_code, HEADERS)


def see_other(address: str) -> Response:
    return RedirectResponse(address, 303, HEADERS)


async def read_form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace")))
