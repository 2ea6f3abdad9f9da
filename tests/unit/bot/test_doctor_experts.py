import asyncio
import hashlib
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.doctor.check import CheckContext
from bot.doctor.experts import HANDSHAKE_SECONDS, check_hosted_experts
from bot.doctor.models import MODEL_SECONDS
from bot.doctor.runner import CHECKS
from bot.doctor.transcription import check_transcription
from core.config.settings import Settings
from sessions.runtimes.acp.child import Child
from tests.support import acp_agent
from tests.support.model import ScriptedModel, call, fail, hold

KEY = "sk-the-right-key-123"


@pytest.fixture
def check(home, clock):
    async def check(runtime, **expert):
        settings = Settings(runtimes={"mine": runtime}, experts={"coder": {"runtime": "mine"} | expert})
        (finding,) = [one async for one in check_hosted_experts(CheckContext(settings, home, clock))]
        return f"{finding.verdict}: {finding.to_text('en')}"

    return check


@pytest.fixture
def children(monkeypatch):
    """Each agent's process, as it starts."""
    started, start = asyncio.Queue(), Child.start

    async def noting(*args, **options):
        started.put_nowait(child := await start(*args, **options))
        return child

    monkeypatch.setattr(Child, "start", noting)
    return started


def agent(*flags):
    return {"kind": "acp", "command": acp_agent.command(*flags)}


@pytest.mark.parametrize(
    ("flags", "expert", "verdict", "words"),
    [
        ((), {}, "ok", "opens a session"),
        (("--login",), {}, "failed", "is not logged in"),
        ((), {"model": "enormous"}, "warning", "enormous"),
    ],
)
async def test_an_agent_is_started_without_a_prompt_and_ended(check, children, flags, expert, verdict, words):
    said = await check(agent(*flags), **expert)
    assert said.startswith(verdict)
    assert words in said
    assert children.get_nowait().status is not None
    histories = [one for one in Path.home().glob(".acp-agent/*") if one.suffix != ".about"]
    assert not any(history.read_text() for history in histories)


async def test_an_agent_that_never_answers_is_ended(check, children, clock):
    checking = asyncio.create_task(check(agent("--mute")))
    child = await children.get()
    await clock.advance(seconds=HANDSHAKE_SECONDS)
    assert "may be waiting for a login" in await checking
    assert child.status is not None


async def test_a_missing_program_comes_with_its_install_line(check, tmp_path):
    said = await check({"kind": "acp", "preset": "codex", "env": {"PATH": str(tmp_path)}})
    assert said.startswith("failed")
    assert "npm install -g @agentclientprotocol/codex-acp" in said


async def test_a_missing_workspace(check, home):
    assert f"{home.path}/shop is not a folder" in await check(agent(), workspace="shop")


@pytest.mark.parametrize(
    ("key", "path", "verdict", "words"),
    [
        (KEY, "", "ok", "accepts the key in MODEL_KEY"),
        ("sk-a-wrong-key-456", "", "failed", "refused the key in MODEL_KEY"),
        ("", "", "failed", "MODEL_KEY is not set"),
        (KEY, "/v2", "failed", "the runtime's base_url"),
    ],
)
async def test_a_models_key_and_url(check, monkeypatch, key, path, verdict, words):
    monkeypatch.setenv("MODEL_KEY", key)
    async with ScriptedModel(key=KEY) as model:
        said = await check(
            {"kind": "model", "base_url": model.url + path, "api_key_env": "MODEL_KEY"}, model="m"
        )
    assert said.startswith(verdict)
    assert words in said
    assert "sk-" not in said


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


def at(model, **runtime):
    return {"kind": "model", "base_url": model.url} | runtime


async def test_a_model_gets_one_request_with_our_tools_and_none_is_run(check, model):
    model.aside(call("feishu_im_send", text="OK"))
    assert (await check(at(model), model="kimi-k3", instructions="Be brief.")).startswith("ok")
    (request,) = model.requests
    assert "feishu_im_send_form" in request.tools
    assert request.instructions == "Be brief."


