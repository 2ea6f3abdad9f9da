"""Removes old rows and files, daily and on request.

Without `retention_days`, the daily pass takes only bookkeeping. No link is followed, and no folder that someone
named is touched.
"""

import asyncio
import json
import logging
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from pydantic import AwareDatetime, Field

from core.caller import Caller
from core.config.settings import Settings
from core.experts import Profile
from core.filesystem import bytes_of, walk
from core.home import Home, entries_of, numbered_in
from core.operation import Arguments, Result
from handlers.agents.checkouts import tidy_checkouts
from handlers.base.services import Services
from handlers.chat.stale_requests import expire_held_requests
from sessions.confinement.files import remove_folder
from sessions.hosted.checkout_record import RECORD_NAME
from storage.backends.contract import Query, Shrinking
from storage.db import sql
from storage.db.transaction import bind
from storage.pruner import dry_run, remove_rows
from storage.repositories.outbox import DELIVERY_PREFIX
from storage.retention_rules import BOOKKEEPING_KEPT, BOOKKEEPING_RULES, GIVEN_UP, RULES, Cutoffs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InUse:
    deliveries: Collection[str]
    job_runs: Collection[int]
    sessions: Collection[int]
    paths: Collection[str]
    """The workspaces that were named, and the files that wait to be sent."""


@dataclass(frozen=True)
class OldEntry:
    """A file or a folder, directly within one of our folders."""

    path: Path
    size: int


async def find_old_files(services: Services, read: Query, *, before: datetime) -> list[OldEntry]:
    """Lists the files that pruning would remove. `read` queries the database as it would be after pruning."""
    in_use = await _in_use(services, read, with_undelivered=False)
    return await asyncio.to_thread(list, old_entries(services.home, in_use, before=before.timestamp()))


async def remove_old_files(
    services: Services, *, before: datetime, bookkeeping_only: bool = False
) -> list[OldEntry]:
    in_use = await _in_use(services, sql.report, with_undelivered=bookkeeping_only)
    old = old_entries(services.home, in_use, before=before.timestamp(), bookkeeping_only=bookkeeping_only)
    return await asyncio.to_thread(remove_entries, old)


async def _in_use(services: Services, read: Query, *, with_undelivered: bool) -> InUse:
    unsent = await read("SELECT uid, content FROM delivery WHERE state IN ('queued', 'sending')")
    undelivered = (
        await read(f"SELECT uid FROM delivery WHERE state IN ({GIVEN_UP})") if with_undelivered else ()
    )
    paths = [
        *(expert.named_path for expert in services.settings.experts.values()),
        *(
            Profile.model_validate_json(one).named_path
            for (one,) in await read("SELECT DISTINCT profile FROM session")
        ),
        *(json.loads(content).get("path") for _, content in unsent),
    ]
    return InUse(
        deliveries={row[0] for row in (*unsent, *undelivered)},
        job_runs={run for (run,) in await read("SELECT id FROM job_run WHERE status = 'running'")},
        sessions={session for (session,) in await read("SELECT id FROM session")},
        paths={str(path) for path in paths if path},
    )


def old_entries(
    home: Home, in_use: InUse, *, before: float, bookkeeping_only: bool = False
) -> Iterator[OldEntry]:
    """Yields what can be removed. It is lazy, so each is checked just before its removal. `before` is a POSIX time."""
    needed = [home.folder(path).resolve() for path in in_use.paths]
    for path in (*_leftovers(home, in_use), *(() if bookkeeping_only else _unused_work(home, in_use))):
        real = path.resolve()
        if any(other.is_relative_to(real) or _is_workspace_around(real, other, home) for other in needed):
            continue
        try:
            if not path.is_symlink() and (size := _size_if_abandoned(path, before)) is not None:
                yield OldEntry(path, size)
        except OSError as error:
            log.warning("Cannot look into %s, so it stays: %s", path, error.strerror)


