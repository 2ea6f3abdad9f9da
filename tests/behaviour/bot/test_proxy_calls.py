"""The short path for the proxy's tool calls answers as the MCP library's transport does."""

import json

import pytest
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from bot.protocol import PROXY_HEADER
from bot.web.mcp import proxy_calls

CALLS = [
    {"name": "feishu_schedule_list"},
    {"name": "feishu_schedule_delete", "arguments": {"id": "没有"}},
    {"name": "no_such_tool", "arguments": {}},
    {"name": "feishu_im_watch", "arguments": {"timeout": 0.25}},
    {"name": "feishu_im_watch", "arguments": {"timeout": 0.25}, "_meta": {"progressToken": 3}},
]


async def messages_for(bot, version, params):
    headers = {
        PROXY_HEADER: "one",
        "MCP-Protocol-Version": version,
        "Accept": "application/json, text/event-stream",
    }
    call = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}
    response = await bot.clock.run(
        bot.request("POST", "/mcp", token=bot.home.agent_token(), headers=headers, json=call)
    )
    assert response.status == 200
    lines = (line.removeprefix("data: ") for line in (await response.text()).splitlines())
    return [json.loads(line) for line in lines if line.startswith("{")]


@pytest.mark.parametrize("version", sorted(HANDSHAKE_PROTOCOL_VERSIONS))
async def test_results_failures_and_progress_are_the_librarys(bot, monkeypatch, version):
    answer, answered = proxy_calls.answer, []
    monkeypatch.setattr(proxy_calls, "answer", lambda *given: answered.append(given) or answer(*given))
    ours = [await messages_for(bot, version, params) for params in CALLS]
    monkeypatch.setattr(proxy_calls, "plain_tool_call", lambda visit, body: None)
    theirs = [await messages_for(bot, version, params) for params in CALLS]
    assert len(answered) == len(CALLS)
    assert ours[-1][0]["method"] == "notifications/progress"
    assert ours == theirs
