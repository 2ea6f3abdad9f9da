import asyncio
import json
import sqlite3
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.doctor import service
from bot.doctor.runner import run_doctor
from bot.process.lock import ServerLock, mark_stopped, read_state
from core.errors import Refusal
from feishu.client import BotInfo, FeishuClient
from handlers.base.app_requirements import READ_OWN_APP
from sandbox import Feishu
from sandbox.scopes import SLASH_COMMANDS
from storage.db.database import Database
from tests.support.bot import Bot
from tests.support.idle import idle
from tests.support.menu import Menu
from tests.support.process import Larkwatch

BUTTON = "Click to test"


class Doctor:
    def __init__(self, home, clock, capsys):
        self._home, self._clock, self._capsys = home, clock, capsys

    def begin(self, *, live_seconds=None, as_json=True):
        self._running = asyncio.create_task(
            run_doctor(self._home, self._clock, as_json=as_json, live_seconds=live_seconds)
        )

    async def end(self):
        """The findings by check."""
        self.passed = await self._clock.run(self._running)
        report = json.loads(self._capsys.readouterr().out)
        assert report["ok"] == self.passed == all(check["verdict"] != "failed" for check in report["checks"])
        return {check["check"]: Finding(**check) for check in report["checks"]}

    async def run(self, **options):
        self.begin(**options)
        return await self.end()

    async def text(self):
        self.begin(as_json=False)
        await self._clock.run(self._running)
        return self._capsys.readouterr().out


class Finding:
    def __init__(self, check, verdict, detail, fix):
        self.verdict, self.text = verdict, f"{detail} {fix}"

    def __repr__(self):
        return f"{self.verdict}: {self.text}"

    def says(self, verdict, *words):
        return self.verdict == verdict and all(word in self.text for word in words)


def not_ok(findings):
    """Whether this machine has bubblewrap is left to the tests of confinement."""
    verdicts = {check: one.verdict for check, one in findings.items() if not check.startswith("confinement.")}
    return {check: verdict for check, verdict in verdicts.items() if verdict != "ok"}


@pytest.fixture
async def feishu(clock, monkeypatch):
    async with Feishu(clock=clock) as feishu:
        feishu.scopes |= {"im:message.group_msg.include_bot:read", *SLASH_COMMANDS}
        monkeypatch.setenv("LARKWATCH_SLASH_COMMANDS", "false")
        monkeypatch.setenv("LARK_DOMAIN", feishu.url)
        monkeypatch.setenv("LARK_APP_ID", feishu.app_id)
        monkeypatch.setenv("LARK_APP_SECRET", feishu.app_secret)
        monkeypatch.setenv("LARK_TIMEZONE", "Asia/Shanghai")
        monkeypatch.setenv("LARKWATCH_PORT", "0")
        yield feishu
        assert not feishu.violations


@pytest.fixture
def doctor(feishu, home, clock, capsys):
    return Doctor(home, clock, capsys)


@pytest.fixture
async def bot(feishu, home, clock, store):
    """Not started yet."""
    bot = Bot(feishu, home, clock)
    yield bot
    await bot.close()


@contextmanager
def holding_the_lock(home, url=None):
    lock = ServerLock(home, detached=False)
    if url:
        lock.announce(url)
    try:
        yield
    finally:
        lock.release()


@pytest.fixture
async def served(bot, home):
    await bot.start()
    with holding_the_lock(home, bot.url):
        yield bot


@pytest.fixture
async def database(bot, home):
    await bot.start()
    await bot.stop()
    return home.database


async def test_a_sound_app_with_no_server_leaves_no_trace(doctor, feishu, home):
    assert not_ok(await doctor.run()) == {"server": "warning", "experts.watch": "warning"}
    assert (feishu.connections_accepted, feishu.connections) == (1, 0)
    assert not home.path.exists()
    assert not feishu.calls_to("send")


async def test_a_watched_group_is_listed_with_its_delay(doctor, feishu, served, clock):
    group = feishu.group("Ops")
    await Menu(clock, feishu.owner).enrol(group)
    assert (await doctor.run())[f"groups.{group.id}"].says("ok", "waits up to", "larkwatch monitor add")


