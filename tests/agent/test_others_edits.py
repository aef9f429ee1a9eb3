"""The agent beside fleet files and operators: it changes only what it has reported."""

from pathlib import Path

import pytest

from placement.cli.fleet_files import writing
from placement.cli.fleet_files.reading import FleetFile
from placement.model.descriptions.applying import uuid_of
from tests.support.processes.agents import ROOT_DISK, mount, nfs
from tests.support.processes.sysfs import CPUS, PCI

pytestmark = pytest.mark.usefixtures("sizes")

NODE0, NODE1 = "host0:numa0", "host0:numa1"
CARD = "0000:3b:00.0"
GPU = f"host0:gpu:{CARD}"
FILE = f"""
trees:
  - hosts: host0
    traits: [COMPUTE_NODE, HW_CPU_X86_AVX512F]
    aggregates: [{uuid_of("rack")}]
    inventories: {{VCPU: 64}}
    children:
      - {{name: slices, inventories: {{VGPU: 7}}}}
      - {{name: "gpu:0000:ff:00.0", inventories: {{PGPU: 1}}}}
      - name: numa0
        traits: [CUSTOM_FAST]
        inventories: {{MEMORY_MB: {{total: 9999, reserved: 300, allocation_ratio: 1.5}}}}
        cpus: {{cores: [[0]]}}
        children:
          - name: switch
            children:
              - {{name: "gpu:{CARD}", inventories: {{PGPU: 1, VGPU: 4}}}}
"""


def apply(site, text, **options):
    return site.admin.apply(FleetFile(text.encode()).body, **options)


@pytest.mark.parametrize("is_file_first", [True, False])
def test_a_file_and_an_agent_come_to_rest(site, is_file_first):
    mount(site.machine().nvidia(CARD, 0).root, ROOT_DISK, nfs(9))
    site.pool()
    if not is_file_first:
        site.agent().report()
    apply(site, FILE)
    site.agent().report()

    again = apply(site, FILE)

    assert (again["changes"], site.agent().report().changes) == ([], [])
    assert {each["name"]: each["details"] for each in again["overruled"]} == {
        "host0": ["VCPU: not offered, since the agent finds none"],
        NODE0: [
            "MEMORY_MB total: stays 1024, and is not 9999",
            "cpus: stay as the agent reports them",
        ],
    }
    assert site.traits("host0") >= {"COMPUTE_NODE", "HW_CPU_X86_AVX512F", "HW_ARCH_X86_64"}
    assert site.traits(NODE0) >= {"CUSTOM_FAST", "HW_NUMA_ROOT"}
    assert len(site.aggregates("host0")) == 3  # the rack's, the pool's and the export's
    assert site.providers()[NODE0]["inventories"]["MEMORY_MB"]["capacity"] == (1024 - 300) * 1.5
    assert site.providers()[GPU]["parent_provider_uuid"] == uuid_of("host0:switch")
    assert (site.offered("VCPU"), site.offered("PCPU")) == ([], [NODE0, NODE1])
    assert site.offered("VGPU") == [GPU, "host0:slices"]
    assert site.offered("PGPU") == [GPU, "host0:gpu:0000:ff:00.0"]


def test_the_sample_fleet_keeps_its_fpga_and_counts_no_cpu_twice(site):
    sample = (Path(__file__).parents[2] / "etc/fleet.yaml").read_text().replace("compute-", "host")
    apply(site, sample)
    machine = site.machine("host1").node(0, range(8))
    (machine.root / "sys/devices/system/node/node1").rename(machine.root / "gone")
    site.admin.set_pool("pinned", {"hosts": "host[1-4]", "cpu_manager_policy": "static"})

    site.agent("host1").report()

    assert "host1:fpga0" in site.offered("FPGA_CONTEXT")
    assert [name for name in site.offered("PCPU") if "host1" in name] == ["host1:numa0"]


def test_a_renamed_device_is_still_the_agents(site):
    machine = site.machine().nvidia(CARD, 1)
    site.agent().report()
    site.admin.rename_provider(uuid_of(GPU), "the big one")

    assert site.agent().report().changes == []
    assert site.providers()["the big one"]["pci_address"] == CARD
    machine.write(f"{PCI}/{CARD}/numa_node", 0)
    assert site.agent().report().changes == [f"the big one: parent: {NODE1} -> {NODE0}."]


