"""Several real servers in this process, on one PostgreSQL database. A test says which one Feishu reaches."""

import asyncio
import os
from contextlib import suppress

import pytest

from core.home import Home
from storage.backends.postgres.coordinator import Coordinator
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from tests.behaviour.conftest import feishu, lin, mei, menu, model, no_unexpected_errors, topics
from tests.support.bot import Bot
from tests.support.hosting import Hosted
from tests.support.idle import idle
from tests.support.postgres import URL_VARIABLE, PostgresServer, empty_database
from tests.support.process import ENCRYPT_KEY, VERIFICATION_TOKEN, eventually
from tests.support.stores import PostgresStore

__all__ = ["feishu", "lin", "mei", "menu", "model", "no_unexpected_errors", "topics"]

STORAGE_KEY = "the key that all nodes share"


@pytest.fixture(scope="package")
def nodes_url():
    if url := os.environ.get(URL_VARIABLE):
        yield empty_database(url, f"nodes_{os.getpid()}")
    else:
        with PostgresServer() as server:
            yield empty_database(server.url, "nodes")


@pytest.fixture
async def shared(nodes_url, clock):
    async with Database.open(nodes_url, clock=clock, node="template"):
        store = PostgresStore(nodes_url)
    store.empty()
    yield store
    store.close()


class Cluster:
    def __init__(self, feishu, clock, model, store, folder):
        self._feishu, self._clock, self._model, self._folder = feishu, clock, model, folder
        self.store, self.bots = store, []

    def prepare(self, name):
        bot = Bot(self._feishu, Home(self._folder / name), self._clock, self.store)
        bot.settings |= {
            "node_name": name,
            "storage_key": STORAGE_KEY,
            "transport": "webhook",
            "encrypt_key": ENCRYPT_KEY,
            "verification_token": VERIFICATION_TOKEN,
            "batch_ms": 0,
        }
        bot.hosted = Hosted(bot, self._model)
        self.bots.append(bot)
        return bot

    async def start(self, *names, hosting=None, **settings):
        """The first to start is the one that sends. Feishu reaches the last."""
        bots = [self.prepare(name) for name in names]
        for bot in bots:
            await (bot.hosted.start(hosting, **settings) if hosting else bot.start(**settings))
        await self.through(bots[-1])
        return bots

    async def through(self, bot):
        await self._feishu.use_webhook(
            f"{bot.url}/feishu/events", encrypt_key=ENCRYPT_KEY, verification_token=VERIFICATION_TOKEN
        )

    async def until(self, condition):
        """For what waits on the real clock, as a lease or a handover does."""
        found = await eventually(condition)
        await idle()
        return found

    async def gone(self, bot):
        await bot.stop()
        offline = "SELECT 1 FROM node WHERE name = ? AND NOT online"
        await self.until(lambda: self.store.rows(offline, bot.settings["node_name"]))

    def turns(self):
        query = "SELECT name, state FROM turn LEFT JOIN node ON node.id = holder ORDER BY turn.id"
        return [(row["name"], row["state"]) for row in self.store.rows(query)]


@pytest.fixture
def idle_waits_for_signals(monkeypatch):
    """A signal crosses the database server, which hands a listener its signals before it answers its query."""
    listeners, heard = set(), []
    open_, hear = Coordinator.open, Coordinator._heard

    async def open_and_note(listener, *connection):
        await open_(listener, *connection)
        listeners.add(listener)

    def hear_and_note(listener, *signal):
        heard.append(signal)
        hear(listener, *signal)

    async def arrived():
        before = len(heard)
        for listener in [listener for listener in listeners if not listener._connection.is_closed()]:
            with suppress(StorageUnavailable):  # Its node has just stopped.
                await listener.value("SELECT 1")
        return len(heard) > before

    monkeypatch.setattr(Coordinator, "open", open_and_note)
    monkeypatch.setattr(Coordinator, "_heard", hear_and_note)
    monkeypatch.setattr("tests.support.idle.IN_TRANSIT", [arrived])


@pytest.fixture
async def cluster(feishu, clock, model, shared, tmp_path, monkeypatch, idle_waits_for_signals):
    monkeypatch.setattr("storage.cluster.membership.START_GRACE_SECONDS", 0)
    monkeypatch.setattr("storage.cluster.membership.RENEWALS_PER_LEASE", 40)
    cluster = Cluster(feishu, clock, model, shared, tmp_path)
    yield cluster
    await asyncio.gather(*(bot.close() for bot in cluster.bots))
