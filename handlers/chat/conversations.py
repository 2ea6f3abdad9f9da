"""Which conversation a message belongs to, and which expert serves it."""

from dataclasses import replace

from core.address import Address
from core.config.groups import Execution
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, Profile, ResolvedExpert
from core.language import LocalizedText
from feishu.messages import Message
from handlers.access.admin_rights import OWNERS_EXPERT, OWNERS_SESSION, is_open_to_admins
from handlers.access.checks import access_loss_of
from handlers.access.group_settings import conversation_mode, find_group, resolve_expert, resolve_group_expert
from handlers.access.people import expert_for, experts_of, is_admin
from handlers.access.topics import is_awaiting_review, is_responder_at
from handlers.base.access_loss import OWNERS_OWN
from handlers.base.admins import confirm_admin
from handlers.base.commands import BlockReason, CommandContext
from handlers.base.directory import find_person
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.chat.message_context import MessageContext
from handlers.chat.stale_requests import hold_stale_inherited
from sessions.directory import SessionSpec, still_serves
from sessions.hub import Sessions
from storage.db.transaction import Transaction
from storage.models import Group, Person, Session
from storage.reasons import Reason
from storage.repositories.outbox import Outbox

OTHER_EXPERT = BlockReason(
    Reason.OTHER_EXPERT,
    LocalizedText(
        en="Sorry, this topic's expert is not open to members. Mention me in a new topic instead.",
        zh="抱歉，这个话题的专家没有对群成员开放。请在新话题里 @我。",
    ),
)
OTHER_EXPERT_IN_GROUP = BlockReason(
    Reason.OTHER_EXPERT,
    LocalizedText(
        en="Sorry, this group's conversation is with an expert that is not open to members."
        " The owner can bring back the group's own with /expert.",
        zh="抱歉，本群当前会话的专家没有对成员开放。所有者可以用 /expert 换回本群的专家。",
    ),
)
UNDER_REVIEW = BlockReason(
    Reason.UNDER_REVIEW,
    LocalizedText(
        en="Sorry, answers in this topic are reviewed first. Mention me in a new topic instead.",
        zh="抱歉，这个话题的回答需要先经过审核。请在新话题里 @我。",
    ),
)


async def command_context_of(services: Services, where: MessageContext) -> CommandContext:
    await confirm_admin(services, where.message.sender_id)
    settings, directory, message = services.settings, services.sessions.directory, where.message
    is_owner = message.sender_id == services.identity.owner
    default, obstacle = _default_expert(settings, where.address, where.person, where.group, is_owner=is_owner)
    is_hosted = default.profile.runtime != WATCH

    address = where.address
    if not address.private and conversation_mode(settings, where.group) == "continuous":
        address = address.model_copy(update={"continuous": True})
    session = await directory.at(address)
    needs_a_topic = is_hosted and not (
        address.private or address.continuous or message.thread_id or where.alert_id
    )
    if needs_a_topic and not (session and session.expert_was_chosen):
        address = _in_a_topic(address, await _root_for(services.outbox, services.sessions, address, message))
        session = await directory.at(address)
    context = CommandContext(
        address, message.sender_id, is_owner, session, default.expert, is_hosted, default, obstacle
    )
    return await _completed(settings, services.identity, context, where.person)


async def command_context_at(services: Services, address: Address, open_id: str) -> CommandContext:
    """The context of someone who acts in a known conversation, as by a click."""
    settings, is_owner = services.settings, open_id == services.identity.owner
    group = None if address.private else await find_group(address.chat)
    person = await find_person(open_id)
    default, obstacle = _default_expert(settings, address, person, group, is_owner=is_owner)
    session, is_hosted = await services.sessions.directory.at(address), default.profile.runtime != WATCH
    context = CommandContext(
        address, open_id, is_owner, session, default.expert, is_hosted, default, obstacle
    )
    return await _completed(settings, services.identity, context, person)


async def _completed(
    settings: Settings, identity: Identity, context: CommandContext, person: Person | None
) -> CommandContext:
    """The context with its session's expert, and for an admin with what keeps them from the owner's own."""
    if context.address.private and not context.is_owner:
        context = replace(context, guest_experts=experts_of(settings, context.sender, person))
    if context.is_owner or not is_admin(settings, context.sender, person):
        return await _with_sessions_expert(settings, context)
    context = await _with_sessions_expert(settings, replace(context, is_admin=True))
    expert = context.expert if context.is_hosted else WATCH
    if context.obstacle or not (
        loss := await access_loss_of(settings, identity, context.sender, context.address, expert)
    ):
        return context
    words = OWNERS_SESSION if loss is OWNERS_OWN else OWNERS_EXPERT.format(expert=context.expert)
    return replace(context, obstacle=BlockReason(Reason.OWNERS_OWN, words))


