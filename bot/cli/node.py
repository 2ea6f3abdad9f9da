"""The `node forget` command."""

from typing import Annotated

import typer

from bot.cli.output import AsJson, ask, localized, show

commands = typer.Typer()
node = typer.Typer(
    help="Manage the servers that share a database. `status` lists them.", no_args_is_help=True
)
commands.add_typer(node, name="node")


@node.command("forget")
def forget_node(name: Annotated[str, typer.Argument(metavar="NODE")], as_json: AsJson = False) -> None:
    """Forget an offline node. Its tokens stop working, and its sessions go on elsewhere without their files."""
    wording = localized(
        "The node {name} is forgotten; {freed_sessions} session(s) may now run elsewhere.",
        "已移除节点 {name}；{freed_sessions} 个会话可以改在其他节点运行。",
    )
    show(ask("node_forget", name=name), as_json, lambda forgotten: [wording.format(**forgotten)])
