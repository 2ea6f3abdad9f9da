"""Makes a backup folder, whether or not a server is running."""

import os
import shutil
import sqlite3
from datetime import datetime
from importlib import metadata
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from bot.recovery.records import remember_backup
from core import secret_store
from core.config.settings import Settings, secret_value
from core.errors import Refusal
from core.filesystem import draft_folder
from core.home import BACKUP_DRAFT_PREFIX, BACKUP_MANIFEST, Home, write_private
from sessions.hosted.checkout_record import RECORD_NAME
from storage.backends import Location, backend_for, locate, sqlite_file

SQLITE_FILE = "larkwatch.db"
POSTGRES_DUMP = "postgres.dump"
KEY = "key"
FILES = ("config.toml", KEY, "token", "agent-token", "node-id", secret_store.FILE_NAME)
FOLDERS = ("outbox", "sessions")


class Manifest(BaseModel, frozen=True):
    made_at: AwareDatetime
    larkwatch: str
    database: str | None
    """The name of the database's file in the backup. None if the database was left out."""


def copy_files(source: Path, destination: Path) -> None:
    """Copies the settings and secret files. If a destination file is a symlink, its target is written."""
    for name in FILES:
        if (source / name).is_file():
            (destination / name).touch(mode=0o600)
            shutil.copyfile(source / name, destination / name)
            _flush_file(destination / name)


def flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            _flush_file(path)


def _flush_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def copy_folder(source: Path, destination: Path) -> None:
    """Copies a folder into `destination`, which may exist. Links stay links, and files removed meanwhile are skipped.

    A restricted agent's HOME is skipped too, since there it could put links, keys, or folders too deep to copy.
    So are snapshots, which are copies of a workspace, and a checkout's record, which once restored could call
    a checkout with work in it half made.
    """
    destination.mkdir(mode=0o700, exist_ok=True)
    for entry in list(source.iterdir()):
        if any(entry.match(f"sessions/*/{name}") for name in ("private", "snapshots", RECORD_NAME)):
            continue
        copy = destination / entry.name
        try:
            if copy.is_symlink():
                copy.unlink()
            if entry.is_symlink() or entry.is_file():
                shutil.copy2(entry, copy, follow_symlinks=False)
            elif entry.is_dir():
                copy_folder(entry, copy)
        except FileNotFoundError:
            if entry.exists():
                raise


def back_up(
    home: Home, settings: Settings, named: Path | None, *, now: datetime, files_only: bool = False
) -> Path:
    """Makes a backup folder in `named`, or in backups/, and returns it. It appears whole or not at all.

    Its name holds the time.
    """
    location = locate(secret_value(settings.database_url), home.database)
    if isinstance(location, Path) and not location.is_file():
        raise Refusal(f"There is no database at {location} to back up: check LARKWATCH_HOME.")
    if not (key := _key(home, settings)):
        raise Refusal(f"There is no encryption key in {home.path} to back up: check LARKWATCH_HOME.")
    stamp = f"larkwatch-{now.astimezone(settings.zone):%Y%m%d-%H%M%S}"
    destination = (named or home.backups).expanduser().absolute() / stamp
    if destination.exists():
        raise Refusal(f"{destination} already exists: try again in a second.")
    if any(destination.resolve().is_relative_to((home.path / name).resolve()) for name in FOLDERS):
        raise Refusal(f"{destination} is inside what is backed up: name a folder elsewhere.")
    if expert := _expert_that_reads(destination, home, settings):
        raise Refusal(
            f"The expert {expert} can read {destination}, and a backup holds every secret: name a folder elsewhere."
        )
    try:
        for folder in destination.resolve().parents:
            if (folder / BACKUP_MANIFEST).is_file() and (folder / KEY).is_file():
                raise Refusal(f"{folder} is itself a backup: name a folder outside it.")
        destination.parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(destination.parent, BACKUP_DRAFT_PREFIX) as draft:
            # The outbox's files are copied before and after the database, so that each one that it names is included.
            _copy_folders(home, draft, FOLDERS)
            database = None if files_only else _copy_database(location, draft)
            _copy_folders(home, draft, ("outbox",))
            flush(draft)
            # The secrets come after all that is slow, so that a power cut is unlikely to leave them in a draft.
            copy_files(home.path, draft)
            write_private(draft / KEY, f"{key}\n")
            manifest = Manifest(made_at=now, larkwatch=metadata.version("larkwatch"), database=database)
            write_private(draft / BACKUP_MANIFEST, manifest.model_dump_json(indent=2) + "\n")
            draft.rename(destination)
    except (OSError, sqlite3.Error) as error:
        raise Refusal(
            f"No backup was made in {destination} ({error}): check the room and the rights there, and the"
            " database with `larkwatch doctor`."
        ) from error
    remember_backup(home, destination)
    return destination


def _expert_that_reads(destination: Path, home: Home, settings: Settings) -> str | None:
    """The name of an expert that can read `destination`, if there is one.

    Access to the user's whole home directory does not count, since that holds more than any backup does.
    """
    real, users_home = destination.resolve(), Path.home().resolve()
    if real.is_relative_to(home.backups.resolve()):  # Confinement hides that.
        return None
    for name, expert in settings.experts.items():
        for named in filter(None, (expert.folder, *expert.read_paths, *expert.write_paths)):
            folder = home.folder(named).resolve()
            if real.is_relative_to(folder) and not users_home.is_relative_to(folder):
                return name
    return None


def _key(home: Home, settings: Settings) -> str | None:
    if settings.storage_key:
        return secret_value(settings.storage_key)
    return home.encryption_key() if (home.path / KEY).is_file() else None


def _copy_database(location: Location, folder: Path) -> str:
    if isinstance(location, Path):
        sqlite_file.copy_into(location, folder / SQLITE_FILE)
        return SQLITE_FILE
    backend_for(location, "backup")  # It refuses a URL that cannot be read, without showing it.
    from storage.backends.postgres.transfer import dump

    dump(location, folder / POSTGRES_DUMP)
    return POSTGRES_DUMP


def _copy_folders(home: Home, draft: Path, folders: tuple[str, ...]) -> None:
    for name in folders:
        if (home.path / name).is_dir():
            copy_folder(home.path / name, draft / name)
