"""`doctor --full`."""

import json
import re
from dataclasses import asdict

import pytest
from typer.testing import CliRunner

from bot.cli.setup import commands
from bot.doctor.full import run
from bot.doctor.full.catalog import ASSUMPTIONS, UNTESTABLE_SWITCHES
from bot.doctor.full.samples import sample_cards
from bot.process.lock import ServerLock, read_state
from sandbox import scopes
from sandbox.cards import view
from sandbox.quirks import Quirks
from tests.support.agent import texts
from tests.support.idle import idle
from tests.support.self_test import PRIVATE_WORDS, SelfTestRun

pytestmark = pytest.mark.usual_pings

WORKSPACE = {"space:document:delete", "calendar:calendar", "calendar:calendar:read"}
EVERYTHING = {
    *scopes.COMMENTS,
    *scopes.EDITING,
    *WORKSPACE,
    scopes.GROUP_MESSAGES_BY_BOTS,
    *scopes.SLASH_COMMANDS,
}
COUNTED = tuple(
    f"/open-apis/{api}/" for api in ("im", "cardkit", "bot", "application", "drive", "docx", "calendar")
)
KEY = "an-encrypt-key"

OTHER_WAY = {name: not value for name, value in asdict(Quirks()).items() if isinstance(value, bool)} | {
    "click_frame": "card",
    "split_frames": 200,
    "ping_interval": 90,
    "signature_timestamp": "milliseconds",
    "topic_chat_type": "topic_group",
    "bot_sender_type": "app",
    "blank_fields": "null",
    "initial_option_is": "text",
    "update_during_click": "reverted",
    "max_tables": 5,
    "new_card_lag": 2,
    "device_poll_status": 200,
    "bad_user_token_status": 400,
    "mention_flag": "notice_meta",
    "comment_element_limit": 10_000,
    "comment_text_reads": "plain",
    "written_reply_lag": 5,
    "scope_violation_key": "scope",
    "app_owner_field": "creator_id",
    "topic_mode_field": "group_message_type",
}
WEBHOOK_ONLY = {"signature_timestamp", "resign_retries"}


@pytest.fixture
def actions_settle():
    """The owner acts while the clock runs, which does its own waiting for the bot to be idle."""


@pytest.fixture
async def doctor(feishu, home, clock, tmp_path, monkeypatch, store):
    settings = {"LARK_DOMAIN": feishu.url, "LARK_APP_ID": feishu.app_id, "LARK_APP_SECRET": feishu.app_secret}
    for name, value in (settings | {"LARKWATCH_PORT": "0", "LARKWATCH_DATABASE_URL": store.url}).items():
        if value:
            monkeypatch.setenv(name, value)
    doctor = SelfTestRun(feishu, home, clock, tmp_path / "report.json")
    yield doctor
    await doctor.interrupt()


@pytest.fixture
def few_samples(monkeypatch):
    """Most of a run's time goes on the samples."""
    monkeypatch.setattr(run, "sample_cards", lambda *given: dict(list(sample_cards(*given).items())[:3]))


@pytest.fixture
async def serve(stopped_bot, home):
    """Starts a server that doctor can find."""
    lock = ServerLock(home, detached=False)

    async def start(**settings):
        lock.announce((await stopped_bot.start(**settings)).url)
        return stopped_bot

    yield start
    lock.release()


def values(report):
    return {name: entry["value"] for name, entry in report["switches"].items() if "value" in entry}


def expected(feishu, names):
    told_apart = {"event": ["event", "always"], "always": ["event", "always"]}
    settings = asdict(feishu.quirks)
    settings["mention_flag"] = told_apart.get(settings["mention_flag"], settings["mention_flag"])
    return {name: settings[name] for name in names}


def announced(output):
    return int(re.search(r"\d+", output.splitlines()[0])[0])


def test_every_switch_is_tested_or_said_to_be_untestable():
    assert sorted([*run.SWITCHES, *UNTESTABLE_SWITCHES]) == sorted(asdict(Quirks()))
    assert [name for name in run.SWITCHES if OTHER_WAY.get(name) in (None, getattr(Quirks(), name))] == []
    assert {name for probe in run.PROBES for name in probe.answers} >= set(ASSUMPTIONS)


def ways():
    """Each switch is set both ways, and any two differ in some run, so that no probe can pass by reading another."""
    names = sorted(set(run.SWITCHES) - WEBHOOK_ONLY)
    yield pytest.param({}, id="defaults")
    yield pytest.param(
        {name: OTHER_WAY[name] for name in names if name != "history_needs_bot_scope"}, id="others"
    )
    for bit in range(len(names).bit_length()):
        chosen = {name: OTHER_WAY[name] for number, name in enumerate(names, start=1) if number >> bit & 1}
        yield pytest.param(chosen, id=f"mixture {bit}")
    for blank, flag, reads in (("empty", "absent", "escaped"), ("null", "never", "plain")):
        yield pytest.param(
            {"blank_fields": blank, "mention_flag": flag, "comment_text_reads": reads}, id=flag
        )


