"""Who owns the bot, who may talk to it, and who may call it."""

import pytest

from sandbox.scopes import APP_INFO, GROUP_MESSAGES_BY_ANYONE
from tests.support.agent import texts


async def asks_for_access(person):
    await person.says("hello")
    await person.clicks(person.last_card, "Ask for access")


async def test_the_configured_owner_outranks_the_apps(stopped_bot, mei, lin):
    bot = await stopped_bot.start(owner_open_id=lin.open_id)
    assert await bot.decision_on(await mei.says("hello")) == ("refused", "stranger")
    await lin.says("hello")
    (group,) = (await (await bot.attach()).watch())["messages"]
    assert (group["from"], group["role"]) == (lin.open_id, "owner")


async def test_the_first_to_write_is_not_the_owner(bot, mei, lin):
    assert await bot.decision_on(await lin.says("I am first")) == ("refused", "stranger")
    assert ((await bot.call("status"))["owner"], bot.owner_codes) == (mei.open_id, [])


async def test_without_word_from_feishu_the_owner_is_whoever_sends_the_code(
    stopped_bot, feishu, mei, lin, group
):
    feishu.scopes.remove(APP_INFO)
    bot = await stopped_bot.start()
    (code,) = bot.owner_codes
    assert await bot.decision_on(await mei.says("AAAA-AAAA")) == ("refused", "no_owner")
    assert await bot.decision_on(await mei.says(code, chat=group, mention_bot=True)) == (
        "refused",
        "no_owner",
    )
    assert "one-time code" in mei.unread()[0]

    await lin.says(f" {code.lower().replace('-', ' ')}。")
    assert lin.unread() == ["You are now this bot's owner."]
    assert await bot.decision_on(await mei.says(code)) == ("refused", "stranger")

    await bot.restart()
    await lin.says("hello")
    assert texts(await (await bot.attach()).watch()) == ["hello"]
    assert bot.owner_codes == [code]


async def test_messages_wait_until_the_owner_is_known(stopped_bot, feishu, clock, mei):
    feishu.faults.fail("app_info", times=None)
    bot = await stopped_bot.start()
    message = await mei.says("hello")
    await clock.advance(seconds=10)
    assert (await bot.decision_on(message), bot.owner_codes) == (("pending", None), [])
    feishu.faults.clear()
    await clock.advance(minutes=1)
    assert await bot.decision_on(message) == ("accepted", "queued")


async def test_a_stranger_is_refused_once_and_never_reaches_the_agent(bot, agent, mei, lin):
    await lin.says("hello")
    await lin.says("hello?")
    await bot.restart()
    await lin.says("HELLO")
    assert (await agent.watch())["timed_out"]
    (refusal,) = lin.chat.from_bot
    assert (refusal.title, refusal.buttons) == ("This bot is private", ["Ask for access"])
    assert mei.unread() == []


@pytest.mark.parametrize(
    ("answer", "days", "title"),
    [(None, 1, "Request sent"), (None, 15, "This bot is private"), ("Deny", 1, "Request declined")],
)
async def test_nobody_gets_silence_for_good(bot, clock, mei, lin, answer, days, title):
    await asks_for_access(lin)
    if answer:
        await mei.clicks(mei.last_card, answer)
    await clock.advance(days=days)
    for _ in range(3):
        await lin.says("hello?")
    _, again = lin.chat.from_bot
    assert again.title == title


async def test_a_stranger_asks_and_is_let_in(bot, agent, mei, lin):
    await asks_for_access(lin)
    await lin.clicks(lin.last_card, "Ask for access", seen=lin.last_card.versions[0])
    await bot.restart()
    (request,) = mei.chat.from_bot
    assert lin.last_card.title == "Request sent"
    assert "Lin" in request.text
    assert "runs on your machine" in request.text

    await mei.clicks(request, "Allow")
    await lin.says("hello again")
    (group,) = (await agent.watch())["messages"]
    assert (group["texts"], group["role"], group["name"]) == (["hello", "hello again"], "member", "Lin")
    assert (request.title, lin.last_card.title) == ("Access allowed", "You have access")
    assert "no need to send it again" in lin.chat.from_bot[-1].text


async def test_a_denial_stands_against_stale_cards(bot, mei, lin):
    await asks_for_access(lin)
    request = mei.last_card
    await mei.clicks(request, "Deny")
    await mei.clicks(request, "Allow", seen=request.versions[0])
    await lin.clicks(lin.last_card, "Ask for access", seen=lin.last_card.versions[0])

    assert await bot.decision_on(await lin.says("please")) == ("refused", "blocked")
    assert [card.title for card in mei.chat.from_bot] == ["Access denied"]
    assert [card.title for card in lin.chat.from_bot] == ["Request declined"]


