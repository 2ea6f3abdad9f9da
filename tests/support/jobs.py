"""Making, approving and awaiting automation jobs. Their scripts run in real time, on a clock that stands still."""

import asyncio
import re
import textwrap
from pathlib import Path

import psutil

from tests.support.hosting import REAL_SECONDS
from tests.support.idle import idle

DOCS = Path(__file__).parents[2] / "docs" / "jobs.md"


def documented_example(url):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", DOCS.read_text(encoding="utf-8"))
    script, replaced = re.subn(r"https://shop\.example/api/price", url, example)
    assert replaced == 1
    return script


def script_of(body):
    return "def run(event, state, emit):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")


def hanging(pids):
    return script_of(f"""
        import os, subprocess, sys, time
        away = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"], start_new_session=True)
        print("about to hang")
        emit("never")
        with open({str(pids)!r}, "w") as file:
            space = os.stat("/proc/self/ns/pid").st_ino if sys.platform == "linux" else 0
            file.write(f"{{os.getpid()}}@{{space}} {{away.pid}}@{{space}}")
        time.sleep(120)
    """)


def lives(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Jobs:
    def __init__(self, bot):
        self.bot, self.owner = bot, bot.feishu.owner

    async def card(self):
        """The latest that asks for approval."""
        await self.bot.clock.advance(seconds=2)
        return next(m for m in self.owner.chat.from_bot[::-1] if m.card and "Approve" in m.buttons)

    async def answer(self, button="Approve"):
        card = await self.card()
        await self.owner.clicks(card, button)
        await idle()
        return card

    async def pending(self, script, name="Check", **settings):
        made = await self.bot.call("automation_job_create", name=name, script=script, **settings)
        return made["automation_job_id"]

    async def approved(self, script, **settings):
        job = await self.pending(script, **settings)
        await self.answer()
        return job

    async def until(self, condition):
        async with asyncio.timeout(REAL_SECONDS):
            await idle()
            while not (found := condition()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        await idle()
        return found

    async def finished(self):
        """Every run, once none is queued or going."""
        await self.until(lambda: not self.bot.rows("SELECT 1 FROM job_run WHERE finished_at IS NULL"))
        return self.bot.rows("SELECT * FROM job_run ORDER BY id")

    async def test(self, job, **arguments):
        """Unlike `bot.call`, it does not move the clock to the script's time limit."""
        body, token = arguments | {"automation_job_id": job}, self.bot.home.operator_token()
        return await (
            await self.bot.request("POST", "/api/automation_job_test", token=token, json=body)
        ).json()

    async def read(self, job, **arguments):
        return await self.bot.call("automation_job_get", automation_job_id=job, **arguments)
