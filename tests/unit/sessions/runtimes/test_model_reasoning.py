"""Reasoning that a model writes into its text is kept out of the answer."""

import asyncio
import random

import pytest

from sessions.hosted.live_turn import LiveTurn
from sessions.runtimes.contract import COMPACT, Prompt, WithdrawnText
from sessions.runtimes.reasoning import ReasoningSplitter
from tests.support.idle import idle
from tests.support.model import Chunks, answer, call, hold, think
from tests.unit.sessions.runtimes.model_rig import model_fixture, rig_fixture  # noqa: F401

FORMS = [
    "{answer}",
    "<think>{reasoning}</think>{answer}",
    "\n<think>\n{reasoning}\n</think>\n\n{answer}",
    "<thought>{reasoning}</thought>{answer}",
    "<Thinking>{reasoning}</Thinking> {answer}",
    "<think>{reasoning}</thinking>{answer}",
    "<think>{reasoning}</think><thought>{reasoning}</thought>{answer}",
    "<think>{reasoning} <think>within</think>{reasoning}</think>{answer}",
    "{reasoning}</think>{answer}",
    "{reasoning}\n</think>\n\n{answer}",
    "<think>{reasoning}<final>{answer}</final>",
    "<think>{reasoning}</think>\n<final>{answer}</final>",
    "<think></think>{answer}",
    "<think>{reasoning}</think>{answer}</think>",
]
REASONINGS = [
    "Hmm, 1 < 2.",
    "Hmm，先看配置。\n\n再回答。",
    "Hmm, they ask what `</think>` and `<final>` mean.",
]
ANSWERS = [
    "The port is 8081.",
    "端口是 8081。",
    "It ends with `</think>` and begins with `<think>`.",
    "`<thought>x</thought>` is Gemma's, and `` `</final>` `` another's.",
    "```xml\n<think>x</think>\n<final>y</final>\n```\nLike that.",
    "Try:\n\n- ~~~\n  </think>\n  ~~~\n\nand\n\n    </thinking>\n\nso.",
    "````\n```\n</think>\n```\n````\nDone.",
    "The </think> tag ends it.",
    "a <thin> b </b> <",
]


def chunks_of(text, rng):
    cuts = sorted(rng.sample(range(1, len(text)), rng.randrange(len(text))))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def shown(progress):
    live = LiveTurn(turn=None)
    for one in progress:
        live.take(one)
    return live.text


def split(chunks, **options):
    splitter = ReasoningSplitter(**options)
    pieces = [piece for chunk in chunks for piece in splitter.feed(chunk)]
    text = shown([*pieces, *splitter.finish(), *splitter.recover_answer(is_needed=True)])
    assert text == splitter.answer
    return text


@pytest.mark.parametrize("form", FORMS)
def test_only_the_answer_remains_wherever_the_text_is_cut(form):
    rng = random.Random(form)
    for expected in ANSWERS:
        for reasoning in REASONINGS:
            text = form.format(reasoning=reasoning, answer=expected)
            for chunks in ([text], list(text), chunks_of(text, rng), chunks_of(text, rng)):
                assert split(chunks, expects_lone_closing_tag=rng.random() < 0.5) == expected, chunks


def test_any_text_is_split_alike_however_it_is_cut():
    rng = random.Random(20)
    parts = [
        "<think>",
        "</think>",
        "<thought>",
        "</thinking>",
        "<final>",
        "</final>",
        "</thi",
        "<",
        "`",
        "```",
    ]
    parts += ["~~~", "\n", " ", "    ", "\u3000", "- ", "word", "字"]
    for _ in range(2000):
        text = "".join(rng.choices(parts, k=rng.randint(2, 12)))
        assert split(chunks_of(text, rng)) == split([text]), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure.\n<think>Hmm.</think>\nIt is 8081.", "Sure.\nIt is 8081."),
        ("Wrap it in <think> and </think>.", "Wrap it in <think> and </think>."),
        ("    indented = True", "    indented = True"),
    ],
)
def test_tags_within_an_answer(text, expected):
    assert split(text) == expected


@pytest.mark.parametrize("form", FORMS)
async def test_the_answer_and_the_history_through_the_wire(rig, model, form):
    rng = random.Random(form)
    for expected in rng.sample(ANSWERS, 3):
        model.will(Chunks(chunks_of(form.format(reasoning=rng.choice(REASONINGS), answer=expected), rng)))
        await rig.ask("Which port?")
        assert shown(rig.progress) == expected
        assert rig.memory["messages"][-1]["parts"][-1]["content"] == expected
    await rig.next_request()


@pytest.mark.parametrize(
    "text",
    ["<think>It is 8081.", "<thought>It is 8081.</thought>\n", "It is 8081.</think>", "<final>It is 8081."],
)
async def test_a_reply_that_is_all_within_tags_is_the_answer(rig, model, text):
    model.will(text)
    await rig.ask("Which port?")
    assert shown(rig.progress) == "It is 8081."


async def test_reasoning_around_a_call_is_not_taken_for_the_answer(rig, model):
    model.will([answer("<thought>Hmm."), call("send", text="one")])
    model.will([answer("Sending."), call("send", text="two")], "<thought>Hmm, done.</thought>")
    await rig.ask("Send two")
    assert (rig.said, rig.sent) == ("Sending.", ["one", "two"])
    assert "Hmm." in model.requests[1].messages[2]["content"], (
        "a model needs its reasoning back within a turn"
    )


async def test_a_model_that_omits_the_opening_tag_shows_its_reasoning_only_once(rig, model):
    model.will("Hmm.</think>One.", held := hold("Hmm, again.", then="</think>Two."))
    await rig.ask("First")
    assert rig.reported(WithdrawnText) == [WithdrawnText("Hmm.")]
    turn = asyncio.create_task(rig.ask("Second"))
    await held.reached.wait()
    await idle()
    assert rig.said == ""
    held.release()
    await turn
    assert rig.said == "Two."


async def test_a_summary_holds_no_reasoning(rig, model):
    await rig.ask("My port is 8081.")
    model.aside("<thought>Hmm.</thought>The port is 8081.")
    await rig.agent.prompt(Prompt("/compact", command=COMPACT), rig)
    assert rig.memory["summary"] == "The port is 8081."


async def test_a_reply_with_only_reasoning_content_is_the_answer(rig, model):
    model.will(think("It is 8081."), answer(""))
    await rig.ask("Which port?")
    assert shown(rig.progress) == "It is 8081."
    assert (await rig.next_request()).messages[-2]["content"] == "It is 8081."


async def test_reasoning_content_is_no_answer_if_it_was_cut_short_or_follows_one(rig, model):
    model.will(think("Hmm, the port"), answer("", finish="length"))
    await rig.ask("Which port?")
    assert rig.said == ""
    model.will([answer("Sending."), call("send", text="one")], think("Hmm, done."), answer(""))
    await rig.ask("Send one")
    assert rig.said == "Sending."
