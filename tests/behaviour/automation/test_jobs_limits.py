"""A script that misbehaves harms nothing, and leaves a true record."""

import json
import sys

import pytest

from storage.fields import to_microseconds
from tests.support.jobs import Jobs, hanging, lives, script_of
from tests.support.pids import processes_in
from tests.support.schedules import history, notices, schedule

MISHAPS = {
    "raise ValueError('no price')": "ValueError: no price (line 5)",
    "while True: print('x' * 1000)": "over 1 MiB",
    "os._exit(3)": "status 3",
    "state['big'] = 'x' * 70_000": "`state` cannot be kept",
    "emit('odd', {1, 2})": "not JSON serializable",
    "[emit('again') for _ in range(11)]": "`events` cannot be kept",
    "input()": "EOFError",
    "import sys; sys.exit()": "SystemExit: the script exited before `run` returned (line",
    "raise SystemExit(0)": "SystemExit: the script exited before `run` returned (line",
    "raise SystemExit('no price')": "SystemExit: no price",
    "state['title'] = 'cut ' + chr(0xD83D)": "state['title'] holds half of a character",
    "state[chr(0xD83D)] = 1": "a key of state holds half of a character",
    "return (emit(name) for name in 'ab')": "`run` yields",
    "state[7] = True": "state has the key 7, which JSON would turn into a string",
    "state['seen'] = [{None: 1}]": "state['seen'][0] has the key None",
    "state['last'] = {'at': (1, 2)}": "state['last']['at'] is a tuple, which JSON would turn into a list",
} | ({"bytearray(2**30)": "512 MiB"} if sys.platform == "linux" else {})


@pytest.fixture
def jobs(bot):
    return Jobs(bot)


async def test_a_failed_run_emits_nothing_keeps_nothing_and_is_a_notice(bot, jobs, mei):
    branches = "".join(
        f"\nif event['payload']['prompt'] == '{n}':\n    {code}" for n, code in enumerate(MISHAPS)
    )
    job = await jobs.approved(script_of(f"import os\nstate['x'] = emit('early'){branches}"))
    every = await schedule(bot, "every 1h", automation_job_id=job)
    for number, cause in enumerate(MISHAPS.values()):
        await bot.call("schedule_update", schedule_id=every, prompt=str(number))
        await bot.call("schedule_trigger", schedule_id=every)
        run = (await jobs.finished())[-1]
        assert (run["status"], cause in run["error"], len(run["log"]) < 17_000) == ("failed", True, True), run
    await bot.clock.advance(seconds=5)

    assert "raise ValueError('no price')" in (await jobs.read(job, job_run_id="1"))["runs"][0]["log"]
    assert (await jobs.read(job))["state"] == {} and not bot.rows("SELECT 1 FROM event WHERE source = 'job'")
    (notice,) = notices(mei, "failed")
    assert f"{len(MISHAPS)} times" in notice.text and "larkwatch job runs 1" in notice.text


@pytest.mark.parametrize("status", ["timed_out", "interrupted", "cancelled"])
async def test_a_hanging_script_is_stopped_with_all_that_it_started(bot, jobs, mei, tmp_path, status):
    pids = tmp_path / "pids"
    job = await jobs.approved(hanging(pids), timeout_seconds=400)
    every = await schedule(bot, automation_job_id=job)
    await bot.clock.advance(minutes=5)
    started = [one.pid for one in processes_in(await jobs.until(lambda: pids.exists() and pids.read_text()))]
    await bot.clock.advance(minutes=5)
    assert await history(bot, every) == [("ok:job:1", "running"), ("skipped:overlap", None)]

    if status == "timed_out":
        await bot.clock.advance(seconds=100)
    elif status == "interrupted":
        await bot.restart()
    else:
        await bot.call("schedule_delete", schedule_id=every)
        await bot.call("automation_job_cancel", automation_job_id=job)
    (run,) = await jobs.finished()
    await bot.clock.advance(seconds=2)
    assert (run["status"], run["log"], run["result"]) == (status, "about to hang\n", None)
    assert not any(lives(pid) for pid in started) and not list((bot.home.path / "jobs").iterdir())
    assert len(notices(mei, "failed")) == (status != "cancelled")


async def test_a_run_on_a_lost_node_is_ended_at_once_and_frees_its_job(bot, jobs, mei):
    job = await jobs.approved(script_of("pass"))
    every = await schedule(bot, automation_job_id=job, overlap_policy="allow")
    await bot.clock.advance(minutes=5)
    await jobs.finished()
    expiry = to_microseconds(bot.clock.after(3600))
    bot.rows(
        f"UPDATE job_run SET status = 'running', holder = 'far', expires_at = {expiry}, finished_at = NULL"
    )
    bot.rows("UPDATE job SET running = 1")
    await bot.clock.advance(minutes=5)
    assert [run["status"] for run in (await jobs.read(job))["runs"]] == ["queued", "running"]

    bot.rows(
        "INSERT INTO node (id, name, about, started_at, online, epoch, expires_at)"
        " VALUES ('far', 'far', '{}', 0, TRUE, 1, 0)"
    )
    await bot.restart()  # SQLite looks for lapsed nodes only at start.
    assert [run["status"] for run in await jobs.finished()] == ["interrupted", "succeeded"]
    assert [outcome for _, outcome in await history(bot, every)] == ["interrupted", "silent_success"]


async def test_a_script_has_none_of_our_secrets_and_means_what_the_card_shows(jobs, monkeypatch):
    monkeypatch.setenv("LARK_APP_SECRET", "s3cret")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "s3cret")
    # Read as UTF-7, the comment would end early and the rest would be code.
    body = script_of("import os\nemit('环境', dict(os.environ))  # +AAo-    emit('hidden')")
    tried = await jobs.test(await jobs.approved(f"# coding: utf-7\nasync {body}"))
    (emitted,) = tried["emitted"]
    assert emitted["name"] == "环境" and "PATH" in emitted["payload"] and "s3cret" not in json.dumps(tried)


async def test_a_clock_that_is_set_back_gives_a_script_no_longer(bot, jobs, clock):
    job = await jobs.approved(script_of("import time\ntime.sleep(120)"))
    await bot.call("schedule_trigger", schedule_id=await schedule(bot, "every 1d", automation_job_id=job))
    await jobs.until(lambda: bot.rows("SELECT 1 FROM job_run WHERE status = 'running'"))
    await clock.step_back(hours=8)
    await clock.advance(seconds=61)
    assert [run["status"] for run in await jobs.finished()] == ["timed_out"]
