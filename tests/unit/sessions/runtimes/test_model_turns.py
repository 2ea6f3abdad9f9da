import asyncio
import json

import pytest

from sessions.runtimes.contract import PermissionRequest, PromptFile, Thought, Usage
from sessions.runtimes.model import endpoint
from sessions.runtimes.model.turn import MAX_STEPS
from tests.support.idle import idle
from tests.support.model import Call, answer, call, fail, hold, think
from tests.unit.sessions.runtimes.model_rig import PNG, Rig, model_fixture, rig_fixture  # noqa: F401


async def test_text_is_reported_while_it_arrives(rig, model):
    model.will(think("A greeting."), held := hold("你好，", then="Mei."))
    turn = asyncio.create_task(rig.ask("Hello"))
    await held.reached.wait()
    await idle()
    assert rig.said == "你好，"

    held.release()
    assert await turn == "finished"
    assert rig.said == "你好，Mei."
    assert "".join(one.text for one in rig.reported(Thought)) == "A greeting."
    assert model.requests[0].instructions == "Answer briefly."


async def test_usage_adds_up_over_a_turn(rig, model):
    model.will(call("send", text="hi"), answer("Sent"))
    await rig.ask("Send hi")
    assert rig.reported(Usage)[-1] == Usage("scripted", sum(one.tokens for one in model.requests), 11)


async def test_a_session_resumes_with_its_context(rig, model):
    model.will(call("send", text="pong"), answer("Sent."))
    await rig.ask("My name is Mei.")
    request = await rig.next_request()
    assert [m["role"] for m in request.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert "My name is Mei." in request.text


async def test_an_unreadable_memory_is_admitted(rig):
    rig.memory = {"messages": [{"kind": "from the future"}]}
    assert await rig.ask("Hello") == "finished"
    assert rig.remarks == [("context_lost", "")]


async def test_our_tools_are_permitted_and_called_in_order(rig, model):
    model.will([answer("Sending."), call("send", text="一"), call("send", text="二")], answer("Done."))
    await rig.ask("Count")
    assert rig.sent == ["一", "二"]
    assert rig.wishes[0] == PermissionRequest("ours", "send", '{\n  "text": "一"\n}', "send")
    assert rig.tool_uses == [("send", "running"), ("send", "done")] * 2
    assert model.requests[-1].results == ['{"sent":"一"}', '{"sent":"二"}']
    assert not any("strict" in tool["function"] for tool in model.requests[0].body["tools"])


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("step", "permits", "told"),
    [
        pytest.param(call("send"), True, "`text` is required.", id="refusal"),
        pytest.param(call("send", text="hi"), False, "Permission was denied", id="denial"),
        pytest.param(call("launch"), True, "no tool called launch", id="unknown tool"),
        pytest.param(Call("send", '{"text": '), True, "not a valid JSON object", id="broken arguments"),
        pytest.param(Call("send", "[1]"), True, "not a valid JSON object", id="arguments in a list"),
        pytest.param(call("send", text="explode"), True, "failed unexpectedly", id="our own bug"),
    ],
)
async def test_a_failed_call_goes_back_to_the_model(rig, model, step, permits, told):
    rig.permits = permits
    model.will(step, answer("That did not work."))
    assert await rig.ask("Try") == "finished"
    assert told in model.requests[-1].results[0]
    assert "secret" not in model.requests[-1].text
    assert (rig.sent, rig.tool_uses[-1][1]) == ([], "failed")


async def test_a_model_that_never_stops_calling_is_cut_short(rig, model):
    model.will(*[call("send", text="again")] * MAX_STEPS)
    assert await rig.ask("Loop") == "cut_short"
    assert len(rig.sent) == MAX_STEPS
    assert "cut off" in (await rig.next_request()).text


async def test_a_reply_at_its_token_limit_runs_no_call(rig, model):
    model.will([call("send", text="half"), answer("A long", finish="length")])
    assert await rig.ask("Write") == "cut_short"
    assert rig.sent == []
    assert "A long" in (await rig.next_request()).text


async def test_an_empty_reply_leaves_a_valid_history(rig, model):
    model.will(answer(""))
    assert (await rig.ask("Hello"), rig.said) == ("finished", "")
    assert (await rig.next_request()).messages[2]["content"]


