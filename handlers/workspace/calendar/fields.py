"""Turns the fields that an agent gives into the request body that creates or patches an event. No I/O."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from core.errors import Refusal
from core.lenient_json import JsonObject, as_int, as_text
from core.operation import Arguments
from core.zones import parse_zone
from handlers.workspace.calendar.events import DAY, CalendarEvent, Span
from handlers.workspace.item_fields import is_none_word
from scheduler.dates import day_of, format_for_result, parse_when, start_of
from scheduler.durations import parse_duration

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DEFAULT_LENGTH = timedelta(hours=1)
_REPEATS = {
    **dict.fromkeys(("DAILY", "每天"), "FREQ=DAILY;INTERVAL=1"),
    **dict.fromkeys(("WEEKDAYS", "工作日"), "FREQ=WEEKLY;INTERVAL=1;BYDAY=MO,TU,WE,TH,FR"),
    **dict.fromkeys(("WEEKLY", "每周"), "FREQ=WEEKLY;INTERVAL=1"),
    **dict.fromkeys(("MONTHLY", "每月"), "FREQ=MONTHLY;INTERVAL=1"),
    **dict.fromkeys(("YEARLY", "每年"), "FREQ=YEARLY;INTERVAL=1"),
}


class EventFields(Arguments):
    summary: str | None = Field(default=None, max_length=1000)
    start_time: str | None = None
    """Like "2027-01-15 09:00" or "tomorrow 3pm". A date alone means all day."""
    end_time: str | None = None
    """A time, a length such as "30m", or an all-day event's last day."""
    timezone: str | None = None
    """Like "America/New_York". The times are read in it, and it becomes the zone in which the event repeats."""
    description: str | None = Field(default=None, max_length=40960)
    """Text, or "none" to empty it."""
    location: str | None = Field(default=None, max_length=512)
    """Text, or "none" to empty it."""
    reminder: int | None = Field(default=None, ge=-20160, le=20160)
    """Minutes before the start."""
    recurrence: str | None = Field(default=None, max_length=2000)
    """daily, weekdays, weekly, monthly, yearly, or a rule such as FREQ=WEEKLY;BYDAY=MO;COUNT=4."""

    @field_validator("reminder", mode="before")
    @classmethod
    def _in_minutes(cls, given: Any) -> Any:
        if not isinstance(given, str) or as_int(given) is not None:
            return given
        try:
            return parse_duration(given) // timedelta(minutes=1)
        except Refusal as refusal:
            raise ValueError(str(refusal).rstrip(".")) from None

    @field_validator("recurrence")
    @classmethod
    def _as_rule(cls, given: str) -> str:
        rule = given.strip().upper().removeprefix("RRULE:").rstrip(";")
        rule = _REPEATS.get(rule, rule)
        if "FREQ=" not in rule or not re.fullmatch(r"[A-Z]+=[\w,+-]+(;[A-Z]+=[\w,+-]+)*", rule):
            raise ValueError(
                "use daily, weekdays, weekly, monthly, yearly or a rule like FREQ=WEEKLY;BYDAY=MO"
            )
        if "COUNT=" in rule and "UNTIL=" in rule:
            raise ValueError("a rule ends by COUNT or by UNTIL, not both")
        return rule


def body_of(
    fields: EventFields, now: datetime, zone: ZoneInfo, current: CalendarEvent | None = None
) -> JsonObject:
    """Builds a request body from the given fields. Start and end go together, or Feishu would not move the event."""
    body = fields.model_dump(include={"summary", "recurrence"}, exclude_none=True)
    # Writing a description drops its formatting, even if the words are the same.
    if fields.description and not (
        current and fields.description.strip() == current.facts(zone)["description"]
    ):
        body["description"] = _or_blank(fields.description)
    if fields.location:
        body["location"] = {"name": _or_blank(fields.location)}
    if fields.reminder is not None:
        body["reminders"] = [{"minutes": fields.reminder}]
    if fields.start_time or fields.end_time or fields.timezone:
        body |= _times(fields, now, zone, current)
    if current and not fields.recurrence:
        _check_rule_still_fits(current, CalendarEvent.of(current.item | body), zone)
    return body


def _or_blank(text: str) -> str:
    """Turns "none" into a space, which clears a field: Feishu treats an empty string as no change."""
    return " " if is_none_word(text) else text


def _times(fields: EventFields, now: datetime, zone: ZoneInfo, current: CalendarEvent | None) -> JsonObject:
    if fields.timezone:
        try:
            named = parse_zone(fields.timezone)
        except Refusal as refusal:
            raise Refusal(refusal.phrase, argument="timezone") from None
        return _span(fields, now, named, current.span if current else None).to_json(named.key, named.key)
    if current:
        start_zone, end_zone = (current.zone_name(end) or zone.key for end in ("start_time", "end_time"))
        return _span(fields, now, zone, current.span).to_json(start_zone, end_zone)
    span = _span(fields, now, zone, None)
    if fields.recurrence and isinstance(start := span.start, datetime):
        _check_offset(start, zone)
    return span.to_json(zone.key, zone.key)


def _span(fields: EventFields, now: datetime, zone: ZoneInfo, current: Span | None) -> Span:
    start = current.start if current else now
    if fields.start_time:
        start = parse_when(fields.start_time, now, zone, argument="start_time", instead_of=start)
    is_timed = isinstance(start, datetime)
    length = DEFAULT_LENGTH if is_timed else timedelta()
    if current and isinstance(current.start, datetime) == is_timed:
        length = start_of(current.end, zone) - start_of(current.start, zone)
    if isinstance(start, datetime):
        kept = Span(start, start.astimezone(UTC) + length)
    else:
        kept = Span(start, start + round(length / DAY) * DAY)
    if not fields.end_time:
        return kept
    last_day = kept.end if length >= DAY else None
    end = parse_when(fields.end_time, now, zone, argument="end_time", after=start, instead_of=last_day)
    if isinstance(end, datetime) != is_timed:
        raise Refusal("Give a time of day in both `start_time` and `end_time`, or in neither for all day.")
    if start_of(end, zone) < start_of(start, zone) or (is_timed and end == start):
        raise Refusal(f"It must come after the start, {format_for_result(start, zone)}.", argument="end_time")
    return Span(start, end)


def _check_offset(start: datetime, zone: ZoneInfo) -> None:
    """Refuses a repeating event's start whose offset is neither UTC nor that of `zone`.

    An offset does not say in which zone the rule's days are counted, nor when the clocks change there.
    """
    if start.utcoffset() not in (timedelta(), start.astimezone(zone).utcoffset()):
        raise Refusal(
            f"`start_time` has an offset other than that of {zone.key}: give `timezone`, the zone in which the"
            " event repeats."
        )


def _check_rule_still_fits(current: CalendarEvent, wanted: CalendarEvent, zone: ZoneInfo) -> None:
    """Refuses to move a series to a day that its rule excludes: it would keep its days, whatever the card showed."""
    rule, own_zone = as_text(current.item.get("recurrence")), wanted.own_zone(zone)
    day = day_of(wanted.span.start, own_zone)
    if day == day_of(current.span.start, current.own_zone(zone)):
        return
    weekday = _WEEKDAYS[day.weekday()]
    its_own = {"BYDAY": weekday[:2].upper(), "BYMONTHDAY": str(day.day), "BYMONTH": str(day.month)}
    if any(its_own.get(name) not in given.split(",") for name, given in re.findall(r"(BY\w+)=([^;]*)", rule)):
        raise Refusal(
            f"The series would start on {weekday} {day} in {own_zone.key}, but its rule, {rule}, sets its days:"
            " give `recurrence` too."
        )
