"""Keeps each person but the owner within `messages_per_minute` and `clicks_per_minute`."""

from datetime import datetime
from functools import partial

from core.address import Address
from core.language import LocalizedText
from handlers.base.feature import Effects
from handlers.base.request_counter import minute_bucket
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

TOO_MANY_MESSAGES = LocalizedText(
    en="I take {most} messages a minute from each person. I have not acted on this one, and will not on any more"
    " in this minute: send them again in a minute.",
    zh="每个人每分钟最多可以发给我 {most} 条消息。这一条和这一分钟内之后的消息都不会处理，请过一分钟再重新发送。",
)
TOO_MANY_CLICKS = LocalizedText(
    en="Too many clicks: this one was not taken, nor anything that you typed. Try again in a minute.",
    zh="点击太频繁，这次操作和填写的内容都没有提交，请过一分钟再试。",
)
ALL_CARDS = "clicks"


def count_excess_clicks(services: Services, open_id: str) -> int:
    """Counts a click, and returns by how many clicks the person is now over the limit."""
    if open_id == services.identity.owner:
        return 0
    minute = minute_bucket(ALL_CARDS, open_id, services.clock.now())
    services.request_counter.count(minute)
    return max(services.request_counter.used(minute) - services.settings.clicks_per_minute, 0)


def refusal_if_rate_limited(
    services: Services, event: Event, sender: str, address: Address, written_at: datetime
) -> Effects | None:
    """Counts a request, and returns the effects that refuse it if the sender is over the limit.

    Only the first request over the limit gets a reply, or the refusals would be a flood too.
    """
    if sender == services.identity.owner or event.deferred_at:  # Trying again is no new request.
        return None
    minute, most = minute_bucket(event.chat_id, sender, written_at), services.settings.messages_per_minute
    count = partial(services.request_counter.count, minute)
    if (used := services.request_counter.used(minute)) < most:
        count()
        return None

    async def refuse(tx: Transaction) -> Decision:
        if used == most:
            await services.messenger.send_text(
                tx, address, TOO_MANY_MESSAGES.format(most=most), event_id=event.id
            )
        tx.after_commit(count)
        return Decision(Outcome.REFUSED, Reason.TOO_MANY_MESSAGES, str(most), sender, address)

    return refuse
