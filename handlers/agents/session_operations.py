"""The operator's operations to list, show and stop sessions."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field
from tortoise.expressions import Q

from core.caller import Caller
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH
from core.home import Home
from core.language import LocalizedText
from core.operation import Arguments, Result
from handlers.access.isolation import isolation_for
from handlers.base.directory import names_of, subjects_of
from handlers.base.names import MAX_LISTED, chats_named
from handlers.base.node_info import home_of
from handlers.base.paging import Paged, page_of
from handlers.base.services import Services
from sessions.hosted.checkout_record import CheckoutRecord, branch_of
from sessions.hosted.memory import memory_of
from sessions.hosted.permissions import current_profile
from sessions.hosted.placement import NodeRequirements
from sessions.hosted.workspaces import Folders
from sessions.hub import Sessions
from sessions.runtimes.terminal import terminal_command
from storage.db import sql
from storage.db.database import Database
from storage.models import LogEntry, Node, Session, Task, Turn, TurnState

NO_SESSION = LocalizedText(
    en="There is no session {name}: `larkwatch session list` shows those that there are.",
    zh="没有会话 {name}，可用 `larkwatch session list` 查看现有的会话。",
)
ON_ANOTHER_NODE = LocalizedText(
    en="The session {name} is on the node {node}: name that, or no node.",
    zh="会话 {name} 在节点 {node} 上，请改用这个节点名，或不写节点。",
)
SEVERAL_SESSIONS = LocalizedText(
    en="Several chats or topics go by the name {name}: give an id from `larkwatch session list`. {matches}",
    zh="有多个会话或话题叫 {name}，请改用 `larkwatch session list` 列出的 ID。{matches}",
)


async def find_session(sessions: Sessions, name: str) -> Session:
    """Finds a session by id, conversation, task id or chat name. A node may come first, as in `build-1/42`."""
    name = name.strip()
    first, _, rest = name.partition("/")
    if rest and (node := await Node.filter(Q(name=first) | Q(id=first)).first()):
        session = await find_session(sessions, rest)
        if (its_node := await node_of(session)) not in (None, node.name):
            raise Refusal(ON_ANOTHER_NODE.format(name=rest[:80], node=its_node))
        return session
    by_id = await sessions.directory.get(int(name)) if name.isdecimal() and len(name) < 18 else None
    if found := by_id or await Session.get_or_none(conversation=name[:255]):
        return found
    if task := await Task.get_or_none(id=name[:255]):
        return await Session.get(id=task.session_id)
    return await _only_session_in(name)


async def _only_session_in(name: str) -> Session:
    # People choose their own names, so a second chat with this name is ambiguous even if it has no session.
    chats = await chats_named(name[:255])
    current = Session.filter(chat_id__in=chats, conversation__isnull=False)
    # A `#` marks an extra session in a conversation, which gets no messages from people.
    found = (
        await current.exclude(conversation__contains="#").order_by("-id").limit(MAX_LISTED) if chats else []
    )
    if len(chats) > 1 or len(found) > 1:
        matches = ", ".join(f"{one.id} ({one.conversation})" for one in found)
        raise Refusal(SEVERAL_SESSIONS.format(name=name[:80], matches=matches))
    if not found:
        raise Refusal(NO_SESSION.format(name=name[:80]))
    return found[0]


async def node_of(session: Session) -> str | None:
    needs = NodeRequirements.of(session)
    node = await Node.get_or_none(id=needs.stays_on) if needs.stays_on else None
    return node.name if node else needs.pinned_to


SessionState = Literal["running", "waiting", "idle", "asleep", "attached", "ended"]
CURRENT = "session INDEXED BY session_current WHERE conversation IS NOT NULL"

NOT_OURS_TO_STOP = LocalizedText(
    en="That session belongs to an attached agent, which larkwatch does not run: stop it there.",
    zh="这个会话属于外部接入的 Agent，不由 larkwatch 运行，请在那边停止。",
)


class SessionSummary(Result):
    session_id: str
    conversation: str
    chat_id: str
    chat_name: str | None = None
    subject: str | None = None
    """For a topic: how its first message begins, if that reached us."""
    expert: str
    runtime: str
    state: SessionState
    """`waiting` is for a free place or for its agent to start; `attached` is on the watch runtime."""
    created_at: str
    waiting_messages: int
    last_turn: str | None = None
    """The state of its latest turn."""
    awaits_permission: bool | None = None
    """That turn is running, but stands still until someone answers its request."""


class ListArguments(Paged):
    limit: int = Field(default=50, ge=1, le=500)
    include_ended: bool = False
    """Also those of tasks, and those that a newer one has replaced."""


class SessionList(Result):
    sessions: list[SessionSummary]
    total_count: int
    next_cursor: str | None = None


class SessionName(Arguments):
    session_id: str
    """A session's id, its conversation (a chat id, or `chat/topic`), its group's or person's name, or its task's
    id. `node/` may come first."""


class ShowArguments(SessionName):
    turns: int = Field(default=5, ge=0, le=100)


class Entry(Result):
    seq: int
    at: str
    kind: str
    text: str


class TurnRecord(Result):
    turn_id: str
    trigger: str
    state: str
    created_at: str
    error: str | None = None
    log: list[Entry]


class SessionSettings(SessionSummary):
    node: str | None = None
    """The one that it is bound to, or awake on."""
    model: str | None = None
    permissions: str
    workspace: str | None = None
    branch: str | None = None
    """Its own, if its workspace is a checkout."""
    repository: str | None = None
    """The repository of which it is one."""
    fetch_command: str | None = None
    """For a clone: what brings its commits into that repository. A worktree's are there already."""


