"""Measures disk usage on request, in a thread, so that a large home folder keeps no caller waiting long."""

import asyncio
import logging
import threading
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from core.disk_usage import PARTS, Space
from core.filesystem import bytes_of, walk
from core.home import Home
from storage.db.database import Database

log = logging.getLogger(__name__)

MAX_WAIT = timedelta(seconds=0.2)
REST_FACTOR = 50
"""After a measurement slower than `MAX_WAIT`, the next one waits for this many times its duration."""


class DiskUsageMeter:
    def __init__(self, home: Home, database: Database) -> None:
        self._home, self._database, self._clock = home, database, database.clock
        self._asked, self._measured = asyncio.Event(), asyncio.Event()
        self._latest: Space | None = None
        self._took = timedelta()
        self._ended_at = self._latest_at = self._clock.steady()

    async def read(self) -> Space | None:
        """The current disk usage if it can be measured quickly, or else the last measurement."""
        is_quick = self._took <= MAX_WAIT
        if is_quick or self._clock.steady() >= self._ended_at + REST_FACTOR * self._took:
            self._asked.set()
        if is_quick:
            with suppress(TimeoutError):
                async with self._clock.timeout(MAX_WAIT.total_seconds()):
                    await self._measured.wait()
        minutes = (self._clock.steady() - self._latest_at) // timedelta(minutes=1)
        return self._latest and self._latest.model_copy(update={"minutes_ago": minutes or None})

    def forget(self) -> None:
        """Discards the last measurement. Call it after removing much data."""
        self._latest, self._took = None, timedelta()

    async def run(self) -> None:
        stopping = threading.Event()
        try:
            while True:
                await self._asked.wait()
                began = self._clock.steady()
                try:
                    self._latest = await self._measure(stopping)
                    self._latest_at = self._clock.steady()
                except Exception as error:
                    log.warning("Cannot measure the space used: %s", error)
                self._ended_at = self._clock.steady()
                self._took = self._ended_at - began
                self._asked.clear()
                self._measured.set()
                self._measured = asyncio.Event()
        finally:
            stopping.set()

    async def _measure(self, stopping: threading.Event) -> Space:
        backend = self._database.backend
        sizes = await asyncio.to_thread(measure_home, self._home, Path(backend.label), stopping)
        sizes["database"] = await backend.size()
        return Space(total=sizes.total(), **{part: sizes[part] for part in PARTS})


def measure_home(home: Home, database: Path, stopping: threading.Event) -> Counter[str]:
    """The bytes in each part of the home folder, without the database. A part may be a link to another disk."""
    ours = {folder: folder.name for folder in (home.workspaces, home.sessions, home.downloads, home.backups)}
    sizes: Counter[str] = Counter()
    for entry in home.path.iterdir():
        if entry in (database, Path(f"{database}-wal")):
            continue
        top = entry.resolve() if entry in ours else entry
        for _, facts in walk(top, on_error=lambda error: log.debug("Not measured: %s", error)):
            if stopping.is_set():
                return sizes
            sizes[ours.get(entry, "other")] += bytes_of(facts)
    return sizes
