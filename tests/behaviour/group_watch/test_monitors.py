"""Adding monitors, and what their URLs store and answer."""

import asyncio
import json
import logging
from urllib.parse import urlsplit

import pytest

from bot.process.logs import LineFormatter
from handlers.group_watch.monitors.report import MONITOR_REPORTED, Report
from storage.backends.sqlite import PRAGMAS
from tests.support.agent import ToolError
from tests.support.console import Console
from tests.support.monitors import Sender, alert, bodies, group_of


@pytest.fixture
async def sender(bot, topics):
    return await Sender.add(bot, topics)


def reports(bot):
    rows = bot.rows("SELECT payload FROM event WHERE type = ? ORDER BY id", MONITOR_REPORTED)
    return [Report.model_validate_json(row["payload"]) for row in rows]


def notices(mei):
    return [message.text for message in mei.chat.from_bot if "was refused" in message.text]


async def test_adding_one_puts_the_group_on_watch_and_says_what_to_paste(bot, topics, sender):
    url = sender.record["url"]
    assert url.startswith(f"{bot.url}/monitors/") and "loopback" in sender.record["note"]
    assert "cannot confine" in sender.record["watch"]
    *ours, feishu = sender.record["setup"].values()
    assert all(url in lines for lines in ours) and "/open-apis/bot/v2/hook/" in feishu
    (group,) = bot.rows("SELECT * FROM chat_group")
    assert group["id"] == topics.id and group["watched_since"]

    await bot.restart(public_url="https://bot.example.test/lark")
    (listed,) = (await bot.call("monitor_list"))["monitors"]
    assert listed["url"] == f"https://bot.example.test/lark{urlsplit(url).path}" and "note" not in listed


async def test_it_works_with_no_usable_expert(bot, topics, sender):
    bot.rows("UPDATE chat_group SET settings = ?, watched_since = NULL", '{"defaults": {"expert": "gone"}}')
    other = await Sender.add(bot, topics, "grafana")
    assert "no expert can look into them yet" in other.record["watch"]
    assert bot.rows("SELECT watched_since FROM chat_group")[0]["watched_since"]


async def test_a_name_stands_for_one_monitor_however_it_is_typed(bot, topics, group, sender):
    again = await bot.call("monitor_add", name=" Ｐrometheus ", chat_id="ops")
    assert again["url"] == sender.record["url"]
    with pytest.raises(ToolError, match="already posts to another group"):
        await Sender.add(bot, group)


@pytest.mark.parametrize("outsiders_see_chat", [True, False])
async def test_it_needs_a_group_that_the_bot_is_in(bot, feishu, mei, topics, outsiders_see_chat):
    feishu.quirks.outsiders_see_chat = outsiders_see_chat
    topics.members.remove(feishu.bot)
    for chat, name, cause in [
        (topics.id, "a", "bot is in"),
        (mei.chat.id, "a", "not a group"),
        ("oc_unknown", "a", "check its id"),
        ("Nowhere", "a", "starts with oc_"),
        (topics.id, " ", "a name of 1 to 60"),
    ]:
        with pytest.raises(ToolError, match=cause):
            await bot.call("monitor_add", name=name, chat_id=chat)
    assert not bot.rows("SELECT * FROM monitor") and not bot.rows("SELECT * FROM chat_group")


async def test_an_agent_cannot_add_one_or_see_the_urls(bot):
    for operation in ("monitor_add", "monitor_list", "monitor_remove"):
        response = await bot.request("POST", f"/api/{operation}", token=bot.home.agent_token(), json={})
        assert response.status == 403


async def test_every_post_is_stored_in_order_and_a_resend_is_a_repeat(bot, topics, sender):
    for body in (group_of(alert()), group_of(alert()), group_of(alert(firing=False))):
        await sender.post(body)
    await bot.kill()
    assert [(one.chat_id, one.is_firing) for one in reports(bot)] == [
        (topics.id, firing) for firing in (True, True, False)
    ]
    await bot.start()
    assert "last_posted_at" in (await bot.call("monitor_list"))["monitors"][0]


@pytest.mark.logs_errors
async def test_a_post_that_cannot_be_committed_gets_503(bot, sender, monkeypatch):
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)
    await bot.restart()
    with bot.database_locked():
        path = urlsplit(sender.record["url"]).path
        response = await bot.request("POST", path, json=group_of(alert()))
    assert (response.status, response.headers["Retry-After"], reports(bot)) == (503, "5", [])


async def test_an_unreadable_body_gets_its_cause_and_retries_raise_one_notice(bot, mei, sender):
    for _ in range(3):
        status, answer = await sender.request(json={"alerts": [{"status": "firing"}]})
        assert status == 400 and "alerts[0].labels" in answer["error"]
    await bot.clock.advance(minutes=11)
    status, answer = await sender.request(data='{"title": ')
    assert status == 400 and "not valid JSON" in answer["error"]
    (notice,) = notices(mei)
    assert "prometheus" in notice and "not valid JSON" in notice
    assert bot.rows("SELECT count FROM notice WHERE pool LIKE 'monitor %'")[0]["count"] == 2
    assert "HTTP 400" in (await bot.call("monitor_list"))["monitors"][0]["last_refusal"]
    assert reports(bot) == []


