"""Reports on the nodes for `status`, and removes a node that will not come back."""

from collections import Counter

from core.caller import Caller
from core.config.settings import Settings
from core.errors import Refusal
from core.operation import Arguments, Result
from handlers.base.services import Services
from sessions.hosted.placement import loads
from storage.cluster.membership import forget
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Node, Turn, TurnState


class NodeReport(Result):
    name: str
    online: bool
    is_this_one: bool = False
    started_at: str | None = None
    """None for a node that an expert is pinned to, and that has never started."""
    runtimes: list[str]
    running: int = 0
    """Turns that it has, begun or not."""
    agents: int = 0
    """Agent processes, which `max_agents` caps."""
    max_agents: int = 0
    waiting: int = 0
    """Turns that wait for it to come back."""


class NodeName(Arguments):
    name: str


class ForgottenNode(Result):
    name: str
    freed_sessions: int


async def node_reports(settings: Settings, database: Database) -> list[NodeReport]:
    stranded = await Turn.filter(state=TurnState.QUEUED, waits_for__isnull=False)
    waiting = Counter(turn.waits_for or "" for turn in stranded)
    started = {node.id: settings.iso(node.started_at) for node in await Node.all()}
    known = [
        NodeReport(
            name=load.name,
            online=load.online,
            is_this_one=load.id == database.node,
            started_at=started.get(load.id),
            runtimes=sorted(load.about.runtimes),
            running=load.turns,
            agents=min(load.busy_agents + load.idle_agents, load.about.max_agents),
            max_agents=load.about.max_agents,
            waiting=waiting.pop(load.name, 0),
        )
        for load in await loads()
    ]
    return known + [
        NodeReport(name=name, online=False, runtimes=[], waiting=n) for name, n in waiting.items()
    ]


async def node_forget(services: Services, caller: Caller, arguments: NodeName) -> ForgottenNode:
    """Forget an offline node. Its tokens stop working, and its sessions go on elsewhere without their files."""

    async def write(tx: Transaction) -> ForgottenNode:
        if not (node := await Node.filter(name=arguments.name).first()):
            raise Refusal(f"There is no node {arguments.name[:80]}: `larkwatch status` lists them.")
        if node.online:
            raise Refusal(f"The node {node.name} is online: stop it first.")
        freed = await forget(tx, node)
        await services.hosting.turns.placement.place_waiting(tx)
        return ForgottenNode(name=node.name, freed_sessions=freed)

    return await services.database.write(write)
