"""The demo's agent against the real server."""

import asyncio

import pytest

from sandbox.agent import ScriptedAgent, attached
from tests.support.idle import idle
from tests.support.schedules import history, schedule


@pytest.fixture
async def playing(bot):
    async def play():
        async with attached(f"{bot.url}/mcp", bot.home.agent_token()) as tools:
            agent = ScriptedAgent(tools, "en")
            started.set_result(agent)
            await agent.run()

    started = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(play())
    agent = await started
    await idle()
    await bot.clock.advance(seconds=1)
    await agent.watching.wait()
    yield
    assert not task.done()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@pytest.mark.parametrize("kind", ["subtask", "session-prompt"])
async def test_it_completes_a_scheduled_run(bot, playing, feishu, clock, mei, kind):
    made = await schedule(bot, "in 1m", schedule_type=kind)
    await clock.advance(minutes=1)
    assert await history(bot, made) == [("ok", "success")]
    assert "asked me to “Check CI”" in mei.chat.from_bot[-1].text
