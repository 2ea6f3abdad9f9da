"""`checkout list` and `tidy`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.api import call_operation
from bot.cli.output import AsJson, Record, localized, show, table
from core.home import Home

commands = typer.Typer()
checkout = typer.Typer(
    help="Look at the checkouts of conversations and tasks, and remove those without work.",
    no_args_is_help=True,
)
commands.add_typer(checkout, name="checkout")

COLUMNS = ("session_id", "holds", "kind", "branch", "workspace", "repository")
MAX_SECONDS = 3600


@checkout.command("list")
def list_checkouts(as_json: AsJson = False) -> None:
    """List the checkouts on this machine, with the work that each holds."""
    show(call_operation(Home.from_environment(), "checkout_list", MAX_SECONDS), as_json, _listed)


@checkout.command("tidy")
def tidy_checkouts(
    idle_days: Annotated[
        int, typer.Option(min=0, max=36_500, help="Spare those that had a turn within this many days.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Remove the checkouts that hold no work and whose agent is asleep. The next turn makes one anew."""
    tidied = call_operation(Home.from_environment(), "checkout_tidy", MAX_SECONDS, idle_days=idle_days)
    removed, kept = len(tidied["removed"]), tidied["kept"]
    outcome = localized(
        f"Removed {removed} checkout(s). Kept {kept}, for their work or because they are in use.",
        f"已删除 {removed} 个工作副本；另有 {kept} 个因留有成果或仍在使用而保留。",
    )
    show(tidied, as_json, lambda _: [outcome])


def _listed(found: Record) -> Iterator[str]:
    if not (checkouts := found["checkouts"]):
        yield localized("There is no checkout on this machine.", "这台机器上没有工作副本。")
        return
    yield from table([COLUMNS, *([one[name] for name in COLUMNS] for one in checkouts)])
    yield localized(
        "\nTo take commits, run in the repository `git merge BRANCH`, or for a clone `git fetch WORKSPACE BRANCH`."
        "\nRun no git inside a clone: its settings are the agent's.",
        "\n要取回提交，请在仓库里运行 `git merge BRANCH`；如果是克隆，则运行 `git fetch WORKSPACE BRANCH`。"
        "\n不要在克隆里运行 git，它的配置由 Agent 控制。",
    )
