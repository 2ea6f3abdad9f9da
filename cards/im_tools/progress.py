"""The progress card: the steps of a long task, with a button that stops it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from cards.kit.actions import Action
from cards.kit.components import Button, Card, Component, Note, Person, Template, Text, clipped_to_fit
from cards.kit.text import clip
from core.coercions import from_json_text
from core.language import LocalizedText

ProgressState = Literal["running", "done", "failed", "stopped", "interrupted"]

# With a detail each, this many stay well within the limit on elements.
STEPS_SHOWN = 30


class StopProgress(Action, name="progress.stop"):
    card: str


class Step(BaseModel):
    """One step of a task."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="What the step does, in a few words."
    )
    detail: str | None = Field(default=None, description="A line of small print under the label.")

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_label(cls, given: Any) -> Any:
        if isinstance(parsed := from_json_text(given), dict):
            return parsed
        return {"label": given} if isinstance(given, str | int | float) else given


Steps = Annotated[
    list[Step], Field(min_length=1), BeforeValidator(from_json_text, json_schema_input_type=list[Step | str])
]


class ProgressView(BaseModel, frozen=True):
    id: str
    title: str
    steps: list[Step]
    current_step: int = 0  # counted from 0, so also the number of steps finished
    state: ProgressState = "running"
    error: str | None = None
    stopped_by: str | None = None  # an open id


# The header's colour, the current step's mark, and the state in words.
_LOOKS: dict[ProgressState, tuple[Template, str, LocalizedText]] = {
    "running": ("blue", "⏳", LocalizedText(en="Running", zh="进行中")),
    "done": ("green", "✅", LocalizedText(en="Done", zh="已完成")),
    "failed": ("red", "❌", LocalizedText(en="Failed", zh="已失败")),
    "stopped": ("grey", "⏹️", LocalizedText(en="Stopped", zh="已停止")),
    "interrupted": ("orange", "⚠️", LocalizedText(en="Interrupted", zh="已中断")),
}
_STATUS = LocalizedText(en="{state} · {finished}/{total}", zh="{state} · {finished}/{total}")
_SUMMARY = LocalizedText(en="{state}: {title}", zh="{state}：{title}")
_EARLIER = LocalizedText(en="… {count} more, finished", zh="…… 此前已完成 {count} 步")
_LATER = LocalizedText(en="… {count} more", zh="…… 后面还有 {count} 步")
_STOP = LocalizedText(en="Stop", zh="停止")
_INTERRUPTED = LocalizedText(
    en="The agent went away before it finished. The current step may be partly done.",
    zh="Agent 在完成前断开了，当前步骤可能只执行了一部分。",
)


def progress_card(view: ProgressView) -> Card:
    """Builds a card that always fits: it shows the steps around the current one, and clips their text as needed."""
    template, mark, state = _LOOKS[view.state]
    total = len(view.steps)
    finished = total if view.state == "done" else max(0, min(view.current_step, total))
    return clipped_to_fit(
        lambda characters: Card(
            title=view.title,
            subtitle=_STATUS.format(state=state, finished=finished, total=total),
            summary=_SUMMARY.format(state=state, title=view.title),
            template=template,
            body=[
                *_step_lines(view.steps, finished, mark, characters),
                Text(clip(view.error, 10 * characters), "red") if view.error else None,
                _footer(view),
            ],
        )
    )


def _step_lines(steps: list[Step], finished: int, mark: str, characters: int) -> list[Component]:
    first = max(0, min(finished - STEPS_SHOWN // 2, len(steps) - STEPS_SHOWN))
    lines: list[Component] = [Note(_EARLIER.format(count=first))] if first else []
    for at, step in enumerate(steps[first : first + STEPS_SHOWN], first):
        label = clip(step.label, characters)
        if at > finished:
            lines.append(Text(f"⚪ {label}", "grey"))
        else:
            lines.append(Text(f"{mark if at == finished else '✅'} {label}"))
        if step.detail and step.detail.strip():
            lines.append(Note(clip(step.detail, characters), tucked=True))
    if (later := len(steps) - first - STEPS_SHOWN) > 0:
        lines.append(Note(_LATER.format(count=later)))
    return lines


def _footer(view: ProgressView) -> Component | None:
    match view.state:
        case "running":
            return Button(_STOP, StopProgress(card=view.id), "danger")
        case "stopped" if view.stopped_by:
            before, after = LocalizedText(en="Stopped by", zh="已由"), LocalizedText(en="", zh="停止")
            return Person(view.stopped_by, before=before, after=after)
        case "interrupted":
            return Note(_INTERRUPTED)
    return None
