"""The extender with a real etcd, kube-apiserver and kube-scheduler: `make test-kubernetes`."""

import contextlib
import signal
import uuid
from collections import Counter

import pytest
import requests

from placement.client import Client
from placement.service import tokens
from tests.support.calls.pods import SHARED_USER, containers, node_fleet, pod_spec
from tests.support.processes import hosts
from tests.support.processes.commands import wait_until
from tests.support.processes.control_plane import LEASE, PODS, ControlPlane, kill

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster:
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        cluster.start()
        for name, value in (("middle", 10), ("urgent", 1000)):
            cluster.create(kind | {"metadata": {"name": name}, "value": value})
        yield cluster


class Site:
    """The service with token authentication, the extender with a scheduler's, and the scheduler."""

    def __init__(self, cluster, database, url, folder, stack):
        self.cluster, self.url, self.folder, self._stack = cluster, url, folder, stack
        self.client = Client(url, database.write(tokens.create, ["admin"]))
        self._token = database.write(tokens.create, ["scheduler"])

    def add_nodes(self, names, *sizes, **more):
        self.client.apply(node_fleet(",".join(names), *sizes, pool=names[0], **more))
        for name in names:
            # More than the NUMA nodes have, so that only the extender can refuse.
            self.cluster.add_node(name, 2 * sum(sizes), **{"nvidia.com/gpu": "8"})

    def start_extender(self, pod=None):
        self.extender = self.cluster.start_extender(self.url, self._token, pod=pod)
        self._stack.callback(kill, self.extender)
        return self.extender

    def start_scheduler(self, pod=None):
        process = self.cluster.start_scheduler(pod=pod, prioritizeVerb="prioritize", weight=1)
        self._stack.callback(kill, process)
        return process

    def node_of(self, name):
        wait_until(lambda: "nodeName" in self.cluster.pod(name)["spec"])
        return self.cluster.pod(name)["spec"]["nodeName"]

    def await_refusal(self, name, words):
        wait_until(lambda: words in str(self.cluster.pod(name)["status"].get("conditions")))

    def bound(self):
        pods = self.cluster.call("GET", PODS)["items"]
        return {
            e["metadata"]["uid"]: e["spec"]["nodeName"] for e in pods if "nodeName" in e["spec"]
        }

    def terminating(self):
        pods = self.cluster.call("GET", PODS)["items"]
        return {e["metadata"]["name"] for e in pods if "deletionTimestamp" in e["metadata"]}

    def claims(self):
        return {each["uuid"]: each["hosts"][0]["name"] for each in self.client.consumers()}


@pytest.fixture
def bare_site(cluster, database, database_url, tmp_path):
    hosts.write_config(tmp_path, database_url, "[api]\nauth_strategy = token")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(
            hosts.hosted([*hosts.DEFAULT_SERVER, hosts.APPLICATION], tmp_path)
        )
        stack.callback(cluster.clear)
        yield Site(cluster, database, url, tmp_path, stack)


@pytest.fixture
def site(bare_site):
    bare_site.start_extender()
    bare_site.start_scheduler()
    return bare_site


def test_a_pod_goes_to_the_node_that_can_align_it_or_waits(site, cluster):
    site.add_nodes(["split"], 3, 2)
    site.add_nodes(["fitting"], 4, 1)

    cluster.add_pod("first", pod_spec(4))
    assert site.node_of("first") == "fitting"
    cluster.add_pod("second", pod_spec(4))
    site.await_refusal("second", "1 placement: no NUMA node has 4 exclusive CPUs")
    cluster.call("PATCH", f"{PODS}/first/status", {"status": {"phase": "Succeeded"}})

    assert site.node_of("second") == "fitting"
    assert list(site.claims()) == [cluster.pod("second")["metadata"]["uid"]]


def test_a_quota_is_named_and_a_device_is_aligned(site, cluster):
    site.add_nodes(["node"], 4, 4, gpus=[1])
    site.client.set_quota("default", {"PGPU": 0})

    uid = cluster.add_pod("pod", pod_spec(2, limits={"nvidia.com/gpu": "1"}))["metadata"]["uid"]
    site.await_refusal("pod", "the quota of project default is 0 nvidia.com/gpu")
    site.client.delete_quota("default")

    assert site.node_of("pod") == "node"
    assert site.client.get_consumer(uid)["numa_node_ids"] == {"c0": [1]}


