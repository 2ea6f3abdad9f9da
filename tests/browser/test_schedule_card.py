"""The `/schedules` card on the demo's page, which keeps what was typed by each field's name."""

import pytest
from playwright.async_api import expect

from sandbox.page import Page, Scene
from tests.browser.parts import button, message_box, timeline

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.heavy
async def test_one_card_makes_two_schedules_and_edits_each_alone(site, tab):
    chat = timeline(tab)
    text = chat.get_by_label("Text", exact=True)

    async def save(name):
        await button(chat, "Save").click()
        await expect(chat.locator(".card-header")).to_contain_text(name)
        await button(chat, "Back").click()

    async with Page(Scene(site.feishu)) as page:
        await tab.goto(page.url)
        await message_box(tab).click()
        await tab.keyboard.type("/schedules\n")
        for words, action in (("Stand-up", "message:"), ("Weekly report", "subtask:assistant")):
            await button(chat, "New").click()
            await expect(text).to_have_value("")
            await text.fill(words)
            await chat.get_by_label("When", exact=True).fill("monthly 1 03:00")
            await chat.get_by_label("Action").select_option(action)
            await save(words)

        for row, words in enumerate(("Weekly report", "Stand-up")):
            await button(chat, "Details").nth(row).click()
            await button(chat, "Edit").click()
            await expect(text).to_have_value(words)
            await text.fill(f"{words} today")
            await save(f"{words} today")
        await tab.goto("about:blank")

    stored = (await site.call("schedule_list"))["schedules"]
    assert [(one["name"], one["schedule_type"]) for one in stored] == [
        ("Weekly report today", "subtask"),
        ("Stand-up today", "message"),
    ]
