"""A person's access to the bot, from refusal and request to approval and revocation, with its cards."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import RootModel

from cards.chat.access_requests import (
    MAX_EXPERT_OPTIONS,
    AccessRequestView,
    CheckAccess,
    DecideAccess,
    ExpertOption,
    RequestAccess,
    StrangerView,
    access_request_card,
    closed_group_card,
    stranger_card,
)
from cards.kit.components import Card, toast
from core.address import Address
from core.clock import Clock
from core.config.groups import Execution
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.content import text_of
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.people import expert_for, is_blocked, may_chat, named_experts
from handlers.access.topics import is_responder
from handlers.base.admins import EDITABLE_FOR, copy_to_admins, is_owner_or_admin
from handlers.base.audit import ChangedBy, record_change
from handlers.base.clicks import NOT_YOURS, not_a_responder, owners_own, unknown_card
from handlers.base.directory import find_person, private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from handlers.chat.expert_reach import reach_digest, reach_for_others
from handlers.chat.kept_messages import has_kept_messages
from handlers.chat.message_context import MessageContext
from sessions.updates import AccessChanged
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Access, Delivery, Event, Outcome, Person
from storage.reasons import Reason
from storage.repositories import facts
from storage.repositories.inbox import Decision
from storage.repositories.outbox import Outbox

REFUSAL_INTERVAL = timedelta(hours=1)
MAX_REFUSALS_PER_CHAT = 10
"""The most people who are told of a refusal in one chat within `REFUSAL_INTERVAL`."""
ToldAt = RootModel[dict[str, datetime]]


async def claim_refusal(tx: Transaction, chat_id: str, open_id: str, now: datetime) -> bool:
    """Whether to send this person a refusal in this chat now. If so, it records that they have been told."""
    key = f"refusals in {chat_id}"
    told = await facts.get(key, ToldAt) or ToldAt({})
    # A time in the future was recorded before the clock was set back.
    recent = {who: at for who, at in told.root.items() if abs(now - at) < REFUSAL_INTERVAL}
    if open_id in recent or len(recent) >= MAX_REFUSALS_PER_CHAT:
        return False
    await facts.set(tx, key, ToldAt(recent | {open_id: now}))
    return True


STATES_FOR_APPLICANT: dict[str, str] = {Access.NONE: Access.REFUSED, Access.LISTED: Access.ALLOWED}
STATES_FOR_OWNER: dict[str, str] = {
    Access.NONE: Access.ENDED,
    Access.REFUSED: Access.ENDED,
    Access.LISTED: Access.ALLOWED,
}


def applicant_card(person: Person) -> Card:
    state = STATES_FOR_APPLICANT.get(person.access, person.access)
    return stranger_card(StrangerView.model_validate({"open_id": person.open_id, "state": state}))


def owners_card(tx: Transaction, settings: Settings, person: Person) -> Card:
    """The owner's card for a person's access request. While that is open, call it only in `write_with_readiness`."""
    state = STATES_FOR_OWNER.get(person.access, person.access)
    view: dict[str, object] = {"open_id": person.open_id, "name": person.name, "state": state}
    if state == Access.ASKED:
        view["offers"] = [
            offer_of(tx, settings, name) for name in list(settings.experts)[:MAX_EXPERT_OPTIONS]
        ]
    elif state == Access.ALLOWED:
        view["expert"] = expert_for(settings, is_owner=False, person=person)
    return access_request_card(AccessRequestView.model_validate(view))


def offer_of(tx: Transaction, settings: Settings, name: str) -> ExpertOption:
    expert = settings.experts[name]
    terms = reach_digest(settings, name, expert)
    return ExpertOption(expert=name, reach=reach_for_others(tx, settings, name, expert), terms=terms)


async def send_applicant_card(
    tx: Transaction,
    clock: Clock,
    outbox: Outbox,
    messenger: Messenger,
    person: Person,
    address: Address,
    *,
    event_id: int | None = None,
) -> None:
    """Sends the person a new access card, since an edit would not notify them. The caller saves `person`."""
    await redraw(
        tx,
        clock,
        outbox,
        messenger,
        person.access_card,
        stranger_card(StrangerView(open_id=person.open_id, state="replaced")),
    )
    person.access_card = (
        await messenger.send_card(tx, address, applicant_card(person), event_id=event_id)
    ).uid


async def redraw_applicant_card(
    tx: Transaction, clock: Clock, outbox: Outbox, messenger: Messenger, person: Person
) -> None:
    await redraw(tx, clock, outbox, messenger, person.access_card, applicant_card(person))


async def redraw_owners_cards(
    tx: Transaction, services: Services, person: Person, *, clicked: str | None = None
) -> None:
    """Updates the owner's and the admins' cards about this person, except the `clicked` one: its response does that."""
    chat = (await private_chat_with(person.open_id)).chat
    asked = await Event.filter(chat_id=chat, reason=Reason.ACCESS_ASKED).values_list("id", flat=True)
    for sent in await Delivery.filter(event_id__in=asked, updates=None):
        if not clicked or sent.message_id != clicked:
            await redraw(
                tx,
                services.clock,
                services.outbox,
                services.messenger,
                sent.uid,
                owners_card(tx, services.settings, person),
            )


async def has_request_expired(clock: Clock, person: Person) -> bool:
    """Whether they asked so long ago that the owner's card takes no click any more."""
    if person.access != Access.ASKED:
        return False
    chat, since = (await private_chat_with(person.open_id)).chat, clock.now() - EDITABLE_FOR
    return not await Event.exists(chat_id=chat, reason=Reason.ACCESS_ASKED, received_at__gt=since)


