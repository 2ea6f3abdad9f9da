"""SQLite: one file, used by one node."""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import aiosqlite
from tortoise.backends.base.client import TransactionalDBClient
from tortoise.connection import get_connection
from tortoise.exceptions import OperationalError
from tortoise.transactions import in_transaction

from core.errors import Refusal
from core.language import LocalizedText
from storage.backends import sqlite_file
from storage.backends.contract import Query, Shrinking
from storage.backends.sqlite_client import noting_damage
from storage.db import schema, sql
from storage.db.errors import DamageState, DatabaseDamaged, damage_cause
from storage.db.notifier import Notifier
from storage.db.transaction import Transaction

log = logging.getLogger(__name__)

PRAGMAS = {
    "busy_timeout": 1000,  # Feishu waits three seconds for an acknowledgement.
    "journal_mode": "WAL",
    "synchronous": "FULL",
    "secure_delete": "ON",  # FAST leaves a long answer in the pages that it frees.
    "temp_store": "MEMORY",  # Savepoints would otherwise copy pages into a temporary file.
    "journal_size_limit": 8 * 2**20,
}
MAX_BYTES_TO_SHRINK_AT_ONCE = 64 * 2**20
"""A larger database shrinks at the next start. Shrinking rewrites all rows, and nothing is acknowledged meanwhile."""
SHRINK_AT_START = "shrink at start"
ON_A_NETWORK = LocalizedText(
    en="{path} is on a network file system ({kind}), where SQLite can lose what it has stored.",
    zh="{path} 位于网络文件系统（{kind}）上，SQLite 在这里可能丢失已保存的数据。",
)
MOVE_TO_A_DISK = LocalizedText(
    en="Move the home folder to a local disk and set LARKWATCH_HOME, or use PostgreSQL.",
    zh="请把主目录移到本地磁盘并设置 LARKWATCH_HOME，或改用 PostgreSQL。",
)


