"""Turns with a real child process: what it is told, what comes back, and how it resumes."""

import asyncio
import base64
import json

import pytest

from core.home import Home
from sessions.runtimes.acp.attachments import MAX_IMAGE_BYTES
from sessions.runtimes.contract import (
    AnswerText,
    KeepAlive,
    OutputFile,
    PromptFile,
    Remark,
    Thought,
    ToolUse,
    Usage,
)
from tests.support.acp_agent import PNG
from tests.unit.sessions.runtimes.acp_rig import INSTRUCTIONS, Host


def update(kind, **fields):
    return f"!update {json.dumps({'sessionUpdate': kind} | fields)}"


def link_to(path):
    return update(
        "agent_message_chunk", content={"type": "resource_link", "name": path.name, "uri": path.as_uri()}
    )


async def test_updates_become_progress_in_order(acp):
    offers = await (await acp.start()).offers()
    host = await acp.ask(f"!think Hm. !tool Look !say 你|好 !usage 30 4\n{update('from_the_future')}")
    assert host.ending == "finished"
    assert host.progress == [
        offers,
        Thought("Hm."),
        ToolUse("call-1", "Look", "running"),
        ToolUse("call-1", "Look", "done"),
        AnswerText("你"),
        AnswerText("好"),
        KeepAlive(),
        Usage("small", 30, 4),
    ]
    assert (await acp.ask("!stop max_tokens")).ending == "cut_short"


async def test_tokens_reported_per_request_are_added_up(acp):
    await acp.start("--no-options")
    usage = {"usage": {"inputTokens": 10, "outputTokens": 2}}
    chunk = update("agent_message_chunk", content={"type": "text", "text": ""}, _meta=usage)
    assert (await acp.ask(f"{chunk}\n{chunk}")).of(Usage)[-1] == Usage(None, 20, 4)


async def test_lines_of_megabytes_pass_both_ways(acp):
    await acp.start()
    host = await acp.ask("!big 5000000\n!say .\n" + "y" * 1_000_000)
    assert host.text == "x" * 5_000_000 + "."


async def test_instructions_open_a_context_and_come_again_after_a_compaction(acp):
    await acp.start()
    assert (await acp.ask("!echo")).text == f"{INSTRUCTIONS}\n\n!echo"
    assert (await acp.ask("!echo")).text == "!echo"
    host = await acp.ask(update("compaction_update", compactionId="1", status="completed"))
    assert host.of(Remark) == [Remark("context_compacted")]
    assert INSTRUCTIONS in (await acp.ask("!echo")).text


@pytest.mark.parametrize("flags", [["--no-load"], ["--no-resume"]], ids=["resume", "load"])
async def test_a_session_resumes_with_its_context_and_without_a_replay(acp, flags):
    first = await acp.start(*flags)
    await acp.ask("my port is 8081")
    await first.close()

    await acp.start(*flags)
    host = await acp.ask("!echo")
    assert (host.text, host.of(Remark)) == ("!echo", [])
    assert "my port is 8081" in (await acp.ask("!recall")).text


@pytest.mark.parametrize(
    "flags", [["--forget"], ["--no-resume", "--no-load", "--no-fork"]], ids=["forgotten", "unable"]
)
async def test_a_lost_context_is_admitted_once_and_begun_anew(acp, flags):
    first = await acp.start()
    await acp.ask("my port is 8081")
    await first.close()
    lost = acp.memory

    await acp.start(*flags)
    host = await acp.ask("!echo")
    assert host.of(Remark) == [Remark("context_lost")]
    assert INSTRUCTIONS in host.text
    assert acp.memory["session_id"] != lost["session_id"]
    assert (await acp.ask("again")).of(Remark) == []


async def test_a_first_turn_that_is_cut_off_can_be_resumed(acp):
    agent, host = await acp.start(), Host()
    turn = asyncio.create_task(acp.ask("my port is 8081 !say ready !deaf", host=host))
    await host.until(lambda: host.text)
    turn.cancel()
    await asyncio.wait([turn])
    await agent.close()

    await acp.start()
    assert "my port is 8081" in (await acp.ask("!recall")).text


async def test_an_interrupt_ends_the_turn_and_keeps_the_agent(acp):
    agent, host = await acp.start(), Host()
    turn = asyncio.create_task(acp.ask("!say ready !hang", host=host))
    await host.until(lambda: host.text)
    await agent.interrupt()
    assert (await turn).ending == "cancelled"
    assert "!hang" in (await acp.ask("!recall")).text


