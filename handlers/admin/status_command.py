"""`/status`: this conversation for anyone in it, and the whole bot for the owner or an admin in private."""

from dataclasses import replace

from cards.agents.mode import MODE_IS, MODE_NAMES
from cards.agents.turn_status import NODE_OFFLINE
from core.config.settings import Settings
from core.disk_usage import describe_disk_usage
from core.experts import Profile
from core.language import LocalizedText, joined
from handlers.admin.status import current_status
from handlers.agents.session_commands import busy_topics
from handlers.agents.session_operations import settings_of, summary_of, terminal_command_for
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.feature import Effects
from handlers.base.quota_report import describe_quota
from handlers.base.services import Services
from sessions.confinement.chosen_folders import short_path
from sessions.hosted.checkout_record import own_branch
from sessions.hosted.hub import HostedSessions
from sessions.hosted.memory import memory_of
from sessions.hosted.modes import mode_of
from sessions.hub import Sessions
from storage.models import Approval, ApprovalState

EXPERT = LocalizedText(en="Expert: {name}", zh="专家：{name}")
STATES = {
    "new": LocalizedText(en="No conversation has begun here yet.", zh="这里还没有开始会话。"),
    "asking": LocalizedText(en="Waiting for permission.", zh="正在等待授权。"),
    "running": LocalizedText(en="Working on a turn.", zh="正在处理。"),
    "waiting": LocalizedText(en="Waiting for a free place, or starting.", zh="正在等待空位或启动中。"),
    "idle": LocalizedText(en="Idle.", zh="空闲。"),
    "asleep": LocalizedText(
        en="Asleep. The next message wakes it, with its context.",
        zh="休眠中，下一条消息会唤醒它，上下文仍在。",
    ),
    "attended": LocalizedText(en="An agent is attached.", zh="有 Agent 在线。"),
    "unattended": LocalizedText(en="No agent is attached.", zh="没有 Agent 在线。"),
}
BUSY_TOPICS = LocalizedText(
    en="Work is going on in {count} of this group's topics.", zh="本群有 {count} 个话题正在处理。"
)
WAITING = LocalizedText(en="Waiting here: {count}", zh="此处排队：{count} 条")
DEFERRED_HERE = LocalizedText(
    en="Put off here, and to be tried again: {count}. {cause}",
    zh="此处暂缓处理、稍后重试：{count} 条。{cause}",
)
DEFERRED = LocalizedText(
    en="Put off in all chats: {count}. {cause}", zh="所有会话中暂缓处理：{count} 条。{cause}"
)
FOLDER = LocalizedText(en="Folder: {folder}", zh="工作目录：{folder}")
BRANCH = LocalizedText(en="Branch: {branch}", zh="分支：{branch}")
WHERE_IT_IS = LocalizedText(
    en="On the bot's machine, `larkwatch session show {number}` says where it is. /diff shows its changes.",
    zh="在机器人所在的机器上运行 `larkwatch session show {number}` 可查看它的位置；发送 /diff 可查看改动。",
)
IN_REPOSITORY = LocalizedText(
    en="Its commits go to that branch in {path}.", zh="它的提交就在 {path} 的这个分支上。"
)
IN_A_CLONE = LocalizedText(
    en="It is a clone. To take its commits, run:", zh="这是一个克隆。要取回其中的提交，请运行："
)
IN_A_TERMINAL = LocalizedText(
    en="To go on in a terminal, send /stop here and then run:",
    zh="要在终端里继续，先在这里发送 /stop，再运行：",
)
IN_A_TERMINAL_ON = LocalizedText(
    en="To go on in a terminal on {node}, send /stop here and then run:",
    zh="要在 {node} 的终端里继续，先在这里发送 /stop，再运行：",
)
NOT_IN_A_TERMINAL = LocalizedText(
    en="This conversation is restricted, so it cannot go on in a terminal.",
    zh="这段会话受限运行，不能在终端里继续。",
)
NO_TERMINAL_COMMAND = LocalizedText(
    en="I know no command that continues this agent's conversations in a terminal:"
    " set its runtime's resume_command.",
    zh="不知道用什么命令在终端里继续这个 Agent 的会话，可以在它的 Runtime 里设置 resume_command。",
)
SPACE = LocalizedText(en="Space used: {used}", zh="已用空间：{used}")
WHOLE_BOT = LocalizedText(
    en="Whole bot: {waiting} waiting for an agent, {set_aside} set aside,"
    " {queued} still to send, {failed} not delivered.",
    zh="整体：{waiting} 条等待 Agent，{set_aside} 条已搁置，{queued} 条待发送，{failed} 条未送达。",
)


