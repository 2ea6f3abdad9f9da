"""Tortoise's SQLite client, made to notice a database that is damaged or gone."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import aiosqlite
from tortoise.backends.base.client import TransactionContext
from tortoise.backends.sqlite.client import SqliteClient, SqliteTransactionContext, SqliteTransactionWrapper
from tortoise.connection import get_connections

from storage.db.errors import DamageState, DatabaseDamaged, damage_cause


@contextmanager
def noting_damage(damage: DamageState) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, DatabaseDamaged) as error:
        if cause := damage_cause(error):
            raise damage.note(cause) from None
        raise


class _FileConnection(sqlite3.Connection):
    """Commits only while its file is there: SQLite would go on writing a log that no later start reads."""

    def __init__(self, path: str, **options: Any) -> None:
        super().__init__(path, **options)
        self._path = Path(path)
        self._inode = self._path.stat().st_ino

    def commit(self) -> None:
        try:
            facts = self._path.stat()
        except FileNotFoundError:
            raise DatabaseDamaged("its file has been deleted") from None
        if not facts.st_size or facts.st_ino != self._inode:
            raise DatabaseDamaged("its file has been emptied or replaced")
        super().commit()


class _WatchfulClient(SqliteClient):
    damage: DamageState

    @asynccontextmanager
    async def acquire_connection(self) -> AsyncIterator[aiosqlite.Connection]:  # type: ignore[override]
        with noting_damage(self.damage):
            async with super().acquire_connection() as connection:
                yield connection


class _Transaction(_WatchfulClient, SqliteTransactionWrapper):
    async def begin(self) -> None:
        """Begin, after rolling back any open transaction. Tortoise's version would commit that one."""
        async with self.acquire_connection() as connection:
            if connection.in_transaction:  # A rollback has failed, as it may on a full disk.
                await connection.rollback()
            await connection.execute_fetchall("BEGIN")

    async def commit(self) -> None:
        with noting_damage(self.damage):
            await super().commit()

    async def rollback(self) -> None:
        with noting_damage(self.damage):
            await super().rollback()


class _TransactionContext(SqliteTransactionContext):
    async def __aenter__(self) -> Any:
        """Release the lock if BEGIN fails. Tortoise's version keeps it, and every later query waits for ever."""
        await self._trxlock.acquire()
        try:
            await self.ensure_connection()
            await self.connection.begin()
        except BaseException:
            self._trxlock.release()
            raise
        self.token = get_connections().set(self.connection_name, self.connection)
        return self.connection


class Client(_WatchfulClient):
    def __init__(self, file_path: str, damage: DamageState, **pragmas: Any) -> None:
        super().__init__(file_path, **pragmas)
        self.damage = damage

    async def create_connection(self, with_db: bool) -> None:
        if self._connection:
            return
        with noting_damage(self.damage):
            self._connection = await aiosqlite.connect(
                self.filename, isolation_level=None, factory=_FileConnection
            )
            self._connection.row_factory = sqlite3.Row
            await self._connection.executescript(
                "".join(f"PRAGMA {name} = {value};" for name, value in self.pragmas.items())
            )
        await self._post_connect()

    def _in_transaction(self) -> TransactionContext:
        transaction = _Transaction(self)
        transaction.damage = self.damage
        return _TransactionContext(transaction, self._lock)


client_class = Client
