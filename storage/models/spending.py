from tortoise import Model
from tortoise.fields import BigIntField

from storage import fields


class Spending(Model):
    """One day's totals for one account. They are kept apart from the turns, which retention may remove."""

    id = BigIntField(primary_key=True)
    day = fields.identifier()
    """An ISO date, in the zone that was configured at the time."""
    person = fields.identifier()
    """Empty for work that nobody asked for, such as a first look at an alert."""
    group_id = fields.identifier()
    """Empty outside a group."""
    schedule_id = BigIntField()
    """0 outside a schedule."""
    currency = fields.identifier()
    """That of `cost_micros`. Empty in the row that holds what came without a price."""
    turns = BigIntField()
    input_tokens = BigIntField()
    output_tokens = BigIntField()
    cost_micros = BigIntField()

    class Meta:
        table = "spending"
        unique_together = (("day", "person", "group_id", "schedule_id", "currency"),)
