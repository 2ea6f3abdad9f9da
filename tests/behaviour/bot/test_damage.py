"""A database that is emptied or damaged is never worked on in silence."""

import asyncio
import os
import shutil

import pytest

from bot.recovery import restore
from bot.recovery.backup import back_up
from bot.recovery.records import DATABASES_FILE
from bot.recovery.restore import abandon_database
from core.config.settings import Settings
from core.errors import Refusal
from tests.support.agent import ToolError, texts
from tests.support.damage import corrupt
from tests.support.hosting import REAL_SECONDS
from tests.support.idle import idle
from tests.support.retention import write_files

EMPTYINGS = {
    "cut to 0 bytes": lambda bot: os.truncate(bot.home.database, 0),
    "deleted": lambda bot: bot.home.database.unlink(),
}


def alarms(mei):
    return [message for message in mei.chat.from_bot if "damaged" in (message.title or "")]


def backed_up(bot, folder=None):
    return back_up(bot.home, Settings(**bot.settings), folder, now=bot.clock.now())


async def afresh(bot):
    return await abandon_database(Settings(**bot.settings), bot.home, now=bot.clock.now())


def as_an_earlier_version_left_it(home, *, has_served):
    (home.path / DATABASES_FILE).unlink(missing_ok=True)
    (home.path / "server.log").write_text(
        "INFO bot.server: Listening on http://127.0.0.1:8737\n" * has_served
    )


@pytest.mark.sqlite_only
@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("empty", EMPTYINGS.values(), ids=EMPTYINGS)
async def test_an_emptied_file_is_refused_until_a_backup_is_restored(
    bot, home, mei, tmp_path, empty, has_record
):
    await mei.says("hello")
    backup = backed_up(bot, tmp_path / "another disk")
    await bot.stop()
    empty(bot)
    (log := home.path / "larkwatch.db-wal").write_bytes(b"what a crash left")
    if not has_record:
        as_an_earlier_version_left_it(home, has_served=True)
    for _ in range(2):
        with pytest.raises(Refusal, match=f"is empty or missing.*restore --replace '{backup}'.*start-afresh"):
            await bot.start()
        (home.path / "server.log").unlink(missing_ok=True)
    assert log.exists()

    restore.restore(home, backup, now=bot.clock.now(), replace=True)
    await bot.start()
    assert texts(await (await bot.attach()).watch()) == ["hello"]


async def test_starting_afresh_takes_a_command_and_inherits_no_folder(hosted, store, migrated, mei):
    bot = (await hosted.start()).bot
    await hosted.ask(mei, "hello")
    (notes,) = write_files(bot, "workspaces/1/notes.md")
    await bot.stop()
    with pytest.raises(Refusal, match="nothing was changed"):
        await afresh(bot)
    store.empty() if store.url else shutil.copy(migrated, bot.home.database)
    with pytest.raises(Refusal, match=r"is empty or missing.*no backup in"):
        await bot.start()

    await afresh(bot)
    await bot.start()
    await hosted.ask(mei, "hello again")
    assert notes.exists() and bot.rows("SELECT id FROM session") == [{"id": 100_002}]
    await bot.restart()


@pytest.mark.sqlite_only
@pytest.mark.parametrize("left", ["nothing", "an empty file", "tables"])
async def test_a_first_start_that_was_killed_is_not_taken_for_a_loss(stopped_bot, home, left):
    home.node_id(), home.encryption_key()
    as_an_earlier_version_left_it(home, has_served=False)
    if left != "tables":
        EMPTYINGS["deleted" if left == "nothing" else "cut to 0 bytes"](stopped_bot)
    assert await (await stopped_bot.start()).is_healthy()


@pytest.mark.parametrize("has_record", [True, False])
async def test_another_database_may_be_named_and_the_first_one_again(
    bot, home, store, mei, tmp_path, has_record
):
    await mei.says("hello")
    await bot.stop()
    if not has_record:
        as_an_earlier_version_left_it(home, has_served=True)
    await bot.start(database_url=f"sqlite://{tmp_path}/other.db")
    await bot.restart(database_url=store.url)
    assert texts(await (await bot.attach()).watch()) == ["hello"]


