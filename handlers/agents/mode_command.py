"""`/mode`: chooses whether the agent asks, edits or plans, and lists and withdraws the conversation's grants."""

from cards.agents.mode import (
    MODE_EFFECTS,
    MODE_IS,
    MODE_NAMES,
    ChooseMode,
    GrantView,
    ModeView,
    WithdrawGrant,
    mode_card,
)
from cards.kit.components import toast
from cards.kit.text import sentences
from core.config.settings import Settings
from core.language import LocalizedText, quoted
from feishu.events import Click
from handlers.access.admin_rights import is_admin_of
from handlers.access.checks import loss_of_participant
from handlers.access.topics import may_control, not_in_control_text
from handlers.agents.answers.permissions import coverage_view, grant_name, record_grant, speaker_view
from handlers.base.access_loss import refused_click
from handlers.base.clicks import unknown_card
from handlers.base.commands import Command, CommandRequest, reply_with
from handlers.base.feature import ClickResult, Effects
from handlers.base.services import Services
from handlers.chat.conversations import session_for
from sessions.hosted.grants import OWNER, Coverage, grants_in, withdraw_grants
from sessions.hosted.modes import Mode, mode_of, planned_by, set_mode
from sessions.hosted.offers import known_offers
from sessions.hosted.permissions import current_profile
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Session
from storage.reasons import Reason
from storage.repositories.inbox import Decision

# Without spaces, hyphens and quotes.
TYPED_NAMES: dict[str, Mode] = {
    **dict.fromkeys(("ask", "default", "询问", "逐项询问"), "ask"),
    **dict.fromkeys(("edits", "edit", "accept", "acceptedits", "修改", "编辑", "接受修改"), "edits"),
    **dict.fromkeys(("plan", "计划", "先做计划"), "plan"),
}
NO_SUCH_MODE = LocalizedText(
    en="There is no mode {typed}. Send /mode ask, /mode edits or /mode plan.",
    zh="没有{typed}这种模式。可以发送 /mode ask、/mode edits 或 /mode plan。",
)
NO_PLAN_MODE = LocalizedText(en="This agent has no plan mode.", zh="这个 Agent 没有计划模式。")
EDITS_NO_FILES = LocalizedText(en="The built-in agent does not edit files.", zh="内置 Agent 不会修改文件。")
EDITS_ARE_THE_OWNERS = LocalizedText(
    en="Only the owner or an admin can have edits accepted.", zh="只有所有者或管理员可以开启「接受修改」。"
)
PLAN_IS_THE_OWNERS = LocalizedText(
    en="The owner chose plan mode here, and only they can change that, or an admin.",
    zh="计划模式是所有者开启的，只有所有者或管理员可以更改。",
)
NEVER_ASKS = LocalizedText(
    en="This expert never asks, so there are no edits to accept.",
    zh="这位专家不会发起询问，因此无需「接受修改」。",
)
POLICY_NOTES = {
    "policy-allow": LocalizedText(
        en="This expert's permissions allow everything, so it asks only in plan mode.",
        zh="这位专家的权限设置为全部允许，只有在计划模式下才会询问。",
    ),
    "default": LocalizedText(
        en="This expert's permissions deny whatever its settings do not allow, without asking.",
        zh="按这位专家的权限设置，未列入允许清单的操作会直接拒绝，不会询问。",
    ),
    "deny-all": LocalizedText(
        en="This expert's permissions deny everything, without asking.",
        zh="按这位专家的权限设置，所有操作都会直接拒绝。",
    ),
}
MODE_SET = LocalizedText(en="{mode}.", zh="{mode}。")
FROM_NEXT_TURN = LocalizedText(
    en="The agent enters or leaves planning with its next turn.", zh="Agent 从下一轮起进入或退出计划模式。"
)
WITHDRAWN = LocalizedText(en="Withdrawn. It will ask again.", zh="已撤销，之后会重新询问。")
REPLACED = LocalizedText(
    en="That conversation has been replaced. Send /mode again.", zh="那段会话已被取代，请重新发送 /mode。"
)


async def _mode(services: Services, request: CommandRequest) -> Effects:
    context, messenger = request.context, services.messenger
    if context.obstacle:
        return reply_with(messenger, request, context.obstacle.words, reason=context.obstacle.reason)
    if context.session and not await may_control(
        services.settings, services.identity, context.session, context.sender
    ):
        refusal = await not_in_control_text(services.settings, context.session)
        return reply_with(messenger, request, refusal, reason=Reason.NOT_IN_CONTROL)
    mode = TYPED_NAMES.get("".join(filter(str.isalnum, request.argument.casefold())))
    if request.argument and not mode:
        unknown = NO_SUCH_MODE.format(typed=quoted(request.argument))
        return reply_with(messenger, request, unknown, reason=Reason.MODE_REFUSED)

    async def act(tx: Transaction) -> Decision:
        session = await session_for(tx, services, context)
        if mode:
            reason, words = await _choose(tx, services, session, mode, context.sender)
            await messenger.send_text(tx, context.address, words, event_id=request.event.id)
            return _decision(reason, session)
        card = mode_card(await _view(services, session))
        await messenger.send_card(tx, context.address, card, event_id=request.event.id)
        return Decision(Outcome.HANDLED, Reason.COMMAND)

    return act


