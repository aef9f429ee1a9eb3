"""The times at which a command must be stopped, in memory that forked processes share."""

import ctypes
import math
import mmap
import time
from typing import NamedTuple

# Fractions of the ttl. The rest is a margin for clock drift and for processes that are slow to die.
_TERMINATE_AT, _KILL_AT = 0.8, 0.9
_GRACE_SECONDS = (
    10  # from SIGTERM to the end of a reservation, unless a tenth of its window is less
)


class WindowEnd(NamedTuple):
    at: float  # on the clock of `now`
    length: float  # of the window, in seconds


def now() -> float:
    """Return monotonic seconds that, like the service's, go on while this host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Deadlines(ctypes.Structure):
    """When the command gets SIGTERM and when SIGKILL, on the clock of `now`."""

    _fields_ = (
        ("terminate_at", ctypes.c_double),
        ("kill_at", ctypes.c_double),
        ("enforced", ctypes.c_bool),
    )
    terminate_at: float
    kill_at: float
    enforced: bool  # the command was stopped, or never started, because of a deadline

    @classmethod
    def shared(cls) -> "Deadlines":
        """Return deadlines in an anonymous shared mapping, so a forked child sees each change."""
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    def extend(self, requested_at: float, ttl: int, end: WindowEnd | None = None) -> bool:
        """Set the deadlines for a lease of `ttl` seconds, and return whether its window sets them.

        They count from the request, since the service cannot have started the lease any earlier.
        """
        kill_at, terminate_at = (requested_at + ttl * each for each in (_KILL_AT, _TERMINATE_AT))
        at, grace = (end.at, min(end.length / 10, _GRACE_SECONDS)) if end else (math.inf, 0)
        self.kill_at = min(kill_at, at - grace / 10)
        self.terminate_at = min(terminate_at, at - grace)
        return self.terminate_at < terminate_at

    def give_notice(self) -> None:
        """Have the command get SIGTERM at once, and SIGKILL no later than it would have."""
        self.terminate_at = 0

    def revoke(self) -> None:
        """Move both deadlines into the past, so that the command is stopped at once."""
        self.kill_at = self.terminate_at = 0
