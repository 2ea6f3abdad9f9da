"""A team's first day, with the real command: on SQLite one server, and on PostgreSQL two nodes."""

import asyncio
import json
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest
import tomlkit

from handlers.base.clicks import DOUBLE_CLICK_INTERVAL
from tests.support import acp_agent
from tests.support.confinement import use_only
from tests.support.process import PATIENCE_SECONDS, Larkwatch, eventually
from tests.support.repositories import git, repository_in
from tests.support.spending import RAISE, told

DAILY_TURNS = 2


def zone_at_noon():
    """So that no allowance resets during the test."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+}"


def edit_config(node, **settings):
    document = tomlkit.parse(node.home.config.read_text())
    document.update(settings)
    node.home.config.write_text(tomlkit.dumps(document))


async def output_of(node, *arguments, typed=""):
    done = await node.run(*arguments, typed=typed)
    assert done.status == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
async def nodes(tmp_path, feishu, store, monkeypatch):
    """Installations that know nothing but where Feishu and the database are."""
    use_only(monkeypatch, "bubblewrap")
    async with AsyncExitStack() as stack:
        nodes = []
        for name in ("one", "two") if store.url else ("one",):
            (tmp_path / name).mkdir()
            node = await stack.enter_async_context(Larkwatch(tmp_path / name, feishu))
            for variable in list(node.environment):
                if variable.startswith(("LARK_APP", "LARK_OWNER", "LARKWATCH_GUEST")):
                    del node.environment[variable]
            if store.url:
                node.environment |= {
                    "LARKWATCH_DATABASE_URL": store.url,
                    "LARKWATCH_STORAGE_KEY": "the key that both nodes share",
                    "LARKWATCH_NODE_NAME": name,
                }
            nodes.append(node)
        yield nodes


async def shown_in(chat, matches):
    try:
        return await eventually(lambda: next(filter(matches, chat.from_bot), None))
    except TimeoutError:
        pytest.fail(f"The chat shows only: {[(one.text, one.buttons) for one in chat.from_bot]}")


async def card_with(chat, button):
    return await shown_in(chat, lambda message: button in message.buttons)


async def answer_with(chat, words):
    """The card of a turn that has ended with these words."""

    def has_ended(message):
        is_live = "Stop" in message.buttons or message.card["config"].get("streaming_mode")
        return words in message.text and not is_live

    return await shown_in(chat, lambda message: message.card and has_ended(message))


async def press(person, chat, button, answers=None):
    """On the real clock, a press within a second of the last on the same card is a double click."""
    card = await card_with(chat, button)
    await eventually(lambda: datetime.now(UTC) - card.updated > DOUBLE_CLICK_INTERVAL)
    result = await (person.submits(card, answers, button=button) if answers else person.clicks(card, button))
    assert result.error is None and result.toast_type not in ("error", "warning"), (result, card.text)


async def held_in(nodes, name):
    """The checkout in which a turn has written `name`, and now waits for the file `go`."""

    def found():
        files = (file for node in nodes for file in node.home.workspaces.glob("*/a.txt"))
        return next((file.parent for file in files if file.read_text() == f"{name}\n"), None)

    return await eventually(found)


async def set_up(nodes, feishu, shop):
    for node in nodes:
        app = ("--app-id", feishu.app_id, "--secret-stdin", "--timezone", zone_at_noon())
        await output_of(node, "setup", *app, typed=feishu.app_secret)
        edit_config(
            node,
            default_expert="coder",
            guest_daily_turns=DAILY_TURNS,
            runtimes={"tester": {"kind": "acp", "command": acp_agent.command()}},
            experts={"coder": {"runtime": "tester", "workspace": f"worktree:{shop}"}},
        )
        await node.serve()
    await asyncio.wait_for(feishu.connected(len(nodes)), PATIENCE_SECONDS)


async def let_in(owner, team):
    """Four actions: a command, a button, the picker and a button."""
    await owner.says("/menu")
    await press(owner, owner.chat, "Let people in")
    await press(owner, owner.chat, "Let them in", {"People": [person.open_id for person in team]})
    for person in team:
        await person.says("/status")
    for person in team:
        await shown_in(person.chat, lambda message: "Expert: coder" in message.text)


async def name_an_admin(owner, admin):
    await owner.says("/menu")
    await press(owner, owner.chat, "Admins")
    await press(owner, owner.chat, "Make them admins", {"New admins": [admin.open_id]})
    await shown_in(admin.chat, lambda message: "made you an admin" in message.text)


async def edit_side_by_side(nodes, group, people):
    work = "!sh echo {0} > a.txt !wait go !sh git commit -qam {0} !say committed {0}."
    for person in people:
        await person.says(work.format(person.name), chat=group, mention_bot=True)
    checkouts = [await held_in(nodes, person.name) for person in people]
    for checkout in checkouts:
        (checkout / "go").touch()
    for person, checkout in zip(people, checkouts, strict=True):
        await answer_with(group, f"committed {person.name}.")
        assert git(checkout, "log", "--format=%s").split() == [person.name, "Begin"]
        assert git(checkout, "show", "HEAD:a.txt") == f"{person.name}\n"


async def have_approved(guest, admin):
    await guest.says("!ask make deploy")
    await press(admin, admin.chat, "Allow once")
    await answer_with(guest.chat, "allowed: make deploy")


async def use_up_the_allowance(guest, owner):
    for number in range(DAILY_TURNS):
        await guest.says(f"!say answer {number}.")
        await answer_with(guest.chat, f"answer {number}.")
    await guest.says("!say one too many.")
    await eventually(lambda: told(guest.chat))
    await card_with(owner.chat, RAISE)
    assert not any("one too many." in one.text for one in guest.chat.from_bot)
    await press(owner, owner.chat, RAISE)
    await answer_with(guest.chat, "one too many.")


async def reload_during_a_turn(nodes, guest):
    await guest.says(f"!sh echo {guest.name} > a.txt !wait go !say not cut short.")
    checkout = await held_in(nodes, guest.name)
    for node in nodes:
        edit_config(node, guest_daily_turns=1)
    report = await output_of(nodes[0], "reload")
    assert report.count(f"guest_daily_turns: {DAILY_TURNS} → 1") == len(nodes)
    (checkout / "go").touch()
    await answer_with(guest.chat, "not cut short.")
    await guest.says("!say past the new allowance.")
    await eventually(lambda: told(guest.chat))


@pytest.mark.heavy
async def test_from_set_up_to_a_reload_during_a_turn(nodes, feishu, mei, tmp_path):
    shop = repository_in(tmp_path / "shop")
    team = [feishu.person(f"Member{number}") for number in range(15)]
    admin, first, second, asker, spender, worker = team[:6]
    group = feishu.group("Shop", members=[mei, *team], topics=True)

    await set_up(nodes, feishu, shop)
    await let_in(mei, team)
    await name_an_admin(mei, admin)
    await admin.says("/collab on", chat=group, mention_bot=True)
    await press(admin, group, "Let them")
    await edit_side_by_side(nodes, group, [first, second])
    await have_approved(asker, admin)
    await use_up_the_allowance(spender, mei)
    await reload_during_a_turn(nodes, worker)

    assert (shop / "a.txt").read_text() == "committed"
    usage = json.loads(await output_of(nodes[-1], "usage", "--json"))
    assert {one["name"]: one["turns"] for one in usage["people"]} == {
        first.name: 1,
        second.name: 1,
        asker.name: 1,
        spender.name: DAILY_TURNS + 1,
        worker.name: 1,
    }
    assert not feishu.violations
