"""Assembles the command line. To add a group of commands, write a module and list it here."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bot.cli import (
    checkout,
    console,
    data,
    hook,
    job,
    mcp,
    messages,
    monitor,
    node,
    reload,
    schedule,
    secret,
    server,
    service,
    session,
    setup,
    status,
    task,
    usage,
)
from bot.service.variables import adopt_private_variables
from core.home import Home
from core.language import LocalizedText


class OneLineErrorGroup(TyperGroup):
    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with _in_one_line():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        # A subcommand's arguments are parsed in here.
        with _in_one_line():
            return super().invoke(ctx)


@contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except typer.TyperException as mistake:
        cause = mistake.format_message()
        if not cause or cause.startswith("Usage:"):
            raise  # A group without a command shows its help this way.
        cause = " ".join(cause.split()).replace("Value error, ", "").replace("Input should", "it should")
        cause = re.sub(r"\. Did you mean (.*)\?$", r" (did you mean \1?)", cause).rstrip(".")
        command = getattr(getattr(mistake, "ctx", None), "command_path", "larkwatch")
        # The shell splits a rule or a prompt that was typed without quotes.
        fix = "put quotes around text with spaces, or see" if "extra argument" in cause else "see"
        typer.echo(f"{cause}: {fix} `{command} --help`.", err=True)
        raise typer.Exit(mistake.exit_code) from None


_SERVING = LocalizedText(
    en="A Feishu app is configured, so this starts the server.", zh="已配置飞书应用，现在启动服务。"
)
_DEMONSTRATING = LocalizedText(
    en="No Feishu app is configured (LARK_APP_ID, LARK_APP_SECRET), so this starts the demo."
    " `larkwatch setup` connects one.",
    zh="还没有配置飞书应用（LARK_APP_ID、LARK_APP_SECRET），现在启动演示。可用 `larkwatch setup` 连接应用。"
    "For English, set LARKWATCH_LANG=en.",
)

app = typer.Typer(
    cls=OneLineErrorGroup,
    add_completion=False,
    # Its tracebacks can show local variables, and those hold secrets.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (
    *(setup, server, service, reload, mcp, status, usage, messages, console),
    *(session, task, checkout, schedule, job, hook, monitor, node, secret, data),
):
    app.add_typer(group.commands)


@app.callback(invoke_without_command=True)
def larkwatch(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
    variables: Annotated[Path | None, typer.Option(hidden=True, help="A service's file of secrets.")] = None,
) -> None:
    """Puts AI agents to work in Feishu/Lark.

    Without a command, it serves if an app is configured, and otherwise starts the demo.
    """
    if variables:
        adopt_private_variables(variables)
    if version:
        from importlib import metadata

        typer.echo(f"larkwatch {metadata.version('larkwatch')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        _serve_or_demonstrate()


def _serve_or_demonstrate() -> None:
    from core.config.loader import load_settings

    settings = load_settings(Home.from_environment())
    if settings.has_credentials:
        typer.echo(_SERVING.in_language(settings.lang), err=True)
        server.serve()
    else:
        typer.echo(_DEMONSTRATING.in_language(settings.lang), err=True)
        server.demo()
