"""The page in Chromium: first with the whole demo behind it, then with the test as the bot."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.browser.parts import PNG, button, message_box, timeline
from tests.support.process import PATIENCE_SECONDS, Larkwatch
from tests.unit.sandbox.builders import card, form, markdown, options, panel, plain

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.heavy
async def test_from_a_message_to_every_card_and_a_fired_reminder(tab, scene, tmp_path):
    async with Larkwatch(tmp_path, scene.feishu) as larkwatch:
        demo = await larkwatch.spawn("demo", TMPDIR=str(tmp_path))
        welcome = await asyncio.wait_for(demo.stdout.readuntil(b"Ctrl-C"), PATIENCE_SECONDS)
        await tab.goto(re.search(r"http://\S+", welcome.decode())[0])
        chat = timeline(tab)
        await expect(tab.get_by_text("A scripted agent is answering")).to_be_visible()
        # First, so that its ten seconds pass during the rest.
        await button(tab, "Remind me in 10 seconds").click()
        await expect(chat).to_contain_text("I will remind you in 10 seconds.")

        await message_box(tab).fill("Please delete the old logs")
        await message_box(tab).press("Enter")
        await button(chat, "Delete").click()
        await expect(tab.locator(".toast")).to_have_text("Confirmed.")
        await expect(chat).to_contain_text("Deleted, had they existed.")
        await expect(button(chat, "Delete")).to_have_count(0)

        await button(tab, "Show me a form").click()
        await button(chat, "Submit").click()
        await expect(chat.get_by_label("User name")).to_be_focused()
        await expect(chat).to_contain_text("This is required")
        await chat.get_by_label("User name").fill("mei")
        await chat.get_by_label("Stage").select_option(label="live")
        await chat.get_by_label("Password").fill("hunter2")
        await button(chat, "Submit").click()
        await expect(chat).to_contain_text("Got the form for mei. The password has 7 characters")
        await expect(chat).to_contain_text("Stage: live")

        await button(tab, "Deploy the shop").click()
        await button(chat, "Stop").click()
        await expect(chat).to_contain_text(re.compile(r"Stopped · \d/5"))

        await tab.get_by_role("radio", name="Stranger").check()
        await button(tab, "Deploy the shop").click()
        await button(chat, "Ask for access").click()
        await tab.get_by_role("radio", name="Owner").check()
        await button(chat, "Allow").click()
        await expect(chat).to_contain_text("Access allowed")

        await expect(chat).to_contain_text(re.compile(r"Stopped, with \d of 5 steps done"))
        await expect(chat).to_contain_text("Time is up")
        await tab.get_by_role("radio", name="中文").check()
        await expect(chat).to_contain_text(re.compile(r"已停止 · \d/5"))

        async with tab.expect_popup() as opened:
            await tab.get_by_role("link", name="打开控制台").click()
        console = await opened.value
        await expect(console.locator("h1")).to_have_text("总览")
        await console.close()

        demo.terminate()
        await expect(tab.get_by_role("alert")).to_contain_text("连不上演示服务")
        assert await asyncio.wait_for(demo.wait(), PATIENCE_SECONDS) == 0
        assert await demo.stderr.read() == b""


async def test_form_sends_every_kind_of_field_once_the_required_are_filled(page, bot):
    # One field's label is another's name, and one option's text another's value.
    swapped = [{"text": plain("2"), "value": "1"}, {"text": plain("1"), "value": "2"}]
    await bot.send(
        card(
            form(
                {"tag": "input", "name": "first", "label": plain("notes"), "default_value": "kept"},
                {"tag": "input", "name": "notes", "label": plain("Story"), "input_type": "multiline_text"},
                {"tag": "select_static", "name": "one", "placeholder": plain("One"), "options": swapped},
                markdown("**Zones**"),
                {"tag": "multi_select_static", "name": "zones", "options": options("East", "West")},
                {"tag": "date_picker", "name": "day", "placeholder": plain("Day")},
                {"tag": "picker_time", "name": "hour", "placeholder": plain("Hour"), "initial_time": "09:30"},
                {"tag": "picker_datetime", "name": "moment", "placeholder": plain("Moment")},
                {"tag": "checker", "name": "sure", "text": plain("Sure")},
                confirm={"title": plain("Really?"), "text": plain("It cannot be undone.")},
            )
        )
    )
    chat, bot.answer = timeline(page), {"toast": {"type": "success", "content": "Got it"}}
    await button(chat, "Send").click()
    await expect(button(chat, "Zones")).to_be_focused()
    await page.keyboard.press("Enter")
    await chat.get_by_label("West").check()
    await chat.get_by_label("Story").fill("one\ntwo")
    await chat.get_by_label("One", exact=True).select_option(label="2")
    await chat.get_by_label("Day").fill("2027-03-09")
    await chat.get_by_label("Moment").fill("2027-03-09T14:30")
    await chat.get_by_label("Sure").check()
    for answer in ("Cancel", "Confirm"):
        await button(chat, "Send").click()
        await button(page.get_by_role("dialog", name="Really?"), answer).click()

    await expect(page.locator(".toast")).to_have_text("Got it")
    assert [action["form_value"] for action in bot.actions] == [
        {
            "first": "kept",
            "notes": "one\ntwo",
            "one": "1",
            "zones": ["west"],
            "day": "2027-03-09 +0800",
            "hour": "09:30 +0800",
            "moment": "2027-03-09 14:30 +0800",
            "sure": True,
        }
    ]


async def test_updates_and_streaming_leave_the_readers_work_alone(page, bot):
    parts = [
        markdown("Thinking", element_id="answer"),
        panel(markdown("Details")),
        form({"tag": "input", "name": "why", "label": plain("Why")}),
    ]
    first, second = (
        {"type": "card_json", "data": json.dumps(card(*elements, streaming_mode=True))}
        for elements in (parts, [{"tag": "hr"}, markdown("New on top"), *parts])
    )
    card_id = (await bot.call("POST", "cardkit/v1/cards", **first))["card_id"]
    await bot.send({"type": "card", "data": {"card_id": card_id}})
    chat, path = timeline(page), f"cardkit/v1/cards/{card_id}"
    await button(chat, "More").click()
    await chat.get_by_label("Why").fill("beuse")
    for _ in "use":
        await page.keyboard.press("ArrowLeft")

    await bot.call("PUT", path, card=second, sequence=1)
    await bot.call("PUT", f"{path}/elements/answer/content", content="Thinking **hard**", sequence=2)
    await expect(chat).to_contain_text("New on top")
    await expect(chat.locator("strong")).to_have_text("hard")
    await page.keyboard.type("ca")
    await expect(chat.get_by_label("Why")).to_have_value("because")
    await expect(chat.get_by_text("Details")).to_be_visible()


async def test_old_card_lone_field_click_error_and_languages(page, bot):
    title = plain("Hello", i18n_content={"zh_cn": "你好"})
    choice = {"tag": "select_static", "placeholder": plain("Size"), "options": options("Big")}
    await bot.send(card(choice) | {"header": {"title": title}})
    old_buttons = [{"tag": "button", "text": plain("Same"), "value": {"n": n}} for n in (1, 2)]
    await bot.send({"elements": [{"tag": "action", "actions": old_buttons}]})

    bot.answer = {"card": "not a card"}
    await button(page, "Same").last.click()
    await expect(page.locator(".toast")).to_contain_text("Code: 200672")
    await page.get_by_role("radio", name="中文").check()
    await expect(page.get_by_role("heading", name="你好")).to_be_visible()
    bot.answer = {"toast": {"type": "info", "content": "Noted", "i18n": {"zh_cn": "收到"}}}
    await page.get_by_label("Size").select_option(label="Big")
    await expect(page.locator(".toast")).to_have_text("收到")
    assert (bot.actions[0]["value"], bot.actions[1]["option"]) == ({"n": 2}, "big")


async def test_outside_text_stays_text(page, bot, scene):
    markup = "<img src=x onerror=alert(1)><script>alert(2)</script>"
    await scene.owner.says(f"{markup}<b>typed</b>")
    links = "<a href='javascript:alert(3)'>bad</a> [good](https://example.com/)"
    await bot.send(card(markdown(f"{markup} {links}")) | {"header": {"title": plain(markup)}})
    row = [{"tag": "a", "text": "worse", "href": "data:text/html,x"}]
    await bot.send({"en_us": {"title": markup, "content": [row]}}, "post")

    chat = timeline(page)
    await expect(chat).to_contain_text("worse")
    assert (await chat.inner_text()).count(markup) == 4
    await expect(chat).to_contain_text("<b>typed</b>")
    await expect(chat.locator(".content :is(img, script)")).to_have_count(0)
    await expect(chat.locator("a")).to_have_text(["good"])


async def test_writing_quoting_attaching_and_recalling(page, bot, scene):
    chat, box, sent = timeline(page), message_box(page), scene.owner.chat.messages
    await box.fill("ni")
    await box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await expect(box).to_have_value("ni")
    await box.fill("你好")
    await box.press("Enter")
    await button(chat, "Reply").click()
    files = [
        {"name": "dot.png", "mimeType": "image/png", "buffer": PNG},
        {"name": "笔记.txt", "mimeType": "text/plain", "buffer": b"notes"},
    ]
    await page.locator("input[type=file]").set_input_files(files)
    await expect(button(page, "Remove 笔记.txt")).to_be_visible()
    await box.fill("Look")
    await box.press("Enter")

    await expect(chat.get_by_role("link", name="笔记.txt")).to_be_visible()
    await expect(chat.locator(".picture")).to_have_js_property("naturalWidth", 1)
    await expect(chat).to_contain_text("Reply to Mei: 你好")
    assert [message.text for message in sent] == ["你好", "Look\n[image]", "[file 笔记.txt]"]
    assert (sent[1].parent_id, sent[2].data) == (sent[0].id, b"notes")

    await bot.call("POST", f"im/v1/messages/{sent[1].id}/reactions", reaction_type={"emoji_type": "THUMBSUP"})
    await expect(chat.get_by_role("img", name="THUMBSUP")).to_be_visible()
    await button(chat, "Recall").first.click()
    await expect(chat).to_contain_text("Reply to Mei: This message was recalled")
    await expect(chat).not_to_contain_text("你好")


async def test_colleague_mentions_the_bot_under_an_alert_on_a_phone(page, scene):
    await page.set_viewport_size({"width": 360, "height": 640})
    await button(page, "Back to chats").click()
    await page.get_by_role("radio", name="Colleague").check()
    await page.get_by_role("button", name="On call").click()
    await button(page, "Post a sample alert").click()
    await button(page, "Reply in topic").click()
    await page.keyboard.type("@la\nwhy?\n")

    await expect(page.get_by_role("group", name="Topic")).to_contain_text("@larkwatch why?")
    alert, question = scene.group.messages
    assert (alert.sender, question.sender) == (scene.monitor, scene.colleague)
    assert (question.root_id, question.mentioned) == (alert.id, [scene.feishu.bot_open_id])
    assert await timeline(page).evaluate("log => log.scrollWidth") <= 360
