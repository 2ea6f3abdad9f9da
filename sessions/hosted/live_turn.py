"""The state of a running turn and of its tool calls, for whoever shows it. A summary is stored when it ends."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel

from sessions.hosted.diffs import DiffTotals
from sessions.runtimes.contract import (
    AnswerText,
    ContextFill,
    OutputFile,
    PermissionRequest,
    Progress,
    Remark,
    RunningCost,
    Thought,
    Todo,
    TodoList,
    ToolUse,
    Usage,
    WithdrawnText,
)
from storage.fields import storable
from storage.models import Turn

CallState = Literal["running", "awaiting", "done", "failed", "denied", "stopped", "not_run", "unknown"]
"""`awaiting`: waits for approval. `not_run`: ended while it waited. `unknown`: the agent never reported its end."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    """An id of our own, since some models number their calls afresh in each reply."""
    title: str
    state: CallState
    is_over: bool = False
    """The agent has reported its end."""


def final_state(state: CallState, *, was_stopped: bool) -> CallState:
    """The state that a tool call gets when its turn ends."""
    if state == "awaiting":
        return "not_run"
    if state == "running":
        return "stopped" if was_stopped else "unknown"
    return state


class ToolCalls:
    def __init__(self) -> None:
        self._latest: dict[str, ToolCall] = {}  # by the agent's id
        self._count = 0

    @property
    def is_any_running(self) -> bool:
        return any(call.state == "running" for call in self._latest.values())

    def reported(self, use: ToolUse, *, is_stopping: bool) -> ToolCall:
        call = self._latest.get(use.id)
        if not call or (call.is_over and use.status == "running"):
            call = self._new(use.title)
        state: CallState
        if call.state in ("denied", "not_run") or (call.state == "awaiting" and use.status == "running"):
            state = call.state
        elif use.status == "failed" and (is_stopping or call.state == "awaiting"):
            state = final_state(call.state, was_stopped=True)
        else:
            state = use.status
        self._latest[use.id] = ToolCall(call.id, use.title, state, is_over=use.status != "running")
        return self._latest[use.id]

    def judged(
        self, wish: PermissionRequest, title: str, state: Literal["awaiting", "running", "denied"]
    ) -> ToolCall | None:
        """Record a call's permission state. Returns None for an allowed call that the agent never announced."""
        call = self._latest.get(wish.call_id)
        if not call or call.is_over:
            if state == "running":
                return None
            call = self._new(title)
        self._latest[wish.call_id] = replace(call, state=state)
        return self._latest[wish.call_id]

    def close(self, *, was_stopped: bool) -> Iterator[ToolCall]:
        """End all calls when the turn ends. Yields those whose state changes."""
        calls, self._latest = self._latest.values(), {}
        for call in calls:
            if (state := final_state(call.state, was_stopped=was_stopped)) != call.state:
                yield replace(call, state=state)

    def _new(self, title: str) -> ToolCall:
        self._count += 1
        return ToolCall(str(self._count), title, "running")


MAX_STEPS_KEPT = 50
MAX_TODOS_KEPT = 100
MAX_STEP_CHARACTERS = 300
MAX_ANSWER_CHARACTERS = 500_000

Phase = Literal["waiting", "starting", "working", "asking", "questioning", "stopping"]
"""`waiting`: for a free process slot. `asking`: for a person's permission. `questioning`: for their answer."""


class Step(BaseModel):
    id: str
    kind: Literal["tool", "thought"]
    text: str
    status: CallState = "done"


class Summary(BaseModel):
    steps: list[Step] = []
    """The latest ones."""
    earlier_steps: int = 0
    todos: list[Todo] = []
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    context: ContextFill | None = None
    cost: RunningCost | None = None
    remarks: list[Remark] = []
    files: list[str] = []
    """Paths of what the agent produced as part of its answer."""
    pictures: dict[str, str] = {}
    """The image key of each picture that the answer shows, by its path there."""
    lacks_pictures: bool = False
    mentions: dict[str, str] = {}
    """The names of those whom the answer mentions, by open id."""
    heard: str = ""
    """The transcript of the voice messages that the turn answers."""
    changes: DiffTotals | None = None
    """What changed in the workspace while it ran."""
    cut_short: bool = False
    left_work: bool = False
    """The agent had work running in the background when the turn ended."""
    last_words_at: int = 0
    """The offset in the answer of the text that the agent wrote after its last tool call."""

    @property
    def was_compacted(self) -> bool:
        return Remark("context_compacted") in self.remarks

    def as_json(self) -> str:
        return storable(json.dumps(self.model_dump(exclude_defaults=True), ensure_ascii=False))


@dataclass
class LiveTurn:
    turn: Turn
    phase: Phase = "starting"
    text: str = ""
    summary: Summary = field(default_factory=Summary)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set on every change. Its one reader clears it."""
    _text_was_broken_off: bool = False
    _calls_seen: set[str] = field(default_factory=set)

    def enter(self, phase: Phase) -> None:
        if self.phase not in (phase, "stopping"):
            self.phase = phase
            self.changed.set()

    def take(self, progress: Progress | ToolCall) -> None:
        summary = self.summary
        match progress:
            case AnswerText(text):
                self._say(text)
            case Thought(text):
                self._think(text)
            case WithdrawnText(text):
                self.text = self.text.removesuffix(text)
                self._think(text)
            case ToolCall():
                self._use_tool(progress)
            case Usage(model, input_tokens, output_tokens):
                summary.model = model or summary.model
                summary.input_tokens = input_tokens or summary.input_tokens
                summary.output_tokens = output_tokens or summary.output_tokens
            case TodoList(items):
                summary.todos = [
                    replace(todo, text=todo.text[:MAX_STEP_CHARACTERS]) for todo in items[:MAX_TODOS_KEPT]
                ]
            case ContextFill():
                summary.context = progress
            case RunningCost():
                summary.cost = progress
            case OutputFile(path):
                summary.files.append(str(path))
            case Remark() if progress not in summary.remarks:
                summary.remarks.append(progress)
            case _:
                return
        self.changed.set()

    def _say(self, text: str) -> None:
        # What an agent says before and after a tool call are separate paragraphs.
        if self._text_was_broken_off and self.text:
            self.text = self.text.rstrip("\n") + "\n\n"
            self.summary.last_words_at = len(self.text)
        self._text_was_broken_off = False
        room = MAX_ANSWER_CHARACTERS - len(self.text)
        self.summary.cut_short |= len(text) > room
        self.text += text[: max(room, 0)]

    def _think(self, text: str) -> None:
        steps = self.summary.steps
        if steps and steps[-1].kind == "thought":
            steps[-1].text = (steps[-1].text + text)[:MAX_STEP_CHARACTERS]
        else:
            self._add(Step(id="", kind="thought", text=text[:MAX_STEP_CHARACTERS]))

    def _use_tool(self, call: ToolCall) -> None:
        if step := next((step for step in self.summary.steps if step.id == call.id), None):
            step.text, step.status = call.title[:MAX_STEP_CHARACTERS], call.state
        elif call.id not in self._calls_seen:
            self._calls_seen.add(call.id)
            self._text_was_broken_off = True
            self._add(Step(id=call.id, kind="tool", text=call.title[:MAX_STEP_CHARACTERS], status=call.state))

    def _add(self, step: Step) -> None:
        self.summary.steps.append(step)
        if len(self.summary.steps) > MAX_STEPS_KEPT:
            del self.summary.steps[0]
            self.summary.earlier_steps += 1
