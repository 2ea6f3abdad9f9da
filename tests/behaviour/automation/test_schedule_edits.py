"""Random edits through the card and the console change only the edited fields of the edited schedule."""

import json
import random
from dataclasses import dataclass

import pytest

from sandbox.cards.forms import Exact
from tests.support.console import Console, Fields
from tests.support.jobs import Jobs, script_of
from tests.support.schedule_menu import Menu
from tests.support.schedules import Conversation, schedule

EDITS_PER_SCHEDULE = 3
QUERY = {"kind": "json", "url": "http://127.0.0.1:9/never-asked", "items_path": "items", "id_path": "id"}
RULES = ["daily 21:00", "workday 22:30", "cron 0 23 * * 1", "every 13h", "every 2d"]
ANY = object()
"""Expected of what an edit may change in passing."""


@dataclass(frozen=True)
class Edit:
    typed: dict
    stored: dict
    """What the row then holds, where None is the default."""
    on_card: dict | None = None
    """What is typed there, if the card has the field."""


def both(typed, stored):
    return Edit(typed, stored, typed)


def edits_for(row, pick, ids):
    """One for each field that applies to the schedule, in terms of its row alone."""
    kind, word = row["type"], f"{pick(['tea', '周报', '<b>&amp;', 'a  b'])} {pick(range(1000))}"
    rule, zone = pick(RULES), pick(["Asia/Tokyo", ""])
    wake, overlap, silence = pick(["wake", "skip"]), pick(["skip", "queue"]), pick(["report", "silent"])
    text_key = {"subtask": "plan.task.task", "reminder": "name"}.get(kind, "plan.prompt")
    is_unnamed = row["name"] == " ".join(row[text_key].split()) or row["name"].endswith("…")
    follows_text = {"name": " ".join(word.split())} if is_unnamed else {}
    is_interval = row["spec"].startswith("every")
    keeps_start = rule.startswith("every") and is_interval
    edits = [
        both({"text": word}, follows_text | {text_key: word}),
        both({"wake_policy": wake}, {"plan.wake_policy": None if wake == "wake" else wake}),
        both({"overlap_policy": overlap}, {"plan.overlap_policy": None if overlap == "skip" else overlap}),
        both({"silence": silence}, {"plan.silent_ok": silence == "silent" or None}),
    ]
    timings = [
        both({"rule": rule}, {"spec": rule, "next_run_at": ANY} | ({} if keeps_start else {"anchor_at": ANY}))
    ]
    if not row["spec"].startswith("at "):
        moves = {} if is_interval else {"next_run_at": ANY}
        timings.append(both({"zone": zone}, {"timezone": zone or "Asia/Shanghai"} | moves))
    if is_interval:
        timings.append(both({"anchor_at": "2027-02-01 09:00"}, {"anchor_at": ANY, "next_run_at": ANY}))
    edits.append(pick(timings))
    if row["is_confined"]:
        return edits
    chat = (
        row["origin.chat"]
        if row.get("origin.topic") and not row.get("origin.private")
        else pick(ids["chats"])
    )
    if chat != row["origin.chat"] or row.get("origin.topic"):
        moved = {
            "origin.topic": None,
            "origin.reply_to": None,
            "origin.opens_topic": None,
            "origin.private": None,
        }
        edits.append(Edit({"chat_id": chat}, moved | {"origin.chat": chat, "created_for": ANY}))
    if kind != "reminder":
        edits.append(both({"name": f"My {word}"}, {"name": f"My {word}"}))
    if kind not in ("job", "reminder"):
        others = [name for name in row["targets"] if name != "ops"]
        ops = [] if "ops" in row["targets"] else ["ops"]
        ticked = [name for name in others if name in ("origin", "notices")]
        edits.append(Edit({"connections": ticked + ops}, {"targets": others + ops}, {"connections": ops}))
    if kind == "job":
        job = pick(ids["jobs"])
        edits.append(Edit({"automation_job_id": job}, {"plan.job_id": int(job)}, {"action": f"job:{job}"}))
    if kind == "subtask":
        expert, model, seconds = pick(["assistant", "coder"]), pick(["large", ""]), pick([90, 1200, None])
        edits += [
            Edit({"agent": expert}, {"plan.task.agent": expert}, {"action": f"subtask:{expert}"}),
            Edit({"model": model}, {"plan.task.model": model or None}),
            Edit(
                {"timeout_seconds": f"{seconds:,}" if seconds else ""}, {"plan.task.timeout_seconds": seconds}
            ),
        ]
    if row.get("plan.gate.query"):
        count = pick([5, 9, None])
        edits.append(both({"gate_per_day": str(count or "")}, {"plan.gate.max_per_day": count}))
    if kind == "session-prompt":
        runs, stops = pick([3, None]), pick([True, None])
        edits += [
            Edit({"rotate_after_runs": str(runs or "")}, {"plan.rotate_after_runs": runs}),
            Edit({"stop_after_run": ["on"] if stops else []}, {"plan.stop_after_run": stops}),
        ]
    if row.get("plan.own_session.agent"):
        edits.append(Edit({"own_model": "huge"}, {"plan.own_session.model": "huge"}))
    return edits


