"""A node's one standing connection: it hears other nodes' signals, and holds this node's advisory locks.

Its timers are the loop's, not the injected clock's, since they keep pace with the database's.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

from storage.backends.postgres.client import FAULTS, unavailable
from storage.db.errors import StorageUnavailable
from storage.db.notifier import EVERY_TOPIC, Notifier

log = logging.getLogger(__name__)

CHANNEL = "larkwatch"
MAX_NOTIFY_BYTES = 7999
RETRY_SECONDS = 1
ANSWER_SECONDS = 10
HANDOVER_SECONDS = 1
"""A worker's successor waits this long, so that the calls of the two fall into different rate windows."""
TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended($1, 0))"
UNLOCK = f"SELECT pg_advisory_unlock(hashtextextended($1, 0)), pg_notify('{CHANNEL}', $2)"


def notify_payload(node: str, topics: Collection[str]) -> str:
    """The payload of a NOTIFY. If the topics do not fit, it signals every topic, which is always safe."""
    payload = json.dumps([node, *topics])
    return payload if len(payload) <= MAX_NOTIFY_BYTES else json.dumps([node, EVERY_TOPIC])


class Coordinator:
    def __init__(self, node: str, connect: Callable[[], Awaitable[Any]], notifier: Notifier) -> None:
        self._node = node
        self._connect = connect
        self._notifier = notifier
        self._connection: Any = None
        self._one_query = asyncio.Lock()
        self._one_about_locks = asyncio.Lock()
        self._lost = asyncio.Event()

    async def open(self, connection: Any) -> None:
        lost = asyncio.Event()
        try:
            await connection.add_listener(CHANNEL, self._heard)
        except BaseException:
            connection.terminate()
            raise
        connection.add_termination_listener(lambda _: lost.set())
        self._connection, self._lost = connection, lost
        self._notifier.notify(EVERY_TOPIC)  # Whatever was signalled meanwhile went unheard.

    async def keep_open(self) -> None:
        while True:
            await self._lost.wait()
            log.warning("The connection to PostgreSQL is lost")
            while self._lost.is_set():
                await asyncio.sleep(RETRY_SECONDS)
                try:
                    await self.open(await self._connect())
                except (*FAULTS, StorageUnavailable) as error:
                    log.debug("PostgreSQL is still away: %s", error)
            log.info("The connection to PostgreSQL is back")

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()

    @property
    def is_open(self) -> bool:
        return not self._lost.is_set()

    async def value(self, query: str, *values: object) -> Any:
        async with self._one_query:
            try:
                return await self._connection.fetchval(query, *values, timeout=ANSWER_SECONDS)
            except FAULTS as error:
                self.close()  # After a timeout, nobody knows which locks it holds.
                raise unavailable(error) from error

    async def _about_locks(self, query: str, *values: object) -> Any:
        """Run a lock query. Hundreds can come at once, so they queue separately, not ahead of the lease's renewal."""
        async with self._one_about_locks:
            return await self.value(query, *values)

    @asynccontextmanager
    async def exclusively(self, name: str) -> AsyncIterator[bool]:
        waited, attempt = False, None
        try:
            with self._notifier.listen(f"lock {name}") as freed:
                # Shielded, or a cancelled try could take the lock and never tell us.
                while not await asyncio.shield(
                    attempt := asyncio.create_task(self._about_locks(TRY_LOCK, name))
                ):
                    waited = True
                    with suppress(TimeoutError):  # A node that dies frees its locks without a word.
                        await asyncio.wait_for(freed.wait(), RETRY_SECONDS)
                    freed.clear()
            yield waited
        finally:
            if attempt:
                await asyncio.shield(self._release(name, attempt))

    async def on_one_node(self, name: str, work: Callable[[], Awaitable[None]], unfit: asyncio.Event) -> None:
        while True:
            try:
                async with self.exclusively(name) as waited:
                    lost = self._lost
                    await asyncio.sleep(HANDOVER_SECONDS if waited else 0)
                    unfit.clear()
                    if await _run_unless(work, unless=(lost, unfit)):
                        return
            except StorageUnavailable as error:
                log.debug("The work on %s waits for PostgreSQL: %s", name, error)
            await asyncio.sleep(RETRY_SECONDS)

    async def _release(self, name: str, attempt: asyncio.Task[Any]) -> None:
        with suppress(StorageUnavailable):  # Then the connection has taken the lock with it.
            if await attempt:
                await self._about_locks(UNLOCK, name, notify_payload(self._node, [f"lock {name}"]))

    def _heard(self, connection: object, pid: int, channel: str, payload: str) -> None:
        sender, *topics = json.loads(payload)
        if sender == self._node:
            return
        for topic in topics:
            self._notifier.notify(topic)


async def _run_unless(work: Callable[[], Awaitable[None]], *, unless: Collection[asyncio.Event]) -> bool:
    """Run `work`, and cancel it if one of the events is set first. Returns whether it finished."""
    working = asyncio.ensure_future(work())
    tasks: list[asyncio.Future[Any]] = [working, *(asyncio.create_task(event.wait()) for event in unless)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    if working in done:
        working.result()
    return working in done
