"""The life of the server's own process: lock, log, signals, and how it ends."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from bot.process.control import RESTART_SIGNAL
from bot.process.fast_imports import fast_imports
from bot.process.hang_ups import HangUps
from bot.process.lock import ServerLock
from bot.process.logs import Log
from core.errors import Refusal
from core.home import Home
from core.imports import is_importing

if TYPE_CHECKING:
    from bot.server import Server

logger = logging.getLogger(__name__)


def serve(home: Home, *, daemon: bool, log_json: bool) -> None:
    """Serve until a signal says to stop. Asked to restart, this process executes itself anew."""
    home.refuse_if_demo()
    if daemon and os.fork():
        # Some MCP clients end the MCP proxy's whole process tree, so the server must not stay its child.
        os._exit(0)
    if asyncio.run(_serve(home, daemon=daemon, log_json=log_json)) == RESTART_SIGNAL:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    if is_importing():
        # Everything else is closed, so exit without waiting for the import that is still running.
        os._exit(0)


@asynccontextmanager
async def serving(server: "Server") -> AsyncIterator[asyncio.Task[None]]:
    """Run a server, from when it answers until the block ends. Yields its task, which may end sooner."""
    running = asyncio.create_task(server.run())
    try:
        await first_of(running, server.listening)
        if running.done():
            running.result()
        yield running
    finally:
        server.stop()
        await running


async def first_of(task: asyncio.Task[None], event: asyncio.Event) -> None:
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()


class Signals:
    """Listens for the signals that end a process, and remembers the last."""

    def __init__(self, *more: signal.Signals, ends_on_hang_up: bool = True) -> None:
        self.received = asyncio.Event()
        self.last: signal.Signals | None = None
        # Under nohup a hang-up is ignored, and should stay so.
        hang_up = (
            [signal.SIGHUP]
            if ends_on_hang_up and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN
            else []
        )
        for number in (signal.SIGTERM, signal.SIGINT, *hang_up, *more):
            asyncio.get_running_loop().add_signal_handler(number, self.receive, number)

    def receive(self, number: signal.Signals) -> None:
        if number == self.last == signal.SIGINT:
            # A second Ctrl-C exits at once. That is safe: whatever was acknowledged is stored.
            os._exit(128 + number)
        self.last = number
        self.received.set()


async def _serve(home: Home, *, daemon: bool, log_json: bool) -> signal.Signals | None:
    # Once the lock is ours, others may signal us.
    signals, hang_ups = Signals(RESTART_SIGNAL, ends_on_hang_up=False), HangUps()
    lock = await asyncio.to_thread(ServerLock, home, detached=daemon)
    log = Log(home, as_json=log_json)
    problem = None
    try:
        await _run(home, lock, log, signals, hang_ups, daemon=daemon)
    except Refusal as refusal:
        problem = str(refusal)
        log.on_stderr = False  # The command prints it, without the log's prefix.
        logger.error(problem)
        raise
    except Exception as error:
        problem = f"The server failed with {type(error).__name__}: see `larkwatch logs`."
        logger.exception("The server failed")
        raise Refusal(problem) from error
    finally:
        await asyncio.to_thread(log.close)
        await asyncio.to_thread(lock.release, problem)
        hang_ups.close()
    return signals.last


async def _run(
    home: Home, lock: ServerLock, log: Log, signals: Signals, hang_ups: HangUps, *, daemon: bool
) -> None:
    # These take a second to import, so they are imported only once the lock is ours.
    from core.config.loader import load_settings

    settings = load_settings(home)
    if not settings.has_credentials:
        raise Refusal(
            "No Feishu app is configured: run `larkwatch setup`, or "
            "set LARK_APP_ID and LARK_APP_SECRET in the environment, or app_id "
            f"and app_secret in {home.config}. To try larkwatch without an app, run `larkwatch demo`."
        )
    log.conceal(settings)

    with fast_imports():
        from bot.server import Server
        from core.clock import Clock
        from handlers.base.credentials import refuse_wrong_credentials

    await refuse_wrong_credentials(settings, Clock())
    log.on_stderr = not daemon
    server = Server(
        settings, home, on_owner_code=None if daemon else print_owner_code, on_settings=log.conceal
    )
    async with serving(server) as running:
        await asyncio.to_thread(lock.announce, server.url)
        logger.info("Serving %s as pid %d", home.path, os.getpid())
        if daemon:
            _let_launcher_go()
        attending = asyncio.create_task(
            hang_ups.attend(reload=server.asked_to_reload.set, stop=partial(signals.receive, signal.SIGHUP))
        )
        await first_of(running, signals.received)
        attending.cancel()
        server.stop(gently=True)
    logger.info("Restarting" if signals.last == RESTART_SIGNAL else "Stopped")


def print_owner_code(code: str) -> None:
    print(f"The bot has no owner yet. To become it, send it this code in a private chat: {code}", flush=True)


def _let_launcher_go() -> None:
    """Redirects stderr to /dev/null. The process that launched us reads it until it closes, and can then go on."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stderr.fileno())
    os.close(nowhere)
