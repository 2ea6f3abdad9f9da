"""`larkwatch service` and `larkwatch hook`, with stand-ins for the managers that start the real server."""

import asyncio
import json
import os
import socket
import subprocess
import sys

import aiohttp
import psutil
import pytest

from bot.service import lifecycle
from bot.service.launchd import Launchd
from core.errors import Refusal
from core.home import Home
from core.secret_store import SecretStore
from tests.support import service_manager
from tests.support.process import eventually

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="the stand-in reads /proc"),
]


@pytest.fixture
def larkwatch(larkwatch):
    service_manager.put_on_path(programs := larkwatch.folder / "my bin")
    larkwatch.home = Home(larkwatch.folder / "机器人 100% $HOME")
    larkwatch.environment |= {
        "PATH": f"{programs}:{larkwatch.environment['PATH']}",
        "LARKWATCH_HOME": str(larkwatch.home.path),
    }
    return larkwatch


async def test_a_service_takes_over_from_a_server_with_its_hooks_and_keys(larkwatch, feishu, mei):
    group = feishu.group("Releases", members=[mei])
    old = await larkwatch.serve(OLD_SECRET="dummy-old")
    hooks = {}
    for name, shell in (("OLD_SECRET", {}), ("NEW_SECRET", {"NEW_SECRET": "dummy-new"})):
        options = ("--chat", group.name, "--secret-env", name, "--event", "push", "--event", "tag", "--json")
        hooks[name] = json.loads((await larkwatch.run("hook", "add", name, *options, **shell)).stdout)
    unit = larkwatch.folder / ".config/systemd/user/larkwatch.service"

    proxy = "http://me:dummy-password@127.0.0.1:9"
    installed = await larkwatch.run("service", "install", HTTPS_PROXY=proxy)
    assert (installed.status, await old.wait()) == (0, 0), installed
    assert (
        "is running" in installed.stdout
        and "enable-linger" in (larkwatch.folder / "manager/calls").read_text()
    )
    assert not any(secret in unit.read_text() + installed.stdout for secret in ("dummy-", feishu.app_secret))
    assert (larkwatch.home.path / "service-environment.json").stat().st_mode & 0o077 == 0
    assert psutil.Process(larkwatch.server.pid).environ()["HTTPS_PROXY"] == proxy

    async with aiohttp.ClientSession() as http:
        for name, token, status in (
            ("OLD_SECRET", "dummy-old", 202),
            ("NEW_SECRET", "dummy-new", 202),
            ("NEW_SECRET", "", 401),
        ):
            url = f"{larkwatch.server.url}/hooks/{hooks[name]['url'].rpartition('/')[2]}"
            async with http.post(
                url, headers={"X-Gitlab-Token": token, "X-Gitlab-Event": "Push Hook"}
            ) as answer:
                assert answer.status == status
    assert (await larkwatch.run("hook", "remove", "old_secret")).stdout == "Hook 1 is removed.\n"
    assert (
        "push, tag" in (listed := (await larkwatch.run("hook", "list")).stdout) and "OLD_SECRET" not in listed
    )

    command, variables, folder = service_manager.job_in(unit, "ExecReload")
    reloading = await asyncio.create_subprocess_exec(
        *command, env=variables, cwd=folder, stdout=subprocess.DEVNULL
    )
    assert await reloading.wait() == 0

    await larkwatch.run("stop")
    await eventually(lambda: not service_manager.main_pid(larkwatch.folder / "manager"))
    assert (await larkwatch.run("service", "status")).status == 1
    await larkwatch.run("restart")
    status = json.loads((await larkwatch.run("service", "status", "--json")).stdout)
    assert (status["running"], status["pid"]) == (True, larkwatch.server.pid)

    assert (await larkwatch.run("service", "uninstall")).status == 0
    assert (larkwatch.server, unit.exists(), list(larkwatch.home.path.glob("service-*"))) == (None, False, [])


@pytest.mark.parametrize("is_in_reach", [True, False])
async def test_an_attached_agent_starts_the_service_and_not_a_server_of_its_own(larkwatch, is_in_reach):
    assert (await larkwatch.run("service", "install", LARKWATCH_MAX_AGENTS="7")).status == 0
    await larkwatch.run("stop")
    await eventually(lambda: not service_manager.main_pid(larkwatch.folder / "manager"))
    if not is_in_reach:  # As under a client that passes on few variables.
        (larkwatch.folder / "manager/no-systemctl").touch()

    await (await larkwatch.shim()).call("hook_list")
    server = await eventually(lambda: larkwatch.server)
    assert (server.pid == service_manager.main_pid(larkwatch.folder / "manager")) is is_in_reach
    assert psutil.Process(server.pid).environ()["LARKWATCH_MAX_AGENTS"] == "7"


async def test_a_refused_hook_leaves_no_key_and_a_warning_stays_with_its_hook(larkwatch, mei):
    async def add(name, *options, **shell):
        return await larkwatch.run("hook", "add", name, "--chat", mei.open_id, *options, **shell)

    await larkwatch.serve()
    assert (await add("a", "--secret-env", "KEY", "--event", "a/b", KEY="dummy")).status == 1
    assert SecretStore(larkwatch.home).values() == {}
    assert "--prompt" in (await add("a", "--prompt", "")).stderr
    assert (await add("first", "--event", "psuh")).status == 0
    assert (await add("second", "--secret-env", "$KEY", KEY="dummy")).status == 0
    listed = (await larkwatch.run("hook", "list")).stdout
    assert listed.index("first") < listed.index("nearest is push") < listed.index("second")


async def test_under_launchd_a_failure_to_start_is_told_and_a_second_install_mends_it(larkwatch, monkeypatch):
    for name, value in larkwatch.environment.items():
        monkeypatch.setenv(name, value)
    manager = Launchd(larkwatch.home)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("LARKWATCH_PORT", port := str(taken.getsockname()[1]))
        with pytest.raises(Refusal, match=f"installed, but has not started.*{port}"):
            await asyncio.to_thread(list, lifecycle.install(manager))

    monkeypatch.setenv("LARKWATCH_PORT", "0")
    await asyncio.to_thread(list, lifecycle.install(manager))
    await larkwatch.reachable()
    assert manager.state().pid == larkwatch.server.pid
    await asyncio.to_thread(list, lifecycle.uninstall(manager))
    assert (larkwatch.server, manager.path.exists()) == (None, False)
    assert (
        f"launchctl bootout gui/{os.getuid()}/larkwatch" in (larkwatch.folder / "manager/calls").read_text()
    )
