"""Pods on hosts with SMT, static memory, GPUs and restricted kubelets, and their correction."""

import itertools

import pytest

from placement.model.fleet.cpus import format_cpu_list
from tests.api.scheduling.test_pods import add, adopt, claim, cpus_of, judge
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import containers, node_fleet, pod_consumer
from tests.support.storage import databases

pytestmark = pytest.mark.usefixtures("verified")

MEMORY, GPU = "MEMORY_MB", {"PGPU": 1}


def add_smt(api, hosts="node", reserved=(), **pool):
    """Two nodes of four cores. Core n has the CPUs n and n + 8."""
    fleet = node_fleet(hosts, 8, 8, pool="smt")
    for number, node in enumerate(fleet["trees"][0]["descendants"]):
        cores = [[cpu, cpu + 8] for cpu in range(4 * number, 4 * number + 4)]
        own = [cpu for core in cores for cpu in core if cpu in reserved]
        node["cpus"] = {"cores": cores, "reserved": own}
        node["inventories"]["PCPU"]["reserved"] = len(own)
    fleet["pools"]["smt"] |= pool
    api.post("/fleet/apply", fleet, expect=200)


def add_memory(api, *sizes, policy="restricted"):
    fleet = node_fleet("node", *[4] * len(sizes), policy=policy)
    for node, size in zip(fleet["trees"][0]["descendants"], sizes, strict=True):
        node["inventories"][MEMORY] = {"total": size}
    api.post("/fleet/apply", fleet, expect=200)


def add_gpus(api, *nodes):
    fleet = node_fleet("node", 4, 4, gpus=nodes)
    for number, each in enumerate(fleet["trees"][0]["descendants"][2:]):
        each["name"] = f"$host:gpu:{address(number)}"
    api.post("/fleet/apply", fleet, expect=200)


def address(number):
    return f"0000:0{number}:00.0"


def held(api, name, resource_class):
    """What a pod has of a class, by the end of each provider's name."""
    providers = api.get("/resource_providers").json["resource_providers"]
    names = {each["uuid"]: each["name"].split(":", 2)[-1] for each in providers}
    own = api.get(f"/allocations/{uuid_of(name)}").json["allocations"]
    amounts = {names[uuid]: each["resources"].get(resource_class) for uuid, each in own.items()}
    return {name: amount for name, amount in amounts.items() if amount}


def report(api, cpus=None, devices=None, memory=None):
    body = {
        "host": "node",
        "pods": {uuid_of(pod): {"c0": own} for pod, own in (cpus or {}).items()},
        "devices": {uuid_of(pod): {"PGPU": own} for pod, own in (devices or {}).items()},
        "memory": {
            uuid_of(pod): {
                name: {"numa_nodes": nodes, "resources": {MEMORY: amount}}
                for name, (nodes, amount) in own.items()
            }
            for pod, own in (memory or {}).items()
        },
    }
    return api.post("/reports/pods", body, expect=200).json


def release(api, name):
    api.delete(f"/allocations/{uuid_of(name)}", expect=204)


def test_hosts_that_differ_only_in_their_threads_get_their_own_verdicts(api):
    add_smt(api, "node[1-2]")
    for host, number in itertools.product(["node1", "node2"], range(5)):
        claim(api, f"{host}-{number}", 1, host=host)
    for name in "node1-0", "node2-4":  # which leaves the CPUs 0, 3, 10, 11, and 2, 3, 10, 11
        release(api, name)

    found = judge(api, ["node1", "node2"], [1], 2, 3)

    assert (bool(found["node1"]), found["node2"]) == (True, None)
    assert claim(api, "pod", [1], 2, host="node1")
    assert cpus_of(api, "pod") == {0, 3, 11}


def test_a_pod_that_keeps_more_than_its_peak_needs_quota_for_it(api):
    add_smt(api)
    claim(api, "first", 1)
    api.put("/quotas/project", {"limits": {"PCPU": 3}}, expect=200)

    assert judge(api, ["node"], 2, project_id="project") == {"node": None}
    assert "quota" in judge(api, ["node"], [1], 2, project_id="project")["node"]


