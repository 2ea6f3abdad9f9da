"""Checks whether a person, or the work that they started, still has access."""

from collections.abc import Sequence

from core.address import Address
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, Profile
from core.language import LocalizedText
from feishu.events import CARD_ACTION
from handlers.access.admin_rights import is_open_to_admins
from handlers.access.creators import Creator
from handlers.access.group_settings import find_group, resolve_group_expert
from handlers.access.isolation import is_restricted
from handlers.access.people import expert_for_comment, experts_of, is_blocked
from handlers.access.topics import alert_at, is_responder_at
from handlers.base.access_loss import (
    ACCESS_ENDED,
    BLOCKED,
    COMMENTS_CLOSED,
    EXPERT_CHANGED,
    GROUP_CLOSED,
    OWNERS_OWN,
    AccessLoss,
)
from handlers.base.directory import find_person, with_known_chat
from handlers.base.identity import Identity
from sessions.hosted.permissions import no_wider_than
from sessions.hub import Sessions
from sessions.mailbox.items import (
    MAILBOX_ITEM_ADAPTER,
    CallbackItem,
    EmittedEventItem,
    FireItem,
    MailboxItem,
    MessageItem,
)
from storage.models import Event, Group, Hook, Job, LiveCard, Mail, Outcome, Schedule, Session


async def access_loss_of(
    settings: Settings, identity: Identity, open_id: str, address: Address, expert: str | None
) -> AccessLoss | None:
    """Why this person may not ask at the address, or use `expert` if one is given. None if they may."""
    owner = identity.owner
    if open_id == owner:
        return None
    person = await find_person(open_id)
    if is_blocked(settings, person):
        return BLOCKED
    if address.traits.in_document:
        theirs = expert_for_comment(settings, open_id, owner=owner)
        is_open = settings.document_comments and theirs and _is_same_expert(settings, theirs, expert)
        return None if is_open else COMMENTS_CLOSED
    if open_id in settings.admins and (expert is None or is_open_to_admins(settings, expert)):
        return OWNERS_OWN if await _is_owners_conversation(owner, address) else None
    if address.private:
        if not (experts := experts_of(settings, open_id, person)):
            return ACCESS_ENDED
        return None if any(_is_same_expert(settings, one, expert) for one in experts) else EXPERT_CHANGED
    group = await find_group(address.chat)
    is_open = bool(group and group.collaboration)
    if (is_open and _is_members_expert(settings, group, expert)) or await is_responder_at(
        settings, address, open_id
    ):
        return None
    return EXPERT_CHANGED if is_open else GROUP_CLOSED


async def _is_owners_conversation(owner: str | None, address: Address) -> bool:
    """Whether the next turn in this group's conversation would run on the owner's confinement profile."""
    session = None if address.private else await Session.get_or_none(conversation=address.conversation)
    return session is not None and session.runtime != WATCH and not await is_restricted(owner, session)


async def loss_of_participant(
    settings: Settings, identity: Identity, open_id: str | None, address: Address, expert: str | None
) -> AccessLoss | None:
    """Like `access_loss_of`, but an alert's topic is also open to its author. `open_id` is None for an app."""
    loss = await access_loss_of(settings, identity, open_id, address, expert) if open_id else None
    if loss is BLOCKED or (open_id and not loss) or not address.is_group:
        return loss
    group, alert = await find_group(address.chat), await alert_at(address)
    is_watched = bool(group and group.watched_since)
    if open_id:
        return None if is_watched and alert and alert.letter["sender_id"] == open_id else loss
    return None if is_watched or (group and group.collaboration and not alert) else GROUP_CLOSED


def _is_same_expert(settings: Settings, theirs: str, expert: str | None) -> bool:
    """Whether `expert` is None or matches `theirs`. Cards and reminders of any attached expert use the name `watch`."""
    return expert in (None, theirs) or expert == settings.experts[theirs].runtime == WATCH


def _is_members_expert(settings: Settings, group: Group | None, expert: str | None) -> bool:
    try:
        worker = resolve_group_expert(settings, group)
    except Refusal:
        return False
    return expert in (None, worker.expert) or expert == worker.profile.runtime == WATCH


async def check_creator_access(settings: Settings, identity: Identity, creator: Creator) -> Creator:
    """The creator with their current rights, never more than the stored ones. Raises `Refusal` if they lost access."""
    person = creator.person
    if person and person != identity.owner and creator.acts_for_owner:
        raise Refusal(
            LocalizedText(en="its creator is no longer the bot's owner", zh="它的创建者已不是机器人的所有者")
        )
    if loss := await loss_of_creator(settings, identity, creator):
        raise Refusal(loss.cause)
    if not (bounds := creator.bounds):
        return creator
    profile = currently_allowed_profile(bounds.expert, bounds.profile, settings)
    return creator.model_copy(update={"bounds": bounds.model_copy(update={"profile": profile})})


