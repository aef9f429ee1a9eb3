"""The strategies side by side: how many consumers each refuses, and how long its claims take."""

import heapq
import random
import statistics
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchmarks import chart, shapes
from benchmarks.client import Answer, BenchmarkError
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row, side_by_side
from placement.model.requests.scheduling import Strategy

LOADS: tuple[float, ...] = (0.8, 0.9, 1.0)
_HOSTS, _VMS_PER_HOST = 40, 100
# A flavor is a number of CPUs and the GiB for each. Its weight is the product of theirs.
_CPUS = {2: 25, 4: 30, 8: 22, 16: 13, 24: 5, 32: 5}
_GIB_PER_CPU = {2: 35, 4: 50, 8: 15}
_GPU_HOSTS, _ROUNDS, _JOBS_PER_ROUND = (1213, 20_000), 3, 30


class _Vm(NamedTuple):
    arrives: float
    leaves: float
    cpus: int
    gib: int


def refusals(lab: Lab) -> list[Row]:
    """A seeded stream of VMs that come and go, on hosts with two NUMA nodes.

    A node has 32 PCPU and 128 GiB. A VM needs 2 to 32 PCPU, with 2, 4 or 8 GiB for each, on one
    node. VMs arrive and leave at random, and one that is refused does not come back. The load is
    the share of the CPUs that would be in use if none were refused. Each strategy gets the same
    stream, on an empty fleet and one worker.
    """
    hosts, lines, columns = lab.scaled(_HOSTS), defaultdict(list), defaultdict[str, Row](dict)
    for load in LOADS:
        stream = _stream(hosts, load)
        for strategy in Strategy:
            fleet = Lab(lab.engine).site(shapes.idle_two_nodes, hosts)
            with fleet as site, site.servers() as (server,):
                refused = len(list(_refused(server, stream, strategy)))
            columns[f"{load:.0%}"][f"`{strategy}`"] = refused
            lines[str(strategy)].append((100 * load, 100 * refused / len(stream)))
    labels = chart.Labels("VMs that each strategy refuses", "load, %", "VMs refused, %")
    lab.draw("strategies.svg", chart.svg(lines, labels, chart.LinearAxis))
    return side_by_side(f"Refused of {len(stream):,} VMs, at a load of", columns)


def _stream(hosts: int, load: float) -> list[_Vm]:
    """Return Poisson arrivals with exponential lifetimes, whose mean is the unit of time."""
    chance, now, stream = random.Random(0), 0.0, []
    mean_cpus = statistics.fmean(_CPUS, list(_CPUS.values()))
    rate = load * hosts * 2 * shapes.NODE_CPUS / mean_cpus
    while len(stream) < hosts * _VMS_PER_HOST:
        cpus, gib = (chance.choices([*each], [*each.values()])[0] for each in (_CPUS, _GIB_PER_CPU))
        if cpus * gib <= shapes.NODE_GIB:
            now += chance.expovariate(rate)
            stream.append(_Vm(now, now + chance.expovariate(1), cpus, cpus * gib))
    return stream


def _refused(server: Server, stream: Sequence[_Vm], strategy: Strategy) -> Iterator[_Vm]:
    running: list[tuple[float, str]] = []
    for vm in stream:
        while running and running[0][0] < vm.arrives:
            server.call("DELETE", f"/allocations/{heapq.heappop(running)[1]}")
        groups = {"vm": {"resources": {"PCPU": vm.cpus, "MEMORY_MB": 1024 * vm.gib}}}
        answer = try_claim(server, strategy, groups=groups, topology_policy="single-numa-node")
        if answer.status == 200:
            heapq.heappush(running, (vm.leaves, answer.json()["placements"][0]["consumer"]))
        else:
            yield vm


def claims(lab: Lab) -> Iterator[Row]:
    """Claims of seeded jobs on partly used GPU hosts, on one worker.

    A job needs CPUs and memory, and most need a share of one GPU or some whole ones. Each strategy
    has a fleet of its own, and they take turns. The first round is left out of the median.
    """
    alone = Lab(lab.engine)
    for hosts in map(lab.scaled, _GPU_HOSTS):
        with (
            alone.site(shapes.gpus, hosts) as one,
            alone.site(shapes.gpus, hosts) as other,
            one.servers() as (for_spread,),
            other.servers() as (for_tight,),
        ):
            chance, times = random.Random(0), defaultdict(list)
            for turn in range(1 + _ROUNDS * lab.runs):
                jobs = [_job(chance) for _ in range(min(_JOBS_PER_ROUND, hosts // 4))]
                for strategy, server in (Strategy.SPREAD, for_spread), (Strategy.TIGHT, for_tight):
                    answers = [try_claim(server, strategy, groups=each) for each in jobs]
                    placed = [each for each in answers if each.status == 200]
                    times[strategy] += [each.ms for each in placed if turn]
                    for each in placed[::2]:
                        consumer = each.json()["placements"][0]["consumer"]
                        server.call("DELETE", f"/allocations/{consumer}")
        spread, tight = (statistics.median(each) for each in times.values())
        yield {
            "GPU hosts": hosts,
            "`spread` ms": spread,
            "`tight` ms": tight,
            "Times as long": tight / spread,
        }


def _job(chance: random.Random) -> dict[str, Any]:
    cpus = chance.choice([2, 4, 6, 8, 12, 16])
    groups: dict[str, Any] = {
        "host": {"resources": {"VCPU": cpus, "MEMORY_MB": 1024 * cpus * chance.choice([2, 4, 6])}}
    }
    shares = chance.choice([[], [200], [330], [460], [500], [810], [1000], [1000], [1000] * 2])
    return groups | shapes.gpu_groups(shares)


def try_claim(server: Server, strategy: Strategy, **request: Any) -> Answer:
    """Return the answer to a claim for a new consumer, which is a 200 or a 409."""
    consumers = [{"uuid": str(uuid.uuid4()), "project_id": "p", "user_id": "u"}]
    body = request | {"strategy": strategy, "consumers": consumers}
    answer = server.call("POST", "/schedule", body, check=False)
    if answer.status not in (200, 409):
        raise BenchmarkError(f"{body} gave {answer.status}: {answer.content[:300]!r}")
    return answer
