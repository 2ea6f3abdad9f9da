"""Starts a home folder's server for whoever needs one: as its service if it has one, and else in the background."""

import asyncio

from bot.process import control
from bot.process.lock import ServerRecord
from bot.service.manager import ServiceManager
from bot.service.variables import ServiceVariables, file_in
from core.errors import Refusal
from core.home import Home


async def start_server(home: Home) -> ServerRecord:
    """Returns the server once it answers. Only the service's variables may name its database and its agents' PATH."""
    if (await control.state_of(home)).locked or not await asyncio.to_thread(file_in(home).exists):
        return await control.start(home)
    return await control.start(home, await asyncio.to_thread(_start_service, home))


def _start_service(home: Home) -> dict[str, str]:
    """Starts it if its manager is in reach. Returns its variables, for a server in the background otherwise."""
    from bot.service import lifecycle  # Slow to import, and the MCP proxy rarely needs it.

    manager = lifecycle.manager_for(home)
    if not manager.path.exists():
        return {}
    variables = ServiceVariables.read(file_in(home))
    if _is_in_reach(manager):
        lifecycle.start(manager)
    return variables.public | variables.private


def _is_in_reach(manager: ServiceManager) -> bool:
    """Some MCP clients pass on too few variables for systemctl to find the user's systemd."""
    try:
        manager.check_available()
    except Refusal:
        return False
    return True
