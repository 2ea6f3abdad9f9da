import asyncio
import json
import os
import pty
import re
import shlex
import signal
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from bot.demo.expert_selection import hosted_expert
from bot.process.control import larkwatch_command, start
from core.errors import Refusal
from core.home import Home
from sandbox.agent.script import Intent, delay_of, intent_of
from tests.support import acp_agent
from tests.support.process import PATIENCE_SECONDS, eventually, free_port, texts_in

pytestmark = pytest.mark.sqlite_only


def in_order(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in what is left:\n{text}"
        text = text.partition(part)[2]
    return True


@pytest.mark.heavy
async def test_every_card_and_a_reminder_through_a_pipe(larkwatch, feishu):
    form = ["Submit", "", "mei", "moon", "live", "", "2027-03-01", "y", "hunter2"]
    lines = [
        "hello",
        "Delete the old logs",
        "1",
        "Show me a form",
        *form,
        "Deploy",
        "stop",
        "Remind me in 1s",
    ]
    scratch = larkwatch.folder / "scratch"
    scratch.mkdir()
    finished = await larkwatch.run("demo", "--terminal", typed="\n".join(lines), TMPDIR=str(scratch))

    assert (finished.status, finished.stderr) == (0, "")
    assert in_order(
        finished.stdout,
        "I am a scripted agent",
        "[1] Delete",
        "Deleted, had they existed",
        "'User name' is required",
        "no option 'moon'",
        "Got the form for mei. The password has 7 characters",
        "Deploying the shop",
        "Stopped, with",
        "Time is up",
    )
    assert "hunter2" not in finished.stdout
    # The user's own app and home folder are left alone, and nothing is left behind.
    assert feishu.calls == []
    assert not larkwatch.home.path.exists()
    assert list(scratch.iterdir()) == []


@pytest.mark.heavy
async def test_terminal_chat_in_chinese_until_ctrl_c(larkwatch):
    keyboard, terminal = pty.openpty()
    screen = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 65536)))
    try:
        demo = await larkwatch.spawn(
            "demo", "--terminal", stdin=terminal, stdout=terminal, LARKWATCH_LANG="zh"
        )
        for cue, typed in [("> ", "删除旧日志"), ("[2] 保留", "保留"), ("那就不动了", "")]:
            await eventually(lambda cue=cue: cue.encode() in screen)
            os.write(keyboard, f"{typed}\n".encode())
        demo.send_signal(signal.SIGINT)
        _, errors = await asyncio.wait_for(demo.communicate(), PATIENCE_SECONDS)
    finally:
        loop.remove_reader(keyboard)
        os.close(keyboard)
        os.close(terminal)
    assert (demo.returncode, errors) == (0, b"")


class Visitor:
    """The owner on the demo's page, without a browser."""

    def __init__(self, http, url, feed):
        self._http, self.url, self._feed = http, url, feed

    async def says(self, text, person="mei"):
        said = {"person": f"ou_{person}", "chat": f"oc_p2p_{person}", "text": text}
        await self._http.post(self.url / "send", json=said, raise_for_status=True)

    async def sees(self, words):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while words not in (news := await self._feed.receive_str()):
                pass
        return news


@asynccontextmanager
async def visiting(demo):
    """Yields a visitor, and the home folder that the printed command attaches to."""
    welcome = (await asyncio.wait_for(demo.stdout.readuntil(b"Ctrl-C"), PATIENCE_SECONDS)).decode()
    url = URL(re.search(r"http://\S+", welcome)[0])
    _, setting, *command = shlex.split(re.search(r"env LARKWATCH_HOME=.*", welcome)[0])
    assert command == [*larkwatch_command(), "mcp"]
    async with (
        aiohttp.ClientSession(headers={"Origin": str(url.origin())}) as http,
        http.ws_connect(url / "feed") as feed,
    ):
        yield Visitor(http, url, feed), setting.partition("=")[2]


