"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.automation import schedule_menu
from cards.automation.job import DecideJob
from cards.automation.schedule import RunMissed
from core.operation import Operation
from handlers.automation import emitted_events, hook_calls, hook_tools
from handlers.automation.gates import settings, worker
from handlers.automation.jobs import approval, runner
from handlers.automation.jobs import tools as job_tools
from handlers.automation.schedule_menu import buttons, dispatch, editor
from handlers.automation.schedules import (
    attached_runs,
    checkbacks,
    fires,
    held_runs,
    overdue_runs,
    reminders,
    results,
)
from handlers.automation.schedules import tools as schedule_tools
from handlers.base.clicks import unless_double_click
from handlers.base.feature import Feature
from handlers.base.sends import SendInterceptor
from scheduler.fires import FIRED

SCHEDULES = Feature(
    events={FIRED: fires.on_fire},
    operations=[
        Operation.tool(reminders.feishu_schedule_create),
        Operation.tool(reminders.feishu_schedule_list, read_only=True),
        Operation.tool(reminders.feishu_schedule_delete),
        Operation.tool(schedule_tools.schedule_create),
        Operation.tool(schedule_tools.schedule_get, read_only=True),
        Operation.tool(schedule_tools.schedule_list, read_only=True),
        Operation.tool(schedule_tools.schedule_update),
        Operation.tool(schedule_tools.schedule_set_enabled),
        Operation.tool(schedule_tools.schedule_delete),
        Operation.tool(schedule_tools.schedule_trigger),
        Operation.tool(checkbacks.checkback_create),
        Operation.tool(checkbacks.checkback_list, read_only=True),
        Operation.tool(checkbacks.checkback_cancel),
    ],
    workers=[
        overdue_runs.post_overdue_reminders,
        attached_runs.time_out_runs,
        overdue_runs.skip_overdue_runs,
    ],
    send_interceptor=SendInterceptor(before_addressing=attached_runs.take_report),
    on_update=results.on_update,
    before_turn_ends=results.before_turn_ends,
)

SCHEDULE_MENU = Feature(
    commands=[dispatch.SCHEDULES],
    clicks={
        schedule_menu.ShowList: dispatch.on_menu(buttons.show_list),
        schedule_menu.ShowDetails: dispatch.on_menu(buttons.show_details),
        schedule_menu.ShowHistory: dispatch.on_menu(buttons.show_history),
        schedule_menu.Pause: unless_double_click(dispatch.on_menu(buttons.pause)),
        schedule_menu.Resume: unless_double_click(dispatch.on_menu(buttons.resume)),
        schedule_menu.RunNow: unless_double_click(dispatch.on_menu(buttons.run_now)),
        schedule_menu.AskToDelete: dispatch.on_menu(buttons.ask_to_delete),
        schedule_menu.Delete: unless_double_click(dispatch.on_menu(buttons.delete)),
        schedule_menu.CancelCheckback: unless_double_click(dispatch.on_menu(buttons.cancel_checkback)),
        schedule_menu.OpenNew: dispatch.on_menu(editor.open_new),
        schedule_menu.OpenScheduleEditor: dispatch.on_menu(editor.open_editor),
        schedule_menu.SaveNew: dispatch.on_menu(editor.save_new),
        schedule_menu.SaveEdit: dispatch.on_menu(editor.save_edit),
        RunMissed: buttons.on_run_missed,
    },
)

HELD_RUNS = Feature(on_update=held_runs.on_update)

GATES = Feature(
    operations=[Operation.tool(settings.gate_query_list, read_only=True)],
    workers=[worker.check_gates],
    release_claims=worker.release_claims,
)

JOBS = Feature(
    clicks={DecideJob: approval.on_decide},
    operations=[
        Operation.tool(job_tools.automation_job_create),
        Operation.tool(job_tools.automation_job_update),
        Operation.tool(job_tools.automation_job_test),
        Operation.tool(job_tools.automation_job_get, read_only=True),
        Operation.tool(job_tools.automation_job_list, read_only=True),
        Operation.tool(job_tools.automation_job_cancel),
    ],
    workers=[runner.run_jobs],
    release_claims=runner.release_claims,
)

HOOKS = Feature(
    events={hook_calls.HOOK_CALLED: hook_calls.on_call, hook_calls.HOOK_REFUSED: hook_calls.on_refused_call},
    operations=[
        Operation.tool(hook_tools.hook_create),
        Operation.tool(hook_tools.hook_list, read_only=True),
        Operation.tool(hook_tools.hook_cancel),
    ],
)

EMITTED_EVENTS = Feature(events={emitted_events.EMITTED: emitted_events.on_emitted})
