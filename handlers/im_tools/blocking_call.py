"""A tool call that waits for its card's answer. No watch gets that answer, unless the call or its result is lost."""

from dataclasses import replace
from datetime import datetime, timedelta

from core.caller import Caller
from handlers.base.services import Services
from handlers.im_tools.live_cards import answer_topic
from sessions.hub import Sessions
from sessions.mailbox.items import CallbackItem, LeasedItem
from sessions.mailbox.store import answers_to
from storage.db.transaction import Transaction
from storage.models import Batch, LiveCard, Mail, MailState
from storage.reasons import Release, Settlement

EXPIRY_GRACE = timedelta(seconds=30)
HANDED_OVER = "This answer was handed over before, and what was typed is no longer kept."


class BlockingCall:
    def __init__(self, services: Services, caller: Caller, card_id: str) -> None:
        self._services = services
        self._caller = caller
        self._card_id = card_id
        self._answer: Mail | None = None
        self._lease: Batch | None = None
        caller.afterwards(self._finish)

    async def wait(self, card_id: str, expires_at: datetime) -> LeasedItem | None:
        """Waits for the card's answer or expiry, and returns it. None if the client cannot wait that long."""
        database = self._services.database
        if card_id != self._card_id:
            self._card_id = card_id
            await database.write(self._block_again)
        until = self._caller.deadline(expires_at + EXPIRY_GRACE)
        self._answer = await database.wait_for(
            answer_topic(card_id), lambda: answers_to(card_id).first(), until
        )
        if not self._answer:
            return None
        handed = await self._services.sessions.mailbox.open(self._answer)
        if (scope := self._caller.scope) and isinstance(handed.item, CallbackItem):
            self._services.hosting.secrets.keep(
                scope.session_id, map(handed.answers.get, handed.item.passwords)
            )
        if not scope:  # A hosted turn that loses its result is reported as interrupted.
            await database.write(self._lease_answer)
        # Typed text counts as its author's words, which limit the caller's rights. A bare Confirm or Cancel has none.
        if handed.answers and (source := handed.item.origin):
            leases = self._services.sessions.leases
            await database.write(lambda tx: leases.add_words(tx, self._caller, source))
        return replace(handed, problem=HANDED_OVER) if self._answer.state == MailState.SETTLED else handed

    async def _lease_answer(self, tx: Transaction) -> None:
        if self._answer:
            self._lease = await self._services.sessions.leases.grant_answer(tx, self._caller, self._answer)
            self._services.sessions.presence.expect_heartbeat(tx)

    async def _block_again(self, tx: Transaction) -> None:
        await tx.update(LiveCard.filter(id=self._card_id), blocked_on=self._services.database.node)
        await self._services.sessions.mailbox.reserve_answers(tx, self._card_id)

    async def _finish(self, returned: bool) -> None:
        async def finish(tx: Transaction) -> None:
            if returned and self._lease:
                await tx.update(LiveCard.filter(id=self._card_id), blocked_on=None)
                return
            if returned and self._answer:
                await self._services.sessions.mailbox.settle(tx, [self._answer], by=Settlement.BLOCKING_CALL)
            await _unblock(tx, self._services.sessions, self._card_id)

        await self._services.database.write_with_retry(finish)


async def unblock_all(tx: Transaction, services: Services, node: str) -> None:
    """Releases the cards whose blocking calls were lost when `node` stopped, so that their answers are handed over."""
    for card in await LiveCard.filter(blocked_on=node):
        await _unblock(tx, services.sessions, card.id)


async def _unblock(tx: Transaction, sessions: Sessions, card_id: str) -> None:
    await tx.update(LiveCard.filter(id=card_id), blocked_on=None)
    reserved = await answers_to(card_id).filter(state=MailState.RESERVED)
    for batch in await Batch.filter(id__in=[mail.batch_id for mail in reserved if mail.batch_id]):
        await sessions.leases.release(tx, batch, because=Release.CANCELLED)
    await sessions.mailbox.release_answers(tx, card_id)
