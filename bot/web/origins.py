"""Which `Host` and `Origin` headers are ours. The console, the API and MCP all judge by these."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from core.config.settings import Settings


def is_our_host(host: str, settings: Settings) -> bool:
    """Whether the host is an IP address or one of our names. A stranger could point any other name at us."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        named = ("localhost", settings.host.lower(), urlsplit(settings.public_url or "").hostname)
        return name in named or bool(ipaddress.ip_address(name))
    return False


def is_our_origin(origin: str, host: str, settings: Settings) -> bool:
    """Whether a page is one of ours. Matching `Host` is not enough, since DNS rebinding sets both headers."""
    public = urlsplit((settings.public_url or "").lower())
    usual_port = ":443" if public.scheme == "https" else ":80"
    by_proxy = f"{public.scheme}://{public.netloc.removesuffix(usual_port)}"
    return origin == by_proxy or (
        origin in (f"http://{host}", f"https://{host}") and is_our_host(host, settings)
    )
