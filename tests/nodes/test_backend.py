"""What the PostgreSQL backend does at the worst moments."""

import asyncio

import pytest

from storage.backends.postgres.backend import WRITE_LOCK, Postgres
from storage.backends.postgres.client import _Transaction
from storage.cluster.membership import Membership
from storage.cluster.roster import NodeInfo
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from storage.models import Event, Fact
from storage.repositories.inbox import Inbox, NewEvent
from tests.support.postgres import PostgresServer
from tests.support.process import eventually
from tests.support.stores import PostgresStore

pytestmark = pytest.mark.postgres


def note(database):
    return database.write(lambda tx: tx.create(Fact, key="note", value="kept"))


async def join(database, name):
    membership = Membership(database, recover=lambda tx, node: asyncio.sleep(0))
    await membership.join(name, NodeInfo())
    return membership


async def test_a_commit_whose_answer_is_lost_is_found_to_have_happened(shared, clock, monkeypatch):
    commit = _Transaction.commit

    async def unanswered(transaction):
        await commit(transaction)
        raise ConnectionResetError

    async with Database.open(shared.url, clock=clock, node="a") as database:
        monkeypatch.setattr(_Transaction, "commit", unanswered)
        assert (await note(database)).value == "kept"


@pytest.mark.logs_errors
async def test_a_commit_lost_in_a_crash_is_not_mistaken_for_the_one_that_got_its_id(clock, monkeypatch):
    commit = _Transaction.commit

    async def after_a_crash(transaction):
        monkeypatch.undo()
        await asyncio.to_thread(postgres.crash)
        await asyncio.to_thread(postgres.start)
        others = PostgresStore(postgres.url)
        for number in range(10):
            others.rows("INSERT INTO fact VALUES (?, '')", str(number))
        others.close()
        await commit(transaction)

    with PostgresServer() as postgres:
        async with Database.open(postgres.url, clock=clock, node="a") as database:
            monkeypatch.setattr(_Transaction, "commit", after_a_crash)
            with pytest.raises(StorageUnavailable):
                await note(database)
            assert not await Fact.exists(key="note")


async def test_a_node_that_freezes_within_a_statement_loses_its_turn_to_write(shared, clock, monkeypatch):
    monkeypatch.setattr("storage.backends.postgres.backend.STALLED_SECONDS", 0.2)
    frozen = await Postgres(shared.url, "b").connect()
    await frozen.execute(f"BEGIN; {WRITE_LOCK}")
    await frozen.prepare("SELECT $1::int")
    async with Database.open(shared.url, clock=clock, node="a") as database:
        assert (await note(database)).value == "kept"
    frozen.terminate()


async def test_events_that_come_again_while_they_are_decided_fail_neither_write(shared, clock):
    def store(*keys):
        return asyncio.gather(*(inbox.store(NewEvent(key, "test", "webhook", "oc_1", {})) for key in keys))

    async def decide(tx):
        await tx.update(Event.filter(key="one"), reason="decided")
        again = store("two", "one", "three")
        await eventually(lambda: shared.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
        await tx.update(Event.filter(key="two"), reason="decided")
        return again

    async with Database.open(shared.url, clock=clock, node="a") as database:
        inbox = Inbox(database)
        await store("one", "two")
        await (await database.write(decide))
    stored = shared.rows("SELECT key, reason, duplicates FROM event ORDER BY id")
    assert [tuple(row.values()) for row in stored] == [
        ("one", "decided", 1),
        ("two", "decided", 1),
        ("three", None, 0),
    ]


async def test_a_burst_in_many_chats_does_not_hold_up_the_lease(shared, clock):
    entered = []

    async def decide(chat):
        async with database.exclusively(f"events of {chat}"):
            entered.append(chat)

    async with Database.open(shared.url, clock=clock, node="a") as database:
        await join(database, "a")
        chats = asyncio.gather(*map(decide, range(200)))
        while not entered:  # noqa: ASYNC110
            await asyncio.sleep(0)
        await database.backend.renew_lease(8)
        assert len(entered) < 10
        await chats
