"""The `status` operation: the connection, the agents, and everything that runs, waits or did not go out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from core.caller import Caller
from core.config.settings import Settings
from core.disk_usage import Space
from core.language import LocalizedText
from core.operation import Arguments, Result
from handlers.admin.nodes import NodeReport, node_reports
from handlers.base.directory import names_of
from handlers.base.paging import ABOVE_EVERY_ID
from handlers.base.quota_report import SPENT, Quota
from handlers.base.sender import Parts, Sender, parts_by_message, summarize_parts
from handlers.base.services import ServerState, Services
from sessions.hub import Sessions
from storage.db import sql
from storage.db.database import Database
from storage.fields import EPOCH, from_microseconds
from storage.models import Delivery, DeliveryState, Schedule, Watcher
from storage.repositories.outbox import ASIDE


def problem_with_intake(database: Database, server: ServerState) -> str | None:
    """Why events cannot arrive and be stored right now, or None if they can."""
    if not (server.intake.connected or database.backend.damage.cause):
        return server.intake.problem or "Still connecting to Feishu."
    return database.problem


MAX_LISTED_TURNS = 10


class ActiveTurn(Result):
    session_id: str
    task_id: str | None
    expert: str
    chat_id: str
    chat_name: str | None
    trigger: str
    state: str
    since: str


class Workload(Result):
    running_turns: int
    queued_turns: int
    running_scripts: int
    queued_scripts: int
    queued_alerts: int
    turns: list[ActiveTurn]
    """The first few: those that run, then those that have waited longest."""


async def current_workload(settings: Settings) -> Workload:
    counted = {
        "running_turns": "turn WHERE state = 'running'",
        "queued_turns": "turn WHERE state = 'queued'",
        "running_scripts": "job_run WHERE status = 'running'",
        "queued_scripts": "job_run WHERE status = 'queued'",
        "queued_alerts": "alert WHERE state = 'queued'",
    }
    (counts,) = await sql.report(
        "SELECT " + ", ".join(f"(SELECT COUNT(*) FROM {rows}) AS {name}" for name, rows in counted.items())
    )
    turns = await sql.report(
        "SELECT turn.session_id, task.id AS task_id, expert, chat_id, trigger, state,"
        " COALESCE(started_at, turn.created_at) AS since"
        " FROM turn CROSS JOIN session ON session.id = turn.session_id LEFT JOIN task ON task.turn_id = turn.id"
        " WHERE state IN ('queued', 'running') ORDER BY state DESC, turn.id LIMIT ?",
        MAX_LISTED_TURNS,
    )
    names = await names_of(turn["chat_id"] for turn in turns)
    return Workload(
        **dict(counts),
        turns=[
            ActiveTurn.model_validate(
                dict(turn)
                | {
                    "session_id": str(turn["session_id"]),
                    "chat_name": names.get(turn["chat_id"]),
                    "since": settings.iso(from_microseconds(turn["since"])),
                }
            )
            for turn in turns
        ],
    )


MAX_LISTED_MESSAGES = 20
UNSENT = (DeliveryState.QUEUED, DeliveryState.SENDING)
_UNDELIVERED_STATES = "('queued', 'sending', 'failed', 'uncertain')"


def _first_parts(states: str) -> str:
    """Returns the SQL after FROM for the deliveries in `states`. Of a long text, only the first such part counts."""
    return (
        f"delivery INDEXED BY delivery_by_state WHERE state IN {states} AND conversation NOT LIKE '%{ASIDE}'"
        " AND id NOT IN (SELECT part.id FROM delivery AS part INDEXED BY delivery_by_whole"
        f" WHERE part.part_of > '' AND part.state IN {states} AND EXISTS (SELECT 1 FROM delivery AS earlier"
        f" WHERE earlier.part_of = part.part_of AND +earlier.state IN {states} AND earlier.id < part.id))"
    )


UNDELIVERED, DISMISSED = _first_parts(_UNDELIVERED_STATES), _first_parts("('dismissed')")


class UndeliveredMessage(Result):
    delivery_id: str
    state: str
    conversation: str
    created_at: str
    attempts: int
    error: str | None = None
    parts: Parts | None = None
    """Of a text that takes several messages."""
    parts_in_words: LocalizedText | None = None


class Undelivered(Result):
    queued: int
    failed: int
    uncertain: int
    oldest_queued_at: str | None = None
    latest: list[UndeliveredMessage]


async def newest_undelivered(
    count: int, before: int = ABOVE_EVERY_ID, *, dismissed: bool = False
) -> list[Delivery]:
    # The ids come from the index alone, so that only the rows that are shown are read.
    found = await sql.report(
        f"SELECT * FROM delivery WHERE id IN (SELECT id FROM {DISMISSED if dismissed else UNDELIVERED}"
        " AND id < ? ORDER BY id DESC LIMIT ?) ORDER BY id DESC",
        *(before, count),
    )
    return sql.as_models(Delivery, found)


def in_sending_order(newest_first: Sequence[Delivery]) -> list[Delivery]:
    """Groups deliveries by conversation, each oldest first, so that retrying from the top keeps their order."""
    places = {name: at for at, name in enumerate(dict.fromkeys(one.conversation for one in newest_first))}
    return sorted(newest_first, key=lambda one: (places[one.conversation], one.id))


async def count_undelivered(settings: Settings, senders: Mapping[str, Sender]) -> Undelivered:
    by_state = await sql.report(f"SELECT state, COUNT(*), MIN(id) FROM {UNDELIVERED} GROUP BY state")
    counts = Counter({state: count for state, count, _ in by_state})
    first_unsent = min((first for state, _, first in by_state if state in UNSENT), default=0)
    oldest = await sql.report(
        "SELECT COALESCE(retried_at, created_at) FROM delivery WHERE id = ?", first_unsent
    )
    latest = in_sending_order(await newest_undelivered(MAX_LISTED_MESSAGES))
    standings = {
        whole[0].part_of or whole[0].uid: await summarize_parts(senders, whole)
        for whole in await parts_by_message(latest)
    }
    return Undelivered(
        queued=sum(counts[state] for state in UNSENT),
        failed=counts[DeliveryState.FAILED],
        uncertain=counts[DeliveryState.UNCERTAIN],
        oldest_queued_at=settings.iso(from_microseconds(oldest[0][0])) if oldest else None,
        latest=[
            UndeliveredMessage(
                delivery_id=delivery.uid,
                state=delivery.state,
                conversation=delivery.conversation,
                created_at=settings.iso(delivery.created_at),
                attempts=delivery.attempts,
                error=delivery.error,
                parts=parts,
                parts_in_words=parts.in_words() if parts else None,
            )
            for delivery, parts in ((one, standings.get(one.part_of or one.uid)) for one in latest)
        ],
    )


class AttachedAgent(Result):
    id: str
    name: str
    state: Literal["watching", "working", "between_watches", "silent"]
    chat_id: str | None = None


class Backlog(Result):
    undecided: int
    """Stored, and not yet decided."""
    deferred: int
    """Those of them that were put off by a temporary failure, or wait for one that was."""
    waiting: int
    """In a mailbox, for an agent to collect."""
    with_agents: int
    """Handed over, and not yet settled."""
    set_aside: int
    deferred_because: str | None = None
    """The failure of the one that is tried next."""
    oldest_undecided_at: str | None = None
    oldest_waiting_at: str | None = None


class Status(Result):
    ok: bool
    problem: str | None = None
    damage: str | None = None
    """What is wrong with the database, if that is the problem."""
    transport: str
    connected: bool
    started_at: str
    app_id: str
    bot_name: str | None = None
    owner: str | None = None
    owner_code: str | None = None
    """While there is no owner: whoever sends this to the bot becomes it."""
    nodes: list[NodeReport]
    agents: list[AttachedAgent]
    backlog: Backlog
    work: Workload
    undelivered: Undelivered
    schedules: int
    quota: Quota
    space: Space | None = None
    """Left out until a large home folder has been measured for the first time."""


async def status(services: Services, caller: Caller, arguments: Arguments) -> Status:
    """Show the connection, the attached agents, the backlog, the messages that have not gone out and the space used."""
    return await current_status(services, space=await services.disk_usage.read())


async def current_status(services: Services, *, space: Space | None = None) -> Status:
    identity = services.identity
    problem = problem_with_intake(services.database, services.server) or (
        None if identity.known.is_set() else identity.problem
    )
    quota = Quota.of(await services.usage.read())
    problem = problem or (SPENT if quota.spent else None)
    return Status(
        quota=quota,
        space=space,
        ok=problem is None,
        problem=problem,
        damage=services.database.backend.damage.cause,
        transport=services.settings.transport,
        connected=services.server.intake.connected,
        started_at=services.settings.iso(services.started_at),
        app_id=services.feishu.app_id,
        bot_name=identity.bot_name,
        owner=identity.owner,
        owner_code=identity.code,
        nodes=await node_reports(services.settings, services.database),
        agents=[
            await _agent(services.sessions, one)
            for one in await Watcher.all(using_db=services.database.read_connection)
        ],
        backlog=await _backlog(services.settings),
        work=await current_workload(services.settings),
        undelivered=await count_undelivered(services.settings, services.senders),
        schedules=await Schedule.all(using_db=services.database.read_connection)
        .filter(next_run_at__gte=EPOCH)
        .count(),
    )


async def _agent(sessions: Sessions, watcher: Watcher) -> AttachedAgent:
    state: Literal["watching", "working", "between_watches", "silent"] = "between_watches"
    if not watcher.listening_until:
        state = "silent"
    elif watcher.waiting:
        state = "watching"
    elif await sessions.leases.held_by(watcher.id):
        state = "working"
    return AttachedAgent(id=watcher.id, name=watcher.name, state=state, chat_id=watcher.chat_id)


async def _backlog(settings: Settings) -> Backlog:
    ((undecided, waiting, with_agents, set_aside, undecided_since, waiting_since),) = await sql.report(
        "SELECT (SELECT COUNT(*) FROM event WHERE outcome = 'pending'),"
        " (SELECT COUNT(*) FROM mail WHERE state = 'waiting'),"
        " (SELECT COUNT(*) FROM mail WHERE state IN ('leased', 'reserved')),"
        " (SELECT COUNT(*) FROM event WHERE outcome = 'failed'),"
        " (SELECT COALESCE(retried_at, received_at) FROM event WHERE outcome = 'pending' ORDER BY id LIMIT 1),"
        " (SELECT queued_at FROM mail WHERE state = 'waiting' ORDER BY id LIMIT 1)"
    )
    ((deferred, deferred_because),) = await sql.report(
        "SELECT (SELECT COUNT(*) FROM event WHERE due_at > 0),"
        " (SELECT detail FROM event WHERE due_at > 0 AND reason = 'deferred' ORDER BY due_at LIMIT 1)"
    )
    return Backlog(
        deferred=deferred,
        deferred_because=deferred_because,
        undecided=undecided,
        waiting=waiting,
        with_agents=with_agents,
        set_aside=set_aside,
        oldest_undecided_at=_iso(settings, undecided_since),
        oldest_waiting_at=_iso(settings, waiting_since),
    )


def _iso(settings: Settings, microseconds: int | None) -> str | None:
    return None if microseconds is None else settings.iso(from_microseconds(microseconds))
