"""Keeping a command without CPUs of its own off those that other consumers hold.

As with the kubelet's shared pool, its CPUs are corrected as claims come and go.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Set

import psutil

from placement.cli.jobs import devices
from placement.client import Client
from placement.model.errors import PlacementError
from placement.model.fleet.cpus import format_cpu_list, parse_cpu_list


def not_held(tree: devices.Tree) -> set[int]:
    """Return the CPUs of this process that no consumer holds, or raise PlacementError for none."""
    own = os.sched_getaffinity(0)
    lists = (
        text
        for each in tree
        if (cpus := each["cpus"])
        for text in (*cpus["assigned"].values(), cpus.get("assigned_to_others", ""))
    )
    if free := own.difference(*map(parse_cpu_list, lists)):
        return free
    raise PlacementError(
        f"Other consumers hold all the CPUs that the command may use: {format_cpu_list(own)}."
    )


def follow(
    client: Client,
    host: str,
    keeper: int,
    cpus: Set[int],
    interval: float,
    ended: threading.Event,
    warn: Callable[[object], None],
) -> None:
    """Keep the keeper's descendants, which start on `cpus`, on those not held, until `ended`."""
    has_warned = False
    while not ended.wait(interval):
        try:
            free = not_held(devices.read_tree(client, host))
        except PlacementError as error:
            if not has_warned:
                warn(f"The command stays on CPUs {format_cpu_list(cpus)}. {error}")
            has_warned = True
            continue
        if not free == cpus == os.sched_getaffinity(0):
            for thread in _threads(keeper):
                _move(thread, cpus, free)
        cpus, has_warned = free, False


def _threads(keeper: int) -> Iterator[int]:
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in psutil.Process(keeper).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                yield from (each.id for each in process.threads())


def _move(thread: int, old: Set[int], new: Set[int]) -> None:
    """Put a thread on the new CPUs. One that has chosen its own keeps those that are among them."""
    with contextlib.suppress(OSError):  # it has ended, or is another user's
        own = os.sched_getaffinity(thread)
        os.sched_setaffinity(thread, new if own == old else own & new or new)
