"""Jobs, their runs, and the hooks by which other systems start work."""

from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields


class JobApproval(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"


class Job(Model):
    """A script that runs in place of an agent's turn, and the conversation that it may wake."""

    id = BigIntField(primary_key=True)
    name = TextField()
    script = TextField()
    timeout_seconds = IntField()
    version = IntField(default=1)
    """Rises with each change. An approval is of one version."""
    approval = fields.identifier()
    decided_at = fields.optional_instant()
    cards = fields.json_object()
    """Under `parts`, the ids of the deliveries that show this version to the owner. The last has the buttons."""
    state = TextField(default="{}")
    """What the script keeps between runs, as JSON."""
    running = fields.optional_row_id()
    """The run that holds the state. A job's runs take turns."""

    creator = fields.json_object()
    """On whose rights it runs: a `handlers.access.creators.Creator`."""
    for_owner = BooleanField(default=True, db_default=True)
    """It was made on the owner's words, so others in its conversation do not see it."""
    origin = fields.AddressField()
    made_in = fields.identifier()
    created_for = fields.optional_identifier()
    created_at = fields.InstantField()
    cancelled_at = fields.optional_instant()

    class Meta:
        table = "job"


class JobRunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


class JobRun(Model):
    id = BigIntField(primary_key=True)
    job_id = BigIntField()
    event_id = fields.optional_row_id()
    """The fire or the hook's call that asked for it."""
    schedule_run_id = fields.optional_row_id()
    is_test = BooleanField(default=False)
    given = TextField()
    """JSON: the `event` for the script and, for a test, perhaps a `state` in place of the job's."""
    status = fields.identifier()
    created_at = fields.InstantField()

    version = fields.optional_row_id()
    """The version of the script that ran."""
    holder = fields.optional_identifier()
    expires_at = fields.optional_instant()
    started_at = fields.optional_instant()

    finished_at = fields.optional_instant()
    error = fields.optional_text()
    log = TextField(default="")
    result = fields.optional_text()
    """JSON: the `state` that it left, and the `events` that it emitted."""

    class Meta:
        table = "job_run"
        indexes = (
            Index(fields=("job_id", "id"), name="job_run_by_job"),
            Index(fields=("status", "job_id"), name="job_run_by_status"),
            Index(fields=("event_id",), name="job_run_by_event"),
        )


class Hook(Model):
    """A secret URL by which another system wakes a conversation, or starts a job."""

    id = BigIntField(primary_key=True)
    name = TextField()
    digest = fields.identifier(unique=True)
    """The hash of its secret, by which it is looked up."""
    sealed = TextField()
    """Its secret, encrypted."""
    job_id = fields.optional_row_id()
    creator = fields.json_object()
    """On whose rights it acts: a `handlers.access.creators.Creator`."""
    for_owner = BooleanField(default=True, db_default=True)
    """It was made on the owner's words, so others in its conversation do not see it."""
    origin = fields.AddressField()
    made_in = fields.identifier()
    """The conversation from which it may be managed. Empty if it was made from outside any."""
    created_for = fields.optional_identifier()
    created_at = fields.InstantField()
    cancelled_at = fields.optional_instant()
    secret_env = fields.optional_text()
    """The name of the stored key or variable with which each call must be signed."""
    events = fields.optional_text()
    """The names of the only events that it acts on, separated by commas."""
    prompt = fields.optional_text()
    """With one, each call runs as a task of its own."""

    calls = BigIntField(default=0)
    last_called_at = fields.optional_instant()
    last_refused_at = fields.optional_instant()
    last_refusal = fields.optional_text()
    rested_at = fields.InstantField()
    """When its whole allowance of calls is back. Each call moves this later."""

    class Meta:
        table = "hook"
