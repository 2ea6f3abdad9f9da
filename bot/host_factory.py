"""Builds the `Host`, with what only the layers above it know: prompts, instructions, tools and turn viewers."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from bot.protocol import MCP_PATH
from bot.web.calls import OperationRunner, session_caller
from bot.wiring import FEATURES, tools
from core.caller import Role
from core.config.settings import Settings
from core.config.tool_groups import Module, WorkspaceAccess
from core.errors import Forbidden
from core.experts import Isolation
from core.operation import input_schema
from handlers.access.approvers import approvers_of
from handlers.access.isolation import isolation_for_turn
from handlers.agents.answers.annotations import annotate
from handlers.agents.prompts import build_prompt, instructions_for
from handlers.agents.session_scope import scope_of
from handlers.base.services import Services
from sessions.hosted.host import Host
from sessions.hosted.pool import AgentPool, SessionProviders
from sessions.hosted.turn_services import TurnServices
from sessions.runtimes.contract import OurTool, OurTools
from storage.models import Session, Turn


def build_host(services: Services, calls: OperationRunner, url: str) -> Host:
    def tools_for(session: Session, token: str) -> OurTools:
        usable = WorkspaceAccess.of_session(session.address, acts_for_owner=session.acts_for_owner)
        listed = offered_tools(services.settings.workspace_tools, usable)
        return OurTools(url + MCP_PATH, token, listed, partial(_call, services, calls, token))

    async def isolation(session: Session) -> Isolation:
        return await isolation_for_turn(
            services.database, services.settings, services.identity.owner, session
        )

    async def approvers(turn: Turn, session: Session) -> tuple[str, ...]:
        return (await approvers_of(services.settings, services.identity, turn, session)).everyone

    outfit = SessionProviders(partial(instructions_for, services), tools_for, isolation)
    pool = AgentPool(services.database, lambda: services.settings, services.hosting, outfit)
    viewers = [partial(feature.on_turn, services) for feature in FEATURES if feature.on_turn]
    preparers = [
        partial(_prepare, services, feature.before_turn_ends)
        for feature in FEATURES
        if feature.before_turn_ends
    ]
    prompt = partial(build_prompt, services)
    stage = TurnServices(
        services.database,
        lambda: services.settings,
        services.home,
        services.hosting,
        pool,
        prompt,
        viewers,
        preparers,
        approvers,
        partial(annotate, services),
    )
    return Host(stage, must_wait=services.connectivity.is_just_back)


def _prepare(
    services: Services, prepare: Callable[[Settings, Turn, Session], object], turn: Turn, session: Session
) -> object:
    return prepare(services.settings, turn, session)


@cache
def offered_tools(groups: tuple[Module, ...], usable: WorkspaceAccess) -> list[OurTool]:
    return [
        OurTool(tool.name, tool.description, input_schema(tool.arguments))
        for tool in tools(groups)
        if Role.SESSION in tool.roles and usable.offers(tool.name)
    ]


async def _call(
    services: Services, calls: OperationRunner, token: str, name: str, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    if not (scope := await scope_of(services, token)):
        raise Forbidden("This session has been stopped.")
    call, returned = (
        calls.start(name, session_caller(scope, services.clock), arguments, tools_only=True),
        False,
    )
    try:
        result = await call.task
        returned = True
    finally:
        calls.end(call, returned=returned)
    return result
