"""What this node tells the others about itself."""

import asyncio
import os
from pathlib import Path

from core.caller import Role
from core.config.settings import Settings, secret_value
from core.experts import WATCH, Runtime
from core.home import Home
from handlers.base.services import Services
from storage.cluster.roster import NodeInfo
from storage.db.database import Database
from storage.vault import Vault


def own_tokens(settings: Settings, home: Home) -> dict[str, Role]:
    return {
        home.agent_token(): Role.AGENT,
        secret_value(settings.token) or home.operator_token(): Role.OPERATOR,
    }


def role_on_another_node(database: Database, vault: Vault, token: str) -> Role | None:
    """The role of a token that another node made. Behind a load balancer, a client cannot choose its node."""
    fingerprint = vault.fingerprint(token)
    roles = (NodeInfo.of(node).tokens.get(fingerprint) for node in database.roster.others)
    return next((Role(role) for role in roles if role), None)


def home_of(home: Home, database: Database, node_id: str | None) -> Home:
    """That node's home folder, for naming a path on it. This node's home folder if that one is not known."""
    homes = (NodeInfo.of(node).home for node in database.roster.others if node.id == node_id)
    return next((Home(Path(path)) for path in homes if path), home)


async def about_this_node(services: Services, settings: Settings) -> NodeInfo:
    vault = services.vault
    in_use = {expert.runtime for expert in settings.experts.values()}
    runtimes = {
        name: runtime
        for name, runtime in settings.runtimes.items()
        if name != WATCH and (name in in_use or runtime.command or runtime.kind == "model")
    }
    # A single node gets every turn whatever is installed, so it need not search for the programs at start.
    if services.database.roster.is_shared and any(one.kind == "acp" for one in runtimes.values()):
        runtimes = {
            name: one for name, one in runtimes.items() if await asyncio.to_thread(_is_installed, one)
        }
    return NodeInfo(
        app_id=services.feishu.app_id,
        home=str(services.home.path),
        runtimes={name: runtime.kind for name, runtime in runtimes.items()},
        max_agents=settings.max_agents,
        key=vault.fingerprint(),
        tokens={
            vault.fingerprint(token): role.value
            for token, role in (await asyncio.to_thread(own_tokens, settings, services.home)).items()
        },
    )


def _is_installed(runtime: Runtime) -> bool:
    from sessions.runtimes.acp.presets import PRESETS
    from sessions.runtimes.acp.program import find_program

    if runtime.kind != "acp":
        return True
    program, *_ = runtime.command or PRESETS[runtime.preset or ""].command
    return find_program(program, os.environ | runtime.env) is not None
