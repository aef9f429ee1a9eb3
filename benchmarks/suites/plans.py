"""Plans of moves on fragmented fleets, and the calls that carry out one move."""

import statistics
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from benchmarks import chart, shapes, snapshots
from benchmarks.client import Answer, BenchmarkError
from benchmarks.installations import Server
from benchmarks.lab import Lab, Site
from benchmarks.report import Row
from placement.model.plans import MOST_MOVES
from placement.model.requests.scheduling import MOST_COUNTED

Body = dict[str, Any]

_HOSTS, _MANY_HOSTS, _RACK = 1000, 50_000, 16
_LONG, _CHARTED = (50, MOST_MOVES), (10, 25, 50, 100)  # moves
_PLACE = shapes.Vm((0,), 16, 1024).request
_SMALL_VM = shapes.Vm((0,), 2, 4096).request
_WHOLE_HOST = shapes.gpu_job([1000] * 8)
_OWNER = {"project_id": "p", "user_id": "u"}


def run(lab: Lab) -> Iterator[Row]:
    """POST /plans on fragmented fleets, and a move beside a claim, on one worker.

    NUMA hosts have two nodes of 44 PCPU, of which VMs of 2 to 64 hold 94%. A place is 16 PCPU and
    1 GiB on one node. GPU hosts have eight GPUs, with jobs of 1, 2 or 4 or a share of one, and a
    place is all eight. Neither fleet has a place free. Half of the consumers have a request, and
    the others move like for like. Each plan and dry run has a new worker, whose first call is left
    out of the median. The chart is of plans of 10 to 100 moves, on --snapshot if that is given.
    """
    yield from _generated(lab)
    if lab.snapshot:
        shape = partial(snapshots.shape, lab.snapshot)
        with Lab(lab.engine).site(shape, len(lab.snapshot)) as site:
            yield from _plans(lab, "snapshot", site, _defragmenting(_PLACE, _CHARTED))
            _draw(lab, site)


def _generated(lab: Lab) -> Iterator[Row]:
    hosts, alone = lab.scaled(_HOSTS), Lab(lab.engine)
    with alone.site(shapes.fragmented, hosts) as site:
        calls = _long_plans(_PLACE, hosts) | _short_plans(_PLACE)
        yield from _plans(lab, "NUMA", site, calls)
        yield _dry_run(lab, "NUMA", site)
        if not lab.snapshot:
            _draw(lab, site)
        yield from _moves(lab, "NUMA", site)
    with alone.site(shapes.fragmented, lab.scaled(_MANY_HOSTS)) as site:
        yield from _plans(lab, "NUMA", site, _short_plans(_PLACE))
        yield _dry_run(lab, "NUMA", site)
        yield from _moves(lab, "NUMA", site)
    with alone.site(shapes.fragmented_gpus, hosts) as site:
        calls = _long_plans(_WHOLE_HOST, hosts) | _short_plans(_WHOLE_HOST)
        yield from _plans(lab, "GPU", site, calls)


def _defragmenting(place: Body, lengths: Sequence[int]) -> dict[str, Body]:
    goal = {"room_for": place, "copies": MOST_COUNTED}
    return {f"defragment in {each:,} moves": goal | {"max_moves": each} for each in lengths}


def _long_plans(place: Body, hosts: int) -> dict[str, Body]:
    rack = [f"host{number}" for number in range(min(_RACK, hosts // 4))]
    drain = {"empty": {"hosts": rack}, "max_moves": MOST_MOVES}
    return _defragmenting(place, _LONG) | {f"drain a rack of {len(rack)}": drain}


def _short_plans(place: Body) -> dict[str, Body]:
    return {"room for one": {"room_for": place}, "drain one host": {"empty": {"hosts": ["host0"]}}}


def _plans(lab: Lab, fleet: str, site: Site, calls: Mapping[str, Body]) -> Iterator[Row]:
    for call, body in calls.items():
        with site.servers() as (server,):
            answers = [_plan(server, body) for _ in range(1 + lab.runs)]
        row = _row(fleet, site, call, [each.ms for each in answers])
        if lost := sum(each.status != 200 for each in answers):
            yield row | {"result": f"{lost} of {len(answers)} timed out"}
        else:
            plan = answers[-1].json()
            outcome: Row = {"moves": len(plan["moves"]), "result": _result(plan)}
            yield row | outcome | {"stopped by": plan["stopped_by"] or ""}


def _plan(server: Server, body: Body) -> Answer:
    """Return the plan, or the error of one that took longer than `search_timeout`."""
    answer = server.call("POST", "/plans", body, check=False)
    if answer.status != 200 and b"placement.search.timed_out" not in answer.content:
        raise BenchmarkError(f"{body} gave {answer.status}: {answer.content[:300]!r}")
    return answer


def _result(plan: Body) -> str:
    if "stuck" in plan:
        return "empty" if plan["achieved"] else f"{len(plan['stuck'])} stuck"
    bound = "" if plan["how_many_exact"] else " or more"
    return f"places: {plan['how_many_before']} to {plan['how_many']}{bound}"


def _dry_run(lab: Lab, fleet: str, site: Site) -> Row:
    with site.servers() as (server,):
        times = [server.call("POST", "/schedule", _SMALL_VM).ms for _ in range(1 + lab.runs)]
    return _row(fleet, site, "a dry run of a small VM", times)


def _moves(lab: Lab, fleet: str, site: Site) -> Iterator[Row]:
    with site.servers() as (server,):
        claims, moves = zip(*(_claim_and_move(server) for _ in range(1 + lab.runs)), strict=True)
    yield _row(fleet, site, "claim a small VM", claims)
    yield _row(fleet, site, "move it, and finish", moves) | {"moves": 1}


def _claim_and_move(server: Server) -> tuple[float, float]:
    """Return the time of a claim, and that of moving it. It is then released."""
    own = str(uuid.uuid4())
    claim = server.call("POST", "/schedule", _SMALL_VM | {"consumers": [{"uuid": own, **_OWNER}]})
    steps = [server.call("POST", f"/consumers/{own}/{each}") for each in ("move", "move/finish")]
    server.call("DELETE", f"/allocations/{own}")
    return claim.ms, sum(each.ms for each in steps)


def _row(fleet: str, site: Site, call: str, times: Sequence[float]) -> Row:
    return {
        "fleet": fleet,
        "hosts": len(site.fleet.hosts),
        "call": call,
        "first ms": times[0],
        "median ms": statistics.median(times[1:]),
        "moves": 0,
        "result": "",
        "stopped by": "",
    }


def _draw(lab: Lab, site: Site) -> None:
    # The manual's chart is of a snapshot, which a plain run must not replace.
    if not lab.is_chart_named:
        return
    with site.servers() as (server,):
        bodies = _defragmenting(_PLACE, _CHARTED).values()
        plans = [server.call("POST", "/plans", each).json() for each in bodies]
    line = [(0, plans[0]["how_many_before"]), *((len(e["moves"]), e["how_many"]) for e in plans)]
    labels = chart.Labels(
        "Free places after a plan's moves", "moves", "free places of 16 PCPU on one NUMA node"
    )
    lines = {f"{len(site.fleet.hosts):,} hosts": line}
    lab.chart.with_name("moves.svg").write_text(chart.svg(lines, labels, chart.LinearAxis))
