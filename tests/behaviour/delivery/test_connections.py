"""Reports to Slack and Discord."""

import re
import threading
from datetime import timedelta

import pytest

from bot.doctor.integrations import check_connection_webhook
from cards.delivery import connections as outside
from core.config.connections import Connection
from core.config.loader import load_settings
from core.errors import Refusal
from core.secret_store import SecretStore
from tests.support.agent import ToolError
from tests.support.model import answer
from tests.support.outside import DROP, HANG, SECRET, Discord, Slack
from tests.support.schedule_menu import Menu, stored
from tests.support.schedules import Conversation, next_fire, notices, reports, runs, schedule

IN_SLACK, IN_DISCORD = "⏰ Daily · Scheduled\nStand-up", "**⏰ Daily · Scheduled**\nStand-up"


@pytest.fixture
async def slack(clock):
    async with Slack(clock) as slack:
        yield slack


@pytest.fixture
async def discord(clock):
    async with Discord(clock) as discord:
        yield discord


@pytest.fixture
def connections(slack, discord, monkeypatch, stopped_bot, caplog, mei):
    monkeypatch.setenv("DEV_WEBHOOK", f"{discord.url}?thread_id=7\n")
    stopped_bot.settings["connections"] = {
        "ops": {"kind": "slack", "url": slack.url},
        "dev": {"kind": "discord", "url_env": "DEV_WEBHOOK"},
    }
    yield stopped_bot.settings["connections"]
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert SECRET not in "".join([*logged, *(message.text for message in mei.chat.from_bot)])
    assert SECRET.encode() not in stopped_bot.stored_bytes()


async def message_to(bot, *targets):
    return await schedule(
        bot, "in 1m", "Stand-up", name="Daily", schedule_type="message", deliver_to=list(targets)
    )


async def states(bot, made):
    return [one["state"] for one in (await runs(bot, made))[-1]["delivery"]]


async def test_a_long_report_arrives_whole_headed_paced_and_mentions_nobody(
    connections, hosted, large_chunks, model, mei, slack, discord, monkeypatch
):
    threads, split = set(), outside.split_markdown
    monkeypatch.setattr(
        outside, "split_markdown", lambda *a, **k: threads.add(threading.current_thread()) or split(*a, **k)
    )
    await hosted.start()
    lines = [f"- **job {number}** failed, @everyone <!channel> <@123>" for number in range(300)]
    model.will(answer("\n".join(lines)))
    made = await schedule(hosted.bot, "in 1m", name="Nightly <!here>", deliver_to="OPS, dev, ops")
    await hosted.clock.advance(minutes=2)

    assert slack.texts[0].startswith("⏰ Nightly &lt;!here&gt; · Scheduled\n• *job 0* failed")
    assert discord.texts[0].startswith("**⏰ Nightly \\<!here> · Scheduled**\n- **job 0** failed")
    for service in (slack, discord):
        assert re.findall(r"job (\d+)", "".join(service.texts)) == [str(number) for number in range(300)]
        assert (len(service.posts) > 5, service.limited, service.mentions) == (True, 0, [])
    assert threads and threading.current_thread() not in threads
    assert discord.posts[0]["query"] == {"thread_id": "7", "wait": "true"}
    assert (await states(hosted.bot, made), reports(mei.chat)) == (["sent", "sent"], [])


async def test_an_attached_agents_report_goes_there_too(connections, bot, agent, slack):
    await agent.call("schedule_create", spec="in 1m", prompt="Check CI", name="CI", deliver_to=["ops"])
    result = await agent.send(run_id=(await next_fire(agent))["run_id"], text="All green")
    assert (result["sent"], slack.texts) == (True, ["⏰ CI · Scheduled\nAll green"])


async def test_an_attached_agent_hears_which_target_was_missed(connections, bot, agent, mei, slack):
    slack.deleted = True
    await agent.call("schedule_create", spec="in 1m", prompt="Check CI", deliver_to=["ops", "origin"])
    result = await agent.send(run_id=(await next_fire(agent))["run_id"], text="All green")
    assert (result["sent"], list(result["failed_targets"])) == (True, ["ops"])
    assert "no_service" in result["failed_targets"]["ops"] and len(notices(mei, "did not reach ops")) == 1

    await agent.call("schedule_create", spec="in 1m", prompt="Check CI", deliver_to=["ops"])
    with pytest.raises(ToolError, match=r"To ops: Not sent\..*The run is complete"):
        await agent.send(run_id=(await next_fire(agent))["run_id"], text="All green")


