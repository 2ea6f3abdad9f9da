"""`serve`, `stop`, `restart`, `logs` and `demo`: the commands that run a server."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from bot.cli.output import language, localized
from bot.process import control
from bot.process import serve as server_process
from bot.process.interrupts import run_until_interrupted
from bot.process.lock import ServerRecord, read_state
from bot.process.logs import tail
from core.errors import Refusal
from core.home import Home

commands = typer.Typer()


@commands.command()
def serve(
    log_json: Annotated[bool, typer.Option("--log-json", help="Log one JSON object per line.")] = False,
    daemon: Annotated[bool, typer.Option("--daemon", hidden=True)] = False,
) -> None:
    """Run the bot in the foreground, until Ctrl-C."""
    server_process.serve(Home.from_environment(), daemon=daemon, log_json=log_json)


@commands.command()
def stop() -> None:
    """Stop the server. Attached agents will not start it again."""
    home = Home.from_environment()
    if run := run_until_interrupted(control.stop(home)):
        typer.echo(localized(f"Stopped the server (pid {run.pid}).", f"已停止服务（pid {run.pid}）。"))
    else:
        typer.echo(localized(f"No server is running for {home.path}.", f"{home.path} 没有正在运行的服务。"))


@commands.command()
def restart() -> None:
    """Restart the server, or start it: as its service, or else in the background. Attached agents carry on."""
    from bot.service import lifecycle
    from core.clock import Clock
    from core.config.loader import load_settings
    from handlers.base.credentials import refuse_wrong_credentials

    home = Home.from_environment()
    if not read_state(home).locked and (manager := lifecycle.manager_for(home)).path.exists():
        typer.echo(lifecycle.start(manager).in_language(language()))
        return
    # A mistake in the settings is refused here, while the old server still runs.
    settings = load_settings(home)
    old = read_state(home).living
    if old is None:
        _report(
            "Started the server in the background",
            "已在后台启动服务",
            run_until_interrupted(control.start(home)),
        )
    elif old.detached and os.environ.get("LARK_APP_SECRET") and settings.app_id:
        run_until_interrupted(refuse_wrong_credentials(settings, Clock()))
        _report(
            "Restarted the server with this environment",
            "已用当前环境变量重启服务",
            run_until_interrupted(control.replace(home, old)),
        )
    else:
        _report(
            "Restarted the server with the environment it had",
            "已用原有环境变量重启服务",
            run_until_interrupted(control.restart_in_place(home, old)),
        )


def _report(en: str, zh: str, run: ServerRecord) -> None:
    typer.echo(localized(f"{en} ({run}).", f"{zh}（{run}）。"))


@commands.command()
def logs(
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of the last lines.")] = 50,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
) -> None:
    """Print the end of the server's log."""
    with suppress(KeyboardInterrupt):
        for text in tail(Home.from_environment(), lines, follow=follow):
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()


@commands.command()
def demo(
    expert: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Use a real agent: an expert from config.toml, a preset such as claude or codex, "
            "or `watch` for one that attaches over MCP.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="NUMBER", min=1, max=65535, help="The page's port. By default a free one."),
    ] = None,
    terminal: Annotated[bool, typer.Option("--terminal", help="Chat here instead of in a browser.")] = False,
) -> None:
    """Try the bot against a local Feishu, with a scripted agent. Needs no account."""
    if terminal and port:
        raise Refusal("--port is for the page, and --terminal has none: leave out one of them.")
    from bot.process.fast_imports import fast_imports

    if terminal:
        with fast_imports():
            from bot.demo.terminal import run_in_terminal

        run_in_terminal(expert=expert)
    else:
        with fast_imports():
            from bot.demo.browser import run_in_browser

        run_in_browser(expert=expert, port=port or 0)
