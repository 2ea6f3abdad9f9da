""" "Allow for this conversation": what it covers, whom it serves, and how long it lasts."""

import json

import pytest

from tests.support.hosting import MOVED

GRANT = "Allow for this conversation"


@pytest.fixture
def start(hosted, shop):
    return lambda **coder: hosted.start("coder", coder={"workspace": str(shop)} | coder)


async def grant(hosted, person, text, *, by=None, **where):
    card = await hosted.begin(person, text, **where)
    request = await hosted.request_in(card.chat)
    offered = request.text
    await (by or person).clicks(request, GRANT)
    await hosted.ended(card)
    return card, offered


async def asks(hosted, person, text, *, denier=None, **where):
    """The buttons of the request that the text leads to, or None if it went through unasked."""
    card = await hosted.begin(person, text, **where)
    await hosted.until(lambda: "Stop" not in card.buttons or "Deny" in card.chat.from_bot[-1].buttons)
    request = card.chat.from_bot[-1]
    buttons = request.buttons if "Deny" in request.buttons else None
    if buttons:
        await (denier or person).clicks(request, "Deny")
    assert ("denied" in (await hosted.ended(card)).text) == bool(buttons)
    return buttons


async def test_a_one_line_fix_takes_three_taps_and_ends_with_the_answer(hosted, clock, start, mei):
    await start()
    card = await hosted.begin(
        mei,
        "!read a.py !ask make test !edit a.py fixed !ask make test 2>&1 !ask make test"
        " !ask git add a.py && git commit -m 'Fix it' !say Fixed and committed.",
    )
    for _ in range(3):
        request = await hosted.request_in(mei.chat)
        await mei.clicks(request, GRANT)
        await clock.advance(seconds=1)
    answer = await hosted.ended(card)
    first, *requests, last = mei.chat.from_bot
    assert (first.text, last) == (MOVED, answer) and mei.chat.messages[-1] is answer
    assert answer.text.count("allowed: ") == 6 and "Fixed and committed." in answer.text
    for request in requests:
        (panel,) = request.card["body"]["elements"]
        assert (panel["tag"], panel["expanded"], request.title) == ("collapsible_panel", False, None)
    assert len(requests) == 3


async def test_a_grant_covers_each_command_that_the_card_lists_and_no_other(hosted, start, mei, shop):
    await start(allow=["git status", "echo *"])
    _, offered = await grant(hosted, mei, "!ask git status && make test 2>&1 | tail -5; rm '*'")
    assert "• make test\n• tail -5\n• rm '*'\n" in offered and "• git status" not in offered
    for line in ("make test", "git status | tail -5 || make  test", f"cd '{shop}' && make test"):
        assert not await asks(hosted, mei, f"!ask {line}"), line
    for line in ("make test install", "rm *", "make test > out", "cd .. && make test", "make test; ls"):
        assert await asks(hosted, mei, f"!ask {line}"), line
    elsewhere = {"title": "make test", "kind": "execute", "rawInput": {"command": "make test", "cwd": "/"}}
    assert await asks(hosted, mei, f"!permit {json.dumps(elsewhere)}")

    _, offered = await grant(hosted, mei, "!ask echo ls | sh")
    assert "only this very request" in offered
    assert not await asks(hosted, mei, "!ask echo ls | sh")
    assert await asks(hosted, mei, "!ask echo rm x | sh")


async def test_granted_edits_stay_in_the_workspace_and_off_what_runs_code(hosted, start, mei, shop):
    (shop / ".git/hooks").mkdir(parents=True)
    (shop / "out").symlink_to(shop.parent)
    (shop / "hooks").symlink_to(shop / ".git/hooks")
    await start()
    _, offered = await grant(hosted, mei, "!edit a.py fixed")
    assert "files inside the workspace" in offered
    assert not await asks(hosted, mei, "!edit src/b.py fixed")
    for path in (
        "../x",
        "out/x",
        "hooks/pre-commit",
        ".git/hooks/x",
        ".claude/settings.json",
        "opencode.json",
    ):
        assert await asks(hosted, mei, f"!edit {path} x") == ["Allow once", "Deny"], path