async def test_interrupt_hangs_up_and_keeps_what_was_said(rig, model):
    model.will(held := hold("Once upon a time"))
    turn = asyncio.create_task(rig.ask("Tell a story"))
    await held.reached.wait()
    await idle()
    await rig.agent.interrupt()
    assert await turn == "cancelled"
    await held.abandoned.wait()

    assert await rig.ask("Shorter") == "finished"
    assert "Once upon a time\n[This turn was cut off" in model.requests[-1].text


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
async def test_a_turn_stopped_within_a_call_stores_a_result_for_each(rig, model, how):
    rig.permits = None
    model.will([call("send", text="one"), call("send", text="two")])
    turn = asyncio.create_task(rig.ask("Send two"))
    await rig.was_asked.wait()
    await rig.agent.interrupt() if how == "interrupt" else turn.cancel()
    await asyncio.wait([turn])
    assert turn.cancelled() == (how == "cancel")
    assert rig.tool_uses == [
        ("send", "running")
    ]  # It has not failed, and the host knows that it was stopped.

    first, second = [m["content"] for m in (await rig.next_request()).messages if m["role"] == "tool"]
    assert "may or may not" in first
    assert "Not run" in second


async def test_after_a_crash_the_model_knows_what_it_had_done(rig, model, tmp_path, clock):
    model.will(call("send", text="invoice"), held := hold())
    turn = asyncio.create_task(rig.ask("Send the invoice"))
    await held.reached.wait()
    survivor = Rig(model, tmp_path / "restarted", clock)
    survivor.memory = rig.memory
    assert '{"sent":"invoice"}' in (await survivor.next_request()).text
    await survivor.sleep()
    held.release()
    await turn


async def test_reasoning_effort_is_sent_unless_the_model_refuses_it(rig, model):
    rig.profile["reasoning_effort"] = "high"
    model.will(fail(400, "Unsupported parameter: 'reasoning_effort'."), answer("Hello."))
    await rig.ask("Hello")
    assert [one.body.get("reasoning_effort") for one in model.requests] == ["high", None]
    assert (rig.said, rig.remarks) == ("Hello.", [("setting_ignored", "reasoning_effort")])


@pytest.mark.parametrize("domain", ["deepseek.com", "moonshot.cn", "bigmodel.cn", "dashscope.aliyuncs.com"])
async def test_vendors_get_their_reasoning_back_with_tool_calls(rig, model, monkeypatch, domain):
    monkeypatch.setitem(endpoint.BY_DOMAIN, "127.0.0.1", endpoint.BY_DOMAIN[domain])
    model.will(think("I should send."), call("send", text="hi"), answer("Sent."))
    await rig.ask("Send hi")
    assert (await rig.next_request()).messages[2]["reasoning_content"] == "I should send."


@pytest.mark.parametrize(
    ("url", "system"),
    [
        ("https://api.deepseek.com/v1", "deepseek"),
        ("https://api.openai.com/v1", "openai"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://notdeepseek.com/v1", "compatible"),
    ],
)
def test_the_host_picks_the_dialect(url, system):
    client = endpoint.AsyncOpenAI(base_url=url, api_key="unused")
    assert endpoint.model_at(client, "vendor/model").system == system


@pytest.fixture
def picture(rig):
    (rig.folder / "received").mkdir()
    (rig.folder / "received/shot.jpg").write_bytes(PNG)
    return PromptFile(rig.folder / "received/shot.jpg", "image/jpeg")


async def test_an_image_is_shown_but_not_stored(rig, model, picture):
    await rig.ask("What is this?", picture)
    [url] = model.requests[0].images
    assert url.startswith("data:image/png;base64,")
    assert "iVBOR" not in json.dumps(rig.memory)

    model.will(call("read_file", path=str(picture.path)), answer("Still a cat."))
    await rig.ask("Look again")
    assert [one.images for one in model.requests[1:]] == [[], [url]]
    assert "iVBOR" not in json.dumps(rig.memory)


async def test_a_model_that_refuses_images_answers_without(rig, model, picture):
    model.vision = False
    assert await rig.ask("What is this?", picture) == "finished"
    assert rig.remarks == [("setting_ignored", "images")]
    assert "could be shown" in model.requests[-1].prompt

    await rig.ask("And this?", picture)
    assert len(model.rejections) == 1


async def test_many_sessions_stream_at_once(model, tmp_path, clock):
    model.when("Hello", held := hold("Hi", then=" there"))
    rigs = [Rig(model, tmp_path / str(number), clock) for number in range(120)]
    turns = asyncio.gather(*(rig.ask("Hello") for rig in rigs))
    await idle()
    assert {rig.said for rig in rigs} == {"Hi"}

    await rigs[0].sleep()
    held.release()
    assert await turns == ["cancelled"] + ["finished"] * 119
    await asyncio.gather(*(rig.sleep() for rig in rigs))
