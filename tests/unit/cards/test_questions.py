from bisect import bisect_left
from datetime import datetime

import pytest
from aiohttp import web

from cards.im_tools.form_fields import read_answers, without_secrets
from cards.im_tools.questions import Answer, ConfirmView, FormView, Outcome, confirm_card, form_card
from cards.kit.actions import parse_action
from cards.kit.components import CardTooLarge, click_answer, toast
from core.language import LocalizedText

NOW = datetime.fromisoformat("2027-01-04T08:00+08:00")
LATER = datetime.fromisoformat("2027-01-04T09:00+08:00")

FIELDS = [
    {"name": "版本", "label": "Version", "required": True, "placeholder": "长" * 200},
    {"name": "notes", "label": "Notes", "type": "multiline", "default": "None yet"},
    {"name": "token", "label": "Token", "hidden": True},
    {"name": "replicas", "label": "Replicas", "type": "number"},
    {"name": "env", "label": "Where", "options": ["test", {"label": "Live", "value": 1}], "default": 1},
    {"name": "zones", "label": "Zones", "type": "multi_select", "options": ["a", "b"], "default": ["b"]},
    {"name": "announce", "label": "Announce", "type": "checkbox", "default": True},
    {"name": "day", "label": "Day", "type": "date", "default": "2027-03-09"},
    {"name": "hour", "label": "Hour", "type": "time"},
    {"name": "until", "label": "Until", "type": "datetime", "default": "2027-03-09T06:30Z"},
]


def confirm(**given):
    return ConfirmView(**{"id": "7", "title": "Delete the logs?", "expires_at": LATER} | given)


def form(**given):
    return FormView(**{"id": "7", "title": "Release", "fields": FIELDS, "expires_at": LATER} | given)


def closed(view, kind, by=None, **more):
    return view.model_copy(update={"outcome": Outcome(kind=kind, by=by, at=NOW), **more})


@pytest.fixture
async def clicks(feishu, aiohttp_server):
    """The `action` of each click that reaches a bot."""
    seen = []

    async def receive(request):
        body = await request.json()
        if "challenge" in body:
            return web.json_response({"challenge": body["challenge"]})
        seen.append(body["event"]["action"])
        thanks = toast("success", LocalizedText(en="Thanks", zh="谢谢"))
        return web.json_response(click_answer(thanks, confirm_card(closed(confirm(), "cancelled"))))

    app = web.Application()
    app.router.add_post("/", receive)
    await feishu.use_webhook(str((await aiohttp_server(app)).make_url("/")))
    return seen


def action_of(click):
    return parse_action(click.get("value"), click.get("name"))


@pytest.mark.parametrize(("label", "choice"), [("Delete", "confirm"), ("取消", "cancel")])
async def test_a_confirm_is_answered_and_replaced(courier, mei, clicks, label, choice):
    message = await courier.show(
        confirm_card(confirm(body="- a.log <at id=all></at>", confirm_label="Delete"))
    )
    assert "a.log" in message.text
    assert "Open until 4 Jan 09:00 (UTC+8)" in message.text
    assert not message.mentioned

    result = await mei.clicks(message, label)
    assert action_of(clicks[0]) == Answer(card="7", choice=choice)
    assert (result.error, result.toast, message.buttons) == (None, "Thanks", [])


@pytest.mark.parametrize("kind", ["confirmed", "cancelled"])
async def test_an_answered_confirm_shows_who_without_notifying(courier, mei, kind):
    message = await courier.show(confirm_card(closed(confirm(body="a.log"), kind, mei.open_id)))
    assert f"{kind.title()} by {mei.name} · 4 Jan 08:00" in message.text
    assert "a.log" in message.text
    assert not message.buttons
    assert not message.mentioned


async def test_an_expired_form_has_no_fields(courier):
    message = await courier.show(form_card(closed(form(), "expired")))
    assert "Expired" in message.text
    assert "Version" not in message.text


