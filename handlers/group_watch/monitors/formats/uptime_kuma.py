"""Uptime Kuma's webhook: one monitor's heartbeat, or only a sentence."""

from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text, object_in
from handlers.group_watch.monitors.formats import custom_bot, fields
from handlers.group_watch.monitors.report import Entry, ReportedAlert, Source, Trial

NAME = "Uptime Kuma"
DOWN, UP = 0, 1


def recognises(body: JsonObject) -> bool:
    return "heartbeat" in _unwrapped(body)


def read(body: JsonObject, source: Source) -> list[Entry]:
    body = _unwrapped(body)
    monitor, beat = as_object(body.get("monitor")), as_object(body.get("heartbeat"))
    if (status := as_int(beat.get("status"))) not in (DOWN, UP):
        return [_without_state(as_text(body.get("msg")).strip(), source)]
    if not (identity := as_text(monitor.get("id") or beat.get("monitorID"))):
        raise fields.lacking(NAME, "monitor.id")
    tags = map(as_object, as_list(monitor.get("tags")))
    labels = fields.labels({as_text(tag.get("name")): tag.get("value") for tag in tags})
    links, at = fields.links(("source", monitor.get("url"))), fields.moment(beat.get("time"))
    alert = ReportedAlert(
        identity=fields.identity(identity),
        is_firing=status == DOWN,
        title=fields.line(monitor.get("name")) or fields.line(identity),
        subject=fields.line(monitor.get("hostname") or (links and links[0].url)),
        summary=fields.summary(beat.get("msg")),
        severity=fields.severity(labels.get("severity")),
        labels=labels,
        # Only the beat that changes the state is `important`. A resend has a later time, but is the same outage.
        started_at=at if status == DOWN and beat.get("important") else None,
        ended_at=at if status == UP else None,
        links=links,
    )
    return [fields.report_of_one(source, "uptime_kuma", alert)]


def _unwrapped(body: JsonObject) -> JsonObject:
    """As a multipart form, the JSON is the field `data`."""
    return (object_in(body.get("data")) if len(body) == 1 else None) or body


def _without_state(text: str, source: Source) -> Entry:
    """A test, or a notice such as that of a certificate that soon expires."""
    if not text:
        raise fields.lacking(NAME, "msg")
    if text.endswith(" Testing"):
        return Trial(**dict(source), sender=NAME)
    return custom_bot.as_plain_text(text, source)