def test_an_urgent_pod_that_cannot_be_aligned_evicts_nobody(site, cluster):
    site.add_nodes(["node"], 4, 4)
    cluster.add_pod("shared", pod_spec("14500m"))  # so that by its totals the node is full
    site.node_of("shared")

    cluster.add_pod("urgent", pod_spec(5, priorityClassName="urgent"))
    site.await_refusal("urgent", "Insufficient cpu")

    assert "nominatedNodeName" not in cluster.pod("urgent")["status"]
    assert "deletionTimestamp" not in cluster.pod("shared")["metadata"]


def test_victims_free_a_numa_node_and_spare_a_budget(site, cluster):
    site.client.apply(node_fleet("node", 4, 4))
    cluster.add_node("node", 8)
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    cluster.create(  # without a controller, it allows no disruption
        budget
        | {"metadata": {"name": "guard", "namespace": "default"}}
        | {"spec": {"selector": {"matchLabels": {"app": "guarded"}}}}
    )
    # The first NUMA node would cost one victim, but that one is guarded.
    for name, cpus in (("guarded", 4), ("a", 2), ("b", 1), ("c", 1)):
        cluster.add_pod(name, pod_spec(cpus), app=name)
        site.node_of(name)

    cluster.add_pod("urgent", pod_spec(4, priorityClassName="urgent"))

    wait_until(lambda: site.terminating() == {"a", "b", "c"})
    for name in "abc":
        cluster.delete_pod(name)  # as its kubelet would
    assert (site.node_of("urgent"), site.terminating()) == ("node", set())
    assert site.bound() == site.claims()


def test_two_preemptors_replace_the_schedulers_victims(site, cluster):
    site.client.apply(node_fleet("node", 4, 4, 4))
    cluster.add_node("node", 12)
    # By totals, the cheapest victims are the small pods, of which each NUMA node has one.
    for number in range(3):
        for name, spec in (
            ("large", pod_spec(3, priorityClassName="middle")),
            ("small", pod_spec(1)),
        ):
            cluster.add_pod(f"{name}{number}", spec)
            site.node_of(f"{name}{number}")

    for name in ("first", "second"):
        cluster.add_pod(name, pod_spec(3, priorityClassName="urgent"))

    evicted = []
    for _ in range(2):
        wait_until(site.terminating)
        evicted += site.terminating()
        cluster.delete_pod(evicted[-1])
    assert site.node_of("first") == site.node_of("second") == "node"
    assert ([name[:-1] for name in evicted], site.terminating()) == (["large"] * 2, set())
    assert site.bound() == site.claims()


@pytest.mark.parametrize("fate", ["paused", "without its extender"])
def test_a_standby_takes_over(bare_site, cluster, fate):
    site = bare_site
    site.add_nodes(["node"], 4, 4)
    extender, scheduler = site.start_extender("first"), site.start_scheduler("first")
    for name in ("ending", "staying"):
        cluster.add_pod(name, pod_spec(4))
        site.node_of(name)
    site.start_extender("second")
    site.start_scheduler("second")
    cluster.add_pod("waiting", pod_spec(4))
    site.await_refusal("waiting", "1 placement: ")

    if fate == "paused":
        extender.suspend()
        scheduler.suspend()
    else:
        kill(extender)
        scheduler.terminate()  # as the kubelet does when its liveness probe fails
    cluster.delete_pod("ending")

    assert site.node_of("waiting") == "node"
    assert cluster.call("GET", LEASE)["spec"]["holderIdentity"].startswith("second_")
    if fate == "paused":
        extender.resume()
        uid = cluster.add_pod("late", pod_spec("500m", schedulerName="nobody"))["metadata"]["uid"]
        late = {"PodNamespace": "default", "PodName": "late", "PodUID": uid, "Node": "node"}
        answer = requests.post(f"http://{cluster.addresses['first']}/bind", json=late, timeout=30)
        assert "not the leader" in answer.json()["Error"]
    assert site.bound() == site.claims()


