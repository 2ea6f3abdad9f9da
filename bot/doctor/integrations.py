"""Checks of the outside services: Slack and Discord connections, saved queries, and their variables."""

import asyncio
from collections.abc import AsyncIterator

from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from core.clock import Clock
from core.config.connections import Connection
from core.config.queries import Query
from core.errors import CallFailed, Refusal
from core.language import LocalizedText
from core.secret_store import SecretStore
from handlers.automation.gates.client import CheckFailed, QueryClient
from handlers.automation.gates.sources import fetch_items
from handlers.delivery.connection_sender import ADAPTERS

_TITLE = LocalizedText(en="Connection {name}", zh="连接 {name}")
_OFF = LocalizedText(en="It is switched off.", zh="已关闭。")
_KNOWN = LocalizedText(
    en="{service} knows its webhook. Nothing was posted.", zh="{service} 的 Webhook 有效，没有发送任何消息。"
)
_NO_URL = LocalizedText(en="It has no usable URL.", zh="没有可用的 Webhook 地址。")
_REPLACE_IT = LocalizedText(
    en="Correct [connections.{name}] in config.toml, or set enabled = false there.",
    zh="请更正 config.toml 里的 [connections.{name}]，或在那里设置 enabled = false。",
)


async def check_connections(exam: CheckContext) -> AsyncIterator[Finding]:
    for name, connection in exam.settings.connections.items():
        yield await check_connection_webhook(name, connection, exam.secrets, exam.clock)


async def check_connection_webhook(
    name: str, connection: Connection, secrets: SecretStore, clock: Clock
) -> Finding:
    subject = Subject(f"connections.{name}", _TITLE.format(name=name))
    if not connection.enabled:
        return subject.ok(_OFF)
    try:
        refused = await ADAPTERS[connection.kind].probe(connection, secrets, clock)
    except Refusal as refusal:
        return subject.failed(_NO_URL, refusal.phrase)
    except CallFailed as error:
        return subject.unknown(verbatim(error))
    if not refused:
        return subject.ok(_KNOWN.format(service=connection.service))
    if refused.retryable:
        return subject.unknown(verbatim(refused))
    return subject.failed(verbatim(refused), _REPLACE_IT.format(name=name))


_QUERY = LocalizedText(en="Query {name}", zh="查询 {name}")
_MATCHES = LocalizedText(
    en="{host} answers, and {count} item(s) match.", zh="{host} 可以访问，匹配 {count} 个条目。"
)
_FIX = LocalizedText(
    en="See [queries.{name}] in {path}. Until it works, no schedule that is gated on it runs.",
    zh="请检查 {path} 里的 [queries.{name}]。恢复之前，以它为运行条件的定时任务都不会运行。",
)


async def check_queries(exam: CheckContext) -> AsyncIterator[Finding]:
    queries = exam.settings.queries
    for finding in await asyncio.gather(*(_check(exam, name, query) for name, query in queries.items())):
        yield finding


async def _check(exam: CheckContext, name: str, query: Query) -> Finding:
    subject = Subject(f"queries.{name}", _QUERY.format(name=name))
    try:
        items = await fetch_items(QueryClient(query, exam.secrets, exam.clock))
    except CheckFailed as failure:
        return subject.failed(verbatim(failure), _FIX.format(name=name, path=exam.home.config))
    return subject.ok(_MATCHES.format(host=query.host, count=len(items)))
