"""What a session's agent offers: its commands and models. They are stored, so they are known while it sleeps."""

from dataclasses import replace

from pydantic import TypeAdapter

from core.config.settings import Settings
from sessions.runtimes.contract import COMPACT, Offers
from storage.db import sql
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import Session

RECENT_SESSIONS_SEARCHED = 500
_OFFERS = TypeAdapter(Offers)


async def save_offers(tx: Transaction, session_id: int, offers: Offers) -> None:
    await tx.change(
        "INSERT INTO memory (session_id, data, offers) VALUES (?, '{}', ?)"
        " ON CONFLICT (session_id) DO UPDATE SET offers = excluded.offers",
        *(session_id, storable(_OFFERS.dump_json(offers, exclude_defaults=True).decode())),
    )


async def stored_offers(session_id: int) -> Offers | None:
    rows = await sql.rows("SELECT offers FROM memory WHERE session_id = ? AND offers > ''", session_id)
    return _OFFERS.validate_json(rows[0][0]) if rows else None


async def known_offers(
    settings: Settings, expert: str, runtime: str, session: Session | None
) -> Offers | None:
    """What the session's agent last offered. Until it has started, what the expert's latest one did, if any."""
    if runtime in settings.runtimes and settings.runtimes[runtime].kind == "model":
        return Offers(commands=(COMPACT,))
    if session and (own := await stored_offers(session.id)):
        return own
    latest = await sql.rows(
        "SELECT offers FROM memory JOIN session ON session.id = memory.session_id"
        " WHERE memory.session_id > (SELECT MAX(id) FROM session) - ? AND offers > '' AND expert = ?"
        " AND runtime = ? ORDER BY memory.session_id DESC LIMIT 1",
        *(RECENT_SESSIONS_SEARCHED, expert, runtime),
    )
    return replace(_OFFERS.validate_json(latest[0][0]), model=None, effort=None) if latest else None
