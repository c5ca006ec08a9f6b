"""The HTTP client that every role uses: TLS beyond loopback, bounded replies, retries."""

import random
import socket
import ssl
import time
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from hushrec.errors import FormatError, InputError
from hushrec.io.proxies import proxy_for
from hushrec.protocol.deployment import Address
from hushrec.protocol.refusals import Cause, Refusal

Reply = TypeVar("Reply")

BINARY = "application/octet-stream"
MAX_REPLY_BYTES = 2**30

# Time limits apply to each piece of a body.
PIECE_BYTES = 2**15

_CAUSE_OF_STATUS = {
    401: Cause.UNAUTHORISED,
    408: Cause.UNAVAILABLE,
    413: Cause.TOO_LARGE,
    429: Cause.RATE_LIMITED,
}
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30.0
# A body that has been sent may still be crawling through buffers on the way. The wait for the
# reply grows by one time limit for each so many bytes of it, a few times at most.
_BYTES_PER_EXTRA_WAIT = 2**17
_MOST_EXTRA_WAITS = 4


class Problem(msgspec.Struct):
    """The body of a refusal."""

    type: Cause
    detail: str


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable():
        raise InputError(f"{url!r} is not a server's address; write it like https://host:port")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise InputError(f"{url} is beyond this machine, so it needs TLS; use https://")


@cache
def socket_options() -> list[tuple[int, int, int]]:
    """Where the system can, it queues only a few pieces unsent, so that writing shows progress."""
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    with suppress(AttributeError, OSError), socket.socket() as trial:
        trial.setsockopt(*(few := (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 4 * PIECE_BYTES)))
        options.append(few)
    return options


class Link:
    """Every request of the protocol is safe to repeat, so failures that may pass are retried.

    `timeout` limits the time without progress, and not that of a whole request.
    """

    def __init__(
        self,
        address: Address,
        token: str = "",
        *,
        attempts: int = 5,
        timeout: float = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        import httpx

        check_url(address.url)
        secure = urlsplit(address.url).scheme == "https"
        self._url, self._attempts = address.url, attempts
        self._timeout = self._reply_seconds = timeout
        self._headers = {"Accept-Encoding": "identity", **bearer(token)}
        # Plain loopback traffic must not follow a proxy setting, and needs no certificates.
        proxy, proxy_errors = proxy_for(address.url) if secure else (None, ())
        self._failures: tuple[type[Exception], ...] = (httpx.TransportError, *proxy_errors)
        self._way = f"{address.url} through the environment's proxy" if proxy else address.url
        transport = httpx.HTTPTransport(
            verify=secure and (tls or _trusting(address.ca)),
            proxy=proxy,
            socket_options=socket_options(),
        )
        self._client = httpx.Client(base_url=address.url, transport=transport)

    def close(self) -> None:
        self._client.close()

    def wait_up_to(self, seconds: float) -> None:
        """From now on, give the server this long to answer."""
        self._reply_seconds = seconds

    def get(self, path: str) -> bytes:
        return self.call("GET", path)

    def post(self, path: str, body: bytes, token: str = "") -> bytes:
        return self.call("POST", path, body, {"Content-Type": BINARY, **bearer(token)})

    def json(self, method: str, path: str, body: object, reply: type[Reply]) -> Reply:
        content = None if body is None else msgspec.json.encode(body)
        answer = self.call(method, path, content, {"Content-Type": "application/json"})
        try:
            return msgspec.json.decode(answer, type=reply)
        except msgspec.DecodeError as error:
            raise FormatError(f"{self._url} gave a malformed reply ({error})") from None

    def call(self, method: str, path: str, body: bytes | None = None, headers: Any = None) -> bytes:
        headers = self._headers | (headers or {})
        for attempt in range(self._attempts - 1):
            try:
                return self._once(method, path, body, headers)
            except Refusal as refusal:
                if not refusal.passing:
                    raise
            time.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1.5))
        return self._once(method, path, body, headers)

    def _once(self, method: str, path: str, body: bytes | None, headers: Any) -> bytes:
        import httpx

        content, size, pieces = bytearray(), len(body or b""), None
        if body:
            pieces = (body[start : start + PIECE_BYTES] for start in range(0, size, PIECE_BYTES))
            headers = headers | {"Content-Length": str(size)}
        crawl = self._timeout * min(size / _BYTES_PER_EXTRA_WAIT, _MOST_EXTRA_WAITS)
        timeout = httpx.Timeout(self._timeout, connect=10, read=self._reply_seconds + crawl)
        try:
            with self._client.stream(
                method, path, content=pieces, headers=headers, timeout=timeout
            ) as response:
                for chunk in response.iter_raw():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise Refusal(Cause.TOO_LARGE, f"{self._url} sent more than 1 GiB")
        except self._failures as error:
            raise Refusal(
                Cause.UNAVAILABLE,
                f"cannot reach {self._way} ({str(error) or type(error).__name__}); "
                "check that it is running, and try again",
            ) from None
        if response.is_success:
            return bytes(content)
        try:
            problem = msgspec.json.decode(content, type=Problem)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            # A proxy's own page, or a cause that is newer than this client.
            status = response.status_code
            usual = Cause.MALFORMED if response.is_client_error else Cause.UNAVAILABLE
            cause = _CAUSE_OF_STATUS.get(status, usual)
            raise Refusal(cause, f"{self._url} answered with status {status}") from None
        raise Refusal(problem.type, problem.detail[:1000])


def _trusting(authority: str | None) -> ssl.SSLContext:
    import httpx

    try:
        if authority:
            return ssl.create_default_context(cadata=authority)
        return httpx.create_ssl_context()
    except (OSError, TypeError):
        what = "the certificate authority" if authority else "SSL_CERT_FILE in the environment"
        raise InputError(f"{what} is not a PEM certificate") from None


def bearer(token: str) -> dict[str, str]:
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise InputError("a token is one word of ASCII characters; copy it again")
    return {"Authorization": f"Bearer {token}"} if token else {}
