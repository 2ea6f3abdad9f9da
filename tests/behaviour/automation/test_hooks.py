"""Hooks, from the HTTP call to the conversation that it wakes."""

import asyncio
import logging
from urllib.parse import urlsplit

import pytest

from bot.process.logs import LineFormatter
from storage.backends.sqlite import PRAGMAS
from tests.support.agent import ToolError
from tests.support.idle import idle
from tests.support.jobs import Jobs, script_of
from tests.support.model import answer, call, fail, think
from tests.support.schedules import Conversation, notices


async def post(bot, hook, key=None, *, suffix="", **body):
    headers = {"Idempotency-Key": key} if key else {}
    response = await bot.request("POST", urlsplit(hook["url"]).path + suffix, headers=headers, **body)
    response.said = await response.json()
    return response


async def payloads(agent):
    return [event["payload"] for batch in await agent.batches() for event in batch.get("events", [])]


async def test_a_call_survives_a_kill_and_wakes_once_for_each_key(bot, mei, caplog):
    await mei.says("hello")
    hook, other = [await bot.call("hook_create", name=name) for name in ("CI", "Monitor")]
    assert hook["url"].startswith(f"{bot.url}/hooks/")
    first = await post(bot, hook, "run-7", json={"failed": 7})
    await bot.kill()
    await bot.start(public_url="https://bot.example.test/lark/")

    again = await asyncio.gather(*(post(bot, hook, "run-7", json={"failed": 7}) for _ in range(3)))
    assert (first.status, first.said["duplicate"]) == (202, False)
    assert [(one.status, one.said) for one in again] == [(202, first.said | {"duplicate": True})] * 3
    await post(bot, other, "run-7", data="same key, another hook")
    for _ in range(2):
        await post(bot, hook, suffix="/?state=down")
    agent = await bot.attach()
    assert await payloads(agent) == [{"failed": 7}, "same key, another hook", *[{"state": "down"}] * 2]

    (story,) = (await bot.call("why", message_id=first.said["event"]))["stories"]
    assert [step["kind"] for step in story["steps"]][:4] == [
        "received",
        "duplicate",
        "decided",
        "handed_over",
    ]
    secret, listed = hook["url"].rpartition("/")[2], (await bot.call("hook_list"))["hooks"][0]
    assert (listed["url"], listed["calls"]) == (f"https://bot.example.test/lark/hooks/{secret}", 3)
    assert secret.encode() not in bot.stored_bytes() + caplog.text.encode()


async def test_each_refusal_says_what_to_do_and_leaves_only_a_record(stopped_bot, clock, mei):
    bot = await stopped_bot.start(hook_calls_per_minute=2)
    hook = await bot.call("hook_create", name="CI")
    assert (await post(bot, hook, suffix="0")).status == 404
    assert (await bot.request("GET", urlsplit(hook["url"]).path)).status == 405
    large = await post(bot, hook, data=b"x" * (256 * 1024 + 1))
    assert (large.status, "256 KB" in large.said["error"]) == (413, True)
    for headers in ({"Content-Type": "application/json"}, {"Content-Encoding": "gzip"}):
        assert (
            await bot.request("POST", urlsplit(hook["url"]).path, data="{no", headers=headers)
        ).status == 400

    burst = await asyncio.gather(*(post(bot, hook, key, data=key) for key in "abcd"))
    assert sorted(one.status for one in burst) == [202, 202, 429, 429]
    taken = next(key for key, one in zip("abcd", burst, strict=True) if one.status == 202)
    await bot.restart()
    assert (await post(bot, hook, taken)).said["duplicate"]
    assert (await post(bot, hook, "e")).headers["Retry-After"] == "30"
    await clock.advance(seconds=30)
    assert (await post(bot, hook, "e", data=b"x" * 256 * 1024)).status == 202

    assert (await bot.call("hook_list"))["hooks"][0]["last_refusal"].startswith("HTTP 429")
    assert "hook 1, HTTP 413: The body is over 256 KB" in str(await bot.call("why", limit=10))
    (notice,) = notices(mei, "Hook 1 refused a call")
    assert "3 times" in notice.text  # One for each status.

    cancelled = [(await bot.call("hook_cancel", hook_id=hook["hook_id"]))["cancelled"] for _ in range(2)]
    assert (cancelled, (await post(bot, hook)).status) == ([True, False], 410)
    *small, large = await payloads(await bot.attach())
    assert (len(small), large["truncated"], (await bot.call("hook_list"))["hooks"]) == (2, True, [])


