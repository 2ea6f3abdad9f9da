"""Where vendors differ: retired names, schemas, small windows and reasoning effort."""

import json
from copy import deepcopy

import pytest

from sessions.runtimes.contract import AgentFailure, Fault
from sessions.runtimes.model import endpoint
from sessions.runtimes.model.moonshot import moonshot_schema
from tests.support.model import fail, moonshot_objections
from tests.unit.sessions.runtimes.model_rig import model_fixture, rig_fixture  # noqa: F401

TEXT = {"type": "string"}


async def test_a_retired_name_is_blamed_and_not_the_message(rig):
    rig.profile["model"] = "deepseek-chat"
    with pytest.raises(
        AgentFailure, match=r"may be retired: change the expert's model.*deepseek-flash"
    ) as caught:
        await rig.ask("My name is Mei.")
    assert caught.value.fault == Fault.MISCONFIGURED
    rig.profile["model"] = "deepseek-flash"
    assert "My name is Mei." in (await rig.next_request()).text


async def test_a_refused_schema_is_blamed_and_not_the_message(rig, model):
    model.will(fail(400, "Invalid schema for function 'send'."))
    with pytest.raises(AgentFailure, match="refuses the tools"):
        await rig.ask("My name is Mei.")
    assert "My name is Mei." in (await rig.next_request()).text


async def test_kimi_gets_schemas_that_it_takes(rig, model):
    rig.profile["model"] = "moonshotai/kimi-k3"
    assert await rig.ask("Hello") == "finished"
    assert model.requests[0].body["tools"][0]["function"]["parameters"]["required"] == []


@pytest.mark.parametrize(
    ("schema", "kept"),
    [
        (
            {"properties": {"required": {"type": "boolean"}}, "required": ["required"]},
            "needs the property `required`",
        ),
        ({"properties": {"a": TEXT}, "anyOf": [{"required": ["a"]}]}, '"a"'),
        (
            {"properties": {"a": {"type": "string", "anyOf": [{"enum": ["x"]}, {"minLength": 3}]}}},
            "minLength",
        ),
        ({"properties": {"a": {"type": "array", "items": {"type": "object", "required": ["b"]}}}}, '"items"'),
        (
            {
                "properties": {"a": {"type": "object", "$ref": "#/$defs/A"}},
                "$defs": {"A": {"type": "object"}},
            },
            "$ref",
        ),
        ({"properties": {"a": True}}, '"a"'),
    ],
)
def test_another_servers_schema_is_rewritten_for_moonshot(schema, kept):
    schema = {"type": "object"} | schema
    before = deepcopy(schema)
    assert list(moonshot_objections(schema))
    assert not list(moonshot_objections(moonshot_schema(schema)))
    assert kept in json.dumps(moonshot_schema(schema))
    assert schema == before


@pytest.mark.parametrize(
    ("domain", "name"),
    [
        ("z.ai", "glm-5.1"),
        ("z.ai", "glm-5.2"),
        ("deepseek.com", "deepseek-flash"),
        ("moonshot.cn", "kimi-k3"),
        ("openrouter.ai", "z-ai/glm-5.1"),
        ("dashscope.aliyuncs.com", "qwen-plus"),
    ],
)
async def test_reasoning_effort_is_sent_or_said_to_be_left_out(rig, model, monkeypatch, domain, name):
    monkeypatch.setitem(endpoint.BY_DOMAIN, "127.0.0.1", endpoint.BY_DOMAIN[domain])
    rig.profile |= {"model": name, "reasoning_effort": "high"}
    await rig.ask("Hello")
    expected = (None, [("setting_ignored", "reasoning_effort")]) if name == "glm-5.1" else ("high", [])
    assert (model.requests[0].body.get("reasoning_effort"), rig.remarks) == expected
