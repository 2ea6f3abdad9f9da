"""One session's agent, from its start to its end.

Sessions never share a process: OpenCode would give those in one folder the same MCP server, and so one token.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from pydantic import ValidationError

from core.lenient_json import json_at
from sessions.runtimes.acp import attachments
from sessions.runtimes.acp.background import (
    OPENING_UPDATES,
    QWEN_INITIALIZE_META,
    QWEN_START,
    Background,
    OwnTurn,
)
from sessions.runtimes.acp.child import Child
from sessions.runtimes.acp.commands import prepare
from sessions.runtimes.acp.conversations import list_conversations
from sessions.runtimes.acp.costs import CostMeter
from sessions.runtimes.acp.failures import Failures
from sessions.runtimes.acp.mcp_servers import servers_for
from sessions.runtimes.acp.offers import OfferTracker
from sessions.runtimes.acp.options import PLAN, Options
from sessions.runtimes.acp.permissions import PermissionParser
from sessions.runtimes.acp.presets import preset_of
from sessions.runtimes.acp.program import Program, program_for
from sessions.runtimes.acp.session import AgentSession
from sessions.runtimes.acp.turn import CANCELLED, Turn
from sessions.runtimes.contract import (
    COMPACT,
    AgentFailure,
    LaunchSpec,
    Offers,
    Prompt,
    Remark,
    StopReason,
    TurnHost,
)
from sessions.runtimes.processes import end_processes
from sessions.runtimes.terminal import TerminalHistory

logger = logging.getLogger(__name__)

START_SECONDS = 180.0
INITIALIZE_PARAMS = {
    "protocolVersion": PROTOCOL_VERSION,
    "clientInfo": {"name": "larkwatch", "version": version("larkwatch")},
    # An agent that may not send notices puts its warnings and its compactions into the answer.
    "clientCapabilities": {"session": {"notices": {}, "compaction": {}}, "elicitation": {"form": {}}},
    "_meta": QWEN_INITIALIZE_META,
}
# Otherwise an agent whose turn has just ended would begin one whose end we never hear of.
ONLY_INTO_A_TURN = {"steering": {"idleBehavior": "promptRequired"}}
STOP_REASONS: dict[str, StopReason] = {
    "cancelled": "cancelled",
    "max_tokens": "cut_short",
    "max_turn_requests": "cut_short",
}


class AcpAgent:
    def __init__(self, launch: LaunchSpec) -> None:
        self._launch = launch
        self._preset = preset_of(launch.runtime)
        self._failures = Failures(launch, self._preset)
        self._interpreter = PermissionParser(
            self._preset,
            launch.workspace,
            {*launch.tools.unlisted, *(tool.name for tool in launch.tools.listed)},
            self._user_denies,
        )
        self._session = AgentSession(launch, self._preset, self._failures, self._request)
        self._offers = OfferTracker(self._preset, launch.clock)
        self._cost = CostMeter(launch, self._preset)
        self._child: Child | None = None
        self._connection: Connection | None = None
        self._options: Options | None = None
        self._turn: Turn | None = None
        self._asking_mode: str | None = None
        self._is_prompted = False
        self._takes_images = False
        self._remarks: list[Remark] = []
        self._environment: Mapping[str, str] = {}
        self._chosen: tuple[str | None, str | None] = (None, None)
        self._has_had_a_prompt = False
        self._is_answered = False
        self._advertises_steering = False
        self._later_prompts: list[asyncio.Task[Any]] = []
        self._background = Background(partial(Turn, launch, self._interpreter), launch.on_background)
        self._own_turn: OwnTurn | None = None
        """The turn that it began by itself, while a host has it."""
        self._restoring: asyncio.Task[None] | None = None

    @property
    def is_alive(self) -> bool:
        return self._child is not None and self._child.is_alive

    @property
    def steering(self) -> Literal["push", "pull"] | None:
        if self._advertises_steering or self._preset.steered_by == "prompt":
            return "push"
        return "pull" if self._preset.steered_by == "poll" else None

    @property
    def has_background_work(self) -> bool:
        return self._background.has_work

    @property
    def has_own_turn(self) -> bool:
        return self._background.unclaimed is not None

    @property
    def remarks(self) -> tuple[Remark, ...]:
        """The remarks that the next turn will report."""
        return tuple(self._remarks)

    def offered(self, category: str) -> list[str]:
        """The values that an option can have. Empty until the agent has started."""
        return [choice.value for choice in self._options.offered(category)] if self._options else []

    def _user_denies(self, tool: str) -> bool:
        is_planning = self._offers.current(self._options).is_planning
        preset, workspace = self._preset, self._launch.workspace
        return preset.denies(self._environment, workspace, preset.server_name, tool, is_planning)

    async def offers(self) -> Offers:
        await self._offers.wait_for_commands()
        return self._offers.current(self._options)

    async def start(self) -> None:
        async with self._starting() as (abilities, program):
            self._environment = program.environment
            speaks_http = bool(abilities.mcp_capabilities and abilities.mcp_capabilities.http)
            servers, self._remarks = await asyncio.to_thread(
                servers_for, self._launch, self._preset, program.environment, speaks_http=speaks_http
            )
            opened = await self._session.open(abilities, servers)
            self._remarks += self._session.remarks
            if self._session.is_new:
                self._cost.start_at(0.0)
            await self._configure(opened)
            await self._cost.find_saved(self._environment, self._session.id)

    async def list_conversations(self, folder: Path | None, ours: Collection[str]) -> TerminalHistory:
        """In place of `start`: ask for the agent's conversations, and open none. Raises `AgentFailure`."""
        async with self._starting() as (abilities, _):
            return await list_conversations(self._request, abilities, folder, ours)

    @asynccontextmanager
    async def _starting(self) -> AsyncIterator[tuple[schema.AgentCapabilities, Program]]:
        """Start the process and greet it. The block is part of the start, and shares its time limit."""
        launch = self._launch
        try:
            program = await asyncio.to_thread(program_for, launch, self._preset)
            self._failures.learn(program)
            self._child = await Child.start(program, folder=launch.workspace, marker=launch.marker)
        except OSError as error:
            raise self._failures.of_launch(error) from None
        self._asking_mode = program.asking_mode
        self._child.on_gone = self._background.on_agent_gone
        self._connection = Connection(self._handle, self._child)
        try:
            with self._explaining_failures(starting=True):
                async with launch.clock.timeout(START_SECONDS):
                    yield await self._greet(), program
        except TimeoutError:
            raise self._failures.of_slow_start(START_SECONDS, self._child.last_words) from None

    async def prompt(self, prompt: Prompt, host: TurnHost) -> StopReason:
        self._turn = turn = Turn(self._launch, self._interpreter, host)
        try:
            with self._explaining_failures(starting=False):
                return await self._run(turn, prompt, host)
        finally:
            self._turn, self._is_prompted, self._is_answered = None, False, False
            unanswered, self._later_prompts = self._later_prompts, []
            for request in unanswered:
                request.cancel()
            await asyncio.gather(*unanswered, return_exceptions=True)
            await turn.finish()
            await self._finish_own_turn()

    async def steer(self, prompt: Prompt) -> bool:
        params = {"sessionId": self._session.id, "prompt": await self._blocks(prompt)}
        if not (turn := self._prompted_turn) or turn.is_withdrawn:
            return False
        turn.has_several_answers = True
        if not self._advertises_steering:
            self._later_prompts.append(asyncio.create_task(self._request("session/prompt", params)))
            return True
        with self._explaining_failures(starting=False):
            try:
                answer = await self._request("_session/steering", params | {"_meta": ONLY_INTO_A_TURN})
            except RequestError as error:
                logger.info("%s refused a follow-up: %s", self._launch.marker, self._failures.of_error(error))
                return False
        return json_at(answer, "outcome") in ("injected", "startedNewTurn")

    async def follow_own_turn(self, host: TurnHost) -> StopReason:
        self._own_turn = own = self._background.claim(host)
        if not own:
            return "finished"
        try:
            await own.ended.wait()
            if self._child and not self._child.is_alive:
                raise self._failures.of_exit(self._child.status, self._child.last_words, was_starting=False)
            return "cancelled" if own.turn.is_withdrawn else "finished"
        finally:
            await self._finish_own_turn()

    async def interrupt(self) -> None:
        # Before the open questions are answered, or the agent would carry on as after a denial.
        if (self._is_prompted or self._own_turn) and self._child:
            params = {"sessionId": self._session.id}
            await self._child.send({"jsonrpc": "2.0", "method": "session/cancel", "params": params})
        for turn in filter(None, [self._turn, self._own_turn.turn if self._own_turn else None]):
            turn.withdraw_questions()

    async def close(self) -> None:
        if self._restoring:
            self._restoring.cancel()
        if self._child and self._connection:
            await self._child.close()
            await self._connection.close()
        else:
            # A start that was cancelled may have got as far as a process.
            await end_processes(self._launch.marker)

    @property
    def _prompted_turn(self) -> Turn | None:
        return self._turn if self._is_prompted and not self._is_answered else None

    def _recipient(self, *, may_open: bool) -> Turn | None:
        """The turn that gets what the agent sends now. With `may_open`, that can begin a turn of its own."""
        return (
            self._prompted_turn
            or self._background.turn(may_open=may_open and self._has_had_a_prompt)
            or (self._turn if self._is_prompted else None)
        )

    async def _finish_own_turn(self) -> None:
        own, self._own_turn = self._own_turn, None
        if own:
            await own.turn.finish()

    async def _greet(self) -> schema.AgentCapabilities:
        answer = schema.InitializeResponse.model_validate(
            await self._request("initialize", INITIALIZE_PARAMS)
        )
        if answer.protocol_version != PROTOCOL_VERSION:
            raise self._failures.of_nonsense(f"it speaks version {answer.protocol_version}")
        abilities = answer.agent_capabilities or schema.AgentCapabilities()
        self._advertises_steering = json_at(answer.field_meta, "steering", "supported") is True
        self._takes_images = bool(abilities.prompt_capabilities and abilities.prompt_capabilities.image)
        return abilities

    async def _configure(self, opened: Any) -> None:
        """Set the model, then the effort, then the mode. The model decides the efforts, and may change the mode."""
        profile = self._launch.profile
        described = schema.LoadSessionResponse.model_validate(opened or {})
        self._options = options = Options(self._request, self._session.id, described)
        await self._prefer(
            options, None if self._preset.model_flag else profile.model, profile.reasoning_effort
        )
        if self._asking_mode:
            await options.require_mode(self._asking_mode)

    async def _prefer(self, options: Options, model: str | None, effort: str | None) -> None:
        for category, wanted in (("model", model), ("thought_level", effort)):
            if wanted and (remark := await options.prefer(category, wanted)):
                self._remarks.append(remark)

    async def _run(self, turn: Turn, prompt: Prompt, host: TurnHost) -> StopReason:
        assert self._options, "start() comes first"
        if self._restoring:
            await asyncio.wait([self._restoring])
        if (prompt.model, prompt.effort) != self._chosen:
            self._chosen = (prompt.model, prompt.effort)
            await self._prefer(
                self._options, prompt.model, prompt.effort or self._launch.profile.reasoning_effort
            )
        await self._options.require_planning(prompt.plans, self._asking_mode)
        if prompt.plans and not self._options.can_plan:
            self._remarks.append(Remark("no_plan_mode"))
        self._offers.report(self._options, turn)
        while self._remarks:
            host.report(self._remarks.pop(0))
        if prompt.command:
            text, request = await asyncio.to_thread(
                prepare, prompt, self._preset.commands, self._environment, self._launch.confinement
            )
            if request and not await turn.permit(request):
                return "cancelled"
            prompt = replace(prompt, text=text)
        instructions = "" if self._session.is_instructed or prompt.command else self._session.instructions
        blocks = await self._blocks(prompt, instructions)
        await self._session.remember()
        if turn.is_withdrawn:
            return "cancelled"
        # The agent would mix this turn with one that it has just begun, so the host gets both.
        self._own_turn = self._background.claim(host)
        self._background.end_turn()
        self._is_prompted = self._has_had_a_prompt = True
        mode = self._options.mode
        answer = await self._request("session/prompt", {"sessionId": self._session.id, "prompt": blocks})
        while self._later_prompts:  # One that came just too late to be injected runs on its own.
            answer = await self._later_prompts.pop(0)
        self._is_answered = True
        response = schema.PromptResponse.model_validate(answer)
        turn.report_usage(
            response, self._options.model or (self._preset.model_flag and self._launch.profile.model)
        )
        if prompt.command and mode:
            # Whatever a command is called, it must not leave the agent in a mode that asks less.
            await self._options.require_mode(mode)
        # An early cancel may have dropped the prompt, and a summary may have left the instructions out.
        was_taken = response.stop_reason != "cancelled"
        self._session.is_instructed |= was_taken and not prompt.command
        await self._session.remember()
        compacts = was_taken and prompt.command and prompt.command.name == COMPACT.name
        if compacts and self._preset.commands.compacts_unlisted:  # It reports that no more than it lists it.
            host.report(Remark("context_compacted"))
        if turn.was_compacted or compacts:
            self._session.is_instructed = False
            await self._session.remember()
        if response.stop_reason == "refusal":
            raise self._failures.of_refusal()
        return STOP_REASONS.get(response.stop_reason, "finished")

    async def _blocks(self, prompt: Prompt, instructions: str = "") -> list[dict[str, Any]]:
        blocks = [attachments.text_block(f"{instructions}\n\n{prompt.text}" if instructions else prompt.text)]
        for file in prompt.files:
            blocks.append(
                await asyncio.to_thread(attachments.file_block, file, takes_images=self._takes_images)
            )
        return blocks

    async def _request(self, method: str, params: dict[str, Any]) -> Any:
        assert self._connection, "start() comes first"
        return await self._connection.send_request(method, params)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        if method == "session/request_permission":
            request = schema.RequestPermissionRequest.model_validate(params)
            # Outside any turn, nobody is there to ask.
            return await turn.answer(request) if (turn := self._asked_turn()) else CANCELLED
        if method == "elicitation/create":
            return await turn.elicit(params) if (turn := self._asked_turn()) else {"action": "cancel"}
        if method == "craft/drainMidTurnQueue":
            more = self._prompted_turn and await self._prompted_turn.take_follow_up()
            items = [{"content": await self._blocks(more)}] if more else []
            return {"items": items, "hasQueuedPrompt": False}
        self._background.take(method, params, self._session.id)
        if method == QWEN_START:
            return {"accepted": True}
        if not is_notification:
            raise RequestError.method_not_found(method)
        if method == "session/update":
            self._take(params)
        return None

    def _asked_turn(self) -> Turn | None:
        return self._recipient(may_open=True) or self._turn

    def _take(self, params: Any) -> None:
        try:
            notification = schema.SessionNotification.model_validate(params)
        except ValidationError:
            logger.debug("An update from %s is of a kind that we do not know", self._launch.marker)
            notification = None
        # Another session's would be a subagent's, which is no part of the answer. Ours may come before its id does.
        is_ours = notification and self._session.id in ("", notification.session_id)
        update = notification.update if notification and is_ours else None
        if self._options and isinstance(update, schema.ConfigOptionUpdate):
            self._options.take(update.config_options)
        elif self._options and isinstance(update, schema.CurrentModeUpdate):
            self._options.mode = update.current_mode_id
        elif isinstance(update, schema.AvailableCommandsUpdate):
            self._offers.take(update)
        cost = update.cost if isinstance(update, schema.UsageUpdate) else None
        if cost and not self._has_had_a_prompt:
            self._cost.start_at(cost.amount)
        if turn := self._recipient(may_open=isinstance(update, OPENING_UPDATES)):
            turn.take(update)
            if cost and (reading := self._cost.reading(cost, self._session.id)):
                turn.take(reading)
        changes_options = isinstance(update, schema.ConfigOptionUpdate | schema.CurrentModeUpdate)
        if self._turn and (changes_options or isinstance(update, schema.AvailableCommandsUpdate)):
            self._offers.report(self._options, self._turn)
        # Before a prompt we set the options ourselves. After one, the agent may be in a turn of its own.
        may_be_working = self._is_prompted or (self._has_had_a_prompt and not self._turn)
        if changes_options and may_be_working and not self._restoring:
            self._restoring = asyncio.create_task(self._keep_asking())

    async def _keep_asking(self) -> None:
        """Undo at once a change of mode during a turn, in which the agent might stop asking. Else end the turn."""
        try:
            if self._options and self._asking_mode and self._options.mode != PLAN:
                await self._options.require_mode(self._asking_mode)
        except (AgentFailure, ConnectionError, ValidationError) as error:
            logger.warning("%s left its asking mode, so its turn is ended: %s", self._launch.marker, error)
            if self.is_alive:
                await self.interrupt()
        finally:
            self._restoring = None

    @contextmanager
    def _explaining_failures(self, *, starting: bool) -> Iterator[None]:
        """Turn protocol errors into `AgentFailure`. The causes are dropped, because their text may hold secrets."""
        assert self._child, "start() comes first"
        try:
            yield
        except RequestError as error:
            raise self._failures.of_error(error) from None
        except ValidationError as error:
            raise self._failures.of_nonsense(f"its {error.title} is malformed") from None
        except ConnectionError:
            if self._child.is_alive:
                raise
            raise self._failures.of_exit(
                self._child.status, self._child.last_words, was_starting=starting
            ) from None
