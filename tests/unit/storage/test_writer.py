"""The one writer: jobs share a commit, and still succeed or fail alone."""

import asyncio
import itertools
import sqlite3

import aiosqlite
import pytest

from storage.db import sql
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from storage.db.transaction import bind
from storage.models import Fact
from storage.repositories.inbox import Inbox, NewEvent
from tests.support.idle import idle

ORDER = itertools.count()
NOTES = "SELECT key FROM fact WHERE key != 'write_check' AND key NOT LIKE 'last commit %' ORDER BY value"


@pytest.fixture
def opened(store, clock):
    """Not a fixture that yields, since the models work only in the task that opened them."""
    return Database.open(store.location, clock=clock, node="a")


def committed(store, query=NOTES):
    return [row["key"] for row in store.rows(query)]


async def note(tx, key, value=""):
    await tx.create(Fact, key=key, value=f"{next(ORDER):06}{value}")
    return key


async def test_a_job_that_fails_is_rolled_back_alone(opened, store):
    followed, seen_outside = [], []

    async def job(tx, key):
        await note(tx, key)
        tx.after_commit(lambda: followed.append(key))
        seen_outside.extend(committed(store))
        if key == "bad":
            raise ValueError(key)
        return key

    async with opened as database:
        writes = [database.write(bind(job, key)) for key in ("first", "bad", "last")]
        first, bad, last = await asyncio.gather(*writes, return_exceptions=True)
        assert (first, type(bad), last) == ("first", ValueError, "last")
        assert committed(store) == followed == ["first", "last"]
    assert seen_outside == [], "the three shared one commit"


async def test_so_is_one_that_comes_first(opened, store):
    async def bad(tx):
        await note(tx, "bad")
        raise ValueError

    async with opened as database:
        writes = [database.write(bad), database.write(bind(note, "next"))]
        failure, result = await asyncio.gather(*writes, return_exceptions=True)
        assert (type(failure), result, database.problem) == (ValueError, "next", None)
        assert committed(store) == ["next"]


async def test_a_write_whose_caller_is_cancelled_halfway_is_finished(opened, store):
    async def job(tx):
        await note(tx, "one")
        caller.cancel()
        await note(tx, "two")

    async def call():
        await database.write(job)

    async with opened as database:
        caller = asyncio.create_task(call())
        await idle()
        assert caller.cancelled()
        await database.write(bind(note, "next"))
        assert committed(store) == ["one", "two", "next"]


async def test_acknowledgements_go_first_but_starve_nothing(opened, store):
    async with opened as database:
        ordinary = [database.write(bind(note, f"ordinary {n}")) for n in range(3)]
        await database.write(bind(note, "urgent"), urgent=True)
        await asyncio.gather(*ordinary)
    assert committed(store) == ["urgent", "ordinary 0", "ordinary 1", "ordinary 2"]


async def test_an_acknowledgement_joins_the_commit_under_way_and_ends_it(opened, store):
    begun, seen_outside = asyncio.Event(), {}

    async def job(tx, key):
        begun.set()
        await note(tx, key)
        seen_outside[key] = committed(store)

    async with opened as database:
        ordinary = [database.write(bind(job, key)) for key in ("first", "second")]
        await begun.wait()
        await asyncio.gather(database.write(bind(job, "urgent"), urgent=True), *ordinary)
    assert seen_outside == {"first": [], "urgent": [], "second": ["first", "urgent"]}


@pytest.mark.sqlite_only
async def test_a_full_disk_fails_the_whole_commit_until_there_is_room(opened, store, clock):
    async with opened as database:
        await sql.rows("PRAGMA max_page_count = 1")
        writes = [database.write(bind(note, "small")), database.write(bind(note, "big", "x" * 10**6))]
        failures = await asyncio.gather(*writes, return_exceptions=True)
        assert [type(failure) for failure in failures] == [StorageUnavailable] * 2
        assert ("full" in database.problem, committed(store)) == (True, [])

        patient = asyncio.create_task(database.write_with_retry(bind(note, "big", "x" * 10**6)))
        await clock.advance(seconds=12)
        assert not patient.done()
        await sql.rows("PRAGMA max_page_count = 100000")
        await clock.run(patient, within=5)
        assert (database.problem, committed(store)) == (None, ["big"])


async def test_a_misbehaving_job_does_not_stop_the_writer(opened, caplog):
    async def fails_afterwards(tx):
        tx.after_commit(lambda: 1 / 0)

    async with opened as database, asyncio.timeout(10):
        await database.write(fails_afterwards)
        with pytest.raises(RuntimeError, match="inside a write"):
            await database.write(lambda tx: database.write(bind(note, "nested")))
        assert await database.write(bind(note, "next")) == "next"
    assert "ZeroDivisionError" in caplog.text


async def test_a_transaction_that_was_kept_changes_nothing(opened, store):
    async def keep(tx):
        return tx

    async with opened as database:
        kept = await database.write(keep)
        with pytest.raises(RuntimeError, match="has ended"):
            await note(kept, "late")
        with pytest.raises(RuntimeError, match="has ended"):
            await kept.insert("fact", key="late", value="")
        with pytest.raises(RuntimeError, match="has ended"):
            kept.signal("late")
    assert committed(store) == []


async def test_closing_commits_what_was_submitted_and_refuses_the_rest(opened, store):
    async with opened as database:
        database.write(bind(note, "last words"))
    assert committed(store) == ["last words"]
    with pytest.raises(StorageUnavailable, match="shutting down"):
        database.write(bind(note, "too late"))


async def test_events_that_arrive_together_are_stored_in_order_and_once(opened, store):
    keys = [str(number) for number in range(1200)]
    async with opened as database:
        inbox = Inbox(database)
        stored = [inbox.store(NewEvent(key, "test", "test", "oc_1", {})) for key in [*keys, "7", "1199"]]
        stored.pop(0).cancel()
        await asyncio.gather(*stored)
        assert committed(store, "SELECT key FROM event ORDER BY id") == keys
        await idle()  # On PostgreSQL, a repeat is counted after it is acknowledged.
        assert committed(store, "SELECT key FROM event WHERE duplicates = 1 ORDER BY id") == ["7", "1199"]


@pytest.mark.sqlite_only
async def test_a_transaction_that_cannot_begin_holds_up_no_later_query(opened, store, monkeypatch):
    async def out_of_memory(connection, query, *values):
        raise sqlite3.OperationalError("out of memory")

    async with opened as database:
        with monkeypatch.context() as patched:
            patched.setattr(aiosqlite.Connection, "execute_fetchall", out_of_memory)
            with pytest.raises(StorageUnavailable):
                await database.write(bind(note, "refused"))
        await database.write(bind(note, "later"))
        reading = asyncio.create_task(sql.rows(NOTES))
        await idle()
        assert reading.done()
        assert [row[0] for row in reading.result()] == ["later"]
