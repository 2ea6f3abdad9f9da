"""The commands that control a hosted session: `/new`, `/interrupt` and `/stop`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from cards.kit.text import sentences
from core.config.settings import Settings
from core.experts import WATCH, Profile
from core.language import LocalizedText
from handlers.access.topics import may_control, not_in_control_text
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.feature import Effects
from handlers.base.identity import Identity
from handlers.base.router import DROPPED, withdraw_stopped
from handlers.base.services import Services
from handlers.chat.conversations import begin_session
from sessions.confinement.chosen_folders import short_path
from sessions.hosted.checkout_record import own_branch
from sessions.hosted.hub import HostedSessions
from sessions.mailbox.store import HELD_FOR_ALLOWANCE
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Event, Halt, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import DEFERRED_IN_CHAT, Decision


@dataclass(frozen=True)
class BusyTopics:
    own: list[Session]
    """The busy sessions that work for the command's sender, and that the sender may control."""
    others: int


def is_at_top_level(request: CommandRequest) -> bool:
    """Whether the command was typed outside any existing topic, in a group where each topic is a conversation."""
    address = request.context.address
    return not (address.private or address.continuous) and address.topic in (None, request.message.message_id)


async def busy_topics(
    settings: Settings, hosting: HostedSessions, identity: Identity, request: CommandRequest
) -> BusyTopics:
    """The group's other topics with hosted work running or waiting. Empty unless the command is at the top level."""
    context = request.context
    if not is_at_top_level(request):
        return BusyTopics([], 0)
    busy = await sql.models(
        Session,
        "SELECT * FROM session WHERE id IN (SELECT session_id FROM turn WHERE state IN ('queued', 'running')"
        f" UNION SELECT session_id FROM mail WHERE (state = 'waiting' OR {HELD_FOR_ALLOWANCE}) AND kind = 'message')"
        " AND chat_id = ? AND runtime != ? AND conversation != ? ORDER BY id",
        *(context.address.chat, WATCH, context.address.conversation),
    )
    own = [
        session for session in busy if await _works_for(settings, hosting, identity, session, context.sender)
    ]
    return BusyTopics(own, len(busy) - len(own))


async def _works_for(
    settings: Settings, hosting: HostedSessions, identity: Identity, session: Session, open_id: str
) -> bool:
    turn = await hosting.turns.under_way_in(session.id)
    asker = turn.requester if turn else session.starter
    return asker == open_id and await may_control(settings, identity, session, open_id)


NOTHING_RUNNING = LocalizedText(en="Nothing is running here.", zh="这里没有正在运行的任务。")
INTERRUPTING = LocalizedText(en="Interrupting the current turn.", zh="正在中断当前这一轮。")
STOPPING = LocalizedText(en="Stopping. The conversation is kept.", zh="正在停止，会话内容会保留。")
FRESH = LocalizedText(en="Started a new conversation with {expert}.", zh="已开始与 {expert} 的新会话。")
FRESH_IN_TOPIC = LocalizedText(
    en="Started a new conversation with {expert} in this topic.",
    zh="已在这个话题里开始与 {expert} 的新会话。",
)
FRESH_IN_FOLDER = LocalizedText(
    en="Started a new conversation with {expert} in {folder}.",
    zh="已在 {folder} 里开始与 {expert} 的新会话。",
)
FRESH_IN_CHECKOUT = LocalizedText(
    en="Started a new conversation with {expert}, in its own checkout of {folder}.",
    zh="已开始与 {expert} 的新会话，它使用 {folder} 的一份独立工作副本。",
)
WORK_STAYS = LocalizedText(
    en="Whatever that one changed stays in its checkout, on the branch {branch}.",
    zh="那段会话的改动仍保留在它的工作副本里，分支是 {branch}。",
)
WAY_BACK = LocalizedText(
    en="/resume {number} goes back to the one before.", zh="发送 /resume {number} 可回到刚才的会话。"
)
WAY_BACK_FOR_DAYS = LocalizedText(
    en="/resume {number} goes back to the one before, which is kept for {days} day(s).",
    zh="发送 /resume {number} 可回到刚才的会话，它会保留 {days} 天。",
)
OTHER_TOPICS_KEPT = LocalizedText(
    en="Other topics keep theirs: to clear one, send /new there.",
    zh="其他话题的会话不变，如需重新开始，请在那个话题里发送 /new。",
)
STOPPING_YOURS = LocalizedText(
    en="Stopping your work in {count} of this group's topics. The conversations are kept.",
    zh="正在停止你在本群 {count} 个话题里的工作，会话内容会保留。",
)
INTERRUPTING_YOURS = LocalizedText(
    en="Interrupting your turn in {count} of this group's topics.",
    zh="正在中断你在本群 {count} 个话题里的当前一轮。",
)
OTHERS_GO_ON = LocalizedText(
    en="Work goes on in {count} of this group's topics, where this command does not reach from here."
    " Its cards have a Stop button.",
    zh="本群还有 {count} 个话题的工作在继续，在这里发送的命令对它们无效，可以用各自卡片上的「停止」。",
)


