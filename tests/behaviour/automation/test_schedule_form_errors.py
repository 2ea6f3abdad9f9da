"""Every error of the schedule form names a field by its label, in both languages, and no argument of the API."""

import html
import re

import pytest

from handlers.automation.gates.settings import GateChanges
from handlers.automation.schedules.settings import ScheduleSettings, TaskChanges
from sandbox.cards import forms, view
from tests.support.console import Console, Fields
from tests.support.jobs import Jobs, script_of
from tests.support.schedule_menu import Menu
from tests.support.schedules import Conversation, schedule

QUERY = {"kind": "json", "url": "http://127.0.0.1:9/never-asked", "items_path": "items", "id_path": "id"}
JUNK = ["??", "-1", "1,5", "9" * 30, "x" * 999, "2020-01-01 9:00"]
JUNK_OF_ITS_KIND = {
    "pasted_id": ["??", "om_0", "dl_0", "cm_0_0"],
    "workspace": ["??", "worktree:", "worktree:/"],
    "text": [""],
    "rule": ["", *JUNK],
    "name": ["x" * 999],
}
ARGUMENTS = {*ScheduleSettings.model_fields, *TaskChanges.model_fields, *GateChanges.model_fields}
JARGON = re.compile(
    "|".join(
        [
            *(f"`{name}`" for name in ARGUMENTS),
            *(rf"\b{name}\b" for name in ARGUMENTS if "_" in name),
            "subtask|session-prompt|new-session-per-run|policy-allow|deny-all",
        ]
    )
)
VALID = {"text": "Check CI", "rule": "every 5h"}


def faults_in(error, label, language):
    """`error` is the whole line, and `label` what the form calls the field that it marks."""
    name, _, why = error.partition("：" if language == "zh" else ": ")
    prose = re.sub("「.*?」|`.*?`", "", why)
    checks = {
        "does not name its field": name != label,
        "names an argument": JARGON.search(why),
        "is not in its language": bool(re.search("[一-鿿]", prose)) != (language == "zh"),
        "is partly English": language == "zh" and re.search("[a-z]+ [a-z]+ [a-z]+", prose),
    }
    return [f"{error[:200]!r} {fault}" for fault, is_found in checks.items() if is_found]


def plain(markup):
    return html.unescape(re.sub("</?code>", "`", markup))


@pytest.fixture
async def console(hosted, feishu):
    feishu.quirks.rate_limits = False
    switched_off = {"kind": "slack", "url": QUERY["url"], "enabled": False}
    await hosted.start(queries={"bugs": QUERY}, connections={"ops": switched_off})
    await Jobs(hosted.bot).pending(script_of("pass"), name="Price")
    async with Console(hosted.bot) as console:
        await console.sign_in()
        yield console


async def errors_in_console(console, path, values):
    """What is wrong with the error that these values bring, or None if they are saved."""
    faults = []
    for language in ("zh", "en"):
        page = await console.post(f"{path}?lang={language}", on=path, **values)
        if page.status == 200:
            return None
        error = plain(re.search(r'class="note bad".*?<p>(.*?)</p>', page.html, re.DOTALL)[1])
        marked = next(iter(Fields(page.html).marked), "nothing")
        label = re.search(rf'(?:<label for="field-{marked}">|name="{marked}".*\s*<legend>)(.*?)<', page.html)
        faults += faults_in(error, label and plain(label[1]), language)
    return faults


@pytest.mark.parametrize("action", ["subtask", "session-prompt", "job"])
async def test_junk_in_any_field_of_the_console(console, action):
    page = (await console.get("/schedules/new")).html
    gate = {"gate": "bugs"} if action == "subtask" else {}
    valid = Fields(page).values | VALID | gate | {"action": action, "automation_job_id": "1", "once": ""}
    in_session = ["own_agent", "own_model", "session", "run_mode", "rotate_after_runs", "rotate_after"]
    elsewhere = (*in_session, "own_reasoning_effort", "automation_job_id")
    own = {
        "subtask": [name for name in re.findall(r'id="field-(\w+)"', page) if name not in elsewhere],
        "session-prompt": in_session,
        "job": ["automation_job_id", "deliver_to"],
    }
    faults, refused = [], set()
    for name in own[action]:
        is_a_list = f'<select id="field-{name}"' in page
        for junk in JUNK_OF_ITS_KIND.get(name, ["??"] if is_a_list else JUNK):
            if (found := await errors_in_console(console, "/schedules/new", valid | {name: junk})) is None:
                break
            faults += found
            refused.add(name)
    assert faults == []
    assert set(own[action]) - refused <= {"model", "reasoning_effort", "own_model", "silence"}


