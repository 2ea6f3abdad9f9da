"""The real command, in a thread, against the sandbox. lark-oapi keeps its own time, so the clock is the system's."""

import asyncio
import io
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
import termios
import tomllib
from pathlib import Path

import pytest
import segno
import typer

from bot.cli.app import app
from bot.setup.config_file import add_tables, template
from bot.setup.qr_code import qr_lines
from bot.setup.registration import accounts_hosts, domain_of_new_app
from core.config.loader import load_settings
from core.config.settings import Settings
from core.errors import Refusal
from feishu import sdk
from handlers.base.app_requirements import READ_OWN_APP
from sandbox import Feishu
from sandbox.scopes import SLASH_COMMANDS
from tests.support.process import Larkwatch, eventually

PATIENCE_SECONDS = 60
OLD_CONFIG = """\
# My own note
app_id = "cli_old"
app_secret = "the-old-secret"
owner_open_id = "ou_old"
allow_users = [
  "ou_friend",
]
port = 9000
"""


class Keyboard(io.StringIO):
    def isatty(self):
        return True


class Setup:
    def __init__(self, feishu, capsys, monkeypatch):
        self.feishu, self._capsys, self._monkeypatch = feishu, capsys, monkeypatch
        self._output = ""
        self.running = None

    @property
    def output(self):
        self._output += "".join(self._capsys.readouterr())
        return self._output

    def begin(self, *arguments, piped="", typed=None):
        stdin = io.StringIO(piped) if typed is None else Keyboard("".join(f"{line}\n" for line in typed))
        self._monkeypatch.setattr(sys, "stdin", stdin)
        self.running = asyncio.create_task(
            asyncio.to_thread(app, ["setup", *arguments], standalone_mode=False)
        )

    async def end(self):
        await asyncio.wait_for(self.running, PATIENCE_SECONDS)

    async def run(self, *arguments, **input):
        self.begin(*arguments, **input)
        await self.end()

    async def with_existing_app(self, *arguments):
        await self.run(
            "--app-id", self.feishu.app_id, "--secret-stdin", *arguments, piped=self.feishu.app_secret
        )

    async def show_code(self, *arguments, **input):
        """Returns the link, once setup is waiting for the scan."""
        self.begin(*arguments, **input)
        await self.polled()
        return re.findall(r"^http\S+/page/\S+$", self.output, re.MULTILINE)[-1]

    async def polled(self):
        registration = self.feishu.registration
        before = registration.polls
        polling = asyncio.create_task(self.feishu.until(lambda: registration.polls > before))
        await asyncio.wait(
            [polling, self.running], timeout=PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        assert not polling.cancel(), self.running.result()

    async def scan(self, *arguments, **input):
        self.feishu.registration.approve(await self.show_code(*arguments, **input), self.feishu.owner)
        await self.end()


@pytest.fixture
async def feishu(monkeypatch):
    async with Feishu() as feishu:
        feishu.scopes |= {"im:message.group_msg.include_bot:read", *SLASH_COMMANDS}
        monkeypatch.setenv("LARK_DOMAIN", feishu.url)
        feishu.registration.interval, feishu.registration.lifetime = 0.01, PATIENCE_SECONDS
        yield feishu
        assert not feishu.violations


@pytest.fixture
async def setup(feishu, capsys, monkeypatch):
    setup = Setup(feishu, capsys, monkeypatch)
    yield setup
    feishu.faults.clear()
    feishu.registration.expire()
    if setup.running:
        await asyncio.gather(setup.running, return_exceptions=True)


@pytest.fixture
def old_config(home):
    home.create()
    home.config.write_text(OLD_CONFIG)


def saved(home):
    return load_settings(home, {})


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_one_scan_creates_the_app_and_greets_whoever_scanned(setup, feishu, home, mei):
    lin = feishu.person("Lin")
    link = await setup.show_code()
    assert "\n".join(qr_lines(link)) in setup.output
    assert not home.config.exists()

    feishu.registration.approve(link, lin)
    await setup.end()

    settings = saved(home)
    assert settings.credentials() == (feishu.app_id, feishu.app_secret)
    assert (settings.owner_open_id, settings.domain) == (lin.open_id, feishu.url)
    assert (mode_of(home.config), mode_of(home.path)) == (0o600, 0o700)
    assert "# port = 8737" in home.config.read_text()
    assert lin.last_card.title == "larkwatch is set up"
    assert not mei.chat.from_bot
    assert "larkwatch serve" in setup.output
    assert "Scopes" not in setup.output, "none is missing"
    assert feishu.app_secret not in setup.output


async def test_the_scan_asks_for_scopes_events_and_the_callback(setup, feishu):
    await setup.scan()
    asked = feishu.registration.asked_for
    assert {
        "im:message.p2p_msg:readonly",
        "cardkit:card:write",
        "im:message.reactions:write_only",
    } < feishu.scopes
    assert asked["events.items.tenant"] == [
        "im.message.receive_v1",
        "im.message.recalled_v1",
        "im.chat.member.bot.deleted_v1",
        "im.chat.disbanded_v1",
        "im.chat.updated_v1",
        "im.chat.member.user.added_v1",
        "im.chat.member.user.deleted_v1",
        "im.chat.member.user.withdrawn_v1",
        "im.chat.member.bot.added_v1",
        "drive.notice.comment_add_v1",
    ]
    assert asked["callbacks.items"] == ["card.action.trigger"]


async def test_the_link_and_the_requests_are_those_of_the_official_sdk(setup, feishu, monkeypatch):
    registration, forms, links = feishu.registration, [], []
    answer = registration._answer
    monkeypatch.setattr(registration, "_answer", lambda form, host: forms.append(form) or answer(form, host))

    def seen(link):
        asked = [form | {"device_code": "device_code" in form} for form in forms[:3]]
        forms.clear()
        return re.sub(r"user_code=\w+", "", link), asked

    link = await setup.show_code()
    registration.approve(link, feishu.owner)
    await setup.end()
    ours, asked = seen(link), registration.asked_for

    await sdk._module("lark_oapi.scene.registration").aregister_app(
        lambda code: links.append(code["url"]) or registration.approve(code["url"], feishu.owner),
        source="larkwatch",
        domain=feishu.url,
        lark_domain=feishu.url,
        app_preset={"name": "larkwatch"},
        addons={
            "scopes": {"tenant": asked["scopes.tenant"], "user": asked["scopes.user"]},
            "events": {"items": {"tenant": asked["events.items.tenant"]}},
            "callbacks": {"items": asked["callbacks.items"]},
        },
        create_only=True,
    )
    assert ours == seen(*links)


def test_the_drawn_code_is_the_links_code():
    link = "https://example.com/page/launcher?user_code=1"
    lines = qr_lines(link)
    drawn = [[int(cell in halves) for cell in line] for line in lines for halves in ("▀█", "▄█")]
    assert drawn[:-1] == [list(row) for row in segno.make_qr(link, error="L").matrix_iter(border=2)]


async def test_a_lark_account_stays_on_a_base_url(setup, feishu, home, mei):
    feishu.registration.approve(await setup.show_code(typed=["lark", "", "", "later"]), mei, brand="lark")
    await setup.end()
    assert "im:message.group_msg" in feishu.scopes
    assert saved(home).domain == feishu.url


@pytest.mark.parametrize(
    ("domain", "brand", "hosts", "after"),
    [
        ("feishu", "lark", ("https://accounts.feishu.cn", "https://accounts.larksuite.com"), "lark"),
        ("feishu", "", ("https://accounts.feishu.cn", "https://accounts.larksuite.com"), "feishu"),
        ("lark", "feishu", ("https://accounts.feishu.cn", "https://accounts.larksuite.com"), "feishu"),
        ("http://127.0.0.1:9", "lark", ("http://127.0.0.1:9",) * 2, "http://127.0.0.1:9"),
    ],
)
def test_hosts_and_brands(domain, brand, hosts, after):
    assert accounts_hosts(Settings(domain=domain)) == hosts
    assert domain_of_new_app(domain, brand) == after


async def test_a_declined_scan(setup, feishu, home):
    feishu.registration.deny(await setup.show_code())
    with pytest.raises(Refusal, match="was declined"):
        await setup.end()
    assert list(home.path.iterdir()) == []


@pytest.mark.usefixtures("old_config")
async def test_an_expired_code_in_chinese(setup, feishu, home):
    await setup.show_code("--overwrite", "--lang", "zh")
    feishu.registration.expire()
    with pytest.raises(Refusal, match="二维码已过期"):
        await setup.end()
    assert "扫码人将成为机器人的所有者" in setup.output
    assert [path.read_text() for path in home.path.iterdir()] == [OLD_CONFIG]


async def test_an_unreachable_host(setup, feishu):
    feishu.faults.outage()
    with pytest.raises(Refusal, match=r"^Could not reach Feishu at 127\.0\.0\.1"):
        await setup.run()


async def test_a_host_that_is_not_feishu(setup, feishu):
    feishu.faults.fail("registration", status=403)
    with pytest.raises(Refusal, match="HTTP 403, but not as Feishu does"):
        await setup.run()


async def test_failed_polls_do_not_strand_a_confirmed_app(setup, feishu, home, mei):
    link = await setup.show_code()
    feishu.faults.disconnect("registration", times=2)
    feishu.faults.fail("registration", status=502)
    await setup.polled()
    feishu.registration.approve(link, mei)
    await setup.end()
    assert setup.output.count("Still trying") == 1
    assert saved(home).app_id == feishu.app_id


async def test_if_the_one_answer_with_credentials_is_lost_it_says_where_they_are(setup, feishu, mei):
    link = await setup.show_code()
    feishu.faults.disconnect("registration", after_applying=True)
    feishu.registration.approve(link, mei)
    with pytest.raises(Refusal, match=f"find it at {feishu.url}/app and run `larkwatch setup --app-id"):
        await setup.end()


@pytest.mark.parametrize(("route", "code"), [("token", 10014), ("send", 230013)])
async def test_a_new_app_is_saved_whatever_fails_next(setup, feishu, home, route, code):
    feishu.faults.fail(route, code=code, times=None)
    with pytest.raises(Refusal, match=f"saved, but the greeting was not sent.*{code}"):
        await setup.scan()
    assert saved(home).credentials() == (feishu.app_id, feishu.app_secret)


async def test_a_file_that_appears_during_the_scan_costs_neither_it_nor_the_app(setup, feishu, home, mei):
    link = await setup.show_code()
    home.config.write_text(OLD_CONFIG)
    feishu.registration.approve(link, mei)
    with pytest.raises(Refusal, match="appeared while setup ran"):
        await setup.end()
    rescued = Path(re.search(r"They are in (\S+):", setup.output)[1])
    assert tomllib.loads(rescued.read_text())["app_secret"] == feishu.app_secret
    assert (mode_of(rescued), home.config.read_text()) == (0o600, OLD_CONFIG)


async def test_with_nowhere_to_write_the_new_secret_is_shown(setup, feishu, home, mei, monkeypatch):
    link = await setup.show_code()
    shutil.rmtree(home.path)
    monkeypatch.setattr(tempfile, "tempdir", str(home.path))
    feishu.registration.approve(link, mei)
    with pytest.raises(Refusal, match="Cannot write"):
        await setup.end()
    assert f'app_secret = "{feishu.app_secret}"' in setup.output


@pytest.mark.usefixtures("old_config")
@pytest.mark.parametrize(
    ("arguments", "typed", "message"),
    [
        ([], None, "add --overwrite"),
        (["--no-input"], ["y"], "add --overwrite"),
        ([], ["n", "n"], "Nothing was changed"),
    ],
)
async def test_overwriting_is_settled_before_the_scan(setup, home, arguments, typed, message):
    with pytest.raises(Refusal, match=message):
        await setup.run(*arguments, typed=typed)
    assert "launcher" not in setup.output
    assert home.config.read_text() == OLD_CONFIG


@pytest.mark.usefixtures("old_config")
async def test_overwriting_keeps_backups_and_all_that_is_not_of_the_old_app(setup, feishu, home, mei):
    await setup.scan(typed=["n", "y", "", "", "plenty", "５,000", "later"])
    settings = saved(home)
    assert settings.monthly_budget == 5000
    assert (settings.owner_open_id, settings.allow_users, settings.port) == (mei.open_id, (), 9000)
    assert "# My own note" in home.config.read_text()
    assert "the-old-secret" not in home.config.read_text()

    await setup.with_existing_app("--overwrite")
    first, _ = sorted(home.path.glob("*.bak"))
    assert (first.read_text(), mode_of(first)) == (OLD_CONFIG, 0o600)
    assert saved(home) == settings


async def test_a_broken_file_can_be_replaced(setup, feishu, home):
    home.create()
    home.config.write_text("app_id = cli_old")
    await setup.with_existing_app("--overwrite")
    assert "line 1" in setup.output
    assert saved(home).app_id == feishu.app_id


async def test_an_existing_app_from_flags(setup, feishu, home):
    lin = feishu.person("Lin")
    flags = ["--app-id", f" “{feishu.app_id}”", "--owner", lin.open_id, "--timezone", "europe/berlin"]
    await setup.run(*flags, "--secret-stdin", piped=f"'{feishu.app_secret}' \r\n")
    values = tomllib.loads(home.config.read_text())
    assert [values[key] for key in ("app_id", "app_secret", "timezone")] == [
        feishu.app_id, feishu.app_secret, "Europe/Berlin",
    ]  # fmt: skip
    assert lin.last_card.title == "larkwatch is set up"


async def test_an_existing_app_on_the_webhook_from_the_environment(setup, feishu, home, mei, monkeypatch):
    monkeypatch.setenv("LARK_APP_ID", feishu.app_id)
    monkeypatch.setenv("LARK_APP_SECRET", feishu.app_secret)
    with pytest.raises(Refusal, match="LARK_ENCRYPT_KEY"):
        await setup.run("--transport", "webhook")
    monkeypatch.setenv("LARK_ENCRYPT_KEY", 'a"key\\')
    await setup.run("--transport", "webhook")
    assert (saved(home).transport, saved(home).encrypt_key.get_secret_value()) == ("webhook", 'a"key\\')
    assert len(mei.chat.from_bot) == 1
    assert "overrides" not in setup.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--app-id", "cli_self", "--secret-stdin"],
            "does not accept this id and secret.*Nothing was written",
        ),
        (["--app-id", "cli_self"], "secret is missing"),
        (["--app-id", ""], "id is missing"),
        (["--secret-stdin"], "id is missing"),
        (["--scan", "--app-id", "cli_self"], "are for an existing one"),
        (["--transport", "webhook"], "are for an existing one"),
        (["--timezone", "Beijing"], "^--timezone is not valid.*Asia/Shanghai"),
        (["--owner", "mei"], "^--owner is not valid"),
    ],
)
async def test_what_cannot_work_writes_nothing(setup, home, arguments, message):
    with pytest.raises(Refusal, match=message):
        await setup.run(*arguments, piped="a-wrong-secret")
    assert not home.config.exists()


