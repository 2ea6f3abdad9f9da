"""Stores open forms and confirmations, of `/menu` and of `/schedules`."""

from datetime import datetime
from typing import Any

from storage.db.transaction import Transaction
from storage.models import Editor


async def add(tx: Transaction, subject: str, version: int, typed: dict[str, Any], now: datetime) -> Editor:
    return await tx.create(Editor, subject=subject, version=version, typed=typed, created_at=now)


async def store(
    tx: Transaction, editor: Editor, typed: dict[str, Any], *, is_open: bool | None = None
) -> None:
    """Save what has been typed. The editor stays open or closed as it is, unless `is_open` is given."""
    editor.typed, editor.is_open = typed, editor.is_open if is_open is None else is_open
    await tx.save(editor)


async def delete(tx: Transaction, editor: Editor) -> None:
    await tx.delete(editor)


async def delete_older_than(tx: Transaction, moment: datetime) -> None:
    await tx.delete(Editor.filter(created_at__lt=moment))