async def test_fields_that_clash_and_rights_that_are_lacking_in_the_console(
    console, hosted, mei, topics, group
):
    await Conversation(hosted, mei, topics).call("schedule_create", spec="every 5h", prompt="Recap")
    cancelled = await Jobs(hosted.bot).pending(script_of("pass"), name="Old")
    await hosted.bot.call("automation_job_cancel", automation_job_id=cancelled)
    new, confined = "/schedules/new", "/schedules/1/edit"
    for path, typed in [
        (new, {"name": "n" * 201}),
        (new, {"text": "t" * 20_001}),
        (new, {"rule": "daily 9:00", "anchor_at": "2027-02-01 9:00"}),
        (new, {"rule": "in 5h", "gate": "bugs"}),
        (new, {"action": "message", "gate": "bugs"}),
        (new, {"gate": "bugs", "gate_on": "updates"}),
        (new, {"deliver_to": " ".join(f"oc_{n}" for n in range(11))}),
        (new, {"action": "session-prompt", "session": "99"}),
        (new, {"action": "session-prompt", "session": "1", "own_agent": "coder"}),
        (new, {"action": "job", "automation_job_id": cancelled}),
        (new, {"action": "job", "automation_job_id": "1", "connections": ["ops"]}),
        (confined, {"chat_id": group.id}),
        (confined, {"pasted_id": topics.id}),
        (confined, {"connections": ["notices"]}),
        (confined, {"deliver_to": group.id}),
        (confined, {"agent": "coder"}),
        (confined, {"model": "large"}),
        (confined, {"permission_policy": "policy-allow"}),
        (confined, {"workspace": "/"}),
        (confined, {"action": "job", "automation_job_id": "1"}),
    ]:
        values = Fields((await console.get(path)).html).values | VALID | typed
        assert await errors_in_console(console, path, values) == [], typed


def errors_on_card(card):
    """What is wrong with the red line, which follows its field."""
    elements = [element for element, _ in view.walk(view.elements_of(card))]
    red = next(at for at, one in enumerate(elements) if one.get("text", {}).get("text_color") == "red")
    at = next(at for at in range(red, 0, -1) if elements[at]["tag"] in forms.FIELD_TAGS)
    labels = (elements[at].get("label") or elements[at - 1]["text"])["i18n_content"]
    words = elements[red]["text"]["i18n_content"]
    return [fault for key in words for fault in faults_in(words[key], labels[key], key[:2])]


async def test_junk_and_clashes_on_the_card(console, hosted, mei):
    menu, refused = await Menu.opened_by(mei), set()
    valid = VALID | {"action": "subtask:coder", "gate": "bugs", "gate_on": "set", "connections": []}
    inputs = ("name", "zone", "anchor_at", "gate_per_day", "gate_gap", "rule")
    valid = dict.fromkeys(inputs, "") | valid
    await menu.press("New")
    for typed in [
        *({name: junk} for name in inputs for junk in JUNK),
        {"text": " "},
        {"rule": "in 5h"},
        {"rule": "daily 9:00", "anchor_at": "2027-02-01 9:00"},
        {"action": "message:"},
        {"gate_on": "updates"},
        {"action": "job:1", "gate": "none", "connections": ["ops"]},
    ]:
        if (await menu.save(**valid | typed)).toast == "Saved.":
            assert typed.keys() <= {"name", "anchor_at"}
            await menu.press("Back", "New")
        else:
            assert errors_on_card(menu.message.card) == []
            refused |= typed.keys()
    assert refused >= set(inputs)


async def test_an_expert_that_has_gone_is_the_cards_action(console, hosted, mei):
    await schedule(hosted.bot, task={"agent": "coder"})
    await hosted.bot.restart(experts={"assistant": {"runtime": "scripted", "model": "small"}})
    menu = await Menu.opened_by(mei)
    await menu.press("Details", "Edit")
    await menu.save(text="Again")
    assert errors_on_card(menu.message.card) == []
    assert "Action: The expert coder is not in the settings" in menu.text
