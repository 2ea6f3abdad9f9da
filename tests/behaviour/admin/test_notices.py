"""Notices, as the owner reads them in chat and in the console."""

import re

import pytest

from feishu.events import MESSAGE_RECEIVED
from tests.support import formats
from tests.support.console import Console
from tests.support.idle import idle
from tests.support.model import answer, fail
from tests.support.schedules import Conversation, notices, schedule

NOT_IN_THE_CHAT = 230002
MARKUP = '<img src=x onerror="alert(1)"> **not bold** {{ 7 * 7 }}'


@pytest.fixture
async def console(stopped_bot):
    async with Console(stopped_bot) as console:
        yield console


async def page(console, lang="en"):
    await console.sign_in()
    return await console.get("/notices", lang=lang)


async def test_a_guests_failure_is_listed_once_and_both_are_told(hosted, model, clock, mei, lin):
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")).bot
    await Conversation(hosted, lin).call("feishu_schedule_create", cron="*/5 * * * *", label="Check CI")
    model.will(fail(400), fail(400))
    await clock.advance(minutes=11)
    listed = await bot.call("notice_list")
    assert [(one["title"][:17], one["count"]) for one in listed["notices"]] == [("Schedule 1 failed", 2)]
    assert listed["unread"] == 1
    for person in (mei, lin):
        (card,) = notices(person, "Schedule 1 failed")
        assert re.search(r"2 times, most recently .* \(UTC\+8\)", card.text)


async def test_notices_of_format_1_are_listed_once_with_names(hosted, console, home, store, clock, tmp_path):
    now = int(clock.now().timestamp() * 1e6)
    (dump := tmp_path / "changed.sql").write_text(
        formats.EVERY[0].read_text(encoding="utf-8")
        + "DELETE FROM notice;"
        + "".join(
            "INSERT INTO notice (pool, title, detail, count, first_at, last_at) VALUES"
            f""" ('{pool}', '{{"en": "Old trouble", "zh": "旧"}}', 'dl_12ab → oc_on_call', 1, {now}, {now});"""
            for pool in ("schedule 1 failed", "schedule 1 failed for ou_lin")
        ),
        encoding="utf-8",
    )
    await formats.install(dump, home, store)
    bot = (await hosted.start()).bot
    listed = await bot.call("notice_list")
    assert [one["title"] for one in listed["notices"]].count("Old trouble") == 1
    shown = await page(console)
    assert f"our message → {listed['names']['oc_on_call']}" in shown.text
    assert "/activity/story?key=dl_12ab" in shown.html


async def test_a_report_is_formatted_and_folded_and_loads_nothing(hosted, console, model, clock, mei):
    bot = (await hosted.start()).bot
    report = (
        "# Nightly\n**3** failed <script>alert(1)</script> [run](javascript:alert(1)) [in](/sign-out)"
        " ![chart](https://example.com/c.png)\n\n| job | n |\n|:-:|--:|\n| a | 1 |\n\n" + "More words. " * 300
    )
    model.will(answer(report))
    await schedule(bot, "in 1m", deliver_to=["notices"])
    await clock.advance(minutes=2)
    html = (await page(console)).html.partition("<article")[2].partition("</article")[0]
    assert all(part in html for part in ("<h3>Nightly</h3>", "<strong>3</strong>", "<td>a</td>", "<details"))
    assert re.findall('href="([^"]*)"', html) == ["https://example.com/c.png"]
    assert not re.search("<script|<img|style=", html)
    card = mei.last_card
    assert card.card["body"]["elements"][0]["tag"] == "markdown" and "only the start" in card.text


async def test_a_persons_words_stay_text_and_repeats_fold(bot, console, clock, mei):
    await schedule(bot, "every 5m", MARKUP, schedule_type="message", deliver_to=["notices"])
    await clock.advance(minutes=16)
    shown = await page(console)
    assert shown.html.count("<article") == 1 and "Earlier: 2 more" in shown.text
    assert MARKUP in shown.text and "<img src=x" not in shown.html
    assert mei.last_card.card["body"]["elements"][0]["tag"] == "div"
    await console.post("/notices/3/mark", is_read="True", more_ids="2 1")
    assert await bot.call("notice_count") == {"unread": 0}


async def test_an_undelivered_message_is_named_by_its_chat_and_words(bot, console, feishu, clock, mei, group):
    await mei.says("hello", chat=group, mention_bot=True)
    await clock.advance(seconds=5)
    await schedule(bot, "in 1m", "Stand-up", schedule_type="message", deliver_to=[group.id])
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    await clock.advance(minutes=2)
    (card,) = notices(mei, "not delivered")
    assert (
        f"To: {group.name}" in card.text and "“Stand-up”" in card.text and "larkwatch retry dl_" in card.text
    )
    english, chinese = await page(console), await page(console, "zh")
    assert f"发往：{group.name}" in chinese.text and "（UTC+8）" in chinese.text
    for shown in (chinese, await console.get("/activity/undelivered", lang="zh")):
        assert "机器人不在该会话里，请把它加入群（错误码 230002）。" in shown.text
    assert not re.search(r"\b(dl|oc)_", english.text) and "/activity/story?key=dl_" in english.html


@pytest.mark.logs_errors
async def test_an_event_is_named_by_its_kind_and_chat(bot, console, feishu, mei):
    await mei.says("hello")
    await feishu.push(MESSAGE_RECEIVED, {"message": {"chat_id": mei.chat.id}})
    await idle()
    assert "会话「Mei」里的一条消息" in (await page(console, "zh")).text
    (card,) = notices(mei, "set aside")
    assert "A message in the chat “Mei”" in card.text
