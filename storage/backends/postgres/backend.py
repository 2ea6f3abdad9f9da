"""Transactions, leases and migrations on PostgreSQL."""

import asyncio
import logging
import secrets
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from tortoise.backends.base.client import TransactionalDBClient
from tortoise.connection import get_connection
from tortoise.exceptions import DBConnectionError, OperationalError
from tortoise.transactions import in_transaction

from core.errors import Refusal
from storage.backends.contract import Query, Shrinking
from storage.backends.postgres.client import FAULTS, connect, unavailable
from storage.backends.postgres.coordinator import CHANNEL, Coordinator, notify_payload
from storage.backends.postgres.url import connect_arguments
from storage.db import schema, sql
from storage.db.errors import DamageState, LeaseLost, StorageUnavailable
from storage.db.notifier import Notifier
from storage.db.transaction import Transaction

log = logging.getLogger(__name__)

STALLED_SECONDS = 5.0
"""A node that freezes within a write holds up the others for this long."""
SESSION = {
    "idle_in_transaction_session_timeout": f"{STALLED_SECONDS}s",
    "lock_timeout": "12s",
    "default_transaction_isolation": "read committed",
    "jit": "off",
}
COMMAND_SECONDS = 30
COMMIT_CHECK_SECONDS = 60
NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
WRITE_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended('write', 0))"
CONNECTIONS = "FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user"
END_STALLED = (
    f"SELECT count(pg_terminate_backend(pid)) {CONNECTIONS} AND starts_with(application_name, 'larkwatch ')"
    " AND state = 'active' AND wait_event_type = 'Client'"
    " AND state_change < clock_timestamp() - make_interval(secs => $1)"
    " AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted)"
)
BEFORE_COMMIT = (
    "WITH mark AS (INSERT INTO fact (key, value) SELECT $4::text, $5::text"
    " WHERE pg_current_xact_id_if_assigned() IS NOT NULL ON CONFLICT (key) DO UPDATE SET value = excluded.value)"
    " SELECT $1::int IS NULL OR EXISTS (SELECT 1 FROM node WHERE epoch = $1 AND id = $2),"
    " pg_current_xact_id_if_assigned()::text,"
    f" CASE WHEN $3::text IS NOT NULL THEN pg_notify('{CHANNEL}', $3) END"
)
LAST_COMMIT = "last commit"
STATUS = "SELECT pg_xact_status($1::text::xid8)"
IS_MARKED = "SELECT EXISTS (SELECT 1 FROM fact WHERE key = $1 AND value = $2)"
RENEW = (
    f"UPDATE node SET expires_at = {NOW} + $1 FROM node AS before"
    f" WHERE node.id = $2 AND node.epoch = $3 AND before.id = $2 RETURNING before.expires_at < {NOW}"
)
SKIP_IDS = (
    "SELECT setval(oid, GREATEST(?::bigint, pg_sequence_last_value(oid))) FROM pg_class WHERE relkind = 'S'"
    " AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'node'::regclass)"
    " AND pg_has_role(relowner, 'USAGE')"
)
TABLES_AND_RIGHTS = (
    "SELECT to_regclass('tortoise_migrations')::text, has_schema_privilege(current_schema(), 'CREATE')"
)
OTHER_CONNECTIONS = f"{CONNECTIONS} AND starts_with(application_name, ?) AND application_name != ?"


