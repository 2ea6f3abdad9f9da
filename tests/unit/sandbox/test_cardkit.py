import json

import pytest

from tests.unit.sandbox.builders import button, card, markdown

STREAMING = card(markdown("", element_id="answer"), button(), streaming_mode=True)


def wrapped(content):
    return {"type": "card_json", "data": json.dumps(content)}


@pytest.fixture
async def message(api, mei):
    card_id = (await api("POST cardkit/v1/cards", wrapped(STREAMING))).data["card_id"]
    return await api.post(mei.chat, {"type": "card", "data": {"card_id": card_id}})


@pytest.fixture
def stream(api, message):
    async def stream(content, sequence, **more):
        path = f"PUT cardkit/v1/cards/{message.entity.id}/elements/answer/content"
        return (await api(path, {"content": content, "sequence": sequence} | more)).code

    return stream


async def test_sequence_rises_and_uuids_are_used_once(stream, message):
    assert await stream("He", 2, uuid="a") == 0
    assert await stream("H", 2) == 300317
    assert await stream("Hello", 3, uuid="a") == 200770
    assert await stream("字" * 11_000, 3) == 200860
    assert message.text == "He"


async def test_ten_calls_a_second(stream):
    assert [await stream("x", n) for n in range(1, 12)] == [0] * 10 + [99991400]


async def test_streaming_ends_after_ten_minutes_and_can_be_reopened(api, clock, stream, message):
    await clock.advance(minutes=10)
    assert [await stream("late", 1), await stream("late", 2)] == [200850, 300309]
    reopen = {"settings": '{"config":{"streaming_mode":true}}', "sequence": 3}
    await api(f"PATCH cardkit/v1/cards/{message.entity.id}/settings", reopen)
    assert (await stream("again", 4), message.text) == (0, "again")


async def test_late_updates_may_vanish_until_a_full_one(api, clock, feishu, stream, message):
    feishu.quirks.late_stream_updates_vanish = True
    await clock.advance(minutes=10)
    assert (await stream("late", 1), message.text) == (0, "")
    await api(
        f"PUT cardkit/v1/cards/{message.entity.id}", {"card": wrapped(card(markdown("final"))), "sequence": 2}
    )
    assert message.text == "final"


async def test_entity_is_sent_once(api, mei, message):
    assert (await api.send(mei.chat, message.content)).code == 230099


async def test_click_cannot_replace_a_streaming_card(app, feishu, mei, message):
    app.answer = {"card": {"type": "raw", "data": card(markdown("stopped"))}}
    await mei.clicks(message, "Go")
    assert message.buttons == ["Go"]
    assert "streaming" in feishu.violations[0]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ({"elements": []}, 300303),
        (card(*[{"tag": "hr"}] * 201), 300305),
        (card(*[markdown("x", element_id="a")] * 2), 300301),
        (card({"tag": "note"}), 200220),
    ],
)
async def test_bad_cards_have_their_own_codes(api, content, code):
    assert (await api("POST cardkit/v1/cards", wrapped(content))).code == code
