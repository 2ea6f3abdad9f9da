"""`schedule create`, `create-task`, `create-job` and `update`."""

import re
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, show
from bot.cli.schedule_manage import ScheduleId, details
from bot.cli.task import Effort, Expert, Model, Policy, Runtime, Timeout, Workspace, task_request
from core.errors import Refusal
from core.language import LocalizedText

commands = typer.Typer()

RULE_HELP = "Such as 'workday 09:00', 'every 30m' or 'in 20m'."
NOWHERE = "none"

Spec = Annotated[str, typer.Argument(metavar="SPEC", help=RULE_HELP)]
Name = Annotated[str | None, typer.Option(help="By default, the start of the text.")]
Zone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Such as Asia/Shanghai. By default, the server's.")
]
Anchor = Annotated[str | None, typer.Option(metavar="TIME", help="A time on an interval's grid.")]
Chat = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Its group or person, by name or id. By default, the owner."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TARGET",
        help="origin, notices, a group's or person's name, an id (oc_, ou_, om_), a Slack or Discord connection,"
        " or none. May be repeated.",
    ),
]
SilentOk = Annotated[
    bool | None, typer.Option("--silent-ok/--no-silent-ok", help="The agent may answer [SILENT].")
]
StopAfterRun = Annotated[
    bool | None, typer.Option("--stop-after-run/--no-stop-after-run", help="Then put the session to sleep.")
]
Wake = Annotated[str | None, typer.Option(metavar="POLICY", help="wake, catch_up or skip.")]
Overlap = Annotated[str | None, typer.Option(metavar="POLICY", help="skip, queue or allow.")]
Session = Annotated[
    str | None, typer.Option(metavar="NAME", help="The session to prompt. By default, that of the chat.")
]
RunMode = Annotated[str | None, typer.Option(metavar="MODE", help="reuse-session or new-session-per-run.")]
RotateRuns = Annotated[int | None, typer.Option(metavar="N", help="Then use a new session. 0 is never.")]
Gate = Annotated[
    str | None,
    typer.Option(metavar="QUERY", help="Run only when this saved query has a new result, or none."),
]
GateOn = Annotated[str | None, typer.Option(metavar="WHAT", help="What counts as new: set or updates.")]
GatePerDay = Annotated[int | None, typer.Option(metavar="N", help="Gated runs in a day. By default, 2.")]
GateGap = Annotated[str | None, typer.Option(metavar="AGE", help="Between gated runs. By default, 6h.")]
RotateAge = Annotated[
    str | None, typer.Option(metavar="AGE", help="Or after this long, such as 7d, or never.")
]


@commands.command()
def create(
    spec: Spec,
    prompt: Annotated[str, typer.Argument(help="What the session is told at each run.")],
    message: Annotated[
        bool, typer.Option("--message", help="Post the text as it is, with no agent.")
    ] = False,
    name: Name = None,
    timezone: Zone = None,
    anchor_at: Anchor = None,
    chat: Chat = None,
    session: Session = None,
    expert: Expert = None,
    model: Model = None,
    effort: Effort = None,
    run_mode: RunMode = None,
    rotate_after_runs: RotateRuns = None,
    rotate_after: RotateAge = None,
    deliver_to: Targets = None,
    silent_ok: SilentOk = None,
    stop_after_run: StopAfterRun = None,
    wake_policy: Wake = None,
    overlap_policy: Overlap = None,
    gate: Gate = None,
    gate_on: GateOn = None,
    gate_per_day: GatePerDay = None,
    gate_gap: GateGap = None,
    as_json: AsJson = False,
) -> None:
    """Schedule a prompt to a session, or with --message a fixed text.

    With --expert, --model or --effort, the schedule has a session of its own.
    """
    created = ask(
        "schedule_create",
        schedule_type="message" if message else "session-prompt",
        spec=spec,
        prompt=prompt,
        name=name,
        timezone=timezone,
        anchor_at=anchor_at,
        chat_id=chat,
        session=session,
        task=_given({"agent": expert, "model": model, "reasoning_effort": effort}) or None,
        run_mode=run_mode,
        rotate_after_runs=rotate_after_runs,
        rotate_after=rotate_after,
        deliver_to=_targets(deliver_to),
        silent_ok=silent_ok,
        stop_after_run=stop_after_run,
        wake_policy=wake_policy,
        overlap_policy=overlap_policy,
        gate=_gate(gate, gate_on, gate_per_day, gate_gap),
    )
    show(created, as_json, details)