def _controlling(
    do: Callable[[Transaction, Services, CommandRequest], Awaitable[LocalizedText]],
) -> Callable[[Services, CommandRequest], Awaitable[Effects]]:
    """Makes a command's `run` from `do`: it checks that the sender may control the session, calls `do` and replies."""

    async def run(services: Services, request: CommandRequest) -> Effects:
        context = request.context
        if context.session and not await may_control(
            services.settings, services.identity, context.session, context.sender
        ):
            return reply_with(
                services.messenger,
                request,
                await not_in_control_text(services.settings, context.session),
                reason=Reason.NOT_IN_CONTROL,
            )

        async def act(tx: Transaction) -> Decision:
            return await reply_with(services.messenger, request, await do(tx, services, request))(tx)

        return act

    return run


async def _interrupt(tx: Transaction, services: Services, request: CommandRequest) -> LocalizedText:
    context, turns, topics = (
        request.context,
        services.hosting.turns,
        await busy_topics(services.settings, services.hosting, services.identity, request),
    )
    sessions = [*filter(None, [context.session]), *topics.own]
    running = [turn for session in sessions if (turn := await turns.under_way_in(session.id))]
    for turn in running:
        if not turn.halt:
            await turns.halt(tx, turn, Halt.INTERRUPT, by=context.sender)
    done = INTERRUPTING_YOURS.format(count=len(running)) if topics.own else INTERRUPTING
    return _outcome(done if running else None, topics)


async def _stop(tx: Transaction, services: Services, request: CommandRequest) -> LocalizedText:
    topics = await busy_topics(services.settings, services.hosting, services.identity, request)
    was_running, dropped = await _stop_session(tx, services, request.event, request.context)
    for session in topics.own:
        dropped += (await services.hosting.turns.stop_session(tx, session, by=request.context.sender))[1]
    dropped += await _cancel_held_tasks(tx, services.hosting, request.context)
    if is_at_top_level(request):
        dropped += await _withdraw_deferred_in_topics(tx, services, request)
    done = STOPPING_YOURS.format(count=len(topics.own)) if topics.own else STOPPING
    return _with_dropped(_outcome(done if was_running or dropped or topics.own else None, topics), dropped)


async def _cancel_held_tasks(tx: Transaction, hosting: HostedSessions, context: CommandContext) -> int:
    """Cancels the conversation's tasks that an allowance holds, for which a guest could ask no agent."""
    held = await sql.models(
        Turn,
        "SELECT turn.* FROM turn JOIN task ON task.turn_id = turn.id WHERE turn.state = 'queued'"
        " AND turn.held_for IS NOT NULL AND turn.halt IS NULL AND task.conversation = ?",
        context.address.conversation,
    )
    own = [turn for turn in held if context.is_owner_or_admin or turn.held_for == context.sender]
    for turn in own:
        await hosting.turns.halt(tx, turn, Halt.STOP, by=context.sender)
    return len(own)


def _outcome(done: LocalizedText | None, topics: BusyTopics) -> LocalizedText:
    return (
        sentences(done, OTHERS_GO_ON.format(count=topics.others))
        if topics.others
        else done or NOTHING_RUNNING
    )


async def _new(tx: Transaction, services: Services, request: CommandRequest) -> LocalizedText:
    context = request.context
    expert = context.expert if context.expert in services.settings.experts else context.default.expert
    chosen = bool(context.session and context.session.expert_was_chosen and context.session.expert == expert)
    # Keep the expert only if someone chose it. Otherwise use the current default.
    begun = await restart_session(
        tx, services, request, expert if chosen else context.default.expert, chosen=chosen
    )
    return sentences(begun, OTHER_TOPICS_KEPT if is_at_top_level(request) else None)


