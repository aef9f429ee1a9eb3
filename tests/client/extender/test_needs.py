"""What the extender claims for a pod: memory, resizes, and classes that cannot be counted."""

import pytest

from placement.kubernetes import pods, words
from placement.model.fleet.hardware import divided_trait
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import containers, node_fleet, pod_consumer, pod_spec
from tests.support.processes.commands import wait_until
from tests.support.processes.extender import CLASSES
from tests.support.processes.kube_api import ApiServer

pytestmark = pytest.mark.usefixtures("verified")

GPU, PAGES = {"example.com/gpu": "1"}, "CUSTOM_HUGEPAGES_2M"


def in_force(cpus):
    return {"containerStatuses": [{"name": "c0", "allocatedResources": {"cpu": cpus}}]}


def test_every_container_of_a_guaranteed_pod_has_memory_and_huge_pages():
    def needs(spec, qos="Guaranteed"):
        return [
            dict(e.resources) for e in pods.parse(ApiServer().add("a", spec, qos), {}).containers
        ]

    limits = {"memory": "100M", "hugepages-2Mi": "1Gi", "hugepages-1Gi": "2Gi"}

    assert needs(pod_spec("500m", limits=limits)) == [
        {"MEMORY_MB": 96, PAGES: 512, "CUSTOM_HUGEPAGES_1G": 2}
    ]
    assert needs(pod_spec(1, limits=limits), "Burstable") == []
    assert needs(pod_spec(1, resources={"limits": {"cpu": "2"}})) == []


def test_a_reason_has_the_words_of_kubernetes():
    text = f"no NUMA node has 64 MEMORY_MB, 2 PGPU and 8 {PAGES}; MEMORY_MB or {PAGES}"

    assert words.plain(text, CLASSES) == (
        "no NUMA node has 64 MiB of memory, 2 example.com/gpu and 8 pages of hugepages-2Mi; "
        "memory or hugepages-2Mi"
    )


def test_memory_is_claimed_only_where_it_is_static(rig, client):
    fleet = node_fleet("static", 2, 2, policy="restricted")
    fleet["pools"]["static"] |= {"memory_manager_policy": "static", "reserved_memory": ["1Mi"]}
    for each in fleet["trees"][0]["descendants"]:
        each["inventories"]["MEMORY_MB"] = {"total": 100}
    client.apply(fleet)
    rig.start().api.add("large", pod_spec("500m", limits={"memory": "1Gi"}))
    for name, node in (("a", "static"), ("b", "roomy")):
        rig.api.add(name, pod_spec(1))
        assert rig.bind(name, node) == ""

    found = rig.filter("large", ["static", "roomy"])

    assert (rig.amounts("a"), rig.amounts("b")) == ({"PCPU": 1, "MEMORY_MB": 64}, {"PCPU": 1})
    assert (found.nodes, "1024 MiB of memory" in found.reasons["static"]) == (["roomy"], True)


def test_a_claim_follows_the_size_in_force_and_not_the_one_that_is_wished(rig, client):
    for name, cpus in (("whole", "2"), ("fraction", "1500m"), ("grown", "2")):
        rig.api.add(name, pod_spec(4, nodeName="roomy"))["status"] |= in_force(cpus)
    before = {"containers": containers(1), "hosts": ["roomy"], "consumers": [pod_consumer("grown")]}
    client.schedule(before)  # it has grown while the extender was away

    rig.start()
    assert [rig.amounts(name)["PCPU"] for name in ("whole", "fraction", "grown")] == [2, 0, 2]

    rig.api.change("whole", spec=pod_spec(3))
    rig.api.change("fraction", status=in_force("4"))
    rig.api.change("grown", status=in_force("500m"))
    rig.await_watch()
    assert [rig.amounts(name)["PCPU"] for name in ("whole", "fraction", "grown")] == [2, 4, 0]


def test_a_corrected_claim_is_left_as_it_is(rig, client, gateway):
    (setup,) = pod_spec(1, limits=GPU)["containers"]
    spec = pod_spec(2, initContainers=[setup | {"name": "setup"}], nodeName="roomy")
    rig.api.add("pod", spec)
    rig.start()
    claim = client.get_allocations(uuid_of("pod"))
    (numa,) = (uuid for uuid, each in claim["allocations"].items() if "PCPU" in each["resources"])
    client.set_allocations(
        uuid_of("pod"), claim | {"allocations": {numa: {"resources": {"PCPU": 3}}}}
    )
    gateway.requests.clear()

    rig.start()  # another, which knows nothing of the first

    assert rig.amounts("pod") == {"PCPU": 3}
    assert "DELETE" not in {each.method for each in gateway.requests}


def test_a_class_that_a_kubelet_divides_is_not_counted(rig, client):
    for number in range(3):
        rig.api.add(f"share{number}", pod_spec(1, limits=GPU, nodeName="roomy"))
    rig.start().api.add("new", pod_spec(1, limits=GPU))
    assert rig.filter("new", ["roomy"]).nodes == []
    client.ensure_trait(trait := divided_trait("PGPU"))
    root = client.find_provider("roomy")

    body = {"traits": [trait], "resource_provider_generation": root["generation"]}
    client.request("PUT", f"/resource_providers/{root['uuid']}/traits", body)

    assert (rig.filter("new").nodes, rig.bind("new", "roomy")) == (["roomy"], "")
    assert client.get_usages("project")["POD"] == {"PCPU": 4, "consumer_count": 4}


def test_a_class_that_cannot_be_adopted_closes_the_node_only_to_its_users(rig, client):
    client.adopt("roomy", containers({"PGPU": 1}), pod_consumer("job", "batch"))
    rig.api.add("old", pod_spec(3, limits=GPU, nodeName="roomy"))
    rig.start().api.add("cpus", pod_spec(1))
    rig.api.add("device", pod_spec(1, limits=GPU))

    assert rig.amounts("old") == {"PCPU": 3}
    assert "so roomy gets no pod with PGPU" in rig.log[-1]
    assert "cannot be recorded yet" in rig.filter("device").reasons["roomy"]
    assert rig.bind("cpus", "roomy") == ""
    client.delete_allocations(uuid_of("job"))
    wait_until(lambda: rig.amounts("old") == {"PCPU": 3, "PGPU": 1})
    wait_until(lambda: "recorded" not in rig.filter("device").reasons["roomy"])
