"""To whom a piece of work is charged."""

from collections.abc import Sequence
from dataclasses import dataclass

from sessions.mailbox.items import (
    CallbackItem,
    EmittedEventItem,
    FireItem,
    MailboxItem,
    MessageItem,
    TaskItem,
)
from storage.models import Session


@dataclass(frozen=True)
class Account:
    person: str = ""
    """Empty for an alert, whoever posted it, so that no allowance can hold one back."""
    group_id: str = ""
    schedule_id: int = 0


async def account_of(item: MailboxItem, session_id: int, owner: str | None) -> Account:
    schedule_id = item.schedule_id if isinstance(item, FireItem | TaskItem) else None
    return Account(
        person=await _payer(item, session_id, owner) or "",
        group_id=item.address.chat if item.address.is_group else "",
        schedule_id=schedule_id or 0,
    )


async def account_of_batch(items: Sequence[MailboxItem], session_id: int, owner: str | None) -> Account:
    """The account of items that share a turn, and so their rights."""
    messages = [item for item in items if isinstance(item, MessageItem)]
    return await account_of((messages or items)[-1], session_id, owner) if items else Account()


async def _payer(item: MailboxItem, session_id: int, owner: str | None) -> str | None:
    match item:
        case MessageItem():
            return None if item.source else item.sender_id
        case FireItem() | TaskItem():
            return owner if item.from_owner else item.made_by
        case EmittedEventItem():
            return item.made_by
        case CallbackItem():
            # An answer to a card belongs to the request that led to the card, and not to whoever clicked.
            if item.from_owner or item.targets:
                return owner
            if person := item.asked_by or item.made_by:
                return person
            session = await Session.get(id=session_id)
            return None if session.on_watch else session.starter
