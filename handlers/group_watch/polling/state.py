"""The poller's stored state: each group's progress, and the month's count of calls."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from pydantic import BaseModel

from core.clock import Clock
from core.config.groups import SenderKind
from core.config.settings import Settings
from handlers.access.group_changes import save_polling
from handlers.access.group_settings import watch_settings
from handlers.base.quota import ApiUsage, month_bounds
from handlers.group_watch.polling.intervals import MAX_CREDIT_CALLS, PollBudget, PollTiming, wait_after_call
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Group
from storage.repositories import facts

UNRELIABLE_FOR = timedelta(days=7)


class EventReliability(BaseModel, frozen=True):
    """Whether events bring one kind of sender's messages."""

    holds: bool
    missed_at: datetime | None = None
    """When polling last found a message that should have come as an event."""
    is_doubted: bool = False
    """Events were missed twice in a week: some senders bring events and others, such as webhook bots, do not."""

    def after_event(self, now: datetime) -> "EventReliability":
        if self.is_doubted and self._missed_lately(now):
            return self
        return EventReliability(holds=True, missed_at=self.missed_at)

    def after_miss(self, now: datetime, *, is_excused: bool) -> "EventReliability":
        """Returns the state after polling found a message that brought no event.

        `is_excused` means that it was written before we last connected, so its event may have come during downtime.
        """
        if not (self.holds or self.is_doubted):
            return self
        if is_excused:
            return self.model_copy(update={"holds": False})
        return EventReliability(
            holds=False, missed_at=now, is_doubted=self.is_doubted or self._missed_lately(now)
        )

    def _missed_lately(self, now: datetime) -> bool:
        return self.missed_at is not None and now - self.missed_at < UNRELIABLE_FOR


class ReadProgress(BaseModel, frozen=True):
    """A read of the history that has begun and not yet reached the end."""

    began_at: datetime
    start: datetime
    page_token: str | None = None
    flattened: bool = False
    """Feishu failed to give this page with its cards whole."""


class PollState(BaseModel):
    apps: EventReliability = EventReliability(holds=False)
    people: EventReliability = EventReliability(holds=True)
    """The scope that lets us read a group's history also brings its people's messages."""
    lacks_scope: bool = False

    called_at: datetime | None = None
    credit: float = MAX_CREDIT_CALLS
    read: ReadProgress | None = None
    newest_seen: datetime | None = None
    failures: int = 0
    has_complained: bool = False
    reconnected_at: datetime | None = None
    flaps: int = 0

    def events_bring(self, kind: SenderKind) -> bool:
        return self.apps.holds if kind == "app" else self.people.holds and not self.lacks_scope


def poll_state_of(group: Group) -> PollState:
    return PollState.model_validate(group.polling or {})


def is_instant(settings: Settings, group: Group, state: PollState) -> bool:
    return all(map(state.events_bring, watch_settings(settings, group).sender_types))


async def save_state(tx: Transaction, group: Group, state: PollState, *other_fields: str) -> None:
    """Stores a group's polling state. Call it within the write that read it."""
    group.polling = state.model_dump(mode="json", exclude_defaults=True)
    await save_polling(tx, group, *other_fields)


MONTHLY_POLLS_KEY = "polling ledger"
MAX_CLOCK_ROLLBACK = timedelta(days=1)
"""A stored month that starts more than this far in the future came from a wrong clock, and is discarded."""


class MonthlyPolls(BaseModel):
    starts_at: datetime
    ends_at: datetime
    used: int = 0
    told: set[str] = set()
    """The notices that the owner has had this month."""
    held_until: datetime | None = None
    """Polling waits until then, because Feishu said that the tenant's own quota is spent."""

    async def save(self, tx: Transaction) -> None:
        """Stores the month's record. Call it within the write that read it."""
        await facts.set(tx, MONTHLY_POLLS_KEY, self)


async def current_monthly_polls(now: datetime, zone: tzinfo) -> MonthlyPolls:
    ledger = await facts.get(MONTHLY_POLLS_KEY, MonthlyPolls)
    if ledger and ledger.starts_at - MAX_CLOCK_ROLLBACK < now < ledger.ends_at:
        return ledger
    starts_at, ends_at = month_bounds(now, zone)
    return MonthlyPolls(starts_at=starts_at, ends_at=ends_at)


@dataclass(frozen=True)
class PolledGroup:
    group: Group
    state: PollState
    instant: bool

    def due_at(self, allowance: PollBudget, now: datetime) -> datetime:
        group, state = self.group, self.state
        if state.called_at is None:
            return group.next_poll_at or now
        standing = PollTiming(
            credit=state.credit,
            quiet_for=state.called_at - (group.last_activity_at or state.called_at),
            instant=self.instant,
            failures=state.failures,
            mid_read=state.read is not None,
            asked_after=group.next_poll_at - state.called_at if group.next_poll_at else None,
        )
        return state.called_at + wait_after_call(standing, allowance.share(instant=self.instant))


@dataclass(frozen=True)
class PollingSnapshot:
    watched: list[PolledGroup]
    ledger: MonthlyPolls
    allowance: PollBudget


async def load_snapshot(
    settings: Settings, clock: Clock, usage: ApiUsage, *, including: Group | None = None
) -> PollingSnapshot:
    now = clock.now()
    groups = await sql.models(Group, "SELECT * FROM chat_group WHERE watched_since IS NOT NULL ORDER BY id")
    if including:
        groups = [including, *(group for group in groups if group.id != including.id)]
    watched = []
    for group in groups:
        watch, state = watch_settings(settings, group), poll_state_of(group)
        if watch.enabled or group is including:
            watched.append(PolledGroup(group, state, all(map(state.events_bring, watch.sender_types))))
    ledger = await current_monthly_polls(now, settings.zone)
    instant = sum(one.instant for one in watched)
    allowance = PollBudget(
        budget=usage.month().polling_budget,
        used=ledger.used,
        month=ledger.ends_at - ledger.starts_at,
        time_left=ledger.ends_at - now,
        polled_groups=len(watched) - instant,
        instant_groups=instant,
    )
    return PollingSnapshot(watched, ledger, allowance)