NESTED = "".join(f"--{n}\r\nContent-Type: multipart/mixed; boundary={n + 1}\r\n\r\n" for n in range(3000))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(NESTED, "nested more than 8", id="nested parts"),
        pytest.param(f"--0\r\nContent-Disposition: form-data{'; a=b' * 36_000}\r\n\r\n", "2 KB", id="header"),
        pytest.param(
            "--0\r\nContent-Type: a/b" + ";\r\n a=b" * 25_000 + "\r\n\r\n", "2 KB", id="folded header"
        ),
        pytest.param("--0\r\n\r\nx\r\n" * 1001, "1,000 parts", id="many parts"),
    ],
)
async def test_a_multipart_body_beyond_any_form_is_refused(bot, body, cause):
    hook = await bot.call("hook_create", name="CI")
    headers = {"Content-Type": "multipart/form-data; boundary=0"}
    response = await bot.request("POST", urlsplit(hook["url"]).path, data=body.encode(), headers=headers)
    assert response.status == 400
    assert cause in (await response.json())["error"]


async def test_mail_within_mail_is_one_text_however_deep(bot):
    hook, mail = await bot.call("hook_create", name="CI"), "Content-Type: message/rfc822\r\n\r\n" * 500
    body = f'--0\r\nContent-Disposition: form-data; name="mail"\r\n{mail}\r\n--0--\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=0"}
    await bot.request("POST", urlsplit(hook["url"]).path, data=body.encode(), headers=headers)
    (payload,) = await payloads(await bot.attach())
    assert payload["mail"].count("message/rfc822") == 499


@pytest.mark.logs_errors
async def test_a_call_that_cannot_be_stored_is_not_acknowledged(monkeypatch, stopped_bot):
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)
    bot = await stopped_bot.start()
    hook = await bot.call("hook_create", name="CI")
    with bot.database_locked():
        refused = await post(bot, hook, "run-7")
    assert (refused.status, refused.headers["Retry-After"]) == (503, "5")
    assert (await post(bot, hook, "run-7")).said["duplicate"] is False


async def test_a_guests_hook_stays_theirs_and_ends_with_their_access(hosted, model, mei, lin, group):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    bot, guest = hosted.bot, Conversation(hosted, lin)
    owners = await bot.call("hook_create", name="The owner's")
    hook = await guest.call("hook_create", name="Lin's CI")
    assert [one["name"] for one in (await guest.call("hook_list"))["hooks"]] == ["Lin's CI"]
    with pytest.raises(ToolError, match="no hook that you can manage"):
        await guest.call("hook_cancel", hook_id=owners["hook_id"])
    with pytest.raises(ToolError, match="conversation"):
        await guest.call("hook_create", name="Elsewhere", chat_id=group.id)

    model.will(call("hook_create", name="Another"), answer("The build broke."))
    await post(bot, hook, data="Build 7 failed")
    await hosted.clock.advance(seconds=5)
    woken = model.requests[-1]
    assert ("Build 7 failed" in woken.prompt, "material" in woken.prompt) == (True, True)
    assert "cannot create a hook" in woken.results[0]
    assert "The build broke." in lin.chat.from_bot[-1].text

    await bot.restart(allow_users=[])
    late = await post(bot, hook, data="Build 8 failed")
    assert await bot.decision_on(late.said["event"]) == ("refused", "wake_refused")
    await idle()
    assert (model.requests[-1], len(notices(mei, "Lin's CI"))) == (woken, 1)


