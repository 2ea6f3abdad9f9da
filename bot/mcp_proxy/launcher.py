"""Finds the server for the MCP proxy, and decides whether to start it when it is not there."""

import asyncio
import time
from collections import deque
from enum import Enum, auto

from bot.process import control
from bot.process.lock import ServerState
from bot.service.starting import start_server
from core.errors import Refusal
from core.home import Home

RESTART_GRACE_SECONDS = 10.0
MAX_STARTS_PER_MINUTE = 5
STOPPED = (
    "The larkwatch server was stopped. Ask the user to start it with `larkwatch restart` (in the background) "
    "or `larkwatch serve`, and call again after that."
)


class LaunchDecision(Enum):
    WAIT = auto()
    START = auto()
    GIVE_UP = auto()


def decide_launch(state: ServerState, *, newly_launched: bool, away_seconds: float) -> LaunchDecision:
    """Decides whether to start the server, wait for it or give up, when no server holds the lock."""
    if newly_launched:
        return LaunchDecision.START
    if state.stopped:
        return LaunchDecision.GIVE_UP
    if state.last is None or (state.last.detached and not state.last.exited_cleanly):
        return LaunchDecision.START
    # A person, systemd or `larkwatch restart` may be bringing it back, and ours would take its place.
    if away_seconds < RESTART_GRACE_SECONDS:
        return LaunchDecision.WAIT
    return LaunchDecision.GIVE_UP if state.last.exited_cleanly else LaunchDecision.START


class ServerLauncher:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._newly_launched = True
        self._away_since: float | None = None
        self._url: str | None = None
        self._starts: deque[float] = deque(maxlen=MAX_STARTS_PER_MINUTE)
        self._search: asyncio.Task[str | Refusal] | None = None

    async def url(self) -> str:
        """Finds or starts the server, and returns its URL. Callers share one search, which survives cancellation."""
        if self._url:
            return self._url
        if self._search is None or self._search.done():
            self._search = asyncio.create_task(self._search_once())
        found = await asyncio.shield(self._search)
        if isinstance(found, Refusal):
            raise Refusal(str(found))
        return found

    def lost(self) -> None:
        self._url = None

    async def is_running(self) -> bool:
        return (await control.state_of(self._home)).locked

    async def _search_once(self) -> str | Refusal:
        try:
            self._url = await self._find()
        except Refusal as refusal:
            return refusal
        finally:
            self._newly_launched = False
        self._away_since = None
        return self._url

    async def _find(self) -> str:
        while not (state := await control.state_of(self._home)).url:
            now = time.monotonic()
            if state.locked or self._away_since is None:
                self._away_since = now
            step = decide_launch(
                state, newly_launched=self._newly_launched, away_seconds=now - self._away_since
            )
            if state.locked or step is LaunchDecision.WAIT:
                await asyncio.sleep(control.POLL_SECONDS)
            elif step is LaunchDecision.START:
                await self._start()
            else:
                raise Refusal(STOPPED)
        return state.url

    async def _start(self) -> None:
        if len(self._starts) == MAX_STARTS_PER_MINUTE and time.monotonic() - self._starts[0] < 60:
            raise Refusal("The larkwatch server keeps crashing soon after it starts: see `larkwatch logs`.")
        await start_server(self._home)
        self._starts.append(time.monotonic())