async def _with_sessions_expert(settings: Settings, context: CommandContext) -> CommandContext:
    """The context with its session's expert in place of the default, if that session goes on."""
    address, sender, is_owner, session = context.address, context.sender, context.is_owner, context.session
    expert, is_hosted, obstacle = context.expert, context.is_hosted, context.obstacle
    may_choose = is_owner or bool(
        session and context.is_admin and is_open_to_admins(settings, session.expert)
    )
    if session and session.expert in context.guest_experts:
        may_choose = True
    # In a group nobody's message replaces the session that others share.
    if session and still_serves(
        session, expert, is_hosted=is_hosted, may_choose=may_choose or not address.private
    ):
        may_reach = may_choose or session.expert == expert or await is_responder_at(settings, address, sender)
        closed = OTHER_EXPERT if address.of_conversation().topic else OTHER_EXPERT_IN_GROUP
        obstacle = None if may_reach else closed
        expert, is_hosted = session.expert, session.runtime != WATCH
    if session and session.on_watch and not context.is_owner_or_admin and await is_awaiting_review(address):
        obstacle = obstacle if await is_responder_at(settings, address, sender) else UNDER_REVIEW
    return replace(context, expert=expert, is_hosted=is_hosted, obstacle=obstacle)


def _default_expert(
    settings: Settings, address: Address, person: Person | None, group: Group | None, *, is_owner: bool
) -> tuple[ResolvedExpert, BlockReason | None]:
    if address.private:
        return resolve_expert(
            settings, Execution(expert=expert_for(settings, is_owner=is_owner, person=person))
        ), None
    try:
        return resolve_group_expert(settings, group), None
    except Refusal as refusal:
        # Commands still work, among them the one that puts this right.
        return ResolvedExpert(WATCH, Profile(runtime=WATCH)), BlockReason(
            Reason.MISCONFIGURED, refusal.phrase
        )


async def session_for(tx: Transaction, services: Services, context: CommandContext) -> Session:
    session = context.session
    if session and session.expert == context.expert and (session.runtime != WATCH) == context.is_hosted:
        return session
    return await begin_session(tx, services, context, context.expert)


async def begin_session(
    tx: Transaction,
    services: Services,
    context: CommandContext,
    expert: str,
    *,
    chosen: bool = False,
    profile: Profile | None = None,
) -> Session:
    """Starts a new session in the conversation. The one that it replaces finishes its turn, and can be resumed."""
    directory = services.sessions.directory
    old = await directory.at(context.address)
    opening = SessionSpec(
        expert,
        profile or _next_profile(services.settings, context, expert, old),
        on_watch=bool(old and old.on_watch),
        starter=(old and old.starter) or context.sender,
        acts_for_owner=context.is_owner and context.address.private,
        chosen=chosen,
        restricted=context.is_admin,
    )
    session = await directory.begin(tx, context.address, opening, replacing=old)
    await _take_over_mail(tx, services, session, old)
    return session


async def resume_session(
    tx: Transaction, services: Services, context: CommandContext, session: Session
) -> None:
    """Gives the conversation back to one of its earlier sessions."""
    old = await services.sessions.directory.at(context.address)
    await services.sessions.directory.resume(tx, session, replacing=old)
    await _take_over_mail(tx, services, session, old)


def _next_profile(settings: Settings, context: CommandContext, expert: str, old: Session | None) -> Profile:
    """A folder that the owner chose outlasts `/new`, and `/expert` unless that expert has its own, or another node."""
    before = Profile.model_validate(old.profile) if old else None
    if old and before and old.on_watch and old.expert == expert:
        return before
    profile = (
        context.default.profile if expert == context.default.expert else settings.experts[expert].profile()
    )
    if not (old and before and before.workspace_was_chosen and context.is_owner and profile.runtime != WATCH):
        return profile
    if old.expert != expert and (profile.workspace or profile.node not in (None, before.node)):
        return profile
    return profile.model_copy(update=before.model_dump(include={"workspace", "workspace_was_chosen", "node"}))


async def _take_over_mail(tx: Transaction, services: Services, session: Session, old: Session | None) -> None:
    if old and old.runtime == WATCH:
        await hold_stale_inherited(tx, services, session)
    if old:
        services.sessions.mailbox.announce_mail(tx)


async def hand_over_top_level(
    tx: Transaction, services: Services, chat_id: str, worker: ResolvedExpert, *, by: str
) -> None:
    """Moves the whole group's session to the new expert, or the old one would keep the mentions outside topics."""
    address = Address(chat=chat_id)
    if (old := await services.sessions.directory.at(address)) and old.expert != worker.expert:
        is_hosted = worker.profile.runtime != WATCH
        is_owner = by == services.identity.owner
        place = CommandContext(
            address, by, is_owner, old, worker.expert, is_hosted, worker, is_admin=not is_owner
        )
        await begin_session(tx, services, place, worker.expert)


async def _root_for(outbox: Outbox, sessions: Sessions, address: Address, message: Message) -> str:
    """The root message of the topic in which to answer.

    A new topic opens on the message that we answer, even if that replies to another.

    Where a group allows no topics, a chain of replies stands for one.
    """
    if message.root_id and await sessions.directory.at(_in_a_topic(address, message.root_id)):
        return message.root_id
    ours = await outbox.find(message.parent_id) if message.parent_id else None
    return (ours and ours.address.topic) or message.message_id


def _in_a_topic(address: Address, root: str) -> Address:
    return address.model_copy(update={"topic": root, "opens_topic": True})
