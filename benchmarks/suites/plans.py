"""Plans of moves on fragmented fleets, and the calls that carry out one move."""

import statistics
import uuid
from collections.abc import Mapping
from typing import Any

from benchmarks import shapes
from benchmarks.installations import Server
from benchmarks.lab import Lab, Site
from benchmarks.report import Row, side_by_side
from placement.model.plans import MOST_MOVES
from placement.model.requests.scheduling import MOST_COUNTED

Body = dict[str, Any]

PLACE_CPUS = 16
PLACE = shapes.Vm((0,), PLACE_CPUS, 1024).request
_HOSTS, _MANY_HOSTS, _RACK = 1000, 50_000, 16
_LONG = (50, MOST_MOVES)  # moves
_LONG_RUNS = 3
_SMALL_VM = shapes.Vm((0,), 2, 4096).request
_WHOLE_HOST = shapes.gpu_job([1000] * 8)
_OWNER = {"project_id": "p", "user_id": "u"}


def run(lab: Lab) -> list[Row]:
    """POST /plans on fragmented fleets, and one move, on one worker.

    NUMA hosts have two nodes of 44 PCPU, of which VMs of 2 to 64 hold 94%. A place is 16 PCPU and
    1 GiB on one node. GPU hosts have eight GPUs, with jobs of 1, 2 or 4 or a share of one, and a
    place is all eight. Neither fleet has a place free. Half of the consumers have a request, and
    the others move like for like. Each plan has a new worker, whose first call is left out of the
    median. A long plan has three rounds at most.
    """
    few, many = lab.scaled(_HOSTS), lab.scaled(_MANY_HOSTS)
    fleets = (
        ("NUMA", shapes.fragmented, few, PLACE, _long_plans(PLACE, few)),
        ("NUMA", shapes.fragmented, many, PLACE, {}),
        ("GPU", shapes.fragmented_gpus, few, _WHOLE_HOST, _long_plans(_WHOLE_HOST, few)),
    )
    columns: dict[str, Row] = {}
    for kind, shape, hosts, place, long in fleets:
        with Lab(lab.engine).site(shape, hosts) as site:
            short = {
                "Room for one": {"room_for": place},
                "Drain one host": {"empty": {"hosts": ["host0"]}},
            }
            cells, first = _plans(site, short, lab.runs)
            cells |= _plans(site, long, min(lab.runs, _LONG_RUNS))[0]
            cells["A worker's first small plan"] = f"{first:,.0f} ms"
            if kind == "NUMA":
                with site.servers() as (server,):
                    _, *times = (_move(server) for _ in range(1 + lab.runs))
                cells["Move one consumer, and finish"] = f"{statistics.median(times):,.0f} ms"
            columns[f"{hosts:,} {kind} hosts"] = cells
    return side_by_side("Call", columns)


def defragmenting(place: Body, moves: int) -> Body:
    return {"room_for": place, "copies": MOST_COUNTED, "max_moves": moves}


def _long_plans(place: Body, hosts: int) -> dict[str, Body]:
    rack = [f"host{number}" for number in range(min(_RACK, hosts // 4))]
    drain = {"empty": {"hosts": rack}, "max_moves": MOST_MOVES}
    plans = {f"Defragment in up to {each:,} moves": defragmenting(place, each) for each in _LONG}
    return {f"Drain a rack of {len(rack)}": drain} | plans


def _plans(site: Site, calls: Mapping[str, Body], runs: int) -> tuple[Row, float]:
    """Return the median and the outcome of each plan, and the slowest first call."""
    cells: Row = {}
    slowest = 0.0
    for call, body in calls.items():
        with site.servers() as (server,):
            first, *others = (server.call("POST", "/plans", body) for _ in range(1 + runs))
        plan, ms = others[-1].json(), statistics.median(each.ms for each in others)
        stuck = f", {len(plan['stuck'])} stuck" if plan.get("stuck") else ""
        cells[call] = f"{ms:,.0f} ms for {len(plan['moves']):,}{stuck}"
        slowest = max(slowest, first.ms)
    return cells, slowest


def _move(server: Server) -> float:
    """Return the time of moving a new claim, which is then released."""
    own = str(uuid.uuid4())
    server.call("POST", "/schedule", _SMALL_VM | {"consumers": [{"uuid": own, **_OWNER}]})
    steps = [server.call("POST", f"/consumers/{own}/{each}") for each in ("move", "move/finish")]
    server.call("DELETE", f"/allocations/{own}")
    return sum(each.ms for each in steps)
