"""MCP's protocol errors, as a client of `larkwatch mcp` gets them."""

import pytest

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "test-client", "version": "1"},
}


@pytest.mark.heavy
async def test_an_unknown_tool_and_a_ping_in_each_version(larkwatch):
    shim = await larkwatch.shim()
    for meta in ({}, MODERN):
        answer = await shim.answer_to(shim.request("tools/call", name="feishu_send", _meta=meta))
        assert answer["error"]["code"] == -32602
        assert "the nearest is `feishu_im_send`" in answer["error"]["message"]
    assert (await shim.answer_to(shim.begin("feishu_schedule_delete")))["result"]["isError"]

    assert (await shim.answer_to(shim.request("ping")))["result"] == {}
    assert (await shim.answer_to(shim.request("ping", _meta=MODERN)))["error"]["code"] == -32601
