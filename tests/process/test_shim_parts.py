"""The shim's decisions, without processes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.shared.inbound import InboundModernRoute, classify_inbound_request

from bot.mcp_proxy.call import ClientCall
from bot.mcp_proxy.launcher import LaunchDecision, decide_launch
from bot.mcp_proxy.upstream import DeliveredCursor, event_data
from bot.process.lock import ServerRecord, ServerState

pytestmark = pytest.mark.sqlite_only

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def ended(*, detached, cleanly=False, stopped=False):
    return ServerState(
        ServerRecord(pid=1, started_at=1, detached=detached, exited_cleanly=cleanly), stopped=stopped
    )


@pytest.mark.parametrize(
    ("state", "newly_launched", "away", "expected"),
    [
        pytest.param(ServerState(), True, 0, LaunchDecision.START, id="first use"),
        pytest.param(
            ended(detached=True, stopped=True), True, 0, LaunchDecision.START, id="new shim after stop"
        ),
        pytest.param(
            ended(detached=True, stopped=True), False, 0, LaunchDecision.GIVE_UP, id="old shim after stop"
        ),
        pytest.param(ended(detached=True), False, 0, LaunchDecision.START, id="background crash"),
        pytest.param(ended(detached=False), False, 9.9, LaunchDecision.WAIT, id="systemd may bring it back"),
        pytest.param(ended(detached=False), False, 10, LaunchDecision.START, id="nobody brought it back"),
        pytest.param(ended(detached=True, cleanly=True), False, 9.9, LaunchDecision.WAIT, id="restarting"),
        pytest.param(
            ended(detached=False, cleanly=True), False, 10, LaunchDecision.GIVE_UP, id="Ctrl-C was meant"
        ),
    ],
)
def test_absent_server(state, newly_launched, away, expected):
    assert decide_launch(state, newly_launched=newly_launched, away_seconds=away) is expected


@given(st.text() | st.sampled_from(["=?base64?eA==?=", " padded", "a\r\nInjected: 1"]))
def test_the_sdk_accepts_the_routing_headers_for_any_tool_name(name):
    body = {"method": "tools/call", "params": {"name": name, "_meta": ENVELOPE}}
    headers = ClientCall(1, body["method"], body["params"], b"").headers(None)
    assert all(value.isascii() and value.isprintable() for value in headers.values())
    verdict = classify_inbound_request(body, headers={key.lower(): value for key, value in headers.items()})
    assert isinstance(verdict, InboundModernRoute)


def test_failure_takes_the_shape_that_the_request_expects():
    assert ClientCall(1, "tools/list", None, b"").failure("Down.")["error"]["message"] == "Down."
    assert "resultType" not in ClientCall(1, "tools/call", {}, b"").failure("Down.")["result"]
    assert (
        ClientCall(1, "tools/call", {"_meta": ENVELOPE}, b"").failure("Down.")["result"]["resultType"]
        == "complete"
    )


def test_progress_needs_a_token_and_zero_is_one():
    assert ClientCall(1, "tools/call", {}, b"").progress(1, None) is None
    assert ClientCall(1, "tools/call", {"_meta": {"progressToken": 0}}, b"").progress(1, None)


def batch(**content):
    return {"result": {"content": [{"type": "text", "text": json.dumps(content)}]}}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        pytest.param(batch(messages=[], fired_schedules=[{}], cursor="new"), "new", id="a fire"),
        pytest.param(batch(messages=[], timed_out=True, cursor="new"), "old", id="no events"),
        pytest.param({"result": {"isError": True, "content": [{"text": "No."}]}}, "old", id="tool error"),
        pytest.param({"error": {}}, "old", id="protocol error"),
    ],
)
def test_cursor_moves_only_with_events(answer, expected):
    cursor = DeliveredCursor()
    cursor.delivered(1, batch(messages=[{}], cursor="old"), now=0)
    cursor.delivered(2, answer, now=0)
    assert cursor.value == expected


@pytest.mark.parametrize(
    ("request_id", "seconds", "expected"),
    [
        pytest.param(1, 5, None, id="crossed the result"),
        pytest.param(1, 5.1, "c1", id="long after"),
        pytest.param("1", 0, "c1", id="another call"),
    ],
)
def test_cancel_after_delivery(request_id, seconds, expected):
    cursor = DeliveredCursor()
    cursor.delivered(1, batch(messages=[{}], cursor="c1"), now=0)
    cursor.dropped(request_id, now=seconds)
    assert cursor.value == expected


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
async def test_events_are_read_however_the_stream_is_cut(size):
    stream = b": ping\r\n\r\nid: 1\r\ndata:\r\n\r\ndata: a\r\n\r\ndata:b\ndata: c\n\ndata: cut short"

    async def chunks():
        for start in range(0, len(stream), size):
            yield stream[start : start + size]

    assert [data async for data in event_data(chunks())] == [b"a", b"b\nc"]
