"""Nothing changes the database but through a `Transaction`, which mypy then follows back to `Database.write`."""

import ast
import re

import pytest

from tests.test_imports import sources

EXEMPT = ("sandbox", "storage.backends", "storage.db", "storage.migrations")
ORM_WRITES = {"create", "delete", "save", "update"}
"""Others have these names too, but the ORM's take only keywords."""
ORM_ONLY_WRITES = {"bulk_create", "bulk_update", "get_or_create", "update_or_create"}
SQL_WRITE = re.compile(r"\b(INSERT|UPDATE|DELETE|RETURNING)\b")


def goes_round(call: ast.Call, *, is_awaited: bool) -> bool:
    """There are no types here: an ORM write is told from a dict's `update` by being awaited, or a lambda's result."""
    receiver, _, name = ast.unparse(call.func).rpartition(".")
    if name in ("Transaction", "execute_query", "execute_script") or (receiver, name) == ("sql", "execute"):
        return True
    if receiver == "sql":
        return bool(SQL_WRITE.search(ast.unparse(call)))
    return (name in ORM_ONLY_WRITES and receiver != "tx") or (
        name in ORM_WRITES and is_awaited and not call.args
    )


def raw_writes(source: str) -> list[str]:
    nodes = list(ast.walk(ast.parse(source)))
    awaited = {node.value for node in nodes if isinstance(node, ast.Await)}
    awaited |= {node.body for node in nodes if isinstance(node, ast.Lambda) and node.args.args}
    return [
        ast.unparse(node)
        for node in nodes
        if isinstance(node, ast.Call) and goes_round(node, is_awaited=node in awaited)
    ]


def test_every_write_goes_through_a_transaction():
    found = {name: raw_writes(source) for name, source in sources().items() if not name.startswith(EXEMPT)}
    assert {name: calls for name, calls in found.items() if calls} == {}


@pytest.mark.parametrize(
    ("source", "is_raw"),
    [
        ("await row.save()", True),
        ("await Fact.filter(key=key).update(value='')", True),
        ("database.write(lambda _: Fact.create(key=key))", True),
        ("await sql.rows(f'DELETE FROM {table} RETURNING id')", True),
        ("await sql.execute(query, values)", True),
        ("Transaction(notifier)", True),
        ("await tx.save(row)", False),
        ("await facts.delete(tx, key)", False),
        ("await sql.rows('SELECT 1')", False),
        ("counts.update(more)", False),
    ],
)
def test_what_counts_as_a_raw_write(source, is_raw):
    assert bool(raw_writes(source)) == is_raw
