"""A session that is awake on this node, and how long it stays so."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sessions.confinement.policy import Confinement
from sessions.hosted.live_turn import LiveTurn
from sessions.runtimes.contract import Agent
from storage.fields import EPOCH

MAX_BACKGROUND_TIME = timedelta(hours=2)
"""How long background work keeps a session awake, after the last turn that its agent was prompted for."""
MAX_BACKGROUND_TIME_WHEN_FULL = timedelta(minutes=30)
"""The same, while other work waits for its place."""
REPORT_TIMEOUT = timedelta(minutes=2)
"""How long an agent has to begin its report, once its background work is over."""


@dataclass
class AwakeSession:
    token_hash: str
    sleep_after_seconds: int | None
    """Its profile's own, in place of the setting."""
    confinement: Confinement
    started_with: object
    """The settings that its agent took when it started. Once they differ, the next turn gets a new agent."""
    is_private: bool
    first_turn: int
    prompted_turn: int
    """The latest turn that its agent did not begin by itself."""
    prompted_until: datetime
    live: LiveTurn | None
    """The turn that it is in."""
    has_place: bool = False
    agent: Agent | None = None
    idle_since: datetime | None = None
    has_work: bool = False
    """Its agent has work in the background."""
    work_since: int | None = None
    """The first turn that left some. It outlasts the work, since the report comes after that."""
    work_ended_at: datetime | None = None
    stored_work_since: int | None = None

    @property
    def has_own_turn(self) -> bool:
        return self.agent is not None and self.agent.has_own_turn

    def begin_prompted_turn(self, live: LiveTurn) -> None:
        self.idle_since, self.live, self.prompted_turn = None, live, live.turn.id
        if not (self.has_work or self.has_own_turn):
            self.work_since = None

    def begin_own_turn(self, live: LiveTurn) -> None:
        self.idle_since, self.live, self.work_ended_at = None, live, None

    def end_turn(self, now: datetime) -> None:
        if self.live and self.live.turn.id == self.prompted_turn:
            self.prompted_until = now
        self.idle_since, self.live = now, None

    def note_work(self, now: datetime) -> None:
        had_work, self.has_work = self.has_work, self.agent is not None and self.agent.has_background_work
        if self.has_work:
            self.work_since = self.work_since or self.prompted_turn
        elif had_work:
            self.work_ended_at = now

    def bedtime(self, idle_since: datetime, default_seconds: int) -> datetime:
        if self.has_work and self.agent and not self.agent.is_alive:
            return idle_since
        sleeps_after = timedelta(seconds=self.sleep_after_seconds or default_seconds)
        # Turns of its own do not keep it awake past the limit, or an agent that watches something would never sleep.
        usual = min(idle_since + sleeps_after, self.prompted_until + max(sleeps_after, MAX_BACKGROUND_TIME))
        return max(usual, self._kept_until(MAX_BACKGROUND_TIME))

    @property
    def makes_way_at(self) -> datetime:
        """From when it gives its place up to waiting work, if it is idle."""
        return self._kept_until(MAX_BACKGROUND_TIME_WHEN_FULL)

    def _kept_until(self, limit: timedelta) -> datetime:
        latest = self.prompted_until + limit
        if self.has_work:
            return latest
        return min(self.work_ended_at + REPORT_TIMEOUT, latest) if self.work_ended_at else EPOCH
