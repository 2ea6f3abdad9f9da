"""Feishu's calls on one calendar, including those made once the owner has confirmed."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from core.errors import Refusal
from core.lenient_json import JsonObject, as_list, as_object
from feishu import sdk
from feishu.error_codes import EVENT_GONE, TOO_MANY_EVENTS
from handlers.base.services import Services
from handlers.workspace.calendar.events import DAY, CalendarEvent, all_day_correction, is_cancelled
from handlers.workspace.client import WorkspaceCallFailed, WorkspaceClient, as_owner_unattended
from handlers.workspace.item_fields import FieldTexts, compare_fields, contains_words
from handlers.workspace.proposals import TargetState, WorkspaceChange

API = "calendar.v4"
MAX_VIEW_SPAN = timedelta(days=39)
MIN_VIEW_SPAN = timedelta(hours=1)


@dataclass(frozen=True)
class Calendar:
    access: WorkspaceClient
    models: sdk.Models
    id: str

    @classmethod
    async def primary(cls, access: WorkspaceClient) -> Self:
        models = await sdk.load(API)
        data = await access.call(models.PrimaryCalendarRequest.builder().build(), repeatable=True)
        if not data.calendars:
            raise Refusal(
                "Feishu knows of no calendar for the owner: they can open Calendar once to get one."
            )
        return cls(access, models, data.calendars[0].calendar.calendar_id)

    async def create(self, body: JsonObject, key: str) -> CalendarEvent:
        request = self.models.CreateCalendarEventRequest.builder().calendar_id(self.id).idempotency_key(key)
        data = await self.access.call_json(request.request_body(body).build(), repeatable=True)
        event = CalendarEvent.of(as_object(data.get("event")))
        if not (mending := all_day_correction(body, event)):
            return event
        try:
            return await self._patch(event.id, mending)
        except WorkspaceCallFailed as failure:
            raise Refusal(
                f"The event {event.id} was created, but may end a day late. Do not create it again. {failure}"
            ) from None

    async def get(self, event_id: str) -> CalendarEvent | None:
        """Fetches an event. Returns None if it was cancelled."""
        request = self.models.GetCalendarEventRequest.builder().calendar_id(self.id).event_id(event_id)
        item = as_object((await self.access.call_json(request.build())).get("event"))
        return None if is_cancelled(item) else CalendarEvent.of(item)

    async def patch(self, event_id: str, body: JsonObject) -> None:
        event = await self._patch(event_id, body)
        if mending := all_day_correction(body, event):
            await self._patch(event.id, mending)

    async def _patch(self, event_id: str, body: JsonObject) -> CalendarEvent:
        request = self.models.PatchCalendarEventRequest.builder().calendar_id(self.id).event_id(event_id)
        data = await self.access.call_json(request.request_body(body).build())
        return CalendarEvent.of(as_object(data.get("event")))

    async def delete(self, event_id: str) -> None:
        request = self.models.DeleteCalendarEventRequest.builder().calendar_id(self.id).event_id(event_id)
        await self.access.call_json(request.build())

    async def between(
        self, since: datetime, until: datetime, *, query: str, limit: int
    ) -> tuple[list[CalendarEvent], bool]:
        """Returns the period's occurrences with `query` in their title, and whether `limit` ended the reading early.

        Feishu's own search is not used, since it gives a series with the date of its first occurrence.
        """
        zone = self.access.services.settings.zone
        # Feishu counts whole days in UTC, so it is asked for more, and the period is applied here.
        start, end = since - DAY, until + DAY
        found: dict[str, CalendarEvent] = {}
        width = MAX_VIEW_SPAN
        while start < end and len(found) <= limit:
            stop = min(end, start + width)
            request = self.models.InstanceViewCalendarEventRequest.builder().calendar_id(self.id)
            request.start_time(str(int(start.timestamp()))).end_time(str(int(stop.timestamp())))
            try:
                data = await self.access.call_json(request.build())
            except WorkspaceCallFailed as failure:
                if failure.error.code != TOO_MANY_EVENTS or stop - start <= MIN_VIEW_SPAN:
                    raise
                width = (stop - start) / 2
            else:
                found |= {
                    event.id: event
                    for event in _events(as_list(data.get("items")))
                    if event.span.overlaps(since, until, zone) and contains_words(event.summary, query)
                }
                start = stop
        return list(found.values()), start < end


def _events(items: list[object]) -> list[CalendarEvent]:
    return [CalendarEvent.of(item) for item in map(as_object, items) if not is_cancelled(item)]


class PatchEvent(WorkspaceChange, name="feishu_calendar_patch"):
    calendar_id: str
    event_id: str
    shown: FieldTexts
    changed: FieldTexts
    body: dict[str, Any]

    async def standing(self, services: Services) -> TargetState:
        if not (event := await _event(services, self.calendar_id, self.event_id)):
            return TargetState.CHANGED
        zone, patched = services.settings.zone, CalendarEvent.of(event.item | self.body)
        now = event.facts(zone)
        standing = compare_fields(now, self.shown, self.changed)
        # The body may also hold what was to stay as it was, such as the zone, and has changed since.
        unshown = {
            name for name, text in patched.facts(zone).items() if text != now[name]
        } - self.changed.keys()
        if "time" in self.changed and patched.own_zone(zone) == event.own_zone(zone):
            unshown.discard("own_time")
        return TargetState.CHANGED if unshown and standing is TargetState.AS_SHOWN else standing

    async def apply(self, services: Services) -> dict[str, Any]:
        await (await _calendar(services, self.calendar_id)).patch(self.event_id, self.body)
        return {"event_id": self.event_id}


class DeleteEvent(WorkspaceChange, name="feishu_calendar_delete"):
    calendar_id: str
    event_id: str
    shown: FieldTexts

    async def standing(self, services: Services) -> TargetState:
        if not (event := await _event(services, self.calendar_id, self.event_id)):
            return TargetState.DONE
        now = event.facts(services.settings.zone)
        return TargetState.AS_SHOWN if self.shown.items() <= now.items() else TargetState.CHANGED

    async def apply(self, services: Services) -> dict[str, Any]:
        await (await _calendar(services, self.calendar_id)).delete(self.event_id)
        return {"event_id": self.event_id}


async def _calendar(services: Services, calendar_id: str) -> Calendar:
    return Calendar(as_owner_unattended(services, "calendar"), await sdk.load(API), calendar_id)


async def _event(services: Services, calendar_id: str, event_id: str) -> CalendarEvent | None:
    try:
        return await (await _calendar(services, calendar_id)).get(event_id)
    except WorkspaceCallFailed as failure:
        if failure.error.code not in EVENT_GONE:
            raise
        return None
