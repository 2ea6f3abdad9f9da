"""What this package adds to the bot. `bot.wiring` lists these features."""

from functools import partial

from cards.admin import menu_kit
from cards.admin.admins import AddAdmins, RemoveAdmin, ShowAdmins
from cards.admin.diagnosis import AnswerProbe
from cards.admin.invitation import OpenInvitation, RemoveGuestGroup, SaveInvitation
from cards.admin.model_picker import ChooseModel
from cards.admin.monitors import AddMonitor, RemoveMonitor, ShowMonitor, ShowMonitors
from cards.admin.reload import ReloadSettings
from cards.admin.self_test import SelfTestClick
from cards.chat.access_requests import DecideGroupAccess, RequestGroupAccess
from core.operation import Operation
from feishu.events import MESSAGE_RECEIVED
from handlers.admin import (
    clock_rollback,
    confinement_probe,
    console_access,
    first_answer,
    nodes,
    probe,
    retention,
    revocation,
    self_test,
    shared_experts,
    status,
    status_command,
)
from handlers.admin.activity import changes, deliveries, dismissal, events, groups, last_day, notices, retries
from handlers.admin.menu import (
    admins,
    bot_settings,
    group_commands,
    group_editor,
    group_requests,
    invitations,
    lookup_worker,
    model_command,
    monitors,
    navigation,
)
from handlers.admin.reload import applying, requests
from handlers.admin.why import command, operation
from handlers.agents import checkouts
from handlers.agents.answers import updates
from handlers.automation import schedule_console
from handlers.base.clicks import owner_only, owner_or_admin_only, unless_double_click
from handlers.base.feature import Feature
from handlers.base.metrics import on_update
from handlers.base.overrides import follow_overrides, restore_overrides
from handlers.base.quota_report import store_call_counts
from handlers.base.reloads import at_start_and_reloads

MENU = Feature(
    events={admins.LISTING: admins.on_listing},
    commands=[
        model_command.MODEL,
        group_commands.EXPERT,
        navigation.MENU,
        group_commands.WATCH,
        group_commands.COLLAB,
    ],
    clicks={
        menu_kit.DecideGroupChange: owner_or_admin_only(group_commands.on_decided),
        ChooseModel: owner_or_admin_only(model_command.on_choose),
        RequestGroupAccess: group_requests.on_asked,
        DecideGroupAccess: owner_or_admin_only(group_requests.on_decided),
        menu_kit.ShowSection: owner_or_admin_only(navigation.on_show),
        menu_kit.ShowGroup: owner_or_admin_only(navigation.on_show_group),
        menu_kit.ShowSchedules: navigation.on_show_schedules,
        menu_kit.SetPause: unless_double_click(owner_or_admin_only(navigation.on_set_pause)),
        menu_kit.Revoke: unless_double_click(owner_or_admin_only(navigation.on_revoke)),
        menu_kit.Unblock: unless_double_click(owner_or_admin_only(navigation.on_reconsider)),
        menu_kit.SaveAssistant: unless_double_click(owner_or_admin_only(bot_settings.on_save)),
        ShowAdmins: owner_only(admins.on_show),
        AddAdmins: owner_only(admins.on_add),
        RemoveAdmin: unless_double_click(owner_only(admins.on_remove)),
        ShowMonitors: monitors.in_private(monitors.on_list),
        ShowMonitor: monitors.in_private(monitors.on_show),
        AddMonitor: monitors.in_private(monitors.on_add),
        RemoveMonitor: unless_double_click(monitors.in_private(monitors.on_remove)),
        menu_kit.OpenGroupEditor: owner_or_admin_only(group_editor.on_open),
        menu_kit.EditorStep: owner_or_admin_only(group_editor.on_step),
    },
    workers=[lookup_worker.run_lookups, follow_overrides],
    recover=restore_overrides,
)

RELOAD = Feature(
    clicks={ReloadSettings: unless_double_click(owner_or_admin_only(requests.on_click))},
    operations=[Operation.of(requests.reload)],
    workers=[requests.answer_requests, requests.reload_on_signal],
    recover=applying.update_sessions_at_start,
)

INVITATIONS = Feature(
    events={invitations.LISTING: invitations.on_listing},
    clicks={
        OpenInvitation: owner_or_admin_only(invitations.on_open),
        SaveInvitation: unless_double_click(owner_or_admin_only(invitations.on_save)),
        RemoveGuestGroup: unless_double_click(owner_or_admin_only(invitations.on_remove_group)),
    },
)

STATUS = Feature(
    commands=[status_command.STATUS],
    operations=[Operation.of(status.status, read_only=True)],
    on_update=on_update,
    workers=[lambda services: services.disk_usage.run()],
)

WHY = Feature(commands=[command.WHY], operations=[Operation.of(operation.why, read_only=True)])

READING = (
    last_day.last_day,
    events.event_list,
    events.event_show,
    deliveries.delivery_list,
    groups.group_list,
    groups.group_show,
    notices.notice_list,
    notices.notice_count,
    changes.change_list,
)

ACTIVITY = Feature(
    operations=[
        *(Operation.of(function, read_only=True) for function in READING),
        *(
            Operation.of(function)
            for function in (retries.retry, dismissal.dismiss, notices.notice_mark, notices.notice_read_all)
        ),
    ]
)

DIAGNOSIS = Feature(
    clicks={AnswerProbe: probe.on_probe_answered},
    operations=[
        Operation.of(confinement_probe.probe_confinement, read_only=True),
        Operation.of(probe.send_probe),
        Operation.of(probe.await_probe, read_only=True),
        Operation.of(first_answer.answer_progress, read_only=True),
    ],
    workers=[partial(at_start_and_reloads, shared_experts.notify_unready_experts)],
)

SELF_TEST = Feature(
    events={MESSAGE_RECEIVED: self_test.on_message},
    clicks={SelfTestClick: self_test.on_click},
    operations=[Operation.of(self_test.self_test_listen), Operation.of(self_test.self_test_end)],
    workers=[lambda services: services.capture.follow()],
)

CONSOLE = Feature(
    operations=[
        Operation.of(console_access.console_link),
        Operation.of(console_access.console_sign_in),
        Operation.of(console_access.console_visitor, read_only=True),
        Operation.of(console_access.console_sign_out),
        Operation.of(console_access.console_sign_out_all),
        Operation.of(schedule_console.schedule_board, read_only=True),
        Operation.of(schedule_console.schedule_history, read_only=True),
        Operation.of(schedule_console.chat_names, read_only=True),
        Operation.of(schedule_console.schedule_form, read_only=True),
        Operation.of(schedule_console.schedule_preview, read_only=True),
        Operation.of(schedule_console.schedule_save),
    ]
)

NODES = Feature(operations=[Operation.of(nodes.node_forget)], on_update=updates.notify_if_node_offline)

QUOTA = Feature(workers=[store_call_counts])

RETENTION = Feature(
    operations=[Operation.of(retention.prune)],
    workers=[retention.prune_rows_daily, retention.prune_files_daily, checkouts.tidy_surplus],
)

REVOCATION = Feature(on_update=revocation.on_update)

CLOCK_ROLLBACK = Feature(
    workers=[clock_rollback.watch_for_rollback], recover=clock_rollback.correct_times_at_start
)
