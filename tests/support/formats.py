"""The populated database of each format, kept as SQL. That of a released format is never made again."""

import sqlite3
from contextlib import closing
from pathlib import Path

from core.home import write_private
from storage.db.schema import format_of, known_migrations
from storage.move import move

FOLDER = Path(__file__).parents[1] / "fixtures" / "databases"
EVERY = [FOLDER / f"format-{number}.sql" for number in range(1, format_of(known_migrations()) + 1)]
CURRENT = EVERY[-1]
KEY, NODE_ID = "the-key-of-the-populated-databases", "populated"


def unpack(dump, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(dump.read_text(encoding="utf-8"))
    return path


def counts_in(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
            " AND name NOT IN ('sqlite_sequence', 'tortoise_migrations')"
        ).fetchall()
        return {name: database.execute(f'SELECT COUNT(*) FROM "{name}"').fetchone()[0] for (name,) in tables}


async def install(dump, home, store):
    """As the home folder's database, of whichever kind. Returns the rows of each table."""
    write_private(home.path / "key", KEY)
    write_private(home.path / "node-id", NODE_ID)
    home.database.unlink(missing_ok=True)
    counts = counts_in(unpack(dump, home.database))
    if store.url:
        await move(home.database, store.url, scratch=home.path, check_unused=lambda: None)
    return counts
