"""Past a limit of size comes a refusal that names it, and the bot carries on."""

import pytest

from tests.support.agent import ToolError
from tests.support.console import Console

TOO_MUCH = "x" * 4 * 2**20


async def test_a_call_or_a_form_that_is_too_large(bot, mei):
    with pytest.raises(ToolError, match="over 4 MB"):
        await bot.call("feishu_im_send", chat_id=mei.open_id, text=TOO_MUCH)
    async with Console(bot) as console:
        shown = await console.request("POST", "/sign-in", data={"link": TOO_MUCH})
    assert (shown.status, "over 4 MB" in shown.html) == (413, True)
    assert await bot.is_healthy()


async def test_the_agent_is_told_of_files_that_were_not_fetched(hosted, model, clock, mei, monkeypatch):
    monkeypatch.setattr("feishu.files.MAX_DOWNLOAD_BYTES", 10)
    monkeypatch.setattr("handlers.agents.prompts.MAX_ATTACHMENTS", 1)
    await hosted.start(batch_ms=400)
    for name, size in (("large.log", 11), ("kept.log", 10), ("surplus.log", 1)):
        await mei.sends_file(name, b"x" * size)
    await clock.advance(seconds=6)
    await hosted.eventually(lambda: model.requests)
    large, kept, surplus = [line for line in model.requests[0].prompt.splitlines() if ".log" in line]
    assert "The file is over" in large and "saved at" in kept and "not fetched, as a turn takes 1" in surplus
    assert [path.name for path in hosted.bot.home.sessions.glob("*/received/**/*.*")] == ["kept.log"]
