"""Providers for PCIe switches: how they come, how they go, and what their devices keep."""

import contextlib
from unittest import mock

import pytest

from placement.agent.hardware import switches
from placement.agent.kubelet.watcher import Watcher
from placement.agent.reporter import Reporter
from placement.cli.fleet_files import writing
from placement.cli.jobs import devices
from placement.client.errors import NoFit
from placement.model.descriptions.applying import uuid_of
from tests.agent.test_others_edits import apply
from tests.agent.test_upgrading import HOST, older_agent
from tests.support.calls.api import uuid_of as consumer_uuid
from tests.support.calls.pods import containers, pod_consumer
from tests.support.calls.scheduling import schedule_body
from tests.support.processes import kubelets
from tests.support.processes.sysfs import PCI

pytestmark = pytest.mark.usefixtures("sizes")

NODE0, NODE1 = "host0:numa0", "host0:numa1"
ROOT_PORT, UPSTREAM = "0000:00:01.0", "0000:10:00.0"
A, B, C = "0000:12:00.0", "0000:13:00.0", "0000:14:00.0"
GPU_A, GPU_B, GPU_C = (f"host0:gpu:{each}" for each in (A, B, C))
SWITCH = f"host0:switch:{UPSTREAM}"
ONE_NODE = {"topology_policy": "single-numa-node"}
DELETED = "deleted, since it no longer groups devices."


def two_gpus(site):
    machine = site.machine().switch(ROOT_PORT, UPSTREAM, A, B)
    return machine.nvidia(A, 0, "GPU-aaaaaaaa").nvidia(B, 0, "GPU-bbbbbbbb")