def test_a_binding_passes_admission(site, cluster):
    site.add_nodes(["node"], 4, 4)
    named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "denied"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/binding"]}]},
        "validations": [{"expression": "!object.metadata.name.startsWith('denied')"}],
    }
    cluster.create(named | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    use = {"policyName": "denied", "validationActions": ["Deny"]}
    cluster.create(named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": use})
    cluster.add_pod("denied", pod_spec(1, schedulerName="nobody"))
    wait_until(lambda: "ValidatingAdmissionPolicy" in cluster.try_binding("denied", "node"))

    for name, cpus in (("denied-aligned", 2), ("denied-shared", "500m")):
        cluster.add_pod(name, pod_spec(cpus))
        site.await_refusal(name, "ValidatingAdmissionPolicy")

    wait_until(lambda: site.bound() == site.claims() == {})


def test_of_the_shared_names_claims_only_the_clusters_own_are_touched(site, cluster):
    site.add_nodes(["node"], 4, 4)
    kill(site.extender)
    uids = {
        name: cluster.add_pod(name, pod_spec(2, nodeName="node"))["metadata"]["uid"]
        for name in ("running", "ended", "deleted")
    }
    uids["another cluster's"] = str(uuid.uuid4())
    for uid in uids.values():
        owner = {"project_id": "default", "user_id": SHARED_USER, "consumer_type": "POD"}
        site.client.adopt("node", containers(2), owner | {"uuid": uid})
    cluster.call("PATCH", f"{PODS}/ended/status", {"status": {"phase": "Succeeded"}})
    pod = {"kind": "Pod", "namespace": "default", "name": "deleted", "uid": uids["deleted"]}
    event = {"metadata": {"name": "killing", "namespace": "default"}, "involvedObject": pod}
    cluster.create(
        {"apiVersion": "v1", "kind": "Event", "reason": "Killing"} | event
    )  # a kubelet's
    cluster.delete_pod("deleted")

    site.start_extender()

    wait_until(lambda: len(site.claims()) == 2)
    wait_until(lambda: site.client.get_consumer(uids["running"])["user_id"] != SHARED_USER)
    assert {each["uuid"]: each["user_id"] for each in site.client.consumers()} == {
        uids["running"]: cluster.user_id,
        uids["another cluster's"]: SHARED_USER,
    }


@pytest.mark.parametrize("is_killed", [False, True], ids=["undisturbed", "with a killed extender"])
def test_a_burst_of_200_pods_fills_150_places(site, cluster, is_killed):
    site.add_nodes([f"node{number}" for number in range(25)], 7, 7)

    for number in range(200):
        cluster.add_pod(f"pod{number}", pod_spec(2))
        if is_killed and number >= 60 and site.extender.poll() is None and site.claims():
            kill(site.extender)
    if is_killed:
        kill(site.extender)
        cluster.call("DELETE", PODS, fieldSelector="spec.nodeName=node0", gracePeriodSeconds=0)
        unbound = {"uuid": cluster.pod("pod199")["metadata"]["uid"], "project_id": "default"}
        owner = {"user_id": cluster.user_id, "consumer_type": "POD"}
        if unbound["uuid"] not in site.claims():  # as if it had died between claim and binding
            site.client.adopt("node1", containers(1), unbound | owner)
        site.start_extender()

    wait_until(lambda: len(site.bound()) >= 150 and site.bound() == site.claims())
    assert set(Counter(site.bound().values()).values()) == {6}


def test_an_outage_holds_up_only_the_pods_that_need_alignment(site, cluster):
    site.add_nodes(["node"], 4, 4)
    cluster.add_pod("ending", pod_spec(4))
    site.node_of("ending")
    workers = hosts.master(site.folder).children()
    for each in workers:
        each.send_signal(signal.SIGSTOP)
    try:
        cluster.add_pod("aligned", pod_spec(4))
        cluster.add_pod("plain", pod_spec("500m"))
        cluster.add_pod("direct", pod_spec(3, nodeName="node"))
        cluster.delete_pod("ending")
        assert site.node_of("plain") == "node"
        site.await_refusal("aligned", "placement: the service is not answering")
    finally:
        for each in workers:
            each.send_signal(signal.SIGCONT)

    assert site.node_of("aligned") == "node"
    assert site.claims().keys() == {
        cluster.pod(e)["metadata"]["uid"] for e in ("aligned", "direct")
    }
