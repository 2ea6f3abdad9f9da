"""The proxy and the certificates for every call that leaves this machine.

aiohttp's `trust_env` would look again on every request, in a thread, and would read `.netrc` as well.
"""

import logging
import ssl
from collections.abc import Mapping
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import getproxies, getproxies_environment, proxy_bypass

import aiohttp
import certifi
from yarl import URL

log = logging.getLogger(__name__)

SOCKS = ("socks", "socks5", "socks5h")
DNS_CACHE_SECONDS = 60


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates, or `SSL_CERT_FILE`, and certifi's: python.org's macOS build has none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def proxy_for(url: URL) -> URL | None:
    """The proxy for `url`, with the scheme http, https or socks5. A host on this machine never has one."""
    host, named = (url.host or "").lower(), getproxies()
    if _is_loopback(host) or _is_exempt(host, url.port, named.get("no", "")):
        return None
    scheme = "https" if url.scheme in ("https", "wss") else "http"
    if not (setting := named.get(scheme, "").strip() or named.get("all", "").strip()):
        return None
    # With no variable set, the proxy is macOS's own, which has its own list of exceptions.
    if not getproxies_environment() and proxy_bypass(host):
        return None
    try:
        proxy = URL(setting if "://" in setting else f"http://{setting}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https", *SOCKS) or not proxy.host:
        log.warning(
            "Connecting to %s directly: the proxy in the environment is neither HTTP nor SOCKS5", host
        )
        return None
    return proxy.with_scheme("socks5").with_port(proxy.port or 1080) if proxy.scheme in SOCKS else proxy


def http_session(
    url: URL, *, timeout: aiohttp.ClientTimeout, headers: Mapping[str, str] | None = None
) -> aiohttp.ClientSession:
    """A session for calls to the host of `url`. It keeps no cookies, and does not limit its connections."""
    proxy = proxy_for(url)
    options: dict[str, Any] = {"limit": 0, "ttl_dns_cache": DNS_CACHE_SECONDS}
    if url.scheme in ("https", "wss"):
        options["ssl"] = tls_context()
    if proxy and proxy.scheme in SOCKS:
        from core.socks import SocksConnector

        connector: aiohttp.TCPConnector = SocksConnector.from_url(str(proxy), rdns=True, **options)
        proxy = None
    else:
        connector = aiohttp.TCPConnector(**options)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        timeout=timeout,
        headers=headers,
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _is_exempt(host: str, port: int | None, no_proxy: str) -> bool:
    entries = no_proxy.lower().replace(",", " ").split()
    domains = tuple(f".{entry.lstrip('*.')}" for entry in entries)
    if "*" in entries or f".{host}".endswith(domains) or f".{host}:{port}".endswith(domains):
        return True
    return any(_is_in_range(host, entry) for entry in entries)


def _is_in_range(host: str, entry: str) -> bool:
    try:
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
