from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from feishu.messages import Mention, Message
from handlers.group_watch.alerts.eligibility import WatchFilter, ineligibility
from storage.reasons import Reason

ENROLLED = datetime(2027, 1, 4, tzinfo=UTC)
WATCH = WatchFilter(ENROLLED, True, ("user", "app"), {"ou_bot", "cli_bot"}, other_bots={"ou_listed"})
APP = {"sender_type": "app", "sender_id": "cli_monitor"}


def naming(open_id, *, is_bot=False):
    return {"mentions": (Mention(key="@_user_1", open_id=open_id, name="", is_bot=is_bot),)}


@pytest.mark.parametrize(
    ("message", "watch", "expected"),
    [
        pytest.param({}, {}, None, id="a person's new topic"),
        pytest.param(APP, {}, None, id="an app's new topic"),
        pytest.param({"sender_type": "unknown", "sender_id": ""}, {}, None, id="a webhook bot without an id"),
        *(pytest.param({"msg_type": kind}, {}, None, id=kind) for kind in ("image", "file", "merge_forward")),
        pytest.param({"msg_type": "interactive", "content": ""}, {}, None, id="a card yet to be fetched"),
        pytest.param({}, {"since": None}, Reason.NOT_MENTIONED, id="not enrolled"),
        pytest.param({}, {"enabled": False}, Reason.WATCH_DISABLED, id="switched off"),
        pytest.param(
            {"created_at": ENROLLED - timedelta(seconds=1)}, {}, Reason.BEFORE_ENROLMENT, id="older"
        ),
        pytest.param({"root_id": "om_0"}, {}, Reason.NOT_A_NEW_TOPIC, id="a reply"),
        pytest.param({}, {"sender_types": ("app",)}, Reason.SENDER_TYPE, id="people left out"),
        pytest.param(APP, {"sender_types": ("user",)}, Reason.SENDER_TYPE, id="apps left out"),
        pytest.param(naming("ou_bot"), {}, Reason.MENTIONS_THE_BOT, id="a person mentions us"),
        pytest.param(
            naming("ou_bot"), {"enabled": False}, Reason.MENTIONS_THE_BOT, id="also when switched off"
        ),
        pytest.param(APP | naming("ou_bot", is_bot=True), {}, None, id="an alert mentions us"),
        pytest.param(APP | naming("ou_lin"), {}, None, id="an alert mentions a person"),
        pytest.param(APP | naming(""), {}, None, id="an alert mentions all"),
        pytest.param(APP | naming("ou_x", is_bot=True), {}, Reason.MENTIONS_OTHER_BOT, id="app to bot"),
        pytest.param(APP | naming("ou_listed"), {}, Reason.MENTIONS_OTHER_BOT, id="app to a listed bot"),
        pytest.param(naming("ou_x", is_bot=True), {}, None, id="person to another bot"),
        pytest.param({"content": "/menu"}, {}, Reason.MANAGEMENT_COMMAND, id="a command"),
        pytest.param({"content": " "}, {}, Reason.NO_CONTENT, id="empty"),
        pytest.param({"msg_type": "system"}, {}, Reason.NO_CONTENT, id="a system message"),
        pytest.param({"deleted": True}, {}, Reason.RECALLED, id="recalled"),
        pytest.param({"sender_id": "ou_bot"}, {}, Reason.OWN_MESSAGE, id="ours, as an event"),
        pytest.param(APP | {"sender_id": "cli_bot"}, {}, Reason.OWN_MESSAGE, id="ours, in history"),
    ],
)
def test_what_the_watch_takes_up(message, watch, expected):
    usual = {
        "sender_id": "ou_lin",
        "sender_type": "user",
        "msg_type": "text",
        "content": "help",
        "created_at": ENROLLED,
    }
    given = Message(message_id="om_1", **usual | message)
    found = ineligibility(
        given, replace(WATCH, **watch), text=given.content, is_command=given.content == "/menu"
    )
    assert found is expected
