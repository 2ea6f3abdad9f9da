"""Events from jobs and hooks. Each goes through the inbox, and wakes the conversation that owns the job or hook."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from cards.kit.text import clip
from core.address import Address
from core.errors import Refusal
from core.language import LocalizedText
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator
from handlers.automation.schedules.target_session import session_of, target_at_origin
from handlers.base.directory import with_known_chat
from handlers.base.feature import Effects
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from sessions.mailbox.items import EmittedEventItem
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent

EMITTED = "larkwatch.emitted"
NOBODY_WOKEN = LocalizedText(en="An event woke nobody: {name}", zh="事件没有唤醒会话：{name}")
FROM = {
    "job": LocalizedText(en="It came from job {id}. {cause}", zh="它来自自动化任务 {id}。{cause}"),
    "hook": LocalizedText(en="It came from hook {id}. {cause}", zh="它来自 Hook {id}。{cause}"),
}


class AutomationEvent(BaseModel, frozen=True):
    source: Literal["job", "hook"]
    source_id: str
    name: str
    payload: JsonValue
    origin: Address
    creator: Creator
    created_for: str | None = None
    event: str | None = None
    """The sender's name for what happened, as GitHub and GitLab give one."""

    def as_event(self, key: str) -> NewEvent:
        return NewEvent(key, EMITTED, self.source, self.origin.chat, self.model_dump(mode="json"))


async def on_emitted(services: Services, event: Event) -> Effects:
    return await wake_conversation(services, event, AutomationEvent.model_validate(event.payload))


async def wake_conversation(services: Services, event: Event, emission: AutomationEvent) -> Effects:
    """Returns the effects that post the event to its session's mailbox, if the creator's current rights allow it."""
    origin = await with_known_chat(emission.origin)
    try:
        creator = await check_creator_access(services.settings, services.identity, emission.creator)
        addressee = await target_at_origin(services, creator, origin, emission.created_for)
    except Refusal as refusal:
        return waking_nobody(services, emission, refusal.phrase)
    item = await item_for(services.identity.owner, event, emission, creator, origin)

    async def effects(tx: Transaction) -> Decision:
        await services.sessions.mailbox.post(
            tx, await session_of(tx, services.sessions, addressee, origin), event, item
        )
        return Decision(Outcome.ACCEPTED, Reason.QUEUED, address=origin)

    return effects


async def item_for(
    owner: str | None, event: Event, emission: AutomationEvent, creator: Creator, origin: Address
) -> EmittedEventItem:
    bounds = creator.bounds
    # An expert that the owner gave to others has one policy for whatever they, or their hooks, ask.
    is_others = bounds is not None and (bounds.restricted or creator.person != owner)
    return EmittedEventItem(
        address=origin,
        source=emission.source,
        source_id=emission.source_id,
        name=emission.name,
        event=emission.event,
        payload=emission.payload,
        at=event.received_at,
        created_for=emission.created_for,
        chain=creator.chain + 1,
        made_by=creator.person if bounds else owner,
        without_policy_allow=not (creator.grant.policy_allow or is_others),
        targets=tuple([await with_known_chat(target) for target in creator.grant.targets]),
    )


def waking_nobody(services: Services, emission: AutomationEvent, cause: LocalizedText) -> Effects:
    async def effects(tx: Transaction) -> Decision:
        source = f"{emission.source} {emission.source_id}"
        title = NOBODY_WOKEN.format(name=clip(emission.name, 50))
        detail = FROM[emission.source].format(id=emission.source_id, cause=cause)
        await notify_owner(tx, services, f"{source} woke nobody", title, detail)
        return Decision(Outcome.REFUSED, Reason.WAKE_REFUSED, cause.en)

    return effects
