"""A sample of every kind of card. A test fails when a function that builds a card is not reached from here."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import get_args

from bot.recovery.guard import damage_card
from cards import base, comments, group_watch, incident_list, incidents
from cards.access import consent
from cards.access.expert_access import ExpertAccess
from cards.admin import (
    assistant_settings,
    diagnosis,
    group_confirmation,
    group_draft,
    group_editor,
    group_settings,
    invitation,
    menu,
    menu_kit,
    model_picker,
    monitors,
)
from cards.admin.admins import admins_card
from cards.admin.reload import reload_card
from cards.agents import conversations, diff, folders, mode, permission, question, turn, turn_activity
from cards.agents.todos import TodosView
from cards.automation import job, schedule, schedule_details, schedule_editor, schedule_menu
from cards.automation.schedule_form import ScheduleForm
from cards.chat import access_requests, group_greeting, stale_requests
from cards.delivery import messages
from cards.im_tools import custom, progress, questions
from cards.im_tools.form_fields import FieldType, FormField
from cards.kit.components import Card, Json
from cards.kit.lists import Paging
from cards.spending import AllowanceCardView, AllowanceView, allowance_card
from cards.workspace import change, oauth
from core.address import Address
from core.config.changes import Change
from core.config.groups import Execution, WatchSettings
from core.config.reload_report import ReloadReport
from core.language import Language, LocalizedText
from core.run_status import Firing, RunStatus

URL = "https://example.com/"
EXPERT, MODEL, CHAT = "assistant", "example-model", "oc_sample"
ONE_PAGE = Paging(total=1, size=5, page=0)
TITLE = LocalizedText(en="Disk is 91% full", zh="磁盘已用 91%")
WORDS = LocalizedText(en="Remove the old logs", zh="清理旧日志")
NAME = LocalizedText(en="Example", zh="示例")
MARKDOWN = LocalizedText(
    en="**Note:** back up first.\n\n| Disk | Used |\n|---|---|\n| /data | 91% |\n\n```sh\ndf -h\n```",
    zh="**注意：**请先备份。\n\n| 磁盘 | 已用 |\n|---|---|\n| /data | 91% |\n\n```sh\ndf -h\n```",
)
REACH = ExpertAccess.of(LocalizedText(en="It can use only its own folder.", zh="只能使用自己的目录。"))
WORKER = menu_kit.ExpertView(expert=EXPERT, reach=REACH)

Samples = dict[str, Card | Json]


@dataclass(frozen=True)
class Content:
    """What the samples show. `owner` stands for every person, since Feishu refuses a card with an unknown one."""

    owner: str
    now: datetime
    title: str
    words: str
    name: str
    markdown: str

    @property
    def soon(self) -> datetime:
        return self.now + timedelta(minutes=10)


def sample_cards(owner: str, now: datetime, language: Language) -> dict[str, Json]:
    """The cards by kind, with their real buttons. Send them only through `as_sample`."""
    content = Content(owner, now, *(text.in_language(language) for text in (TITLE, WORDS, NAME, MARKDOWN)))
    areas: list[Callable[[Content], Samples]] = [_chat, _agents, _tools, _menu, _groups, _schedules, _alerts]
    cards = {kind: card for area in areas for kind, card in area(content).items()}
    return {kind: card.to_json() if isinstance(card, Card) else card for kind, card in cards.items()}


def _chat(c: Content) -> Samples:
    offer = access_requests.ExpertOption(expert=EXPERT, reach=REACH)
    stale = stale_requests.StaleMessage(text=c.words, written_at=c.now)
    used = AllowanceView(turns=300, tokens=1_234_567, max_turns=300, max_tokens=50_000_000, resets_at=c.now)
    markdown = messages.markdown_parts(c.markdown)[0].content
    return {
        "greeting": diagnosis.greeting_card(),
        "group_greeting": group_greeting.group_greeting_card(),
        "probe": diagnosis.probe_card(""),
        "probe_answered": diagnosis.answered_probe_card(),
        "notice": base.notice_card(base.NoticeView(title=TITLE, detail=c.words, last_at=c.now)),
        "database_damage": damage_card([WORDS]),
        "markdown": markdown,
        "report": messages.report_parts(c.markdown, NAME, "en")[0].content,
        "stranger": access_requests.stranger_card(access_requests.StrangerView(open_id=c.owner)),
        "access_request": access_requests.access_request_card(
            access_requests.AccessRequestView(open_id=c.owner, name=c.name, offers=[offer])
        ),
        "closed_group": access_requests.closed_group_card(CHAT, may_chat=True, is_responder=False),
        "group_members": access_requests.members_card("asked"),
        "group_request": access_requests.group_request_card(
            access_requests.GroupRequestView(id=1, group=c.name, asked_by=c.owner, worker=WORKER)
        ),
        "stale_request": stale_requests.stale_request_card(
            stale_requests.StaleRequestView(card="", messages=[stale], asked_at=c.now)
        ),
        "allowance": allowance_card(AllowanceCardView(card="", person=c.owner, name=c.name, allowance=used)),
        "comments_switch": comments.switch_card(
            comments.CommentSwitchView(state="off", expert=EXPERT, reach=REACH)
        ),
        "comment_answer": comments.with_source(markdown, c.name, URL) or markdown,
    }


def _agents(c: Content) -> Samples:
    steps = turn_activity.StepsView(steps=(("done", "df -h"),))
    todos = TodosView(shown=(("in_progress", c.words),), earlier=0, done=0, count=1, expanded=True)
    totals = diff.TotalsView(files=1, added=1, removed=1)
    patch = "@@ -1 +1 @@\n-days = 90\n+days = 30"
    file = diff.FileView(
        path="logs.toml", change="modified", old_path=None, added=1, removed=1, is_binary=False, patch=patch
    )
    command = permission.CoverageView(kind="command", subject="df")
    request = permission.PermissionView(
        id=1, expert=EXPERT, kind="execute", title="df -h", offer=(command,), expires_at=c.soon
    )
    earlier = conversations.ConversationView(title=c.words, session=1, expert=EXPERT, at=c.now)
    folder = folders.FolderView(path="/srv/shop", shown="/srv/shop")
    return {
        "turn": turn.live_card(
            turn.LiveTurnView(turn=1, phase="working", text=c.words, todos=todos, activity=steps)
        ),
        "turn_ended": turn.ended_card(
            turn.EndedTurnView(turn=1, end="succeeded", text=c.markdown, activity=steps, changes=totals)
        ),
        "turn_failed": turn.ended_card(
            turn.EndedTurnView(turn=1, end="failed", error=c.title, can_retry=True)
        ),
        "turn_moved": turn.moved_card(),
        "part_withheld": turn.part_withheld_card(2, 3),
        "file_not_sent": turn.file_not_sent_card(),
        "permission": permission.permission_card(request),
        "permission_withheld": permission.withheld_card(request),
        "question": question.question_card(question.QuestionView(id=1, form=_form(c))),
        "diff": diff.diff_card(
            diff.DiffView(totals=totals, files=(file,), is_cut=False, began_late=False), c.name
        )[0],
        "mode": mode.mode_card(
            mode.ModeView(
                session=1, expert=EXPERT, mode="ask", grants=(mode.GrantView(id=1, covers=command),)
            )
        ),
        "folders": folders.folders_card(
            folders.FoldersView(
                expert=EXPERT,
                node=None,
                current=None,
                recent=[folder],
                repositories=[],
                more_repositories=0,
                offers_empty=True,
            )
        ),
        "conversations": conversations.conversations_card(
            conversations.ConversationsView(
                on=conversations.ShowConversations(card="", address=Address(chat=CHAT), person=c.owner),
                now=c.now,
                current=None,
                earlier=conversations.ConversationPage(paging=ONE_PAGE, rows=[earlier]),
                terminal=None,
            )
        ),
        "conversation_switched": conversations.switched_card(WORDS),
        "model_picker": model_picker.picker_card(
            model_picker.ModelPickerView(session=1, expert=EXPERT, models={MODEL: MODEL})
        ),
        "model_chosen": model_picker.chosen_card(EXPERT, MODEL, None),
    }


def _form(c: Content) -> questions.FormView:
    options = {"options": ["A", "B"]}
    fields = [
        FormField.model_validate(
            {"name": kind, "label": kind, "type": kind} | (options if "select" in kind else {})
        )
        for kind in get_args(FieldType)
    ]
    return questions.FormView(id="", title=c.words, fields=fields, expires_at=c.soon)


def _tools(c: Content) -> Samples:
    confirm = questions.ConfirmView(id="", title=c.words, body=c.markdown, expires_at=c.soon)
    outcome = questions.Outcome(kind="confirmed", by=c.owner, at=c.now)
    submitted = outcome.model_copy(update={"kind": "submitted"})
    own = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": c.markdown}]}}
    steps = [progress.Step(label=c.words), progress.Step(label=c.name)]
    return {
        "confirm": questions.confirm_card(confirm),
        "confirm_answered": questions.confirm_card(confirm.model_copy(update={"outcome": outcome})),
        "form": questions.form_card(_form(c)),
        "form_answered": questions.form_card(
            _form(c).model_copy(update={"outcome": submitted, "shown": {"text": c.words}})
        ),
        "progress": progress.progress_card(progress.ProgressView(id="", title=c.title, steps=steps)),
        "custom": custom.custom_card(own),
        "relayed": custom.relayed_card(own),
        "consent": consent.consent_card(
            consent.ConsentView(
                agent=EXPERT,
                source="alert",
                tool="feishu_im_send",
                arguments={"text": c.words},
                minutes=10,
                until=c.soon,
            )
        ),
        "change": change.change_card(
            change.ChangeView(
                id="", title=WORDS, lines=(change.ChangeLine(label=NAME, text=c.title),), at=c.soon
            )
        ),
        "authorisation": oauth.authorisation_card(
            oauth.AuthorisationView(state="pending", reach=[NAME], url=URL, expires_at=c.soon)
        ),
    }


def _menu(c: Content) -> Samples:
    group = menu.GroupRow(chat_id=CHAT, name=c.name, state="on", expert=EXPERT, collaboration=False)
    person = menu.PersonRow(open_id=c.owner, name=c.name, standing="allowed", experts=[EXPERT])
    team = menu.GuestGroupRow(chat_id=CHAT, name=c.name, experts=[EXPERT], members=15)
    notice = base.NoticeView(title=TITLE, detail=c.words, last_at=c.now)
    return {
        "menu": menu.home_card(menu.HomeView(started_at=c.now, expert=EXPERT)),
        "menu_reload": reload_card(
            [
                ReloadReport(
                    node="build-1",
                    outcome="applied",
                    changes=[Change(key="max_agents", old="4", new="8")],
                    needs_restart=["port"],
                )
            ]
        ),
        "menu_admins": admins_card({c.owner: c.name}, [c.owner], form=1),
        "menu_guest": menu.guest_card(EXPERT),
        "menu_groups": menu.groups_card([group], ONE_PAGE, watched=True),
        "menu_people": menu.people_card([team, person], ONE_PAGE, open_to_everyone=False),
        "menu_looking": invitation.looking_card(invitation.LET_PEOPLE_IN),
        "menu_invitation": invitation.invitation_card(
            invitation.InvitationView(
                form=1,
                entered=invitation.Invitation(experts=[EXPERT]),
                candidates=[c.owner],
                groups={CHAT: c.name},
                experts=[EXPERT],
                reaches={EXPERT: REACH},
                terms="",
            )
        ),
        "menu_notices": menu.notices_card([notice], ONE_PAGE),
        "menu_assistant": assistant_settings.assistant_card(
            assistant_settings.AssistantView(
                form=1,
                opened_on="",
                values=dict.fromkeys(assistant_settings.LABELS)
                | {"default_expert": EXPERT, "group_conversation": "topic", "private_chats": "allowed"},
                experts=[EXPERT],
            )
        ),
    }


def _groups(c: Content) -> Samples:
    group = group_settings.GroupView(
        chat_id=CHAT,
        name=c.name,
        conversation="topic",
        collaboration=False,
        ordinary=WORKER,
        state="on",
        watch=WatchSettings(),
        watcher=WORKER,
    )
    draft = group_draft.Draft.of("topic", Execution(), WatchSettings(instructions=c.words))
    editor = group_editor.EditorView(
        id=1,
        group=c.name,
        is_enrolled=True,
        page="chat",
        draft=draft,
        usual_conversation="topic",
        usual_expert=EXPERT,
        experts=[EXPERT],
        runtimes=["builtin"],
        members={c.owner: c.name},
    )
    monitor = monitors.MonitorView(
        id=1, name=c.name, chat_id=CHAT, last_posted_at=c.now, last_refused_at=None, last_refusal=None
    )
    return {
        "group_summary": group_settings.group_summary_card(group, owner_has_settings=True),
        "group_settings": group_settings.group_settings_card(group),
        "group_confirmation": group_confirmation.confirmation_card(
            group_confirmation.ConfirmationView(
                id=1, change="watch_on", group=c.name, worker=WORKER, senders=("app",)
            )
        ),
        **{
            f"group_editor_{page}": group_editor.editor_card(editor.model_copy(update={"page": page}))
            for page in get_args(menu_kit.EditorPage)
        },
        "group_editor_loading": group_editor.loading_card(1, c.name, "agent", "builtin"),
        "monitors": monitors.monitors_card(CHAT, c.name, [monitor], ONE_PAGE, watch=NAME, form=1),
        "monitor": monitors.monitor_card(monitor, URL, None, {"Alertmanager": NAME}),
        "monitor_removal": monitors.removal_card(monitor),
    }


def _schedules(c: Content) -> Samples:
    rule, zone = LocalizedText(en="every day at 09:00", zh="每天 09:00"), "UTC"
    view = schedule.ScheduleView(
        id=1,
        name=c.name,
        type="message",
        rule=rule,
        zone=zone,
        next_runs=[c.soon],
        now=c.now,
        text=c.words,
        targets=[],
    )
    at = schedule_menu.MenuContext(card="", drawn_by=1)
    row = schedule_menu.RowView(id=1, name=c.name, state="active", rule=rule, next_run=c.soon, zone=zone)
    run = schedule_details.RunView(due_at=c.now, trigger="scheduled", status=RunStatus(Firing.RUN))
    history = schedule_details.HistoryView(
        id=1, name=c.name, zone=zone, runs=[run], paging=ONE_PAGE, now=c.now
    )
    editor = schedule_editor.ScheduleEditorView(
        form=ScheduleForm(), actions={"message": WORDS}, action="message"
    )
    script = job.JobView(id=1, name=c.name, version=1, script="print('ok')", timeout_seconds=60)
    return {
        "schedule_created": schedule.created_card(view),
        "schedule_missed": schedule.missed_card(schedule.MissedView(id=1, name=c.name, due_at=c.now)),
        "schedules": schedule_menu.list_card(
            schedule_menu.ListView(rows=[row], paging=ONE_PAGE, shows_all=True, now=c.now), at
        ),
        "schedule_details": schedule_details.details_card(
            schedule_details.DetailsView(schedule=view, state="active", last_run=run), at
        ),
        "schedule_history": schedule_details.history_card(history, at),
        "schedule_deletion": schedule_details.deletion_card(view, at),
        "schedule_editor": schedule_editor.schedule_editor_card(editor, at),
        "job_approval": job.approval_cards(script)[-1],
    }


def _alerts(c: Content) -> Samples:
    repeats = group_watch.RepeatsView(title=c.title, count=3, first_at=c.now, last_at=c.now)
    line = group_watch.DigestLine(alert=1, title=c.title, at=c.now)
    note = incidents.NoteLine(by=c.owner, text=c.words)
    incident = incidents.IncidentView(
        id=1,
        title=c.title,
        monitor=c.name,
        state="firing",
        severity="critical",
        members=[incidents.MemberLine(name="db-1", summary=c.title, state="firing")],
        omitted=0,
        links={},
        repeats=2,
        reopenings=0,
        started_at=c.now,
        reported_at=c.now,
        ended_at=None,
        acknowledged_by=None,
        silenced_by=None,
        silenced_until=None,
        resolved_by=None,
        escalated_at=None,
        conclusion=c.words,
        notes=[note],
        is_bare=False,
        replaces_another=False,
    )
    listed = incident_list.IncidentLine(
        id=1,
        title=c.title,
        group=c.name,
        status="firing",
        severity=None,
        started_at=c.now,
        seconds_to_recover=None,
    )
    return {
        "alert_queued": group_watch.queued_alert_card(group_watch.QueuedAlertView(state="waiting", ahead=2)),
        "alert_repeats": group_watch.repeats_card(repeats),
        "alert_lead": group_watch.lead_card(repeats, URL),
        "alert_digest": group_watch.digest_card(group_watch.DigestView(id=1, lines=[line], total=1, held=1)),
        "alert_review": group_watch.review_card(
            group_watch.ReviewView(id=1, group=c.name, alert=c.title, text=c.markdown)
        ),
        "incident": incidents.incident_card(incident),
        "incident_moved": incidents.moved_card(1, c.title),
        "incident_news": incidents.news_card("still_firing", c.title, []),
        "incident_note_form": incidents.note_form_card(1),
        "incident_note": incidents.note_card(note),
        "incidents": incident_list.incident_list_card(
            incident_list.IncidentListView(
                days=7,
                open_count=1,
                opened=1,
                acknowledged=0,
                mean_seconds_to_acknowledge=None,
                mean_seconds_to_recover=None,
                noisiest_rules=[incident_list.NoisyRule(title=c.title, firings=1, repeats=2)],
                open=[listed],
                closed=[],
                names_groups=False,
            )
        ),
    }
