"""`/usage`: how full the conversation's context is, and the tokens and money that it has used."""

from core.language import LocalizedText, joined
from handlers.access.topics import may_control, not_in_control_text
from handlers.base.commands import Command, CommandRequest, reply_with
from handlers.base.feature import Effects
from handlers.base.services import Services
from sessions.hosted.spending import SessionUsage, usage_of
from sessions.runtimes.contract import ContextFill
from storage.reasons import Reason

BAR_CELLS = 10
NEARLY_FULL_PERCENT = 80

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


async def _usage(services: Services, request: CommandRequest) -> Effects:
    context = request.context
    session = context.session
    if session and not await may_control(services.settings, services.identity, session, context.sender):
        refusal = await not_in_control_text(services.settings, session)
        return reply_with(services.messenger, request, refusal, reason=Reason.NOT_IN_CONTROL)
    usage = await usage_of(session.id) if session else None
    report = _report(usage, with_money=context.is_owner) if usage and usage.turns else NOTHING_YET
    return reply_with(services.messenger, request, report)


def _report(usage: SessionUsage, *, with_money: bool) -> LocalizedText:
    lines = [MODEL.format(model=usage.model)] if usage.model else []
    lines += _fill(usage.context) if usage.context else [NO_CONTEXT]
    lines.append(TURNS.format(count=usage.turns))
    has_tokens = usage.input_tokens or usage.output_tokens
    lines.append(
        TOKENS.format(read=usage.input_tokens, written=usage.output_tokens) if has_tokens else NO_TOKENS
    )
    if with_money:
        amounts = " + ".join(_money(amount, currency) for currency, amount in usage.money.items())
        lines.append(COST.format(amounts=amounts) if amounts else NO_COST)
    return joined(lines)


def _fill(context: ContextFill) -> list[LocalizedText]:
    percent = round(100 * context.used / context.size)
    cells = min(round(BAR_CELLS * percent / 100), BAR_CELLS)
    bar = "▰" * cells + "▱" * (BAR_CELLS - cells)
    fill = CONTEXT.format(bar=bar, percent=percent, used=context.used, size=context.size)
    return [fill, NEARLY_FULL] if percent >= NEARLY_FULL_PERCENT else [fill]


def _money(amount: float, currency: str) -> str:
    return f"{amount:,.{4 if 0 < amount < 0.1 else 2}f} {currency}"


USAGE = Command(
    "/usage",
    LocalizedText(en="how full the context is, and what has been used", zh="查看上下文占用和用量"),
    _usage,
    applies=lambda services, context: context.is_hosted,
)
