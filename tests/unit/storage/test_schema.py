"""Opening a database: new, current, newer, half made, or not one at all."""

import hashlib
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from tortoise.context import TortoiseContext

from core.errors import Refusal
from storage import migrations
from storage.backends.sqlite import Sqlite
from storage.db.database import Database
from storage.db.schema import APPS, format_of, known_migrations
from storage.models import Fact

pytestmark = pytest.mark.sqlite_only

KILLED_AT_A_STATEMENT = """
import asyncio, os, signal, sqlite3, sys
from pathlib import Path
from core.clock import Clock
from storage.db.database import Database

def connect(*args, real=sqlite3.connect, **options):
    connection = real(*args, **options)
    connection.set_trace_callback(lambda query: sys.argv[2] in query and os.kill(os.getpid(), signal.SIGKILL))
    return connection

async def main():
    async with Database.open(Path(sys.argv[1]), clock=Clock(), node="killed"):
        pass

sqlite3.connect = connect
asyncio.run(main())
"""
THROW_AWAY = """
from tortoise import fields, migrations

class Migration(migrations.Migration):
    dependencies = [("models", "{last}")]
    operations = [migrations.AddField(model_name="Fact", name="extra", field=fields.TextField(null=True))]
"""


def run(path, query):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query).fetchall()


def structure(path):
    """Columns, indexes and foreign keys, whatever their order. A key may be any kind of integer."""
    tables = "FROM sqlite_master AS t, {} WHERE t.type = 'table' AND t.name != 'tortoise_migrations'"
    queries = (
        "SELECT t.name, c.name, IIF(c.pk AND c.type LIKE '%INT%', 0, c.type), c.\"notnull\", c.dflt_value, c.pk "
        + tables.format("pragma_table_info(t.name) AS c"),
        'SELECT t.name, i."unique", (SELECT group_concat(name) FROM pragma_index_info(i.name)) '
        + tables.format("pragma_index_list(t.name) AS i")
        + " AND i.origin != 'pk'",
        'SELECT t.name, k."from", k."table", k.on_delete '
        + tables.format("pragma_foreign_key_list(t.name) AS k"),
    )
    return {row for query in queries for row in run(path, query)}


async def test_the_migrations_make_the_tables_that_the_models_describe(current, path, tmp_path):
    async with TortoiseContext() as context:
        await context.init({"connections": Sqlite(tmp_path / "models.db").connections(), "apps": APPS})
        await context.generate_schemas()
    assert ("event", 1, "key") in structure(path)
    assert structure(path) == structure(tmp_path / "models.db")


async def test_a_database_from_a_newer_version_is_refused_untouched(current, path, clock):
    run(path, "UPDATE tortoise_migrations SET name = '9999_from_the_future' WHERE id = 1")
    before = path.read_bytes()
    with pytest.raises(Refusal, match="upgrade larkwatch"):
        async with Database.open(path, clock=clock, node="a"):
            pass
    assert path.read_bytes() == before


@pytest.mark.parametrize("statement", ['CREATE TABLE "mail"', 'INSERT INTO "tortoise_migrations"'])
@pytest.mark.heavy
async def test_a_kill_during_the_first_migration_is_survived(path, clock, statement):
    command = [sys.executable, "-c", KILLED_AT_A_STATEMENT, path, statement]
    assert subprocess.run(command, timeout=60).returncode == -signal.SIGKILL  # noqa: ASYNC221
    async with Database.open(path, clock=clock, node="a") as database:
        await database.write(lambda tx: tx.create(Fact, key="works", value="yes"))
    assert run(path, "SELECT value FROM fact") == [("yes",)]


async def test_a_file_that_is_no_database_is_named(path, clock):
    path.write_text("notes that someone kept here " * 20)
    with pytest.raises(Refusal, match=f"Cannot open the database {path}"):
        async with Database.open(path, clock=clock, node="a"):
            pass


async def test_a_newer_database_is_untouched_whatever_its_journal(current, path, tmp_path, clock):
    crashed = tmp_path / "crashed.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as newer:
        newer.execute("UPDATE tortoise_migrations SET name = '9999_from_the_future' WHERE id = 1")
        for part in ("", "-wal"):  # Only the log knows that it is newer.
            shutil.copy(f"{path}{part}", f"{crashed}{part}")
        newer.execute("PRAGMA journal_mode = DELETE")
    files = [path, crashed, tmp_path / "crashed.db-wal"]
    before = [file.read_bytes() for file in files]
    for database in (path, crashed):
        with pytest.raises(Refusal, match="upgrade larkwatch"):
            async with Database.open(database, clock=clock, node="a"):
                pass
    assert [file.read_bytes() for file in files] == before


@pytest.fixture
async def older(current, path, tmp_path, clock, monkeypatch):
    """A database with one fact, and then a larkwatch that has one more migration."""
    async with Database.open(path, clock=clock, node="a") as database:
        await database.write(lambda tx: tx.create(Fact, key="kept", value="yes"))
    folder = shutil.copytree(migrations.__path__[0], tmp_path / "later_migrations")
    (folder / "9000_throw_away.py").write_text(THROW_AWAY.format(last=max(known_migrations())))
    copy = path.with_name(f"larkwatch.db.format-{format_of(known_migrations())}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(migrations, "__path__", [str(folder)])
    monkeypatch.setitem(APPS["models"], "migrations", folder.name)
    yield copy
    for name in [name for name in sys.modules if name.startswith(folder.name)]:
        del sys.modules[name]


async def test_an_older_database_is_copied_before_it_is_migrated(older, path, clock):
    before = structure(path)
    async with Database.open(path, clock=clock, node="a"):
        pass
    assert run(path, "SELECT key, extra FROM fact") == [("kept", None)]
    assert (structure(older), run(older, "SELECT * FROM fact")) == (before, [("kept", "yes")])
    assert older.stat().st_mode & 0o777 == 0o600

    older.unlink()
    async with Database.open(path, clock=clock, node="a"):
        assert not older.exists()


async def test_a_database_that_cannot_be_copied_is_not_migrated(older, path, clock):
    before = structure(path)
    older.mkdir()
    with pytest.raises(Refusal, match="Cannot copy the database"):
        async with Database.open(path, clock=clock, node="a"):
            pass
    assert structure(path) == before


@pytest.mark.parametrize(
    ("released", "digest"),
    [
        ("storage/migrations/0001_initial.py", "cb529da4ecf804a5"),
        ("tests/fixtures/databases/format-1.sql", "2f7eceb19882aa72"),
    ],
)
def test_a_released_migration_and_its_fixture_never_change(released, digest):
    assert hashlib.sha256((Path(__file__).parents[3] / released).read_bytes()).hexdigest().startswith(digest)
