"""Makes the events, and remembers what was asked."""

import asyncio
import itertools
import random
from collections import Counter

from benchmarks.chaos.agents import Attached, ask, done
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.company import PASSAGE, Company
from benchmarks.chaos.script import Act
from sandbox import Feishu, Message, Person
from sandbox.state.comments import Comment

CONFIRM = "Confirm"
ON_ITS_WAY = "SELECT 1 FROM delivery WHERE uid = ? AND state IN ('queued', 'sending')"


class Traffic:
    def __init__(self, feishu: Feishu, company: Company, attached: Attached, cluster: Cluster) -> None:
        self._cluster = cluster
        self._feishu, self._company, self._attached = feishu, company, attached
        self._numbers = itertools.count(1)
        self.said: dict[int, Message | Comment] = {}
        self.promised: dict[int, Person] = {}
        """Clicks and fires, by whose private chat their answer belongs in."""
        self.clicks: list[str] = []
        """The event ids of those that were acknowledged."""
        self.schedules: list[str] = []
        self.made: Counter[Act] = Counter()

    async def act(self, act: Act, events: int, chance: random.Random) -> None:
        company = self._company
        match act:
            case Act.TO_ATTACHED | Act.TO_BUILT_IN:
                people = company.with_attached if act is Act.TO_ATTACHED else company.with_built_in
                await self._write(chance.choice(people), events)
            case Act.CLICKS:
                await self._confirm(chance.choice(company.with_attached), events, chance)
            case Act.ALERT:
                number, group = next(self._numbers), chance.choice(company.groups)
                self.said[number] = await company.monitor.says(f"{ask(number)} is down", chat=group)
            case Act.COMMENT:
                number, author = next(self._numbers), chance.choice([company.owner, company.reviewer])
                document = chance.choice(company.documents)
                self.said[number] = await author.comments(
                    document, ask(number), quote=PASSAGE, mention_bot=True
                )
            case Act.FIRE:
                await self._schedule(chance.choice(company.with_attached), chance)
        self.made[act] += events

    async def click(self, person: Person, card: Message, label: str) -> None:
        """Feishu never resends a click, so the person presses until no error is shown."""
        seen = card.card
        while (result := await person.clicks(card, label, seen=seen)).error:
            await asyncio.sleep(0.5)
            await self._feishu.connected()
        self.clicks.append(result.event_id)

    async def _write(self, person: Person, lines: int) -> None:
        for _ in range(lines):
            number = next(self._numbers)
            self.said[number] = await person.says(ask(number))

    async def _confirm(self, person: Person, presses: int, chance: random.Random) -> None:
        """However often it is pressed, the agent should hear of it once."""
        number = next(self._numbers)
        self.promised[number] = person
        title, earlier = f"question-{number}", len(person.chat.from_bot)
        sent = await self._attached.call(
            chance.choice(self._attached.senders),
            "feishu_im_send_confirm",
            receive_id=person.chat.id,
            title=title,
            responders=[person.open_id],
            context={"request": ask(number)},
        )
        while sent.get("queued") and await self._cluster.rows(ON_ITS_WAY, sent["delivery_id"]):  # noqa: ASYNC110
            await asyncio.sleep(1)
        if card := next((one for one in person.chat.from_bot[earlier:] if one.title == title), None):
            await asyncio.gather(*(self.click(person, card, CONFIRM) for _ in range(presses)))

    async def _schedule(self, person: Person, chance: random.Random) -> None:
        number = next(self._numbers)
        self.promised[number] = person
        made = await self._attached.call(
            chance.choice(self._attached.senders),
            "schedule_create",
            spec=f"in {chance.randint(2, 8)}s",
            name=f"schedule-{number}",
            schedule_type="message",
            prompt=done([number]),
            chat_id=person.chat.id,
        )
        self.schedules.append(made["schedule_id"])
