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


def rate(lab: Lab) -> Iterator[Row]:
    """Pods bound by kube-scheduler at its default client rate, alone and with the extender.

    Each pod has one or two containers of 1 to 4 exclusive CPUs, and all wait before the scheduler
    starts. With the extender it has the configuration in etc/kubernetes, and the service has two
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
    """POST /schedule/verdicts for a pod of two containers, on two-node hosts and one worker.

    Pods hold a random part of each host. A claim comes before each call but the first.
    """
    hosts, chance = lab.scaled(_JUDGED), random.Random(0)
    names = [f"node{number + 1}" for number in range(hosts)]
    with lab.database() as url:
        OURS.manage(url, "db", "sync")
        with OURS.serve(url, 1) as server:
            _add_hosts(server, hosts)
            for _ in range(hosts // 100):
                for _ in range(4):
                    some = chance.sample(names, 100)
                    _claim(server, some, [chance.randint(1, 8)], 100, affinity="different-hosts")
        with OURS.serve(url, 1) as server:
            for size in (1, hosts // 5, hosts):
                body = {"containers": containers(3, 5), "hosts": names[: max(1, size)]}
                times = []
                for _ in range(1 + lab.runs):
                    times.append((answer := server.call("POST", "/schedule/verdicts", body)).ms)
                    _claim(server, names, [1], 1)
                yield {
                    "hosts": len(body["hosts"]),
                    "fitting": len(answer.json()["fitting"]),
                    "first ms": times[0],
                    "median ms": statistics.median(times[1:]),
                }


def _add_hosts(server: Client, count: int) -> None:
    server.call("POST", "/fleet/apply", node_fleet(f"node[1-{count}]", _NODE_CPUS, _NODE_CPUS))


def _claim(server: Client, hosts: list[str], sizes: list[int], count: int, **more: str) -> None:
    consumers = [
        {"uuid": str(uuid.uuid4()), "project_id": "p", "user_id": "u"} for _ in range(count)
    ]
    body = {"containers": containers(*sizes), "hosts": hosts, "consumers": consumers, **more}
    server.call("POST", "/schedule", body, check=False)


def _sizes(chance: random.Random) -> list[int]:
    return [chance.randint(1, 4) for _ in range(chance.randint(1, 2))]
