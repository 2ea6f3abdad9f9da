"""Nightingale's callback: one event, alone or in a list."""

from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text
from handlers.group_watch.monitors.formats import fields
from handlers.group_watch.monitors.report import Entry, ReportedAlert, Severity, Source, Trial

NAME = "Nightingale"
_SEVERITIES: dict[int | None, Severity] = {1: "critical", 2: "warning", 3: "info"}


def recognises(body: JsonObject) -> bool:
    return "is_recovered" in body or ("rule_name" in body and "hash" in body)


def read(body: JsonObject, source: Source) -> list[Entry]:
    if not (identity := as_text(body.get("hash"))):
        raise fields.lacking(NAME, "hash")
    if identity.endswith("test-mock-event"):
        return [Trial(**dict(source), sender=NAME)]
    tags = dict(as_text(tag).partition("=")[::2] for tag in as_list(body.get("tags")))
    labels, notes = fields.labels(tags or body.get("tags_map")), as_object(body.get("annotations"))
    is_firing, value = body.get("is_recovered") not in (True, "true"), as_text(body.get("trigger_value"))
    alert = ReportedAlert(
        identity=fields.identity(identity),
        is_firing=is_firing,
        title=fields.line(body.get("rule_name")) or fields.line(identity),
        subject=fields.line(body.get("target_ident")) or labels.get(fields.subject_label(labels) or "", ""),
        summary=fields.summary(
            body.get("rule_note"),
            notes.get("summary"),
            notes.get("description"),
            f"value={value}" if value and is_firing else "",
        ),
        severity=_SEVERITIES.get(as_int(body.get("severity"))),
        labels=labels,
        # Not `trigger_time`, which moves with each repeat.
        started_at=fields.moment(body.get("first_trigger_time")),
        ended_at=None if is_firing else fields.moment(body.get("last_eval_time")),
        links=fields.links(
            ("runbook", body.get("runbook_url")),
            ("runbook", notes.get("runbook_url")),
            ("dashboard", notes.get("dashboard_url")),
        ),
    )
    return [fields.report_of_one(source, "nightingale", alert)]
