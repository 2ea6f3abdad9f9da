import asyncio
import os
import re
import sys

import psutil
import pytest
from aiohttp import web

from core.experts import McpServer
from core.home import Home
from sessions.runtimes.contract import PermissionRequest
from tests.support.model import call
from tests.unit.sessions.runtimes import model_mcp_server
from tests.unit.sessions.runtimes.model_rig import model_fixture, rig_fixture  # noqa: F401

LOCAL = McpServer(command=(sys.executable, "-P", model_mcp_server.__file__), env={"REGION": "north"})


async def result_of(rig, tool, **arguments):
    rig.model.will(call(tool, **arguments))
    await rig.ask("Use the tool")
    return rig.model.requests[-1].results[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-be"])
async def test_a_long_file_is_read_in_parts(rig, encoding):
    rig.runtime["context_tokens"] = 4000
    text = "Only ASCII at first.\n" * 200 + "".join(f"第{number}行\n" for number in range(500))
    (rig.workspace / "log.txt").write_text("\ufeff" * (encoding == "utf-16-be") + text, encoding)
    read, offset = "", 0
    while more := re.fullmatch(
        r"(.*)\n\[Go on with offset=(\d+).*",
        part := await result_of(rig, "read_file", path="log.txt", offset=offset),
        re.S,
    ):
        read, offset = read + more[1], int(more[2])
    assert offset
    assert read + part == text
    assert (rig.wishes[0].kind, rig.wishes[0].paths) == ("read", [rig.workspace.resolve() / "log.txt"])


@pytest.mark.parametrize(
    ("path", "told"),
    [
        (".", "data.bin\nlink\npipe\nsrc/"),
        ("../session/received/note.txt", "attached"),
        ("../session/private/socket-filter", "Error: Only the workspace"),
        ("../private.txt", "Error: Only the workspace"),
        ("link", "Error: Only the workspace"),
        ("missing.txt", "Error: There is no file"),
        ("pipe", "Error: There is no file"),
        ("data.bin", "Error: data.bin is neither plain text"),
        ("src/latin.txt", "Error: latin.txt is neither plain text (UTF-8"),
        ("src/huge.log", "Error: huge.log is over 32 MB"),
        ("a\0b", "cannot be read"),
        (None, "Error: Give `path` as text"),
    ],
)
async def test_reading_stays_within_the_sessions_folders(rig, tmp_path, path, told):
    (tmp_path / "private.txt").write_text("private")
    (rig.folder / "received").mkdir()
    (rig.folder / "received/note.txt").write_text("attached")
    (rig.workspace / "src").mkdir()
    (rig.workspace / "link").symlink_to(tmp_path / "private.txt")
    (rig.workspace / "data.bin").write_bytes(bytes(10))
    (rig.workspace / "src/latin.txt").write_bytes(b"caf\xe9 \xff")
    with (rig.workspace / "src/huge.log").open("wb") as huge:
        huge.truncate(32 * 2**20 + 1)
    os.mkfifo(rig.workspace / "pipe")
    assert told in await result_of(rig, "read_file", path=path)


async def test_a_workspace_around_larkwatchs_home_does_not_open_that(rig, tmp_path):
    rig.workspace = tmp_path
    Home.from_environment().operator_token()
    assert "Error: Only the workspace" in await result_of(rig, "read_file", path="home/token")


@pytest.mark.parametrize("swapped", ["src", "src/notes"])
async def test_a_link_that_is_made_while_permission_is_asked_is_not_followed(
    rig, tmp_path, monkeypatch, swapped
):
    for folder, text in ((rig.workspace, "its own"), (tmp_path, "a dummy secret")):
        (folder / "src").mkdir()
        (folder / "src/notes").write_text(text)

    async def permit(wish):
        (rig.workspace / swapped).rename(rig.workspace / "old")
        (rig.workspace / swapped).symlink_to(tmp_path / swapped)
        return True

    monkeypatch.setattr(rig, "permit", permit)
    assert "src/notes cannot be read" in await result_of(rig, "read_file", path="src/notes")


async def test_a_stdio_server_gets_its_own_environment_and_not_ours(rig, monkeypatch):
    monkeypatch.setenv("LARK_APP_SECRET", "ours")
    rig.servers["local"] = LOCAL
    assert await result_of(rig, "local_env_get", name="REGION") == "north"
    assert rig.wishes == [
        PermissionRequest("tool", "local.env.get", '{\n  "name": "REGION"\n}', "local.env.get")
    ]
    assert await result_of(rig, "local_env_get", name="LARK_APP_SECRET") == "unset"
    assert await result_of(rig, "local_refuse") == "Error: unset"

    rig.permits = False
    assert "denied" in await result_of(rig, "local_die")
    assert rig.agent.is_alive


async def test_closing_ends_what_a_server_started(rig):
    rig.servers["local"] = LOCAL
    child = psutil.Process(int(await result_of(rig, "local_spawn")))
    server = child.parent()
    await rig.agent.close()
    assert not server.is_running()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


async def test_a_server_that_dies_is_started_afresh(rig):
    rig.servers["local"] = LOCAL
    assert "local.die failed" in await result_of(rig, "local_die")
    assert not rig.agent.is_alive
    await rig.wake()
    assert await result_of(rig, "local_env_get", name="REGION") == "north"


async def test_an_unavailable_server_is_only_remarked_on(rig, caplog):
    complains = "import os, sys; sys.exit('bad token ' + os.environ['TOKEN'])"
    rig.servers["missing"] = McpServer(command=("larkwatch-no-such-program",))
    rig.servers["broken"] = McpServer(
        command=(sys.executable, "-c", complains), env={"TOKEN": "very-private"}
    )
    assert await rig.ask("Hello") == "finished"
    assert rig.remarks == [("server_unavailable", "missing"), ("server_unavailable", "broken")]
    assert rig.agent.is_alive
    assert "bad token [hidden]" in caplog.text


@pytest.fixture
async def remote(rig, aiohttp_raw_server):
    """An HTTP server that never answers the methods which are added to the set."""
    ignored = set()

    async def respond(request):
        if request.method != "POST" or request.headers.get("Authorization") != "Bearer remote":
            return web.Response(status=405)
        message = await request.json()
        if message["method"] in ignored:
            await asyncio.Future()
        if "id" not in message:
            return web.Response(status=202)
        reply = model_mcp_server.respond(message["method"], message.get("params") or {})
        return web.json_response({"jsonrpc": "2.0", "id": message["id"]} | reply)

    url = str((await aiohttp_raw_server(respond)).make_url("/mcp"))
    rig.servers["远程"] = McpServer(url=url, headers={"Authorization": "Bearer remote"})
    yield ignored
    await rig.sleep()


async def test_an_http_server_is_called_with_its_headers(rig, remote):
    assert await result_of(rig, "env_get", name="LARKWATCH_LANG") == "en"
    assert rig.tool_uses[-1] == ("远程.env.get", "done")


async def test_a_call_that_is_never_answered_times_out(rig, remote, clock):
    remote.add("tools/call")
    await rig.wake()
    assert "gave no answer" in await clock.run(result_of(rig, "env_get"))


async def test_a_server_that_never_answers_holds_up_the_start_only_for_a_while(rig, remote, clock):
    remote.add("initialize")
    assert await clock.run(rig.ask("Hello")) == "finished"
    assert rig.remarks == [("server_unavailable", "远程")]
