"""POST /preempt, and the room that is kept for a pod that has preempted."""

import threading
import time
from types import SimpleNamespace

import pytest

from placement.kubernetes import roster, totals
from placement.kubernetes.budgets import Budgets
from placement.kubernetes.pods import parse
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import pod_spec
from tests.support.processes.kube_api import ApiServer

pytestmark = pytest.mark.usefixtures("verified")

LEAVING = {"deletionTimestamp": "2000-01-01T00:00:00Z"}
REPELLING = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}
# CPUs and priority. `a` and `b` fill the first NUMA node of `roomy`, and the others the second.
FULL = {"a": (3, 5), "b": (1, 1), "c": (2, 6), "d": (1, 2), "e": (1, 3)}


@pytest.fixture
def full(rig):
    rig.api.nodes["roomy"] = {"cpu": "8", "memory": "64Gi", "pods": "110"}
    for name, (cpus, priority) in FULL.items():
        spec = pod_spec(cpus, priority=priority, nodeName="roomy")
        rig.api.add(name, spec, labels={"app": name}, creationTimestamp=name)
    return rig.start()


def preempt(rig, spec, victims, violations=0, *, name="urgent", nominated=None):
    """Return the victims and violations on `roomy`, or None. Another node must pass unchanged."""
    pod = rig.api.add(name, {"priority": 10} | spec)
    pod["status"]["nominatedNodeName"] = nominated
    other = {"Pods": [{"UID": "any"}], "NumPDBViolations": 1}
    own = {"Pods": [{"UID": uuid_of(each)} for each in victims], "NumPDBViolations": violations}
    offered = {"other": other} | ({"roomy": own} if victims else {})
    answer = rig.post("preempt", {"Pod": pod, "NodeNameToMetaVictims": offered})
    nodes = answer["NodeNameToMetaVictims"]
    assert nodes["other"] == other
    if found := nodes.get("roomy"):
        names = {uuid_of(each): each for each in rig.api.pods}
        return "".join(names[each["UID"]] for each in found["Pods"]), found["NumPDBViolations"]
    return None


def budget(selector, **status):
    metadata = {"namespace": "project", "name": "guard"}
    return {"metadata": metadata, "spec": {"selector": selector}, "status": status}


def guard(*names):
    return budget({"matchExpressions": [{"key": "app", "operator": "In", "values": names}]})


def test_the_fewest_victims_that_free_a_numa_node_replace_the_schedulers(full):
    assert preempt(full, pod_spec(3), "edb") == ("a", 0)
    assert preempt(full, pod_spec(4), "ab") == ("ab", 0)
    assert preempt(full, pod_spec(2, priority=5), "db") == ("ed", 0)


def test_a_node_is_dropped_where_nothing_helps(full, client, gateway):
    assert preempt(full, pod_spec(5), "aedb") is None
    assert preempt(full, pod_spec(3, priority=5), "edb") is None
    assert preempt(full, pod_spec(3), ["unknown"]) is None
    client.set_quota("project", {"PCPU": 2})
    assert preempt(full, pod_spec(3), "edb") is None
    client.delete_quota("project")
    gateway.down = True
    assert preempt(full, pod_spec(3), "edb") is None


def test_the_victims_also_make_room_in_the_nodes_totals(full):
    full.api.nodes["roomy"]["memory"] = "320Mi"  # each pod has 64
    assert preempt(full, pod_spec(3, limits={"memory": "128Mi"}), "edb") == ("ab", 0)

    full.api.nodes["roomy"] |= {"memory": "64Gi", "pods": "5"}
    full.api.add("earlier", pod_spec("1m", priority=10))
    full.api.change("earlier", status={"nominatedNodeName": "roomy"})
    full.await_watch()
    assert preempt(full, pod_spec(2), "edb") == ("ab", 0)


def test_victims_that_may_be_in_the_way_otherwise_stay_victims(full):
    claimed = pod_spec(3, volumes=[{"name": "data", "persistentVolumeClaim": {}}])

    assert preempt(full, claimed, "edb") == ("a", 0)
    full.api.change("e", spec={"volumes": claimed["volumes"]})
    full.await_watch()
    assert preempt(full, claimed, "edb") == ("ae", 0)
    assert preempt(full, pod_spec(3, affinity=REPELLING), "edb") == ("aedb", 0)
    assert preempt(full, pod_spec(3, volumes=[{"name": "x", "emptyDir": {}}]), "edb") == ("a", 0)
    assert preempt(full, pod_spec(1), "eb") == ("eb", 0)  # the totals need only one
    full.api.change("d", spec={"affinity": REPELLING})
    full.await_watch()
    assert preempt(full, pod_spec(3), "edb") == ("ad", 0)


