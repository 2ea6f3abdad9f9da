"""A checkout is on one node, and its session stays there."""

import pytest

from tests.support.repositories import repository_in

pytestmark = pytest.mark.postgres


async def test_even_the_built_in_agent_stays_with_its_checkout(cluster, mei, tmp_path):
    assistant = {"workspace": f"worktree:{repository_in(tmp_path / 'shop')}"}
    (b,) = await cluster.start("b", hosting="assistant", assistant=assistant)
    await b.hosted.ask(mei, "hello")
    await b.call("session_stop", session_id="1")
    await cluster.until(lambda: not cluster.store.rows("SELECT 1 FROM session WHERE awake_on IS NOT NULL"))
    (a,) = await cluster.start("a", hosting="assistant", assistant=assistant)

    await a.hosted.ask(mei, "again")
    assert [name for name, _ in cluster.turns()] == ["b", "b"]
    status = await a.hosted.command(mei, "/status")
    assert "Branch: larkwatch/1-" in status and "~/b/workspaces/1" in status
    assert (await a.call("checkout_list"))["checkouts"] == []
