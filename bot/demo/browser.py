"""The demo as a page in the browser."""

import asyncio
import os
from contextlib import AsyncExitStack

from bot.demo.environment import demo_environment, demo_language
from bot.process.serve import Signals
from core.errors import Refusal
from core.language import Language, LocalizedText, joined
from sandbox.page import Page

WELCOME = LocalizedText(
    en=(
        "This is the real larkwatch server, talking to a local stand-in for Feishu. Open:\n\n"
        "  {url}\n\n"
        "Its sidebar links to the console, already signed in.\n"
        "{agent}\n\n"
        "  {command}\n\n"
        "Add `--print-config claude` (or codex, opencode) to get a client's whole configuration.\n"
        "Whoever has the address can use the agent and the console. Ctrl-C ends the demo, and nothing is kept."
    ),
    zh=(
        "这是真正的 larkwatch 服务，连接的是本机模拟的飞书。请打开：\n\n"
        "  {url}\n\n"
        "侧栏里有控制台的入口，无需登录。\n"
        "{agent}\n\n"
        "  {command}\n\n"
        "在命令后加上 `--print-config claude`（或 codex、opencode）可得到完整的客户端配置。\n"
        "拿到地址的人都能使用 Agent 和控制台。按 Ctrl-C 退出，数据不会保留。"
    ),
)
SCRIPTED = LocalizedText(
    en="A scripted agent answers, not an AI. It steps aside for your own: give your MCP client this command.",
    zh="现在应答的是脚本 Agent，不是 AI。把下面的命令配给你的 MCP 客户端，它就会让位：",
)
SCRIPTED_FOR_LIN = LocalizedText(
    en="Lin, the colleague, reaches only a scripted agent, or an MCP client that you give this command.",
    zh="同事 Lin 只能用到脚本 Agent，或用下面的命令接入的 MCP 客户端：",
)
WAITING = LocalizedText(
    en="Messages wait until your agent attaches: give your MCP client this command.",
    zh="消息会一直等到你的 Agent 接入。请把下面的命令配给你的 MCP 客户端：",
)


def run_in_browser(*, expert: str | None, port: int) -> None:
    asyncio.run(_show(demo_language(), expert, port))


async def _show(language: Language, expert: str | None, port: int) -> None:
    signals = Signals()
    async with demo_environment(language, expert=expert) as demo, AsyncExitStack() as stack:
        try:
            page = await stack.enter_async_context(Page(demo.scene, port=port))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise Refusal(
                f"Cannot listen on port {port} ({reason}): change --port, or leave it out."
            ) from error
        agent = WAITING if expert else SCRIPTED
        if demo.hosted:
            agent = joined([demo.hosted.introduction, SCRIPTED_FOR_LIN])
        welcome = WELCOME.format(url=page.url, agent=agent, command=demo.scene.attach_command)
        print(welcome.in_language(language), flush=True)
        await signals.received.wait()
