"""What we send: deliveries, the receipts of idempotent calls, and cards that take clicks."""

from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, Field, IntField, JSONField, TextField
from tortoise.indexes import Index

from storage import fields
from storage.indexes import IndexWhere

IS_GIVEN_UP = "state IN ('failed', 'uncertain')"
IS_UNDELIVERED = "state IN ('failed', 'uncertain', 'dismissed')"


class DeliveryState(StrEnum):
    QUEUED = "queued"
    SENDING = "sending"
    SENT = "sent"
    FAILED = "failed"
    UNCERTAIN = "uncertain"
    """It may have arrived, and sending it again could double it."""
    DISMISSED = "dismissed"
    """It was failed, uncertain (see `may_have_arrived`) or queued, and the owner chose to leave it unsent."""
    SUPERSEDED = "superseded"
    """An update to a card that a newer one made needless."""
    DROPPED = "dropped"
    """It did not go out, and nobody misses it: a reaction, or a card that was only to show progress."""


class Delivery(Model):
    """Something that we say, stored before it is sent."""

    id = BigIntField(primary_key=True)
    uid = fields.identifier(unique=True)
    """The id that agents see, and the platform's idempotency key."""
    address = fields.AddressField()
    conversation = fields.identifier()
    """Deliveries of one conversation go out in order."""
    content = fields.json_object()
    """Read only by the sender for this kind of address."""
    updates = fields.optional_identifier()
    """For a change to an earlier message: that one's delivery id or message id."""
    event_id = fields.optional_row_id()
    """The event that it answers."""
    created_at = fields.InstantField()
    awaited_until = fields.optional_instant()
    """Until when a caller waits for the result, and so hears of a failure."""

    state = fields.identifier()
    due_at = fields.InstantField()
    """When it may next be tried; while it is being sent, when that claim expires."""
    holder = fields.optional_identifier()
    attempts = IntField(default=0)
    """How many attempts have begun. It is also the epoch of a claim."""
    in_doubt_since = fields.optional_instant()
    """When the first attempt began that may have been applied."""
    error = fields.optional_text()
    finished_at = fields.optional_instant()
    message_id = fields.optional_identifier()
    chat_id = fields.optional_identifier()
    entity_id = fields.optional_identifier()
    """For a card that can be streamed to: its id in CardKit, through which it is also updated."""
    retried_at = fields.optional_instant()
    """When the owner last had it sent again, after we had given up."""
    may_be_doubled = BooleanField(default=False, db_default=False)
    """The owner had it sent again although an earlier attempt may have arrived."""
    dismissed_at = fields.optional_instant()
    """When the owner dismissed it. `finished_at` and `error` stay as they were when we gave it up."""

    part_of = fields.optional_identifier()
    """For a part of a text that took several messages: the delivery id of its first part."""
    part_number = IntField(default=1, db_default=1)
    part_count = IntField(default=1, db_default=1)

    class Meta:
        table = "delivery"
        indexes = (
            Index(fields=("state", "conversation", "id"), name="delivery_by_state"),
            Index(fields=("message_id",), name="delivery_by_message"),
            Index(fields=("updates",), name="delivery_by_target"),
            Index(fields=("event_id",), name="delivery_by_event"),
            IndexWhere(fields=("finished_at",), name="delivery_given_up", where=IS_GIVEN_UP),
            IndexWhere(
                fields=("part_of", "state", "id"), name="delivery_by_whole", where="part_of IS NOT NULL"
            ),
        )

    @property
    def is_pending(self) -> bool:
        return self.state in (DeliveryState.QUEUED, DeliveryState.SENDING)

    @property
    def is_given_up(self) -> bool:
        return self.state in (DeliveryState.FAILED, DeliveryState.UNCERTAIN)

    @property
    def may_have_arrived(self) -> bool:
        """Whether it is uncertain, or was when it was dismissed."""
        if self.state == DeliveryState.DISMISSED:
            return self.in_doubt_since is not None
        return self.state == DeliveryState.UNCERTAIN


class Receipt(Model):
    """What a call with an idempotency key did, so that trying it again does nothing more."""

    key = fields.identifier(primary_key=True)
    value = TextField()
    created_at = fields.InstantField()

    class Meta:
        table = "receipt"


class CardKind(StrEnum):
    CONFIRM = "confirm"
    FORM = "form"
    PROGRESS = "progress"
    CUSTOM = "custom"


class LiveCard(Model):
    """A card that an agent sent, with what is needed to answer its clicks."""

    id = fields.identifier(primary_key=True)
    """The id of the delivery that carries it."""
    kind = fields.identifier()
    address = fields.AddressField()
    view = fields.json_object()
    context = fields.json_object()
    responders: Field[list[str]] = JSONField()
    """Who may click it."""
    is_open = BooleanField(default=True)
    created_at = fields.InstantField()
    expires_at = fields.optional_instant()
    client_id = fields.identifier()
    session_id = fields.optional_row_id()
    """The hosted session that sent it. None for an attached agent."""
    batch_id = fields.optional_row_id()
    """The batch that its sender was working on."""
    for_owner = BooleanField(default=True, db_default=True)
    """It was sent on the owner's words. Otherwise its callbacks never have the owner's rights."""
    blocked_on = fields.optional_identifier()
    """The node on which a call waits for its answer."""

    class Meta:
        table = "card"
        indexes = (Index(fields=("is_open", "expires_at"), name="card_by_expiry"),)
