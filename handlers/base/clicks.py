"""Guards and standard responses that the handlers of card clicks share."""

from datetime import timedelta

from cards.kit.actions import Action, parse_action
from cards.kit.components import toast
from core.language import LocalizedText
from feishu.events import CARD_ACTION, Click
from handlers.base.admins import is_owner_or_admin
from handlers.base.feature import ClickHandler, ClickResult
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

OWNER_ONLY = LocalizedText(en="Only the bot's owner can do that.", zh="只有机器人的所有者可以这样做。")
OWNER_OR_ADMIN_ONLY = LocalizedText(
    en="Only the bot's owner or an admin can do that.", zh="只有机器人的所有者或管理员可以这样做。"
)
WAITING_FOR_SOMEONE_ELSE = LocalizedText(
    en="This card is waiting for someone else.", zh="这张卡片在等其他人处理。"
)
UNKNOWN = LocalizedText(en="This card is no longer in use.", zh="这张卡片已失效。")
ALREADY_ANSWERED = LocalizedText(en="This was already answered.", zh="这张卡片已经处理过了。")
EXPIRED = LocalizedText(en="This card has expired.", zh="这张卡片已过期。")
NOT_YOURS = LocalizedText(en="This card is for someone else.", zh="这张卡片不是发给你的。")
HOLD_SECONDS = 5
"""The longest that a card's update is held back until we have responded to the click.

It is longer than Feishu waits for the response. If we are killed, the hold ends by itself.
"""


def not_a_responder(words: LocalizedText) -> ClickResult:
    return ClickResult(Decision(Outcome.REFUSED, Reason.NOT_A_RESPONDER), toast("error", words))


def owners_own(words: LocalizedText) -> ClickResult:
    """Refuses an admin's click on what only the owner may decide."""
    return ClickResult(Decision(Outcome.REFUSED, Reason.OWNERS_OWN), toast("error", words))


def owner_only(handle: ClickHandler) -> ClickHandler:
    async def on_click(
        tx: Transaction, services: Services, event: Event, click: Click, action: Action
    ) -> ClickResult:
        if click.open_id != services.identity.owner:
            return not_a_responder(OWNER_ONLY)
        return await handle(tx, services, event, click, action)

    return on_click


def owner_or_admin_only(handle: ClickHandler) -> ClickHandler:
    async def on_click(
        tx: Transaction, services: Services, event: Event, click: Click, action: Action
    ) -> ClickResult:
        if not is_owner_or_admin(services, click.open_id):
            return not_a_responder(OWNER_OR_ADMIN_ONLY)
        return await handle(tx, services, event, click, action)

    return on_click


def unknown_card() -> ClickResult:
    return ClickResult(Decision(Outcome.IGNORED, Reason.UNKNOWN_CARD), toast("warning", UNKNOWN))


DOUBLE_CLICK_INTERVAL = timedelta(seconds=1)
"""Twice the usual double-click time of an operating system, since the two clicks may have different delays."""
MAX_EVENTS_BETWEEN = 500
"""How many event ids back to look for the first click, so that the query can use the primary key."""

DOUBLE_CLICK_IGNORED = LocalizedText(
    en="Taken as one click. If you meant this button too, press it again.",
    zh="已按一次点击处理。如果确实要按这个按钮，请再按一次。",
)


def unless_double_click(handle: ClickHandler) -> ClickHandler:
    """Wraps a click handler to ignore the second click of a double click.

    Use it for a button that changes something, on a card that another button redraws.
    """

    async def on_click(
        tx: Transaction, services: Services, event: Event, click: Click, action: Action
    ) -> ClickResult:
        if await _follows_another_button(event, click, action):
            return ClickResult(
                Decision(Outcome.IGNORED, Reason.DOUBLE_CLICK), toast("info", DOUBLE_CLICK_IGNORED)
            )
        return await handle(tx, services, event, click, action)

    return on_click


async def _follows_another_button(event: Event, click: Click, action: Action) -> bool:
    """Whether this person has just clicked a different button on the same card.

    Two clicks on the same button are left to its handler, which knows what the first click did.
    """
    recent = Event.filter(
        id__range=(event.id - MAX_EVENTS_BETWEEN, event.id - 1),
        received_at__gt=event.received_at - DOUBLE_CLICK_INTERVAL,
        received_at__lte=event.received_at,
        type=CARD_ACTION,
        sender_id=click.open_id,
        outcome__not=Outcome.IGNORED,
    )
    earlier = [Click.from_event(one.payload) for one in await recent.order_by("-id")]
    last = next((one for one in earlier if one.message_id == click.message_id), None)
    return last is not None and parse_action(last.value, last.name) != action
