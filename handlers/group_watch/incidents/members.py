"""An incident's alerts, and what a report changes about them. Nothing here reads a clock or the database."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from cards.kit.text import excerpt
from handlers.group_watch.monitors.report import Report, ReportedAlert, Severity
from storage.fields import storable

OVERTAKEN_WITHIN = timedelta(minutes=2)
"""For this long after a recovery, the same firing is a post that was overtaken. Later it is believed: Alertmanager
reports a recovery when it loses touch with Prometheus, and then goes on with the old start."""
MAX_NAME_CHARACTERS = 120
MAX_SUMMARY_CHARACTERS = 300
MAX_LABELLED_MEMBERS = 20
MAX_LABELS = 20
MAX_ENDED_MEMBERS = 1000
RANKS: dict[str | None, int] = {"info": 0, None: 1, "warning": 1, "critical": 2}


class Member(BaseModel, frozen=True):
    name: str
    summary: str = ""
    severity: Severity | None = None
    labels: dict[str, str] = {}
    state: Literal["firing", "unreported", "recovered"]
    """`unreported`: it left the monitor's list without a recovery, as one that is silenced there does."""
    started_at: datetime | None = None
    recovery_received_at: datetime | None = None


MEMBERS = TypeAdapter(dict[str, Member])


class Change(Enum):
    JOINED = auto()
    """A firing of an alert that the incident did not have."""
    REFIRED = auto()
    CONTINUED = auto()
    RECOVERED = auto()
    RECOVERED_UNSEEN = auto()
    """The recovery of a firing that never reached us."""
    STILL_RECOVERED = auto()
    OUTDATED = auto()


@dataclass(frozen=True)
class Merge:
    members: dict[str, Member]
    changes: set[Change]
    unknown: int
    """How many of the alerts that were cut from the list cannot be ones that we know."""

    @property
    def has_new_firing(self) -> bool:
        return bool(self.changes & {Change.JOINED, Change.REFIRED})

    @property
    def goes_on(self) -> bool:
        """Whether the report speaks of a firing that we knew."""
        return bool(self.changes & {Change.CONTINUED, Change.RECOVERED})


def load(stored: Mapping[str, Any]) -> dict[str, Member]:
    return MEMBERS.validate_python(stored)


def dump(members: dict[str, Member]) -> dict[str, Any]:
    return dict(MEMBERS.dump_python(members, mode="json", exclude_defaults=True))


def count(members: Mapping[str, Member], state: str) -> int:
    return sum(member.state == state for member in members.values())


def worst(members: Iterable[Member]) -> Severity | None:
    return max((member.severity for member in members), key=RANKS.__getitem__, default=None)


def one_line(text: str, characters: int) -> str:
    return excerpt(" ".join(storable(text[: characters * 4]).split()), characters)


def merge(
    known: Mapping[str, Member], report: Report, *, at: datetime, undated_is_new: bool = False
) -> Merge:
    """Applies a report that was received `at`. `undated_is_new` decides a firing that has no start to compare."""
    members, changes, listed = dict(known), set[Change](), set[str]()
    began = min((one.started_at for one in known.values() if one.started_at), default=None)
    for alert in report.alerts:
        listed.add(identity := storable(alert.identity))
        member = members.get(identity)
        change = _change(member, alert, at=at, undated_is_new=undated_is_new)
        if not (member or alert.is_firing) and began and alert.ended_at and alert.ended_at < began:
            change = Change.OUTDATED  # It belongs to an earlier incident.
        changes.add(change)
        if change not in (Change.OUTDATED, Change.STILL_RECOVERED):
            has_labels = bool(member.labels) if member else len(members) < MAX_LABELLED_MEMBERS
            earlier = member if change in (Change.CONTINUED, Change.RECOVERED) else None
            members[identity] = _member(alert, report, earlier, at=at, has_labels=has_labels)
    # A list that was cut, or overtaken, says nothing about those that it leaves out.
    if not ((report.omitted and report.is_firing) or Change.OUTDATED in changes):
        for identity, member in members.items():
            if member.state == "firing" and identity not in listed:
                members[identity] = member.model_copy(update={"state": "unreported"})
    ended = [identity for identity, member in members.items() if member.state == "recovered"]
    for identity in ended[:-MAX_ENDED_MEMBERS]:
        if identity not in listed:
            del members[identity]
    unlisted = sum(one.state != "recovered" for identity, one in members.items() if identity not in listed)
    return Merge(members, changes, max(report.omitted - unlisted, 0))


def _change(member: Member | None, alert: ReportedAlert, *, at: datetime, undated_is_new: bool) -> Change:
    if member is None:
        return Change.JOINED if alert.is_firing else Change.RECOVERED_UNSEEN
    start, known_start = alert.started_at, member.started_at
    if start and known_start and start > known_start:
        return Change.REFIRED if alert.is_firing else Change.RECOVERED_UNSEEN
    if not alert.is_firing:
        if member.state == "recovered":
            return Change.STILL_RECOVERED
        is_of_an_earlier_firing = (
            start and known_start and start < known_start and (alert.ended_at or start) <= known_start
        )
        return Change.OUTDATED if is_of_an_earlier_firing else Change.RECOVERED
    if member.recovery_received_at:
        is_overtaken = start and known_start and at - member.recovery_received_at < OVERTAKEN_WITHIN
        return Change.OUTDATED if is_overtaken else Change.REFIRED
    return Change.REFIRED if undated_is_new and not (start and known_start) else Change.CONTINUED


def _member(
    alert: ReportedAlert, report: Report, earlier: Member | None, *, at: datetime, has_labels: bool
) -> Member:
    name = " ".join(filter(None, [alert.title if alert.title != report.title else "", alert.subject]))
    labels = list(alert.labels.items())[:MAX_LABELS] if has_labels else []
    return Member(
        name=one_line(name, MAX_NAME_CHARACTERS) or (earlier.name if earlier else ""),
        summary=one_line(alert.summary, MAX_SUMMARY_CHARACTERS),
        severity=alert.severity or (earlier.severity if earlier else None),
        labels={one_line(key, 60): one_line(value, MAX_NAME_CHARACTERS) for key, value in labels},
        state="firing" if alert.is_firing else "recovered",
        started_at=(earlier and earlier.started_at) or alert.started_at,
        recovery_received_at=None if alert.is_firing else at,
    )