@pytest.mark.heavy
async def test_bare_command_serves_the_page_and_the_script_steps_aside_for_a_real_agent(larkwatch, tmp_path):
    demo = await larkwatch.spawn(LARK_APP_ID=None, LARK_APP_SECRET=None, TMPDIR=str(tmp_path))
    async with visiting(demo) as (mei, home):
        await mei.sees('"by":"script"')
        shim = await larkwatch.shim(client="my-agent", LARKWATCH_HOME=home)
        watch = shim.begin("feishu_im_watch")
        assert "Delete the old logs" not in await mei.sees('"names":["my-agent"]')
        await mei.says("Deploy the shop")
        assert texts_in(await shim.result_of(watch)) == ["Deploy the shop"]

        # It leaves without answering, so the message goes to the script.
        shim.process.stdin.close()
        await mei.sees("Deploying the shop")
        demo.send_signal(signal.SIGINT)
        _, errors = await asyncio.wait_for(demo.communicate(), PATIENCE_SECONDS)
    assert demo.returncode == 0
    assert re.fullmatch(r".*so this starts the demo\..*\n", errors.decode())


@pytest.mark.heavy
async def test_watch_expert_waits_for_a_real_agent_on_the_chosen_port(larkwatch, tmp_path):
    port = free_port()
    demo = await larkwatch.spawn("demo", "--expert", "watch", "--port", str(port), TMPDIR=str(tmp_path))
    async with visiting(demo) as (mei, _):
        assert mei.url.port == port
        await mei.sees('"by":"nobody"')
        await mei.says("hello")
        await mei.sees("No agent is attached")


@pytest.mark.heavy
async def test_the_users_expert_answers_only_the_owner_and_the_home_ends_with_the_demo(
    larkwatch, feishu, tmp_path
):
    (larkwatch.home.path / "shop").mkdir(parents=True)
    larkwatch.home.config.write_text(
        f'timezone = "not even valid"\n[runtimes.mine]\nkind = "acp"\ncommand = {json.dumps(acp_agent.command())}\n'
        '[experts.coder]\nruntime = "mine"\nworkspace = "shop"'
    )
    demo = await larkwatch.spawn("demo", "--expert", "coder", TMPDIR=str(tmp_path))
    async with visiting(demo) as (visitor, home):
        await visitor.sees('"expert":"coder"')
        await visitor.says("!cwd")
        await visitor.sees(f"{larkwatch.home.path.name}/shop")
        await visitor.says("!cwd", person="lin")
        await visitor.sees("I am a scripted agent")
        demo.send_signal(signal.SIGINT)
        await asyncio.wait_for(demo.communicate(), PATIENCE_SECONDS)
    assert {path.name for path in larkwatch.home.path.iterdir()} == {"config.toml", "shop"}

    late = await larkwatch.run("mcp", LARKWATCH_HOME=home)
    assert (late.status, late.stderr.count("\n")) == (1, 1)
    assert "The demo that used" in late.stderr
    assert (feishu.calls, list(tmp_path.glob("larkwatch-demo-*"))) == ([], [])


async def test_no_server_is_started_in_the_home_that_a_killed_demo_left(tmp_path):
    (left := tmp_path / "larkwatch-demo-killed").mkdir()
    with pytest.raises(Refusal, match="has ended"):
        await start(Home(left))


def test_a_preset_needs_no_settings_and_asks_first():
    hosted = hosted_expert("codex", Home.from_environment())
    assert (hosted.runtime.preset, hosted.expert.permissions, hosted.expert.workspace) == (
        "codex",
        "ask",
        None,
    )


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        pytest.param(
            "--expert coder", "no expert named 'coder': choose one of watch, claude", marks=pytest.mark.heavy
        ),
        pytest.param("--port {taken}", "change --port", marks=pytest.mark.heavy),
        ("--port {taken} --terminal", "leave out one"),
    ],
)
async def test_bad_options_get_one_sentence(larkwatch, feishu, arguments, advice):
    finished = await larkwatch.run("demo", *arguments.format(taken=feishu.port).split())
    assert (finished.status, finished.stdout, finished.stderr.count("\n")) == (1, "", 1), finished
    assert advice in finished.stderr


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("Remind me to deploy", Intent.REMINDER),
        ("给我一个表单", Intent.FORM),
        ("DELETE it", Intent.CONFIRM),
        ("部署商城", Intent.PROGRESS),
        ("some information", Intent.OTHER),
    ],
)
def test_intent(text, intent):
    assert intent_of(text) is intent


@pytest.mark.parametrize(
    ("text", "seconds"), [("remind me", 10), ("in 1.5 minutes", 90), ("30秒后提醒我", 30), ("of 3 ships", 10)]
)
def test_delay(text, seconds):
    assert delay_of(text) == seconds
