"""Which node runs a turn. It is decided within a write, so two nodes never count on the same free slot."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.experts import Profile
from core.fairness import round_robin
from sessions.hosted.process_slots import is_private_chat, slots_for_others
from sessions.mailbox.store import HOSTED_MAIL
from sessions.updates import ApprovalOpened, Listener, QuestionAsked, TurnStranded, Update
from storage.cluster.membership import mark_stopping
from storage.cluster.roster import NodeInfo
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Node, Session, Turn

TURNS_LOOKED_BACK = 1000
UNDER_WAY = "turn.state IN ('queued', 'running')"
IS_NEXT = f"turn.id IN (SELECT MIN(id) FROM turn WHERE {UNDER_WAY} GROUP BY session_id)"
IN_PRIVATE_CHAT = """(session.address LIKE '%"private":true%' AND session.conversation IS NOT NULL)"""
IS_ASKING = (
    "(EXISTS (SELECT 1 FROM approval WHERE approval.turn_id = turn.id AND approval.state = 'open')"
    " OR EXISTS (SELECT 1 FROM question WHERE question.turn_id = turn.id AND question.state = 'open'))"
)


@dataclass
class NodeLoad:
    id: str
    name: str
    online: bool
    about: NodeInfo
    turns: int = 0
    busy_agents: int = 0
    """Agent processes with a turn, and turns that wait for a process slot here."""
    private_agents: int = 0
    """Those of `busy_agents` that work for private chats."""
    asking_agents: int = 0
    """Those of `busy_agents` that wait for a person."""
    idle_agents: int = 0
    kept_agents: int = 0
    """Those of `idle_agents` that have work in the background, and so do not make way at once."""

    def is_capped(self, runtime: str) -> bool:
        return self.about.runtimes.get(runtime) == "acp"

    def has_room_for(self, needs: "NodeRequirements") -> bool:
        """It follows `ProcessSlots`, in which the turn then waits if need be."""
        if self.about.is_stopping:
            return False
        if not self.is_capped(needs.runtime):
            return True
        most = self.about.max_agents
        if self.busy_agents < most:
            return needs.is_private or self.busy_agents - self.private_agents < slots_for_others(most)
        # Turns that are bound to it count as busy, though they only wait in its line.
        is_stalled = self.asking_agents + self.kept_agents > 0
        return needs.is_private and not self.private_agents and (most > 1 or is_stalled)

    def take(self, runtime: str, count: int = 1, *, private: bool) -> None:
        self.turns += count
        if self.is_capped(runtime):
            self.busy_agents += count
            self.private_agents += count * private


@dataclass(frozen=True)
class NodeRequirements:
    runtime: str
    pinned_to: str | None = None
    """A node's name."""
    stays_on: str | None = None
    """The id of the node that has its files, or its live agent."""
    is_private: bool = False

    @classmethod
    def of(cls, session: Session) -> "NodeRequirements":
        pinned_to = Profile.model_validate(session.profile).node
        return cls(session.runtime, pinned_to, session.files_on or session.awake_on, is_private_chat(session))


@dataclass(frozen=True)
class NodeAssignment:
    """The node that runs a turn, or the offline one that it needs. With neither, it waits until some node has room."""

    holder: str | None = None
    waits_for: str | None = None


def choose(needs: NodeRequirements, nodes: Sequence[NodeLoad], *, here: str) -> NodeAssignment:
    """Choose a turn's node. A turn that is bound to a node waits in that node's queue, however long that is."""
    if bound := next((node for node in nodes if node.id == needs.stays_on), None):
        return NodeAssignment(bound.id) if bound.online else NodeAssignment(waits_for=bound.name)
    if needs.pinned_to:
        named = next((node for node in nodes if node.online and node.name == needs.pinned_to), None)
        return NodeAssignment(named.id) if named else NodeAssignment(waits_for=needs.pinned_to)
    if not (able := [node for node in nodes if needs.runtime in node.about.runtimes]):
        return NodeAssignment(here)  # If it cannot run here either, it fails with the cause and the fix.
    if not (online := [node for node in able if node.online]):
        return NodeAssignment(waits_for=able[0].name)

    def strain(node: NodeLoad) -> tuple[bool, float, bool]:
        if not node.is_capped(needs.runtime):
            return False, node.turns, node.id != here
        most = max(node.about.max_agents, 1)
        is_full = node.busy_agents + node.kept_agents >= most
        return is_full, (node.busy_agents + node.idle_agents) / most, node.id != here

    roomy = [node for node in online if node.has_room_for(needs)]
    return NodeAssignment(min(roomy, key=strain).id) if roomy else NodeAssignment()


