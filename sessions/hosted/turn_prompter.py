"""Prompts a turn's agent: with its messages or a command, and again with each denial's reason."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from sessions.hosted.agent_commands import command_prompt
from sessions.hosted.background import BACKGROUND
from sessions.hosted.live_turn import LiveTurn
from sessions.hosted.modes import note_agents_mode, planned_by
from sessions.hosted.turn_listener import TurnListener
from sessions.hosted.turn_permissions import DENIED_BEFORE, DENIED_WITH_REASON
from sessions.hosted.turn_services import TurnServices
from sessions.hosted.turn_workspace import TurnWorkspace
from sessions.mailbox.items import LeasedItem, MessageItem
from sessions.runtimes.contract import (
    Agent,
    Prompt,
    StopReason,
    Usage,
)
from storage.models import Session


class TurnPrompter:
    def __init__(
        self,
        stage: TurnServices,
        live: LiveTurn,
        session: Session,
        workspace: TurnWorkspace,
        listener: TurnListener,
    ) -> None:
        self._stage, self._live, self._turn = stage, live, live.turn
        self._session, self._workspace, self._listener = session, workspace, listener

    async def first_prompt(self, handed: Sequence[LeasedItem], agent: Agent) -> Prompt:
        """Raises `CommandNotRun`."""
        stage = self._stage
        prompt = await self._command_in(handed, agent) or await stage.write_prompt(
            self._turn, handed, self._workspace.folders
        )
        # Whatever follows a command would be taken for its arguments.
        if not prompt.command and (
            reasons := await stage.database.with_retry(self._listener.permissions.earlier_reasons)
        ):
            earlier = await self._prompt_of_reasons(DENIED_BEFORE, reasons)
            prompt = replace(
                prompt, text=f"{prompt.text}\n\n{earlier.text}", files=[*prompt.files, *earlier.files]
            )
        return prompt

    async def run(self, agent: Agent, prompt: Prompt) -> StopReason:
        return await self._with_reasons(agent, prompt, await self._prompt(agent, prompt))

    async def follow_own_turn(self, agent: Agent) -> StopReason:
        return await self._with_reasons(agent, Prompt(""), await agent.follow_own_turn(self._listener))

    async def _with_reasons(self, agent: Agent, prompt: Prompt, ending: StopReason) -> StopReason:
        """Prompt the agent again for as long as a denial's reason has ended its prompt."""
        while (reason := self._listener.permissions.reason) and self._live.phase != "stopping":
            told = await self._prompt_of_reasons(DENIED_WITH_REASON, [reason])
            self._listener.permissions.reason = self._listener.denied = None
            self._listener.earlier_usage = Usage(
                None, self._live.summary.input_tokens, self._live.summary.output_tokens
            )
            ending = await self._prompt(
                agent, replace(prompt, text=told.text, files=told.files, command=None)
            )
        return ending

    async def _prompt(self, agent: Agent, prompt: Prompt) -> StopReason:
        """Prompt the agent in the session's mode, and store it if the agent enters or leaves planning by itself."""
        database, session_id = self._stage.database, self._session.id
        plans = bool(await database.with_retry(partial(planned_by, session_id)))
        if self._live.phase == "stopping":
            return "cancelled"
        self._listener.transcript.note("prompt", prompt.text)
        self._listener.is_planning = plans
        # A report on background work has no Retry, so a follow-up that joined it could be lost.
        takes_follow_ups = not prompt.command and self._turn.trigger != BACKGROUND
        async with self._listener.steering.during_prompt(agent) if takes_follow_ups else nullcontext():
            ending = await agent.prompt(
                replace(prompt, plans=plans, model=self._session.model, effort=self._session.effort),
                self._listener,
            )
        if self._listener.is_planning != plans:
            await database.write_with_retry(lambda tx: note_agents_mode(tx, session_id, plans=not plans))
        return ending

    async def _prompt_of_reasons(self, header: str, reasons: Sequence[MessageItem]) -> Prompt:
        prompt = await self._listener.write_follow_up([*map(LeasedItem, reasons)])
        return replace(prompt, text=f"{header}\n{prompt.text}")

    async def _command_in(self, handed: Sequence[LeasedItem], agent: Agent) -> Prompt | None:
        """The prompt, if the turn is one of the agent's own commands. Raises `CommandNotRun`."""
        item = handed[0].item if len(handed) == 1 else None
        if not (isinstance(item, MessageItem) and item.command):
            return None
        self._listener.show([offers := await agent.offers()])
        is_starter = item.sender_id == self._session.starter
        return command_prompt(
            item.command, offers.commands, is_owner=item.origin is None, is_starter=is_starter
        )
