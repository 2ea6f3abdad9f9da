"""Tokens, pacing and failures, over the wire."""

import asyncio
import json
import socket
import traceback

import pytest

from feishu.errors import BadCredentials, FeishuError, QuotaSpent, Unreachable
from tests.support.idle import idle
from tests.unit.feishu.samples import card, text


def hello(client, person, uuid="u1", **options):
    return client.send(person.open_id, "text", text(f"hello {uuid}"), uuid=uuid, **options)


def refusals(feishu):
    return [call.code for call in feishu.calls if call.code]


async def failure_of(clock, call):
    with pytest.raises(FeishuError) as caught:
        await clock.run(call)
    return caught.value


async def test_calls_share_one_token_and_one_renewal(client, feishu):
    await asyncio.gather(*(client.bot_info() for _ in range(10)))
    feishu.expire_tokens()
    await asyncio.gather(*(client.bot_info() for _ in range(10)))
    assert len(feishu.calls_to("token")) == 2


@pytest.mark.parametrize("minutes", [7, 119, 300])
async def test_no_call_carries_an_expired_token(client, feishu, clock, minutes):
    for _ in range(20):
        await client.bot_info()
        await clock.advance(minutes=minutes)
    assert refusals(feishu) == []
    assert len(feishu.calls_to("token")) <= 1 + 20 * minutes / 100


async def test_a_renewal_that_hangs_holds_up_no_call(client, feishu, clock):
    await client.bot_info()
    await clock.advance(minutes=110)
    feishu.faults.hang("token")
    await clock.run(client.bot_info(), within=0)
    assert len(feishu.calls_to("token")) == 2


async def test_a_cancelled_call_does_not_cancel_the_renewal_that_others_await(client, feishu):
    feishu.faults.hang("token")
    first, second = (asyncio.create_task(client.bot_info()) for _ in range(2))
    await idle()
    first.cancel()
    feishu.faults.clear()
    assert (await second).enabled


async def test_a_token_is_replaced_only_once_per_call(client, feishu, clock, mei):
    feishu.faults.fail("send", code=99991663, times=None)
    assert (await failure_of(clock, hello(client, mei))).code == 99991663
    assert len(feishu.calls_to("send")) == 2


async def test_a_wrong_secret(client_with, clock):
    async with client_with(app_secret="mistyped-secret") as client:
        error = await failure_of(clock, client.bot_info())
    assert isinstance(error, BadCredentials) and "LARK_APP_SECRET" in str(error)


async def test_an_error_never_repeats_the_secret(client, feishu, clock):
    feishu.faults.fail("token", code=424242, msg=f"cannot use {feishu.app_secret}")
    error = await failure_of(clock, client.bot_info())
    assert "cannot use" in str(error) and feishu.app_secret not in "".join(traceback.format_exception(error))


async def test_one_chat_gets_five_a_second_and_holds_up_no_other(client, feishu, clock, mei):
    lin = feishu.person("Lin")
    burst = asyncio.gather(
        *(hello(client, mei, f"u{number}") for number in range(12)), hello(client, lin, "other")
    )
    await idle()
    assert (len(mei.chat.from_bot), len(lin.chat.from_bot)) == (5, 1)
    await clock.run(burst, within=2)
    assert (len(mei.chat.from_bot), refusals(feishu)) == (12, [])


async def test_sends_and_replies_share_a_chats_pace(client, feishu, clock, mei):
    said = await mei.says("Hi", wait=False)
    sends = [client.send(mei.chat.id, "text", text("a"), uuid=f"s{n}") for n in range(4)]
    replies = [client.reply(said.id, "text", text("b"), uuid=f"r{n}", pace_key=mei.chat.id) for n in range(4)]
    await clock.run(asyncio.gather(*sends, *replies))
    assert refusals(feishu) == []


async def test_updates_to_one_card_are_paced(client, feishu, clock, mei):
    sent = await client.send(mei.open_id, "interactive", json.dumps(card()), uuid="u1")
    await clock.run(
        asyncio.gather(*(client.patch_card(sent.message_id, json.dumps(card())) for _ in range(11)))
    )
    assert refusals(feishu) == []


