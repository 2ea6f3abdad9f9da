"""`session list`, `show` and `stop`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, fields, local_time, localized, show, table

commands = typer.Typer()
session = typer.Typer(
    help="Look at the bot's conversations with its experts, and stop one.", no_args_is_help=True
)
commands.add_typer(session, name="session")

Name = Annotated[
    str, typer.Argument(metavar="SESSION", help="Its id, its conversation, or its group's or person's name.")
]
COLUMNS = ("session_id", "state", "expert", "waiting_messages", "conversation", "chat_name")


@session.command("list")
def list_sessions(
    everything: Annotated[bool, typer.Option("--all", help="Also ended ones, and those of tasks.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=500)] = 50,
    as_json: AsJson = False,
) -> None:
    """List sessions, the newest first."""
    found = ask("session_list", include_ended=everything, limit=limit)
    show(
        found,
        as_json,
        lambda _: table([COLUMNS, *([one.get(name) for name in COLUMNS] for one in found["sessions"])]),
    )


@session.command("show")
def show_session(
    name: Name,
    turns: Annotated[int, typer.Option(min=0, max=100, help="How many of the latest turns.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show a session's settings and transcript."""
    show(ask("session_show", session_id=name, turns=turns), as_json, _details)


@session.command("stop")
def stop_session(name: Name, as_json: AsJson = False) -> None:
    """End a session's turn and processes, and drop its waiting messages. It keeps its context."""
    wording = localized(
        "Session {session_id} is being stopped; {dropped_messages} waiting message(s) were dropped.",
        "正在停止会话 {session_id}；已丢弃 {dropped_messages} 条排队消息。",
    )
    show(ask("session_stop", session_id=name), as_json, lambda stopped: [wording.format(**stopped)])


def _details(details: Record) -> Iterator[str]:
    yield from fields(
        details,
        *COLUMNS,
        "node",
        "runtime",
        "model",
        "permissions",
        "workspace",
        "repository",
        "branch",
        "fetch_command",
        "created_at",
        "terminal_command",
    )
    for turn in details["turns"]:
        yield f"\n── {turn['turn_id']}  {local_time(turn['created_at'])}  {turn['trigger']}  {turn['state']}"
        yield "".join(LogPrinter().text_of(turn["log"])).strip("\n")
        if turn.get("error"):
            yield f"[error] {turn['error']}"


class LogPrinter:
    """Turns a turn's log entries into text, joining the pieces in which an answer or a thought was logged."""

    def __init__(self) -> None:
        self._last_kind = ""

    def text_of(self, entries: list[Record]) -> Iterator[str]:
        for entry in entries:
            kind = entry["kind"]
            if kind != self._last_kind or kind not in ("text", "thought"):
                yield ("\n" if self._last_kind else "") + ("" if kind == "text" else f"[{kind}] ")
            self._last_kind = kind
            yield entry["text"]
