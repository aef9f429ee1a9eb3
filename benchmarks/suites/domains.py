import statistics
import uuid
from collections.abc import Iterator
from typing import Any

from benchmarks import shapes
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row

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
    "idle GPU hosts": (shapes.idle_training, _WHOLE_HOST),
    "GPU hosts in use": (shapes.training, _WHOLE_HOST),
    "NUMA hosts in use": (shapes.two_nodes, _ON_A_NODE),
    "the same, two groups": (shapes.two_nodes, _TWO_GROUPS),
}
_OWNER = {"project_id": "p", "user_id": "u"}


def run(lab: Lab) -> Iterator[Row]:
    """Claims under `tight` on one worker, without a topology and then with racks in blocks.

    A rack has 16 hosts and a block 256. Claims are released, untimed, before the next round, and
    the first round is left out of the median. A call with a rule is compared with the plain gang.
    """
    hosts = lab.scaled(_HOSTS)
    gang = _GANG if hosts >= _GANG * _RACK else 1
    calls: dict[str, tuple[int, dict[str, Any]]] = {
        "one consumer": (1, {}),
        f"a gang of {gang}": (gang, {}),
        "within a block": (gang, {"within": "block"}),
        "in slices": (gang, {"slice": {"size": min(gang, _SLICE), "within": "rack"}}),
        "apart": (gang, {"apart": "rack"}),
    }
    for name, (shape, request) in _FLEETS.items():
        alone = Lab(lab.engine, lab.scale, lab.runs)
        with alone.site(shape, hosts) as site, site.servers() as (server,):
            without = {count: _time(server, request, count, lab.runs)[1] for count in {1, gang}}
            server.call("PUT", "/topology", _topology(hosts))
            for call, (count, rules) in calls.items():
                first, ms = _time(server, request | rules, count, lab.runs)
                times = {"ms without": without[count], "ms with": ms, "ratio": ms / without[count]}
                yield {"fleet": name, "hosts": hosts, "call": call, **times, "first ms": first}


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
