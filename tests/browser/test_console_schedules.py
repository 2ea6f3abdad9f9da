"""A schedule's life in the console."""

import pytest
from playwright.async_api import expect

from tests.support.model import hold

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.heavy
async def test_create_edit_run_and_pause_a_schedule_and_read_its_transcript(site, console):
    def press(name):
        return console.get_by_role("button", name=name, exact=True).click()

    await console.goto(f"{site.url}/schedules")
    await console.get_by_role("link", name="New schedule").click()
    await console.get_by_label("Text", exact=True).fill("Check CI")
    await console.get_by_label("When", exact=True).fill("whenever")
    await press("Save")
    await expect(console.get_by_label("When", exact=True)).to_have_attribute("aria-invalid", "true")
    await console.get_by_label("When", exact=True).fill("daily 9:00")
    await expect(console.locator("#preview small")).to_have_count(3)
    await press("Save")

    await console.get_by_role("link", name="Edit").click()
    await expect(console.get_by_label("Text", exact=True)).to_have_value("Check CI")
    await console.get_by_label("Name", exact=True).fill("Morning CI")
    await site.call("schedule_update", schedule_id="1", spec="daily 10:00")
    await press("Save")
    await expect(console.get_by_role("alert")).to_contain_text("was changed while")
    await press("Save")
    await expect(console.locator("h1")).to_have_text("Morning CI")

    answer = hold("Looking.", then=" CI is green.")
    site.model.will(answer)
    await press("Run now")
    await console.locator("#run-1").get_by_role("link", name="Task").click()
    await expect(console.locator(".turn header")).to_contain_text("Manual Running")
    await expect(console.locator(".is-text")).to_have_text("Looking.")
    await console.get_by_role("link", name="Story").focus()
    answer.release()
    await expect(console.locator(".is-text")).to_have_text("Looking. CI is green.")
    await expect(console.get_by_role("button", name="Cancel task")).to_have_count(0)
    await expect(console.get_by_role("link", name="Story")).to_be_focused()

    await console.goto(f"{site.url}/schedules")
    row = console.locator("#schedule-1")
    await expect(row).to_contain_text("Success")
    await row.get_by_text("Active").click(button="right")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        await console.keyboard.press(key)
    await expect(row).to_contain_text("Paused")
    await row.get_by_label("Actions for Morning CI").click()
    await press("Delete")
    await console.get_by_role("dialog").get_by_role("button", name="Delete").click()
    await expect(console.get_by_text("No schedules")).to_be_visible()
