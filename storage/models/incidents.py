"""What monitors report."""

from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere


class IncidentState(StrEnum):
    FIRING = "firing"
    STALE = "stale"
    """The monitor no longer reports it, and has not said that all of it recovered."""
    RECOVERED = "recovered"
    RESOLVED = "resolved"
    """A person closed it."""
    LAPSED = "lapsed"
    """It was closed without a recovery: a new firing took its place, or it stayed stale."""


OPEN_INCIDENT = (IncidentState.FIRING, IncidentState.STALE)


class Incident(Model):
    """One outage that a monitor reported, with its repeats and flaps, and the card that shows it."""

    id = BigIntField(primary_key=True)
    chat_id = fields.identifier()
    identity = fields.identifier()
    """A hash of the group, the monitor and the report's key. Every time that this one fires has the same."""
    monitor = TextField()
    title = TextField()
    severity = fields.optional_identifier()
    state = fields.identifier()
    members = fields.json_object()
    """Its alerts by their identities, each a `handlers.group_watch.incidents.members.Member`."""
    omitted = IntField(default=0)
    """How many further alerts it has, which the monitor cut from its list."""
    links = fields.json_object()
    """A URL for each kind of link."""
    repeats = IntField(default=0)
    reopenings = IntField(default=0)

    started_at = fields.InstantField()
    """By the monitor's account, like `ended_at` for a recovery."""
    opened_at = fields.InstantField()
    reported_at = fields.InstantField()
    ended_at = fields.optional_instant()

    acknowledged_by = fields.optional_identifier()
    first_acknowledged_at = fields.optional_instant()
    """When somebody first acknowledged or silenced it. It stays when that is undone."""
    silenced_by = fields.optional_identifier()
    silenced_until = fields.optional_instant()
    resolved_by = fields.optional_identifier()
    escalate_at = fields.optional_instant()
    """When to call the responders, if it is firing and critical then."""
    escalated_at = fields.optional_instant()
    notes = fields.json_object()
    """By the click that stored it, a note's `by` and `text`, oldest first."""

    event_id = BigIntField()
    """The report that its investigation answers."""
    needs_first_look = BooleanField(default=True)
    conclusion = fields.optional_text()

    card = fields.optional_identifier()
    """The delivery of its card. None after that has failed, until the next report."""
    message_id = fields.optional_identifier()
    """None until the card has arrived."""
    is_bare = BooleanField(default=False)
    """Feishu refused the card, so it now leaves out whatever others wrote."""
    posted_at = fields.InstantField()
    drawn_at = fields.InstantField()
    redraw_at = fields.optional_instant()
    """Set while the card is out of date."""
    announced_at = fields.optional_instant()
    """When its thread was last told of a change."""
    awaited = fields.optional_identifier()
    """The delivery of its card or of its latest edit, until we have seen how that ended."""
    due_at = fields.optional_instant()
    """The earliest of its timers."""

    class Meta:
        table = "incident"
        indexes = (
            Index(fields=("identity", "id"), name="incident_by_identity"),
            Index(fields=("chat_id", "posted_at"), name="incident_by_chat"),
            Index(fields=("state", "chat_id"), name="incident_by_state"),
            Index(fields=("opened_at",), name="incident_by_time"),
            Index(fields=("event_id",), name="incident_by_event"),
            IndexWhere(fields=("due_at",), name="incident_by_due_time", where="due_at IS NOT NULL"),
            IndexWhere(fields=("awaited",), name="incident_awaiting", where="awaited IS NOT NULL"),
        )

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_INCIDENT
