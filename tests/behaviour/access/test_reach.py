"""Before others reach an expert, the owner is told what it can touch, and whether it can work at all."""

import pytest

from core.secret_store import SecretStore
from sandbox import scopes
from tests.support import acp_agent
from tests.support.confinement import use_only

WAYS_OUT = ("claude setup-token", "larkwatch secret set ANTHROPIC_API_KEY", 'isolation = "owner"')
KEY = "It can read its key (ANTHROPIC_API_KEY)"


@pytest.fixture
def start(stopped_bot, monkeypatch):
    """With one coding agent, which is given the key that Claude would be."""
    use_only(monkeypatch, "bubblewrap")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)

    async def start(settings=None, **expert):
        runtimes = {"claude": {"command": acp_agent.command()}}
        experts = {"coder": {"runtime": "claude"} | expert}
        return await stopped_bot.start(runtimes=runtimes, experts=experts, **settings or {})

    return start


@pytest.fixture
def store_key(home):
    return lambda: SecretStore(home).set("ANTHROPIC_API_KEY", "sk-dummy")


async def request_of(menu, person):
    await menu.press(await menu.send("hello", by=person), "Ask for access", by=person)
    return menu.owner.last_card


async def test_a_guest_is_let_in_only_once_there_is_a_key(start, store_key, menu, lin):
    await start(workspace="~/shop", read_paths=["~/.kube"], write_paths=["~/out"])
    request = await request_of(menu, lin)
    assert all(words in request.text for words in WAYS_OUT)
    assert request.buttons == ["Allow watch", "Check again", "Deny"]

    store_key()
    await menu.press(request, "Check again")
    for words in ("confined by bubblewrap", "read ~/shop, but not change it", "~/.kube", "~/out", KEY):
        assert words in request.text
    assert "sk-dummy" not in request.text and "cannot confine" in request.text
    await menu.press(request, "Allow coder")
    assert request.title == "Access allowed"


@pytest.mark.parametrize("change", ["the key is gone", "isolation is off"])
async def test_a_request_that_is_no_longer_true_lets_nobody_in(start, store_key, home, menu, lin, change):
    bot = await start()
    store_key()
    request = await request_of(menu, lin)
    if change == "the key is gone":
        SecretStore(home).remove("ANTHROPIC_API_KEY")
    else:
        await bot.restart(experts={"coder": {"runtime": "claude", "isolation": "off"}})
    assert (await menu.press(request, "Allow coder")).toast_type == "warning"
    assert ("no key of its own" if change == "the key is gone" else "Nothing is hidden") in request.text
    assert await bot.decision_on(await lin.says("in?")) == ("refused", "stranger")


@pytest.mark.parametrize(
    ("isolation", "mechanism", "words"),
    [
        ("owner", "bubblewrap", "only larkwatch's own folder is hidden"),
        ("owner", None, "bubblewrap does not work here"),
        ("off", "bubblewrap", "Nothing is hidden"),
        (None, None, "Install bubblewrap"),
    ],
)
async def test_whatever_is_not_confined_is_said(
    start, monkeypatch, menu, topics, isolation, mechanism, words
):
    await start(isolation=isolation)
    use_only(monkeypatch, mechanism)
    reply = await menu.send("/collab on", topics)
    assert words in reply.text and "confined by" not in reply.text


@pytest.mark.parametrize(("command", "agree"), [("/watch on", "Start watching"), ("/collab on", "Let them")])
async def test_a_group_is_enrolled_or_opened_only_with_a_key(
    start, store_key, home, menu, topics, command, agree
):
    bot = await start(workspace="~/shop", read_paths=["~/.kube"])
    refusal = await menu.send(command, topics)
    assert all(words in refusal.text for words in WAYS_OUT)
    assert await bot.decision_on(refusal.replied_to) == ("refused", "expert_not_ready")

    store_key()
    card = await menu.send(command, topics)
    assert KEY in card.text and "~/" not in card.text
    SecretStore(home).remove("ANTHROPIC_API_KEY")
    assert "out of date" in (await menu.press(card, agree)).toast
    store_key()
    assert (await menu.press(await menu.send(command, topics), agree)).toast == "Done."


async def test_private_chats_are_opened_only_with_a_key(start, store_key, menu, lin):
    bot = await start()
    card = await menu.open("Assistant settings")
    opening = {"Who may chat": "Everyone", "Guests' expert": "coder"}
    await menu.press(card, "Save", opening)
    assert all(words in card.text for words in WAYS_OUT)
    assert await bot.decision_on(await lin.says("in?")) == ("refused", "stranger")
    store_key()
    await menu.press(card, "Save", opening)
    assert KEY in card.text
    assert (await menu.press(card, "Let them, and save", opening)).toast == "Saved."


async def test_an_open_group_gets_no_expert_without_a_key(start, store_key, menu, topics):
    await start({"default_expert": "watch"})
    await menu.press(await menu.send("/collab on", topics), "Let them")
    editor = await menu.edit(topics, "Chat settings")
    await menu.press(editor, "Save", {"Expert": "coder"})
    assert "claude setup-token" in editor.text
    store_key()
    await menu.press(editor, "Save", {})
    assert editor.title == "Group settings" and KEY in editor.text


async def test_comments_are_turned_on_only_with_a_key(start, store_key, feishu, menu):
    feishu.scopes |= scopes.COMMENTS
    await start()
    card = await menu.open("Assistant settings")
    await menu.press(card, "Document comments")
    await menu.press(card, "Turn on")
    assert "claude setup-token" in card.text and "Turn on" in card.buttons
    store_key()
    await menu.press(card, "Turn on")
    assert KEY in card.text and "Turn off" in card.buttons


async def test_an_expert_on_another_node_is_not_judged_by_this_one(start, menu, topics):
    await start(node="far")
    assert "run larkwatch doctor there" in (await menu.send("/collab on", topics)).text
