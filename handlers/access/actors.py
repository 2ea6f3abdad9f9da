"""Who is asking, and which schedules, jobs and hooks they may manage."""

from dataclasses import dataclass
from typing import TypeVar

from tortoise.queryset import QuerySet

from core.address import Address
from core.caller import Caller, Role
from core.config.settings import Settings
from core.errors import Forbidden, Refusal
from core.experts import WATCH, Profile
from core.language import LocalizedText
from handlers.access.admin_rights import is_open_to_admins
from handlers.access.authority import NeedsOwnerRights
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator, CreatorLimits
from handlers.access.destinations import latest_items, people_in
from handlers.access.group_settings import find_group, own_settings
from handlers.access.people import expert_for, experts_of, is_admin, may_chat
from handlers.base.audit import BY_SERVER, ChangedBy
from handlers.base.directory import find_person, private_chat_with
from handlers.base.identity import Identity
from sessions.hub import Sessions
from sessions.mailbox.items import EmittedEventItem, FireItem
from storage.models import Hook, Job, Schedule, Session


async def chain_length(sessions: Sessions, caller: Caller) -> int:
    """How many schedules stand between this call and a person. 0 outside a scheduled run.

    An attached agent is in a scheduled run while it holds a batch that has a run and nothing from a person.

    A plain reminder is no run: an agent in the watch loop sets the next one, or a cron, as it sees fit.
    """
    if caller.scope:
        return caller.scope.chain
    if not await sessions.leases.held_by(caller.client.id):
        return 0
    items = await latest_items(sessions, caller)
    if people_in([item for item in items if not isinstance(item, FireItem | EmittedEventItem)]):
        return 0
    runs = [item.chain for item in items if isinstance(item, FireItem) and item.run_id]
    return max([0, *runs, *(item.chain for item in items if isinstance(item, EmittedEventItem))])


Made = TypeVar("Made", Schedule, Job, Hook)


@dataclass(frozen=True)
class Actor:
    """Someone who is managing schedules now, through a tool or a card."""

    creator: Creator
    conversation: str | None = None
    """The conversation that they are acting in, if any."""
    by: ChangedBy = BY_SERVER
    """Who the audit log names for their changes."""

    @classmethod
    async def calling(cls, sessions: Sessions, identity: Identity, caller: Caller) -> "Actor":
        scope, limits, source = caller.scope, caller.limits, caller.source
        chain, person = await chain_length(sessions, caller), source.author if source and limits else None
        if scope:
            bounds = CreatorLimits(
                expert=scope.expert,
                profile=scope.profile,
                workspace=scope.workspace,
                address=scope.address.of_conversation(),
                acts_for_owner=not limits,
                restricted=scope.restricted,
                without_policy_allow=bool(limits and source and source.without_policy_allow),
                depth=scope.depth,
            )
            asker = person if source else scope.requester if limits else None
            creator = Creator(
                role=caller.role,
                person=asker or scope.starter,
                on_owners_words=not source,
                session_id=scope.session_id,
                bounds=bounds,
                chain=chain,
            )
            return cls(creator, scope.address.conversation, ChangedBy.of(caller))
        if not limits:
            return cls(Creator(role=caller.role, chain=chain), by=ChangedBy.of(caller))
        creator = Creator(
            role=Role.AGENT,
            person=person,
            bounds=await _attached_limits(sessions, identity, limits.address),
            chain=chain,
        )
        return cls(creator, limits.address.conversation, ChangedBy.of(caller))

    @classmethod
    async def creating(
        cls, settings: Settings, sessions: Sessions, identity: Identity, caller: Caller
    ) -> "Actor":
        """Like `calling`, but also checks that the actor may create new work.

        Someone who only answered a card, or was sent a reminder, may not have that right.
        """
        actor = await cls.calling(sessions, identity, caller)
        if caller.limits and caller.limits.may_ask_owner:
            try:
                await check_creator_access(settings, identity, actor.creator)
            except Refusal as refusal:
                raise NeedsOwnerRights(
                    f"That could not run on the rights that you have now: {refusal}."
                ) from None
        return actor

    @classmethod
    async def person(cls, settings: Settings, identity: Identity, open_id: str, address: Address) -> "Actor":
        """The actor for a person in a chat. Raises `Forbidden` for someone without access.

        In a group, even the owner sees only what was made there.
        """
        is_owner, by = open_id == identity.owner, ChangedBy.in_chat(open_id)
        if is_owner and address.private:
            return cls(Creator(role=Role.OPERATOR, person=open_id), address.conversation, by)
        person = await find_person(open_id)
        as_admin = not is_owner and is_admin(settings, open_id, person)
        if not (is_owner or as_admin or (address.private and may_chat(settings, open_id, person))):
            raise Forbidden(
                LocalizedText(
                    en="Only the owner can manage schedules here.", zh="只有所有者可以在这里管理定时任务。"
                )
            )
        expert = expert_for(settings, is_owner=is_owner, person=person)
        if as_admin:  # They may have chosen another, or be in a group that has its own.
            expert = await _admins_expert(settings, address) or expert
        elif not is_owner and (session := await Session.get_or_none(conversation=address.conversation)):
            expert = session.expert if session.expert in experts_of(settings, open_id, person) else expert
        bounds = CreatorLimits(
            expert=expert,
            profile=settings.experts[expert].profile(),
            address=address.of_conversation(),
            acts_for_owner=False,
            restricted=as_admin,
        )
        return cls(
            Creator(role=Role.SESSION, person=open_id, on_owners_words=is_owner, bounds=bounds),
            address.conversation,
            by,
        )

    def may_manage(self, made: Schedule | Job | Hook) -> bool:
        is_open = made.made_in == self.conversation and (self.creator.is_owner or not made.for_owner)
        return self.creator.acts_for_owner or is_open

    def managed(self, made: QuerySet[Made]) -> QuerySet[Made]:
        """Filters the query to the rows for which `may_manage` is true."""
        if self.creator.acts_for_owner:
            return made
        here = made.filter(made_in=self.conversation or "-")
        return here if self.creator.is_owner else here.filter(for_owner=False)

    def check_may_trigger(self, schedule: Schedule) -> None:
        """Raises unless this actor may run or resume the schedule, which runs with its own rights, not theirs."""
        if self.creator.chain:
            raise Forbidden("A scheduled run cannot start or resume a schedule: that could go on for ever.")
        theirs, own = Creator.of(schedule).bounds, self.creator.bounds
        if (
            own
            and not own.acts_for_owner
            and not (theirs and not theirs.acts_for_owner and theirs.expert == own.expert)
        ):
            raise NeedsOwnerRights(
                LocalizedText(
                    en="That schedule has rights that this conversation has not: ask the owner.",
                    zh="它的权限比这个会话更大，请让所有者来操作。",
                )
            )


async def _admins_expert(settings: Settings, address: Address) -> str | None:
    session = await Session.get_or_none(conversation=address.conversation)
    expert = session.expert if session else own_settings(await find_group(address.chat)).defaults.expert
    return expert if expert and is_open_to_admins(settings, expert) else None


async def _attached_limits(sessions: Sessions, identity: Identity, address: Address) -> CreatorLimits:
    session = await sessions.directory.at(address)
    return CreatorLimits(
        expert=session.expert if session and session.runtime == WATCH else WATCH,
        profile=Profile(runtime=WATCH),
        address=address.of_conversation(),
        acts_for_owner=False,
        restricted=address.chat != (await private_chat_with(identity.owner or "")).chat,
    )
