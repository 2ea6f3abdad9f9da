"""The worker that checks gates, outside the router. One fetch of a query serves all the runs that wait for it.

Each result is stored with a new fire event, so the run continues in `handlers.automation.schedules.fires.on_fire`.
"""

import hashlib
import logging
from dataclasses import replace
from datetime import datetime
from functools import partial

from core.clock import Clock
from core.config.queries import Query
from core.home import Home
from core.secret_store import SecretStore
from handlers.automation.gates.client import CheckFailed, QueryClient
from handlers.automation.gates.sources import CHECK_SECONDS, fetch_items
from handlers.automation.gates.verdict import QueryResult
from handlers.base.services import Services
from scheduler.fires import Fire, fire_event
from storage.db.database import Database
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction, bind
from storage.fields import EPOCH
from storage.models import GateState, Run, Schedule
from storage.repositories import facts
from storage.repositories.inbox import Inbox

log = logging.getLogger(__name__)

MAX_CONCURRENT_QUERIES = 64
CLAIM_SECONDS = CHECK_SECONDS + 60
# Signalled when a run needs a check. The work continues in `check_gates`, below.
GATES = "gates"


async def check_gates(services: Services) -> None:
    lanes = Lanes(services.database, GATES, width=MAX_CONCURRENT_QUERIES)

    async def start_checks() -> datetime | None:
        waiting = GateState.filter(check_at__gte=EPOCH).order_by("check_at")
        for name, check_at in await waiting.values_list("query", "check_at"):
            if check_at > services.clock.now():
                return check_at  # type: ignore[no-any-return]
            if name not in lanes.busy and not lanes.full:
                lanes.start(name, partial(_check, services, name))
        return None

    try:
        await services.database.run_worker(GATES, start_checks)
    finally:
        await lanes.close()


async def release_claims(tx: Transaction, services: Services, node: str) -> None:
    """Makes the checks that `node` had claimed due again. A check only reads, so it is safe to repeat."""
    held = GateState.filter(check_at__gte=EPOCH, holder=node)
    await tx.update(held, check_at=services.clock.now(), holder=None)
    tx.signal(GATES)


async def _check(services: Services, name: str) -> None:
    if not (claimed := await services.database.write(bind(_claim, services.clock, services.database, name))):
        return
    if query := services.settings.queries.get(name):
        finding = await _read(services.home, services.clock, services.database, query)
    else:
        finding = QueryResult(digest="", error=f"The query {name} is no longer in the settings.")
    await services.database.write(
        bind(_store_result, services.inbox, claimed, finding.model_dump(mode="json"))
    )


async def _claim(tx: Transaction, clock: Clock, database: Database, name: str) -> list[GateState]:
    claimed = []
    for state in await GateState.filter(query=name, check_at__gte=EPOCH, check_at__lte=clock.now()):
        unclaimed = GateState.filter(schedule_id=state.schedule_id, epoch=state.epoch)
        state.epoch += 1
        expiry = clock.after(CLAIM_SECONDS)
        if await tx.update(unclaimed, holder=database.node, epoch=state.epoch, check_at=expiry):
            claimed.append(state)
    return claimed


async def _read(home: Home, clock: Clock, database: Database, query: Query) -> QueryResult:
    key = _limit_key(query)
    limit = await facts.get(key, str)
    not_before = datetime.fromisoformat(limit) if limit else None
    reader = QueryClient(query, SecretStore(home), clock, not_before)
    try:
        finding = QueryResult(digest=query.digest, items=await fetch_items(reader))
    except CheckFailed as failure:
        finding = QueryResult(digest=query.digest, error=str(failure))
    except Exception as error:  # If it were raised, the check would be retried at once, without end.
        log.exception("A check of %s failed", query.host)
        finding = QueryResult(
            digest=query.digest, error=f"larkwatch met a {type(error).__name__}: see its log."
        )
    if reader.not_before and reader.not_before != not_before:
        until = reader.not_before.isoformat()
        await database.write(lambda tx: facts.set(tx, key, until))
    return finding


async def _store_result(
    tx: Transaction, inbox: Inbox, claimed: list[GateState], finding: dict[str, object]
) -> None:
    for state in claimed:
        still_ours = GateState.filter(schedule_id=state.schedule_id, epoch=state.epoch)
        if not await tx.update(still_ours, finding=finding, check_at=None, holder=None):
            continue
        if run := await Run.get_or_none(id=state.run_id, is_open=True):
            fire = Fire(schedule_id=state.schedule_id, due_at=run.due_at, run_id=run.id)
            event = fire_event(await Schedule.get(id=state.schedule_id), fire)
            await inbox.add(tx, [replace(event, key=f"{event.key}:check:{state.epoch}")])


def _limit_key(query: Query) -> str:
    """The key under which a rate limit is stored. Queries that use the same account share it."""
    token = query.token.get_secret_value() if query.token else query.token_env
    return f"rate limit {hashlib.sha256(f'{query.host} {token}'.encode()).hexdigest()[:16]}"
