import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import shapes
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row

_RATE_HOSTS, _CLIENTS, _WORKERS = 5000, 8, 2
_CLAIMS_PER_ROUND = 100
_SIZES = (2000, 100_000)
_MORE_THAN_A_NODE = 33


def rate(lab: Lab) -> Iterator[Row]:
    """Claims by POST /schedule on two-node hosts, from 8 clients on 2 workers.

    Each takes 1 to 4 PCPU and 1 GiB on one NUMA node, and keeps them. A round warms the workers.
    """
    alone, count = Lab(lab.engine, lab.scale), lab.runs * _CLAIMS_PER_ROUND
    for strategy in ("spread", "pack"):
        with (
            alone.site(shapes.two_nodes, lab.scaled(_RATE_HOSTS)) as site,
            site.servers(_WORKERS) as (server,),
            ThreadPoolExecutor(_CLIENTS) as clients,
        ):
            claim = partial(_claim, server, strategy=strategy)
            list(clients.map(claim, range(_CLAIMS_PER_ROUND)))
            start = time.perf_counter()
            claimed = len(list(clients.map(claim, range(count))))
            seconds = time.perf_counter() - start
        yield {"strategy": strategy, "claims": claimed, "claims/s": claimed / seconds}


def level(lab: Lab) -> Iterator[Row]:
    """One client and one worker, on 2,000 and on 100,000 two-node hosts.

    The two fleets are asked in turn, each after a claim through another server.
    """
    alone = Lab(lab.engine, lab.scale)
    calls: dict[str, Callable[[Server, int], float]] = {
        "schedule and claim": _claim,
        "a refusal with its reason": _refusal,
        "explain a query that fits": _explain,
    }
    with (
        alone.site(shapes.two_nodes, lab.scaled(_SIZES[0])) as few,
        alone.site(shapes.two_nodes, lab.scaled(_SIZES[1])) as many,
        few.servers() as (small,),
        few.servers() as (small_writer,),
        many.servers() as (large,),
        many.servers() as (large_writer,),
    ):
        for name, call in calls.items():
            times: dict[Server, list[float]] = {small: [], large: []}
            for turn in range(1 + lab.runs):
                for server, writer in ((small, small_writer), (large, large_writer)):
                    _claim(writer, 0)
                    times[server].append(call(server, turn))
            on_few, on_many = (statistics.median(each[1:]) for each in times.values())
            yield {
                "call": name,
                f"ms on {len(few.fleet.hosts):,}": on_few,
                f"ms on {len(many.fleet.hosts):,}": on_many,
                "times as long": on_many / on_few,
                "first ms": times[large][0],
                "peak MiB": large.worker_peak_mib(),
            }


def _claim(server: Server, turn: int, strategy: str = "spread") -> float:
    consumer = {"uuid": str(uuid.uuid4()), "project_id": "p", "user_id": "u"}
    return _schedule(server, 1 + turn % 4, strategy=strategy, consumers=[consumer])


def _refusal(server: Server, turn: int) -> float:
    return _schedule(server, _MORE_THAN_A_NODE + turn % 4)


def _explain(server: Server, turn: int) -> float:
    return server.get(f"/allocation_candidates/explain?resources=PCPU:{1 + turn % 4}").ms


def _schedule(server: Server, cpus: int, **fields: object) -> float:
    groups = {"app": {"resources": {"PCPU": cpus, "MEMORY_MB": 1024}}}
    body = {"groups": groups, "topology_policy": "single-numa-node", **fields}
    return server.call("POST", "/schedule", body).ms
