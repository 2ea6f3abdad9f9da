"""Which session a conversation belongs to."""

from dataclasses import dataclass

from core.address import Address
from core.experts import WATCH, Expert, Profile
from sessions.mailbox.store import Mailbox
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Session
from storage.models.mailbox import SESSION_IS_EARLIER
from storage.repositories import session_rows


@dataclass(frozen=True)
class SessionSpec:
    """The expert, profile and rights with which a new session is created."""

    expert: str
    profile: Profile
    starter: str | None = None
    acts_for_owner: bool = False
    chosen: bool = False
    on_watch: bool = False
    restricted: bool = False

    @classmethod
    def of(
        cls, name: str, expert: Expert, *, starter: str | None, acts_for_owner: bool, chosen: bool = False
    ) -> "SessionSpec":
        return cls(name, expert.profile(), starter, acts_for_owner, chosen)


ATTACHED = SessionSpec(WATCH, Profile(runtime=WATCH))
MAX_EARLIER_SESSIONS = 500
"""How many of a chat's replaced sessions are listed. An older one can still be resumed by its id."""


def still_serves(session: Session, wanted: str, *, is_hosted: bool, may_choose: bool) -> bool:
    """Whether the session can go on when the expert `wanted` would be used for a new one.

    A session keeps its expert, unless its person may use only another, or it is a `watch` that nobody chose.
    We hold no context for an attached agent, so nothing is lost when a new default takes over from one.
    """
    if session.expert == wanted:
        return session.on_watch or not (is_hosted and session.runtime == WATCH)
    return may_choose and (session.expert_was_chosen or session.runtime != WATCH)


class SessionDirectory:
    def __init__(self, database: Database, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._clock = database.clock

    async def get(self, session_id: int) -> Session | None:
        return await sql.first(Session, "SELECT * FROM session WHERE id = ?", session_id)

    async def at(self, address: Address) -> Session | None:
        return await self._bound_to(address.conversation)

    async def begin(
        self, tx: Transaction, address: Address, opening: SessionSpec, *, replacing: Session | None = None
    ) -> Session:
        """Create the conversation's new session. Messages that were waiting for the old one move to it."""
        if replacing:
            await session_rows.unbind(tx, replacing.id, self._clock.now())
        session = await self.create(tx, address, opening, address.conversation)
        if replacing:
            await self._mailbox.forward(tx, replacing, session)
        return session

    async def earlier_at(self, address: Address) -> list[Session]:
        """The conversation's replaced hosted sessions in which someone spoke, the one that was left last first."""
        in_chat = await sql.models(
            Session,
            f"SELECT * FROM session WHERE {SESSION_IS_EARLIER} AND chat_id = ? AND runtime != ?"
            " ORDER BY COALESCE(replaced_at, created_at) DESC, id DESC LIMIT ?",
            *(address.chat, WATCH, MAX_EARLIER_SESSIONS),
        )
        return [session for session in in_chat if session.address.conversation == address.conversation]

    async def resume(self, tx: Transaction, session: Session, *, replacing: Session | None) -> None:
        """Give an earlier session its conversation back. Messages that were waiting for the other move to it."""
        if replacing:
            await session_rows.unbind(tx, replacing.id, self._clock.now())
            await self._mailbox.forward(tx, replacing, session)
        await session_rows.rebind(tx, session)

    async def create(
        self, tx: Transaction, address: Address, opening: SessionSpec, conversation: str | None = None
    ) -> Session:
        """Create a session. Without a `conversation` it is a temporary one, which nobody's messages reach."""
        session = Session(
            conversation=conversation,
            chat_id=address.chat,
            address=address.of_conversation(),
            expert=opening.expert,
            runtime=opening.profile.runtime,
            profile=opening.profile.model_dump(mode="json", exclude_defaults=True),
            expert_was_chosen=opening.chosen,
            on_watch=opening.on_watch,
            starter=opening.starter,
            acts_for_owner=opening.acts_for_owner,
            restricted=opening.restricted,
            created_at=self._clock.now(),
        )
        return await session_rows.add(tx, session)

    async def of_attached_agents(self, tx: Transaction, address: Address) -> Session:
        """Get or create the session for attached agents' card answers and reminders, even in a hosted conversation."""
        session = await self.at(address)
        if not session:
            return await self.begin(tx, address, ATTACHED)
        if session.runtime == WATCH:
            return session
        beside = f"{address.conversation}#{WATCH}"
        return await self._bound_to(beside) or await self.create(tx, address, ATTACHED, beside)

    async def successor_of(self, tx: Transaction, session_id: int | None, address: Address) -> Session:
        """The session that gets what another left behind, such as the answer to its card.

        A `session_id` of None stands for attached agents.
        """
        session = await self.get(session_id) if session_id else None
        return await self.current(session) if session else await self.of_attached_agents(tx, address)

    async def current(self, session: Session) -> Session:
        """The session itself while it is bound to its conversation, else the session that replaced it, if any."""
        return session if session.conversation else await self.at(session.address) or session

    async def _bound_to(self, conversation: str) -> Session | None:
        return await sql.first(Session, "SELECT * FROM session WHERE conversation = ?", conversation)
