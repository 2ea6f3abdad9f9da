"""The ways in which storing fails through no fault of the work itself."""

import asyncio
import logging
import sqlite3

from core.errors import Refusal
from core.language import LocalizedText

log = logging.getLogger(__name__)

SQLITE_FAULT_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOMEM,
}
SQLITE_DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
DAMAGED = LocalizedText(
    en="The database is damaged ({cause}), so nothing is accepted. Run `larkwatch stop`, and then"
    " `larkwatch restore --replace BACKUP`, or `larkwatch start-afresh` to go on without what it held.",
    zh="数据库已损坏（{cause}），所以不再接收任何内容。请先运行 `larkwatch stop`，再用"
    " `larkwatch restore --replace 备份目录` 恢复；或用 `larkwatch start-afresh` 放弃原有内容，重新开始。",
)


class StorageUnavailable(Refusal):
    """Nothing was stored, through no fault of the work itself. It is worth trying again."""


class LeaseLost(StorageUnavailable):
    """Other nodes have taken over this one's work, so it may commit nothing until it has started afresh."""

    def __init__(self) -> None:
        super().__init__("This node was away too long, and others took over its work: try again.")


class DatabaseDamaged(StorageUnavailable):
    """The database is corrupt or gone. No later attempt of this process will succeed."""

    def __init__(self, cause: str) -> None:
        super().__init__(DAMAGED.format(cause=cause))
        self.cause = cause


class DamageState:
    """Records the first sign of damage, from any connection. All writes then stop, though most would still succeed."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.found = asyncio.Event()

    def note(self, cause: str) -> DatabaseDamaged:
        if self.cause is None:
            self.cause = cause
            self.found.set()
            log.error("%s", DatabaseDamaged(cause))
        return DatabaseDamaged(self.cause)

    def raise_if_found(self) -> None:
        if self.cause:
            raise DatabaseDamaged(self.cause)


def damage_cause(error: BaseException | None) -> str | None:
    """The damage that this error, or one that it was raised from, reports."""
    while error:
        if isinstance(error, DatabaseDamaged):
            return error.cause
        if (getattr(error, "sqlite_errorcode", 0) & 0xFF) in SQLITE_DAMAGE_CODES:
            return str(error)
        if isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode"):
            return "a stored text is garbled"  # The error quotes it.
        error = error.__cause__
    return None


def is_storage_error(error: BaseException) -> bool:
    if isinstance(error, StorageUnavailable):
        return True
    cause = error.args[0] if error.args and isinstance(error.args[0], sqlite3.Error) else error
    return (getattr(cause, "sqlite_errorcode", 0) & 0xFF) in SQLITE_FAULT_CODES
