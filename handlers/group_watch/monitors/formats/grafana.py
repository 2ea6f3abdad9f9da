"""Grafana's webhook contact point: Alertmanager's format, with more links and a test button."""

from core.lenient_json import JsonObject
from handlers.group_watch.monitors.formats import alertmanager
from handlers.group_watch.monitors.report import Entry, Report, Source, Trial

NAME = "Grafana"


def recognises(body: JsonObject) -> bool:
    return "alerts" in body and "orgId" in body


def read(body: JsonObject, source: Source) -> list[Entry]:
    reports = alertmanager.reports_in(body, source, sender=NAME)
    return [Trial(**dict(source), sender=NAME) if _is_test(report) else report for report in reports]


def _is_test(report: Report) -> bool:
    return all(
        (alert.title, alert.labels.get("instance")) == ("TestAlert", "Grafana") for alert in report.alerts
    )
