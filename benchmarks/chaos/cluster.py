"""The servers, kept running as a supervisor would, and the blows that they take."""

import asyncio
import random
import signal
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from subprocess import DEVNULL, STDOUT

import psycopg

from core.home import write_private
from sandbox import Feishu
from storage.cluster.membership import LEASE_SECONDS
from storage.db.sql import in_postgres_dialect
from tests.support.postgres import PostgresServer
from tests.support.process import PATIENCE_SECONDS, Larkwatch

SHARED_FILES = ("key", "token", "agent-token")
PAST_THE_LEASE = LEASE_SECONDS + 4
NO_DATABASE = "postgres://"
KILLED_WHILE_STARTING = 0.1


class Node(Larkwatch):
    def __init__(self, folder: Path, feishu: Feishu) -> None:
        folder.mkdir()
        super().__init__(folder, feishu)
        self.name = self.environment["LARKWATCH_NODE_NAME"] = folder.name
        self.process: asyncio.subprocess.Process | None = None
        self.rest_seconds = 0.0
        """How long it stays down after its next kill."""
        self.own_exits: list[str] = []
        self.one_blow_at_a_time = asyncio.Lock()

    @property
    def is_serving(self) -> bool:
        server = self.server
        return bool(server and self.process and server.pid == self.process.pid)

    async def supervise(self) -> None:
        while True:
            with (self.folder / "output").open("a") as output:
                self.process = await self.spawn("serve", stdin=DEVNULL, stdout=output, stderr=STDOUT)
            status = await self.process.wait()
            self.process = None
            # One that starts while the database is away rightly says so, and leaves the rest to its supervisor.
            if status != -signal.SIGKILL and NO_DATABASE not in (
                last := self.output.rstrip().split("\n")[-1]
            ):
                self.own_exits.append(f"exited by itself with status {status}: {last}")
            rest, self.rest_seconds = self.rest_seconds, 0
            await asyncio.sleep(rest)

    async def until_serving(self) -> None:
        async with asyncio.timeout(2 * PATIENCE_SECONDS):
            while not self.is_serving:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def until_spawned(self) -> asyncio.subprocess.Process:
        while not self.process or self.process.returncode is not None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return self.process


class Cluster:
    def __init__(self, nodes: list[Node], postgres: PostgresServer | None) -> None:
        self.nodes, self._postgres = nodes, postgres
        self._one_restart_at_a_time = asyncio.Lock()
        # A shim starts a server of its own after ten seconds without one, so only a node with no shim stays down.
        self.with_shims = nodes[:-1] or nodes

    async def kill(self, chance: random.Random) -> None:
        node = chance.choice(self.nodes)
        async with node.one_blow_at_a_time:
            if chance.random() >= KILLED_WHILE_STARTING:
                await node.until_serving()
            await asyncio.sleep(chance.uniform(0, 1))
            process = await node.until_spawned()
            node.rest_seconds = chance.choice([0, 0 if node in self.with_shims else PAST_THE_LEASE])
            process.kill()
            await process.wait()

    async def freeze(self, chance: random.Random) -> None:
        node = chance.choice(self.nodes)
        async with node.one_blow_at_a_time:
            await node.until_serving()
            process = await node.until_spawned()
            process.send_signal(signal.SIGSTOP)
            try:
                await asyncio.sleep(chance.choice([LEASE_SECONDS / 2, PAST_THE_LEASE]))
            finally:
                with suppress(ProcessLookupError):
                    process.send_signal(signal.SIGCONT)

    async def restart_database(self, chance: random.Random) -> None:
        async with self._one_restart_at_a_time:
            await asyncio.to_thread(self._postgres.crash)
            await asyncio.sleep(chance.uniform(0, 3))
            await asyncio.to_thread(self._postgres.start)

    async def rows(self, query: str, *values: object) -> list[tuple]:
        """On a connection of our own, once the database is there."""
        async with self._one_restart_at_a_time:
            return await asyncio.to_thread(self._rows, query, values)

    def _rows(self, query: str, values: tuple[object, ...]) -> list[tuple]:
        if self._postgres:
            with psycopg.connect(self._postgres.url, cursor_factory=psycopg.RawCursor) as database:
                cursor = database.execute(in_postgres_dialect(query), values)
                return cursor.fetchall() if cursor.description else []
        # A reader that could write would checkpoint what a killed server left, and so do its recovery for it.
        mode = "ro" if query.startswith("SELECT") else "rw"
        address = f"{self.nodes[0].home.database.as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, timeout=PATIENCE_SECONDS)) as database, database:
            return database.execute(query, values).fetchall()


@asynccontextmanager
async def installed(
    folder: Path, feishu: Feishu, count: int, config: str, *, on_postgres: bool = False
) -> AsyncIterator[Cluster]:
    """Not yet serving. One node has SQLite, unless told otherwise; several share a PostgreSQL server."""
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(PostgresServer(durable=True)) if on_postgres or count > 1 else None
        nodes = [
            await stack.enter_async_context(Node(folder / f"node-{n + 1}", feishu)) for n in range(count)
        ]
        first = nodes[0].home
        secrets = first.encryption_key(), first.operator_token(), first.agent_token()
        for node in nodes:
            node.home.create()
            write_private(node.home.config, config)
            for name, secret in zip(SHARED_FILES, secrets, strict=True):
                write_private(node.home.path / name, secret)
            if postgres:
                node.environment["LARKWATCH_DATABASE_URL"] = postgres.url
        yield Cluster(nodes, postgres)
