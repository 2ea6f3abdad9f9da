"""Test cards that show the owner that the bot works: the greeting after setup, and the probe of `doctor`.

The greeting bypasses the outbox, since no server has its settings yet. The probe goes out through the outbox,
and its click comes back through the inbox.
"""

import json
import secrets
from functools import partial

from pydantic import Field

from cards.admin.diagnosis import AnswerProbe, answered_probe_card, greeting_card, probe_card
from core.caller import Caller
from core.clock import Clock
from core.errors import Refusal
from core.language import LocalizedText
from core.operation import Arguments, Result
from feishu.client import FeishuClient
from feishu.errors import FeishuError
from feishu.events import Click
from handlers.base.clicks import not_a_responder
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.delivery.results import send_deadline, wait_for_delivery
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

RETRY_SECONDS = (0.5, 2.0)


async def greet(feishu: FeishuClient, owner: str, clock: Clock) -> None:
    """Sends the owner the greeting card, and retries a temporary failure twice. Raises `FeishuError`."""
    content = json.dumps(greeting_card().to_json(), ensure_ascii=False)
    send = partial(feishu.send, owner, "interactive", content, uuid=secrets.token_hex(16))
    for pause in RETRY_SECONDS:
        try:
            await send()
        except FeishuError as error:
            if not error.retryable:
                raise
            await clock.sleep(pause)
        else:
            return
    await send()


OWNER_ONLY = LocalizedText(en="This test is for the bot's owner.", zh="这个测试只能由机器人的所有者完成。")


class SentProbe(Result):
    card_id: str
    sent: bool
    error: str | None = None
    """Why it is still queued."""


class AwaitProbe(Arguments):
    card_id: str
    seconds: float = Field(gt=0, le=3600)


class ProbeOutcome(Result):
    clicked: bool


async def send_probe(services: Services, caller: Caller, arguments: Arguments) -> SentProbe:
    """Send the owner a card with a button, to test that clicks arrive."""
    owner = services.identity.owner
    if owner is None:
        raise Refusal("The bot has no owner to send the card to: set LARK_OWNER_OPEN_ID.")
    card_id, until = new_delivery_id(), send_deadline(services.clock, caller)

    async def show(tx: Transaction) -> None:
        address = await private_chat_with(owner)
        await services.messenger.send_card(tx, address, probe_card(card_id), uid=card_id, awaited_until=until)

    await services.database.write(show)
    delivery = await wait_for_delivery(services.outbox, card_id, until=until)
    return SentProbe(card_id=card_id, sent=not delivery.is_pending, error=delivery.error)


async def await_probe(services: Services, caller: Caller, arguments: AwaitProbe) -> ProbeOutcome:
    """Wait for the owner's click on a card from send_probe."""

    async def click() -> Event | None:
        events = Event.all(using_db=services.database.read_connection)
        return await events.filter(
            outcome=Outcome.HANDLED, reason=Reason.PROBE_ANSWERED, detail=arguments.card_id
        ).first()

    until = caller.deadline(services.clock.after(arguments.seconds))
    found = await services.database.wait_for(_topic(arguments.card_id), click, until)
    return ProbeOutcome(clicked=found is not None)


async def on_probe_answered(
    tx: Transaction, services: Services, event: Event, click: Click, action: AnswerProbe
) -> ClickResult:
    if click.open_id != services.identity.owner:
        return not_a_responder(OWNER_ONLY)
    tx.signal(_topic(action.card_id))
    decision = Decision(Outcome.HANDLED, Reason.PROBE_ANSWERED, detail=action.card_id)
    return ClickResult(decision, card=answered_probe_card(), card_id=action.card_id)


# `on_probe_answered` signals this topic, and `await_probe` waits for it.
def _topic(card_id: str) -> str:
    return f"probe {card_id}"