@commands.command("create-task")
def create_task(
    spec: Spec,
    prompt: Annotated[str, typer.Argument(help="What each task is to do.")],
    name: Name = None,
    timezone: Zone = None,
    anchor_at: Anchor = None,
    chat: Chat = None,
    expert: Expert = None,
    runtime: Runtime = None,
    model: Model = None,
    effort: Effort = None,
    policy: Policy = None,
    timeout: Timeout = None,
    workspace: Workspace = None,
    deliver_to: Targets = None,
    silent_ok: SilentOk = None,
    wake_policy: Wake = None,
    overlap_policy: Overlap = None,
    gate: Gate = None,
    gate_on: GateOn = None,
    gate_per_day: GatePerDay = None,
    gate_gap: GateGap = None,
    as_json: AsJson = False,
) -> None:
    """Schedule a fresh task for each run."""
    created = ask(
        "schedule_create",
        schedule_type="subtask",
        spec=spec,
        task=task_request(prompt, expert, runtime, model, effort, policy, timeout, workspace),
        name=name,
        timezone=timezone,
        anchor_at=anchor_at,
        chat_id=chat,
        deliver_to=_targets(deliver_to),
        silent_ok=silent_ok,
        wake_policy=wake_policy,
        overlap_policy=overlap_policy,
        gate=_gate(gate, gate_on, gate_per_day, gate_gap),
    )
    show(created, as_json, details)


@commands.command("create-job")
def create_job(
    spec: Spec,
    job_id: Annotated[str, typer.Argument(metavar="JOB_ID", help="See `larkwatch job list`.")],
    name: Annotated[str | None, typer.Option(help="By default, the job's.")] = None,
    timezone: Zone = None,
    anchor_at: Anchor = None,
    chat: Chat = None,
    wake_policy: Wake = None,
    overlap_policy: Overlap = None,
    as_json: AsJson = False,
) -> None:
    """Schedule an automation job's script."""
    policies = {"wake_policy": wake_policy, "overlap_policy": overlap_policy}
    timing = {"spec": spec, "timezone": timezone, "anchor_at": anchor_at}
    created = ask("schedule_create", automation_job_id=job_id, name=name, chat_id=chat, **timing, **policies)
    show(created, as_json, details)


@commands.command()
def update(
    schedule_id: ScheduleId,
    spec: Annotated[str | None, typer.Option(help=RULE_HELP)] = None,
    prompt: Annotated[str | None, typer.Option(help="Its text, whatever its type.")] = None,
    schedule_type: Annotated[
        str | None, typer.Option("--type", help="subtask, session-prompt, message or job.")
    ] = None,
    job: Annotated[str | None, typer.Option(metavar="ID", help="The automation job to run.")] = None,
    name: Name = None,
    timezone: Zone = None,
    anchor_at: Anchor = None,
    chat: Chat = None,
    expert: Expert = None,
    runtime: Runtime = None,
    model: Model = None,
    effort: Effort = None,
    policy: Policy = None,
    timeout: Timeout = None,
    workspace: Workspace = None,
    session: Session = None,
    run_mode: RunMode = None,
    rotate_after_runs: RotateRuns = None,
    rotate_after: RotateAge = None,
    deliver_to: Targets = None,
    silent_ok: SilentOk = None,
    stop_after_run: StopAfterRun = None,
    wake_policy: Wake = None,
    overlap_policy: Overlap = None,
    gate: Gate = None,
    gate_on: GateOn = None,
    gate_per_day: GatePerDay = None,
    gate_gap: GateGap = None,
    as_json: AsJson = False,
) -> None:
    """Change a schedule. What you leave out stays as it is, whatever its default."""
    task = _given(task_request(None, expert, runtime, model, effort, policy, timeout, workspace))
    changes = {
        "spec": spec,
        "prompt": prompt,
        "schedule_type": schedule_type,
        "automation_job_id": job,
        "name": name,
        "timezone": timezone,
        "anchor_at": anchor_at,
        "chat_id": chat,
        "task": task or None,
        "session": session,
        "run_mode": run_mode,
        "rotate_after_runs": rotate_after_runs,
        "rotate_after": rotate_after,
        "deliver_to": _targets(deliver_to),
        "silent_ok": silent_ok,
        "stop_after_run": stop_after_run,
        "wake_policy": wake_policy,
        "overlap_policy": overlap_policy,
        "gate": _gate(gate, gate_on, gate_per_day, gate_gap),
    }
    if not _given(changes):
        raise Refusal(
            LocalizedText(
                en="Nothing to change: give an option, such as --spec or --prompt.",
                zh="没有要修改的内容，请给出选项，例如 --spec 或 --prompt。",
            )
        )
    show(ask("schedule_update", schedule_id=schedule_id, **changes), as_json, details)


def _given(options: Record) -> Record:
    return {name: value for name, value in options.items() if value not in (None, "")}


def _gate(query: str | None, fire_on: str | None, per_day: int | None, gap: str | None) -> Record | None:
    return _given({"query": query, "fire_on": fire_on, "max_per_day": per_day, "min_gap": gap}) or None


def _targets(given: list[str] | None) -> list[str] | None:
    names = [name.strip() for option in given or () for name in re.split("[,，]", option) if name.strip()]
    return [] if names == [NOWHERE] else names or None
