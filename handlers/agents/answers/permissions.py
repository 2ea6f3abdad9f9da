"""Permission cards: where one goes, what a click on it does, and how it folds away."""

from typing import cast

from cards.agents.permission import (
    REASON_FIELD,
    USE_RETRY,
    CoverageView,
    DecidePermission,
    PermissionCardState,
    PermissionView,
    overflow,
    permission_card,
    permission_post,
    withheld_card,
)
from cards.delivery.messages import Part
from cards.kit.components import toast
from cards.kit.inputs import INPUT_LENGTH
from cards.kit.text import sentences
from core.address import Address
from core.clock import Clock
from core.config.settings import Settings
from core.language import LocalizedText
from core.lenient_json import as_text
from core.untrusted_text import escape, unescape
from feishu.events import Click
from handlers.access.approvers import Approvers, approvers_of
from handlers.agents.answers.views import offers_retry
from handlers.base.admins import add_copy, copy_for, redraw_copies
from handlers.base.audit import Action, ChangedBy, Values, record_change
from handlers.base.clicks import WAITING_FOR_SOMEONE_ELSE, not_a_responder, unknown_card
from handlers.base.content import PRIVATELY
from handlers.base.directory import find_person, private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.messenger import part_content
from handlers.base.services import Services
from handlers.chat.permission_replies import part_id, was_all_shown
from sessions.hosted.grants import OFFER, OWNER, Coverage
from sessions.mailbox.items import MessageItem
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import Approval, ApprovalState, Event, Outcome, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.outbox import Outbox, new_delivery_id

ANSWERED = {
    Reason.PERMISSION_ALLOWED: LocalizedText(en="Allowed.", zh="已允许。"),
    Reason.PERMISSION_GRANTED: LocalizedText(en="Allowed for this conversation.", zh="本会话内都已允许。"),
    Reason.PERMISSION_DENIED: LocalizedText(en="Denied.", zh="已拒绝。"),
    Reason.PERMISSION_DENIED_WITH_REASON: LocalizedText(
        en="Denied. The agent gets your reason.", zh="已拒绝，理由会转告 Agent。"
    ),
}
ALREADY_ANSWERED = (
    Reason.ALREADY_ANSWERED,
    LocalizedText(en="This was already answered.", zh="这项请求已经处理过了。"),
)
EXPIRED = (Reason.CARD_EXPIRED, LocalizedText(en="This request has expired.", zh="这项请求已过期。"))
TOO_LATE: dict[str, tuple[Reason, LocalizedText]] = {
    ApprovalState.ALLOWED: ALREADY_ANSWERED,
    ApprovalState.DENIED: ALREADY_ANSWERED,
    ApprovalState.EXPIRED: EXPIRED,
    ApprovalState.VOID: (Reason.TURN_OVER, LocalizedText(en="That run has ended.", zh="那次运行已经结束。")),
}
NOT_ALL_SHOWN = LocalizedText(
    en="Part of this request could not be shown, so it can only be denied.",
    zh="这项请求有一部分未能显示，因此只能拒绝。",
)


async def show_request(
    tx: Transaction, services: Services, approval: Approval, turn: Turn, session: Session, address: Address
) -> None:
    approvers = await approvers_of(services.settings, services.identity, turn, session, approval)
    approval.requester_may_answer = approvers.requester is not None
    view = await _view(services.settings, approvers, approval, turn, session)
    if view.asked_by and (owner := services.identity.owner):
        diverted = address.model_copy(update={"person": owner})
        address = diverted if address.traits.diverts_cards else await private_chat_with(owner)
    elif address.private and not address.topic:
        address = address.model_copy(update={"reply_to": None})  # A quote would outlast the folded card.
    event_id = await services.hosting.turns.first_event_id(turn)
    approval.card = new_delivery_id()
    await _send(tx, services, view, address, approval.card, event_id)
    for admin in approvers.admins if view.asked_by else ():
        copy = new_delivery_id()
        await _send(tx, services, view, await private_chat_with(admin), copy, event_id)
        await add_copy(tx, services.clock, approval.card, copy, admin)
    await services.hosting.approvals.save_shown(tx, approval)


async def _send(
    tx: Transaction,
    services: Services,
    view: PermissionView,
    address: Address,
    uid: str,
    event_id: int | None,
) -> None:
    for number, part in enumerate(overflow(view)):
        content = part_content(part).model_dump() | PRIVATELY
        await services.outbox.add(tx, address, content, uid=part_id(uid, number), event_id=event_id)
    # Feishu refuses a whole card for one mention of someone whom it does not know.
    plain = permission_post(view, services.settings.lang) if view.mentions else None
    card = part_content(
        Part("interactive", permission_card(view).to_json(), plain), fallback_card=withheld_card(view)
    )
    await services.outbox.add(tx, address, card.model_dump(), uid=uid, event_id=event_id)


async def fold_request(
    tx: Transaction, services: Services, approval: Approval, turn: Turn, session: Session
) -> None:
    if approval.card:
        approvers = await approvers_of(services.settings, services.identity, turn, session, approval)
        closed = permission_card(await _view(services.settings, approvers, approval, turn, session))
        await redraw_copies(tx, services, approval.card, closed)


async def asked_below_its_card(outbox: Outbox, turn: Turn, address: Address) -> bool:
    """Whether one of the turn's requests was posted in its own conversation."""
    latest = await Approval.filter(turn_id=turn.id).order_by("-id").first()
    card = await outbox.find(latest.card) if latest and latest.card else None
    return card is not None and card.conversation == address.conversation


