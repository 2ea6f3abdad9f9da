"""The `reload` command."""

from typing import Annotated

import typer

from bot.cli.output import AsJson, language, show
from core.home import Home

commands = typer.Typer()


@commands.command()
def reload(
    this_node: Annotated[
        bool, typer.Option("--this-node", help="Leave the other nodes as they are.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Apply config.toml without cutting a turn short, and print what changed. A bad file changes nothing."""
    from bot.cli.api import reload_server
    from core.config.reload_report import reports_in_words

    reports = reload_server(Home.from_environment(), this_node=this_node)
    record = {"nodes": [report.model_dump(mode="json") for report in reports]}
    show(record, as_json, lambda _: [reports_in_words(reports).in_language(language())])
    if any(report.outcome in ("refused", "pending") for report in reports):
        raise typer.Exit(1)
