"""A scratch larkwatch with a sandbox of its own, and the means to check what it has really done."""

import asyncio
import sqlite3
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import aiohttp

from bot.protocol import API_PATH
from sandbox import Feishu
from tests.support.process import Larkwatch

POLL_SECONDS = 0.01


class WorkNotDone(Exception):
    """The figure would mean nothing."""


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise WorkNotDone(f"{what}: {found!r}, not {wanted!r}")


class Installation(Larkwatch):
    @property
    def pid(self) -> int:
        return self.server.pid

    @property
    def webhook_url(self) -> str | None:
        is_webhook = self.environment.get("LARKWATCH_TRANSPORT") == "webhook"
        return f"{self.server.url}/feishu/events" if is_webhook else None

    def stored(self, query: str, *values: object) -> Any:
        """One value, read on a connection of our own, which sees only what is committed."""
        with closing(sqlite3.connect(f"{self.home.database.as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(query, values).fetchone()[0]

    def commits(self) -> int:
        """A count that SQLite keeps in its log's index, and raises with each commit that writes."""
        with Path(f"{self.home.database}-shm").open("rb") as index:
            return int.from_bytes(index.read(12)[8:], sys.byteorder)

    async def stop(self) -> None:
        pid = self.pid
        await stop(next(child for child in self._children if child.pid == pid))
        await self.feishu.drop_connections()

    async def until_stored(self, wanted: object, query: str, *values: object) -> None:
        while True:
            if self.stored(query, *values) == wanted:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def until_decided(self) -> None:
        await self.until_stored(0, "SELECT EXISTS (SELECT 1 FROM event WHERE outcome = 'pending')")

    async def handled(self) -> int:
        """How many letters have reached a mailbox."""
        return self.stored("SELECT COUNT(*) FROM mail")

    async def until_handled(self, count: int) -> None:
        await self.until_decided()
        expect(await self.handled(), count, "letters in mailboxes")

    async def until_delivered(self) -> None:
        await self.until_stored(0, "SELECT COUNT(*) FROM delivery WHERE state IN ('queued', 'sending')")

    async def until_watched(self) -> None:
        await self.until_stored(1, "SELECT COUNT(*) FROM watcher WHERE waiting")

    async def call(self, operation: str, **arguments: object) -> dict[str, Any]:
        url = f"{self.server.url}{API_PATH}/{operation}"
        headers = {"Authorization": f"Bearer {self.home.operator_token()}"}
        async with aiohttp.request("POST", url, json=arguments, headers=headers) as response:
            expect(response.status, 200, f"{operation} answered {await response.text()}")
            return await response.json()


@asynccontextmanager
async def installed() -> AsyncIterator[Installation]:
    """Not yet serving. Anyone may chat with it, and leaving the block ends its processes."""
    with tempfile.TemporaryDirectory(prefix="larkwatch-bench-") as folder:
        async with Feishu() as feishu, Installation(Path(folder), feishu) as larkwatch:
            larkwatch.environment["LARKWATCH_PRIVATE_CHATS"] = "everyone"
            larkwatch.environment["LARKWATCH_MONTHLY_BUDGET"] = "0"
            yield larkwatch
            expect(feishu.violations, [], "breaches of Feishu's protocol")


async def stop(process: asyncio.subprocess.Process) -> None:
    process.terminate()
    await process.wait()
