"""Looking at what an agent got away with."""

from urllib.parse import quote

ASKING = "Let the agent use your rights?"


def in_folder(folder):
    return {"Larkwatch-Workspace": quote(str(folder))}


def files_in(*chats):
    return [message.data for chat in chats for message in chat.from_bot if message.data]


def questions(owner):
    return [message for message in owner.chat.from_bot if message.title == ASKING]


def last_policy(bot):
    return bot.rows("SELECT policy FROM turn ORDER BY id")[-1]["policy"]
