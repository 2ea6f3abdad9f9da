"""The console's pages for schedules and their runs, and the tabs for checkbacks, jobs and hooks."""

from aiohttp import web

from bot.console.schedule_form import OPTIONS
from bot.console.views import ConsoleRequest, Record, Routes
from core.language import LocalizedText

PAUSED = LocalizedText(en="Paused. A run that has begun goes on.", zh="已暂停。已经开始的运行不受影响。")
RESUMED = LocalizedText(en="Resumed.", zh="已恢复。")
FIRED = LocalizedText(
    en="One run was added below. Its times are unchanged.", zh="已手动触发一次，见下方记录。定时不变。"
)
DELETED = LocalizedText(en="Deleted. A run that has begun goes on.", zh="已删除。已经开始的运行不受影响。")
CANCELLED = LocalizedText(en="Cancelled.", zh="已取消。")
TOO_LATE = LocalizedText(en="It had already ended.", zh="它已经结束了。")
NOUNS = {"checkbacks": "checkback", "jobs": "automation_job", "hooks": "hook"}

JOB_RUNS_SHOWN = 20

routes = Routes()


@routes.page("/schedules")
async def listing(visit: ConsoleRequest) -> web.Response:
    board = await visit.ask("schedule_board", cursor=visit.query.get("cursor"))
    return await visit.render("schedules/list.html", **board)


@routes.page("/schedules/{tab:checkbacks|jobs|hooks}")
async def other_tab(visit: ConsoleRequest) -> web.Response:
    tab = visit.path["tab"]
    found = await visit.ask(f"{NOUNS[tab]}_list", cursor=visit.query.get("cursor"))
    names = await _names(visit, [one["chat_id"] for one in found[tab]])
    return await visit.render(f"schedules/{tab}.html", names=names, **found)


@routes.page(r"/schedules/jobs/{id:\d+}")
async def job(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask(
        "automation_job_get",
        automation_job_id=visit.path["id"],
        runs=JOB_RUNS_SHOWN,
        job_run_id=visit.query.get("run"),
    )
    return await visit.render("schedules/job.html", job=found, names=await _names(visit, [found["chat_id"]]))


@routes.page(r"/schedules/{id:\d+}")
async def details(visit: ConsoleRequest) -> web.Response:
    history = await visit.ask(
        "schedule_history", schedule_id=visit.path["id"], cursor=visit.query.get("cursor")
    )
    names = await _names(visit, [history["record"]["chat_id"], *history["record"]["deliver_to"]])
    return await visit.render("schedules/details.html", names=names, **history | OPTIONS)


@routes.action(r"/schedules/{id:\d+}/pause")
async def pause(visit: ConsoleRequest) -> web.Response:
    await visit.ask("schedule_set_enabled", schedule_id=visit.path["id"], enabled=False)
    return visit.back(PAUSED)


@routes.action(r"/schedules/{id:\d+}/resume")
async def resume(visit: ConsoleRequest) -> web.Response:
    await visit.ask("schedule_set_enabled", schedule_id=visit.path["id"], enabled=True)
    return visit.back(RESUMED)


@routes.action(r"/schedules/{id:\d+}/run")
async def run_now(visit: ConsoleRequest) -> web.Response:
    run = await visit.ask("schedule_trigger", schedule_id=visit.path["id"])
    return visit.redirect(f"/schedules/{run['schedule_id']}", FIRED, "info")


@routes.action(r"/schedules/{id:\d+}/delete")
async def delete(visit: ConsoleRequest) -> web.Response:
    await visit.ask("schedule_delete", schedule_id=visit.path["id"])
    return visit.redirect("/schedules", DELETED)


@routes.action(r"/schedules/{tab:checkbacks|jobs|hooks}/{id:\d+}/cancel")
async def cancel(visit: ConsoleRequest) -> web.Response:
    noun = NOUNS[visit.path["tab"]]
    result = await visit.ask(f"{noun}_cancel", **{f"{noun}_id": visit.path["id"]})
    return visit.back(CANCELLED) if result["cancelled"] else visit.back(TOO_LATE, "warn")


async def _names(visit: ConsoleRequest, ids: list[str]) -> Record:
    names: Record = (await visit.ask("chat_names", ids=list(set(ids))))["names"]
    return names
