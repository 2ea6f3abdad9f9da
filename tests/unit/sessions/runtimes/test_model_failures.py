import asyncio
from datetime import timedelta

import pytest
from aiohttp import web

from sessions.runtimes.contract import AgentFailure, Fault
from tests.support.idle import idle
from tests.support.model import answer, call, drop, fail
from tests.unit.sessions.runtimes.model_rig import model_fixture, rig_fixture  # noqa: F401

KEY = "c0ffee1234567890"


async def failure_of(rig, text="Hello"):
    with pytest.raises(AgentFailure) as caught:
        await rig.clock.run(rig.ask(text))
    return caught.value


@pytest.fixture
def keyed(rig, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", f"{KEY}\n")
    rig.runtime["api_key_env"] = "VENDOR_KEY"


async def test_the_key_comes_from_the_named_variable(rig, model, keyed):
    model.key = KEY
    assert await rig.ask("Hello") == "finished"


async def test_nothing_meant_for_openai_goes_to_another_vendor(rig, model, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    await rig.ask("Hello")
    headers = model.requests[0].headers
    assert "private" not in str(headers)
    assert not [name for name in headers if name.lower().startswith(("authorization", "x-"))]


async def test_a_local_model_is_reached_past_the_proxy(rig, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    assert await rig.clock.run(rig.ask("Hello")) == "finished"


@pytest.mark.parametrize(
    ("runtime", "profile", "fault", "words"),
    [
        ({"api_key_env": "UNSET_KEY"}, {}, Fault.NOT_LOGGED_IN, "UNSET_KEY is not set"),
        ({"api_key_env": f"sk-{KEY}"}, {}, Fault.NOT_LOGGED_IN, "names no environment variable"),
        ({"base_url": "http://127.0.0.1:port/v1"}, {}, Fault.MISCONFIGURED, "not a valid URL"),
        ({}, {"model": None}, Fault.MISCONFIGURED, "names no model"),
    ],
)
async def test_bad_settings_fail_at_the_start(rig, model, runtime, profile, fault, words):
    rig.runtime |= runtime
    rig.profile |= profile
    failure = await failure_of(rig)
    assert (failure.fault, model.requests, rig.agent.is_alive) == (fault, [], False)
    assert words in str(failure)
    assert KEY not in str(failure)


@pytest.mark.parametrize(
    ("step", "fault", "words", "requests"),
    [
        (fail(401, f"Wrong key {KEY}"), Fault.NOT_LOGGED_IN, "refused the key in VENDOR_KEY", 1),
        (fail(403, f"{KEY} may not"), Fault.NOT_LOGGED_IN, "[hidden] may not", 1),
        (fail(402), Fault.RATE_LIMITED, "no credit", 1),
        (fail(429, code="insufficient_quota"), Fault.RATE_LIMITED, "no credit", 1),
        (fail(429), Fault.RATE_LIMITED, "limiting requests", 3),
        (fail(429, retry_after=600), Fault.RATE_LIMITED, "limiting requests", 1),
        (fail(404), Fault.MISCONFIGURED, "does not offer scripted", 1),
        (fail(503, "Down for c0ff****7890"), Fault.UNREACHABLE, "Down for [hidden]", 3),
        (fail(400, "Odd request"), Fault.AGENT_ERROR, "Odd request", 1),
        (drop(), Fault.UNREACHABLE, "connection to 127.0.0.1", 3),
        (drop("Half an ans"), Fault.UNREACHABLE, "connection to 127.0.0.1", 1),
        (answer("Well", finish="content_filter"), Fault.AGENT_ERROR, "content filter", 1),
    ],
)
async def test_errors_are_explained_without_the_key(rig, model, keyed, step, fault, words, requests):
    model.when("Hello", step, step, step)
    failure = await failure_of(rig)
    assert (failure.fault, len(model.requests)) == (fault, requests)
    assert words in str(failure)
    assert KEY not in str(failure)
    assert [m["role"] for m in (await rig.next_request()).messages] == ["system", "user", "assistant", "user"]


async def test_a_retry_waits_as_long_as_the_vendor_asks(rig, model, clock):
    model.will(call("send", text="once"), fail(429, retry_after=7), answer("Sent."))
    began = clock.now()
    assert await clock.run(rig.ask("Send")) == "finished"
    assert (clock.now() - began, rig.sent) == (timedelta(seconds=7), ["once"])


async def test_interrupt_ends_the_wait_for_a_retry(rig, model):
    model.will(fail(429))
    turn = asyncio.create_task(rig.ask("Hello"))
    await idle()
    await rig.agent.interrupt()
    assert await turn == "cancelled"


async def test_a_refused_prompt_does_not_spoil_later_turns(rig, model):
    model.will(fail(400, "Content Exists Risk"))
    await failure_of(rig, "Something risky")
    assert "Something risky" not in (await rig.next_request()).text


async def test_a_prompt_that_met_an_outage_is_kept(rig, model):
    model.will(*[fail(500)] * 3)
    await failure_of(rig, "Book a room")
    assert "Book a room" in (await rig.next_request()).text


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/html", "<html>Sign in</html>"),
        ("text/event-stream", "data: {broken\n\n"),
        ("text/event-stream", "data: [1]\n\n"),
        ("text/event-stream", 'data: {"error": {"message": "No."}}\n\n'),
    ],
)
async def test_an_endpoint_that_is_no_model_is_a_failure(rig, aiohttp_raw_server, kind, body):
    async def respond(request):
        return web.Response(text=body, content_type=kind)

    rig.runtime["base_url"] = str((await aiohttp_raw_server(respond)).make_url("/v1"))
    assert (await failure_of(rig)).fault in (Fault.AGENT_ERROR, Fault.UNREACHABLE)