async def test_credentials_that_cannot_be_checked_are_not_written(setup, feishu, home):
    feishu.faults.outage()
    with pytest.raises(Refusal, match="Could not reach Feishu"):
        await setup.with_existing_app()
    assert not home.config.exists()


async def test_it_warns_of_variables_that_override_the_new_file(setup, monkeypatch):
    monkeypatch.setenv("LARK_APP_ID", "cli_old")
    monkeypatch.setenv("LARK_OWNER_OPEN_ID", "ou_old")
    await setup.scan("--scan")
    assert "`unset LARK_APP_ID LARK_OWNER_OPEN_ID`" in setup.output


async def test_it_points_out_missing_scopes(setup, feishu):
    feishu.scopes.remove("im:resource")
    await setup.with_existing_app()
    assert f"{feishu.url}/app/cli_self/auth?q=im:resource" in setup.output


async def test_another_scan_adds_what_an_existing_app_lacks(setup, feishu, home):
    feishu.scopes -= {"im:resource", "im:message.urgent"}
    feishu.configuration.events.remove("im.message.recalled_v1")
    feishu.registration.needs_approval.add("im:message.urgent")
    await setup.with_existing_app()
    before = home.config.read_text()
    await setup.scan("--add-scopes")
    assert "im:resource" in feishu.scopes
    assert "im.message.recalled_v1" in feishu.configuration.events
    assert "im:chat:create" not in feishu.scopes, "the template is for new apps"
    assert "lacks im:message.urgent. The request awaits" in setup.output.partition("Confirmed.")[2]
    assert home.config.read_text() == before


