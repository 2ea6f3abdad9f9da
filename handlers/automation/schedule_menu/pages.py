"""Builds each page of the `/schedules` card from what its viewer may see."""

from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

from tortoise.expressions import Q
from tortoise.queryset import QuerySet

from cards.automation.schedule_details import (
    RUNS_PER_PAGE,
    DetailsView,
    HistoryView,
    RunView,
    details_card,
    history_card,
)
from cards.automation.schedule_form import LABELS, OVERLAP_POLICIES, SILENCE_POLICIES, WAKE_POLICIES
from cards.automation.schedule_menu import (
    ROWS_PER_PAGE,
    ListView,
    MenuContext,
    RowView,
    ScheduleCardState,
    list_card,
)
from cards.kit.components import Card
from cards.kit.lists import Paging
from cards.kit.text import DisplayText, one_line
from core.address import Address
from core.errors import Forbidden
from core.language import LocalizedText
from handlers.access.actors import Actor
from handlers.access.admin_rights import admins_may_run
from handlers.access.creators import Creator
from handlers.access.people import experts_of
from handlers.automation.gates.state import last_check
from handlers.automation.schedules import manager
from handlers.automation.schedules.records import run_record, schedule_view
from handlers.automation.schedules.settings import CHECKBACK, ORIGIN, SchedulePlan
from handlers.base.admins import is_owner_or_admin
from handlers.base.directory import find_chat, find_person, private_chat_with, with_known_chat
from handlers.base.services import Services
from handlers.delivery.connection_sender import label_of
from scheduler.durations import format_duration
from scheduler.fires import rule_of
from scheduler.workdays import Workdays
from storage.models import Run, Schedule


@dataclass(frozen=True)
class Viewer:
    services: Services
    open_id: str
    actor: Actor
    address: Address
    at: MenuContext
    """The context that the buttons of the page being drawn will carry."""
    owners_chat: str | None = None
    """For an admin, the owner's private chat, whose schedules they do not see. None for anyone else."""

    @classmethod
    async def of(cls, services: Services, open_id: str, address: Address, at: MenuContext) -> "Viewer":
        """Raises `Forbidden` for someone who may manage nothing here."""
        actor = await Actor.person(services.settings, services.identity, open_id, address)
        owner = services.identity.owner
        if owner and open_id != owner and is_owner_or_admin(services, open_id):
            return cls(services, open_id, actor, address, at, (await private_chat_with(owner)).chat)
        return cls(services, open_id, actor, address, at)

    @property
    def sees_all(self) -> bool:
        return self.actor.creator.acts_for_owner

    @property
    def is_owner(self) -> bool:
        return self.open_id == self.services.identity.owner

    @property
    def is_admin(self) -> bool:
        return self.owners_chat is not None

    async def check_may_trigger(self, schedule: Schedule) -> None:
        """Raises unless the viewer may run or resume the schedule. The owner always may, even in a group."""
        if self.is_admin:
            await self.check_may_edit(schedule)
        elif not (self.is_owner or await self._is_for_their_expert(Creator.of(schedule))):
            self.actor.check_may_trigger(schedule)

    async def _is_for_their_expert(self, creator: Creator) -> bool:
        """Whether a guest made it with one of their experts, whichever they are talking to now."""
        if creator.person != self.open_id or creator.is_owner or not creator.bounds:
            return False
        person = await find_person(self.open_id)
        return creator.bounds.expert in experts_of(self.services.settings, self.open_id, person)

    async def check_may_edit(self, schedule: Schedule) -> None:
        """Raises for an admin, if the schedule has rights that they have not and is not their own."""
        creator, services = Creator.of(schedule), self.services
        is_theirs = creator.person == self.open_id and not creator.is_owner
        if self.is_admin and not (
            is_theirs or await admins_may_run(services.settings, services.identity, creator)
        ):
            raise Forbidden(OWNERS_RIGHTS)

    def schedules(self) -> QuerySet[Schedule]:
        """The schedules that the viewer may see.

        In a group, those of all its topics: every member can read them, and a command may open a new topic.
        An admin sees everyone's but the owner's.
        """
        live = Schedule.filter(deleted_at=None)
        if self.owners_chat:
            live = live.filter(for_owner=False).exclude(made_in__startswith=self.owners_chat)
        if self.address.private:
            return live if self.is_admin else manager.visible_to(self.actor)
        chat = self.address.chat
        # A range can use the index, and "0" is the character after "/".
        in_a_topic = Q(made_in__gte=f"{chat}/", made_in__lt=f"{chat}0")
        return live.filter(Q(made_in=chat) | in_a_topic)


