"""What a call or a click has done, by its key, so that a repeat does nothing."""

from datetime import datetime

from storage.db import sql
from storage.db.transaction import Transaction


async def get(key: str) -> str | None:
    rows = await sql.rows("SELECT value FROM receipt WHERE key = ?", key)
    return str(rows[0]["value"]) if rows else None


async def add(tx: Transaction, key: str, value: str, now: datetime) -> None:
    await tx.insert("receipt", key=key, value=value, created_at=now)


async def update(tx: Transaction, key: str, value: str) -> None:
    await tx.change("UPDATE receipt SET value = ? WHERE key = ?", value, key)


async def delete(tx: Transaction, key: str) -> None:
    await tx.change("DELETE FROM receipt WHERE key = ?", key)
