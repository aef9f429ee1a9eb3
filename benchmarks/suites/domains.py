import statistics
import uuid
from typing import Any

from benchmarks import shapes
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row, side_by_side

_HOSTS, _GANG, _SLICE = 50_000, 64, 8
_RACK, _BLOCK = 16, 256  # hosts
_WHOLE_HOST = {"groups": {"job": {"resources": {"PGPU": 8}}}}
_ON_A_NODE = {
    "groups": {"job": {"resources": {"PCPU": 16, "MEMORY_MB": 16384}}},
    "topology_policy": "single-numa-node",
}
_TWO_GROUPS = _ON_A_NODE | {
    "groups": {
        "a": {"resources": {"PCPU": 14, "MEMORY_MB": 8192}},
        "b": {"resources": {"PCPU": 10, "MEMORY_MB": 16384}},
    }
}
_FLEETS = {
    "GPU hosts": (shapes.training, _WHOLE_HOST),
    "NUMA hosts": (shapes.two_nodes, _ON_A_NODE),
    "The same, for two groups": (shapes.two_nodes, _TWO_GROUPS),
}
_OWNER = {"project_id": "p", "user_id": "u"}


def run(lab: Lab) -> list[Row]:
    """Claims under `tight` on one worker, without a topology and then with racks in blocks.

    A rack has 16 hosts and a block 256. Claims are released, untimed, before the next round, and
    the first round is left out of the median.
    """
    hosts, columns = lab.scaled(_HOSTS), {}
    for name, (shape, request) in _FLEETS.items():
        with Lab(lab.engine).site(shape, hosts) as site, site.servers() as (server,):
            columns[name] = _column(server, request, hosts, lab.runs)
    return side_by_side(f"ms on {hosts:,} hosts", columns)


def _column(server: Server, request: dict[str, Any], hosts: int, runs: int) -> Row:
    gang = _GANG if hosts >= _GANG * _RACK else 1
    plain = {"One consumer": 1, f"A gang of {gang}": gang}
    rules = {
        "The same within a block": {"within": "block"},
        "The same in slices of 8": {"slice": {"size": min(gang, _SLICE), "within": "rack"}},
        "The same, each in another rack": {"apart": "rack"},
    }
    column: Row = {
        f"{call}, without a topology": _time(server, request, count, runs)[1]
        for call, count in plain.items()
    }
    server.call("PUT", "/topology", _topology(hosts))
    times = {call: _time(server, request, count, runs) for call, count in plain.items()}
    times |= {call: _time(server, request | each, gang, runs) for call, each in rules.items()}
    column |= {call: median for call, (_, median) in times.items()}
    return column | {"The slowest first call": max(first for first, _ in times.values())}


def _topology(hosts: int) -> dict[str, Any]:
    domains = [
        {"path": [f"b{at // _BLOCK}", f"r{at // _RACK}"], "hosts": f"host[{at}-{at + _RACK - 1}]"}
        for at in range(0, hosts, _RACK)
    ]
    return {"levels": ["block", "rack"], "domains": domains}


def _time(server: Server, request: dict[str, Any], count: int, runs: int) -> tuple[float, float]:
    """The first round, and the median of the others."""
    first, *times = (_claim(server, request, count) for _ in range(1 + runs))
    return first, statistics.median(times)


def _claim(server: Server, request: dict[str, Any], count: int) -> float:
    uuids = [str(uuid.uuid4()) for _ in range(count)]
    consumers = [{"uuid": each, **_OWNER} for each in uuids]
    answer = server.call("POST", "/schedule", request | {"consumers": consumers})
    nothing = {**_OWNER, "consumer_type": "INSTANCE", "consumer_generation": 1, "allocations": {}}
    server.call("POST", "/allocations", dict.fromkeys(uuids, nothing))
    return answer.ms
