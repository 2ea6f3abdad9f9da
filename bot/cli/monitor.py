"""The `monitor` commands."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, fields, local_time, localized, show

commands = typer.Typer()
monitor = typer.Typer(help="Let monitors post their alerts straight to larkwatch.", no_args_is_help=True)
commands.add_typer(monitor, name="monitor")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@monitor.command("add")
def add_monitor(
    name: Name,
    chat: Annotated[str, typer.Option(metavar="NAME", help="The group that gets its alerts, by name or id.")],
    as_json: AsJson = False,
) -> None:
    """Print a secret URL and the lines to paste into each monitor, and put the group on watch."""
    show(ask("monitor_add", name=name, chat_id=chat), as_json, _added)


@monitor.command("list")
def list_monitors(as_json: AsJson = False) -> None:
    """List the monitors, with their URLs and when each last posted."""
    show(ask("monitor_list"), as_json, _listed)


@monitor.command("remove")
def remove_monitor(name: Name, as_json: AsJson = False) -> None:
    """Remove a monitor, so that its URLs stop working. Its group stays on watch."""
    wording = localized(
        "The monitor {name} is removed. Its group stays on watch until you send /watch off there.",
        "已移除监控 {name}。该群的值守仍然开启，可在群里发送 /watch off 关闭。",
    )
    show(ask("monitor_remove", name=name), as_json, lambda removed: [wording.format(**removed)])


def _added(added: Record) -> Iterator[str]:
    yield from fields(added, "name", "chat_name", "url")
    for sender, lines in added["setup"].items():
        yield f"\n── {sender} ──\n{lines}"
    yield ""
    yield localized(
        "Keep these URLs secret: whoever has one can post alerts.", "请勿泄露这些 URL：拿到它就能推送告警。"
    )
    yield added["watch"]
    if note := added.get("note"):
        yield f"⚠️ {note}"


def _listed(listed: Record) -> Iterator[str]:
    if not listed["monitors"]:
        yield localized(
            "There are no monitors: add one with `larkwatch monitor add NAME --chat ID`.",
            "还没有监控，可用 `larkwatch monitor add 名称 --chat 群ID` 添加。",
        )
    for number, one in enumerate(listed["monitors"]):
        times = {name: local_time(one.get(name)) for name in ("last_posted_at", "last_refused_at")}
        yield from [""] * bool(number)
        yield from fields(one | times, "name", "chat_name", "chat_id", "url", *times, "last_refusal")
    yield from {f"⚠️ {one['note']}": None for one in listed["monitors"] if "note" in one}
