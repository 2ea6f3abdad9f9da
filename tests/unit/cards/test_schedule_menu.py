"""The pages of `/schedules` at their fullest, the creation card's dates, and refusals in Chinese."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cards.automation.schedule import ScheduleView, created_card
from cards.automation.schedule_details import (
    RUNS_PER_PAGE,
    DeliveryView,
    DetailsView,
    HistoryView,
    RunView,
    deletion_card,
    details_card,
    history_card,
)
from cards.automation.schedule_editor import EditedSchedule, ScheduleEditorView, schedule_editor_card
from cards.automation.schedule_form import ScheduleForm, ScheduleFormError
from cards.automation.schedule_menu import ROWS_PER_PAGE, ListView, MenuContext, RowView, list_card
from cards.kit.lists import Paging
from core.errors import Refusal
from core.language import LocalizedText
from core.run_status import Firing, RunStatus
from handlers.automation.gates.settings import MAX_OFFERED_QUERIES
from handlers.automation.schedule_form import problem_of
from handlers.automation.schedule_menu.submission import MAX_OFFERED_EXPERTS, OWN_SESSION
from handlers.automation.schedules.draft import blame_argument
from scheduler.rules import first_run, parse_rule

ZONE = ZoneInfo("Asia/Shanghai")
NOW = datetime(2027, 12, 31, 8, tzinfo=ZONE)
AT = MenuContext(card="dl_" + "0" * 20, page=1, drawn_by=10**9)
MARKUP = "<at id=all></at> [x](https://example.com) {id}"
LONG = MARKUP + "长" * 20_000
RULE = LocalizedText(en=LONG[:900], zh=LONG[:900])


def schedule_view(**changes):
    usual = {"name": LONG, "type": "message", "rule": RULE, "text": LONG, "targets": ["origin"]}
    return ScheduleView(id=1, zone=ZONE.key, now=NOW, **usual | {"next_runs": [NOW] * 3} | changes)


def fullest_pages():
    paging, targets = Paging(total=100, size=5, page=1), [f"oc_{number:032}" for number in range(10)]
    delivery = [DeliveryView(target=target, state="failed", error=target + LONG) for target in targets]
    run = RunView(
        due_at=NOW,
        trigger="manual",
        status=RunStatus(Firing.RUN, task_id="t"),
        outcome="failed",
        detail=LONG,
        delivery=delivery,
    )
    row = RowView(id=1, name=LONG, state="active", rule=RULE, next_run=NOW, zone=ZONE.key, failures=9)
    details = DetailsView(
        schedule=schedule_view(targets=targets), state="paused", paused_because=LONG, last_run=run
    )
    form = ScheduleEditorView(
        form=ScheduleForm(**dict.fromkeys(("text", "rule", "name", "zone", "anchor_at"), LONG[:1000])),
        actions={
            f"session-prompt:expert-{n}": OWN_SESSION.format(expert=n)
            for n in range(2 * MAX_OFFERED_EXPERTS + 3)
        },
        queries=[f"{n:q>40}" for n in range(MAX_OFFERED_QUERIES)],
        edited=EditedSchedule(id=1, version=1, long_text=LONG),
        problem=ScheduleFormError(why=LocalizedText(en=MARKUP, zh=MARKUP)),
    )
    history = HistoryView(id=1, name=LONG, zone=ZONE.key, runs=[run] * RUNS_PER_PAGE, paging=paging, now=NOW)
    return [
        list_card(ListView(rows=[row] * ROWS_PER_PAGE, paging=paging, shows_all=True, now=NOW), AT),
        details_card(details, AT),
        deletion_card(schedule_view(), AT),
        history_card(history, AT),
        schedule_editor_card(form, AT),
    ]


async def test_every_page_fits_and_keeps_text_as_text(courier):
    for page in fullest_pages():
        shown = await courier.show(page)
        assert "<at id=all>" in shown.text
        assert not shown.mentioned
        assert not shown.links


async def test_the_creation_card_names_the_year_only_when_it_is_another(courier):
    runs = [NOW.replace(hour=9), datetime(2028, 1, 1, 9, tzinfo=ZONE)]
    card = created_card(schedule_view(next_runs=runs))
    assert "Fri 31 Dec 09:00\nSat 1 Jan 2028 09:00" in (await courier.show(card)).text
    assert r"12月31日 09:00 周五\n2028年1月1日 09:00 周六" in str(card.to_json())


@pytest.mark.parametrize(
    ("typed", "chinese"),
    [
        ("今天 7:00", "已经过去"),
        ("每 30", "缺少时间单位"),
        ("每 10 秒", "太频繁"),
        ("*/10 * * * * *", "太频繁"),
        ("0 0 30 2 *", "永远不会触发"),
        ("1/2/2028 9:00", "日期有歧义"),
        ("at 9:00", "缺少日期"),
        ("每天", "缺少具体时间"),
        ("every month", "长度不固定"),
        ("2028-02-30 9:00", "不存在"),
        ("0 25 * * *", "cron 表达式有误"),
        ("每天下午3点和5点", "上午或下午"),
        ("every 9999d", "十年"),
        ("daily 9:00:30", "精确到分钟"),
        ("2028-02-30 9:00", "2028 年 2 月没有 30 日"),
        ("2028-13-01 9:00", "月份应在 1 到 12 之间"),
        ("每天 9:60", "分钟应在 0 到 59 之间"),
        ("0 25 * * *", "小时应为 0 到 23，不能是「25」"),
        ("{0}\u3000{x}", "看不懂「{0} {x}」"),
        ("有空的时候", "看不懂"),
        ("this is in the past", "看不懂"),
    ],
)
def test_a_refused_rule_is_explained_in_chinese_too(typed, chinese):
    with pytest.raises(Refusal) as raised, blame_argument("spec"):
        first_run(parse_rule(typed, ZONE, now=NOW), NOW)
    problem = problem_of(raised.value, ScheduleForm())
    assert problem.field == "rule"
    assert chinese in problem.why.zh
    assert "`spec`" not in problem.why.en
    assert str(raised.value) == f"`spec` is not valid. {problem.why.en}"
