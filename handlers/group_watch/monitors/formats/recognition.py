"""Tells a post's format by its fields, and has that format's adapter read it."""

from pydantic import JsonValue

from core.errors import Refusal
from core.language import LocalizedText, quoted
from core.lenient_json import JsonObject
from handlers.group_watch.monitors.formats import (
    alertmanager,
    custom_bot,
    fields,
    grafana,
    nightingale,
    plain_json,
    uptime_kuma,
)
from handlers.group_watch.monitors.report import Entry, Source

ADAPTERS = (custom_bot, grafana, alertmanager, nightingale, uptime_kuma, plain_json)
"""The first that recognises a body reads it."""

UNKNOWN_FORMAT = LocalizedText(
    en="The format is not one that larkwatch knows (its fields: {names}). Send the default body of Alertmanager,"
    " Grafana, Nightingale or Uptime Kuma, or JSON with `status` and `title`.",
    zh="无法识别这种格式（其中的字段：{names}）。"
    "请使用 Alertmanager、Grafana、夜莺或 Uptime Kuma 默认的请求体，或带有 `status` 和 `title` 的 JSON。",
)
TOO_MANY = LocalizedText(
    en="The post lists over {most:,} alerts: send them in several.",
    zh="一次推送的告警超过了 {most:,} 条，请分批发送。",
)
IN_ITEM = LocalizedText(en="Item {number} of the list: {cause}", zh="列表的第 {number} 项：{cause}")


def read_post(payload: JsonValue, source: Source) -> list[Entry]:
    """Reads one object, or a list of them. Raises `Refusal` unless all can be read."""
    if not isinstance(payload, list):
        return _within_limit(_read(fields.json_object(payload), source))
    entries: list[Entry] = []
    for number, item in enumerate(payload, start=1):
        try:
            entries += _read(fields.json_object(item), source)
        except Refusal as refusal:
            raise Refusal(IN_ITEM.format(number=number, cause=refusal.phrase)) from None
        _within_limit(entries)
    return entries


def _read(body: JsonObject, source: Source) -> list[Entry]:
    for adapter in ADAPTERS:
        if adapter.recognises(body):
            entries: list[Entry] = adapter.read(body, source)
            return entries
    raise Refusal(UNKNOWN_FORMAT.format(names=quoted(", ".join(body), 120)))


def _within_limit(entries: list[Entry]) -> list[Entry]:
    if len(entries) > fields.MAX_ALERTS:
        raise Refusal(TOO_MANY.format(most=fields.MAX_ALERTS))
    return entries
