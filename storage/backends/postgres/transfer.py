"""Copies a whole database: out with pg_dump, or into an empty one from a SQLite file of the same format."""

import os
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import asyncpg

from core.errors import Refusal
from storage.backends.postgres.backend import Postgres
from storage.backends.postgres.client import FAULTS, STORED_NUL
from storage.backends.postgres.url import connect_arguments


def dump(url: str, file: Path) -> None:
    """Run pg_dump into `file`, in the custom format, which pg_restore reads. It blocks."""
    url, password = without_password(connect_arguments(url)["dsn"])
    environment = os.environ | ({"PGPASSWORD": password} if password else {})
    file.touch(mode=0o600)
    command = ["pg_dump", "--format=custom", "--no-password", f"--file={file}", f"--dbname={url}"]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Refusal(
            f"pg_dump cannot be run ({error.strerror}): install PostgreSQL's client, as in apt install"
            " postgresql-client, or back the database up on its server and add --files-only."
        ) from error
    if done.returncode:
        raise Refusal(
            f"pg_dump failed ({' '.join(done.stderr.split())[:400]}): put that right, or back the database up on"
            " its server and add --files-only."
        )


def without_password(url: str) -> tuple[str, str]:
    """The URL without its password, and the password. Other users of the machine can read a command line."""
    parts = urlsplit(url)
    login, _, hosts = parts.netloc.rpartition("@")
    user, _, password = login.partition(":")
    options = []
    for option in filter(None, parts.query.split("&")):
        if option.startswith("password="):
            password = option.removeprefix("password=")
        else:
            options.append(option)
    bare = f"postgresql://{user}{'@' if user else ''}{hosts}{parts.path}"
    return bare + ("?" + "&".join(options) if options else ""), unquote(password)


COPY_TIMEOUT_SECONDS = 86_400
"""The limit for a copy. With None, asyncpg would use the connection's own limit, which is too short for one."""


async def load_from_sqlite(
    source: sqlite3.Connection, target: Postgres, last_check: Callable[[], None]
) -> dict[str, int]:
    """Copy all tables in one transaction, and return the row count of each.

    `last_check` may raise to have nothing committed. `source` is read on the event loop.
    """
    connection = await target.connect()
    try:
        async with connection.transaction():
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            tables = _parents_first(source)
            await _lock_if_empty(connection, tables, target.label)
            counts = {table: await _copy(source, connection, table) for table in tables}
            await _carry_ids_on(source, connection, tables)
            await connection.execute(f"ANALYZE {_quoted(tables)}", timeout=COPY_TIMEOUT_SECONDS)
            last_check()
    except (*FAULTS, asyncpg.PostgresError) as error:
        raise Refusal(
            f"The move to {target.label} failed ({error}): put that right, and run it again."
        ) from error
    finally:
        connection.terminate()
    return counts


def _parents_first(source: sqlite3.Connection) -> list[str]:
    tables = source.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        " AND name != 'tortoise_migrations' ORDER BY name"
    ).fetchall()
    parents = 'SELECT "table" FROM pragma_foreign_key_list(?)'
    graph = {table: [parent for (parent,) in source.execute(parents, [table])] for (table,) in tables}
    return list(TopologicalSorter(graph).static_order())


async def _lock_if_empty(connection: Any, tables: list[str], label: str) -> None:
    await connection.execute(f"LOCK TABLE {_quoted(tables)} IN EXCLUSIVE MODE")
    for table in tables:
        if await connection.fetchval(f'SELECT EXISTS (SELECT 1 FROM "{table}")'):
            raise Refusal(
                f"{label} is not empty (its table {table} has rows), so nothing was moved: create a new database,"
                " and move before any server starts on it."
            )


async def _copy(source: sqlite3.Connection, connection: Any, table: str) -> int:
    described = await connection.prepare(f'SELECT * FROM "{table}"')
    types = {column.name: column.type.name for column in described.get_attributes()}

    def records() -> Iterator[list[Any]]:
        for row in source.execute(f'SELECT {_quoted(list(types))} FROM "{table}"'):
            yield [_converted(value, kind) for value, kind in zip(row, types.values(), strict=True)]

    await connection.copy_records_to_table(
        table, records=records(), columns=list(types), timeout=COPY_TIMEOUT_SECONDS
    )
    count = f'SELECT COUNT(*) FROM "{table}"'
    (expected,), arrived = (
        source.execute(count).fetchone(),
        await connection.fetchval(count, timeout=COPY_TIMEOUT_SECONDS),
    )
    if arrived != expected:
        raise Refusal(
            f"{arrived} of the {expected} rows of {table} arrived, so nothing was moved: look for a trigger or a"
            " policy on that table."
        )
    return int(arrived)


async def _carry_ids_on(source: sqlite3.Connection, connection: Any, tables: list[str]) -> None:
    """Continue ids from SQLite's last used, not its highest left: a pruned id may be on a card, or name a folder."""
    last_ids = (
        "SELECT s.name, c.name, s.seq FROM sqlite_sequence AS s, pragma_table_info(s.name) AS c"
        " WHERE c.pk AND s.seq > 0"
    )
    for table, column, last in source.execute(last_ids):
        if table in tables:
            await connection.execute("SELECT setval(pg_get_serial_sequence($1, $2), $3)", table, column, last)


def _converted(value: Any, kind: str) -> Any:
    if isinstance(value, str):
        return value.replace("\0", STORED_NUL)
    return bool(value) if kind == "bool" and value is not None else value


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
