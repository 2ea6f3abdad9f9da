"""Tracks whether events can reach this node, and when an outage began.

`run_heartbeat` in `handlers.group_watch.downtime.heartbeat` waits for changes, and stores each outage as a gap.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from core.clock import Clock
from feishu.messages import Message

MAX_REFUSED = 5000

OutageCause = Literal["stopped", "asleep", "disconnected", "storage"]


@dataclass(frozen=True)
class Outage:
    cause: OutageCause
    since: datetime | None = None
    """When it began. None just after the server starts, when only the database knows."""


class Connectivity:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pulse = clock.pulse()
        self._changed = asyncio.Event()
        self.is_connected = False
        self.outage: Outage | None = Outage("stopped")
        """The outage that has not been stored yet, if any."""
        self.asleep_since: datetime | None = None
        """When the machine went to sleep. It is cleared once the effect on waiting requests has been stored."""
        self.refused: dict[str, Message] = {}
        """Messages that could not be stored, by id and without content. Their chats must still be read for them."""

    def note_connection(self, is_connected: bool) -> None:
        self._feel_pulse()
        self.is_connected = is_connected
        if not is_connected:
            self.lose(Outage("disconnected", self._clock.now()))
        self._changed.set()

    def note_refusal(self, message: Message | None) -> None:
        """Records that an event could not be stored. That counts as an outage, however short it is."""
        self.lose(Outage("storage", self._clock.now()))
        if message and len(self.refused) < MAX_REFUSED:
            self.refused[message.message_id] = message.model_copy(update={"content": ""})
        self._changed.set()

    def lose(self, deafness: Outage) -> None:
        self.outage = self.outage or deafness

    def is_just_back(self) -> bool:
        """Whether an outage or a sleep has ended and is not stored yet.

        Until that one write is done, no event is decided and no turn begins.
        """
        self._feel_pulse()
        return bool(self.asleep_since or (self.is_connected and self.outage))

    async def next_change(self) -> None:
        """Waits for the next change, or for the next beat of the clock's pulse."""
        await self._pulse.wait(self._changed)
        self._changed.clear()

    def _feel_pulse(self) -> None:
        if since := self._pulse.jumped_since():
            self.asleep_since = self.asleep_since or since
            self.lose(Outage("asleep", since))
            self._changed.set()
