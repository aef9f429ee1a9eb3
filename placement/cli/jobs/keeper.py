"""The keeper: a watchdog process that is the command's parent and enforces the deadlines.

It never waits on the network, and goes on when `placement run` hangs, is suspended or is killed.
"""

import os
import signal
import subprocess
from collections.abc import Callable, Set
from dataclasses import dataclass

from placement.cli.jobs import processes
from placement.cli.jobs.deadlines import Deadlines, now

FAILED, CANNOT_START, NOT_FOUND = 125, 126, 127
FORWARDED = frozenset(
    signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")
)
WAKE_UP = signal.SIGCHLD
AWAITED = FORWARDED | {WAKE_UP}

_LEFTOVER_GRACE_SECONDS = 2
_MAX_WAIT_SECONDS = 1  # the wait's own clock stops while the host is suspended


@dataclass(frozen=True, slots=True)
class Job:
    command: list[str]
    environment: dict[str, str]
    cpus: Set[int]  # its own, or else those that no one holds at its start


@dataclass(frozen=True, slots=True)
class Keeper:
    job: Job
    deadlines: Deadlines
    owner: int  # the pid of `placement run`
    signal_mask: Set[int]  # the one that the command starts with
    warn: Callable[[object], None]

    def run(self) -> int:
        """Run the command and return its exit status, once it and all its descendants are gone."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        processes.rename(b"lease-keeper")  # so that `killall placement` leaves it to clean up
        processes.adopt_orphans()
        processes.signal_when_parent_dies(WAKE_UP)
        if not self._may_run_until(self.deadlines.terminate_at):
            self.deadlines.enforced = True
            return FAILED
        try:
            command = subprocess.Popen(
                self.job.command,
                env=self.job.environment,
                close_fds=False,
                preexec_fn=self._prepare_command,
            )
        except OSError as error:
            self.warn(f"Cannot run {self.job.command[0]}: {error.strerror}.")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_START
        try:
            # Leave the command's process group, so that the terminal's signals miss the keeper.
            os.setpgid(0, 0)
            status = self._await(command.pid)
            self._terminate_descendants(
                self.deadlines.kill_at if status is None else now() + _LEFTOVER_GRACE_SECONDS
            )
        finally:
            processes.kill_descendants()
        return FAILED if status is None else status

    def _prepare_command(self) -> None:
        """Pin the command and tie its life to the keeper's. It runs between fork and exec."""
        processes.signal_when_parent_dies(signal.SIGKILL)
        os.sched_setaffinity(0, self.job.cpus)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.signal_mask)

    def _await(self, pid: int) -> int | None:
        """Forward signals until the command ends, and return its status.

        It returns None if the deadline passes or `placement run` dies first.
        """
        while (status := processes.reap().get(pid)) is None:
            if not self._may_run_until(self.deadlines.terminate_at):
                self.deadlines.enforced = True
                break
            received = _wait(self.deadlines.terminate_at)
            if received and received.si_pid == self.owner and received.si_signo in FORWARDED:
                os.kill(pid, received.si_signo)
        return status

    def _terminate_descendants(self, by: float) -> None:
        """Send SIGTERM to all descendants, and wait for them until `by` or the kill deadline."""
        left = processes.descendants()
        processes.signal_all(left, signal.SIGTERM)
        while left and self._may_run_until(end := min(by, self.deadlines.kill_at)):
            _wait(end)
            processes.reap()
            left = processes.descendants()

    def _may_run_until(self, deadline: float) -> bool:
        """Return True if the deadline is still ahead and `placement run` is still alive."""
        return now() < deadline and os.getppid() == self.owner


def _wait(deadline: float) -> signal.struct_siginfo | None:
    """Return the next awaited signal, or None at the deadline or after a second without one."""
    return signal.sigtimedwait(AWAITED, min(max(deadline - now(), 0), _MAX_WAIT_SECONDS))
