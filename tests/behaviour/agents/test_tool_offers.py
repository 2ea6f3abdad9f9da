"""What a hosted session's requests carry, and how it reaches the other tools."""

import json
import re

import pytest

from handlers.agents.prompts import TOOLS
from handlers.chat.agent_input import LEFT_OUT
from sandbox import scopes
from tests.support.agent import ToolError
from tests.support.model import call

MAX_REQUEST_CHARACTERS = 12_000
MAX_TOOL_CHARACTERS = 10_000
"""2,500 tokens at four characters each. With o200k_base and cl100k_base, our tools have a little over four."""
DAILY = {"spec": "daily 09:00", "prompt": "Check CI"}


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def logged_calls(hosted):
    return [
        row["text"] for row in hosted.bot.rows("SELECT text FROM log_entry WHERE kind = 'tool' ORDER BY id")
    ]


@pytest.fixture
async def sessions(hosted, feishu, mei, lin):
    """For each kind of session, a function that starts one and returns its first request."""
    feishu.scopes |= scopes.COMMENTS
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant", document_comments=True)

    async def start(kind):
        if kind == "comment":
            comment = await mei.comments(
                feishu.document("Plan", ["Be kind."]), "hi", quote="kind", mention_bot=True
            )
            await hosted.until(lambda: comment.from_bot)
        else:
            await hosted.ask({"owner": mei, "guest": lin}[kind], "hi")
        return hosted.model.requests[-1]

    return start


@pytest.mark.parametrize("kind", ["owner", "guest", "comment"])
async def test_a_request_stays_small(hosted, sessions, kind):
    request = await sessions(kind)
    assert len(compact(request.body)) <= MAX_REQUEST_CHARACTERS

    listed = (await (await hosted.as_latest_session()).client.list_tools()).tools
    assert [*(tool.name for tool in listed), "read_file"] == request.tools
    functions = [
        {
            "name": f"mcp__larkwatch__{tool.name}",
            "description": tool.description,
            "parameters": tool.input_schema,
        }
        for tool in listed
    ]
    assert len(compact([{"type": "function", "function": one} for one in functions])) <= MAX_TOOL_CHARACTERS


@pytest.mark.parametrize(
    ("kind", "carried", "found", "never"),
    [
        ("owner", "feishu_im_send_form", "feishu_calendar_list", "feishu_im_watch"),
        ("guest", "feishu_im_send_form", "feishu_im_read", "feishu_calendar_list"),
        ("comment", "feishu_doc_patch", "feishu_doc_comment_list", "feishu_im_read"),
    ],
)
async def test_a_session_is_offered_what_its_rights_allow(hosted, sessions, kind, carried, found, never):
    request, agent = await sessions(kind), await hosted.as_latest_session()
    assert carried in request.tools and not {found, never} & set(request.tools)
    assert ("calendar" in compact(request.body["tools"])) == (kind == "owner")
    everything = (await agent.call("find_tools"))["others"]
    assert found in everything and never not in everything
    assert [
        tool["name"] for tool in (await agent.call("find_tools", query=f"{never}, {found}"))["tools"]
    ] == [found]
    assert (await agent.call("find_tools", query=never))["tools"] == []

    named = re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", TOOLS + (LEFT_OUT if kind != "comment" else ""))
    assert set(named) - {"file_path"} <= {*request.tools, *everything}


async def test_a_session_that_may_use_no_tool_is_offered_none_of_ours(hosted, mei):
    await hosted.start(assistant={"permissions": "deny-all"})
    await hosted.ask(mei, "hi")
    request = hosted.model.requests[-1]
    assert request.tools == ["read_file"] and "feishu_im_send" not in request.instructions
    assert (await (await hosted.as_latest_session()).client.list_tools()).tools == []


async def test_a_tool_is_found_and_called_and_each_request_begins_as_the_last_did(hosted, model, mei, clock):
    def call_the_first_found(request):
        return call("call_tool", tool=json.loads(request.results[0])["tools"][0]["name"], arguments=DAILY)

    await hosted.start()
    model.when("每天", call("find_tools", query="创建定时任务"), call_the_first_found, "Scheduled.")
    model.when(
        "which",
        call("schedule_list"),
        lambda request: f"{json.loads(request.results[0])['total_count']} set.",
    )
    await hosted.ask(mei, "每天九点检查 CI")
    await clock.advance(minutes=5)
    await hosted.bot.restart()
    assert "1 set." in (await hosted.ask(mei, "which are there?")).text

    assert logged_calls(hosted) == [
        f"{tool}: {state}"
        for tool in ("find_tools", "schedule_create", "schedule_list")
        for state in ("called", "done")
    ]
    assert len(model.requests) == 5
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert compact(later.body["tools"]) == compact(earlier.body["tools"])
        assert later.messages[: len(earlier.messages)] == earlier.messages


async def test_a_scheduled_run_reaches_a_tool_that_its_prompt_names(hosted, model, mei, clock):
    await hosted.start()
    model.when(
        "Use incident_list",
        call("find_tools", query="incident_list"),
        call("call_tool", tool="incident_list"),
        lambda request: f"{len(json.loads(request.results[1])['open'])} incidents.",
    )
    await (await hosted.caller(mei))("schedule_create", spec="in 1m", prompt="Use incident_list")
    await clock.advance(minutes=1)
    await hosted.until(lambda: any("0 incidents." in message.text for message in mei.chat.from_bot))


@pytest.mark.parametrize("way", ["built in", "MCP"])
async def test_call_tool_takes_what_models_send_or_names_the_cause(hosted, mei, way):
    await hosted.start()
    use = await hosted.caller(mei)
    use = use if way == "built in" else (await hosted.as_latest_session()).call
    for given in (
        {"tool": "schedule_create", "arguments": json.dumps(DAILY)},
        {"tool": " larkwatch_schedule_create", "arguments": DAILY},
        {"tool": "mcp__larkwatch_session__schedule_create", "arguments": None, **DAILY},
    ):
        assert (await use("call_tool", **given))["next_runs"]
    for given, cause in (
        ({"arguments": DAILY}, "`tool` is required"),
        ({"tool": "call_tool"}, "`tool` is required"),
        ({"tool": "schedule_create", "arguments": "daily"}, "must be a JSON object"),
        ({"tool": "schedule_create", "arguments": '{"spec": "daily 09:00"'}, "must be a JSON object"),
        ({"tool": "schedule_create"}, "`spec` is required"),
        ({"tool": "schedul_create"}, "nearest is `?schedule_create"),
        ({"tool": "session_list"}, "There is no"),
    ):
        with pytest.raises(ToolError, match=cause):
            await use("call_tool", **given)


@pytest.mark.parametrize("flags", [(), ("--no-http",)], ids=["HTTP", "stdio"])
async def test_a_coding_agent_is_not_asked_about_a_tool_outside_the_core(hosted, mei, flags):
    await hosted.start("coder", coder={"permissions": "default"}, flags=flags)
    indirect = json.dumps({"tool": "schedule_create", "arguments": DAILY})
    await hosted.ask(mei, f"!askcall call_tool {indirect} !askcall schedule_create {json.dumps(DAILY)}")
    assert (await hosted.bot.call("schedule_list"))["total_count"] == 2
