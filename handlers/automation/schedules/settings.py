"""A schedule's settings, as tools take them and as they are stored."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints

from core.address import Address
from core.coercions import object_or_field, split_names
from core.operation import Arguments
from handlers.agents.silence import SILENT
from handlers.agents.task_grants import TaskRequest
from handlers.automation.gates.settings import Gate, GateArgument
from scheduler.policies import OverlapPolicy, WakePolicy
from storage.models import Schedule

ScheduleType = Literal["subtask", "session-prompt", "message", "job"]
RunMode = Literal["reuse-session", "new-session-per-run"]

REMINDER = "reminder"
CHECKBACK = "checkback"
ORIGIN = "origin"
NOTICES = "notices"


class ReportTarget(BaseModel, frozen=True):
    name: str
    """As it was given: `origin`, `notices`, an id or a connection."""
    address: Address | None = None
    """For an id or a connection."""

    @property
    def is_connection(self) -> bool:
        return self.address is not None and self.address.traits.is_external


class OwnSession(BaseModel, frozen=True):
    agent: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None


class SchedulePlan(BaseModel, frozen=True):
    prompt: str = ""
    """A subtask's is in `task`. A reminder's is the schedule's name."""
    task: TaskRequest | None = None
    job_id: int | None = None
    """The automation job that runs in place of an agent."""
    session_id: int | None = None
    """The session that was named. None is the one at the origin."""
    own_session: OwnSession | None = None
    """What a session-prompt's session begins with, if it is not to use one that exists."""
    run_mode: RunMode = "reuse-session"
    rotate_after_runs: int | None = None
    rotate_after_seconds: int | None = None
    targets: tuple[ReportTarget, ...] = (ReportTarget(name=ORIGIN),)
    silent_ok: bool = False
    stop_after_run: bool = False
    wake_policy: WakePolicy = "wake"
    overlap_policy: OverlapPolicy = "skip"
    gate: Gate | None = None

    @classmethod
    def of(cls, schedule: Schedule) -> "SchedulePlan":
        return cls.model_validate(schedule.plan)

    @property
    def text(self) -> str:
        return self.task.task if self.task else self.prompt


def is_silence(answer: str, plan: SchedulePlan) -> bool:
    """Whether the plan allows silence and the whole answer is `[SILENT]`. One that only mentions it is still sent."""
    return plan.silent_ok and answer.strip() == SILENT


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Prompt = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]


class TaskChanges(TaskRequest):
    task: Prompt | None = None  # type: ignore[assignment]
    """What to do. The task knows nothing of your conversation, so say everything that it needs."""


class ScheduleSettings(Arguments):
    spec: str | None = None
    """`every 30m`, `daily 09:00`, `workday 09:00` (China's calendar), `cron 0 9 * * 1-5`, `at 2027-01-15 09:00`
    or `in 20m`."""
    name: Name | None = None
    timezone: str | None = None
    """An IANA name. By default, the server's."""
    schedule_type: ScheduleType | None = None
    """`subtask` (the default) starts a fresh task, `session-prompt` prompts a session, `message` posts fixed text,
    `job` runs an automation job."""
    automation_job_id: str | None = None
    """For `job`. No agent is woken unless its script emits an event."""
    task: Annotated[TaskChanges, object_or_field("task")] | None = None
    """For a subtask. Its agent, model and reasoning_effort also give a `session-prompt` a session of its own."""
    prompt: Prompt | None = None
    """What the agent is told at each run, or for `message` the text."""
    session: str | None = None
    """For `session-prompt`: a session's id, conversation or chat name, or `origin` for whichever is there. By
    default, your own."""
    run_mode: RunMode | None = None
    rotate_after_runs: int | None = Field(default=None, ge=0, le=100_000)
    """Replace a reused session after this many runs. 0 is never."""
    rotate_after: str | None = None
    """Or after this long, such as `7d`. `never` is never."""
    anchor_at: str | None = None
    """A time on an interval's grid. By default, now."""
    deliver_to: Annotated[list[str], BeforeValidator(split_names), Field(max_length=10)] | None = None
    """Where the result goes: `origin` (the default), `notices`, ids (oc_, ou_, om_), or names of the owner's
    Slack or Discord connections. Empty for nowhere."""
    silent_ok: bool | None = None
    """The agent may answer [SILENT], and then nothing is sent."""
    stop_after_run: bool | None = None
    """Put the session to sleep once it has reported."""
    wake_policy: WakePolicy | None = None
    """`wake` (the default) runs if under an hour late, `catch_up` however late, `skip` not for a sleeping session."""
    overlap_policy: OverlapPolicy | None = None
    """While the last run is still going: `skip` (the default), `queue` or `allow`."""
    gate: GateArgument | None = None
    """Run only when a saved query (gate_query_list) has a new result. For a recurring subtask."""
    reply_to: str | None = None
    """The message that asked for it, whose chat or topic is the origin."""
    chat_id: str | None = None
    """Or the origin's chat. With neither, it is your current conversation."""
