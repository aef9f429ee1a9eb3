import statistics
import uuid
from collections.abc import Callable
from functools import partial

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row, side_by_side
from benchmarks.suites.candidates import NUMA

Call = Callable[[Server, int], float]  # takes the number of the round, and gives milliseconds

_GROWTH = 10
_GANG = 100
_HOSTS_PER_MEMBER = 4  # a small fleet gets a smaller gang, so that it fits
_MORE_THAN_A_NODE = 13


def run(lab: Lab) -> list[Row]:
    """POST /schedule and explanations on four-node hosts, on one worker.

    The request is that of `numa` in `candidates`. Claims are released, untimed, before the next
    round. The first round is left out of the median.
    """
    few, columns = lab.scaled(NUMA.hosts), dict[str, Row]()
    gang = min(_GANG, few // _HOSTS_PER_MEMBER)
    calls: dict[str, Call] = {
        "Schedule and claim": partial(_schedule, count=1),
        f"A gang of {gang}": partial(_schedule, count=gang),
        "Explain a query that fits": partial(_explain, cpus=4, fits=True),
        "Explain one that does not": partial(_explain, cpus=_MORE_THAN_A_NODE, fits=False),
        "A refusal, as no node has room": _no_fit,
    }
    for hosts in few, _GROWTH * few:
        with Lab(lab.engine).site(shapes.numa, hosts) as site, site.servers() as (server,):
            columns[f"ms on {hosts:,} hosts"] = {
                name: _median(call, server, lab.runs) for name, call in calls.items()
            }
    return side_by_side("Call", columns)


def _median(call: Call, server: Server, runs: int) -> float:
    _, *times = (call(server, turn) for turn in range(1 + runs))
    return statistics.median(times)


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


def _explain(server: Server, turn: int, cpus: int, fits: bool) -> float:
    path = NUMA.path(turn).replace("?", "/explain?").replace("PCPU:4", f"PCPU:{cpus}")
    answer = server.get(path)
    if answer.json()["fits"] != fits:
        raise BenchmarkError(f"{path} should have given fits = {fits}.")
    return answer.ms


def _no_fit(server: Server, _turn: int) -> float:
    groups = {"app": {"resources": {"PCPU": _MORE_THAN_A_NODE}}}
    body = {"groups": groups, "topology_policy": "pod-level-single-numa-node"}
    answer = server.call("POST", "/schedule", body)
    if answer.json()["placements"]:
        raise BenchmarkError(f"{groups} should have fitted nowhere.")
    return answer.ms
