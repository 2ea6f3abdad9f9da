"""What the owner has allowed: Feishu authorisations, consents, and changes that wait for confirmation."""

from enum import StrEnum

from tortoise import Model
from tortoise.fields import BigIntField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields


class Chore(Model):
    """A row that one node at a time works on. A claim moves `due_at` on, which so is also its expiry."""

    id = BigIntField(primary_key=True)
    due_at = fields.optional_instant()
    holder = fields.optional_identifier()
    epoch = IntField(default=0)

    class Meta:
        abstract = True


class Grant(Chore):
    """The tokens from one approval. It is due when they are to be refreshed."""

    person = fields.identifier()
    name = TextField()
    modules = TextField()
    """Separated by spaces, like `scopes`."""
    scopes = TextField()
    tokens = TextField()
    """Sealed by the vault."""
    usable_until = fields.InstantField()
    failures = IntField(default=0)
    """How many refreshes have failed since one last succeeded."""
    problem = fields.optional_text()

    class Meta:
        table = "user_grant"


class AuthorisationState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    WRONG_PERSON = "wrong_person"
    FAILED = "failed"


class Authorisation(Chore):
    """One card that asks the owner to authorise. It is due when Feishu is next to be asked."""

    person = fields.identifier()
    open_for = fields.optional_identifier(unique=True)
    """The person, while it is pending: nobody has two at once."""
    state = fields.identifier()
    modules = TextField()
    links = fields.optional_text()
    """Its device codes, sealed by the vault."""
    expires_at = fields.optional_instant()
    card = fields.optional_identifier()
    problem = fields.optional_text()

    class Meta:
        table = "authorisation"


class ConsentState(StrEnum):
    ASKED = "asked"
    GIVEN = "given"
    REFUSED = "refused"


class Consent(Model):
    """The owner's say on something that an agent wants to do on words that are not the owner's."""

    id = BigIntField(primary_key=True)
    agent = TextField()
    modules = TextField()
    """The workspace module that it opens. Empty if it is for one call."""
    conversation = fields.optional_identifier()
    """Where those words were said."""
    subject = fields.optional_identifier()
    """A digest of who asked, and for what."""
    view = fields.optional_text()
    """A `cards.access.consent.ConsentView` as JSON."""
    state = fields.identifier()
    until = fields.InstantField()
    """When the question expires or, once it is answered, when the answer does."""
    card = fields.optional_identifier()

    class Meta:
        table = "agent_leave"


class Proposal(Model):
    """A change that a tool makes only once the owner has confirmed it."""

    id = fields.identifier(primary_key=True)
    """The id of the delivery that carries its card."""
    tool = fields.identifier()
    change = fields.json_object()
    view = fields.json_object()
    address = fields.AddressField()
    """Where its card is."""
    origin = fields.AddressField()
    """The conversation that hears of its outcome."""
    session_id = fields.optional_row_id()
    """The hosted session that asked. None for an attached agent."""
    for_owner = BooleanField(default=True, db_default=True)
    """It was proposed on the owner's words, so the news of its outcome has the owner's rights."""
    created_at = fields.InstantField()
    answered_by = fields.optional_identifier()

    stage = fields.identifier()
    due_at = fields.optional_instant()
    """When it expires; once confirmed, when it may next be claimed; None when it is over."""
    holder = fields.optional_identifier()
    attempts = IntField(default=0)
    """How many attempts have begun. It is also the epoch of a claim."""
    in_doubt = BooleanField(default=False)
    """An attempt may have been applied."""

    class Meta:
        table = "proposal"
        indexes = (Index(fields=("due_at",), name="proposal_by_due"),)