async def loads() -> list[NodeLoad]:
    nodes = {
        node.id: NodeLoad(node.id, node.name, node.online, NodeInfo.of(node))
        for node in await Node.all().order_by("name")
    }
    for holder, runtime, private, asking, count in await sql.rows(
        f"SELECT holder, runtime, {IN_PRIVATE_CHAT}, {IS_ASKING}, COUNT(*) FROM turn"
        f" JOIN session ON session.id = turn.session_id WHERE {UNDER_WAY} GROUP BY 1, 2, 3, 4"
    ):
        if node := nodes.get(holder):
            node.take(runtime, count, private=bool(private))
            node.asking_agents += count * bool(asking and node.is_capped(runtime))
    for awake_on, runtime, count, kept in await sql.rows(
        "SELECT awake_on, runtime, COUNT(*), COUNT(background_since) FROM session WHERE awake_on > ''"
        f" AND id NOT IN (SELECT session_id FROM turn WHERE {UNDER_WAY}) GROUP BY awake_on, runtime"
    ):
        if (node := nodes.get(awake_on)) and node.is_capped(runtime):
            node.idle_agents += count
            node.kept_agents += kept
    return list(nodes.values())


async def _last_served(*, since: Turn) -> dict[str | None, int]:
    """When each sender last began a turn while `since` waited. Otherwise an older flood would win every free slot."""
    found = await sql.rows(
        "SELECT requester, MAX(started_at) FROM turn WHERE id > ? AND started_at > ? GROUP BY requester",
        *(since.id - TURNS_LOOKED_BACK, since.created_at),
    )
    return dict(map(tuple, found))


class Placement:
    """Assigns turns to nodes. If the database is not shared, every turn is this node's from the start."""

    def __init__(self, database: Database, listener: Listener) -> None:
        self._database = database
        self._listener = listener
        self._is_shared = database.roster.is_shared

    async def for_new_turn(self, tx: Transaction, session: Session) -> NodeAssignment:
        if not self._is_shared:
            return NodeAssignment(self._database.node)
        if await sql.rows(f"SELECT 1 FROM turn WHERE {UNDER_WAY} AND session_id = ?", session.id):
            return NodeAssignment()  # Where it belongs depends on how the one before it ends.
        return choose(NodeRequirements.of(session), await loads(), here=self._database.node)

    async def on_update(self, tx: Transaction, update: Update) -> None:
        if isinstance(
            update, ApprovalOpened | QuestionAsked
        ):  # Its node may now have room for a private chat.
            await self.place_waiting(tx)

    async def stop_taking_turns(self, tx: Transaction) -> None:
        await mark_stopping(tx, self._database.node)

    async def release(self, tx: Transaction, node: str) -> None:
        """Reassign the turns that a node had not begun to whichever node can run them."""
        await tx.change(
            "UPDATE turn SET holder = ? WHERE state = 'queued' AND (holder = ? OR holder IS NULL)",
            *(None if self._is_shared else self._database.node, node),
        )
        await self.place_waiting(tx)

    async def take_back(self, tx: Transaction, turn: Turn) -> None:
        """Free the place of a queued turn that may not start for now."""
        if self._is_shared:
            turn.holder = turn.waits_for = None
            await tx.save(turn, update_fields=["holder", "waits_for"])

    async def place_waiting(self, tx: Transaction) -> None:
        """Assign waiting turns to nodes, private chats first. Call it when room is freed or the nodes change."""
        if not self._is_shared:
            return
        turns = await sql.models(
            Turn,
            "SELECT * FROM turn WHERE state = 'queued' AND holder IS NULL AND held_for IS NULL"
            f" AND {IS_NEXT} ORDER BY id",
        )
        if not turns:
            return
        nodes = await loads()
        sessions = {one.id: one for one in await Session.filter(id__in=[turn.session_id for turn in turns])}
        placed = await sql.models(Turn, f"SELECT * FROM turn WHERE {UNDER_WAY} AND holder IS NOT NULL")
        last_served = await _last_served(since=turns[0])
        turns.sort(key=lambda turn: last_served.get(turn.requester, 0))
        turns = round_robin(
            turns, lambda turn: turn.requester or (turn.address and turn.address.chat), served=placed
        )
        for turn in sorted(turns, key=lambda turn: not (turn.address and turn.address.private)):
            session = sessions[turn.session_id]
            place = choose(NodeRequirements.of(session), nodes, here=self._database.node)
            if place != NodeAssignment(waits_for=turn.waits_for):
                await self._move(tx, turn, session, place)
            for node in nodes:
                if node.id == place.holder:
                    node.take(session.runtime, private=is_private_chat(session))

    async def _move(self, tx: Transaction, turn: Turn, session: Session, place: NodeAssignment) -> None:
        turn.holder, turn.waits_for = place.holder, place.waits_for
        await tx.save(turn, update_fields=["holder", "waits_for"])
        tx.signal(HOSTED_MAIL)
        if place.waits_for:
            await self._listener(tx, TurnStranded(turn, session))
