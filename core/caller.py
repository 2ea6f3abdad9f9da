"""Who is calling an operation, and with which rights and limits."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from core.address import Address
from core.experts import Profile


class Role(StrEnum):
    OPERATOR = "operator"
    """Holds the operator's token, and acts as the owner."""
    AGENT = "agent"
    """An attached agent: it may use the tools, and approve nothing."""
    SESSION = "session"
    """A hosted agent, within its session's scope."""


class ClientIdentity(StrEnum):
    """How we recognise that two calls come from one client. It decides what our restart means for that client."""

    SESSION = "session"
    """An MCP session over HTTP. It ends with our process."""
    PROXY = "shim"
    """A `larkwatch mcp` process. If it is alive, it comes back within moments."""
    NAME = "name"
    """A token and a client name. Only silence tells that it is gone."""
    HOSTED = "hosted"
    """A session that we run."""


@dataclass(frozen=True)
class Client:
    id: str
    name: str
    identity: ClientIdentity


def hosted_client(session_id: int, expert: str) -> Client:
    return Client(f"hosted:{session_id}", expert, ClientIdentity.HOSTED)


@dataclass(frozen=True)
class Scope:
    """The hosted session that is calling. Whatever it creates inherits this, and cannot widen it."""

    session_id: int
    expert: str
    profile: Profile
    address: Address
    """Where it is answering now."""
    acts_for_owner: bool
    """Whether it acts for the owner. If not, it stays within its own conversation and files, whoever speaks."""
    restricted: bool
    """True if this is not one of the owner's own conversations."""
    starter: str | None
    requester: str | None
    workspace: Path
    received: Path
    """Where attachments are saved for it."""
    depth: int = 0
    """How deeply the running turn is nested in tasks. It is 0 outside a task."""
    chain: int = 0
    """How many scheduled runs or emitted events, each caused by the one before, led to the running turn."""


SourceKind = Literal["message", "comment", "alert", "card", "schedule", "task", "hook", "job"]


class Source(BaseModel, frozen=True):
    """Where the words of a turn or a batch come from, when they are not the owner's."""

    kind: SourceKind
    address: Address
    person: str | None = None
    """Who asked or clicked, or who set it up."""
    asked_by: str | None = None
    """The person whose request led to this, if that request needed access."""
    made_by: str | None = None
    """Who set up the schedule, hook, job or task that led to this."""
    name: str | None = None
    """The name of the hook or job."""
    targets: tuple[Address, ...] = ()
    """Where it may post besides its conversation, such as a hook's standing targets."""
    run_ids: tuple[int, ...] = ()
    """The ids of the scheduled runs in the turn or batch."""
    without_policy_allow: bool = False

    @property
    def author(self) -> str | None:
        """To whom new work belongs that an agent sets up on these words. A run's `person` is only whom it is for."""
        if self.kind == "card":
            return self.person or self.asked_by or self.made_by
        return self.made_by or self.person


@dataclass(frozen=True)
class Limits:
    """The limits on a caller that lacks the owner's rights."""

    address: Address
    """The conversation in which it may read and post."""
    may_ask_owner: bool
    """Whether it may ask the owner for consent. Only the owner's agents may, so others cannot send the owner cards."""


AfterCall = Callable[[bool], Awaitable[None]]


@dataclass(frozen=True)
class Caller:
    """Who makes one call of an operation, with that call's deadline, key and limits."""

    role: Role
    client: Client
    expires_at: datetime | None = None
    """When the client may give up on this call. A call that waits returns by then."""
    key: str | None = None
    """The idempotency key. It is the same for every attempt of one call, so that the call takes effect once."""
    cursor: str | None = None
    """The cursor of the last batch that an MCP proxy is sure to have delivered; empty when there is none."""
    connection: str | None = None
    """Names the call's HTTP connection, unless it came through a proxy, which shares its connections."""
    scope: Scope | None = None
    """Set for a hosted session, and for no other caller."""
    workspace: Path | None = None
    """Where an attached agent's `larkwatch mcp` started."""
    source: Source | None = None
    limits: Limits | None = None
    """None for the owner's rights. `handlers.access.authority` sets this and `source` for each call of a tool."""
    _afterwards: list[AfterCall] = field(default_factory=list, repr=False)

    def afterwards(self, callback: AfterCall) -> None:
        """Registers a callback that is told, once the call is over, whether its result was sent to the client."""
        self._afterwards.append(callback)

    async def finish(self, *, returned: bool) -> None:
        while self._afterwards:
            await self._afterwards.pop(0)(returned)

    def deadline(self, wanted: datetime) -> datetime:
        return min(wanted, self.expires_at) if self.expires_at else wanted
