"""Incoming events, with what is needed to catch up on those missed during downtime."""

from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere

IS_DECIDED = "decided_at IS NOT NULL"
IS_DEFERRED = "due_at IS NOT NULL"


class Outcome(StrEnum):
    PENDING = "pending"
    ACCEPTED = "accepted"
    """Put in a mailbox for an agent."""
    HANDLED = "handled"
    """Dealt with by the bot itself."""
    IGNORED = "ignored"
    REFUSED = "refused"
    FAILED = "failed"
    """Its handler raised, and it was set aside."""
    DISMISSED = "dismissed"
    """It was set aside, and the owner chose to leave it unhandled. `reason` and `detail` stay the failure's."""


class Wait(StrEnum):
    """The `reason` of a pending event that was put off."""

    DEFERRED = "deferred"
    """Its last attempt met a temporary failure, as its `detail` says."""
    IN_LINE = "in_line"
    """It follows an event that waits."""


class Event(Model):
    """Something that happened, and what was decided about it."""

    id = BigIntField(primary_key=True)
    key = fields.identifier(unique=True)
    type = fields.identifier()
    source = fields.identifier()
    chat_id = fields.identifier()
    """Events of one chat are decided in order. Empty for those that belong to none."""
    payload = fields.json_object()
    sealed = fields.optional_text()
    """What was typed into a card, encrypted. Wiped once nobody needs it."""
    received_at = fields.InstantField()
    duplicates = IntField(default=0, db_default=0)

    outcome = fields.identifier()
    reason = fields.optional_identifier()
    detail = fields.optional_text()
    decided_at = fields.optional_instant()
    sender_id = fields.optional_identifier()
    address = fields.optional_address()
    """Where an answer goes."""
    retried_at = fields.optional_instant()
    """When the owner last had it handled again, after it was set aside, or its refused sender was let in."""
    dismissed_at = fields.optional_instant()

    due_at = fields.optional_instant()
    """While it is put off: when it is tried next."""
    order_key = fields.optional_identifier()
    """While it is put off: later events of the chat with the same key wait for it."""
    deferred_at = fields.optional_instant()
    """When it was first put off."""
    attempts = IntField(default=0, db_default=0)
    """How many attempts have failed for a temporary cause."""
    wait_notice = fields.optional_identifier()
    """The delivery that tells its sender that it waits."""

    class Meta:
        table = "event"
        indexes = (
            Index(fields=("outcome", "id"), name="event_by_outcome"),
            Index(fields=("chat_id", "id"), name="event_by_chat"),
            Index(fields=("received_at",), name="event_by_time"),
            # These wait for the decision, so that an acknowledgement does not wait for them.
            IndexWhere(fields=("type", "outcome", "id"), name="event_by_type", where=IS_DECIDED),
            IndexWhere(
                fields=("chat_id", "type", "outcome", "id"), name="event_by_chat_and_type", where=IS_DECIDED
            ),
            IndexWhere(fields=("decided_at",), name="event_set_aside", where="outcome = 'failed'"),
            IndexWhere(fields=("chat_id", "id"), name="event_deferred", where=IS_DEFERRED),
            IndexWhere(fields=("due_at",), name="event_by_due_time", where=IS_DEFERRED),
        )


class HistoryCursor(Model):
    """How much of a chat's history, or of a topic's, is still to be read for what we missed."""

    id = fields.identifier(primary_key=True)
    """The chat's id, or that of the topic's first message."""
    chat_id = fields.identifier()
    private = BooleanField()
    thread_id = fields.optional_identifier()
    """Feishu's own name for the topic, once known."""
    unread_since = fields.optional_instant()
    """None while nothing is missing. Only a completed read moves it on."""
    gaps = IntField(default=0)
    """Rises with each gap, so that a read which began before a gap does not count as covering it."""
    due_at = fields.optional_instant()
    """When to read. None after a failure that only the next gap tries again."""
    held_until = fields.optional_instant()
    """Until when the chat's newer events wait for the older ones."""
    failures = IntField(default=0)
    problem = fields.optional_text()
    """Why the last read failed."""
    lacks_scope = fields.optional_identifier()

    class Meta:
        table = "history_cursor"
        indexes = (Index(fields=("held_until",), name="history_cursor_by_hold"),)

    @property
    def is_topic(self) -> bool:
        return self.id != self.chat_id


class LateRequest(Model):
    """A message whose sender was asked whether it should still run."""

    id = BigIntField(primary_key=True)
    mail_id = BigIntField()
    card = fields.identifier()
    """The delivery that asks. Messages that were written together share one."""
    asked_at = fields.InstantField()
    choice = fields.optional_identifier()
    answered_by = fields.optional_identifier()
    answered_at = fields.optional_instant()

    class Meta:
        table = "late_request"
        indexes = (
            Index(fields=("mail_id",), name="late_request_by_mail"),
            Index(fields=("card",), name="late_request_by_card"),
        )
