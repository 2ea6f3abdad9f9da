"""A key that is stored with `larkwatch secret set` serves in place of its variable, without a restart."""

import os

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.recovery.backup import back_up
from bot.recovery.restore import restore
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from core.secret_store import SecretStore
from tests.support.outside import Slack
from tests.support.schedules import read, schedule
from tests.support.trackers import TOKEN, Tracker

KEY = "sk-dummy-0123456789"


def secret(*arguments, piped=None):
    return CliRunner().invoke(app, ["secret", *arguments], input=piped, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "piped",
    [
        KEY,
        f"  {KEY}\r\n\n",
        f"\ufeff{KEY}\u200b",
        f"' \"{KEY}\" '\n",
        f"“{KEY}”",
        f'export VENDOR_KEY="{KEY}"\n',
        f"\x1b[200~{KEY}\x1b[201~",
        f"{KEY}\r\n".encode("utf-16"),
    ],
)
def test_what_comes_along_with_a_pasted_key_is_dropped(home, piped):
    assert KEY not in secret("set", "VENDOR_KEY", piped=piped)
    store = SecretStore(home)
    assert (store.values(), store.path.stat().st_mode & 0o777) == ({"VENDOR_KEY": KEY}, 0o600)


@pytest.mark.parametrize(
    ("arguments", "piped", "words"),
    [
        (["VENDOR_KEY", KEY], "", "shell's history"),
        (["VENDOR_KEY", f"--value={KEY}"], "", "shell's history"),
        ([f"VENDOR_KEY={KEY}"], "", "shell's history"),
        ([KEY], KEY, "name in capitals"),
        (["LARK_APP_SECRET"], KEY, "config.toml"),
        (["VENDOR_KEY"], '""\n', "empty"),
        (["VENDOR_KEY"], f"{KEY}\nuser: mei\n", "one line"),
        (["VENDOR_KEY"], b"\xe5\x00", "one line"),
        (["VENDOR_KEY"], KEY * 1000, "is over"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_stores_nothing_and_does_not_repeat_the_key(home, arguments, piped, words):
    with pytest.raises(Refusal, match=words) as refusal:
        secret("set", *arguments, piped=piped)
    assert (SecretStore(home).values(), KEY in str(refusal.value)) == ({}, False)


def test_only_names_are_listed_and_a_damaged_store_is_not_overwritten(home):
    for name in ("TWO", "ONE", "GONE"):
        secret("set", name, piped=KEY)
    secret("remove", "GONE")
    assert secret("list") == "ONE\nTWO\n"
    with pytest.raises(Refusal, match="secret list"):
        secret("remove", "GONE")

    path = SecretStore(home).path
    path.write_text(damaged := path.read_text()[:-3])
    with pytest.raises(Refusal, match="is damaged"):
        secret("set", "THREE", piped=KEY)
    assert path.read_text() == damaged


async def test_the_built_in_agent_takes_each_new_key_at_its_next_turn(hosted, model, mei, monkeypatch):
    runtime = {"kind": "model", "base_url": model.url, "api_key_env": "VENDOR_KEY"}
    await hosted.start(
        runtimes={"scripted": runtime}, experts={"assistant": {"runtime": "scripted", "model": "m"}}
    )
    assert "larkwatch secret set VENDOR_KEY" in (await hosted.ask(mei, "hello")).text

    monkeypatch.setenv("VENDOR_KEY", "in-the-environment")
    for key in ("first", "second"):
        secret("set", "VENDOR_KEY", piped=key)
        await hosted.ask(mei, "hello")
    secret("remove", "VENDOR_KEY")
    await hosted.ask(mei, "hello")
    sent = [
        {name.lower(): value for name, value in one.headers.items()}["authorization"]
        for one in model.requests
    ]
    assert sent == ["Bearer first", "Bearer second", "Bearer in-the-environment"]


async def test_a_query_and_a_connection_take_theirs_at_the_next_use(hosted, clock):
    async with Tracker(clock) as tracker, Slack(clock) as slack:
        await hosted.start(
            queries={"bugs": tracker.query(token=None, token_env="TRACKER_TOKEN")},
            connections={"ops": {"kind": "slack", "url_env": "OPS_WEBHOOK"}},
        )
        tracker.put(1)
        made = await schedule(hosted.bot, "every 3h", gate="bugs", deliver_to=["ops"])
        await clock.advance(hours=3)
        assert "larkwatch secret set TRACKER_TOKEN" in str(await read(hosted.bot, made))

        secret("set", "TRACKER_TOKEN", piped=TOKEN)
        secret("set", "OPS_WEBHOOK", piped=slack.url)
        await clock.advance(hours=3, minutes=1)
        assert slack.texts[-1].endswith("OK.")
    assert not {"TRACKER_TOKEN", "OPS_WEBHOOK"} & os.environ.keys()


@pytest.mark.sqlite_only
async def test_a_backup_brings_them_back(bot, tmp_path):
    secret("set", "VENDOR_KEY", piped=KEY)
    backup = back_up(bot.home, Settings(**bot.settings), tmp_path / "backup", now=bot.clock.now())
    restore(new := Home(tmp_path / "new"), backup, now=bot.clock.now())
    store = SecretStore(new)
    assert (store.values(), store.path.stat().st_mode & 0o777) == ({"VENDOR_KEY": KEY}, 0o600)
