"""From nothing to an answer: the real `larkwatch setup`, on a terminal of 80 by 24."""

import asyncio
import os
import re
import shlex
import signal
import socket
import termios
import tomllib
from contextlib import asynccontextmanager

import pytest

from bot.process.control import larkwatch_command
from bot.setup.qr_code import qr_lines
from bot.setup.registration import short_link_for
from core.secret_store import SecretStore
from sandbox import Feishu
from tests.support import acp_agent
from tests.support.model import ScriptedModel, answer, fail
from tests.support.process import PATIENCE_SECONDS, Larkwatch, eventually

pytestmark = [pytest.mark.heavy, pytest.mark.sqlite_only]
KEY = "sk-dummy-0123456789"


class Screen:
    def __init__(self, child, reader, ours, theirs):
        self.child, self._reader, self._ours, self._theirs = child, reader, ours, theirs
        self.text = ""

    async def shows(self, words):
        """What has appeared since the last call, up to `words`."""
        try:
            new = await asyncio.wait_for(self._reader.readuntil(words.encode()), PATIENCE_SECONDS)
        except TimeoutError:
            pytest.fail(f"No {words!r} after:\n{self.text}{self._reader._buffer.decode()}")
        self.text += (new := new.decode().replace("\r", ""))
        return new

    async def answers(self, *pairs):
        for words, typed in pairs:
            await self.shows(words)
            if "key" in words:  # A hidden prompt discards what was typed before it.
                await eventually(lambda: not termios.tcgetattr(self._theirs)[3] & termios.ECHO)
            os.write(self._ours, f"{typed}\n".encode())

    async def link(self):
        shown = await self.shows("Ctrl-C")
        return re.findall(r"^http\S+/page/\S+$", shown, re.MULTILINE)[-1], shown

    def resize(self, columns, rows):
        termios.tcsetwinsize(self._theirs, (rows, columns))

    async def status(self):
        return await asyncio.wait_for(self.child.wait(), PATIENCE_SECONDS)


@asynccontextmanager
async def on_terminal(larkwatch, *arguments, **variables):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    reader = asyncio.StreamReader(limit=2**20)
    pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(ours, "r+b", buffering=0)
    )
    # A session of its own, or the hidden prompt would use the terminal that runs the tests.
    child = await asyncio.create_subprocess_exec(
        *larkwatch_command(),
        *arguments,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=larkwatch.environment | variables,
        cwd=larkwatch.folder,
        start_new_session=True,
    )
    try:
        yield Screen(child, reader, ours, theirs)
    finally:
        if child.returncode is None:
            child.kill()
        await child.wait()
        pipe.close()
        os.close(theirs)


@pytest.fixture
async def feishu():
    async with Feishu() as feishu:
        feishu.registration.interval = 0.05
        yield feishu
        assert not feishu.violations


@pytest.fixture
async def larkwatch(tmp_path, feishu):
    """With no app, and none of this machine's agents or its npm."""
    async with Larkwatch(tmp_path, feishu) as larkwatch:
        for name in ("LARK_APP_ID", "LARK_APP_SECRET", "LARK_OWNER_OPEN_ID"):
            del larkwatch.environment[name]
        (larkwatch.folder / "bin").mkdir()
        larkwatch.environment["PATH"] = str(larkwatch.folder / "bin")
        yield larkwatch


def program(larkwatch, name, script):
    path = larkwatch.folder / "bin" / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def short_code_in(shown, link):
    """The link that the code on the screen stands for."""
    short = short_link_for(link.partition("&source=")[0])
    lines = re.sub(r"\x1b\[\d+m", "", shown).split("\n")
    assert lines[-2 - len(qr_lines(short)) : -2] == qr_lines(short)
    assert len(qr_lines(short)) <= 21
    return short


async def says_hello(feishu):
    await asyncio.wait_for(feishu.connected(), PATIENCE_SECONDS)
    await feishu.owner.says("Hello")


async def test_feishu_and_a_model_over_ssh(larkwatch, feishu):
    async with ScriptedModel(key=KEY) as model, on_terminal(larkwatch, "setup") as screen:
        model.models = [f"model-{number}" for number in range(40)] + ["large-1", "large-2"]
        model.will(fail(402), answer("Hello from the model."))
        await screen.answers(("[1]", "Feishu"), ("[1]", ""), ("[10000]", ""))
        link, shown = await screen.link()
        feishu.registration.approve(short_code_in(shown, link), feishu.owner)
        await screen.answers(("Add them now", ""))
        assert "im:message.group_msg" not in feishu.scopes
        link, shown = await screen.link()
        screen.resize(*map(int, re.search(r"window to (\d+) by (\d+)", shown).groups()))
        assert "\n".join(qr_lines(link)) in re.sub(r"\x1b\[\d+m", "", await screen.shows("Ctrl-C"))
        feishu.registration.approve(link, feishu.owner)
        await screen.answers(("Decide later", "model"), ("OpenAI's API", "１１"), ("/v1", model.url + "/"))
        await screen.answers(
            ("API key", "a-wrong-key"), ("refused that key", ""), ("refused that key", f"“{KEY}”")
        )
        await screen.answers(
            ("part of a name", "LARGE"), ("[1]", "2"), ("folder", "~"), ("folder to", "my work")
        )
        model.aside(fail(401))
        await screen.answers(("Create it?", "y"))
        assert "✗" in await screen.shows("What now?")
        await screen.answers(("Use it anyway", "again"))
        await screen.shows("answers a request with our tools")
        await screen.shows("Waiting for its answer")
        await says_hello(feishu)
        await screen.shows("could not answer")
        await says_hello(feishu)
        await screen.shows("Setup is complete")
        assert "Hello from the model." in feishu.owner.last_card.text
        assert await screen.status() == 0

    config = larkwatch.home.config.read_text()
    expert = tomllib.loads(config)["experts"]["assistant"]
    assert (expert["model"], expert["workspace"]) == ("large-2", str(larkwatch.folder / "my work"))
    assert list(SecretStore(larkwatch.home).values().values()) == [KEY]
    assert KEY not in config + screen.text
    assert "im:message.group_msg" in feishu.scopes
    assert "Scopes" not in screen.text
    assert not list(larkwatch.home.path.glob("setup-*"))
    await eventually(lambda: any(one["command"] == "help" for one in feishu.slash_commands.values()))