async def test_a_scan_for_scopes_that_confirms_another_app_changes_nothing(setup, feishu, home):
    home.create()
    home.config.write_text(OLD_CONFIG)
    with pytest.raises(Refusal, match="confirmed cli_self, not cli_old"):
        await setup.scan("--add-scopes")
    assert home.config.read_text() == OLD_CONFIG


async def test_with_no_known_owner_nobody_is_greeted(setup, feishu):
    feishu.scopes.remove(READ_OWN_APP.name)
    await setup.with_existing_app()
    assert "prints a code" in setup.output
    assert not feishu.calls_to("send")


async def test_a_greeting_whose_answer_was_lost_arrives_once(setup, feishu, mei):
    feishu.faults.fail("send", after_applying=True)
    await setup.with_existing_app()
    assert (len(feishu.calls_to("send")), len(mei.chat.from_bot)) == (2, 1)


async def test_the_end_of_input_at_a_prompt_writes_nothing(setup, home):
    with pytest.raises(typer.Abort):
        await setup.run(typed=["", "3", "2"])
    assert "Please answer 1 / 2" in setup.output
    assert not home.config.exists()


@pytest.mark.parametrize("language", ["zh", "en"])
def test_the_comments_show_the_true_defaults(language):
    values = tomllib.loads("\n".join(re.findall(r"^# (\w+ = .*)", template(language), re.MULTILINE)))
    assert len(values) > 10
    assert (
        Settings(**{key: value for key, value in values.items() if value}).model_dump()
        == Settings().model_dump()
    )


