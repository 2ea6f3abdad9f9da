"""Which confinement a session's or a job's processes get. It is read each time that one starts."""

from core.address import Address
from core.config.settings import Settings
from core.experts import Isolation
from handlers.access.creators import Creator
from handlers.access.group_settings import find_group
from sessions.mailbox.leases import source_in
from storage.db.database import Database
from storage.models import UNDER_WAY, Batch, Session, Turn
from storage.repositories import session_rows


async def isolation_of(settings: Settings, owner: str | None, session: Session) -> Isolation:
    return isolation_for(settings, session.expert, restricted=await is_restricted(owner, session))


async def isolation_for_turn(
    database: Database, settings: Settings, owner: str | None, session: Session
) -> Isolation:
    """Like `isolation_of`, but also stores that the session is restricted.

    Once others could reach a session it stays restricted, so nothing that they left there runs as the owner.
    """
    restricted = await database.with_retry(lambda: is_restricted(owner, session))
    restricted = restricted or await database.with_retry(lambda: _works_for_admin(settings, owner, session))
    if restricted and not session.restricted:
        await database.write_with_retry(lambda tx: session_rows.restrict(tx, session.id))
    return isolation_for(settings, session.expert, restricted=restricted)


async def _works_for_admin(settings: Settings, owner: str | None, session: Session) -> bool:
    """Whether an admin asked for the turn. What they left waiting can outlast the session that it was for."""
    if not settings.admins or session.address.private:
        return False
    turn = await Turn.filter(session_id=session.id, state__in=UNDER_WAY).order_by("id").first()
    source = source_in(await Batch.get(id=turn.batch_id)) if turn else None
    return bool(source and source.kind != "card" and source.person in {*settings.admins} - {owner})


async def isolation_of_creator(settings: Settings, owner: str | None, creator: Creator) -> Isolation:
    """The isolation for a job, which is that of the session that created it."""
    if not (bounds := creator.bounds):
        return "owner"
    restricted = bounds.restricted or await _is_shared(
        owner, creator.person, bounds.address, acts_for_owner=bounds.acts_for_owner
    )
    return isolation_for(settings, bounds.expert, restricted=restricted)


def isolation_for(settings: Settings, expert: str, *, restricted: bool) -> Isolation:
    chosen = settings.experts[expert].isolation if expert in settings.experts else None
    return chosen or ("restricted" if restricted else "owner")


async def is_restricted(owner: str | None, session: Session) -> bool:
    """Whether the session is anything but the owner's own conversation. It ignores the expert's `isolation` setting."""
    if session.restricted or session.on_watch:
        return True
    return await _is_shared(owner, session.starter, session.address, acts_for_owner=session.acts_for_owner)


async def _is_shared(
    owner: str | None, starter: str | None, address: Address, *, acts_for_owner: bool
) -> bool:
    """Whether others can reach the conversation. A group in which only the owner can start work is not shared."""
    if starter != owner:
        return True
    if acts_for_owner or address.private:
        return False
    if address.traits.in_document:
        return True
    group = await find_group(address.chat)
    return bool(group and (group.collaboration or group.watched_since))
