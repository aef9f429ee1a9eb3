"""This process's reckoning of the database's clock, by which its statements see through a jump.

db/clock_watch.py keeps it. In a process without a watch, the database's clock is simply believed.
"""

import time
from dataclasses import dataclass

# The two clocks count as agreeing within this, which covers a statement's way to the database.
TOLERANCE_MS = 2000
_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def monotonic_ms() -> int:
    """Return a clock that nothing sets, and that on Linux also counts a suspension."""
    return int(time.clock_gettime(_MONOTONIC) * 1000)


def wall_ms() -> int:
    return int(time.time() * 1000)


@dataclass(slots=True)
class OwnClock:
    offset: int | None = None  # from the monotonic clock, which nothing sets
    is_confirmed: bool = False  # whether the database's clock has ever agreed
    lag: int = 0  # by how much the database's is behind until then. Other workers may believe it.


OWN = OwnClock()


def assumed_ms() -> int | None:
    """Return the time by this process's reckoning, which at first is its wall clock's."""
    return None if OWN.offset is None else monotonic_ms() + OWN.offset


def earliest_ms() -> int | None:
    """Return the same, less the lag, so that the lag's end is a jump like any other."""
    return None if (assumed := assumed_ms()) is None else assumed - OWN.lag


def confirmed_ms() -> int | None:
    """Return the assumed time, unless it may differ from the database's only by a constant skew."""
    return assumed_ms() if OWN.is_confirmed else None
