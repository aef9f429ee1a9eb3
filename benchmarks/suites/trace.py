import itertools
import random
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.fleet import Fleet
from benchmarks.lab import Lab, needed
from benchmarks.report import Row
from benchmarks.suites.strategies import try_claim
from benchmarks.traces import Host, Task
from placement.model.requests.scheduling import Strategy

_DEMAND = 1.3  # of the GPUs' capacity
_CPU = "CUSTOM_CPU_MILLI"


def run(lab: Lab) -> Iterator[Row]:
    """Alibaba's GPU trace, replayed under `tight` on one worker. It needs --trace.

    The method is that of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023): shuffle the
    tasks, repeat some until they ask for 130% of the GPUs, and drop each that does not fit.
    """
    trace = needed(lab.trace, "--trace")
    hosts = _sample(trace.hosts, lab.scale)
    capacity = 1000 * sum(host.gpus for host in hosts)
    for variant, tasks in trace.tasks.items():
        arrivals = list(_arrivals(tasks, capacity))
        fleet = Lab(lab.engine).site(partial(_shape, hosts), len(hosts))
        with fleet as site, site.servers() as (server,):
            answers = [try_claim(server, Strategy.TIGHT, **_request(each)) for each in arrivals]
            usages = server.get("/usages?project_id=p&consumer_type=all").json()["usages"]
        placed = [task for task, e in zip(arrivals, answers, strict=True) if e.status == 200]
        granted = sum(sum(task.shares) for task in placed)
        if granted != (used := usages.get("all", {}).get(shapes.GPU, 0)):
            raise BenchmarkError(f"{granted} {shapes.GPU} were granted, but {used} are in use.")
        yield {
            "Variant": f"`{variant}`",
            "Tasks": len(arrivals),
            "Placed": len(placed),
            "GPUs allocated": f"{granted / capacity:.1%}",
            "ms a task": statistics.median(each.ms for each in answers),
        }


def _sample(hosts: Sequence[Host], scale: float) -> list[Host]:
    """Return that share of the hosts, with one at least of each model that a task may name."""
    seen, kept = Counter[str](), []
    for host in hosts:
        if seen[host.model] % max(1, round(1 / scale)) == 0:
            kept.append(host)
        seen[host.model] += 1
    return kept


def _shape(hosts: Sequence[Host], fleet: Fleet, _count: int) -> None:
    for number, host in enumerate(hosts):
        amounts = {_CPU: host.millicpus, "MEMORY_MB": host.memory_mb}
        root = fleet.host(f"host{number}", traits=[_trait(host.model)], **amounts)
        for card in range(host.gpus):
            fleet.provider(f"host{number}:gpu{card}", root, (), (), **{shapes.GPU: 1000})


def _arrivals(tasks: Sequence[Task], capacity: int) -> Iterator[Task]:
    chance, asked = random.Random(0), 0
    repeats = iter(partial(chance.choice, tasks), None)
    for task in itertools.chain(chance.sample(tasks, len(tasks)), repeats):
        yield task
        asked += sum(task.shares)
        if asked >= _DEMAND * capacity:
            return


def _request(task: Task) -> dict[str, Any]:
    amounts = {_CPU: task.millicpus, "MEMORY_MB": task.memory_mb}
    groups = {"host": {"resources": {name: each for name, each in amounts.items() if each}}}
    any_model = [f"in:{','.join(sorted(map(_trait, task.models)))}"] if task.models else []
    return {"groups": groups | shapes.gpu_groups(task.shares), "root_required": any_model}


def _trait(model: str) -> str:
    return f"CUSTOM_{model}"