async def test_beside_a_server_it_opens_no_connection(doctor, feishu, served):
    assert (await doctor.run())["experts.watch"].says("warning", "larkwatch mcp --print-config")
    agent = await served.attach()
    await agent.begin_watch()
    findings = await doctor.run()
    assert not_ok(findings) == {}
    assert findings["experts.watch"].says("ok", "claude-code")
    assert feishu.connections_accepted == 1


@pytest.mark.parametrize(("url", "verdict"), [(None, "unknown"), ("http://127.0.0.1:9", "failed")])
async def test_nor_beside_one_that_is_starting_or_does_not_answer(doctor, feishu, home, url, verdict):
    with holding_the_lock(home, url):
        findings = await doctor.run()
    assert not_ok(findings) == {"server": verdict, "connection": "unknown", "experts.watch": "unknown"}
    assert feishu.connections_accepted == 0


async def test_a_message_pushed_to_its_trial_connection_is_resent(doctor, bot, clock, mei, monkeypatch):
    dial, messages = service.open_socket, []

    async def dial_as_a_message_arrives(*arguments):
        link = await dial(*arguments)
        messages.append(await mei.says("hello", wait=False))
        await idle()
        return link

    monkeypatch.setattr(service, "open_socket", dial_as_a_message_arrives)
    assert (await doctor.run())["connection"].says("ok")
    assert not messages[0].acknowledged
    await bot.start()
    await clock.advance(seconds=20)
    assert (await bot.decision_on(messages[0]))[0] == "accepted"


async def test_a_server_with_other_settings_or_another_token(doctor, served, monkeypatch):
    monkeypatch.setenv("LARKWATCH_TRANSPORT", "webhook")
    assert (await doctor.run())["server"].says("failed", "over websocket", "larkwatch restart")
    monkeypatch.setenv("LARKWATCH_TOKEN", "not-the-servers")
    assert (await doctor.run())["server"].says("failed", "token")


async def test_a_server_that_lost_its_connection(doctor, feishu, served, clock):
    feishu.faults.refuse_connections(None, status=403)
    await feishu.drop_connections()
    await clock.advance(seconds=1)
    assert (await doctor.run())["connection"].says("failed", "status 403")


async def test_no_agent_is_missed_where_a_hosted_expert_answers(doctor, home):
    home.create()
    home.config.write_text(
        '[experts.coder]\nruntime = "claude"\nworkspace = "missing, so nothing is started"'
    )
    assert (await doctor.run())["experts.watch"].says("ok", "coder answers")


async def test_a_refused_connection(doctor, feishu):
    feishu.faults.refuse_connections(status=514, code=1000040350)
    assert (await doctor.run())["connection"].says("failed", "stop its other clients")


async def test_the_webhook(doctor, feishu, monkeypatch):
    monkeypatch.setenv("LARKWATCH_TRANSPORT", "webhook")
    assert (await doctor.run())["connection"].says("failed", "LARK_ENCRYPT_KEY")
    monkeypatch.setenv("LARK_ENCRYPT_KEY", "a-key")
    assert (await doctor.run())["connection"].says("unknown", "--live")
    assert feishu.connections_accepted == 0


@pytest.mark.parametrize(("secret", "advice"), [("", "larkwatch setup"), ("wrong", "/app/cli_self/baseinfo")])
async def test_without_working_credentials_the_rest_is_unknown(doctor, monkeypatch, secret, advice):
    monkeypatch.setenv("LARK_APP_SECRET", secret)
    findings = await doctor.run(live_seconds=60)
    assert findings["credentials"].says("failed", advice)
    assert {findings[check].verdict for check in ("bot", "scopes", "connection", "owner", "live")} == {
        "unknown"
    }
    assert findings["database"].says("ok")


async def test_feishu_out_of_reach(doctor, feishu):
    feishu.faults.hang("token")
    assert (await doctor.run())["credentials"].says("failed", "no answer in time", "HTTPS_PROXY")


async def test_an_app_without_a_bot(doctor, feishu):
    feishu.faults.fail("bot_info", code=230006)
    assert (await doctor.run())["bot"].says("failed", "/app/cli_self/bot")


