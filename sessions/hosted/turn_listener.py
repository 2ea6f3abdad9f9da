"""The `TurnHost` of a turn: takes its agent's progress, requests for permission and questions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import datetime
from typing import Literal

from sessions.hosted.live_turn import LiveTurn, Phase, ToolCall, ToolCalls
from sessions.hosted.passwords import PasswordFilter
from sessions.hosted.permissions import current_profile
from sessions.hosted.steering import Steering
from sessions.hosted.transcript import Transcript
from sessions.hosted.turn_permissions import TurnPermissions
from sessions.hosted.turn_services import TurnServices
from sessions.hosted.turn_workspace import TurnWorkspace
from sessions.hosted.turns import FROM_PEOPLE
from sessions.mailbox.items import LeasedItem
from sessions.runtimes.contract import (
    Agent,
    Answers,
    AnswerText,
    Form,
    Offers,
    PermissionRequest,
    Progress,
    Prompt,
    ToolUse,
    Usage,
)
from storage.models import Session


class TurnListener:
    def __init__(
        self, stage: TurnServices, live: LiveTurn, session: Session, workspace: TurnWorkspace
    ) -> None:
        self._stage, self._live, self._turn = stage, live, live.turn
        self._session, self._workspace = session, workspace
        self._clock = stage.database.clock
        self._secrets = stage.hosting.secrets
        self._screen = PasswordFilter(self._secrets, session.id)
        self.transcript = Transcript(stage.database, live, self._secrets)
        self.calls = ToolCalls()
        self.permissions = TurnPermissions(
            stage.database,
            stage.hosting.approvals,
            self._secrets,
            self._turn,
            session,
            current_profile(stage.settings(), session),
            workspace.folders.grounds,
            stage.approvers,
        )
        self.steering = Steering(
            stage.database,
            stage.hosting.follow_ups,
            live,
            write_prompt=self.write_follow_up,
            on_taken=lambda prompt: self.transcript.note("prompt", prompt.text),
        )
        self.agent: Agent | None = None
        self.is_planning = False
        self.earlier_usage = Usage()
        """That of the turn's earlier prompts, each of which a denial's reason ended."""
        self.last_sign: datetime | None = None
        self.open_questions = 0
        self.denied: str | None = None
        """What was last denied, until the agent says something more."""

    def report(self, progress: Progress) -> None:
        self.last_sign = self._clock.now()
        if isinstance(progress, AnswerText) and progress.text.strip():
            self.denied = None
        if isinstance(progress, Offers):
            self.is_planning = progress.is_planning
        elif isinstance(progress, Usage):
            progress = progress.after(self.earlier_usage)
        self.show(self._screen.passed(progress))

    def show(self, screened: Iterable[Progress | ToolCall]) -> None:
        for progress in screened:
            if isinstance(progress, ToolUse):
                self._workspace.note(progress)
                progress = self.calls.reported(progress, is_stopping=self._live.phase == "stopping")
            self.transcript.take(progress)
            self._live.take(progress)
            self.steering.saw(progress)

    def show_rest(self) -> None:
        """Show the text that was held back in case it began a password."""
        self.show(self._screen.rest())

    def close_calls(self) -> None:
        self.show(self.calls.close(was_stopped=self._live.phase == "stopping"))

    async def take_follow_up(self) -> Prompt | None:
        return await self.steering.take()

    async def write_follow_up(self, items: Sequence[LeasedItem]) -> Prompt:
        turn = copy(self._turn)
        turn.retry_of = None  # A follow-up is new, even in a turn that is a retry.
        return await self._stage.write_prompt(turn, items, self._workspace.folders)

    async def permit(self, wish: PermissionRequest) -> bool:
        verdict = (await self.permissions.rule_on(wish)).verdict
        allowed = await self._ask(wish) if verdict == "ask" else verdict != "deny"
        if allowed and wish.kind not in ("read", "ours"):
            await self._workspace.ready()
        what = self._hidden(wish.subject or wish.title)
        if wish.kind != "ours" or not allowed:
            how = " (for this conversation)" if verdict == "granted" else ""
            self.transcript.note("permission", f"{'allowed' if allowed else 'denied'}: {what}{how}")
        self._show_verdict(wish, "running" if allowed else "denied")
        if not allowed:
            self.denied = what
        self.last_sign = self._clock.now()
        if self.permissions.reason and self.agent:
            # A denial carries no reason, so the agent must not go on before a new prompt has brought that.
            await self.agent.interrupt()
        return allowed

    async def ask(self, form: Form) -> Answers | None:
        turn = self._turn
        # Unattended work has nobody to ask.
        if not (turn.address and turn.requester) or (
            turn.policy != "ask" and turn.trigger not in FROM_PEOPLE
        ):
            return None
        self.transcript.note(
            "question", " ".join(filter(None, [form.message, *(one.label for one in form.fields)]))
        )
        with self._waiting_for_a_person("questioning"):
            answers = await self._stage.hosting.questions.ask(
                turn, self._secrets.hidden_in_form(self._session.id, form)
            )
        self._secrets.keep(
            self._session.id, ((answers or {}).get(one.name) for one in form.fields if one.is_secret)
        )
        self.transcript.note(
            "question", json.dumps(answers, ensure_ascii=False) if answers else "not answered"
        )
        return answers

    def _show_verdict(self, wish: PermissionRequest, state: Literal["awaiting", "running", "denied"]) -> None:
        if call := self.calls.judged(wish, self._hidden(wish.title), state):
            self.show([call])

    async def _ask(self, wish: PermissionRequest) -> bool:
        self._show_verdict(wish, "awaiting")
        with self._waiting_for_a_person("asking"):
            return await self.permissions.ask(wish)

    @contextmanager
    def _waiting_for_a_person(self, phase: Phase) -> Iterator[None]:
        """The agent's silence does not count meanwhile."""
        self.open_questions += 1
        self._live.enter(phase)
        self._stage.pool.note_stalled()
        try:
            yield
        finally:
            self.last_sign = self._clock.now()
            self.open_questions -= 1
            if not self.open_questions:
                self._live.enter("working")

    def _hidden(self, text: str) -> str:
        return self._secrets.hidden(self._session.id, text)
