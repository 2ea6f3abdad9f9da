"""`larkwatch monitor`, as its user reads it."""

import asyncio
import re

import pytest

from tests.support.process import eventually

pytestmark = pytest.mark.heavy


async def test_add_paste_list_and_remove(larkwatch, feishu, mei):
    group = feishu.group("On call", members=[mei])
    await larkwatch.serve()
    added = await larkwatch.run("monitor", "add", "backups", "--chat", group.id)
    url = re.search(r"^url +(\S+)$", added.stdout, re.MULTILINE)[1]
    assert "This URL is loopback" in added.stdout and "The group is on watch" in added.stdout

    pasted = re.search(r"^curl .*\n.*", added.stdout, re.MULTILINE)[0]
    curl = await asyncio.create_subprocess_shell(pasted, env=larkwatch.environment)
    assert await curl.wait() == 0
    await eventually(lambda: any("Firing: Backup failed" in card.text for card in group.from_bot))

    listed = (await larkwatch.run("monitor", "list")).stdout
    assert url in listed and "On call" in listed and "last_posted_at" in listed
    assert "stays on watch" in (await larkwatch.run("monitor", "remove", "backups")).stdout
    again = await larkwatch.run("monitor", "remove", "backups")
    assert again.status == 1 and "no monitor named" in again.stderr
    assert url.rsplit("/", 1)[1] not in larkwatch.output
