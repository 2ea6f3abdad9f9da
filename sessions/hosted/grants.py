"""What "Allow for this conversation" covers, whom it serves, and its rows. An agent never learns of a grant."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast

from pydantic import TypeAdapter

from core.caller import Source
from sessions.hosted.permissions import ReadablePaths, unlisted_commands
from sessions.hosted.shell import ShellCommand, commands_in
from sessions.runtimes.contract import PermissionRequest
from storage.db.transaction import Transaction
from storage.models import PermissionGrant

OWNER = "owner"
MAX_SUBJECT_CHARACTERS = 1000
MAX_COMMANDS_OFFERED = 8
# These change what the commands after them do.
CONTEXT_CHANGERS = frozenset(
    {"cd", "pushd", "popd", "source", ".", "eval", "alias", "hash", "set", "builtin", "command"}
)
# Any other program may obey what a pipe feeds it, as `sh` does.
FILTERS = frozenset(
    {"cat", "cut", "egrep", "grep", "head", "jq", "rg", "sed", "sort", "tail", "tr", "uniq", "wc"}
)

CoverageKind = Literal["command", "exact", "edits"]


@dataclass(frozen=True)
class Coverage:
    """What one grant covers."""

    kind: CoverageKind
    """`command`: one command, alone or in a pipeline or chain. `exact`: one whole request. `edits`: ordinary files."""
    subject: str = ""

    @classmethod
    def of(cls, grant: PermissionGrant) -> "Coverage":
        return cls(cast(CoverageKind, grant.kind), grant.subject)


EDITS = Coverage("edits")
OFFER = TypeAdapter(list[Coverage])


def speaker_of(source: Source | None) -> str:
    """Whose words a turn works on. A grant serves only the speaker for whose turn it was made."""
    if source is None:
        return OWNER
    return source.person if source.person and source.kind in ("message", "comment", "card") else source.kind


def grants_needed(wish: PermissionRequest, allow: Sequence[str], grounds: ReadablePaths) -> list[Coverage]:
    """The grants that together would cover a request. Empty if it can be allowed only once. It blocks."""
    if wish.kind == "edit":
        return [EDITS] if wish.paths and all(map(grounds.may_edit, wish.paths)) else []
    if wish.kind == "command" and wish.subject:
        # The detail has more than the line if the command is to run in another folder, or in a special way.
        commands = commands_in(wish.subject) if wish.detail in ("", wish.subject) else None
        if commands and all(_stands_alone(command, grounds) for command in commands):
            unlisted = dict.fromkeys(one.text for one in unlisted_commands(commands, allow, grounds))
            if len(unlisted) <= MAX_COMMANDS_OFFERED:
                return _unless_long([Coverage("command", text) for text in unlisted])
        return _unless_long([Coverage("exact", wish.detail or wish.subject)])
    if wish.kind in ("tool", "read") and wish.subject and wish.detail:
        return _unless_long([Coverage("exact", f"{wish.subject}: {wish.detail}")])
    return []


def _stands_alone(command: ShellCommand, grounds: ReadablePaths) -> bool:
    """Whether a command means the same whatever stands beside it, and leaves the others as they are."""
    name = command.words[0]
    if name in CONTEXT_CHANGERS:
        return grounds.is_entered_by(command)
    return name in FILTERS or not command.reads_a_pipe


def _unless_long(needed: list[Coverage]) -> list[Coverage]:
    return needed if sum(len(one.subject) for one in needed) <= MAX_SUBJECT_CHARACTERS else []


async def grants_in(session_id: int) -> list[PermissionGrant]:
    return await PermissionGrant.filter(session_id=session_id).order_by("id")


async def add_grants(
    tx: Transaction, session_id: int, granted: Iterable[Coverage], *, speaker: str, by: str, now: datetime
) -> None:
    for coverage in granted:
        row = {
            "session_id": session_id,
            "kind": coverage.kind,
            "subject": coverage.subject,
            "speaker": speaker,
        }
        await tx.delete(PermissionGrant.filter(**row))
        await tx.create(PermissionGrant, **row, granted_by=by, created_at=now)


async def withdraw_grants(tx: Transaction, session_id: int, **only: object) -> int:
    """Withdraw a session's grants, or `only` those with these column values. Returns how many."""
    return await tx.delete(PermissionGrant.filter(session_id=session_id, **only))