def change_of_action(row):
    """Between fixed text and a task, which keep their words under different keys."""
    if row["type"] == "message":
        stored = {"type": "subtask", "plan.prompt": None, "plan.task.task": row["plan.prompt"]}
        typed = {"action": "subtask", "agent": "coder"}
        return [Edit(typed, stored | {"plan.task.agent": "coder"}, {"action": "subtask:coder"})]
    if row["type"] == "subtask" and not row.get("plan.gate.query"):
        stored = {key: None for key in row if key.startswith("plan.task.")}
        stored |= {"type": "message", "plan.prompt": row["plan.task.task"]}
        return [Edit({"action": "message"}, stored, {"action": "message:"})]
    return []


def flattened(value, path=""):
    if not isinstance(value, dict):
        return {path: value}
    return {
        key: leaf
        for name, inner in value.items()
        for key, leaf in flattened(inner, f"{path}.{name}".strip(".")).items()
    }


def rows_of(bot):
    """By id. Only the version and the record of who edited it last are left out."""
    rows = {}
    for stored in bot.rows("SELECT * FROM schedule"):
        row = dict(stored) | {name: json.loads(stored[name]) for name in ("plan", "origin", "creator")}
        bounds, _ = row.pop("creator").get("bounds"), row.pop("version")
        row["targets"] = [one["name"] for one in row["plan"].pop("targets", [{"name": "origin"}])]
        row["is_confined"] = bool(bounds and not bounds["acts_for_owner"])
        rows[row["id"]] = {key: value for key, value in flattened(row).items() if value is not False}
        rows[row["id"]] |= {"is_confined": row["is_confined"]}
    return rows


@pytest.fixture
async def ids(hosted, feishu, mei, group, topics, shop):
    """Makes a schedule of each kind, none of them due for hours."""
    feishu.quirks.rate_limits = False
    switched_off = {"kind": "slack", "url": QUERY["url"], "enabled": False}
    bot = (await hosted.start(queries={"bugs": QUERY}, connections={"ops": switched_off})).bot
    jobs = [await Jobs(bot).pending(script_of("pass"), name=name) for name in ("Price", "Stock")]
    in_private, in_a_topic = Conversation(hosted, mei), Conversation(hosted, mei, topics)
    prompting = {"spec": "daily 20:00", "schedule_type": "session-prompt"}
    await in_private.call("schedule_create", prompt="Follow the chat", session="origin", **prompting)
    await in_a_topic.call("schedule_create", prompt="Recap the topic", **prompting)
    await hosted.ask(mei, "hello", chat=group, mention_bot=True)
    task = {"agent": "coder", "workspace": str(shop), "permission_policy": "policy-allow"}
    for spec, prompt, settings in [
        (
            "every 12h",
            "Triage",
            {"task": task, "gate": {"query": "bugs", "min_gap": "90m"}, "anchor_at": "2027-01-05 9:15"},
        ),
        (
            "daily 20:00",
            "Line one\r\nline two",
            {"name": "Two\nlines", "deliver_to": ["ou_lin", "ops", "notices"]},
        ),
        ("in 30h", "长" * 1500, {"schedule_type": "message", "timezone": "Europe/London"}),
        ("workday 20:00", "Tea", {"schedule_type": "message", "reply_to": in_a_topic.first.id}),
        ("daily 20:00", "Named", {"schedule_type": "session-prompt", "session": "1", "rotate_after": "90s"}),
        (
            "every 1d",
            "Own",
            {"schedule_type": "session-prompt", "task": {"agent": "coder", "model": "large"}},
        ),
        ("0 20 1 * *", None, {"automation_job_id": jobs[0]}),
    ]:
        last = await schedule(bot, spec, prompt, **{"timezone": "Asia/Seoul"} | settings)
    await bot.call("schedule_set_enabled", schedule_id=last, enabled=False)
    await (await bot.attach()).call("feishu_schedule_create", label="Stand up", cron="0 20 * * *")
    await hosted.clock.advance(seconds=10)
    return {"jobs": jobs, "chats": [group.id, topics.id]}