async def on_permit(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecidePermission
) -> ClickResult:
    approval = await Approval.get_or_none(id=action.approval)
    if not (approval and approval.card):
        return unknown_card()
    turn = await Turn.get(id=approval.turn_id)
    session = await Session.get(id=turn.session_id)
    approvers = await approvers_of(services.settings, services.identity, turn, session, approval)
    if click.open_id not in approvers.everyone:
        return not_a_responder(WAITING_FOR_SOMEONE_ELSE)
    is_open, approvals = approval.state == ApprovalState.OPEN, services.hosting.approvals
    own = await copy_for(approval.card, click.open_id)
    if is_open and action.allow and not await was_all_shown(services.outbox, own):
        return ClickResult(Decision(Outcome.REFUSED, Reason.REQUEST_NOT_SHOWN), toast("error", NOT_ALL_SHOWN))
    if action.allow:
        is_answered = await approvals.allow(tx, approval, by=click.open_id, granting=action.granting)
        reason = Reason.PERMISSION_GRANTED if approval.granted else Reason.PERMISSION_ALLOWED
    else:
        words = await _typed_reason(event, click, turn, is_owner=click.open_id == approvers.owner)
        is_answered = await approvals.deny(tx, approval, by=click.open_id, reason=words)
        reason = Reason.PERMISSION_DENIED_WITH_REASON if words else Reason.PERMISSION_DENIED
    view = await _view(services.settings, approvers, approval, turn, session)
    if is_answered:
        decision = Decision(Outcome.HANDLED, reason, address=turn.address)
        await redraw_copies(tx, services, approval.card, permission_card(view), without=own)
        if approval.granted:
            granted = {
                "covers": list(map(grant_name, OFFER.validate_json(approval.offer or "[]"))),
                "for": approval.speaker,
            }
            await record_grant(tx, services.clock, session, click.open_id, "allowed", after=granted)
        return ClickResult(decision, toast("success", ANSWERED[reason]), permission_card(view), own)
    if view.state == "open":  # The request has expired, but its turn has not recorded that yet.
        view = view.model_copy(update={"state": "expired"})
    reason, too_late = TOO_LATE[view.state]
    too_late = sentences(too_late, USE_RETRY if view.state == "void" and view.can_retry else None)
    return ClickResult(Decision(Outcome.IGNORED, reason), toast("info", too_late), permission_card(view), own)


async def _typed_reason(event: Event, click: Click, turn: Turn, *, is_owner: bool) -> MessageItem | None:
    typed = storable(as_text(click.form_value.get(REASON_FIELD)).strip()[:INPUT_LENGTH])
    if not (typed and turn.address):
        return None
    person = await find_person(click.open_id)
    return MessageItem(
        address=turn.address,
        message_id=click.message_id,
        sender_id=click.open_id,
        role="owner" if is_owner else "member",
        name=person.name if person else None,
        text=typed if is_owner else escape(typed),
        written_at=event.received_at,
    )


async def _view(
    settings: Settings, approvers: Approvers, approval: Approval, turn: Turn, session: Session
) -> PermissionView:
    address, person = turn.address or session.address, turn.requester or session.starter
    # The card of someone's private work goes to the owner if that person may not answer it.
    is_diverted = address.shows_cards_privately and person not in (approvers.owner, approvers.requester)
    reason = MessageItem.model_validate_json(approval.reason) if approval.reason else None
    return PermissionView(
        id=approval.id,
        expert=session.expert,
        kind=approval.kind or "other",
        title=approval.title,
        detail=approval.detail,
        offer=tuple(map(coverage_view, OFFER.validate_json(approval.offer or "[]"))),
        serves=speaker_view(approval.speaker or OWNER, approvers.owner) if address.is_group else None,
        asked_by=person if is_diverted else None,
        in_comment=address.traits.in_document,
        mentions=approvers.everyone if address.is_group else (),
        responders_may_answer=bool(approvers.responders),
        can_retry=bool(turn.card) and not is_diverted and await _may_be_retried(turn, session),
        requester_may_answer=approvers.requester is not None,
        expires_at=settings.local(approval.expires_at),
        state="granted" if approval.granted else cast(PermissionCardState, str(approval.state)),
        decided_by=approval.decided_by,
        reason=unescape(reason.text) if reason else "",
    )


async def record_grant(
    tx: Transaction,
    clock: Clock,
    session: Session,
    person: str,
    action: Action,
    *,
    before: Values | None = None,
    after: Values | None = None,
) -> None:
    """Records a change of what a conversation's agent may do unasked."""
    await record_change(
        tx,
        clock,
        ChangedBy.in_chat(person),
        "grant",
        action,
        session.address.chat,
        before=before,
        after=after,
    )


def grant_name(coverage: Coverage) -> str:
    """What a grant covers, without a command's arguments, which may hold a secret."""
    program = next((word for word in coverage.subject.split() if "=" not in word), "")
    return f"{coverage.kind}: {program.removesuffix(':')}" if program else coverage.kind


def coverage_view(coverage: Coverage) -> CoverageView:
    return CoverageView(kind=coverage.kind, subject=coverage.subject)


def speaker_view(speaker: str, owner: str | None) -> str:
    """An open id, or the kind of source whose words these are."""
    return owner or speaker if speaker == OWNER else speaker


async def _may_be_retried(turn: Turn, session: Session) -> bool:
    return offers_retry(turn, session) and not await Turn.exists(batch_id=turn.batch_id, retry_of=turn.id)
