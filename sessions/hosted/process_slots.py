"""A node's places for agent processes, and the line for them. One is kept for private chats."""

import asyncio
from bisect import insort
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from storage.models import Session


def is_private_chat(session: Session) -> bool:
    """False for a task, wherever it was submitted."""
    return session.address.private and session.conversation is not None


def slots_for_others(count: int) -> int:
    """How many of a node's slots may be held by work outside private chats."""
    return max(count - 1, 1)


@dataclass(eq=False)
class _Ticket:
    sender: str
    round: int
    """0 for those who go first."""
    called: asyncio.Event = field(default_factory=asyncio.Event)


class ProcessSlots:
    def __init__(
        self,
        count: Callable[[], int],
        *,
        make_room: Callable[[bool], Awaitable[bool]],
        is_stalled: Callable[[], bool],
    ) -> None:
        """`make_room` puts an idle session to sleep, and tells whether there was one. True spares private chats.

        A single slot cannot be kept back. So a private chat gets a second, while the holder of the first `is_stalled`.
        """
        self._count = count
        self._make_room, self._is_stalled = make_room, is_stalled
        self._held = self._held_by_others = 0
        self._line: list[_Ticket] = []
        self._round = 0

    async def take(self, on_waiting: Callable[[], None], *, sender: str, private: bool) -> None:
        """Wait for a slot. A private chat goes ahead of the rest, so that it does not wait for an alert storm."""
        latest = max([self._round, *(one.round for one in self._line if one.sender == sender)])
        ticket = _Ticket(sender, 0 if private else latest + 1)
        insort(self._line, ticket, key=lambda one: one.round)
        try:
            while not (self._line[0] is ticket and self._has_room(private=private)):
                ticket.called.clear()
                if not (
                    self._line[0] is ticket and await self._make_room(not private and self._others_are_full)
                ):
                    on_waiting()
                    await ticket.called.wait()
            self._held += 1
            self._held_by_others += not private
            self._round = max(self._round, ticket.round)
        finally:
            self._line.remove(ticket)
            self.nudge()

    def give_back(self, *, private: bool) -> None:
        self._held -= 1
        self._held_by_others -= not private
        self.nudge()

    def nudge(self) -> None:
        """Wake the first waiter, after a change that may let it go ahead."""
        if self._line:
            self._line[0].called.set()

    @property
    def _others_are_full(self) -> bool:
        return self._held_by_others >= slots_for_others(self._count())

    def _has_room(self, *, private: bool) -> bool:
        if self._held < self._count():
            return private or not self._others_are_full
        return private and self._held == self._held_by_others and self._is_stalled()
