"""The audit log: who changed what."""

from typing import Any

from core.caller import Caller
from core.operation import Result
from handlers.admin.activity.notices import MAX_NAMED_IDS, NAMED_ID
from handlers.base.audit import Kind
from handlers.base.directory import names_of
from handlers.base.names import known_names
from handlers.base.paging import PAGE_SIZE, Paged, page_of
from handlers.base.services import Services
from storage.models import AuditEntry


class ChangeFilter(Paged):
    kind: Kind | None = None


class ChangeRecord(Result):
    change_id: str
    at: str
    via: str
    person: str | None
    """Who made it, or on whose words an agent did. None for whoever holds the operator's token."""
    agent: str | None
    kind: str
    action: str
    subject: str
    before: dict[str, Any]
    after: dict[str, Any]


class ChangeList(Result):
    changes: list[ChangeRecord]
    names: dict[str, str]
    """Of the chats and people whose ids they hold."""
    owner: str | None
    next_cursor: str | None


async def change_list(services: Services, caller: Caller, arguments: ChangeFilter) -> ChangeList:
    """List who changed what, the newest first."""
    entries = AuditEntry.filter(id__lt=arguments.before).using_db(services.database.read_connection)
    entries = entries.filter(kind=arguments.kind) if arguments.kind else entries
    page, next_cursor = page_of(await entries.order_by("-id").limit(PAGE_SIZE + 1), lambda entry: entry.id)
    mentioned = NAMED_ID.findall(" ".join(f"{one.subject} {one.before} {one.after}" for one in page))
    ids = dict.fromkeys([*(entry.person for entry in page), *mentioned])
    listed = {one.id: one.name for one in await known_names("any") if one.id in ids}
    return ChangeList(
        changes=[
            ChangeRecord(
                change_id=str(entry.id),
                at=services.settings.iso(entry.at),
                via=entry.via,
                person=entry.person,
                agent=entry.agent,
                kind=entry.kind,
                action=entry.action,
                subject=entry.subject,
                before=entry.before,
                after=entry.after,
            )
            for entry in page
        ],
        names=listed | await names_of(list(ids)[:MAX_NAMED_IDS]),
        owner=services.identity.owner,
        next_cursor=next_cursor,
    )
