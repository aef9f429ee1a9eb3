"""The extender beside the stock kube-scheduler, and the verdicts that its filter asks for."""

import itertools
import random
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from benchmarks.client import BenchmarkError, Client
from benchmarks.installations import OURS
from benchmarks.lab import Lab
from benchmarks.report import Row
from tests.support.calls.pods import containers, node_fleet, pod_spec
from tests.support.processes import control_plane
from tests.support.processes.control_plane import ControlPlane
from tests.support.processes.hosts import default_server

_NODES, _JUDGED, _NODE_CPUS = 1000, 5000, 16
_PODS_PER_RUN = 150
_UNTIMED = 200  # pods. The scheduler's client may send 100 requests above its rate.
_JUDGED_PODS = {
    "two containers": (3, 5),
    "with memory and an init container": (
        [{"PCPU": 1, "MEMORY_MB": 256}],
        {"PCPU": 3, "MEMORY_MB": 4096},
        {"PCPU": 5, "MEMORY_MB": 16_384},
    ),
}


def rate(lab: Lab) -> Iterator[Row]:
    """Pods bound by kube-scheduler at its default client rate, alone and with the extender.

    Each pod has one or two containers of 1 to 4 exclusive CPUs, and all wait before the scheduler
    starts. The nodes have SMT and static memory.

    With the extender it has the configuration in etc/kubernetes, and the service has two
    workers. All the programs share the machine. `make test-kubernetes` installs them.
    """
    if not (control_plane.PROGRAMS / "kube-scheduler").exists():
        raise BenchmarkError(f"There is no {control_plane.PROGRAMS}. Run `make test-kubernetes`.")
    nodes, rates = lab.scaled(_NODES), []
    count = min(_UNTIMED + lab.runs * _PODS_PER_RUN, 2 * nodes)
    for name in ("stock", "with the extender"):
        with (
            lab.database() as url,
            tempfile.TemporaryDirectory() as folder,
            ControlPlane(Path(folder)) as cluster,
        ):
            OURS.manage(url, "db", "sync")
            address = cluster.enter_context(default_server(Path(folder), url, workers=2))
            server = Client(address)
            _add_hosts(server, nodes)
            cluster.start()
            for number in range(nodes):
                cluster.add_node(f"node{number + 1}", 2 * _NODE_CPUS)
            chance = random.Random(0)
            for number in range(count):
                last = cluster.add_pod(f"pod{number}", pod_spec(*_sizes(chance)))
            if name != "stock":
                cluster.start_extender(server.url, "admin")
            cluster.start_scheduler(is_stock=name == "stock")
            bound = cluster.bindings(last["metadata"]["resourceVersion"])
            times = [time.perf_counter() for _ in itertools.islice(bound, count)]
            times = times[min(_UNTIMED, count // 2) :]
            rates.append((len(times) - 1) / (times[-1] - times[0]))
            claims = server.get("/usages?project_id=default").json()["usages"].get("POD", {})
        yield {
            "scheduler": name,
            "nodes": nodes,
            "pods": count,
            "claims": claims.get("consumer_count", 0),
            "pods/s": rates[-1],
            "of the stock rate": rates[-1] / rates[0],
        }


def verdicts(lab: Lab) -> Iterator[Row]:
    """POST /schedule/verdicts on hosts of two nodes with SMT and static memory, and one worker.

    Pods hold a random part of each host. A claim comes before each call but the first.
    """
    hosts, chance = lab.scaled(_JUDGED), random.Random(0)
    names = [f"node{number + 1}" for number in range(hosts)]
    with lab.database() as url:
        OURS.manage(url, "db", "sync")
        with OURS.serve(url, 1) as server:
            _add_hosts(server, hosts)
            for _ in range(4 * (hosts // 100)):
                wanted = {"PCPU": chance.randint(1, 8), "MEMORY_MB": chance.randint(1, 16_384)}
                _claim(server, chance.sample(names, 100), wanted, 100, affinity="different-hosts")
        with OURS.serve(url, 1) as server:
            sizes = 1, hosts // 5, hosts
            for (kind, pod), size in itertools.product(_JUDGED_PODS.items(), sizes):
                body = {"containers": containers(*pod), "hosts": names[: max(1, size)]}
                times = []
                for _ in range(1 + lab.runs):
                    times.append((answer := server.call("POST", "/schedule/verdicts", body)).ms)
                    _claim(server, names, {"PCPU": 1}, 1)
                yield {
                    "pod": kind,
                    "hosts": len(body["hosts"]),
                    "fitting": len(answer.json()["fitting"]),
                    "first ms": times[0],
                    "median ms": statistics.median(times[1:]),
                }


def _add_hosts(server: Client, count: int) -> None:
    fleet = node_fleet(f"node[1-{count}]", _NODE_CPUS, _NODE_CPUS)
    fleet["pools"]["node"] |= {"memory_manager_policy": "static", "reserved_memory": ["1Gi"] * 2}
    for number, node in enumerate(fleet["trees"][0]["descendants"]):
        cores = range(number * _NODE_CPUS // 2, (number + 1) * _NODE_CPUS // 2)
        node["cpus"] = {"cores": [[cpu, cpu + _NODE_CPUS] for cpu in cores]}
        node["inventories"]["MEMORY_MB"] = {"total": 65_536}
    server.call("POST", "/fleet/apply", fleet)


def _claim(
    server: Client, hosts: list[str], wanted: dict[str, int], count: int, **more: str
) -> None:
    consumers = [
        {"uuid": str(uuid.uuid4()), "project_id": "p", "user_id": "u"} for _ in range(count)
    ]
    body = {"containers": containers(wanted), "hosts": hosts, "consumers": consumers, **more}
    server.call("POST", "/schedule", body, check=False)


def _sizes(chance: random.Random) -> list[int]:
    return [chance.randint(1, 4) for _ in range(chance.randint(1, 2))]
