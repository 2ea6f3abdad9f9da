"""With `retention_days` set, what is old goes, and what is unsettled or still needed stays."""

import os
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from handlers.admin.retention import InUse, old_entries, remove_entries
from storage import pruner
from storage.retention_rules import EXEMPT
from tests.support import formats
from tests.support.agent import ToolError
from tests.support.model import answer, fail
from tests.support.retention import away, count, mentions
from tests.support.schedules import runs, schedule


@pytest.fixture
def stopped_bot(stopped_bot):
    stopped_bot.settings["retention_days"] = 30
    return stopped_bot


def remove_old(home, in_use, before):
    return len(remove_entries(old_entries(home, in_use, before=before)))


async def steps(bot, message):
    (story,) = (await bot.call("why", message_id=message.id))["stories"]
    return {step["kind"]: step["text"] for step in story["steps"]}


async def test_words_go_first_and_keys_much_later(bot, agent, feishu, mei, lin):
    hook = urlsplit((await bot.call("hook_create", name="CI"))["url"]).path
    answered = await mei.says("an old question")
    await bot.request("POST", hook, json={}, headers={"Idempotency-Key": "7"})
    batch = await agent.watch()
    await agent.reply(batch["messages"][0], "an old answer")
    await agent.watch(cursor=batch["cursor"])
    await agent.disconnect()
    await mei.says("a question that waits")

    await away(bot, days=29)
    assert mentions(bot, "an old") == ["event", "mail", "delivery"]
    await away(bot, days=2)
    assert mentions(bot, "an old") == []
    assert "pruned" in (await steps(bot, answered))["pruned"]
    await feishu.resend(answered)
    again = await bot.request("POST", hook, json={}, headers={"Idempotency-Key": "7"})
    assert (await again.json())["duplicate"] and "duplicate" in await steps(bot, answered)

    await away(bot, days=60)
    with pytest.raises(ToolError, match="older than 90 days"):
        await steps(bot, answered)
    (group,) = [group for batch in await (await bot.attach()).batches() for group in batch["messages"]]
    assert group["texts"] == ["a question that waits"]


async def test_it_can_be_off(stopped_bot, lin):
    bot = await stopped_bot.start(retention_days="off")
    await lin.says("a stranger's words")
    await away(bot, days=400)
    assert mentions(bot, "a stranger") == ["event"]


async def test_a_living_session_remembers_and_a_replaced_one_goes_with_its_folders(hosted, home, model, mei):
    await hosted.start()
    await hosted.ask(mei, "the first secret")
    await hosted.command(mei, "/new")
    await hosted.ask(mei, "the second secret")
    for path in [*home.sessions.rglob("*"), *home.workspaces.rglob("*")]:
        os.utime(path, (hosted.clock.now().timestamp(),) * 2)

    await away(hosted.bot, days=31)
    await away(hosted.bot, days=1)  # Files follow their rows by a pass at most.
    assert (mentions(hosted.bot, "first secret"), mentions(hosted.bot, "second secret")) == ([], ["memory"])
    assert [path.name for path in (*home.sessions.iterdir(), *home.workspaces.iterdir())] == ["2", "2"]
    await hosted.ask(mei, "What was it?")
    assert "the second secret" in model.requests[-1].text


async def test_a_short_retention_spares_a_retry_an_open_card_and_a_last_result(hosted, model, mei):
    bot = (await hosted.start(retention_days=1)).bot
    made = await schedule(bot, "every 1h")
    model.will(answer("first report"), answer("last report"))
    await hosted.clock.advance(hours=2, seconds=5)
    await bot.call("schedule_set_enabled", schedule_id=made, enabled=False)
    model.will(fail(400))
    failed = await hosted.ask(mei, "try this")
    agent = await bot.attach()
    asked = await agent.call(
        "feishu_im_send_confirm", chat_id=mei.chat.id, title="Go?", timeout_seconds=86_400
    )
    question = mei.last_card
    await agent.disconnect()

    # No tool makes a card that lasts so long.
    bot.rows("UPDATE card SET expires_at = expires_at + 9 * 86400000000")
    await away(bot, days=5)
    (last,) = await runs(bot, made)
    assert (last["outcome"], last["delivery"][0]["state"]) == ("success", "sent")
    assert "run" in mentions(bot, "last report") and count(bot, "task") == 1
    assert not {"run", "turn", "delivery"} & set(mentions(bot, "first report"))
    await mei.clicks(question, question.buttons[0])
    (callback,) = (await (await bot.attach()).watch())["card_callbacks"]
    assert asked["message_id"] in str(callback)
    model.will(answer("It worked."))
    await mei.clicks(failed, "Retry")
    await hosted.until(lambda: "It worked." in mei.last_card.text)
    assert "try this" in model.requests[-1].prompt


