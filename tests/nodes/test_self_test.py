"""`doctor --full` beside one node, while Feishu reaches another."""

import pytest

from bot.doctor.full import run
from bot.doctor.full.samples import sample_cards
from bot.process.lock import ServerLock
from tests.nodes.conftest import STORAGE_KEY
from tests.support.process import ENCRYPT_KEY, VERIFICATION_TOKEN
from tests.support.self_test import SelfTestRun

pytestmark = pytest.mark.postgres


async def test_the_other_node_passes_on_what_is_written_for_the_test(
    cluster, feishu, clock, mei, tmp_path, monkeypatch
):
    monkeypatch.setattr(run, "sample_cards", lambda *given: dict(list(sample_cards(*given).items())[:3]))
    feishu.configuration.callback_type = "webhook"
    ours, other = await cluster.start("ours", "other")
    for name, value in {
        "LARK_DOMAIN": feishu.url,
        "LARK_APP_ID": feishu.app_id,
        "LARK_APP_SECRET": feishu.app_secret,
        "LARK_ENCRYPT_KEY": ENCRYPT_KEY,
        "LARK_VERIFICATION_TOKEN": VERIFICATION_TOKEN,
        "LARKWATCH_TRANSPORT": "webhook",
        "LARKWATCH_DATABASE_URL": cluster.store.url,
        "LARKWATCH_STORAGE_KEY": STORAGE_KEY,
    }.items():
        monkeypatch.setenv(name, value)
    lock = ServerLock(ours.home, detached=False)
    lock.announce(ours.url)
    doctor = SelfTestRun(feishu, ours.home, clock, tmp_path / "report.json")
    try:
        report = await doctor.run()
    finally:
        await doctor.interrupt()
        lock.release()
    assert (doctor.passed, report["complete"], doctor.left) == (True, True, [])
    assert {await other.decision_on(one) for one in doctor.written} == {("handled", "self_test")}
