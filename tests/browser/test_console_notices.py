"""Notices and undelivered messages in the console."""

import pytest
from playwright.async_api import expect

from core.errors import Refusal
from tests.support.model import answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

NOT_IN_THE_CHAT = 230002
REPORT = (
    "# Nightly\n**3** jobs failed <b>here</b> ![chart](https://example.com/c.png)\n\n"
    "| job | failures |\n|:--|--:|\n| build | 2 |\n| lint | 1 |\n\n- one\n- two\n\n```\nmake test\n```\n\nThe end."
)


async def run_once(site, **schedule):
    made = await site.call("schedule_create", spec="daily 9:00", **schedule)
    await site.call("schedule_trigger", schedule_id=made["schedule_id"])


@pytest.mark.heavy
async def test_unfold_a_report_and_dismiss_and_retry_what_did_not_arrive(site, console):
    feishu, owner = site.feishu, site.feishu.owner
    site.model.will(answer(REPORT))
    await run_once(site, prompt="Check CI", name="Nightly", deliver_to=["notices"])
    await feishu.until(lambda: any("jobs failed" in message.text for message in owner.chat.from_bot))
    await console.goto(f"{site.url}/notices")
    await expect(console.locator("summary")).to_contain_text(
        "Nightly 3 jobs failed <b>here</b> chart job failures"
    )
    await expect(console.get_by_role("cell", name="build")).to_be_hidden()
    await console.get_by_text("Show all").click()
    await expect(console.get_by_role("cell", name="build")).to_be_visible()

    group = feishu.group("Team", members=[owner])
    for text in ("one", "two", "three"):
        feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
        with pytest.raises(Refusal):
            await site.call("feishu_im_send", receive_id=group.id, text=text)
    await console.goto(f"{site.url}/activity/undelivered")
    second = console.get_by_role("row").filter(has=console.get_by_role("link", name="two", exact=True))
    await second.get_by_role("button", name="Dismiss").click()
    await expect(console.get_by_text("2 messages here are for one conversation")).to_be_visible()
    await console.get_by_role("button", name="Send all again").click()
    await feishu.until(lambda: len(group.from_bot) == 2)
    assert group.unread() == ["one", "three"]
    await console.get_by_role("link", name="Show dismissed").click()
    await expect(second).to_contain_text("Dismissed")
