"""Every change to the `hook` table but pruning."""

from datetime import datetime
from typing import Any

from tortoise.queryset import QuerySet

from storage.db.transaction import Transaction
from storage.models import Hook


async def add(tx: Transaction, hook: Hook) -> None:
    await tx.save(hook, force_create=True)


async def set_creator(tx: Transaction, hook: Hook, creator: dict[str, Any]) -> None:
    hook.creator = creator
    await tx.save(hook, update_fields=["creator"])


async def cancel(tx: Transaction, hooks: QuerySet[Hook], now: datetime) -> int:
    return await tx.update(hooks, cancelled_at=now)


async def mark_called(tx: Transaction, hook_id: int, now: datetime) -> bool:
    """Store the time of a call. False if the hook is cancelled."""
    return await tx.update(Hook.filter(id=hook_id, cancelled_at=None), last_called_at=now) > 0


async def count_call(tx: Transaction, hook: Hook, *, rested_at: datetime) -> None:
    await tx.update(Hook.filter(id=hook.id), rested_at=rested_at, calls=hook.calls + 1)


async def mark_refused(tx: Transaction, hook_id: int, at: datetime, refusal: str) -> None:
    await tx.update(Hook.filter(id=hook_id), last_refused_at=at, last_refusal=refusal)
