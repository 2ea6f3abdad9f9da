"""Reads a session's transcript in pages of limited size, however many turns it has and however long they are."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from cards.agents.turn_status import result_display
from core.caller import Caller
from core.config.settings import Settings
from core.language import LocalizedText
from core.operation import Result
from handlers.agents.session_operations import SessionName, SessionSettings, find_session, settings_of
from handlers.base.paging import Paged, RowId, page_of
from handlers.base.services import Services
from sessions.hosted.transcript import MERGED_KINDS
from storage.db import sql
from storage.fields import from_microseconds
from storage.models import Task, TurnState

TURNS_PER_PAGE = 10
ENTRIES_PER_TURN = 200
CHARACTERS_PER_TURN = 100_000


class TranscriptArguments(SessionName, Paged):
    run_id: RowId | None = None
    """End at the turn of this run of a schedule."""
    turn_id: RowId | None = None
    """Only this turn."""
    before_seq: int = Field(default=2**31 - 1, ge=0, le=2**31 - 1)
    """With `turn_id`: that turn's `earlier_seq`."""


class Passage(Result):
    at: str
    kind: str
    text: str


class ShownTurn(Result):
    turn_id: str
    trigger: str
    state: str
    created_at: str
    cause: LocalizedText | None
    """Of a failure, as its card gave it."""
    error: str | None
    event_key: str | None
    passages: list[Passage]
    earlier_seq: int | None
    """Set if these are only the last of its log."""


class Transcript(SessionSettings):
    task_id: str | None
    turns: list[ShownTurn]
    """The oldest first."""
    next_cursor: str | None
    """For the turns before these."""


async def session_transcript(
    services: Services, caller: Caller, arguments: TranscriptArguments
) -> Transcript:
    """Read a session's latest turns, or earlier ones, with each answer in one piece."""
    session = await find_session(services.sessions, arguments.session_id)
    last = int(arguments.turn_id or 0) or await _turn_of_run(arguments.run_id) or arguments.before - 1
    found = await sql.report(
        "SELECT id, trigger, state, created_at, fault, error, (SELECT key FROM event WHERE id ="
        " (SELECT MAX(event_id + 0) FROM mail WHERE batch_id = turn.batch_id)) AS event_key"
        " FROM turn WHERE session_id = ? AND id BETWEEN ? AND ? ORDER BY id DESC LIMIT ?",
        *(session.id, last if arguments.turn_id else 0, last, TURNS_PER_PAGE + 1),
    )
    turns, next_cursor = page_of(found, lambda turn: turn["id"], TURNS_PER_PAGE)
    task = await Task.get_or_none(session_id=session.id, using_db=services.database.read_connection)
    return Transcript(
        **dict(await settings_of(services.settings, services.home, services.database, session)),
        task_id=task and task.id,
        turns=[await _shown(services.settings, turn, arguments.before_seq) for turn in reversed(turns)],
        next_cursor=next_cursor,
    )


async def _turn_of_run(run_id: str | None) -> int | None:
    found = await sql.report(
        "SELECT turn.id FROM run CROSS JOIN mail ON mail.event_id = run.event_id"
        " CROSS JOIN turn ON turn.batch_id = mail.batch_id WHERE run.id = ?",
        int(run_id or 0),
    )
    return max((turn_id for (turn_id,) in found), default=None)


async def _shown(settings: Settings, turn: Any, before_seq: int) -> ShownTurn:
    latest = await sql.report(
        "SELECT seq, at, kind, text FROM log_entry WHERE turn_id = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
        *(turn["id"], before_seq, ENTRIES_PER_TURN),
    )
    entries = _fitting(latest)[::-1]
    return ShownTurn(
        turn_id=str(turn["id"]),
        trigger=turn["trigger"],
        state=turn["state"],
        created_at=settings.iso(from_microseconds(turn["created_at"])),
        cause=result_display("failed", turn["fault"]).cause if turn["state"] == TurnState.FAILED else None,
        error=turn["error"],
        event_key=turn["event_key"],
        passages=_passages(settings, entries),
        earlier_seq=entries[0]["seq"] or None if entries else None,
    )


def _fitting(entries: Sequence[Any]) -> Sequence[Any]:
    characters = 0
    for count, entry in enumerate(entries):
        characters += len(entry["text"])
        if count and characters > CHARACTERS_PER_TURN:
            return entries[:count]
    return entries


def _passages(settings: Settings, entries: Sequence[Any]) -> list[Passage]:
    runs: list[list[Any]] = []
    for entry in entries:
        if runs and entry["kind"] in MERGED_KINDS and runs[-1][0]["kind"] == entry["kind"]:
            runs[-1].append(entry)
        else:
            runs.append([entry])
    return [
        Passage(
            at=settings.iso(from_microseconds(run[0]["at"])),
            kind=run[0]["kind"],
            text="".join(entry["text"] for entry in run),
        )
        for run in runs
    ]
