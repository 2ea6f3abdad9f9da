"""Stores each call to a hook, accepted or refused, as an event, and handles that event."""

import secrets
from dataclasses import dataclass
from http import HTTPStatus
from typing import Literal

from pydantic import BaseModel, JsonValue

from cards.kit.text import clip
from core.clock import Clock
from core.errors import Refusal
from core.language import LocalizedText
from core.secret_store import digest_of
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator
from handlers.automation.emitted_events import AutomationEvent, wake_conversation
from handlers.automation.hook_abridging import abridged
from handlers.automation.hook_events import PING, SentEvent
from handlers.automation.hook_tasks import start_task
from handlers.automation.job_binding import start_run
from handlers.base.feature import Effects
from handlers.base.notices import notify_owner
from handlers.base.payloads import MAX_AGENT_CHARACTERS, truncate_for_agent
from handlers.base.request_counter import minute_bucket
from handlers.base.secret_urls import spend_calls, store_refusal
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Hook, Outcome
from storage.reasons import Reason
from storage.repositories import hook_rows
from storage.repositories.inbox import Decision, Inbox, NewEvent

HOOK_CALLED = "larkwatch.hook"
MAX_JOB_CHARACTERS = 2**20
MAX_IGNORED_PER_MINUTE = 600
NOTHING_STARTED = LocalizedText(en="Hook {id} started nothing: {name}", zh="Hook {id} 没有启动任务：{name}")


class HookCall(BaseModel, frozen=True):
    hook_id: int
    payload: JsonValue = None
    event: str | None = None
    """The sender's name for what happened."""
    ignored: Literal["ping", "unwanted"] | None = None
    """Why it wakes nobody. Its payload is then not kept."""

    @classmethod
    def to(cls, hook: Hook, sent: SentEvent | None, payload: JsonValue) -> "HookCall":
        """The call as it is stored. It reads the whole payload, so it blocks on a large one."""
        if sent and sent.name == PING:
            return cls(hook_id=hook.id, event=PING, ignored="ping")
        if hook.events and not (sent and sent.is_among(hook.events.split(","))):
            return cls(hook_id=hook.id, event=sent and str(sent), ignored="unwanted")
        if not sent:
            return cls(hook_id=hook.id, payload=payload)
        room = MAX_JOB_CHARACTERS if hook.job_id else MAX_AGENT_CHARACTERS
        return cls(hook_id=hook.id, event=sent.name, payload=abridged(payload, room))


@dataclass(frozen=True)
class StoredCall:
    key: str | None
    """None for an ignored call that came in a flood, and so was not recorded."""
    is_duplicate: bool


class HookGone(Refusal):
    def __init__(self) -> None:
        super().__init__("This hook was cancelled: stop calling it, or ask for a new one.")


async def find_hook(secret: str) -> Hook | None:
    return await Hook.get_or_none(digest=digest_of(secret))


async def store_call(
    services: Services, hook: Hook, call: HookCall, idempotency_key: str | None
) -> StoredCall:
    """Stores a call as an event for `on_call`, and returns once it is committed.

    Raises `HookGone` and `RateLimited`. A duplicate does not count against the rate limit. Nor does an ignored call,
    or a busy repository's other events would crowd out those that were asked for.
    """
    if call.ignored:
        minute = minute_bucket(HOOK_CALLED, str(hook.id), services.clock.now())
        services.request_counter.count(minute)
        if services.request_counter.used(minute) > MAX_IGNORED_PER_MINUTE:
            return StoredCall(None, is_duplicate=False)
    key = f"hook:{hook.id}:{digest_of(idempotency_key)[:32] if idempotency_key else secrets.token_hex(16)}"
    event = NewEvent(key, HOOK_CALLED, "hook", hook.origin.chat, dict(call))
    per_minute = services.settings.hook_calls_per_minute

    async def store(tx: Transaction) -> StoredCall:
        now = services.clock.now()
        # First, since it locks the row against another node.
        if not await hook_rows.mark_called(tx, hook.id, now):
            raise HookGone
        if not (is_duplicate := await Event.exists(key=key)):
            latest = await Hook.get(id=hook.id)
            rested_at = latest.rested_at
            if not call.ignored:
                rested_at = spend_calls(rested_at, now=now, per_minute=per_minute, of="hook")
            await hook_rows.count_call(tx, latest, rested_at=rested_at)
        await services.inbox.add(tx, [event])
        return StoredCall(key, is_duplicate)

    if not (call.ignored or (idempotency_key and await Event.exists(key=key))):
        # A flood is turned away without a write, which would hold up other acknowledgements.
        spend_calls(hook.rested_at, now=services.clock.now(), per_minute=per_minute, of="hook")
    return await services.database.write(store, urgent=True)


