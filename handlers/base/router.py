"""Passes stored events to their handlers, in order within a chat, and records one decision for each."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial

from core.address import Address
from core.language import LocalizedText
from feishu.errors import FeishuError
from feishu.events import CARD_ACTION
from handlers.base.deferral import Deferred, QueuePosition, defer, defer_on_failure
from handlers.base.feature import Effects, EventHandler, LowPriority
from handlers.base.metrics import observe
from handlers.base.notices import notify_of_event
from handlers.base.readiness import write_with_readiness
from handlers.base.services import Services
from storage.db.errors import StorageUnavailable, is_storage_error
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction, bind
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import DEFERRALS, EVENTS_PER_QUERY, INBOX, AlreadyDecided, Decision

log = logging.getLogger(__name__)

MAX_CONCURRENT_CHATS = 256
MAX_CONCURRENT_LOW_PRIORITY = 2
"""Keeps commits short. Every read waits for the open commit, so a long one would slow each step of an answer."""
HANDLER_SECONDS = 60
EVENT_FAILED = LocalizedText(en="An event was set aside", zh="有一个事件处理失败，已搁置")


class Router:
    def __init__(self, services: Services, handlers: Sequence[Mapping[str, EventHandler]]) -> None:
        self._services = services
        self._handlers = handlers
        self._lanes = Lanes(services.database, INBOX, width=MAX_CONCURRENT_CHATS)
        self._unhurried = asyncio.Semaphore(MAX_CONCURRENT_LOW_PRIORITY)

    async def run(self) -> None:
        await self._services.identity.known.wait()
        database = self._services.database
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(database.run_worker(DEFERRALS, self._wake_when_due))
                group.create_task(database.run_worker(INBOX, self._start_lanes))
        finally:
            await self._lanes.close()

    async def _wake_when_due(self) -> datetime | None:
        """Wakes `_start_lanes` through `INBOX`, and returns when the next event that was put off is due.

        It is a separate worker so that `_start_lanes`, which runs for every event, need not make this query.
        """
        now = self._services.clock.now()
        self._services.database.notifier.notify(INBOX)
        return await self._services.inbox.next_due(after=now)

    async def _start_lanes(self) -> None:
        inbox, lanes = self._services.inbox, self._lanes
        is_just_back = self._services.connectivity.is_just_back
        while lanes.room and not is_just_back():
            queues = await inbox.pending(except_chats=lanes.busy, most_chats=lanes.room)
            if is_just_back():  # What was missed comes before these.
                return
            for chat_id, queue in queues.items():
                lanes.start(chat_id, partial(self._decide_in_order, queue))
            if sum(map(len, queues.values())) < EVENTS_PER_QUERY:
                return

    async def _decide_in_order(self, events: Sequence[Event]) -> None:
        chat_id = events[0].chat_id
        async with self._services.database.exclusively(f"events of {chat_id}") as waited:
            # Read again while holding the lock, or nodes could keep passing it on and none would decide.
            if waited:
                events = await self._services.inbox.pending_in(chat_id)
            for event in events:
                try:
                    if not await self._attempt(event):
                        return
                except AlreadyDecided:
                    log.debug("Event %s was decided elsewhere", event.key)
                    return

    async def _attempt(self, event: Event) -> bool:
        """Decides an event or puts it off. False after a temporary failure, which changes what is due in the chat."""
        try:
            await self._decide(event)
        except Deferred as deferred:
            await self._services.database.write(bind(defer, self._services, event, deferred))
            return deferred.error is None
        return True

    async def _decide(self, event: Event) -> None:
        try:
            await self._commit(event, await self._plan(event))
        except (AlreadyDecided, Deferred, StorageUnavailable):
            raise
        except Exception as error:
            if is_storage_error(error):
                raise
            if not await Event.exists(id=event.id, outcome=Outcome.PENDING):
                # Catching up has put it behind what was missed, and it will come again from there.
                raise AlreadyDecided(event.key) from error
            await self._commit(event, bind(fail_event, self._services, event, error))

    async def _plan(self, event: Event) -> Decision | Effects:
        # Unless the handler says where the event belongs, all requests of its chat wait for it.
        position = QueuePosition(event.order_key or event.chat_id)
        try:
            with defer_on_failure(position):
                async with self._services.clock.timeout(HANDLER_SECONDS):
                    for handlers in self._handlers:
                        if event.type in handlers and (
                            plan := await handlers[event.type](self._services, event)
                        ):
                            return plan
        except TimeoutError:
            too_slow = FeishuError(f"Handling it took over {HANDLER_SECONDS} seconds.", retryable=True)
            raise Deferred(position, too_slow) from None
        return Decision(Outcome.IGNORED, Reason.UNKNOWN_TYPE)

    async def _commit(self, event: Event, plan: Decision | Effects) -> None:
        async def decide(tx: Transaction) -> None:
            await record_decision(
                tx, self._services, event, plan if isinstance(plan, Decision) else await plan(tx)
            )

        async with self._unhurried if isinstance(plan, LowPriority) else nullcontext():
            await write_with_readiness(self._services, decide)


async def record_decision(tx: Transaction, services: Services, event: Event, decision: Decision) -> None:
    """Stores an event's decision and cancels its wait notice. Call it in the write that has the decision's effects."""
    if wait_notice := await services.inbox.decide(tx, event, decision):
        await services.outbox.cancel(tx, wait_notice)

    def report() -> None:
        services.counts["events", decision.outcome] += 1
        observe(
            services.counts, "decision_lag", services.clock.now() - (event.retried_at or event.received_at)
        )
        log.info("Event %s (%s): %s, %s", event.key, event.type, decision.outcome, decision.reason)

    tx.after_commit(report)


async def fail_event(tx: Transaction, services: Services, event: Event, error: Exception) -> Decision:
    log.error("The handler of event %s (%s) failed", event.key, event.type, exc_info=error)
    cause = f"{type(error).__name__}: {error}"[:1000]
    await notify_of_event(
        tx,
        services,
        f"set aside:{event.type}",
        EVENT_FAILED,
        event,
        cause,
        can_retry=event.type != CARD_ACTION,
    )
    return Decision(Outcome.FAILED, Reason.HANDLER_FAILED, detail=cause)


DROPPED = LocalizedText(
    en="{count} waiting message(s) will not be answered.", zh="排队中的 {count} 条消息不会再处理。"
)


async def withdraw_stopped(
    tx: Transaction, services: Services, stop: Event, address: Address, *, only_of: str | None
) -> int:
    """Withdraws a conversation's events that were put off and came before the stop command. Returns how many."""
    stopped = [
        event
        for event in await services.inbox.deferred_in(stop.chat_id, address)
        if event.id < stop.id and only_of in (None, event.sender_id)
    ]
    for event in stopped:
        decision = Decision(
            Outcome.IGNORED, Reason.STOPPED_WHILE_WAITING, None, event.sender_id, event.address
        )
        await record_decision(tx, services, event, decision)
    return len(stopped)


async def withdraw_recalled(tx: Transaction, services: Services, message_id: str) -> bool:
    event = await services.inbox.find(message_id)
    if not (event and event.due_at):
        return False
    await record_decision(
        tx, services, event, Decision(Outcome.IGNORED, Reason.RECALLED, None, event.sender_id, event.address)
    )
    return True
