"""Starting one job under its lease, forwarding signals to it, and waiting for its end."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from placement.cli import claim_variables
from placement.cli.jobs import devices, keeper, memory, processes, shared_cpus
from placement.cli.jobs.keeper import Job, Keeper
from placement.cli.jobs.lease import Lease
from placement.client import Client, shapes
from placement.model.errors import PlacementError
from placement.model.fleet.cpus import PCPU, format_cpu_list
from placement.model.fleet.hardware import is_device_class

_SENT_BY_KERNEL = 0x80  # SI_KERNEL
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)
_STOP_SIGNALS = (*_KEYBOARD_SIGNALS, signal.SIGHUP, signal.SIGTERM)


class Stopped(PlacementError):
    """The command was stopped, or never started, because of its lease."""

    def __init__(self, reason: str, *, is_still_wanted: bool) -> None:
        super().__init__(f"The command was stopped. {reason}")
        self.is_still_wanted = is_still_wanted  # unless the user too has told it to stop


@dataclass(frozen=True, slots=True)
class Launch:
    """A command as the user wants it started, before anything is claimed."""

    command: list[str]
    environment: Mapping[str, str]
    gpu_ids: devices.GpuIds
    confine: bool


def job_for(
    launch: Launch,
    lease: Lease,
    placement: shapes.Placement,
    client: Client,
    warn: Callable[[object], None],
) -> Job:
    """Return the job to run: the command, its CPUs, and variables that describe the claim.

    Under `confine`, this process binds its own memory, which the command then inherits.
    """
    host = placement["host"]["name"]
    claimed = sum(each["resources"].get(PCPU, 0) for each in placement["allocations"].values())
    if len(lease.cpus) < claimed:
        raise PlacementError(
            f"Host {host} reports no CPU ids for its {PCPU}, so the command cannot be pinned. "
            "Put it in a pool with cpu_manager_policy static, and run `placement agent` on it."
        )
    if lease.cpus:
        _require_usable(lease.cpus)
    allocations = placement["allocations"]
    classes = {name for each in allocations.values() for name in each["resources"]}
    needs_tree = launch.confine or not lease.cpus or any(map(is_device_class, classes))
    tree = devices.read_tree(client, lease.host) if needs_tree else []
    environment = {**launch.environment, **claim_variables.of(lease.consumer, placement)}
    if launch.gpu_ids is not devices.GpuIds.INHERIT:
        environment = devices.with_visible_gpus(
            environment, tree, allocations, launch.gpu_ids, launch.confine, warn
        )
    if launch.confine and (node_ids := memory.claimed_nodes(tree, allocations)):
        memory.bind(node_ids)
    return Job(launch.command, environment, lease.cpus or shared_cpus.not_held(tree))


def _require_usable(cpus: Set[int]) -> None:
    """Raise PlacementError unless this process can run on all of `cpus`.

    It sets the affinity and reads it back, since the kernel silently drops the CPUs that are
    offline or outside the cpuset.
    """
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cpus)
    except OSError:
        missing = cpus
    else:
        missing = cpus - os.sched_getaffinity(0)
        os.sched_setaffinity(0, before)
    if missing:
        raise PlacementError(
            f"The claim has CPUs that this process cannot use: {format_cpu_list(missing)}. "
            "They are offline, outside its cpuset, or those of another host."
        )


def supervise(job: Job, lease: Lease, client: Client, warn: Callable[[object], None]) -> int:
    """Run the job under a keeper while renewing the lease, and return the command's exit status.

    Signals stay blocked afterwards, so that none interrupts the release of the lease.
    """
    earlier_descendants = processes.descendants()  # such as a shell's `> >(tee log)`
    processes.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, statuses would be lost
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, keeper.AWAITED)
    pid = _fork(Keeper(job, lease.deadlines, os.getpid(), mask, warn))

    def wake_keeper() -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, keeper.WAKE_UP)

    threading.Thread(target=lease.keep_renewing, args=[wake_keeper], daemon=True).start()
    if not lease.cpus:
        following = client, lease.host, pid, job.cpus, lease.interval, lease.ended, warn
        threading.Thread(target=shared_cpus.follow, args=following, daemon=True).start()
    status, relayed = _relay_signals(pid)
    if status < 0:
        processes.kill_descendants(spared=earlier_descendants)
        raise PlacementError(f"The command was stopped, since signal {-status} killed its keeper.")
    if lease.deadlines.enforced:
        # An ignored signal is no order to stop: think of SIGHUP under nohup.
        heeded = (each for each in _STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN)
        raise Stopped(lease.loss_reason, is_still_wanted=relayed.isdisjoint(heeded))
    return status


def _fork(child: Keeper) -> int:
    """Run the keeper in a child process, and return its pid."""
    if pid := os.fork():
        return pid
    status = keeper.FAILED
    try:
        status = child.run()
    except Exception as error:
        child.warn(f"Cannot look after the command: {error}")
    finally:
        os._exit(status)


def _relay_signals(pid: int) -> tuple[int, set[int]]:
    """Forward signals to the keeper until it ends, and return its status and all that came.

    The status is -N if signal N ended it.
    """
    seen = set()
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        received = signal.sigwaitinfo(keeper.AWAITED)
        seen.add(received.si_signo)
        # The terminal has sent these to the command too, and many programs take a second Ctrl-C
        # as an order to quit at once.
        typed = received.si_signo in _KEYBOARD_SIGNALS and received.si_code == _SENT_BY_KERNEL
        if received.si_signo in keeper.FORWARDED and not typed:
            os.kill(pid, received.si_signo)
    return os.waitstatus_to_exitcode(ended[1]), seen
