"""Receives events from the long connection and the webhook, and acknowledges each only after it is committed.

A click is decided here. Storing any other event signals `INBOX`, and `handlers.base.router.Router` takes it from there.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cards.kit.actions import Action, parse_action
from cards.kit.components import Json, click_answer, toast
from core.address import Address
from core.language import LocalizedText
from feishu.events import CARD_ACTION, MESSAGE_RECEIVED, Acknowledge, Click, Envelope, MalformedEvent
from feishu.messages import Message
from handlers.base.access_loss import BLOCKED, refused_click
from handlers.base.admins import confirm_admin
from handlers.base.clicks import HOLD_SECONDS
from handlers.base.directory import find_person
from handlers.base.feature import ClickHandler, ClickResult
from handlers.base.metrics import observe
from handlers.base.rate_limits import TOO_MANY_CLICKS, count_excess_clicks
from handlers.base.readiness import write_with_readiness
from handlers.base.router import fail_event, record_decision
from handlers.base.services import Services
from storage.db.errors import StorageUnavailable
from storage.db.transaction import Transaction
from storage.models import Access, Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent

log = logging.getLogger(__name__)

CARD_INPUT_FIELDS = ("form_value", "input_value")

ALREADY_RECEIVED = LocalizedText(en="Already received.", zh="已经收到了。")
FAILED = LocalizedText(en="That did not work, and the owner has been told.", zh="操作失败，已通知所有者。")


class Receiver:
    def __init__(self, services: Services, clicks: Mapping[type[Action] | None, ClickHandler]) -> None:
        self._services = services
        self._clicks = clicks

    async def receive(self, envelope: Envelope, acknowledge: Acknowledge, *, source: str) -> None:
        """Raises `StorageUnavailable`, without acknowledging, if the event cannot be committed."""
        began = self._services.clock.now()
        event = NewEvent(envelope.key, envelope.event_type, source, envelope.chat_id or "", envelope.event)
        if self._services.capture.wants(envelope, self._services.identity.owner):
            await self._services.capture.take(envelope, self._sealed(event), acknowledge)
        elif envelope.event_type == CARD_ACTION:
            await self._answer_click(event, acknowledge)
        else:
            try:
                await self._services.inbox.store(event)
            except StorageUnavailable:
                self._services.connectivity.note_refusal(_message_in(event))
                raise
            await acknowledge(None)
        self._services.counts["acknowledged", source] += 1
        observe(self._services.counts, "acknowledgement", self._services.clock.now() - began)

    async def _answer_click(self, event: NewEvent, acknowledge: Acknowledge) -> None:
        """Decides a click at once, since its response must be sent in the acknowledgement."""
        if refusal := await self._refusal_if_flooding(event):
            await acknowledge(refusal)
            return
        database, sealed = self._services.database, self._sealed(event)
        try:
            answer, held = await write_with_readiness(
                self._services, lambda tx: self._decide(tx, sealed, event.payload), urgent=True
            )
        except StorageUnavailable:
            raise
        except Exception as error:
            failure = error
            answer, held = (
                await database.write(lambda tx: self._set_aside(tx, sealed, failure), urgent=True),
                None,
            )
        await acknowledge(answer)
        if held:
            await database.write(lambda tx: self._services.outbox.release_updates(tx, held))

    async def _refusal_if_flooding(self, new: NewEvent) -> Json | None:
        """The response that refuses a click over the rate limit, or None. Only the first such click is stored.

        The response is only a toast, which leaves the card and what was typed as they are.
        """
        services = self._services
        try:
            open_id = Click.from_event(new.payload).open_id
        except MalformedEvent:
            return None  # Deciding it sets it aside.
        if not (too_many := count_excess_clicks(services, open_id)):
            return None

        async def store(tx: Transaction) -> None:
            if event := await services.inbox.add_inline(tx, replace(self._sealed(new), sealed=None)):
                most = str(services.settings.clicks_per_minute)
                await record_decision(
                    tx, services, event, Decision(Outcome.REFUSED, Reason.TOO_MANY_CLICKS, most, open_id)
                )

        if too_many == 1:
            await services.database.write(store, urgent=True)
        return click_answer(toast("error", TOO_MANY_CLICKS))

    async def _decide(
        self, tx: Transaction, new: NewEvent, payload: dict[str, Any]
    ) -> tuple[Json, str | None]:
        """Stores and decides a click. Returns the response, and the card whose updates are held until it is sent."""
        services = self._services
        if not (event := await services.inbox.add_inline(tx, new)):
            return click_answer(toast("info", ALREADY_RECEIVED)), None
        click = Click.from_event(payload)
        result = await self._handle(tx, event, click)
        await record_decision(tx, services, event, replace(result.decision, sender_id=click.open_id))
        if not result.card:
            return click_answer(result.toast), result.card_id
        # Nothing tells us whether an answer arrived in time, so the new card is sent as an update too.
        card = result.card.to_json()
        sent = await services.outbox.find(result.card_id or click.message_id)
        address, target = (
            (sent.address, sent.uid) if sent else (Address(chat=click.chat_id), click.message_id)
        )
        # A form is not resent, since that could wipe what is being typed, unless an earlier update would replace it.
        if not result.card.has_form or await services.outbox.has_updates_for(target):
            await services.messenger.update(
                tx, address, target, card, not_before=services.clock.after(HOLD_SECONDS)
            )
        return click_answer(result.toast, card), target

    async def _handle(self, tx: Transaction, event: Event, click: Click) -> ClickResult:
        """Passes a click to its action's handler. A person whose access was revoked can use no card at all."""
        services = self._services
        person = await find_person(click.open_id) if click.open_id != services.identity.owner else None
        if person and person.access == Access.REVOKED:
            return refused_click(BLOCKED)
        await confirm_admin(services, click.open_id)
        action = parse_action(click.value, click.name)
        return await self._clicks[type(action) if action else None](tx, services, event, click, action)

    async def _set_aside(self, tx: Transaction, new: NewEvent, error: Exception) -> Json:
        if event := await self._services.inbox.add_inline(tx, new):
            await record_decision(
                tx, self._services, event, await fail_event(tx, self._services, event, error)
            )
        return click_answer(toast("error", FAILED))

    def _sealed(self, event: NewEvent) -> NewEvent:
        """The event with its typed values encrypted for storage, since any of them could be a password."""
        action = event.payload.get("action")
        if not isinstance(action, dict):
            return event
        typed = {name: action[name] for name in CARD_INPUT_FIELDS if name in action}
        rest = {name: value for name, value in action.items() if name not in typed}
        sealed = self._services.vault.seal(typed) if typed else None
        return replace(event, payload=event.payload | {"action": rest}, sealed=sealed)


def _message_in(event: NewEvent) -> Message | None:
    try:
        return Message.from_event(event.payload) if event.type == MESSAGE_RECEIVED else None
    except MalformedEvent:
        return None
