"""Adjusts a restored SQLite database for what happened after its backup. It blocks."""

import logging
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from storage.backends import sqlite_file
from storage.fields import to_microseconds

log = logging.getLogger(__name__)

IDS_SKIPPED = 100_000


def adjust_restored_database(restored: Path, *, made_at: datetime, replaced: Path) -> None:
    """Mark pending deliveries as possibly sent, and skip the ids that may have been used since the backup.

    Those deliveries may have gone out since, and those ids may be on cards or name folders.
    """
    last_ids = _last_ids(replaced)
    with closing(sqlite3.connect(restored)) as database, database:
        database.execute(
            "UPDATE delivery SET in_doubt_since = COALESCE(in_doubt_since, ?), attempts = MAX(attempts, 1)"
            " WHERE state IN ('queued', 'sending') AND updates IS NULL",
            [to_microseconds(made_at)],
        )
        ours = dict(database.execute("SELECT name, seq FROM sqlite_sequence"))
        database.execute("DELETE FROM sqlite_sequence")
        for (table,) in database.execute(sqlite_file.NUMBERED_TABLES).fetchall():
            last = ours.get(table, 0)
            # A database that is behind its backup began afresh, and knows nothing of the ids in between.
            knows = last_ids is not None and last_ids.get("event", 0) >= ours.get("event", 0)
            last = max(last, (last_ids or {}).get(table, 0)) + (0 if knows else IDS_SKIPPED)
            database.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table, last])


def _last_ids(path: Path) -> dict[str, int] | None:
    try:
        with closing(sqlite_file.connect(path)) as database:
            return dict(database.execute("SELECT name, seq FROM sqlite_sequence"))
    except sqlite3.Error as error:
        log.debug("%s does not say which ids were used: %s", path, error)
        return None
