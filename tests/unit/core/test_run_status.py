import pytest

from core.run_status import Firing, RunStatus


@pytest.mark.parametrize(
    ("stored", "status"),
    [
        ("ok", RunStatus(Firing.RUN)),
        ("ok:job:12", RunStatus(Firing.RUN, job_run_id=12)),
        ("ok:task:task_1a", RunStatus(Firing.RUN, task_id="task_1a")),
        ("queued", RunStatus(Firing.QUEUE)),
        ("checking", RunStatus(Firing.CHECKING)),
        ("missed", RunStatus(Firing.MISSED)),
        ("skipped:offline", RunStatus(Firing.OFFLINE)),
        ("skipped:overlap", RunStatus(Firing.OVERLAP)),
        ("skipped:paused", RunStatus(Firing.PAUSED)),
        ("skipped:deleted", RunStatus(Firing.DELETED)),
        ("skipped:gate", RunStatus(Firing.GATED)),
        ("error: Gate check failed", RunStatus(Firing.GATE_FAILED)),
        ("error: No folder: ok:job:1", RunStatus(Firing.REFUSED, cause="No folder: ok:job:1")),
        ("error: ", RunStatus(Firing.REFUSED, cause="")),
    ],
)
def test_a_stored_status_is_read_and_written_back_unchanged(stored, status):
    assert (RunStatus.parse(stored), str(status)) == (status, stored)