async def test_keys_stay_while_history_could_bring_them_again(on_call, clock):
    await on_call.start()
    alert = await on_call.alert("db-01 is down")
    on_call.pause()
    await away(on_call.bot, days=200)
    assert [count(on_call.bot, table) for table in ("alert", "session", "memory", "turn")] == [0] * 4
    assert "pruned" in await steps(on_call.bot, alert)
    on_call.pause(over=True)
    await on_call.bot.restart()
    await clock.advance(hours=6)
    assert on_call.bot.feishu.calls_to("history")
    assert (count(on_call.bot, "alert"), count(on_call.bot, "event")) == (0, 0)


async def test_a_write_takes_few_rows(bot, monkeypatch):
    columns = "key, type, source, chat_id, payload, received_at, decided_at, outcome"
    old = ", ".join(f"('old {n}', 'test', 'test', '', '{{}}', 0, 0, 'ignored')" for n in range(230))
    bot.rows(f"INSERT INTO event ({columns}) VALUES {old}")
    monkeypatch.setattr(pruner, "ROWS_PER_QUERY", 100)
    batches, remove = [], pruner._remove

    async def noting(tx, rule, condition, keys):
        batches.append(len(keys))
        return await remove(tx, rule, condition, keys)

    monkeypatch.setattr(pruner, "_remove", noting)
    await bot.clock.advance(minutes=11)
    assert (batches, count(bot, "event")) == ([50, 50, 50, 50, 30] * 2, 0)


async def test_in_the_end_only_what_lives_is_left(hosted, home, store, lin):
    before = await formats.install(formats.CURRENT, home, store)
    await hosted.clock.jump(days=1)
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="watch")).bot
    await hosted.clock.advance(minutes=11)
    assert [table for table in before if table not in EXEMPT and count(bot, table) < before[table]] == []

    for one in bot.rows("SELECT id FROM schedule"):
        await bot.call("schedule_delete", schedule_id=one["id"])
    await bot.call("hook_cancel", hook_id="1")
    await bot.call("automation_job_cancel", automation_job_id="1")
    await away(bot, days=100)
    assert (
        "mail" in mentions(bot, "Is anyone there?") and count(bot, "card") == 1
    )  # Its expiry is uncollected.
    agent = await bot.attach()
    await agent.batches()
    await agent.disconnect()
    await away(bot, days=100)
    emptied = {table for table in before if not count(bot, table)}
    assert emptied >= {
        *("run", "schedule", "gate_state", "hook", "job", "job_run", "proposal", "card", "editor", "turn"),
        *("task", "approval", "log_entry", "alert", "review", "digest", "receipt", "agent_leave", "mail"),
    }
    assert mentions(bot, "Noted: lark.") == ["memory"]


def test_only_old_files_of_ours_go(home, tmp_path, clock):
    theirs = tmp_path / "project"
    gone = ["outbox/dl_sent", "downloads/key/a.pdf", "jobs/1/out", "sessions/1/received/a", "workspaces/1/a"]
    stay = [
        *("outbox/dl_waiting", "outbox/notes", "jobs/2/out", "downloads/new/a.pdf", "config.toml"),
        *("sessions/9/living", "sessions/10/of another database", "sessions/2/to be sent"),
        *("workspaces/3/repository/.git/HEAD", "workspaces/4/named", "workspaces/mine/a", "workspaces/5/new"),
    ]
    for path in [*(home.path / name for name in gone + stay), theirs / "source"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (home.workspaces / "6").symlink_to(theirs)
    (home.workspaces / "1/link").symlink_to(theirs)
    cutoff = clock.now().timestamp()
    for path in tmp_path.rglob("*"):
        age = timedelta(days=-1 if "new" in path.relative_to(tmp_path).parts else 1).total_seconds()
        os.utime(path, (cutoff - age,) * 2, follow_symlinks=False)

    named = {"workspaces/4", str(home.sessions / "2/to be sent"), str(tmp_path)}
    assert remove_old(home, InUse({"dl_waiting"}, {2}, {9}, named), before=cutoff) == len(gone)
    assert [name for name in gone + stay if (home.path / name).exists()] == stay
    assert (theirs / "source").exists() and (home.workspaces / "6").is_symlink()


async def test_a_file_stays_in_the_database_until_it_has_been_sent(bot, feishu, mei):
    feishu.faults.fail("send", code=99991403, times=None)
    unsent = (await bot.call("feishu_im_send", receive_id=mei.open_id, text="kept"))["delivery_id"]
    for name in (unsent, "dl_given_up"):
        bot.rows("INSERT INTO file_part (name, data, created_at) VALUES (?, ?, 0)", name, b"bytes")
    await bot.clock.advance(minutes=11)
    assert bot.rows("SELECT name FROM file_part") == [{"name": unsent}]


def test_a_folder_goes_however_deep_an_agent_made_it(home):
    folder = home.workspaces / "1"
    folder.mkdir(parents=True)
    for _ in range(1100):
        (folder := folder / "d").mkdir()
    assert remove_old(home, InUse((), (), {9}, ()), before=folder.stat().st_mtime + 1) == 1
    assert list(home.workspaces.iterdir()) == []
