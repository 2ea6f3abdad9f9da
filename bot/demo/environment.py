"""Sets up the demo's sandbox, server and agent, for both the browser and the terminal."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from bot.cli.api import TIMEOUT_SECONDS, post_operation
from bot.demo.expert_selection import HostedExpert, hosted_expert
from bot.demo.fallback_agent import FallbackAgent
from bot.process.control import larkwatch_command
from bot.process.lock import ServerLock
from bot.process.logs import Log
from bot.process.serve import serving
from bot.server import Server
from core.clock import Clock
from core.config.loader import default_language
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH
from core.home import DEMO_PREFIX, Home
from core.language import Language
from sandbox import Feishu
from sandbox.agent.script import SCRIPTS
from sandbox.page import Scene
from sandbox.page.scene import fill_agenda
from sandbox.scopes import COMMENTS, EDITING, GROUP_MESSAGES_BY_ANYONE

# Harmless prompts to suggest for a real agent. The scripted agent's, such as "Delete the old logs", must never
# be one click away from a real one.
SAMPLE_PROMPTS: dict[Language, tuple[str, ...]] = {
    "en": (
        "What can you do?",
        "Ask me to confirm a lunch order",
        "Show me a form",
        "Remind me in 10 seconds",
    ),
    "zh": ("你能做什么？", "让我确认一份午餐订单", "给我一个表单", "10 秒后提醒我"),
}


@dataclass(frozen=True)
class DemoEnvironment:
    feishu: Feishu
    scene: Scene
    home: Home
    """A temporary home folder. `larkwatch mcp` and `larkwatch logs` work on it as on any other."""
    hosted: HostedExpert | None


def demo_language() -> Language:
    chosen = os.environ.get("LARKWATCH_LANG", "").strip(" \"'").lower()
    if chosen.startswith(("zh", "en")):
        return "zh" if chosen.startswith("zh") else "en"
    return default_language(os.environ)


@asynccontextmanager
async def demo_environment(
    language: Language, *, expert: str | None = None
) -> AsyncIterator[DemoEnvironment]:
    """Starts the demo, and yields when it is ready for a first message.

    Without an expert, the scripted agent answers. If any part fails, the `async with` block fails too.
    """
    hosted = (
        None if expert is None else await asyncio.to_thread(hosted_expert, expert, Home.from_environment())
    )
    async with AsyncExitStack() as stack:
        home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=DEMO_PREFIX))))
        lock = ServerLock(home, detached=False)
        stack.callback(lock.release)
        stack.callback(Log(home).close)
        feishu = await stack.enter_async_context(Feishu())
        feishu.scopes |= {GROUP_MESSAGES_BY_ANYONE}  # A sample alert then need not wait for a poll.
        feishu.scopes |= COMMENTS | EDITING
        starters = {language: script.starters for language, script in SCRIPTS.items()}
        scene = Scene(
            feishu,
            language,
            starters,
            _attach_command(home),
            harmless_starters=SAMPLE_PROMPTS,
            expert=hosted.name if hosted else None,
        )
        settings = _settings(scene, hosted)
        fill_agenda(scene, datetime.now(settings.zone))
        server = Server(settings, home)
        running = await stack.enter_async_context(serving(server))
        await asyncio.to_thread(lock.announce, server.url)
        scene.console = partial(_console_link, server.url, home.operator_token())
        scene.monitor_url = partial(_monitor_url, server.url, home.operator_token(), scene.group.id)
        understudy = FallbackAgent(
            server.url,
            home.agent_token(),
            home.operator_token(),
            language,
            plays=expert is None or hosted is not None,
            announce=scene.announce,
        )
        try:
            async with asyncio.TaskGroup() as cast:
                tasks = [cast.create_task(understudy.run()), cast.create_task(_follow(running))]
                await feishu.connected()
                await understudy.ready.wait()
                yield DemoEnvironment(feishu, scene, home, hosted)
                for task in tasks:
                    task.cancel()
        except* Refusal as refusals:
            raise refusals.exceptions[0] from None


def _attach_command(home: Home) -> str:
    return shlex.join(["env", f"LARKWATCH_HOME={home.path}", *larkwatch_command(), "mcp"])


async def _console_link(url: str, token: str, language: Language) -> str:
    """A new sign-in link for each click, since a link works once. With `now`, it signs in without the button."""
    link = await post_operation(url, token, "console_link", {}, clock=Clock(), seconds=TIMEOUT_SECONDS)
    return str(link["url"]).replace("#", f"?now&lang={language}#")


async def _monitor_url(url: str, token: str, chat_id: str) -> str:
    """Adds the monitor only when it is first needed, since that puts the group on watch."""
    arguments: dict[str, object] = {"name": "Alertmanager", "chat_id": chat_id}
    added = await post_operation(url, token, "monitor_add", arguments, clock=Clock(), seconds=TIMEOUT_SECONDS)
    return str(added["url"])


async def _follow(running: asyncio.Task[None]) -> None:
    """Fails if the server fails. Cancelling this does not cancel the server, which is stopped gracefully, and last."""
    await asyncio.shield(running)


def _settings(scene: Scene, hosted: HostedExpert | None) -> Settings:
    """The demo's settings. Only the chosen expert comes from the user's, so the demo cannot touch a real app."""
    feishu = scene.feishu
    return Settings(
        app_id=feishu.app_id,
        app_secret=SecretStr(feishu.app_secret),
        domain=feishu.url,
        owner_open_id=feishu.owner.open_id,
        allow_users=(scene.colleague.open_id,),
        port=0,
        lang=scene.language,
        runtimes={hosted.expert.runtime: hosted.runtime} if hosted else {},
        experts={hosted.name: hosted.expert} if hosted else {},
        guest_expert=WATCH,
        document_comments=True,
    )