@pytest.mark.parametrize("switches", list(ways()))
async def test_it_finds_how_each_switch_is_set(doctor, feishu, topics, few_samples, switches):
    feishu.scopes |= EVERYTHING
    feishu.configuration.pending_scopes.add("im:chat")
    for name, value in switches.items():
        setattr(feishu.quirks, name, value)
    report = await doctor.run(topics)
    shown = set(run.SWITCHES) - WEBHOOK_ONLY
    if feishu.quirks.history_needs_bot_scope:
        shown -= {"webhook_bot_has_id"} | (
            set() if feishu.quirks.webhook_bot_events else {"webhook_bot_events"}
        )
    if not feishu.quirks.split_frames:
        shown -= {"reverse_split_frames"}
    assert values(report) == expected(feishu, shown)
    assert doctor.passed
    assert doctor.left == []
    assert [one.title for one in feishu.documents] == ["My notes"]
    assert feishu.calendars.of(feishu.bot) == []


@pytest.mark.parametrize(
    ("resigns", "timestamp"), [(True, "seconds"), (False, "milliseconds"), (True, "text")]
)
async def test_it_finds_the_switches_of_the_webhook(
    doctor, feishu, serve, few_samples, monkeypatch, resigns, timestamp
):
    feishu.quirks.resign_retries, feishu.quirks.signature_timestamp = resigns, timestamp
    feishu.configuration.callback_type = "webhook"
    monkeypatch.setenv("LARKWATCH_TRANSPORT", "webhook")
    monkeypatch.setenv("LARK_ENCRYPT_KEY", KEY)
    bot = await serve(transport="webhook", encrypt_key=KEY)
    await feishu.use_webhook(f"{bot.url}/feishu/events", encrypt_key=KEY)
    report = await doctor.run()
    names = {*WEBHOOK_ONLY, "duplicate_events"}
    assert {name: values(report).get(name) for name in names} == expected(feishu, names)
    assert report["switches"]["click_frame"]["not_tested"] == "other_transport"
    assert (doctor.passed, feishu.connections_accepted) == (True, 0)


@pytest.mark.parametrize("language", ["en", "zh"])
async def test_a_whole_run_beside_the_server(
    doctor, feishu, serve, group, mei, clock, capsys, monkeypatch, language
):
    monkeypatch.setenv("LARKWATCH_LANG", language)
    feishu.scopes |= EVERYTHING
    bot = await serve(slash_commands=True)
    agent = await bot.attach()
    earlier = await mei.says("Before the test")
    assert texts(await agent.watch()) == ["Before the test"]
    await agent.watch()  # Finishes with that message, which would otherwise be offered again.
    await clock.advance(seconds=10)
    calls_before, ours_before = len(feishu.calls), doctor.left
    used_before = (await bot.call("status"))["quota"]["used"]

    report = await doctor.run(group)

    output = capsys.readouterr().out
    assert doctor.passed, output
    assert ("at most" if language == "en" else "最多") in output.splitlines()[0]
    assert len(feishu.calls) - calls_before == report["calls"]["made"] <= announced(output)
    counted = [one for one in feishu.calls[calls_before:] if not one.code and one.path.startswith(COUNTED)]
    assert (await bot.call("status"))["quota"]["used"] - used_before == len(counted) > 200
    assert {
        name: entry.get("holds") for name, entry in report["assumptions"].items() if name in ASSUMPTIONS
    } == (dict.fromkeys(ASSUMPTIONS, True))
    kinds = list(sample_cards(mei.open_id, clock.now(), language))
    for chat in (mei.chat, group):
        assert (
            re.findall(r"Sample \((\w+)\)", " ".join(json.dumps(one.card) for one in chat.messages))[::2]
            == kinds
        )
    assert (doctor.left, earlier.recalled, feishu.connections_accepted) == (ours_before, False, 1)
    assert not any(one.notified for one in mei.chat.messages + group.messages if one.sender is feishu.bot)

    for message in filter(feishu.delivery_of, doctor.written):
        assert await bot.decision_on(message) == ("handled", "self_test")
    await mei.says("After the test")
    assert texts(await agent.watch()) == ["After the test"]
    assert bot.rows("SELECT key FROM fact WHERE value LIKE ?", f"%{PRIVATE_WORDS}%") == []

    text = doctor.path.read_text(encoding="utf-8")
    private = [feishu.app_secret, feishu.app_id, feishu.url, mei.name, group.name, PRIVATE_WORDS, "My notes"]
    assert [word for word in private if word in text] == []
    assert re.findall(r"\b(?:ou|oc|om|omt|ev|cli)_(?!page)\w+|\blw-\w+", text) == []


