from enum import StrEnum

from tortoise import Model
from tortoise.fields import RESTRICT, BigIntField, BooleanField, ForeignKeyField, ForeignKeyRelation, IntField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere
from storage.models.inbox import Event

SESSION_IS_EARLIER = "conversation IS NULL AND has_had_a_message"
"""For SQL: someone spoke in the session, and another has replaced it."""


class Session(Model):
    """One continuing conversation with an expert."""

    id = BigIntField(primary_key=True)
    conversation = fields.optional_identifier(unique=True)
    """None for a task's session, and for one that a newer session has replaced."""
    chat_id = fields.identifier()
    address = fields.AddressField()
    expert = fields.identifier()
    runtime = fields.identifier()
    profile = fields.json_object()
    """A `core.experts.Profile`, as it was when the session began."""
    expert_was_chosen = BooleanField(default=False)
    """Someone picked its expert, which therefore takes priority over the default."""
    starter = fields.optional_identifier()
    on_watch = BooleanField(default=False)
    """Group watch began it, so it counts towards its group's limit."""
    has_had_a_message = BooleanField(default=False)
    last_report_seen = fields.optional_row_id()
    """The delivery of the last schedule's report that it was given."""
    acts_for_owner = BooleanField(default=False)
    """Otherwise its tools reach only its own conversation."""
    restricted = BooleanField(default=False, db_default=False)
    """Other people have influenced it or its files, so it never again counts as the owner's own."""
    token_hash = fields.optional_identifier(unique=True)
    """The hash of the token that its agent holds while it is awake."""
    awake_on = fields.optional_identifier()
    files_on = fields.optional_identifier()
    """The node whose disk has its agent's context, and with which it therefore stays."""
    created_at = fields.InstantField()
    told_to_wait = BooleanField(default=False)
    """Its people have been told that no agent is attached. Cleared when an agent collects its mail."""
    replaced_at = fields.optional_instant()
    """When another session last took its conversation. Retention counts from then, since it can be resumed."""
    title = fields.optional_text()
    """The agent's name for the conversation in a terminal that it continues."""
    background_since = fields.optional_row_id()
    """While its agent has work running in the background: the first turn that left some."""
    model = fields.optional_identifier()
    effort = fields.optional_identifier()
    """What the owner chose with `/model`, in place of the profile's."""
    planned_by = fields.optional_identifier()
    """Who put it in plan mode: an open id, or `agent`. None in any other mode."""

    class Meta:
        table = "session"
        indexes = (
            Index(fields=("awake_on",), name="session_by_node"),
            IndexWhere(fields=("id",), name="session_current", where="conversation IS NOT NULL"),
            IndexWhere(fields=("chat_id", "id"), name="session_earlier", where=SESSION_IS_EARLIER),
        )


class MailState(StrEnum):
    WAITING = "waiting"
    RESERVED = "reserved"
    """Kept for the call that is blocked on it."""
    HELD = "held"
    """It grew old while we were away, and its sender has been asked whether to run it. Or see `held_for`."""
    LEASED = "leased"
    SETTLED = "settled"
    WITHDRAWN = "withdrawn"


class Mail(Model):
    """An accepted event in a mailbox."""

    id = BigIntField(primary_key=True)
    session: ForeignKeyRelation[Session] = ForeignKeyField("models.Session", False, on_delete=RESTRICT)
    session_id: int
    event: ForeignKeyRelation[Event] = ForeignKeyField("models.Event", False, on_delete=RESTRICT)
    event_id: int
    kind = fields.identifier()
    handle = fields.identifier()
    """What an agent names to answer it: a message id, a card's id, or a fire's `reply_to`."""
    letter = fields.json_object()
    """A `MailboxItem`: what the agent is given."""
    size = IntField()
    """About how many characters it adds to a batch."""
    may_go_on = BooleanField(default=False)
    """It is a person's message to the agent, so more messages may follow, and its batch waits for a pause."""
    state = fields.identifier()
    queued_at = fields.InstantField()
    collect_by = fields.optional_instant()
    """The deadline for an agent to collect it."""
    batch_id = fields.optional_row_id()
    """The last batch that it was in."""
    handovers = IntField(default=0)
    repeated_unread = BooleanField(default=False, db_default=False)
    """It was put back because its client gave no sign of having read it, which happens only once."""
    settled_at = fields.optional_instant()
    settled_by = fields.optional_identifier()
    answered_with = fields.optional_row_id()
    """For a message in a group of messages: the event that the reply to the whole group names."""
    awaits_words = BooleanField(default=False, db_default=False)
    """It is a picture or a file with no text, so a hosted turn waits a little longer for what follows."""
    steered_into = fields.optional_row_id()
    """The turn that was already running when it was passed to that turn's agent."""
    steered_at = fields.optional_instant()
    held_for = fields.optional_identifier()
    """The person whose used-up allowance holds it, or did."""
    held_at = fields.optional_instant()

    class Meta:
        table = "mail"
        indexes = (
            Index(fields=("state", "id"), name="mail_by_state"),
            Index(fields=("session_id", "state"), name="mail_by_session"),
            Index(fields=("handle",), name="mail_by_handle"),
            Index(fields=("batch_id",), name="mail_by_batch"),
            Index(fields=("event_id",), name="mail_by_event"),
            Index(fields=("collect_by",), name="mail_by_deadline"),
        )


class BatchState(StrEnum):
    LEAVING = "leaving"
    """Leased, and not yet written to its client's socket. Stored only where another node needs to know."""
    RETURNED = "returned"
    """Leased, and written to its client's socket."""
    READ = "read"
    """Leased to a client without a session, which has called a tool since."""
    ABANDONED = "abandoned"
    """Leased, and the process that took it seems to have ended."""
    DOUBTFUL = "doubtful"
    """Leased, but it may never have reached its client: only a reply or its cursor settles it."""
    SETTLED = "settled"
    RELEASED = "released"


class Batch(Model):
    """Mail that was handed to a client in one result."""

    id = BigIntField(primary_key=True)
    cursor = fields.identifier(unique=True)
    client_id = fields.identifier()
    client_name = fields.identifier()
    state = fields.identifier()
    source = fields.optional_text()
    """A `core.caller.Source` as JSON, which sets its agent's rights. None if all its words are the owner's."""
    blocking = BooleanField(default=False, db_default=False)
    """It is a card's answer, returned to the call that waited for it. It sets no rights."""
    connection = fields.optional_identifier()
    """The connection on which it was returned."""
    returned_at = fields.InstantField()
    closed_at = fields.optional_instant()
    closed_because = fields.optional_identifier()

    class Meta:
        table = "batch"
        indexes = (
            Index(fields=("client_id", "id"), name="batch_by_client"),
            Index(fields=("state", "client_id"), name="batch_by_state"),
        )


class Watcher(Model):
    """A client that has watched and has not gone away. Its leases last as long as this row."""

    id = fields.identifier(primary_key=True)
    name = fields.identifier()
    tie = fields.identifier()
    """A `ClientIdentity`."""
    node = fields.identifier()
    chat_id = fields.optional_identifier()
    """The chat that its last watch named."""
    cursor = fields.optional_identifier()
    """Identifies its latest watch, and the batch that this watch gets. A newer watch replaces it."""
    waiting = BooleanField(default=False)
    listening_until = fields.optional_instant()
    """Until when it counts as attached: waiting, at work on a batch, or about to watch again."""
    expires_at = fields.InstantField()

    class Meta:
        table = "watcher"
