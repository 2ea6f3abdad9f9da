"""Confirm and form cards: who may answer, what the agent hears, and how they end."""

import json
import logging

import pytest

from tests.support.agent import ToolError, actions

PASSWORD = "correct-horse-battery"
LOGIN = [{"name": "user", "label": "User"}, {"name": "password", "label": "Password", "hidden": True}]
EVERY_TYPE = [
    {"name": "title", "label": "Title", "required": True},
    {"name": "notes", "label": "Notes", "type": "multiline"},
    {"name": "replicas", "label": "Replicas", "type": "number", "default": 2},
    {
        "name": "env",
        "label": "Env",
        "type": "select",
        "options": [{"label": "Live", "value": 1}],
        "default": 1,
    },
    {"name": "zones", "label": "Zones", "type": "multi_select", "options": ["east", "west"]},
    {"name": "notify", "label": "Notify", "type": "checkbox"},
    {"name": "day", "label": "Day", "type": "date"},
    {"name": "hour", "label": "Hour", "type": "time"},
    {"name": "deadline", "label": "Deadline", "type": "datetime"},
]


async def confirm(agent, person, **arguments):
    await agent.call("feishu_im_send_confirm", receive_id=person.open_id, title="Delete?", **arguments)
    return person.last_card


async def form(agent, person, fields):
    await agent.call("feishu_im_send_form", receive_id=person.open_id, title="Details", fields=fields)
    return person.last_card


async def test_a_confirm_reaches_a_waiting_watch_at_once(agent, feishu, clock, mei):
    sent = await agent.call(
        "feishu_im_send_confirm",
        receive_id=mei.open_id,
        title="Delete 2 branches?",
        body="- old\n- older",
        confirm_label="Delete",
        context={"plan": "kept-on-our-side"},
    )
    card = mei.last_card
    assert (sent["message_id"], sent["timed_out"]) == (card.id, False)
    assert sent["expires_at"] == "2027-01-04T09:00:00+08:00"
    assert (card.buttons, card.card["header"]["template"]) == (["Delete", "Cancel"], "red")

    watch = await agent.begin_watch()
    await mei.clicks(card, "Delete")
    assert watch.result()["messages"] == []
    assert watch.result()["card_callbacks"] == [
        {
            "message_id": card.id,
            "open_id": mei.open_id,
            "role": "owner",
            "action": "confirm",
            "value": {"plan": "kept-on-our-side"},
            "form_value": {},
            "timestamp": int(clock.now().timestamp() * 1000),
            "chat_id": mei.chat.id,
        }
    ]
    assert (card.buttons, "older" in card.text, "Confirmed by" in card.text) == ([], True, True)
    assert "kept-on-our-side" not in str([call.body for call in feishu.calls])


@pytest.mark.parametrize("update_during_click", ["refused", "reverted"])
async def test_a_bystander_is_refused_and_the_first_entitled_answer_wins(
    agent, feishu, mei, lin, group, update_during_click
):
    feishu.quirks.update_during_click = update_during_click
    group.members.append(bo := feishu.person("Bo"))
    await agent.call(
        "feishu_im_send_confirm", receive_id=group.id, title="Ship?", responders=[lin.open_id, bo.open_id]
    )
    card, as_sent = group.last_card, group.last_card.card
    assert (await mei.clicks(card, "Confirm")).toast_type == "error"
    assert card.buttons == ["Confirm", "Cancel"]

    assert (await lin.clicks(card, "Cancel")).toast == "Cancelled."
    assert (await bo.clicks(card, "Confirm", seen=as_sent)).toast == "This was already answered."
    (callback,) = (await agent.watch())["card_callbacks"]
    assert (callback["action"], callback["open_id"]) == ("cancel", lin.open_id)
    assert ("Lin" in card.text, "Bo" in card.text, card.buttons) == (True, False, [])


async def test_by_default_the_owner_and_whoever_is_answered_may_click(agent, feishu, mei, lin, group):
    group.members.append(bo := feishu.person("Bo"))
    question = await lin.says("may I deploy?", chat=group)
    for person, toast in ((bo, "error"), (lin, "success"), (mei, "success")):
        await agent.call("feishu_im_send_confirm", reply_to=question.id, title="Deploy?")
        assert (await person.clicks(group.last_card, "Confirm")).toast_type == toast

    await agent.call("feishu_im_send_confirm", receive_id=bo.email, title="And you?")
    assert (await bo.clicks(bo.last_card, "Confirm")).toast_type == "success"


