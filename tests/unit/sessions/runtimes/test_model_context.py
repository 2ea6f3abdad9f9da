import json
import re

import pytest

from sessions.runtimes.contract import AgentFailure
from tests.support.model import answer, call, fail
from tests.unit.sessions.runtimes.model_rig import model_fixture, rig_fixture  # noqa: F401

CHATTER = "今天的部署很顺利，没有发现任何问题。" * 6


@pytest.fixture(autouse=True)
def small_window(rig, model):
    rig.runtime["context_tokens"] = model.window = 3000


async def chat_until_compacted(rig):
    for number in range(40):
        await rig.ask(f"Turn {number}. {CHATTER}")
        if rig.remarks:
            return number
    raise AssertionError("the history was never compacted")


async def test_old_turns_become_a_summary(rig, model):
    model.aside(answer("Mei deploys daily."))
    last = await chat_until_compacted(rig)
    assert rig.remarks == [("context_compacted", "")]
    assert rig.said == "OK."
    assert "Turn 0." in model.requests[-2].prompt

    text = (await rig.next_request()).text
    assert "Mei deploys daily." in text
    assert "Turn 0." not in text
    assert f"Turn {last - 1}." in text

    await chat_until_compacted(rig)
    assert "Mei deploys daily." in model.requests[-2].prompt


async def test_without_a_summary_old_turns_are_dropped(rig, model):
    model.aside(fail(500))
    await chat_until_compacted(rig)
    assert (rig.remarks, rig.said) == ([("context_lost", "")], "OK.")
    assert "Turn 5." not in model.requests[-1].text


@pytest.mark.parametrize("turns", [50, pytest.param(500, marks=pytest.mark.slow)])
async def test_many_turns_stay_within_the_window(rig, model, turns):
    model.when("0.", call("send", text=CHATTER), answer(CHATTER))
    for number in range(turns):
        assert await rig.ask(f"Turn {number}. {CHATTER * 2}") == "finished"
    assert model.rejections == []
    assert len(json.dumps(rig.memory, ensure_ascii=False)) < 15_000


async def test_one_long_turn_is_compacted_as_it_goes(rig, model):
    model.will(*[call("send", text=f"{number} {CHATTER * 3}") for number in range(12)], answer("All sent."))
    assert await rig.ask("Send the twelve reports") == "finished"
    assert (model.rejections, len(rig.sent)) == ([], 12)
    assert model.requests[-1].prompt == "Send the twelve reports"
    assert model.requests[-1].results[-1].startswith('{"sent":"11 ')


async def test_a_step_larger_than_the_window_is_summarised(rig, model):
    model.will(call("send", text=CHATTER * 50), answer("Sent."))
    assert await rig.ask("Send the book") == "finished"
    assert model.rejections == []
    assert "Assistant calls send" in model.requests[-2].prompt


async def test_a_huge_prompt_is_clipped_and_can_be_read_whole(rig, model):
    def read_it(request):
        return call("read_file", path=re.search(r"is in (\S+)", request.prompt)[1], offset=30_000)

    model.will(read_it, answer("Found it."))
    await rig.ask(f"Read this log: {'错' * 30_000}needle{'错' * 30_000} What failed?")
    assert model.requests[0].prompt.startswith("Read this log:")
    assert model.requests[0].prompt.endswith("What failed?")
    assert "needle" in model.requests[-1].results[0]
    assert model.rejections == []


async def test_a_window_smaller_than_the_settings_say_is_learnt(rig, model):
    rig.runtime["context_tokens"] = 64_000
    for number in range(50):
        assert await rig.ask(f"Turn {number}. {CHATTER}") == "finished"
    assert len(model.rejections) == 1


async def test_what_can_never_fit_names_the_setting(rig, model):
    model.window = 50
    with pytest.raises(AgentFailure, match="context_tokens"):
        await rig.ask("Hello")
    assert len(model.requests) == 2
