"""What a client finds when it attaches."""

import json
import re

import pytest
from jsonschema import Draft202012Validator
from mcp.shared.exceptions import MCPError

from bot.wiring import tools
from tests.support.model import moonshot_objections

TARGET = "receive_id reply_to"
QUESTION = f"{TARGET} title* body blocking timeout_seconds context responders"
ARGUMENTS = {
    "feishu_im_watch": "chat_id timeout cursor",
    "feishu_im_send": f"{TARGET} text markdown card post_rows post_title file_path file_name mentions",
    "feishu_im_read": "container_id* container_id_type page_size page_token",
    "feishu_im_fetch_resource": "message_id* file_key* type*",
    "feishu_im_patch": "message_id* card*",
    "feishu_im_send_confirm": f"{QUESTION} confirm_label cancel_label template",
    "feishu_im_send_form": f"{QUESTION} submit_label fields*",
    "feishu_im_send_progress": f"{TARGET} title* steps* current_step",
    "feishu_im_patch_progress": "message_id* current_step* step_updates error",
    "feishu_schedule_create": "label* fire_at cron timezone reply_to chat_id",
    "feishu_schedule_list": "",
    "feishu_schedule_delete": "id*",
}


def schemas_in(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for child in [*inner, schema["items"]] if "items" in schema else inner:
        yield from schemas_in(child)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_rules_come_as_instructions_and_as_a_prompt(bot, mode):
    client = (await bot.attach(mode=mode)).client
    assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["feishu-watch-loop"]
    (message,) = (await client.get_prompt("feishu-watch-loop")).messages
    assert client.instructions in message.content.text
    assert len(client.instructions) <= 2048, "Claude Code cuts longer instructions"

    named = set(re.findall(r"feishu_\w+", client.instructions))
    assert "feishu_im_watch" in named
    assert named <= {tool.name for tool in (await client.list_tools()).tools}
    with pytest.raises(MCPError, match="feishu-watch-loop"):
        await client.get_prompt("another")


async def test_the_tools_keep_the_names_and_arguments_that_agents_are_written_for(agent):
    schemas = {tool.name: tool.input_schema for tool in (await agent.client.list_tools()).tools}
    for name, arguments in ARGUMENTS.items():
        required = schemas[name].get("required", ())
        offered = {argument + "*" * (argument in required) for argument in schemas[name]["properties"]}
        assert offered >= set(arguments.split()), name
        assert len(required) == arguments.count("*"), name


async def test_an_attached_agent_has_all_the_tools_or_only_the_loops(bot):
    async def listed(**headers):
        return {tool.name for tool in (await (await bot.attach(headers=headers)).client.list_tools()).tools}

    assert await listed() == {tool.name for tool in tools()} - {"find_tools"}
    assert await listed(**{"Larkwatch-Tools": "loop"}) == set(ARGUMENTS)
    with pytest.raises(MCPError, match="must be all or loop"):
        await listed(**{"Larkwatch-Tools": "few"})


async def test_schemas_are_plain_enough_for_every_model_provider(hosted, mei):
    await hosted.start()
    await hosted.ask(mei, "hello")
    agents = [await hosted.bot.attach(), await hosted.as_latest_session()]
    for tool in [tool for agent in agents for tool in (await agent.client.list_tools()).tools]:
        Draft202012Validator.check_schema(tool.input_schema)
        assert tool.description
        assert not list(moonshot_objections(tool.input_schema)), tool.name
        assert not re.search(r'"\$ref"|"\$defs"|"null"|"allOf"|"oneOf"', json.dumps(tool.input_schema))
        for schema in schemas_in(tool.input_schema):
            assert "type" in schema or "anyOf" in schema, (tool.name, schema)
            assert schema.get("type") != "array" or "items" in schema, (tool.name, schema)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_what_is_not_a_tool_is_a_protocol_error(bot, mode):
    operator = await bot.attach(mode=mode, headers={"Authorization": f"Bearer {bot.home.operator_token()}"})
    for name, words in (
        ("status", "There is no `status`"),
        ("feishu_send", "the nearest is `feishu_im_send`"),
    ):
        with pytest.raises(MCPError, match=words) as caught:
            await operator.call(name)
        assert caught.value.code == -32602


async def test_a_name_that_was_pointed_at_us_is_not_our_origin(bot):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    proxy = {"Larkwatch-Shim": "1", "Accept": "application/json, text/event-stream"}
    for headers, status in (
        ({"Host": "site.example:8737", "Origin": "http://site.example:8737"}, 403),
        ({"Host": "localhost:8737", "Origin": "http://localhost:8737"}, 200),
        ({"Host": "larkwatch.internal"}, 200),  # Without an Origin it is no page, and the token decides.
    ):
        response = await bot.request(
            "POST", "/mcp", token=bot.home.agent_token(), headers=proxy | headers, json=ping
        )
        assert response.status == status, headers


async def test_a_malformed_request_is_refused_and_the_server_carries_on(bot, agent):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    for body in (b"", b"{", b"[]", b'{"method": "notifications/cancelled"}', b" " * (4 * 2**20 + 1)):
        response = await bot.request("POST", "/mcp", token=bot.home.agent_token(), headers=headers, data=body)
        assert 400 <= response.status < 500, body[:50]
    assert (await agent.watch())["timed_out"]