def four_switches(site):
    """Build two switches on each NUMA node, with two GPUs and a network card behind each."""
    machine = site.machine()
    for n in range(1, 5):
        *gpus, nic = (f"0000:{n}{bus}:00.0" for bus in (2, 3, 4))
        machine.switch(f"0000:00:0{n}.0", f"0000:{n}0:00.0", *gpus, nic)
        machine.pci(nic, "020000", "15b3:101b", n // 3, virtual_functions=4)
        for gpu in gpus:
            machine.nvidia(gpu, n // 3, f"GPU-000000{gpu[5:7]}")
    return machine


def report(site, *, knows_switches=True):
    """Return the changes of a report, after checking that the same one again changes nothing."""
    blind = mock.patch.object(switches, "ports_above", return_value=())
    with contextlib.nullcontext() if knows_switches else blind:
        changes, tree = site.agent().report().changes, site.providers()
        assert site.agent().report().changes == []
    assert lasting(site.providers()) == lasting(tree)
    return changes


def lasting(providers, *left_out):
    """Return the providers without the times of heartbeats, and without some fields."""
    return {
        name: {key: value for key, value in each.items() if key not in left_out}
        | {"status": [each["status"][key] for key in ("state", "enabled", "reason")]}
        for name, each in providers.items()
    }


def parents(site):
    """Return the name of each provider's parent, but for the host and its NUMA nodes."""
    providers = site.providers()
    names = {each["uuid"]: name for name, each in providers.items()}
    return {
        name: names[each["parent_provider_uuid"]]
        for name, each in providers.items()
        if name not in ("host0", NODE0, NODE1)
    }


def book(site, **resources):
    body = schedule_body(resources, project_id="p", user_id="u", duration=600)
    return site.admin.create_reservation(body)["uuid"]


def test_an_upgrade_and_its_undoing_change_nothing_but_parents(site):
    four_switches(site)
    report(site, knows_switches=False)
    site.admin.schedule(schedule_body({"PGPU": 1, "SRIOV_NET_VF": 2, "VCPU": 1}, ["job"]))
    site.admin.set_status(uuid_of("host0:gpu:0000:43:00.0"), enabled=False, reason="ECC errors")
    site.admin.update_provider_traits(uuid_of(GPU_B), {"HW_GPU_API_VULKAN"}.union)
    site.admin.rename_provider(uuid_of("host0:gpu:0000:22:00.0"), "the big one")
    site.admin.rename_provider(uuid_of(NODE1), "right")
    site.admin.create_provider("slices", parent=uuid_of(GPU_A))
    booking = book(site, PGPU=5)

    def state():
        tree = lasting(site.providers(), "parent_provider_uuid")
        own = {name: each for name, each in tree.items() if ":switch:" not in name}
        held = list(site.admin.consumers()), site.admin.get_reservation(booking) | {"now": None}
        return own, held, site.offered("PGPU")

    before, flat = state(), parents(site)

    assert len(report(site)) == 4 + 12
    assert state() == before
    now = parents(site)
    for name, each in site.providers().items():
        if ":switch:" in name:
            node = NODE0 if name < "host0:switch:0000:30" else "right"
            assert (now[name], each["pci_address"]) == (node, None)
        elif name in flat and name not in ("slices", "right"):
            assert now[name] == f"host0:switch:0000:{each['pci_address'][5]}0:00.0"

    assert len(report(site, knows_switches=False)) == 12 + 4
    assert (state(), parents(site)) == (before, flat)


def test_devices_of_the_first_release_move_beneath_their_switch(site):
    two_gpus(site)
    older_agent(site, HOST | dict.fromkeys((GPU_A, GPU_B), (NODE0, {"PGPU": 1}, [])))
    site.claim(GPU_A, PGPU=1)

    report(site)

    assert parents(site) == {SWITCH: NODE0, GPU_A: SWITCH, GPU_B: SWITCH}
    assert site.offered("PGPU") == [GPU_B]


def test_a_placement_names_the_node_and_the_devices_but_not_the_switch(site):
    four_switches(site)
    report(site)
    site.claim("host0:gpu:0000:42:00.0", PGPU=1)

    (placed,) = site.admin.schedule(schedule_body({"PGPU": 4}, ["four"], **ONE_NODE))["placements"]

    assert list(placed["numa_node_ids"].values()) == [[0]]
    assert list(placed["pci_addresses"].values()) == [[A, B, "0000:22:00.0", "0000:23:00.0"]]
    tree, held = list(site.providers().values()), site.admin.get_allocations(consumer_uuid("job"))
    found = devices.with_visible_gpus(
        {}, tree, held["allocations"], devices.GpuIds.INDEX, False, pytest.fail
    )
    assert found["CUDA_VISIBLE_DEVICES"] == "6"


def test_same_parent_gives_each_consumer_the_gpus_and_the_card_of_one_switch(site):
    four_switches(site)
    report(site)
    site.claim(GPU_A, PGPU=1)
    pair = {"PGPU": 2, "SRIOV_NET_VF": 1}

    def claim(names):
        return site.admin.schedule(schedule_body(pair, names, same_parent=[*pair]))["placements"]

    site.claim("host0:gpu:0000:22:00.0", "other", PGPU=1)
    assert sorted(sorted(each["pci_addresses"]["app"]) for each in claim("xy")) == [
        [f"0000:{n}{bus}:00.0" for bus in (2, 3, 4)] for n in (3, 4)
    ]
    with pytest.raises(NoFit) as refusal:
        claim("z")
    assert refusal.value.explanation["near_misses"] == [
        "host0 has 2 PGPU and 1 SRIOV_NET_VF free, but not beneath one parent"
    ]


def test_a_pods_claim_follows_its_kubelet_to_a_gpu_beneath_another_switch(site, tmp_path):
    root, pod = four_switches(site).root, consumer_uuid("pod")
    site.pool(reserved_cpus="0", topology_policy="single-numa-node")
    agent = Reporter(site.client, root, "host0", 90, kubelet=Watcher(tmp_path / "kubelet"))
    agent.report()
    site.admin.adopt("host0", containers({"PGPU": 1}), pod_consumer("pod"))
    healthy = ["GPU-00000012", "GPU-00000043"]
    kubelets.write(tmp_path / "kubelet", kubelets.device_state(healthy, {pod: {1: healthy[1:]}}))

    agent.report()

    held = site.admin.get_allocations(pod)["allocations"]
    assert (list(held), site.offered("PGPU")) == ([uuid_of("host0:gpu:0000:43:00.0")], [GPU_A])


@pytest.mark.parametrize("lost", [[A], [A, B]])
def test_devices_that_leave_the_bus_move_nothing(site, lost):
    machine = two_gpus(site)
    report(site)
    site.claim(GPU_B, PGPU=1)
    before = parents(site)
    for each in lost:
        (machine.root / PCI / each / "config").write_bytes(b"\xff" * 64)

    assert report(site) == [f"host0:gpu:{each}: missing, and no longer offered." for each in lost]

    assert (parents(site), site.status(SWITCH)["state"]) == (before, "up")
    assert site.admin.get_provider_usages(uuid_of(GPU_B))["usages"] == {"PGPU": 1}
    site.release()
    assert site.offered("PGPU") == [GPU_B] * (B not in lost)
    for each in lost:
        (machine.root / PCI / each / "config").unlink()
    assert report(site) == [f"host0:gpu:{each}: back." for each in lost]


def test_a_switch_goes_once_its_missing_device_is_deleted(site):
    machine = two_gpus(site)
    report(site)
    machine.unplug(A)
    report(site)
    booking = book(site, PGPU=1)
    site.admin.delete_provider(uuid_of(GPU_A))

    assert report(site) == [f"{GPU_B}: parent: {SWITCH} -> {NODE0}.", f"{SWITCH}: {DELETED}"]
    assert site.admin.get_reservation(booking)["at_risk"] is None


@pytest.mark.parametrize("lost", [[A], [C], [A, C], [A, B], []])
def test_nested_switches_stay_for_missing_devices_and_go_with_them(site, lost):
    machine = site.machine().switch(ROOT_PORT, "0000:01:00.0", C)
    machine.switch(f"{ROOT_PORT}/0000:01:00.0/0000:02:08.0", UPSTREAM, A, B)
    machine.nvidia(A, 0).nvidia(B, 0).nvidia(C, 0)
    outer = "host0:switch:0000:01:00.0"
    report(site)
    for each in lost:
        machine.unplug(each)

    report(site)
    assert parents(site) == {outer: NODE0, SWITCH: outer, GPU_C: outer} | dict.fromkeys(
        (GPU_A, GPU_B), SWITCH
    )

    for each in lost:
        site.admin.delete_provider(uuid_of(f"host0:gpu:{each}"))
    report(site, knows_switches=False)
    assert parents(site) == {f"host0:gpu:{each}": NODE0 for each in {A, B, C} - {*lost}}


def test_a_switch_follows_its_devices_to_another_node(site):
    machine = two_gpus(site)
    report(site)
    machine.write(f"{PCI}/{A}/numa_node", 1).write(f"{PCI}/{B}/numa_node", 1)

    assert report(site) == [f"{SWITCH}: parent: {NODE0} -> {NODE1}."]

    machine.write(f"{PCI}/{A}/numa_node", 0)
    report(site)
    assert parents(site) == {GPU_A: NODE0, GPU_B: NODE1}


def test_a_device_leaves_a_switch_that_stays_when_it_turns_up_behind_another(site):
    machine = two_gpus(site)
    report(site)
    machine.unplug(A).unplug(B).switch(ROOT_PORT, "0000:11:00.0", B, C).nvidia(B, 0).nvidia(C, 0)

    report(site)

    new = "host0:switch:0000:11:00.0"
    assert parents(site) == {SWITCH: NODE0, GPU_A: SWITCH, new: NODE0, GPU_B: new, GPU_C: new}


def test_a_disabled_switch_keeps_its_devices_off_offer_though_it_is_not_reported(site):
    two_gpus(site)
    report(site)
    site.admin.set_status(uuid_of(SWITCH), enabled=False, reason="link errors")

    assert (report(site, knows_switches=False), site.offered("PGPU")) == ([], [])

    site.admin.set_status(uuid_of(SWITCH), enabled=True)
    report(site, knows_switches=False)
    assert parents(site) == {GPU_A: NODE0, GPU_B: NODE0}


def test_a_trait_on_a_switch_is_not_lost_with_it(site):
    two_gpus(site)
    report(site)
    site.admin.update_provider_traits(uuid_of(SWITCH), {"HW_GPU_API_VULKAN"}.union)

    assert report(site, knows_switches=False) == []


@pytest.mark.parametrize("is_own", [True, False], ids=["to their own provider", "to another node"])
def test_devices_that_others_have_moved_stay_and_get_no_empty_switch(site, is_own):
    two_gpus(site)
    report(site, knows_switches=False)
    parent = uuid_of(NODE1)
    if is_own:
        parent = site.admin.create_provider("riser", parent=uuid_of(NODE0))["uuid"]
    for each in (GPU_A, GPU_B):
        site.admin.move_provider(uuid_of(each), each, parent)

    assert report(site) == []


def test_a_switch_whose_name_is_taken_costs_no_device(site):
    two_gpus(site)
    report(site, knows_switches=False)
    site.admin.create_provider(SWITCH)

    outcome = site.agent().report()

    assert any(f"{SWITCH} cannot be put under" in each for each in outcome.warnings)
    assert site.offered("PGPU") == [GPU_A, GPU_B]


def test_an_exported_file_with_switches_comes_to_rest_with_either_agent(site):
    two_gpus(site)
    report(site)
    text = writing.fleet_file([], site.admin.trees(), uuids=False)
    assert apply(site, text)["changes"] == []

    report(site, knows_switches=False)
    apply(site, text)

    assert (report(site, knows_switches=False), report(site)) == ([], [])
    assert apply(site, text)["changes"] == []


@pytest.mark.parametrize("prune", [False, True])
def test_a_file_without_switches_leaves_devices_beneath_them(site, prune):
    two_gpus(site)
    gpu = f'{{name: "gpu:{A}", traits: [%s], children: [{{name: slices}}]}}'
    text = f"trees: [{{hosts: host0, children: [{{name: numa%d, children: [{gpu}]}}]}}]"
    apply(site, text % (0, ""))
    report(site)
    booking = book(site, PGPU=2)

    assert apply(site, text % (0, ""), prune=prune)["changes"] == []
    apply(site, text % (0, "HW_GPU_API_VULKAN"), prune=prune)
    assert (report(site), parents(site)[GPU_A]) == ([], SWITCH)
    assert "HW_GPU_API_VULKAN" in site.traits(GPU_A)

    site.admin.cancel_reservation(booking)
    apply(site, text % (1, ""), prune=prune)
    assert (report(site), parents(site)[GPU_A]) == ([], NODE1)
