"""Moves a SQLite store into an empty PostgreSQL database. The file is only read."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from core.clock import Clock
from core.errors import Refusal
from core.filesystem import draft_folder
from storage.backends import backend_for, sqlite_file
from storage.db import schema
from storage.db.database import Database

MOVER = "move"


async def move(path: Path, url: str, *, scratch: Path, check_unused: Callable[[], None]) -> dict[str, int]:
    """Copy the SQLite file into PostgreSQL, and return the row count of each table.

    `check_unused` raises if a server has the file open, since its later work would not be moved.
    """
    source, target = backend_for(path, MOVER), backend_for(url, MOVER)
    from storage.backends.postgres import Postgres
    from storage.backends.postgres.transfer import load_from_sqlite

    assert isinstance(target, Postgres)
    check_unused()
    if not (await asyncio.to_thread(path.is_file) and (applied := await source.inspect())):
        raise Refusal(f"{path} is not a larkwatch database: name the SQLite file with --from.")
    schema.is_behind(applied, source.label)
    await _bring_up_to_date(url)
    as_copied = _written(path)

    def check_unchanged() -> None:
        check_unused()
        if _written(path) != as_copied:
            raise Refusal(
                f"{path} changed meanwhile, so nothing was moved: stop what uses it, and try again."
            )

    with draft_folder(scratch, ".move-") as folder:
        copy = folder / path.name
        try:
            await asyncio.to_thread(sqlite_file.copy_into, path, copy)
        except (sqlite3.Error, OSError) as error:
            raise Refusal(
                f"Cannot copy {path} to work on ({error}): check the file, and make room."
            ) from error
        await _bring_up_to_date(copy)
        with closing(sqlite_file.connect(copy)) as rows:
            return await load_from_sqlite(rows, target, check_unchanged)


async def _bring_up_to_date(location: Path | str) -> None:
    async with Database.open(location, clock=Clock(), node=MOVER):
        pass


def _written(path: Path) -> list[int]:
    files = (path, Path(f"{path.resolve()}-wal"))
    return [file.stat().st_mtime_ns for file in files if file.exists()]
