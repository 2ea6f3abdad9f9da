"""The card that asks whether an old request, which we could not handle at the time, should still run."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Note, Person, Text
from cards.kit.text import clip, day_and_time, describe_duration
from core.language import LocalizedText

Choice = Literal["run", "skip"]
MAX_EXCERPT_CHARACTERS = 200

_ASKING = LocalizedText(en="Should this still run?", zh="还需要运行吗？")
_WHY = LocalizedText(
    en="I could not take this up at the time. It is now {age} old, so I have not started on it.",
    zh="这条请求当时没能处理，现在已过去 {age}，所以还没有开始处理。",
)
_RUN = LocalizedText(en="Run", zh="运行")
_SKIP = LocalizedText(en="Skip", zh="跳过")
_TITLES = {
    "run": LocalizedText(en="Run late", zh="已补运行"),
    "skip": LocalizedText(en="Skipped", zh="已跳过"),
}
_CHOSEN_BY = LocalizedText(en="Chosen by", zh="操作人：")
_RECALLED = LocalizedText(en="The message was recalled.", zh="原消息已撤回。")


class DecideStaleRequest(Action, name="late.answer"):
    card: str
    choice: Choice
    shown: int
    """How many messages the card listed."""


class StaleMessage(BaseModel, frozen=True):
    text: str | None
    """None once it is recalled."""
    written_at: datetime  # in the zone to display


class StaleRequestView(BaseModel, frozen=True):
    card: str
    messages: Sequence[StaleMessage]
    asked_at: datetime
    choice: Choice | None = None
    answered_by: str | None = None


def stale_request_card(view: StaleRequestView) -> Card:
    quoted: list[Component] = []
    for message in view.messages:
        text = (
            _RECALLED if message.text is None else clip(message.text.strip(), MAX_EXCERPT_CHARACTERS) or "…"
        )
        quoted += [Note(day_and_time(message.written_at)), Text(text)]
    if view.choice:
        by = Person(view.answered_by, before=_CHOSEN_BY) if view.answered_by else None
        template: Literal["green", "grey"] = "green" if view.choice == "run" else "grey"
        return Card(title=_TITLES[view.choice], template=template, body=[*quoted, by])
    why = _WHY.format(age=describe_duration(view.asked_at - view.messages[0].written_at))
    run, skip = (
        DecideStaleRequest(card=view.card, choice=one, shown=len(view.messages)) for one in ("run", "skip")
    )
    buttons = ButtonRow([Button(_RUN, run, "primary_filled"), Button(_SKIP, skip)])
    return Card(title=_ASKING, template="orange", body=[Text(why), *quoted, buttons])
