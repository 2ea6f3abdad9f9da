"""Buttons and forms, and what the app's answer does."""

import asyncio
from datetime import date

import pytest

from sandbox import ClientRefusal
from tests.support.idle import idle
from tests.unit.sandbox.builders import button, card, form, markdown, options, plain

DONE = card(markdown("done"))
RELEASE = card(
    form(
        {"tag": "input", "name": "version", "label": plain("Version"), "required": True, "max_length": 5},
        {"tag": "input", "name": "note"},
        markdown("**Stage**"),
        {"tag": "select_static", "name": "stage", "options": options("Test", "Live"), "initial_index": 1},
        markdown("Regions"),
        {"tag": "multi_select_static", "name": "regions", "options": options("East", "West")},
        {"tag": "date_picker", "name": "day", "placeholder": plain("Day")},
        {"tag": "picker_time", "name": "time", "initial_time": "14:30"},
        {"tag": "checker", "name": "tell", "text": plain("Tell everyone")},
    )
)
ENOUGH = {"Version": "2.4", "Regions": ["West"]}


def replacing(content):
    return {"card": {"type": "raw", "data": content}}


@pytest.fixture
async def question(api, mei):
    return await api.post(mei.chat, card(button(text=plain("确认", i18n_content={"en_us": "Go"}))))


@pytest.mark.parametrize("frame", ["event", "card"])
async def test_answer_toasts_and_replaces_the_card(app, feishu, mei, question, frame):
    feishu.quirks.click_frame = frame
    app.answer = replacing(DONE) | {"toast": {"type": "success", "content": "好", "i18n": {"en_us": "Done"}}}
    result = await mei.clicks(question, "确认")
    assert (result.toast, result.toast_type, result.error, question.text) == ("Done", "success", None, "done")
    assert app.frames[-1].headers["type"] == frame
    assert len(app.envelopes[-1]["header"]["create_time"]) == 16
    assert (app.last["operator"]["open_id"], app.last["action"]["value"]) == ("ou_mei", {"n": 1})

    with pytest.raises(ClientRefusal, match="no enabled button 'Go'"):
        await mei.clicks(question, "Go")
    assert (await mei.clicks(question, "Go", seen=question.versions[0])).error is None


@pytest.mark.parametrize(
    ("code", "answer", "error"),
    [
        (500, {}, 200671),
        (200, None, 108002),
        (200, [], 200672),
        (200, {"toast": {"type": "loud", "content": "x"}}, 200672),
        (200, {"card": DONE}, 200672),
        (200, replacing(card({"tag": "note"})), 200673),
        (200, replacing({"elements": []}), 200830),
    ],
)
async def test_bad_answers(app, mei, question, code, answer, error):
    app.code, app.answer = code, answer
    assert (await mei.clicks(question, "Go")).error == error
    assert question.buttons == ["Go"]


async def test_slow_answer_fails_and_is_never_resent(app, clock, mei, question):
    app.code = None
    assert (await clock.run(mei.clicks(question, "Go"), within=3)).error == 200341
    await clock.advance(hours=8)
    assert len(app.envelopes) == 1


async def test_card_is_locked_until_the_click_is_answered(api, app, mei, question):
    app.code = None
    click = asyncio.create_task(mei.clicks(question, "Go"))
    await idle()
    assert "ErrCode: 11310; ErrMsg: card action is lock" in (await api.patch(question, DONE)).json["msg"]
    await app.acknowledge()
    assert (await api.patch(question, DONE)).code == 0
    assert ((await click).error, question.text) == (None, "done")


async def test_early_update_may_be_reverted_instead(api, app, feishu, mei, question):
    feishu.quirks.update_during_click = "reverted"
    app.code = None
    click = asyncio.create_task(mei.clicks(question, "Go"))
    await idle()
    assert (await api.patch(question, DONE)).code == 0
    await app.acknowledge()
    await click
    assert question.buttons == ["Go"]


async def test_update_token_lasts_two_uses_and_half_an_hour(api, app, clock, mei, question):
    async def update(token):
        return (await api("POST interactive/v1/card/update", {"token": token, "card": DONE})).code

    first, second = [(await mei.clicks(question, "Go")).token for _ in range(2)]
    assert [await update(first) for _ in range(3)] == [0, 0, 300040]
    assert question.text == "done"
    await clock.advance(minutes=31)
    assert (await update(second), await update("nonsense")) == (300030, 300020)


async def test_form_sends_values_and_defaults(api, app, mei):
    await mei.submits(
        await api.post(mei.chat, RELEASE), ENOUGH | {"Day": date(2027, 3, 9), "Tell everyone": True}
    )
    assert (app.last["action"]["name"], app.last["action"]["value"]) == ("send", {"n": 1})
    assert app.last["action"]["form_value"] == {
        "version": "2.4",
        "stage": "test",
        "regions": ["west"],
        "day": "2027-03-09 +0800",
        "time": "14:30 +0800",
        "tell": True,
    }


@pytest.mark.parametrize(("blank_fields", "blank"), [("null", None), ("empty", "")])
async def test_form_quirks(api, app, feishu, mei, blank_fields, blank):
    feishu.quirks.blank_fields = blank_fields
    feishu.quirks.checker_as_string = feishu.quirks.submit_drops_value = True
    await mei.submits(await api.post(mei.chat, RELEASE), ENOUGH)
    action = app.last["action"]
    assert "value" not in action
    assert (action["form_value"]["note"], action["form_value"]["tell"]) == (blank, "false")


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ({"Version": ""}, "'Version' is required"),
        ({"Regions": []}, "'Regions' is required"),
        ({"Version": "2.4.10"}, "at most 5"),
        ({"Stage": "Moon"}, "no option 'Moon'"),
        ({"Day": "tomorrow"}, "takes %Y-%m-%d"),
        ({"Colour": "red"}, "no field matches"),
    ],
)
async def test_client_stops_a_bad_submit(api, app, mei, answers, complaint):
    with pytest.raises(ClientRefusal, match=complaint):
        await mei.submits(await api.post(mei.chat, RELEASE), ENOUGH | answers)
    assert app.envelopes == []


async def test_what_sends_no_callback(api, app, mei):
    link = button("Logs", behaviors=[{"type": "open_url", "default_url": "https://x.test"}])
    message = await api.post(mei.chat, card(link, form(behaviors=[])))
    assert (await mei.clicks(message, "Logs")).opened == "https://x.test"
    assert (await mei.submits(message, {})).error == 200340
    assert app.envelopes == []


@pytest.mark.parametrize(
    ("listed", "offered", "other"),
    [(["ou_lin", "ou_nobody"], "Lin", "Mei"), ([], "Mei", "Lin"), (["ou_nobody"], "Mei", "Lin")],
)
async def test_a_person_picker_offers_its_options_or_else_the_chats_members(
    api, app, feishu, mei, listed, offered, other
):
    feishu.person("Lin")
    picker = {"tag": "multi_select_person", "name": "who", "options": [{"value": one} for one in listed]}
    message = await api.post(mei.chat, card(form(picker)))
    with pytest.raises(ClientRefusal, match="has no option"):
        await mei.submits(message, {"who": [other]})
    await mei.submits(message, {"who": [offered]})
    assert app.last["action"]["form_value"] == {"who": [feishu.person(offered).open_id]}


async def test_select_outside_a_form(api, app, mei):
    select = {"tag": "select_static", "placeholder": plain("Stage"), "options": options("Test", "Live")}
    await mei.picks(await api.post(mei.chat, card(select)), "Stage", "Live")
    assert app.last["action"]["option"] == "live"
