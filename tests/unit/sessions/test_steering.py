from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from core.address import Address
from core.caller import Source
from sessions.hosted.steering import may_steer
from sessions.mailbox.items import FireItem, MessageItem

NOW = datetime(2027, 1, 4, tzinfo=UTC)
HERE = Address(chat="oc_ops", topic="om_root")
FROM_LIN = Source(kind="message", address=HERE, person="lin")


def message(sender="mei", **more):
    role = "owner" if sender == "mei" else "member"
    given = {"address": HERE, "message_id": "om_1", "text": "more", "written_at": NOW}
    return MessageItem(sender_id=sender, role=role, **given | more)


@pytest.mark.parametrize(
    ("item", "requester", "source", "expected"),
    [
        pytest.param(message(), "mei", None, True, id="the owner's own turn"),
        pytest.param(message("lin"), "lin", FROM_LIN, True, id="a member's own turn"),
        pytest.param(message("lin"), "mei", None, False, id="a member in the owner's turn"),
        pytest.param(message("lin"), "lin", None, False, id="a former owner"),
        pytest.param(message("sam"), "lin", FROM_LIN, False, id="another member"),
        pytest.param(message(), "mei", FROM_LIN, False, id="a turn that a form's answer has lowered"),
        pytest.param(message(source="group_watch"), "mei", None, False, id="an alert that the owner posted"),
        pytest.param(message(command="/review"), "mei", None, False, id="a command"),
        pytest.param(
            message(address=Address(chat="oc_other")), "mei", None, False, id="another conversation"
        ),
        pytest.param(
            FireItem(
                address=HERE, schedule_id=1, label="Stretch", due_at=NOW, created_for="mei", from_owner=True
            ),
            "mei",
            None,
            False,
            id="the owner's fire",
        ),
    ],
)
def test_what_may_join_a_turn(item, requester, source, expected):
    assert may_steer(item, SimpleNamespace(requester=requester, address=HERE), source) is expected