class SessionDetails(SessionSettings):
    terminal_command: str | None = None
    """The shell command that continues it in a terminal, on its node."""
    turns: list[TurnRecord]


class Stopped(Result):
    session_id: str
    was_running: bool
    dropped_messages: int


async def session_list(services: Services, caller: Caller, arguments: ListArguments) -> SessionList:
    """List sessions, the newest first."""
    source = "session WHERE TRUE" if arguments.include_ended else CURRENT
    found = await sql.report(
        f"SELECT * FROM {source} AND id < ? ORDER BY id DESC LIMIT ?", arguments.before, arguments.limit + 1
    )
    page, next_cursor = page_of(sql.as_models(Session, found), lambda session: session.id, arguments.limit)
    ((total,),) = await sql.report(f"SELECT COUNT(*) FROM {source}")
    return SessionList(
        sessions=await _summaries_of(services.settings, page), total_count=total, next_cursor=next_cursor
    )


async def session_show(services: Services, caller: Caller, arguments: ShowArguments) -> SessionDetails:
    """Show a session's settings and the transcript of its latest turns."""
    session, connection = (
        await find_session(services.sessions, arguments.session_id),
        services.database.read_connection,
    )
    turns = (
        await Turn.filter(session_id=session.id).using_db(connection).order_by("-id").limit(arguments.turns)
    )
    return SessionDetails(
        **dict(await settings_of(services.settings, services.home, services.database, session)),
        terminal_command=await terminal_command_for(
            services.settings, services.home, services.database, session
        ),
        turns=[
            TurnRecord(
                turn_id=str(turn.id),
                trigger=turn.trigger,
                state=turn.state,
                created_at=services.settings.iso(turn.created_at),
                error=turn.error,
                log=await entries_of(services.settings, services.database, turn.id),
            )
            for turn in reversed(turns)
        ],
    )


async def session_stop(services: Services, caller: Caller, arguments: SessionName) -> Stopped:
    """End a session's turn and processes, and drop its waiting messages. It keeps its context."""
    session = await find_session(services.sessions, arguments.session_id)
    if session.runtime == WATCH:
        raise Refusal(NOT_OURS_TO_STOP)
    was_running, dropped = await services.database.write(
        lambda tx: services.hosting.turns.stop_session(tx, session, by=None)
    )
    return Stopped(session_id=str(session.id), was_running=was_running, dropped_messages=dropped)


async def entries_of(
    settings: Settings, database: Database, turn_id: int, *, from_seq: int = 0, limit: int = 10_000
) -> list[Entry]:
    entries = LogEntry.filter(turn_id=turn_id, seq__gte=from_seq).using_db(database.read_connection)
    return [
        Entry(seq=entry.seq, at=settings.iso(entry.at), kind=entry.kind, text=entry.text)
        for entry in await entries.order_by("seq").limit(limit)
    ]


