"""Whether a schedule's run started, and the text that the database and the tools hold for that."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Firing(StrEnum):
    RUN = "ok"
    QUEUE = "queued"
    HELD = "queued:allowance"
    OVER_ALLOWANCE = "skipped:allowance"
    OFFLINE = "skipped:offline"
    OVERLAP = "skipped:overlap"
    PAUSED = "skipped:paused"
    DELETED = "skipped:deleted"
    MISSED = "missed"
    CHECKING = "checking"
    GATED = "skipped:gate"
    GATE_FAILED = "error: Gate check failed"
    REFUSED = "error"

    @property
    def group(self) -> str:
        """`queued`, `skipped` or `error` whatever the cause, and otherwise the value."""
        return self.value.partition(":")[0]


_JOB, _TASK, _CAUSE = "ok:job:", "ok:task:", "error: "


@dataclass(frozen=True)
class RunStatus:
    firing: Firing
    job_run_id: int | None = None
    """With `RUN`: the run of a job that it started."""
    task_id: str | None = None
    """With `RUN`: the task that it started."""
    cause: str | None = None
    """With `REFUSED`: why it could not start, in English."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`. Raises `ValueError`."""
        if text.startswith(_JOB):
            return cls(Firing.RUN, job_run_id=int(text.removeprefix(_JOB)))
        if text.startswith(_TASK):
            return cls(Firing.RUN, task_id=text.removeprefix(_TASK))
        if text.startswith(_CAUSE) and text != Firing.GATE_FAILED:
            return cls(Firing.REFUSED, cause=text.removeprefix(_CAUSE))
        return cls(Firing(text))

    def __str__(self) -> str:
        details = {_JOB: self.job_run_id, _TASK: self.task_id, _CAUSE: self.cause}
        texts = (f"{prefix}{detail}" for prefix, detail in details.items() if detail is not None)
        return next(texts, self.firing.value)
