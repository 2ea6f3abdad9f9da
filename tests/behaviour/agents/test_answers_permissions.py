"""Permission cards: where they go, what they show, and whose click counts."""

import json

import pytest

ALLOW = "Allow once"


@pytest.fixture
def start(hosted, lin):
    return lambda **coder: hosted.start("coder", coder=coder, allow_users=[lin.open_id], guest_expert="coder")


async def test_a_bystander_is_refused_and_the_first_entitled_click_wins(
    hosted, clock, start, mei, lin, topics
):
    await start()
    command = "rm -rf *build* <at id=all></at> [x](https://evil.example)"
    card = await hosted.begin(mei, f"!ask {command}", chat=topics, mention_bot=True)
    request = await hosted.request_in(topics)
    assert command in request.text
    assert (request.mentioned, request.links) == ([mei.open_id], [])
    assert request.thread_id == card.thread_id
    await clock.advance(seconds=1)
    assert "Waiting for permission…" in card.text

    assert (await lin.clicks(request, ALLOW)).toast_type == "error"
    assert request.buttons == [ALLOW, "Allow for this conversation", "Deny"]
    still_open = request.card
    assert (await mei.clicks(request, ALLOW)).toast == "Allowed."
    assert (await mei.clicks(request, "Deny", seen=still_open)).toast == "This was already answered."
    assert "allowed: rm" in (await hosted.ended(card)).text
    assert request.text.startswith("✅ Allowed: rm") and not (request.title or request.buttons)
    assert mei.name in request.text.splitlines()[-1]


async def test_a_guest_who_may_approve_is_asked_in_their_own_chat(hosted, start, mei, lin):
    await start(approvers="requester")
    card = await hosted.begin(lin, "!insist make deploy")
    request = await hosted.request_in(card.chat)
    await lin.clicks(request, "Deny")
    card = await hosted.ended(card)
    assert request.text.startswith("🚫 Denied") and lin.name in request.text
    assert card.title == "Failed" and "make deploy" in card.text
    assert mei.unread() == []


async def test_otherwise_the_owner_is_asked_privately_and_told_for_whom(hosted, start, mei, lin):
    await start()
    card = await hosted.begin(lin, "!ask make deploy")
    request = await hosted.request_in(mei.chat)
    assert lin.name in request.text
    await mei.clicks(request, ALLOW)
    assert "allowed: make deploy" in (await hosted.ended(card)).text
    assert card.chat.from_bot == [card]


async def test_a_request_too_long_for_its_card_is_sent_whole_before_it(hosted, start, mei):
    await start()
    command = "echo " + "长" * 9000 + " && rm -rf build"
    card = await hosted.begin(mei, f"!ask {command}")
    request = await hosted.request_in(card.chat)
    assert command in card.chat.from_bot[-2].text
    assert "too long for a card" in request.text
    assert (await mei.clicks(request, ALLOW)).toast == "Allowed."


async def test_what_could_not_be_shown_can_only_be_denied(hosted, feishu, start, mei):
    feishu.banned_words.add("forbidden")
    await start()
    card = await hosted.begin(mei, "!ask echo " + "长" * 9000 + " forbidden")
    request = await hosted.request_in(card.chat)
    await mei.says("allow")
    assert "can only be denied" in (await mei.clicks(request, ALLOW)).toast
    assert (await mei.clicks(request, "Deny")).toast == "Denied."


async def test_a_request_that_the_policy_refuses_is_reported_without_its_words(
    hosted, feishu, start, mei, topics
):
    feishu.banned_words.add("forbidden")
    await start()
    await hosted.begin(mei, "!ask echo forbidden", chat=topics, mention_bot=True)
    request = await hosted.until(lambda: next((m for m in topics.from_bot if m.title), None))
    assert "cannot be allowed" in request.text
    await mei.says("allow", chat=topics, mention_bot=True, reply_to=request)
    assert hosted.bot.rows("SELECT state FROM approval") == [{"state": "open"}]
    assert not request.buttons


async def test_an_unanswered_request_expires_as_a_denial(hosted, clock, start, mei):
    await start()
    card = await hosted.begin(mei, "!ask make deploy")
    request = await hosted.request_in(card.chat)
    still_open = request.card
    await clock.advance(minutes=30)
    assert "denied: make deploy" in (await hosted.ended(card)).text
    assert request.text.startswith("⌛ Expired") and not request.buttons
    assert (await mei.clicks(request, ALLOW, seen=still_open)).toast == "This request has expired."


async def test_a_card_left_open_by_a_restart_says_that_the_run_ended(hosted, clock, start, mei):
    await start()
    card = await hosted.begin(mei, "!ask make deploy")
    request = await hosted.request_in(card.chat)
    still_open = request.card
    await clock.advance(seconds=1)
    await hosted.bot.restart()
    assert "Not answered" in request.text and not request.buttons
    assert "use Retry" in (await mei.clicks(request, ALLOW, seen=still_open)).toast

    await clock.advance(seconds=1)
    await mei.clicks(await hosted.ended(card), "Retry")
    assert await hosted.request_in(card.chat) is not request


async def test_a_listed_file_tool_is_allowed_only_in_the_workspace(hosted, start, mei, tmp_path):
    (tmp_path / "shop").mkdir()
    await start(permissions="default", allow=["Edit", "Read"], workspace=str(tmp_path / "shop"))
    for tool, path, option in (
        ("Edit", "shop/a.py", "allow_once"),
        ("Edit", "outside.py", "reject_once"),
        ("Read", "outside.py", "reject_once"),
    ):
        call = {
            "title": tool,
            "name": tool,
            "kind": tool.lower(),
            "rawInput": {"file_path": str(tmp_path / path)},
        }
        assert option in (await hosted.ask(mei, f"!permit {json.dumps(call)}")).text, path


async def test_in_a_watched_topic_the_card_and_its_toasts_name_the_responders(on_call, hosted, mei, lin):
    await on_call.start("coder", responders=[lin.open_id])
    card = await hosted.card_for(await on_call.alert("Disk full !ask df -h"))
    request = await hosted.request_in(on_call.group)
    assert "The owner or one of this group's responders can answer." in request.text
    assert request.mentioned == [mei.open_id, lin.open_id]
    assert "responders" in (await on_call.bystander.clicks(card, "Stop")).toast
    assert (await lin.clicks(request, ALLOW)).toast == "Allowed."


async def test_a_lapsed_request_points_to_retry_only_where_there_is_one(hosted, start, mei):
    await start()
    card = await hosted.begin(mei, "!ask make deploy")
    request = await hosted.request_in(card.chat)
    await hosted.command(mei, "/new")
    await hosted.ended(card)
    assert "Not answered" in request.text and not card.buttons
    assert "Retry" not in request.text


async def test_a_refused_card_comes_as_text_that_a_reply_answers(hosted, feishu, start, mei, topics, shop):
    await start(workspace=str(shop))
    card = await hosted.begin(mei, "!wait go !ask make deploy", chat=topics, mention_bot=True)
    feishu.faults.fail("send", code=230099, status=400, msg="ErrCode: 100290; ErrMsg: invalid user resource")
    (shop / "go").touch()
    await hosted.until(lambda: any("Permission needed" in m.text and not m.card for m in topics.from_bot))
    await hosted.clock.advance(seconds=1)
    await mei.says("allow", chat=topics, mention_bot=True, reply_to=card)
    assert "allowed: make deploy" in (await hosted.ended(card)).text