async def test_at_the_apis_limit_private_chats_go_first(client, feishu, clock, mei):
    groups = [feishu.group(f"Group {number}") for number in range(110)]
    posts = [client.send(group.id, "text", text("news"), uuid=group.id) for group in groups]
    burst = asyncio.gather(*posts, hello(client, mei, urgent=True))
    await clock.advance(seconds=1)
    # Groups get 47 of each second's 50 calls, and the rest are kept for private chats.
    assert (len(mei.chat.from_bot), len(feishu.calls_to("send"))) == (1, 2 * 47 + 1)
    await clock.run(burst)
    assert refusals(feishu) == []


@pytest.mark.parametrize("status", [429, 400])
async def test_a_rate_limit_pauses_that_api_alone(client, feishu, clock, mei, status):
    feishu.faults.fail("send", code=99991400, status=status, retry_after=20)
    error = await failure_of(clock, hello(client, mei))
    assert (error.retryable, error.retry_after, error.maybe_applied) == (True, 20, False)
    reset = clock.after(20)
    await clock.run(client.bot_info(), within=0)
    await clock.run(hello(client, mei))
    assert clock.now() == reset


async def test_a_read_rides_out_a_blip(client, feishu, clock):
    feishu.faults.fail("bot_info", status=502, times=2)
    assert (await clock.run(client.bot_info(), within=2)).enabled


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [({"status": 503}, 3), ({"code": 99991400, "retry_after": 50}, 1), ({"code": 230002}, 1)],
    ids=["lasting outage", "long rate limit", "final error"],
)
async def test_a_read_gives_up_soon(client, feishu, clock, fault, attempts):
    feishu.faults.fail("bot_info", times=None, **fault)
    await failure_of(clock, client.bot_info())
    assert len(feishu.calls_to("bot_info")) == attempts


async def test_a_spent_quota_is_not_retried(client, feishu, clock):
    feishu.faults.fail("bot_info", code=99991403, times=None)
    assert isinstance(await failure_of(clock, client.bot_info()), QuotaSpent)
    assert len(feishu.calls_to("bot_info")) == 1


@pytest.mark.parametrize(("fault", "options"), [("hang", {}), ("disconnect", {}), ("fail", {"status": 504})])
async def test_a_write_whose_answer_is_lost_is_made_once_and_says_so(
    client, feishu, clock, mei, fault, options
):
    getattr(feishu.faults, fault)("send", after_applying=True, **options)
    error = await failure_of(clock, hello(client, mei))
    assert (error.retryable, error.maybe_applied, len(feishu.calls_to("send"))) == (True, True, 1)
    assert (await hello(client, mei)).message_id == mei.chat.from_bot[0].id
    assert mei.unread() == ["hello u1"]


async def test_a_write_that_got_no_token_never_left(client, feishu, clock, mei):
    feishu.faults.hang("token")
    error = await failure_of(clock, hello(client, mei))
    assert isinstance(error, Unreachable) and not error.maybe_applied


async def test_a_write_that_got_no_connection_never_left(client, feishu, clock, mei):
    await client.check_credentials()
    await feishu.close()
    await idle()
    error = await failure_of(clock, hello(client, mei))
    assert isinstance(error, Unreachable) and not error.maybe_applied


async def test_a_page_that_is_not_feishus(client, feishu, clock, mei):
    feishu.faults.fail("send", status=403)
    error = await failure_of(clock, hello(client, mei))
    assert isinstance(error, Unreachable) and "HTTP 403" in str(error)


async def test_calls_go_through_the_environments_proxy(client_with, feishu, monkeypatch):
    # The sandbox stands in for the proxy. Without one, the name would not resolve.
    def loopback_only(host, *args, **kwargs):
        raise socket.gaierror(f"looked up {host}")

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("http_proxy", feishu.url)
    async with client_with(base_url="http://open.feishu.invalid") as client:
        await client.check_credentials()
    assert len(feishu.calls_to("token")) == 1


async def test_every_call_is_reported_for_metrics(client_with, mei):
    names = []
    async with client_with(on_call=names.append) as client:
        await hello(client, mei)
        await client.bot_info()
    assert names == ["tenant_token", "send", "bot_info"]
