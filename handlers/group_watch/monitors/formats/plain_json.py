"""larkwatch's own small format, for Zabbix and scripts."""

import json

from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_text
from handlers.group_watch.monitors.formats import fields
from handlers.group_watch.monitors.report import Entry, ReportedAlert, Source, Trial

NAME = "JSON"
BAD_STATUS = LocalizedText(
    en="`status` must be firing, resolved or test.", zh="`status` 必须是 firing、resolved 或 test。"
)
NO_TITLE = LocalizedText(en="`title` is missing: name the alert.", zh="缺少 `title`，请写上告警的名称。")


def recognises(body: JsonObject) -> bool:
    return "status" in body or "title" in body


def read(body: JsonObject, source: Source) -> list[Entry]:
    status, title = fields.word(body.get("status")), fields.line(body.get("title"))
    if status not in ("firing", "resolved", "test"):
        raise Refusal(BAD_STATUS)
    if status == "test":
        return [Trial(**dict(source), sender=fields.line(body.get("sender")) or NAME)]
    if not title:
        raise Refusal(NO_TITLE)
    whole_name = [as_text(body.get(name)).strip() for name in ("title", "subject")]
    alert = ReportedAlert(
        identity=fields.identity(
            as_text(body.get("id")).strip() or json.dumps(whole_name, ensure_ascii=False)
        ),
        is_firing=status == "firing",
        title=title,
        subject=fields.line(body.get("subject")),
        summary=fields.summary(body.get("summary")),
        severity=fields.severity(body.get("severity")),
        labels=fields.labels(body.get("labels")),
        started_at=fields.moment(body.get("started_at")),
        ended_at=fields.moment(body.get("ended_at")) if status == "resolved" else None,
        links=fields.links(
            ("source", body.get("url")),
            ("runbook", body.get("runbook_url")),
            ("dashboard", body.get("dashboard_url")),
        ),
    )
    report = fields.report_of_one(source, "json", alert)
    return [report.model_copy(update={"is_one_firing": body.get("id_is_unique") is True})]
