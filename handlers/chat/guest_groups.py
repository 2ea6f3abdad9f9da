"""Groups whose members may all chat in private, and the checks that keep up with who is in them.

Feishu has no call that tells an app whether someone is in a group, so we list the members, at a call for each 100.
What that gives each person is stored in `Person.group_experts`, which every check of access reads.
"""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from core.language import LocalizedText
from feishu.error_codes import CHAT_OUT_OF_REACH, is_temporary
from feishu.errors import FeishuError, MissingScope
from handlers.access.people import is_blocked, may_chat
from handlers.base.audit import ChangedBy, record_change
from handlers.base.deferral import fetch_with_timeout, should_retry_optional_fetch
from handlers.base.directory import find_person
from handlers.base.listings import Listing
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from sessions.updates import AccessChanged
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Access, Event, GuestGroup, Outcome, Person
from storage.reasons import Reason
from storage.repositories.inbox import Decision

log = logging.getLogger(__name__)

# Signal topic: a guest group was added. Wakes `list_regularly`.
GUEST_GROUPS = "guest groups"
MEMBERS_PER_CALL = 100
LISTING_SECONDS = 15
"""And one more for each call."""
# How old a list may be, for each call that it takes to make.
FRESH_FOR_A_MESSAGE = timedelta(minutes=1)
FRESH_FOR_A_SCHEDULE = timedelta(minutes=10)
FRESH_WHEN_IDLE = timedelta(hours=6)
TRUSTED_FOR = timedelta(hours=1)
"""While Feishu fails, a member's message goes by a list up to this old. After that it waits."""
RETRY_AFTER = timedelta(minutes=10)

NOT_LISTED = LocalizedText(en="A group's members are no longer let in", zh="有一个群的成员已无法使用机器人")
BECAUSE = LocalizedText(
    en="Feishu refuses to list the members of {group}, so being in it lets nobody in until it does. {problem}",
    zh="飞书拒绝提供群 {group} 的成员名单，恢复之前，群成员身份不再带来授权。{problem}",
)


async def add_guest_group(
    tx: Transaction, services: Services, chat_id: str, name: str, experts: Sequence[str], members: Listing
) -> None:
    """Lets in a group's members, or changes their experts. `members` may be empty, as they are listed soon."""
    group, _ = await tx.update_or_create(GuestGroup, {"name": name, "experts": tuple(experts)}, id=chat_id)
    if members.listed_at and not (group.listed_at and group.listed_at > members.listed_at):
        group.members, group.listed_at, group.problem = tuple(members.names), members.listed_at, None
        await tx.save(group)
    await _share_out_experts(tx, services, members.names)
    tx.signal(GUEST_GROUPS)


async def remove_guest_group(tx: Transaction, services: Services, chat_id: str, by: ChangedBy) -> bool:
    """Tells whether it was one."""
    if was_one := await tx.delete(GuestGroup.filter(id=chat_id)) > 0:
        await record_change(tx, services.clock, by, "access", "revoked", chat_id)
        await _share_out_experts(tx, services, {})
    return was_one


async def rename_guest_group(tx: Transaction, chat_id: str, name: str) -> None:
    await tx.update(GuestGroup.filter(id=chat_id), name=name)


async def check_senders_groups(services: Services, event: Event, sender: str) -> None:
    """Brings up to date the lists that decide on a private message. Raises `FeishuError` if it should wait for them."""
    if not (groups := await _guest_groups()):
        return
    settings, now, person = services.settings, services.clock.now(), await find_person(sender)
    if is_blocked(settings, person):
        return
    is_in = may_chat(settings, sender, person)
    is_new = not is_in and (not person or person.access == Access.NONE)
    due = [
        group
        for group in groups
        if (sender in group.members or not is_in) and (is_new or _is_older(group, FRESH_FOR_A_MESSAGE, now))
    ]
    errors = [one for one in await asyncio.gather(*(_refresh(services, group) for group in due)) if one]
    if not errors or may_chat(settings, sender, None) or (person and person.access == Access.ALLOWED):
        return
    theirs = [group.listed_at for group in await _guest_groups() if sender in group.members]
    if any(listed_at and abs(now - listed_at) < TRUSTED_FOR for listed_at in theirs):
        return
    # A stranger's message is kept, so it is still answered if a later list has them.
    if theirs or should_retry_optional_fetch(event, errors[0]):
        raise errors[0]


async def check_creators_groups(services: Services, open_id: str | None) -> None:
    """Brings up to date the lists that a person's schedule rests on. While Feishu fails, the last list counts."""
    if open_id and open_id != services.identity.owner:
        for group in await _guest_groups():
            if open_id in group.members and _is_older(group, FRESH_FOR_A_SCHEDULE, services.clock.now()):
                await _refresh(services, group)


