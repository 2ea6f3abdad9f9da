"""Posts a monitor's plain message, or word of its test, in its group."""

from cards.delivery.messages import plain_post
from cards.kit.limits import MAX_CARD_BYTES
from cards.kit.splitter import split_text
from core.address import Address
from core.language import LocalizedText
from handlers.base.content import MessageContent, RelayedSender
from handlers.base.feature import Effects, LowPriority
from handlers.base.services import Services
from handlers.group_watch.monitors.posts import MONITOR
from handlers.group_watch.monitors.report import ChatMessage, Trial
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

MAX_FALLBACK_BYTES = MAX_CARD_BYTES - 200
TEST_ARRIVED = LocalizedText(
    en="✅ A test from {sender} arrived. The monitor {name} is connected, and its alerts will appear here.",
    zh="✅ 已收到来自 {sender} 的测试。监控 {name} 已接通，它的告警会发到这里。",
)


async def on_message(services: Services, event: Event) -> Effects:
    """Queues the message. Once it is sent, `handlers.delivery.relays` stores it as a message of the monitor's."""
    message = ChatMessage.model_validate(event.payload)
    words = next(iter(split_text(message.text, MAX_FALLBACK_BYTES)), "…")
    content = MessageContent(
        msg_type=message.msg_type,
        content=message.content,
        plain=plain_post(words, []),
        relayed_for=RelayedSender(id=f"{MONITOR}:{message.monitor_id}", name=message.monitor_name),
    )

    async def relay(tx: Transaction) -> Decision:
        await services.outbox.add(tx, Address(chat=message.chat_id), content.model_dump(), event_id=event.id)
        return Decision(Outcome.HANDLED, Reason.MONITOR_RELAYED, message.monitor_name)

    return LowPriority(relay)


async def on_tested(services: Services, event: Event) -> Effects:
    trial = Trial.model_validate(event.payload)
    words = TEST_ARRIVED.format(sender=trial.sender, name=trial.monitor_name)

    async def confirm(tx: Transaction) -> Decision:
        await services.messenger.send_text(tx, Address(chat=trial.chat_id), words, event_id=event.id)
        return Decision(Outcome.HANDLED, Reason.MONITOR_TESTED, trial.monitor_name)

    return confirm
