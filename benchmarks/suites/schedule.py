import statistics
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.installations import Server
from benchmarks.lab import Lab, Site
from benchmarks.report import Row, compared
from benchmarks.suites.candidates import NUMA

Call = Callable[[Server, int], float]  # takes the number of the round, and gives milliseconds

_GROWTH = 10
_GANG = 100
_HOSTS_PER_MEMBER = 4  # a small fleet gets a smaller gang, so that it fits
_MORE_THAN_A_NODE = 13
_SINGLE = "schedule and claim"


def run(lab: Lab) -> Iterator[Row]:
    """POST /schedule and explanations on four-node hosts, on one worker.

    The request is that of `numa` in `candidates`, which OpenStack Placement answers with that
    query and a claim of its first candidate. Claims are released, untimed, before the next round.
    The first round is left out of the median. Peak memory is that of the worker so far.
    """
    with lab.site(shapes.numa, lab.scaled(NUMA.hosts)) as site:
        yield from _measure(site, lab.runs, lab.peer is not None)
    alone = Lab(lab.engine, lab.scale, lab.runs)
    with alone.site(shapes.numa, _GROWTH * lab.scaled(NUMA.hosts)) as site:
        yield from _measure(site, lab.runs, lab.peer is not None)


def _measure(site: Site, runs: int, has_peer_columns: bool) -> Iterator[Row]:
    hosts = len(site.fleet.hosts)
    gang = min(_GANG, hosts // _HOSTS_PER_MEMBER)
    too_wide = {"resources": {"PCPU": _MORE_THAN_A_NODE}}
    # Sums cannot tell that these do not fit: each half fits a node, and both fit a host.
    halves = {name: {"resources": {"PCPU": _MORE_THAN_A_NODE // 2 + 1}} for name in "ab"}
    calls: dict[str, Call] = {
        _SINGLE: partial(_schedule, count=1),
        f"a gang of {gang}": partial(_schedule, count=gang),
        "explain candidates that fit": partial(_explain, cpus=4, fits=True),
        "explain candidates that do not": partial(_explain, cpus=_MORE_THAN_A_NODE, fits=False),
        "schedule, no node has room": partial(_no_fit, groups={"app": too_wide}),
        "schedule, no node has room for both groups": partial(_no_fit, groups=halves),
    }
    with site.servers() as (ours, *peers):
        medians: dict[str, float] = {}
        for name, call in calls.items():
            first, medians[name] = _time(call, ours, runs)
            others = [_time(_query_and_claim, peer, runs)[1] for peer in peers if name == _SINGLE]
            blank = dict.fromkeys(compared("median ms", [1, 1]), "") if has_peer_columns else {}
            yield {
                "call": name,
                "hosts": hosts,
                **blank,
                **compared("median ms", [medians[name], *others]),
                "in single calls": medians[name] / medians[_SINGLE],
                "first ms": first,
                "peak MiB": ours.worker_peak_mib(),
            }


def _time(call: Call, server: Server, runs: int) -> tuple[float, float]:
    """The first round, and the median of the others."""
    first, *rest = (call(server, turn) for turn in range(1 + runs))
    return first, statistics.median(rest)


def _schedule(server: Server, turn: int, count: int) -> float:
    resources = {"PCPU": 4, "MEMORY_MB": 8192, "CUSTOM_FPGA_SLOT": 1, "DISK_GB": turn % 8 + 1}
    consumers = [str(uuid.uuid4()) for _ in range(count)]
    body = {
        "groups": {"app": {"resources": resources, "required": ["CUSTOM_FUNCTION_SSL"]}},
        "topology_policy": "single-numa-node",
        "consumers": [{"uuid": each, "project_id": "p", "user_id": "u"} for each in consumers],
    }
    answer = server.call("POST", "/schedule", body)
    for consumer in consumers:
        server.call("DELETE", f"/allocations/{consumer}")
    return answer.ms


def _query_and_claim(server: Server, turn: int) -> float:
    consumer = str(uuid.uuid4())
    answer = server.get(NUMA.path(turn))
    claimed = server.claim(consumer, answer.json()["allocation_requests"][0])
    server.call("DELETE", f"/allocations/{consumer}")
    return answer.ms + claimed.ms


def _explain(server: Server, turn: int, cpus: int, fits: bool) -> float:
    path = NUMA.path(turn).replace("?", "/explain?").replace("PCPU:4", f"PCPU:{cpus}")
    answer = server.get(path)
    if answer.json()["fits"] != fits:
        raise BenchmarkError(f"{path} should have given fits = {fits}.")
    return answer.ms


def _no_fit(server: Server, _turn: int, groups: dict[str, Any]) -> float:
    body = {"groups": groups, "topology_policy": "pod-level-single-numa-node"}
    answer = server.call("POST", "/schedule", body)
    if answer.json()["placements"]:
        raise BenchmarkError(f"{groups} should have fitted nowhere.")
    return answer.ms
