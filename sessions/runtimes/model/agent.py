"""One awake session of the built-in agent."""

import asyncio
import logging
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model

from sessions.runtimes.contract import (
    COMPACT,
    Agent,
    AgentFailure,
    Fault,
    LaunchSpec,
    Offers,
    Prompt,
    Remark,
    StopReason,
    TurnHost,
)
from sessions.runtimes.model.endpoint import Endpoint, EndpointCredentials
from sessions.runtimes.model.history import History, TokenBudget, tokens_in
from sessions.runtimes.model.mcp_servers import McpConnection
from sessions.runtimes.model.tools import Toolbox, our_tools, read_file_tool
from sessions.runtimes.model.turn import Conversation, Turn
from sessions.runtimes.processes import end_processes

logger = logging.getLogger(__name__)


class ModelAgent(Agent):
    def __init__(self, launch: LaunchSpec) -> None:
        self._launch = launch
        self._endpoint: Endpoint | None = None
        self._connections: list[McpConnection] = []
        self._conversation: Conversation | None = None
        self._remarks: list[Remark] = []
        self._work: asyncio.Task[StopReason] | None = None
        self._chosen: tuple[str | None, str | None] = (None, None)

    @property
    def is_alive(self) -> bool:
        """False also once an MCP server has died, since restarting the agent is what brings that server back."""
        return self._conversation is not None and not any(one.was_lost for one in self._connections)

    @property
    def steering(self) -> Literal["pull"]:
        return "pull"

    async def start(self) -> None:
        launch = self._launch
        access, model = await self._connect()
        toolbox = await self._gather_tools()
        fixed = toolbox.tokens + tokens_in(launch.instructions)
        budget = TokenBudget.within(launch.runtime.context_tokens, fixed=fixed)
        self._conversation = Conversation(
            launch,
            access,
            model,
            toolbox,
            self._recall(),
            budget,
            launch.profile.reasoning_effort,
        )

    async def offers(self) -> Offers:
        return Offers(commands=(COMPACT,))

    async def prompt(self, prompt: Prompt, host: TurnHost) -> StopReason:
        conversation = self._conversation
        assert conversation, "The agent has not been started."
        while self._remarks:
            host.report(self._remarks.pop(0))
        if (prompt.model, prompt.effort) != self._chosen:
            self._chosen = (prompt.model, prompt.effort)
            conversation.effort = prompt.effort or self._launch.profile.reasoning_effort
            conversation.takes_images = True
        turn = Turn(conversation, prompt, host)
        work = self._work = asyncio.create_task(self._run(conversation, turn), name="model turn")
        try:
            await asyncio.wait([work])
        finally:
            await self._stop_work()
            turn.wrap_up()
            await conversation.remember()
        return "cancelled" if work.cancelled() else work.result()

    async def interrupt(self) -> None:
        # A second cancellation would break into the closing of the stream.
        if self._work and not self._work.cancelling():
            self._work.cancel()

    async def close(self) -> None:
        self._conversation = None
        await self._stop_work()
        if endpoint := self._endpoint:
            self._endpoint = None
            await endpoint.leave()
        try:
            await asyncio.gather(*(connection.close() for connection in self._connections))
        finally:
            if self._connections and any(server.command for server in self._launch.mcp_servers.values()):
                await end_processes(self._launch.marker)
            self._connections = []

    async def _run(self, conversation: Conversation, turn: Turn) -> StopReason:
        conversation.access, conversation.model = await self._connect()
        return await turn.run()

    async def _connect(self) -> tuple[EndpointCredentials, Model[Any]]:
        """Get the key and model before each turn, so that a key that was replaced or removed is not used again."""
        launch = self._launch
        if not (name := self._chosen[0] or launch.profile.model):
            problem = 'The expert names no model: add one to its settings, such as model = "deepseek-flash".'
            raise AgentFailure(Fault.MISCONFIGURED, problem)
        access = await EndpointCredentials.to(launch.runtime, launch.secrets)
        before, self._endpoint = self._endpoint, Endpoint.join(access)
        if before:
            await before.leave()
        try:
            return access, self._endpoint.model(name)
        except UserError as error:
            raise AgentFailure(Fault.MISCONFIGURED, error.message) from error

    async def _stop_work(self) -> None:
        if self._work and not self._work.done():
            await self.interrupt()
            await asyncio.wait([self._work])

    async def _gather_tools(self) -> Toolbox:
        launch = self._launch
        self._connections = [
            McpConnection(name, server, launch) for name, server in launch.mcp_servers.items()
        ]
        await asyncio.gather(*(connection.settle() for connection in self._connections))
        tools = [*our_tools(launch.tools), read_file_tool(launch.confinement, launch.folder / "received")]
        for connection in self._connections:
            if connection.is_available:
                tools += connection.tools
            else:
                self._remarks.append(Remark("server_unavailable", connection.name + connection.refusal))
        return Toolbox(tools)

    def _recall(self) -> History:
        try:
            return History.from_memory(self._launch.memory)
        except ValidationError as error:
            logger.error("Starting afresh: the stored history has %d faults", error.error_count())
            self._remarks.append(Remark("context_lost"))
            return History()
