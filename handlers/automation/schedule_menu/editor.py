"""Opening and saving the form. A refusal keeps it open, with what was typed."""

from cards.automation.schedule_editor import (
    EditedSchedule,
    ScheduleEditorView,
    fits_an_input,
    schedule_editor_card,
    submitted_values,
)
from cards.automation.schedule_form import WAS_DELETED, ScheduleForm, ScheduleFormError
from cards.automation.schedule_menu import MenuContext, OpenNew, OpenScheduleEditor, SaveEdit, SaveNew
from cards.kit.components import Card, toast
from cards.kit.text import one_line
from core.errors import Refusal
from core.language import LocalizedText
from handlers.automation.schedule_form import problem_of
from handlers.automation.schedule_menu.dispatch import (
    MenuClick,
    ScheduleGone,
    page_result,
    repeat_result,
    success_result,
)
from handlers.automation.schedule_menu.pages import details_page
from handlers.automation.schedule_menu.submission import ActionChoice, Submission
from handlers.automation.schedules import manager
from handlers.automation.schedules.settings import REMINDER
from handlers.base.feature import ClickResult
from scheduler.fires import rule_of
from storage.db.transaction import Transaction
from storage.models import Editor, Outcome, Schedule
from storage.reasons import Reason
from storage.repositories import editors
from storage.repositories.inbox import Decision

SAVED = LocalizedText(en="Saved.", zh="已保存。")
SAVED_PAUSED = LocalizedText(
    en="Saved. It stays paused until you resume it.", zh="已保存。恢复之前，它仍处于暂停状态。"
)
ALREADY_SAVED = LocalizedText(en="This form has already been saved.", zh="这份表单已经保存过了。")
NOT_SAVED = LocalizedText(en="Not saved: the form says why.", zh="没有保存，原因见表单。")
STALE = LocalizedText(
    en="Not saved: it was changed while this form was open. It is now “{rule}: {text}”."
    " The form now holds that version with your edits: save again to keep them.",
    zh="没有保存：打开表单之后，它被修改过了，现在是「{rule}：{text}」。表单里是最新版本加上你的修改，再次保存即可生效。",
)


async def open_new(tx: Transaction, press: MenuClick, action: OpenNew) -> ClickResult:
    submission = await Submission.of(press.viewer)
    return page_result(_card(submission, submission.stored, press.viewer.at))


async def open_editor(tx: Transaction, press: MenuClick, action: OpenScheduleEditor) -> ClickResult:
    schedule = await press.schedule(action)
    submission = await Submission.of(press.viewer, schedule)
    editor = await _new_editor(tx, submission, schedule)
    return page_result(_card(submission, submission.stored, press.viewer.at, editor=editor))


async def save_new(tx: Transaction, press: MenuClick, action: SaveNew) -> ClickResult:
    viewer = press.viewer
    if made := await press.effect_of(action):
        if not (schedule := await viewer.schedules().get_or_none(id=int(made))):
            raise ScheduleGone
        return repeat_result(ALREADY_SAVED, await details_page(viewer, schedule))
    submission = await Submission.of(viewer)
    form = submission.filled_in(submission.stored, submitted_values(press.click.form_value, action.form))
    try:
        schedule = await manager.create(tx, viewer.services, viewer.actor, submission.draft(tx, form))
    except Refusal as refusal:
        return _refused(_card(submission, form, action, problem_of(refusal, form)))
    await press.remember(tx, action, schedule.id)
    return success_result(Reason.SCHEDULE_SAVED, schedule, SAVED, await details_page(viewer, schedule, SAVED))


async def save_edit(tx: Transaction, press: MenuClick, action: SaveEdit) -> ClickResult:
    viewer, entries = press.viewer, submitted_values(press.click.form_value, action.form)
    if await press.effect_of(action):
        return repeat_result(ALREADY_SAVED, await details_page(viewer, await press.schedule(action)))
    if not (schedule := await viewer.schedules().get_or_none(id=action.schedule_id)):
        submission = await Submission.of(viewer)
        form = submission.filled_in(submission.stored, entries)
        return _refused(
            _card(submission, form, viewer.at, ScheduleFormError(why=WAS_DELETED)), Reason.SCHEDULE_FORM_STALE
        )
    submission = await Submission.of(viewer, schedule)
    editor = await Editor.get_or_none(id=action.editor or 0, subject=_subject(schedule))
    opened = ScheduleForm.model_validate(editor.typed) if editor else submission.stored
    form = submission.stored.model_copy(update=submission.filled_in(opened, entries).edits_since(opened))
    if schedule.version != action.version:
        rule = rule_of(schedule, viewer.services.workdays).describe()
        why = STALE.format(rule=one_line(rule, 100), text=one_line(submission.stored.text, 100))
        # Send a new form, since a client would go on showing the old values under the old names.
        card = _card(
            submission,
            form,
            viewer.at,
            ScheduleFormError(why=why),
            await _new_editor(tx, submission, schedule),
        )
        return _refused(card, Reason.SCHEDULE_FORM_STALE)
    try:
        await manager.update(tx, viewer.services, schedule, submission.draft(tx, form), viewer.actor.by)
    except Refusal as refusal:
        return _refused(_card(submission, form, action, problem_of(refusal, form), action.editor))
    await press.remember(tx, action, schedule.id)
    if editor:
        await editors.delete(tx, editor)
    news = SAVED if schedule.enabled else SAVED_PAUSED
    return success_result(Reason.SCHEDULE_SAVED, schedule, SAVED, await details_page(viewer, schedule, news))


async def _new_editor(tx: Transaction, submission: Submission, schedule: Schedule) -> int:
    """Stores the form's opening values, to tell the viewer's edits from others' changes. Returns the row's id."""
    typed, now = submission.stored.model_dump(mode="json"), submission.viewer.services.clock.now()
    editor = await editors.add(tx, _subject(schedule), schedule.version, typed, now)
    return int(editor.id)


def _subject(schedule: Schedule) -> str:
    return f"schedule {schedule.id}"


def _refused(card: Card, reason: Reason = Reason.SCHEDULE_NOT_SAVED) -> ClickResult:
    """The result of a form that was not saved. What was typed is not recorded in the decision."""
    return ClickResult(Decision(Outcome.REFUSED, reason), toast("error", NOT_SAVED), card)


def _card(
    submission: Submission,
    form: ScheduleForm,
    at: MenuContext,
    problem: ScheduleFormError | None = None,
    editor: int | None = None,
) -> Card:
    """Builds the form's card. If `at` is its own Save action, it stays the same form, which can be saved only once."""
    old, text = submission.old, submission.stored.text
    edited = old and EditedSchedule(
        id=old.id,
        version=old.version,
        editor=editor,
        long_text=None if fits_an_input(text) else text,
        has_name=old.type != REMINDER,
    )
    view = ScheduleEditorView(
        form=form,
        actions={choice.value: label for choice, label in submission.choices().items()},
        action=ActionChoice.of(form).value,
        connections=submission.connections(),
        queries=submission.queries(),
        edited=edited,
        problem=problem,
    )
    return schedule_editor_card(view, at)
