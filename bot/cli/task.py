"""`task submit`, `list`, `show`, `logs` and `cancel`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, echo, fields, local_time, localized, show, table
from bot.cli.session import LogPrinter
from core.errors import Refusal

commands = typer.Typer()
task = typer.Typer(help="Run bounded work in a throw-away session.", no_args_is_help=True)
commands.add_typer(task, name="task")

TaskId = Annotated[str, typer.Argument(metavar="TASK_ID")]
Expert = Annotated[
    str | None, typer.Option("--expert", "--agent", metavar="NAME", help="By default, the bot's.")
]
Runtime = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the expert's.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the expert's.")]
Effort = Annotated[
    str | None, typer.Option("--reasoning-effort", metavar="LEVEL", help="In place of the expert's.")
]
Policy = Annotated[str | None, typer.Option("--permission-policy", help="default, policy-allow or deny-all.")]
Timeout = Annotated[int | None, typer.Option(metavar="SECONDS", help="By default, 30 minutes.")]
Workspace = Annotated[
    str | None, typer.Option(help="A folder, `temporary`, or `worktree:` and a git repository.")
]


@task.command()
def submit(
    prompt: Annotated[str, typer.Argument(help="What to do.")],
    expert: Expert = None,
    runtime: Runtime = None,
    model: Model = None,
    effort: Effort = None,
    policy: Policy = None,
    timeout: Timeout = None,
    workspace: Workspace = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it, and fail unless it succeeds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a task, and print its id."""
    submitted = ask(
        "task_submit", **task_request(prompt, expert, runtime, model, effort, policy, timeout, workspace)
    )
    if not wait:
        show(submitted, as_json, lambda _: [submitted["task_id"]])
        return
    ended = _wait_for(submitted["task_id"], form="none" if as_json else "text")
    show(ended, as_json, lambda _: fields(ended, "task_id", "status", "error"))
    if ended["status"] != "succeeded":
        raise typer.Exit(1)


@task.command("list")
def list_tasks(
    cursor: Annotated[str | None, typer.Option(help="For the next page.")] = None, as_json: AsJson = False
) -> None:
    """List tasks, the newest first."""
    show(ask("task_list", cursor=cursor), as_json, _page)


@task.command("show")
def show_task(task_id: TaskId, as_json: AsJson = False) -> None:
    """Show a task's status, and its result or error."""
    show(ask("task_get", task_id=task_id), as_json, _details)


@task.command()
def logs(
    task_id: TaskId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what a task was asked, said and did. With --json, one object a line."""
    _print_log(task_id, follow=follow, form="json" if as_json else "text")


@task.command()
def cancel(task_id: TaskId, as_json: AsJson = False) -> None:
    """Stop a task and its processes."""
    show(ask("task_cancel", task_id=task_id), as_json, lambda ended: fields(ended, "task_id", "status"))


def task_request(
    prompt: str | None,
    expert: str | None,
    runtime: str | None,
    model: str | None,
    effort: str | None,
    policy: str | None,
    timeout: int | None,
    workspace: str | None,
) -> Record:
    return {
        "task": prompt,
        "agent": expert,
        "runtime": runtime,
        "model": model,
        "reasoning_effort": effort,
        "permission_policy": policy,
        "timeout_seconds": timeout,
        "workspace": workspace and _from_here(workspace),
    }


def _from_here(workspace: str) -> str:
    """Makes the workspace's path absolute, since the server does not share this shell's working folder."""
    from core.experts import WORKTREE, repository_in

    repository = repository_in(workspace)
    if workspace in ("temporary", "worktree") or repository == "":
        return workspace
    return (WORKTREE if repository else "") + str(Path(repository or workspace).expanduser().absolute())


def _wait_for(task_id: str, *, form: str) -> Record:
    """Follows a task until it ends. If the wait is cut short, it prints the task's id, since the task may go on."""
    try:
        _print_log(task_id, follow=True, form=form)
        return ask("task_get", task_id=task_id)
    except KeyboardInterrupt:
        going_on = localized(
            f"The task goes on: `larkwatch task cancel {task_id}` ends it.",
            f"任务仍在继续：可用 `larkwatch task cancel {task_id}` 结束它。",
        )
        typer.echo(f"\n{going_on}", err=True)
        raise
    except Refusal as refusal:
        lost = localized(
            f"{refusal} `larkwatch task show {task_id}` then tells how the task ended.",
            f"{refusal.phrase.zh}之后可用 `larkwatch task show {task_id}` 查看任务结果。",
        )
        raise Refusal(lost) from refusal


def _print_log(task_id: str, *, follow: bool, form: str) -> None:
    printer, seq = LogPrinter(), 0
    while True:
        stream = ask("task_stream", task_id=task_id, from_seq=seq, wait=follow)
        if form == "text":
            echo("".join(printer.text_of(stream["events"])), newline=False)
        for entry in stream["events"] if form == "json" else ():
            typer.echo(json.dumps(entry, ensure_ascii=False))
        seq = stream["next_seq"]
        if stream["terminal"] or not (follow or stream["events"]):
            break
    if form == "text" and seq:
        echo("")


def _page(page: Record) -> Iterator[str]:
    rows = [
        (t["task_id"], t["status"], t["agent"], local_time(t["created_at"]), t["task"][:60])
        for t in page["tasks"]
    ]
    yield from table([("task_id", "status", "agent", "created_at", "task"), *rows])
    if page["has_more"]:
        yield f"… --cursor {page['next_cursor']}"


def _details(record: Record) -> Iterator[str]:
    yield from fields(
        record,
        "task_id",
        "status",
        "agent",
        "task",
        "workspace",
        "branch",
        "repository",
        "created_at",
        "finished_at",
        "error",
    )
    if record.get("summary"):
        yield f"\n{record['summary']}"
