"""Small values that need no table of their own, by key. Text is stored as it is, and a model as JSON."""

from typing import TypeVar, cast

from pydantic import BaseModel

from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Fact

Value = TypeVar("Value", bound=str | BaseModel)


async def get(key: str, kind: type[Value]) -> Value | None:
    rows = await sql.rows("SELECT value FROM fact WHERE key = ?", key)
    return _parse(rows[0]["value"], kind) if rows else None


async def with_prefix(prefix: str, kind: type[Value], *, containing: str = "") -> dict[str, Value]:
    """The facts whose key has this prefix, by the rest of the key. `containing` is looked for in the stored text."""
    found = await Fact.filter(key__startswith=prefix, value__contains=containing)
    return {fact.key.removeprefix(prefix): _parse(fact.value, kind) for fact in found}


async def set(tx: Transaction, key: str, value: str | BaseModel) -> None:
    await tx.change(
        "INSERT INTO fact (key, value) VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        *(key, value if isinstance(value, str) else value.model_dump_json()),
    )


async def delete(tx: Transaction, key: str) -> bool:
    """Delete a fact, and tell whether it was there."""
    return await tx.change("DELETE FROM fact WHERE key = ?", key) > 0


def _parse(text: str, kind: type[Value]) -> Value:
    return cast(Value, kind.model_validate_json(text) if issubclass(kind, BaseModel) else text)