OWNERS_RIGHTS = LocalizedText(
    en="It runs with the owner's own files and logins, so only the owner can change or start it.",
    zh="它能接触所有者自己的文件和登录信息，只有所有者可以修改或运行。",
)
SETTING = LocalizedText(en="{name}: {value}", zh="{name}：{value}")
EXPERT = LABELS["agent"]
TASK_SETTINGS = {
    "runtime": LocalizedText(en="Runtime", zh="运行时"),
    **{name: LABELS[name] for name in ("model", "reasoning_effort", "permission_policy", "workspace")},
}
NEW_SESSIONS = LocalizedText(en="A new session for each run", zh="每次运行都用新会话")
ROTATES_BY_RUNS = LocalizedText(en="A new session after {runs} runs", zh="每运行 {runs} 次换一个新会话")
ROTATES_BY_AGE = LocalizedText(en="A new session after {age}", zh="每隔 {age} 换一个新会话")
SLEEPS = LocalizedText(en="The session sleeps after each run", zh="每次运行后会话休眠")
ANOTHER_TOPIC = LocalizedText(en="another topic here", zh="本群的另一个话题")
IN_A_COMMENT = LocalizedText(en="A comment on a document", zh="一篇文档的评论")
THIS_GROUP = LocalizedText(en="this group", zh="本群")
PRIVATE_CHAT = LocalizedText(en="the chat with {name}", zh="与 {name} 的私聊")


async def list_page(viewer: Viewer, news: LocalizedText | None = None) -> Card:
    """The list of schedules: newest first, finished ones last. A checkback is listed only until it is due."""
    live = viewer.schedules().filter(Q(next_run_at__isnull=False) | Q(enabled=False))
    finished = viewer.schedules().filter(next_run_at=None, enabled=True).exclude(type=CHECKBACK)
    live_count = await live.count()
    paging = Paging.nearest(viewer.at.page, total=live_count + await finished.count(), size=ROWS_PER_PAGE)
    found = await live.order_by("-id").offset(paging.offset).limit(paging.size)
    if room := paging.size - len(found):
        found += await finished.order_by("-id").offset(max(0, paging.offset - live_count)).limit(room)
    view = ListView(
        rows=[_row(viewer.services.workdays, schedule) for schedule in found],
        paging=paging,
        shows_all=viewer.sees_all,
        now=viewer.services.clock.now(),
        news=news,
    )
    return list_card(view, viewer.at)


async def details_page(viewer: Viewer, schedule: Schedule, news: LocalizedText | None = None) -> Card:
    last = await Run.filter(schedule_id=schedule.id).order_by("-id").first()
    view = DetailsView(
        schedule=schedule_view(viewer.services.clock, viewer.services.workdays, schedule),
        state=state_of(schedule),
        paused_because=schedule.paused_because,
        labels=await _labels(viewer, schedule),
        settings=await _settings(viewer, schedule),
        last_check=await last_check(schedule),
        last_run=await _run(schedule, last) if last else None,
        news=news,
    )
    return details_card(view, viewer.at)


async def history_page(viewer: Viewer, schedule: Schedule, page: int) -> Card:
    runs = Run.filter(schedule_id=schedule.id)
    paging = Paging.nearest(page, total=await runs.count(), size=RUNS_PER_PAGE)
    found = await runs.order_by("-id").offset(paging.offset).limit(paging.size)
    view = HistoryView(
        id=schedule.id,
        name=schedule.name,
        zone=schedule.timezone,
        runs=[await _run(schedule, run) for run in found],
        paging=paging,
        labels=await _labels(viewer, schedule),
        now=viewer.services.clock.now(),
    )
    return history_card(view, viewer.at)


