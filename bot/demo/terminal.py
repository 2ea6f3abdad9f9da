"""The demo as a chat in the terminal."""

import asyncio

from bot.demo.environment import SAMPLE_PROMPTS, demo_environment, demo_language
from bot.process.serve import Signals, first_of
from core.language import Language, LocalizedText
from sandbox.agent.script import SCRIPTS
from sandbox.terminal import TerminalChat

WELCOME = LocalizedText(
    en=(
        "This is the real larkwatch server, talking to a local stand-in for Feishu.\n"
        "The agent is scripted, not an AI. Nothing leaves this machine, and nothing is kept.\n"
        "Ctrl-C or Ctrl-D ends the demo. Type a message, such as:"
    ),
    zh=(
        "这是真正的 larkwatch 服务，连接的是本机模拟的飞书。\n"
        "Agent 按脚本行事，不是 AI。数据不会离开本机，退出后也不保留。\n"
        "按 Ctrl-C 或 Ctrl-D 退出。输入一条消息试试，例如："
    ),
)
HOSTED = LocalizedText(
    en=(
        "This is the real larkwatch server, talking to a local stand-in for Feishu.\n{expert}\n"
        "You are Mei. Ctrl-C or Ctrl-D ends the demo. Type a message, such as:"
    ),
    zh=(
        "这是真正的 larkwatch 服务，连接的是本机模拟的飞书。\n{expert}\n"
        "你就是 Mei。按 Ctrl-C 或 Ctrl-D 退出。输入一条消息试试，例如："
    ),
)
WAITING = LocalizedText(
    en=(
        "This is the real larkwatch server, talking to a local stand-in for Feishu. Ctrl-C or Ctrl-D ends it.\n"
        "Messages wait until your agent attaches: give your MCP client this command."
    ),
    zh=(
        "这是真正的 larkwatch 服务，连接的是本机模拟的飞书。按 Ctrl-C 或 Ctrl-D 退出。\n"
        "消息会一直等到你的 Agent 接入。请把下面的命令配给你的 MCP 客户端："
    ),
)


def run_in_terminal(*, expert: str | None) -> None:
    asyncio.run(_chat(demo_language(), expert))


async def _chat(language: Language, expert: str | None) -> None:
    signals = Signals()
    async with demo_environment(language, expert=expert) as demo:
        welcome, lines = (
            (WAITING, (demo.scene.attach_command,)) if expert else (WELCOME, SCRIPTS[language].starters)
        )
        if demo.hosted:
            welcome, lines = HOSTED.format(expert=demo.hosted.introduction), SAMPLE_PROMPTS[language]
        print(
            welcome.in_language(language), *(f"  {line}" for line in lines), sep="\n", end="\n\n", flush=True
        )
        async with asyncio.TaskGroup() as tasks:
            chat = tasks.create_task(TerminalChat(demo.feishu, language).run())
            await first_of(chat, signals.received)
            chat.cancel()
    print()
