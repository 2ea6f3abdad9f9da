"""The files in which a home folder records its databases and its latest backup. Every function here blocks."""

import logging
import secrets
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from bot.process.logs import log_files
from core.errors import Refusal
from core.home import BACKUP_MANIFEST, Home, write_private
from core.language import LocalizedText
from storage.backends import Location, backend_for

log = logging.getLogger(__name__)

DATABASES_FILE = "databases.json"
LOGGED_AT_EACH_START = b"Listening on http"


class FoundDamage(BaseModel):
    database: str
    uuid: str = Field(default_factory=lambda: secrets.token_hex(16))
    """The idempotency key of the message to the owner, so that it arrives only once."""
    owner_was_told: bool = False


class DatabaseRecord(BaseModel):
    used: set[str] = set()
    """The names of the databases on which a server of this home folder has run."""
    restoring: str | None = None
    """The path of the backup that is being restored. It is cleared when the restore is complete."""
    damage: FoundDamage | None = None

    @classmethod
    def load(cls, home: Home) -> Self | None:
        try:
            return cls.model_validate_json((home.path / DATABASES_FILE).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValidationError) as error:
            log.warning(
                "Cannot read %s, so it is made again (%s)", home.path / DATABASES_FILE, type(error).__name__
            )
            return None

    @classmethod
    def of(cls, home: Home, location: Location) -> Self | None:
        """The home folder's record, or None if no server has run here.

        Without the file it is inferred from the log, which shows that a server has run, but not on which database.
        """
        if (record := cls.load(home)) or not _log_shows_a_start(home):
            return record
        is_likely = location == home.database or (isinstance(location, Path) and location.exists())
        return cls(used={name_of(location, home)} if is_likely else set())

    def save(self, home: Home) -> None:
        try:
            write_private(home.path / DATABASES_FILE, self.model_dump_json(exclude_none=True) + "\n")
        except OSError as error:
            raise Refusal(
                f"Cannot write in {home.path} ({error.strerror}): check the folder and its disk."
            ) from error


def name_of(location: Location, home: Home) -> str:
    """The database's name in the record. It holds no password, and stays the same if the home folder is moved."""
    if isinstance(location, Path):
        return str(location.relative_to(home.path) if location.is_relative_to(home.path) else location)
    return backend_for(location, "record").label


def _log_shows_a_start(home: Home) -> bool:
    return any(file.is_file() and LOGGED_AT_EACH_START in file.read_bytes() for file in log_files(home))


LAST_BACKUP_FILE = "last-backup"

RESTORE_IT = LocalizedText(
    en="Restore the latest backup with `larkwatch restore --replace {backup}`.",
    zh="请用 `larkwatch restore --replace {backup}` 恢复最近的备份。",
)
FIND_ONE = LocalizedText(
    en="There is no backup in {folder}: if you have one elsewhere, run `larkwatch restore --replace BACKUP`.",
    zh="{folder} 里没有备份：如果别处有，请运行 `larkwatch restore --replace 备份目录`。",
)


def remember_backup(home: Home, backup: Path) -> None:
    try:
        write_private(home.path / LAST_BACKUP_FILE, f"{backup}\n")
    except (OSError, UnicodeError) as error:
        log.warning("Cannot note in %s where the backup is: %s", home.path, error)


def how_to_restore(home: Home) -> LocalizedText:
    known: list[Path] = []
    with suppress(OSError):
        known += home.backups.glob("larkwatch-*")
    with suppress(OSError, UnicodeError):
        known.append(Path((home.path / LAST_BACKUP_FILE).read_text(encoding="utf-8").removesuffix("\n")))
    # A backup on a disk that is not mounted is still worth naming.
    whole = [one for one in known if one.parent != home.backups or (one / BACKUP_MANIFEST).is_file()]
    if latest := max(whole, key=lambda one: one.name, default=None):
        return RESTORE_IT.format(backup=shlex.quote(str(latest)))
    return FIND_ONE.format(folder=home.backups)