async def test_an_interrupt_before_the_prompt_is_sent_is_not_lost(acp):
    async def remember(_):
        await agent.interrupt()

    agent = await acp.start(remember=remember)
    assert (await acp.ask("!deaf")).ending == "cancelled"


@pytest.mark.parametrize(("allows", "kind"), [(True, "allow_once"), (False, "reject_once")])
async def test_an_answer_holds_only_once(acp, allows, kind):
    await acp.start()
    call = {"title": "Tidy up", "kind": "execute", "rawInput": {"command": "rm -r build"}}
    host = await acp.ask(f"!permit {json.dumps(call)}", host=Host(allows))
    assert host.text == f"option-{kind}"
    assert [(wish.kind, wish.subject) for wish in host.wishes] == [("command", "rm -r build")]


async def test_a_question_that_cannot_be_put_is_a_denial(acp, caplog):
    await acp.start()
    assert (await acp.ask("!ask make", host=Host(RuntimeError("no disk")))).text == "denied: make"
    assert "no disk" in caplog.text


async def test_an_interrupt_withdraws_an_open_question(acp):
    agent, host = await acp.start(), Host(allows=None)
    turn = asyncio.create_task(acp.ask("!ask make", host=host))
    await host.until(lambda: host.wishes)
    await agent.interrupt()
    assert ((await turn).ending, host.withdrawn) == ("cancelled", 1)


async def test_images_go_as_images_where_they_can_and_all_else_as_links(acp):
    contents = {"a.png": base64.b64decode(PNG), "huge.png": bytes(MAX_IMAGE_BYTES + 1), "错误 1.log": b"full"}
    files = [
        PromptFile(acp.folder / name, "image/png" if "png" in name else "text/plain") for name in contents
    ]
    for file in files:
        file.path.write_bytes(contents[file.path.name])

    agent = await acp.start()
    image, *links = (await acp.ask("!blocks", files=files)).json
    assert image == {"type": "image", "mimeType": "image/png", "data": PNG}
    assert [link["uri"] for link in links] == [file.path.as_uri() for file in files[1:]]
    await agent.close()

    await acp.start("--no-images")
    assert {block["type"] for block in (await acp.ask("!blocks", files=files)).json} == {"resource_link"}


async def test_images_and_files_of_the_answer_are_kept_in_the_sessions_folder(acp):
    (report := acp.workspace / "报告.csv").write_text("a,b")
    embedded = {"type": "resource", "resource": {"uri": "note:///../../notes.md", "text": "# Notes"}}
    await acp.start()
    host = await acp.ask(f"!image\n{link_to(report)}\n{update('agent_message_chunk', content=embedded)}")
    paths = [produced.path for produced in host.of(OutputFile)]
    assert [(path.name, path.read_bytes()) for path in paths] == [
        ("image.png", base64.b64decode(PNG)),
        ("报告.csv", b"a,b"),
        ("notes.md", b"# Notes"),
    ]
    assert all(path.resolve().is_relative_to(acp.folder.resolve()) for path in paths)


async def test_a_workspace_around_larkwatchs_home_sends_no_file_of_that(acp, tmp_path):
    acp.workspace, home = tmp_path, Home.from_environment()
    home.operator_token()
    await acp.start()
    assert (await acp.ask(link_to(home.path / "token"))).of(OutputFile) == []


async def test_a_link_to_a_hidden_or_outside_file_sends_no_file(acp, tmp_path):
    outside, hidden, shortcut = tmp_path / "key", acp.workspace / ".env", acp.workspace / "shortcut"
    outside.write_text("secret")
    hidden.write_text("secret")
    shortcut.symlink_to(outside)
    await acp.start()
    host = await acp.ask("\n".join(map(link_to, [outside, hidden, shortcut])))
    assert host.of(OutputFile) == []
    assert outside.as_uri() in host.text


async def test_a_broken_image_is_admitted_and_the_turn_goes_on(acp):
    await acp.start()
    host = await acp.ask(
        update("agent_message_chunk", content={"type": "image", "mimeType": "image/png", "data": "x"})
    )
    assert host.ending == "finished"
    assert "could not be kept" in host.text
