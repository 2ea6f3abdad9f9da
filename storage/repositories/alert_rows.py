"""Every change to the `alert` table but pruning."""

from storage.db.transaction import Transaction
from storage.models import Alert, AlertState


async def add(tx: Transaction, alert: Alert) -> None:
    await tx.save(alert, force_create=True)


async def save(tx: Transaction, alert: Alert, *fields: str) -> None:
    await tx.save(alert, update_fields=list(fields))


async def drop_held(tx: Transaction, chat_id: str) -> None:
    """Drops the alerts that wait in a group's digests, because its watch has ended."""
    await tx.update(
        Alert.filter(state=AlertState.HELD, chat_id=chat_id),
        state=AlertState.DROPPED,
        dropped_by="watch_ended",
        digest_is_behind=True,
    )


async def end_review(tx: Transaction, message_id: str | None) -> None:
    await tx.update(Alert.filter(message_id=message_id, under_review=True), under_review=False)


async def end_merging(tx: Transaction, alert_ids: list[int]) -> None:
    if alert_ids:
        await tx.update(Alert.filter(id__in=alert_ids), is_merging=False)


async def mark_digest_stale(tx: Transaction, alert_id: int) -> None:
    await tx.update(Alert.filter(id=alert_id), digest_is_behind=True)


async def add_held_to_digest(tx: Transaction, chat_id: str, digest_id: int) -> None:
    """Puts a group's held alerts that are in no digest yet into this one."""
    await tx.change(
        "UPDATE alert SET digest_id = ? WHERE digest_is_behind = TRUE AND chat_id = ?"
        " AND +digest_id IS NULL AND +state = 'held'",
        *(digest_id, chat_id),
    )


async def mark_digests_current(tx: Transaction, chat_id: str) -> None:
    await tx.update(Alert.filter(digest_is_behind=True, chat_id=chat_id), digest_is_behind=False)
