"""Schedules, their runs and their gates."""

from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere

RUN_WENT_WRONG = "outcome IN ('failed', 'interrupted')"


class Schedule(Model):
    """A time rule with an action, and the conversation that it was made for."""

    id = BigIntField(primary_key=True)
    name = TextField()
    type = fields.identifier()
    spec = TextField()
    timezone = fields.identifier()
    anchor_at = fields.optional_instant()
    plan = fields.json_object()
    """What it does and how: a `handlers.automation.schedules.settings.SchedulePlan`."""
    creator = fields.json_object()
    """On whose rights it runs: a `handlers.access.creators.Creator`."""
    for_owner = BooleanField(default=True, db_default=True)
    """It was made on the owner's words, so others in its conversation do not see it."""
    origin = fields.AddressField()
    made_in = fields.identifier()
    """The conversation from which it may be managed. Empty if it was made from outside any."""
    created_for = fields.optional_identifier()
    created_at = fields.InstantField()
    version = IntField(default=1)
    """Rises with each edit, so that a stale editor can be refused."""

    enabled = BooleanField(default=True)
    paused_because = fields.optional_text()
    next_run_at = fields.optional_instant()
    """None while it is paused, and once it will not fire again."""
    deleted_at = fields.optional_instant()
    failures_in_a_row = IntField(default=0)
    session_id = fields.optional_row_id()
    """The session that it prompts now. Rotation replaces it."""
    session_since = fields.optional_instant()
    runs_in_session = IntField(default=0)

    class Meta:
        table = "schedule"
        indexes = (
            Index(fields=("next_run_at",), name="schedule_by_next_run"),
            Index(fields=("made_in", "id"), name="schedule_by_conversation"),
        )


class RunOutcome(StrEnum):
    SUCCESS = "success"
    SILENT = "silent_success"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


class Run(Model):
    """One due time of a schedule. Its firing, its outcome and its delivery are separate facts."""

    id = BigIntField(primary_key=True)
    schedule_id = BigIntField()
    event_id = fields.optional_row_id()
    """The fire that started it."""
    trigger = fields.identifier()
    due_at = fields.InstantField()
    fired_at = fields.InstantField()
    status = fields.RunStatusField()
    is_open = BooleanField(default=False)
    """It has yet to end, so the next one would overlap it."""
    task_id = fields.optional_identifier()
    session_id = fields.optional_row_id()
    check_at = fields.optional_instant()
    """For an attached agent's run: when to stop waiting for its report."""
    changed_items = fields.optional_text()
    """What made its gate fire, as the agent was given it."""

    outcome = fields.optional_identifier()
    detail = fields.optional_text()
    report = fields.optional_text()
    finished_at = fields.optional_instant()
    deliveries = fields.json_object()
    """By target, the ids of the deliveries that carry its report."""

    class Meta:
        table = "run"
        indexes = (
            Index(fields=("schedule_id", "id"), name="run_by_schedule"),
            Index(fields=("is_open", "schedule_id"), name="run_by_state"),
            Index(fields=("event_id",), name="run_by_event"),
            Index(fields=("fired_at",), name="run_by_time"),
            IndexWhere(fields=("finished_at",), name="run_gone_wrong", where=RUN_WENT_WRONG),
        )


class GateState(Model):
    """What a schedule's gate remembers, and the one check that it may have under way."""

    schedule_id = BigIntField(primary_key=True, generated=False)
    memory = fields.json_object()
    """A `handlers.automation.gates.verdict.GateMemory`."""

    run_id = fields.optional_row_id()
    """The run that waits for the check."""
    query = fields.optional_identifier()
    check_at = fields.optional_instant()
    """When the check may be claimed, which for a claimed one is when the claim expires."""
    holder = fields.optional_identifier()
    epoch = IntField(default=0)
    finding = fields.json_object()
    """A `handlers.automation.gates.verdict.QueryResult`, from the check's end until it is decided on."""

    checked_at = fields.optional_instant()
    verdict = fields.optional_identifier()
    matches = IntField(default=0)
    error = fields.optional_text()

    class Meta:
        table = "gate_state"
        indexes = (Index(fields=("check_at",), name="gate_by_check"),)
