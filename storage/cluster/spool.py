"""Files on their way out. In a shared database they pass through it, since another node may send them."""

import asyncio
from pathlib import Path

from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import FilePart

PART_BYTES = 2**20
"""The size of a file's parts. Each part is a write of its own, so that a large file holds up no other."""
MAX_SPOOL_FILE_BYTES = 30 * 2**20


class Spool:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_needed = database.roster.is_shared

    async def share(self, name: str, path: Path) -> bool:
        """Copy a file into a shared database, before its delivery is stored. Tells whether it was copied.

        A file that cannot be read is reported later, by its sender.
        """
        if not self._is_needed or not (data := await asyncio.to_thread(_read, path)):
            return False
        database, now = self._database, self._database.clock.now()
        await self.forget(name)
        for start in range(0, len(data), PART_BYTES):
            part = data[start : start + PART_BYTES]
            await database.write_with_retry(
                bind(Transaction.create, FilePart, name=name, data=part, created_at=now)
            )
        return True

    async def fetch(self, name: str) -> bytes | None:
        if not self._is_needed:
            return None
        parts = await FilePart.filter(name=name).using_db(self._database.read_connection).order_by("id")
        return b"".join(part.data for part in parts) or None

    async def forget(self, name: str) -> None:
        if self._is_needed:
            await self._database.write_with_retry(lambda tx: tx.delete(FilePart.filter(name=name)))


def _read(path: Path) -> bytes | None:
    try:
        is_sendable = not path.is_symlink() and path.is_file() and path.stat().st_size <= MAX_SPOOL_FILE_BYTES
        return path.read_bytes() if is_sendable else None
    except OSError:
        return None
