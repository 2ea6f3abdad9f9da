"""The adapter for Slack's incoming webhooks."""

from cards.delivery.connections import slack_bodies, slack_with_heading
from cards.kit.components import Json
from core.clock import Clock
from core.config.connections import Connection
from core.errors import CallFailed
from core.secret_store import SecretStore
from handlers.delivery.webhook_client import (
    WebhookAdapter,
    WebhookResponse,
    call_webhook,
    error_name,
)

SECONDS_APART = 1
# What Slack says of a post with nothing in it, once it has found the webhook.
NOTHING_TO_POST = ("no_text", "invalid_payload", "missing_text_or_fallback_or_attachments")


class SlackAdapter(WebhookAdapter):
    def bodies(self, report: str, *, is_markdown: bool) -> list[Json]:
        return slack_bodies(report, is_markdown=is_markdown)

    def with_heading(self, body: Json, heading: str) -> Json:
        return slack_with_heading(body, heading)

    def with_label(self, body: Json, line: str) -> Json:
        above = {"type": "section", "text": {"type": "plain_text", "text": line}}
        return body | {"blocks": [above, *body["blocks"]]}

    def cooldown_seconds(self, answer: WebhookResponse) -> float:
        return SECONDS_APART

    async def probe(self, connection: Connection, secrets: SecretStore, clock: Clock) -> CallFailed | None:
        answer = await call_webhook(connection, secrets, "POST", clock, body={})
        is_known = answer.status == 200 or error_name(answer) in NOTHING_TO_POST
        return None if is_known else self.error(connection, answer)
