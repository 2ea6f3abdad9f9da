"""`schedule list`, `show`, `runs`, `queries`, `run`, `enable`, `disable` and `remove`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, fields, local_time, localized, show, table
from core.run_status import Firing, RunStatus

commands = typer.Typer()

ScheduleId = Annotated[str, typer.Argument(metavar="SCHEDULE_ID")]

SHOWN = (
    "schedule_id", "name", "state", "paused_because", "spec", "description", "timezone", "next_runs",
    "schedule_type", "automation_job_id",
    "agent", "runtime", "model", "reasoning_effort", "permission_policy", "timeout_seconds",
    "workspace", "session", "run_mode", "rotate_after_runs", "rotate_after", "chat_id", "deliver_to",
    "silent_ok", "stop_after_run", "wake_policy", "overlap_policy", "gate", "last_check", "warning",
    "obstacle",
)  # fmt: skip


@commands.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List every schedule, the newest first."""
    page = ask("schedule_list")
    schedules = list(page["schedules"])
    while page["has_more"]:
        page = ask("schedule_list", cursor=page["next_cursor"])
        schedules += page["schedules"]
    show({"schedules": schedules, "total_count": len(schedules)}, as_json, _listing)


@commands.command("show")
def show_schedule(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Show a schedule's rule, next runs and settings."""
    show(ask("schedule_get", schedule_id=schedule_id)["schedule"], as_json, details)


@commands.command()
def runs(
    schedule_id: ScheduleId,
    count: Annotated[int, typer.Option(metavar="N", min=1, max=200, help="How many of the latest.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show how a schedule's runs fired, ended and were delivered, the newest first."""
    found = ask("schedule_get", schedule_id=schedule_id, include_runs=True, runs=count)
    show({"runs": found["runs"]}, as_json, lambda _: _runs(found["runs"]))


@commands.command()
def queries(as_json: AsJson = False) -> None:
    """List the saved queries that --gate can name."""
    show(ask("gate_query_list"), as_json, _queries)


@commands.command()
def run(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Run a schedule once now, without changing it. Fails if the run cannot start."""
    started = ask("schedule_trigger", schedule_id=schedule_id)
    show(started, as_json, lambda _: _runs([started]))
    if RunStatus.parse(started["status"]).firing in (Firing.REFUSED, Firing.GATE_FAILED):
        raise typer.Exit(1)


@commands.command()
def enable(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Resume a schedule. It counts from now, and makes up for nothing."""
    show(ask("schedule_set_enabled", schedule_id=schedule_id, enabled=True), as_json, _standing)


@commands.command()
def disable(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Pause a schedule. That cancels nothing that is running."""
    show(ask("schedule_set_enabled", schedule_id=schedule_id, enabled=False), as_json, _standing)


@commands.command()
def remove(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Delete a schedule. That cancels nothing that is running."""
    deleted = ask("schedule_delete", schedule_id=schedule_id)
    show(deleted, as_json, lambda _: fields(deleted | {"state": "deleted"}, "schedule_id", "state", "note"))


def details(schedule: Record) -> Iterator[str]:
    task = schedule.get("task", {})
    readable = {
        "state": _state(schedule),
        "next_runs": ", ".join(schedule["next_runs"]),
        "deliver_to": ", ".join(schedule["deliver_to"]) or "nowhere",
    }
    if gate := schedule.get("gate"):
        readable["gate"] = "{query} ({fire_on}; at most {max_per_day} a day, {min_gap} apart)".format(**gate)
    if check := schedule.get("last_check"):
        readable["last_check"] = f"{local_time(check['checked_at'])} {check['description']}"
    switches = {name: "yes" if schedule[name] else None for name in ("silent_ok", "stop_after_run")}
    execution = schedule.get("execution", {})
    in_effect = execution | {"agent": execution.get("expert", task.get("agent"))}
    yield from fields(schedule | task | in_effect | readable | switches, *SHOWN)
    if text := task.get("task") or schedule.get("prompt"):
        yield f"\n{text}"


def _state(schedule: Record) -> str:
    return "paused" if not schedule["enabled"] else "active" if schedule["next_runs"] else "finished"


def _standing(schedule: Record) -> list[str]:
    return fields(schedule | {"state": _state(schedule)}, "schedule_id", "state", "next_run_at", "note")


def _listing(listed: Record) -> list[str]:
    if not listed["schedules"]:
        return [localized("There are no schedules.", "还没有定时任务。")]
    rows = [
        (
            one["schedule_id"],
            _state(one),
            one["schedule_type"],
            one["spec"],
            one.get("next_run_at"),
            one["name"][:60],
        )
        for one in listed["schedules"]
    ]
    return table([("schedule_id", "state", "type", "spec", "next_run_at", "name"), *rows])


def _queries(listed: Record) -> list[str]:
    if not listed["queries"]:
        return [localized("There are no [queries] in config.toml.", "config.toml 里还没有 [queries]。")]
    columns = ("name", "kind", "host", "search", "description")
    return table([columns, *(tuple(one.get(name) for name in columns) for one in listed["queries"])])


def _runs(records: list[Record]) -> list[str]:
    if not records:
        return [localized("It has not run yet.", "还没有运行过。")]
    rows = [
        (
            one["run_id"],
            local_time(one["due_at"]),
            one["trigger"],
            one["status"],
            one.get("outcome"),
            one.get("session_id"),
            ", ".join(f"{sent['target']}: {sent['state']}" for sent in one["delivery"]),
            " ".join(filter(None, [one.get("detail"), *(sent.get("error") for sent in one["delivery"])])),
        )
        for one in records
    ]
    columns = ("run_id", "due_at", "trigger", "status", "outcome", "session_id", "delivery", "detail")
    return table([columns, *rows])