def test_no_more_budgets_are_broken_than_by_the_schedulers_victims(full):
    full.api.budgets = [guard("a")]
    assert preempt(full, pod_spec(3), "edb") == ("cd", 0)
    assert preempt(full, pod_spec(3), "edb", 1) == ("cd", 0)  # it has counted one that it spared
    full.api.budgets = [guard("a", "c")]
    assert preempt(full, pod_spec(3), "edb") is None
    full.api.budgets = [guard("a", "b", "d")]
    assert preempt(full, pod_spec(3), "edb", 2) == ("a", 1)


def test_no_budget_is_broken_where_the_scheduler_would_have_chosen_a_node_that_breaks_none(full):
    full.api.budgets = [guard(*FULL)]
    pod = full.api.add("urgent", pod_spec(3, priority=10))
    victims = [{"UID": uuid_of(each)} for each in "edb"]
    offered = {"roomy": {"Pods": victims, "NumPDBViolations": 3}}

    def chosen(**more):
        answer = full.post("preempt", {"Pod": pod, "NodeNameToMetaVictims": offered | more})
        return list(answer["NodeNameToMetaVictims"])

    assert chosen() == ["roomy"]
    assert chosen(split={"Pods": [{"UID": "unknown"}], "NumPDBViolations": 0}) == []


def test_the_mirror_of_a_static_pod_is_no_victim(full):
    full.api.change("a", metadata={"annotations": {"kubernetes.io/config.mirror": "x"}})
    full.await_watch()

    assert preempt(full, pod_spec(3), "edb") == ("cd", 0)


def test_pods_that_have_preempted_elsewhere_count_against_the_quota(full, client):
    client.set_quota("project", {"PCPU": 8})
    assert preempt(full, pod_spec(3), "edb") == ("a", 0)
    full.api.add("first", pod_spec(1, priority=10))
    full.api.change("first", status={"nominatedNodeName": "split"})
    full.await_watch()

    assert preempt(full, pod_spec(3), "edb") == ("ab", 0)


def test_a_pod_goes_to_a_kept_node_if_the_preemptor_still_fits(full):
    for name in "de":
        full.api.delete(name)
    full.api.change("a", metadata=LEAVING)
    full.api.delete("b")
    for name, cpus, priority in ("urgent", 4, 10), ("beside", 2, 1), ("in-the-way", 1, 1):
        full.api.add(name, pod_spec(cpus, priority=priority))
    full.api.change("urgent", status={"nominatedNodeName": "roomy"})
    full.await_watch()

    assert [bool(full.filter(e, ["roomy"]).nodes) for e in ("beside", "in-the-way")] == [
        True,
        False,
    ]
    assert full.bind("beside", "roomy") == ""


def test_a_preemption_waits_for_the_extender_to_take_over(full):
    full.controller.is_active.clear()
    threading.Timer(0.2, full.controller.is_active.set).start()

    assert preempt(full, pod_spec(3), "edb") == ("a", 0)


def test_a_capital_exponent_is_no_huge_amount():
    assert totals.amounts({"a": "1E9", "b": "1E", "c": "12E-1"}) == {"a": 10**9, "b": 2**53, "c": 2}


def test_a_terminating_pod_costs_nothing_and_is_named_only_if_no_other_is(full):
    full.api.budgets = [guard("c")]
    full.api.change("c", metadata=LEAVING)
    full.await_watch()

    assert preempt(full, pod_spec(3), "edb") == ("d", 0)
    assert preempt(full, pod_spec(2), "db") == ("c", 0)


def test_a_pod_whose_victims_are_leaving_evicts_no_more(full):
    full.api.nodes["split"] = {"cpu": "5"}
    full.api.add("f", pod_spec(3, nodeName="split"))
    full.api.change("a", metadata=LEAVING)
    pod = full.api.add("urgent", pod_spec(3, priority=10))
    full.api.change("urgent", status={"nominatedNodeName": "roomy"})
    full.await_watch()
    offered = {"split": {"Pods": [{"UID": uuid_of("f")}], "NumPDBViolations": 0}}

    answer = full.post("preempt", {"Pod": pod, "NodeNameToMetaVictims": offered})

    assert answer == {"NodeNameToMetaVictims": {}}


