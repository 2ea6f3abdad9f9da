"""The workdays of mainland China, with its public holidays and make-up workdays (调休)."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import MAXYEAR, date
from functools import cache
from typing import Self

from core.config.settings import Settings

SATURDAY = 5


@dataclass(frozen=True, init=False)
class Workdays:
    """The published calendar, overridden by the given dates. A date that is given as both is a workday."""

    holidays: frozenset[date]
    makeup_days: frozenset[date]

    def __init__(self, holidays: Iterable[date] = (), makeup_days: Iterable[date] = ()) -> None:
        object.__setattr__(self, "holidays", frozenset(holidays))
        object.__setattr__(self, "makeup_days", frozenset(makeup_days))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(settings.holidays, settings.makeup_workdays)

    def knows(self, year: int) -> bool:
        """Whether that year's arrangement is known. If not, only weekends and statutory holidays are off."""
        # The statutory holidays of any year can be computed, but only an arrangement has make-up days.
        return any(day.year == year for day in (*self.makeup_days, *_published(year).makeup_days))

    def includes(self, day: date) -> bool:
        for calendar in (self, _published(day.year)):
            if day in calendar.makeup_days:
                return True
            if day in calendar.holidays:
                return False
        return day.weekday() < SATURDAY


PUBLISHED_ONLY = Workdays()


@cache
def _published(year: int) -> Workdays:
    # Imported late, as many installs have no workday rule.
    import holidays

    # The next year's arrangement may make up for New Year's Day in December.
    china = holidays.country_holidays("CN", years=(year, min(year + 1, MAXYEAR)))
    return Workdays(china, china.weekend_workdays)
