"""Events and messages to feed the pure parts."""

import json
from pathlib import Path

from hypothesis import strategies as st

from feishu.messages import Message

CASES = json.loads((Path(__file__).parents[2] / "fixtures" / "messages.json").read_text(encoding="utf-8"))


def payload_of(name):
    return next(case["payload"] for case in CASES if case["name"] == name)


def envelope(event_type="im.message.receive_v1", event=None, **header):
    defaults = {"event_id": "evt_1", "create_time": "1790000001000", "token": "vt_demo", "app_id": "cli_self"}
    return {"schema": "2.0", "header": defaults | {"event_type": event_type} | header, "event": event or {}}


def message(msg_type, content, **fields):
    raw = content if isinstance(content, str) else json.dumps(content)
    return Message(**{"message_id": "om_1", "msg_type": msg_type, "content": raw} | fields)


def places_in(value):
    """Every (container, key) in a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


ODD_VALUES = [
    None,
    True,
    -1,
    1.5,
    10**30,
    "",
    "\ud83d",
    "\x00",
    "9" * 16,
    [],
    [None],
    [[{}]],
    {},
    {"tag": []},
]


@st.composite
def damaged(draw, value):
    """`value`, with up to three of its parts replaced by something that does not belong there."""
    value = json.loads(json.dumps(value))
    for _ in range(draw(st.integers(1, 3))):
        places = list(places_in(value))
        container, key = places[draw(st.integers(0, len(places) - 1))]
        container[key] = json.loads(json.dumps(draw(st.sampled_from(ODD_VALUES))))
    return value


def text(words):
    return json.dumps({"text": words})


def card(words="Release?"):
    button = {
        "tag": "button",
        "text": {"tag": "plain_text", "content": "Go"},
        "behaviors": [{"type": "callback", "value": {"action": "go"}}],
    }
    elements = [{"tag": "markdown", "content": words}, button]
    return {"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": elements}}
