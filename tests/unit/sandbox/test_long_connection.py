import json

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.push.frames import CONTROL, BadFrame, Frame
from tests.support.idle import idle
from tests.unit.sandbox.clients import endpoint

PING = bytes.fromhex("08001000180720002a0c0a0474797065120470696e67")
UINT64 = st.integers(0, 2**64 - 1)


def test_ping_vector():
    assert Frame(0, 0, 7, CONTROL, {"type": "ping"}).encode() == PING


@given(
    st.builds(
        Frame, UINT64, UINT64, st.just(7), st.just(1), st.dictionaries(st.text(), st.text()), st.binary()
    )
)
def test_frames_survive_the_wire(frame):
    assert Frame.decode(frame.encode()) == frame


@pytest.mark.parametrize("data", [PING[2:], PING[:-1], b"\x08\x80", b"\x0b"])
def test_bad_frames(data):
    with pytest.raises(BadFrame):
        Frame.decode(data)


async def refusal(http, url):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
        await http.ws_connect(url)
    return refused.value.headers["handshake-status"], refused.value.headers.get("handshake-autherrcode")


async def test_wrong_secret_is_refused_with_http_200(feishu, http):
    reply = await endpoint(feishu, http, AppSecret="wrong")
    assert (reply.status, reply.code) == (200, 1000040345)


async def test_url_works_once(feishu, http):
    url = (await endpoint(feishu, http)).data["URL"]
    feishu.faults.refuse_connections(1, status=403)
    assert await refusal(http, url) == ("403", None)
    async with http.ws_connect(url):
        assert await refusal(http, url) == ("514", "1000040344")


async def test_fifty_connections_share_the_events(feishu, http, listen, mei):
    apps = [await listen() for _ in range(50)]
    assert await refusal(http, (await endpoint(feishu, http)).data["URL"]) == ("514", "1000040350")
    for _ in range(20):
        await mei.says("hi")
    counts = [len(app.envelopes) for app in apps]
    assert sum(counts) == 20
    assert max(counts) < 5


async def test_pong_carries_the_config(app, feishu):
    feishu.quirks.ping_interval = 30
    await app.socket.send_bytes(PING)
    await idle()
    assert app.frames[0].headers == {"type": "pong"}
    assert json.loads(app.frames[0].payload)["PingInterval"] == 30


async def test_mute_connection_carries_nothing_but_the_next_one_works(app, clock, feishu, listen, mei):
    feishu.faults.mute()
    await app.socket.send_bytes(PING)
    message = await mei.says("hi", wait=False)
    await clock.advance(seconds=3)
    assert (app.frames, feishu.connections) == ([], 1)
    await app.close()
    await listen()
    await clock.advance(seconds=15)
    assert message.acknowledged


async def test_dropping_the_connection_ends_the_attempt(app, feishu, mei):
    app.code = None
    message = await mei.says("hi", wait=False)
    await idle()
    await feishu.drop_connections()
    await idle()
    assert app.socket.closed
    assert feishu.delivery_of(message).failures == ["the connection closed before the acknowledgement"]


async def test_split_frames_cut_through_characters(app, feishu, mei):
    feishu.quirks.split_frames = 7
    await mei.says("汉字" * 20, wait=False)
    await idle()
    assert [int(frame.headers["seq"]) for frame in app.frames] == list(
        range(int(app.frames[0].headers["sum"]))
    )
    assert any("\ufffd" in frame.payload.decode(errors="replace") for frame in app.frames)
    assert "汉字" * 20 in b"".join(frame.payload for frame in app.frames).decode()


async def test_mistakes_on_the_wire_are_noted(app, feishu, mei):
    app.code = None
    message = await mei.says("hi", wait=False)
    await idle()
    await app.socket.send_bytes(PING[4:])
    await app.acknowledge(log_id=0)
    await idle()
    assert not message.acknowledged
    assert "missing: SeqID, LogID" in feishu.violations[0]
    assert "must echo its frame" in feishu.violations[1]
