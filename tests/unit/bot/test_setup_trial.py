"""What setup does about an expert that fails its trial."""

import asyncio
import io
import sys
from dataclasses import replace

import pytest

from bot.setup import providers
from bot.setup.experts import choose_expert
from bot.setup.terminal import Terminal
from core.config.loader import load_settings
from tests.support import acp_agent
from tests.support.model import ScriptedModel, fail

OLLAMA = ["model", "ollama", "small", ""]


@pytest.fixture
async def model(monkeypatch):
    """It stands in for Ollama, the only provider left."""
    async with ScriptedModel(ollama=True, window=128_000) as model:
        (ollama,) = (one for one in providers.PROVIDERS if one.name == "ollama")
        monkeypatch.setattr(providers, "PROVIDERS", (replace(ollama, base_url=model.url),))
        yield model


@pytest.fixture
def choose(home, monkeypatch, capsys):
    home.create()
    home.config.write_text("")

    async def choose(*typed):
        monkeypatch.setattr(sys, "stdin", keyboard := io.StringIO("".join(f"{line}\n" for line in typed)))
        await asyncio.to_thread(choose_expert, home, Terminal("en", interactive=True), may_keep=True)
        assert not keyboard.read(), "every answer was asked for"
        return capsys.readouterr().out

    return choose


def saved(home):
    settings = load_settings(home, {})
    return [
        (expert.model, settings.runtimes[expert.runtime].context_tokens)
        for expert in settings.experts.values()
        if expert.model
    ]


async def test_a_smaller_window_is_saved_and_leaves_other_experts_theirs(choose, model, home):
    await choose("model", "ollama", "large", "")
    model.window = 32_768
    assert "context_tokens is set to that" in await choose(*OLLAMA, "y")
    assert saved(home) == [("large", 64_000), ("small", 32_768)]


async def test_ollamas_default_window_is_mended_by_a_copy(choose, model, home):
    model.window = 4096
    said = await choose(*OLLAMA, "")
    assert "The model has 4,096" in said
    assert "✓" in said.partition("Trying small-larkwatch")[2]
    assert saved(home) == [("small-larkwatch", 64_000)]


@pytest.mark.parametrize(
    ("window", "typed", "after"),
    [(32_768, [], ("small", 32_768)), (4096, ["copy"], ("small-larkwatch", 64_000))],
)
async def test_the_expert_that_is_kept_is_mended_too(choose, model, home, window, typed, after):
    await choose(*OLLAMA)
    model.window = window
    await choose("keep", *typed)
    assert saved(home) == [after]


@pytest.mark.parametrize(("status", "words"), [(402, "no credit left"), (429, "limiting requests")])
async def test_a_model_that_gave_no_answer_is_not_saved_unasked(choose, model, home, status, words):
    model.aside(fail(status))
    assert words in await choose(*OLLAMA, "another", "later")
    assert saved(home) == []


@pytest.mark.parametrize(("flags", "typed"), [((), []), (("--late-login",), ["another", "later"])])
async def test_a_coding_agent_must_answer(choose, home, flags, typed):
    command = acp_agent.command(*flags)
    home.config.write_text(f'[runtimes.claude]\nkind = "acp"\npreset = "claude"\ncommand = {command}\n')
    said = await choose("claude", "", *typed)
    assert ("enter /login" if flags else "answers a prompt") in said
    assert ("claude" in load_settings(home, {}).experts) == (not flags)


async def test_an_ollama_with_no_model(choose, model, monkeypatch):
    model.models, say = [], Terminal.say

    def pull_when_told(terminal, phrase):
        model.models += ["small"] * ("ollama pull" in phrase.en)
        say(terminal, phrase)

    monkeypatch.setattr(Terminal, "say", pull_when_told)
    assert "Added the expert" in await choose("model", "ollama", *OLLAMA[1:])
