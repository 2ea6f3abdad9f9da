from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, Field, IntField, TextField
from tortoise.indexes import Index

from storage import fields


class Access(StrEnum):
    NONE = "none"
    REFUSED = "refused"
    """The person has been told that the bot is private."""
    ASKED = "asked"
    ALLOWED = "allowed"
    LISTED = "listed"
    """The person has written while the settings let them in."""
    ENDED = "ended"
    """The settings no longer let them in, or have lost their expert. They have been told, and may ask."""
    DENIED = "denied"
    REVOKED = "revoked"


class Person(Model):
    """Someone who has written to the bot, or was let in."""

    open_id = fields.identifier(primary_key=True)
    name = fields.optional_text()
    access = fields.identifier()
    expert = fields.optional_identifier()
    """The expert that the owner let them reach, or the first of several."""
    other_experts = fields.names()
    group_experts = fields.names()
    """The experts of the guest groups that they are in."""
    access_card = fields.optional_identifier()
    """The delivery of the card that shows them where their request stands."""
    refused_in_group = BooleanField(default=False)
    """Nothing reads it. It stays because migrations only add."""

    class Meta:
        table = "person"


class GuestGroup(Model):
    """A group whose members may all chat with the bot in private."""

    id = fields.identifier(primary_key=True)
    name = TextField()
    experts = fields.names()
    members = fields.names()
    """Their open ids, as Feishu listed them at `listed_at`."""
    listed_at = fields.optional_instant()
    problem = fields.optional_text()
    """Why Feishu refuses to list them. Nobody counts as a member meanwhile."""

    class Meta:
        table = "guest_group"


class KeptMessage(Model):
    """A message that was refused, and is answered if its sender is let in."""

    id = BigIntField(primary_key=True, generated=False)
    """The id of its event."""
    chat_id = fields.identifier()
    sender_id = fields.identifier()
    expires_at = fields.InstantField()

    class Meta:
        table = "kept_message"
        indexes = (Index(fields=("chat_id", "sender_id"), name="kept_message_by_sender"),)


class Chat(Model):
    """A chat that the bot has heard from or written to."""

    id = fields.identifier(primary_key=True)
    peer = fields.optional_identifier(unique=True)
    """For a private chat, the other party."""
    name = fields.optional_text()
    topic_mode: Field[bool | None] = BooleanField(null=True)

    class Meta:
        table = "chat"


class Fact(Model):
    """One thing that was learned about the app, such as its owner."""

    key = fields.identifier(primary_key=True)
    value = TextField()

    class Meta:
        table = "fact"


class Notice(Model):
    """Something that the owner should know. Repeats are pooled."""

    id = BigIntField(primary_key=True)
    pool = fields.identifier()
    title = fields.json_object()
    detail = TextField()
    """The text as its card shows it."""
    body = fields.optional_text()
    """JSON: its words in each language, without the commands that only a chat needs. Format 1 had none."""
    story = fields.optional_identifier()
    """The delivery id or event key of its latest case."""
    count = IntField(default=1)
    first_at = fields.InstantField()
    last_at = fields.InstantField()
    delivery = fields.optional_identifier()
    copies = fields.optional_text()
    """JSON: for each other person who was told, the delivery of their card."""
    is_read = BooleanField(default=False, db_default=False)
    """Whether it was read in the console. A repeat makes it unread again."""

    class Meta:
        table = "notice"
        indexes = (
            Index(fields=("pool", "id"), name="notice_by_pool"),
            Index(fields=("last_at", "id"), name="notice_by_time"),
            Index(fields=("is_read", "last_at", "id"), name="notice_by_reading"),
        )
