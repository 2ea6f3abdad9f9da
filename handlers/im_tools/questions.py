"""Confirm and form cards, from the tool that asks to the first valid answer or the expiry."""

import json
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from cards.im_tools.form_fields import FormFields, InvalidAnswer, read_answers, without_secrets
from cards.im_tools.questions import Answer, ConfirmView, FormView, confirm_card, form_card
from cards.im_tools.questions import Outcome as Ending
from cards.kit.components import Card, Template, toast
from core.caller import Caller
from core.clock import Clock
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.targets import TargetArguments
from handlers.base.clicks import ALREADY_ANSWERED, EXPIRED, unknown_card
from handlers.base.feature import ClickResult
from handlers.base.router import record_decision
from handlers.base.sends import Posted
from handlers.base.services import Services
from handlers.delivery.results import posted_result
from handlers.im_tools.blocking_call import BlockingCall
from handlers.im_tools.live_cards import (
    CARDS,
    People,
    find_card,
    forward_to_agent,
    is_orphaned,
    refusal_of,
    register_card,
    save_view,
    send_card,
)
from sessions.mailbox.items import CallbackItem, LeasedItem, SenderRole
from storage.db.transaction import Transaction, bind
from storage.fields import EPOCH
from storage.models import CardKind, Event, LiveCard, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent
from storage.repositories.outbox import new_delivery_id

MAX_CONTEXT_CHARS = 8000
STILL_OPEN = (
    "Your client could not wait any longer. The card is still open: its answer will come in a watch,"
    " or as a later prompt."
)

Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _as_object(given: Any) -> Any:
    """Reads `context` as an object, also from JSON text. Any other value is wrapped as `{"context": value}`."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = json.loads(given)
    if len(json.dumps(given, ensure_ascii=False)) > MAX_CONTEXT_CHARS:
        raise ValueError(f"it is over {MAX_CONTEXT_CHARS} characters long")
    return given if isinstance(given, dict) else {"context": given}


class QuestionArguments(TargetArguments):
    title: Title
    body: str | None = None
    """Markdown."""
    blocking: bool = False
    """Wait here for the answer. Leave it false in the watch loop."""
    timeout_seconds: int = Field(default=3600, ge=10, le=86400)
    """When the card expires."""
    context: Annotated[dict[str, Any], BeforeValidator(_as_object)] | None = None
    """Comes back as the callback's `value`. It is never sent to Feishu."""
    responders: People = ()
    """Open ids of who may answer. By default, the owner and whoever is being answered."""


class ConfirmArguments(QuestionArguments):
    confirm_label: str | None = None
    cancel_label: str | None = None
    template: Template = "red"
    """The header's colour."""


class FormArguments(QuestionArguments):
    fields: FormFields
    submit_label: str | None = None


class QuestionResult(Posted):
    expires_at: str
    timed_out: bool = False
    action: Literal["confirm", "cancel", "form_submit", "timeout"] | None = None
    """Only when blocking."""
    open_id: str | None = None
    role: SenderRole | None = None
    form_value: dict[str, Any] | None = None
    note: str | None = None


async def feishu_im_send_confirm(
    services: Services, caller: Caller, arguments: ConfirmArguments
) -> QuestionResult:
    """Ask for a yes or no with a card. Use it before anything irreversible, listing what is affected.

    The answer comes in a watch's `card_callbacks` as `confirm`, `cancel` or `expired`.
    """
    view = ConfirmView(
        id=new_delivery_id(),
        title=arguments.title,
        body=arguments.body,
        confirm_label=arguments.confirm_label,
        cancel_label=arguments.cancel_label,
        template=arguments.template,
        expires_at=_expiry(services.settings, services.clock, arguments),
    )
    return await _ask(services, caller, arguments, view)


async def feishu_im_send_form(services: Services, caller: Caller, arguments: FormArguments) -> QuestionResult:
    """Collect values with a form. A `hidden` field is a password, and is never shown or kept.

    The answer comes in a watch's `card_callbacks` as `form_submit` with `form_value`, `cancel` or `expired`.
    """
    view = FormView(
        id=new_delivery_id(),
        title=arguments.title,
        body=arguments.body,
        submit_label=arguments.submit_label,
        fields=arguments.fields,
        expires_at=_expiry(services.settings, services.clock, arguments),
    )
    return await _ask(services, caller, arguments, view)


def _expiry(settings: Settings, clock: Clock, arguments: QuestionArguments) -> datetime:
    return settings.local(clock.after(arguments.timeout_seconds))


async def _ask(
    services: Services, caller: Caller, arguments: QuestionArguments, view: ConfirmView | FormView
) -> QuestionResult:
    kind, card = (
        (CardKind.FORM, form_card(view))
        if isinstance(view, FormView)
        else (CardKind.CONFIRM, confirm_card(view))
    )
    destination = await arguments.destination(services, caller)
    record = bind(
        register_card,
        *(services.clock, services.database, services.sessions, caller, view.id, kind, destination),
        view=view,
        responders=arguments.responders,
        context=arguments.context,
        expires_at=view.expires_at,
        blocking=arguments.blocking,
    )
    blocked = BlockingCall(services, caller, view.id) if arguments.blocking else None
    delivery = await send_card(services, caller, view.id, card, destination, record)
    # When a call is tried again, the card is the one that its first try sent.
    expires_at = (await LiveCard.get(id=delivery.uid)).expires_at or view.expires_at
    result = QuestionResult(**dict(posted_result(delivery)), expires_at=services.settings.iso(expires_at))
    if not blocked:
        return result
    answer = await blocked.wait(delivery.uid, expires_at)
    latest = await services.outbox.find(delivery.uid) or delivery
    return result.model_copy(
        update=dict(posted_result(latest)) | _outcome(answer, kind, services.identity.owner)
    )


