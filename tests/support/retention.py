"""Lets a bot's data grow old, and looks at what is left."""

import os

from tests.support.idle import idle


async def away(bot, **duration):
    """The bot is down for this long, and then runs until it has pruned."""
    await idle()  # What was just said is decided now, not after the gap.
    await bot.stop()
    await bot.clock.jump(**duration)
    await bot.start()
    await bot.clock.advance(minutes=11)


def count(bot, table):
    return bot.rows(f"SELECT COUNT(*) AS n FROM {table}")[0]["n"]


def mentions(bot, words):
    tables = ("event", "mail", "delivery", "turn", "log_entry", "memory", "alert", "task", "run")
    return [table for table in tables if words in str(bot.rows(f"SELECT * FROM {table}"))]


def write_files(bot, *names, data=b"some words"):
    """Then every file of the home folder is as old as the bot's clock says."""
    paths = [bot.home.path / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    for path in bot.home.path.rglob("*"):
        os.utime(path, (bot.clock.now().timestamp(),) * 2)
    return paths
