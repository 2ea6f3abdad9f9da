"""Pages through schedules. Spent (finished) reminders come last, since they are kept and would hide the others."""

from collections.abc import Sequence

from tortoise.expressions import Q
from tortoise.queryset import QuerySet

from handlers.automation.schedules.settings import REMINDER
from handlers.base.paging import ABOVE_EVERY_ID, page_of
from storage.models import Schedule

IS_SPENT = Q(type=REMINDER, enabled=True, next_run_at__isnull=True)
AMONG_THE_SPENT = 10**16
"""Added to the id in a cursor whose page ended on a spent reminder."""


async def page_of_schedules(
    schedules: QuerySet[Schedule], cursor: str | None, size: int
) -> tuple[Sequence[Schedule], str | None]:
    """Returns a page, and the next page's cursor if any. Spent reminders come last; each group is newest first."""
    is_among_spent, last_id = divmod(int(cursor or 0), AMONG_THE_SPENT)
    newest_first, before = schedules.order_by("-id"), last_id if cursor else ABOVE_EVERY_ID
    found = [] if is_among_spent else await newest_first.filter(~IS_SPENT, id__lt=before).limit(size + 1)
    cursors = {schedule.id: schedule.id for schedule in found}
    if room := size + 1 - len(found):
        spent = await newest_first.filter(
            IS_SPENT, id__lt=before if is_among_spent else ABOVE_EVERY_ID
        ).limit(room)
        found += [schedule for schedule in spent if schedule.id not in cursors]
        cursors = {schedule.id: schedule.id + AMONG_THE_SPENT for schedule in spent} | cursors
    return page_of(found, lambda schedule: cursors[schedule.id], size)
