from datetime import timedelta

import pytest

from cards.agents.turn import (
    EndedTurnView,
    LiveTurnView,
    WarningView,
    ended_card,
    ended_post,
    live_card,
    with_start,
    with_tail,
    without_text,
)
from cards.agents.turn_activity import StepsView, UsageView, duration
from cards.agents.turn_status import PHASES, WARNINGS, result_display
from cards.delivery.messages import report_parts
from core.language import LocalizedText
from sessions.runtimes.contract import Fault

MARKUP = "<at id=all></at> [here](https://evil.example) **bold**"
STEPS = StepsView.of([("thought", "Where is\nthe log?"), ("done", "cat app.log"), ("running", MARKUP)])
WIDEST = '😀"\\\x01' * 3000
CROWDED = {
    "activity": StepsView.of([("done", WIDEST)] * 50, earlier=1000),
    "remarks": (WarningView(kind="server_unavailable", detail=WIDEST),) * 20,
}


@pytest.mark.parametrize("phase", PHASES)
async def test_a_running_turn_shows_its_phase_and_can_be_stopped_once(courier, phase):
    message = await courier.show(live_card(LiveTurnView(turn=1, phase=phase)))
    assert message.text == PHASES[phase].en
    assert message.buttons == ([] if phase == "stopping" else ["Stop"])


@pytest.mark.parametrize("kind", WARNINGS)
async def test_steps_and_remarks_are_text_and_never_markup(courier, kind):
    remarks = (WarningView(kind=kind, detail=MARKUP),)
    message = await courier.show(live_card(LiveTurnView(turn=1, activity=STEPS, remarks=remarks)))
    assert f"Activity (3)\n💭 Where is the log?\n✅ cat app.log\n⏳ {MARKUP}" in message.text
    assert f"{WARNINGS[kind].en} ({MARKUP})" in message.text
    assert not (message.mentioned or message.links)


async def test_the_panel_shows_the_latest_steps_and_counts_the_rest(courier):
    activity = StepsView.of([("done", f"step {number}") for number in range(50)], earlier=10)
    message = await courier.show(live_card(LiveTurnView(turn=1, activity=activity)))
    assert "Activity (60)\n… 45 earlier\n✅ step 35\n" in message.text


async def test_no_prefix_of_an_answer_mentions_anyone(courier):
    answer = "Use `<at id=all></at>` or\n```\n<at id=all></at>\n```\n![x](https://a.example/b.png)"
    for length in range(1, len(answer) + 1):
        message = await courier.show(live_card(with_tail(LiveTurnView(turn=1), answer[:length])))
        assert not message.mentioned


async def test_a_long_answer_streams_its_tail_inside_its_fence(courier):
    code = "```python\n" + "".join(f"print({number})  # <at id=all></at>\n" for number in range(3000))
    view = with_tail(LiveTurnView(turn=1, **CROWDED), code)
    message = await courier.show(live_card(view))
    assert view.text.startswith("```\n")
    assert "The whole answer will be here at the end" in message.text
    assert "print(2999)" in message.text
    assert not message.mentioned


def test_a_tail_grows_so_that_it_can_be_typed_out():
    text = "一段话。\n\n" * 2000
    before, after = (with_tail(LiveTurnView(turn=1), text + more) for more in ("再", "再来"))
    assert before.is_tail
    assert after.text == before.text + "来"


async def test_a_finished_answer_is_its_text_and_what_it_used(courier):
    usage = UsageView(model="deepseek-chat", took=timedelta(seconds=12), input_tokens=1200, output_tokens=34)
    message = await courier.show(
        ended_card(EndedTurnView(turn=1, end="succeeded", text="**Yes.**", usage=usage))
    )
    assert message.text == "**Yes.**\ndeepseek-chat · 12 s · 1,200 tokens in · 34 tokens out"
    assert not (message.title or message.buttons)


async def test_an_empty_answer_is_a_quiet_done(courier):
    view, rest = with_start(EndedTurnView(turn=1, end="succeeded"), " \n")
    assert ((await courier.show(ended_card(view))).text, rest) == ("Done", [])


