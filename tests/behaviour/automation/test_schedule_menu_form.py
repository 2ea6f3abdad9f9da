"""The form of `/schedules`: making and editing a schedule, and what a refusal keeps."""

import re
from pathlib import Path

import pytest

from sandbox.cards.forms import Exact
from tests.support.model import answer
from tests.support.schedule_menu import Menu, schedule, stored


@pytest.fixture(autouse=True)
def fast_fingers(feishu):
    feishu.quirks.rate_limits = False


@pytest.mark.parametrize("blank_fields", ["absent", "null"])
async def test_two_fields_and_no_agent_make_a_message_once(bot, feishu, clock, mei, blank_fields):
    feishu.quirks.blank_fields, feishu.quirks.submit_drops_value = blank_fields, blank_fields == "null"
    menu = await Menu.opened_by(mei)
    await menu.press("New")
    form = menu.message.card
    await menu.save(text="喝水", rule="每天 ８：０５")
    assert "Next runs (Asia/Shanghai):\nMon 4 Jan 08:05" in menu.text
    assert (await menu.save(text="喝水", rule="每天 9:00", seen=form)).toast_type == "info"
    assert len(await stored(bot)) == 1

    mei.unread()
    await clock.advance(minutes=5)
    assert mei.unread() == ["喝水"]


async def test_a_refusal_keeps_what_was_typed_and_says_why_in_both_languages(bot, mei):
    menu = await Menu.opened_by(mei)
    typed = {"name": "CI", "action": "A task for the attached agent", "overlap_policy": "Run alongside it"}
    assert (await menu.create("Check CI\nand report", "every 30", **typed)).toast_type == "error"
    assert "'30' has no unit" in menu.text
    assert "缺少时间单位" in menu.chinese
    assert menu.field("rule")["default_value"] == "every 30"

    await menu.save(rule="every 30m", zone="UTC+9")
    assert "Asia/Tokyo" in menu.chinese
    await menu.save(zone="Asia/Tokyo", name="x" * 201)
    assert "名称：太长了" in menu.chinese
    await menu.save(name="CI", text=" ")
    assert "内容：不能为空" in menu.chinese
    await menu.save(text="Check CI\nand report", rule="at 2020-01-01 9:00")
    assert await stored(bot) == []

    await menu.save(rule="every 30m")
    (made,) = await stored(bot)
    assert (made["name"], made["timezone"], made["overlap_policy"]) == ("CI", "Asia/Tokyo", "allow")
    assert made["task"]["task"] == "Check CI\nand report"


async def test_a_full_conversation_is_told_so(bot, monkeypatch, mei, group):
    monkeypatch.setattr("handlers.automation.schedules.manager.MAX_SCHEDULES_PER_CONVERSATION", 1)
    menu = await Menu.opened_by(mei, chat=group)
    await menu.create("one")
    await menu.press("Back")
    await menu.create("two")
    assert "已达上限" in menu.chinese
    assert len(await stored(bot)) == 1


async def test_an_edit_changes_only_what_was_changed(hosted, monkeypatch, mei, group, tmp_path):
    bot = (await hosted.start()).bot
    (tmp_path / "shop").mkdir()
    task = {"agent": "coder", "workspace": str(tmp_path / "shop"), "permission_policy": "policy-allow"}
    settings = {"task": task, "deliver_to": ["notices", group.id], "silent_ok": True, "wake_policy": "skip"}
    await schedule(bot, "CI", "every 7m", schedule_type="subtask", **settings)
    (before,), menu = await stored(bot), await Menu.opened_by(mei)
    await hosted.clock.advance(minutes=1)
    await menu.press("Details", "Edit")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "is_dir", lambda _: pytest.fail("a click may not look at the disk"))
        await menu.save(text="Check the nightly build")
    assert await stored(bot) == [before | {"task": before["task"] | {"task": "Check the nightly build"}}]
    assert "Permissions: policy-allow" in menu.text


async def test_a_name_follows_its_text_and_a_one_shot_follows_its_zone(bot, mei):
    menu = await Menu.opened_by(mei)
    await menu.create("Tea", "tomorrow 3pm")
    await menu.press("Edit")
    assert menu.field("rule")["default_value"] == "2027-01-05 15:00"
    await menu.save(text="Coffee", zone="Europe/London")
    (edited,) = await stored(bot)
    assert (edited["name"], edited["next_run_at"]) == ("Coffee", "2027-01-05T15:00:00+00:00")


async def test_a_reminders_label_can_be_edited(agent, mei):
    await agent.call("feishu_schedule_create", label="stand-up", cron="0 9 * * *")
    menu = await Menu.opened_by(mei)
    await menu.press("Details", "Edit")
    await menu.save(text="retro")
    assert [one["label"] for one in (await agent.call("feishu_schedule_list"))["schedules"]] == ["retro"]


async def test_each_form_on_one_card_starts_from_its_own_schedule(bot, mei):
    menu = await Menu.opened_by(mei)
    await menu.create("Stand-up")
    await menu.press("Back")
    await menu.create(
        "Weekly report", name="Weekly", zone="Asia/Tokyo", action="A task for the attached agent"
    )
    before = await stored(bot)
    for name in ("Stand-up", "Weekly"):
        await menu.press("Back")
        await menu.press_beside(name, "Details")
        await menu.press("Edit")
        assert (await menu.save()).toast == "Saved."
    assert await stored(bot) == before