async def test_a_retired_name_comes_with_those_on_offer(check, model):
    model.models = ["deepseek-flash", "deepseek-v4-pro"]
    said = await check(at(model), model="deepseek-chat")
    assert said.startswith("failed")
    assert (
        "does not offer deepseek-chat: change the expert's model. It has deepseek-flash, deepseek-v4-pro."
        in said
    )


@pytest.mark.parametrize(
    ("step", "verdict", "words"),
    [
        (fail(400, "tools.function.parameters is not a valid json schema"), "failed", "refuses the tools"),
        (fail(400, "gemma2:2b does not support tools"), "failed", "does not support tools"),
        (fail(400, "Model Not Exist"), "failed", "It has "),
        (fail(400, "API key not valid. Please pass a valid API key."), "failed", "wants an API key"),
        (fail(400, "Unsupported parameter: 'reasoning_effort'."), "warning", 'reasoning_effort = "high"'),
        (fail(402), "failed", "no credit left"),
        (fail(429), "warning", "limiting requests"),
        (fail(503), "failed", "try again in a while"),
    ],
)
async def test_what_a_model_refuses(check, model, step, verdict, words):
    model.aside(step)
    said = await check(at(model), model="m", reasoning_effort="high")
    assert said.startswith(verdict)
    assert words in said


@pytest.mark.parametrize(
    ("ollama", "window", "setting", "verdict", "words"),
    [
        (True, 4096, 64_000, "failed", "The model has 4,096"),
        (True, 32_768, 64_000, "warning", "Set context_tokens = 32768 under [runtimes.mine]"),
        (True, 32_768, 32_768, "ok", "answers a request"),
        (True, 8192, 8192, "ok", "answers a request"),
        (False, 4096, 64_000, "failed", "OLLAMA_CONTEXT_LENGTH=64000"),
        (False, None, 4000, "failed", "context_tokens is 4,000"),
    ],
)
async def test_a_window_that_is_too_small(check, model, ollama, window, setting, verdict, words):
    model.ollama, model.window = ollama, window
    said = await check(at(model, context_tokens=setting), model="m")
    assert said.startswith(verdict)
    assert words in said


async def test_a_window_that_is_not_stated_shows_in_the_count(check, model):
    model.ollama, model.window, model.lists_loaded = True, 4096, False
    said = await check(at(model), model="m")
    assert said.startswith("warning")
    assert "It read only 2,050 of about" in said


async def test_a_model_that_never_finishes(check, model, clock):
    model.aside(held := hold())
    checking = asyncio.create_task(check(at(model), model="m"))
    await held.reached.wait()
    await clock.advance(seconds=MODEL_SECONDS)
    assert "gave no answer within" in await checking


async def test_a_model_that_is_down(check):
    async with ScriptedModel() as model:
        pass
    assert "cannot be reached" in await check({"kind": "model", "base_url": model.url}, model="m")


@pytest.mark.parametrize(
    ("key", "verdict", "words"),
    [(KEY, "ok", "takes a second of silence"), ("wrong", "failed", "HTTP 401"), ("", "failed", "is not set")],
)
async def test_the_transcription_endpoint(home, clock, monkeypatch, key, verdict, words):
    async def transcribe(request):
        if request.headers["Authorization"] != f"Bearer {KEY}":
            raise web.HTTPUnauthorized
        # FFmpeg decodes the file with this hash to 48,000 samples.
        if (
            not hashlib.sha256((await request.post())["file"].file.read())
            .hexdigest()
            .startswith("4a4bbe0eeb4d")
        ):
            raise web.HTTPBadRequest
        return web.json_response({"text": ""})

    monkeypatch.setenv("SPEECH_KEY", key)
    app = web.Application()
    app.router.add_post("/audio/transcriptions", transcribe)
    async with TestServer(app) as server:
        service = {"base_url": str(server.make_url("")), "model": "whisper-1", "api_key_env": "SPEECH_KEY"}
        exam = CheckContext(Settings(transcription=service), home, clock)
        (finding,) = [one async for one in check_transcription(exam)]
    assert (finding.verdict, check_transcription in CHECKS) == (verdict, True)
    assert words in finding.to_text("en")
