"""A disk that is really full: a small file system, which only this test's own processes can see."""

import asyncio
import errno
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import aiohttp
import pytest

from bot.protocol import IN_DOUBT_KEY
from core.home import Home
from tests.support.process import Larkwatch, eventually, texts_in

SMALL_DISK = "TEST_SMALL_DISK"
IN_A_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
MOUNT_AND_RUN = f'mount -t tmpfs -o size=16m small "${SMALL_DISK}" && exec "$@"'

pytestmark = pytest.mark.slow


def fill(path):
    with path.open("wb", buffering=0) as ballast, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        while True:
            ballast.write(bytes(4096))


async def health_of(larkwatch):
    async with aiohttp.request("GET", f"{larkwatch.server.url}/healthz") as response:
        return response.status, (await response.json())["problem"]


async def ride_out_a_full_disk(larkwatch, mei, ballast):
    feishu = larkwatch.feishu
    server = await larkwatch.serve()
    async with larkwatch.agent("stdio") as agent:
        await agent.watch(timeout=0.001)
        before = await mei.says("before")
        assert texts_in(await agent.watch()) == ["before"]
        # Feishu takes a reply, and the disk is full by the time that we can note it.
        feishu.faults.hang("send", after_applying=True)
        sending = asyncio.create_task(agent.call("feishu_im_send", reply_to=before.id, text="Once."))
        await eventually(lambda: mei.chat.from_bot)
        fill(ballast)
        feishu.faults.clear()

        during = await mei.says("during")
        status, problem = await health_of(larkwatch)
        assert (during.acknowledged, status, "disk is full" in problem) == (False, 503, True)
        refused = await agent.client.call_tool("feishu_im_send", {"reply_to": before.id, "text": "Never."})
        assert "disk is full" in refused.content[0].text
        assert refused.meta[IN_DOUBT_KEY]

        ballast.unlink()
        await sending
        feishu.replay()
        await eventually(lambda: during.acknowledged)
        assert texts_in(await agent.watch()) == ["during"]
        assert (await agent.watch(timeout=0.001))["timed_out"]
        assert await health_of(larkwatch) == (200, None)

    fill(ballast)
    server.terminate()
    assert await server.wait() == 0
    no_room = await larkwatch.run("serve")
    assert (no_room.status, "Traceback" in no_room.stderr) == (1, False), no_room.stderr
    assert "disk" in no_room.stderr.splitlines()[-1]

    ballast.unlink()
    await larkwatch.serve()
    async with larkwatch.agent("stdio") as agent:
        await agent.call("feishu_im_send", reply_to=during.id, text="Next.")
    assert mei.unread() == ["Once.", "Next."]


async def test_nothing_is_acknowledged_until_there_is_room(request, tmp_path, feishu, mei):
    if disk := os.environ.get(SMALL_DISK):
        async with Larkwatch(tmp_path, feishu) as larkwatch:
            larkwatch.home = Home(Path(disk) / "home")
            larkwatch.environment["LARKWATCH_HOME"] = str(larkwatch.home.path)
            await ride_out_a_full_disk(larkwatch, mei, Path(disk) / "ballast")
        return
    run = partial(asyncio.to_thread, subprocess.run, capture_output=True, text=True, check=False)
    if not shutil.which("unshare") or (await run([*IN_A_NAMESPACE, "true"])).returncode:
        pytest.skip("needs Linux's user and mount namespaces")
    scratch = f"--basetemp={tmp_path / 'inside'}"
    again = [sys.executable, "-m", "pytest", "-q", "-m", "slow", "--tb=short", request.node.nodeid, scratch]
    (tmp_path / "disk").mkdir()
    inside = await run(
        [*IN_A_NAMESPACE, "sh", "-c", MOUNT_AND_RUN, "sh", *again],
        env=os.environ | {SMALL_DISK: str(tmp_path / "disk")},
        cwd=request.config.rootpath,
    )
    assert inside.returncode == 0, inside.stdout + inside.stderr