@pytest.mark.parametrize("fault", Fault)
async def test_a_failure_keeps_its_text_and_shows_its_error_as_text(courier, fault):
    error = f"\x1b[31m{MARKUP}\x1b[0m"
    view = EndedTurnView(turn=1, end="failed", text="So far…", fault=fault, error=error, can_retry=True)
    message = await courier.show(ended_card(view))
    assert (message.title, message.buttons) == ("Failed", ["Retry"])
    assert message.text.endswith(f"{result_display('failed', fault).cause.en}\n{MARKUP}")
    assert "So far…" in message.text
    assert not (message.mentioned or message.links)


def test_each_fault_has_words_of_its_own_in_both_languages():
    causes = [result_display("failed", fault).cause for fault in Fault]
    assert len({cause.en for cause in causes}) == len({cause.zh for cause in causes}) == len(Fault)


@pytest.mark.parametrize(
    ("end", "title"),
    [
        ("timed_out", "Timed out"),
        ("interrupted", "Interrupted"),
        ("cancelled", "Stopped"),
        ("recalled", "Stopped"),
    ],
)
async def test_other_endings_are_named(courier, end, title):
    assert (await courier.show(ended_card(EndedTurnView(turn=1, end=end)))).title == title


@pytest.mark.parametrize("end", ["succeeded", "interrupted"])
async def test_the_most_crowded_card_still_fits_and_loses_nothing(courier, mei, end):
    answer = "".join(f"😀第{number}句。" for number in range(4000))
    usage = UsageView(model=WIDEST, took=timedelta(days=1), input_tokens=10**9, output_tokens=10**9)
    crowded = EndedTurnView(
        turn=1, end=end, error=WIDEST, cut_short=True, can_retry=True, usage=usage, **CROWDED
    )
    view, rest = with_start(crowded, answer)
    assert view.text + "".join(message.text for message in await courier.deliver(rest)) == answer
    await courier.show(ended_card(view.model_copy(update={"retried_by": mei.open_id})))
    await courier.send("post", ended_post(view, "zh"))


async def test_the_end_of_a_huge_answer_is_plain_text(courier):
    answer = "".join(f"第{number}句。" for number in range(25_000))
    view, rest = with_start(EndedTurnView(turn=1, end="succeeded"), answer)
    assert [part.msg_type for part in rest][-3:] == ["interactive", "text", "text"]
    assert view.text + "".join(message.text for message in await courier.deliver(rest)) == answer
    assert with_tail(LiveTurnView(turn=1), answer).text.endswith("第24999句。")


async def test_a_withheld_answer_keeps_nothing_that_the_agent_wrote(courier):
    activity, remarks = (
        StepsView.of([("done", "secret")]),
        (WarningView(kind="context_lost", detail="secret"),),
    )
    view = EndedTurnView(
        turn=1, end="failed", text="secret", error="secret", activity=activity, remarks=remarks
    )
    withheld = without_text(view, "withheld")
    for message in (
        await courier.show(ended_card(withheld)),
        await courier.send("post", ended_post(withheld, "en")),
    ):
        assert "content policy refused" in message.text
        assert "secret" not in str(message.content)


@pytest.mark.parametrize(
    ("seconds", "en", "zh"),
    [
        (0.2, "1 s", "1 秒"),
        (59.6, "1 min", "1 分钟"),
        (185, "3 min 5 s", "3 分 5 秒"),
        (3725, "1 h 2 min", "1 小时 2 分"),
    ],
)
def test_durations(seconds, en, zh):
    assert duration(timedelta(seconds=seconds)) == LocalizedText(en=en, zh=zh)


async def test_a_report_has_its_heading_once_and_all_of_its_text(courier):
    report = "".join(f"第{number}句。" for number in range(5000))
    parts = report_parts(report, LocalizedText(en="Daily", zh="日报"), "zh")
    first, *rest = await courier.deliver(parts)
    assert [first.title, *{message.title or None for message in rest}] == ["Daily", None]
    assert "".join(message.text for message in (first, *rest)).removeprefix("Daily\n") == report
    assert (await courier.send("post", parts[0].plain)).text.startswith("日报\n\n第0句。")
