"""The servers' own bookkeeping: nodes, files in transit, console sign-ins and counts of API calls."""

from tortoise import Model
from tortoise.fields import BigIntField, BinaryField, BooleanField, IntField, TextField
from tortoise.indexes import Index

from storage import fields


class Node(Model):
    """One `larkwatch serve`, by its home folder."""

    id = fields.identifier(primary_key=True)
    """The id that its claims store as their `holder`."""
    name = TextField()
    about = fields.json_object()
    """A `storage.cluster.roster.NodeInfo`."""
    started_at = fields.InstantField()
    online = BooleanField()
    """False once it holds no claim: it has left, or been taken over."""
    epoch = IntField()
    """Rises with each start and each takeover."""
    expires_at = fields.InstantField()
    """When its lease lapses, on the database's clock."""

    class Meta:
        table = "node"


class FilePart(Model):
    """A piece of a file that one node has and another may have to send."""

    id = BigIntField(primary_key=True)
    name = TextField()
    data = BinaryField()
    created_at = fields.InstantField()

    class Meta:
        table = "file_part"
        indexes = (Index(fields=("name",), name="file_part_by_name"),)


class ConsolePass(Model):
    """A sign-in link that has not been used, or a browser that has used one."""

    digest = fields.identifier(unique=True)
    """The hash of its secret. The secret itself is stored nowhere."""
    is_link = BooleanField()
    expires_at = fields.InstantField()

    class Meta:
        table = "console_pass"


class CallCount(Model):
    """How many calls of one kind all nodes made to Feishu in one month."""

    id = BigIntField(primary_key=True)
    month = fields.identifier()
    """As in 2027-01."""
    kind = fields.identifier()
    calls = BigIntField()
    first_at = fields.InstantField()
    last_at = fields.InstantField()

    class Meta:
        table = "call_count"
        unique_together = (("month", "kind"),)
