"""`/menu`: its pages, the pause, the people let in, and the assistant's settings."""

import pytest

from bot.doctor.check import CheckContext
from bot.doctor.settings import check_settings
from core.config.overrides import Override, Overrides
from core.config.settings import Settings
from tests.support.menu import shown


async def test_any_member_gets_the_summary_and_only_the_owner_the_settings(bot, menu, mei, lin, topics):
    assert "Group watch: Off" in (await menu.send("/menu", topics, by=lin)).text
    assert (lin.chat.from_bot, mei.chat.from_bot, bot.rows("SELECT * FROM chat_group")) == ([], [], [])
    await menu.enrol(topics)
    summary = await menu.send("/amux", topics)
    assert "Group watch: On" in summary.text
    assert summary.buttons == []
    assert "Watch settings" in mei.last_card.buttons
    assert "calls a month" in mei.last_card.text


async def test_a_guest_gets_only_what_is_theirs(stopped_bot, feishu, menu, lin):
    await stopped_bot.start(allow_users=[lin.open_id])
    card = await menu.send("/menu", by=lin)
    assert card.buttons == ["Schedules"]
    await menu.press(card, "Schedules", by=lin)
    assert "Schedules" in lin.last_card.title
    owners = await menu.send("/menu")
    assert "owner" in (await menu.press(card, "People", by=lin, seen=owners.card)).toast
    assert (await menu.send("/menu", by=feishu.person("Sam"))).buttons == ["Ask for access"]


async def test_the_pause_holds_every_watch_until_it_is_lifted(bot, menu, lin, topics):
    await menu.enrol(topics)
    card = await menu.open("Pause watches")
    assert "paused since" in card.text
    assert await bot.decision_on(await lin.says("one", chat=topics)) == ("handled", "alert_in_pause")
    await menu.press(card, "Resume watches")
    assert (await bot.decision_on(await lin.says("two", chat=topics)))[0] == "accepted"


async def test_groups_are_paged_and_lead_to_their_settings(bot, feishu, menu, mei, group):
    for number in range(7):
        await menu.enrol(feishu.group(f"Alerts {number}", members=[mei], topics=True))
    await menu.press(await menu.send("/collab on", group), "Let them")
    card = await menu.open("Groups")
    assert ("Alerts 5" in card.text, "Alerts 6" in card.text) == (True, False)
    await menu.press(card, "Next")
    page = card.card
    await menu.press(card, "Settings")
    assert "Alerts 6" in card.text and "Watch enabled" in card.text
    await menu.press(card, "Details", seen=page)
    assert "Alerts 6" in card.text and "Group watch: On" in card.text
    await menu.press(card, "Back")
    await menu.press(card, "Other groups")
    assert ("Team" in card.text, "Alerts" in card.text) == (True, False)


async def test_notices_are_listed(bot, feishu, clock, menu, topics):
    assert "Nothing has needed" in (await menu.open("Notices")).text
    await menu.enrol(topics)
    await feishu.remove_bot(topics)
    await clock.advance(seconds=1)
    assert "removed from Ops" in (await menu.open("Notices")).text


async def test_access_is_revoked_and_may_be_asked_for_again(bot, menu, mei, lin):
    await menu.press(await menu.send("hello", by=lin), "Ask for access", by=lin)
    await menu.press(mei.last_card, "Allow")
    await menu.send("waits for an agent", by=lin)
    card = await menu.open("People")
    assert "Lin" in card.text
    await menu.press(card, "Revoke")
    assert bot.rows("SELECT state FROM mail") == [{"state": "withdrawn"}] * 2
    assert await bot.decision_on(await lin.says("again")) == ("refused", "blocked")
    await menu.press(card, "Unblock")
    assert (await menu.send("once more", by=lin)).buttons == ["Ask for access"]


async def test_a_saved_setting_lasts_until_the_configured_one_changes(hosted, home, clock, menu, mei):
    bot = (await hosted.start()).bot
    card = await menu.open("Assistant settings")
    await menu.press(card, "Save", {"Default expert": "coder", "Conversations": "One for the whole group"})
    assert "Default expert: coder" in card.text
    assert "Expert: coder" in (await menu.send("/status")).text
    findings = [one async for one in check_settings(CheckContext(Settings(**bot.settings), home, clock))]
    assert "default_expert = coder" in findings[-1].to_text("en")
    await bot.restart()
    assert "Expert: coder" in (await menu.send("/status")).text

    await bot.restart(default_expert="watch")
    await clock.advance(seconds=1)
    assert "count again: default_expert." in mei.last_card.text
    await bot.restart(default_expert="assistant")
    card = await menu.open("Assistant settings")
    assert (shown(card, "Default expert"), shown(card, "Conversations")) == (
        "assistant",
        "One for the whole group",
    )


async def test_opening_to_everyone_needs_a_named_expert_and_a_look_at_its_reach(hosted, menu, lin):
    bot = (await hosted.start()).bot
    card = await menu.open("Assistant settings")
    await menu.press(card, "Save", {"Who may chat": "Everyone"})
    assert "choose the guests' expert" in card.text
    await menu.press(card, "Save", {"Guests' expert": "coder"})
    assert "A coding agent, confined" in card.text
    await menu.press(card, "Let them, and save", {"Guests' expert": "assistant"})
    assert "on your API key" in card.text
    assert await bot.decision_on(await lin.says("/status")) == ("refused", "stranger")
    await menu.press(card, "Let them, and save", {})
    assert "Expert: assistant" in (await menu.send("/status", by=lin)).text


async def test_a_conversation_keeps_its_expert_and_the_owner_is_told_how_to_switch(hosted, menu, mei):
    await hosted.start()
    await hosted.ask(mei, "hello")
    card = await menu.open("Assistant settings")
    assert "/new" in (await menu.press(card, "Save", {"Default expert": "coder"})).toast
    assert "Expert: assistant" in (await menu.send("/status")).text
    assert "with coder" in (await menu.send("/new")).text


async def test_a_stale_form_of_the_assistants_settings_is_refused(hosted, menu):
    await hosted.start()
    first, second = await menu.open("Assistant settings"), await menu.open("Assistant settings")
    await menu.press(first, "Save", {"Default expert": "coder"})
    await menu.press(second, "Save", {"Conversations": "One for the whole group"})
    assert "had changed" in second.text
    assert (shown(second, "Default expert"), shown(second, "Conversations")) == (
        "coder",
        "One for each topic",
    )


@pytest.mark.parametrize(
    ("configured", "stored", "holding"),
    [
        pytest.param({}, {"default_expert": ("gone", None)}, [], id="its expert was removed"),
        pytest.param(
            {"default_expert": "watch"},
            {"private_chats": ("everyone", "allowed"), "guest_expert": ("gone", None)},
            [],
            id="everyone does not fall through to the owner's agent",
        ),
        pytest.param(
            {"private_chats": "everyone", "guest_expert": "coder"},
            {"private_chats": ("allowed", "everyone"), "default_expert": ("gone", None)},
            ["private_chats"],
            id="a closing outlasts another lapse",
        ),
        pytest.param(
            {"default_expert": "watch", "allow_users": ["ou_lin"]},
            {"default_expert": ("coder", "watch"), "group_conversation": ("continuous", "topic")},
            ["group_conversation"],
            id="guests who were added since do not reach the new default",
        ),
    ],
)
def test_which_overrides_hold(configured, stored, holding):
    settings = Settings(experts={"coder": {"runtime": "claude"}}, **configured)
    overrides = Overrides(
        by_key={key: Override(value=value, over=over) for key, (value, over) in stored.items()}
    )
    assert list(overrides.still_valid(settings).by_key) == holding