async def redraw(
    tx: Transaction, clock: Clock, outbox: Outbox, messenger: Messenger, uid: str | None, card: Card
) -> None:
    """Updates a card, if it was sent or is queued, and Feishu still lets it be edited."""
    sent = await outbox.find(uid) if uid else None
    if sent and (sent.message_id or sent.is_pending) and clock.now() - sent.created_at < EDITABLE_FOR:
        await messenger.update(tx, sent.address, sent.uid, card.to_json())


NOW_THE_OWNER = LocalizedText(en="You are now this bot's owner.", zh="你现在是这个机器人的所有者了。")
NO_OWNER_YET = LocalizedText(
    en="This bot has no owner yet. If you run it, send it the one-time code from its terminal in a private chat.",
    zh="这个机器人还没有所有者。如果它是你运行的，请在私聊里发送终端上显示的一次性验证码。",
)
NOT_FOR_YOU = LocalizedText(en="Sorry, my owner has not given you access.", zh="抱歉，所有者没有为你开通。")
LOOK_AGAIN = LocalizedText(
    en="Not allowed yet: that expert has changed. The card now shows how it stands.",
    zh="尚未同意：这位专家的情况有变，卡片已更新，请重新查看。",
)
CHECKED = LocalizedText(en="Checked.", zh="已重新检查。")
MAY_REQUEST_ACCESS = (Access.NONE, Access.REFUSED, Access.ENDED)
ACCESS_GRANTED = LocalizedText(en="You have access now.", zh="已为你开通，现在可以使用了。")
NO_NEED_TO_RESEND = LocalizedText(
    en="You have access now. I kept what you sent, so there is no need to send it again.",
    zh="已为你开通。你之前发的消息还在，不用重发。",
)


async def claim_or_refuse(
    tx: Transaction, services: Services, event: Event, where: MessageContext
) -> Decision:
    has_code = where.private and services.identity.is_code(text_of(where.message))
    if has_code and await services.identity.claim(tx, where.message.sender_id):
        by = ChangedBy.in_chat(where.message.sender_id)
        await record_change(tx, services.clock, by, "settings", "changed", after={"owner": by.person})
        await services.messenger.send_text(tx, where.address, NOW_THE_OWNER, event_id=event.id)
        return Decision(Outcome.HANDLED, Reason.OWNER_CLAIMED)
    await services.messenger.send_text(tx, where.address, NO_OWNER_YET, event_id=event.id)
    return Decision(Outcome.REFUSED, Reason.NO_OWNER)


async def refuse_stranger(
    tx: Transaction, services: Services, event: Event, where: MessageContext
) -> Decision:
    person = await Person.get(open_id=where.message.sender_id)
    if is_blocked(services.settings, person):
        return await refuse_blocked(tx, services, event, where)
    await _show_access_status(
        tx, services.clock, services.outbox, services.messenger, event, person, where.address
    )
    return Decision(
        Outcome.REFUSED, Reason.ACCESS_ENDED if person.access == Access.ENDED else Reason.STRANGER
    )


async def refuse_blocked(
    tx: Transaction, services: Services, event: Event, where: MessageContext
) -> Decision:
    """Refuses a blocked person's message. A revocation is explained in private, so the group does not learn of it."""
    person = await Person.get(open_id=where.message.sender_id)
    if where.private:
        await _show_access_status(
            tx, services.clock, services.outbox, services.messenger, event, person, where.address
        )
    elif person.access == Access.REVOKED:
        await _show_access_status(
            tx,
            services.clock,
            services.outbox,
            services.messenger,
            event,
            person,
            await private_chat_with(person.open_id),
        )
    elif await claim_refusal(tx, where.address.chat, person.open_id, services.clock.now()):
        await services.messenger.send_text(tx, where.address, NOT_FOR_YOU, event_id=event.id)
    return Decision(Outcome.REFUSED, Reason.BLOCKED)


