"""A coding agent's questions: the card that asks them, who may answer, and how it closes."""

from collections import Counter
from typing import Any, Literal

from cards.agents.question import AnswerAgent, QuestionView, question_card
from cards.im_tools.form_fields import FormField, InvalidAnswer, read_answers
from cards.im_tools.questions import FormView
from cards.im_tools.questions import Outcome as Ending
from cards.kit.components import toast
from core.config.settings import Settings
from core.language import LocalizedText
from core.untrusted_text import escape
from feishu.events import Click
from handlers.access.checks import loss_of_participant
from handlers.base.access_loss import refused_click
from handlers.base.clicks import (
    ALREADY_ANSWERED,
    EXPIRED,
    WAITING_FOR_SOMEONE_ELSE,
    not_a_responder,
    unknown_card,
)
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.chat.question_replies import may_answer
from sessions.hosted.questions import form_of
from sessions.runtimes.contract import Field
from sessions.updates import QuestionAsked, QuestionClosed, Update
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Question, QuestionState, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision

ANSWERED = LocalizedText(en="Sent to the agent.", zh="已交给 Agent。")
SKIPPED = LocalizedText(en="Skipped. The agent goes on without an answer.", zh="已跳过，Agent 会自行继续。")
NOTHING_ANSWERED = LocalizedText(
    en="Choose or type an answer, or press Skip.", zh="请选择或填写答案，也可以点「跳过」。"
)
ENDINGS: dict[str, Literal["submitted", "skipped", "expired", "withdrawn"]] = {
    QuestionState.ANSWERED: "submitted",
    QuestionState.SKIPPED: "skipped",
    QuestionState.EXPIRED: "expired",
    QuestionState.WITHDRAWN: "withdrawn",
}


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    match update:
        case QuestionAsked(question, turn) if turn.address:
            # A new message notifies in a private chat, and in a group only with a mention.
            mention = None if turn.address.shows_cards_privately else turn.requester
            card = await services.messenger.send_card(
                tx,
                turn.address,
                question_card(_view(services.settings, question, mention)),
                event_id=await services.hosting.turns.first_event_id(turn),
            )
            await services.hosting.questions.set_card(tx, question, card.uid)
        case QuestionClosed(question) if question.card:
            sent = await services.outbox.find(question.card)
            if sent and (sent.message_id or sent.is_pending):
                closed = question_card(_view(services.settings, question)).to_json()
                await services.messenger.update(tx, sent.address, sent.uid, closed, event_id=sent.event_id)


async def on_answer(
    tx: Transaction, services: Services, event: Event, click: Click, action: AnswerAgent
) -> ClickResult:
    if not (question := await Question.get_or_none(id=action.question)):
        return unknown_card()
    settings, turn = services.settings, await Turn.get(id=question.turn_id)
    session = await Session.get(id=turn.session_id)
    if not await may_answer(settings, services.identity, turn, session, click.open_id):
        return not_a_responder(WAITING_FOR_SOMEONE_ELSE)
    if loss := await loss_of_participant(
        settings, services.identity, click.open_id, session.address, session.expert
    ):
        return refused_click(loss)
    try:
        is_submitted = action.choice == "submit" and question.state == QuestionState.OPEN
        answers = (
            _answers(question, click, is_owner=click.open_id == services.identity.owner)
            if is_submitted
            else None
        )
    except InvalidAnswer as problem:
        return ClickResult(
            Decision(Outcome.REFUSED, Reason.BAD_ANSWER, str(problem)), toast("error", problem.phrase)
        )
    if await services.hosting.questions.answer(tx, question, answers, by=click.open_id):
        reason = Reason.QUESTION_SKIPPED if answers is None else Reason.QUESTION_ANSWERED
        decision = Decision(Outcome.HANDLED, reason, address=turn.address)
        said = toast("success", SKIPPED if answers is None else ANSWERED)
    elif question.answered_by:
        decision, said = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), toast("info", ALREADY_ANSWERED)
    else:
        decision, said = Decision(Outcome.IGNORED, Reason.CARD_EXPIRED), toast("info", EXPIRED)
    is_closed = question.state != QuestionState.OPEN
    return ClickResult(
        decision, said, question_card(_view(settings, question)) if is_closed else None, question.card
    )


def _answers(question: Question, click: Click, *, is_owner: bool) -> dict[str, Any]:
    fields = form_of(question).fields
    given = read_answers([_form_field(field) for field in fields], click.form_value)
    for field in fields:
        if field.kind == "text" and not (is_owner or field.is_secret) and (words := given[field.name]):
            given[field.name] = escape(str(words))
    if not (answers := {name: value for name, value in given.items() if value not in (None, [])}):
        raise InvalidAnswer(NOTHING_ANSWERED)
    return answers


def _view(settings: Settings, question: Question, mention: str | None = None) -> QuestionView:
    form, ending = form_of(question), None
    if question.closed_at:
        ending = Ending(
            kind=ENDINGS[question.state], by=question.answered_by, at=settings.local(question.closed_at)
        )
    return QuestionView(
        id=question.id,
        form=FormView(
            id=str(question.id),
            title="",
            body=form.message,
            fields=[_form_field(field) for field in form.fields],
            expires_at=settings.local(question.expires_at),
            outcome=ending,
            shown=question.shown,
        ),
        notes={field.name: _notes(field) for field in form.fields},
        own_words=frozenset(field.name for field in form.fields if field.adds_to),
        takes_a_message=form.field_for_words is not None,
        mention=mention,
    )


def _notes(field: Field) -> list[str]:
    described = [f"• {choice.label}: {choice.description}" for choice in field.choices if choice.description]
    return [field.description, *described] if field.description else described


def _form_field(field: Field) -> FormField:
    choices = {choice.value: choice.label.strip() or choice.value for choice in field.choices if choice.value}
    repeats = Counter(choices.values())
    options = [
        {"value": value, "label": label if repeats[label] == 1 else f"{label} ({value})"}
        for value, label in choices.items()
    ]
    return FormField.model_validate(
        {
            "name": field.name,
            "label": field.label.strip() or field.name,
            "type": field.kind,
            "options": options,
        }
        | {"required": field.is_required, "hidden": field.is_secret}
    )
