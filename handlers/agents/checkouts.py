"""The checkouts on this node: lists them, and removes those that hold no work."""

import asyncio
import json
import logging
import os
from collections.abc import Collection
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import Field

from core.caller import Caller
from core.experts import Profile, repository_in
from core.home import Home, numbered_in
from core.operation import Arguments, Result
from handlers.base.services import Services
from sessions.confinement.checks import with_settings
from sessions.confinement.policy import Confinement
from sessions.hosted.checkout import CHECKOUT_MADE, Checkout, lock_on
from sessions.hosted.checkout_record import CheckoutRecord
from sessions.hosted.checkout_work import Work
from sessions.hosted.workspaces import Folders
from storage.db import sql
from storage.models import UNDER_WAY, Session, Turn

log = logging.getLogger(__name__)

IDLE_DAYS = 7
MAX_SPARED = 50
"""Only the checkouts used last get those days. Each alert or run may make one, which would fill the disk."""
SURPLUS_INTERVAL = timedelta(hours=1)


class CheckoutSummary(Result):
    session_id: str
    branch: str
    kind: Literal["worktree", "clone"]
    workspace: str
    repository: str
    holds: Work | Literal["nothing"]
    """The first kind of work found in it that the repository lacks."""


class CheckoutList(Result):
    checkouts: list[CheckoutSummary]


class TidyArguments(Arguments):
    idle_days: int = Field(default=0, ge=0, le=36_500)
    """Spare those whose conversation has had a turn within this many days."""


class Tidied(Result):
    removed: list[str]
    kept: int
    """How many hold work or are in use."""


async def checkout_list(services: Services, caller: Caller, arguments: Arguments) -> CheckoutList:
    """List the checkouts of conversations and tasks on this node, with the work that each holds."""
    return CheckoutList(
        checkouts=[
            CheckoutSummary(
                session_id=str(session_id),
                branch=record.branch,
                kind="clone" if record.is_clone else "worktree",
                workspace=str((checkout := _checkout(services, session_id, record)).folders.workspace),
                repository=str(record.repository),
                holds=await checkout.work(record) or "nothing",
            )
            for session_id, record in await asyncio.to_thread(_records, services.home)
        ]
    )


async def checkout_tidy(services: Services, caller: Caller, arguments: TidyArguments) -> Tidied:
    """Remove this node's checkouts that hold no work and whose agent is asleep. The next turn makes one anew."""
    return await tidy_checkouts(services, idle_days=arguments.idle_days)


async def tidy_surplus(services: Services) -> None:
    due = services.clock.now() + SURPLUS_INTERVAL

    async def step() -> datetime | None:
        nonlocal due
        numbers = {number for number, _ in await asyncio.to_thread(_records, services.home)}
        if len(numbers) <= MAX_SPARED or services.settings.retention_days == 0:
            return None
        if services.clock.now() < due:
            return due
        due = services.clock.now() + SURPLUS_INTERVAL
        used = await sql.report("SELECT session_id FROM turn GROUP BY session_id ORDER BY MAX(id) DESC")
        latest = [number for (number,) in used if number in numbers][:MAX_SPARED]
        await tidy_checkouts(services, idle_days=0, sparing=latest)
        return None

    await services.database.run_worker(CHECKOUT_MADE, step)


async def tidy_checkouts(
    services: Services, *, idle_days: int = IDLE_DAYS, sparing: Collection[int] = ()
) -> Tidied:
    if not (records := await asyncio.to_thread(_records, services.home)):
        return Tidied(removed=[], kept=0)
    since, named = services.clock.now() - timedelta(days=idle_days), await _named_elsewhere(services.home)
    removed = []
    for session_id, record in records:
        checkout = _checkout(services, session_id, record)
        workspace = checkout.folders.workspace
        real = await asyncio.to_thread(workspace.resolve)
        if session_id in sparing or any(path.is_relative_to(real) for path in named):
            continue
        async with lock_on(workspace):
            if await _is_idle(session_id, since) and not await checkout.tidy():
                removed.append(str(workspace))
    if removed:
        services.disk_usage.forget()
        log.info("Removed %d checkouts that held no work", len(removed))
    return Tidied(removed=removed, kept=len(records) - len(removed))


def _records(home: Home) -> list[tuple[int, CheckoutRecord]]:
    found = ((number, CheckoutRecord.read(own)) for number, own in sorted(numbered_in(home.sessions)))
    return [(number, record) for number, record in found if record]


def _checkout(services: Services, session_id: int, record: CheckoutRecord) -> Checkout:
    """It needs no row, since the session may have been pruned."""
    folders = Folders.numbered(services.home, session_id)
    confinement = Confinement(record.isolation, folders.home, folders.own / "private", folders.workspace)
    return Checkout(services.database, folders, with_settings(confinement, services.settings))


async def _is_idle(session_id: int, since: datetime) -> bool:
    turns = Turn.filter(session_id=session_id)
    return not (
        await turns.filter(state__in=UNDER_WAY).exists()
        or await Session.exists(id=session_id, awake_on__isnull=False)
        or await turns.filter(finished_at__gt=since).exists()
    )


async def _named_elsewhere(home: Home) -> list[Path]:
    """The folders in which a job, a schedule or another session may work."""
    profiles = await sql.report("SELECT DISTINCT profile FROM session")
    creators = await sql.report("SELECT DISTINCT creator FROM job")
    plans = await sql.report("SELECT plan FROM schedule WHERE deleted_at IS NULL")
    asked = [(json.loads(plan).get("task") or {}).get("workspace") for (plan,) in plans]
    named = [
        *(repository_in(workspace) or workspace for workspace in asked),
        *(Profile.model_validate_json(profile).named_path for (profile,) in profiles),
        *((json.loads(creator).get("bounds") or {}).get("workspace") for (creator,) in creators),
    ]
    return await asyncio.to_thread(lambda: [Path(os.path.realpath(home.folder(one))) for one in named if one])
