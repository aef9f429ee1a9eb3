"""A real cluster's VMs, from the CSV file that `--snapshot` names."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.fleet import Fleet
from benchmarks.shapes import Vm

Snapshot = Sequence[Sequence[Vm]]  # by the number of their host

COLUMNS = "host,nodes,cpus,memory_mb"
_NODES = {"0": (0,), "1": (1,), "0|1": (0, 1)}


def read(path: Path) -> Snapshot:
    """Return the VMs of each host, up to the highest number. A host that has no row is idle."""
    try:
        rows = list(_rows(path.read_text("utf-8-sig").splitlines()))
    except (OSError, ValueError, csv.Error) as error:
        raise BenchmarkError(f"--snapshot {path}: {error}") from error
    hosts: list[list[Vm]] = [[] for _ in range(1 + max(host for host, _ in rows))]
    for host, vm in rows:
        hosts[host].append(vm)
    return hosts


def shape(snapshot: Snapshot, fleet: Fleet, hosts: int) -> None:
    """The data has no requests, so each VM moves like for like."""
    for number in range(hosts):
        shapes.vm_host(fleet, number, snapshot[number])


def _rows(lines: Sequence[str]) -> Iterator[tuple[int, Vm]]:
    if not any(lines[1:]) or lines[0] != COLUMNS:
        raise ValueError(f"it needs the heading {COLUMNS}, and a row for each VM")
    used = Counter[tuple[int, int, str]]()
    for line, cells in enumerate(csv.reader(lines[1:]), 2):
        if not cells:
            continue
        try:
            number, nodes, cpus, memory = cells
            host, vm = int(number), Vm(_NODES[nodes], int(cpus), int(memory))
        except (KeyError, ValueError):
            raise ValueError(f"line {line} is not like 7,0|1,4,8192") from None
        if host < 0 or min(vm.amounts.values()) < 1:
            raise ValueError(f"line {line} has a host below 0, or an amount below 1")
        for node in vm.nodes:
            for name, amount in vm.amounts.items():
                used[host, node, name] += amount
                if used[host, node, name] > shapes.VM_NODE[name]:
                    raise ValueError(f"line {line} overfills the {name} of host {host}")
        yield host, vm