class Postgres:
    is_shared = True
    now = NOW
    bytes_in = "pg_column_size({})"
    _link: Coordinator

    def __init__(self, url: str, node: str) -> None:
        self._node = node
        self.damage = DamageState()
        self.process = _application(node) + secrets.token_hex(4)
        self.epoch: int | None = None
        self._marks_in_use: set[str] = set()
        try:
            parts, self._arguments = urlsplit(url), connect_arguments(url)
        except ValueError:
            raise Refusal(_UNREADABLE_URL) from None
        if "@" in parts.path + parts.fragment:
            raise Refusal(_UNREADABLE_URL)
        self.label = f"postgres://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def problem(self) -> str | None:
        return None if self._link.is_open else f"{self.label} cannot be reached: check the database server."

    def connections(self) -> dict[str, Any]:
        def pool(size: int, **session: str) -> dict[str, Any]:
            credentials = self._settings(**session) | {"minsize": 0, "maxsize": size, "damage": self.damage}
            return {"engine": "storage.backends.postgres.client", "credentials": credentials}

        return {"default": pool(8), "reports": pool(2, default_transaction_read_only="on")}

    async def connect(self) -> Any:
        """A connection outside the pools. Raises `Refusal`."""
        try:
            return await connect(**self._settings())
        except ssl.SSLCertVerificationError as error:
            raise StorageUnavailable(
                f"The certificate of {self.label} is not trusted ({error.verify_message}):"
                " give its authority's file as sslrootcert in LARKWATCH_DATABASE_URL."
            ) from error
        except asyncpg.ClientConfigurationError as error:
            raise Refusal(f"LARKWATCH_DATABASE_URL cannot be used: {str(error).splitlines()[0]}") from None
        except ValueError:
            raise Refusal(_UNREADABLE_URL) from None  # Its text may hold a part of the password.
        except (*FAULTS, asyncpg.PostgresError) as error:
            raise StorageUnavailable(
                f"Cannot connect to {self.label} ({str(error) or 'no answer'}):"
                " check the server and LARKWATCH_DATABASE_URL."
            ) from error

    def _settings(self, **session: str) -> dict[str, Any]:
        return self._arguments | {
            "command_timeout": COMMAND_SECONDS,
            "server_settings": {"application_name": self.process},
            "session": SESSION | session,
        }

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        connection = await self.connect()
        try:
            yield connection
        finally:
            connection.terminate()

    async def _refuse_transaction_pooling(self, one: Any) -> None:
        """A pooler that lends a server for one transaction would silently lose our locks and notifications."""
        async with self._connected() as other:
            try:
                # Each statement is a transaction. Such a pooler gives the same server to all, or the next in turn.
                probe = secrets.token_hex(8)
                await one.execute(f"SET larkwatch.probe = '{probe}'")
                is_set = f"SELECT 1 WHERE current_setting('larkwatch.probe', true) = '{probe}'"
                seen = [await connection.execute(is_set) for connection in (one, other)]
            except FAULTS as error:
                raise unavailable(error) from error
        if seen != ["SELECT 1", "SELECT 0"]:
            raise Refusal(
                f"{self.label} is a pooler in transaction mode: connect directly, or through one in session mode."
            )

    @asynccontextmanager
    async def running(self, notifier: Notifier) -> AsyncIterator[None]:
        async with self._connected() as first:
            await self._refuse_transaction_pooling(first)
            self._link = link = Coordinator(self._node, self.connect, notifier)
            await link.open(first)
            keeping = asyncio.create_task(link.keep_open(), name="link to PostgreSQL")
            try:
                await self._migrate()
                yield
            finally:
                keeping.cancel()
                link.close()

    async def _migrate(self) -> None:
        async def is_behind() -> bool:
            ((table,),) = await sql.rows("SELECT to_regclass('tortoise_migrations')::text")
            return schema.is_behind(await schema.applied_migrations() if table else set(), self.label)

        try:
            async with self._link.exclusively("migrate"):
                if await is_behind():
                    from tortoise.migrations.schema_editor.base_postgres import BasePostgresSchemaEditor

                    editor = BasePostgresSchemaEditor(get_connection("default"), atomic=False)
                    await schema.apply_migrations(
                        editor, first="SET LOCAL idle_in_transaction_session_timeout = 0"
                    )
        except (OperationalError, DBConnectionError) as error:
            raise Refusal(
                f"Cannot make larkwatch's tables in {self.label} ({error}): give it an empty database of its own."
            ) from error

    async def inspect(self) -> set[str]:
        async with self._connected() as connection:
            await self._refuse_transaction_pooling(connection)
            ((has_tables, may_create),) = await self._read(connection, TABLES_AND_RIGHTS)
            if has_tables:
                return {
                    name for (name,) in await self._read(connection, "SELECT name FROM tortoise_migrations")
                }
        if not may_create:
            raise Refusal(f"This user may not make tables in {self.label}: make it the database's owner.")
        return set()

    async def is_blank(self) -> bool:
        return not (await self._look("SELECT to_regclass('node')::text") and await self._look(schema.IS_USED))

    async def check(self, *, thoroughly: bool = False) -> None:
        """Does nothing: checking for damage is left to the server's own tools, such as pg_amcheck."""

    async def skip_ids(self, tx: Transaction, last: int) -> None:
        await tx.rows(SKIP_IDS, last)

    async def fact(self, key: str) -> str | None:
        value: str | None = await self._look("SELECT value FROM fact WHERE key = $1", key)
        return value

    async def _look(self, query: str, *values: object) -> Any:
        rows = await self.peek(query, *values)
        return rows[0][0] if rows else None

    async def peek(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        async with self._connected() as connection:
            return await self._read(connection, query, *values)

    async def _read(self, connection: Any, query: str, *values: object) -> list[tuple[Any, ...]]:
        try:
            return [tuple(row) for row in await connection.fetch(query, *values)]
        except (*FAULTS, asyncpg.PostgresError) as error:
            raise Refusal(f"Cannot read {self.label} ({error}): check this user's rights to it.") from error

    @asynccontextmanager
    async def scratch_session(self) -> AsyncIterator[tuple[Query, str]]:
        connection = await self.connect()

        async def run(query: str, /, *values: object) -> Sequence[Any]:
            try:
                return list(await connection.fetch(sql.in_postgres_dialect(query), *values))
            except FAULTS as error:
                raise unavailable(error) from error
            except asyncpg.InsufficientPrivilegeError as error:
                raise Refusal(
                    f"Cannot read {self.label} ({error}): grant this user TEMPORARY on it."
                ) from error

        try:
            ((name,),) = await run("SELECT quote_ident(current_schema())")
            yield run, name
        finally:
            connection.terminate()

    async def size(self) -> int:
        ((size,),) = await sql.report("SELECT pg_database_size(current_database())")
        return int(size)

    async def shrink(self) -> Shrinking:
        """Never shrinks: that takes VACUUM FULL, which would lock every node out."""
        return "never"

    def transaction(self) -> AbstractAsyncContextManager[TransactionalDBClient]:
        return in_transaction("default")

    async def acquire_write_lock(self, transaction: TransactionalDBClient) -> None:
        watching = asyncio.create_task(self._end_stalled_writers())
        try:
            await transaction.execute_query(WRITE_LOCK)
        finally:
            watching.cancel()

    async def _end_stalled_writers(self) -> None:
        """While we wait for the write lock, disconnect any writer that froze in the middle of a statement.

        Such a writer, as between preparing and running a statement, is not idle. So no timeout of the server's
        ends it, and taking over from it would need the lock that it holds.
        """
        while True:
            await asyncio.sleep(STALLED_SECONDS / 5)
            await asyncio.shield(self._end_stalled())

    async def _end_stalled(self) -> None:
        with suppress(StorageUnavailable):  # Then the write that waits fails too, and says so.
            if await self._link.value(END_STALLED, STALLED_SECONDS):
                log.warning("Another node had stalled within a write, which has been rolled back")

    async def commit(self, transaction: TransactionalDBClient, signals: Collection[str]) -> None:
        said = notify_payload(self._node, signals) if signals else None
        with self._new_mark() as mark:
            _, ((holds_lease, changes, _),) = await transaction.execute_query(
                BEFORE_COMMIT, [self.epoch, self._node, said, *mark]
            )
            if not holds_lease:
                raise LeaseLost
            try:
                await transaction.commit()
            except FAULTS as error:
                if not (changes and await self._did_commit(changes, mark)):
                    raise unavailable(error) from error

    @contextmanager
    def _new_mark(self) -> Iterator[tuple[str, str]]:
        """A row for `fact` that identifies a commit. Its key is reused once the outcome is known."""
        keys = (f"{LAST_COMMIT} {number} of {self._node}" for number in count())
        key = next(key for key in keys if key not in self._marks_in_use)
        self._marks_in_use.add(key)
        try:
            yield key, secrets.token_hex(8)
        finally:
            self._marks_in_use.remove(key)

    async def _did_commit(self, transaction_id: str, mark: tuple[str, str]) -> bool:
        """Find out whether a commit took effect after its connection broke. Assuming not could do its work twice.

        The id tells only whether it is over: after a crash or a failover, another transaction may get the same one.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(COMMIT_CHECK_SECONDS):
                while True:
                    try:
                        if await self._link.value(STATUS, transaction_id) != "in progress":
                            return bool(await self._link.value(IS_MARKED, *mark))
                    except StorageUnavailable as error:
                        log.debug("The last commit is still in doubt: %s", error)
                    except asyncpg.InvalidParameterValueError:  # It never reached the server's log.
                        return False
                    await asyncio.sleep(0.2)
        log.error("Whether the last commit took effect is unknown, and it is taken to have failed")
        return False

    async def purge_old_pages(self) -> None:
        """Does nothing: PostgreSQL keeps old rows until a vacuum, and its log for as long as its operator says."""

    def exclusively(self, name: str) -> AbstractAsyncContextManager[bool]:
        return self._link.exclusively(name)

    async def on_one_node(self, name: str, work: Callable[[], Awaitable[None]], unfit: asyncio.Event) -> None:
        await self._link.on_one_node(name, work, unfit)

    async def has_duplicate_node(self) -> bool:
        """Only a renewed lease proves that a duplicate is alive: a machine that lost power leaves connections open."""
        first, others = None, (_application(self._node), self.process)
        while found := await sql.rows(
            f"SELECT expires_at, expires_at < {NOW} FROM node"
            f" WHERE id = ? AND online AND EXISTS (SELECT 1 {OTHER_CONNECTIONS})",
            *(self._node, *others),
        ):
            ((expires_at, has_lapsed),) = found
            if has_lapsed:
                await sql.rows(f"SELECT pg_terminate_backend(pid) {OTHER_CONNECTIONS}", *others)
                break
            if expires_at > (first := first or expires_at):
                return True
            await sql.rows("SELECT pg_sleep(0.1)")
        return False

    async def renew_lease(self, seconds: float) -> bool:
        had_lapsed = await self._link.value(RENEW, int(seconds * 1e6), self._node, self.epoch)
        if had_lapsed is None:
            raise LeaseLost
        return bool(had_lapsed)

    async def lapsed_nodes(self, *, besides: str) -> list[str]:
        # A row that is locked is being renewed at this moment.
        query = f"SELECT id FROM node WHERE online AND id != ? AND expires_at < {NOW} FOR UPDATE SKIP LOCKED"
        return [node for (node,) in await sql.rows(query, besides)]

    async def disconnect(self, process: str) -> None:
        await sql.rows(f"SELECT pg_terminate_backend(pid) {CONNECTIONS} AND application_name = ?", process)


def _application(node: str) -> str:
    return f"larkwatch {node} "


_UNREADABLE_URL = (
    "LARKWATCH_DATABASE_URL cannot be read: write postgres://user:password@host:port/database,"
    " with any @ / ? # or % in the password percent-encoded."
)
