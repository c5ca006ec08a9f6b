"""The operator's page. Signing in swaps the token for a cookie that can only read this page."""

import hmac
from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from hushrec.protocol.store import Records, shelf
from hushrec.service.folders import RecommenderFolder, fingerprint, new_token
from hushrec.service.pages.browser import page, read_form, see_other
from hushrec.service.pages.overview import Overview
from hushrec.service.recommender.scheduler import Scheduler

SIGN_IN_SECONDS = 12 * 3_600

_EXPIRIES = shelf("sign-ins", dict[bytes, float])


def operator_page(
    folder: RecommenderFolder, scheduler: Scheduler, refusals: Mapping[str, int]
) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    store, operator, deployment = scheduler.store, folder.config.operator, folder.deployment
    # Cookies ignore ports, so two recommenders on one host need different names.
    cookie = f"hushrec-{deployment.recommender_key.hex()[:8]}"

    def mark(ticket: str) -> bytes:
        """Bound to the operator's token, so that replacing it signs everyone out."""
        return fingerprint(operator.hex() + ticket)

    def unexpired(records: Records) -> dict[bytes, float]:
        known = _EXPIRIES.get(records) or {}
        return {each: until for each, until in known.items() if until > scheduler.clock()}

    def signed_in(request: Request) -> bool:
        with store.snapshot() as records:
            return mark(request.cookies.get(cookie, "")) in unexpired(records)

    @router.get("/operator")
    def show(request: Request) -> Response:
        if not signed_in(request):
            return page("sign_in.html", wrong=False)
        status, now = scheduler.status(dict(refusals)), scheduler.clock()
        overview = Overview(status, now)
        return page(
            "operator.html", status=status, overview=overview, deployment=deployment, now=now
        )

    @router.post("/operator")
    def sign(request: Request, form: Annotated[dict[str, str], Depends(read_form)]) -> Response:
        response = see_other("operator")
        if "leave" in form:
            if signed_in(request):
                with store.transaction() as records:
                    staying = unexpired(records)
                    staying.pop(mark(request.cookies[cookie]), None)
                    _EXPIRIES.put(records, staying)
            return response
        if not hmac.compare_digest(fingerprint(form.get("token", "").strip()), operator):
            return page("sign_in.html", 403, wrong=True)
        ticket, until = new_token(), scheduler.clock() + SIGN_IN_SECONDS
        with store.transaction() as records:
            _EXPIRIES.put(records, unexpired(records) | {mark(ticket): until})
        secure = request.url.scheme == "https"
        response.set_cookie(cookie, ticket, secure=secure, httponly=True, samesite="strict")
        return response

    return router