@pytest.mark.sqlite_only
@pytest.mark.logs_errors
@pytest.mark.parametrize("page", ["mail", "session", "event_by_outcome"])
async def test_a_corrupt_page_stops_everything_until_a_restore(bot, home, feishu, clock, mei, page):
    await mei.says("before")
    backup = backed_up(bot)
    corrupt(home.database, page)
    await mei.says("meets the damage")
    for _ in range(8):
        assert not await bot.is_healthy()
        await clock.advance(seconds=3)
    assert not (await mei.says("after")).acknowledged
    try:
        problem = (await bot.call("status"))["problem"]
    except ToolError as error:
        problem = str(error)
    assert "database is damaged" in problem

    await bot.stop()
    with pytest.raises(Refusal, match=f"is damaged.*restore --replace {backup}"):
        await bot.start()
    (alarm,) = alarms(mei)
    assert str(backup) in alarm.text

    restore.restore(home, backup, now=clock.now(), replace=True)
    await bot.start()
    await clock.advance(seconds=20)
    batches = await (await bot.attach()).batches()
    assert [text for batch in batches for text in texts(batch)] == ["before", "meets the damage", "after"]


@pytest.mark.sqlite_only
@pytest.mark.logs_errors
@pytest.mark.parametrize("found", ["at a start", "within a day"])
async def test_damage_that_no_query_meets_is_found_and_told_once_feishu_answers(
    bot, home, feishu, clock, mei, found
):
    corrupt(home.database, "approval")
    feishu.faults.fail("send", status=503, times=None)
    await (bot.restart() if found == "at a start" else clock.advance(days=1))
    status = await bot.call("status")
    assert (status["ok"], await bot.is_healthy(), alarms(mei)) == (False, False, [])
    feishu.faults.clear()
    await clock.advance(hours=1)
    assert len(alarms(mei)) == 1

    await bot.stop()
    (aside,) = await afresh(bot)
    assert (aside / "larkwatch.db").exists() and await (await bot.start()).is_healthy()


@pytest.mark.sqlite_only
@pytest.mark.logs_errors
@pytest.mark.parametrize("page", ["node", "fact"])
async def test_damage_that_prevents_a_start_is_told_too(bot, home, mei, page):
    await bot.stop()
    corrupt(home.database, page)
    for _ in range(2):
        with pytest.raises(Refusal, match=r"is damaged.*start-afresh"):
            await bot.start()
    assert len(alarms(mei)) == 1


@pytest.mark.sqlite_only
@pytest.mark.logs_errors
@pytest.mark.parametrize("empty", EMPTYINGS.values(), ids=EMPTYINGS)
async def test_nothing_is_acknowledged_into_a_file_that_has_gone(bot, mei, empty):
    await mei.says("hello")
    empty(bot)
    assert not (await mei.says("would be lost")).acknowledged
    await idle()
    assert not await bot.is_healthy() and len(alarms(mei)) == 1
    await bot.stop()
    with pytest.raises(Refusal, match="start-afresh"):
        await bot.start()


@pytest.mark.sqlite_only
@pytest.mark.logs_errors
async def test_a_turn_under_way_does_not_keep_a_damaged_server_from_stopping(hosted, home, clock, mei):
    bot = (await hosted.start(default_expert="coder")).bot
    card = await hosted.begin(mei, "!say at work !hang")
    await hosted.until(lambda: "at work" in card.text)
    corrupt(home.database, "mail")
    await mei.says("meets the damage")
    assert not await bot.is_healthy()
    bot.server.stop(gently=True)
    await clock.advance(seconds=15)
    await asyncio.wait_for(bot.running, REAL_SECONDS)


@pytest.mark.postgres
@pytest.mark.logs_errors
async def test_damage_that_postgres_reports_counts_too(bot, clock, mei):
    bot.rows(
        "CREATE FUNCTION damaged() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE 'invalid page in block 0' USING ERRCODE = 'data_corrupted'; END $$"
    )
    bot.rows("CREATE TRIGGER damaged BEFORE INSERT ON mail EXECUTE FUNCTION damaged()")
    try:
        await mei.says("meets the damage")
        await clock.advance(seconds=30)
        assert not await bot.is_healthy() and not (await mei.says("after")).acknowledged
        assert "invalid page" in alarms(mei)[0].text
    finally:
        bot.rows("DROP FUNCTION damaged CASCADE")
    await bot.restart()
    await clock.advance(seconds=20)
    batches = await (await bot.attach()).batches()
    assert [text for batch in batches for text in texts(batch)] == ["meets the damage", "after"]


@pytest.mark.sqlite_only
async def test_no_server_starts_on_half_a_restore(bot, home, monkeypatch):
    write_files(bot, "sessions/1/received/a")
    backup = backed_up(bot)
    await bot.stop()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(restore, "copy_folder", interrupt)
        restore.restore(home, backup, now=bot.clock.now(), replace=True)
    with pytest.raises(Refusal, match=f"did not finish.*restore --replace {backup}` again"):
        await bot.start()
    restore.restore(home, backup, now=bot.clock.now(), replace=True)
    assert await (await bot.start()).is_healthy()
