"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.spending import RaiseAllowance
from core.operation import Operation
from handlers.base.clicks import owner_or_admin_only
from handlers.base.feature import Feature
from handlers.spending import holds, meter, report

SPENDING = Feature(
    clicks={RaiseAllowance: owner_or_admin_only(holds.on_raise)},
    operations=[Operation.of(report.usage, read_only=True)],
    workers=[holds.renew_each_day],
    on_update=meter.on_update,
)
