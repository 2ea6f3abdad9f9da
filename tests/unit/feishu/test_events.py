import json
from datetime import UTC, datetime

import pytest
from hypothesis import given

from feishu.events import CARD_ACTION, MESSAGE_RECALLED, Click, MalformedEvent, Recall, parse_envelope
from feishu.messages import Mention, Message
from tests.unit.feishu.samples import damaged, envelope, payload_of

MOMENT = datetime(2026, 9, 21, 14, 13, 21, tzinfo=UTC)


def click(**action):
    return {
        "operator": {"open_id": "ou_mira"},
        "token": "c-update-token",
        "context": {"open_message_id": "om_card", "open_chat_id": "oc_team"},
        "action": action,
    }


@pytest.mark.parametrize("stamp", ["1790000001000", "1790000001000000", 1790000001000])
def test_a_time_is_read_by_its_length(stamp):
    assert parse_envelope(envelope(create_time=stamp)).created_at == MOMENT


@pytest.mark.parametrize("stamp", [None, "", "0", "soon", "-5", "9" * 30])
def test_an_unreadable_time_is_none(stamp):
    assert parse_envelope(envelope(create_time=stamp)).created_at is None


def test_a_message_resent_under_a_new_event_id_has_the_same_key():
    event = {"message": {"message_id": "om_1", "chat_id": "oc_1"}}
    first, second = (parse_envelope(envelope(event=event, event_id=name)) for name in ("evt_1", "evt_2"))
    assert (first.key, second.key, first.chat_id, first.is_callback) == ("om_1", "om_1", "oc_1", False)


def test_a_recall_does_not_share_its_messages_key():
    parsed = parse_envelope(envelope(MESSAGE_RECALLED, {"message_id": "om_1", "chat_id": "oc_1"}))
    assert (parsed.key, parsed.chat_id) == ("evt_1", "oc_1")
    assert Recall.from_event(parsed.event) == Recall(message_id="om_1", chat_id="oc_1")


def test_a_broken_inner_event_still_has_an_envelope():
    parsed = parse_envelope(envelope(event={"message": 7}))
    assert (parsed.key, parsed.chat_id) == ("evt_1", None)
    with pytest.raises(MalformedEvent):
        Message.from_event(parsed.event)


def test_the_legacy_envelope():
    event = {"type": "message", "app_id": "cli_self", "open_chat_id": "oc_1"}
    parsed = parse_envelope({"uuid": "u1", "token": "vt_demo", "ts": "1790000001.717", "event": event})
    assert (parsed.key, parsed.event_type, parsed.app_id) == ("u1", "message", "cli_self")
    assert (parsed.created_at, parsed.chat_id) == (MOMENT, "oc_1")


def test_no_token_survives_and_the_input_is_left_alone():
    document = envelope(CARD_ACTION, click())
    parsed = parse_envelope(document)
    assert (parsed.is_callback, parsed.chat_id) == (True, "oc_team")
    kept = repr(parsed) + json.dumps(parsed.event)
    assert "vt_demo" not in kept and "c-update-token" not in kept
    assert document["event"]["token"] == "c-update-token"


@pytest.mark.parametrize("odd", ["\ud83d", "\x00"], ids=["lone surrogate", "NUL"])
def test_what_a_database_could_not_store_is_replaced(odd):
    document = envelope(event={f"key{odd}": [f"a{odd}b 🙂"]})
    for raw in (document, json.dumps(document).encode()):
        assert parse_envelope(raw).event == {"key\ufffd": ["a\ufffdb 🙂"]}


@pytest.mark.parametrize(
    "raw",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"\xff\xfe", id="not text"),
        pytest.param(b"[]", id="not an object"),
        pytest.param(b"[" * 100_000, id="bottomless"),
        pytest.param(b'{"event":' * 300 + b"1" + b"}" * 300, id="too deep to store"),
        pytest.param({"header": {"event_id": "e", "event_type": "t"}}, id="no event"),
        pytest.param(envelope(event_id=""), id="no id"),
        pytest.param(envelope(event_id="e" * 5000), id="endless id"),
        pytest.param(envelope(event_type=["x"]), id="no type"),
    ],
)
def test_malformed_envelopes(raw):
    with pytest.raises(MalformedEvent):
        parse_envelope(raw)


@given(damaged(payload_of("text_reply_in_topic")))
def test_a_damaged_message_event_is_read_or_called_malformed(document):
    try:
        parsed = parse_envelope(json.dumps(document).encode())
        message = Message.from_event(parsed.event)
    except MalformedEvent:
        return
    assert parsed.key and message.message_id
    assert "\\u0000" not in message.model_dump_json()


@pytest.mark.parametrize(
    ("value", "expected"),
    [({"a": 1}, {"a": 1}), (None, {}), ("", {}), ('{"a": 1}', {"a": 1}), ("yes", {"value": "yes"})],
)
def test_a_clicks_value_is_always_an_object(value, expected):
    assert Click.from_event(click(tag="button", value=value)).value == expected


@pytest.mark.parametrize(("checked", "expected"), [(True, True), ("false", False), (None, None)])
def test_a_tick_may_be_spelled_out(checked, expected):
    assert Click.from_event(click(tag="checker", checked=checked)).checked is expected


def test_a_form_submit_keeps_its_answers_out_of_repr():
    parsed = Click.from_event(click(tag="button", name="submit", form_value={"pw": "hunter2", "note": None}))
    assert (parsed.open_id, parsed.message_id, parsed.chat_id) == ("ou_mira", "om_card", "oc_team")
    assert (parsed.name, parsed.form_value) == ("submit", {"pw": "hunter2", "note": None})
    assert "hunter2" not in repr(parsed)


def test_a_click_by_nobody_is_malformed():
    with pytest.raises(MalformedEvent):
        Click.from_event(click() | {"operator": {}})


def test_a_message_from_an_event():
    message = Message.from_event(payload_of("text_reply_in_topic")["event"])
    assert (message.chat_type, message.sender_id, message.sender_type) == ("group", "ou_mira", "user")
    assert (message.root_id, message.thread_id) == ("om_topic_root", "omt_demo01")
    assert message.mentions == (Mention(key="@_user_1", open_id="ou_bot_self", name="Demo Bot", is_bot=True),)
    assert message.mentions_id("ou_bot_self") and not message.mentions_id("ou_mira")


def test_a_message_from_history():
    message = Message.from_item(payload_of("text_history_mentions_from_app") | {"root_id": ""})
    assert (message.chat_type, message.sender_id, message.sender_type) == (None, "cli_monitor", "app")
    assert (message.root_id, message.deleted) == (None, False)
    assert message.mentions_id("ou_noor")


def test_at_all_mentions_nobody():
    assert not Message.from_event(payload_of("text_at_all_with_empty_ids_sdk")["event"]).mentions_id("")


def test_an_event_without_content_was_recalled():
    assert Message.from_event(payload_of("text_recalled_before_delivery")["event"]).deleted


def test_a_topic_group_is_a_group_and_a_bot_is_an_app():
    event = {"sender": {"sender_type": "bot"}, "message": {"message_id": "om_1", "chat_type": "topic_group"}}
    message = Message.from_event(event)
    assert (message.chat_type, message.sender_type) == ("group", "app")
