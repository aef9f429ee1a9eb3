"""The agent beside a kubelet: its correction of pods' claims, and the devices that it offers."""

import time

import pytest

from placement.agent.kubelet.checkpoints import CPU_FILE, DEVICE_FILE
from placement.agent.kubelet.watcher import PATIENCE_SECONDS, Watcher
from placement.agent.reporter import Reporter
from placement.client import Forbidden
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import containers, pod_consumer
from tests.support.processes.agents import ROOT_DISK, mount
from tests.support.processes.kubelets import cpu_state, device_state, memory_state, write

POD = uuid_of("pod")
A, B = "GPU-aaaaaaaa", "GPU-bbbbbbbb"
GPU_A, GPU_B = "host0:gpu:0000:01:00.0", "host0:gpu:0000:02:00.0"
DIVIDED = "CUSTOM_KUBELET_DIVIDES_PGPU"


class Node:
    """A host with a GPU on each NUMA node, its kubelet's folder, and its agent."""

    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        tree = site.machine().nvidia("0000:01:00.0", 0, A).nvidia("0000:02:00.0", 1, B, 1)
        mount(tree.root, ROOT_DISK)
        self.restart()

    def restart(self, patience=0):
        watcher = Watcher(self.folder, patience=patience)
        root = self.site.folder / "host0"
        self._agent = Reporter(self.site.client, root, "host0", 90, kubelet=watcher)

    def report(self, files):
        write(self.folder, files)
        return self._agent.report()

    def adopt(self, *wanted):
        self.site.admin.adopt("host0", containers(*wanted), pod_consumer("pod"))

    @property
    def claim(self):
        names = {each["uuid"]: name for name, each in self.site.providers().items()}
        found = self.site.admin.get_allocations(POD)["allocations"]
        return {names[uuid]: each["resources"] for uuid, each in found.items()}

    @property
    def gpus(self):
        return DIVIDED in self.site.traits("host0"), self.site.offered("PGPU")


@pytest.fixture
def node(site, sizes, tmp_path):
    site.pool(reserved_cpus="0", topology_policy="single-numa-node")
    node = Node(site, tmp_path / "kubelet")
    assert node.report(cpu_state()).warnings == []
    return node


@pytest.mark.parametrize("uid", [POD, POD.replace("-", "")], ids=["a pod", "a static pod"])
def test_a_pod_gets_the_cpus_that_the_kubelet_gave_it(site, node, uid):
    node.adopt(2)

    outcome = node.report(cpu_state({uid: {"setup": "2,6", "app": "2"}, "odd": {"app": "3"}}))

    assert outcome.changes == [f"pod {POD}: CPUs 1,5 -> 2,6."]
    assert list(site.admin.get_consumer(POD)["cpus"].values()) == ["2,6"]
    assert node.report({}).changes == []


def test_devices_and_memory_are_corrected_despite_a_bad_file_of_cpus(site, node):
    memory = {"memory_manager_policy": "static", "reserved_memory": ["64Mi", "64Mi"]}
    site.pool(reserved_cpus="0", topology_policy="single-numa-node", **memory)
    node.report(memory_state())
    node.adopt({"PGPU": 1, "MEMORY_MB": 64})
    assert node.claim == {GPU_A: {"PGPU": 1}, "host0:numa0": {"MEMORY_MB": 64}}
    files = memory_state({POD: {"c0": ([1], {"memory": 2**26})}}) | {CPU_FILE: "{"}

    (warning,) = node.report(files | device_state([A, B], {POD: {1: [B]}})).warnings

    assert node.claim == {GPU_B: {"PGPU": 1}, "host0:numa1": {"MEMORY_MB": 64}}
    assert f"{CPU_FILE} is half written" in warning


def test_divided_gpus_are_reserved_under_their_claims_until_the_sharing_ends(node):
    node.adopt({"PGPU": 1})
    slices, held = [f"{gpu}::{n}" for gpu in (A, B) for n in range(2)], {POD: {1: [f"{B}::1"]}}

    assert node.report(device_state(slices, held)).warnings == []
    assert (node.gpus, node.claim) == ((True, []), {GPU_A: {"PGPU": 1}})

    assert node.report(device_state([A, B], held)).warnings == []
    assert node.gpus == (False, [GPU_B])


@pytest.mark.parametrize(
    ("healthy", "gpus"),
    [([f"{A}::0"], (True, [])), ([B], (False, [GPU_B]))],
    ids=["divided", "ill"],
)
def test_no_list_of_devices_changes_nothing_even_after_a_restart(node, healthy, gpus):
    node.report(device_state(healthy))

    for silence in (device_state([]), {DEVICE_FILE: ""}):
        node.report(silence)
        assert node.gpus == gpus
        node.restart()

    node.report(device_state([A, B]))
    assert node.gpus == (False, [GPU_A, GPU_B])


def test_only_a_pod_that_stays_without_a_claim_is_a_warning(node, monkeypatch):
    node.restart(PATIENCE_SECONDS)
    stays, real = {POD: {"app": "1"}}, time.monotonic
    assert node.report(cpu_state(stays | {uuid_of("ending"): {"app": "2"}})).warnings == []

    monkeypatch.setattr(time, "monotonic", lambda: real() + PATIENCE_SECONDS)
    outcome = node.report(cpu_state(stays | {uuid_of("new"): {"app": "2"}}))

    assert [each.partition(",")[0] for each in outcome.warnings] == [
        f"Pod {POD} has exclusive CPUs"
    ]


def test_a_contradiction_reads_the_same_whichever_pod_shows_it(node):
    node.restart(PATIENCE_SECONDS)

    first, second = (node.report(cpu_state({uuid_of(e): {e: "0"}})).warnings for e in "ab")

    assert first == second
    assert ["reserved CPUs 0, which contradicts pool pinned" in each for each in first] == [True]


def test_an_agent_corrects_only_its_own_hosts_and_adopts_nothing(site):
    site.admin.create_provider("other")

    with pytest.raises(Forbidden):
        site.client.correct_pods("other", {POD: {"app": "1"}})
    with pytest.raises(Forbidden):
        site.client.adopt("host0", containers(1), pod_consumer("pod"))
