"""At start, the owner hears of an expert that others can reach and that cannot work."""

from core.secret_store import SecretStore
from tests.support import acp_agent
from tests.support.confinement import use_only
from tests.support.idle import idle
from tests.support.schedules import notices

CLAUDE = {
    "runtimes": {"mine": {"kind": "acp", "preset": "claude", "command": acp_agent.command()}},
    "experts": {"coder": {"runtime": "mine"}},
}


async def told_at_a_start(bot, mei, **settings):
    await bot.restart(**settings)
    await idle()
    return [notice.text for notice in notices(mei, "needs your attention")]


async def test_each_cause_is_told_once_and_again_if_it_returns(
    stopped_bot, mei, lin, home, clock, monkeypatch
):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    bot, store = stopped_bot, SecretStore(home)
    with monkeypatch.context() as machine:
        use_only(machine, None)
        assert await told_at_a_start(bot, mei, **CLAUDE) == []
        (notice,) = await told_at_a_start(bot, mei, allow_users=[lin.open_id], guest_expert="coder")
        assert "coder cannot work for guests" in notice and "Install bubblewrap" in notice
        await clock.advance(hours=13)
        assert await told_at_a_start(bot, mei) == [notice]

    use_only(monkeypatch, "bubblewrap")
    _, notice = await told_at_a_start(bot, mei)
    assert all(way in notice for way in ("claude setup-token", "larkwatch secret set", 'isolation = "owner"'))
    store.set("ANTHROPIC_API_KEY", "sk-dummy")
    await clock.advance(hours=13)
    assert len(await told_at_a_start(bot, mei)) == 2
    store.remove("ANTHROPIC_API_KEY")
    assert len(await told_at_a_start(bot, mei)) == 3


async def test_a_watched_group_counts_and_the_built_in_agent_needs_nothing(on_call, mei, monkeypatch):
    use_only(monkeypatch, None)
    await on_call.start()
    assert await told_at_a_start(on_call.bot, mei) == []
    on_call.set_watch(custom=True, execution={"runtime": "tester"})
    (notice,) = await told_at_a_start(on_call.bot, mei)
    assert "assistant cannot work for watched groups" in notice
