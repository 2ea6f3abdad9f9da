"""A member's request that the owner open a group for collaboration, and the owner's answer."""

from datetime import datetime, timedelta

from pydantic import BaseModel

from cards.chat.access_requests import (
    DecideGroupAccess,
    GroupRequestView,
    RequestGroupAccess,
    RequestState,
    group_request_card,
    members_card,
)
from cards.kit.components import Card, toast
from core.clock import Clock
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.group_changes import get_or_create_group, recording, set_collaboration
from handlers.access.group_settings import own_settings
from handlers.access.people import is_on_blocklist
from handlers.admin.menu.confirmations import terms_digest
from handlers.admin.menu.views import name_of, shared_worker_view
from handlers.base.admins import copy_for, copy_to_admins, redraw_copies
from handlers.base.audit import ChangedBy, record_change
from handlers.base.clicks import ALREADY_ANSWERED, owners_own, unknown_card
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from handlers.chat.access_requests import CHECKED, LOOK_AGAIN, NOT_FOR_YOU, redraw
from handlers.chat.kept_messages import forget_messages_in
from storage.db.transaction import Transaction
from storage.models import Editor, Event, Group, Outcome
from storage.reasons import Reason
from storage.repositories import editors
from storage.repositories.inbox import Decision
from storage.repositories.outbox import Outbox, new_delivery_id

ASK_AGAIN_AFTER = timedelta(days=1)
"""The owner gets one card a day for a group, however many ask."""
MAX_ASKERS = 20
ANSWERS: dict[RequestState, LocalizedText] = {
    "opened": LocalizedText(
        en="The owner has opened this group. I kept what you asked me here in the last day.",
        zh="所有者已对成员开放本群。最近一天里 @我 的消息还在，不用重发。",
    ),
    "declined": LocalizedText(
        en="Sorry, the owner has not opened this group.", zh="抱歉，所有者没有对成员开放本群。"
    ),
}


class GroupRequest(BaseModel):
    chat_id: str
    asked_by: str
    owners_card: str
    members_cards: dict[str, str] = {}
    """Maps the delivery id of each member's card to the open id of whoever clicked it."""
    state: RequestState = "asked"
    changed_at: datetime


async def on_asked(
    tx: Transaction, services: Services, event: Event, click: Click, action: RequestGroupAccess
) -> ClickResult:
    clicked, owner = await services.outbox.find(click.message_id), services.identity.owner
    if not (clicked and owner and clicked.address.chat == action.chat_id):
        return unknown_card()
    if await is_on_blocklist(services.settings, click.open_id):
        return ClickResult(Decision(Outcome.REFUSED, Reason.BLOCKED), toast("error", NOT_FOR_YOU))
    group, row = await get_or_create_group(tx, action.chat_id), await _latest(action.chat_id)
    request = GroupRequest.model_validate(row.typed) if row else None
    decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
    if group.collaboration:
        return ClickResult(decision, card=members_card("opened"), card_id=clicked.uid)
    is_recent = request and services.clock.now() - request.changed_at < ASK_AGAIN_AFTER
    if not (row and request and is_recent and request.state != "opened"):
        row, request = await _ask_owner(tx, services, event, group, click.open_id, owner, earlier=row)
    if request.state == "asked":
        cards = [*request.members_cards.items(), (clicked.uid, click.open_id)]
        request.members_cards = dict(cards[-MAX_ASKERS:])
        await _store(tx, row, request)
        decision = Decision(Outcome.HANDLED, Reason.OPENING_ASKED)
    return ClickResult(decision, card=members_card(request.state), card_id=clicked.uid)


async def on_decided(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideGroupAccess
) -> ClickResult:
    if not (row := await Editor.get_or_none(id=action.request)):
        return unknown_card()
    request = GroupRequest.model_validate(row.typed)
    group = await get_or_create_group(tx, request.chat_id)
    said = None
    if request.state != "asked":
        decision, said = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), toast("info", ALREADY_ANSWERED)
    elif not action.allow:
        await _answer(tx, services.clock, services.outbox, services.messenger, row, request, "declined")
        await record_change(
            tx, services.clock, ChangedBy.in_chat(click.open_id), "access", "denied", group.id
        )
        decision = Decision(Outcome.HANDLED, Reason.OPENING_DECLINED)
    elif not action.terms:
        decision, said = Decision(Outcome.HANDLED, Reason.EXPERTS_CHECKED), toast("info", CHECKED)
    elif refusal := _refusal_to_open(_view(tx, services.settings, row, request, group), action):
        decision, said = refusal, toast("warning", LOOK_AGAIN)
    elif words := why_owners_expert(
        services.settings, services.identity, click.open_id, own_settings(group).defaults
    ):
        return owners_own(words)
    else:
        async with recording(tx, services.settings, services.clock, ChangedBy.in_chat(click.open_id), group):
            await set_collaboration(tx, services.settings, services.sessions, group, is_open=True)
        await _answer(tx, services.clock, services.outbox, services.messenger, row, request, "opened")
        decision = Decision(Outcome.HANDLED, Reason.COLLABORATION_OPENED)
    card = _owners_card(tx, services.settings, row, request, group)
    own = await copy_for(request.owners_card, click.open_id)
    if decision.reason in (Reason.OPENING_DECLINED, Reason.COLLABORATION_OPENED):
        await redraw_copies(tx, services, request.owners_card, card, without=own)
    return ClickResult(decision, said, card, own)


