"""An incident's card and timers, with two nodes that both run them."""

import pytest

from tests.support.incidents import Monitor, firing

pytestmark = pytest.mark.postgres


async def test_two_nodes_post_one_card_and_call_once(cluster, topics, mei, clock):
    first, second = await cluster.start("a", "b", hosting="assistant")
    prod = await Monitor.add(second, topics)
    alert = firing("web-1", clock.now(), severity="critical")
    await prod.reports(alert, then_seconds=0)
    prod.sender.bot = first
    await prod.reports(alert, then_seconds=0)
    await cluster.until(
        lambda: cluster.store.rows("SELECT 1 FROM incident WHERE repeats = 1 AND conclusion > ''")
    )

    await clock.advance(minutes=11)
    await cluster.until(lambda: prod.cards[0].buzzed)
    await cluster.until(lambda: not cluster.store.rows("SELECT 1 FROM delivery WHERE finished_at IS NULL"))
    (card,) = prod.cards
    assert [message.notified for message in prod.thread(card)] == [(), (mei.open_id,)]
    assert card.buzzed == [mei.open_id] and len(cluster.turns()) == 1
