"""The editor of one group's settings."""

import json

import pytest

from sandbox import scopes
from tests.support.menu import offered, shown

ACTIVE, SLEEP, INSTRUCTIONS = "Active sessions", "Sleep after", "Standing instructions"


def saved(bot, group):
    (row,) = bot.rows("SELECT settings FROM chat_group WHERE id = ?", group.id)
    return json.loads(row["settings"])


@pytest.mark.parametrize(
    "quirks",
    [{}, {"submit_drops_value": True, "blank_fields": "null", "checker_as_string": True}],
    ids=["usual", "other shapes"],
)
async def test_every_field_survives_paging_a_restart_and_reopening(hosted, feishu, menu, mei, topics, quirks):
    for name, value in quirks.items():
        setattr(feishu.quirks, name, value)
    bot, other = (await hosted.start()).bot, feishu.group("Other", members=[mei], topics=True)
    await menu.enrol(topics)
    await menu.enrol(other)
    pages = {
        "Watch": {"Watch enabled": False, "Take up": ["Apps"], INSTRUCTIONS: "Check <b>deploys</b>\nfirst"},
        "Rules": {
            "Responders": ["Lin"],
            "Review": True,
            ACTIVE: "5",
            SLEEP: "60",
            "Merge an": True,
            "Merge window": "120",
        },
        "Agent": {
            "Settings to use": "Custom, as below",
            "Model": "large",
            "Reasoning effort": "high",
            "Activity": "Hidden",
        },
        "Chat": {"Expert": "coder", "Activity": "Expanded"},
    }
    card = await menu.edit(topics)
    for answers, then in zip(pages.values(), ["Rules", "Agent", "Chat", "Watch"], strict=True):
        await menu.press(card, then, answers)
    assert saved(bot, topics)["watch"] is None
    await bot.restart()
    assert (await menu.press(card, "Save", {})).toast == "Saved."
    assert "Watch expert: assistant (scripted · large · high)" in card.text
    assert (saved(bot, topics)["watch"]["responders"], saved(bot, other)["watch"]) == (["ou_lin"], None)

    await menu.press(card, "Watch settings")
    for page, answers in pages.items():
        await menu.press(card, page, {})
        assert {caption: shown(card, caption) for caption in answers} == answers


async def test_what_is_wrong_is_named_and_the_rest_is_kept(hosted, menu, topics):
    bot = (await hosted.start()).bot
    await menu.enrol(topics)
    before, card = saved(bot, topics), await menu.edit(topics, "Chat settings")
    await menu.press(
        card, "Watch", {"Conversation": "One for the whole group", "Expert": "coder", "Runtime": "scripted"}
    )
    await menu.press(card, "Agent", {"Take up": None, INSTRUCTIONS: "Keep me"})
    await menu.press(card, "Rules", {"Activity": "Hidden"})
    await menu.press(card, "Save", {ACTIVE: "501", SLEEP: "soon", "Merge window": "６０"})
    assert [line.partition(":")[0] for line in card.text.splitlines() if line.startswith("•")] == [
        "• Chat › Conversation",
        "• Chat › Model",
        "• Agent › Settings to use",
        "• Watch › Take up new topics from",
        "• Rules › Active sessions",
        "• Rules › Sleep after (s)",
    ]
    assert saved(bot, topics) == before

    await menu.press(card, "Watch", {"Conversation": "One for each topic", "Model": "small"})
    await menu.press(card, "Agent", {"Take up": ["People"]})
    await menu.press(card, "Rules", {"Settings to use": "Custom, as below"})
    assert shown(card, SLEEP) == "soon"
    await menu.press(card, "Save", {ACTIVE: "1,5", SLEEP: "604,800"})
    assert ("• Rules › Active sessions" in card.text, saved(bot, topics)) == (True, before)
    await menu.press(card, "Save", {ACTIVE: "500", SLEEP: "604,800"})
    watch = saved(bot, topics)["watch"]
    assert (watch["instructions"], watch["dedup_window_seconds"], watch["sleep_after_seconds"]) == (
        "Keep me",
        60,
        604_800,
    )


async def test_an_edit_that_clashes_with_another_is_refused_once_and_kept(bot, menu, topics):
    first, second = await menu.edit(topics), await menu.edit(topics)
    seen = first.card
    await menu.press(first, "Save", {INSTRUCTIONS: "first", "Watch enabled": False})
    assert "already closed" in (await menu.press(first, "Save", {INSTRUCTIONS: "again"}, seen=seen)).toast
    unwarned = second.card
    for _ in range(2):
        await menu.press(second, "Save", {INSTRUCTIONS: "second"}, seen=unwarned)
    assert "Standing instructions: this was also changed elsewhere" in second.text
    assert (shown(second, INSTRUCTIONS), saved(bot, topics)["watch"]["instructions"]) == ("second", "first")
    await menu.press(second, "Save", {})
    watch = saved(bot, topics)["watch"]
    assert (watch["instructions"], watch["enabled"]) == ("second", False)


async def test_watch_on_while_the_editor_is_open_loses_nothing_on_either_side(hosted, menu, topics):
    bot = (await hosted.start()).bot
    card = await menu.edit(topics)
    await menu.press(card, "Rules", {INSTRUCTIONS: "Check deploys"})
    await menu.enrol(topics)
    await menu.press(card, "Watch", {ACTIVE: "7"})
    assert (await menu.press(card, "Save", {})).toast == "Saved."
    settings = saved(bot, topics)
    assert (settings["watch"]["instructions"], settings["watch"]["session_limit"]) == ("Check deploys", 7)
    assert settings["conversation"] == "topic"


