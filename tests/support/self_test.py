"""Runs `doctor --full` in this process, with an owner who does what its cards ask."""

import asyncio
import json
import re

from bot.doctor.full.run import FullOptions
from bot.doctor.runner import run_doctor
from tests.support.idle import idle

PRIVATE_WORDS = "my private words"
STEP = "Self-test: step"


class SelfTestRun:
    def __init__(self, feishu, home, clock, report):
        self.feishu, self.home, self.clock, self.path = feishu, home, clock, report
        self.owner, self.group, self.written, self.answers = feishu.owner, None, [], "Yes"
        self._done = set()

    def begin(self, group=None, *, chat_id=None, as_json=False):
        self.group = group
        options = FullOptions(self.path, 60, chat_id or (group and group.id))
        self.running = asyncio.create_task(
            run_doctor(self.home, self.clock, as_json=as_json, live_seconds=None, full=options)
        )

    async def next_step(self):
        """The next card that asks for something, or None once the test is over."""

        def new():
            cards = (one for one in self.owner.chat.from_bot if one.card and one.id not in self._done)
            return next((one for one in cards if (one.title or "").startswith(STEP)), None)

        asked = asyncio.ensure_future(self.feishu.until(new))
        await self.clock.run(asyncio.wait([asked, self.running], return_when=asyncio.FIRST_COMPLETED))
        if not asked.done():
            asked.cancel()
            return None
        self._done.add(asked.result().id)
        return asked.result()

    async def finish(self, *, skip=False):
        while card := await self.next_step():
            await self.clock.run(self.owner.clicks(card, "Skip") if skip else self.do(card))
        self.passed = await self.running
        await idle()
        return self.report

    async def interrupt(self):
        """Does what Ctrl-C does."""
        if self.running.cancel():
            await self.clock.run(asyncio.wait([self.running]))

    async def run(self, group=None, **options):
        self.begin(group)
        return await self.finish(**options)

    @property
    def report(self):
        return json.loads(self.path.read_text(encoding="utf-8"))

    @property
    def left(self):
        chats = [self.owner.chat, *([self.group] if self.group else [])]
        return [
            one
            for chat in chats
            for one in chat.messages
            if one.sender is self.feishu.bot and not one.recalled
        ]

    async def do(self, card):
        feishu, owner, asked = self.feishu, self.owner, card.text
        if "Press me" in asked:
            for _ in range(2):
                assert (await owner.clicks(card, "Press me")).toast == "Noted."
        elif "Change nothing" in asked:
            await owner.submits(card, {}, button="First")
            await owner.submits(card, {}, button="Second")
        elif "a picture and" in asked:
            row = [
                {"tag": "text", "text": PRIVATE_WORDS},
                {"tag": "img", "image_key": feishu.upload_image(b"png")},
            ]
            self.written.append(await owner.sends("post", {"content": [row]}))
        elif "voice" in asked:
            self.written.append(await owner.sends_voice(b"opus", PRIVATE_WORDS))
        elif "combined" in asked:
            self.written.append(await owner.forwards(owner.chat.messages[-3:-1]))
        elif "by itself" in asked:
            self.written.append(await owner.sends("interactive", card.card))
        elif "@all" in asked:
            self.written.append(
                await owner.says(PRIVATE_WORDS, chat=self.group, mention_bot=True, mention_all=True)
            )
        elif code := re.search(r"lw-\w+-(hook|app)", asked):
            other = feishu.other_app(f"Other {code[1]}", webhook=code[1] == "hook")
            self.written.append(await other.says(code[0], chat=self.group))
            await owner.clicks(card, "Done")
        elif "blank document" in asked:
            await owner.comments(feishu.document("My notes", with_bot=False), PRIVATE_WORDS, mention_bot=True)
        else:
            await owner.submits(
                card, dict.fromkeys(re.findall(r"question_\d", json.dumps(card.card)), self.answers)
            )
