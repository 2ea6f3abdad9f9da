"""What an agent does between prompts: work that it left running, and the turns that it begins by itself.

ACP v1 has no words for either. Claude's adapter and Qwen Code each have their own, once we ask for them.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from acp import schema

from core.lenient_json import as_list, json_at
from sessions.runtimes.acp.turn import Turn
from sessions.runtimes.contract import Answers, Form, PermissionRequest, Progress, Prompt, TurnHost

CLAUDE_STATE, CLAUDE_TASKS = "session_state_changed", "background_tasks_changed"
CLAUDE_MESSAGES = [{"type": "system", "subtype": subtype} for subtype in (CLAUDE_STATE, CLAUDE_TASKS)]
CLAUDE_SESSION_META = {"claudeCode": {"emitRawSDKMessages": CLAUDE_MESSAGES}}
QWEN_INITIALIZE_META = {"qwen.daemon.activeWorkHeartbeat": {"v": 1, "categories": ["agent", "shell"]}}
QWEN_START = "_qwencode/start_turn"
# Agents also send usage, titles and the late results of old calls, which are no new turn.
OPENING_UPDATES = (schema.AgentMessageChunk, schema.AgentThoughtChunk, schema.ToolCallStart)


class OwnTurn:
    """A turn that the agent began by itself. It stands in for the host, and keeps the output until there is one."""

    def __init__(self, new_turn: Callable[[TurnHost], Turn]) -> None:
        self.turn = new_turn(self)
        self.turn.has_several_answers = True
        self.ended = asyncio.Event()
        self._host: asyncio.Future[TurnHost] = asyncio.get_running_loop().create_future()
        self._kept: list[Progress] = []

    def attach(self, host: TurnHost) -> None:
        self._host.set_result(host)
        for progress in self._kept:
            host.report(progress)
        self._kept.clear()

    def report(self, progress: Progress) -> None:
        if self._host.done():
            self._host.result().report(progress)
        else:
            self._kept.append(progress)

    async def permit(self, wish: PermissionRequest) -> bool:
        return await (await asyncio.shield(self._host)).permit(wish)

    async def ask(self, form: Form) -> Answers | None:
        return await (await asyncio.shield(self._host)).ask(form)

    async def take_follow_up(self) -> Prompt | None:
        return None


class Background:
    def __init__(self, new_turn: Callable[[TurnHost], Turn], on_change: Callable[[], None]) -> None:
        self._new_turn, self._on_change = new_turn, on_change
        self._is_running = False
        """The agent says that it is in a turn, whether ours or its own."""
        self._open: OwnTurn | None = None
        self.unclaimed: OwnTurn | None = None
        """Its own turn that has no host yet. That may have ended already."""
        self.has_work = False

    def take(self, method: str, params: Any, session_id: str) -> None:
        """Read a message for the markers of work, and of a turn's start and end."""
        if method == "qwen/notify/channel/active-work":
            sessions = as_list(json_at(params, "sessions"))
            self._set_work(any(json_at(one, "hasRunningBackgroundTasks") for one in sessions))
        elif json_at(params, "sessionId") != session_id:
            return
        elif method in (QWEN_START, "_qwencode/end_turn"):
            self._set_running(method == QWEN_START)
        elif method == "_claude/sdkMessage":
            message = json_at(params, "message")
            if json_at(message, "subtype") == CLAUDE_STATE:
                self._set_running(message.get("state") != "idle")
            elif json_at(message, "subtype") == CLAUDE_TASKS:
                self._set_work(any(not json_at(task, "ambient") for task in as_list(message.get("tasks"))))

    def turn(self, *, may_open: bool) -> Turn | None:
        """The turn that takes what the agent sends outside a prompt. One is opened only if its end will be marked."""
        if may_open and self._is_running and not self._open:
            self._open = self.unclaimed = self.unclaimed or OwnTurn(self._new_turn)
            self._open.ended.clear()
            self._on_change()
        return self._open.turn if self._open else None

    def claim(self, host: TurnHost) -> OwnTurn | None:
        own, self.unclaimed = self.unclaimed, None
        if own:
            own.attach(host)
        return own

    def end_turn(self) -> None:
        own, self._open = self._open, None
        if own:
            own.ended.set()

    def on_agent_gone(self) -> None:
        self._set_running(False)
        self._on_change()

    def _set_running(self, is_running: bool) -> None:
        self._is_running = is_running
        if not is_running:
            self.end_turn()

    def _set_work(self, has_work: bool) -> None:
        if has_work != self.has_work:
            self.has_work = has_work
            self._on_change()
