"""The course of `doctor --full`: announce the cost, send the samples, run the probes, clean up and report."""

import asyncio
import json
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from bot.doctor.check import CheckContext, Finding, verbatim
from bot.doctor.full import message_probes, steps, workspace_probes
from bot.doctor.full.catalog import ASSUMPTIONS
from bot.doctor.full.context import Group, Listener, Probe, SelfTest
from bot.doctor.full.results import FULL, NotTested, Results, Why
from bot.doctor.full.samples import sample_cards
from bot.doctor.full.tenant import CLEAN_UP_RESERVE, Budget, BudgetSpent, Tenant
from bot.doctor.live import a_server, likely_cause, until_ready
from cards.admin.self_test import as_sample, text_card
from core.clock import Clock
from core.errors import Refusal
from core.language import LocalizedText, quoted
from feishu.client import FeishuClient
from feishu.error_codes import is_temporary
from feishu.errors import BadCredentials, FeishuError, MissingScope, QuotaSpent, Unreachable
from feishu.messages import Message
from handlers.base.names import Named, choose_by_name

PROBES: tuple[Probe, ...] = (*message_probes.PROBES, *workspace_probes.PROBES, *steps.PROBES)
SWITCHES = [name for one in PROBES for name in one.answers if name not in ASSUMPTIONS]

CHECK_CALLS = 12
"""For doctor's usual checks, reading the group, and the first card in each chat."""
SERVER_CALLS = 4
"""What a server that is started for the test spends on connecting, and on learning who it is."""
REPEATED_CALLS = 15
_ENDS_THE_TEST = (BadCredentials, QuotaSpent, Unreachable)

_COST = LocalizedText(
    en="The self-test makes at most {calls} calls to Feishu, and takes about five minutes. It sends about "
    "{messages} messages and recalls them at the end, also after Ctrl-C.",
    zh="自检最多调用飞书 {calls} 次，大约需要五分钟。它会发送约 {messages} 条消息，"
    "结束时全部撤回，按 Ctrl-C 中断也会撤回。",
)
_INTRO = LocalizedText(
    en="Sample cards follow, and then a few steps for you. Until the test ends, what you write in this chat or in the "
    "test group goes to the test and not to an agent, except for commands. All that I send will be recalled.",
    zh="接下来是一批示例卡片，然后有几步需要你来操作。自检结束前，你在这个会话和测试群里发的消息（命令除外）"
    "只用于自检，不会交给 Agent。我发的消息最后都会撤回。",
)
_IN_GROUP = LocalizedText(
    en="The replies to this card are samples. Their buttons do nothing, and they will be recalled in a few minutes.",
    zh="这张卡片下的回复都是示例，按钮不会生效，几分钟后会全部撤回。",
)
_SENDING = LocalizedText(
    en="Sending the samples. Open your private chat with the bot: the steps for you follow there.",
    zh="正在发送示例。请打开与机器人的私聊，需要你操作的步骤随后会发到那里。",
)
_CLEANING = LocalizedText(en="Recalling what the test sent…", zh="正在撤回自检发送的消息……")
_WRITTEN = LocalizedText(
    en="It made {calls} calls. Its report has no ids, names, text or secrets: {path}",
    zh="共调用 {calls} 次。报告不含任何 ID、名称、消息内容或密钥：{path}",
)
_STILL_LISTENING = LocalizedText(
    en="The server could not be told that the test is over. Within a minute, your messages reach agents again.",
    zh="没能通知服务自检已结束。一分钟内，你的消息就会恢复交给 Agent。",
)
_NO_OWNER = LocalizedText(
    en="The bot has no owner to ask: set LARK_OWNER_OPEN_ID.",
    zh="机器人还没有所有者：请设置 LARK_OWNER_OPEN_ID。",
)
_NOT_A_GROUP = LocalizedText(
    en="{group} is not a group that the bot is in. Give --group the name or id of one.",
    zh="{group} 不是机器人所在的群。请给 --group 传入机器人所在群的名称或 ID。",
)
_UNWRITABLE = LocalizedText(
    en="The report cannot be written to {path}: {cause}.", zh="无法把报告写入 {path}：{cause}。"
)
_NO_ANSWER = LocalizedText(
    en="No answer to step {number} came within {seconds} seconds, so the later steps were left out.",
    zh="第 {number} 步在 {seconds} 秒内没有收到回应，后面的步骤未进行。",
)
_AGAIN = LocalizedText(en="Put that right, and test again.", zh="请解决后重新自检。")
_MORE_TIME = LocalizedText(
    en="Test again. --wait gives more time for each step.", zh="请重新自检，可以用 --wait 延长每一步的时间。"
)


