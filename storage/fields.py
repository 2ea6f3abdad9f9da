"""Column types that mean the same on every database."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from tortoise.fields import BigIntField, CharField, Field, JSONField, TextField

from core.address import Address
from core.run_status import Firing, RunStatus

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
"""`column__gte=EPOCH` finds the instants that are set. Tortoise's `isnull=False` cannot seek in an index."""
MICROSECOND = timedelta(microseconds=1)


def to_microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def from_microseconds(count: int) -> datetime:
    return EPOCH + count * MICROSECOND


class InstantField(Field[datetime]):
    """A moment, as microseconds since 1970. SQLite would compare datetimes as text, offsets and all."""

    field_type = datetime
    SQL_TYPE = "BIGINT"

    def to_db_value(self, value: Any, instance: Any) -> Any:
        return to_microseconds(value) if isinstance(value, datetime) else value

    def to_python_value(self, value: Any) -> Any:
        return from_microseconds(value) if isinstance(value, int) else value


class AddressField(Field[Address]):
    field_type = Address
    SQL_TYPE = "TEXT"

    def to_db_value(self, value: Any, instance: Any) -> Any:
        return value.model_dump_json(exclude_defaults=True) if isinstance(value, Address) else value

    def to_python_value(self, value: Any) -> Any:
        return Address.model_validate_json(value) if isinstance(value, str) else value


class NamesField(Field[tuple[str, ...]]):
    """Names or ids, as a JSON list. None of them is NULL, so the column can be added to a table."""

    field_type = tuple
    SQL_TYPE = "TEXT"

    def to_db_value(self, value: Any, instance: Any) -> Any:
        return json.dumps(value) if value else None

    def to_python_value(self, value: Any) -> Any:
        return tuple(json.loads(value) if isinstance(value, str) else value or ())


class RunStatusField(Field[RunStatus]):
    """A run's status, as text. A query may give a bare `Firing`, which stands for the status without details."""

    field_type = RunStatus
    SQL_TYPE = "TEXT"

    def to_db_value(self, value: Any, instance: Any) -> Any:
        return str(value) if isinstance(value, RunStatus | Firing) else value

    def to_python_value(self, value: Any) -> Any:
        return RunStatus.parse(value) if isinstance(value, str) else value

    def describe(self, serializable: bool) -> dict[str, Any]:
        """Describe it as the first migration's text column, so that `makemigrations` proposes no change."""
        return TextField().describe(serializable) | {"name": self.model_field_name}


class IdentifierField(CharField[str]):
    class _db_postgres:
        SQL_TYPE = (
            "TEXT"  # As on SQLite, an overlong id from outside must not fail the commit that it shares.
        )


class JsonField(JSONField[dict[str, Any]]):
    class _db_postgres:
        SQL_TYPE = "TEXT"  # JSONB would reorder keys, and refuse some of what people send.


# Tortoise's own annotations lose the None of a nullable column, so models declare columns through these.


def identifier(*, primary_key: bool = False, unique: bool = False) -> Field[str]:
    return IdentifierField(255, primary_key=primary_key, unique=unique)


def optional_identifier(*, unique: bool = False) -> Field[str | None]:
    return cast("Field[str | None]", IdentifierField(255, null=True, unique=unique))


def optional_row_id() -> Field[int | None]:
    return cast("Field[int | None]", BigIntField(null=True))


def optional_count() -> Field[int | None]:
    return optional_row_id()


def optional_text() -> Field[str | None]:
    return cast("Field[str | None]", TextField(null=True))


def optional_instant() -> Field[datetime | None]:
    return cast("Field[datetime | None]", InstantField(null=True))


def optional_address() -> Field[Address | None]:
    return cast("Field[Address | None]", AddressField(null=True))


def names() -> Field[tuple[str, ...]]:
    return cast("Field[tuple[str, ...]]", NamesField(null=True, default=()))


def json_object() -> Field[dict[str, Any]]:
    return JsonField()


def storable(text: str) -> str:
    """Replace lone surrogates and NULs, which an agent's output can hold and databases refuse."""
    return text.encode(errors="replace").decode().replace("\x00", "\ufffd")
