import asyncio
import shutil

import pytest

from core.errors import Refusal
from storage.backends.postgres import Postgres
from storage.db.database import Database
from tests.support.postgres import empty_database
from tests.support.stores import PostgresStore

pytestmark = pytest.mark.postgres


async def test_nodes_that_start_together_migrate_once(nodes_url, clock):
    url = empty_database(nodes_url, f"{nodes_url.rpartition('/')[2]}_fresh")

    async def start(node):
        async with Database.open(url, clock=clock, node=node):
            pass

    await asyncio.gather(*map(start, "abc"))
    store = PostgresStore(url)
    applied = [row["name"] for row in store.rows("SELECT name FROM tortoise_migrations")]
    store.close()
    assert applied and len(applied) == len(set(applied))


async def test_a_node_that_does_not_fit_in_is_refused_with_the_fix(cluster):
    (a,) = await cluster.start("a")
    copy = cluster.prepare("copy")
    shutil.copytree(a.home.path, copy.home.path)
    for bot, settings, words in [
        (copy, {}, "delete the file node-id"),
        (cluster.prepare("b"), {"node_name": "a"}, "already called a"),
        (cluster.prepare("c"), {"storage_key": None}, "storage key is not that of the node a"),
        (cluster.prepare("d"), {"app_id": "cli_other"}, "serves the app"),
    ]:
        with pytest.raises(Refusal, match=words):
            await bot.start(**settings)
    assert a.rows("SELECT name, epoch FROM node") == [{"name": "a", "epoch": 1}]

    (copy.home.path / "node-id").unlink()
    await copy.start()
    nodes = (await a.call("status"))["nodes"]
    assert [(one["name"], one["online"], one["is_this_one"]) for one in nodes] == [
        ("a", True, True),
        ("copy", True, False),
    ]


async def test_a_takeover_spares_the_nodes_next_start(cluster):
    _, b = await cluster.start("a", "b")
    starting = await Postgres(cluster.store.url, b.home.node_id()).connect()
    await cluster.gone(b)
    assert await starting.fetchval("SELECT 1") == 1
    starting.terminate()


async def test_a_nodes_tokens_work_on_the_others_until_it_is_forgotten(cluster):
    a, b = await cluster.start("a", "b")

    async def answers():
        tokens = (b.home.operator_token(), b.home.agent_token(), "another")
        return [(await a.request("POST", "/api/status", token=token, json={})).status for token in tokens]

    assert await answers() == [200, 403, 401]
    assert b.home.operator_token() not in str(a.rows("SELECT * FROM node"))
    await cluster.gone(b)
    assert await answers() == [200, 403, 401]
    await a.call("node_forget", name="b")
    assert await answers() == [401, 401, 401]
