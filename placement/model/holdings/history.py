"""The history of claims: who held what, where, and for how long. Times are in milliseconds."""

import enum
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import NamedTuple

from placement.model.errors import Invalid
from placement.model.fleet.providers import Amounts

MOST_DAYS, MOST_DAILY_ROWS = 1000, 250_000  # of usage by day


class EndedBy(enum.StrEnum):
    RELEASE = "release"
    CHANGE = "change"
    EXPIRY = "expiry"
    PREEMPTION = "preemption"
    RETIRE = "retire"


class PastClaim(NamedTuple):
    """A time during which one consumer held the same allocations on one host."""

    id: int
    consumer: str
    project_id: str
    user_id: str
    consumer_type: str | None
    host: str  # its name at the end
    resources: Amounts
    started_at: int
    ended_at: int
    ended_by: str
    claimed_by: str | None  # None if it was imported, or claimed under an earlier release
    caller: str | None  # who ended it, or None for an expiry
    preemptible: bool | None  # true or None


class HistoryQuery(NamedTuple):
    """The filters of the history. None does not filter."""

    since: int | None = None
    until: int | None = None
    project_id: str | None = None
    user_id: str | None = None
    host: str | None = None
    domain: str | None = None


class Grouping(enum.StrEnum):
    """What usage can be summed by, in the order by which its rows are sorted."""

    PROJECT = "project"
    USER = "user"
    POOL = "pool"
    DAY = "day"

    @property
    def key(self) -> str:
        """Its name in a row."""
        return f"{self}_id" if self in (Grouping.PROJECT, Grouping.USER) else str(self)

    @classmethod
    def named(cls, names: Iterable[str], what: str) -> list["Grouping"]:
        """Return the groupings, in their order. With no names, usage is summed by project."""
        if unknown := sorted((given := {*names} or {cls.PROJECT}) - {*cls}):
            raise Invalid(f"{what}: {unknown[0]!r} is not one of {', '.join(cls)}.")
        return [each for each in cls if each in given]


class UsageQuery(NamedTuple):
    filters: HistoryQuery
    by: Sequence[Grouping]  # in their order
    pool: str | None
    zone: tzinfo  # of the days


class UnitHours(NamedTuple):
    """One group's use of one class: each amount times the hours for which it was held."""

    group: dict[str, str | None]  # by the key of each grouping
    resource_class: str
    unit_hours: float
    booked_hours: float  # likewise, for which it was booked and not claimed
    preemptible_hours: float  # the part of `unit_hours` that preemptible claims held
