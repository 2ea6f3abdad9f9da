"""The form on which a coding agent's questions are answered while its turn waits."""

from dataclasses import replace
from itertools import zip_longest
from typing import Literal

from pydantic import BaseModel

from cards.im_tools.form_fields import wire_name
from cards.im_tools.questions import (
    SUBMIT,
    FormView,
    answer_line,
    answer_text,
    closed_question,
    controls_of,
    open_question,
)
from cards.kit.actions import Action
from cards.kit.components import Button, Card, Component, Form, Mentions, Note, Text, clipped_to_fit
from cards.kit.inputs import Input
from cards.kit.text import clip
from core.language import LocalizedText, joined


class AnswerAgent(Action, name="agent_question.answer"):
    question: int
    choice: Literal["submit", "skip"]


class QuestionView(BaseModel, frozen=True):
    id: int
    form: FormView
    notes: dict[str, list[str]] = {}
    """By field, what the agent says of it and of its options."""
    own_words: frozenset[str] = frozenset()
    """The fields in which to answer the question above in other words."""
    takes_a_message: bool = False
    mention: str | None = None  # an open id


_TITLE = LocalizedText(en="The agent has a question", zh="Agent 有问题要问你")
_CLOSED_TITLE = LocalizedText(en="The agent's question", zh="Agent 的提问")
_WAITING = LocalizedText(en="Please answer", zh="待回答")
_OWN_WORDS = LocalizedText(en="Another answer, or a note", zh="其他答案或补充说明")
_IN_OWN_WORDS = LocalizedText(en="Your words: {words}", zh="补充：{words}")
_SKIP = LocalizedText(en="Skip", zh="跳过")
_A_MESSAGE = {
    True: LocalizedText(en="You can also answer with a message.", zh="也可以直接发消息回答。"),
    False: LocalizedText(en="Sending a message skips this form.", zh="直接发消息会跳过这张表单。"),
}


def question_card(view: QuestionView) -> Card:
    """Raises `CardTooLarge` from `to_json` if the form cannot fit, even with its notes cut short."""
    return clipped_to_fit(lambda characters: (_closed if view.form.outcome else _open)(view, characters))


def _open(view: QuestionView, characters: int) -> Card:
    form = view.form
    parts: list[Component] = []
    for at, field in enumerate(form.fields):
        if field.name in view.own_words:
            parts.append(
                Input(name=wire_name(at), label=_OWN_WORDS, kind="password" if field.hidden else "text")
            )
            continue
        parts += controls_of(field, wire_name(at), form)
        if notes := view.notes.get(field.name):
            parts.append(Note("\n".join(clip(note, characters) for note in notes)))
    controls: list[Component] = [
        Form(parts, SUBMIT, AnswerAgent(question=view.id, choice="submit")),
        Button(_SKIP, AnswerAgent(question=view.id, choice="skip")),
        Note(_A_MESSAGE[view.takes_a_message]),
    ]
    card = open_question(
        _subject(form), None, controls, state=_WAITING, template="orange", expires_at=form.expires_at
    )
    mention = Mentions([view.mention]) if view.mention else None
    return replace(card, title=_TITLE, body=[mention, Text(form.body) if form.body else None, *card.body])


def _closed(view: QuestionView, characters: int) -> Card:
    form = view.form
    assert form.outcome
    lines: list[LocalizedText | str] = [clip(form.body, characters)] if form.body else []
    for field, following in zip_longest(form.fields, form.fields[1:]):
        answer = form.shown.get(field.name)
        if field.name in view.own_words:
            if answer is not None:
                lines.append(_IN_OWN_WORDS.format(words=clip(answer_text(field, answer), characters)))
        elif answer is None and following and following.name in view.own_words & form.shown.keys():
            lines.append(field.label)  # Its answer is on the next line.
        else:
            lines.append(answer_line(field, answer, characters))
    card = closed_question(_subject(form), None, form.outcome, [Text(joined(lines))])
    return replace(card, title=_CLOSED_TITLE)


def _subject(form: FormView) -> str:
    """What the notification says."""
    return clip(form.body or form.fields[0].label, 80)
