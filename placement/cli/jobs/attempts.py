"""Claiming and running a command, and under --requeue doing both again after each preemption."""

import math
import signal
from collections.abc import Callable
from dataclasses import dataclass

from placement.cli.jobs import supervisor
from placement.cli.jobs.lease import Lease
from placement.client import Client, shapes

PREEMPTED = 124  # as timeout(1) exits when it has stopped its command


@dataclass(frozen=True, slots=True)
class Terms:
    """What to claim for a command, and how patiently."""

    request: shapes.ScheduleRequest
    owner: tuple[str, str]  # a project and a user
    name: str | None
    ttl: int
    wait: float | None  # in seconds, each time that it needs room
    requeue: bool


def run(
    launch: supervisor.Launch, terms: Terms, client: Client, warn: Callable[[object], None]
) -> int:
    """Return the exit status of the command's last start, or PREEMPTED if notice ended that."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    wait, is_resumed = terms.wait, False
    while True:
        lease = Lease(client, terms.ttl, warn, terms.name)
        try:
            with lease.held(terms.request, terms.owner, wait, is_resumed=is_resumed) as placement:
                job = supervisor.job_for(launch, lease, placement, client, warn)
                return supervisor.supervise(job, lease, client, warn)
        except supervisor.Stopped as stopped:
            # A preemptible claim gets notice for no other cause.
            if not (lease.has_notice and terms.request.get("preemptible")):
                raise
            if not (terms.requeue and stopped.is_still_wanted):
                warn("The command was preempted.")
                return PREEMPTED
        warn("The command was preempted, and starts anew once there is room.")
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)  # `supervise` has left signals blocked
        wait, is_resumed = math.inf if terms.wait is None else terms.wait, True