async def test_a_long_title_can_be_read_in_full(courier):
    title = "Delete " + "this, " * 50 + "and everything else?"
    assert title in (await courier.show(confirm_card(confirm(title=title)))).text


def test_a_confirm_is_never_clipped():
    with pytest.raises(CardTooLarge):
        confirm_card(confirm(body="- 文件\n" * 3000)).to_json()


@pytest.mark.parametrize(
    "quirks",
    [
        {},
        {"submit_drops_value": True, "blank_fields": "null"},
        {"checker_as_string": True, "blank_fields": "empty"},
    ],
)
async def test_a_form_from_sending_to_its_answers(courier, feishu, mei, clicks, quirks):
    for name, setting in quirks.items():
        setattr(feishu.quirks, name, setting)
    view = form()
    message = await courier.show(form_card(view))
    await mei.submits(message, {"Version": "2.4", "Token": "s3cret", "Replicas": "３"})
    assert action_of(clicks[0]) == Answer(card="7", choice="submit")
    answers = read_answers(view.fields, clicks[0]["form_value"])
    assert answers == {
        "版本": "2.4",
        "notes": "None yet",
        "token": "s3cret",
        "replicas": 3,
        "env": 1,
        "zones": ["b"],
        "announce": True,
        "day": "2027-03-09",
        "hour": None,
        "until": "2027-03-09T14:30:00+08:00",
    }

    done = closed(view, "submitted", mei.open_id, shown=without_secrets(view.fields, answers))
    assert "s3cret" not in done.model_dump_json()
    text = (await courier.show(form_card(done))).text
    lines = ["Token: ••••••", "Where: Live", "☑ Announce", "Hour: —", "Until: 2027-03-09 14:30 (UTC+8)"]
    assert set(lines) <= set(text.splitlines())


async def test_a_form_can_be_cancelled_with_required_fields_blank(courier, mei, clicks):
    await mei.clicks(await courier.show(form_card(form())), "Cancel")
    assert action_of(clicks[0]) == Answer(card="7", choice="cancel")


def test_a_secret_is_masked_even_if_it_was_stored():
    assert "s3cret" not in str(form_card(closed(form(), "submitted", shown={"token": "s3cret"})).to_json())


def largest(build):
    """The greatest n for which `build(n)` fits."""

    def too_large(n):
        try:
            build(n).to_json()
        except CardTooLarge:
            return True
        return False

    return bisect_left(range(1, 30_000), True, key=too_large)


@pytest.mark.parametrize("kind", ["confirmed", "cancelled", "expired"])
def test_the_largest_confirm_still_fits_once_closed(kind):
    def view(n):
        return confirm(body="x" * n, confirm_label="y", cancel_label="n")

    size = largest(lambda n: confirm_card(view(n)))
    assert "x" * size in str(confirm_card(closed(view(size), kind, "ou_" + "f" * 61)).to_json())


def bare_fields(count, kind):
    return [{"name": str(n), "label": "L", "type": kind} for n in range(count)]


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda n: form(body="x" * n, fields=bare_fields(1, "text")), id="all body"),
        pytest.param(lambda n: form(body="x" * n, fields=bare_fields(90, "checkbox")), id="checkboxes"),
        pytest.param(lambda n: form(body="x" * n, fields=bare_fields(90, "text")), id="inputs"),
        pytest.param(lambda n: form(fields=bare_fields(min(n, 200), "text")), id="all elements"),
    ],
)
async def test_the_largest_form_still_fits_with_the_longest_answers(courier, mei, view):
    asked = view(largest(lambda n: form_card(view(n))))
    await courier.show(form_card(asked))
    shown = {field.name: '"😀' * 500 for field in asked.fields}
    message = await courier.show(form_card(closed(asked, "submitted", mei.open_id, shown=shown)))
    assert message.text.count("L") >= len(asked.fields)


def test_views_survive_the_database():
    for view in (
        closed(confirm(), "confirmed", "ou_1"),
        form(),
        closed(form(), "submitted", shown={"env": 1}),
    ):
        assert type(view).model_validate_json(view.model_dump_json()) == view
