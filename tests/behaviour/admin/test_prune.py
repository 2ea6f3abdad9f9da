"""By default only bookkeeping goes. `prune` lists the rest and removes it on request, and status shows the space."""

from datetime import timedelta

import pytest

from bot.cli.data import KINDS as LABELS
from handlers.admin.retention import BOOKKEEPING, KINDS
from handlers.base import disk_usage
from scheduler.fires import FIRED
from storage.backends import sqlite
from storage.retention_rules import EXEMPT
from tests.support import formats
from tests.support.agent import ToolError, texts
from tests.support.idle import idle
from tests.support.jobs import Jobs, script_of
from tests.support.retention import away, count, mentions, write_files
from tests.support.schedules import runs, schedule

ONLY_BOOKKEEPING = {
    "receipt",
    "editor",
    "notice",
    "agent_leave",
    "authorisation",
    "batch",
    "digest",
    "card_copy",
    "kept_message",
}


def counts_of(result):
    return {one["kind"]: one["count"] for one in result["kinds"]}


async def with_every_kind_of_row(hosted, store, lin):
    tables = await formats.install(formats.CURRENT, hosted.bot.home, store)
    await hosted.clock.jump(days=1)
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="watch")).bot
    await hosted.clock.advance(minutes=1)
    for one in bot.rows("SELECT id FROM schedule"):
        await bot.call("schedule_delete", schedule_id=one["id"])
    await bot.call("hook_cancel", hook_id="1")
    await bot.call("automation_job_cancel", automation_job_id="1")
    return bot, [table for table in tables if table not in EXEMPT]


async def test_by_default_what_was_said_or_made_stays(hosted, feishu, mei, lin, shop):
    bot = (await hosted.start()).bot
    await hosted.ask(mei, "the first secret")
    await hosted.command(mei, "/new")
    await hosted.ask(mei, "the second secret")
    await lin.says("a stranger's words")
    feishu.faults.fail("send", code=230002, times=None)
    with pytest.raises(ToolError):
        await bot.call("feishu_im_send", chat_id=mei.chat.id, file_path=str(shop / "report.txt"))
    feishu.faults.clear()
    kept = write_files(bot, "workspaces/1/notes.md", "sessions/1/received/a.pdf", "downloads/key/b.pdf")
    leftovers = write_files(bot, "outbox/dl_of_nothing", "jobs/7/scratch")
    said = {words: mentions(bot, words) for words in ("first secret", "second secret", "a stranger")}
    assert {"event", "log_entry", "memory"} <= set(said["first secret"])

    await away(bot, days=400)
    await away(bot, days=1)
    assert {words: mentions(bot, words) for words in said} == said
    assert [path for path in (*kept, *leftovers) if path.exists()] == kept
    (failed,) = (await bot.call("status"))["undelivered"]["latest"]
    await bot.call("retry", id=failed["delivery_id"])
    await idle()
    assert (await bot.call("status"))["undelivered"]["latest"] == []


async def test_by_default_no_table_loses_more_than_bookkeeping(hosted, store, lin):
    bot, tables = await with_every_kind_of_row(hosted, store, lin)
    worth_keeping = {table: "TRUE" for table in tables if table not in ONLY_BOOKKEEPING} | {
        "event": f"type NOT IN ('{FIRED}', 'pruned')",
        "delivery": "state != 'superseded'",
        "run": "report IS NOT NULL OR task_id IS NOT NULL",
    }
    del worth_keeping["file_part"]

    def counts():
        return {table: count(bot, f"{table} WHERE {rows}") for table, rows in worth_keeping.items()}

    before = counts()
    await away(bot, days=200)
    await away(bot, days=200)
    assert [table for table, rows in counts().items() if rows < before[table]] == []
    assert [count(bot, table) for table in ("receipt", "editor", "agent_leave")] == [0, 0, 0]


async def test_by_default_runs_that_left_nothing_go(bot, clock):
    jobs = Jobs(bot)
    quiet, printing = [await jobs.approved(script_of(body)) for body in ("state['n'] = 1", "print('output')")]
    made = [
        await schedule(bot, "every 1h", prompt=None, schedule_type="job", automation_job_id=job)
        for job in (quiet, printing)
    ]
    for _ in range(3):
        await clock.advance(hours=1)
        await jobs.finished()
    for one in made:
        await bot.call("schedule_set_enabled", schedule_id=one, enabled=False)

    await away(bot, days=100)
    assert [run["log"] for run in (await jobs.read(printing))["runs"]] == ["output\n"] * 3
    assert len((await jobs.read(quiet))["runs"]) == 1
    assert [len(await runs(bot, one)) for one in made] == [1, 3]
    assert count(bot, f"event WHERE type IN ('{FIRED}', 'pruned')") == 4


async def test_prune_lists_exactly_what_it_then_removes(hosted, store, lin):
    bot, tables = await with_every_kind_of_row(hosted, store, lin)
    await away(bot, days=200)
    before = {table: bot.rows(f"SELECT * FROM {table}") for table in tables}

    listed = await bot.call("prune")
    assert {table: bot.rows(f"SELECT * FROM {table}") for table in tables} == before
    assert not listed["removed"] and all(one["bytes"] for one in listed["kinds"])
    assert counts_of(await bot.call("prune", older_than_days=300)) == {}

    removed = await bot.call("prune", remove=True, as_of=listed["as_of"])
    assert removed["kinds"] == listed["kinds"]
    for table in ("turn", "task", "log_entry", "delivery", "run", "session"):
        assert counts_of(listed)[KINDS[table]] == len(before[table]) - count(bot, table)
    assert "Is anyone there?" in str(await (await bot.attach()).batches())


