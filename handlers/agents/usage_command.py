"""`/usage`: how full the conversation's context is, what it has used, and who has spent what."""

import re

from cards.spending import describe_money
from core.language import LocalizedText, joined
from handlers.access.topics import may_control
from handlers.base.admins import is_owner_or_admin
from handlers.base.commands import QUOTES, Command, CommandContext, CommandRequest, reply_with
from handlers.base.feature import Effects
from handlers.base.services import Services
from handlers.spending.report import DEFAULT_DAYS, MAX_DAYS
from handlers.spending.summary import spending_summary
from sessions.hosted.spending import SessionUsage, usage_of
from sessions.runtimes.contract import ContextFill

BAR_CELLS = 10
NEARLY_FULL_PERCENT = 80
NAMED_PERIODS = {"": DEFAULT_DAYS, "today": 1, "今天": 1, "week": 7, "month": 30}

NOTHING_YET = LocalizedText(en="This conversation has used nothing yet.", zh="这段会话还没有产生用量。")
MODEL = LocalizedText(en="Model: {model}", zh="模型：{model}")
CONTEXT = LocalizedText(
    en="Context: {bar} {percent}%\n{used:,} of {size:,} tokens",
    zh="上下文：{bar} {percent}%\n{used:,} / {size:,} tokens",
)
NEARLY_FULL = LocalizedText(
    en="/compact makes room, and /new starts afresh.", zh="可以用 /compact 压缩，或用 /new 重新开始。"
)
NO_CONTEXT = LocalizedText(en="Context: not reported by the agent", zh="上下文：Agent 未报告")
TURNS = LocalizedText(en="Turns: {count}", zh="轮数：{count}")
TOKENS = LocalizedText(
    en="Tokens: {read:,} in, {written:,} out", zh="Tokens：输入 {read:,}，输出 {written:,}"
)
NO_TOKENS = LocalizedText(en="Tokens: not reported by the agent", zh="Tokens：Agent 未报告")
COST = LocalizedText(en="Cost: {amounts}, as the agent reckons it", zh="费用：{amounts}（按 Agent 的估算）")
NO_COST = LocalizedText(en="Cost: not reported by the agent", zh="费用：Agent 未报告")
HOW_MANY_DAYS = LocalizedText(
    en="Give a number of days from 1 to {most}, as in /usage 30.",
    zh="请填 1 到 {most} 之间的天数，例如 /usage 30。",
)


async def _usage(services: Services, request: CommandRequest) -> Effects:
    context = request.context
    if not (days := _days_in(request.argument)):
        return reply_with(services.messenger, request, HOW_MANY_DAYS.format(most=MAX_DAYS))
    parts = [await _conversation(services, context), await spending_summary(services, context, days)]
    return reply_with(services.messenger, request, joined(filter(None, parts), "\n\n"))


def _days_in(argument: str) -> int | None:
    typed = "".join(argument.split()).strip(QUOTES).casefold()
    if typed in NAMED_PERIODS:
        return NAMED_PERIODS[typed]
    found = re.fullmatch(r"(\d{1,4})(d|days?|天)?", typed)
    return int(found[1]) if found and int(found[1]) <= MAX_DAYS else None


async def _conversation(services: Services, context: CommandContext) -> LocalizedText | None:
    """What this conversation has used, for whoever controls it. An attached agent reports nothing."""
    session = context.session
    if not context.is_hosted or (
        session and not await may_control(services.settings, services.identity, session, context.sender)
    ):
        return None
    usage = await usage_of(session.id) if session else None
    with_money = is_owner_or_admin(services, context.sender)
    return _report(usage, with_money=with_money) if usage and usage.turns else NOTHING_YET


def _report(usage: SessionUsage, *, with_money: bool) -> LocalizedText:
    lines = [MODEL.format(model=usage.model)] if usage.model else []
    lines += _fill(usage.context) if usage.context else [NO_CONTEXT]
    lines.append(TURNS.format(count=usage.turns))
    has_tokens = usage.input_tokens or usage.output_tokens
    lines.append(
        TOKENS.format(read=usage.input_tokens, written=usage.output_tokens) if has_tokens else NO_TOKENS
    )
    if with_money:
        amounts = describe_money(usage.money)
        lines.append(COST.format(amounts=amounts) if amounts else NO_COST)
    return joined(lines)


def _fill(context: ContextFill) -> list[LocalizedText]:
    percent = round(100 * context.used / context.size)
    cells = min(round(BAR_CELLS * percent / 100), BAR_CELLS)
    bar = "▰" * cells + "▱" * (BAR_CELLS - cells)
    fill = CONTEXT.format(bar=bar, percent=percent, used=context.used, size=context.size)
    return [fill, NEARLY_FULL] if percent >= NEARLY_FULL_PERCENT else [fill]


USAGE = Command(
    "/usage",
    LocalizedText(en="how full the context is, and what has been used", zh="查看上下文占用和用量"),
    _usage,
    argument=LocalizedText(en="days", zh="天数"),
    takes_words=True,
)
