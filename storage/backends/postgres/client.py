"""Tortoise's asyncpg client, made to behave as its SQLite one does, and to outlast a restart of the server."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import asyncpg
from tortoise.backends.asyncpg.client import AsyncpgDBClient, TransactionWrapper
from tortoise.backends.base.client import TransactionalDBClient, TransactionContext, TransactionContextPooled

from storage.db.errors import DamageState, StorageUnavailable

FAULTS = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.LockNotAvailableError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.PostgresSystemError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)
STORED_NUL = "\ufdd0"
"""Stored in place of NUL, which logs and tool output hold and PostgreSQL's text cannot. A Unicode noncharacter."""
CANCEL_GRACE_SECONDS = 1
CHANGES = ("INSERT", "UPDATE", "DELETE")


def unavailable(error: BaseException) -> StorageUnavailable:
    return StorageUnavailable(f"PostgreSQL is unavailable: {str(error) or type(error).__name__}")


class _ResilientClient(AsyncpgDBClient):
    damage: DamageState

    async def _translate_exceptions(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super()._translate_exceptions(func, *args, **kwargs)
        except FAULTS as error:
            raise unavailable(error) from error
        except (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError) as error:
            raise self.damage.note(error.message) from None

    async def execute_query(self, query: str, values: Sequence[Any] | None = None) -> Any:
        """Returns the row count and the rows. Tortoise's version drops RETURNING's rows, and counts no inserted row."""

        async def run(_: object) -> tuple[int, Sequence[Any]]:
            async with self.acquire_connection() as connection:
                if query.startswith(CHANGES) and " RETURNING " not in query:
                    return int((await connection.execute(query, *values or ())).split()[-1]), []
                found = await connection.fetch(query, *values or ())
                return len(found), found

        return await self._translate_exceptions(run)


class _Transaction(_ResilientClient, TransactionWrapper):
    async def commit(self) -> None:
        try:
            await super().commit()
        except FAULTS:
            self._finalized = True  # Tortoise would try again, on a connection that is gone.
            raise


class _TransactionContext(TransactionContextPooled):
    async def __aenter__(self) -> TransactionalDBClient:
        try:
            return await super().__aenter__()
        except BaseException as error:
            if hasattr(self, "token"):  # Tortoise would leave the task bound to a dead connection.
                await self.__aexit__(type(error), error, None)
            raise

    async def __aexit__(self, exc_type: Any, exc_val: Any, exc_tb: Any) -> None:
        try:
            await super().__aexit__(exc_type, exc_val, exc_tb)
        except FAULTS:
            # A connection that is gone has rolled back, and the first error says more than this one.
            if not exc_type:
                raise


class Client(_ResilientClient):
    def __init__(self, damage: DamageState, **settings: Any) -> None:
        super().__init__(**settings)
        self.damage = damage

    async def create_pool(self, **settings: Any) -> Any:
        for part in ("host", "port", "user", "password", "database"):
            del settings[part]  # The URL has them, with its options such as sslmode.
        return await asyncpg.create_pool(**settings, connect=connect, init=_prepare, reset=_leave_as_it_is)

    def _in_transaction(self) -> TransactionContext:
        transaction = _Transaction(self)
        transaction.damage = self.damage
        return _TransactionContext(transaction, self._pool_init_lock)


async def connect(*arguments: Any, **settings: Any) -> Any:
    """Connects, and then applies `session`: PgBouncer refuses or drops such settings as start-up parameters."""
    session = settings.pop("session")
    connection = await _open(*arguments, **settings)
    try:
        await connection.execute("; ".join(f"SET {name} = '{value}'" for name, value in session.items()))
    except BaseException:
        connection.terminate()
        raise
    return connection


async def _open(*arguments: Any, **settings: Any) -> Any:
    """If cancelled, it lets asyncpg finish first, which logs an error when cancelled as its socket opens."""
    connecting = asyncio.create_task(asyncpg.connect(*arguments, **settings))
    try:
        return await asyncio.shield(connecting)
    except asyncio.CancelledError:
        with suppress(*FAULTS, asyncpg.PostgresError):  # Nobody wants the connection any more.
            (await asyncio.wait_for(connecting, CANCEL_GRACE_SECONDS)).terminate()
        raise


async def _prepare(connection: Any) -> None:
    for name in ("text", "varchar"):
        await connection.set_type_codec(
            name,
            schema="pg_catalog",
            encoder=lambda text: text.replace("\0", STORED_NUL),
            decoder=lambda text: text.replace(STORED_NUL, "\0"),
        )


async def _leave_as_it_is(connection: Any) -> None:
    """Does nothing: pooled connections keep no state, so asyncpg's round trip to clear it is saved."""


client_class = Client
