"""Stores reports for Slack and Discord connections in the outbox, and sends them. Neither has an idempotency key."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal

from pydantic import BaseModel

from cards.kit.components import Json
from core.address import Address
from core.config.connections import Connection, Service
from core.config.settings import Settings
from core.errors import CallFailed, Refusal
from core.language import LocalizedText, joined
from core.secret_store import SecretStore
from handlers.base.notices import notify_owner
from handlers.base.sender import Sender, Sent
from handlers.base.services import Services
from handlers.delivery.discord import DiscordAdapter
from handlers.delivery.failure_notices import describe_parts
from handlers.delivery.slack import SlackAdapter
from handlers.delivery.webhook_client import WebhookAdapter
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import Outbox

ADAPTERS: dict[Service, WebhookAdapter] = {"slack": SlackAdapter(), "discord": DiscordAdapter()}
SWITCHED_OFF = LocalizedText(en="{name} (switched off)", zh="{name}（已关闭）")
REMOVED = LocalizedText(en="{name} (no longer in the settings)", zh="{name}（已不在设置里）")
TITLES = {
    DeliveryState.QUEUED: LocalizedText(en="The connection {name} cannot be reached", zh="暂时连不上 {name}"),
    DeliveryState.FAILED: LocalizedText(en="A report did not reach {name}", zh="报告未能发到 {name}"),
    DeliveryState.UNCERTAIN: LocalizedText(
        en="A report may not have reached {name}", zh="报告可能没有发到 {name}"
    ),
}
WHAT_NOW = {
    DeliveryState.QUEUED: LocalizedText(
        en="It is kept, and tried until it arrives or you dismiss it.",
        zh="报告已保存，会一直重试，直到送达或被标为不再处理。",
    ),
    DeliveryState.FAILED: LocalizedText(
        en="It is kept, and not tried again unasked.", zh="报告已保存，不会自动重试。"
    ),
    DeliveryState.UNCERTAIN: LocalizedText(
        en="It is not sent again, since that could double it: look in the channel.",
        zh="为避免重复，不会再次发送，请到频道里确认。",
    ),
}


class ConnectionPost(BaseModel, frozen=True):
    kind: Literal["post"] = "post"
    service: Service | None = None
    """None if the connection was off or gone when the report was stored."""
    body: dict[str, Any]
    about: str
    """Names the report in a notice."""


def connection_address(name: str) -> Address:
    return Address(kind="connection", chat=name)


def find_connection_name(settings: Settings, given: str) -> str | None:
    if given in settings.connections:
        return given
    return next((name for name in settings.connections if name.casefold() == given.casefold()), None)


def label_of(settings: Settings, name: str) -> LocalizedText:
    connection = settings.connections.get(name)
    if connection and connection.enabled:
        return joined([name, f"({connection.service})"], " ")
    return (SWITCHED_OFF if connection else REMOVED).format(name=name)


def prerender_bodies(settings: Settings, report: str, *, is_markdown: bool) -> dict[Service, list[Json]]:
    """Renders the report for each service in use. It is slow for a long report, so run it in a thread."""
    in_use = {connection.kind for connection in settings.connections.values() if connection.enabled}
    return {service: ADAPTERS[service].bodies(report, is_markdown=is_markdown) for service in in_use}


async def post_report(
    tx: Transaction,
    settings: Settings,
    outbox: Outbox,
    address: Address,
    report: str,
    *,
    heading: str,
    about: str,
    is_markdown: bool,
    ahead: Mapping[Service, list[Json]],
    postscript: str | None,
    event_id: int | None,
) -> list[Delivery]:
    """Stores a report in the outbox, even if the connection is off or gone, so that it gets a record and a notice."""
    connection = settings.connections.get(address.chat)
    if connection and connection.enabled:
        adapter = ADAPTERS[connection.kind]
        bodies = [
            *(ahead.get(connection.kind) or adapter.bodies(report, is_markdown=is_markdown)),
            *(adapter.bodies(postscript, is_markdown=False) if postscript else []),
        ]
        posts = [
            ConnectionPost(
                service=connection.kind,
                body=adapter.with_heading(body, heading) if number == 1 else body,
                about=about,
            )
            for number, body in enumerate(bodies, 1)
        ]
    else:
        posts = [ConnectionPost(body={}, about=about)]
    deliveries = [await outbox.add(tx, address, one.model_dump(), event_id=event_id) for one in posts]
    await outbox.link_parts(tx, [part.uid for part in deliveries])
    return deliveries


async def _send(services: Services, delivery: Delivery) -> Sent:
    stored = ConnectionPost.model_validate(delivery.content)
    connection = _connection(services.settings, delivery.address.chat, stored)
    adapter, secrets = ADAPTERS[connection.kind], SecretStore(services.home)
    try:
        return Sent(cooldown_seconds=await adapter.post(connection, secrets, stored.body, services.clock))
    except Refusal as refusal:  # A restart with the variable set puts it right.
        raise CallFailed(str(refusal), retryable=True) from None


def _connection(settings: Settings, name: str, stored: ConnectionPost) -> Connection:
    if not (connection := settings.connections.get(name)):
        raise CallFailed(f"The connection {name} is no longer in the settings: take it out of `deliver_to`.")
    if not connection.enabled:
        raise CallFailed(f"The connection {name} is switched off in the settings.")
    if connection.kind != stored.service:
        raise CallFailed(f"The connection {name} was off, or of another kind, when this was written.")
    return connection


async def _notify_of_failure(
    tx: Transaction, services: Services, delivery: Delivery, state: DeliveryState, error: CallFailed
) -> None:
    name, about = delivery.address.chat, ConnectionPost.model_validate(delivery.content).about
    await notify_owner(
        tx,
        services,
        f"connection {name} {state}",
        TITLES[state].format(name=name),
        joined([about, *describe_parts(delivery), str(error), WHAT_NOW[state]]),
        story=delivery.uid,
        can_retry=state != DeliveryState.QUEUED,
    )


CONNECTION_SENDER = Sender(
    _send,
    safe_to_repeat_for=timedelta(0),
    uncertain_reason="larkwatch stopped while it was being posted.",
    on_failure=_notify_of_failure,
    notify_after_attempts=7,  # about a minute
)
