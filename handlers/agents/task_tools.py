"""The tools that submit, read, list and cancel tasks."""

import asyncio
from typing import Literal

from pydantic import Field
from tortoise.expressions import Subquery
from tortoise.queryset import QuerySet

from core.address import Address
from core.caller import Caller, Role
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH
from core.home import Home
from core.operation import Arguments, Result
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights, partial_list_note
from handlers.agents.session_operations import Entry, entries_of
from handlers.agents.task_grants import TaskRequest, grant_task
from handlers.base.directory import private_chat_with
from handlers.base.node_info import home_of
from handlers.base.paging import Paged, page_of
from handlers.base.router import record_decision
from handlers.base.services import Services
from handlers.spending.accounts import Account, account_of_batch
from handlers.spending.allowance import AllowanceUsedUp, used_up
from handlers.spending.holds import ask_owner
from sessions.directory import SessionSpec
from sessions.hosted.checkout_record import branch_of
from sessions.hosted.tasks import TaskPlan, new_task_id
from sessions.hosted.transcript import log_topic
from sessions.hosted.workspaces import Folders
from sessions.mailbox.items import TaskItem
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import UNDER_WAY, Halt, Mail, Outcome, Session, Task, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent

TASK_SUBMITTED = "task.submitted"
MAX_ACTIVE_TASKS = 20
PAGE_SIZE = 20
ENTRIES_PER_CALL = 100
MAX_SUMMARY_CHARS = 30_000
STREAM_WAIT_SECONDS = 25
CANCEL_WAIT_SECONDS = 10

TaskStatus = Literal["queued", "running", "succeeded", "failed", "timed_out", "cancelled", "interrupted"]


class TaskName(Arguments):
    task_id: str


class TaskRecord(Result):
    task_id: str
    status: TaskStatus
    task: str
    agent: str
    summary: str | None
    """What its agent answered."""
    error: str | None
    workspace: str
    branch: str | None = None
    repository: str | None = None
    """Where that branch is. For a clone, that is the workspace."""
    created_at: str
    finished_at: str | None = None


class TaskList(Result):
    tasks: list[TaskRecord]
    has_more: bool
    next_cursor: str | None
    note: str | None = None


class StreamArguments(TaskName):
    from_seq: int = Field(default=0, ge=0, le=2**31 - 1)
    wait: bool = True
    """False returns at once, with or without events."""


class TaskStream(Result):
    events: list[Entry]
    next_seq: int
    terminal: bool
    """The task has ended, and these are the last of its events."""
    status: TaskStatus


async def task_submit(services: Services, caller: Caller, arguments: TaskRequest) -> TaskRecord:
    """Start an agent task: bounded work that a hosted expert does now, in a fresh session. It returns at once.

    Its result is not posted anywhere: follow it with task_stream or task_get. For a person's to-do in Feishu, use
    feishu_task_create.
    """
    scope, owner = caller.scope, services.identity.owner
    creator = (await Actor.creating(services.settings, services.sessions, services.identity, caller)).creator
    bounds = creator.bounds
    granted = await asyncio.to_thread(
        grant_task, arguments, creator.role, bounds, services.settings, services.home
    )
    if granted.profile.runtime == WATCH:
        raise Refusal(
            f"A task needs an agent that larkwatch runs, and {granted.expert} is attached from outside:"
            " name a hosted expert in `agent`, or a `runtime`."
        )
    origin = scope.address if scope else await private_chat_with(owner) if owner else Address(chat="")
    opening = SessionSpec(
        granted.expert,
        granted.profile,
        starter=creator.person if bounds else owner,
        acts_for_owner=creator.acts_for_owner,
        restricted=bounds is not None and bounds.restricted,
    )
    plan = TaskPlan(
        arguments.task,
        opening,
        origin,
        arguments.timeout_seconds,
        granted.repository,
        scope.depth if scope else 0,
    )
    account = await _account_of(services, caller)

    async def submit(tx: Transaction) -> str:
        if scope:
            await _check_task_limit(origin)
        # It is refused and not held, since its agent would spend more on waiting for it.
        if allowance := await used_up(services, account.person):
            raise AllowanceUsedUp(allowance)
        task_id = new_task_id()
        event = await services.inbox.add_inline(
            tx, NewEvent(task_id, TASK_SUBMITTED, caller.role, origin.chat, {})
        )
        assert event is not None, "a task's id is new"
        item = TaskItem(
            address=origin,
            task_id=task_id,
            prompt=plan.prompt,
            chain=creator.chain,
            from_owner=creator.is_owner,
            made_by=account.person or None,
            schedule_id=account.schedule_id or None,
        )
        await services.hosting.tasks.start(tx, task_id, plan, event, item)
        await record_decision(tx, services, event, Decision(Outcome.ACCEPTED, Reason.QUEUED, address=origin))
        return task_id

    try:
        task_id = await services.database.write_once(caller.key, submit)
    except AllowanceUsedUp as refusal:
        await services.database.write(bind(ask_owner, services, refusal.allowance))
        raise
    return await record_of(services, await Task.get(id=task_id))


async def task_get(services: Services, caller: Caller, arguments: TaskName) -> TaskRecord:
    """Read an agent task's status and, once it has ended, its result or its error."""
    return await record_of(services, await _find(caller, arguments.task_id))


