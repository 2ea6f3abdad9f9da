"""The official MCP client, in a process of its own, is killed just after a result has reached it."""

import asyncio
import json
import sys
from subprocess import PIPE

import pytest

from tests.support.agent import actions, redelivered
from tests.support.process import PATIENCE_SECONDS, eventually

CLIENT = """
import asyncio, json, os, signal, sys
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def main(url, token, tool, arguments):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=None, trust_env=False)
    async with http, Client(streamable_http_client(url, http_client=http)) as client:
        assert not (await client.call_tool(tool, arguments)).is_error
        os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(main(*json.load(sys.stdin)))
"""


async def call_and_die(larkwatch, tool, **arguments):
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", CLIENT, stdin=PIPE, env={})
    given = [f"{larkwatch.server.url}/mcp", larkwatch.home.agent_token(), tool, arguments]
    try:
        await asyncio.wait_for(child.communicate(json.dumps(given).encode()), PATIENCE_SECONDS)
    finally:
        if child.returncode is None:
            child.kill()
    assert child.returncode == -9


@pytest.mark.heavy
async def test_its_next_life_gets_the_batch_and_the_answer(larkwatch, mei):
    await larkwatch.serve()
    await mei.says("deploy the shop")
    await call_and_die(larkwatch, "feishu_im_watch", timeout=30)
    asking = asyncio.create_task(
        call_and_die(larkwatch, "feishu_im_send_confirm", receive_id=mei.chat.id, title="Go?", blocking=True)
    )
    await eventually(lambda: any("Go?" in message.text for message in mei.chat.from_bot))
    await mei.clicks(mei.last_card, "Confirm")
    await asking
    async with larkwatch.agent("http") as agent:
        await agent.call("feishu_schedule_list")
        again = await agent.watch(timeout=30)
        assert (redelivered(again), actions(again)) == (["deploy the shop"], ["confirm"])
        await agent.call("feishu_schedule_list")
        assert (await agent.watch(timeout=0.001))["timed_out"]
