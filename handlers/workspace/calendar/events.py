"""A calendar event as Feishu stores it, and as it is shown. No I/O."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from core.errors import Refusal
from core.lenient_json import JsonObject, as_list, as_object, as_text
from core.operation import Result
from handlers.workspace.item_fields import FieldTexts, excerpt
from scheduler.dates import DateOrTime, end_of, format_for_card, format_for_result, start_of

DEFAULT_ZONE = "Asia/Shanghai"
"""The time zone that Feishu assumes for a time that names none."""
DAY = timedelta(days=1)


class CalendarEventRecord(Result):
    event_id: str
    summary: str
    start_time: str
    """A date alone for an all-day event, whose `end_time` is its last day."""
    end_time: str
    timezone: str | None = None
    """The event's own, which its `recurrence` follows, if its times are given in another."""
    location: str | None = None
    description: str | None = None
    organizer: str | None = None
    meeting_url: str | None = None
    recurrence: str | None = None
    series_id: str | None = None
    """For one occurrence of a repeating event, the `event_id` of them all."""


@dataclass(frozen=True)
class Span:
    start: DateOrTime
    end: DateOrTime
    """For an all-day event this is its last day, while Feishu stores the day after."""

    def to_json(self, start_zone: str, end_zone: str) -> JsonObject:
        end = self.end if isinstance(self.end, datetime) else self.end + DAY
        return {"start_time": _time_info(self.start, start_zone), "end_time": _time_info(end, end_zone)}

    def overlaps(self, since: datetime, until: datetime, zone: ZoneInfo) -> bool:
        start = start_of(self.start, zone)
        return start < until and (end_of(self.end, zone) > since or start >= since)

    def text(self, zone: ZoneInfo) -> str:
        start, end = (
            format_for_card(self.start, zone).removesuffix(f" ({zone.key})"),
            format_for_card(self.end, zone),
        )
        return start if start == end else f"{start} – {end.removeprefix(start[:11])}"


@dataclass(frozen=True)
class CalendarEvent:
    item: JsonObject
    span: Span

    @classmethod
    def of(cls, item: JsonObject) -> Self:
        start, end = _when(item.get("start_time")), _when(item.get("end_time"))
        if not isinstance(start, datetime) and not isinstance(end, datetime):
            end = max(start, end - DAY)
        return cls(item, Span(start, end))

    @property
    def id(self) -> str:
        return as_text(self.item.get("event_id"))

    @property
    def series_id(self) -> str | None:
        series = as_text(self.item.get("recurring_event_id"))
        return series if series and series != self.id else None

    @property
    def summary(self) -> str:
        return as_text(self.item.get("summary")).strip()

    def zone_name(self, end: str) -> str | None:
        """Returns the time zone of `end`, which is "start_time" or "end_time". None for an all-day event."""
        if not isinstance(self.span.start, datetime):
            return None
        return as_text(as_object(self.item.get(end)).get("timezone")) or DEFAULT_ZONE

    def own_zone(self, otherwise: ZoneInfo) -> ZoneInfo:
        """Returns the event's time zone, or `otherwise` if it has none or this machine does not know it.

        An unknown zone is still written back by its name, but cannot be shown.
        """
        try:
            return ZoneInfo(self.zone_name("start_time") or otherwise.key)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return otherwise

    def record(self, zone: ZoneInfo) -> CalendarEventRecord:
        facts, own_zone = self.facts(zone), self.zone_name("start_time")
        return CalendarEventRecord(
            event_id=self.id,
            summary=facts["summary"],
            start_time=format_for_result(self.span.start, zone),
            end_time=format_for_result(self.span.end, zone),
            timezone=own_zone if own_zone != zone.key else None,
            location=facts["location"] or None,
            description=excerpt(facts["description"]),
            organizer=as_text(as_object(self.item.get("event_organizer")).get("display_name")) or None,
            meeting_url=as_text(as_object(self.item.get("vchat")).get("meeting_url")) or None,
            recurrence=facts["recurrence"] or None,
            series_id=self.series_id,
        )

    def facts(self, zone: ZoneInfo) -> FieldTexts:
        reminders = (as_text(as_object(one).get("minutes")) for one in as_list(self.item.get("reminders")))
        return {
            **{
                name: as_text(self.item.get(name)).strip()
                for name in ("summary", "description", "recurrence")
            },
            "time": self.span.text(zone),
            "own_time": self.span.text(self.own_zone(zone)),
            "location": as_text(as_object(self.item.get("location")).get("name")).strip(),
            "reminders": ", ".join(reminders),
        }


def is_cancelled(item: JsonObject) -> bool:
    return item.get("status") == "cancelled"


def all_day_correction(sent: JsonObject, stored: CalendarEvent) -> JsonObject | None:
    """The patch that mends an all-day event, if Feishu took the day after it for its last day.

    Feishu's docs do not say which it takes. Its command line reads the day after, but tells agents to write the last.
    """
    if "date" not in as_object(sent.get("end_time")) or stored.span.end != _when(sent["end_time"]):
        return None
    return {"start_time": sent["start_time"], "end_time": {"date": str(stored.span.end - DAY)}}


def _time_info(when: DateOrTime, zone: str) -> JsonObject:
    if isinstance(when, datetime):
        return {"timestamp": str(int(when.timestamp())), "timezone": zone}
    return {"date": str(when)}


def _when(info: object) -> DateOrTime:
    fields = as_object(info)
    try:
        if day := as_text(fields.get("date")):
            return date.fromisoformat(day)
        return datetime.fromtimestamp(int(as_text(fields.get("timestamp"))), UTC)
    except ValueError:
        raise Refusal("Feishu gave an event without a time that can be read.") from None