async def refuse_in_group(
    tx: Transaction, services: Services, event: Event, where: MessageContext
) -> Decision:
    settings, chat_id, sender = services.settings, where.address.chat, where.message.sender_id
    if await claim_refusal(tx, chat_id, sender, services.clock.now()):
        card = closed_group_card(
            chat_id,
            may_chat=may_chat(settings, sender, where.person),
            is_responder=await is_responder(settings, where.group, sender),
        )
        await services.messenger.send_card(tx, where.address, card, event_id=event.id)
    return Decision(Outcome.REFUSED, Reason.GROUP_IS_OWNER_ONLY)


async def _show_access_status(
    tx: Transaction,
    clock: Clock,
    outbox: Outbox,
    messenger: Messenger,
    event: Event,
    person: Person,
    address: Address,
) -> None:
    """Sends the person their access card, unless a recent card already tells them the same."""
    card = await outbox.find(person.access_card) if person.access_card else None
    if person.access == Access.NONE or await has_request_expired(clock, person):
        person.access = Access.REFUSED
    elif card and abs(clock.now() - card.created_at) < REFUSAL_INTERVAL:
        return
    await send_applicant_card(tx, clock, outbox, messenger, person, address, event_id=event.id)
    await tx.save(person)


async def record_guest(tx: Transaction, services: Services, where: MessageContext) -> None:
    """Records a guest whom the settings let in, so that `/menu` lists them and they are told when access ends."""
    if where.person and where.person.access in (Access.ALLOWED, Access.LISTED):
        return
    person = await Person.get(open_id=where.message.sender_id)
    if person.access != Access.ALLOWED and may_chat(services.settings, person.open_id, person):
        await _change(tx, services, person, Access.LISTED)


async def on_access_asked(
    tx: Transaction, services: Services, event: Event, click: Click, action: RequestAccess
) -> ClickResult:
    person, owner = await find_person(action.open_id), services.identity.owner
    if not person or not owner or click.open_id != person.open_id:
        return not_a_responder(NOT_YOURS)
    decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
    if person.access in MAY_REQUEST_ACCESS:
        person.access, person.expert = Access.ASKED, None
        await tx.save(person)
        card = owners_card(tx, services.settings, person)
        sent = await services.messenger.send_card(tx, await private_chat_with(owner), card, event_id=event.id)
        await copy_to_admins(tx, services, sent, card)
        decision = Decision(Outcome.HANDLED, Reason.ACCESS_ASKED)
    return ClickResult(decision, card=applicant_card(person), card_id=person.access_card)


async def on_access_decided(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideAccess
) -> ClickResult:
    person = await find_person(action.open_id)
    if not person or not is_owner_or_admin(services, click.open_id):
        return not_a_responder(NOT_YOURS)
    if person.access != Access.ASKED:
        return ClickResult(
            Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED),
            card=owners_card(tx, services.settings, person),
        )
    chosen = [Execution(expert=action.expert)] if action.allow else []
    if words := why_owners_expert(services.settings, services.identity, click.open_id, *chosen):
        return owners_own(words)
    if action.allow and (refusal := _refusal_to_allow(tx, services.settings, action)):
        return ClickResult(refusal, toast("warning", LOOK_AGAIN), owners_card(tx, services.settings, person))
    person.expert, person.other_experts = action.expert if action.allow else None, ()
    await _change(
        tx, services, person, Access.ALLOWED if action.allow else Access.DENIED, clicked=click.message_id
    )
    await record_change(
        tx,
        services.clock,
        ChangedBy.in_chat(click.open_id),
        "access",
        "allowed" if action.allow else "denied",
        person.open_id,
        after={"expert": person.expert},
    )
    if action.allow:
        await _welcome(tx, services, person, event_id=event.id)
    await services.sessions.announce(tx, AccessChanged(services.settings))
    decision = Decision(Outcome.HANDLED, Reason.ACCESS_ALLOWED if action.allow else Reason.ACCESS_DENIED)
    return ClickResult(decision, card=owners_card(tx, services.settings, person))


def _refusal_to_allow(tx: Transaction, settings: Settings, action: DecideAccess) -> Decision | None:
    offer = offer_of(tx, settings, action.expert) if action.expert in settings.experts else None
    if offer and offer.reach.obstacle:
        return Decision(Outcome.REFUSED, Reason.EXPERT_NOT_READY)
    return (
        None if offer and offer.terms == action.terms else Decision(Outcome.REFUSED, Reason.EXPERT_WAS_EDITED)
    )