async def restart_session(
    tx: Transaction, services: Services, request: CommandRequest, expert: str, *, chosen: bool
) -> LocalizedText:
    """Replaces the conversation's session with a new one. Returns the text of the reply."""
    return await replace_session(tx, services, request.event, request.context, expert, chosen=chosen)


async def replace_session(
    tx: Transaction,
    services: Services,
    event: Event,
    context: CommandContext,
    expert: str,
    *,
    chosen: bool,
    profile: Profile | None = None,
) -> LocalizedText:
    """Like `restart_session`, for any event. `profile` takes the place of the expert's."""
    dropped = await stop_conversation(tx, services, event, context)
    session = await begin_session(tx, services, context, expert, chosen=chosen, profile=profile)
    begun = Profile.model_validate(session.profile)
    fresh = FRESH_IN_TOPIC if context.address.of_conversation().topic else FRESH
    left = context.session and Profile.model_validate(context.session.profile)
    # A folder is named only where the owner may be in doubt about it.
    is_moving = profile or begun.workspace_was_chosen or (left and left.workspace_was_chosen)
    folder = begun.named_path and short_path(services.home.folder(begun.named_path))
    return sentences(
        (FRESH_IN_CHECKOUT if begun.repository else FRESH_IN_FOLDER).format(expert=expert, folder=folder)
        if is_moving and folder
        else fresh.format(expert=expert),
        after_leaving(services.settings, context.session, dropped),
    )


async def stop_conversation(
    tx: Transaction, services: Services, event: Event, context: CommandContext
) -> int:
    """Stops a hosted session that is about to be replaced. Returns how many waiting messages that dropped."""
    return (await _stop_session(tx, services, event, context))[1] if context.is_hosted else 0


def after_leaving(settings: Settings, left: Session | None, dropped: int) -> LocalizedText | None:
    """Says how to get back to the session that was replaced, and what will not be answered."""
    can_return = left and left.has_had_a_message and left.runtime != WATCH
    way_back = WAY_BACK_FOR_DAYS if settings.retention_days else WAY_BACK
    parts = [
        way_back.format(number=left.id, days=settings.retention_days) if left and can_return else None,
        WORK_STAYS.format(branch=branch) if left and can_return and (branch := own_branch(left)) else None,
        DROPPED.format(count=dropped) if dropped else None,
    ]
    return sentences(*parts) if any(parts) else None


async def _stop_session(
    tx: Transaction, services: Services, event: Event, context: CommandContext
) -> tuple[bool, int]:
    # Without a session, the right to control was not checked, so only the owner may withdraw others' requests.
    only_of = None if context.session or context.is_owner_or_admin else context.sender
    deferred = await withdraw_stopped(tx, services, event, context.address, only_of=only_of)
    if not context.session:
        return False, deferred
    was_running, dropped = await services.hosting.turns.stop_session(tx, context.session, by=context.sender)
    return was_running, dropped + deferred


async def _withdraw_deferred_in_topics(tx: Transaction, services: Services, request: CommandRequest) -> int:
    """Withdraws the sender's own requests that were put off in this chat's topics. Returns how many."""
    withdrawn = 0
    for event in await sql.models(Event, f"SELECT * FROM {DEFERRED_IN_CHAT}", request.event.chat_id):
        if event.address and event.sender_id == request.context.sender:
            withdrawn += await withdraw_stopped(
                tx, services, request.event, event.address, only_of=event.sender_id
            )
    return withdrawn


def _with_dropped(phrase: LocalizedText, dropped: int) -> LocalizedText:
    return sentences(phrase, DROPPED.format(count=dropped) if dropped else None)


def _is_hosted(services: Services, context: CommandContext) -> bool:
    return context.is_hosted


NEW = Command(
    "/new",
    LocalizedText(en="start a new conversation", zh="开始新会话"),
    _controlling(_new),
    applies=_is_hosted,
)
INTERRUPT = Command(
    "/interrupt",
    LocalizedText(
        en="end the current turn, and go on with waiting messages", zh="中断当前这一轮，继续处理排队的消息"
    ),
    _controlling(_interrupt),
    applies=_is_hosted,
)
STOP = Command(
    "/stop",
    LocalizedText(
        en="end the agent's processes, and drop waiting messages",
        zh="结束 Agent 的全部进程，并丢弃排队的消息",
    ),
    _controlling(_stop),
    applies=_is_hosted,
)