def test_cpu_ids_that_someone_else_has_recorded_are_left_to_them(site):
    machine = site.machine()
    site.pool()
    site.agent().report()
    site.admin.update_inventories(uuid_of(NODE1), lambda _: {})
    site.admin.set_cpus(uuid_of(NODE1), [])
    own = site.admin.create_provider("realtime", parent=uuid_of(NODE1))["uuid"]
    site.admin.set_cpus(own, [[3, 7]])

    assert "CPUs 3,7 are left out" in site.agent().report().warnings[-1]
    assert site.admin.get_cpus(uuid_of(NODE1))["cores"] == [[2, 6]]

    site.admin.update_inventories(own, lambda _: {"PCPU": {"total": 2}})
    for online, is_offered in (("0-6", False), ("0-7", True)):
        machine.write(f"{CPUS}/online", online)
        site.agent().report()
        assert ("realtime" in site.offered("PCPU")) == is_offered


def test_a_files_settings_outlast_huge_pages_and_are_not_fought_over(site):
    machine = site.machine()
    site.pool()
    site.agent().report()
    memory, cpus = "{total: 1024, reserved: 270}", "{total: 4, reserved: 3, allocation_ratio: 2}"
    node = f"{{name: numa0, inventories: {{MEMORY_MB: {memory}, PCPU: {cpus}}}}}"
    text = f"trees: [{{hosts: host0, children: [{node}]}}]"
    apply(site, text)

    for pages in (100, 10, 0):
        machine.node(0, [0, 1, 4, 5], huge_pages={2048: pages})
        site.agent().report()
        assert apply(site, text)["changes"] == []
        assert site.inventories(NODE0)["MEMORY_MB"]["reserved"] == 270 + 2 * pages


def test_a_file_takes_back_its_own_settings_of_what_an_agent_reports(site):
    site.machine()
    site.agent().report()
    text = "trees: [{hosts: host0, children: [{name: numa0, traits: [%s], inventories: {%s}}]}]"
    apply(site, text % ("HW_NUMA_ROOT, CUSTOM_FAST", "VCPU: {total: 4, allocation_ratio: 4}"))
    site.admin.update_inventories(
        uuid_of(NODE0), lambda old: old | {"VCPU": old["VCPU"] | {"reserved": 1}}
    )

    left = apply(site, text % ("", ""))["left"]

    assert [each["details"] for each in left] == [["VCPU reserved: 1 -> 0"]]
    assert site.capacities("VCPU")[NODE0] == {"VCPU": 3}
    assert site.traits(NODE0) & {"HW_NUMA_ROOT", "CUSTOM_FAST"} == {"HW_NUMA_ROOT"}
    assert site.agent().report().changes == []


def test_a_file_decides_again_once_the_hosts_heartbeat_is_deleted(site):
    site.machine()
    site.agent().report()
    site.admin.delete_heartbeat(uuid_of("host0"))

    text = "trees: [{hosts: host0, children: [{name: numa0, inventories: {VCPU: 3}}]}]"
    apply(site, text, prune=True)

    assert site.capacities("VCPU", "MEMORY_MB")[NODE0] == {"VCPU": 3}


def test_an_exported_file_changes_nothing_and_does_not_offer_what_is_missing(site):
    machine = site.machine().nvidia(CARD)
    mount(machine.root, ROOT_DISK, nfs(9))
    site.pool()
    site.agent().report()
    machine.unplug(CARD)
    site.claim("host0", DISK_GB=1)
    mount(machine.root, (*ROOT_DISK, "ro"), nfs(9))
    site.agent().report()
    text = writing.fleet_file(site.admin.list_pools(), site.admin.trees(), uuids=False)

    assert apply(site, text) == {"changes": [], "overruled": [], "left": []}
    site.release()
    for tree in list(site.admin.trees()):
        site.admin.retire(tree["uuid"])
    apply(site, text)
    assert (site.offered("PGPU"), len(site.offered("DISK_GB"))) == ([], 1)