async def test_only_the_owner_can_allow(bot, mei, lin):
    await asks_for_access(lin)
    click = await lin.clicks(lin.last_card, "Allow", seen=mei.last_card.card)
    assert click.toast_type == "error"
    assert await bot.decision_on(await lin.says("in?")) == ("refused", "stranger")
    assert mei.last_card.buttons == ["Allow", "Deny"]


async def test_opening_private_chats_to_everyone_leaves_groups_to_the_owner(stopped_bot, lin, group):
    bot = await stopped_bot.start(private_chats="everyone")
    await lin.says("in private")
    for _ in range(2):
        in_group = await lin.says("in the group", chat=group, mention_bot=True)
    assert texts(await (await bot.attach()).watch()) == ["in private"]
    assert await bot.decision_on(in_group) == ("refused", "group_is_owner_only")
    (refusal,) = group.unread()
    assert "turns collaboration on" in refusal and "access in a private chat" in refusal


@pytest.mark.parametrize("at_all_has_mention", [False, True])
async def test_in_a_group_only_a_mention_of_the_bot_counts(
    bot, agent, feishu, mei, lin, group, at_all_has_mention
):
    feishu.quirks.at_all_has_mention = at_all_has_mention
    chatter = await mei.says("lunch?", chat=group, mentions=[lin])
    await mei.says("the office is closed", chat=group, mention_all=True)
    await mei.says("summarise", chat=group, mention_all=True, mention_bot=True)
    (text,) = texts(await agent.watch())
    assert text.endswith("summarise")
    assert await bot.decision_on(chatter) == ("ignored", "not_mentioned")
    assert group.unread() == []


@pytest.mark.parametrize("sender_type", ["bot", "app"])
async def test_another_bot_gets_no_answer_at_all(bot, feishu, group, sender_type):
    feishu.scopes.add(GROUP_MESSAGES_BY_ANYONE)
    feishu.quirks.bot_sender_type = sender_type
    echo = await feishu.other_app("Echo").says("you said something", chat=group, mention_bot=True)
    assert await bot.decision_on(echo) == ("ignored", "not_a_person")
    assert group.unread() == []


async def test_every_route_but_health_needs_a_token(bot):
    routes = [("POST", "/mcp"), ("GET", "/mcp/presence"), ("POST", "/api/status"), ("GET", "/metrics")]
    for method, path in routes:
        for header in ("", "Bearer", "Bearer guessed", "Bearer 密码", f"Basic {bot.home.operator_token()}"):
            response = await bot.request(method, path, headers={"Authorization": header})
            assert response.status == 401, (path, header)
    assert await bot.is_healthy()


async def test_an_agents_token_may_use_the_tools_and_no_more(stopped_bot):
    bot = await stopped_bot.start(token="chosen-by-the-operator")
    agents = bot.home.agent_token()
    assert (await bot.request("POST", "/api/feishu_schedule_list", token=agents)).status == 200
    assert (await bot.request("POST", "/api/status", token=agents)).status == 403
    assert (await bot.request("POST", "/api/status", token="chosen-by-the-operator")).status == 200
    assert (await bot.request("POST", "/api/status", token=bot.home.operator_token())).status == 401
    assert bot.home.path.stat().st_mode & 0o077 == 0


async def test_another_sites_page_is_refused_even_with_a_token(bot):
    for origin, status in ((bot.url, 200), ("https://example.com", 403), ("null", 403), ("http://[", 403)):
        response = await bot.request(
            "POST", "/api/status", token=bot.home.operator_token(), headers={"Origin": origin}
        )
        assert response.status == status, origin


async def test_the_api_says_what_is_wrong_with_a_request(bot):
    for path, body, status, words in (
        ("/api/stats", b"", 404, "the nearest is `status`"),
        ("/api/status", b"[]", 400, "JSON object"),
        ("/api/status", b"{", 400, "JSON object"),
        ("/api/status", b'{"a":' + b"[" * 300 + b"]" * 300 + b"}", 400, "nested too deeply"),
        ("/api/feishu_schedule_delete", b"{}", 400, "`id` is required"),
    ):
        response = await bot.request("POST", path, token=bot.home.operator_token(), data=body)
        assert (response.status, words in (await response.json())["error"]) == (status, True), words


async def test_metrics_count_what_happened(bot, mei):
    await mei.says("hello")
    lines = (
        await (await bot.request("GET", "/metrics", token=bot.home.operator_token())).text()
    ).splitlines()
    assert 'larkwatch_events_total{outcome="accepted"} 1.0' in lines
    assert "larkwatch_waiting_mail 1.0" in lines
