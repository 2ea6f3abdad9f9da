"""Someone using a `/schedules` card."""

import json
import re

from sandbox.cards import view
from sandbox.cards.forms import Exact
from tests.support.idle import idle


class Menu:
    def __init__(self, person, message):
        self.person, self.message, self.typed = person, message, {}

    @classmethod
    async def opened_by(cls, person, **where):
        asked = await person.says("/schedules", mention_bot=bool(where), **where)
        await idle()
        (message,) = [one for one in asked.chat.from_bot if one.replied_to is asked]
        return cls(person, message)

    @property
    def text(self):
        return self.message.text

    @property
    def chinese(self):
        return "\n".join(re.findall(r'"zh_cn": "(.*?)"', json.dumps(self.message.card, ensure_ascii=False)))

    @property
    def listed(self):
        return re.findall(r"^#\d+ (.*)", self.text, re.MULTILINE)

    def field(self, key, seen=None):
        """Its name is the key and the form's number."""
        elements = self._elements(seen)
        return next(element for element in elements if re.fullmatch(rf"{key}_\d+", element.get("name", "")))

    def options(self, name):
        return [view.english(option["text"]) for option in self.field(name)["options"]]

    async def press(self, *labels, seen=None):
        for label in labels:
            result = await self._settled(self.person.clicks(self.message, label, seen=seen))
        return result

    async def press_beside(self, name, label):
        """The button on the row of the schedule with that name, or with that # and id."""
        elements = self._elements()
        words = [view.english(element.get("text")) for element in elements]
        heading = f"{name} .*" if name.startswith("#") else rf"#\d+ {re.escape(name)}"
        row = next(at for at, text in enumerate(words) if re.fullmatch(heading, text))
        return await self._settled(self.person.uses(self.message, words.index(label, row)))

    async def save(self, *, seen=None, **fields):
        """Like a client that keeps what was typed by each field's name, for as long as the message lasts."""
        self.typed |= {Exact(self.field(key, seen)["name"]): value for key, value in fields.items()}
        names = {element.get("name") for element in self._elements(seen)}
        answers = {name: value for name, value in self.typed.items() if name in names}
        return await self._settled(self.person.submits(self.message, answers, seen=seen))

    async def create(self, text, rule="daily 9:00", **fields):
        await self.press("New")
        return await self.save(text=text, rule=rule, **fields)

    def _elements(self, seen=None):
        return [element for element, _ in view.walk(view.elements_of(seen or self.message.card))]

    async def _settled(self, click):
        """A second passes, or the next click would be half of a double click."""
        result = await click
        assert result.error is None, result.reason
        await self.person._tenant.clock.advance(seconds=1)
        return result


async def stored(bot):
    """The oldest first."""
    return (await bot.call("schedule_list"))["schedules"][::-1]


async def schedule(bot, name, spec="daily 09:00", **settings):
    given = {"schedule_type": "message", "prompt": f"Time for {name}"} | settings
    return (await bot.call("schedule_create", name=name, spec=spec, **given))["schedule_id"]
