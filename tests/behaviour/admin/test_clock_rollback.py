"""The bot's clock is set back, and Feishu's is not: nothing stalls, and nothing is done twice."""

from datetime import timedelta

import pytest

from sandbox import Feishu
from tests.support.agent import texts
from tests.support.polled import Polled


class TrueTime:
    def __init__(self, clock):
        self._clock, self.now, self.sleep = clock, clock.steady, clock.sleep

    def call_at(self, when, callback):
        return self._clock.call_after((when - self.now()).total_seconds(), callback)


@pytest.fixture
async def feishu(clock):
    async with Feishu(clock=TrueTime(clock)) as feishu:
        yield feishu
        assert not feishu.violations


async def test_a_schedule_keeps_to_the_new_time_and_repeats_no_run(bot, clock, mei):
    await bot.call("schedule_create", spec="cron 30 * * * *", schedule_type="message", prompt="Stretch.")
    await clock.advance(minutes=31)
    assert mei.unread().count("Stretch.") == 1

    await clock.step_back(hours=1)
    await clock.advance(minutes=118)
    assert mei.unread() == []
    await clock.advance(minutes=1)
    assert mei.unread() == ["Stretch."]


async def test_pacing_retries_and_reconnecting_take_no_longer(bot, feishu, clock, mei):
    for number in range(5):
        await bot.call("feishu_im_send", receive_id=mei.chat.id, text=str(number))
    await clock.step_back(hours=1)
    assert (await bot.call("feishu_im_send", receive_id=mei.chat.id, text="paced"))["sent"]

    feishu.faults.fail("send", status=502, times=None)
    await bot.call("feishu_im_send", receive_id=mei.chat.id, text="retried")
    feishu.faults.clear()
    await feishu.drop_connections()
    await clock.step_back(hours=1)
    await clock.advance(seconds=10)
    assert (mei.unread()[5:], feishu.connections) == (["paced", "retried"], 1)


async def test_a_token_is_renewed_by_its_real_age(bot, feishu, clock, mei):
    await clock.step_back(hours=1)
    await clock.advance(minutes=121)
    await bot.call("feishu_im_send", receive_id=mei.chat.id, text="hello")
    assert [call.code for call in feishu.calls_to("send")] == [0]


async def test_a_silent_clients_lease_lasts_no_longer(bot, clock, mei):
    silent, heir = await bot.attach("silent"), await bot.attach("heir")
    await mei.says("are you there?")
    await silent.watch()
    await clock.step_back(hours=3)
    await clock.advance(minutes=29)
    assert texts(await heir.watch(timeout=1)) == []
    assert texts(await heir.watch(timeout=120)) == ["are you there?"]


async def test_the_hour_of_a_uuid_is_not_stretched(bot, feishu, clock, lin):
    feishu.faults.disconnect("send", after_applying=True)
    feishu.faults.fail("send", status=502, times=None)
    queued = await bot.call("feishu_im_send", receive_id=lin.open_id, text="once")
    await clock.advance(minutes=40)
    await clock.step_back(minutes=30)
    await clock.advance(minutes=25)
    feishu.faults.clear()
    await clock.advance(minutes=2)
    assert lin.unread() == ["once"]
    (delivery,) = bot.rows("SELECT state FROM delivery WHERE uid = ?", queued["delivery_id"])
    assert delivery["state"] == "uncertain"


async def test_a_step_while_we_were_down_holds_up_no_conversation(bot, feishu, clock, mei):
    feishu.faults.fail("send", status=502, times=None)
    await bot.call("feishu_im_send", receive_id=mei.chat.id, text="from before")
    await bot.stop()
    feishu.faults.clear()
    await clock.step_back(hours=8)
    await bot.start()
    assert mei.unread() == ["from before"]


@pytest.mark.parametrize("is_down", [False, True], ids=["running", "down"])
@pytest.mark.parametrize("is_enrolled_ahead", [False, True], ids=["enrolled before", "enrolled meanwhile"])
async def test_polling_goes_on_and_skips_no_alert(
    stopped_bot, feishu, clock, topics, is_down, is_enrolled_ahead
):
    polled, pager = Polled(stopped_bot), feishu.other_app("Pager")
    if not is_enrolled_ahead:
        polled.enrol(topics)
    await clock.jump(hours=8)
    clock.rolled_back -= timedelta(hours=8)  # Feishu's time did not jump.
    if is_enrolled_ahead:
        polled.enrol(topics)
    await polled.start()
    await clock.advance(minutes=30)
    if is_down:
        await stopped_bot.stop()
    alerts = [await pager.says("db-03 is down", chat=topics)]
    await clock.step_back(hours=8)
    if is_down:
        await polled.start()
    await clock.advance(minutes=1)
    alerts.append(await pager.says("db-04 is down", chat=topics))
    await clock.advance(minutes=30)
    taken_up = stopped_bot.rows("SELECT message_id FROM alert ORDER BY id")
    assert [row["message_id"] for row in taken_up] == [alert.id for alert in alerts]