@pytest.mark.parametrize("silence", [[answer("[SILENT]")], [think("Nothing new."), answer("")]])
async def test_a_woken_agent_may_stay_silent_but_a_failure_is_shown(hosted, model, mei, silence):
    await hosted.start()
    bot = hosted.bot
    hook = await bot.call("hook_create", name="CI")
    model.will(call("hook_list"), *silence)
    passed = await post(bot, hook, data="Build 7 passed")
    await hosted.clock.advance(seconds=5)
    assert ("exactly [SILENT]" in model.requests[0].prompt, mei.chat.from_bot) == (True, [])
    assert "nothing to report" in str(await bot.call("why", message_id=passed.said["event"]))

    model.will(fail(400))
    await post(bot, hook, data="Build 8 failed")
    await hosted.clock.advance(seconds=5)
    (card,) = mei.chat.from_bot
    model.will(answer("Build 8 broke."))
    await mei.clicks(card, "Retry")
    await hosted.clock.advance(seconds=5)
    assert "Build 8 broke." in mei.chat.from_bot[-1].text


async def test_what_an_attached_agent_made_for_a_guest_ends_with_their_access(stopped_bot, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    agent = await bot.attach()
    asked = await lin.says("Give me a hook")
    await agent.watch()
    hook = await agent.call("hook_create", name="Lin's CI", reply_to=asked.id)
    assert await bot.decision_on((await post(bot, hook)).said["event"]) == ("accepted", "queued")
    await bot.restart(allow_users=[])
    assert await bot.decision_on((await post(bot, hook)).said["event"]) == ("refused", "wake_refused")


async def test_a_job_gets_each_call_whole_and_outlives_its_hook(bot, agent):
    jobs = Jobs(bot)
    script = script_of(
        "if event['payload']['failed']: emit('red', [event['name'], len(event['payload']['log'])])"
    )
    job = await jobs.approved(script)
    hook = await bot.call("hook_create", name="CI", automation_job_id=job)
    for failed in (False, True):
        called = await post(bot, hook, json={"failed": failed, "log": "x" * 200_000})
    await jobs.finished()
    assert await bot.decision_on(called.said["event"]) == ("handled", "job_started")
    assert await payloads(agent) == [["CI", 200_000]]

    with pytest.raises(ToolError, match=r"hook 1 \(CI\)"):
        await bot.call("automation_job_cancel", automation_job_id=job)
    await bot.call("hook_cancel", hook_id=hook["hook_id"])
    await bot.call("automation_job_cancel", automation_job_id=job)
    with pytest.raises(ToolError, match="was cancelled"):
        await bot.call("hook_create", name="CI", automation_job_id=job)


async def test_a_call_for_a_rejected_script_is_kept_and_told_of(bot, mei):
    jobs = Jobs(bot)
    hook = await bot.call("hook_create", name="CI", automation_job_id=await jobs.pending(script_of("pass")))
    await jobs.answer("Reject")
    called = await post(bot, hook)
    assert await bot.decision_on(called.said["event"]) == ("refused", "hook_refused")
    assert "rejected" in notices(mei, "Hook 1 started nothing")[0].text


def test_the_log_conceals_a_hooks_url_whoever_writes_it():
    record = logging.makeLogRecord(
        {"name": "bot", "msg": f"POST /hooks/{'5e' * 24} in handlers/automation/hook_calls.py"}
    )
    assert (
        LineFormatter(as_json=False)
        .format(record)
        .endswith("POST /hooks/*** in handlers/automation/hook_calls.py")
    )


async def test_a_call_while_the_clock_was_ahead_spends_no_later_allowance(bot, clock):
    hook = await bot.call("hook_create", name="CI")
    await clock.jump(hours=8)
    assert (await post(bot, hook, data="ahead")).status == 202
    await clock.step_back(hours=8)
    assert (await post(bot, hook, data="corrected")).status == 202
