import asyncio
import itertools
import json
import logging
from datetime import timedelta

import pytest

from feishu import long_connection as connection_module
from feishu.content import text_of
from feishu.errors import BadCredentials
from feishu.events import Click
from feishu.long_connection import LongConnection
from feishu.messages import Message
from tests.support.idle import idle
from tests.unit.feishu.samples import card


class Receiver:
    """Acknowledges each event at once, unless a test replaces `handle`."""

    def __init__(self, client, clock):
        self.events, self.states = [], []
        self.connection = LongConnection(
            client, clock=clock, on_event=self._on_event, on_state=self.states.append
        )
        self.task = None

    async def start(self):
        self.task = asyncio.create_task(self.connection.run())
        await idle()

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        assert self.task.cancelled()

    async def handle(self, envelope, acknowledge):
        await acknowledge(None)

    async def _on_event(self, envelope, acknowledge):
        self.events.append(envelope)
        await self.handle(envelope, acknowledge)

    @property
    def texts(self):
        return [text_of(Message.from_event(envelope.event)) for envelope in self.events]


@pytest.fixture
async def offline(client, clock):
    receiver = Receiver(client, clock)
    yield receiver
    await receiver.stop()


@pytest.fixture
async def receiver(offline):
    await offline.start()
    return offline


@pytest.fixture
async def question(client, mei):
    await client.send(mei.open_id, "interactive", json.dumps(card()), uuid="u1")
    return mei.last_card


def hold_events(receiver):
    """Each event waits for the returned gate, as it would for a commit."""
    committed = asyncio.Event()

    async def handle(envelope, acknowledge):
        await committed.wait()
        await acknowledge(None)

    receiver.handle = handle
    return committed


async def test_many_events_are_in_flight_and_none_is_acknowledged_early(receiver, mei):
    committed = hold_events(receiver)
    said = [await mei.says(str(number), wait=False) for number in range(100)]
    await idle()
    assert receiver.texts == [str(number) for number in range(100)]
    assert not any(message.acknowledged for message in said)
    committed.set()
    await idle()
    assert all(message.acknowledged for message in said)


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_split_event_is_joined_before_it_is_decoded(receiver, feishu, mei, reverse):
    feishu.quirks.split_frames, feishu.quirks.reverse_split_frames = 50, reverse
    assert (await mei.says("检查日志🙂" * 40)).acknowledged
    assert receiver.texts == ["检查日志🙂" * 40]


@pytest.mark.parametrize("frame", ["event", "card"])
@pytest.mark.parametrize("toast", ["收到", None])
async def test_a_click_is_answered_in_either_frame(receiver, feishu, mei, question, frame, toast):
    feishu.quirks.click_frame = frame
    receiver.handle = lambda _, acknowledge: acknowledge(
        toast and {"toast": {"type": "info", "content": toast}}
    )
    result = await mei.clicks(question, "Go")
    assert (result.error, result.toast) == (None, toast)
    click = Click.from_event(receiver.events[0].event)
    assert (click.open_id, click.message_id, click.value) == (mei.open_id, question.id, {"action": "go"})


@pytest.mark.parametrize("raises", [True, False], ids=["raises", "forgets"])
async def test_an_event_that_a_handler_fails_comes_again(receiver, clock, mei, caplog, raises):
    async def fail_once(envelope, acknowledge):
        del receiver.handle
        if raises:
            raise ConnectionError("the database is away")

    receiver.handle = fail_once
    said = await clock.run(mei.says("hello"), within=0)
    assert not said.acknowledged
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    await clock.advance(seconds=15)
    assert said.acknowledged and receiver.states == [True]


async def test_a_malformed_payload_ends_nothing(receiver, feishu, mei):
    assert not (await feishu.push_envelope({"schema": "2.0", "header": {}})).acknowledged
    assert (await mei.says("hello")).acknowledged
    assert (receiver.texts, receiver.states) == (["hello"], [True])


async def test_a_backlog_is_left_with_feishu(receiver, clock, mei, monkeypatch):
    monkeypatch.setattr(connection_module, "MAX_IN_FLIGHT", 2)
    committed = hold_events(receiver)
    said = [await mei.says(str(number), wait=False) for number in range(3)]
    await idle()
    assert receiver.texts == ["0", "1"]
    committed.set()
    await clock.advance(seconds=20)
    assert all(message.acknowledged for message in said)


