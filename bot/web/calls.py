"""Runs operations for MCP and the API, and tells each afterwards whether its result went out."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from functools import cache
from typing import Any

from bot.protocol import WATCH_TOOL
from core.caller import Caller, Role, Scope, hosted_client
from core.clock import Clock
from core.config.tool_groups import Module
from core.errors import Refusal
from core.lenient_json import scrubbed
from core.operation import Operation
from core.validation import nearest
from handlers.access.consent import call_with_rights
from handlers.agents.session_scope import refuse_if_wrong_node
from handlers.base.services import Services

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 2
MAX_HOSTED_CALL_SECONDS = 600
"""The longest that a hosted session's call may wait. It is shorter than the inactivity that ends a turn."""

Operations = Mapping[str, Operation[Services]]


def session_caller(
    scope: Scope, clock: Clock, *, patience: float = MAX_HOSTED_CALL_SECONDS, key: str | None = None
) -> Caller:
    client = hosted_client(scope.session_id, scope.expert)
    expires_at = clock.after(min(patience, MAX_HOSTED_CALL_SECONDS))
    return Caller(Role.SESSION, client, expires_at=expires_at, key=key, scope=scope)


class UnknownOperation(Refusal):
    pass


class InternalError(Refusal):
    """A fault of ours. The traceback is in the log."""


class OperationCall:
    """One running call of an operation.

    It has a task of its own, since the MCP library cancels a handler at each await, even during clean-up.
    """

    def __init__(self, caller: Caller, task: asyncio.Task[dict[str, Any]]) -> None:
        self.caller = caller
        self.task = task

    async def end(self, *, returned: bool) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])
        succeeded = not self.task.cancelled() and self.task.exception() is None
        await self.caller.finish(returned=returned and succeeded)


class OperationRunner:
    def __init__(self, services: Services, operations_of: Callable[[tuple[Module, ...]], Operations]) -> None:
        """`operations_of` is given the groups of workspace tools that are switched on."""
        self.services = services
        self._operations_of = cache(operations_of)
        self.closing = False
        """Whether the server is stopping. A connection that ends then does not mean that its client has gone."""
        self._background: set[asyncio.Task[Any]] = set()

    @property
    def operations(self) -> Operations:
        return self._operations_of(self.services.settings.workspace_tools)

    def start(
        self, name: str, caller: Caller, arguments: Mapping[str, Any], *, tools_only: bool = False
    ) -> OperationCall:
        """Starts an operation in a new task. The caller must pass the call to `end`, whatever happens."""
        return OperationCall(
            caller, asyncio.create_task(self._run(name, caller, arguments, tools_only), name=name)
        )

    def end(self, call: OperationCall, *, returned: bool) -> None:
        self.in_background(call.end(returned=returned))

    def in_background(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Runs `work` in a task that goes on even if its request is cancelled."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._forget)
        return task

    async def wind_down(self) -> None:
        if self._background:
            _, unfinished = await asyncio.wait(self._background, timeout=SHUTDOWN_SECONDS)
            for task in unfinished:
                task.cancel()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Tidying up after a request failed", exc_info=error)

    async def _run(
        self, name: str, caller: Caller, arguments: Mapping[str, Any], tools_only: bool
    ) -> dict[str, Any]:
        operations = self.operations
        offered = [key for key, operation in operations.items() if operation.is_tool or not tools_only]
        if name not in offered:
            raise UnknownOperation(
                f"There is no `{name[:80]}`: the nearest is `{nearest(name[:80], offered)}`."
            )
        self.services.counts["operations", name] += 1
        try:
            given = _storable(arguments)
            if caller.scope:
                await refuse_if_wrong_node(self.services.database, caller.scope, name, given)
                given = self.services.hosting.secrets.hidden_in_arguments(caller.scope.session_id, given)
            else:
                await self.services.sessions.presence.saw(caller.client, at_work=True)
                if name != WATCH_TOOL:
                    await self.services.sessions.watch.note_call(caller)
            operation = operations[name]
            if Role.SESSION in operation.roles:
                result = await call_with_rights(self.services, operation, caller, given)
            else:  # The operator's operations, and the watch tool, which itself sets an attached agent's rights.
                result = await operation.call(self.services, caller, given)
        except Refusal:
            raise
        except Exception as error:
            log.exception("%s failed", name)
            raise InternalError(
                f"{name} failed inside larkwatch ({type(error).__name__}): see its log."
            ) from error
        return result.to_json()


def _storable(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        storable: Mapping[str, Any] = scrubbed(dict(arguments))
    except ValueError:
        raise Refusal("The arguments are nested too deeply.") from None
    return storable
