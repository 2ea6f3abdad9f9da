"""Reads the fields that all formats have. A field that makes no sense is left out, and never costs the alert."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from cards.kit.text import clip, excerpt
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_object, as_text, as_time, load_json
from core.secret_store import digest_of
from handlers.group_watch.monitors.report import Link, Report, ReportedAlert, Severity, Source

MAX_ALERTS = 10_000
MAX_IDENTITY_CHARACTERS = 200
MAX_LINE_CHARACTERS = 200
MAX_SUMMARY_CHARACTERS = 2000
MAX_LABELS = 64
MAX_URL_CHARACTERS = 4000

_SEVERITIES: dict[Severity, str] = {
    "critical": "critical crit fatal disaster emergency high page p0 p1 sev0 sev1 严重 紧急 灾难 致命",
    "warning": "warning warn error major minor average medium p2 p3 sev2 sev3 警告 重要 一般",
    "info": "info information informational notice low none p4 p5 sev4 信息 提醒 通知",
}
_SEVERITY_OF = {word: severity for severity, words in _SEVERITIES.items() for word in words.split()}
_SUBJECT_LABELS = ("pod", "instance", "host", "hostname", "ident", "node", "device", "service", "rulename")
"""The last is Grafana's, on an alert that says that another rule has no data or has failed."""
_URL = re.compile(r"(https?://)(?:[^/?#\s]*@)?([^/?#\s@]+(?:[/?#].*)?)", re.IGNORECASE)
_LACKS = LocalizedText(
    en="It looks like a post from {sender}, but has no usable `{field}`: send that sender's default body.",
    zh="内容像是 {sender} 的推送，但缺少可用的 `{field}`，请使用它默认的请求体。",
)
_EMPTY = LocalizedText(
    en="The body is empty: send the alert as JSON.", zh="请求体是空的，请用 JSON 发送告警。"
)
_NOT_JSON = LocalizedText(
    en="The body is not valid JSON ({cause}): correct it.", zh="请求体不是有效的 JSON（{cause}），请修正。"
)
_NO_OBJECT = LocalizedText(en="It is not a JSON object: send one.", zh="内容不是 JSON 对象，请发送一个对象。")


def json_object(payload: object) -> JsonObject:
    """The payload if it is an object. Otherwise raises a `Refusal` that says what it is."""
    if isinstance(payload, dict):
        return payload
    try:
        if isinstance(payload, str):
            load_json(payload)
    except ValueError as error:
        raise Refusal(_NOT_JSON.format(cause=error)) from None
    raise Refusal(_EMPTY if payload is None else _NO_OBJECT)


def lacking(sender: str, field: str) -> Refusal:
    return Refusal(_LACKS.format(sender=sender, field=field))


def line(value: object) -> str:
    return excerpt(" ".join(as_text(value)[: 8 * MAX_LINE_CHARACTERS].split()), MAX_LINE_CHARACTERS)


def word(value: object) -> str:
    """A keyword as it is compared, whatever its case or width."""
    return unicodedata.normalize("NFKC", line(value)).casefold()


def summary(*parts: object) -> str:
    texts = (as_text(part)[: 2 * MAX_SUMMARY_CHARACTERS].strip() for part in parts)
    return excerpt("\n".join(dict.fromkeys(filter(None, texts))), MAX_SUMMARY_CHARACTERS)


def identity(text: str) -> str:
    """The text if it is short. A long one ends in its hash, so that two which begin alike stay apart."""
    if len(text) <= MAX_IDENTITY_CHARACTERS:
        return text
    return f"{clip(text, MAX_IDENTITY_CHARACTERS - 32)}{digest_of(text)[:32]}"


def severity(value: object) -> Severity | None:
    return _SEVERITY_OF.get(word(value))


def labels(given: object) -> dict[str, str]:
    """Names that begin with two underscores are the sender's own bookkeeping."""
    pairs = [(name, value) for name, value in as_object(given).items() if not name.startswith("__")]
    return {line(name): line(value) for name, value in pairs[:MAX_LABELS]}


def subject_label(found: dict[str, str]) -> str | None:
    """The name of the label that best says where an alert is."""
    return next((name for name in _SUBJECT_LABELS if found.get(name)), None)


def moment(value: object) -> datetime | None:
    """A time from RFC 3339 or a Unix timestamp. Without a zone it is in UTC. Go's year 1 stands for no time."""
    try:
        found = as_time(value) or datetime.fromisoformat(as_text(value).strip())
        found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return found if 1970 < found.year < 3000 else None


def links(*candidates: tuple[Literal["source", "runbook", "dashboard", "silence"], object]) -> list[Link]:
    """The first web address of each kind, without any password in it."""
    found: dict[str, Link] = {}
    for kind, given in candidates:
        text = as_text(given).strip()
        if len(text) <= MAX_URL_CHARACTERS and text.isprintable() and (url := _URL.fullmatch(text)):
            found.setdefault(kind, Link(kind=kind, url=url[1].lower() + url[2].replace(" ", "%20")))
    return list(found.values())


def listed(texts: Iterable[str]) -> str:
    return line(", ".join(dict.fromkeys(filter(None, texts))))


def report_of_one(source: Source, format_name: str, alert: ReportedAlert) -> Report:
    """The report of a sender that does not group its alerts."""
    return Report(
        **dict(source),
        format=format_name,
        key=alert.identity,
        title=alert.title,
        alerts=[alert],
        is_firing=alert.is_firing,
    )