async def summary_of(settings: Settings, session: Session) -> SessionSummary:
    return (await _summaries_of(settings, [session]))[0]


async def settings_of(
    settings: Settings, home: Home, database: Database, session: Session
) -> SessionSettings:
    profile = current_profile(settings, session)
    its_home = home_of(home, database, NodeRequirements.of(session).stays_on)
    folders = Folders.of(its_home, session)
    return SessionSettings(
        **await _checkout_of(settings, database, session, folders),
        **dict(await summary_of(settings, session)),
        node=await node_of(session),
        model=session.model or profile.model,
        permissions=profile.permissions,
        workspace=None if session.runtime == WATCH else str(folders.workspace),
    )


async def _checkout_of(
    settings: Settings, database: Database, session: Session, folders: Folders
) -> dict[str, Any]:
    if not folders.repository or session.runtime == WATCH:
        return {}
    task = await Task.get_or_none(session_id=session.id)
    branch, repository = branch_of(session, task), str(folders.repository)
    if session.files_on in (None, database.node):
        record = await asyncio.to_thread(CheckoutRecord.read, folders.own)
        is_clone = bool(record and record.is_clone)
    else:  # Its record is on the other node's disk.
        is_clone = isolation_for(settings, session.expert, restricted=session.restricted) == "restricted"
    fetch = shlex.join(["git", "-C", repository, "fetch", str(folders.workspace), branch])
    return {"branch": branch, "repository": repository, "fetch_command": fetch if is_clone else None}


async def terminal_command_for(
    settings: Settings, home: Home, database: Database, session: Session
) -> str | None:
    runtime = settings.runtimes.get(session.runtime)
    if not (runtime and runtime.kind == "acp"):
        return None
    its_home = home_of(home, database, NodeRequirements.of(session).stays_on)
    return await terminal_command(
        runtime, await memory_of(session.id), Folders.of(its_home, session).workspace
    )


async def _summaries_of(settings: Settings, sessions: Sequence[Session]) -> list[SessionSummary]:
    ids = [session.id for session in sessions]
    among = f"session_id IN ({sql.slots(ids)})"
    turns = await sql.report(
        f"SELECT session_id, state FROM turn INDEXED BY turn_by_state WHERE state IN ('queued', 'running') AND {among}"
        " ORDER BY id DESC",
        *ids,
    )
    mail = await sql.report(
        f"SELECT session_id, COUNT(*) FROM mail WHERE state = 'waiting' AND {among} GROUP BY 1", *ids
    )
    latest = await sql.report(
        "SELECT session_id, state, EXISTS (SELECT 1 FROM approval WHERE turn_id = turn.id AND state = 'open')"
        " FROM turn WHERE id IN (SELECT (SELECT MAX(id) FROM turn WHERE session_id = session.id) FROM session"
        f" WHERE session.id IN ({sql.slots(ids)}))",
        *ids,
    )
    asking = {session_id for session_id, _, is_asking in latest if is_asking}
    under_way, waiting, last_turns = ({row[0]: row[1] for row in rows} for rows in (turns, mail, latest))
    names = await names_of(session.chat_id for session in sessions)
    subjects = await subjects_of(session.address.topic for session in sessions)
    return [
        SessionSummary(
            session_id=str(session.id),
            conversation=session.conversation or session.address.conversation,
            chat_id=session.chat_id,
            chat_name=names.get(session.chat_id),
            subject=subjects.get(session.address.topic or ""),
            expert=session.expert,
            runtime=session.runtime,
            state=_state(session, under_way.get(session.id)),
            created_at=settings.iso(session.created_at),
            waiting_messages=waiting.get(session.id, 0),
            last_turn=last_turns.get(session.id),
            awaits_permission=session.id in asking or None,
        )
        for session in sessions
    ]


def _state(session: Session, under_way: str | None) -> SessionState:
    if under_way:
        return "running" if under_way == TurnState.RUNNING else "waiting"
    if session.conversation is None:
        return "ended"
    if session.runtime == WATCH:
        return "attached"
    return "idle" if session.awake_on else "asleep"
