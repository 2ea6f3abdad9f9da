"""The form for a new schedule and for an edit. A refusal sends it back with what was typed."""

from contextlib import suppress

from aiohttp import web
from pydantic import ValidationError

from bot.console.views import ConsoleRequest, Record, Routes
from bot.web.calls import InternalError
from cards.automation.schedule import FIRE_ON
from cards.automation.schedule_form import (
    LABELS,
    OVERLAP_POLICIES,
    SILENCE_POLICIES,
    WAKE_POLICIES,
    WAS_DELETED,
    ScheduleForm,
    ScheduleFormError,
)
from core.errors import Refusal
from core.language import LocalizedText
from handlers.automation.schedule_console import NoSuchSchedule
from handlers.automation.schedule_form import problem_of
from sessions.hosted.tasks import DEFAULT_TIMEOUT_SECONDS
from storage.db.errors import StorageUnavailable

NEW = "/schedules/new"

SAVED = LocalizedText(en="Saved.", zh="已保存。")
STALE = LocalizedText(
    en="Not saved: it was changed while this form was open. The form now holds that version with your edits:"
    " save again to keep them.",
    zh="没有保存：打开表单之后，它被修改过了。表单里是最新版本加上你的修改，再次保存即可生效。",
)
INTERNAL_ERROR = LocalizedText(
    en="larkwatch failed while saving it, and its log says why. What you typed is kept here.",
    zh="larkwatch 在保存时出错了，原因见日志。你填写的内容还在这里。",
)
OPTIONS: Record = {
    "wake_policies": WAKE_POLICIES,
    "overlap_policies": OVERLAP_POLICIES,
    "silences": SILENCE_POLICIES,
    "fire_on": FIRE_ON,
    "labels": LABELS,
    "usual_timeout_seconds": DEFAULT_TIMEOUT_SECONDS,
}

routes = Routes()


@routes.page(NEW)
@routes.page(r"/schedules/{id:\d+}/edit")
async def form(visit: ConsoleRequest) -> web.Response:
    named = visit.path.get("id")
    blank = await visit.ask("schedule_form", schedule_id=named)
    return await _render(visit, named, blank, ScheduleForm.model_validate(blank["form"]))


@routes.action(NEW)
@routes.action(r"/schedules/{id:\d+}/edit")
async def save(visit: ConsoleRequest) -> web.Response:
    named = visit.path.get("id")
    # A browser sends nothing for a box that is not ticked.
    typed: Record = {"stop_after_run": "", **visit.form, "connections": visit.form.getall("connections", [])}
    try:
        saved = await visit.ask(
            "schedule_save", schedule_id=named, version=visit.form.get("version"), form=typed
        )
    except Refusal as refusal:
        return await _send_back(visit, named, typed, refusal)
    return visit.redirect(f"/schedules/{saved['schedule_id']}", SAVED)


@routes.page("/schedules/preview")
async def preview(visit: ConsoleRequest) -> web.Response:
    query = visit.query
    try:
        found = await visit.ask(
            "schedule_preview", schedule_id=query.get("id"), spec=query.get("rule", ""), form=dict(query)
        )
    except Refusal as refusal:
        found = {"why": _words(problem_of(refusal, ScheduleForm()))}
    return await visit.render("schedules/preview.html", **found)


async def _send_back(
    visit: ConsoleRequest, named: str | None, typed: Record, refusal: Refusal
) -> web.Response:
    try:
        blank = await visit.ask("schedule_form", schedule_id=named)
    except NoSuchSchedule:
        blank = await visit.ask("schedule_form")
        form = ScheduleForm.model_validate(blank["form"]).with_entries(typed)
        return await _render(visit, None, blank, form, ScheduleFormError(why=WAS_DELETED), 409)
    stored = opened = ScheduleForm.model_validate(blank["form"])
    with suppress(ValidationError):
        opened = ScheduleForm.model_validate_json(visit.form.get("opened", ""))
    form = stored.model_copy(update=opened.with_entries(typed).edits_since(opened))
    if named and str(blank["version"]) != visit.form.get("version"):
        return await _render(visit, named, blank, form, ScheduleFormError(why=STALE), 409)
    is_our_fault = isinstance(refusal, InternalError | StorageUnavailable)
    problem = ScheduleFormError(why=INTERNAL_ERROR) if is_our_fault else problem_of(refusal, form)
    return await _render(visit, named, blank, form, problem, 422)


async def _render(
    visit: ConsoleRequest,
    named: str | None,
    blank: Record,
    form: ScheduleForm,
    problem: ScheduleFormError | None = None,
    status: int = 200,
) -> web.Response:
    values = {
        "schedule_id": named,
        "path": f"/schedules/{named}/edit" if named else NEW,
        "opened": ScheduleForm.model_validate(blank["form"]).model_dump_json(),
        "form": form.model_dump(),
        "why": problem and _words(problem),
        "errors": {problem.field: problem.why} if problem else {},
    }
    return await visit.render("schedules/form.html", status=status, **blank | OPTIONS | values)


def _words(problem: ScheduleFormError) -> LocalizedText:
    return problem.under(LABELS[problem.field]) if problem.field else problem.why
