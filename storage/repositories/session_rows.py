"""Every change to the `session` table. `sessions/directory.py` looks sessions up."""

from collections.abc import Sequence
from datetime import datetime

from core.experts import Profile
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Session

MAX_IDS_PER_UPDATE = 500


async def add(tx: Transaction, session: Session) -> Session:
    await tx.save(session, force_create=True)
    return session


async def unbind(tx: Transaction, session_id: int, now: datetime) -> None:
    """Detach a session from its conversation, whose messages then no longer reach it."""
    await tx.change("UPDATE session SET conversation = NULL, replaced_at = ? WHERE id = ?", now, session_id)


async def rebind(tx: Transaction, session: Session) -> None:
    """Give a replaced session its conversation back. Whoever asks for that has chosen its expert."""
    session.conversation, session.expert_was_chosen = session.address.conversation, True
    await tx.save(session, update_fields=["conversation", "expert_was_chosen"])


async def set_title(tx: Transaction, session_id: int, title: str) -> None:
    await tx.update(Session.filter(id=session_id), title=title)


async def restrict(tx: Transaction, session_id: int) -> None:
    await tx.update(Session.filter(id=session_id), restricted=True)


async def let_act_for_owner(tx: Transaction, session_id: int, *, starter: str | None) -> None:
    await tx.update(Session.filter(id=session_id), acts_for_owner=True, starter=starter)


async def mark_had_a_message(tx: Transaction, session_id: int) -> None:
    await tx.change("UPDATE session SET has_had_a_message = TRUE WHERE id = ?", session_id)


async def mark_report_seen(tx: Transaction, session_id: int, delivery_id: int) -> None:
    await tx.update(Session.filter(id=session_id), last_report_seen=delivery_id)


async def mark_told_to_wait(tx: Transaction, session_id: int) -> None:
    await tx.update(Session.filter(id=session_id), told_to_wait=True)


async def clear_told_to_wait(tx: Transaction, session_ids: Sequence[int]) -> None:
    await tx.change(
        f"UPDATE session SET told_to_wait = FALSE WHERE told_to_wait AND id IN ({sql.slots(session_ids)})",
        *session_ids,
    )


async def mark_awake(
    tx: Transaction, session_id: int, node: str, *, token_hash: str, has_files: bool
) -> None:
    await tx.change(
        "UPDATE session SET awake_on = ?, token_hash = ?, files_on = ? WHERE id = ?",
        *(node, token_hash, node if has_files else None, session_id),
    )


async def mark_asleep(tx: Transaction, session_id: int, node: str) -> None:
    """Mark a session as asleep and revoke its token, unless it has woken on another node meanwhile."""
    await tx.change(
        "UPDATE session SET awake_on = NULL, token_hash = NULL, background_since = NULL WHERE id = ? AND awake_on = ?",
        session_id,
        node,
    )


async def set_background_since(tx: Transaction, session_id: int, turn_id: int | None) -> None:
    await tx.update(Session.filter(id=session_id, awake_on__isnull=False), background_since=turn_id)


async def mark_all_asleep(tx: Transaction, node: str) -> None:
    await tx.update(Session.filter(awake_on=node), awake_on=None, token_hash=None)


async def revoke_token(tx: Transaction, session_id: int) -> None:
    await tx.update(Session.filter(id=session_id), token_hash=None)


async def revoke_all_tokens(tx: Transaction, node: str) -> None:
    await tx.update(Session.filter(awake_on=node), token_hash=None)


async def reassign_files(tx: Transaction, node: str, heir: str | None) -> int:
    """Reassign the sessions that have their files on `node` to `heir`, and tell how many there were."""
    return await tx.update(Session.filter(files_on=node), files_on=heir)


async def set_planned_by(tx: Transaction, session_id: int, who: str | None) -> None:
    await tx.update(Session.filter(id=session_id), planned_by=who)


async def choose_model(tx: Transaction, session_id: int, model: str | None, effort: str | None) -> None:
    await tx.update(Session.filter(id=session_id), model=model, effort=effort)


async def set_profile(tx: Transaction, ids: Sequence[int], profile: Profile, *, forgets_model: bool) -> None:
    """With `forgets_model`, what was chosen with `/model` goes too."""
    stored = profile.model_dump(mode="json", exclude_defaults=True)
    choice = {"model": None, "effort": None} if forgets_model else {}
    for start in range(0, len(ids), MAX_IDS_PER_UPDATE):
        some = Session.filter(id__in=ids[start : start + MAX_IDS_PER_UPDATE])
        await tx.update(some, profile=stored, runtime=profile.runtime, **choice)