async def test_a_bot_that_is_not_enabled(doctor, monkeypatch):
    async def disabled(_):
        return BotInfo("ou_bot_self", "larkwatch", enabled=False)

    monkeypatch.setattr(FeishuClient, "bot_info", disabled)
    assert (await doctor.run())["bot"].says("failed", "not enabled")


async def test_missing_scopes_share_one_link(doctor, feishu):
    feishu.scopes -= {"im:resource", "im:message.p2p_msg:readonly"}
    findings = await doctor.run()
    link = f"{feishu.url}/app/cli_self/auth?q=im:message.p2p_msg:readonly,im:resource"
    assert findings["scopes.chat"].says("failed", "lacks im:message.p2p_msg:readonly.", link)
    assert findings["scopes.files"].says("warning", "lacks im:resource.", link)
    assert findings["scopes.reading"].says("ok")


@pytest.mark.parametrize("listed", [True, False])
async def test_a_scope_that_awaits_approval_is_not_granted(doctor, feishu, listed):
    feishu.quirks.app_info_lists_pending_scopes = feishu.quirks.scope_list_names_kinds = listed
    feishu.scopes.remove("im:resource")
    feishu.configuration.pending_scopes.add("im:resource")
    findings = await doctor.run()
    assert findings["scopes.files"].says("warning", "lacks im:resource.", "awaits", "setup --add-scopes")


async def test_missing_subscriptions(doctor, feishu):
    feishu.configuration.events.remove("im.message.recalled_v1")
    feishu.configuration.callbacks.clear()
    findings = await doctor.run()
    assert findings["subscriptions.events"].says("warning", "to im.message.recalled_v1.")
    assert findings["subscriptions.callbacks"].says("failed", "card.action.trigger", "/app/cli_self/event")

    feishu.configuration.events.remove("im.message.receive_v1")
    feishu.configuration.callback_type = "webhook"
    findings = await doctor.run()
    assert findings["subscriptions.events"].says("failed", "im.message.receive_v1")
    assert findings["subscriptions.callbacks"].says(
        "warning", "by webhook, but larkwatch listens by websocket"
    )

    feishu.quirks.app_info_has_callbacks = False
    assert (await doctor.run())["subscriptions.callbacks"].says("unknown")


async def test_scopes_are_known_without_the_right_to_read_the_app(doctor, feishu):
    feishu.scopes.remove(READ_OWN_APP.name)
    findings = await doctor.run()
    assert findings["scopes.chat"].says("ok")
    assert findings["scopes.own_app"].says("warning")


async def test_user_scopes_are_told_from_the_apps_own(doctor, monkeypatch):
    read = FeishuClient.app_info

    async def with_user_scopes(client):
        return replace(await read(client), user_scopes=frozenset({"task:task:read", "offline_access"}))

    monkeypatch.setattr(FeishuClient, "app_info", with_user_scopes)
    monkeypatch.setenv("LARKWATCH_WORKSPACE_TOOLS", "task")
    findings = await doctor.run()
    assert findings["scopes.user"].says("warning", "lacks task:task:write.", "token_type=user")


async def test_wider_scopes_count(doctor, feishu):
    feishu.scopes = {
        READ_OWN_APP.name, "im:message", "im:message.p2p_msg", "im:message.group_msg", "im:chat", "im:resource:upload",
        "cardkit:card:write", "im:message.group_bot_msg:readonly", "im:message.urgent:app_send", *SLASH_COMMANDS,
    }  # fmt: skip
    assert not_ok(await doctor.run()).keys() == {"server", "experts.watch"}


async def test_scopes_that_cannot_be_read_are_unknown(doctor, feishu, monkeypatch):
    feishu.scopes.remove(READ_OWN_APP.name)
    feishu.faults.fail("scope_list", status=404, times=None)
    monkeypatch.setenv("LARK_OWNER_OPEN_ID", "ou_mei")
    findings = await doctor.run()
    assert findings["scopes"].says("unknown", "may not read its own scopes", "auth?q=im:message:send_as_bot,")
    assert doctor.passed


