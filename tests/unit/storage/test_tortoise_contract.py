"""The private names of Tortoise that storage depends on. These fail when a new version changes one."""

import inspect

import pytest
from tortoise.backends.asyncpg.client import AsyncpgDBClient, TransactionWrapper
from tortoise.backends.base.client import TransactionContextPooled
from tortoise.backends.sqlite.client import SqliteClient, SqliteTransactionContext
from tortoise.connection import get_connection
from tortoise.transactions import in_transaction

from storage.db import sql
from storage.db.database import Database
from storage.models import Fact


@pytest.fixture
def opened(store, clock):
    return Database.open(store.location, clock=clock, node="a")


@pytest.mark.parametrize(
    ("method", "names"),
    [
        (SqliteClient.create_connection, "_connection _post_connect"),
        (SqliteClient._in_transaction, "_lock"),
        (SqliteTransactionContext.__aexit__, "_trxlock token"),
        (SqliteClient.execute_query, "acquire_connection"),
        (SqliteClient.execute_insert, "acquire_connection"),
        (AsyncpgDBClient._in_transaction, "_pool_init_lock"),
        (AsyncpgDBClient.execute_insert, "_translate_exceptions"),
        (TransactionWrapper.commit, "_finalized"),
        (TransactionContextPooled.__aexit__, "_finalized token"),
    ],
)
def test_tortoise_still_uses_what_our_clients_override_or_set(method, names):
    assert set(names.split()) <= {*method.__code__.co_names, *inspect.unwrap(method).__code__.co_names}


async def test_transactions_run_on_our_client(opened):
    async with opened:
        ours = type(get_connection("default")).__module__
        async with in_transaction("default") as transaction:
            assert type(transaction).__module__ == ours
    assert ours.startswith("storage.backends.")


async def test_a_row_from_our_sql_is_the_model_that_tortoise_would_load(opened):
    async with opened as database:
        await database.write(lambda tx: tx.create(Fact, key="note", value="old"))
        ours = await sql.first(Fact, "SELECT * FROM fact WHERE key = 'note'")
        assert vars(ours) == vars(await Fact.get(key="note"))
        ours.value = "new"
        await database.write(lambda tx: tx.save(ours))
        assert await Fact.filter(key="note").values_list("value", flat=True) == ["new"]


def test_a_model_names_its_table_and_columns():
    assert (Fact._meta.db_table, Fact._meta.db_pk_column) == ("fact", "key")
    assert Fact._meta.db_fields == {"key", "value"}
