"""Brings a database up to this version's tables.

Migrations only ever add. On SQLite, Tortoise's `AlterField` rebuilds the table and loses rows and indexes.
"""

import pkgutil
from typing import Any

from tortoise.connection import get_connection
from tortoise.transactions import in_transaction

from core.errors import Refusal
from storage import migrations
from storage.db import sql

APPS: dict[str, dict[str, Any]] = {
    "models": {
        "models": ["storage.models"],
        "migrations": "storage.migrations",
        "default_connection": "default",
    }
}
IS_USED = (
    "SELECT EXISTS (SELECT 1 FROM node) OR EXISTS (SELECT 1 FROM event) OR EXISTS (SELECT 1 FROM schedule)"
)
"""SQL for whether the database has been used. A server's start leaves a row in `node`."""
FOR_MAKEMIGRATIONS = {"connections": {"default": "sqlite://:memory:"}, "apps": APPS}


def known_migrations() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(migrations.__path__)}


def format_of(applied: set[str]) -> int:
    """A format's version is the number of its last migration."""
    return int(max(applied).partition("_")[0])


def is_behind(applied: set[str], database: str) -> bool:
    if applied - known_migrations():
        raise Refusal(f"{database} was written by a newer larkwatch: upgrade larkwatch to open it.")
    return applied != known_migrations()


async def applied_migrations() -> set[str]:
    return {name for (name,) in await sql.rows("SELECT name FROM tortoise_migrations")}


async def apply_migrations(editor: Any, *, first: str | None = None) -> None:
    """Apply all missing migrations, or none. `editor` is Tortoise's schema editor, and `first` is SQL to run first."""
    from tortoise.migrations.executor import MigrationExecutor
    from tortoise.migrations.recorder import MigrationRecorder

    class Recorder(MigrationRecorder):
        async def ensure_schema(self, schema_editor: Any) -> None:
            """Does nothing. It is done beforehand, since inside a transaction it would commit that."""

    await MigrationRecorder(get_connection("default")).ensure_schema(editor)
    # Tortoise records a migration after committing it, so a kill in between would leave it unrepeatable.
    async with in_transaction("default") as transaction:
        if first:
            await transaction.execute_query(first)
        executor = MigrationExecutor(transaction, APPS)
        executor.recorder = Recorder(transaction)
        await executor.migrate()
