"""`/help`, made from the commands that apply where it is typed, and those of the agent there."""

from cards.kit.text import one_line
from core.language import LocalizedText, joined
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.feature import Effects
from handlers.base.services import Services
from sessions.hosted.agent_commands import how_to_type
from sessions.hosted.offers import known_offers
from sessions.runtimes.contract import COMPACT

MAX_DESCRIBED = 25
DESCRIPTION_CHARACTERS = 60

LINE = LocalizedText(en="{usage}: {help}", zh="{usage}：{help}")
WITH_ARGUMENT = LocalizedText(en="{name} [{argument}]", zh="{name} [{argument}]")
WITH_ALIASES = LocalizedText(en="{help} (also {aliases})", zh="{help}（也可以发送 {aliases}）")
AGENTS_OWN = LocalizedText(en="The agent's own:", zh="Agent 自带的命令：")
NOT_KNOWN_YET = LocalizedText(
    en="The agent's own commands work too, and are listed here once it has started.",
    zh="也可以使用 Agent 自带的命令，它启动过一次后会列在这里。",
)
COMPACTS = LocalizedText(en="summarise the conversation, to make room", zh="把对话压缩成摘要，腾出上下文空间")
THE_REST = LocalizedText(en="Anything else goes to the agent.", zh="其他内容都会交给 Agent。")
IN_A_GROUP = LocalizedText(
    en="In a group, mention me. If you began our topic, you can go on there without, provided that I may read all"
    " of the group's messages.",
    zh="在群里请 @我。如果话题里的会话是你发起的，且我有读取群内全部消息的权限，追问时可以不 @。",
)


async def _help(services: Services, request: CommandRequest) -> Effects:
    context = request.context
    listed = [one for one in services.commands if one.applies(services, context) and one.is_listed(context)]
    lines = [LINE.format(usage=_usage(command), help=_purpose(command)) for command in listed]
    closing = [THE_REST] if request.context.address.private else [THE_REST, IN_A_GROUP]
    return reply_with(
        services.messenger, request, joined([*lines, *await _agents_own(services, context), "", *closing])
    )


async def _agents_own(services: Services, context: CommandContext) -> list[LocalizedText | str]:
    settings, session = services.settings, context.session
    session = session if session and session.expert == context.expert else None
    if not (context.is_hosted and context.expert in settings.experts):
        return []
    runtime = session.runtime if session else context.default.profile.runtime
    if not (offers := await known_offers(settings, context.expert, runtime, session)):
        return ["", NOT_KNOWN_YET] if context.is_owner else []
    audiences = ("starter", "owner") if context.is_owner else ("starter",)
    usable = [command for command in offers.commands if command.open_to in audiences]
    ours = {command.name for command in services.commands}
    lines: list[LocalizedText | str] = []
    for command in usable[:MAX_DESCRIBED]:
        purpose = (
            COMPACTS
            if command.name == COMPACT.name
            else one_line(command.description, DESCRIPTION_CHARACTERS)
        )
        typed = how_to_type(command, ours)
        lines.append(LINE.format(usage=typed, help=purpose) if purpose else typed)
    if rest := usable[MAX_DESCRIBED:]:
        lines.append(", ".join(how_to_type(command, ours) for command in rest))
    return ["", AGENTS_OWN, *lines] if lines else []


def _purpose(command: Command) -> LocalizedText:
    if not command.aliases:
        return command.help
    return WITH_ALIASES.format(help=command.help, aliases=" / ".join(command.aliases))


def _usage(command: Command) -> LocalizedText | str:
    return (
        WITH_ARGUMENT.format(name=command.name, argument=command.argument)
        if command.argument
        else command.name
    )


HELP = Command("/help", LocalizedText(en="list the commands that work here", zh="列出这里可用的命令"), _help)
