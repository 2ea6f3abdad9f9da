"""Reads a URL that was written for libpq, as hosted services give them, into what asyncpg takes."""

import ssl
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import certifi

CONNECT_SECONDS = 5
NOT_FOR_THE_SERVER = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("gssencmode", "sslsni", "sslcompression", "fallback_application_name", "load_balance_hosts"),
)
"""libpq's own options that asyncpg lacks, and would pass on as settings. Our timeouts find a dead connection."""


def connect_arguments(url: str) -> dict[str, Any]:
    """Raises `ValueError`."""
    options = dict(parse_qsl(urlsplit(url).query))
    seconds = max(float(options.pop("connect_timeout", 0)), 0) or CONNECT_SECONDS
    # asyncpg cannot bind a login to its channel. Checking the server's certificate stops the same attack.
    if options.pop("channel_binding", "") == "require":
        options.setdefault("sslrootcert", "system")
        options["sslmode"] = "verify-ca" if options.get("sslmode") == "verify-ca" else "verify-full"
    if options.get("sslrootcert") == "system":
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or certifi.where()
        options["sslmode"] = "verify-full"
    query = urlencode(
        {name: value for name, value in options.items() if name not in NOT_FOR_THE_SERVER}, quote_via=quote
    )
    return {"dsn": url.partition("?")[0] + (f"?{query}" if query else ""), "timeout": seconds}
