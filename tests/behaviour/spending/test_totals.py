"""Totals by person, group, schedule and day, wherever they are shown."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bot.web.spending_metrics import MAX_SHARES
from tests.behaviour.admin.test_commands import larkwatch  # noqa: F401
from tests.behaviour.base.test_floods import open_to_all
from tests.support.console import Console
from tests.support.schedules import schedule


def euros(amount):
    cost = {"amount": amount, "currency": "EUR"}
    return "!update " + json.dumps({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost})


def figures(one):
    return one["turns"], one["tokens"], one["cost"]


@pytest.fixture
async def team(hosted, feishu, clock, mei, bot):
    """Just before midnight the owner spends dollars. After it a guest spends euros in a group, and a schedule runs."""
    await bot.stop()
    await clock.move_to("2027-01-04 23:58+08:00")
    await hosted.start("coder", private_chats="everyone", guest_expert="coder", coder={"isolation": "off"})
    lin = feishu.person("Lin")
    group = feishu.group("Platform", members=[mei, lin])
    await open_to_all(mei, clock, group)
    await hosted.ask(mei, "!usage 1000 20 !cost 0.25")
    card = await hosted.begin(mei, "!cost 0.5 !say So far. !hang")
    await hosted.until(lambda: "So far." in card.text)
    await mei.clicks(card, "Stop")
    await hosted.ended(card)
    await clock.move_to("2027-01-05 00:00+08:00")
    await hosted.ask(lin, f"{euros(2)}\n!fail Broken", chat=group, mention_bot=True)
    await hosted.ask(lin, "!usage 300 4")
    made = await schedule(hosted.bot, "every 1d", "!usage 50 6", name="Nightly <b>")
    await hosted.bot.call("schedule_trigger", schedule_id=made)
    await hosted.until(lambda: any(one.text.startswith("⏰") for one in mei.chat.from_bot))
    return lin, group


async def test_every_view_has_the_same_totals_and_a_guest_sees_only_their_own(
    hosted,
    clock,
    mei,
    team,
    larkwatch,  # noqa: F811
):
    (lin, group), bot = team, hosted.bot
    report = json.loads((await larkwatch("usage", "--json", "--days", "2")).output)
    assert figures(report["total"]) == (5, 1380, {"EUR": 2, "USD": 0.75})
    assert [(one["id"], *figures(one)) for one in report["people"]] == [
        (mei.open_id, 3, 1076, {"USD": 0.75}),
        (lin.open_id, 2, 304, {"EUR": 2}),
    ]
    assert [(one["name"], *figures(one)) for one in report["groups"]] == [("Platform", 1, 0, {"EUR": 2})]
    assert [(one["name"], *figures(one)) for one in report["schedules"]] == [("Nightly <b>", 1, 56, {})]
    assert [(one["day"], one["tokens"]) for one in report["days"]] == [
        ("2027-01-04", 1020),
        ("2027-01-05", 360),
    ]

    printed, said = (await larkwatch("usage")).output, await hosted.command(mei, "/usage")
    async with Console(bot) as console:
        await console.sign_in()
        page = await console.get("/usage")
    for shown in (printed, said, page.text):
        assert all(
            words in shown for words in ("Lin", "Platform", "Nightly", "2027-01-04", "0.75 USD", "2.00 EUR")
        )
    assert "<b>" not in page.html and page.html.count("<rect") == 6

    own = await hosted.command(lin, "/usage 30 days")
    assert "You, the last 30 days: 2 turns · 304 tokens · 2.00 EUR" in own and "2 of 300 turns" in own
    in_group = await hosted.command(mei, "/usage", chat=group, mention_bot=True)
    assert "This group, the last 7 days: 1 turn · 2.00 EUR" in in_group
    assert not any(words in own + in_group for words in ("USD", "Nightly"))
    assert "number of days" in await hosted.command(lin, "/usage 0")

    await bot.restart(retention_days=1)
    await clock.jump(days=40)
    await hosted.eventually(lambda: len(hosted.turns()) < 5)
    days = (await bot.call("usage", days=42))["days"]
    assert days[:2] == report["days"]


async def test_metrics_have_a_bounded_number_of_labels(bot):
    for number in range(MAX_SHARES + 5):
        bot.rows(
            "INSERT INTO spending (day, person, group_id, schedule_id, currency, turns, input_tokens, output_tokens,"
            " cost_micros) VALUES ('2027-01-04', ?, '', 0, ?, 1, 10, 1, 500000)",
            *(f"ou_{number}", "USD" if number % 2 else "CNY"),
        )
    response = await bot.request("GET", "/metrics", token=bot.home.operator_token())
    samples = [
        one for family in text_string_to_metric_families(await response.text()) for one in family.samples
    ]

    def read(name, label, **only):
        found = (one for one in samples if one.name == name and only.items() <= one.labels.items())
        return {one.labels[label]: one.value for one in found}

    people = read("larkwatch_today_tokens", "id", by="person")
    assert (len(people), people["other"], sum(people.values())) == (MAX_SHARES + 1, 55, 275)
    assert read("larkwatch_tokens_total", "direction") == {"input": 250, "output": 25}
    assert read("larkwatch_cost_total", "currency") == {"CNY": 6.5, "USD": 6}


@pytest.mark.parametrize("ending", ["!fail Broken", "!crash"])
async def test_tokens_reported_per_request_count_although_the_turn_fails(hosted, mei, ending):
    await hosted.start("coder")
    chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": ""}}
    used = {"_meta": {"usage": {"inputTokens": 10, "outputTokens": 2}}}
    await hosted.ask(mei, f"!update {json.dumps(chunk | used)}\n{ending}")
    assert figures((await hosted.bot.call("usage"))["total"]) == (1, 12, {})
