"""Who may ask, control and post in a group's topics, given its responders and its review mode."""

from core.address import Address
from core.caller import Caller
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from handlers.access.admin_rights import is_admin_of
from handlers.access.group_settings import find_group, watch_settings
from handlers.access.people import is_on_blocklist
from handlers.base.identity import Identity
from storage.db import sql
from storage.models import Alert, Group, Review, Session

NOT_IN_CONTROL = LocalizedText(
    en="Only the owner, or whoever started this conversation, can do that.",
    zh="只有所有者或这段对话的发起人可以操作。",
)
NOT_IN_CONTROL_OF_ALERT = LocalizedText(
    en="Only the owner, this group's responders, or whoever started this conversation, can do that.",
    zh="只有所有者、本群的响应人或这段对话的发起人可以操作。",
)


async def responders_of(settings: Settings, group: Group | None) -> list[str]:
    named = watch_settings(settings, group).responders if group and group.watched_since else ()
    return [who for who in named if await is_responder(settings, group, who)]


async def is_responder(settings: Settings, group: Group | None, open_id: str) -> bool:
    is_named = bool(group and group.watched_since) and open_id in watch_settings(settings, group).responders
    return is_named and not await is_on_blocklist(settings, open_id)


async def is_responder_at(settings: Settings, address: Address, open_id: str) -> bool:
    """Whether the address is an alert's topic, and this person is one of its group's responders."""
    if address.private or not address.topic:
        return False
    return (
        await is_responder(settings, await find_group(address.chat), open_id)
        and await alert_at(address) is not None
    )


async def has_responders_at(settings: Settings, address: Address) -> bool:
    """Whether `is_responder_at` is true for anyone."""
    return await alert_at(address) is not None and bool(
        await responders_of(settings, await find_group(address.chat))
    )


async def may_ask_in(settings: Settings, group: Group | None, address: Address, open_id: str) -> bool:
    """Whether a member who is not blocked may start work there: in an open group, or as an admin or responder."""
    is_open = bool(group and group.collaboration)
    return is_open or open_id in settings.admins or await is_responder_at(settings, address, open_id)


async def may_control(settings: Settings, identity: Identity, session: Session, open_id: str) -> bool:
    """A conversation is controlled by the owner, by whoever started it, and by its responders and admins."""
    return (
        open_id in (identity.owner, session.starter)
        or await is_responder_at(settings, session.address, open_id)
        or await is_admin_of(settings, identity, session, open_id)
    )


async def not_in_control_text(settings: Settings, session: Session) -> LocalizedText:
    """The text for someone whom `may_control` refuses."""
    return NOT_IN_CONTROL_OF_ALERT if await has_responders_at(settings, session.address) else NOT_IN_CONTROL


async def alert_at(address: Address) -> Alert | None:
    if address.private or not address.topic:
        return None
    return await sql.first(Alert, "SELECT * FROM alert WHERE message_id = ?", address.topic)


async def alert_under_review(address: Address) -> Alert | None:
    alert = await alert_at(address)
    return alert if alert and alert.under_review else None


async def is_awaiting_review(address: Address) -> bool:
    """Whether the topic is in review mode, and nothing has been published yet.

    Until then, asking the topic's agent would be a way to read its unreviewed conclusion.
    """
    alert = await alert_under_review(address)
    return alert is not None and not await Review.exists(alert_id=alert.id, verdict="published")


async def refuse_if_under_review(caller: Caller, address: Address) -> None:
    if await alert_under_review(address):
        raise Refusal(
            "That topic is in review mode: nothing can be sent there, and your final answer goes for review."
            if caller.scope
            else "That topic is in review mode: only your conclusion, as text or markdown, can go there."
        )