async def on_call(services: Services, event: Event) -> Effects:
    """Wakes the hook's conversation, or starts its task or job, even if the hook has since been cancelled."""
    call = HookCall.model_validate(event.payload)
    if call.ignored:
        return _ignoring(call)
    hook = await Hook.get(id=call.hook_id)
    creator = Creator.model_validate(hook.creator)
    if hook.job_id is None:
        emission = AutomationEvent(
            source="hook",
            source_id=str(hook.id),
            name=hook.name,
            payload=truncate_for_agent(call.payload),
            origin=hook.origin,
            creator=creator,
            created_for=hook.created_for,
            event=call.event,
        )
        if hook.prompt:
            return await start_task(services, event, emission, hook.prompt)
        return await wake_conversation(services, event, emission)
    job_id, at = hook.job_id, services.settings.iso(event.received_at)
    given = {"source": "hook", "id": str(hook.id), "name": hook.name, "at": at, "payload": call.payload}
    if call.event:
        given["event"] = call.event

    async def start(tx: Transaction) -> Decision:
        try:
            await check_creator_access(services.settings, services.identity, creator)
            await start_run(tx, services.clock, job_id, given, event_id=event.id)
        except Refusal as refusal:
            title = NOTHING_STARTED.format(id=hook.id, name=clip(hook.name, 50))
            cause = refusal.phrase.in_language(services.settings.lang)
            await notify_owner(
                tx, services, f"hook {hook.id} refused", title, refusal.phrase, story=event.key
            )
            return Decision(Outcome.REFUSED, Reason.HOOK_REFUSED, cause)
        return Decision(Outcome.HANDLED, Reason.JOB_STARTED, str(job_id))

    return start


def _ignoring(call: HookCall) -> Effects:
    async def ignore(tx: Transaction) -> Decision:
        if call.ignored == "ping":
            return Decision(Outcome.IGNORED, Reason.HOOK_PING)
        return Decision(Outcome.IGNORED, Reason.HOOK_EVENT_UNWANTED, call.event or "-")

    return ignore


HOOK_REFUSED = "larkwatch.hook_refusal"
REFUSED_TITLE = LocalizedText(en="Hook {id} refused a call: {name}", zh="Hook {id} 拒绝了一次调用：{name}")


class RefusedCall(BaseModel, frozen=True):
    hook_id: int
    status: int
    reason: str


async def record_refusal(clock: Clock, inbox: Inbox, hook: Hook, status: int, reason: str) -> None:
    """Stores a refused call for `on_refused_call`: once per status and period, so that a flood adds no writes."""
    refused = RefusedCall(hook_id=hook.id, status=status, reason=reason).model_dump()
    key = f"hook:{hook.id}:refused:{status}"
    await store_refusal(clock, inbox, NewEvent(key, HOOK_REFUSED, "hook", hook.origin.chat, refused))


async def on_refused_call(services: Services, event: Event) -> Effects:
    refused = RefusedCall.model_validate(event.payload)
    hook, detail = await Hook.get(id=refused.hook_id), f"HTTP {refused.status}: {refused.reason}"

    async def record(tx: Transaction) -> Decision:
        await hook_rows.mark_refused(tx, hook.id, event.received_at, detail)
        if refused.status != HTTPStatus.GONE:  # A cancelled hook is expected to refuse calls.
            title = REFUSED_TITLE.format(id=hook.id, name=clip(hook.name, 50))
            await notify_owner(tx, services, f"hook {hook.id} turned away", title, detail)
        return Decision(Outcome.REFUSED, Reason.HOOK_CALL_REFUSED, f"hook {hook.id}, {detail}")

    return record
