"""The menu's cards at their fullest, and how long instructions are spread over inputs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cards.admin.group_draft import INSTRUCTION_INPUTS, Draft, join_inputs, split_into_inputs
from cards.admin.group_editor import TABS, EditorView, ModelsView, editor_card
from cards.admin.menu import GroupRow, PersonRow, groups_card, people_card
from cards.kit.inputs import INPUT_LENGTH
from cards.kit.lists import Paging
from core.config.groups import Execution, WatchSettings
from handlers.admin.menu.validation import WATCH_PROBLEMS

MARKUP = "<at id=all></at> [x](https://example.com)"


@given(st.lists(st.integers(1, 1200), max_size=12))
def test_instructions_come_back_out_of_their_boxes(line_lengths):
    text = "\n".join("字" * length for length in line_lengths)[:4000].strip()
    boxes = split_into_inputs(text)
    assert len(boxes) == INSTRUCTION_INPUTS
    assert max(map(len, boxes)) <= INPUT_LENGTH
    assert join_inputs(boxes) == text


@pytest.mark.parametrize("page", TABS)
async def test_the_fullest_editor_fits(courier, clock, page):
    members = {f"ou_{number:032x}": f"欧阳某某（基础架构部）{number % 400}" for number in range(500)}
    watch = WatchSettings(instructions="🚨" * 4000, responders=tuple(members)[:30])
    models = [f"some-vendor/a-model-with-a-long-name-{number}-preview" for number in range(300)]
    view = EditorView(
        id=123_456,
        group="群" * 200,
        is_enrolled=True,
        page=page,
        draft=Draft.of(None, Execution(model="unlisted"), watch),
        problems=list(WATCH_PROBLEMS.values()),
        usual_conversation="topic",
        usual_expert="expert-0",
        experts=[f"expert-{number}" for number in range(30)],
        runtimes=[f"runtime-{number}" for number in range(30)],
        models=ModelsView(runtime="router", models=models, efforts=["low", "high"], listed_at=clock.now()),
        members=members,
    )
    assert {"Save", "Cancel", "Rules"} <= set((await courier.show(editor_card(view))).buttons)


async def test_names_stay_text(courier):
    paging = Paging(total=1, size=6, page=0)
    group = GroupRow(chat_id="oc_1", name=MARKUP, state="on", expert="a", collaboration=True)
    person = PersonRow(open_id="ou_1", name=MARKUP, standing="allowed", expert="a")
    for card in (
        groups_card([group], paging, watched=True),
        people_card([person], paging, open_to_everyone=False),
    ):
        message = await courier.show(card)
        assert MARKUP in message.text
        assert not (message.mentioned or message.links)
