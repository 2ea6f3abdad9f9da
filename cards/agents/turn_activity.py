"""The parts of a turn's card that show what the agent did: its steps, its time and its tokens."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from cards.kit.components import Note, Panel
from cards.kit.text import DisplayText, excerpt
from core.language import LocalizedText, joined

STEPS_SHOWN = 15
STEP_LENGTH = 100

StepStatus = Literal[
    "thought", "running", "awaiting", "done", "failed", "denied", "stopped", "not_run", "unknown"
]

_ICONS: dict[StepStatus, str] = {
    "thought": "💭",
    "running": "⏳",
    "awaiting": "✋",
    "done": "✅",
    "failed": "❌",
    "denied": "🚫",
    "stopped": "⏹️",
    "not_run": "⏹️",
    "unknown": "❓",
}
# Labels for the statuses whose icon alone is unclear.
_STATES: dict[StepStatus, LocalizedText] = {
    "awaiting": LocalizedText(en="awaiting approval", zh="等待授权"),
    "denied": LocalizedText(en="denied", zh="未获授权"),
    "stopped": LocalizedText(en="stopped", zh="已停止"),
    "not_run": LocalizedText(en="not run", zh="未执行"),
    "unknown": LocalizedText(en="outcome unknown", zh="结果未知"),
}
_TITLE = LocalizedText(en="Activity ({count})", zh="执行过程（{count} 步）")
_EARLIER = LocalizedText(en="… {count} earlier", zh="…… 此前还有 {count} 步")


class StepsView(BaseModel, frozen=True):
    """The steps in the activity panel. It holds only what is shown, so two views differ only if they look different."""

    steps: tuple[tuple[StepStatus, str], ...]
    earlier: int = 0
    expanded: bool = False

    @classmethod
    def of(
        cls, steps: Sequence[tuple[StepStatus, str]], *, earlier: int = 0, expanded: bool = False
    ) -> "StepsView":
        shown = tuple(
            (mark, excerpt(" ".join(text.split()), STEP_LENGTH)) for mark, text in steps[-STEPS_SHOWN:]
        )
        return cls(steps=shown, earlier=earlier + len(steps) - len(shown), expanded=expanded)


def steps_panel(view: StepsView) -> Panel:
    earlier = Note(_EARLIER.format(count=view.earlier)) if view.earlier else None
    title = _TITLE.format(count=view.earlier + len(view.steps))
    return Panel(title, [earlier, *(Note(_line(*step)) for step in view.steps)], expanded=view.expanded)


def _line(mark: StepStatus, text: str) -> DisplayText:
    line = f"{_ICONS[mark]} {text}"
    return joined([line, _STATES[mark]], " · ") if mark in _STATES else line


MODEL_LENGTH = 60

_JOINED = LocalizedText(en="{left} · {right}", zh="{left} · {right}")
_TOKENS_IN = LocalizedText(en="{count:,} tokens in", zh="输入 {count:,} tokens")
_TOKENS_OUT = LocalizedText(en="{count:,} tokens out", zh="输出 {count:,} tokens")


class UsageView(BaseModel, frozen=True):
    model: str | None = None
    took: timedelta | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def usage_note(view: UsageView) -> Note | None:
    facts: tuple[DisplayText | None, ...] = (
        excerpt(view.model or "", MODEL_LENGTH),
        None if view.took is None else duration(view.took),
        _TOKENS_IN.format(count=view.input_tokens) if view.input_tokens else None,
        _TOKENS_OUT.format(count=view.output_tokens) if view.output_tokens else None,
    )
    line: DisplayText = ""
    for fact in (fact for fact in facts if fact):
        line = _JOINED.format(left=line, right=fact) if line else fact
    return Note(line) if line else None


def duration(took: timedelta) -> LocalizedText:
    minutes, seconds = divmod(max(1, round(took.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return LocalizedText(en=f"{hours} h {minutes} min", zh=f"{hours} 小时 {minutes} 分")
    if minutes and seconds:
        return LocalizedText(en=f"{minutes} min {seconds} s", zh=f"{minutes} 分 {seconds} 秒")
    if minutes:
        return LocalizedText(en=f"{minutes} min", zh=f"{minutes} 分钟")
    return LocalizedText(en=f"{seconds} s", zh=f"{seconds} 秒")
