"""Tokens, scopes, rate limits and injected faults."""

import asyncio

import aiohttp
import pytest

from tests.support.idle import idle

BOT_INFO = "GET bot/v3/info"


async def test_token_is_renewed_only_in_its_last_half_hour(api, clock):
    first = api.token
    await clock.advance(minutes=90)
    assert ((await api.sign_in()).json["expire"], api.token) == (1800, first)
    await clock.advance(seconds=1)
    assert (await api.sign_in()).json["expire"] == 7200
    assert api.token != first

    api.token = first
    assert (await api(BOT_INFO)).json["bot"]["open_id"] == "ou_bot_self"
    await clock.advance(minutes=30)
    assert (await api(BOT_INFO)).code == 99991663


async def test_bad_credentials_and_tokens(api, feishu):
    feishu.expire_tokens()
    assert (await api(BOT_INFO)).code == 99991663
    assert (await api.sign_in(app_id="cli_other")).code == 10003
    assert (await api.sign_in(app_secret="wrong")).code == 10014
    assert (await api(BOT_INFO)).code == 99991661


@pytest.mark.parametrize("key", ["subject", "scope"])
async def test_missing_scope_is_named(api, feishu, mei, key):
    feishu.quirks.scope_violation_key = key
    feishu.scopes.remove("im:message:send_as_bot")
    reply = await api.send(mei.chat)
    assert reply.code == 99991672
    assert reply.json["error"]["permission_violations"][0][key] == "im:message:send_as_bot"
    assert reply.headers["x-tt-logid"]


async def test_owner_may_be_known_only_as_the_creator(api, feishu):
    feishu.quirks.app_owner_field = "creator_id"
    app = (await api("GET application/v6/applications/me", lang="en_us")).data["app"]
    assert (app["owner"]["type"], app["creator_id"]) == (0, "ou_mei")
    assert (await api("GET application/v6/applications/me")).code == 99992402


async def test_each_api_takes_fifty_a_second_and_a_thousand_a_minute(api, clock, mei):
    for second in range(20):
        assert {(await api(BOT_INFO)).code for _ in range(50)} == {0}
        if second == 0:
            refused = await api(BOT_INFO)
            assert (refused.status, refused.code, refused.headers["x-ogw-ratelimit-reset"]) == (
                429,
                99991400,
                "1",
            )
        await clock.advance(seconds=1)
    refused = await api(BOT_INFO)
    assert (refused.headers["x-ogw-ratelimit-limit"], refused.headers["x-ogw-ratelimit-reset"]) == (
        "1000",
        "40",
    )
    assert (await api.send(mei.chat)).code == 0


async def test_faults_take_their_turns_and_are_logged(api, feishu, mei):
    feishu.faults.fail("send", code=230049, times=2)
    feishu.faults.fail("send", status=502)
    feishu.faults.fail("send", code=2200, after_applying=True)
    for text in "abcde":
        await api.send(mei.chat, text)
    outcomes = [(call.status, call.code) for call in feishu.calls_to("send")]
    assert outcomes == [(400, 230049), (400, 230049), (502, None), (500, 2200), (200, 0)]
    assert mei.unread() == ["d", "e"]


@pytest.mark.parametrize(("after_applying", "said"), [(False, []), (True, ["hi"])])
async def test_disconnect(api, feishu, mei, after_applying, said):
    feishu.faults.disconnect("send", after_applying=after_applying)
    with pytest.raises(aiohttp.ClientConnectionError):
        await api.send(mei.chat)
    assert mei.unread() == said


async def test_hung_call_goes_on_when_cleared_unless_abandoned(api, feishu, mei):
    feishu.faults.hang("send", times=2)
    kept, abandoned = (asyncio.create_task(api.send(mei.chat, text)) for text in ("kept", "abandoned"))
    await idle()
    abandoned.cancel()
    await idle()
    assert not kept.done()
    feishu.faults.clear()
    assert (await kept).code == 0
    assert mei.unread() == ["kept"]


async def test_outage_stops_both_directions(api, app, feishu, mei):
    feishu.faults.outage(True)
    assert feishu.connections == 0
    assert not (await mei.says("anyone?")).acknowledged
    with pytest.raises(aiohttp.ClientConnectionError):
        await api.send(mei.chat)
    feishu.faults.outage(False)
    assert (await api.send(mei.chat)).code == 0


async def test_misspelt_routes_do_not_pass_unnoticed(api, feishu):
    with pytest.raises(ValueError, match="no route is called 'sned'"):
        feishu.faults.fail("sned")
    assert (await api("GET im/v2/messages")).status == 404
    assert "im/v2/messages" in feishu.violations[0]
