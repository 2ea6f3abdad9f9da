"""Reports the month's calls to Feishu: to the database, to status pages, and to the owner when few are left."""

import logging
from contextlib import suppress
from typing import Literal, Self

from core.language import LocalizedText, joined
from core.operation import Result
from handlers.base.notices import notify_owner
from handlers.base.quota import MonthlyBudget
from handlers.base.services import Services
from storage.db.errors import StorageUnavailable
from storage.db.transaction import Transaction, bind
from storage.repositories import facts

log = logging.getLogger(__name__)

SPENT = (
    "Feishu says that the tenant's monthly quota of API calls is spent:"
    " replies are kept, and go out once it is raised or the month ends."
)
_OF_A_BUDGET = LocalizedText(
    en="Feishu calls this month: {used:,} of {budget:,}, heading for {forecast:,}",
    zh="本月飞书 API 调用：{used:,} / {budget:,} 次，预计全月 {forecast:,} 次",
)
_UNLIMITED = LocalizedText(
    en="Feishu calls this month: {used:,}, heading for {forecast:,}",
    zh="本月飞书 API 调用：{used:,} 次，预计全月 {forecast:,} 次",
)


class Quota(Result):
    used: int
    forecast: int
    budget: int | None = None
    by_kind: dict[str, int]
    """`free` and `refused` calls are not part of `used`."""
    streaming: Literal["normal", "slowed", "off"]
    spent: bool
    """Feishu refuses calls for want of quota."""

    @classmethod
    def of(cls, month: MonthlyBudget) -> Self:
        slowdown = month.streaming_slowdown
        return cls(
            used=month.used,
            forecast=month.forecast,
            budget=month.budget or None,
            by_kind=dict(sorted(month.calls.items())),
            streaming="off" if slowdown is None else "slowed" if slowdown > 1 else "normal",
            spent=month.is_spent,
        )


def describe_quota(month: MonthlyBudget | Quota) -> LocalizedText:
    phrase = _OF_A_BUDGET if month.budget else _UNLIMITED
    return phrase.format(used=month.used, budget=month.budget, forecast=month.forecast)


STORED_AFTER_SECONDS = 15
WARNED_MONTH_KEY = "budget low in"
RUNNING_LOW = LocalizedText(
    en="The month's budget of Feishu calls is running low", zh="本月的飞书 API 调用预算即将用完"
)
ADVICE = LocalizedText(
    en="Answers still go out, but polling and streaming have stopped until next month, and after downtime only"
    " your own chat is read for missed messages. If your plan has no quota, set monthly_budget = 0.",
    zh="回答仍会照常发送，但轮询和流式输出已暂停到下个月，离线后也只补读你的私聊。"
    "如果你的飞书版本不限调用量，请设置 monthly_budget = 0。",
)


async def store_call_counts(services: Services) -> None:
    usage, database = services.usage, services.database
    try:
        while True:
            await usage.has_unstored.wait()
            await services.clock.sleep(STORED_AFTER_SECONDS)
            with suppress(StorageUnavailable):  # The counts stay in memory for the next try.
                await database.write(bind(_store, services))
    finally:
        if usage.has_unstored.is_set():
            try:
                await database.write(usage.store)
            except StorageUnavailable as error:
                log.warning("The last calls to Feishu go uncounted: %s", error)


async def _store(tx: Transaction, services: Services) -> None:
    await services.usage.store(tx)
    month, name = services.usage.month(), f"{services.settings.local(services.clock.now()):%Y-%m}"
    if month.is_low and await facts.get(WARNED_MONTH_KEY, str) != name:
        await facts.set(tx, WARNED_MONTH_KEY, name)
        await notify_owner(tx, services, "budget low", RUNNING_LOW, joined([describe_quota(month), ADVICE]))
