"""`setup`, `expert add` and `doctor`: the commands that get a Feishu app working."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from bot.process.interrupts import run_until_interrupted
from core.clock import Clock
from core.home import Home

commands = typer.Typer()
expert = typer.Typer(help="Set up who answers.", no_args_is_help=True)
commands.add_typer(expert, name="expert")


@commands.command()
def setup(
    scan: Annotated[
        bool, typer.Option("--scan", help="Create a new app by QR code, even if LARK_APP_ID is set.")
    ] = False,
    app_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Use this app. Its secret comes from LARK_APP_SECRET, stdin or a hidden prompt.",
        ),
    ] = None,
    secret_stdin: Annotated[
        bool, typer.Option("--secret-stdin", help="Read the app's secret from standard input.")
    ] = False,
    domain: Annotated[str | None, typer.Option(metavar="BRAND", help="feishu, lark or a base URL.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="OPEN_ID", help="For an existing app: its owner in larkwatch.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="As in Asia/Shanghai.")] = None,
    transport: Annotated[str | None, typer.Option(metavar="KIND", help="websocket or webhook.")] = None,
    lang: Annotated[str | None, typer.Option(metavar="CODE", help="zh or en.")] = None,
    monthly_budget: Annotated[
        str | None, typer.Option(metavar="CALLS", help="Feishu calls a month; 0 for a plan without a quota.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Change an existing config.toml, keeping a backup.")
    ] = False,
    no_input: Annotated[bool, typer.Option("--no-input", help="Never prompt.")] = False,
    add_scopes: Annotated[
        bool, typer.Option("--add-scopes", help="Only add what the configured app lacks, by another scan.")
    ] = False,
) -> None:
    """Connect a Feishu or Lark app, choose who answers, and wait for the first answer."""
    from bot.setup.runner import run_setup
    from bot.setup.wizard import Flags

    given = {
        "app_id": app_id,
        "domain": domain,
        "owner_open_id": owner,
        "timezone": timezone,
        "transport": transport,
        "lang": lang,
        "monthly_budget": monthly_budget,
    }
    settings = {key: value for key, value in given.items() if value is not None}
    flags = Flags(
        settings,
        scan=scan,
        secret_stdin=secret_stdin,
        overwrite=overwrite,
        no_input=no_input,
        add_scopes=add_scopes,
    )
    run_setup(Home.from_environment(), flags)


@expert.command("add")
def add_expert() -> None:
    """Choose a coding agent, a model or an attached agent, start the server, and wait for its first answer."""
    from bot.setup.runner import run_expert_add
    from bot.setup.wizard import Flags

    run_expert_add(Home.from_environment(), Flags({}))


@commands.command()
def doctor(
    live: Annotated[
        bool, typer.Option("--live", help="Also send the owner a card, and wait for its click.")
    ] = False,
    full: Annotated[
        bool,
        typer.Option(
            "--full", help="Also test every card and assumption on the tenant, with the owner's help."
        ),
    ] = False,
    group: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --full: a test group that the bot is in, by name or id."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="With --full: the report's file; by default self-test.json in the home."
        ),
    ] = None,
    wait: Annotated[
        int,
        typer.Option(
            metavar="SECONDS",
            min=1,
            max=3600,
            help="With --live or --full: how long to wait for each answer.",
        ),
    ] = 120,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check the settings, the app, the connection, the database and the experts, and say what to put right."""
    from bot.doctor.full.run import FullOptions
    from bot.doctor.runner import run_doctor

    if not full and (group is not None or report):
        raise typer.BadParameter("--group and --report need --full.")
    home = Home.from_environment()
    options = (
        FullOptions(report or home.path / "self-test.json", wait, group and group.strip()) if full else None
    )
    checking = run_doctor(home, Clock(), as_json=as_json, live_seconds=wait if live else None, full=options)
    if not run_until_interrupted(checking, also_on=(signal.SIGTERM, signal.SIGHUP)):
        raise typer.Exit(1)
