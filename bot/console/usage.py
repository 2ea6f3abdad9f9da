"""The console's page of what has been spent."""

from math import ceil

from aiohttp import web

from bot.console.chart import chart_row
from bot.console.views import ConsoleRequest, Routes
from cards.spending import AllowanceView, describe_money, describe_use

DEFAULT_DAYS = 30
MAX_TICKS = 5
"""As many dates as fit under the plot on a phone."""

routes = Routes()


@routes.page("/usage")
async def usage(visit: ConsoleRequest) -> web.Response:
    report = await visit.ask("usage", days=visit.query.get("days") or DEFAULT_DAYS)
    days = report["days"]
    labels = [day["day"][5:] for day in days]
    turns = chart_row(labels, [day["turns"] for day in days])
    return await visit.render(
        "usage.html",
        report=report,
        turns=turns,
        tokens=chart_row(labels, [day["tokens"] for day in days]),
        costs={
            currency: chart_row(labels, [day["cost"].get(currency, 0) for day in days])
            for currency in report["total"]["cost"]
        },
        ticks=turns.bars[:: -ceil(len(days) / MAX_TICKS)],
        money=describe_money,
        allowance=lambda given: describe_use(AllowanceView(**given)),
    )
