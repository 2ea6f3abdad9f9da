"""A turn's log: what it was asked, said and did, stored as it goes so that a crash keeps it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from sessions.hosted.live_turn import CallState, LiveTurn, Summary, ToolCall, final_state
from sessions.hosted.offers import save_offers
from sessions.hosted.passwords import SessionPasswords
from sessions.runtimes.contract import (
    AnswerText,
    Offers,
    Progress,
    Remark,
    RunningCost,
    Thought,
    TodoList,
    WithdrawnText,
)
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import Approval, ApprovalState, LogEntry, Turn

STORE_EVERY_SECONDS = 1
MAX_TRANSCRIPT_CHARACTERS = 2_000_000
KEPT_THROUGH_A_CRASH = {"steps", "earlier_steps", "todos", "input_tokens", "output_tokens", "context", "cost"}
MERGED_KINDS = ("text", "thought")
# A line stays as it was written, so it says what happened and never what is going on.
CALL_EVENTS: dict[CallState, str] = {
    "running": "called",
    "awaiting": "approval requested",
    "done": "done",
    "failed": "failed",
    "denied": "denied",
    "stopped": "stopped",
    "not_run": "not run",
    "unknown": "outcome unknown",
}


# Signal topic: the turn's log grew, or the turn ended. The tools in `handlers/agents/task_tools.py` wait for it.
def log_topic(turn_id: int) -> str:
    return f"log of turn {turn_id}"


@dataclass
class _Line:
    at: datetime
    kind: str
    text: str


class Transcript:
    def __init__(self, database: Database, live: LiveTurn, secrets: SessionPasswords) -> None:
        self._database = database
        self._turn, self._summary = live.turn, live.summary
        self._secrets = secrets
        self._unstored: list[_Line] = []
        self._stored = 0
        self._characters = 0
        self._calls: dict[str, CallState] = {}
        self._summary_changed = False
        self._offers: Offers | None = None
        self._grew = asyncio.Event()

    def note(self, kind: str, text: str) -> None:
        if self._characters > MAX_TRANSCRIPT_CHARACTERS:
            return
        self._characters += len(text)
        if self._characters > MAX_TRANSCRIPT_CHARACTERS:
            kind, text = "remark", "The rest of this turn is not logged: it is too long."
        if kind in MERGED_KINDS and self._unstored and self._unstored[-1].kind == kind:
            self._unstored[-1].text += text
        else:
            self._unstored.append(_Line(self._database.clock.now(), kind, text))
        self._grew.set()

    def take(self, progress: Progress | ToolCall) -> None:
        match progress:
            case AnswerText(text):
                self.note("text", text)
            case Thought(text):
                self.note("thought", text)
            case WithdrawnText():
                self.note("remark", "The text above was reasoning, and is not part of the answer.")
            case ToolCall() if self._calls.get(progress.id) != progress.state:
                self._note_call(progress)
            case TodoList() | RunningCost():
                self._summary_changed = True
                self._grew.set()
            case Offers():
                self._offers = progress
                self._grew.set()
            case Remark(kind, detail):
                self.note("remark", f"{kind} {detail}".strip())

    def _note_call(self, call: ToolCall) -> None:
        # A call that resumes after its approval gets no line, since the permission's line says so.
        if not (call.state == "running" and call.id in self._calls):
            self.note("tool", f"{call.title}: {CALL_EVENTS[call.state]}")
        self._calls[call.id], self._summary_changed = call.state, True
        self._grew.set()

    async def keep_storing(self) -> None:
        while True:
            await self._grew.wait()
            await self._database.clock.sleep(STORE_EVERY_SECONDS)
            self._grew.clear()
            await self._database.write_with_retry(self.storing())

    def storing(self) -> Callable[[Transaction], Awaitable[None]]:
        """Returns a write that stores what is new. It may be tried again if its commit fails."""
        lines, self._unstored = self._unstored, []
        first, self._stored = self._stored, self._stored + len(lines)
        steps = Summary.model_validate(self._summary.model_dump(include=KEPT_THROUGH_A_CRASH))
        stored_steps, self._summary_changed = steps.as_json() if self._summary_changed else None, False
        offers, self._offers = self._offers, None

        async def store(tx: Transaction) -> None:
            if offers:
                await save_offers(tx, self._turn.session_id, offers)
            if stored_steps:
                await tx.change(
                    "UPDATE turn SET summary = ? WHERE id = ? AND state = 'running'",
                    stored_steps,
                    self._turn.id,
                )
            if lines:
                await tx.bulk_create(
                    LogEntry, (self._entry(seq, line) for seq, line in enumerate(lines, first))
                )
                tx.signal(log_topic(self._turn.id))

        return store

    def _entry(self, seq: int, line: _Line) -> LogEntry:
        text = storable(self._secrets.hidden(self._turn.session_id, line.text))
        return LogEntry(turn_id=self._turn.id, seq=seq, at=line.at, kind=line.kind, text=text)


async def close_after_crash(tx: Transaction, turn: Turn, now: datetime) -> Summary:
    """End the calls that a crash left open, in the log too. Returns the turn's steps."""
    summary = Summary.model_validate(turn.summary)
    if not (last := await LogEntry.filter(turn_id=turn.id).order_by("-seq").first()):
        return summary
    allowed_since = await Approval.exists(
        turn_id=turn.id, state=ApprovalState.ALLOWED, closed_at__gte=last.at
    )
    open_steps = [step for step in summary.steps if step.status in ("running", "awaiting")]
    for seq, step in enumerate(open_steps, last.seq + 1):
        step.status = final_state("running" if allowed_since else step.status, was_stopped=False)
        text = f"{step.text}: {CALL_EVENTS[step.status]}"
        await tx.create(LogEntry, turn_id=turn.id, seq=seq, at=now, kind="tool", text=text)
    return summary
