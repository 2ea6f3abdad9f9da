"""One running bot: its services, its HTTP app and its workers, from start to graceful stop."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web
from tortoise.expressions import Q

from bot.host_factory import build_host
from bot.recovery.guard import guarded_start, watch_for_damage
from bot.web.app import build_app
from bot.web.calls import OperationRunner
from bot.web.mcp.endpoint import McpEndpoint
from bot.wiring import FEATURES, membership, open_services, operations
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from feishu.errors import BadCredentials
from feishu.long_connection import LongConnection
from handlers.base.connectivity import Connectivity
from handlers.base.receiver import Receiver
from handlers.base.router import Router
from handlers.base.services import EventSource, Services
from handlers.delivery.worker import OutboxWorker
from handlers.group_watch.polling.triggers import note_connection
from scheduler.worker import run_scheduler
from sessions.hosted.host import Host
from storage.db.database import Database
from storage.db.errors import LeaseLost, StorageUnavailable
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import OUTBOX

log = logging.getLogger(__name__)

# Together they fit in the ten seconds that Docker allows before it kills.
TURN_GRACE_SECONDS = 5
SEND_GRACE_SECONDS = 2


@dataclass(frozen=True)
class WebhookIntake:
    """The event source for the webhook transport. It counts as connected for as long as the server listens."""

    connected: bool = True
    problem: str | None = None


@dataclass(frozen=True)
class ClosedIntake:
    connected: bool = False
    problem: str | None = "larkwatch is shutting down."


async def shut_down_gracefully(
    clock: Clock, database: Database, host: Host, hosting: asyncio.Task[None]
) -> None:
    """Gives running turns, and then outgoing messages, a few seconds to finish.

    A turn that takes longer is interrupted while the outbox worker can still show that on its card.
    """
    with suppress(TimeoutError):
        async with clock.timeout(TURN_GRACE_SECONDS):
            await host.finish()
    hosting.cancel()
    await asyncio.wait([hosting])

    async def all_sent() -> bool | None:
        soon = Q(state=DeliveryState.SENDING) | Q(state=DeliveryState.QUEUED, due_at__lt=until)
        return None if await Delivery.exists(soon) else True

    until = clock.after(SEND_GRACE_SECONDS)
    await database.wait_for(OUTBOX, all_sent, until)


REJOIN_SECONDS = 2


class Server:
    def __init__(
        self,
        settings: Settings,
        home: Home,
        clock: Clock | None = None,
        *,
        on_owner_code: Callable[[str], None] | None = None,
        on_settings: Callable[[Settings], None] | None = None,
        only_receives: bool = False,
    ) -> None:
        """With `only_receives`, it stores what arrives for the next start, and starts no work of its own.

        Beside other nodes it works as usual, since they count on it for the events that it gets.
        """
        self._only_receives = only_receives
        self._settings = settings
        self._home = home
        self._clock = clock or Clock()
        self._on_owner_code = on_owner_code
        self._on_settings = on_settings
        self.asked_to_reload = asyncio.Event()
        self._stopping = asyncio.Event()
        self._gently = False
        self.listening = asyncio.Event()
        self.url = ""
        self.intake: EventSource = ClosedIntake()
        self._port = settings.port

    def stop(self, *, gently: bool = False) -> None:
        """Makes `run` return. With `gently`, turns and outgoing messages first get a few seconds to finish."""
        self._gently |= gently
        self._stopping.set()

    def use_settings(self, settings: Settings) -> None:
        self._settings = settings  # A node that rejoins must not go back to those that it started with.
        if self._on_settings:
            self._on_settings(settings)

    async def run(self) -> None:
        """Serve until `stop`. Raises `Refusal` for what only the operator can put right."""
        settings = self._settings
        if settings.transport == "webhook" and not settings.can_verify_webhook:
            raise Refusal(
                "The webhook needs LARK_ENCRYPT_KEY or LARK_VERIFICATION_TOKEN, or anyone could post to it."
            )
        while not self._stopping.is_set():
            try:
                await self._serve()
            except LeaseLost:
                log.warning(
                    "Other nodes took over while this one was away: it has ended its agents, and rejoins"
                )
            except StorageUnavailable as error:
                if not self.listening.is_set():
                    raise
                log.warning("Cannot rejoin yet: %s", error)
                await self._clock.wait(self._stopping, until=self._clock.after(REJOIN_SECONDS))

    async def _serve(self) -> None:
        settings, home, clock = self._settings, self._home, self._clock
        async with AsyncExitStack() as stack:
            async with guarded_start(settings, home, clock):
                services = await stack.enter_async_context(open_services(settings, home, clock, self))
            receiver = Receiver(services, {k: v for feature in FEATURES for k, v in feature.clicks.items()})
            works = not self._only_receives or bool(services.database.roster.others_online)
            workers = self._intake_workers(services, receiver) + (_workers(services) if works else [])
            calls = OperationRunner(services, operations)
            async with self._listening(services, receiver, calls):
                host = build_host(services, calls, self.url) if works else None
                await self._work_until_stopped(services.clock, services.database, workers, host)

    def _intake_workers(
        self, services: Services, receiver: Receiver
    ) -> list[Callable[[], Coroutine[Any, Any, None]]]:
        workers: list[Callable[[], Coroutine[Any, Any, None]]] = [
            partial(services.identity.learn, self._on_owner_code),
            services.identity.follow,
            membership(services).attend,
        ]
        if self._settings.transport == "websocket":
            receive = partial(receiver.receive, source="websocket")
            self.intake = connection = LongConnection(
                services.feishu,
                clock=self._clock,
                on_event=receive,
                on_state=partial(_note_connection, services.database, services.connectivity),
            )
            workers.insert(0, connection.run)
        else:
            self.intake = WebhookIntake()
            services.connectivity.note_connection(True)
        return workers

    async def _work_until_stopped(
        self,
        clock: Clock,
        database: Database,
        workers: list[Callable[[], Coroutine[Any, Any, None]]],
        host: Host | None,
    ) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(worker()) for worker in workers]
                if host:
                    tasks.append(group.create_task(host.run()))
                await self._stopping.wait()
                self.intake = ClosedIntake()
                if self._settings.transport == "websocket":
                    tasks[0].cancel()  # The long connection, so that Feishu turns to another node or resends.
                if self._gently and host:
                    await shut_down_gracefully(clock, database, host, tasks[-1])
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            raise (Refusal(str(first)) if isinstance(first, BadCredentials) else first) from None

    @asynccontextmanager
    async def _listening(
        self, services: Services, receiver: Receiver, calls: OperationRunner
    ) -> AsyncIterator[None]:
        host, port = self._settings.host, self._port
        async with McpEndpoint(services, calls) as mcp:
            runner = web.AppRunner(
                build_app(services, receiver, calls, mcp),
                handler_cancellation=True,
                access_log=None,
                shutdown_timeout=1,
            )
            await runner.setup()
            try:
                try:
                    await web.TCPSite(runner, host, port).start()
                except OSError as error:
                    # asyncio's own text repeats the address. A failed lookup has a negative number.
                    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                    raise Refusal(
                        f"Cannot listen on {host}:{port} ({reason}): change LARKWATCH_PORT or LARKWATCH_HOST."
                    ) from None
                self._port = runner.addresses[0][1]  # A node that rejoins keeps its port, so clients find it.
                self.url = _url(host, self._port)
                log.info("Listening on %s", self.url)
                self.listening.set()
                yield
            finally:
                calls.closing = True
                for site in list(runner.sites):
                    await site.stop()
                # A watch would hold its connection for hours. Its client retries, and loses nothing.
                for connection in runner.server.connections if runner.server else ():
                    connection.force_close()
                await runner.cleanup()
                await calls.wind_down()


def _workers(services: Services) -> list[Callable[[], Coroutine[Any, Any, None]]]:
    router = Router(services, [feature.events for feature in FEATURES if feature.events])
    return [
        router.run,
        OutboxWorker(services).run,
        partial(run_scheduler, services.database, services.inbox, lambda: services.workdays),
        services.sessions.presence.run,
        partial(watch_for_damage, services),
        *(partial(worker, services) for feature in FEATURES for worker in feature.workers),
    ]


def _note_connection(database: Database, connectivity: Connectivity, is_connected: bool) -> None:
    connectivity.note_connection(is_connected)
    note_connection(database, is_connected)


def _url(host: str, port: int) -> str:
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
