"""From SQLite into PostgreSQL: every value, or nothing."""

import json

import pytest

from core.errors import Refusal
from storage.backends import backend_for
from storage.db.database import Database
from storage.db.schema import known_migrations
from storage.models import Fact
from storage.move import move
from tests.support import formats
from tests.support.postgres import empty_database
from tests.support.stores import SqliteStore

pytestmark = pytest.mark.postgres


@pytest.fixture
def source(path):
    return SqliteStore(formats.unpack(formats.CURRENT, path))


def moved(source, store, check_unused=lambda: None):
    return move(source.location, store.url, scratch=source.location.parent, check_unused=check_unused)


def values(store, table):
    def plain(value):
        return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else value

    rows = [
        {name: plain(value) for name, value in row.items()} for row in store.rows(f'SELECT * FROM "{table}"')
    ]
    return sorted(rows, key=lambda row: str(next(iter(row.values()))))


async def test_every_value_arrives_and_ids_go_on_past_those_that_were_pruned(source, store):
    source.rows("UPDATE sqlite_sequence SET seq = 500 WHERE name = 'turn'")
    counts = await moved(source, store)
    assert counts == formats.counts_in(source.location)
    for table in counts:
        assert values(store, table) == values(source, table), table
    assert store.rows("SELECT nextval('turn_id_seq')") == [{"nextval": 501}]
    assert [path.name for path in source.location.parent.iterdir() if path.name != "home"] == ["larkwatch.db"]


async def test_a_nul_survives(source, store, clock):
    source.rows("INSERT INTO fact VALUES ('odd', ?)", "a\0b")
    await moved(source, store)
    async with Database.open(store.url, clock=clock, node="a"):
        assert (await Fact.get(key="odd")).value == "a\0b"


async def test_nothing_is_moved_if_a_count_differs_or_the_file_changes(source, store):
    store.rows("CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    store.rows("CREATE TRIGGER lose BEFORE INSERT ON mail FOR EACH ROW EXECUTE FUNCTION lose()")
    try:
        with pytest.raises(Refusal, match=r"0 of the \d+ rows of mail"):
            await moved(source, store)
    finally:
        store.rows("DROP FUNCTION lose CASCADE")
    with pytest.raises(Refusal, match="changed meanwhile"):
        await moved(source, store, lambda: source.rows("UPDATE node SET epoch = epoch + 1"))
    assert store.rows("SELECT 1 FROM event") == []


async def test_looking_at_a_database_makes_no_table(store):
    assert await backend_for(store.url, "doctor").inspect() == known_migrations()
    empty = backend_for(empty_database(store.url, "looked_at"), "doctor")
    assert await empty.inspect() == await empty.inspect() == set()