async def test_prune_spares_what_is_in_use_or_grew_old_after_the_listing(hosted, model, mei):
    bot = (await hosted.start(retention_days="off")).bot
    await hosted.ask(mei, "the first secret")
    await hosted.command(mei, "/new")
    await hosted.ask(mei, "the second secret")
    old, living = write_files(bot, "workspaces/1/notes.md", "workspaces/2/notes.md", data=b"x" * 5000)
    await away(bot, days=29)
    too_early = await bot.call("prune")
    await away(bot, days=2)
    assert (await bot.call("prune", remove=True, as_of=too_early["as_of"]))["kinds"] == []

    listed = await bot.call("prune")
    assert {"kind": "workspaces", "count": 1, "bytes": 5000} in listed["kinds"]
    assert listed["paths"] == [str(bot.home.sessions / "1"), str(old.parent)] and old.exists()
    assert (await bot.call("prune", remove=True))["paths"] == listed["paths"]
    assert (old.exists(), living.exists(), mentions(bot, "first secret")) == (False, True, [])
    await hosted.ask(mei, "What was it?")
    assert "the second secret" in model.requests[-1].text


async def test_only_the_operator_prunes_and_never_what_is_new(bot):
    response = await bot.request("POST", "/api/prune", token=bot.home.agent_token(), json={"remove": True})
    assert response.status == 403
    with pytest.raises(ToolError, match="older_than_days"):
        await bot.call("prune", older_than_days=0, remove=True)


def test_every_kind_has_its_words():
    assert set(LABELS) == {*KINDS.values(), BOOKKEEPING}


@pytest.mark.sqlite_only
@pytest.mark.parametrize(("limit", "when"), [(2**30, "now"), (0, "at_next_start")])
async def test_the_space_goes_back_to_the_disk(bot, agent, mei, monkeypatch, limit, when):
    monkeypatch.setattr(sqlite, "MAX_BYTES_TO_SHRINK_AT_ONCE", limit)
    bot.rows(
        "INSERT INTO notice (pool, title, detail, count, first_at, last_at) VALUES ('old', '{}', ?, 1, 0, 0)",
        "x" * 5_000_000,
    )
    assert (await bot.call("status"))["space"]["database"] > 5_000_000
    assert (await bot.call("prune", remove=True))["database_shrinks"] == when
    await mei.says("still there?")
    assert texts(await agent.watch()) == ["still there?"]
    if when == "at_next_start":
        await agent.disconnect()
        await bot.restart()
    assert (await bot.call("status"))["space"]["database"] < 2_000_000


async def test_status_shows_the_space_used(bot, mei, lin, tmp_path):
    write_files(bot, "workspaces/1/a", "workspaces/1/deep/b", "downloads/c", data=b"x" * 2**20)
    (tmp_path / "large").write_bytes(b"x" * 2**20)
    (bot.home.workspaces / "1/link").symlink_to(tmp_path / "large")
    used = (await bot.call("status"))["space"]
    assert (used["workspaces"], used["downloads"], used["sessions"]) == (2 * 2**20, 2**20, 0)
    assert used["database"] and used.pop("total") == sum(used.values())
    await mei.says("/status")
    assert "workspaces 2.0 MB, downloads 1.0 MB" in mei.chat.from_bot[-1].text


async def test_status_does_not_wait_for_a_large_home_or_measure_it_again_and_again(bot, clock, monkeypatch):
    measure, begun = disk_usage.DiskUsageMeter._measure, []

    async def slowly(meter, stopping):
        begun.append(clock.now())
        await clock.sleep(10)
        return await measure(meter, stopping)

    monkeypatch.setattr(disk_usage.DiskUsageMeter, "_measure", slowly)
    assert "space" not in await bot.call("status")
    await clock.advance(seconds=11)
    assert [(await bot.call("status"))["space"]["downloads"] for _ in range(3)] == [0] * 3
    assert len(begun) == 1
    write_files(bot, "downloads/new")
    await clock.advance(minutes=10)
    assert (await bot.call("status"))["space"]["minutes_ago"] == 10
    await clock.advance(seconds=11)
    assert (await bot.call("status"))["space"]["downloads"] > 0


async def test_by_default_a_notice_stays_if_it_is_a_report_or_more_than_its_card_showed(bot):
    for pool, detail in (("run 7", "All green"), ("long", "x" * 2001), ("short", "It failed")):
        bot.rows(
            "INSERT INTO notice (pool, title, detail, count, first_at, last_at, delivery)"
            " VALUES (?, '{}', ?, 1, 0, 0, 'dl_sent')",
            *(pool, detail),
        )
    await away(bot, days=1)
    kept = bot.rows("SELECT pool FROM notice WHERE last_at = 0 ORDER BY id")
    assert [notice["pool"] for notice in kept] == ["run 7", "long"]


@pytest.mark.parametrize("operation", ["schedule_list", "schedule_board"])
@pytest.mark.parametrize("standing", [1, 20, 21])
async def test_spent_reminders_stay_and_are_listed_last(bot, agent, clock, mei, operation, standing):
    live = [await schedule(bot, "every 24h", schedule_type="message") for _ in range(standing)]
    soon = (clock.now() + timedelta(minutes=1)).isoformat()
    spent = [
        (await agent.call("feishu_schedule_create", label="Tea", fire_at=soon, chat_id=mei.chat.id))["id"]
        for _ in range(21)
    ]
    await clock.advance(minutes=2)
    pages = [await bot.call(operation)]
    while cursor := pages[-1].get("next_cursor"):
        pages.append(await bot.call(operation, cursor=cursor))
    assert [one["schedule_id"] for page in pages for one in page["schedules"]] == live[::-1] + spent[::-1]
