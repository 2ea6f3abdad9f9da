"""How handlers send texts, cards and reactions. Each method only stores a delivery in the outbox."""

from datetime import datetime

from cards.delivery.messages import Part, text_parts
from cards.kit.components import Card, Json
from core.address import Address
from core.language import Language, LocalizedText
from handlers.base.content import CardUpdate, MessageContent, Reaction
from storage.db.transaction import Transaction
from storage.models import Delivery
from storage.repositories.outbox import Outbox


def part_content(part: Part, *, fallback_card: Card | None = None) -> MessageContent:
    instead = card_content(fallback_card) if fallback_card else None
    return MessageContent(msg_type=part.msg_type, content=part.content, plain=part.plain, apology=instead)


def card_content(card: Card, *, fallback_card: Card | None = None) -> MessageContent:
    return part_content(Part("interactive", card.to_json()), fallback_card=fallback_card)


class Messenger:
    def __init__(self, outbox: Outbox, language: Language) -> None:
        self._outbox = outbox
        self.language = language

    async def send_text(
        self,
        tx: Transaction,
        address: Address,
        phrase: LocalizedText,
        *,
        event_id: int | None = None,
        mentions: tuple[str, ...] = (),
    ) -> list[Delivery]:
        parts = text_parts(phrase.in_language(self.language), mentions)
        deliveries = [
            await self._outbox.add(tx, address, part_content(part).model_dump(), event_id=event_id)
            for part in parts
        ]
        await self._outbox.link_parts(tx, [part.uid for part in deliveries])
        return deliveries

    async def send_card(
        self,
        tx: Transaction,
        address: Address,
        card: Card,
        *,
        uid: str | None = None,
        event_id: int | None = None,
        awaited_until: datetime | None = None,
    ) -> Delivery:
        content = card_content(card).model_dump()
        return await self._outbox.add(
            tx, address, content, uid=uid, event_id=event_id, awaited_until=awaited_until
        )

    async def react(
        self,
        tx: Transaction,
        address: Address,
        message_id: str,
        emoji: str,
        *,
        uid: str | None = None,
        replaces: str | None = None,
    ) -> None:
        """Adds a reaction to a message. It gets one attempt, and is dropped if that fails."""
        reaction = Reaction(message_id=message_id, emoji=emoji, replaces=replaces)
        await self._outbox.add(tx, address, reaction.model_dump(exclude_none=True), uid=uid, aside=True)

    async def update(
        self,
        tx: Transaction,
        address: Address,
        target: str,
        card: Json,
        *,
        event_id: int | None = None,
        not_before: datetime | None = None,
        awaited_until: datetime | None = None,
    ) -> Delivery:
        """Replaces a card. `target` is its delivery id, or its message id if it never passed through the outbox."""
        content = CardUpdate(card=card).model_dump()
        return await self._outbox.add(
            tx,
            address,
            content,
            updates=target,
            event_id=event_id,
            not_before=not_before,
            awaited_until=awaited_until,
        )