async def test_a_grant_survives_a_kill_and_not_a_new_conversation_or_a_stricter_policy(hosted, start, mei):
    await start()
    await grant(hosted, mei, "!ask make test")
    await hosted.bot.kill()
    await hosted.bot.start()
    assert not await asks(hosted, mei, "!ask make test")
    log = (await hosted.bot.call("session_show", session_id="1"))["turns"][-1]["log"]
    assert "allowed: make test (for this conversation)" in [line["text"] for line in log]
    await hosted.command(mei, "/new")
    await grant(hosted, mei, "!ask make test")
    await hosted.bot.stop()
    await start(permissions="default")
    assert "denied: make test" in (await hosted.ask(mei, "!ask make test")).text


async def test_a_grant_serves_only_the_person_for_whose_work_it_was_made(on_call, hosted, mei, lin):
    await on_call.start("coder", responders=[lin.open_id])
    root = await on_call.alert("Disk full")
    await hosted.ended(await hosted.card_for(root))
    topic = {"chat": on_call.group, "mention_bot": True, "reply_to": root}
    _, offered = await grant(hosted, mei, "!ask df -h", **topic)
    assert "Only for work asked for by Mei" in offered
    assert not await asks(hosted, mei, "!ask df -h", **topic)
    assert await asks(hosted, lin, "!ask df -h", **topic)
    await grant(hosted, lin, "!ask du", **topic)
    assert await asks(hosted, mei, "!ask du", **topic)

    # A responder's reason is their words too.
    card = await hosted.begin(mei, "!ask rm log", **topic)
    await hosted.request_in(on_call.group)
    await lin.says("!ask df -h", **topic)
    request = await hosted.request_in(on_call.group)
    assert "df -h" in request.text
    await mei.clicks(request, "Deny")
    await hosted.ended(card)


async def test_a_grant_ends_with_its_makers_right_to_approve(hosted, mei, lin):
    guests = {"allow_users": [lin.open_id], "guest_expert": "coder"}
    await hosted.start("coder", coder={"approvers": "requester"}, **guests)
    await grant(hosted, lin, "!ask make test")
    assert not await asks(hosted, lin, "!ask make test")
    await hosted.bot.stop()
    await hosted.start("coder", **guests)
    await hosted.begin(lin, "!ask make test")
    assert "make test" in (await hosted.request_in(mei.chat)).text


async def test_a_long_turn_in_a_group_mentions_its_asker_on_the_answer(hosted, clock, mei, topics):
    await hosted.start("coder")
    card = await hosted.begin(mei, "!ask make test", chat=topics, mention_bot=True)
    request = await hosted.request_in(topics)
    await clock.advance(minutes=2)
    await mei.clicks(request, "Allow once")
    answer = await hosted.ended(card)
    assert topics.messages[-1] is answer and answer.mentioned == [mei.open_id]


async def test_a_responders_reason_takes_the_owners_grants_from_a_retry_too(on_call, hosted, clock, mei, lin):
    await on_call.start("coder", responders=[lin.open_id])
    root = await on_call.alert("Disk full")
    await hosted.ended(await hosted.card_for(root))
    topic = {"chat": on_call.group, "mention_bot": True, "reply_to": root}
    stopped = await hosted.begin(mei, "!ask rm log", **topic)
    await hosted.request_in(on_call.group)
    await mei.clicks(stopped, "Stop")
    await hosted.ended(stopped)
    await grant(hosted, mei, "!ask df -h", **topic)
    await clock.advance(seconds=2)
    await mei.clicks(stopped, "Retry")
    await hosted.request_in(on_call.group)
    await lin.says("!ask df -h", **topic)
    assert "df -h" in (await hosted.request_in(on_call.group)).text
