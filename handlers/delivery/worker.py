"""Works through the outbox: in order within a conversation, private chats first.

One node sends at a time. Feishu's limits are for the whole app, so a second would add no speed, and its
pacing would not know of the first's calls.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from core.errors import CallFailed
from core.fairness import round_robin
from feishu.errors import ContentRefused, TargetGone, Unreachable
from handlers.base.directory import remember_private_chat
from handlers.base.notices import carries_notice
from handlers.base.sender import NotFound, Sent, TooLateToRepeat, could_duplicate, retry_delay
from handlers.base.services import Services
from handlers.delivery.relays import receive_relayed
from storage.cluster.spool import Spool
from storage.db.errors import StorageUnavailable
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import OUTBOX, Head

log = logging.getLogger(__name__)

MAX_CONCURRENT_CONVERSATIONS = 48
RESERVED_FOR_PRIVATE_CHATS = 16
MAX_CONVERSATIONS_PER_CHAT = 10
"""A chat takes five messages a second, so more of its topics at once would only occupy slots while they wait."""


def select_deliveries(heads: Sequence[Head], *, busy: Collection[str]) -> list[Head]:
    """Chooses the deliveries to start now. Private chats go first. Chats take turns, as do the askers within each."""
    going = [head for head in heads if head.conversation in busy]
    due = [head for head in heads if not head.waits_until and head.conversation not in busy]
    due = round_robin(due, lambda head: (head.chat, head.asker), served=going)
    due = round_robin(due, lambda head: head.chat, served=going)
    room, taken, chosen = MAX_CONCURRENT_CONVERSATIONS - len(busy), Counter(head.chat for head in going), []
    for head in sorted(due, key=lambda head: not head.is_private):
        if room <= (0 if head.is_private else RESERVED_FOR_PRIVATE_CHATS):
            break
        if taken[head.chat] < MAX_CONVERSATIONS_PER_CHAT:
            chosen.append(head)
            taken[head.chat] += 1
            room -= 1
    return chosen


HAND_OVER_AFTER_ATTEMPTS = 2

TRIED_ONCE = ("reaction", "buzz")
INTERRUPTED = "We stopped during its one attempt."


class OutboxWorker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._senders = services.senders
        self._outbox = services.outbox
        self._database = services.database
        self._lanes = Lanes(services.database, OUTBOX, width=MAX_CONCURRENT_CONVERSATIONS)
        self._cut_off = asyncio.Event()
        self._timed_here: set[int] = set()
        """The ids of the deliveries whose `in_doubt_since` came from this process's clock, and so can be trusted."""

    async def run(self) -> None:
        try:
            sending = partial(self._database.run_worker, OUTBOX, self._start_lanes)
            await self._database.on_one_node(OUTBOX, sending, unfit=self._cut_off)
        finally:
            # A send that is cut short stays in doubt until we are back, which may be too late to repeat it.
            await self._lanes.close(grace_seconds=1)

    async def _start_lanes(self) -> datetime | None:
        lanes, now = self._lanes, self._services.clock.now()
        busy = set(lanes.busy)  # Copied before the read. A lane that ends during it causes another pass.
        heads = await self._outbox.heads(now)
        for head in select_deliveries(heads, busy=busy):
            lanes.start(head.conversation, partial(self._attempt, head))
        return min((head.waits_until for head in heads if head.waits_until), default=None)

    async def _attempt(self, head: Head) -> None:
        if not (claimed := await self._database.write(lambda tx: self._outbox.claim(tx, head))):
            return
        if claimed.content["kind"] in TRIED_ONCE and claimed.attempts > 1:
            await self._give_up(claimed, DeliveryState.DROPPED, CallFailed(INTERRUPTED))
            return
        sender, doubt = self._senders[claimed.address.kind], head.in_doubt_since
        if not doubt:
            self._timed_here.add(claimed.id)
        try:
            # Showing the same card twice does no harm.
            found = await self._check(claimed, doubt) if doubt and not claimed.updates else None
            if found is NotFound.ABSENT:
                doubt, claimed.in_doubt_since = None, self._services.clock.now()
                self._timed_here.add(claimed.id)
            sent = found if isinstance(found, Sent) else await sender.send(self._services, claimed)
        except StorageUnavailable as error:
            outage = CallFailed(str(error), retryable=True, maybe_applied=True)
            await self._failed(claimed, outage, earlier_doubt=doubt)
        except CallFailed as error:
            await self._failed(claimed, error, earlier_doubt=doubt)
        except Exception as error:
            log.exception("Sending %s failed", claimed.uid)
            await self._give_up(claimed, DeliveryState.FAILED, CallFailed(f"{type(error).__name__}: {error}"))
        else:
            await self._database.write_with_retry(lambda tx: self._record_sent(tx, claimed, sent))
            log.info("Delivery %s to %s: sent", claimed.uid, claimed.conversation)
            await self._ended(claimed, DeliveryState.SENT)

    async def _check(self, claimed: Delivery, doubt: datetime) -> Sent | NotFound | None:
        """Finds out whether an earlier, unconfirmed attempt arrived. Raises `TooLateToRepeat`.

        Returns None if the idempotency key still makes it safe to send again.
        """
        sender, now = self._senders[claimed.address.kind], self._services.clock.now()
        too_late = could_duplicate(doubt, now=now, safe_for=sender.safe_to_repeat_for)
        found: Sent | NotFound = NotFound.CANNOT_TELL
        if sender.read_back and (too_late or claimed.id not in self._timed_here):
            found = await sender.read_back(self._services, claimed)
        if too_late and found is NotFound.CANNOT_TELL:
            raise TooLateToRepeat(sender.uncertain_reason)
        return found if too_late or isinstance(found, Sent) else None

    async def _record_sent(self, tx: Transaction, claimed: Delivery, sent: Sent) -> None:
        await self._outbox.finish(
            tx, claimed, DeliveryState.SENT, message_id=sent.message_id, chat_id=sent.chat_id
        )
        if sent.message_id and claimed.content.get("relayed_for"):
            await receive_relayed(tx, self._services.inbox, claimed, sent.message_id)
        if sent.cooldown_seconds:
            until = self._services.clock.after(sent.cooldown_seconds)
            await self._outbox.pause_conversation(tx, claimed.conversation, until=until)
        if sent.chat_id and claimed.address.chat.startswith("ou_"):
            await remember_private_chat(tx, sent.chat_id, claimed.address.chat)

    async def _failed(self, claimed: Delivery, error: CallFailed, *, earlier_doubt: datetime | None) -> None:
        pause = retry_delay(error, attempts=claimed.attempts)
        sender, now = self._senders[claimed.address.kind], self._services.clock.now()
        if error.maybe_applied and sender.safe_to_repeat_for == timedelta(0):
            await self._give_up(claimed, DeliveryState.UNCERTAIN, error)
            return
        if pause is None or claimed.content["kind"] in TRIED_ONCE:
            await self._give_up(claimed, _last_state(claimed, error, earlier_doubt), error)
            return
        log.warning("Delivery %s to %s will be tried again: %s", claimed.uid, claimed.conversation, error)

        async def postpone(tx: Transaction) -> None:
            doubt = claimed.in_doubt_since if error.maybe_applied else earlier_doubt
            await self._outbox.postpone(
                tx, claimed, until=now + pause, error=str(error), in_doubt_since=doubt
            )
            if claimed.attempts == sender.notify_after_attempts:
                await sender.on_failure(tx, self._services, claimed, DeliveryState.QUEUED, error)

        await self._database.write_with_retry(postpone)
        is_cut_off = isinstance(error, Unreachable) and claimed.attempts >= HAND_OVER_AFTER_ATTEMPTS
        if is_cut_off and self._database.roster.others_online:
            self._cut_off.set()  # The fault may be in this machine's network.

    async def _give_up(self, claimed: Delivery, state: DeliveryState, error: CallFailed) -> None:
        async def finish(tx: Transaction) -> None:
            await self._outbox.finish(tx, claimed, state, error=str(error))
            if state == DeliveryState.DROPPED:
                return
            await self._apologise(tx, claimed, error)
            card_is_gone = claimed.content["kind"] == "update" and isinstance(error, TargetGone)
            if not (
                await self._follows_its_card(tx, claimed) or card_is_gone or await self._is_known(claimed)
            ):
                await self._senders[claimed.address.kind].on_failure(
                    tx, self._services, claimed, state, error
                )

        await self._database.write_with_retry(finish)
        log.warning("Delivery %s to %s: %s. %s", claimed.uid, claimed.conversation, state, error)
        await self._ended(claimed, state)

    async def _follows_its_card(self, tx: Transaction, claimed: Delivery) -> bool:
        """Dismisses an update whose card was dismissed, and returns whether it did."""
        card = claimed.content["kind"] == "update" and await self._outbox.find(claimed.updates or "")
        if not (card and card.state == DeliveryState.DISMISSED):
            return False
        await self._outbox.dismiss(tx, await Delivery.get(id=claimed.id))
        return True

    async def _is_known(self, claimed: Delivery) -> bool:
        """Whether the failure needs no new notice. A text's parts share one notice, as do a card and its updates."""
        if _caller_is_waiting(claimed, self._services.clock.now()) or await carries_notice(claimed):
            return True
        others = [part for part in await self._outbox.parts_of(claimed) if part.id != claimed.id]
        if claimed.content["kind"] == "update":
            others += filter(None, [await self._outbox.find(claimed.updates or "")])
        return any(
            other.is_given_up
            and other.finished_at
            and other.finished_at >= (claimed.retried_at or other.finished_at)
            and not _caller_is_waiting(other, other.finished_at)
            for other in others
        )

    async def _apologise(self, tx: Transaction, claimed: Delivery, error: CallFailed) -> None:
        """Queues the content's `apology`, if any, when a file cannot be sent or the content policy refused the text."""
        file_failed = claimed.content["kind"] == "kept_file" and not isinstance(error, TargetGone)
        if (apology := claimed.content.get("apology")) and (file_failed or isinstance(error, ContentRefused)):
            await self._outbox.add(
                tx, claimed.address, apology, updates=claimed.updates, event_id=claimed.event_id
            )

    async def _ended(self, claimed: Delivery, state: DeliveryState) -> None:
        self._timed_here.discard(claimed.id)
        self._services.counts["deliveries", state] += 1
        # The copy of a file that did not arrive is kept, like the words of a message that did not.
        if state == DeliveryState.SENT and claimed.content["kind"] in ("attachment", "kept_file"):
            await asyncio.to_thread((self._services.home.spool / claimed.uid).unlink, missing_ok=True)
            await Spool(self._database).forget(claimed.uid)


def _caller_is_waiting(delivery: Delivery, ended_at: datetime) -> bool:
    return bool(delivery.awaited_until and ended_at < delivery.awaited_until)


def _last_state(claimed: Delivery, error: CallFailed, earlier_doubt: datetime | None) -> DeliveryState:
    # A streaming card says nothing by itself: its last frame then goes as a new message.
    if claimed.content["kind"] in (*TRIED_ONCE, "streaming") or claimed.content.get("only_here"):
        return DeliveryState.DROPPED
    doubtful = isinstance(error, TooLateToRepeat) or (earlier_doubt and claimed.content["kind"] != "update")
    return DeliveryState.UNCERTAIN if doubtful else DeliveryState.FAILED
