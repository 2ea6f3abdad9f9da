from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere


class Group(Model):
    """A group that the owner has watched, opened or given settings of its own."""

    id = fields.identifier(primary_key=True)
    name = TextField(default="")
    settings = fields.json_object()
    """A `core.config.groups.GroupSettings`."""
    version = IntField(default=1)
    """Rises with each change of its settings, so that a stale editor can be refused."""
    collaboration = BooleanField(default=False)
    """Members may start work by mention."""
    watched_since = fields.optional_instant()
    """None unless it is enrolled. Earlier messages are never taken up."""

    read_until = fields.optional_instant()
    """The history has been read, completely, up to here."""
    next_poll_at = fields.optional_instant()
    last_activity_at = fields.optional_instant()
    polling = fields.json_object()
    """What the poller has learned of this group."""

    class Meta:
        table = "chat_group"


class Monitor(Model):
    """A secret URL to which a monitoring system posts its alerts for a group."""

    id = BigIntField(primary_key=True)
    name = TextField()
    chat_id = fields.identifier()
    digest = fields.identifier(unique=True)
    """The hash of its secret, by which it is looked up."""
    sealed = TextField()
    """Its secret, encrypted."""
    created_at = fields.InstantField()
    removed_at = fields.optional_instant()
    last_posted_at = fields.optional_instant()
    last_refused_at = fields.optional_instant()
    last_refusal = fields.optional_text()

    class Meta:
        table = "monitor"


class AlertState(StrEnum):
    QUEUED = "queued"
    """Waits for a free slot among its group's active sessions."""
    HELD = "held"
    """Came during a pause, or late: it starts only if someone picks it from a digest."""
    STARTED = "started"
    DROPPED = "dropped"
    """It was recalled, or its watch ended, before it started."""


class Alert(Model):
    """A new topic that the watch took up, with the repeats that were counted on it."""

    id = BigIntField(primary_key=True)
    event_id = BigIntField(unique=True)
    message_id = fields.identifier(unique=True)
    chat_id = fields.identifier()
    title = TextField()
    written_at = fields.InstantField()
    letter = fields.json_object()
    state = fields.identifier()
    waiting_card = fields.optional_identifier()
    digest_id = fields.optional_row_id()
    digest_is_behind = BooleanField(default=False)
    """It has yet to be put in a digest, or its line there is out of date."""
    dropped_by = fields.optional_identifier()
    """`recall`, `watch_ended` or `blocked`."""
    under_review = BooleanField(default=False)
    """What an agent says in its topic is held for review."""

    incident = fields.optional_identifier()
    """The sending app and the alert's fingerprint, while dedup is on."""
    severity = fields.optional_identifier()
    count = IntField(default=1)
    last_at = fields.InstantField()
    recovered_at = fields.optional_instant()
    count_card = fields.optional_identifier()
    reading = fields.optional_text()
    """A `handlers.group_watch.alerts.repeats.Reading`, while dedup is on."""
    is_merging = BooleanField(default=False, db_default=False)
    """Nothing has yet put in doubt that a message in the same words is its repeat."""

    class Meta:
        table = "alert"
        indexes = (
            Index(fields=("state", "chat_id", "id"), name="alert_by_state"),
            Index(fields=("incident", "id"), name="alert_by_incident"),
            Index(fields=("digest_id", "id"), name="alert_by_digest"),
            Index(fields=("digest_is_behind", "chat_id"), name="alert_to_show"),
            Index(fields=("chat_id", "id"), name="alert_by_chat"),
            IndexWhere(fields=("chat_id", "id"), name="alert_merging", where="is_merging"),
        )


class Digest(Model):
    """One card that stands for a group's held alerts."""

    id = BigIntField(primary_key=True)
    chat_id = fields.identifier()
    card = fields.identifier()
    page = IntField(default=0)
    grown_at = fields.InstantField()

    class Meta:
        table = "digest"
        indexes = (Index(fields=("chat_id", "id"), name="digest_by_chat"),)


class Review(Model):
    """An agent's conclusion that waits to be published or discarded."""

    id = BigIntField(primary_key=True)
    alert_id = BigIntField()
    turn_id = fields.optional_row_id()
    """The turn whose files go with it. None for an attached agent's."""
    text = TextField()
    mentions = fields.optional_text()
    """The open ids of those whom publishing notifies, with spaces between."""
    verdict = fields.optional_identifier()
    decided_by = fields.optional_identifier()
    cards = fields.json_object()
    """By reviewer, the delivery of their card."""
    created_at = fields.InstantField()

    class Meta:
        table = "review"
        indexes = (Index(fields=("alert_id",), name="review_by_alert"),)


class Editor(Model):
    """A settings form that spans pages, with what has been typed into it so far, or a change to confirm."""

    id = BigIntField(primary_key=True)
    subject = fields.identifier()
    """What it edits, such as a group's id."""
    version = IntField()
    """The version of the settings that it was opened on."""
    typed = fields.json_object()
    is_open = BooleanField(default=True)
    created_at = fields.InstantField()

    class Meta:
        table = "editor"
