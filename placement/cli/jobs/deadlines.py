"""How long a command may run, in memory that forked processes share."""

import ctypes
import mmap
import time

# Shares of the lease. The rest is the margin for clocks that differ and processes slow to die.
_TERMINATE_AT, _KILL_AT = 0.8, 0.9


def now() -> float:
    """A monotonic clock that, like the service's, goes on while this host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Deadlines(ctypes.Structure):
    _fields_ = (
        ("terminate_at", ctypes.c_double),
        ("kill_at", ctypes.c_double),
        ("enforced", ctypes.c_bool),
    )
    terminate_at: float
    kill_at: float
    enforced: bool  # the command was stopped, or never started, because of them

    @classmethod
    def shared(cls) -> "Deadlines":
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    def extend(self, requested_at: float, ttl: int) -> None:
        """The service started the lease no earlier than it was asked to."""
        self.kill_at = requested_at + ttl * _KILL_AT
        self.terminate_at = requested_at + ttl * _TERMINATE_AT

    def revoke(self) -> None:
        self.kill_at = self.terminate_at = 0
