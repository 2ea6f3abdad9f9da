"""`larkwatch schedule`, against the server in this process."""

import asyncio
import json
import shlex

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.process.lock import ServerLock
from core.errors import Refusal
from tests.support.idle import idle
from tests.support.schedule_menu import schedule
from tests.support.trackers import Tracker


@pytest.fixture
async def run(hosted, feishu, home):
    feishu.quirks.rate_limits = False
    await hosted.start()
    lock = ServerLock(home, detached=False)
    lock.announce(hosted.bot.url)

    async def run(line, *, exit_code=0):
        result = await asyncio.to_thread(
            CliRunner().invoke, app, ["schedule", *shlex.split(line)], catch_exceptions=False
        )
        assert result.exit_code == exit_code, result.output
        await idle()
        return json.loads(result.stdout) if "--json" in line else result.stdout

    yield run
    lock.release()


def words(output):
    return [" ".join(line.split()) for line in output.splitlines()]


async def test_a_message_from_creation_to_removal(run, mei):
    assert await run("list") == "There are no schedules.\n"
    created = words(await run("create '每天 9:00' 'Drink water' --message --name water"))
    assert {"schedule_id 1", "description Every day at 09:00", "Drink water"} <= set(created)
    assert await run("runs 1") == "It has not run yet.\n"

    assert (await run("run 1 --json"))["trigger"] == "manual"
    assert mei.unread()[-1] == "Drink water"
    assert words(await run("runs 1"))[1] == "1 2027-01-04 08:00:00 manual ok success origin: sent"
    assert (await run("runs 1 --json"))["runs"][0]["outcome"] == "success"

    assert "cancels nothing" in await run("disable 1")
    assert words(await run("list"))[1] == "1 paused message daily 09:00 water"
    assert (await run("enable 1 --json"))["next_run_at"] == "2027-01-04T09:00:00+08:00"
    assert "cancels nothing" in await run("remove 1")
    with pytest.raises(Refusal, match="names nothing"):
        await run("show 1")


async def test_a_task_keeps_what_an_update_leaves_out(run, monkeypatch, tmp_path):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path)
    options = "--expert coder --workspace shop --timeout 60 --silent-ok --deliver-to origin,notices"
    made = await run(f"create-task 'every 30m' 'Check CI' {options} --json")
    assert made["task"] == {
        "task": "Check CI",
        "agent": "coder",
        "timeout_seconds": 60,
        "workspace": str(tmp_path / "shop"),
    }
    assert made["deliver_to"] == ["origin", "notices"]

    await run("update 1 --model large --no-silent-ok --deliver-to none")
    changed = {"task": made["task"] | {"model": "large"}, "silent_ok": False, "deliver_to": []}
    changed["execution"] = made["execution"] | {"model": "large"}
    assert await run("show 1 --json") == made | changed
    assert {"agent coder", "deliver_to nowhere"} <= set(words(await run("show 1")))

    (tmp_path / "shop").rmdir()
    assert f"obstacle The workspace {tmp_path}" in "\n".join(words(await run("show 1")))
    assert "error:" in await run("run 1", exit_code=1)


async def test_a_session_prompt_and_what_is_refused(run):
    made = await run("create 'daily 9:00' 'Any news?' --rotate-after-runs 5 --json")
    assert (made["schedule_type"], made["rotate_after_runs"]) == ("session-prompt", 5)
    assert "rotate_after_runs" not in await run("update 1 --rotate-after-runs 0 --json")
    own = await run("create 'daily 9:00' 'Any news?' --expert coder --model large --json")
    assert own["own_session"] == {"agent": "coder", "model": "large"}
    for line, cause in (
        ("update 1", "Nothing to change"),
        ("update 1 --spec 'every 30'", "has no unit"),
        ("update 1 --wake-policy never", "wake_policy"),
        ("create-task 'in 5m' x --permission-policy escalate-to-main", "cannot wait"),
    ):
        with pytest.raises(Refusal, match=cause):
            await run(line)


async def test_the_list_goes_to_the_last_page_and_a_name_cannot_steer_the_terminal(run, hosted, monkeypatch):
    monkeypatch.setattr("handlers.automation.schedules.tools.PAGE_SIZE", 2)
    for number in range(5):
        await schedule(hosted.bot, f"\x1b[2J{number}")
    assert [one["schedule_id"] for one in (await run("list --json"))["schedules"]] == list("54321")
    assert "\x1b" not in await run("list")


async def test_a_gate_is_set_shown_and_removed(run, hosted, clock):
    async with Tracker(clock) as tracker:
        await hosted.bot.restart(queries={"bugs": tracker.query()})
        assert words(await run("queries"))[1].startswith("bugs github 127.0.0.1")
        await run("create-task 'every 5m' Triage --gate bugs --gate-gap 1h")
        await run("update 1 --gate-on updates --gate-per-day 5")
        await clock.advance(minutes=5)
    assert {
        "gate bugs (updates; at most 5 a day, 1h apart)",
        "last_check 2027-01-04 08:05:00 The query matched nothing.",
    } <= set(words(await run("show 1")))
    assert "gate" not in await run("update 1 --gate none --json")
