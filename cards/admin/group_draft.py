"""A group's settings as its editor holds them: as typed, and perhaps not valid."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from cards.admin.menu_kit import UNSET, EditorPage
from cards.kit.inputs import INPUT_LENGTH, field_name
from core.coercions import plain_digits
from core.config.groups import Execution, WatchSettings

INSTRUCTION_INPUTS = 4
INSTRUCTION_KEYS = tuple(f"instructions{number}" for number in range(INSTRUCTION_INPUTS))
NUMBER_FIELDS = ("session_limit", "sleep_after_seconds", "dedup_window_seconds")


class ExecutionDraft(BaseModel, frozen=True):
    """The editor's fields for expert, runtime, model, effort and activity. An empty value means the default."""

    expert: str = ""
    runtime: str = ""
    model: str = ""
    reasoning_effort: str = ""
    activity: str = ""
    typed_model: str = ""
    typed_effort: str = ""

    @classmethod
    def of(cls, execution: Execution) -> Self:
        return cls(**execution.model_dump(exclude_none=True))

    def execution(self) -> Execution:
        """Converts the draft to settings. A typed model or effort overrides the one chosen from the list."""
        values = self.model_dump(include=set(Execution.model_fields)) | {
            "model": self.typed_model.strip() or self.model,
            "reasoning_effort": self.typed_effort.strip() or self.reasoning_effort,
        }
        return Execution.model_validate({key: value for key, value in values.items() if value})


class Draft(BaseModel, frozen=True):
    conversation: str
    defaults: ExecutionDraft
    enabled: bool
    sender_types: list[str]
    instructions: list[str]
    """The instructions, split into one string for each input box."""
    custom: bool
    execution: ExecutionDraft
    responders: list[str]
    search: str = ""
    review: bool
    dedup: bool
    session_limit: str
    sleep_after_seconds: str
    dedup_window_seconds: str

    @classmethod
    def of(cls, conversation: str | None, defaults: Execution, watch: WatchSettings) -> Self:
        return cls.model_validate(
            watch.model_dump()
            | {key: str(getattr(watch, key)) for key in NUMBER_FIELDS}
            | {
                "conversation": conversation or "",
                "defaults": ExecutionDraft.of(defaults),
                "execution": ExecutionDraft.of(watch.execution),
                "instructions": split_into_inputs(watch.instructions),
            }
        )

    def with_page(self, page: EditorPage, form: int, values: Mapping[str, Any]) -> Self:
        """A copy updated with the values that one page submitted. A missing field of that page counts as blank."""

        def text(key: str) -> str:
            value = values.get(field_name(key, form))
            return "" if value in (None, UNSET) else str(value)

        def ticked(key: str) -> bool:
            return text(key).lower() == "true"

        def several(key: str) -> list[str]:
            value = values.get(field_name(key, form))
            return list(dict.fromkeys(map(str, value))) if isinstance(value, list) else []

        changes: dict[str, Any]
        execution = ExecutionDraft(**{key: text(f"{page}_{key}") for key in ExecutionDraft.model_fields})
        if page == "chat":
            changes = {"conversation": text("conversation"), "defaults": execution}
        elif page == "agent":
            changes = {"custom": text("custom") == "custom", "execution": execution}
        elif page == "watch":
            changes = {"enabled": ticked("enabled"), "sender_types": several("sender_types")}
            changes["instructions"] = [text(key) for key in INSTRUCTION_KEYS]
        else:
            changes = {key: text(key) for key in (*NUMBER_FIELDS, "search")}
            changes |= {
                "responders": several("responders"),
                "review": ticked("review"),
                "dedup": ticked("dedup"),
            }
        return self.model_copy(update=changes)

    def edits_since(self, opened: Self) -> dict[str, Any]:
        """The changed values, by setting. An `ExecutionDraft` counts as one, as its fields depend on each other."""
        now, then = self._meaning(), opened._meaning()
        return {key: getattr(self, key) for key in now if now[key] != then[key]}

    def _meaning(self) -> dict[str, Any]:
        """The values normalized for comparison, since a client may change details such as the order of choices."""
        return (
            self.model_dump(exclude={"search"})
            | self.numbers()
            | {key: set(getattr(self, key)) for key in ("sender_types", "responders")}
            | {"instructions": [box.strip() for box in self.instructions]}
        )

    def numbers(self) -> dict[str, str]:
        """The number fields as plain digits. Full-width digits and thousands separators are accepted."""
        return {key: plain_digits(getattr(self, key)) for key in NUMBER_FIELDS}


def split_into_inputs(text: str) -> list[str]:
    """Splits text over the input boxes, at line ends if it then still fits. `join_inputs` reverses this."""
    boxes, rest = [], text
    while len(rest) > INPUT_LENGTH:
        line_end = rest.rfind("\n", 1, INPUT_LENGTH)
        boxes.append(rest[:line_end] if line_end > 0 else rest[:INPUT_LENGTH])
        rest = rest[line_end + 1 :] if line_end > 0 else rest[INPUT_LENGTH:]
    boxes.append(rest)
    if len(boxes) > INSTRUCTION_INPUTS:
        boxes = [text[start : start + INPUT_LENGTH] for start in range(0, len(text), INPUT_LENGTH)]
    return boxes + [""] * (INSTRUCTION_INPUTS - len(boxes))


def join_inputs(boxes: list[str]) -> str:
    """Joins the input boxes into one text, with a line break after each box that is not full."""
    return "".join(box if len(box) >= INPUT_LENGTH else f"{box}\n" for box in boxes if box).strip()
