"""The `usage` command."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, language, localized, show, table

commands = typer.Typer()


@commands.command("usage")
def usage(
    days: Annotated[int, typer.Option(min=1, max=3660, help="How many days, up to and including today.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Show turns, tokens and money by person, group, schedule and day."""
    show(ask("usage", days=days), as_json, _lines)


def _lines(report: Record) -> Iterator[str]:
    yield localized(
        "{first_day} to {last_day} ({timezone})", "{first_day} 至 {last_day}（{timezone}）"
    ).format(**report)
    days = [day for day in report["days"] if day["turns"] or day["tokens"] or day["cost"]]
    if not days:
        yield localized("Nothing was used.", "没有产生用量。")
        return
    alerts = localized("(alerts)", "（告警）")
    sections = {
        localized("Person", "用户"): [(one["name"] or one["id"] or alerts, one) for one in report["people"]],
        localized("Group", "群"): [(one["name"] or one["id"], one) for one in report["groups"]],
        localized("Schedule", "定时任务"): [
            (f"#{one['id']} {one['name'] or ''}", one) for one in report["schedules"]
        ],
        localized("Day", "日期"): [
            *((day["day"], day) for day in days),
            (localized("Total", "合计"), report["total"]),
        ],
    }
    for title, rows in sections.items():
        if rows:
            yield ""
            yield from _table(title, rows)


def _table(title: str, rows: Sequence[tuple[str, Record]]) -> list[str]:
    from cards.spending import AllowanceView, describe_money, describe_use

    has_guests = any("allowance" in one for _, one in rows)
    cells = [
        [
            title,
            localized("Turns", "轮数"),
            localized("Tokens in", "输入 tokens"),
            localized("Tokens out", "输出 tokens"),
            localized("Cost", "费用"),
            localized("Allowance today", "今日额度") if has_guests else "",
        ]
    ]
    for name, one in rows:
        counts = [f"{one[measure]:,}" for measure in ("turns", "input_tokens", "output_tokens")]
        used = describe_use(AllowanceView(**one["allowance"])) if "allowance" in one else None
        cells.append(
            [name, *counts, describe_money(one["cost"]) or "-", used.in_language(language()) if used else ""]
        )
    return table(cells)
