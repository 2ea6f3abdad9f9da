"""Runs work in order within a lane, and concurrently across lanes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, KeysView

from storage.db.database import RETRY_SECONDS, Database, stop_if_cancelled
from storage.db.errors import StorageUnavailable

log = logging.getLogger(__name__)


class Lanes:
    """Each lane runs one task at a time. When a task ends, `topic` is signalled so that more can start."""

    def __init__(self, database: Database, topic: str, *, width: int) -> None:
        self._database = database
        self._topic = topic
        self._width = width
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def busy(self) -> KeysView[str]:
        return self._tasks.keys()

    @property
    def full(self) -> bool:
        return len(self._tasks) >= self._width

    @property
    def room(self) -> int:
        return max(self._width - len(self._tasks), 0)

    def start(self, lane: str, work: Callable[[], Awaitable[None]]) -> None:
        self._tasks[lane] = asyncio.create_task(self._run(lane, work), name=f"{self._topic} {lane}")

    async def finish(self) -> None:
        """Wait for the tasks that are running now. Cancelling the wait does not cancel them."""
        if self._tasks:
            await asyncio.wait(list(self._tasks.values()))

    async def close(self, *, grace_seconds: float = 0) -> None:
        tasks = list(self._tasks.values())
        if tasks and grace_seconds:
            await asyncio.wait(tasks, timeout=grace_seconds)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, lane: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            stop_if_cancelled()
            if not isinstance(error, StorageUnavailable):
                log.exception("Work on the %s of %s failed, and will be tried again", self._topic, lane)
            await self._database.clock.sleep(RETRY_SECONDS)
        finally:
            del self._tasks[lane]
            self._database.notifier.notify(self._topic)
