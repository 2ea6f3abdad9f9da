"""Which session a session-prompt, a checkback or a reminder goes to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from core.address import Address
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, Profile
from core.language import LocalizedText
from handlers.access.checks import currently_allowed_profile
from handlers.access.creators import Creator
from handlers.access.people import expert_for
from handlers.automation.schedules.draft import own_session_grant
from handlers.automation.schedules.settings import CHECKBACK, REMINDER, SchedulePlan
from handlers.base.directory import find_person, private_chat_with, with_known_chat
from handlers.base.identity import Identity
from handlers.base.services import Services
from sessions.directory import ATTACHED, SessionSpec
from sessions.hosted.hub import HostedSessions
from sessions.hosted.permissions import no_wider_than
from sessions.hub import Sessions
from storage.db.transaction import Transaction
from storage.models import Schedule, Session
from storage.repositories import schedule_rows, session_rows


@dataclass(frozen=True)
class TargetSession:
    session: Session | None
    """None if the session does not exist yet."""
    opening: SessionSpec
    """The settings that a run may have now."""
    address: Address
    is_own: bool = False
    """The session belongs to the schedule alone, and gets no messages from people."""

    @property
    def is_attached(self) -> bool:
        return self.opening.profile.runtime == WATCH


async def target_of_schedule(
    services: Services, schedule: Schedule, creator: Creator, origin: Address
) -> TargetSession:
    """The session that a schedule prompts. Raises `Refusal` if it has more rights than the creator.

    The owner's schedule has the owner's rights, except in a session that others talk in and could have influenced.
    """
    plan, found = SchedulePlan.of(schedule), await _find_target(services, schedule, creator, origin)
    is_own = found.is_own or bool(
        schedule.session_id or plan.own_session or plan.run_mode == "new-session-per-run"
    )
    if found.is_attached or not creator.acts_for_owner or found.opening.acts_for_owner:
        return replace(found, is_own=is_own)
    if found.session and not is_own:
        return found
    owners = replace(found.opening, starter=services.identity.owner, acts_for_owner=True, restricted=False)
    return replace(found, opening=owners, is_own=True)


async def _find_target(
    services: Services, schedule: Schedule, creator: Creator, origin: Address
) -> TargetSession:
    directory, plan = services.sessions.directory, SchedulePlan.of(schedule)
    if schedule.session_id:
        candidates = [await directory.get(schedule.session_id)]
    elif plan.own_session:
        granted = own_session_grant(services.settings, services.home, creator, plan.own_session)
        opening = _opening(
            services.identity, granted.expert, granted.profile, schedule.created_for, creator, origin
        )
        return _first_allowed(creator, [TargetSession(None, opening, origin)])
    elif plan.session_id:
        candidates = await _successors(services.sessions, plan.session_id)
    elif creator.role == "agent" or schedule.type in (REMINDER, CHECKBACK):
        return _first_allowed(creator, [TargetSession(None, ATTACHED, origin)])
    else:
        current = await directory.at(origin)
        if _has_switched_expert(creator, current):
            own = await _choose(
                services.settings, services.identity, creator, [], origin, schedule.created_for
            )
            return replace(own, is_own=True)
        candidates = [current]
    return await _choose(
        services.settings, services.identity, creator, candidates, origin, schedule.created_for
    )


def _has_switched_expert(creator: Creator, current: Session | None) -> bool:
    """Whether a guest now talks to another of their experts than the one for which they made the schedule."""
    if not (current and creator.bounds) or creator.is_owner or current.acts_for_owner:
        return False
    return (
        current.address.private
        and current.starter == creator.person
        and current.expert != creator.bounds.expert
    )


async def target_at_origin(
    services: Services, creator: Creator, origin: Address, created_for: str | None
) -> TargetSession:
    """The session of the conversation that owns a job or a hook. Raises `Refusal` like `target_of_schedule`."""
    if creator.role == "agent":
        return _first_allowed(creator, [TargetSession(None, ATTACHED, origin)])
    heirs = await _successors(services.sessions, creator.session_id) if creator.session_id else []
    candidates = [
        one for one in heirs if one and await _takes_events(services.hosting, services.identity, one, origin)
    ]
    return await _choose(
        services.settings,
        services.identity,
        creator,
        candidates or [await services.sessions.directory.at(origin)],
        origin,
        created_for,
    )


async def _takes_events(
    hosting: HostedSessions, identity: Identity, session: Session, origin: Address
) -> bool:
    """Whether a job's or a hook's events may go to this session.

    Its answer is shown at the origin, so it must know nothing that is not for that conversation.
    A task's session takes no further turn, so what was posted to it would be dropped.
    """
    owners_chat = await private_chat_with(identity.owner or "")
    return (
        (await with_known_chat(session.address)).conversation == origin.conversation
        and (not session.acts_for_owner or origin.chat == owners_chat.chat)
        and not await hosting.turns.belongs_to_a_task(session)
    )


async def session_of(
    tx: Transaction, sessions: Sessions, addressee: TargetSession, origin: Address
) -> Session:
    directory, opening = sessions.directory, addressee.opening
    if addressee.is_attached:
        return await directory.of_attached_agents(tx, origin)
    session = addressee.session or await directory.at(origin)
    if not session:
        return await directory.begin(tx, origin, opening)
    fits = replace(_existing_target(session).opening, restricted=opening.restricted) == opening
    return session if fits else await directory.create(tx, addressee.address, opening)


async def _successors(sessions: Sessions, session_id: int) -> list[Session | None]:
    """The conversation's current session, then the named one, as a fallback if another expert has taken over."""
    directory = sessions.directory
    session = await directory.get(session_id)
    return [await directory.current(session), session] if session else []