async def on_members_changed(services: Services, event: Event) -> Decision:
    """Lists the members again, since events of joining and leaving can come late or out of order."""
    group = await GuestGroup.get_or_none(id=event.chat_id)
    is_covered = group and group.listed_at and event.received_at < group.listed_at <= services.clock.now()
    if group and not is_covered and (error := await _refresh(services, group)):
        raise error
    return Decision(Outcome.HANDLED, Reason.GROUP_NOTED)


async def list_regularly(services: Services) -> None:
    """Notices those who left without an event and do not write, whose hooks and jobs would otherwise go on."""

    async def step() -> datetime | None:
        clock, next_times = services.clock, []
        for group in await _guest_groups():
            if group.listed_at and not _is_older(group, FRESH_WHEN_IDLE, clock.now()):
                next_times.append(group.listed_at + FRESH_WHEN_IDLE * _calls_for(group))
            else:
                has_failed = await _refresh(services, group)
                next_times.append(clock.now() + (RETRY_AFTER if has_failed else FRESH_WHEN_IDLE))
        return min(next_times, default=None)

    await services.identity.known.wait()
    await services.database.on_one_node(
        GUEST_GROUPS, lambda: services.database.run_worker(GUEST_GROUPS, step)
    )


async def _guest_groups() -> list[GuestGroup]:
    return await sql.models(GuestGroup, "SELECT * FROM guest_group ORDER BY id")


def _calls_for(group: GuestGroup) -> int:
    return 1 + len(group.members) // MEMBERS_PER_CALL


def _is_older(group: GuestGroup, age: timedelta, now: datetime) -> bool:
    # A time in the future was recorded before the clock was set back.
    return not group.listed_at or not timedelta() <= now - group.listed_at < age * _calls_for(group)


async def _refresh(services: Services, group: GuestGroup) -> FeishuError | None:
    """Lists a group's members and stores them. Returns a temporary failure, which changes nothing.

    Losing access stops work and pauses schedules for good, so only a refusal of this very list empties it.
    """
    asked_at, seconds = services.clock.now(), LISTING_SECONDS + _calls_for(group)
    try:
        names = await fetch_with_timeout(services.clock, seconds, services.feishu.chat_members(group.id))
        found = Listing(names=names, listed_at=asked_at)
    except FeishuError as error:
        log.info("Could not list the members of %s: %s", group.id, error)
        if not (isinstance(error, MissingScope) or error.code in CHAT_OUT_OF_REACH):
            return error if is_temporary(error) else FeishuError(str(error), code=error.code, retryable=True)
        found = Listing(listed_at=asked_at, problem=str(error))
    await services.database.write(bind(_store, services, group.id, found, asked_at))
    return None


async def _store(
    tx: Transaction, services: Services, chat_id: str, found: Listing, asked_at: datetime
) -> None:
    group = await GuestGroup.get_or_none(id=chat_id)
    if not group or (group.listed_at and asked_at < group.listed_at <= services.clock.now()):
        return  # A list that was asked for later has overtaken this one.
    if found.problem and not group.problem:
        detail = BECAUSE.format(group=group.name, problem=found.problem)
        await notify_owner(tx, services, f"guest group {chat_id}", NOT_LISTED, detail)
    has_changed = set(group.members) != found.names.keys()
    group.members, group.listed_at, group.problem = tuple(found.names), asked_at, found.problem
    await tx.save(group)
    if has_changed:
        await _share_out_experts(tx, services, found.names)


async def _share_out_experts(tx: Transaction, services: Services, names: Mapping[str, str]) -> None:
    """Gives everyone the experts of the groups that they are in now, which starts or ends their access."""
    wanted: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for group in await _guest_groups():
        for member in group.members:
            wanted[member] |= dict.fromkeys(group.experts)
    held = await sql.models(Person, "SELECT * FROM person WHERE group_experts IS NOT NULL")
    had = {person.open_id: person.group_experts for person in held}
    changed = [who for who in had.keys() | wanted.keys() if had.get(who, ()) != tuple(wanted[who])]
    for who in changed:
        await tx.change(
            "INSERT INTO person (open_id, name, access, refused_in_group, group_experts) VALUES (?, ?, ?, FALSE, ?)"
            " ON CONFLICT (open_id) DO UPDATE SET group_experts = excluded.group_experts,"
            " name = COALESCE(person.name, excluded.name)",
            *(
                who,
                names.get(who) or None,
                Access.NONE,
                json.dumps(list(wanted[who])) if wanted[who] else None,
            ),
        )
    if changed:
        await services.sessions.announce(tx, AccessChanged(services.settings))
