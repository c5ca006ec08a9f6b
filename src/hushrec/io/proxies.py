"""The proxy that the environment names. Only the setting that applies is looked at."""

import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from hushrec.errors import InputError

if TYPE_CHECKING:
    import httpx

_HOST = re.compile(rb"[\w:-]{1,63}(\.[\w-]{1,63})*\.?")
_INSTEAD = "set HTTPS_PROXY to a proxy like http://host:port, or list the server in NO_PROXY"


def proxy_for(url: str) -> "tuple[httpx.Proxy | None, tuple[type[Exception], ...]]":
    """The proxy for an https:// address, and the errors of its own that httpx lets through."""
    from urllib.request import getproxies, proxy_bypass

    import httpx

    proxies = getproxies()
    setting = (proxies.get("https") or proxies.get("all") or "").strip()
    parts = urlsplit(url)
    if not setting or proxy_bypass(parts.netloc) or proxy_bypass(parts.hostname or ""):
        return None, ()
    try:
        proxy = httpx.Proxy(setting if "://" in setting else f"http://{setting}")
        usable = _HOST.fullmatch(proxy.url.raw_host) and 0 < (proxy.url.port or 1) < 2**16
    except (ValueError, httpx.InvalidURL):
        usable = False
    if not usable:
        # The setting may hold a password.
        raise InputError(f"the proxy in HTTPS_PROXY or ALL_PROXY cannot be used; {_INSTEAD}")
    if not proxy.url.scheme.startswith("socks"):
        return proxy, ()
    try:
        from socksio import SOCKSError
    except ImportError:
        raise InputError(
            f"the environment names a SOCKS proxy; install httpx[socks], or {_INSTEAD}"
        ) from None
    return proxy, (SOCKSError,)
