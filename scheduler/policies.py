"""Decides whether a fire's run starts, is queued or is skipped, by the wake and overlap policies."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from core.run_status import Firing

WakePolicy = Literal["wake", "catch_up", "skip"]
OverlapPolicy = Literal["skip", "queue", "allow"]

GRACE = timedelta(hours=1)
MAX_QUEUED_FIRES = 10


@dataclass(frozen=True)
class FireContext:
    late: timedelta
    recurs: bool
    asleep: bool = False
    """The session to be prompted is asleep, or no agent is attached to it."""
    open_runs: int = 0


def decide(now: FireContext, wake: WakePolicy, overlap: OverlapPolicy) -> Firing:
    if (now.late >= GRACE and wake != "catch_up") or (now.asleep and wake == "skip"):
        return not_run(recurs=now.recurs)
    if not now.open_runs or overlap == "allow":
        return Firing.RUN
    if not now.recurs:
        return Firing.QUEUE  # A one-shot has only this due time, so it waits for the manual run to end.
    return Firing.QUEUE if overlap == "queue" and now.open_runs <= MAX_QUEUED_FIRES else Firing.OVERLAP


def not_run(*, recurs: bool) -> Firing:
    """The status of a fire that did not run: `OFFLINE` if the schedule will fire again, and `MISSED` for a one-shot."""
    return Firing.OFFLINE if recurs else Firing.MISSED