async def test_the_owner_from_nobody_to_the_code(doctor, feishu, bot, home, mei):
    feishu.scopes.remove(READ_OWN_APP.name)
    assert (await doctor.run())["owner"].says("failed", "LARK_OWNER_OPEN_ID")
    await bot.start()
    with holding_the_lock(home, bot.url):
        assert (await doctor.run())["owner"].says("failed", bot.owner_codes[0])
    await mei.says(bot.owner_codes[0])
    await idle()
    await bot.stop()
    assert (await doctor.run())["owner"].says("ok", mei.open_id)


async def test_a_sound_database_is_left_as_it_was(doctor, database, home):
    before = {path: path.read_bytes() for path in home.path.iterdir()}
    assert (await doctor.run())["database"].says("ok", "is sound.")
    assert {path: path.read_bytes() for path in home.path.iterdir()} == before


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        ("DELETE FROM tortoise_migrations", "ok", "the next start upgrades it"),
        ("UPDATE tortoise_migrations SET name = name || '_later'", "failed", "Upgrade larkwatch"),
    ],
)
async def test_a_database_of_another_version_is_not_migrated(doctor, database, change, verdict, words):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(change)
    before = database.read_bytes()
    assert (await doctor.run())["database"].says(verdict, words)
    assert database.read_bytes() == before


async def test_a_database_on_a_network_file_system_is_refused(doctor, database, clock, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(database.parent.parent), fstype="nfs4"),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: mounts)
    assert (await doctor.run())["database"].says("failed", "network file system (nfs4)", "LARKWATCH_HOME")
    with pytest.raises(Refusal, match="network file system"):
        async with Database.open(database, clock=clock, node="a"):
            pass
    mounts.append(SimpleNamespace(mountpoint=str(database.parent), fstype="xfs"))
    assert (await doctor.run())["database"].says("ok")


async def test_a_damaged_database(doctor, database):
    data = database.read_bytes()
    database.write_bytes(data[:8192] + b"\xff" * 4096 + data[12288:])
    assert (await doctor.run())["database"].says("failed", "restore a backup")


@pytest.mark.parametrize(
    ("url", "words"),
    [("sqlite://{home}/absent/bot.db", "absent is missing"), ("mysql://me:hunter2@db", "SQLite")],
)
async def test_a_database_url_that_cannot_work(doctor, home, monkeypatch, url, words):
    monkeypatch.setenv("LARKWATCH_DATABASE_URL", url.format(home=home.path))
    finding = (await doctor.run())["database"]
    assert finding.says("failed", words)
    assert "hunter2" not in finding.text


@pytest.fixture
def machine_in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("machine_in_new_york")
async def test_a_default_zone_that_is_not_the_machines(doctor, monkeypatch):
    assert (await doctor.run())["timezone"].says("ok", "2027-01-04 08:00 (UTC+8)")
    monkeypatch.delenv("LARK_TIMEZONE")
    assert (await doctor.run())["timezone"].says("warning", "Asia/Shanghai", "UTC-5")


async def test_settings_that_are_broken_overridden_or_exposed(doctor, home):
    home.create()
    home.config.write_text("\napp_id = cli_old")
    assert (await doctor.run())["settings"].says("failed", "line 2")
    home.config.write_text('app_id = "cli_old"')
    assert (await doctor.run())["settings"].says("warning", "unset LARK_APP_ID")
    home.config.write_text("")
    home.config.chmod(0o644)
    home.path.chmod(0o755)
    assert (await doctor.run())["settings"].says("warning", "chmod 600")


async def test_the_text_in_chinese(doctor, feishu, monkeypatch):
    monkeypatch.setenv("LARKWATCH_LANG", "zh")
    feishu.scopes.remove("im:message:send_as_bot")
    text = await doctor.text()
    assert "✗ 权限（私聊与卡片）：应用缺少 im:message:send_as_bot。\n  → 请开通" in text
    assert "未通过 1 项" in text


