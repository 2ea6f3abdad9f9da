"""The card that asks the owner to confirm a tool's change, and then shows the result."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cards.im_tools.questions import CANCEL
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Link, Note, Person, Text
from cards.kit.text import DisplayText, clip, day_and_time
from core.language import LocalizedText

ChangeState = Literal["asking", "confirmed", "done", "failed", "uncertain", "cancelled", "expired"]
PROBLEM_LENGTH = 500


class DecideChangeRequest(Action, name="change.decide"):
    change: str
    confirmed: bool


class ChangeLine(BaseModel, frozen=True):
    """One fact about the change. Its texts are never clipped, as they are what is being agreed to."""

    label: LocalizedText
    text: DisplayText
    before: DisplayText | None = None
    """What `text` replaces."""
    of_people: bool = False
    """Whether `text` and `before` are open ids joined by ", ", which are shown as names."""


class ChangeView(BaseModel, frozen=True):
    id: str
    title: LocalizedText
    lines: tuple[ChangeLine, ...]
    link: str | None = None
    at: datetime  # in the zone to display: when it expires, and later when it reached its stage
    stage: ChangeState = "asking"
    problem: LocalizedText | None = None


_STAGES: dict[ChangeState, tuple[str, LocalizedText, Literal["red", "blue", "green", "orange", "grey"]]] = {
    "asking": ("", LocalizedText(en="Please confirm", zh="待确认"), "red"),
    "confirmed": ("⏳", LocalizedText(en="Confirmed, and under way", zh="已确认，正在执行"), "blue"),
    "done": ("✅", LocalizedText(en="Done", zh="已完成"), "green"),
    "failed": ("❌", LocalizedText(en="Failed", zh="执行失败"), "orange"),
    "uncertain": ("❓", LocalizedText(en="Outcome unknown", zh="结果未知"), "orange"),
    "cancelled": (
        "🚫",
        LocalizedText(en="Cancelled, and nothing was changed", zh="已取消，未做任何修改"),
        "grey",
    ),
    "expired": (
        "⌛",
        LocalizedText(en="Expired, and nothing was changed", zh="已过期，未做任何修改"),
        "grey",
    ),
}
_SUMMARY = LocalizedText(en="{state}: {title}", zh="{state}：{title}")
_BEFORE = LocalizedText(en="{label}, before", zh="{label}（修改前）")
_AFTER = LocalizedText(en="{label}, after", zh="{label}（修改后）")
_EMPTY = LocalizedText(en="(empty)", zh="（空）")
_CONFIRM = LocalizedText(en="Confirm", zh="确认")
_OPEN = LocalizedText(en="Open", zh="打开查看")
_DEADLINE = LocalizedText(
    en="Nothing changes until the owner confirms. Open until {time}",
    zh="所有者确认后才会执行。{time}前有效",
)
_VERDICT = LocalizedText(en="{icon} {state} · {time}", zh="{icon} {state} · {time}")


def change_card(view: ChangeView) -> Card:
    icon, state, template = _STAGES[view.stage]
    link = [Link(_OPEN, view.link)] if view.link else []
    time = day_and_time(view.at)
    ending: list[Component | None]
    if view.stage == "asking":
        confirm = Button(_CONFIRM, DecideChangeRequest(change=view.id, confirmed=True), "danger_filled")
        cancel = Button(CANCEL, DecideChangeRequest(change=view.id, confirmed=False))
        ending = [
            ButtonRow([confirm, cancel, *link]),
            Note(_DEADLINE.format(time=time)),
        ]
    else:
        ending = [Text(_VERDICT.format(icon=icon, state=state, time=time)), _problem(view.problem), *link]
    return Card(
        title=view.title,
        summary=_SUMMARY.format(state=state, title=view.title),
        template=template,
        body=[*(part for line in view.lines for part in _line(line)), *ending],
    )


def ensure_room(view: ChangeView) -> None:
    """Raises `CardTooLarge` unless the card fits now, and would also fit with the longest error message."""
    longest = "𠀀" * PROBLEM_LENGTH
    change_card(view).to_json()
    change_card(
        view.model_copy(update={"stage": "failed", "problem": LocalizedText(longest, longest)})
    ).to_json()


def _line(line: ChangeLine) -> list[Component]:
    def shown(words: DisplayText, color: Literal["default", "grey"] = "default") -> list[Component]:
        if line.of_people and isinstance(words, str) and words:
            return [Person(open_id) for open_id in words.split(", ")]
        return [Text(words or _EMPTY, color)]

    if line.before is None:
        return [Note(line.label), *shown(line.text)]
    return [
        Note(_BEFORE.format(label=line.label)),
        *shown(line.before, "grey"),
        Note(_AFTER.format(label=line.label)),
        *shown(line.text),
    ]


def _problem(problem: LocalizedText | None) -> Component | None:
    if not problem:
        return None
    return Text(
        LocalizedText(en=clip(problem.en, PROBLEM_LENGTH), zh=clip(problem.zh, PROBLEM_LENGTH)), "red"
    )