def remove_entries(entries: Iterable[OldEntry]) -> list[OldEntry]:
    """Removes the files and folders, and returns those that were removed. It blocks."""
    removed = []
    for entry in entries:
        path = entry.path
        try:
            remove_folder(path) if path.is_dir() else path.unlink(missing_ok=True)
            if path.exists():
                log.warning("Cannot remove all of %s, which has expired", path)
            else:
                removed.append(entry)
        except OSError as error:
            log.warning("Cannot remove %s, which has expired: %s", path, error.strerror)
    return removed


def _is_workspace_around(path: Path, workspace: Path, home: Home) -> bool:
    """Whether `path` is in the workspace. One that holds the whole home folder, such as `~`, does not count."""
    return path.is_relative_to(workspace) and not home.path.resolve().is_relative_to(workspace)


def _leftovers(home: Home, in_use: InUse) -> Iterator[Path]:
    """Yields spooled files that will not be sent, and scripts' scratch folders that a crash left behind."""
    for path in entries_of(home.spool):
        if path.name.startswith(DELIVERY_PREFIX) and path.name not in in_use.deliveries:
            yield path
    yield from (path for run, path in numbered_in(home.jobs) if run not in in_use.job_runs)


def _unused_work(home: Home, in_use: InUse) -> Iterator[Path]:
    """Yields the downloaded files that people sent, and the folders of pruned sessions without a checkout."""
    yield from entries_of(home.downloads)
    # A folder with a higher number is of another database, such as before a change of LARKWATCH_DATABASE_URL.
    newest = max(in_use.sessions, default=0)
    for session, path in (*numbered_in(home.sessions), *numbered_in(home.workspaces)):
        is_checkout = os.access(home.sessions / str(session) / RECORD_NAME, os.F_OK)
        if session < newest and session not in in_use.sessions and not is_checkout:
            yield path


def _size_if_abandoned(path: Path, before: float) -> int | None:
    """Returns the size of a file or a folder, or None if it must be kept.

    It is kept if anything in it has changed since `before`, or if it holds a Git repository, which may have work
    that exists nowhere else.
    """
    size = 0
    for name, facts in walk(path):
        if name == ".git" or facts.st_mtime >= before:
            return None
        size += bytes_of(facts)
    return size


RETENTION = "retention"
FIRST_PRUNE_DELAY = timedelta(minutes=10)
"""The wait before the first pruning, since the server is busy catching up just after it starts."""
PRUNE_INTERVAL = timedelta(days=1)


async def prune_rows_daily(services: Services) -> None:
    await services.database.on_one_node(RETENTION, partial(_daily, services, _prune_rows))


async def prune_files_daily(services: Services) -> None:
    """Removes old files once a day. It runs on every node, since each has a home folder of its own."""
    await _daily(services, _prune_files)


def retention_age(settings: Settings) -> timedelta:
    days = settings.retention_days
    return timedelta(days=days) if days else BOOKKEEPING_KEPT


async def _prune_rows(services: Services) -> None:
    await services.database.write(bind(expire_held_requests, services.clock, services.sessions))
    rules = RULES if services.settings.retention_days else BOOKKEEPING_RULES
    horizons = Cutoffs.at(services.clock.now(), retention_age(services.settings))
    if pruned := await remove_rows(services.database, rules, horizons):
        log.info("Pruned old rows: %s", ", ".join(f"{table} {count}" for table, count in pruned.items()))


async def _prune_files(services: Services) -> None:
    await tidy_checkouts(services)
    before = services.clock.now() - retention_age(services.settings)
    bookkeeping_only = not services.settings.retention_days
    if removed := await remove_old_files(services, before=before, bookkeeping_only=bookkeeping_only):
        log.info("Pruned %d old files and folders", len(removed))


async def _daily(services: Services, work: Callable[[Services], Awaitable[None]]) -> None:
    due = services.clock.now() + FIRST_PRUNE_DELAY

    async def step() -> datetime:
        nonlocal due
        if services.clock.now() >= due:
            # Set first: a pass that fails waits for the next, since each one reads every table.
            due = services.clock.now() + PRUNE_INTERVAL
            if services.settings.retention_days != 0:
                await work(services)
        return due

    await services.database.run_worker(RETENTION, step)


