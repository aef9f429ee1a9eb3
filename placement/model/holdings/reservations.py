"""Reservations: amounts on chosen providers that are set aside for a window of time.

A reservation has one or more *copies*, each with a placement that one consumer can claim. A
*booking* is what one copy takes of one inventory. Times are in milliseconds since 1970.
"""

from dataclasses import dataclass
from typing import NamedTuple

from placement.model import clock
from placement.model.errors import Invalid, LimitExceeded
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.settings import Limits

TIME_BITS = 42  # which hold any time until the year 2109
DAY_MS = 86_400_000
# A client's idea of now is a little old when it arrives.
_PAST_ALLOWED_MS = 5000

CopyKey = tuple[str, int]  # a reservation's uuid and a copy's number


class Window(NamedTuple):
    """The time from `start` up to, but not including, `end`."""

    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    def overlaps(self, other: "Window") -> bool:
        return self.start < other.end and other.start < self.end

    def moved_to(self, start: int) -> "Window":
        return Window(start, start + self.length)

    def __str__(self) -> str:
        return f"from {clock.short_iso(self.start)} until {clock.short_iso(self.end)}"

    def checked(self, now: int, limits: Limits, end_key: str = "end") -> "Window":
        """Return the window, or raise Invalid if it is empty, over or too long."""
        end = clock.short_iso(self.end) if self.end <= max(now, self.start) else None
        if self.end <= self.start:
            raise Invalid(
                f"{end_key}: {end} is not after the start, {clock.short_iso(self.start)}."
            )
        if self.end <= now:
            raise Invalid(f"{end_key}: the end, {end}, is in the past. {_it_is(now)}")
        if self.length > limits.max_days_booked * DAY_MS or self.end >= ALWAYS.end:
            what = f"{end_key}: the window lasts too many days"
            raise LimitExceeded(what, "max_days_booked", limits.max_days_booked)
        return self


ALWAYS = Window(0, 2**TIME_BITS - 1)
NEVER = Window(0, 1)  # nothing is booked in it


def latest_start(now: int, limits: Limits) -> int:
    return min(now + limits.max_days_ahead * DAY_MS, ALWAYS.end // 5 * 4)


def _it_is(now: int) -> str:
    return f"By the service's clock it is {clock.short_iso(now - now % 1000)}."


@dataclass(frozen=True, slots=True)
class ReservationRequest:
    """A request to book. It has an `end` or a `duration`."""

    wanted: ScheduleRequest  # with a consumer, which has no uuid, for each copy
    uuid: str | None = None
    start: int | None = None  # None is now
    end: int | None = None
    duration: int | None = None
    earliest: bool = False

    @classmethod
    def firm(cls, wanted: ScheduleRequest, now: int) -> "ReservationRequest":
        """Return the booking that a claim with `duration` makes."""
        return cls(wanted, start=now, duration=1000 * (wanted.duration or 0))

    def window(self, now: int, limits: Limits) -> Window:
        """Return the window that it asks for, or raise Invalid."""
        start = now - now % 1000 if self.start is None else self.start
        if start < now - _PAST_ALLOWED_MS:
            raise Invalid(f"start: {clock.short_iso(start)} is in the past. {_it_is(now)}")
        if start > latest_start(now, limits):
            what = "start: it is too many days ahead"
            raise LimitExceeded(what, "max_days_ahead", limits.max_days_ahead)
        if self.end is not None:
            return Window(start, self.end).checked(now, limits)
        return Window(start, start + (self.duration or 0)).checked(now, limits, "duration")


class Copy(NamedTuple):
    placement: Placement  # with its consumer, while it is claimed
    at_risk: str | None = None  # why it could not be claimed as things stand


@dataclass(frozen=True, slots=True)
class Reservation:
    uuid: str | None  # None only for a dry run
    project_id: str
    user_id: str
    window: Window
    copies: list[Copy]
    now: int  # when it was read, by the database's clock
    lost_copies: int = 0  # whose providers were deleted by force
    is_cancelled: bool = False

    @property
    def state(self) -> str:
        if self.is_cancelled or self.now >= self.window.end:
            return "cancelled" if self.is_cancelled else "ended"
        return "pending" if self.now < self.window.start else "active"

    @property
    def at_risk(self) -> str | None:
        """Why not all that was booked could be claimed, or None."""
        causes = [*dict.fromkeys(each.at_risk for each in self.copies if each.at_risk)]
        if lost := self.lost_copies:
            causes.append(lost_of(lost, lost + len(self.copies)))
        return " ".join(causes[:3]) + " And more." * (len(causes) > 3) or None


def lost_of(lost: int, booked: int) -> str:
    return f"{lost} of {booked} copies went with providers that were deleted."


class ReservationQuery(NamedTuple):
    """The filters of a list of reservations. None does not filter."""

    since: int | None = None
    until: int | None = None
    project_id: str | None = None
    user_id: str | None = None
    host: str | None = None  # the name or uuid of any provider in a tree that they draw on
    provider: str | None = None  # of one that they draw on itself
    pool: str | None = None
    domain: str | None = None
    is_at_risk: bool | None = None
