"""The console's page of notices."""

import re
from urllib.parse import quote

from aiohttp import web

from bot.console.views import ConsoleRequest, Record, Routes
from core.language import LocalizedText

# For each pattern of a notice's pool: the page that the notice links to, and the link's label.
PAGES = {
    r"schedule (\d+) ": ("/schedules/{}", LocalizedText(en="Open the schedule", zh="查看定时任务")),
    r"schedules without": ("/schedules", LocalizedText(en="Schedules", zh="定时任务")),
    r"job (\d+) ": ("/schedules/jobs/{}", LocalizedText(en="Open the job", zh="查看自动化任务")),
    r"hook \d+ ": ("/schedules/hooks", LocalizedText(en="Hooks", zh="Webhook")),
    r"monitor \d+ ": ("/groups/monitors", LocalizedText(en="Monitors", zh="监控")),
    r"(?:watch of|review in|polling fails in|watch ended in) (oc_\w+)": (
        "/groups/{}",
        LocalizedText(en="Open the group", zh="查看群"),
    ),
    r"failed:|uncertain:|connection ": (
        "/activity/undelivered",
        LocalizedText(en="Undelivered messages", zh="未送达的消息"),
    ),
    r"set aside:": ("/activity?outcome=failed", LocalizedText(en="Events set aside", zh="已搁置的事件")),
}

routes = Routes()


@routes.page("/notices")
async def notices(visit: ConsoleRequest) -> web.Response:
    unread_only = bool(visit.query.get("unread"))
    found = await visit.ask(
        "notice_list", unread_only=unread_only, cursor=visit.query.get("cursor"), lang=visit.language
    )
    return await visit.render(
        "notices.html", found=found, folds=_folded(found["notices"]), unread_only=unread_only
    )


@routes.action("/notices/read")
async def read_all(visit: ConsoleRequest) -> web.Response:
    await visit.ask("notice_read_all", as_of=visit.form.get("as_of"))
    return visit.back()


@routes.action("/notices/{id}/mark")
async def mark(visit: ConsoleRequest) -> web.Response:
    await visit.ask(
        "notice_mark",
        notice_id=visit.path["id"],
        more_ids=visit.form.get("more_ids", "").split(),
        is_read=visit.form.get("is_read"),
    )
    return visit.back()


def _folded(notices: list[Record]) -> list[list[Record]]:
    """Groups each notice with its earlier repeats: those of the same pool, or with the same text."""
    folds: list[list[Record]] = []
    known: dict[object, list[Record]] = {}
    for notice in notices:
        pool, words = notice["pool"], (notice["title"], notice["detail"])
        if (fold := known.get(pool) or known.get(words)) is None:
            folds.append(fold := [])
        fold.append(notice | {"page": _page_of(pool)})
        known[pool] = known[words] = fold
    return folds


def _page_of(pool: str) -> tuple[str, LocalizedText] | None:
    for pattern, (path, label) in PAGES.items():
        if found := re.match(pattern, pool):
            return path.format(*map(quote, found.groups())), label
    return None