class Sqlite:
    is_shared = False
    problem = None
    process = ""
    now = "(strftime('%s') * 1000000)"
    bytes_in = "LENGTH(CAST({} AS BLOB))"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.label = str(path)
        self.damage = DamageState()
        self.epoch: int | None = None

    def connections(self) -> dict[str, Any]:
        def connection(**pragmas: Any) -> dict[str, Any]:
            return {
                "engine": "storage.backends.sqlite_client",
                "credentials": {"file_path": str(self.path), "damage": self.damage, **PRAGMAS, **pragmas},
            }

        return {"default": connection(), "reports": connection(query_only="ON")}

    @asynccontextmanager
    async def running(self, notifier: Notifier) -> AsyncIterator[None]:
        if kind := await asyncio.to_thread(sqlite_file.network_file_system, self.path):
            raise Refusal(f"{ON_A_NETWORK.format(path=self.path, kind=kind).en} {MOVE_TO_A_DISK.en}")
        try:
            await self._migrate()
            await self._shrink_if_asked()
        except (sqlite3.Error, OperationalError) as error:
            raise self._cannot_open(error) from error
        except DatabaseDamaged as error:
            raise self._cannot_open(error.cause) from error
        yield

    def _cannot_open(self, error: Exception | str) -> Refusal:
        return Refusal(f"Cannot open the database {self.path} ({error}): check the file and its disk.")

    async def inspect(self) -> set[str]:
        try:
            return await asyncio.to_thread(sqlite_file.migrations_of, self.path)
        except sqlite3.Error as error:
            raise self._cannot_open(error) from error

    async def is_blank(self) -> bool:
        if not await asyncio.to_thread(self.path.exists):
            return True
        has_tables = await self.peek("SELECT 1 FROM sqlite_master WHERE name = 'node'")
        return not (has_tables and (await self.peek(schema.IS_USED))[0][0])

    async def check(self, *, thoroughly: bool = False) -> None:
        stopping = threading.Event()
        try:
            await asyncio.to_thread(sqlite_file.check, self.path, thoroughly=thoroughly, stopping=stopping)
        except sqlite3.Error as error:
            if cause := damage_cause(error):
                raise DatabaseDamaged(cause) from error
            raise self._cannot_open(error) from error
        finally:
            stopping.set()

    async def skip_ids(self, tx: Transaction, last: int) -> None:
        await tx.change("DELETE FROM sqlite_sequence")
        await tx.change(
            f"INSERT INTO sqlite_sequence SELECT name, ? FROM ({sqlite_file.NUMBERED_TABLES})", last
        )

    async def fact(self, key: str) -> str | None:
        try:
            return await asyncio.to_thread(sqlite_file.fact_in, self.path, key)
        except sqlite3.Error as error:
            raise self._cannot_open(error) from error

    async def peek(self, query: str) -> list[tuple[Any, ...]]:
        try:
            return await asyncio.to_thread(sqlite_file.rows_in, self.path, query)
        except sqlite3.Error as error:
            raise self._cannot_open(error) from error

    async def _migrate(self) -> None:
        # Before our own connection, which would set the journal's mode and fold in the log of a crash.
        with suppress(sqlite3.Error):  # That connection recovers from what it can, and reports the rest.
            schema.is_behind(await asyncio.to_thread(sqlite_file.migrations_of, self.path), self.label)
        connection = get_connection("default")
        _, tables = await connection.execute_query(
            "SELECT 1 FROM sqlite_master WHERE name = 'tortoise_migrations'"
        )
        applied = await schema.applied_migrations() if tables else set()
        if schema.is_behind(applied, self.label):
            from tortoise.migrations.schema_editor import SqliteSchemaEditor

            if applied:
                await self._keep_a_copy(schema.format_of(applied))
            await schema.apply_migrations(SqliteSchemaEditor(connection, atomic=False))

    async def _keep_a_copy(self, version: int) -> None:
        copy = self.path.with_name(f"{self.path.name}.format-{version}")
        try:
            await asyncio.to_thread(sqlite_file.snapshot, self.path, copy)
        except (sqlite3.Error, OSError) as error:
            raise Refusal(
                f"Cannot copy the database to {copy} before upgrading it ({error}): make room, and start again."
            ) from error
        log.info("Upgrading the database. It is kept as it was in %s", copy)

    @asynccontextmanager
    async def scratch_session(self) -> AsyncIterator[tuple[Query, str]]:
        async with aiosqlite.connect(
            f"{self.path.as_uri()}?mode=ro", isolation_level=None, uri=True
        ) as connection:

            async def run(query: str, /, *values: object) -> Sequence[Any]:
                with noting_damage(self.damage):
                    return list(await connection.execute_fetchall(query, values))

            try:
                yield run, "main"
            finally:
                await connection.interrupt()  # Closing would wait for a statement whose caller has left.

    async def size(self) -> int:
        return await asyncio.to_thread(sqlite_file.size, self.path)

    async def shrink(self) -> Shrinking:
        ((used,),) = await sql.rows(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        if used <= MAX_BYTES_TO_SHRINK_AT_ONCE and await self._vacuum():
            return "now"
        await sql.execute("INSERT OR IGNORE INTO fact (key, value) VALUES (?, '')", SHRINK_AT_START)
        return "at_next_start"

    async def _shrink_if_asked(self) -> None:
        if await sql.rows("SELECT 1 FROM fact WHERE key = ?", SHRINK_AT_START):
            # The request is deleted first, so that a supervisor which gives up on a long start does not meet it again.
            await sql.execute("DELETE FROM fact WHERE key = ?", SHRINK_AT_START)
            log.info("Shrinking the database")
            await sql.rows("PRAGMA temp_store = FILE")  # It may be larger than the memory.
            await self._vacuum()
            await sql.rows(f"PRAGMA temp_store = {PRAGMAS['temp_store']}")

    async def _vacuum(self) -> bool:
        try:
            await sql.rows("VACUUM")
            ((busy, *_),) = await sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        except (sqlite3.Error, OperationalError) as error:
            log.warning("The database cannot be shrunk for now: %s", error)
            return False
        return not busy

    def transaction(self) -> AbstractAsyncContextManager[TransactionalDBClient]:
        return in_transaction("default")

    async def acquire_write_lock(self, transaction: TransactionalDBClient) -> None:
        """Does nothing: there is no other node."""

    async def commit(self, transaction: TransactionalDBClient, signals: Collection[str]) -> None:
        await transaction.commit()

    async def purge_old_pages(self) -> None:
        try:
            ((busy, *_),) = await sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        except Exception as error:
            log.warning("Wiped answers stay in the database's log for now: %s", error)
        else:
            if busy:
                log.warning("Wiped answers stay in the database's log for now: something else is using it")

    def exclusively(self, name: str) -> AbstractAsyncContextManager[bool]:
        return nullcontext(False)

    async def on_one_node(self, name: str, work: Callable[[], Awaitable[None]], unfit: asyncio.Event) -> None:
        await work()

    async def has_duplicate_node(self) -> bool:
        return False

    async def renew_lease(self, seconds: float) -> bool:
        return False

    async def lapsed_nodes(self, *, besides: str) -> list[str]:
        """Every other node that is marked online. It can only be a home folder from which this file was copied."""
        return [node for (node,) in await sql.rows("SELECT id FROM node WHERE online AND id != ?", besides)]

    async def disconnect(self, process: str) -> None:
        """Does nothing: no other node has a connection."""
