"""The extender in this process, between the real service and a stand-in for the API server."""

import contextlib
import threading
from collections import Counter
from types import SimpleNamespace

import pytest
import requests

from placement.client import Retries
from placement.kubernetes import (
    controller,
    lease,
    nodes,
    roster,
    server,
    standing,
    verdicts,
    waiting,
)
from placement.kubernetes.cluster import WOKEN_AT, Cluster
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import USER, node_fleet, pod_spec
from tests.support.processes import servers
from tests.support.processes.commands import wait_until
from tests.support.processes.control_plane import write_kubeconfig
from tests.support.processes.kube_api import ApiServer

CLASSES = {"example.com/gpu": "PGPU"}
NODES = ["split", "roomy"]


class Rig(contextlib.ExitStack):
    def __init__(self, client, folder):
        super().__init__()
        self.client, self.api, self.log = client, ApiServer(), []
        url = self.enter_context(servers.threaded_server(self.api))
        self.callback(self.api.break_watches)
        self.kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": url}, "token")

    def start(self, tls=None, *, waits=True, sample=None, user=USER, hostname=None):
        once = self.client.with_options(retries=Retries(1))
        cluster = Cluster(self.kubeconfig, CLASSES)
        followed = hostname and lease.Lease(cluster, ("placement", "lease"), hostname)
        self.controller = own = controller.Controller(
            once, cluster, user, self.log.append, followed
        )
        self.url = self.enter_context(server.serving_verbs("127.0.0.1:0", tls, own, sample))
        (thread := threading.Thread(target=own.run)).start()
        for undo in (thread.join, own.stop.set):
            self.callback(undo)
        wait_until(lambda: own.is_ready or not waits)
        return self

    def post(self, verb, body):
        return requests.post(f"{self.url}/{verb}", json=body, timeout=30).json()

    def filter(self, name, nodes=NODES):
        answer = self.post("filter", {"Pod": self.api.pods[name], "NodeNames": nodes})
        refused = answer["FailedNodes"] | answer["FailedAndUnresolvableNodes"]
        return SimpleNamespace(nodes=answer["NodeNames"], reasons=refused, **answer)

    def bind(self, name, node):
        pod = {"PodName": name, "PodNamespace": "project", "PodUID": uuid_of(name)}
        return self.post("bind", pod | {"Node": node})["Error"]

    def claims(self):
        """The host of each consumer, by its uuid."""
        return {each["uuid"]: each["hosts"][0]["name"] for each in self.client.consumers()}

    def owners(self):
        return {each["uuid"]: each["user_id"] for each in self.client.consumers()}

    def await_claims(self, **hosts):
        wait_until(lambda: self.claims() == {uuid_of(pod): host for pod, host in hosts.items()})

    def amounts(self, name):
        """What the pod's claim has, by class."""
        held = self.client.get_allocations(uuid_of(name))["allocations"].values()
        return sum((Counter(each["resources"]) for each in held), Counter())

    def await_watch(self):
        """Wait until the extender has followed all changes so far."""
        self.api.add("marker", pod_spec(1, nodeName="split"))
        wait_until(lambda: self.amounts("marker"))
        self.api.delete("marker")
        wait_until(lambda: not self.amounts("marker"))

    def await_waking(self, name):
        wait_until(lambda: WOKEN_AT in self.api.pods[name]["metadata"].get("annotations", {}))


@pytest.fixture
def rig(client, tmp_path, monkeypatch):
    monkeypatch.setattr(controller, "_TICK_SECONDS", 0.1)
    monkeypatch.setattr(standing, "_PATIENCE", 60)
    monkeypatch.setattr(nodes, "_TRAIT_SECONDS", 0)
    monkeypatch.setattr(roster, "_LAG_SECONDS", 0)
    monkeypatch.setattr(verdicts, "RECENT_SECONDS", 600)
    monkeypatch.setattr(waiting, "_LONGEST_PAUSE", 0.1)
    client.apply(node_fleet("split", 3, 2))
    client.apply(node_fleet("roomy", 4, 4, gpus=[1]))
    with Rig(client, tmp_path) as rig:
        yield rig