def state_of(schedule: Schedule) -> ScheduleCardState:
    return "paused" if not schedule.enabled else "active" if schedule.next_run_at else "finished"


def _row(workdays: Workdays, schedule: Schedule) -> RowView:
    return RowView(
        id=schedule.id,
        name=schedule.name,
        state=state_of(schedule),
        is_checkback=schedule.type == CHECKBACK,
        rule=rule_of(schedule, workdays).describe(),
        next_run=schedule.next_run_at and schedule.next_run_at.astimezone(ZoneInfo(schedule.timezone)),
        zone=schedule.timezone,
        failures=schedule.failures_in_a_row,
    )


async def _run(schedule: Schedule, run: Run) -> RunView:
    record = await run_record(schedule, run)
    return RunView.model_validate(record.model_dump() | {"status": run.status})


async def _labels(viewer: Viewer, schedule: Schedule) -> dict[str, DisplayText]:
    """Display names for a schedule's targets, and for its origin if the card is in another conversation."""
    places = {target.name: target.address for target in SchedulePlan.of(schedule).targets if target.address}
    origin = await with_known_chat(schedule.origin)
    if origin.conversation != viewer.address.conversation:
        places[ORIGIN] = origin
    return {
        name: await _address_label(viewer, await with_known_chat(address)) for name, address in places.items()
    }


async def _address_label(viewer: Viewer, address: Address) -> DisplayText:
    if address.traits.is_external:
        return label_of(viewer.services.settings, address.chat)
    if address.traits.in_document:
        return IN_A_COMMENT
    if address.chat == viewer.address.chat and not address.private:
        return ANOTHER_TOPIC if address.topic not in (None, viewer.address.topic) else THIS_GROUP
    # Only the owner or an admin, in private, is told the names of other chats.
    is_told = viewer.sees_all or (viewer.is_admin and viewer.address.private)
    chat = await find_chat(address.chat) if is_told else None
    person = await find_person(chat.peer) if chat and chat.peer else None
    if person and person.name:
        return PRIVATE_CHAT.format(name=one_line(person.name, 40))
    return one_line((chat and chat.name) or address.chat, 40)


async def _settings(viewer: Viewer, schedule: Schedule) -> list[DisplayText]:
    if schedule.type == CHECKBACK:
        return []
    plan, usual = SchedulePlan.of(schedule), SchedulePlan()
    named: list[tuple[LocalizedText, object]] = []
    if own := plan.own_session:
        named.append((EXPERT, own.agent))
    elif schedule.type == "session-prompt" and (session_id := schedule.session_id or plan.session_id):
        session = await viewer.services.sessions.directory.get(session_id)
        named.append((EXPERT, session and session.expert))
    if (chosen := plan.task or own) and viewer.sees_all:
        given = chosen.model_dump()
        named += [(name, given.get(field)) for field, name in TASK_SETTINGS.items()]
    if plan.wake_policy != usual.wake_policy:
        named.append((LABELS["wake_policy"], WAKE_POLICIES[plan.wake_policy]))
    if plan.overlap_policy != usual.overlap_policy:
        named.append((LABELS["overlap_policy"], OVERLAP_POLICIES[plan.overlap_policy]))
    if plan.silent_ok:
        named.append((LABELS["silence"], SILENCE_POLICIES["silent"]))
    age = timedelta(seconds=plan.rotate_after_seconds or 0)
    switches = {
        NEW_SESSIONS: plan.run_mode != usual.run_mode,
        ROTATES_BY_RUNS.format(runs=plan.rotate_after_runs): plan.rotate_after_runs,
        ROTATES_BY_AGE.format(age=format_duration(age)): age,
        SLEEPS: plan.stop_after_run,
    }
    lines = [one_line(SETTING.format(name=name, value=value), 200) for name, value in named if value]
    return [*lines, *(words for words, is_on in switches.items() if is_on)]