async def loss_of_creator(settings: Settings, identity: Identity, creator: Creator) -> AccessLoss | None:
    if not (bounds := creator.bounds) or bounds.acts_for_owner:
        return None
    return await loss_of_participant(settings, identity, creator.person, bounds.address, bounds.expert)


def currently_allowed_profile(name: str, profile: Profile, settings: Settings) -> Profile:
    """The granted profile, without the permissions that the owner has since taken from that expert."""
    if not (expert := settings.experts.get(name)):
        raise Refusal(
            LocalizedText(
                en=f"the expert {name} is no longer in the settings", zh=f"专家 {name} 已不在设置里"
            )
        )
    if profile.runtime not in settings.runtimes:
        raise Refusal(
            LocalizedText(
                en=f"the runtime {profile.runtime} is no longer in the settings",
                zh=f"Runtime {profile.runtime} 已不在设置里",
            )
        )
    return profile if profile.runtime == WATCH else no_wider_than(expert.profile(), profile)


async def loss_for_item(
    settings: Settings, sessions: Sessions, identity: Identity, item: MailboxItem, session: Session
) -> AccessLoss | None:
    match item:
        case MessageItem(source=None):
            return await access_loss_of(settings, identity, item.sender_id, item.address, session.expert)
        case MessageItem():
            author = None if item.role == "app" else item.sender_id
            return await loss_of_participant(settings, identity, author, item.address, session.expert)
        case CallbackItem():
            return await _loss_for_callback(settings, sessions, identity, item, session)
        case FireItem() | EmittedEventItem():
            creator = await _creator_of(item)
            return await loss_of_creator(settings, identity, creator) if creator else None
        case _:
            return await loss_of_starter(settings, identity, session)


async def first_loss_for_items(
    settings: Settings,
    sessions: Sessions,
    identity: Identity,
    items: Sequence[MailboxItem],
    session: Session,
) -> AccessLoss | None:
    for item in items:
        if loss := await loss_for_item(settings, sessions, identity, item, session):
            return loss
    return None


async def loss_of_starter(settings: Settings, identity: Identity, session: Session) -> AccessLoss | None:
    if session.acts_for_owner:
        return None
    return await loss_of_participant(settings, identity, session.starter, session.address, session.expert)


async def loss_for_card(
    settings: Settings, sessions: Sessions, identity: Identity, card: LiveCard
) -> AccessLoss | None:
    """The access loss of whoever the card's agent was answering. After an earlier card, that is the original asker."""
    mail = await Mail.filter(batch_id=card.batch_id).order_by("-id").first() if card.batch_id else None
    if (
        not mail
        or (item := MAILBOX_ITEM_ADAPTER.validate_python(mail.letter)).address.chat != card.address.chat
    ):
        return None
    session = await Session.get(id=mail.session_id)
    if not isinstance(item, CallbackItem):
        return await loss_for_item(settings, sessions, identity, item, session)
    return (
        await access_loss_of(settings, identity, item.asked_by, item.address, session.expert)
        if item.asked_by
        else None
    )


async def loss_of_clicker(
    settings: Settings, sessions: Sessions, identity: Identity, card: LiveCard, open_id: str
) -> AccessLoss | None:
    """Why this person may not answer the card, or None.

    Answering needs no access, since the owner's agent may ask anyone. Only access that was lost counts.
    """
    if open_id == identity.owner:
        return None
    if loss := await loss_for_card(settings, sessions, identity, card):
        return loss
    address = await with_known_chat(card.address)
    session = await sessions.directory.get(card.session_id) if card.session_id else None
    expert = session.expert if session and session.chat_id == address.chat else None
    loss = await loss_of_participant(settings, identity, open_id, address, expert)
    if not loss or (card.for_owner and loss is not BLOCKED):
        return None
    requests = Event.filter(chat_id=address.chat, sender_id=open_id, outcome=Outcome.ACCEPTED)
    return loss if await requests.exclude(type=CARD_ACTION).exists() else None


async def _loss_for_callback(
    settings: Settings, sessions: Sessions, identity: Identity, item: CallbackItem, session: Session
) -> AccessLoss | None:
    """The access loss behind a click or an expiry. An attached agent still gets an expiry, as it may be waiting."""
    if not (card := await LiveCard.get_or_none(id=item.card_id)):
        return None
    if item.open_id:
        return await loss_of_clicker(settings, sessions, identity, card, item.open_id)
    return None if session.runtime == WATCH else await loss_for_card(settings, sessions, identity, card)


async def _creator_of(item: FireItem | EmittedEventItem) -> Creator | None:
    made: Schedule | Job | Hook | None
    if isinstance(item, FireItem):
        made = await Schedule.get_or_none(id=item.schedule_id)
    elif item.source == "job":
        made = await Job.get_or_none(id=int(item.source_id))
    else:
        made = await Hook.get_or_none(id=int(item.source_id))
    return Creator.model_validate(made.creator) if made else None