@pytest.mark.parametrize(
    "quirks",
    [
        {},
        {"blank_fields": "null", "checker_as_string": True, "submit_drops_value": True},
        {"blank_fields": "empty", "initial_option_is": "text", "click_frame": "card"},
    ],
    ids=["as documented", "nulls and strings", "empty strings"],
)
async def test_a_form_of_every_type_filled_in_and_left_blank(agent, feishu, mei, quirks):
    for name, value in quirks.items():
        setattr(feishu.quirks, name, value)
    full = await form(agent, mei, json.dumps(EVERY_TYPE))
    typed = {"Title": "v2", "Notes": "a\nb", "Replicas": "3", "Zones": ["west"], "Notify": True}
    await mei.submits(full, typed | {"Day": "2027-02-01", "Hour": "09:30", "Deadline": "2027-02-01 18:00"})
    await mei.submits(await form(agent, mei, EVERY_TYPE), {"Title": "v3"})

    result = await agent.watch()
    filled, blank = (callback["form_value"] for callback in result["card_callbacks"])
    assert actions(result) == ["form_submit"] * 2
    assert list(filled) == list(blank) == [field["name"] for field in EVERY_TYPE]
    assert list(filled.values()) == [
        *("v2", "a\nb", 3, 1, ["west"], True),
        *("2027-02-01", "09:30", "2027-02-01T18:00:00+08:00"),
    ]
    assert list(blank.values()) == ["v3", None, 2, 1, [], False, None, None, None]
    assert ("Env: Live" in full.text, full.buttons) == (True, [])


async def test_a_bad_answer_leaves_the_form_open(agent, mei):
    card = await form(agent, mei, [{"name": "n", "label": "Replicas", "type": "number"}])
    assert "“Replicas” must be a number" in (await mei.submits(card, {"Replicas": "many"})).toast
    await mei.clicks(card, "Cancel")
    assert actions(await agent.watch()) == ["cancel"]


@pytest.mark.sqlite_only
async def test_a_password_reaches_the_agent_and_nothing_else(bot, agent, feishu, caplog, mei):
    for package in ("bot", "handlers", "sessions", "storage", "feishu", "tortoise", "aiosqlite"):
        caplog.set_level(logging.DEBUG, package)
    fields = [*LOGIN, *({"name": str(n), "label": f"Note {n}"} for n in range(8))]
    card = await form(agent, mei, fields)
    as_sent = card.card
    # Long enough to spill over a database page, which SQLite treats differently when it frees it.
    answers = {"User": "mei", "Password": PASSWORD} | {f"Note {n}": "x" * 1000 for n in range(8)}
    await mei.submits(card, answers)
    await mei.submits(card, answers, seen=as_sent)
    await bot.restart()
    (sealed,) = (row["sealed"].encode() for row in bot.rows("SELECT sealed FROM event WHERE sealed NOTNULL"))
    pieces = [sealed[start : start + 40] for start in range(0, len(sealed) - 40, 400)]
    assert PASSWORD.encode() not in bot.stored_bytes()
    assert any(piece in bot.stored_bytes() for piece in pieces)

    result = await agent.watch()
    assert result["card_callbacks"][0]["form_value"]["password"] == PASSWORD
    await agent.watch(cursor=result["cursor"])
    stored = bot.stored_bytes()
    assert not any(piece in stored for piece in (PASSWORD.encode(), *pieces))
    assert PASSWORD not in caplog.text + str(card.versions) + str([call.body for call in feishu.calls])
    assert "Password: ••••••" in card.text


async def test_answers_sealed_with_a_lost_key_are_reported_as_unreadable(bot, agent, mei):
    await mei.submits(await form(agent, mei, LOGIN), {"Password": PASSWORD})
    await bot.stop()
    (bot.home.path / "key").unlink()
    await bot.start()
    (callback,) = (await agent.watch())["card_callbacks"]
    assert (callback["form_value"], "ask again" in callback["error"]) == ({}, True)


async def test_a_card_expires_on_time_with_no_watch_running(agent, clock, mei):
    card = await confirm(agent, mei, timeout_seconds=600, context={"plan": 1})
    as_sent = card.card
    await clock.advance(seconds=599)
    assert card.buttons
    await clock.advance(seconds=1)
    assert (card.buttons, "Expired" in card.text) == ([], True)

    assert (await mei.clicks(card, "Confirm", seen=as_sent)).toast == "This card has expired."
    (callback,) = (await agent.watch())["card_callbacks"]
    assert (callback["action"], callback["message_id"], callback["value"]) == (
        "expired",
        card.id,
        {"plan": 1},
    )


async def test_cards_outlive_a_kill_and_expire_during_it(bot, agent, clock, mei):
    brief, lasting = await confirm(agent, mei, timeout_seconds=10), await confirm(agent, mei)
    await bot.kill()
    await clock.advance(minutes=1)
    await bot.start()
    assert "Expired" in brief.text
    assert (await mei.clicks(lasting, "Confirm")).toast == "Confirmed."
    await clock.jump(hours=2)
    assert actions(await agent.watch()) == ["expired", "confirm"]


async def test_a_card_can_be_answered_before_we_hear_that_it_was_sent(agent, feishu, clock, mei):
    feishu.faults.hang("send", after_applying=True)
    card = await confirm(agent, mei)
    assert (await mei.clicks(card, "Confirm")).toast == "Confirmed."
    (callback,) = (await agent.watch())["card_callbacks"]
    assert (callback["action"], callback["message_id"]) == ("confirm", card.id)
    feishu.faults.clear()
    await clock.advance(seconds=10)
    assert (mei.chat.from_bot, card.buttons) == ([card], [])


