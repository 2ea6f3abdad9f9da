"""The real Alertmanager, on loopback and without clustering."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from subprocess import DEVNULL, STDOUT

import aiohttp
import pytest

from tests.support.process import eventually, free_port

ROUTE = """
route:
  receiver: larkwatch
  group_by: [alertname]
  group_wait: 200ms
  group_interval: 1s
  repeat_interval: 2s
"""


def program():
    if found := shutil.which("prometheus-alertmanager"):
        return found
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up("This test needs Alertmanager: apt install prometheus-alertmanager")


class Alertmanager:
    """Takes alerts and silences through its API, as from Prometheus and from a person."""

    def __init__(self, http):
        self._http, self._began = http, {}

    async def fire(self, *hosts):
        self._began |= dict.fromkeys(hosts, datetime.now(UTC))
        await self._tell(hosts, until=datetime.now(UTC) + timedelta(hours=1))

    async def recover(self, *hosts):
        await self._tell(hosts, until=datetime.now(UTC))

    async def silence(self, host):
        now = datetime.now(UTC)
        silence = {
            "matchers": [{"name": "instance", "value": host, "isRegex": False}],
            "startsAt": now.isoformat(),
            "endsAt": (now + timedelta(hours=1)).isoformat(),
            "createdBy": "Lin",
            "comment": "The disk is being replaced.",
        }
        await self._post("silences", silence)

    async def _tell(self, hosts, *, until):
        alerts = [
            {
                "labels": {"alertname": "DiskFull", "instance": host, "severity": "warning"},
                "annotations": {
                    "summary": f"The disk of {host} is 95% full",
                    "runbook_url": "https://wiki.example.com/disks",
                },
                "generatorURL": "http://prometheus.example.com/graph?g0.expr=disk_used",
                "startsAt": self._began[host].isoformat(),
                "endsAt": until.isoformat(),
            }
            for host in hosts
        ]
        await self._post("alerts", alerts)

    async def _post(self, path, body):
        async with self._http.post(f"/api/v2/{path}", json=body) as response:
            assert response.status == 200, await response.text()


@asynccontextmanager
async def running_alertmanager(folder, receivers):
    """`receivers` is the part of its configuration that defines the receiver `larkwatch`."""
    folder.mkdir()
    config, log, address = folder / "alertmanager.yml", folder / "log", f"127.0.0.1:{free_port()}"
    config.write_text(ROUTE + receivers)
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            program(),
            f"--config.file={config}",
            f"--storage.path={folder / 'data'}",
            f"--web.listen-address={address}",
            "--web.external-url=http://alertmanager.example.com",
            "--cluster.listen-address=",
            env={},
            stdin=DEVNULL,
            stdout=output,
            stderr=STDOUT,
        )
    try:
        await eventually(lambda: "Listening" in log.read_text() or process.returncode is not None)
        assert process.returncode is None, log.read_text()
        async with aiohttp.ClientSession(f"http://{address}") as http:
            yield Alertmanager(http)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