async def test_long_instructions_are_never_cut_and_untouched_defaults_still_follow(stopped_bot, menu, topics):
    long = "\n".join(f"第 {number} 条：先看最近一次发布。" for number in range(200))
    bot = await stopped_bot.start(group_watch={"instructions": long})
    card = await menu.edit(topics)
    await menu.press(card, "Save", {})
    assert saved(bot, topics)["watch"] is None
    await menu.press(card, "Watch settings")
    await menu.press(card, "Save", {"Part 4": shown(card, "Part 4") + "\n完"})
    assert saved(bot, topics)["watch"]["instructions"] == long + "\n完"


async def test_a_form_is_not_sent_again_unless_an_older_update_could_replace_it(
    bot, feishu, clock, menu, topics
):
    card = await menu.edit(topics)
    await menu.press(card, "Rules", {})
    assert card.patches == 0
    feishu.faults.fail("patch", status=503, times=None)
    await menu.press(card, "Cancel", {})
    await menu.press(card, "Watch settings")
    feishu.faults.clear()
    await clock.advance(minutes=1)
    assert "Save" in card.buttons


async def test_refresh_lists_an_endpoints_models_and_a_name_can_be_typed_when_it_fails(
    hosted, model, menu, topics
):
    bot = (await hosted.start()).bot
    card = await menu.edit(topics, "Chat settings")
    model.models = ["new", "large"]
    await menu.press(card, "Refresh", {"Activity": "Hidden"})
    assert (offered(card, "Model"), shown(card, "Activity")) == (["Expert's own", "large", "new"], "Hidden")
    model.models = None
    await menu.press(card, "Refresh", {"Model": "new"})
    assert "answered 404" in card.text
    assert shown(card, "Model") == "new"
    await menu.press(card, "Save", {"Other model": " secret-preview "})
    assert saved(bot, topics)["defaults"]["model"] == "secret-preview"


async def test_refresh_answers_at_once_while_a_coding_agent_starts(hosted, menu, mei, topics):
    await hosted.start()
    card = await menu.edit(topics, "Chat settings")
    await mei.submits(card, {"Expert": "coder"}, button="Refresh")
    assert "Asking tester" in card.text
    await hosted.until(lambda: "Save" in card.buttons)
    assert (offered(card, "Model")[1:], offered(card, "Reasoning effort")[1:]) == (
        ["small", "large"],
        ["low", "high"],
    )
    assert shown(card, "Expert") == "coder"


async def test_a_list_that_nobody_waits_for_any_more_leaves_the_form_alone(bot, feishu, clock, menu, topics):
    card = await menu.edit(topics)
    await menu.press(card, "Rules", {})
    feishu.faults.hang("members")
    await menu.press(card, "Refresh", {ACTIVE: "7"})
    await menu.press(card, "Do not wait")
    patches = card.patches
    feishu.faults.clear()
    await clock.advance(minutes=1)
    assert (card.patches, shown(card, ACTIVE)) == (patches, "7")


async def test_a_restart_does_not_leave_an_editor_waiting(bot, feishu, clock, menu, topics):
    card = await menu.edit(topics)
    await menu.press(card, "Rules", {})
    feishu.faults.hang("members")
    await menu.press(card, "Refresh", {})
    await bot.stop()
    feishu.faults.clear()
    await bot.start()
    await clock.advance(seconds=1)
    assert offered(card, "Responders") == ["Lin"]


async def test_responders_are_found_in_a_large_group_and_kept_when_it_cannot_be_listed(
    bot, feishu, menu, mei
):
    crowd = feishu.group("All", members=[mei, *(feishu.person(f"P{n}") for n in range(120))], topics=True)
    card = await menu.edit(crowd)
    await menu.press(card, "Rules", {})
    await menu.press(card, "Find", {"Responders": ["P3"], "Find a member": "p119"})
    assert offered(card, "Responders") == ["P3", "P119"]
    feishu.scopes -= {scopes.MEMBERS}
    await menu.press(card, "Refresh", {"Responders": ["P3", "P119"]})
    assert scopes.MEMBERS in card.text
    await menu.press(card, "Save", {})
    assert saved(bot, crowd)["watch"]["responders"] == ["ou_p3", "ou_p119"]


async def test_an_editor_of_format_1_undoes_no_later_change_unasked(bot, menu, topics):
    old = await menu.edit(topics)
    (row,) = bot.rows("SELECT id, typed FROM editor")
    typed = {
        key: value for key, value in json.loads(row["typed"]).items() if key not in ("opened", "warned_at")
    }
    bot.rows("UPDATE editor SET typed = ? WHERE id = ?", json.dumps(typed), row["id"])
    await menu.press(await menu.edit(topics), "Save", {"Watch enabled": False})
    await menu.press(old, "Save", {INSTRUCTIONS: "second"})
    assert "also changed elsewhere" in old.text
    assert saved(bot, topics)["watch"]["enabled"] is False
    await menu.press(old, "Save", {"Watch enabled": False})
    watch = saved(bot, topics)["watch"]
    assert (watch["instructions"], watch["enabled"]) == ("second", False)


async def test_another_expert_takes_over_a_continuous_group(hosted, menu, mei, group):
    await hosted.start(group_conversation="continuous")
    await hosted.ask(mei, "hello", chat=group, mention_bot=True)
    card = await menu.edit(group)
    await menu.press(card, "Chat", {})
    await menu.press(card, "Save", {"Expert": "coder"})
    assert "● coder" in await hosted.command(mei, "/expert", chat=group, mention_bot=True)
