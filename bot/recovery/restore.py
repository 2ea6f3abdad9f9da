"""Replaces a home folder's database with a backup, or with none. What it replaces is set aside."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from bot.process.lock import mark_stopped, read_state
from bot.recovery.backup import FILES, FOLDERS, KEY, SQLITE_FILE, Manifest, copy_files, copy_folder
from bot.recovery.loss import NODE, location_of
from bot.recovery.records import DatabaseRecord, name_of
from core.config.loader import load_settings
from core.config.settings import Settings, secret_value
from core.errors import Refusal
from core.filesystem import draft_folder
from core.home import BACKUP_MANIFEST, Home
from core.language import LocalizedText
from storage.backends import Location, backend_for, locate, sqlite_file
from storage.backends.contract import Backend
from storage.db import schema
from storage.db.errors import damage_cause
from storage.restore import adjust_restored_database


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    set_aside: list[Path]


def restore(home: Home, backup: Path, *, now: datetime, replace: bool = False) -> Restored:
    backup = backup.expanduser().absolute()
    manifest = _read_manifest(backup)
    refuse_if_serving(home)
    location = _location_to_be(home, backup)
    database = _as_sqlite(location) if manifest.database == SQLITE_FILE else None
    try:
        refuse_if_open(database)
        differing = [home.path / name for name in FILES if _differs(home.path / name, backup / name)]
        in_the_way = [*(sqlite_file.parts_of(database) if database else ()), *differing]
        if in_the_way and not replace:
            raise Refusal(
                f"{in_the_way[0]} exists: add --replace to set it aside, or use another LARKWATCH_HOME."
            )
        home.create()
        mark_stopped(home)  # Otherwise an MCP proxy would keep starting a server on a half-restored folder.
        with ExitStack() as drafts:
            draft = (
                drafts.enter_context(_draft(backup / SQLITE_FILE, database, manifest)) if database else None
            )
            record = DatabaseRecord.load(home) or DatabaseRecord()
            record.restoring = str(backup)
            record.save(home)
            folders = set_aside(in_the_way, now)
            copy_files(backup, home.path)
            for name in FOLDERS:
                if (backup / name).is_dir():
                    copy_folder(backup / name, home.path / name)
            if draft and database:
                draft.replace(database)
        # So that a database which has yet to be loaded is not mistaken for a new one.
        record.used.add(name_of(location, home))
        record.restoring = record.damage = None
        record.save(home)
    except (OSError, sqlite3.Error) as error:
        raise Refusal(
            f"Cannot restore {backup} ({error}): check the backup, and the room in {home.path}."
        ) from error
    return Restored(manifest, folders)


def refuse_if_serving(home: Home) -> None:
    if read_state(home).locked:
        raise Refusal(f"A server is running for {home.path}: end it first, with `larkwatch stop`.")


def refuse_if_open(database: Path | None) -> None:
    """Refuses if another program has the SQLite file open.

    That may be another home folder's server, since a `database_url` in the backup's settings names the same file.
    """
    if database and database.is_file() and sqlite_file.is_open_elsewhere(database):
        raise Refusal(
            f"{database} is in use: end the program that has it open, or restore to another file by setting"
            " LARKWATCH_DATABASE_URL."
        )


def _read_manifest(backup: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((backup / BACKUP_MANIFEST).read_bytes())
    except (OSError, ValidationError):
        raise Refusal(
            f"{backup} has no readable {BACKUP_MANIFEST}: name a folder that `larkwatch backup` made."
        ) from None
    for name in filter(None, (KEY, manifest.database)):
        if not (backup / name).is_file():
            raise Refusal(f"{backup} has lost its file {name}: use another backup.")
    return manifest


def _location_to_be(home: Home, backup: Path) -> Location:
    """Where the settings will look for the database, once they are restored."""
    settings = load_settings(Home(backup) if (backup / "config.toml").is_file() else home)
    return locate(secret_value(settings.database_url), home.database)


def _as_sqlite(location: Location) -> Path:
    if not isinstance(location, Path):
        raise Refusal(
            "That is a backup of SQLite, and LARKWATCH_DATABASE_URL names PostgreSQL: restore without that"
            " setting, then run `larkwatch move-database`."
        )
    return location


@contextmanager
def _draft(copy: Path, database: Path, manifest: Manifest) -> Iterator[Path]:
    """Yields a checked and adjusted copy of the backup's database, made before anything is set aside."""
    schema.is_behind(sqlite_file.migrations_of(copy), str(copy))
    with draft_folder(database.parent, f".{database.name}.copy-") as folder:
        sqlite_file.copy_into(copy, draft := folder / database.name)
        adjust_restored_database(draft, made_at=manifest.made_at, replaced=database)
        yield draft


def _differs(ours: Path, theirs: Path) -> bool:
    return ours.is_file() and theirs.is_file() and ours.read_bytes() != theirs.read_bytes()


def set_aside(paths: list[Path], now: datetime) -> list[Path]:
    """Moves files into `replaced-<time>` folders beside them, and returns those folders.

    Each file keeps its name, so that a database stays with its write-ahead log.
    """
    name = f"replaced-{now:%Y%m%d-%H%M%S}"
    folders = sorted({path.parent / name for path in paths})
    for folder in folders:
        folder.mkdir(mode=0o700)
    for path in filter(Path.exists, paths):
        path.rename(path.parent / name / path.name)
    return folders


IS_HEALTHY = LocalizedText(
    en="{database} is sound and holds data, so nothing was changed. To start empty all the same, move it away first.",
    zh="{database} 完好且有数据，所以没有做任何改动。如果仍要从头开始，请先把它移走。",
)
HAS_DATA = LocalizedText(
    en="{database} holds data, so nothing was changed. To start empty, name a new database in LARKWATCH_DATABASE_URL.",
    zh="{database} 里有数据，所以没有做任何改动。如果要从头开始，请把 LARKWATCH_DATABASE_URL 指向一个新数据库。",
)


async def abandon_database(settings: Settings, home: Home, *, now: datetime) -> list[Path]:
    """Gives up a lost or damaged database, and returns the folders to which its files were moved. It blocks."""
    refuse_if_serving(home)
    location = location_of(settings, home)
    backend = backend_for(location, NODE)
    if await _is_worth_keeping(backend):
        why = HAS_DATA if backend.is_shared else IS_HEALTHY
        raise Refusal(why.format(database=backend.label).in_language(settings.lang))
    record, folders = DatabaseRecord.of(home, location), []
    if isinstance(location, Path):
        try:
            refuse_if_open(location)
            folders = set_aside(sqlite_file.parts_of(location), now)
        except OSError as error:
            raise Refusal(
                f"Cannot set {location} aside ({error.strerror}): move it away yourself."
            ) from error
    if record:
        DatabaseRecord(used=record.used - {name_of(location, home)}).save(home)
    return folders


async def _is_worth_keeping(backend: Backend) -> bool:
    try:
        if await backend.is_blank():
            return False
        await backend.check(thoroughly=True)
    except Refusal as refusal:
        if damage_cause(refusal):
            return False
        raise
    return True
