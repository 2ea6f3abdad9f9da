from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere


class TurnState(StrEnum):
    QUEUED = "queued"
    """Its agent has not been prompted, so after a crash it simply goes ahead."""
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    """We stopped or crashed while it ran. It is run again only if someone asks."""


UNDER_WAY = (TurnState.QUEUED, TurnState.RUNNING)
TURN_WENT_WRONG = "state IN ('failed', 'timed_out', 'interrupted')"


class Halt(StrEnum):
    INTERRUPT = "interrupt"
    """End the turn, and keep the agent."""
    STOP = "stop"
    """End the turn and the agent's processes."""
    RECALL = "recall"
    """As `STOP`, because the question was recalled."""
    REVOKE = "revoke"
    """As `STOP`, because whoever asked has lost their access."""


class Turn(Model):
    """One batch of mail handed to a hosted session, and its outcome."""

    id = BigIntField(primary_key=True)
    session_id = BigIntField()
    batch_id = BigIntField()
    trigger = fields.identifier()
    """`message`, `callback`, `scheduled`, `manual`, `checkback`, `review`, `job`, `hook`, `task` or `background`."""
    requester = fields.optional_identifier()
    """The person whom it answers."""
    address = fields.optional_address()
    """Where it is shown as it runs. None for unattended work, whose result goes elsewhere."""
    policy = fields.identifier()
    chain = IntField(default=0)
    """How many schedules stand between it and a person."""
    retry_of = fields.optional_row_id()

    state = fields.identifier()
    holder = fields.optional_identifier()
    """The node that runs it. None while no node can."""
    waits_for = fields.optional_identifier()
    """The name of the offline node that it needs."""
    held_for = fields.optional_identifier()
    """The person whose used-up allowance keeps it from starting."""
    halt = fields.optional_identifier()
    halted_by = fields.optional_identifier()
    created_at = fields.InstantField()
    started_at = fields.optional_instant()
    finished_at = fields.optional_instant()

    answer = TextField(default="")
    fault = fields.optional_identifier()
    error = fields.optional_text()
    summary = fields.json_object()
    """A `sessions.hosted.live_turn.Summary`: its activity, usage, remarks and files."""
    card = fields.optional_identifier()
    """The delivery that shows it."""
    input_tokens = fields.optional_count()
    output_tokens = fields.optional_count()
    cost_micros = fields.optional_count()
    """What it cost, in millionths of `currency`. Like the tokens, it is None where the agent does not tell."""
    currency = fields.optional_identifier()

    class Meta:
        table = "turn"
        indexes = (
            Index(fields=("state", "session_id"), name="turn_by_state"),
            Index(fields=("session_id", "id"), name="turn_by_session"),
            Index(fields=("batch_id",), name="turn_by_batch"),
            Index(fields=("card",), name="turn_by_card"),
            IndexWhere(fields=("finished_at", "trigger"), name="turn_gone_wrong", where=TURN_WENT_WRONG),
        )


class LogEntry(Model):
    """One line of a session's transcript."""

    id = BigIntField(primary_key=True)
    turn_id = BigIntField()
    seq = IntField()
    at = fields.InstantField()
    kind = fields.identifier()
    text = TextField()

    class Meta:
        table = "log_entry"
        indexes = (Index(fields=("turn_id", "seq"), name="log_by_turn"),)


class TurnDiff(Model):
    """What a turn changed in its workspace. Apart from the turn, since it can be large."""

    id = BigIntField(primary_key=True)
    turn_id = BigIntField(unique=True)
    data = TextField()

    class Meta:
        table = "turn_diff"


class Memory(Model):
    """What a session's runtime needs to resume. Apart from the session, since it can be large."""

    id = BigIntField(primary_key=True)
    session_id = BigIntField(unique=True)
    data = TextField()
    offers = fields.optional_text()
    """The commands and models that its agent last advertised: an `Offers` as JSON."""

    class Meta:
        table = "memory"


class ApprovalState(StrEnum):
    OPEN = "open"
    ALLOWED = "allowed"
    DENIED = "denied"
    EXPIRED = "expired"
    """Nobody answered in time, which counts as a denial."""
    VOID = "void"
    """Its turn ended first."""


class Approval(Model):
    """An agent's request for permission."""

    id = BigIntField(primary_key=True)
    turn_id = BigIntField()
    title = TextField()
    detail = TextField()
    requester_may_answer = BooleanField()
    state = fields.identifier()
    decided_by = fields.optional_identifier()
    created_at = fields.InstantField()
    expires_at = fields.InstantField()
    closed_at = fields.optional_instant()
    card = fields.optional_identifier()
    kind = fields.optional_identifier()
    """The kind of its `PermissionRequest`."""
    speaker = fields.optional_identifier()
    """Whose words the agent was working on, and so whom a grant would serve."""
    offer = fields.optional_text()
    """What "Allow for this conversation" would grant, as JSON. None if that is not offered."""
    granted = BooleanField(default=False, db_default=False)
    reason = fields.optional_text()
    """The message with which it was denied: a `MessageItem` as JSON."""

    class Meta:
        table = "approval"
        indexes = (Index(fields=("turn_id",), name="approval_by_turn"),)


class PermissionGrant(Model):
    """Something that a session's agent may do without asking again."""

    id = BigIntField(primary_key=True)
    session_id = BigIntField()
    kind = fields.identifier()
    """`command`, `exact` or `edits`."""
    subject = TextField()
    speaker = fields.identifier()
    """It serves only turns on this speaker's words: `owner`, an open id, or a kind of source such as `alert`."""
    granted_by = fields.identifier()
    created_at = fields.InstantField()

    class Meta:
        table = "permission_grant"
        indexes = (Index(fields=("session_id",), name="grant_by_session"),)


class QuestionState(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    SKIPPED = "skipped"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    """The agent took it back, or its turn ended first."""


class Question(Model):
    """A form that a coding agent waits for in the middle of a turn."""

    id = BigIntField(primary_key=True)
    turn_id = BigIntField()
    form = fields.json_object()
    """A `sessions.runtimes.contract.Form`."""
    state = fields.identifier()
    answered_by = fields.optional_identifier()
    shown = fields.json_object()
    """The answers, without the secret ones."""
    sealed = fields.optional_text()
    """All the answers, encrypted, until the turn has collected them."""
    created_at = fields.InstantField()
    expires_at = fields.InstantField()
    closed_at = fields.optional_instant()
    card = fields.optional_identifier()

    class Meta:
        table = "question"
        indexes = (Index(fields=("turn_id",), name="question_by_turn"),)


class Task(Model):
    """Bounded work in a throw-away session. Its state and result are those of that session's one turn."""

    id = fields.identifier(primary_key=True)
    session_id = BigIntField(unique=True)
    turn_id = BigIntField(unique=True)
    prompt = TextField()
    timeout_seconds = IntField()
    repository = fields.optional_text()
    """The git repository of which its workspace is a worktree."""
    is_clone = BooleanField(default=False, db_default=False)
    """Its workspace is a clone instead, so its branch is not in that repository."""
    conversation = fields.identifier()
    """Where it was submitted from. A scoped session sees only the tasks of its own."""
    depth = IntField()
    """How many tasks stand between it and a person."""
    created_at = fields.InstantField()

    class Meta:
        table = "task"
        indexes = (Index(fields=("conversation", "turn_id"), name="task_by_conversation"),)
