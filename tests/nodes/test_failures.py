"""Real processes: one is killed, one is frozen, and the database restarts under them."""

import asyncio
import json
import re
import signal
import time
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import pytest

from sandbox import Feishu
from tests.nodes.conftest import STORAGE_KEY
from tests.support import acp_agent
from tests.support.jobs import hanging, lives
from tests.support.pids import process_in, processes_in
from tests.support.postgres import PostgresServer
from tests.support.process import Larkwatch, eventually
from tests.support.stores import PostgresStore

pytestmark = pytest.mark.postgres

CONFIG = f"""
[runtimes.tester]
kind = "acp"
command = {json.dumps([str(part) for part in acp_agent.command()])}
[experts.coder]
runtime = "tester"
node = "b"
"""


@asynccontextmanager
async def two_nodes(folder, url, *, while_alone=None):
    """Turns run on b, which also sends. Feishu reaches a."""
    async with AsyncExitStack() as stack:
        feishu, nodes = await stack.enter_async_context(Feishu()), {}
        for name in "ba":
            (folder / name).mkdir()
            nodes[name] = node = await stack.enter_async_context(Larkwatch(folder / name, feishu))
            node.use_webhook()
            node.environment |= {
                "LARKWATCH_DATABASE_URL": url,
                "LARKWATCH_NODE_NAME": name,
                "LARKWATCH_STORAGE_KEY": STORAGE_KEY,
            }
            node.home.create()
            node.home.config.write_text(CONFIG)
            node.child = await node.serve()
            if while_alone and name == "b":
                await while_alone(node)
        yield feishu.owner, nodes["a"], nodes["b"]


def shown(mei, words):
    return eventually(lambda: next((one for one in mei.chat.from_bot if words in one.text), None))


async def begin(mei, then):
    await mei.says(f"!pid {then}")
    card = await shown(mei, "pid ")
    return card, process_in(card.text).pid


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_lost_node_is_taken_over_and_comes_back_without_its_processes(shared, tmp_path, blow):
    pids = tmp_path / "pids"

    async def start_a_script(node):
        owner = node.feishu.owner
        async with node.agent("http") as agent:
            await agent.call("automation_job_create", name="Hang", script=hanging(pids), timeout_seconds=900)
            await owner.clicks((await eventually(lambda: owner.chat.from_bot))[-1], "Approve")
            await agent.call("schedule_create", name="Hang", spec="every 1h", automation_job_id=1)
            await agent.call("schedule_trigger", schedule_id=1)

    async with two_nodes(tmp_path, shared.url, while_alone=start_a_script) as (mei, a, b):
        script = [
            one.pid for one in processes_in(await eventually(lambda: pids.exists() and pids.read_text()))
        ]
        card, agent = await begin(mei, f"!wait {tmp_path}/go !say too late")
        b.child.send_signal(blow)
        struck_at = time.monotonic()
        await eventually(lambda: card.title == "Interrupted")
        await shown(mei, "stopped while the script ran")
        assert time.monotonic() - struck_at < 15
        (tmp_path / "go").touch()

        await mei.says("!say I am back")
        await shown(mei, "needs the machine b")
        assert re.search(r"b +offline +1 turn\(s\) waiting", (await a.run("status")).stdout)
        if blow == signal.SIGKILL:
            await b.child.wait()
            await b.serve(reachable=False)
        else:
            b.child.send_signal(signal.SIGCONT)
        await eventually(
            lambda: (
                [row["state"] for row in shared.rows("SELECT state FROM turn ORDER BY id")]
                == ["interrupted", "succeeded"]
            )
        )
        await shown(mei, "I am back")
        await eventually(lambda: not any(lives(pid) for pid in (agent, *script)))
        assert (card.title, "too late" in card.text) == ("Interrupted", False)
        assert "Traceback" not in a.output + b.output


async def test_nodes_and_a_running_turn_outlast_a_restart_of_the_database(tmp_path):
    async def health(node):
        async with aiohttp.ClientSession() as http, http.get(f"{node.server.url}/healthz") as response:
            return response.status

    with PostgresServer() as postgres:
        async with two_nodes(tmp_path, postgres.url) as (mei, a, b):
            await begin(mei, f"!wait {tmp_path}/go !say finished")
            await asyncio.to_thread(postgres.crash)
            (tmp_path / "go").touch()
            unheard = await mei.says("!say heard")
            assert not a.feishu.delivery_of(unheard).acknowledged
            assert [await health(a), await health(b)] == [503, 503]

            await asyncio.to_thread(postgres.start)
            await shown(mei, "finished")
            await a.feishu.resend(unheard)
            await shown(mei, "heard")
            store = PostgresStore(postgres.url)
            await eventually(lambda: store.rows("SELECT state FROM turn") == [{"state": "succeeded"}] * 2)
            assert store.rows("SELECT epoch FROM node") == [{"epoch": 1}] * 2
            store.close()
            assert "Traceback" not in a.output + b.output
