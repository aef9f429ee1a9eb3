import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import shapes
from benchmarks.installations import OURS, Server
from benchmarks.lab import Lab, Site
from benchmarks.report import Row

RATE_HOSTS, _CLIENTS, _WORKERS, _THREADS = 5000, 8, 2, 4
_CLAIMS_PER_ROUND = 100
_SIZES = (2000, 100_000)
_MORE_THAN_A_NODE, _MORE_THAN_HALF = 33, 17
_MANY_CLAIMS = 300
_QUERY = "resources=PCPU:{},MEMORY_MB:1024&root_required=!COMPUTE_STATUS_DISABLED"


def rate(lab: Lab) -> Iterator[Row]:
    """Claims by POST /schedule on two-node hosts, from 8 clients on 2 workers.

    Each takes 1 to 4 PCPU and 1 GiB on one NUMA node, and keeps them. A round warms the workers.
    They are synchronous, and then have four threads as those of `placement serve` do.
    """
    alone, count = Lab(lab.engine, lab.scale), lab.runs * _CLAIMS_PER_ROUND

    def measure(site: Site, strategy: str, threads: int) -> float:
        with (
            OURS.serve(site.url, _WORKERS, threads=threads) as server,
            ThreadPoolExecutor(_CLIENTS) as clients,
        ):
            claim = partial(_claim, server, strategy=strategy)
            list(clients.map(claim, range(_CLAIMS_PER_ROUND)))
            start = time.perf_counter()
            list(clients.map(claim, range(count)))
            return count / (time.perf_counter() - start)

    for strategy in ("spread", "pack", "tight"):
        with alone.site(shapes.two_nodes, lab.scaled(RATE_HOSTS)) as site:
            yield {
                "Claims a second": f"`{strategy}`",
                "Synchronous workers": measure(site, strategy, 0),
                "Four threads each": measure(site, strategy, _THREADS),
            }


def level(lab: Lab) -> Iterator[Row]:
    """One client and one worker, on 2,000 and on 100,000 two-node hosts that all differ.

    The two fleets are asked in turn, each after a claim through another server, or after 300.
    The first call and the peak memory so far are those of the larger fleet's worker.
    """
    alone = Lab(lab.engine, lab.scale)
    with (
        alone.site(shapes.two_nodes, lab.scaled(_SIZES[0])) as few,
        alone.site(shapes.two_nodes, lab.scaled(_SIZES[1])) as many,
        few.servers() as (small,),
        few.servers() as (small_writer,),
        many.servers() as (large,),
        many.servers() as (large_writer,),
    ):

        def measure(name: str, call: Callable[[Server, int], float], claims: int = 1) -> Row:
            times: dict[Server, list[float]] = {small: [], large: []}
            for turn in range(1 + lab.runs):
                for server, writer in ((small, small_writer), (large, large_writer)):
                    for _ in range(claims):
                        _claim_elsewhere(writer)
                    times[server].append(call(server, turn))
            on_few, on_many = (statistics.median(each[1:]) for each in times.values())
            return {
                "Call": name,
                f"ms on {len(few.fleet.hosts):,} hosts": on_few,
                f"ms on {len(many.fleet.hosts):,} hosts": on_many,
                "First ms": times[large][0],
                "MiB": large.worker_peak_mib(),
            }

        yield from (measure(name, call) for name, call in _CALLS.items())
        for name in ("Schedule and claim", "1,000 candidates"):
            yield measure(
                f"{name}, after 300 claims elsewhere", _CALLS[name], lab.scaled(_MANY_CLAIMS)
            )
        for site, writer in ((few, small_writer), (many, large_writer)):
            idle = filter(shapes.is_idle, range(len(site.fleet.hosts)))
            trees = [{"name": f"host{each}", "status": {"enabled": False}} for each in idle]
            writer.call("POST", "/fleet/apply", {"trees": trees})
        yield measure("Schedule and claim, with the emptiest 5% disabled", _claim)


def _claim(server: Server, turn: int, strategy: str = "spread") -> float:
    return _schedule(server, [1 + turn % 4], strategy=strategy, consumers=[_consumer()])


def _claim_elsewhere(server: Server) -> None:
    """Claim a little memory on the emptiest host, and so on another one each time."""
    groups = {"app": {"resources": {"MEMORY_MB": 64}}}
    body = {"groups": groups, "strategy": "spread", "consumers": [_consumer()]}
    server.call("POST", "/schedule", body)


def _consumer() -> dict[str, str]:
    return {"uuid": str(uuid.uuid4()), "project_id": "p", "user_id": "u"}


def _schedule(server: Server, cpus: list[int], **fields: object) -> float:
    groups = {f"g{n}": {"resources": {"PCPU": e, "MEMORY_MB": 1024}} for n, e in enumerate(cpus)}
    body = {"groups": groups, "topology_policy": "single-numa-node", "strategy": "spread", **fields}
    return server.call("POST", "/schedule", body).ms


def _get(path: str) -> Callable[[Server, int], float]:
    return lambda server, turn: server.get(path.format(1 + turn % 4)).ms


_CALLS: dict[str, Callable[[Server, int], float]] = {
    "Schedule and claim": _claim,
    "The same under `tight`": partial(_claim, strategy="tight"),
    "1,000 candidates": _get(f"/allocation_candidates?{_QUERY}&limit=1000"),
    "A refusal": lambda server, turn: _schedule(server, [_MORE_THAN_A_NODE + turn % 4]),
    "A refusal of three groups": lambda server, n: _schedule(server, [_MORE_THAN_HALF + n % 4] * 3),
    "Explain a query that fits": _get(f"/allocation_candidates/explain?{_QUERY}"),
    "A count": lambda server, turn: _schedule(server, [21 + turn % 4], count=True),
    "`/fleet/usage`": _get("/fleet/usage"),
    "`/metrics`": _get("/metrics"),
}