async def test_a_stale_editor_is_refused_once_and_then_saves_only_its_own_edits(bot, mei):
    made, menu = await schedule(bot, "tea"), await Menu.opened_by(mei)
    await menu.press("Details", "Edit")
    stale = menu.message.card
    await bot.call("schedule_update", schedule_id=made, prompt="Theirs", spec="daily 10:00")
    for _ in range(2):
        assert (await menu.save(text="Mine", rule="daily 09:00", seen=stale)).toast_type == "error"
    assert "It is now “Every day at 10:00: Theirs”" in menu.text
    assert (await stored(bot))[0]["prompt"] == "Theirs"

    informed = menu.message.card
    await menu.save()
    assert (await menu.save(seen=informed)).toast == "This form has already been saved."
    assert [(one["prompt"], one["spec"]) for one in await stored(bot)] == [("Mine", "daily 10:00")]


async def test_what_was_typed_for_a_schedule_that_is_deleted_can_be_saved_as_a_new_one(bot, mei):
    made, menu = await schedule(bot, "tea"), await Menu.opened_by(mei)
    await menu.press("Details", "Edit")
    await bot.call("schedule_delete", schedule_id=made)
    await menu.save(text="Mine")
    assert "was deleted while this form was open" in menu.text and await stored(bot) == []
    await menu.save()
    assert [(one["name"], one["prompt"]) for one in await stored(bot)] == [("tea", "Mine")]


@pytest.mark.parametrize("text", ["长" * 1001, "🙂" * 501], ids=["characters", "emoji"])
async def test_a_text_that_no_input_holds_is_kept_unless_it_is_replaced(bot, mei, text):
    await schedule(bot, "long", prompt=text)
    menu = await Menu.opened_by(mei)
    await menu.press("Details", "Edit")
    assert "replaces all of it" in menu.text
    await menu.save(rule="daily 10:00")
    assert [(one["spec"], one["prompt"]) for one in await stored(bot)] == [("daily 10:00", text)]
    await menu.press("Edit")
    await menu.save(text="short")
    assert (await stored(bot))[0]["prompt"] == "short"


async def test_only_the_owner_in_private_chooses_an_expert(hosted, mei, lin, group):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    offered = []
    for person, where in ((mei, {}), (mei, {"chat": group}), (lin, {})):
        menu = await Menu.opened_by(person, **where)
        await menu.press("New")
        offered.append(menu.options("action"))
    bound = ["Posts fixed text", "A fresh task for assistant", "Prompts this conversation's agent"]
    assert {"A fresh task for coder", "Prompts its own session of coder", *bound} <= set(offered[0])
    assert offered[1:] == [bound, bound]


async def test_an_expert_that_was_taken_away_while_the_form_was_open_is_refused(hosted, lin):
    await hosted.start(allow_users=[lin.open_id], guest_expert="coder")
    menu = await Menu.opened_by(lin)
    await menu.press("New")
    await hosted.bot.restart(guest_expert="assistant")
    await menu.save(text="Check CI", rule="daily 9:00", action="A fresh task for coder")
    assert "no longer offered" in menu.text
    assert await stored(hosted.bot) == []


async def test_a_chosen_expert_keeps_a_session_of_its_own(hosted, model, mei):
    await hosted.start("coder")
    await hosted.command(mei, "/new")
    model.will(answer("Two are open."), answer("Still two."))
    menu = await Menu.opened_by(mei)
    await menu.create("Count the bugs", "every 1m", action="Prompts its own session of assistant")
    assert "Expert: assistant" in menu.text
    await hosted.clock.advance(minutes=2)
    assert "Still two." in mei.chat.from_bot[-1].text
    assert "Two are open." in model.requests[-1].text


@pytest.mark.parametrize("action", ["A fresh task for assistant", "Prompts this conversation's agent"])
async def test_what_is_made_in_a_groups_main_chat_reports_there(hosted, model, mei, group, action):
    await hosted.start()
    model.will(answer("All green."))
    await (await Menu.opened_by(mei, chat=group)).create("Check CI", "in 1m", action=action)
    await hosted.clock.advance(minutes=1)
    assert "All green." in group.from_bot[-1].text
    assert group.from_bot[-1].thread_id is None


def as_version_0_1_drew(node):
    """Its fields had no number, it had none for an interval's start, and its first action was `unchanged`."""
    if isinstance(node, list):
        return [
            as_version_0_1_drew(one) for one in node if "anchor_at" not in str(one)[:200] or "elements" in one
        ]
    if isinstance(node, dict):
        return {key: as_version_0_1_drew(one) for key, one in node.items() if key not in ("form", "editor")}
    if node == "message:":
        return "unchanged:"
    return re.sub(r"^([a-z_]+)_\d+$", r"\1", node) if isinstance(node, str) else node


async def test_a_form_that_was_opened_before_the_upgrade_saves_only_its_edits(bot, mei):
    await schedule(bot, "Tea", "every 2h", anchor_at="2027-01-04T08:30:00+08:00")
    (before,) = await stored(bot)
    menu = await Menu.opened_by(mei)
    await menu.press("Details", "Edit")
    seen = as_version_0_1_drew(menu.message.card)
    assert "anchor_at" not in str(seen)
    saved = await mei.submits(menu.message, {Exact("text"): "Coffee"}, seen=seen)
    assert saved.toast == "Saved.", menu.text
    (after,) = await stored(bot)
    assert {key for key in before if before[key] != after[key]} - {"version", "updated_at"} == {"prompt"}
