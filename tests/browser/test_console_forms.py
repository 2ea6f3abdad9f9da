"""What is typed in the console outlasts interruptions, a double click acts once, and a page follows its subject."""

import pytest
from playwright.async_api import expect

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.heavy]


@pytest.fixture
def press(console):
    return lambda name: console.get_by_role("button", name=name, exact=True).click()


async def made(site):
    await site.call(
        "schedule_create", spec="daily 09:00", schedule_type="message", prompt="Tea", name="Break"
    )


async def stored(site):
    return (await site.call("schedule_get", schedule_id="1", include_runs=True))["schedule"]


async def look_again(tab):
    """As on coming back from another tab."""
    await tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


async def test_typed_text_outlasts_a_change_of_language_until_it_is_saved_or_cancelled(site, console, press):
    text = console.locator("#field-text")
    await console.goto(f"{site.url}/schedules/new")
    await text.fill("周报\nsecond line")
    await console.get_by_label("Action").select_option("message")
    await console.get_by_label("Notifications").check()
    await press("Save")
    await expect(console.get_by_role("alert").first).to_contain_text("When: It is blank")
    await console.get_by_role("link", name="中文").click()
    await expect(console.get_by_text("已恢复你之前填写的内容")).to_be_visible()
    await expect(console.get_by_label("专家").first).to_be_hidden()
    await console.locator("#field-rule").fill("每天 9:00")
    await console.get_by_role("link", name="English").click()
    await expect(console.locator("#preview small")).to_have_count(3)
    await press("Save")
    await expect(console.get_by_text("Saved.")).to_be_visible()
    saved = await stored(site)
    assert (saved["prompt"], saved["deliver_to"]) == ("周报\nsecond line", ["origin", "notices"])

    for _ in ("after saving", "after cancelling"):
        await console.goto(f"{site.url}/schedules/new")
        await expect(text).to_have_value("")
        await text.fill("Never mind")
        await console.get_by_role("link", name="Cancel").click()


@pytest.mark.parametrize("link_opens", ["in the form", "in this tab", "in another tab"])
async def test_typed_text_outlasts_a_sign_in_that_has_ended(site, browser, console, press, link_opens):
    await made(site)
    edit = f"{site.url}/schedules/1/edit"
    await console.goto(edit)
    await console.locator("#field-text").fill("Coffee")
    await site.call("console_sign_out_all")
    if link_opens == "in another tab":
        await site.sign_in(other := await browser.new_page())
        await other.close()
        await press("Save")
        await console.get_by_role("link", name="Open that page again").click()
    else:
        await press("Save")
        await expect(console.get_by_text("nothing was changed")).to_be_visible()
    if link_opens == "in the form":
        link = (await site.call("console_link"))["url"]
        await console.get_by_label("Sign-in link").fill(link)
        await console.evaluate("addEventListener('click', (click) => click.preventDefault(), { once: true })")
        await console.get_by_role("link", name="中文").click()
        kept = await console.evaluate("JSON.stringify(sessionStorage)")
        assert "Coffee" in kept and link.partition("#")[2] not in kept
        await console.get_by_role("link", name="中文").click()
        await console.get_by_role("link", name="English").click()
        await console.get_by_label("Sign-in link").fill(link)
        await press("Sign in")
    if link_opens == "in this tab":
        await site.sign_in(console)
        await console.goto(edit)
    await expect(console.locator("#field-text")).to_have_value("Coffee")
    await press("Save")
    await expect(console.get_by_text("Saved.")).to_be_visible()
    assert (await stored(site))["prompt"] == "Coffee"


async def test_a_page_follows_a_change_and_a_deletion_made_elsewhere(site, console):
    await made(site)
    await console.goto(f"{site.url}/schedules/1")
    await site.call("schedule_update", schedule_id="1", name="Lunch", spec="daily 12:00")
    await expect(console.locator(".heading")).to_contain_text("Lunch Every day at 12:00 · Asia/Shanghai")
    await expect(console).to_have_title("Lunch · larkwatch")
    await site.call("schedule_delete", schedule_id="1")
    await expect(console.get_by_role("alert")).to_contain_text("There is no schedule 1")
    await expect(console.get_by_text("Active")).to_have_count(0)
    await expect(console.get_by_role("button", name="Run now")).to_have_count(0)


async def test_a_form_whose_schedule_is_deleted_keeps_its_text_for_a_new_one(site, console, press):
    await made(site)
    await console.goto(f"{site.url}/schedules/1/edit")
    await console.locator("#field-text").fill("Coffee")
    await site.call("schedule_delete", schedule_id="1")
    await look_again(console)
    await expect(console.get_by_text("This has been deleted")).to_be_visible()
    await press("Save")
    await expect(console.locator("h1")).to_have_text("New schedule")
    await console.reload()
    await press("Save")
    await expect(console.locator(".prompt")).to_have_text("Coffee")


async def test_a_double_click_whose_halves_fall_on_two_pages_acts_once(site, console):
    async def double_click(first, then):
        await console.get_by_role("button", name=first).click()
        await expect(console.get_by_role("status")).to_be_visible()
        await console.get_by_role("button", name=then).hover()
        await console.mouse.down(click_count=2)
        await console.mouse.up(click_count=2)
        await console.goto(f"{site.url}/schedules/1")

    await made(site)
    await console.goto(f"{site.url}/schedules/1")
    await double_click("Run now", "Run now")
    await double_click("Pause", "Resume")
    saved = await stored(site)
    assert (saved["enabled"], len(saved["runs"])) == (False, 1)


async def test_every_section_is_in_sight_on_a_phone(console):
    await console.set_viewport_size({"width": 390, "height": 800})
    links = console.get_by_role("navigation", name="Sections").get_by_role("link")
    edges = await links.evaluate_all("links => links.map(link => link.getBoundingClientRect().right)")
    assert edges and max(edges) <= 390
