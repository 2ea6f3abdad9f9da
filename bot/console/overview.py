"""The first page, with its bar chart of the last day."""

from aiohttp import web

from bot.console.chart import chart_row
from bot.console.views import ConsoleRequest, Routes
from core.disk_usage import Space, describe_disk_usage
from storage.db.errors import DAMAGED, DatabaseDamaged

HOURS_PER_LABEL = 4

routes = Routes()


@routes.page("/")
async def overview(visit: ConsoleRequest) -> web.Response:
    try:
        report, hours = await visit.ask("status"), (await visit.ask("last_day"))["hours"]
    except DatabaseDamaged as damaged:
        return await visit.render("error.html", status=503, why=damaged.phrase)
    labels = [hour["starts_at"][11:16] for hour in hours]
    rows = {
        measure: chart_row(labels, [hour[measure] for hour in hours])
        for measure in ("events", "runs", "failures")
    }
    ticks = [bar for bar in rows["events"].bars if int(bar.label[:2]) % HOURS_PER_LABEL == 0]
    space = describe_disk_usage(Space.model_validate(report["space"]) if "space" in report else None)
    if "damage" in report:
        report["problem"] = DAMAGED.format(cause=report["damage"]).in_language(visit.language)
    return await visit.render(
        "overview.html",
        report=report,
        hours=hours,
        rows=rows,
        ticks=ticks,
        space=space.in_language(visit.language),
    )
