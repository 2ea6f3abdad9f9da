"""What a package declares in its `features.py`. `bot.wiring` lists the features."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cards.kit.actions import Action
from cards.kit.components import Card, Json
from core.config.settings import Settings
from core.operation import Operation
from feishu.events import Click
from handlers.base.sender import Sender
from handlers.base.sends import SendInterceptor
from handlers.base.services import Services
from sessions.hosted.live_turn import LiveTurn
from sessions.updates import Update
from storage.db.transaction import Transaction
from storage.models import Event, Session, Turn
from storage.repositories.inbox import Decision

if TYPE_CHECKING:
    from handlers.base.commands import Command

Effects = Callable[[Transaction], Awaitable[Decision]]
"""A handler's changes. They run in the write that stores the returned decision, so may await only the database."""

EventHandler = Callable[[Services, Event], Awaitable[Decision | Effects | None]]
"""Handles one event. It fetches what it needs and changes nothing, since it may run again after a crash.

Returning None passes the event to the next feature.
"""


@dataclass(frozen=True)
class LowPriority:
    """Effects that may come by the thousand, with nobody waiting for them. Only a few share a commit."""

    effects: Effects

    async def __call__(self, tx: Transaction) -> Decision:
        return await self.effects(tx)


@dataclass(frozen=True)
class ClickResult:
    decision: Decision
    toast: Json | None = None
    card: Card | None = None
    """The card that replaces the clicked one."""
    card_id: str | None = None
    """The clicked card's delivery id, if known: Feishu may pass on a click before we have the card's message id.
    Updates to it that were stored with a hold are released once the click is answered."""


ClickHandler = Callable[[Transaction, Services, Event, Click, Any], Awaitable[ClickResult]]
"""Handles a click. It gets the parsed action, and runs within the write that stores the click."""


@dataclass(frozen=True)
class Feature:
    events: Mapping[str, EventHandler] = field(default_factory=dict)
    """Event handlers, by event type."""
    clicks: Mapping[type[Action] | None, ClickHandler] = field(default_factory=dict)
    """Click handlers, by action class. The key None is for a button that we did not build."""
    commands: "Sequence[Command]" = ()
    operations: Sequence[Operation[Services]] = ()
    senders: Mapping[str, Sender] = field(default_factory=dict)
    """Senders, by kind of address."""
    send_interceptor: SendInterceptor | None = None
    workers: Sequence[Callable[[Services], Coroutine[Any, Any, None]]] = ()
    """Background tasks, which run for as long as the server does."""
    on_update: Callable[[Transaction, Services, Update], Awaitable[None]] | None = None
    on_turn: Callable[[Services, LiveTurn], Coroutine[Any, Any, None]] | None = None
    """Runs beside each hosted turn that someone watches, and is cancelled just before that ends."""
    before_turn_ends: Callable[[Settings, Turn, Session], object] | None = None
    """Renders a long answer in a thread, before the turn's last commit. The result is in `TurnEnded.prepared`."""
    recover: Callable[[Transaction, Services], Awaitable[None]] | None = None
    """Runs once when the server starts, within a write."""
    release_claims: Callable[[Transaction, Services, str], Awaitable[None]] | None = None
    """Frees the work that a stopped node had claimed: this node's at start, or that of another node that is gone."""