async def test_lark_and_a_coding_agent_in_chinese_interrupted_at_each_step(larkwatch, feishu):
    larkwatch.environment |= {"LARKWATCH_LANG": "zh", "DISPLAY": ":99"}
    folder, feishu.quirks.cli_page_honours_addons = larkwatch.folder, False
    program(larkwatch, "xdg-open", f'/bin/cp "$1" {folder}/opened.png')
    program(larkwatch, "claude", "exit 1")
    adapter = program(larkwatch, "adapter", f"exec {shlex.join(acp_agent.command())}")
    program(larkwatch, "npm", "exit 243")

    async with on_terminal(larkwatch, "setup") as screen:
        await screen.answers(("[1]", "2"), ("[1]", ""), ("[10000]", ""))
        link, shown = await screen.link()
        await eventually((folder / "opened.png").exists)
        screen.child.send_signal(signal.SIGINT)
        assert await screen.status() == 130
    assert "█" not in shown
    feishu.registration.approve(link, feishu.owner, brand="lark")

    async with on_terminal(larkwatch, "setup") as screen:
        await screen.answers(("[1]", "lark"), ("[1]", ""), ("[10000]", ""), ("扫码添加吗", "否"))
        await screen.answers(("Claude Code（本机已安装）", "1"), ("npm install -g", ""))
        await screen.shows("退出码 243")
        await screen.shows("[1]")
        screen.child.send_signal(signal.SIGINT)
        assert await screen.status()
    assert "应用缺少 im:message.group_msg" in screen.text

    program(larkwatch, "npm", f'echo "$@" > {folder}/npm; /bin/cp {adapter} {folder}/bin/claude-agent-acp')
    async with on_terminal(larkwatch, "setup") as screen:
        await screen.answers(
            ("继续使用它吗", ""), ("扫码添加吗", "n"), ("[1]", ""), ("npm install", ""), ("工作目录", "")
        )
        await screen.shows("正在等待")
        screen.child.send_signal(signal.SIGINT)
        assert await screen.status() == 130
    assert (folder / "npm").read_text().startswith("install -g @agentclientprotocol/claude-agent-acp@")

    async with on_terminal(larkwatch, "setup") as screen:
        await screen.answers(("继续使用它吗", ""), ("扫码添加吗", "n"), ("已配置好的专家 claude", ""))
        await screen.shows("正在等待")
        await says_hello(feishu)
        await screen.shows("配置完成")
        assert "OK" in feishu.owner.last_card.text
        assert await screen.status() == 0
    assert list(tomllib.loads(larkwatch.home.config.read_text())["experts"]) == ["claude"]


@pytest.fixture
def deaf():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


async def test_an_attached_agent_and_later_a_model_that_guests_do_not_get(larkwatch, feishu, deaf):
    await larkwatch.run("setup", "--app-id", feishu.app_id, "--secret-stdin", typed=feishu.app_secret)
    config = larkwatch.home.config
    config.write_text(config.read_text().replace("# allow_users = []", 'allow_users = ["ou_lin"]'))
    async with on_terminal(larkwatch, "expert", "add") as screen:
        await screen.answers(("Decide later", "watch"), ("Which agent", "codex"))
        await screen.shows("Waiting for its answer")
        await says_hello(feishu)
        await screen.shows("Your message has arrived")
        async with larkwatch.agent("http") as agent:
            message = (await agent.watch())["messages"][0]
            await agent.call("feishu_im_send", reply_to=message["reply_to"], text="Attached.")
        await screen.shows("The attached agent has answered")
        assert "Attached." in feishu.owner.chat.from_bot[-1].text

    async with ScriptedModel() as model, on_terminal(larkwatch, "expert", "add") as screen:
        await screen.answers(
            ("Decide later", "model"),
            ("OpenAI's API", "other"),
            ("/v1", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"),
        )
        await screen.answers(
            ("API key", ""),
            ("cannot be reached", "other"),
            ("often ends", model.url.removeprefix("http://").removesuffix("/v1")),
        )
        model.models.append("deepseek-chat")
        await screen.answers(("API key", ""), ("Which model", "deepseek-chat"), ("folder", ""))
        await screen.shows("may be retired")
        await screen.answers(("Use it anyway", "2"), ("Decide later", "model"), ("OpenAI's API", "other"))
        await screen.answers(("often ends", model.url), ("API key", ""), ("Which model", "small"))
        await screen.answers(("folder", ""))
        await screen.shows("/expert assistant")
        await feishu.owner.says("/expert assistant")
        await says_hello(feishu)
        await screen.shows("assistant has answered")
    values = tomllib.loads(config.read_text())
    assert (values["default_expert"], values["guest_expert"]) == ("assistant", "watch")
    assert [expert["model"] for expert in values["experts"].values()] == ["small"]
