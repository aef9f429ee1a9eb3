"""Adding up amounts times the time for which they were held, in all or for each day.

Times are whole milliseconds, so the sums are exact.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sized
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from placement.model.errors import Invalid
from placement.model.fleet.providers import Amounts
from placement.model.holdings.history import MOST_DAILY_ROWS, MOST_DAYS
from placement.model.holdings.reservations import DAY_MS

Labels = tuple[str | None, ...]  # such as a project and a pool
Cell = tuple[Labels, int, str]  # with the number of a day, and a class


class Days(NamedTuple):
    """The calendar days that cover a period, with the time at which each begins."""

    dates: list[date]
    midnights: list[int]

    @classmethod
    def covering(cls, since: int, until: int, zone: tzinfo) -> "Days":
        """Return the zone's days, with some to spare at each end, or raise Invalid for too many."""
        if until - since > MOST_DAYS * DAY_MS:
            raise Invalid(f"by: usage by day is for a period of at most {MOST_DAYS} days.")
        first = datetime.fromtimestamp(since // 1000, zone).date()
        dates = [first + timedelta(each) for each in range(-1, (until - since) // DAY_MS + 4)]
        return cls(
            dates, [int(datetime.combine(e, time(), zone).timestamp()) * 1000 for e in dates]
        )


class Spans(NamedTuple):
    """Some spans of time. If days matter, all start on one day, and all end on one day."""

    length: int  # of them all together
    number: int = 0
    sum_of_starts: int = 0


class Timesheet:
    """The sums for each cell. Without `days`, all are of day 0."""

    def __init__(self, days: Days | None) -> None:
        self._midnights = days.midnights if days else []
        self._sums = defaultdict[Cell, int](int)
        # By labels, class and day: how much more is held all day than on the day before. With this
        # difference array, a span costs the same however many days it lasts.
        self._steps = defaultdict[tuple[Labels, str, int], int](int)

    def add(self, labels: Labels, amounts: Amounts, spans: Spans) -> None:
        """Add amounts that were held in each of the spans."""
        (length, number, starts), midnights, sums = spans, self._midnights, self._sums
        if not midnights:
            for name, amount in amounts.items():
                sums[labels, 0, name] += amount * length
            return
        if not length:
            return
        first = bisect.bisect(midnights, starts // number) - 1
        last = bisect.bisect(midnights, (starts + length) // number) - 1
        on_first = min(length, number * midnights[first + 1] - starts)
        on_last = 0 if last == first else starts + length - number * midnights[last]
        for name, amount in amounts.items():
            sums[labels, first, name] += amount * on_first
            if on_last:
                sums[labels, last, name] += amount * on_last
            if last > first + 1:
                self._steps[labels, name, first + 1] += amount * number
                self._steps[labels, name, last] -= amount * number
        require_few(sums)

    def totals(self) -> dict[Cell, int]:
        """Return the sum for each cell that has any."""
        sums, midnights, held = self._sums.copy(), self._midnights, 0
        # The steps of the same labels and class are neighbours here, and add up to nothing.
        ordered = sorted(self._steps, key=lambda key: (sortable(key[0]), key[1:]))
        for (labels, name, start), (*_, end) in itertools.pairwise(ordered):
            if held := held + self._steps[labels, name, start]:
                for day in range(start, end):
                    if length := midnights[day + 1] - midnights[day]:  # a zone may skip a day
                        sums[labels, day, name] += held * length
                require_few(sums)
        return sums


def sortable(labels: Labels) -> list[str]:
    return [each or "" for each in labels]


def require_few(cells: Sized) -> None:
    """Raise Invalid if a report by day would have too many rows."""
    if len(cells) > MOST_DAILY_ROWS:
        raise Invalid(
            f"by: usage by day has at most {MOST_DAILY_ROWS} rows. Ask for a shorter period, "
            "fewer groupings, or one project, user or pool."
        )
