"""Makes this format's populated database by working the real bot: `python -m tests.unit.storage.populating`.

Every table gets rows. It leaves work waiting of each kind, for tests of what must outlast an upgrade.
"""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from core.home import Home, write_private
from sandbox import Feishu
from storage.fields import to_microseconds
from tests.support.bot import Bot
from tests.support.clock import FakeClock
from tests.support.formats import CURRENT, KEY, NODE_ID
from tests.support.hosting import Hosted
from tests.support.idle import IdleLoop, count_database_work, idle
from tests.support.incidents import Monitor, firing
from tests.support.jobs import Jobs, script_of
from tests.support.menu import Menu
from tests.support.model import ScriptedModel, answer, call
from tests.support.monitors import Sender
from tests.support.on_call import OnCall
from tests.support.schedules import schedule
from tests.support.trackers import Tracker


async def talk_to_a_hosted_agent(hosted, mei):
    hosted.model.will(answer("The code word is 云雀."))
    await hosted.ask(mei, "Think of a code word.")
    await hosted.finished(await hosted.bot.call("task_submit", task="Count to three."))
    await hosted.command(mei, "/expert coder")
    card = await hosted.begin(mei, "!ask make test")
    request = await hosted.until(lambda: next((m for m in mei.chat.from_bot if "Deny" in m.buttons), None))
    await mei.clicks(request, "Deny")
    await hosted.ended(card)
    await hosted.command(mei, "/mode edits")
    hosted.bot.rows(
        "INSERT INTO question (turn_id, form, state, shown, created_at, expires_at, closed_at)"
        " SELECT MAX(id), ?, 'withdrawn', '{}', MAX(created_at), MAX(finished_at), MAX(finished_at) FROM turn",
        '{"message": "", "fields": [{"name": "port", "label": "Which port?", "kind": "text"}]}',
    )
    hosted.bot.rows("INSERT INTO turn_diff (turn_id, data) SELECT MAX(id), '{}' FROM turn")
    await hosted.command(mei, "/expert assistant")
    hosted.model.will(
        call("feishu_schedule_create", label="Stretch", cron="0 15 1 1 *"), answer("Noted: lark.")
    )
    await hosted.ask(mei, "Remind me to stretch each New Year.")


async def automate(bot, tracker):
    tracker.put(1)
    await schedule(bot, "every 1h", gate="bugs", name="Bugs")
    await bot.clock.advance(hours=1)
    await schedule(bot, "cron 0 9 1 * *", "Pay the rent.", schedule_type="message", name="Rent")
    jobs = Jobs(bot)
    job = await jobs.approved(script_of("print('checked')"))
    hook = await bot.call("hook_create", name="CI", automation_job_id=job)
    await bot.request(
        "POST", urlsplit(hook["url"]).path, json={"failed": 7}, headers={"Idempotency-Key": "7"}
    )
    await jobs.finished()
    await bot.call("console_link")


async def be_away(bot, mei):
    await bot.stop()
    await mei.says("Is this too late?", wait=False)
    await bot.clock.advance(minutes=20)
    await bot.start()
    await bot.clock.advance(minutes=1)
    await mei.clicks(next(m for m in mei.chat.from_bot if m.card and "Skip" in m.buttons), "Skip")


async def watch_a_group(on_call, mei):
    await Sender.add(on_call.bot, on_call.group)
    await on_call.alert("db-01 is down")
    on_call.pause()
    await on_call.alert("db-02 is down")
    await on_call.bot.clock.advance(seconds=10)
    on_call.pause(over=True)
    await on_call.bot.restart()
    await on_call.alert("db-03 is down")
    await on_call.bot.clock.advance(minutes=1)
    await (await Monitor.add(on_call.bot, on_call.group)).reports(firing("web-1", on_call.bot.clock.now()))
    await Menu(on_call.bot.clock, mei).edit(on_call.group)


async def leave_work_waiting(bot, feishu, mei, lin):
    agent = await bot.attach(headers={"Idempotency-Key": "once"})
    await agent.call("feishu_im_send_confirm", chat_id=mei.chat.id, title="Release?")
    agent = await bot.attach()
    authorising = await agent.begin("feishu_auth_init", module="task")
    feishu.authorisation.approve()
    await bot.clock.run(authorising)
    await agent.call("feishu_task_delete", task_guid=feishu.todos.add(mei, "Send the budget").guid)
    await agent.watch()
    await lin.says("What is on Mei's list?")
    (asked,) = (await agent.watch())["messages"]
    listing = await agent.begin("feishu_task_list")
    await mei.clicks(mei.last_card, "Allow for 10 minutes")
    await bot.clock.run(listing)
    await agent.reply(asked, "The budget.")
    await agent.watch()
    agent = await bot.attach("codex")
    await agent.watch()
    await lin.says("Is anyone there?")
    feishu.faults.hang("send")
    await agent.begin("feishu_im_send", chat_id=mei.chat.id, text="This was on its way.")
    await idle()


async def populate(home):
    clock = FakeClock()
    async with Feishu(clock=clock) as feishu, ScriptedModel() as model, Tracker(clock) as tracker:
        bot, mei, lin = Bot(feishu, home, clock), feishu.owner, feishu.person("Lin")
        hosted = Hosted(bot, model)
        group = feishu.group("On call", members=[mei, lin], topics=True)
        on_call = OnCall(hosted, group, feishu.other_app("Monitor"), lin)
        try:
            await hosted.start(
                node_name="populated",
                allow_users=[lin.open_id],
                guest_expert="watch",
                queries={"bugs": tracker.query()},
                group_watch={"review": True},
            )
            await talk_to_a_hosted_agent(hosted, mei)
            await automate(bot, tracker)
            on_call.enrol()
            await be_away(bot, mei)
            await watch_a_group(on_call, mei)
            await leave_work_waiting(bot, feishu, mei, lin)
            # Only nodes on PostgreSQL pass files through the database.
            part = ("dl_shared", b"\x00\xffpart", to_microseconds(clock.now()))
            bot.rows("INSERT INTO file_part (name, data, created_at) VALUES (?, ?, ?)", *part)
            bot.rows("INSERT INTO guest_group (id, name, experts) VALUES ('oc_team', 'Team', '[\"watch\"]')")
            bot.rows(
                "INSERT INTO kept_message (id, chat_id, sender_id, expires_at)"
                " SELECT MIN(id), 'oc_p2p_sam', 'ou_sam', MIN(received_at) FROM event"
            )
            bot.rows(
                "INSERT INTO card_copy (original, copy, person, created_at)"
                " SELECT MIN(uid), MAX(uid), ?, MAX(created_at) FROM delivery",
                lin.open_id,
            )
            bot.rows(
                "INSERT INTO audit_entry (at, via, kind, action, subject, before, after)"
                " VALUES (?, 'cli', 'reload', 'changed', '', '{}', '{}')",
                to_microseconds(clock.now()),
            )
            with closing(sqlite3.connect(home.database)) as database:  # As a kill would leave it.
                return "".join(f"{statement}\n" for statement in database.iterdump())
        finally:
            feishu.faults.clear()
            await bot.close()


def main():
    count_database_work()
    with TemporaryDirectory() as folder, asyncio.Runner(loop_factory=IdleLoop) as runner:
        home = Home(Path(folder, "home"))
        home.create()
        write_private(home.path / "key", KEY)
        write_private(home.path / "node-id", NODE_ID)
        dump = runner.run(populate(home)).replace(folder, "/nowhere")
    CURRENT.parent.mkdir(exist_ok=True)
    CURRENT.write_text(dump, encoding="utf-8")


if __name__ == "__main__":
    main()
