"""The adapter for Discord's incoming webhooks."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import ClassVar

from cards.delivery.connections import discord_bodies, discord_with_heading
from cards.kit.components import Json
from core.clock import Clock
from core.config.connections import Connection
from core.errors import CallFailed
from core.secret_store import SecretStore
from handlers.delivery.webhook_client import (
    WebhookAdapter,
    WebhookResponse,
    call_webhook,
    until_refilled,
)


class DiscordAdapter(WebhookAdapter):
    user_agent = f"DiscordBot (larkwatch, {version('larkwatch')})"
    # Unless it is asked to wait, Discord reports success even for a message that it did not save.
    post_query: ClassVar[Mapping[str, str]] = {"wait": "true"}
    # Discord documents its 502 as meaning that no server was available to process the request.
    retryable_statuses = (*WebhookAdapter.retryable_statuses, 502)
    advice: ClassVar[Mapping[str, str]] = {
        "40333": "Discord's firewall blocked this machine or its proxy, and the webhook itself may be fine",
        "220001": "in a forum channel, add ?thread_id= and a post's id to the URL",
    }

    def bodies(self, report: str, *, is_markdown: bool) -> list[Json]:
        return discord_bodies(report, is_markdown=is_markdown)

    def with_heading(self, body: Json, heading: str) -> Json:
        return discord_with_heading(body, heading)

    def with_label(self, body: Json, line: str) -> Json:
        return body | {"content": f"{line}\n{body['content']}"}

    def cooldown_seconds(self, answer: WebhookResponse) -> float:
        return until_refilled(answer) or 0

    async def probe(self, connection: Connection, secrets: SecretStore, clock: Clock) -> CallFailed | None:
        answer = await call_webhook(connection, secrets, "GET", clock, user_agent=self.user_agent)
        return None if answer.status == 200 else self.error(connection, answer)