async def on_access_checked(
    tx: Transaction, services: Services, event: Event, click: Click, action: CheckAccess
) -> ClickResult:
    if not (person := await find_person(action.open_id)):
        return unknown_card()
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.EXPERTS_CHECKED),
        toast("info", CHECKED),
        owners_card(tx, services.settings, person),
    )


async def allow(
    tx: Transaction, services: Services, open_id: str, name: str, experts: Sequence[str], by: ChangedBy
) -> None:
    """Lets someone in, or changes their experts. The caller announces `AccessChanged`, once for all of them."""
    person = await find_person(open_id) or Person(open_id=open_id, access=Access.NONE)
    before = {"experts": named_experts(services.settings, person) or None}
    await record_change(
        tx, services.clock, by, "access", "allowed", open_id, before=before, after={"experts": experts}
    )
    was_turned_away = person.access in (Access.REFUSED, Access.ASKED, Access.ENDED) and person.access_card
    person.name, person.expert, person.other_experts = (
        person.name or name or None,
        experts[0],
        tuple(experts[1:]),
    )
    await _change(tx, services, person, Access.ALLOWED)
    if was_turned_away:
        await _welcome(tx, services, person)


async def _welcome(
    tx: Transaction, services: Services, person: Person, *, event_id: int | None = None
) -> None:
    """Sends a message, since their edited card notifies nobody."""
    address = await private_chat_with(person.open_id)
    words = NO_NEED_TO_RESEND if await has_kept_messages(services.clock, address.chat) else ACCESS_GRANTED
    await services.messenger.send_text(tx, address, words, event_id=event_id)


async def revoke(tx: Transaction, services: Services, person: Person, by: ChangedBy) -> None:
    await record_change(
        tx, services.clock, by, "access", "revoked", person.open_id, before={"expert": person.expert}
    )
    person.expert = None
    await _end(tx, services, person, Access.REVOKED)
    await services.sessions.announce(tx, AccessChanged(services.settings))


async def unblock(tx: Transaction, services: Services, person: Person, by: ChangedBy) -> None:
    """Lifts a block. The person is then like anyone else: let in by the settings or a group, or free to ask."""
    await record_change(tx, services.clock, by, "access", "unblocked", person.open_id)
    person.access = Access.NONE
    is_in = may_chat(services.settings, person.open_id, person)
    await _change(tx, services, person, Access.LISTED if is_in else Access.NONE)


async def sync_access_with_settings(tx: Transaction, services: Services) -> None:
    """Tell those whom the settings no longer let in, and note those whom they let in again."""
    settings = services.settings
    # Guests whose last message came before larkwatch began to record guests.
    for person in await sql.models(
        Person,
        "SELECT * FROM person WHERE access IN ('none', 'refused') AND open_id IN (SELECT peer FROM chat"
        " JOIN session ON session.conversation = chat.id WHERE has_had_a_message)",
    ):
        if person.open_id != services.identity.owner and may_chat(settings, person.open_id, person):
            await _change(tx, services, person, Access.LISTED)
    for person in await Person.filter(open_id__in=settings.admins, access__in=(Access.ASKED, Access.DENIED)):
        await _change(tx, services, person, Access.LISTED)
    for person in await Person.filter(access=Access.ASKED):
        if may_chat(settings, person.open_id, person):
            await _change(tx, services, person, Access.LISTED)
            await _welcome(tx, services, person)
    for person in await Person.filter(access__in=(Access.ALLOWED, Access.LISTED, Access.ENDED)):
        if named_experts(settings, person):
            access = Access.ALLOWED
        else:
            access = Access.LISTED if may_chat(settings, person.open_id, person) else Access.ENDED
        if access != person.access and person.open_id != services.identity.owner:
            await (_end if access == Access.ENDED else _change)(tx, services, person, access)


async def _change(
    tx: Transaction, services: Services, person: Person, access: Access, *, clicked: str | None = None
) -> None:
    person.access = access
    await tx.save(person)
    await redraw_applicant_card(tx, services.clock, services.outbox, services.messenger, person)
    await redraw_owners_cards(tx, services, person, clicked=clicked)


async def _end(tx: Transaction, services: Services, person: Person, access: Access) -> None:
    """Ends a person's access and tells them, unless they have never written."""
    has_written, person.access = person.access == Access.LISTED, access
    address = await private_chat_with(person.open_id)
    if has_written or address.chat != person.open_id:
        await send_applicant_card(tx, services.clock, services.outbox, services.messenger, person, address)
    await tx.save(person)
    await redraw_owners_cards(tx, services, person)