async def on_click(
    tx: Transaction, services: Services, event: Event, click: Click, action: ChooseMode | WithdrawGrant
) -> ClickResult:
    settings, identity = services.settings, services.identity
    if not (session := await Session.get_or_none(id=action.session)):
        return unknown_card()
    if not await may_control(settings, identity, session, click.open_id):
        refusal = await not_in_control_text(settings, session)
        return ClickResult(Decision(Outcome.REFUSED, Reason.NOT_IN_CONTROL), toast("error", refusal))
    if loss := await loss_of_participant(settings, identity, click.open_id, session.address, session.expert):
        return refused_click(loss)
    if isinstance(action, WithdrawGrant):
        held = [
            grant for grant in await grants_in(session.id) if not action.grant or grant.id == action.grant
        ]
        if await withdraw_grants(tx, session.id, id__in=[grant.id for grant in held]):
            withdrawn = {"covers": [grant_name(Coverage.of(grant)) for grant in held]}
            await record_grant(tx, services.clock, session, click.open_id, "revoked", before=withdrawn)
        reason, words = Reason.GRANT_WITHDRAWN, WITHDRAWN
    elif session.conversation is None:
        reason, words = Reason.MODE_REFUSED, REPLACED
    else:
        reason, words = await _choose(tx, services, session, action.mode, click.open_id)
    if reason == Reason.MODE_REFUSED:
        return ClickResult(_decision(reason, session), toast("error", words))
    return ClickResult(
        _decision(reason, session), toast("success", words), mode_card(await _view(services, session))
    )


def _decision(reason: Reason, session: Session) -> Decision:
    outcome = Outcome.REFUSED if reason == Reason.MODE_REFUSED else Outcome.HANDLED
    return Decision(outcome, reason, address=session.address)


async def _choose(
    tx: Transaction, services: Services, session: Session, mode: Mode, person: str
) -> tuple[Reason, LocalizedText]:
    """Sets the mode if the person may, and returns what to tell them."""
    owner, planner = services.identity.owner, await planned_by(session.id)
    obstacle = (await _obstacles(services.settings, session)).get(mode)
    if not (
        obstacle
        or person == owner
        or await is_admin_of(services.settings, services.identity, session, person)
    ):
        obstacle = (
            EDITS_ARE_THE_OWNERS if mode == "edits" else PLAN_IS_THE_OWNERS if planner == owner else None
        )
    if obstacle:
        return Reason.MODE_REFUSED, obstacle
    before = await mode_of(session.id)
    await set_mode(
        tx,
        session.id,
        mode,
        by=person,
        speaker=OWNER if person == owner else person,
        now=services.clock.now(),
    )
    await record_grant(
        tx, services.clock, session, person, "changed", before={"mode": before}, after={"mode": mode}
    )
    is_late = bool(planner) != (mode == "plan") and await services.hosting.turns.under_way_in(session.id)
    return Reason.MODE_CHANGED, sentences(
        MODE_SET.format(mode=MODE_IS.format(mode=MODE_NAMES[mode])),
        _policy_note(services.settings, session, mode) or MODE_EFFECTS[mode],
        FROM_NEXT_TURN if is_late else None,
    )


async def _obstacles(settings: Settings, session: Session) -> dict[Mode, LocalizedText]:
    runtime = settings.runtimes.get(session.runtime)
    if runtime and runtime.kind == "model":
        return {"edits": EDITS_NO_FILES, "plan": NO_PLAN_MODE}
    obstacles: dict[Mode, LocalizedText] = {}
    if current_profile(settings, session).permissions != "ask":
        obstacles["edits"] = NEVER_ASKS
    offers = await known_offers(settings, session.expert, session.runtime, session)
    if offers and not offers.can_plan:
        obstacles["plan"] = NO_PLAN_MODE
    return obstacles


def _policy_note(settings: Settings, session: Session, mode: Mode) -> LocalizedText | None:
    return None if mode == "plan" else POLICY_NOTES.get(current_profile(settings, session).permissions)


async def _view(services: Services, session: Session) -> ModeView:
    grants, owner = await grants_in(session.id), services.identity.owner
    mode = await mode_of(session.id)
    return ModeView(
        session=session.id,
        expert=session.expert,
        mode=mode,
        obstacles=await _obstacles(services.settings, session),
        policy_note=_policy_note(services.settings, session, mode),
        grants=tuple(
            GrantView(
                id=grant.id,
                covers=coverage_view(Coverage.of(grant)),
                serves=speaker_view(grant.speaker, owner) if session.address.is_group else None,
            )
            for grant in grants
        ),
    )


MODE = Command(
    "/mode",
    LocalizedText(
        en="ask, accept edits or plan, and what is allowed here",
        zh="切换询问、接受修改或计划模式，查看已有授权",
    ),
    _mode,
    argument=LocalizedText(en="ask|edits|plan", zh="ask|edits|plan"),
    takes_words=True,
    applies=lambda services, context: context.is_hosted,
)
