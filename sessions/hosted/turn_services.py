"""What every turn on a node shares."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from core.config.settings import Settings
from core.home import Home
from sessions.hosted.hub import HostedSessions
from sessions.hosted.live_turn import LiveTurn
from sessions.hosted.pool import AgentPool
from sessions.hosted.workspaces import Folders
from sessions.mailbox.items import LeasedItem
from sessions.runtimes.contract import (
    Prompt,
)
from storage.db.database import Database
from storage.models import Session, Turn


@dataclass(frozen=True)
class TurnServices:
    database: Database
    settings: Callable[[], Settings]
    """Returns those of the moment, since a reload replaces them."""
    home: Home
    hosting: HostedSessions
    pool: AgentPool
    write_prompt: Callable[[Turn, Sequence[LeasedItem], Folders], Awaitable[Prompt]]
    viewers: Sequence[Callable[[LiveTurn], Coroutine[Any, Any, None]]]
    preparers: Sequence[Callable[[Turn, Session], object]]
    """Called before a long answer's turn ends. They run in a thread, and their results go with `TurnEnded`."""
    approvers: Callable[[Turn, Session], Awaitable[tuple[str, ...]]]
    """Returns who may answer a turn's requests for permission."""
    annotate: Callable[[LiveTurn, Session, bool], Awaitable[None]]
    """Adds what is shown with the answer to the summary. Its last argument is whether the turn succeeded."""
