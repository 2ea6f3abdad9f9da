"""Asking why, as the operator and in a chat."""

from handlers.admin.why.states import UNANSWERED
from tests.support.idle import idle


async def story(bot, named):
    await idle()
    (told,) = (await bot.call("why", message_id=getattr(named, "id", named)))["stories"]
    return "\n".join(step["text"] for step in told["steps"])


async def ask_why(clock, person, words="", **where):
    await clock.advance(seconds=1)
    asked = await person.says(f"/why {words}".strip(), **where)
    await idle()
    return next(message.text for message in asked.chat.from_bot if message.replied_to is asked)


def assert_in_order(text, *parts):
    rest = text
    for part in parts:
        assert part in rest, f"{part!r} is missing, or too early, in:\n{text}"
        rest = rest.partition(part)[2]


async def check(bot, named, state, *parts, never=()):
    """An event's state and story. Its times must not go back, and the filter must agree with every state."""
    await idle()
    (told,) = (await bot.call("why", message_id=getattr(named, "id", named)))["stories"]
    text = "\n".join(step["text"] for step in told["steps"])
    assert told["state"] == state, text
    assert_in_order(text, *parts)
    assert not [part for part in (*never, "None") if part in text], text
    times = [step["at"] for step in told["steps"] if "at" in step]
    assert times == sorted(times)
    everything = (await bot.call("event_list"))["events"]
    unanswered = (await bot.call("event_list", unanswered=True))["events"]
    assert [one["key"] for one in unanswered] == [
        one["key"] for one in everything if one["state"] in UNANSWERED
    ]
