"""When to read a group's history next. Pure: the caller owns the clock and the database.

Each group earns credit at its share of what is left of the month's budget. Quiet polling spends less than
that, and the rest pays for bursts, so that a busy group can hurry only at its own expense.
"""

from dataclasses import dataclass
from datetime import timedelta

MIN_POLL_INTERVAL = timedelta(seconds=15)
QUIET_INTERVAL = timedelta(minutes=5)
SWEEP_INTERVAL = timedelta(hours=6)
MAX_RETRY_DELAY = timedelta(hours=1)
QUIET_FRACTION = 0.75
SWEEP_WEIGHT = 0.1
"""The budget share of a group whose messages come as events, relative to a group that depends on polling."""
MAX_CREDIT_CALLS = 30
MAX_DOUBLINGS = 20


@dataclass(frozen=True)
class PollBudget:
    budget: int
    used: int
    month: timedelta
    time_left: timedelta
    polled_groups: int
    instant_groups: int

    @property
    def calls_left(self) -> int:
        return max(self.budget - self.used, 0)

    def share(self, *, instant: bool) -> "GroupBudget":
        """Returns one group's part of the budget. Call it only while `calls_left` is above zero."""
        weight = SWEEP_WEIGHT if instant else 1
        part = weight / max(self.polled_groups + SWEEP_WEIGHT * self.instant_groups, weight)
        per_call = self.time_left / (self.calls_left * part)
        # What was saved goes to bursts, so that the delay that the owner was told holds all month.
        sustained = max(per_call, self.month / (self.budget * part)) / QUIET_FRACTION
        return GroupBudget(
            per_call=max(per_call, timedelta(milliseconds=1)),
            quiet=max(sustained, SWEEP_INTERVAL if instant else QUIET_INTERVAL),
            most_credit=min(max(self.budget * part / 10, 2), MAX_CREDIT_CALLS),
            most_debt=self.calls_left * part / 2,
        )


@dataclass(frozen=True)
class GroupBudget:
    """One group's part of the budget."""

    per_call: timedelta
    """How long it takes to earn a call."""
    quiet: timedelta
    """The interval between reads while the group is quiet."""
    most_credit: float
    most_debt: float
    """How many calls the group may borrow to finish a long read."""

    def credit_after(self, credit: float, elapsed: timedelta) -> float:
        return min(credit + max(elapsed / self.per_call, 0), self.most_credit)


@dataclass(frozen=True)
class PollTiming:
    """A group's polling state at the time of its last call."""

    credit: float
    quiet_for: timedelta
    """The time from the group's last activity to that call. Negative if there has been activity since the call."""
    instant: bool = False
    failures: int = 0
    mid_read: bool = False
    asked_after: timedelta | None = None
    """When an enrolment, a reconnection, new activity or an earlier plan wants the next call."""


def wait_after_call(standing: PollTiming, share: GroupBudget) -> timedelta:
    if standing.failures:
        wanted = min(backoff_delay(standing.failures), max(share.quiet, MAX_RETRY_DELAY))
    elif standing.mid_read:
        return timedelta() if standing.credit > -share.most_debt else share.quiet
    elif standing.instant:
        wanted = share.quiet
    elif standing.quiet_for < timedelta():
        wanted = min(MIN_POLL_INTERVAL - standing.quiet_for, share.quiet)
    else:
        wanted = min(max(standing.quiet_for, MIN_POLL_INTERVAL), share.quiet)
    if standing.asked_after is not None:
        wanted = min(wanted, standing.asked_after)
    affordable = min(max(1 - standing.credit, 0) * share.per_call, share.quiet)
    return max(wanted, affordable)


def wait_after_reconnecting(flaps: int) -> timedelta:
    """Returns the delay from the last call. It grows with `flaps`, so an unstable connection soon adds no polls."""
    return backoff_delay(flaps - 1) if flaps else timedelta()


def backoff_delay(times: int) -> timedelta:
    return MIN_POLL_INTERVAL * (1 << min(times, MAX_DOUBLINGS))
