"""Builds the `Host`, with what only the layers above it know: prompts, instructions, tools and turn viewers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from bot.protocol import MCP_PATH
from bot.web.calls import OperationRunner, session_caller
from bot.wiring import FEATURES
from core.config.settings import Settings
from core.errors import Forbidden
from core.experts import Isolation
from handlers.access.approvers import approvers_of
from handlers.access.isolation import isolation_for_turn
from handlers.agents.answers.annotations import annotate
from handlers.agents.prompts import build_prompt, instructions_for
from handlers.agents.session_scope import scope_of
from handlers.agents.tool_offers import ToolOffer, switched_on
from handlers.base.services import Services
from sessions.hosted.host import Host
from sessions.hosted.permissions import current_profile
from sessions.hosted.pool import AgentPool, SessionProviders
from sessions.hosted.turn_services import TurnServices
from sessions.runtimes.contract import OurTools
from storage.models import Session, Turn


def build_host(services: Services, calls: OperationRunner, url: str) -> Host:
    def tools_for(session: Session, token: str) -> OurTools:
        profile, tools = current_profile(services.settings, session), switched_on(services)
        offer = ToolOffer.to_session(session.address, profile, acts_for_owner=session.acts_for_owner)
        listed = offer.listed(tools)
        names = {tool.name for tool in listed}
        unlisted = [tool.name for tool in offer.usable(tools) if tool.name not in names]
        return OurTools(url + MCP_PATH, token, listed, partial(_call, services, calls, token), unlisted)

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
