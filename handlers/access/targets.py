"""Works out from a tool's arguments which conversation and request its output belongs to."""

from dataclasses import replace
from typing import Any

from pydantic import model_validator

from core.address import Address
from core.caller import Caller
from core.errors import Refusal
from core.operation import Arguments
from handlers.access.destinations import (
    Destination,
    latest_items,
    own_conversation,
    people_in,
    resolve_destination,
)
from handlers.access.topics import refuse_if_under_review
from handlers.base.directory import private_chat_with
from handlers.base.services import Services
from sessions.hub import Sessions
from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER
from storage.db import sql
from storage.models import Mail


async def current_request_id(
    sessions: Sessions, caller: Caller, to: Address, named: int | None = None
) -> int | None:
    """The id of the event that a message sent to `to` answers. `named` is the event of the message it replies to."""
    if named:
        return named if caller.scope else await _reminder_with_handle(to.reply_to) or named
    if not (held := await sessions.leases.held_by(caller.client.id)):
        return None
    batch_id = max(batch.id for batch in held)
    mails = await sql.models(Mail, "SELECT * FROM mail WHERE batch_id = ? ORDER BY id", batch_id)
    items = [(mail, MAILBOX_ITEM_ADAPTER.validate_python(mail.letter).address) for mail in mails]
    there = [(mail, address) for mail, address in items if address.conversation == to.conversation]
    replied = [(mail, address) for mail, address in there if to.reply_to and address.reply_to == to.reply_to]
    candidates = replied or there or items
    is_clear = len({address.conversation for _, address in candidates}) == 1
    # Whoever quotes a message that names a fire is given that run's report, which belongs only to its targets.
    may_be_a_report = any(
        mail.kind == "fire" and (mail.letter.get("run_id") or not there) for mail, _ in candidates
    )
    return candidates[-1][0].event_id if is_clear and not may_be_a_report else None


async def _reminder_with_handle(handle: str | None) -> int | None:
    """The event id of the leased reminder with this handle, if there is one.

    A reminder in a topic is answered by naming a message there, which was itself settled long ago.
    """
    held = await sql.models(
        Mail, "SELECT * FROM mail WHERE handle = ? AND +state = 'leased' ORDER BY id", handle
    )
    is_reminder = held and all(mail.kind == "fire" and not mail.letter.get("run_id") for mail in held)
    return held[0].event_id if is_reminder else None


class TargetArguments(Arguments):
    reply_to: str | None = None
    """The `reply_to` that a watch gave, or any message id. A reply in a topic stays in that topic."""
    receive_id: str | None = None
    """For a new message: a chat (oc_…), a person (ou_…) or an e-mail address. A message id (om_…) replies."""

    @model_validator(mode="before")
    @classmethod
    def _chat_id_too(cls, given: Any) -> Any:
        """A watch's result names the chat `chat_id`, so models pass it back under that name."""
        if not (isinstance(given, dict) and "chat_id" in given):
            return given
        rest = {name: value for name, value in given.items() if name != "chat_id"}
        return rest | {"receive_id": given.get("receive_id") or given["chat_id"] or None}

    @property
    def target(self) -> str:
        return (self.reply_to or self.receive_id or "").strip()

    async def destination(self, services: Services, caller: Caller) -> Destination:
        destination = await self.named_destination(services, caller)
        await refuse_if_under_review(caller, destination.address)
        return destination

    async def named_destination(self, services: Services, caller: Caller) -> Destination:
        destination = await self._resolved(services, caller)
        event_id = await current_request_id(
            services.sessions, caller, destination.address, destination.event_id
        )
        return replace(destination, event_id=event_id)

    async def _resolved(self, services: Services, caller: Caller) -> Destination:
        if self.target:
            return await resolve_destination(
                services,
                caller,
                self.target,
                argument="reply_to" if self.reply_to else "receive_id",
                to_post=True,
            )
        if caller.scope:
            return own_conversation(caller.scope)
        raise Refusal("Give `reply_to` to answer a message, or `receive_id` to start something new.")


async def origin_of(
    services: Services, caller: Caller, *, reply_to: str | None, chat_id: str | None
) -> Destination:
    origin = await _origin(services, caller, reply_to, chat_id)
    await refuse_if_under_review(caller, origin.address)  # Its reports would go there unreviewed.
    return origin


async def _origin(
    services: Services, caller: Caller, reply_to: str | None, chat_id: str | None
) -> Destination:
    """The named conversation, else that of the caller's session or last batch, else the owner's private chat."""
    if target := reply_to or chat_id:
        argument = "reply_to" if reply_to else "chat_id"
        origin = await resolve_destination(services, caller, target.strip(), argument=argument)
        if not origin.address.chat:
            raise Refusal(
                f"`{argument}` names a message that cannot be found: pass a `reply_to` from a watch."
            )
        return origin
    if caller.scope:
        return own_conversation(caller.scope)
    items = await latest_items(services.sessions, caller)
    if len({item.address.conversation for item in items}) > 1:
        raise Refusal(
            "Your last batch had several conversations: pass `reply_to` or `chat_id` to say which is meant."
        )
    if items:
        return Destination(items[-1].address, people_in(items))
    if owner := services.identity.owner:
        return Destination(await private_chat_with(owner), (owner,))
    raise Refusal("The bot does not know its owner yet: pass `reply_to` or `chat_id`.")