@pytest.mark.parametrize(
    "text",
    [
        'experts = { old = { runtime = "codex" } }\n',
        'experts.old.runtime = "codex"\nport = 1\n',
        '[experts.old] # Mine\nruntime = "codex"\n[group_watch]\n[experts.other]\nruntime = "qwen"',
    ],
)
def test_an_expert_is_added_however_the_others_are_written(home, text):
    home.create()
    home.config.write_text(text)
    add_tables(home, {"experts": {"new": {"runtime": "claude"}}}, {"default_expert": "new"})
    experts = saved(home).experts
    assert (experts["old"].runtime, experts[saved(home).owners_expert].runtime) == ("codex", "claude")


async def test_ctrl_c_during_the_scan(feishu, tmp_path):
    async with Larkwatch(tmp_path, feishu) as larkwatch:
        child = await larkwatch.spawn("setup", "--scan")
        await asyncio.wait_for(feishu.until(lambda: feishu.registration.polls), PATIENCE_SECONDS)
        child.send_signal(signal.SIGINT)
        said, errors = await asyncio.wait_for(child.communicate(), PATIENCE_SECONDS)
    assert (child.returncode, errors) == (130, b"")
    assert b"Cancelled. If you have confirmed" in said


async def test_on_a_terminal_the_secret_is_not_shown(feishu, tmp_path):
    ours, theirs = os.openpty()
    screen = asyncio.StreamReader()
    keyboard = os.fdopen(ours, "r+b", buffering=0)
    pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(screen), keyboard
    )
    async with Larkwatch(tmp_path, feishu) as larkwatch, asyncio.timeout(PATIENCE_SECONDS):
        # A session of its own, or the hidden prompt would use the terminal that runs the tests.
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "bot.cli", "setup"),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={name: value for name, value in larkwatch.environment.items() if "_APP_" not in name},
            start_new_session=True,
        )
        try:
            shown = b""
            for prompt, answer in [("[1]", "1"), ("[1]", "2"), ("App ID", feishu.app_id)]:
                shown += await screen.readuntil(prompt.encode())
                keyboard.write(f"{answer}\n".encode())
            await eventually(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO)
            keyboard.write(f"{feishu.app_secret}\n".encode())
            shown += await screen.readuntil(b"[10000]")
            keyboard.write(b"\n")
            shown += await screen.readuntil(b"Decide later")
            keyboard.write(b"later\n")
            shown += await screen.readuntil(b"Next:")
            assert await child.wait() == 0
        finally:
            pipe.close()
            os.close(theirs)
            if child.returncode is None:
                child.kill()
    assert feishu.app_secret.encode() not in shown
    assert saved(larkwatch.home).credentials() == (feishu.app_id, feishu.app_secret)
