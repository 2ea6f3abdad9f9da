"""The nodes that use this database, as they announced themselves."""

from pydantic import BaseModel

from storage.models import Node

# Signal topic: the `node` table changed. Wakes `Roster.read`, by way of `Membership.attend`, and `hold_presence`
# in `bot/web/mcp/endpoint.py`.
NODES = "nodes"


class NodeInfo(BaseModel, frozen=True):
    """What a node announces."""

    app_id: str = ""
    home: str = ""
    process: str = ""
    """The process that holds the lease. By the time of a takeover, the node's next one may already be starting."""
    runtimes: dict[str, str] = {}
    """The kind of each runtime that it can run, by name."""
    max_agents: int = 0
    is_stopping: bool = False
    """It is finishing its turns, and begins no more."""
    key: str = ""
    """The fingerprint of its storage key."""
    tokens: dict[str, str] = {}
    """The role of each of its bearer tokens, by fingerprint."""

    @classmethod
    def of(cls, node: Node) -> "NodeInfo":
        return cls.model_validate(node.about)


class Roster:
    """A cache of the other nodes, slightly behind the table. Code that must be exact reads the table, in a write."""

    def __init__(self, node: str, *, is_shared: bool) -> None:
        self._node = node
        self.is_shared = is_shared
        """Whether there can be other nodes."""
        self.others: list[Node] = []

    @property
    def others_online(self) -> list[Node]:
        return [node for node in self.others if node.online]

    async def read(self) -> None:
        if self.is_shared:
            self.others = await Node.exclude(id=self._node)
