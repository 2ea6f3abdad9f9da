"""`job list`, `show`, `runs` and `cancel`."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, fields, local_time, localized, show, table

job = typer.Typer(help="Inspect and cancel automation jobs.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(job, name="job")

JobId = Annotated[str, typer.Argument(metavar="JOB_ID")]


@job.command("list")
def list_jobs(as_json: AsJson = False) -> None:
    """List the jobs, the newest first."""
    pages = [ask("automation_job_list")]
    while pages[-1]["has_more"]:
        pages.append(ask("automation_job_list", cursor=pages[-1]["next_cursor"]))
    show({"jobs": [one for page in pages for one in page["jobs"]]}, as_json, _listing)


@job.command("show")
def show_job(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job's approval, triggers, state and script."""
    show(ask("automation_job_get", automation_job_id=job_id), as_json, _details)


@job.command()
def runs(
    job_id: JobId,
    run_id: Annotated[
        str | None, typer.Argument(metavar="[RUN_ID]", help="Show this run, with its log.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, max=200, help="How many of the latest.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show a job's runs, the newest first, or one with its log."""
    found = ask("automation_job_get", automation_job_id=job_id, runs=count, job_run_id=run_id)
    show({"runs": found["runs"]}, as_json, _one_run if run_id else _runs)


@job.command()
def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """Cancel a job for good. Fails while a schedule, checkback or hook is bound to it."""
    cancelled = ask("automation_job_cancel", automation_job_id=job_id)
    show(cancelled, as_json, lambda _: fields(cancelled, "automation_job_id", "name", "cancelled"))


def _listing(found: Record) -> list[str]:
    rows = [
        (one["automation_job_id"], one["approval"], one["name"], ", ".join(one["triggers"]))
        for one in found["jobs"]
    ]
    if not rows:
        return [localized("There are no automation jobs.", "还没有自动化任务。")]
    return table([("ID", "APPROVAL", "NAME", "TRIGGERS"), *rows])


def _details(found: Record) -> Iterator[str]:
    readable = {
        "triggers": ", ".join(found["triggers"]),
        "state": json.dumps(found["state"], ensure_ascii=False),
        "cancelled": found["cancelled"] or None,
    }
    names = ("name", "approval", "cancelled", "version", "timeout_seconds", "chat_id", "triggers", "state")
    yield from fields(found | readable, "automation_job_id", *names)
    yield f"\n{found['script'].rstrip()}"


def _runs(found: Record) -> list[str]:
    rows = [
        (
            *(run["job_run_id"], local_time(run["created_at"]), run["trigger"], run["status"]),
            run.get("error") or ", ".join(emitted["name"] for emitted in run["emitted"]),
        )
        for run in found["runs"]
    ]
    if not rows:
        return [localized("It has not run yet.", "还没有运行过。")]
    return table([("RUN", "AT", "TRIGGER", "STATUS", "EMITTED OR ERROR"), *rows])


def _one_run(found: Record) -> Iterator[str]:
    (run,) = found["runs"]
    emitted = {"emitted": run["emitted"] and json.dumps(run["emitted"], ensure_ascii=False)}
    names = ("job_run_id", "created_at", "trigger", "version", "status", "seconds", "error", "emitted")
    yield from fields(run | emitted, *names)
    if run["log"]:
        yield f"\n{run['log'].rstrip()}"