@pytest.mark.parametrize("strategy", ["tight", "spread"])
def test_whole_cores_give_a_pod_the_siblings_of_reserved_cpus_and_nobody_else(api, strategy):
    add_smt(api, reserved=(0, 1), full_cores_only=True)
    body = {"hosts": ["node"], "strategy": strategy, "consumers": [pod_consumer("pod")]}
    groups = {name: {"resources": {"PCPU": n}} for name, n in (("a", 6), ("b", 8))}

    api.post("/schedule", body | {"groups": groups}, expect=409)
    assert judge(api, ["node"], 6, 8) == {"node": None}
    api.post("/schedule", body | {"containers": containers(6, 8)}, expect=200)

    assert format_cpu_list(cpus_of(api, "pod")) == "2-15"


def test_the_pods_of_one_request_get_the_cpus_that_they_would_in_turn(api):
    add_smt(api, "node[1-2]", reserved=[0])
    body = {"containers": containers(1, 1), "hosts": ["node1"], "strategy": "pack"}

    api.post("/schedule", body | {"consumers": [*map(pod_consumer, "abc")]}, expect=200)

    assert all(claim(api, name, 1, 1, host="node2") for name in "xyz")
    assert [cpus_of(api, name) for name in "abc"] == [cpus_of(api, name) for name in "xyz"]


def test_the_pods_of_one_request_get_different_cpus(api):
    add_smt(api)
    body = {"containers": containers(3), "consumers": [*map(pod_consumer, "abcd")]}

    api.post("/schedule", body, expect=200)

    ids = [cpus_of(api, name) for name in "abcd"]
    assert sum(map(len, ids)) == len(set().union(*ids)) == 12


@pytest.mark.parametrize(
    ("policy", "scope", "wanted", "nodes"),
    [
        ("single-numa-node", "container", [3, 3], {"c0": [0], "c1": [1]}),
        ("single-numa-node", "pod", [3, 3], None),
        ("restricted", "container", [3, 3, 2], None),
        ("restricted", "container", [6], {"c0": [0, 1]}),
        ("restricted", "pod", [3, 3, 2], {"c0": [0], "c1": [0, 1], "c2": [1]}),
    ],
)
def test_the_pool_gives_the_policy_and_the_scope(api, policy, scope, wanted, nodes):
    add(api, 4, 4, policy=policy)
    api.request("PATCH", "/pools/node", {"topology_scope": scope}, expect=200)

    fits, placement = judge(api, ["node"], *wanted)["node"] is None, claim(api, "pod", *wanted)

    assert (fits, placement and placement["numa_node_ids"]) == (bool(nodes), nodes)


def test_a_restricted_pool_loosens_no_other_host_and_no_policy_that_is_asked_for(api):
    add(api, 4, 4, hosts="lax", policy="restricted")
    add(api, 4, 4, hosts="strict")
    add(api, 4, 4, hosts="free", policy="dynamic")
    hosts = ["lax", "strict", "free"]

    assert [e is None for e in map(judge(api, hosts, 6).get, hosts)] == [True, False, False]
    assert judge(api, ["lax"], 1, topology_policy="single-numa-node")["lax"]


def test_what_the_kubelet_never_admits_is_not_called_a_lack_of_room(api):
    add(api, 4, 4, policy="restricted", gpus=[0, 1])
    body = {"hosts": ["node"], "containers": containers(GPU | {"PCPU": 6})}

    (refusal,) = api.post("/schedule/verdicts", body, expect=200).json["refused"]

    assert refusal["cause"] == "too_small"
    assert "6 PCPU would lie on 2 NUMA nodes and 1 PGPU on 1" in refusal["reason"]
    misses = api.post("/schedule", body, expect=200).json["explanation"]["near_misses"]
    assert f"on node, {refusal['reason']}" in str(misses)


