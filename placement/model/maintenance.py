"""Maintenance: a window of time in which some hosts are withheld, whatever `enabled` says.

Times are in milliseconds since 1970.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placement.model import clock
from placement.model.errors import Invalid
from placement.model.fleet.states import MaintenanceStatus, Stage
from placement.model.holdings.reservations import ALWAYS, Window

NO_END = ALWAYS.end  # that of a window which lasts until it is deleted
KIND = "maintenance window"  # what an error calls a name that no window has
DAYS_KEPT = 30  # after its end
MOST_SHOWN = 1000  # of a window's unknown hosts, consumers and reservations


class Maintenance(NamedTuple):
    name: str
    window: Window
    reason: str | None = None

    def __str__(self) -> str:
        """Return words that can follow "host1 is"."""
        start, end = self.window
        when = f"from {clock.short_iso(start)} on" if end == NO_END else str(self.window)
        return f"in maintenance {self.name} {when}" + (f" ({self.reason})" if self.reason else "")


class MaintenanceAt(NamedTuple):
    """A window, and the time at which it was read, by the database's clock."""

    maintenance: Maintenance
    now: int

    @property
    def status(self) -> MaintenanceStatus:
        name, (start, end), reason = self.maintenance
        begun = Stage.ACTIVE if self.now < end else Stage.ENDED
        stage = Stage.PENDING if self.now < start else begun
        return MaintenanceStatus(name, start, None if end == NO_END else end, reason, stage)


def foremost(unended: Iterable[MaintenanceAt]) -> MaintenanceStatus:
    """Return the open window that ends last, or else the one that opens next."""

    def order(each: MaintenanceAt) -> tuple[int, int, str]:
        name, (start, end), _ = each.maintenance
        return max(start, each.now), -end, name

    return min(unended, key=order).status


@dataclass(frozen=True, slots=True)
class MaintenanceRequest:
    name: str
    hosts: str = ""  # a host list
    domain: str | None = None  # in place of that
    start: int | None = None  # None is now
    end: int | None = None  # None is never
    reason: str | None = None
    replace: bool = True  # whether it may take the place of another window of its name

    def at(self, now: int) -> Maintenance:
        """Return the window that it asks for, or raise Invalid."""
        for key, time in (("start", self.start), ("end", self.end)):
            if time is not None and not 0 <= time < NO_END:
                span = f"from {clock.short_iso(0)} until {clock.short_iso(NO_END)}"
                raise Invalid(f"{key}: {clock.short_iso(time)} is not in the time {span}.")
        start = now - now % 1000 if self.start is None else self.start
        end = NO_END if self.end is None else self.end
        if self.start is not None and end <= start:
            raise Invalid(
                f"end: {clock.short_iso(end)} is not after the start, {clock.short_iso(start)}."
            )
        if end <= now:
            raise Invalid(
                f"end: {clock.short_iso(end)} is in the past. To end a window now, delete it."
            )
        return Maintenance(self.name, Window(start, end), self.reason)


class MaintenanceReport(NamedTuple):
    seen: MaintenanceAt
    hosts: str  # the host list, as it was written, or that of its domain
    domain: str | None
    host_count: int  # named in the list
    unknown_hosts: Sequence[str]  # of those, the names that no root has


class AffectedConsumer(NamedTuple):
    uuid: str
    name: str | None
    project_id: str
    user_id: str
    host: str  # the first by name, if it is on several of the window's
    firm_end: int | None  # that of its reservation. A mere lease has none, as it can be renewed.
    ends_first: bool  # its firm end is not after the window's start


class AffectedReservation(NamedTuple):
    uuid: str
    project_id: str
    user_id: str
    window: Window
    copies: int  # how many of them are on the window's hosts


class Affected(NamedTuple):
    """Who is on a window's hosts. The lists are cut at MOST_SHOWN, and the counts are not."""

    consumers: Sequence[AffectedConsumer] = ()
    consumer_count: int = 0
    ending_first_count: int = 0
    reservations: Sequence[AffectedReservation] = ()
    reservation_count: int = 0