def _outcome(answer: LeasedItem | None, kind: CardKind, owner: str | None) -> dict[str, Any]:
    if not answer or not isinstance(answer.item, CallbackItem):
        return {"action": "timeout", "timed_out": True, "note": STILL_OPEN}
    if answer.item.action == "expired":
        return {"action": "timeout", "timed_out": True}
    return {
        "action": answer.item.action,
        "open_id": answer.item.open_id,
        "role": answer.item.role(owner),
        "form_value": answer.answers if kind == CardKind.FORM else None,
        "note": answer.problem,
    }


CARD_EXPIRED = "card.expired"
MAX_EXPIRIES_PER_COMMIT = 20

Question = ConfirmView | FormView
EndingKind = Literal["confirmed", "cancelled", "submitted", "expired", "withdrawn"]
CHOICES: dict[str, tuple[str, EndingKind, LocalizedText]] = {
    "confirm": ("confirm", "confirmed", LocalizedText(en="Confirmed.", zh="已确认。")),
    "cancel": ("cancel", "cancelled", LocalizedText(en="Cancelled.", zh="已取消。")),
    "submit": ("form_submit", "submitted", LocalizedText(en="Submitted.", zh="已提交。")),
}


async def on_answer(
    tx: Transaction, services: Services, event: Event, click: Click, action: Answer
) -> ClickResult:
    card = await find_card(action.card)
    if not card or card.kind not in (CardKind.CONFIRM, CardKind.FORM):
        return unknown_card()
    if refusal := await refusal_of(services.settings, services.sessions, services.identity, card, click):
        return refusal
    view = _view_of(card)
    is_overdue = card.expires_at and card.expires_at <= services.clock.now()
    if card.is_open and (is_overdue or await is_orphaned(tx, services.sessions, services.hosting, card)):
        view = await _expire(tx, services, card)
    if view.outcome:
        expired = view.outcome.kind in ("expired", "withdrawn")
        decision = Decision(Outcome.IGNORED, Reason.CARD_EXPIRED if expired else Reason.ALREADY_ANSWERED)
        return ClickResult(
            decision, toast("info", EXPIRED if expired else ALREADY_ANSWERED), _render(view), card.id
        )

    name, ending, thanks = CHOICES[action.choice]
    answers: dict[str, Any] = {}
    if isinstance(view, FormView) and action.choice == "submit":
        try:
            answers = read_answers(view.fields, click.form_value)
        except InvalidAnswer as problem:
            return ClickResult(
                Decision(Outcome.REFUSED, Reason.BAD_ANSWER, str(problem)), toast("error", problem.phrase)
            )
        view = view.model_copy(update={"shown": without_secrets(view.fields, answers)})
    view = await _close(tx, services.settings, services.clock, card, view, ending, by=click.open_id)
    passwords = (
        tuple(field.name for field in view.fields if field.hidden) if isinstance(view, FormView) else ()
    )
    decision = await forward_to_agent(
        tx, services, event, card, click, name, answers=answers, passwords=passwords
    )
    return ClickResult(decision, toast("success", thanks), _render(view), card.id)


async def expire_questions(services: Services) -> None:
    step = partial(services.database.write, bind(_expire_due, services))
    await services.database.run_worker(CARDS, step)


async def _expire_due(tx: Transaction, services: Services) -> datetime | None:
    expiring = LiveCard.filter(is_open=True, expires_at__gte=EPOCH).order_by("expires_at")
    for card in await expiring.filter(expires_at__lte=services.clock.now()).limit(MAX_EXPIRIES_PER_COMMIT):
        await _expire(tx, services, card)
    following = await expiring.first()
    return following.expires_at if following else None


async def withdraw_question(tx: Transaction, services: Services, card: LiveCard) -> None:
    """Closes an open question as withdrawn. Its agent is told that it has expired."""
    await _expire(tx, services, card, "withdrawn")


async def _expire(
    tx: Transaction, services: Services, card: LiveCard, kind: EndingKind = "expired"
) -> Question:
    view = await _close(tx, services.settings, services.clock, card, _view_of(card), kind, by=None)
    await services.messenger.update(tx, card.address, card.id, _render(view).to_json())
    expiry = NewEvent(f"expiry:{card.id}", CARD_EXPIRED, "timer", card.address.chat, {"card": card.id})
    if event := await services.inbox.add_inline(tx, expiry):
        await record_decision(
            tx, services, event, await forward_to_agent(tx, services, event, card, None, "expired")
        )
    return view


async def _close(
    tx: Transaction,
    settings: Settings,
    clock: Clock,
    card: LiveCard,
    view: Question,
    kind: EndingKind,
    *,
    by: str | None,
) -> Question:
    at = view.expires_at if kind == "expired" else settings.local(clock.now())
    closed = view.model_copy(update={"outcome": Ending(kind=kind, by=by, at=at)})
    await save_view(tx, card, closed, is_open=False)
    return closed


def _view_of(card: LiveCard) -> Question:
    return (
        FormView.model_validate(card.view)
        if card.kind == CardKind.FORM
        else ConfirmView.model_validate(card.view)
    )


def _render(view: Question) -> Card:
    return form_card(view) if isinstance(view, FormView) else confirm_card(view)
