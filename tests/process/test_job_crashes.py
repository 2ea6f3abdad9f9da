"""kill -9 while a script runs, and the `job` commands."""

import asyncio
import json

import pytest

from tests.support.jobs import hanging, lives
from tests.support.pids import processes_in
from tests.support.process import PATIENCE_SECONDS, eventually


@pytest.mark.heavy
async def test_a_kill_ends_the_script_and_leaves_a_true_record(larkwatch, mei, tmp_path):
    pids = tmp_path / "pids"
    await larkwatch.serve()
    async with larkwatch.agent("http") as agent:
        await agent.call("automation_job_create", name="Hang", script=hanging(pids), timeout_seconds=900)
        await mei.clicks((await eventually(lambda: mei.chat.from_bot))[-1], "Approve")
        assert (await larkwatch.run("schedule", "create-job", "every 1h", "1")).status == 0
        await agent.call("schedule_trigger", schedule_id=1)
    script, away = (
        one.pid for one in processes_in(await eventually(lambda: pids.exists() and pids.read_text()))
    )
    async with asyncio.timeout(PATIENCE_SECONDS):
        while "about to hang" not in (await larkwatch.run("job", "runs", "1", "1")).stdout:
            pass
    await larkwatch.crash()
    await eventually(lambda: not lives(script))

    await larkwatch.serve()
    await eventually(lambda: any("not run again" in message.text for message in mei.chat.from_bot))
    assert not lives(away)
    (run,) = json.loads((await larkwatch.run("job", "runs", "1", "--json")).stdout)["runs"]
    assert (run["status"], run["trigger"], run["emitted"]) == ("interrupted", "schedule 1", [])
    assert run["log"] == "about to hang\n"
    assert "schedule 1 (Hang)" in (await larkwatch.run("job", "list")).stdout
    assert "about to hang" in (await larkwatch.run("job", "show", "1")).stdout
    refused = await larkwatch.run("job", "cancel", "1")
    assert refused.status == 1 and "schedule 1 (Hang)" in refused.stderr
