"""Starts, stops and restarts a home folder's server from another process."""

import asyncio
import os
import signal
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from bot.process.lock import ServerRecord, ServerState, mark_stopped, read_state
from core.errors import Refusal
from core.home import Home

RESTART_SIGNAL = signal.SIGUSR1
START_SECONDS = 60.0
STOP_SECONDS = 20.0
# Another process cannot wake us, so we look at its lock this often while it starts or ends.
POLL_SECONDS = 0.05


def larkwatch_command() -> list[str]:
    """This installation's command, by absolute path, in a form that the working folder cannot shadow."""
    script = Path(sysconfig.get_path("scripts")) / "larkwatch"
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "bot.cli"]


async def state_of(home: Home) -> ServerState:
    return await asyncio.to_thread(read_state, home)


async def start(home: Home, variables: Mapping[str, str] | None = None) -> ServerRecord:
    """Return the home's server once it answers, after starting one in the background if there is none."""
    try:
        async with asyncio.timeout(START_SECONDS):
            state = await _until(home, _has_settled)
            if not state.locked:
                home.refuse_if_demo()
                last_words = await _launch(home, variables or {})
                # Our server may have lost the lock to another that started at the same moment. Either will do.
                before, state = state.last, await _until(home, _has_settled)
                if not state.locked:
                    problem = state.last.problem if state.last and state.last != before else None
                    raise Refusal(problem or last_words or "The server ended at once: see `larkwatch logs`.")
    except TimeoutError:
        raise Refusal(_too_slow()) from None
    return _known(home, state)


async def stop(home: Home) -> ServerRecord | None:
    """End the server and keep MCP proxies from starting it again. Returns the one that was running."""
    state = await state_of(home)
    if state.last:
        # Also after a crash, when an MCP proxy may be about to bring it back.
        await asyncio.to_thread(mark_stopped, home)
    return await _end(home, _known(home, state)) if state.locked else None


async def replace(home: Home, run: ServerRecord) -> ServerRecord:
    """End the server, and start one in the background with this process's environment."""
    await _end(home, run)
    return await start(home)


async def restart_in_place(home: Home, run: ServerRecord) -> ServerRecord:
    """Have the server execute itself anew, so that it keeps its environment, terminal and supervisor."""
    _send(run, RESTART_SIGNAL)
    try:
        async with asyncio.timeout(STOP_SECONDS + START_SECONDS):
            state = await _until(home, lambda state: not _is_same(state.last, run) and _has_settled(state))
    except TimeoutError:
        raise Refusal(_too_slow()) from None
    if not state.locked:
        problem = state.last.problem if state.last else None
        raise Refusal(problem or "The server ended and did not come back: see `larkwatch logs`.")
    return _known(home, state)


async def _launch(home: Home, variables: Mapping[str, str]) -> str:
    """Starts a background server. Returns the last line of its stderr, which closes once it answers or dies."""
    await asyncio.to_thread(home.create)
    process = await asyncio.create_subprocess_exec(
        *larkwatch_command(),
        *("serve", "--daemon"),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        cwd=home.path,
        env={**os.environ, **variables, "LARKWATCH_HOME": str(home.path)},
        start_new_session=True,
    )
    _, said = await process.communicate()
    return said.decode(errors="replace").strip().rpartition("\n")[2]


async def _end(home: Home, run: ServerRecord) -> ServerRecord:
    def is_gone(state: ServerState) -> bool:
        return not _is_same(state.living, run)

    _send(run, signal.SIGTERM)
    try:
        async with asyncio.timeout(STOP_SECONDS):
            await _until(home, is_gone)
    except TimeoutError:
        # Whatever it acknowledged is stored, so force loses nothing.
        _send(run, signal.SIGKILL)
        await _until(home, is_gone)
    return run


def _send(run: ServerRecord, number: signal.Signals) -> None:
    try:
        with suppress(ProcessLookupError):
            os.kill(run.pid, number)
    except PermissionError:
        raise Refusal(f"The server ({run}) belongs to another user: run this command as that user.") from None


async def _until(home: Home, holds: Callable[[ServerState], bool]) -> ServerState:
    while True:
        if holds(state := await state_of(home)):
            return state
        await asyncio.sleep(POLL_SECONDS)


def _has_settled(state: ServerState) -> bool:
    """Whether the server is either answering or gone, and so not in the middle of starting."""
    return state.living is None or state.url is not None


def _is_same(one: ServerRecord | None, other: ServerRecord) -> bool:
    return one is not None and (one.pid, one.started_at) == (other.pid, other.started_at)


def _known(home: Home, state: ServerState) -> ServerRecord:
    if state.living is None:
        raise Refusal(f"A server holds the lock in {home.path}, but its record is gone: end it by its pid.")
    return state.living


def _too_slow() -> str:
    return f"The server did not answer within {START_SECONDS:.0f} seconds: see `larkwatch logs`."
