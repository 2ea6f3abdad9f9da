"""Progress, access and notice cards."""

from datetime import datetime

import pytest
from pydantic import TypeAdapter

from cards.access.expert_access import ExpertAccess
from cards.base import NoticeView, notice_card
from cards.chat.access_requests import (
    AccessRequestView,
    DecideAccess,
    ExpertOption,
    RequestAccess,
    StrangerView,
    access_request_card,
    stranger_card,
)
from cards.im_tools.progress import ProgressView, Step, Steps, StopProgress, progress_card
from cards.kit.actions import parse_action
from core.language import LocalizedText

NOW = datetime.fromisoformat("2027-01-04T08:00+08:00")
REACH = LocalizedText(en="It can edit ~/src/shop.", zh="它可以修改 ~/src/shop。")
FAILED = LocalizedText(en="Delivery failed", zh="发送失败")


def actions_in(node):
    if isinstance(node, dict):
        return (
            [parse_action(node["value"])] if node.get("type") == "callback" else actions_in([*node.values()])
        )
    return [action for child in node for action in actions_in(child)] if isinstance(node, list) else []


def progress(**given):
    steps = ["Build", {"label": "Test", "detail": "41 of 90"}, "Ship"]
    return ProgressView(**{"id": "7", "title": "Release", "steps": steps, "current_step": 1} | given)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("running", ["Running · 1/3", "✅ Build", "⏳ Test", "41 of 90", "⚪ Ship"]),
        ("done", ["Done · 3/3", "✅ Test", "✅ Ship"]),
        ("failed", ["Failed · 1/3", "❌ Test", "⚪ Ship"]),
        ("stopped", ["Stopped · 1/3"]),
        ("interrupted", ["Interrupted · 1/3", "partly done"]),
    ],
)
async def test_progress_shows_its_state_and_can_be_stopped_only_while_running(courier, state, expected):
    message = await courier.show(progress_card(progress(state=state)))
    assert [words for words in expected if words not in message.text] == []
    assert actions_in(message.card) == ([StopProgress(card="7")] if state == "running" else [])


async def test_progress_says_who_stopped_it(courier, mei):
    message = await courier.show(progress_card(progress(state="stopped", stopped_by=mei.open_id)))
    assert f"Stopped by {mei.name}" in message.text


@pytest.mark.parametrize("current", [0, 250, 499])
async def test_progress_of_any_size_fits_and_shows_the_current_step(courier, current):
    steps = [Step(label=f"Step {n}. " + "长" * 500, detail='"' * 5000) for n in range(500)]
    view = progress(steps=steps, current_step=current, state="failed", error="Disk full " * 9000)
    text = (await courier.show(progress_card(view))).text
    assert f"❌ Step {current}." in text
    assert "Disk full" in text
    assert " more" in text


def test_steps_as_models_send_them():
    steps = TypeAdapter(Steps).validate_python('["[1/2] Build", {"label": 2, "detail": null}]')
    assert steps == [Step(label="[1/2] Build"), Step(label="2")]


@pytest.mark.parametrize("state", ["refused", "asked", "allowed", "denied"])
async def test_a_stranger_can_ask_once(courier, state):
    message = await courier.show(stranger_card(StrangerView(open_id="ou_1", state=state)))
    assert actions_in(message.card) == ([RequestAccess(open_id="ou_1")] if state == "refused" else [])


async def test_the_owner_sees_what_access_would_reach(courier, feishu):
    lin = feishu.person("Lin").open_id
    view = AccessRequestView(
        open_id=lin,
        name="<at id=all></at>",
        offers=[ExpertOption(expert="coder", reach=ExpertAccess.of(REACH))],
    )
    message = await courier.show(access_request_card(view))
    assert all(words in message.text for words in ("Lin asked", "coder", REACH.en, lin))
    assert actions_in(message.card) == [
        DecideAccess(open_id=lin, allow=a, expert="coder" if a else "") for a in (True, False)
    ]
    assert not message.mentioned


@pytest.mark.parametrize(("state", "title"), [("allowed", "Access allowed"), ("denied", "Access denied")])
async def test_a_decided_request_has_no_buttons(courier, mei, state, title):
    view = AccessRequestView(
        open_id=mei.open_id, offers=[ExpertOption(expert="coder", reach=ExpertAccess.of(REACH))], state=state
    )
    message = await courier.show(access_request_card(view))
    assert (message.title, message.buttons) == (title, [])


@pytest.mark.parametrize(
    ("count", "footer"), [(1, "4 Jan 08:00 (UTC+8)"), (20, "20 times, most recently 4 Jan 08:00 (UTC+8)")]
)
async def test_a_notice_counts_up_and_clips_its_detail(courier, count, footer):
    view = NoticeView(title=FAILED, detail="{错误}" * 20_000, count=count, last_at=NOW)
    message = await courier.show(notice_card(view))
    assert "{错误}" in message.text
    assert message.text.splitlines()[-1] == footer


@pytest.mark.parametrize(
    "view",
    [
        progress(),
        StrangerView(open_id="ou_1"),
        AccessRequestView(
            open_id="ou_1", offers=[ExpertOption(expert="coder", reach=ExpertAccess.of(REACH))]
        ),
        NoticeView(title=FAILED, detail="", last_at=NOW),
    ],
)
def test_views_survive_the_database(view):
    assert type(view).model_validate_json(view.model_dump_json()) == view
