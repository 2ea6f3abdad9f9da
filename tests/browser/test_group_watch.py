"""Group watch from end to end, on the demo's page."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.browser.parts import button, message_box, timeline
from tests.support.process import PATIENCE_SECONDS, Larkwatch

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def open_demo(larkwatch, tab, folder):
    demo = await larkwatch.spawn("demo", TMPDIR=str(folder))
    welcome = await asyncio.wait_for(demo.stdout.readuntil(b"Ctrl-C"), PATIENCE_SECONDS)
    await tab.goto(re.search(r"http://\S+", welcome.decode())[0])
    return demo


@pytest.mark.heavy
async def test_enrol_a_group_edit_its_settings_and_see_an_alert_answered(tab, scene, tmp_path):
    async def mention_with(command):
        await message_box(tab).click()
        await tab.keyboard.type(f"@la\n{command}\n")

    async def go_to(name):
        await tab.get_by_role("navigation").get_by_role("button", name=name).click()

    async with Larkwatch(tmp_path, scene.feishu) as larkwatch:
        demo = await open_demo(larkwatch, tab, tmp_path)
        chat = timeline(tab)
        await go_to("On call")
        await mention_with("/watch on")
        await button(chat, "Start watching").click()
        await expect(chat).to_contain_text("Group watch is on")
        await mention_with("/menu")

        await go_to("larkwatch Bot")
        await button(chat, "Watch settings").click()
        await chat.get_by_label("Standing instructions").fill("Check the latest deploy")
        await button(chat, "Rules").click()
        await chat.get_by_label("Active sessions").fill("0")
        await button(chat, "Save").click()
        await expect(chat).to_contain_text("Active sessions: give a whole number from 1 to 500.")
        await chat.get_by_label("Active sessions").fill("3")
        await button(chat, "Save").click()
        await expect(chat).to_contain_text("Up to 3 active sessions")
        await expect(chat).to_contain_text("Standing instructions: Check the latest deploy")

        await go_to("On call")
        await button(tab, "Post a sample alert").click()
        topic = tab.get_by_role("group", name="Topic").last
        await expect(topic).to_contain_text(re.compile("First look at “.*Checkout is failing"))

        demo.terminate()
        assert await asyncio.wait_for(demo.wait(), PATIENCE_SECONDS) == 0
        assert await demo.stderr.read() == b""


@pytest.mark.heavy
async def test_the_page_posts_as_a_monitor_with_nothing_set_up(tab, scene, tmp_path):
    async with Larkwatch(tmp_path, scene.feishu) as larkwatch:
        await open_demo(larkwatch, tab, tmp_path)
        await tab.get_by_role("navigation").get_by_role("button", name="On call").click()
        topic = tab.get_by_role("group", name="Topic")
        await button(tab, "Firing").click()
        await expect(topic).to_contain_text(re.compile("Firing: HighErrorRate.*First look at", re.DOTALL))
        await expect(topic).to_contain_text(re.compile(r"Agent: [^…]*firing\)”: my script"))
        await button(tab, "Repeat").click()
        await expect(topic).to_contain_text("Repeats: 1")
        await button(tab, "Another host").click()
        await expect(topic).to_contain_text("web-2")
        await button(tab, "Recovery").click()
        await expect(topic).to_contain_text("Recovered: HighErrorRate")
