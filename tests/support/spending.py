"""What a used-up allowance shows in Feishu."""

RAISE = "Raise it for today"
OPEN_TO_ALL = {"private_chats": "everyone", "guest_expert": "assistant"}


def open_cards(person):
    return [message for message in person.chat.from_bot if message.card and RAISE in message.buttons]


def told(chat):
    return [message.text for message in chat.from_bot if "You have used up" in message.text]


async def story(bot, message):
    (found,) = (await bot.call("why", message_id=message.id))["stories"]
    return "\n".join(step["text"] for step in found["steps"])