async def test_what_was_surely_not_taken_is_tried_again_when_the_service_says(
    connections, bot, clock, mei, slack, discord
):
    slack.faults.append((429, {"Retry-After": "30"}))
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset-After": "1.5"}
    discord.faults.extend([502, 503, (429, spent | {"Retry-After": "1500"})])  # In milliseconds.
    made = await message_to(bot, "ops", "dev")
    await clock.advance(seconds=89)
    assert await states(bot, made) == ["pending", "sent"]
    await clock.advance(seconds=1)
    assert slack.times[1] - slack.times[0] == timedelta(seconds=30)
    assert (slack.texts, discord.texts, notices(mei, "reach")) == ([IN_SLACK], [IN_DISCORD], [])


@pytest.mark.parametrize("fault", [DROP, HANG, 500, "killed"])
async def test_what_may_have_arrived_is_not_repeated(connections, bot, clock, mei, slack, fault):
    slack.faults.append(HANG if fault == "killed" else fault)
    made = await message_to(bot, "ops")
    await clock.advance(minutes=1)
    if fault == "killed":
        await bot.kill()
        await bot.start()
    await clock.advance(minutes=20)
    assert (len(slack.times), await states(bot, made)) == (1, ["uncertain"])
    assert len(notices(mei, "A report may not have reached ops")) == 1


async def test_an_outage_is_told_once_and_outlasted_however_long(connections, bot, clock, mei, slack):
    await slack.go_away()
    made = await message_to(bot, "ops", "dev", "origin")
    await clock.advance(minutes=5)
    assert await states(bot, made) == ["pending", "sent", "sent"]
    (notice,) = notices(mei, "The connection ops cannot be reached")
    assert "no connection could be made" in notice.text
    await slack.come_back()
    await clock.advance(minutes=1)
    assert slack.texts == [IN_SLACK]

    await slack.go_away()
    made = await message_to(bot, "ops")
    await clock.advance(minutes=1)
    await clock.jump(days=3)
    assert (await states(bot, made), notices(mei, "did not reach ops")) == (["pending"], [])
    await slack.come_back()
    await clock.advance(minutes=2)
    assert slack.texts == [IN_SLACK] * 2


@pytest.mark.parametrize("name", ["ops", "dev"])
async def test_a_long_report_is_listed_and_retried_as_one(connections, bot, clock, mei, slack, discord, name):
    service = {"ops": slack, "dev": discord}[name]
    service.faults.extend([None, DROP, 400, 400])
    rows = 110 if name == "ops" else 65
    text = "\n".join(f"row{number:03} {'x' * 90}" for number in range(rows))
    await schedule(bot, "in 1m", text, name="Daily", schedule_type="message", deliver_to=[name])
    await clock.advance(minutes=2)
    (listed,) = (await bot.call("delivery_list"))["deliveries"]
    assert listed["parts"] == {"count": 4, "arrived": [1], "uncertain": [2], "missing": [3, 4], "waiting": []}
    assert len((await bot.call("notice_list"))["notices"]) == 1

    with pytest.raises(ToolError, match=r"--may-double.*--skip-uncertain"):
        await bot.call("retry", id=listed["delivery_id"])
    await bot.call("retry", id=listed["delivery_id"], skip_uncertain=True)
    await clock.advance(minutes=1)
    assert re.findall(r"row(\d+)", "".join(service.texts)) == [f"{number:03}" for number in range(rows)]
    assert service.texts[2].startswith("(Part 3 of 4 of an earlier message)\n")
    assert (await bot.call("delivery_list"))["deliveries"] == []


async def test_a_post_that_waits_for_ever_can_be_dismissed(connections, bot, clock, slack):
    await slack.go_away()
    await message_to(bot, "ops")
    await clock.advance(minutes=5)
    (listed,) = (await bot.call("delivery_list"))["deliveries"]
    assert (listed["state"], listed["can_dismiss"]) == ("queued", True)
    await bot.call("dismiss", id=listed["delivery_id"])
    await slack.come_back()
    await clock.advance(minutes=5)
    assert (slack.texts, (await bot.call("status"))["undelivered"]["queued"]) == ([], 0)