BOOKKEEPING = "bookkeeping"
KINDS = {  # By what the rules count, or by folder.
    "event_content": "events",
    "delivery": "outgoing_messages",
    "turn": "turns",
    "log_entry": "transcript_lines",
    "task": "tasks",
    "session": "sessions",
    "run": "schedule_runs",
    "job_run": "job_runs",
    **dict.fromkeys(("schedule", "hook", "job", "monitor"), "ended_automations"),
    **dict.fromkeys(("card", "proposal"), "cards"),
    "alert": "alerts",
    "notice": "notices",
    "workspaces/": "workspaces",
    "sessions/": "session_folders",
    "downloads/": "downloads",
    "outbox/": "unsent_files",
}
PART_OF = {
    "mail": "events",
    "memory": "sessions",
    "permission_grant": "sessions",
    "approval": "turns",
    "turn_diff": "turns",
    "question": "turns",
    "review": "alerts",
}
"""Tables whose rows add to the size of another kind, and not to its count."""


class PruneArguments(Arguments):
    older_than_days: int | None = Field(None, ge=1, le=36_500)
    """By default `retention_days`, or else 30."""
    remove: bool = False
    """Without it, this only lists."""
    as_of: AwareDatetime | None = None
    """A listing's `as_of`, so that nothing goes which has grown old since."""


class PrunedKind(Result):
    kind: str
    count: int
    bytes: int
    """For records, without their share of the indexes."""


class Pruned(Result):
    removed: bool
    older_than_days: int
    as_of: str
    kinds: list[PrunedKind]
    bytes: int
    paths: list[str]
    """The files and folders among them."""
    database_shrinks: Shrinking | None = None
    """Set if records were removed. Until it shrinks, the database uses their space again."""


async def prune(services: Services, caller: Caller, arguments: PruneArguments) -> Pruned:
    """List, or remove, the settled records and this node's unused files that are older than some days."""
    database, now = services.database, services.clock.now().replace(microsecond=0)
    age = (
        timedelta(days=arguments.older_than_days)
        if arguments.older_than_days
        else retention_age(services.settings)
    )
    as_of = min(max(arguments.as_of or now, now - timedelta(days=36_500)), now)
    horizons, shrinks = Cutoffs.at(as_of, age), None
    async with dry_run(database, RULES, horizons) as run:
        rows, files = +run.rows, await find_old_files(services, run.read, before=horizons.old)
    if arguments.remove:
        try:
            # Files are removed before the rows as well as after, since no row can be removed on a full disk.
            files = await remove_old_files(services, before=horizons.old)
            rows = await remove_rows(database, RULES, horizons)
            files += await remove_old_files(services, before=horizons.old)
            shrinks = await database.backend.shrink() if rows else None
        finally:
            services.disk_usage.forget()
        log.info("Pruned on request: %d rows, %d files and folders", rows.total(), len(files))
    kinds = _by_kind(rows, run.bytes, files)
    return Pruned(
        removed=arguments.remove,
        older_than_days=age.days,
        as_of=services.settings.iso(as_of),
        kinds=kinds,
        bytes=sum(kind.bytes for kind in kinds),
        paths=sorted(str(entry.path) for entry in files),
        database_shrinks=shrinks,
    )


def _by_kind(rows: Counter[str], row_bytes: Counter[str], files: Sequence[OldEntry]) -> list[PrunedKind]:
    found = [
        *((name, count, row_bytes[name]) for name, count in rows.items()),
        *((f"{entry.path.parent.name}/", 1, entry.size) for entry in files),
    ]
    counts, sizes = Counter[str](), Counter[str]()
    present = {KINDS.get(name) for name, _, _ in found}
    for name, count, size in found:
        if name in PART_OF and PART_OF[name] in present:
            sizes[PART_OF[name]] += size
        else:
            counts[KINDS.get(name, BOOKKEEPING)] += count
            sizes[KINDS.get(name, BOOKKEEPING)] += size
    in_order = dict.fromkeys([*KINDS.values(), BOOKKEEPING])
    return [PrunedKind(kind=kind, count=counts[kind], bytes=sizes[kind]) for kind in in_order if counts[kind]]
