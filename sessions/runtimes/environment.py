"""The environment of the processes that we start for a session: an allow list, without our secrets."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from types import MappingProxyType

MARKER_VARIABLE = "STARTED_BY_LARKWATCH"
"""Names the session that a process belongs to. Children inherit it, so they can be found wherever they go."""
TOOLS_URL_VARIABLE, TOOLS_TOKEN_VARIABLE = "LARKWATCH_SESSION_URL", "LARKWATCH_SESSION_TOKEN"
"""The only settings that `larkwatch mcp --hosted` gets: the URL of our tools, and the session's token."""

OUR_PREFIXES = ("LARK_", "LARKWATCH_")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
LOOPBACK = ("127.0.0.1", "localhost", "::1")
CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)
ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ"),
    *("LANG", "LANGUAGE", "LC_*"),
    *("TMPDIR", "TMP", "TEMP", "XDG_*"),
    *(*PROXIES, "NO_PROXY", "no_proxy"),
    *CERTIFICATES,
)


def agent_environment(
    *, marker: str, extra: Mapping[str, str] = MappingProxyType({}), passed: Iterable[str] = ()
) -> dict[str, str]:
    """Build a child's environment. `passed` allows more variables (`*` is a wildcard), but never larkwatch's own."""
    environment = matching(os.environ, (*ALLOWED, *passed)) | dict(extra)
    return environment | _loopback_unproxied(environment) | {MARKER_VARIABLE: marker}


def matching(variables: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not name.startswith(OUR_PREFIXES) and any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def _loopback_unproxied(environment: Mapping[str, str]) -> dict[str, str]:
    """Add the loopback hosts to NO_PROXY. Otherwise calls to our tools, with their token, would go to the proxy."""
    listed = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    if listed == "*" or not any(environment.get(name) for name in PROXIES):
        return {}
    hosts = dict.fromkeys(filter(None, [*map(str.strip, listed.split(",")), *LOOPBACK]))
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(hosts))