async def test_a_connection_that_is_off_gone_or_revoked_is_named(
    connections, bot, clock, mei, slack, discord
):
    await bot.restart(connections=connections | {"old": connections["ops"]})
    made = await message_to(bot, "ops", "dev", "old")
    await bot.restart(connections=connections | {"ops": connections["ops"] | {"enabled": False}})
    discord.deleted = True
    await clock.advance(minutes=2)
    assert (await states(bot, made), slack.times) == (["failed"] * 3, [])
    for name, cause in (
        ("ops", "switched off"),
        ("dev", "404 (10015)"),
        ("old", "no longer in the settings"),
    ):
        (notice,) = notices(mei, f"A report did not reach {name}")
        assert cause in notice.text


async def test_a_block_by_discords_firewall_is_not_blamed_on_the_webhook(
    connections, bot, clock, mei, discord
):
    await bot.restart(connections=connections)
    await message_to(bot, "dev")
    discord.blocks = True
    await clock.advance(minutes=2)
    (notice,) = notices(mei, "A report did not reach dev")
    assert "firewall" in notice.text and "new incoming webhook" not in notice.text


async def test_only_those_who_act_for_the_owner_may_choose_one(connections, hosted, mei, lin, group):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    wanted = {"spec": "daily 9:00", "prompt": "Check"}
    made = await Conversation(hosted, mei).call("schedule_create", deliver_to=["ops"], **wanted)
    assert made["deliver_to"] == ["ops"]
    for confined in (Conversation(hosted, lin), Conversation(hosted, mei, group)):
        with pytest.raises(ToolError, match="cannot include ops"):
            await confined.call("schedule_create", deliver_to=["ops"], **wanted)
    with pytest.raises(ToolError, match=r"connections \(ops, dev\)"):
        await hosted.bot.call("schedule_create", deliver_to=["opps"], **wanted)


async def test_the_owners_form_adds_and_removes_them(connections, bot, feishu, mei, group):
    feishu.quirks.rate_limits = False
    menu = await Menu.opened_by(mei)
    await menu.create("Stand-up", connections=["ops (Slack)", "dev (Discord)"])
    assert "results go to: here, ops (Slack), dev (Discord)" in menu.text
    await menu.press("Edit")
    await menu.save(text="Stand-up now")
    assert (await stored(bot))[0]["deliver_to"] == ["origin", "ops", "dev"]
    await menu.press("Edit")
    await menu.save(connections=[])
    assert (await stored(bot))[0]["deliver_to"] == ["origin"]

    in_public = await Menu.opened_by(mei, chat=group)
    await in_public.press("New")
    assert "Slack" not in str(in_public.message.card)


async def test_doctor_tells_a_live_webhook_from_a_dead_one_and_posts_nothing(clock, home, slack, discord):
    async def verdict(**table):
        finding = await check_connection_webhook("ops", Connection(**table), SecretStore(home), clock)
        assert SECRET not in finding.to_text("en")
        return finding.verdict

    for kind, service in (("slack", slack), ("discord", discord)):
        assert await verdict(kind=kind, url=service.url) == "ok"
        service.deleted = True
        assert await verdict(kind=kind, url=service.url) == "failed"
        assert await verdict(kind=kind, url=service.url, enabled=False) == "ok"
        await service.go_away()
        assert (await verdict(kind=kind, url=service.url), service.posts) == ("unknown", [])
    assert await verdict(kind="slack", url_env="NO_SUCH_WEBHOOK") == "failed"


@pytest.mark.parametrize(
    ("name", "line", "complaint"),
    [
        ("ops", "", "either url, or url_env"),
        ("ops", f'url = "hooks.slack.com/services/{SECRET}"', "with its https://"),
        ("ops", f'url = "https://discord.com/api/webhooks/1/{SECRET}"', "URL for Slack"),
        ("ops", f'url_env = "https://hooks.slack.com/services/{SECRET}"', "name of a variable"),
        ("origin", 'url_env = "OPS"', "another meaning"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_the_url(home, name, line, complaint):
    home.config.write_text(f'[connections.{name}]\nkind = "slack"\n{line}\n')
    with pytest.raises(Refusal, match=rf"connections\.{name} .*{complaint}") as refused:
        load_settings(home, {})
    assert SECRET not in str(refused.value)
