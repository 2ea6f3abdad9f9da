"""The real Alertmanager drives an incident's card, across a kill -9 of ours."""

import json

import pytest

from tests.support.alertmanager import program, running_alertmanager
from tests.support.process import eventually, free_port

pytestmark = pytest.mark.heavy


async def test_a_firing_repeats_recoveries_a_new_firing_and_a_silence(
    larkwatch, feishu, mei, store, tmp_path
):
    program()
    group = feishu.group("On call", members=[mei], topics=True)
    larkwatch.environment["LARKWATCH_PORT"] = str(free_port())
    await larkwatch.serve()
    added = await larkwatch.run("monitor", "add", "prometheus", "--chat", group.id, "--json")
    _, receivers = json.loads(added.stdout)["setup"]["Alertmanager"].split("\n", 1)

    def cards():
        return [message for message in group.from_bot if not message.root_id]

    async def card_says(*words):
        await eventually(lambda: cards() and all(one in cards()[0].text for one in words))

    async with running_alertmanager(tmp_path / "alertmanager", receivers) as alertmanager:
        await alertmanager.fire("db-1", "db-2")
        await card_says("Firing: DiskFull", "db-1", "db-2")
        await eventually(lambda: store.rows("SELECT * FROM incident WHERE repeats >= 2"))

        await larkwatch.crash()
        await alertmanager.recover("db-2")
        await eventually(lambda: "connection refused" in (tmp_path / "alertmanager/log").read_text())
        await larkwatch.serve()
        await card_says("Firing: DiskFull", "1 firing", "1 recovered", "Repeats:")

        await alertmanager.recover("db-1")
        await card_says("Recovered: DiskFull", "Recovered after")

        await alertmanager.fire("db-1", "db-2")
        await card_says("Firing: DiskFull", "Reopened: 1")

        # Alertmanager now calls the group resolved, although db-1 still fires.
        await alertmanager.silence("db-1")
        await alertmanager.recover("db-2")
        await card_says("Stale: DiskFull", "1 no longer reported", "1 recovered")

    assert len(cards()) == len(store.rows("SELECT * FROM alert")) == 1
    assert not store.rows("SELECT * FROM event WHERE outcome IN ('failed', 'refused')")
    assert not feishu.violations
