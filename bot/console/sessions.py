"""The console's pages for sessions and tasks, with their transcripts."""

from aiohttp import web

from bot.console.views import ConsoleRequest, Record, Routes
from core.language import LocalizedText

routes = Routes()

STOPPING = LocalizedText(
    en="The session is being stopped. Waiting messages dropped: {dropped}.",
    zh="正在停止会话，已丢弃 {dropped} 条排队消息。",
)
WAS_NOT_RUNNING = LocalizedText(
    en="No turn was under way, and the session is put to sleep. Waiting messages dropped: {dropped}.",
    zh="没有正在进行的一轮，会话将进入休眠，已丢弃 {dropped} 条排队消息。",
)
CANCELLED = LocalizedText(
    en="The task was cancelled. What it had done stays done.", zh="任务已取消，已经做过的操作不会撤销。"
)
CANCELLING = LocalizedText(en="The task is being cancelled.", zh="正在取消任务。")
ALREADY_OVER = LocalizedText(en="The task had already ended.", zh="任务在取消前已经结束了。")
AFTER_CANCELLING = {"cancelled": CANCELLED, "queued": CANCELLING, "running": CANCELLING}


@routes.page("/sessions")
async def sessions(visit: ConsoleRequest) -> web.Response:
    everything = bool(visit.query.get("all"))
    found = await visit.ask("session_list", include_ended=everything, cursor=visit.query.get("cursor"))
    return await visit.render("sessions/list.html", found=found, everything=everything)


@routes.page("/sessions/{id}")
async def session(visit: ConsoleRequest) -> web.Response:
    return await visit.render("sessions/session.html", session=await _transcript(visit))


@routes.action("/sessions/{id}/stop")
async def stop(visit: ConsoleRequest) -> web.Response:
    stopped = await visit.ask("session_stop", session_id=visit.path["id"])
    news = STOPPING if stopped["was_running"] else WAS_NOT_RUNNING
    return visit.back(news.format(dropped=stopped["dropped_messages"]))


@routes.page("/tasks")
async def tasks(visit: ConsoleRequest) -> web.Response:
    return await visit.render(
        "sessions/tasks.html", found=await visit.ask("task_list", cursor=visit.query.get("cursor"))
    )


@routes.page("/tasks/{id}")
async def task(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask("task_get", task_id=visit.path["id"])
    return await visit.render("sessions/task.html", task=found, session=await _transcript(visit))


@routes.action("/tasks/{id}/cancel")
async def cancel(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask("task_cancel", task_id=visit.path["id"])
    return visit.back(AFTER_CANCELLING.get(found["status"], ALREADY_OVER))


async def _transcript(visit: ConsoleRequest) -> Record:
    return await visit.ask(
        "session_transcript",
        session_id=visit.path["id"],
        cursor=visit.query.get("cursor"),
        run_id=visit.query.get("run"),
        turn_id=visit.query.get("turn"),
        before_seq=visit.query.get("before"),
    )