async def test_a_card_that_feishu_refused_never_expires_at_the_agent(agent, feishu, clock, mei):
    feishu.banned_words.add("Delete")
    with pytest.raises(ToolError, match="content policy"):
        await confirm(agent, mei, timeout_seconds=10)
    assert (await agent.watch(timeout=0.5))["timed_out"]


async def test_a_blocking_call_gets_its_answer_and_no_watch_does(bot, agent, mei):
    watch = await (await bot.attach("other")).begin_watch(timeout=0.1)
    asking = await agent.begin(
        "feishu_im_send_form", receive_id=mei.open_id, title="Log in", fields=LOGIN, blocking=True
    )
    await mei.submits(mei.last_card, {"Password": PASSWORD})
    assert asking.result()["form_value"] == {"user": None, "password": PASSWORD}
    assert (await bot.clock.run(watch))["timed_out"]
    await agent.send(receive_id=mei.open_id, text="Logged in.")
    await bot.restart()
    assert (await agent.watch())["timed_out"]
    assert bot.rows("SELECT id FROM event WHERE sealed NOTNULL") == []


async def test_a_blocking_call_ends_when_its_card_expires(agent, mei):
    result = await agent.call(
        "feishu_im_send_confirm", receive_id=mei.open_id, title="Go?", blocking=True, timeout_seconds=10
    )
    assert (result["action"], result["timed_out"]) == ("timeout", True)
    assert (await agent.watch())["timed_out"]


@pytest.mark.parametrize("lost_by", ["cancel", "cancel on a session", "kill", "impatience"])
async def test_the_answer_to_a_lost_blocking_call_comes_in_a_watch(bot, clock, mei, lost_by):
    agent = await bot.attach("some-client", mode="legacy" if "session" in lost_by else "auto")
    asking = await agent.begin("feishu_im_send_confirm", receive_id=mei.open_id, title="Go?", blocking=True)
    if lost_by == "kill":
        await bot.kill()
        await bot.start()
    elif lost_by == "impatience":
        assert "still open" in (await clock.run(asking, within=60))["note"]
    else:
        await agent.cancel(asking)
    await mei.clicks(mei.last_card, "Confirm")
    assert actions(await (await bot.attach()).watch()) == ["confirm"]


async def test_a_repeated_blocking_call_gets_the_answer_that_came_meanwhile(bot, mei):
    agent = await bot.attach(headers={"Idempotency-Key": "1"})
    arguments = {"receive_id": mei.open_id, "title": "Log in", "fields": LOGIN, "blocking": True}
    await agent.cancel(await agent.begin("feishu_im_send_form", **arguments))
    await mei.submits(mei.last_card, {"Password": PASSWORD})
    assert (await agent.call("feishu_im_send_form", **arguments))["form_value"]["password"] == PASSWORD
    assert (len(mei.chat.from_bot), (await agent.watch())["timed_out"]) == (1, True)

    too_late = await agent.call("feishu_im_send_form", **arguments)
    assert (too_late["form_value"], "no longer kept" in too_late["note"]) == ({}, True)


async def test_a_bad_question_names_its_argument_and_sends_nothing(agent, mei):
    for tool, arguments, named in (
        ("confirm", {"title": " "}, "`title`"),
        ("confirm", {"timeout_seconds": 9}, "`timeout_seconds`"),
        ("confirm", {"timeout_seconds": 86401}, "`timeout_seconds`"),
        ("confirm", {"template": "plaid"}, "`template`"),
        ("confirm", {"responders": ["Lin"]}, "`responders"),
        ("confirm", {"context": "{broken"}, "`context`"),
        ("confirm", {"body": "字" * 20_000}, "KB|bytes"),
        ("form", {}, "`fields` is required"),
        ("form", {"fields": [{"name": "a"}]}, r"`fields\[0\].label` is required"),
        ("form", {"fields": [{"name": "a", "label": "A", "type": "select"}]}, "needs options"),
    ):
        with pytest.raises(ToolError, match=named):
            await agent.call(
                f"feishu_im_send_{tool}", **{"receive_id": mei.open_id, "title": "T"} | arguments
            )
    assert mei.unread() == []


async def test_a_card_quotes_its_question_only_if_something_stands_between_them(agent, clock, mei):
    async def quoted_by_a_card_for(question):
        await clock.advance(seconds=1)
        await agent.call("feishu_im_send_confirm", title="Go?", reply_to=question.id)
        return mei.last_card.replied_to

    first, second = await mei.says("one"), await mei.says("two")
    assert await quoted_by_a_card_for(second) is None
    assert await quoted_by_a_card_for(second) is second
    await clock.advance(seconds=1)
    await mei.says("three")
    assert await quoted_by_a_card_for(first) is first


async def test_an_answered_card_keeps_the_label_that_was_chosen(agent, mei):
    labels = {"confirm_label": "Wipe", "cancel_label": "Keep"}
    await agent.call("feishu_im_send_confirm", title="Go?", reply_to=(await mei.says("hi")).id, **labels)
    await mei.clicks(mei.last_card, "Keep")
    assert "Chosen: Keep" in mei.last_card.text
    assert "Wipe" not in mei.last_card.text
