"""Hand-written SQL, for the queries that run for every event. The ORM takes longer to build them than to run them.

Tortoise's private names for a model's table and rows are used here alone. These functions read.
A `Transaction` has those that write.
"""

import re
from collections.abc import Sequence, Sized
from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

from tortoise import Model
from tortoise.connection import get_connection

from storage.fields import to_microseconds

Row = TypeVar("Row", bound=Model)


async def rows(query: str, *values: object) -> Sequence[Any]:
    return (await execute(query, *values))[1]


async def report(query: str, *values: object) -> Sequence[Any]:
    """Like `rows`, on the connection for long reads."""
    return (await execute(query, *values, on="reports"))[1]


async def models(model: type[Row], query: str, *values: object) -> list[Row]:
    return as_models(model, await rows(query, *values))


def as_models(model: type[Row], found: Sequence[Any]) -> list[Row]:
    return [model._init_from_db(**row) for row in found]


async def first(model: type[Row], query: str, *values: object) -> Row | None:
    return next(iter(await models(model, query, *values)), None)


def table_of(model: type[Model]) -> str:
    return model._meta.db_table


def key_of(model: type[Model]) -> str:
    return model._meta.db_pk_column


def columns_of(model: type[Model]) -> list[str]:
    return sorted(model._meta.db_fields)


def slots(values: Sized) -> str:
    return ",".join("?" * len(values))


async def execute(query: str, *values: object, on: str = "default") -> tuple[int, Sequence[Any]]:
    """Run a query, and return the count of rows touched and the rows. Only a backend or a migration writes with it."""
    bound = [to_microseconds(value) if isinstance(value, datetime) else value for value in values]
    connection = get_connection(on)
    if connection.capabilities.dialect == "postgres":
        query = in_postgres_dialect(query)
    return await connection.execute_query(query, bound)


@lru_cache(maxsize=1024)
def in_postgres_dialect(query: str) -> str:
    """Translate a query from SQLite's dialect, which we write, into PostgreSQL's.

    In SQLite's a list may be empty, and `+column`, CROSS JOIN and INDEXED BY steer the planner.
    """
    query = (
        query.replace(" NOT IN ()", " IS NOT NULL")
        .replace(" IN ()", " IN (NULL)")
        .replace("CROSS JOIN", "JOIN")
    )
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", re.sub(r"\+(?=[a-z])| INDEXED BY \w+", "", query))
