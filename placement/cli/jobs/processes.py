"""Tracking and ending every process that a command starts."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Collection

import psutil

# From linux/prctl.h.
_SET_PDEATHSIG, _SET_DUMPABLE, _SET_NAME, _SET_CHILD_SUBREAPER = 1, 4, 15, 36
_FIRST_PAUSE, _MAX_PAUSE = 0.002, 0.2
_LIBC = ctypes.CDLL(None, use_errno=True)


def _prctl(option: int, value: ctypes.c_ulong | bytes) -> None:
    if _LIBC.prctl(option, value, *[ctypes.c_ulong(0)] * 3):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def adopt_orphans(is_on: bool = True) -> None:
    """Make this process a child subreaper, so that a descendant stays one even as a daemon."""
    _prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(is_on))


def signal_when_parent_dies(number: int) -> None:
    _prctl(_SET_PDEATHSIG, ctypes.c_ulong(number))


def hide_from_own_user() -> None:
    """Let only root read this process's environment and memory. A fork keeps that, an exec not."""
    _prctl(_SET_DUMPABLE, ctypes.c_ulong(0))


def rename(name: bytes) -> None:
    """Set the name of this process, as `ps` and `killall` see it."""
    _prctl(_SET_NAME, name)


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def signal_all(processes: Collection[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.send_signal(number)


def reap() -> dict[int, int]:
    """Reap the children that have ended, and return their shell-style exit statuses by pid."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(found[1])
            ended[found[0]] = code if code >= 0 else 128 - code
    return ended


def kill_descendants(spared: Collection[psutil.Process] = ()) -> None:
    """Send SIGKILL to all descendants but the `spared`, and return once none is left.

    It repeats, to catch the child of a process that forks just as it is killed.
    """
    pause = _FIRST_PAUSE
    while left := descendants().difference(spared):
        signal_all(left, signal.SIGKILL)
        time.sleep(pause)
        pause = min(pause * 2, _MAX_PAUSE)
        reap()