async def test_no_button_of_a_sample_does_anything(doctor, feishu, serve, mei, clock):
    bot = await serve(clicks_per_minute=1000)
    doctor.begin()
    await doctor.next_step()
    samples = [one for one in mei.chat.messages if "Its buttons do nothing" in one.text]
    assert {one.title[:9] for one in samples if one.title} == {"[Sample] "}
    messages, pressed = len(mei.chat.messages), 0
    feishu.quirks.submit_drops_value = True
    for sample in samples:
        for position, (element, form) in enumerate(view.walk(view.elements_of(sample.card))):
            if element["tag"] == "button" and not element.get("disabled"):
                required = [one for one, _ in view.walk(view.children(form or {})) if one.get("required")]
                answers = {
                    one["name"]: one["options"][0]["value"] if "options" in one else "1" for one in required
                }
                result = await mei.uses(sample, position, answers=answers)
                assert (result.toast, result.opened) == (
                    "This button is part of a self-test, and does nothing.",
                    None,
                )
                pressed += 1
    assert pressed > 100
    assert [row["reason"] for row in bot.rows("SELECT DISTINCT reason FROM event")] == ["self_test"]
    assert len(mei.chat.messages) == messages
    await doctor.interrupt()


async def test_without_a_server_it_starts_no_work_and_loses_nothing(
    doctor, feishu, stopped_bot, home, mei, lin, few_samples, capsys
):
    doctor.begin()
    await doctor.clock.run(doctor.do(await doctor.next_step()))
    real = await lin.says("Let me in")
    report = await doctor.finish()
    assert doctor.passed
    assert len(feishu.calls) <= report["calls"]["made"] <= announced(capsys.readouterr().out)
    assert (lin.chat.from_bot, feishu.connections, read_state(home).locked) == ([], 0, False)
    assert report["switches"]["topic_mode_field"]["not_tested"] == "no_group"
    assert report["switches"]["written_reply_lag"]["not_tested"] == "scope"
    await stopped_bot.start()
    assert (await stopped_bot.decision_on(real))[0] == "refused"


async def test_what_was_missed_before_a_test_without_a_server_is_still_caught_up(
    doctor, feishu, stopped_bot, mei, clock, few_samples
):
    await stopped_bot.start()
    await mei.says("Before the gap")
    await clock.advance(minutes=1)
    await stopped_bot.stop()
    await clock.advance(minutes=1)
    missed = await mei.says("In the gap")
    await clock.advance(hours=8)
    await doctor.run(skip=True)
    assert not missed.acknowledged
    await stopped_bot.start()
    await clock.advance(minutes=1)
    assert (await stopped_bot.decision_on(missed))[1] not in (None, "self_test")


async def test_commands_and_other_people_are_served_meanwhile(doctor, serve, group, mei, lin, few_samples):
    bot = await serve()
    doctor.begin(group)
    step = await doctor.next_step()
    stray, command = await mei.says("done"), await mei.says("/status")
    others = await lin.says("Hello", chat=group, mention_bot=True)
    assert await bot.decision_on(stray) == ("handled", "self_test")
    assert "self_test" not in [(await bot.decision_on(one))[1] for one in (command, others)]
    await mei.clicks(step, "Skip")
    report = await doctor.finish(skip=True)
    assert (doctor.passed, report["assumptions"]["clicks_arrive"]["not_tested"]) == (True, "skipped")
    assert len(doctor.left) == 2, "the answers to those two are not the test's to recall"


async def test_a_message_that_is_pushed_after_the_test_reaches_no_agent(
    doctor, feishu, serve, mei, clock, few_samples
):
    bot = await serve()
    doctor.begin()
    step = await doctor.next_step()
    feishu.faults.delay_event(600)
    late = await mei.says("for the test", wait=False)
    await clock.advance(seconds=1)
    await mei.clicks(step, "Skip")
    await doctor.finish(skip=True)
    await bot.restart()
    await clock.advance(seconds=600)
    assert await bot.decision_on(late) == ("handled", "self_test")


async def test_nobody_answers(doctor, clock, few_samples, capsys):
    doctor.begin()
    assert not await clock.run(doctor.running)
    assert "card.action.trigger" in capsys.readouterr().out
    report = doctor.report
    assert (doctor.left, report["complete"]) == ([], False)
    assert report["switches"]["user_dsl"]["not_tested"] == "no_answer"
    assert report["switches"]["max_tables"] == {"value": 3}


