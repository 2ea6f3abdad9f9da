"""Backing up a running bot, and going back to that moment."""

import asyncio
import json
import shutil
import sys
from subprocess import PIPE

import pytest

from bot.recovery.backup import back_up
from bot.recovery.restore import restore
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from storage.backends.postgres.transfer import without_password
from tests.support.idle import idle
from tests.support.schedules import notices, schedule
from tests.support.stores import SqliteStore

pytestmark = pytest.mark.sqlite_only


def backed_up(bot, folder):
    return back_up(bot.home, Settings(**bot.settings), folder, now=bot.clock.now())


@pytest.mark.parametrize(
    ("minutes", "can_read", "state"), [(5, False, "sent"), (120, True, "sent"), (120, False, "uncertain")]
)
async def test_what_was_unsent_in_the_backup_and_went_out_since_is_not_doubled(
    bot, agent, feishu, clock, mei, tmp_path, minutes, can_read, state
):
    mei.chat.bot_may_read_history = can_read
    await mei.says("hello")
    feishu.faults.hang("send")
    first, second = [await agent.begin("feishu_im_send", chat_id=mei.chat.id, text=text) for text in "AB"]
    backup = backed_up(bot, tmp_path / "backup")
    feishu.faults.clear()
    await clock.run(second)
    await first
    await agent.disconnect()
    await bot.stop()
    await clock.jump(minutes=minutes)

    restore(bot.home, backup, now=clock.now(), replace=True)
    await bot.start()
    await clock.advance(minutes=1)
    assert [message.text for message in mei.chat.from_bot if len(message.text) == 1] == ["A", "B"]
    assert [row["state"] for row in bot.rows("SELECT state FROM delivery ORDER BY id LIMIT 2")] == [state] * 2
    assert bool(notices(mei, "may not")) == (state == "uncertain"), [m.title for m in mei.chat.from_bot]


@pytest.mark.parametrize(("is_lost", "next_id"), [(False, "3"), (True, "100002")])
async def test_no_id_is_used_twice(bot, mei, clock, tmp_path, is_lost, next_id):
    await mei.says("hello")
    await schedule(bot, "every 1d", schedule_type="message")
    backup = backed_up(bot, tmp_path / "backup")
    await schedule(bot, "every 2d", schedule_type="message")
    await bot.stop()
    if is_lost:
        shutil.rmtree(bot.home.path)
    restored = restore(bot.home, backup, now=clock.now(), replace=not is_lost)
    assert [
        len(SqliteStore(aside / "larkwatch.db").rows("SELECT 1 FROM schedule"))
        for aside in restored.set_aside
    ] == ([] if is_lost else [2])
    await bot.start()
    assert await schedule(bot, "every 3d", schedule_type="message") == next_id


async def test_a_key_that_is_a_setting_is_backed_up(stopped_bot, tmp_path):
    bot = await stopped_bot.start(storage_key="a key that only the environment has")
    hook = await bot.call("hook_create", name="CI")
    backup = backed_up(bot, tmp_path / "backup")
    await bot.stop()
    restore(bot.home, backup, now=bot.clock.now(), replace=True)
    await bot.start(storage_key=None)
    assert (await bot.call("hook_list"))["hooks"][0]["url"] == hook["url"]


async def test_backups_into_a_new_folder_lie_side_by_side(bot, clock, tmp_path):
    folder = tmp_path / "new" / "nightly"
    first = backed_up(bot, folder)
    await clock.advance(seconds=1)
    assert [first, backed_up(bot, folder)] == sorted(folder.iterdir())
    for inside in (first, first / "more"):
        with pytest.raises(Refusal, match="is itself a backup"):
            backed_up(bot, inside)


async def test_each_refusal_says_what_to_do_and_changes_nothing(bot, home, clock, tmp_path):
    with pytest.raises(Refusal, match="no database at"):
        back_up(Home(tmp_path / "mistyped"), Settings(), None, now=clock.now())
    with pytest.raises(Refusal, match="inside what is backed up"):
        backed_up(bot, home.sessions / "backup")
    with pytest.raises(Refusal, match="No backup was made"):
        backed_up(bot, home.database / "backup")
    backup = backed_up(bot, None)
    with pytest.raises(Refusal, match="already exists"):
        backed_up(bot, None)
    await bot.stop()
    await idle()
    before = home.database.read_bytes()

    def refused(words, **options):
        with pytest.raises(Refusal, match=words):
            restore(home, backup, now=clock.now(), **options)
        assert home.database.read_bytes() == before and not list(home.path.glob("replaced-*"))

    refused("add --replace")
    copy = backup / "larkwatch.db"
    SqliteStore(copy).rows("UPDATE tortoise_migrations SET name = '9999_later' WHERE id = 1")
    refused("newer larkwatch", replace=True)
    copy.write_bytes(copy.read_bytes()[:9000])
    refused("Cannot restore", replace=True)
    assert json.loads((backup / "backup.json").read_text())["database"] == copy.name
    (backup / "key").unlink()
    refused("lost its file key", replace=True)
    (backup / "backup.json").unlink()
    refused("name a folder that", replace=True)


@pytest.mark.parametrize(
    ("url", "bare", "password"),
    [
        (
            "postgresql://me:p%40ss@db:5433/lw?sslmode=require",
            "postgresql://me@db:5433/lw?sslmode=require",
            "p@ss",
        ),
        ("postgresql:///lw?host=/run/postgresql&password=x", "postgresql:///lw?host=/run/postgresql", "x"),
        ("postgresql://db/lw", "postgresql://db/lw", ""),
    ],
)
def test_no_password_goes_on_a_command_line(url, bare, password):
    assert without_password(url) == (bare, password)


async def test_a_trial_restore_leaves_a_database_that_another_homes_server_has_open(
    bot, home, clock, tmp_path
):
    backup = backed_up(bot, None)
    await bot.stop()
    (backup / "config.toml").write_text(f'database_url = "sqlite://{home.database}"')
    holding = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT 1 FROM fact'); input('.')"
    )
    other = await asyncio.create_subprocess_exec(
        sys.executable, "-Sc", holding, home.database, stdin=PIPE, stdout=PIPE
    )
    try:
        await other.stdout.read(1)
        with pytest.raises(Refusal, match="is in use"):
            restore(Home(tmp_path / "trial"), backup, now=clock.now(), replace=True)
    finally:
        await other.communicate(b"\n")
    assert not list(home.path.glob("replaced-*"))


async def test_a_backup_holds_nothing_of_a_restricted_agents_and_is_kept_from_it(hosted, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    bot = (await hosted.start(coder={"workspace": str(shop)})).bot
    for name in ("private/home/auth.json", "received/a.txt"):
        (file := bot.home.sessions / "1" / name).parent.mkdir(parents=True)
        file.touch()
    assert [path.name for path in (backed_up(bot, None) / "sessions/1").iterdir()] == ["received"]
    with pytest.raises(Refusal, match="The expert coder can read"):
        backed_up(bot, shop)
    assert list(shop.iterdir()) == []
