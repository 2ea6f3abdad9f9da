"""Alertmanager's webhook: a post lists one whole group of alerts."""

import json

from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text
from core.secret_store import digest_of
from handlers.group_watch.monitors.formats import fields
from handlers.group_watch.monitors.report import Entry, Report, ReportedAlert, Source

NAME = "Alertmanager"
_NEVER_THE_SUBJECT = ("alertname", "severity", "grafana_folder")


def recognises(body: JsonObject) -> bool:
    return "alerts" in body


def read(body: JsonObject, source: Source) -> list[Entry]:
    return [*reports_in(body, source, sender=NAME)]


def reports_in(body: JsonObject, source: Source, *, sender: str) -> list[Report]:
    """One report of the group. A post that names no group gives one for each alert."""
    given = as_list(body["alerts"])
    if not given:
        raise fields.lacking(sender, "alerts")
    for number, one in enumerate(given):
        if not as_object(as_object(one).get("labels")):
            raise fields.lacking(sender, f"alerts[{number}].labels")
    key = as_text(body.get("groupKey"))
    if not key:
        return [fields.report_of_one(source, sender.lower(), _alert(one, body, set())) for one in given]
    kept = given[: fields.MAX_ALERTS]
    varying = _varying([fields.labels(one["labels"]) for one in kept])
    alerts = [_alert(one, body, varying) for one in kept]
    cut = min(max(as_int(body.get("truncatedAlerts")) or 0, 0), 10**9)
    report = Report(
        **dict(source),
        format=sender.lower(),
        key=fields.identity(key),
        title=fields.listed(sorted(alert.title for alert in alerts)),
        alerts=alerts,
        omitted=cut + len(given) - len(kept),
        # The group's status also covers the alerts that were cut.
        is_firing=fields.word(body.get("status")) == "firing" or any(alert.is_firing for alert in alerts),
    )
    return [report]


def _varying(all_labels: list[dict[str, str]]) -> set[str]:
    """The names of the labels that differ within the group."""
    first = all_labels[0].items()
    return {name for labels in all_labels for name, _ in first ^ labels.items()}


def _alert(given: JsonObject, body: JsonObject, varying: set[str]) -> ReportedAlert:
    labels, notes = fields.labels(given["labels"]), as_object(given.get("annotations"))
    is_firing = fields.word(given.get("status") or body.get("status")) != "resolved"
    fingerprint = as_text(given.get("fingerprint")) or digest_of(json.dumps(given["labels"], sort_keys=True))
    telling = [fields.subject_label(labels), *sorted(varying.intersection(labels))]
    return ReportedAlert(
        identity=fields.identity(fingerprint),
        is_firing=is_firing,
        title=labels.get("alertname") or fields.line(notes.get("summary")) or fields.listed(labels.values()),
        subject=fields.listed(labels[name] for name in telling if name and name not in _NEVER_THE_SUBJECT),
        summary=fields.summary(notes.get("summary"), notes.get("description"), notes.get("message"))
        or fields.summary(_values(given)),
        severity=fields.severity(labels.get("severity") or labels.get("level") or labels.get("priority")),
        labels=labels,
        started_at=fields.moment(given.get("startsAt")),
        ended_at=None if is_firing else fields.moment(given.get("endsAt")),
        links=fields.links(
            ("source", given.get("generatorURL")),
            ("source", body.get("externalURL")),
            ("runbook", notes.get("runbook_url")),
            ("runbook", notes.get("runbook")),
            ("dashboard", given.get("panelURL")),
            ("dashboard", given.get("dashboardURL")),
            ("dashboard", notes.get("dashboard_url")),
            ("dashboard", notes.get("dashboard")),
            ("silence", given.get("silenceURL")),
        ),
    )


def _values(given: JsonObject) -> str:
    """What Grafana measured for each of the rule's queries."""
    return ", ".join(f"{name}={as_text(value)}" for name, value in as_object(given.get("values")).items())