async def test_its_limits_are_its_own(bot, mei, sender, monkeypatch):
    await asyncio.gather(*(sender.post(group_of(alert(firing=False))) for _ in range(70)))
    large = group_of(*(alert(f"web-{n}", firing=False) for n in range(1000)))
    assert len(json.dumps(large)) > 256 * 2**10
    await sender.post(large)
    assert len(reports(bot)) == 71 and not notices(mei)

    monkeypatch.setattr("bot.web.monitors.MAX_REPORTS_PER_MINUTE", 2)
    await bot.clock.advance(minutes=1)
    two = [{"status": "resolved", "title": title} for title in "ab"]
    assert [(await sender.request(json=two))[0] for _ in range(2)] == [200, 429]
    monkeypatch.setattr("bot.web.monitors.MAX_BODY_BYTES", 10)
    assert (await sender.request(json=two))[0] == 413
    assert len(reports(bot)) == 73


async def test_a_removed_monitor_refuses_posts_and_frees_its_name(bot, mei, topics, sender):
    await bot.call("monitor_remove", name="Prometheus")
    for _ in range(2):
        assert (await sender.request(json=group_of(alert())))[0] == 410
        await bot.clock.advance(hours=13)
    (notice,) = notices(mei)
    assert "HTTP 410" in notice
    assert (await bot.request("POST", "/monitors/0123", json={})).status == 404
    assert (await bot.call("monitor_list"))["monitors"] == []
    with pytest.raises(ToolError, match="no monitor named"):
        await bot.call("monitor_remove", name="prometheus")
    assert (await Sender.add(bot, topics)).record["url"] != sender.record["url"]


async def test_the_secret_is_in_no_log_and_no_table(bot, sender, caplog):
    caplog.set_level(logging.INFO)
    secret = sender.record["url"].rsplit("/", 1)[1]
    await sender.post(group_of(alert()))
    await sender.request(data="what?")
    assert "HTTP 400" in caplog.text and secret not in caplog.text
    assert secret.encode() not in bot.stored_bytes()
    for url in (sender.record["url"], sender.record["custom_bot_url"]):
        line = LineFormatter(as_json=False).format(logging.makeLogRecord({"name": "bot", "msg": url}))
        assert line.endswith("/***")


async def test_the_owner_adds_and_removes_one_in_the_menu_and_members_see_only_its_name(
    bot, menu, mei, lin, topics
):
    card = await menu.edit(topics, "Monitors")
    assert "puts the group on watch" in card.text and "cannot confine" in card.text
    assert "1 to 60" in (await menu.press(card, "Add", {"A new monitor's name": "x" * 61})).toast
    await menu.press(card, "Add", {"A new monitor's name": " kuma "})
    (listed,) = (await bot.call("monitor_list"))["monitors"]
    assert listed["url"] in card.text and "loopback" in card.text
    summary = await menu.send("/menu", topics, by=lin)
    assert "Monitors: kuma" in summary.text and "Group watch: On" in summary.text
    assert not any("/monitors/" in message.text for message in topics.from_bot)

    await menu.press(card, "Remove")
    assert (await bot.call("monitor_list"))["monitors"] == [listed]
    await menu.press(card, "Remove for good")
    assert (await bot.call("monitor_list"))["monitors"] == [] and "kuma" not in card.text


async def test_the_console_adds_shows_and_removes_one(bot, topics):
    async with Console(bot) as console:
        await console.sign_in()
        await console.post("/groups/monitors", name="<b>kuma</b>", chat=topics.id)
        (listed,) = (await bot.call("monitor_list"))["monitors"]
        own_page = f"/groups/monitors/{listed['monitor_id']}"
        for path in ("/groups/monitors", own_page):
            page = await console.get(path, lang="zh")
            assert "&lt;b&gt;kuma" in page.html and "<b>" not in page.html
        assert listed["url"] in page.html and "本机回环地址" in page.html
        await console.post(f"{own_page}/remove")
        assert (await bot.call("monitor_list"))["monitors"] == []


@pytest.mark.parametrize("name", ["grafana", "nightingale", "uptime_kuma", "json"])
async def test_each_senders_test_firing_repeat_and_recovery(bot, topics, sender, name):
    posts = bodies(name)
    await sender.post(posts["test"])
    (confirmation,) = topics.from_bot
    assert "prometheus is connected" in confirmation.text and not bot.rows("SELECT * FROM alert")

    for body in (posts["firing"], posts.get("repeat", posts["firing"]), posts["recovery"]):
        await sender.post(body)
        await bot.clock.advance(seconds=30)
    _, card = topics.from_bot
    assert "Recovered: " in card.text and "Repeats: 1" in card.text
    assert len(bot.rows("SELECT * FROM alert")) == 1


async def test_alertmanagers_captured_posts_drive_one_card_across_a_kill(bot, topics, sender):
    posts = bodies("alertmanager")
    for name, words in {
        "firing": "Firing: DiskFull",
        "repeat": "Repeats: 1",
        "partial_recovery": "1 recovered",
        "full_recovery": "Recovered: DiskFull",
        "new_firing": "Reopened: 1",
        "one_silenced": "1 no longer reported",
        "recovery_beside_a_silence": "Stale: DiskFull",
    }.items():
        await sender.post(posts[name])
        if name == "partial_recovery":
            await bot.kill()
            await bot.start()
        await bot.clock.advance(seconds=30)
        (card,) = (message for message in topics.from_bot if not message.root_id)
        assert words in card.text, name
    assert len(bot.rows("SELECT * FROM alert")) == 1


async def test_its_text_stays_text(topics, sender):
    markup = '<at id=all></at> <at user_id="all"></at> [here](https://example.com/x)'
    await sender.post({"status": "firing", "title": "Disk", "summary": markup})
    await sender.post({"status": "test", "sender": markup})
    await sender.post({"heartbeat": None, "msg": markup})
    assert [(markup in message.text, message.mentioned) for message in topics.from_bot] == [(True, [])] * 3