async def test_a_handler_outlives_its_socket_and_learns_of_the_loss(receiver, feishu, clock, mei):
    outcomes = []

    async def handle(envelope, acknowledge):
        await clock.sleep(2)
        try:
            await acknowledge(None)
        except ConnectionError:
            outcomes.append("lost")
            raise
        outcomes.append("acknowledged")

    receiver.handle = handle
    await mei.says("hello", wait=False)
    await idle()
    await feishu.drop_connections()
    await clock.advance(seconds=20)
    assert (outcomes, receiver.states) == (["lost", "acknowledged"], [True, False, True])


async def test_five_refusals_and_then_recovery(receiver, feishu, clock, mei):
    feishu.faults.refuse_connections(5)
    await feishu.drop_connections()
    await clock.advance(seconds=5)
    assert not receiver.connection.connected and "refused" in receiver.connection.problem
    await clock.run(feishu.connected(), within=30)
    assert (receiver.connection.problem, receiver.states) == (None, [True, False, True])
    assert (await mei.says("hello")).acknowledged


async def test_a_mute_socket_is_replaced(receiver, feishu, clock, mei):
    feishu.faults.mute()
    said = await mei.says("anyone there?", wait=False)
    await clock.advance(seconds=40)
    assert "mute" in receiver.connection.problem
    await clock.advance(seconds=1)
    assert receiver.states == [True, False, True]
    await clock.run(feishu.until(lambda: said.acknowledged), within=330)


@pytest.mark.parametrize(("suggested", "pings"), [(120, 11), (20, 16)])
async def test_a_quiet_socket_is_pinged_and_kept(offline, feishu, clock, suggested, pings):
    feishu.quirks.ping_interval = suggested
    await offline.start()
    await clock.advance(minutes=5)
    assert (feishu.pings, offline.states) == (pings, [True])


async def test_waking_from_sleep_does_not_look_like_a_mute_socket(receiver, clock):
    await clock.jump(hours=8)
    assert receiver.states == [True]


async def test_it_tries_for_ever_and_at_least_every_minute(offline, feishu, clock, caplog):
    feishu.faults.fail("ws_endpoint", status=503, times=None)
    await offline.start()
    await clock.advance(minutes=30)
    gaps = [b.time - a.time for a, b in itertools.pairwise(feishu.calls_to("ws_endpoint"))]
    assert gaps[0] < timedelta(seconds=1)
    assert all(timedelta(seconds=30) <= gap <= timedelta(minutes=1) for gap in gaps[7:])
    assert len(caplog.records) == 1
    feishu.faults.clear()
    await clock.run(feishu.connected(), within=60)


@pytest.mark.parametrize(
    ("refusal", "problem"),
    [({"status": 514, "code": 1000040350}, "stop its other clients"), ({"status": 403}, "status 403")],
)
async def test_what_the_sdk_calls_fatal_is_reported_and_retried(offline, feishu, clock, refusal, problem):
    feishu.faults.refuse_connections(1, **refusal)
    await offline.start()
    assert problem in offline.connection.problem
    await clock.advance(seconds=1)
    assert offline.connection.connected


async def test_a_wrong_secret_ends_the_first_attempt(client_with, clock):
    async with client_with(app_secret="mistyped-secret") as client:
        with pytest.raises(BadCredentials, match="LARK_APP_SECRET"):
            await clock.run(Receiver(client, clock).connection.run(), within=0)


async def test_the_wrong_brand_ends_the_first_attempt(client, feishu, clock):
    feishu.faults.fail("ws_endpoint", code=1000040351, status=200)
    with pytest.raises(BadCredentials, match="LARK_DOMAIN"):
        await clock.run(Receiver(client, clock).connection.run(), within=0)


async def test_credentials_that_once_worked_are_tried_again(receiver, feishu, clock):
    feishu.faults.fail("ws_endpoint", code=1000040351, status=200, times=3)
    await feishu.drop_connections()
    await clock.advance(seconds=10)
    assert receiver.states == [True, False, True]


async def test_the_url_is_never_logged(offline, feishu, clock, caplog):
    caplog.set_level(logging.DEBUG, logger="feishu")
    feishu.faults.refuse_connections(2)
    await offline.start()
    await clock.advance(seconds=5)
    feishu.faults.outage()
    await clock.advance(seconds=5)
    assert "Connected" in caplog.text and "refused" in caplog.text
    assert "device_id" not in caplog.text + offline.connection.problem


@pytest.mark.parametrize("mute", [False, True])
async def test_stopping_needs_no_time_and_acknowledges_nothing(receiver, feishu, clock, mei, mute):
    hold_events(receiver)
    said = await mei.says("hello", wait=False)
    await idle()
    if mute:
        feishu.faults.mute()
    await clock.run(receiver.stop(), within=0)
    assert (receiver.states, feishu.connections, said.acknowledged) == ([True, False], 0, False)
