import statistics
from collections.abc import Iterable, Sequence
from functools import partial

from benchmarks import chart, shapes
from benchmarks.fleet import Fleet
from benchmarks.lab import Lab, needed
from benchmarks.report import Row
from benchmarks.shapes import Vm
from benchmarks.snapshots import Snapshot
from benchmarks.suites.plans import PLACE, PLACE_CPUS, defragmenting

_MOVES = (10, 25, 50, 100)


def run(lab: Lab) -> list[Row]:
    """Plans that defragment ByteDance's cluster, on one worker. It needs --snapshot.

    A place is 16 PCPU and 1 GiB on one NUMA node. The data has no requests, so each VM moves like
    for like. The first round is left out of the median.
    """
    snapshot, rows = needed(lab.snapshot, "--snapshot"), list[Row]()
    fleet = Lab(lab.engine).site(partial(_shape, snapshot), len(snapshot))
    with fleet as site, site.servers() as (server,):
        for moves in _MOVES:
            body = defragmenting(PLACE, moves)
            _, *answers = (server.call("POST", "/plans", body) for _ in range(1 + lab.runs))
            plan = answers[-1].json()
            rows.append(
                {
                    "Moves allowed": moves,
                    "Free places afterwards": plan["how_many"],
                    "Upper bound": most_places(snapshot, moves),
                    "ms": statistics.median(each.ms for each in answers),
                }
            )
    line = [(float(row["Moves allowed"]), float(row["Free places afterwards"])) for row in rows]
    lines = {f"{len(snapshot):,} hosts": [(0, plan["how_many_before"]), *line]}
    up = f"free places of {PLACE_CPUS} PCPU on one NUMA node"
    labels = chart.Labels("Free places after a plan's moves", "moves", up)
    lab.draw("moves.svg", chart.svg(lines, labels, chart.LinearAxis))
    return rows


def most_places(snapshot: Snapshot, moves: int) -> int:
    """Return a number of free places that no plan of so many moves can exceed.

    It solves a relaxation, in which a VM that leaves needs no destination: a multiple-choice
    knapsack over the hosts, by dynamic programming.
    """
    places = {0: 0}  # by the moves spent on the hosts so far
    for vms in snapshot:
        own = _places_by_moves(vms).items()
        sums = ((spent + more, had + new) for spent, had in places.items() for more, new in own)
        places = _most_by_moves(each for each in sums if each[0] <= moves)
    return max(places.values())


def _places_by_moves(vms: Sequence[Vm]) -> dict[int, int]:
    total = shapes.VM_NODE["PCPU"]
    left, right = (total - sum(vm.cpus for vm in vms if at in vm.nodes) for at in (0, 1))
    states = {(0, left, right)}  # VMs gone, and the free CPUs of each node
    for vm in vms:
        # The whole places that it frees here, it takes wherever it goes.
        left, right = (vm.cpus % PLACE_CPUS * (at in vm.nodes) for at in (0, 1))
        states |= {(gone + 1, one + left, other + right) for gone, one, other in states}
    return _most_by_moves((gone, sum(n // PLACE_CPUS for n in free)) for gone, *free in states)


def _most_by_moves(pairs: Iterable[tuple[int, int]]) -> dict[int, int]:
    return dict(sorted(pairs))  # the last of each key stays


def _shape(snapshot: Snapshot, fleet: Fleet, _hosts: int) -> None:
    for number, vms in enumerate(snapshot):
        shapes.vm_host(fleet, number, vms)
