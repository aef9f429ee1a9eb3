"""The extender beside the stock kube-scheduler, and the verdicts that its filter asks for."""

import itertools
import random
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.client import Client
from benchmarks.installations import OURS
from benchmarks.lab import Lab, needed
from benchmarks.report import Row
from benchmarks.suites.throughput import RATE_HOSTS
from tests.support.calls.pods import containers, node_fleet, pod_spec
from tests.support.processes.control_plane import ControlPlane
from tests.support.processes.hosts import default_server

_NODES, _JUDGED, _NODE_CPUS = 1000, 5000, 16
_PODS_PER_RUN = 150
_UNTIMED = 200  # pods. The scheduler's client may send 100 requests above its rate.
_LIFTED_RATE = 5000  # requests a second
_JUDGED_PODS = {
    "Two containers with CPUs": (3, 5),
    "The same with memory, after an init container": (
        [{"PCPU": 1, "MEMORY_MB": 256}],
        {"PCPU": 3, "MEMORY_MB": 4096},
        {"PCPU": 5, "MEMORY_MB": 16_384},
    ),
}


def own_rate(lab: Lab) -> Iterator[Row]:
    """Pods bound by kube-scheduler alone, with its client rate lifted. It needs --kubernetes.

    This is the work of `rate`: each pod wants 1 to 4 CPUs, and there are as many nodes. All pods
    wait before the scheduler starts, and etcd and the API server share the machine.
    """
    programs, nodes = needed(lab.kubernetes, "--kubernetes"), lab.scaled(RATE_HOSTS)
    pods = [pod_spec(1 + number % 4) for number in range(_pod_count(lab, nodes))]
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), programs) as cluster:
        version = _fill(cluster, nodes, pods)
        cluster.start_scheduler(is_stock=True, client_rate=_LIFTED_RATE)
        bound = _binding_rate(cluster, version, len(pods))
    yield {"Scheduler": "kube-scheduler", "Nodes": nodes, "Pods bound a second": bound}


def rate(lab: Lab) -> Iterator[Row]:
    """Pods bound by kube-scheduler, alone and with the extender. It needs --kubernetes.

    The scheduler has its default client rate. Each pod has one or two containers of 1 to 4
    exclusive CPUs, and all wait before it starts. The nodes have SMT and static memory.

    With the extender it has the configuration in etc/kubernetes, and the service has two
    workers. All the programs share the machine.
    """
    programs, nodes = needed(lab.kubernetes, "--kubernetes"), lab.scaled(_NODES)
    chance = random.Random(0)
    pods = [pod_spec(*_sizes(chance)) for _ in range(_pod_count(lab, nodes))]
    for name, is_stock in {"Alone": True, "With the extender": False}.items():
        with (
            lab.database() as url,
            tempfile.TemporaryDirectory() as folder,
            ControlPlane(Path(folder), programs) as cluster,
        ):
            OURS.manage(url, "db", "sync")
            server = Client(cluster.enter_context(default_server(Path(folder), url, workers=2)))
            version = _fill(cluster, nodes, pods)
            if not is_stock:
                _add_hosts(server, nodes)
                cluster.start_extender(server.url, "admin")
            cluster.start_scheduler(is_stock=is_stock)
            bound = _binding_rate(cluster, version, len(pods))
            claims = server.get("/usages?project_id=default").json()["usages"].get("POD", {})
        yield {
            "kube-scheduler": name,
            "Nodes": nodes,
            "Pods": len(pods),
            "Claims": claims.get("consumer_count", 0),
            "Pods bound a second": bound,
        }


def _pod_count(lab: Lab, nodes: int) -> int:
    return min(_UNTIMED + lab.runs * _PODS_PER_RUN, 2 * nodes)


def _fill(cluster: ControlPlane, nodes: int, pods: Sequence[dict[str, Any]]) -> str:
    """Start the cluster with nodes and waiting pods, and return the version of its list of pods."""
    cluster.start()
    for number in range(nodes):
        cluster.add_node(f"node{number + 1}", 2 * _NODE_CPUS)
    *_, last = (cluster.add_pod(f"pod{number}", spec) for number, spec in enumerate(pods))
    return str(last["metadata"]["resourceVersion"])


def _binding_rate(cluster: ControlPlane, version: str, pods: int) -> float:
    times = [time.perf_counter() for _ in itertools.islice(cluster.bindings(version), pods)]
    times = times[min(_UNTIMED, pods // 2) :]
    return (len(times) - 1) / (times[-1] - times[0])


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
            for kind, pod in _JUDGED_PODS.items():
                row: Row = {"Pod": kind}
                for size in max(1, hosts // 5), hosts:
                    body, times = {"containers": containers(*pod), "hosts": names[:size]}, []
                    for _ in range(1 + lab.runs):
                        times.append(server.call("POST", "/schedule/verdicts", body).ms)
                        _claim(server, names, {"PCPU": 1}, 1)
                    row[f"ms for {size:,} hosts"] = statistics.median(times[1:])
                yield row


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
