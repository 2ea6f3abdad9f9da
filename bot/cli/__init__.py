"""The `larkwatch` command. Each command imports what it needs only when it runs."""

import math
import sys
from contextlib import suppress

from bot.protocol import ToolSet
from core.errors import Refusal
from core.home import Home


def main() -> None:
    try:
        _run(sys.argv[1:])
    except Refusal as refusal:
        sys.exit(_in_our_language(refusal))
    except KeyboardInterrupt:
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    # An MCP client waits for the MCP proxy to start, so the usual `mcp` commands skip importing the parser.
    match arguments:
        case ["mcp", *rest] if tools := _tools_in(rest):
            _relay(None, tools)
        case ["mcp", "--time-limit", seconds, *rest] if (
            seconds.isdecimal() and 0 < float(seconds) < math.inf and (tools := _tools_in(rest))
        ):
            _relay(float(seconds), tools)
        case ["mcp", "--hosted"]:
            from bot.mcp_proxy.hosted import run_hosted_proxy

            run_hosted_proxy()
        case _:
            from bot.cli.app import app

            app(arguments, prog_name="larkwatch")


def _tools_in(options: list[str]) -> ToolSet | None:
    """None unless the options are those that `--print-config` writes."""
    return {(): ToolSet.ALL, ("--tools", "loop"): ToolSet.LOOP}.get(tuple(options))


def _in_our_language(refusal: Refusal) -> str:
    if refusal.phrase.zh != refusal.phrase.en:
        from bot.cli.output import localized

        with suppress(Refusal):  # The settings, which name the language, may be unreadable.
            return localized(str(refusal), refusal.phrase.zh)
    return str(refusal)


def _relay(time_limit: float | None, tools: ToolSet) -> None:
    from bot.mcp_proxy.relay import run_proxy

    run_proxy(Home.from_environment(), time_limit=time_limit, tools=tools)