@pytest.mark.parametrize("moment", ["sending", "asking", "recalling"])
async def test_ctrl_c(doctor, feishu, serve, mei, clock, few_samples, moment):
    bot = await serve()
    if moment == "recalling":
        feishu.faults.hang("recall")
    doctor.begin()
    if moment == "sending":
        await clock.run(feishu.until(lambda: len(doctor.left) > 3))
        feishu.faults.hang("send", after_applying=True)
        count = len(doctor.left)
        await clock.run(feishu.until(lambda: len(doctor.left) > count))
    else:
        await doctor.next_step()
    if moment == "recalling":
        await clock.advance(seconds=61)
    assert doctor.left
    await doctor.interrupt()
    assert (doctor.running.cancelled(), doctor.left, doctor.report["clean_up"]["left"]) == (True, [], 0)
    assert (await bot.decision_on(await mei.says("Back to work")))[0] == "accepted"


async def test_a_killed_doctor_gives_the_chat_back_within_a_minute(serve, mei, clock):
    bot = await serve()
    listen = {"places": [mei.chat.id], "since": clock.now().isoformat()}
    await bot.call("self_test_listen", run="lw-first1", **listen)
    with pytest.raises(Exception, match="Another self-test is running"):
        await bot.call("self_test_listen", run="lw-second", **listen)
    await clock.advance(seconds=59)
    assert await bot.decision_on(await mei.says("one")) == ("handled", "self_test")
    await clock.advance(seconds=1)
    assert (await bot.decision_on(await mei.says("two")))[0] == "accepted"


async def test_the_server_stops(doctor, serve, clock, few_samples, capsys):
    bot = await serve()
    doctor.begin()
    await doctor.next_step()
    await bot.stop()
    assert not await clock.run(doctor.running)
    assert "gave no answer" in capsys.readouterr().out
    assert (doctor.left, doctor.report["switches"]["user_dsl"]["not_tested"]) == ([], "stopped")


async def test_sends_whose_answers_are_lost_are_found_and_recalled(doctor, feishu, clock, few_samples):
    doctor.begin()
    await clock.run(feishu.until(lambda: len(doctor.left) > 3))
    feishu.faults.disconnect("send", times=3, after_applying=True)
    assert not await clock.run(doctor.running)
    assert (doctor.left, doctor.report["complete"]) == ([], False)


async def test_it_keeps_within_its_calls_when_every_send_fails(doctor, feishu, capsys):
    doctor.begin()
    await doctor.clock.run(feishu.until(lambda: doctor.left))
    feishu.faults.fail("send", code=2200, times=None, after_applying=True)
    assert not await doctor.clock.run(doctor.running)
    assert len(feishu.calls) <= announced(capsys.readouterr().out)
    assert doctor.report["clean_up"]["left"] >= len(doctor.left) > 0


async def test_what_feishu_refuses_is_reported_by_its_code(doctor, feishu, few_samples, capsys):
    feishu.banned_words.add("Click to test")
    feishu.faults.fail("buzz", code=230001, msg="Mei's secret")
    feishu.faults.fail("recall", code=230009)
    feishu.scopes.remove(scopes.CARDKIT)
    doctor.answers = "No"
    doctor.begin(as_json=True)
    report = await doctor.finish()
    assert report["cards"] == {"accepted": 2, "refused": {"probe": 230022}}
    assert report["assumptions"]["buzz"] == {"holds": False, "code": 230001}
    assert report["assumptions"]["picture_shows"] == {"holds": False}
    assert report["assumptions"]["streaming"]["not_tested"] == "scope"
    assert report["clean_up"]["left"] == len(doctor.left) == 1
    assert "secret" not in doctor.path.read_text()
    failed = {
        one["check"] for one in json.loads(capsys.readouterr().out)["checks"] if one["verdict"] == "failed"
    }
    assert {"full.cards", "full.buzz", "full.clean_up"} <= failed


@pytest.mark.parametrize("mistake", ["Ops", "oc_nowhere", "oc_outside", "oc_p2p_mei", "report"])
async def test_bad_options_send_nothing(doctor, feishu, clock, tmp_path, capsys, mistake):
    feishu.group("Outside", with_bot=False)
    if mistake == "report":
        doctor.path = tmp_path / "missing" / "report.json"
    doctor.begin(chat_id=None if mistake == "report" else mistake)
    assert not await clock.run(doctor.running)
    causes = {"report": "cannot be written", "Ops": "No group is known as 'Ops'"}
    assert causes.get(mistake, "not a group that the bot is in") in capsys.readouterr().out
    await idle()
    assert feishu.calls_to("send") == []


@pytest.mark.parametrize("option", ["--group", "--report"])
def test_its_options_need_it(option):
    result = CliRunner().invoke(commands, ["doctor", option, "oc_team"])
    assert (result.exit_code, "need --full" in result.output) == (2, True)
