"""Applies the retention rules, for real or as a dry run, without holding up acknowledgements.

A row often goes only because another went before it. So each table is hidden behind a temporary view, which leaves
out the rows that have gone so far, and the rules themselves run against those views.
"""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from tortoise import Model

from storage import models
from storage.backends.contract import Query
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.retention_rules import Cutoffs, RetentionRule

ROWS_PER_QUERY = 2000

Key = int | str


async def remove_rows(database: Database, rules: Sequence[RetentionRule], horizons: Cutoffs) -> Counter[str]:
    """One pass over the rules' tables. Tells how many rows of each it removed or emptied."""
    removed: Counter[str] = Counter()
    for rule in rules:
        has_expired = horizons.condition_of(rule)
        async for within, bounds in key_ranges(rule, sql.report):
            query = (
                f"SELECT {rule.key} FROM {rule.table} WHERE {within} AND {has_expired} ORDER BY {rule.key}"
            )
            keys = [found for (found,) in await sql.report(query, *bounds)]
            for start in range(0, len(keys), rule.rows_per_write):
                some = keys[start : start + rule.rows_per_write]
                removed += await database.write(bind(_remove, rule, has_expired, some))
    return removed


async def key_ranges(rule: RetentionRule, read: Query) -> AsyncIterator[tuple[str, list[Key]]]:
    """Yield a condition and its values for each range of the table's keys. So no read is long, however few match."""
    table, key = rule.table, rule.key
    unseen = "TRUE"
    after: list[Key] = []
    while True:
        stretch = f"SELECT {key} FROM {table} WHERE {unseen} ORDER BY {key} LIMIT {ROWS_PER_QUERY}"
        ((last,),) = await read(f"SELECT MAX({key}) FROM ({stretch}) AS stretch", *after)
        if last is None:
            return
        yield f"{unseen} AND {key} <= ?", [*after, last]
        unseen, after = f"{key} > ?", [last]


async def _remove(
    tx: Transaction, rule: RetentionRule, has_expired: str, candidates: Sequence[Key]
) -> Counter[str]:
    """Delete or empty the candidates. Their conditions are checked again, since a row may be needed again by now."""
    table, key = rule.table, rule.key
    query = f"SELECT {key} FROM {table} WHERE {key} IN ({sql.slots(candidates)}) AND {has_expired}"
    if not (keys := [found for (found,) in await sql.rows(query, *candidates)]):
        return Counter()
    removed: Counter[str] = Counter()
    for other, column in rule.with_it:
        removed[other] = await tx.change(f"DELETE FROM {other} WHERE {column} IN ({sql.slots(keys)})", *keys)
    emptied = ", ".join(f"{column} = {value}" for column, value in rule.emptied_to.items())
    change = f"UPDATE {table} SET {emptied}" if emptied else f"DELETE FROM {table}"
    removed[rule.name] = await tx.change(f"{change} WHERE {key} IN ({sql.slots(keys)})", *keys)
    return removed


_MODELS = {
    sql.table_of(model): model
    for model in vars(models).values()
    if isinstance(model, type) and issubclass(model, Model)
}


class DryRun:
    def __init__(self, read: Query, bytes_in: str) -> None:
        self.read = read
        """Runs a query against the database as it would be after pruning."""
        self._bytes_in = bytes_in
        self.rows: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        """The bytes that would be freed, without indexes. Like `rows`, it has the same keys as a real pass's counts."""

    async def apply(self, rules: Sequence[RetentionRule], horizons: Cutoffs, schema: str) -> None:
        emptying = {rule.table: rule for rule in rules if rule.emptied_to}
        for table in {rule.table for rule in rules} | {other for rule in rules for other, _ in rule.with_it}:
            await self._hide(schema, table, emptying.get(table))
        for rule in rules:
            await self._apply(rule, horizons.condition_of(rule))

    async def _hide(self, schema: str, table: str, emptying: RetentionRule | None) -> None:
        key, source = sql.key_of(_MODELS[table]), f'{schema}."{table}"'
        for name in (table, *([emptying.name] if emptying else [])):
            await self.read(
                f"CREATE TEMPORARY TABLE gone_{name} AS SELECT {key} AS gone, 0 AS size FROM {source} LIMIT 0"
            )
            await self.read(f"CREATE UNIQUE INDEX gone_{name}_by_key ON gone_{name} (gone)")
        columns = {column: f'"{column}"' for column in sql.columns_of(_MODELS[table])}
        if emptying:
            is_emptied = f"EXISTS (SELECT 1 FROM gone_{emptying.name} WHERE gone = stored.{key})"
            for column, value in emptying.emptied_to.items():
                columns[column] = f'CASE WHEN {is_emptied} THEN {value} ELSE "{column}" END AS "{column}"'
        await self.read(
            f'CREATE TEMPORARY VIEW "{table}" AS SELECT {", ".join(columns.values())} FROM {source} AS stored'
            f" WHERE NOT EXISTS (SELECT 1 FROM gone_{table} WHERE gone = stored.{key})"
        )

    async def _apply(self, rule: RetentionRule, has_expired: str) -> None:
        columns = list(rule.emptied_to) or sql.columns_of(_MODELS[rule.table])
        async for within, bounds in key_ranges(rule, self.read):
            await self._note(rule.name, rule.table, columns, f"{within} AND {has_expired}", *bounds)
        await self._count(rule.name)
        for other, column in rule.with_it:
            await self._note(
                other,
                other,
                sql.columns_of(_MODELS[other]),
                f"{column} IN (SELECT gone FROM gone_{rule.table})",
            )
            await self._count(other)

    async def _note(self, name: str, table: str, columns: Sequence[str], where: str, *values: object) -> None:
        sizes = (self._bytes_in.format(f'"{column}"') for column in columns)
        size = " + ".join(f"COALESCE({one}, 0)" for one in sizes)
        await self.read(
            f"INSERT INTO gone_{name} SELECT {sql.key_of(_MODELS[table])}, {size} FROM {table} WHERE {where}",
            *values,
        )

    async def _count(self, name: str) -> None:
        await self.read(f"ANALYZE gone_{name}")
        ((rows, size),) = await self.read(f"SELECT COUNT(*), COALESCE(SUM(size), 0) FROM gone_{name}")
        self.rows[name], self.bytes[name] = rows, size


@asynccontextmanager
async def dry_run(
    database: Database, rules: Sequence[RetentionRule], horizons: Cutoffs
) -> AsyncIterator[DryRun]:
    async with database.backend.scratch_session() as (read, schema):
        run = DryRun(read, database.backend.bytes_in)
        await run.apply(rules, horizons, schema)
        yield run