async def settle_request(tx: Transaction, services: Services, group: Group) -> None:
    """Marks the group's open request as granted, after the owner has opened the group with `/collab on`."""
    if (row := await _latest(group.id)) and row.is_open:
        request = GroupRequest.model_validate(row.typed)
        await _answer(tx, services.clock, services.outbox, services.messenger, row, request, "opened")
        await redraw_copies(
            tx,
            services,
            request.owners_card,
            _owners_card(tx, services.settings, row, request, group),
        )


def _refusal_to_open(view: GroupRequestView, action: DecideGroupAccess) -> Decision | None:
    if view.worker and view.worker.reach and view.worker.reach.obstacle:
        return Decision(Outcome.REFUSED, Reason.EXPERT_NOT_READY)
    return (
        None
        if view.worker and view.terms == action.terms
        else Decision(Outcome.REFUSED, Reason.EXPERT_WAS_EDITED)
    )


async def _ask_owner(
    tx: Transaction,
    services: Services,
    event: Event,
    group: Group,
    asker: str,
    owner: str,
    *,
    earlier: Editor | None,
) -> tuple[Editor, GroupRequest]:
    now = services.clock.now()
    request = GroupRequest(chat_id=group.id, asked_by=asker, owners_card=new_delivery_id(), changed_at=now)
    if earlier and earlier.is_open:
        unanswered = GroupRequest.model_validate(earlier.typed)
        unanswered.state, request.members_cards = "replaced", unanswered.members_cards
        await _store(tx, earlier, unanswered)
        await redraw_copies(
            tx,
            services,
            unanswered.owners_card,
            _owners_card(tx, services.settings, earlier, unanswered, group),
        )
    row = await editors.add(tx, _subject(group.id), group.version, {}, now)
    card = _owners_card(tx, services.settings, row, request, group)
    sent = await services.messenger.send_card(
        tx, await private_chat_with(owner), card, uid=request.owners_card, event_id=event.id
    )
    await copy_to_admins(tx, services, sent, card)
    return row, request


async def _answer(
    tx: Transaction,
    clock: Clock,
    outbox: Outbox,
    messenger: Messenger,
    row: Editor,
    request: GroupRequest,
    state: RequestState,
) -> None:
    request.state, request.changed_at = state, clock.now()
    await _store(tx, row, request)
    if state == "declined":
        await forget_messages_in(tx, request.chat_id)
    for uid in request.members_cards:
        await redraw(tx, clock, outbox, messenger, uid, members_card(state))
    # Also send a message, since an edited card notifies nobody.
    if latest := await outbox.find(list(request.members_cards)[-1]):
        askers = tuple(dict.fromkeys(request.members_cards.values()))
        await messenger.send_text(tx, latest.address, ANSWERS[state], mentions=askers)


def _owners_card(
    tx: Transaction, settings: Settings, row: Editor, request: GroupRequest, group: Group
) -> Card:
    return group_request_card(_view(tx, settings, row, request, group))


def _view(
    tx: Transaction, settings: Settings, row: Editor, request: GroupRequest, group: Group
) -> GroupRequestView:
    view = GroupRequestView(id=row.id, group=name_of(group), asked_by=request.asked_by, state=request.state)
    if request.state != "asked":
        return view
    worker = shared_worker_view(tx, settings, own_settings(group).defaults)
    return view.model_copy(update={"worker": worker, "terms": terms_digest(settings, group, "collab_on")})


async def _latest(chat_id: str) -> Editor | None:
    return await Editor.filter(subject=_subject(chat_id)).order_by("-id").first()


async def _store(tx: Transaction, row: Editor, request: GroupRequest) -> None:
    await editors.store(tx, row, request.model_dump(mode="json"), is_open=request.state == "asked")


def _subject(chat_id: str) -> str:
    return f"request of {chat_id}"
