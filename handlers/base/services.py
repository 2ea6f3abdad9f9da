"""Everything that a handler or an operation may use."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from core.clock import Clock
from core.config.settings import Settings
from core.home import Home
from core.operation import Operation
from feishu.client import FeishuClient
from handlers.base.capture import Capture
from handlers.base.connectivity import Connectivity
from handlers.base.disk_usage import DiskUsageMeter
from handlers.base.identity import Identity
from handlers.base.messenger import Messenger
from handlers.base.quota import ApiUsage
from handlers.base.request_counter import RequestCounter
from handlers.base.sends import SendInterceptor
from scheduler.workdays import Workdays
from sessions.hosted.hub import HostedSessions
from sessions.hub import Sessions
from storage.db.database import Database
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import Outbox
from storage.vault import Vault

if TYPE_CHECKING:
    from handlers.base.commands import Command
    from handlers.base.sender import Sender


class EventSource(Protocol):
    """How events reach us."""

    @property
    def connected(self) -> bool: ...
    @property
    def problem(self) -> str | None: ...


class ServerState(Protocol):
    """What changes as this node's server starts and stops."""

    @property
    def url(self) -> str:
        """The URL at which the server listens. No handler runs before it is listening."""

    @property
    def intake(self) -> EventSource: ...

    @property
    def asked_to_reload(self) -> asyncio.Event:
        """Set by SIGHUP."""

    def use_settings(self, settings: Settings) -> None:
        """Tells the server of the settings that a reload has put into effect."""


@dataclass
class Services:
    settings: Settings
    """`/menu` and a reload replace them, so keep no copy beyond one piece of work."""
    base_settings: Settings
    """The settings as configured, without the changes made in `/menu`."""
    home: Home
    clock: Clock
    database: Database
    vault: Vault
    inbox: Inbox
    outbox: Outbox
    messenger: Messenger
    sessions: Sessions
    hosting: HostedSessions
    feishu: FeishuClient
    usage: ApiUsage
    identity: Identity
    workdays: Workdays
    started_at: datetime
    send_interceptors: Sequence[SendInterceptor]
    commands: "Sequence[Command]"
    tools: "Sequence[Operation[Services]]"
    """Every feature's tools, with those that the settings switch off."""
    senders: "Mapping[str, Sender]"
    """Every feature's senders, by kind of address."""
    server: ServerState
    counts: Counter[tuple[str, str]]
    """For metrics: how often each (measure, label) occurred since the start."""
    request_counter: RequestCounter
    disk_usage: DiskUsageMeter
    connectivity: Connectivity
    capture: Capture
