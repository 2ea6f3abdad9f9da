"""Runs a call to a hook that has a prompt as a task of its own, whose answer is shown in the hook's chat."""

import asyncio

from core.address import Address
from core.errors import Refusal
from core.experts import WATCH
from core.untrusted_text import escape
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator
from handlers.agents.task_grants import TaskGrant, TaskRequest, grant_task
from handlers.automation.emitted_events import AutomationEvent, item_for, waking_nobody
from handlers.base.directory import private_chat_with, with_known_chat
from handlers.base.feature import Effects
from handlers.base.services import Services
from sessions.directory import SessionSpec
from sessions.hosted.tasks import TaskPlan, new_task_id
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision


async def grant_for(services: Services, creator: Creator, prompt: str) -> TaskGrant:
    """The expert and settings for a hook's tasks. Raises `Refusal`."""
    return await asyncio.to_thread(
        grant_task, TaskRequest(task=prompt), creator.role, creator.bounds, services.settings, services.home
    )


async def start_task(services: Services, event: Event, emission: AutomationEvent, prompt: str) -> Effects:
    """Returns the effects that start the task. An attached expert has no tasks, so its agent gets the prompt."""
    origin = await with_known_chat(emission.origin)
    try:
        creator = await check_creator_access(services.settings, services.identity, emission.creator)
        granted = await grant_for(services, creator, prompt)
    except Refusal as refusal:
        return waking_nobody(services, emission, refusal.phrase)
    item = await item_for(services.identity.owner, event, emission, creator, origin)
    item = item.model_copy(update={"prompt": prompt if creator.is_owner else escape(prompt)})
    plan = TaskPlan(
        prompt,
        await _opening(services.identity.owner, creator, granted, origin),
        origin,
        repository=granted.repository,
        depth=creator.bounds.depth if creator.bounds else 0,
    )

    async def effects(tx: Transaction) -> Decision:
        if granted.profile.runtime == WATCH:
            session = await services.sessions.directory.of_attached_agents(tx, origin)
            await services.sessions.mailbox.post(tx, session, event, item)
        else:
            await services.hosting.tasks.start(tx, new_task_id(), plan, event, item)
        return Decision(Outcome.ACCEPTED, Reason.QUEUED, address=origin)

    return effects


async def _opening(owner: str | None, creator: Creator, granted: TaskGrant, origin: Address) -> SessionSpec:
    """Its answer is shown at the origin, so only in the owner's private chat is it a session of the owner's."""
    is_owners_chat = origin.chat == (await private_chat_with(owner or "")).chat
    return SessionSpec(
        granted.expert,
        granted.profile,
        starter=creator.person or owner,
        acts_for_owner=creator.acts_for_owner and is_owners_chat,
        restricted=creator.bounds is not None and creator.bounds.restricted,
    )