@dataclass(frozen=True)
class FullOptions:
    report: Path
    wait_seconds: int
    group: str | None = None


def announce_budget(options: FullOptions, clock: Clock, tell: Callable[[LocalizedText], None]) -> Budget:
    samples = len(sample_cards("", clock.now(), "en")) * (2 if options.group else 1)
    probes = sum(one.calls for one in PROBES if options.group or not one.needs_group)
    budget = Budget(CHECK_CALLS + SERVER_CALLS + 2 * samples + probes + REPEATED_CALLS + CLEAN_UP_RESERVE)
    tell(_COST.format(calls=budget.limit, messages=round(samples + 20, -1)))
    return budget


class FullTest:
    def __init__(
        self,
        exam: CheckContext,
        options: FullOptions,
        budget: Budget,
        tell: Callable[[LocalizedText], None],
        add: Callable[[Finding], None],
    ) -> None:
        self._exam, self._options, self._budget, self._tell, self._add = exam, options, budget, tell, add
        self._results = Results(SWITCHES)
        self._transport: str = exam.settings.transport
        self._group: Group | None = None

    async def run(self, feishu: FeishuClient) -> None:
        try:
            await asyncio.to_thread(self._exam.home.create)
            await self._write_report()  # A path that does not work should cost nobody five minutes.
            async with AsyncExitStack() as stack:
                await self._test(stack, Tenant(feishu, self._exam.clock, self._budget))
        except Refusal as refusal:
            self._add(FULL.failed(refusal.phrase, _AGAIN))
        except FeishuError as error:
            self._add(FULL.failed(verbatim(error), _AGAIN))

    async def _test(self, stack: AsyncExitStack, tenant: Tenant) -> None:
        exam, run = self._exam, f"lw-{secrets.token_hex(3)}"
        self._group = await self._find_group(tenant.feishu)
        self._budget.spent += 0 if exam.status else SERVER_CALLS
        url = await stack.enter_async_context(a_server(exam, only_receives=True))
        status = await until_ready(exam, url)
        if not (owner := status.get("owner")):
            raise Refusal(_NO_OWNER)
        self._transport = status["transport"]

        stack.push_async_callback(self._conclude)
        # The requests are recalled before listening ends, so that a late answer to one reaches no agent.
        listening = await stack.enter_async_context(AsyncExitStack())
        stack.push_async_callback(self._clean_up, tenant)
        intro = await tenant.send_card(owner, text_card(_INTRO))
        since = intro.created_at or exam.clock.now()
        listener = Listener(exam, url, run, since)
        listening.push_async_callback(self._end, listener)
        await listener.listen_in(intro.chat_id, *([self._group.id] if self._group else []))
        listening.push_async_callback(_cancel, asyncio.create_task(listener.follow()))

        test = SelfTest(
            exam=exam,
            tenant=tenant,
            listener=listener,
            results=self._results,
            tell=self._tell,
            run=run,
            owner=owner,
            transport=self._transport,
            intro=intro,
            since=since,
            group=self._group,
            wait_seconds=self._options.wait_seconds,
            steps=sum(one.asks and not self._obstacle_to(one) for one in PROBES),
        )
        self._tell(_SENDING)
        await _send_samples(test)
        for one in PROBES:
            if why := self._obstacle_to(one) or (Why.NO_ANSWER if one.asks and test.nobody_answers else None):
                self._results.note_untested(one.answers, why)
            else:
                await _run_probe(test, one)
        if test.nobody_answers:
            silence = _NO_ANSWER.format(number=test.step_number, seconds=test.wait_seconds)
            self._add(FULL.failed(silence, _MORE_TIME if listener.arrivals else likely_cause(exam)))
        self._results.is_complete = not test.nobody_answers

    def _obstacle_to(self, probe: Probe) -> Why | None:
        if probe.needs_group and not self._group:
            return Why.NO_GROUP
        lacks_scope = probe.needs_scope and (self._exam.granted_scopes or frozenset()).isdisjoint(
            probe.needs_scope
        )
        return Why.SCOPE if lacks_scope else None

    async def _find_group(self, feishu: FeishuClient) -> Group | None:
        if (chat_id := self._options.group) is None:
            return None
        if not chat_id.startswith("oc_"):
            groups = [Named(*group) for group in (await feishu.groups()).items()]
            chat_id = choose_by_name(chat_id, "group", groups)
        refusal = Refusal(_NOT_A_GROUP.format(group=quoted(chat_id)))
        try:
            chat = await feishu.get_chat(chat_id)
        except FeishuError as error:
            raise error if is_temporary(error) or isinstance(error, MissingScope) else refusal from None
        if not chat.is_our_group:
            raise refusal
        return Group(chat_id, chat.topic_mode)

    async def _clean_up(self, tenant: Tenant) -> None:
        self._tell(_CLEANING)
        cleaning = asyncio.create_task(tenant.clean_up())
        try:
            await asyncio.shield(cleaning)
        finally:  # The first Ctrl-C may come only now.
            self._results.removed, self._results.left = await cleaning

    async def _end(self, listener: Listener) -> None:
        try:
            await listener.end()
        except Refusal:
            self._tell(_STILL_LISTENING)

    async def _conclude(self) -> None:
        for finding in self._results.findings():
            self._add(finding)
        await self._write_report()
        self._tell(_WRITTEN.format(calls=self._budget.spent, path=self._options.report))

    async def _write_report(self) -> None:
        settings, path, group = self._exam.settings, self._options.report, self._group
        report = {
            "larkwatch": version("larkwatch"),
            "brand": settings.domain if settings.domain in ("feishu", "lark") else "other",
            "transport": self._transport,
            "group": group and ("topics" if group.has_topics else "ordinary"),
            "calls": {"announced": self._budget.limit, "made": self._budget.spent},
        } | self._results.to_json(settings.lang)
        try:
            await asyncio.to_thread(
                path.write_text, json.dumps(report, ensure_ascii=False, indent=2) + "\n", "utf-8"
            )
        except OSError as error:
            raise Refusal(_UNWRITABLE.format(path=path, cause=error.strerror)) from None


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def _send_samples(test: SelfTest) -> None:
    exam, results = test.exam, test.results
    cards = sample_cards(test.owner, exam.clock.now().astimezone(exam.settings.zone), exam.settings.lang)
    places: list[str | Message] = [test.chat]
    if test.group:
        places.append(await test.tenant.send_card(test.group.id, text_card(_IN_GROUP)))
    for kind, card in cards.items():
        for place in places:
            try:
                sent = await test.tenant.send_card(place, as_sample(card, kind))
            except (*_ENDS_THE_TEST, BudgetSpent):
                raise
            except FeishuError as error:
                results.cards_refused[kind] = error.code
                continue
            results.cards_accepted += 1
            if test.group and isinstance(place, Message):
                test.group.replies.add(sent.message_id)
                test.group.thread_id = sent.thread_id


async def _run_probe(test: SelfTest, probe: Probe) -> None:
    """A refusal that no probe expects disproves the assumption that was being tried."""
    results = test.results
    try:
        await probe.run(test)
    except NotTested as skipped:
        results.note_untested(probe.answers, skipped.why)
    except _ENDS_THE_TEST:
        raise
    except BudgetSpent:
        results.note_untested(probe.answers, Why.BUDGET)
    except FeishuError as error:
        lacks_scope = isinstance(error, MissingScope) or error.code == 230027
        tried = next((name for name in probe.answers if name not in results.seen), "")
        if tried in ASSUMPTIONS and error.code and not lacks_scope and not is_temporary(error):
            results.seen[tried], results.codes[tried] = False, error.code
        results.note_untested(probe.answers, Why.SCOPE if lacks_scope else Why.CALL_FAILED, error.code)
    results.note_untested(probe.answers, Why.NOT_SEEN)