async def task_list(services: Services, caller: Caller, arguments: Paged) -> TaskList:
    """List agent tasks, the newest first, a page at a time. For to-dos in Feishu, use feishu_task_list."""
    tasks = _visible(caller).using_db(services.database.read_connection)
    if arguments.cursor:
        tasks = tasks.filter(turn_id__lt=int(arguments.cursor))
    found = await tasks.order_by("-turn_id").limit(PAGE_SIZE + 1)
    page, next_cursor = page_of(found, lambda task: task.turn_id, PAGE_SIZE)
    connection = services.database.read_connection
    turns = await Turn.in_bulk([task.turn_id for task in page], "id", using_db=connection)
    sessions = await Session.in_bulk([task.session_id for task in page], "id", using_db=connection)
    return TaskList(
        tasks=[
            _record(
                services.settings,
                services.home,
                services.database,
                task,
                turns[task.turn_id],
                sessions[task.session_id],
                room=300,
            )
            for task in page
        ],
        has_more=next_cursor is not None,
        next_cursor=next_cursor,
        note=partial_list_note(caller),
    )


async def task_stream(services: Services, caller: Caller, arguments: StreamArguments) -> TaskStream:
    """Read an agent task's log from `from_seq`, waiting up to 25 seconds for more. Repeat until `terminal`."""
    task = await _find(caller, arguments.task_id)

    async def read() -> TaskStream:
        # Read the state first: if the turn has ended, the log that is read next is complete.
        turn = await Turn.get(id=task.turn_id)
        entries = await entries_of(
            services.settings,
            services.database,
            turn.id,
            from_seq=arguments.from_seq,
            limit=ENTRIES_PER_CALL + 1,
        )
        events = _fitting(entries[:ENTRIES_PER_CALL])
        return TaskStream.model_validate(
            {
                "events": events,
                "next_seq": events[-1].seq + 1 if events else arguments.from_seq,
                "terminal": turn.state not in UNDER_WAY and len(events) == len(entries),
                "status": turn.state,
            }
        )

    async def news() -> TaskStream | None:
        stream = await read()
        return stream if stream.events or stream.terminal else None

    until = caller.deadline(services.clock.after(STREAM_WAIT_SECONDS if arguments.wait else 0))
    return await services.database.wait_for(log_topic(task.turn_id), news, until) or await read()


async def task_cancel(services: Services, caller: Caller, arguments: TaskName) -> TaskRecord:
    """Stop an agent task and its processes. What it has already done stays done."""
    task = await _find(caller, arguments.task_id)
    turn = await Turn.get(id=task.turn_id)
    await services.database.write(lambda tx: services.hosting.turns.halt(tx, turn, Halt.STOP, by=None))
    ended = Turn.filter(id=turn.id).exclude(state__in=UNDER_WAY)
    until = caller.deadline(services.clock.after(CANCEL_WAIT_SECONDS))
    await services.database.wait_for(log_topic(turn.id), ended.first, until)
    return await record_of(services, task)


async def record_of(services: Services, task: Task) -> TaskRecord:
    turn, session = await Turn.get(id=task.turn_id), await Session.get(id=task.session_id)
    return _record(
        services.settings, services.home, services.database, task, turn, session, room=MAX_SUMMARY_CHARS
    )


def _record(
    settings: Settings, home: Home, database: Database, task: Task, turn: Turn, session: Session, *, room: int
) -> TaskRecord:
    summary = turn.answer
    if len(summary) > room:
        summary = f"[{len(summary) - room} earlier characters are in the task's log]\n{summary[-room:]}"
    workspace = str(Folders.of(home_of(home, database, turn.holder), session).workspace)
    return TaskRecord.model_validate(
        {
            "task_id": task.id,
            "status": turn.state,
            "task": task.prompt[: min(room, 2000)],
            "agent": session.expert,
            "summary": summary or None,
            "error": turn.error
            or ("larkwatch stopped while it ran." if turn.state == "interrupted" else None),
            "workspace": workspace,
            "branch": branch_of(session, task) if task.repository else None,
            "repository": workspace if task.is_clone else task.repository,
            "created_at": settings.iso(task.created_at),
            "finished_at": turn.finished_at and settings.iso(turn.finished_at),
        }
    )


def _fitting(entries: list[Entry]) -> list[Entry]:
    characters = 0
    for count, entry in enumerate(entries):
        characters += len(entry.text)
        if count and characters > MAX_SUMMARY_CHARS:
            return entries[:count]
    return entries


def _visible(caller: Caller) -> QuerySet[Task]:
    if not caller.limits:
        return Task.all()
    here = Task.filter(conversation=caller.limits.address.conversation)
    return here.filter(session_id__in=Subquery(Session.filter(acts_for_owner=False).values("id")))


async def _find(caller: Caller, task_id: str) -> Task:
    task_id = task_id.strip()[:100]
    if task := await _visible(caller).filter(id=task_id).first():
        return task
    listing = "`larkwatch task list`" if caller.role == Role.OPERATOR else "task_list"
    kind = NeedsOwnerRights if await Task.exists(id=task_id) else Refusal
    raise kind(f"`task_id` names no task that you can see: {listing} shows those that there are.")


async def _account_of(services: Services, caller: Caller) -> Account:
    """A task is charged as the work is that submits it."""
    leases, owner = services.sessions.leases, services.identity.owner
    batch = await (
        leases.limiting(caller.scope.session_id) if caller.scope else leases.latest_of(caller.client.id)
    )
    mail = await Mail.filter(batch_id=batch.id).first() if batch and (caller.scope or caller.source) else None
    if not (batch and mail):
        return Account(owner or "")
    return await account_of_batch(await services.sessions.mailbox.items_of(batch.id), mail.session_id, owner)


async def _check_task_limit(origin: Address) -> None:
    under_way = await Turn.filter(state__in=UNDER_WAY).values_list("id", flat=True)
    if await Task.filter(conversation=origin.conversation, turn_id__in=under_way).count() >= MAX_ACTIVE_TASKS:
        raise Refusal(
            f"This conversation has {MAX_ACTIVE_TASKS} tasks under way: wait for one, or cancel one."
        )
