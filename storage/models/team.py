"""What a team needs: the record of who changed what, and admins' copies of the owner's cards."""

from tortoise import Model
from tortoise.fields import BigIntField, TextField
from tortoise.indexes import Index

from storage import fields


class AuditEntry(Model):
    """One change that someone made to how the bot works."""

    id = BigIntField(primary_key=True)
    at = fields.InstantField()
    via = fields.identifier()
    person = fields.optional_identifier()
    """Who made it, or on whose words an agent did. None for whoever holds the operator's token."""
    agent = fields.optional_text()
    kind = fields.identifier()
    action = fields.identifier()
    subject = TextField()
    before = fields.json_object()
    after = fields.json_object()

    class Meta:
        table = "audit_entry"
        indexes = (Index(fields=("kind", "id"), name="audit_entry_by_kind"),)


class CardCopy(Model):
    """An admin's copy of a card that asks the owner to decide something."""

    id = BigIntField(primary_key=True)
    original = fields.identifier()
    """The delivery of the owner's card."""
    copy = fields.identifier(unique=True)
    """The delivery of the admin's."""
    person = fields.identifier()
    created_at = fields.InstantField()

    class Meta:
        table = "card_copy"
        indexes = (Index(fields=("original",), name="card_copy_by_original"),)