async def _status(services: Services, request: CommandRequest) -> Effects:
    context = request.context
    if context.session and context.session.expert != context.expert:
        context = replace(context, session=None)  # The next message replaces it.
    lines: list[LocalizedText | str] = [
        EXPERT.format(name=_expert(context)),
        *await _chosen_mode(context),
        *await _conversation(services.settings, services.sessions, services.hosting, context),
    ]
    if (
        count := len(
            (topics := await busy_topics(services.settings, services.hosting, services.identity, request)).own
        )
        + topics.others
    ):
        lines.append(BUSY_TOPICS.format(count=count))
    if deferred := await services.inbox.deferred_in(request.event.chat_id, context.address):
        lines.append(DEFERRED_HERE.format(count=len(deferred), cause=deferred[0].detail or ""))
    if context.is_owner_or_admin and context.address.private:
        status = await current_status(services)
        counts = dict(status.backlog) | {"queued": status.undelivered.queued}
        lines.append(
            WHOLE_BOT.format(**counts, failed=status.undelivered.failed + status.undelivered.uncertain)
        )
        if (backlog := status.backlog).deferred > len(deferred):
            lines.append(DEFERRED.format(count=backlog.deferred, cause=backlog.deferred_because or ""))
        lines.append(describe_quota(status.quota))
        lines.append(SPACE.format(used=describe_disk_usage(await services.disk_usage.read())))
        lines += [status.problem] if status.problem else []
        lines += await _folder_and_terminal(services, context) if context.is_owner else []
    elif context.session and (branch := own_branch(context.session)):
        lines += [BRANCH.format(branch=branch), WHERE_IT_IS.format(number=context.session.id)]
    return reply_with(services.messenger, request, joined(lines))


async def _folder_and_terminal(services: Services, context: CommandContext) -> list[LocalizedText | str]:
    """The last lines, so that the command is easy to copy. They name paths, so only the owner sees them."""
    settings, session = services.settings, context.session
    if not (session and context.is_hosted):
        return []
    about = await settings_of(settings, services.home, services.database, session)
    lines: list[LocalizedText | str] = ["", FOLDER.format(folder=short_path(about.workspace or ""))]
    if about.branch:
        lines.append(BRANCH.format(branch=about.branch))
    if about.fetch_command:
        lines += [IN_A_CLONE, about.fetch_command]
    elif about.repository:
        lines.append(IN_REPOSITORY.format(path=short_path(about.repository)))
    if command := await terminal_command_for(settings, services.home, services.database, session):
        is_one_of_several = about.node and services.database.roster.others
        return [
            *lines,
            IN_A_TERMINAL_ON.format(node=about.node) if is_one_of_several else IN_A_TERMINAL,
            command,
        ]
    runtime = settings.runtimes.get(session.runtime)
    if runtime and runtime.kind == "acp" and (memory := await memory_of(session.id)):
        lines.append(NOT_IN_A_TERMINAL if memory.get("restricted") else NO_TERMINAL_COMMAND)
    return lines


def _expert(context: CommandContext) -> str:
    profile = Profile.model_validate(context.session.profile) if context.session else context.default.profile
    if not context.is_hosted:
        return context.expert
    model = (context.session and context.session.model) or profile.model
    return f"{context.expert} ({', '.join(filter(None, [profile.runtime, model, profile.permissions]))})"


async def _chosen_mode(context: CommandContext) -> list[LocalizedText]:
    mode = await mode_of(context.session.id) if context.session and context.is_hosted else "ask"
    return [] if mode == "ask" else [MODE_IS.format(mode=MODE_NAMES[mode])]


async def _conversation(
    settings: Settings, sessions: Sessions, hosting: HostedSessions, context: CommandContext
) -> list[LocalizedText]:
    summary = await summary_of(settings, context.session) if context.session else None
    if context.is_hosted:
        state: str = summary.state if summary and summary.state in STATES else "new"
    else:
        state = "attended" if await sessions.presence.is_attended(context.address.chat) else "unattended"
    waiting = [WAITING.format(count=summary.waiting_messages)] if summary and summary.waiting_messages else []
    turn = await hosting.turns.under_way_in(context.session.id) if context.session else None
    if turn and await Approval.exists(turn_id=turn.id, state=ApprovalState.OPEN):
        state = "asking"
    return [NODE_OFFLINE.format(node=turn.waits_for) if turn and turn.waits_for else STATES[state], *waiting]


STATUS = Command(
    "/status", LocalizedText(en="what the agent is doing here", zh="查看 Agent 在这里的状态"), _status
)