def test_nodes_that_give_memory_together_serve_no_small_pod_until_they_are_free(api, make_api):
    add_memory(api, 10, 10, 10)
    claim(api, "wide", {MEMORY: 12})

    assert claim(make_api(), "small", {MEMORY: 1})["numa_node_ids"] == {"c0": [2]}
    release(api, "wide")
    assert claim(api, "alone", {MEMORY: 10})["numa_node_ids"] == {"c0": [0]}
    release(api, "small")
    assert claim(api, "next", {MEMORY: 1})["numa_node_ids"] == {"c0": [1]}


def test_memory_follows_the_kubelet_and_an_ended_init_container_gives_its_own_back(api, database):
    add_memory(api, 10, 10, policy="single-numa-node")
    claim(api, "pod", [{MEMORY: 8}], {MEMORY: 3})

    assert report(api, memory={"pod": {"c0": ([0], 8)}})["changes"] == []
    outcome = report(api, memory={"pod": {"c1": ([1], 3)}})

    assert held(api, "pod", MEMORY) == {"numa1": 3}
    assert outcome["changes"] == [
        f"pod {uuid_of('pod')}: MEMORY_MB 8 of node:numa0 -> 3 of node:numa1."
    ]
    before = database.read(databases.contents)
    assert report(api, memory={"pod": {"c1": ([1], 3)}})["changes"] == []
    assert database.read(databases.contents) == before


def test_a_pod_that_was_moved_aside_does_not_shrink_while_it_is_half_admitted(api):
    add(api, 4, 4)
    claim(api, "new", 2, 2)
    adopt(api, "old", 2)
    report(api, {"old": "0-1"})

    report(api, {"old": "0-1", "new": "4-5"})

    assert len(cpus_of(api, "new")) == 4


def test_a_report_tells_which_nodes_give_memory_together(api, make_api):
    add_memory(api, 10, 10)
    claim(api, "pod", {MEMORY: 3})
    other = make_api()
    assert judge(other, ["node"], {MEMORY: 1}) == {"node": None}

    assert report(api, memory={"pod": {"c0": ([0, 1], 3)}})["changes"] == []

    assert judge(other, ["node"], {MEMORY: 1})["node"]
    assert judge(other, ["node"], {MEMORY: 15}) == {"node": None}


def test_devices_follow_the_kubelet_by_id_or_else_by_node(api):
    add_gpus(api, 0, 0, 1, 1)
    for name in "named", "unnamed", "waiting":
        adopt(api, name, GPU)

    outcome = report(api, devices={"named": {address(2): 1}, "unnamed": {"gpu-x": 1}})

    assert outcome["warnings"] == []
    assert [held(api, name, "PGPU") for name in ("named", "unnamed", "waiting")] == [
        {address(number): 1} for number in (2, 3, 0)
    ]


def test_a_pod_with_only_some_of_its_devices_yet_keeps_its_claim(api):
    add_gpus(api, 0, 0, 1, 1)
    claim(api, "pod", GPU, GPU)

    assert report(api, devices={"pod": {address(3): 1}, "gone": {address(0): 0}})["changes"] == []


def test_a_device_that_another_consumer_holds_is_not_given_twice(api):
    add_gpus(api, 0, 1)
    adopt(api, "job", GPU, user="batch")
    adopt(api, "pod", GPU)

    outcome = report(api, devices={"pod": {address(0): 0}})

    assert outcome["warnings"] == [
        f"The PGPU of pod {uuid_of('pod')} has no room where it is here."
    ]
    assert held(api, "pod", "PGPU") == {address(1): 1}


def test_a_pod_that_has_just_ended_is_not_said_to_lack_a_claim(api):
    add(api, 4)
    claim(api, "ended", 2)
    release(api, "ended")

    assert report(api, {"ended": "0-1", "stranger": "2"})["unclaimed"] == [uuid_of("stranger")]