def test_a_pod_that_is_tried_again_amid_its_evictions_evicts_no_more(full):
    def again(*victims):
        offered = {"Pods": [{"UID": uuid_of(each)} for each in victims], "NumPDBViolations": 0}
        asked = {"Pod": full.api.pods["urgent"], "NodeNameToMetaVictims": {"roomy": offered}}
        return full.post("preempt", asked)["NodeNameToMetaVictims"]

    assert preempt(full, pod_spec(2, priority=5), "db") == ("ed", 0)
    full.api.change("urgent", status={"nominatedNodeName": "roomy"})
    for victim in "ed":
        full.api.delete(victim)
        full.await_watch()
        assert again("b") == {}


def test_a_pod_that_the_scheduler_may_not_have_seen_is_no_victim(full, monkeypatch):
    full.api.delete("a")
    full.await_watch()
    monkeypatch.setattr(roster, "_LAG_SECONDS", 600)
    full.api.add("f", pod_spec(3, nodeName="roomy"))
    full.await_watch()

    assert preempt(full, pod_spec(3), "edb") == ("cd", 0)


def test_the_freed_room_is_kept_for_the_preemptor_and_not_for_good(full, monkeypatch):
    for name, priority in (("urgent", 10), ("equal", 10), ("higher", 11)):
        full.api.add(name, pod_spec(3, priority=priority))
    full.api.add("shared", pod_spec("500m"))
    full.api.change("urgent", status={"nominatedNodeName": "roomy"})
    full.await_watch()
    full.api.delete("a", is_seen=False)  # kube-scheduler has seen it first

    passing = [
        e for e in ("urgent", "equal", "higher", "shared") if full.filter(e, ["roomy"]).nodes
    ]

    assert passing == ["urgent", "higher", "shared"]
    assert "kept for a pod that has preempted" in full.bind("equal", "roomy")
    later = SimpleNamespace(time=lambda: time.time() + 31, monotonic=time.monotonic)
    monkeypatch.setattr(roster, "time", later)
    full.await_waking("equal")


def test_a_second_preemptor_does_not_count_on_the_firsts_room(full):
    full.api.add("first", pod_spec(3, priority=10))
    full.api.change("first", status={"nominatedNodeName": "roomy"})
    full.api.change("a", metadata=LEAVING)
    full.await_watch()
    assert preempt(full, pod_spec(3), "aedb") is None

    full.api.delete("a")
    full.await_watch()

    assert preempt(full, pod_spec(3), "edb") == ("cd", 0)
    full.await_claims(**dict.fromkeys("bcde", "roomy"))


def test_a_malformed_request_is_named(full):
    def error(**more):
        return full.post("preempt", {"Pod": full.api.pods["a"], **more})["Error"]

    assert "nodeCacheCapable" in error(NodeNameToVictims={})
    assert "no node has such a name" in error(NodeNameToMetaVictims={"../x": {}})


def test_totals_are_counted_as_the_scheduler_counts_them():
    def container(name, cpu, **more):
        return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}

    def cpu(status=None, **more):
        return totals.of_pod({"containers": [container("app", "2")], **more}, status or {})["cpu"]

    sidecar, setup = container("side", "1", restartPolicy="Always"), container("setup", "2500m")
    before = {"containerStatuses": [{"name": "app", "allocatedResources": {"cpu": "1"}}]}
    refused = {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}

    assert (cpu(initContainers=[setup, sidecar]), cpu(initContainers=[sidecar, setup])) == (
        3000,
        3500,
    )
    assert cpu(resources={"requests": {"cpu": "4"}}, overhead={"cpu": "1m"}) == 4001
    assert (cpu(before), cpu(before | refused)) == (2000, 1000)


@pytest.mark.parametrize(
    ("given", "violations"),
    [
        (budget({"matchLabels": {"app": "a"}}), 2),
        (budget({"matchLabels": {"app": "a"}}, disruptionsAllowed=1), 1),
        (budget({"matchLabels": {"app": "a"}}, disruptedPods={"pod": ""}), 0),
        (budget({"matchLabels": {"app": "a", "tier": "b"}}), 0),
        (budget({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["b"]}]}), 2),
        (budget({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}), 0),
        (budget({}), 0),
        (guard("a") | {"metadata": {"namespace": "other", "name": "guard"}}, 0),
    ],
)
def test_budgets_are_read_as_the_scheduler_reads_them(given, violations):
    pod = parse(ApiServer().add("pod", pod_spec(1), labels={"app": "a"}), {})

    assert Budgets([given]).violations([pod, pod]) == violations
