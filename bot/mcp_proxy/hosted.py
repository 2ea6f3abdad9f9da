"""`larkwatch mcp --hosted`: the proxy of an agent that larkwatch itself has started.

It knows one address and one session's token. It has no home folder, so it can neither start a server nor fall
back to a token with wider rights.
"""

import asyncio
import os

from bot.mcp_proxy.relay import Relay, Stdio, client_session, log_to_stderr
from bot.mcp_proxy.upstream import Upstream
from bot.protocol import MCP_PATH
from core.errors import Refusal
from sessions.runtimes.environment import TOOLS_TOKEN_VARIABLE, TOOLS_URL_VARIABLE


def run_hosted_proxy() -> None:
    """Relay until stdin closes."""
    url, token = os.environ.get(TOOLS_URL_VARIABLE), os.environ.get(TOOLS_TOKEN_VARIABLE)
    if not (url and token):
        raise Refusal(
            f"--hosted is for agents that larkwatch starts, and needs {TOOLS_URL_VARIABLE} and "
            f"{TOOLS_TOKEN_VARIABLE}. To attach an agent of your own, leave it out."
        )
    log_to_stderr()
    asyncio.run(_run(_KnownServer(url.removesuffix(MCP_PATH)), token))


class _KnownServer:
    def __init__(self, url: str) -> None:
        self._url = url

    async def url(self) -> str:
        return self._url

    def lost(self) -> None:
        """Does nothing, since the server's address is fixed."""

    async def is_running(self) -> bool:
        return True


async def _run(server: _KnownServer, token: str) -> None:
    async with client_session() as http:
        await Relay(Stdio(), Upstream(http, server, token, time_limit=None)).run()