class OnCard:
    def __init__(self, menu):
        self.menu = menu

    async def open(self, number):
        if "Back" in self.menu.message.buttons:
            await self.menu.press("Back")
        while f"#{number} " not in self.menu.text:
            await self.menu.press("Next" if "Next" in self.menu.message.buttons else "Previous")
        await self.menu.press_beside(f"#{number}", "Details")
        await self.menu.press("Edit")

    async def save(self, typed):
        return (await self.menu.save(**typed)).toast == "Saved."

    async def abandon(self, typed):
        self.menu.typed |= {Exact(self.menu.field(key)["name"]): value for key, value in typed.items()}
        await self.menu.press("Cancel")


class InConsole:
    def __init__(self, console):
        self.console = console

    async def open(self, number):
        self.path = f"/schedules/{number}/edit"
        self.page = await self.console.get(self.path)

    async def save(self, typed):
        """A browser drops the line breaks of a one-line field."""
        values = Fields(self.page.html).values
        values |= {"name": values["name"].replace("\n", "")} | typed
        self.page = await self.console.post(self.path, on=self.path, **values)
        return self.page.status == 200

    async def abandon(self, typed):
        pass


def typed_at(door, edits):
    typed = [edit.on_card if isinstance(door, OnCard) else edit.typed for edit in edits]
    return {key: value for fields in typed for key, value in fields.items()}


@pytest.mark.parametrize("seed", [1, 2, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 30))])
async def test_only_the_edited_fields_of_the_edited_schedule_change(hosted, ids, mei, seed):
    chance, bot = random.Random(seed), hosted.bot
    turns = sorted(rows_of(bot)) * EDITS_PER_SCHEDULE
    async with Console(bot) as console:
        await console.sign_in()
        card, browser = OnCard(await Menu.opened_by(mei)), InConsole(console)
        for number in chance.sample(turns, len(turns)):
            expected = rows_of(bot)
            row = expected[number]
            door, other_door = chance.sample([card, browser], 2)
            possible = edits_for(row, chance.choice, ids)
            offered = [edit for edit in possible if door is browser or edit.on_card]
            edits = chance.sample(offered, min(len(offered), chance.choice([0, 1, 2, 5, 9])))
            if chance.random() < 0.3 and (switch := change_of_action(row)):
                edits, possible = switch, [edit for edit in possible if "wake_policy" in edit.typed]
            typed, story = typed_at(door, edits), chance.choice(["plain", "plain", "typo", "race", "abandon"])
            await door.open(number)
            if story == "abandon":
                await door.abandon(typed)
                edits = []
            elif story == "typo":
                assert not await door.save(typed | {"zone": "Mars"})
                assert await door.save(typed | {"zone": typed.get("zone", row["timezone"])})
            elif story == "race":
                mine = {key for edit in edits for key in edit.stored}
                theirs = [edit for edit in possible if edit.on_card and not mine & edit.stored.keys()]
                theirs = chance.sample(theirs, min(len(theirs), 2))
                await other_door.open(number)
                assert await other_door.save(typed_at(other_door, theirs))
                assert not await door.save(typed)
                assert await door.save({})
                edits += theirs
            else:
                assert await door.save(typed)

            found = rows_of(bot)
            for edit in sorted(edits, key=lambda edit: "name" in edit.typed):
                row |= {
                    key: found[number].get(key) if value is ANY else value
                    for key, value in edit.stored.items()
                }
            assert without_defaults(found) == without_defaults(expected), (
                story,
                type(door).__name__,
                number,
                typed,
            )


def without_defaults(rows):
    return {
        (number, key): value
        for number, row in rows.items()
        for key, value in row.items()
        if value is not None
    }