async def _choose(
    settings: Settings,
    identity: Identity,
    creator: Creator,
    candidates: Sequence[Session | None],
    origin: Address,
    created_for: str | None,
) -> TargetSession:
    found = [_existing_target(session) for session in candidates if session]
    chosen = _first_allowed(
        creator, found or [await _new_target(settings, identity, created_for, creator, origin)]
    )
    if chosen.is_attached:
        return chosen
    profile = currently_allowed_profile(chosen.opening.expert, chosen.opening.profile, settings)
    if creator.bounds and not creator.acts_for_owner:
        profile = no_wider_than(creator.bounds.profile, profile)
    return replace(chosen, opening=replace(chosen.opening, profile=profile))


async def session_for_run(
    tx: Transaction,
    clock: Clock,
    sessions: Sessions,
    schedule: Schedule,
    addressee: TargetSession,
    origin: Address,
) -> Session:
    directory, session, opening = sessions.directory, addressee.session, addressee.opening
    if addressee.is_attached:
        return await directory.of_attached_agents(tx, origin)
    if SchedulePlan.of(schedule).run_mode == "new-session-per-run":
        return await directory.create(tx, addressee.address, opening)
    if not (session or addressee.is_own):
        session = await directory.begin(tx, origin, opening)
    elif not session or _needs_rotation(clock, schedule) or not _can_become(session, opening):
        # A session keeps its context and its permissions, so dropping either needs a new session. That one is the
        # schedule's own, so that nobody loses their conversation's context.
        session = await directory.create(tx, addressee.address, opening)
        schedule.session_id, schedule.session_since, schedule.runs_in_session = session.id, None, 0
    elif opening.acts_for_owner and not session.acts_for_owner:
        await session_rows.let_act_for_owner(tx, session.id, starter=opening.starter)
    schedule.session_since = schedule.session_since or clock.now()
    schedule.runs_in_session += 1
    await schedule_rows.save_session(tx, schedule)
    return session


def _can_become(session: Session, opening: SessionSpec) -> bool:
    has = _existing_target(session).opening
    return has.profile == opening.profile and has.restricted == opening.restricted


def _first_allowed(creator: Creator, candidates: list[TargetSession]) -> TargetSession:
    for candidate in candidates:
        if creator.may_prompt(candidate.opening, candidate.address):
            return candidate
    raise Refusal(
        LocalizedText(en="its session has rights that its creator has not", zh="它的会话拥有创建者没有的权限")
    )


def _existing_target(session: Session) -> TargetSession:
    profile = Profile.model_validate(session.profile)
    restricted = session.restricted or session.on_watch
    opening = SessionSpec(
        session.expert, profile, session.starter, session.acts_for_owner, restricted=restricted
    )
    return TargetSession(session, opening, session.address)


async def _new_target(
    settings: Settings, identity: Identity, created_for: str | None, creator: Creator, origin: Address
) -> TargetSession:
    """The session that a message from `created_for`, or else from the owner, would begin."""
    owner = identity.owner
    person = created_for or owner or ""
    name = expert_for(settings, is_owner=person == owner, person=await find_person(person))
    if creator.bounds and not creator.is_owner and creator.bounds.expert in settings.experts:
        name = creator.bounds.expert  # A guest may have several, and an admin any that is restricted.
    profile = settings.experts[name].profile()
    return TargetSession(None, _opening(identity, name, profile, created_for, creator, origin), origin)


def _opening(
    identity: Identity,
    expert: str,
    profile: Profile,
    created_for: str | None,
    creator: Creator,
    origin: Address,
) -> SessionSpec:
    owner = identity.owner
    person = created_for or owner or ""
    acts_for_owner = person == owner and origin.private and creator.acts_for_owner
    restricted = creator.bounds is not None and creator.bounds.restricted
    return SessionSpec(expert, profile, person, acts_for_owner, restricted=restricted)


def _needs_rotation(clock: Clock, schedule: Schedule) -> bool:
    plan, since = SchedulePlan.of(schedule), schedule.session_since
    runs, seconds = plan.rotate_after_runs, plan.rotate_after_seconds
    too_old = bool(seconds and since and clock.now() - since >= timedelta(seconds=seconds))
    return too_old or bool(runs and schedule.runs_in_session >= runs)
