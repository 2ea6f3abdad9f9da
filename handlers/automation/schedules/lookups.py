"""Looks up the conversations, the session and the job that a tool's arguments name."""

from collections.abc import Iterator
from contextlib import contextmanager

from core.caller import Caller, Role
from core.errors import Forbidden, Refusal
from core.language import LocalizedText, joined, quoted
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights
from handlers.access.destinations import Destination, resolve_destination
from handlers.access.targets import origin_of
from handlers.access.topics import refuse_if_under_review
from handlers.agents.session_operations import find_session
from handlers.automation.job_binding import find_bindable_job
from handlers.automation.schedules.draft import ResolvedIds, blame_argument
from handlers.automation.schedules.settings import (
    NOTICES,
    ORIGIN,
    ReportTarget,
    SchedulePlan,
    ScheduleSettings,
)
from handlers.base.names import NameRefusal, resolve_name
from handlers.base.services import Services
from handlers.delivery.connection_sender import connection_address, find_connection_name
from sessions.hub import Sessions
from storage.models import Schedule, Session

OR_A_CONNECTION = LocalizedText(
    en=" Or name one of the connections ({names}).", zh="也可以填写连接名（{names}）。"
)
NOT_YOUR_SESSION = "`session` must be your own, so leave it out: a schedule cannot borrow another's rights."
CANNOT_POST = LocalizedText(
    en="The bot cannot post to {name}: give the id of a chat (oc_…), a person (ou_…) or a message (om_…)"
    " that it can see, outside any topic that is under review.",
    zh="机器人无法发到{name}。请填写它能看到的群（oc_…）、用户（ou_…）或消息（om_…）的 ID，且不能在审核中的话题里。",
)
NO_ORIGIN = LocalizedText(en="Choose where it belongs.", zh="请选择它所在的会话。")


async def resolve_ids(
    services: Services, caller: Caller, given: ScheduleSettings, old: Schedule | None = None
) -> ResolvedIds:
    is_new = old is None
    follows_origin = (given.session or "").strip().lower() == ORIGIN
    session = (
        await _session(services.sessions, caller, given.session)
        if given.session and not follows_origin
        else None
    )
    origin = None
    if given.reply_to or given.chat_id or (is_new and not session):
        with _blame_destination("chat_id", given.reply_to or given.chat_id):
            origin = await origin_of(services, caller, reply_to=given.reply_to, chat_id=given.chat_id)
    elif is_new and session:
        with _blame_destination("session", given.session):
            await refuse_if_under_review(caller, session.address)
        origin = Destination(session.address, (session.starter,) if session.starter else ())
    targets, known = [], stored_targets(old)
    for name in given.deliver_to or ():
        with _blame_destination("deliver_to", name):
            targets.append(known.get(name) or await _target(services, caller, name))
    job_id = given.automation_job_id
    return ResolvedIds(
        job=await find_bindable_job(await Actor.calling(services.sessions, services.identity, caller), job_id)
        if job_id
        else None,
        origin=origin.address if origin else None,
        created_for=origin.person if origin else None,
        targets=None if given.deliver_to is None else tuple(dict.fromkeys(targets)),
        session_id=session.id if session else None,
        follows_origin=follows_origin,
    )


def stored_targets(schedule: Schedule | None) -> dict[str, ReportTarget]:
    """A schedule's targets, by name. An edit that keeps one does not look it up again, which might now fail."""
    return {
        target.name: target for target in (SchedulePlan.of(schedule) if schedule else SchedulePlan()).targets
    }


@contextmanager
def _blame_destination(argument: str, name: str | None) -> Iterator[None]:
    """Adds wording for people, and the argument at fault, to a lookup's refusal, which is worded for agents."""
    try:
        yield
    except NameRefusal:
        raise
    except Refusal as refusal:
        refusal.shown_as(CANNOT_POST.format(name=quoted(name)) if name else NO_ORIGIN, argument=argument)
        raise


async def _session(sessions: Sessions, caller: Caller, name: str) -> Session:
    scope = caller.scope
    if caller.limits and not scope:
        raise NeedsOwnerRights(NOT_YOUR_SESSION)
    try:
        with blame_argument("session"):
            session = await find_session(sessions, name)
    except Refusal:
        if scope:  # Refuse as for another's session, or the caller could find out which chats exist.
            raise Forbidden(NOT_YOUR_SESSION) from None
        raise
    if scope and session.id != scope.session_id:
        raise Forbidden(NOT_YOUR_SESSION)
    return session


async def _target(services: Services, caller: Caller, name: str) -> ReportTarget:
    if name.lower() in (ORIGIN, NOTICES):
        return ReportTarget(name=name.lower())
    if connection := find_connection_name(services.settings, name):
        return ReportTarget(name=connection, address=connection_address(connection))
    if caller.role == Role.OPERATOR and not name.startswith(("oc_", "ou_", "om_")):
        name = await _id_of(services, name)
    if not name.startswith(("oc_", "ou_", "om_")):
        known = (
            "" if caller.limits else f" ({', '.join(services.settings.connections) or 'none is configured'})"
        )
        raise Refusal(
            "`deliver_to` takes `origin`, `notices`, ids (oc_…, ou_…, om_…) and the owner's Slack or Discord"
            f" connections{known}, not {name[:60]!r}."
        )
    address = (await resolve_destination(services, caller, name, argument="deliver_to")).address
    await refuse_if_under_review(caller, address)
    return ReportTarget(name=name, address=address)


async def _id_of(services: Services, name: str) -> str:
    try:
        return await resolve_name(services, name, "any", argument="deliver_to")
    except NameRefusal as refusal:
        if not (connections := services.settings.connections):
            raise
        words = [refusal.phrase, OR_A_CONNECTION.format(names=", ".join(connections))]
        raise NameRefusal(joined(words, ""), argument="deliver_to") from None
