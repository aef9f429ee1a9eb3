"""The history of claims: who held what, where, and for how long. Times are in milliseconds."""

import enum
from typing import NamedTuple

from placement.model.fleet.providers import Amounts


class EndedBy(enum.StrEnum):
    RELEASE = "release"
    CHANGE = "change"
    EXPIRY = "expiry"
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


class HistoryQuery(NamedTuple):
    """The filters of the history. None does not filter."""

    since: int | None = None
    until: int | None = None
    project_id: str | None = None
    user_id: str | None = None
    host: str | None = None


class UnitHours(NamedTuple):
    """The use of one class by one project: each amount times the hours for which it was held."""

    project_id: str
    resource_class: str
    unit_hours: float
