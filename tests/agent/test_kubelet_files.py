"""What the agent makes of the kubelet's files, without a service."""

import json

import pytest

from placement.agent.describe.tree import describe
from placement.agent.hardware import discover
from placement.agent.kubelet import checkpoints, contradictions
from placement.agent.kubelet.checkpoints import CPU_FILE, DEVICE_FILE, MEMORY_FILE
from placement.agent.kubelet.watcher import Watcher
from placement.model.descriptions.pools import NO_POOL, CpuPolicy, Pool
from tests.support.processes.kubelets import cpu_state, device_state, memory_state, write
from tests.support.processes.sysfs import two_nodes

MIB = 2**20
A, B = "GPU-aaaaaaaa", "GPU-bbbbbbbb"
GOOD = cpu_state({"p": {"c0": "1,5"}}) | memory_state() | device_state([A, B])


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    tree = two_nodes(tmp_path_factory.mktemp("host"))
    return discover(tree.nvidia("0000:01:00.0", 0, A).nvidia("0000:02:00.0", 1, B, 1).root)


def read(folder, files, needs_memory=False):
    write(folder, files)
    return checkpoints.read(folder, needs_memory=needs_memory)


def test_a_newer_kubelet_wraps_its_state_as_text(tmp_path):
    sizes = {"memory": MIB + 1, "hugepages-2Mi": 6 * MIB, "hugepages-1Gi": 0}
    files = cpu_state({"p": {"c0": "1,5"}}) | memory_state({"p": {"c0": ([0, 1], sizes)}})

    found = read(tmp_path, {name: {"data": json.dumps(each)} for name, each in files.items()})

    assert found.cpus.exclusive == {("p", "c0"): {1, 5}}
    assert found.memory.given == {("p", "c0"): ({0, 1}, {"MEMORY_MB": 2, "CUSTOM_HUGEPAGES_2M": 3})}


def test_a_device_has_a_numa_node_only_if_its_plugin_names_one(tmp_path):
    found = read(tmp_path, device_state([], {"p": {-1: ["a"], 0: ["b", "c"], 1: ["c"]}}))

    assert {each.id: each.numa_node for each in found.devices.given} == {
        "a": None,
        "b": 0,
        "c": None,
    }


BAD = [
    *(({name: text}, "half written") for name in GOOD for text in ("", '{"Data": {')),
    *(({name: "[]"}, "not in the form") for name in GOOD),
    (cpu_state({"p": "2,6"}), "not in the form"),
    (cpu_state({"p": {"c0": "6-2"}}), "not a CPU list"),
    (cpu_state({"p": {"": "2"}}), "not a name"),
    (memory_state({"p": {"c0": ([0], {"memory": -1})}}), "'-1' is not a whole number"),
    (memory_state({"p": {"c0": ([0], {"hugepages-big": 1})}}), "'big' is not a memory quantity"),
    (memory_state({"p": {"c0": ([], {"memory": 1})}}), "on no NUMA node"),
    (device_state(A), "not a list of device ids"),
    (device_state([A], {"p": {"left": [A]}}), "not in the form"),
]


@pytest.mark.parametrize(("bad", "words"), BAD)
def test_a_bad_file_is_named_and_costs_only_its_own_part(tmp_path, bad, words):
    found = read(tmp_path, GOOD | bad)

    parts = {CPU_FILE: found.cpus, MEMORY_FILE: found.memory, DEVICE_FILE: found.devices}
    (name,), (fault,) = bad, found.faults
    assert name in fault
    assert words in fault
    assert [each for each in parts if not parts[each]] == [name]


@pytest.mark.parametrize("needs_memory", [False, True])
def test_an_absent_file_is_a_fault_only_if_the_kubelet_must_have_it(tmp_path, needs_memory):
    faults = read(tmp_path, {}, needs_memory).faults

    assert [CPU_FILE in each for each in faults] == [True, False][: 1 + needs_memory]