async def test_live_through_the_running_server(doctor, feishu, served, clock, mei):
    doctor.begin(live_seconds=60)
    await clock.advance(seconds=30)
    assert (await mei.clicks(mei.last_card, BUTTON)).error is None
    assert (await doctor.end())["live"].says("ok")
    assert mei.last_card.title == "Connection test passed"
    assert feishu.connections_accepted == 1


async def test_live_goes_ahead_although_an_expert_fails(doctor, served, home, clock, mei):
    home.config.write_text('[experts.coder]\nruntime = "claude"\nworkspace = "missing"')
    doctor.begin(live_seconds=60)
    await clock.advance(seconds=30)
    await mei.clicks(mei.last_card, BUTTON)
    findings = await doctor.end()
    assert (findings["experts.coder"].verdict, findings["live"].verdict) == ("failed", "ok")


async def test_live_runs_a_server_that_keeps_what_arrives(doctor, feishu, bot, home, clock, mei):
    with holding_the_lock(home):
        pass
    mark_stopped(home)
    doctor.begin(live_seconds=60)
    await clock.advance(seconds=5)
    card = mei.last_card
    assert read_state(home).url, "other commands find it, and so start no second one"
    message = await mei.says("while you were testing")
    await mei.clicks(card, BUTTON)
    assert (await doctor.end())["live"].says("ok")
    state = read_state(home)
    assert (state.locked, state.stopped, feishu.connections) == (False, True, 0)
    assert message.acknowledged
    await bot.start()
    assert (await bot.decision_on(message))[0] == "accepted"


async def test_live_counts_no_click_on_an_older_card(doctor, served, clock, mei):
    assert (await doctor.run(live_seconds=60))["live"].says("failed", "60 seconds", "card.action.trigger")
    older = mei.last_card
    doctor.begin(live_seconds=60)
    await clock.advance(seconds=1)
    await mei.clicks(older, BUTTON)
    assert (await doctor.end())["live"].says("failed")


async def test_live_counts_only_the_owners_click(served, feishu, mei):
    probe = await served.call("send_probe")
    card = mei.last_card
    await served.restart(owner_open_id=feishu.person("Lin").open_id)
    assert (await mei.clicks(card, BUTTON)).toast_type == "error"
    assert await served.call("await_probe", card_id=probe["card_id"], seconds=1) == {"clicked": False}


@pytest.mark.usefixtures("store")
async def test_live_on_a_webhook_that_feishu_cannot_reach(doctor, clock, mei, monkeypatch):
    monkeypatch.setenv("LARKWATCH_TRANSPORT", "webhook")
    monkeypatch.setenv("LARK_ENCRYPT_KEY", "a-key")
    doctor.begin(live_seconds=60)
    await clock.advance(seconds=5)
    assert (await mei.clicks(mei.last_card, BUTTON)).error
    assert (await doctor.end())["live"].says("failed", "/feishu/events")


@pytest.mark.usefixtures("store")
async def test_live_with_another_apps_open_id(doctor, monkeypatch):
    monkeypatch.setenv("LARK_OWNER_OPEN_ID", "ou_of_another_app")
    findings = await doctor.run(live_seconds=60)
    assert findings["owner"].says("unknown", "the app belongs to ou_mei")
    assert findings["live"].says("failed", "belongs to another app")


async def test_live_when_the_card_stays_queued(doctor, feishu, served):
    feishu.faults.fail("send", times=None)
    assert (await doctor.run(live_seconds=60))["live"].says("failed", "internal error")


@pytest.mark.usefixtures("store")
async def test_live_on_a_port_that_is_taken(doctor, feishu, home, monkeypatch):
    monkeypatch.setenv("LARKWATCH_PORT", str(feishu.port))
    assert (await doctor.run(live_seconds=60))["live"].says("failed", "LARKWATCH_PORT")
    assert not read_state(home).locked


async def test_the_command_exits_with_a_failure(feishu, tmp_path):
    feishu.scopes.remove("im:message:send_as_bot")
    async with Larkwatch(tmp_path, feishu) as larkwatch:
        finished = await larkwatch.run("doctor", "--json")
    assert (finished.status, finished.stderr, json.loads(finished.stdout)["ok"]) == (1, "", False)