LISTS = {
    "whole GPUs": ([A, B], False, [0, 0]),
    "unknown ids that agree in number": (["gpu0", "gpu1"], False, [0, 0]),
    "fewer unknown ids": (["gpu0"], False, [0, 0]),
    "more unknown ids": (["gpu0", "gpu1", "gpu2"], True, [1, 1]),
    "time slices of the one healthy GPU": ([f"{A}::0", f"{A}::1"], True, [1, 1]),
    "shares by another plugin": ([f"{A}-0", f"{A}-1"], True, [1, 1]),
    "a MIG instance": (["MIG-cccccccc"], True, [1, 1]),
    "an unhealthy GPU": ([B], False, [1, 0]),
    "an unhealthy GPU, by address": (["0000:01:00.0"], False, [0, 1]),
    "one that has just left the bus": ([A, B, "GPU-cccccccc"], False, [0, 0]),
    "no list": ([], False, [0, 0]),
}


@pytest.mark.parametrize(("healthy", "is_divided", "reserved"), LISTS.values(), ids=list(LISTS))
def test_what_a_list_of_devices_means(tmp_path, machine, healthy, is_divided, reserved):
    write(tmp_path, device_state(healthy, resource="example.com/gpu"))
    watcher = Watcher(tmp_path, {"example.com/gpu": "PGPU"})
    watcher.read(NO_POOL)

    tree = watcher.offered(describe(machine, "h", CpuPolicy()))

    assert ("CUSTOM_KUBELET_DIVIDES_PGPU" in tree[0].traits) == is_divided
    assert [each.inventories["PGPU"].reserved for each in tree[3:]] == reserved


POOL = {
    "hosts": "h",
    "cpu_manager_policy": "static",
    "topology_policy": "single-numa-node",
    "memory_manager_policy": "static",
    "reserved_memory": ["64Mi", "0.0625Gi"],
}
APART = cpu_state({"p": {"c0": "1", "c1": "2"}})
MEMORY_APART = memory_state({"q": {f"c{n}": ([n], {"memory": MIB}) for n in (0, 1)}})
POD_SCOPE, POD_LEVEL = {"topology_scope": "pod"}, {"topology_policy": "pod-level-single-numa-node"}
CONTRADICTIONS = {
    "none": ({}, {}, None),
    "the CPU policy": (cpu_state(policy="none"), {}, "--cpu-manager-policy none"),
    "no static memory": (memory_state(policy="None"), {}, "--memory-manager-policy none"),
    "static memory": ({}, {"memory_manager_policy": "none"}, "static --reserved-memory 64Mi,64Mi"),
    "reserved memory": (memory_state(reserved=(10**9, 0)), {}, "--reserved-memory 1G,0."),
    "a reserved CPU": (cpu_state({"p": {"c0": "0"}}), {}, "some of the reserved CPUs 0"),
    "others in the shared set": (cpu_state(shared="0-7"), {}, None),
    "the same strict reservation": (cpu_state(shared="1-7"), {}, None),
    "another strict reservation": (cpu_state(shared="1-3,5-7"), {}, "--reserved-cpus 0,4"),
    "half a core": (APART, {"full_cores_only": True}, "--no-full-cores-only"),
    "spread CPUs": (cpu_state({"p": {"c0": "1-2"}}), {}, "spread a container"),
    "but restricted": (cpu_state({"p": {"c0": "1-2"}}), {"topology_policy": "restricted"}, None),
    "distant memory": (memory_state({"p": {"c0": ([1], {"memory": 1})}}), {}, "spread a container"),
    "a distant GPU": (device_state([A, B], {"p": {1: [B]}}), {}, "spread a container"),
    "containers apart": (APART, {}, None),
    "in pod scope": (APART, POD_SCOPE, "--topology-scope container"),
    "at pod level": (APART, POD_LEVEL, "--topology-scope container"),
    "memory alone may lie apart": (MEMORY_APART, POD_SCOPE, None),
}


@pytest.mark.parametrize(
    ("files", "settings", "words"), CONTRADICTIONS.values(), ids=list(CONTRADICTIONS)
)
def test_a_contradiction_of_the_pool_says_what_to_set(tmp_path, machine, files, settings, words):
    found, host = (
        read(tmp_path, GOOD | files),
        (Pool.of_settings("p", POOL | settings), machine, {0}),
    )

    lines = [
        *contradictions.find(found, *host),
        *contradictions.of_strict_reservation(found.cpus, *host),
    ]

    assert [words in each for each in lines] == ([True] if words else [])
