"""From made-up sysfs trees to the providers that stand for them."""

import errno
import os
import re
import shutil
from pathlib import Path

import pytest

from placement.agent.describe.names import STANDARD_HARDWARE_TRAITS, owns_class, owns_trait
from placement.agent.describe.tree import describe
from placement.agent.hardware import HardwareError, discover
from placement.model.applying import uuid_of
from placement.model.errors import Invalid
from placement.model.names import STANDARD_TRAITS
from placement.model.pools import CpuPolicy
from placement.model.providers import Inventory
from tests.support.sysfs import CPUS, NODES, PCI, Sysfs, interleaved, two_nodes

NO_POOL = CpuPolicy()
CARD = "0000:3b:00.0"
SSL, ZIP, SHELL, BLANK = "5a" * 16, "0f" * 16, "c3" * 16, "0" * 32


def static(**options):
    return CpuPolicy.checked("static", **options)


def report(tree, policy=NO_POOL):
    providers = {}
    for each in describe(discover(tree.root), "h", policy):
        assert each.name not in providers
        assert each.parent is None or each.parent in providers
        assert all(map(owns_trait, each.traits)) and all(map(owns_class, each.inventories))
        providers[each.name] = each
    return providers


def totals(provider):
    return {name: inventory.total for name, inventory in provider.inventories.items()}


def all_totals(tree):
    return {name: totals(each) for name, each in report(tree).items()}


def devices(tree):
    found = report(tree).items()
    return {name: (each.parent, totals(each)) for name, each in found if name.count(":") > 1}


def reserved(tree, policy):
    return set().union(*(each.reserved_cpus for each in report(tree, policy).values()))


def test_nodes_may_be_sparse_and_lack_cpus_or_memory(tmp_path):
    tree = Sysfs(tmp_path).cpus([(0,), (1,), (2,)])
    tree.node(2, [0], 2047).node(10, [1, 2], 0).node(33).node(73, memory_kb=0)

    assert list(all_totals(tree).items()) == [
        ("h", {}),
        ("h:numa2", {"VCPU": 1, "MEMORY_MB": 1}),
        ("h:numa10", {"VCPU": 2}),
        ("h:numa33", {"MEMORY_MB": 1024}),
        ("h:numa73", {}),
    ]


def test_a_host_without_numa_is_one_node(tmp_path):
    tree = Sysfs(tmp_path).cpus([(0,), (1,)]).write("proc/meminfo", "MemTotal:  280840 kB")
    tree.write("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", 4)

    assert all_totals(tree) == {
        "h": {},
        "h:numa0": {"VCPU": 2, "MEMORY_MB": 274, "CUSTOM_HUGEPAGES_2M": 4},
    }


LAYOUTS = {
    "offline CPUs are left out": ("0,2-3", "0-1,4-5", "2-3,6-7", [(), ((0,),), ((2,), (3,))]),
    "CPUs in no node are the host's": ("0-1,4-5", "", "1,5", [((0, 4),), (), ((1, 5),)]),
    "so are CPUs in every node": ("0,4", "0-7", "0-7", [((0, 4),), (), ()]),
    "a core across nodes is split": ("0,4", "0", "4", [(), ((0,),), ((4,),)]),
}


@pytest.mark.parametrize(
    ("online", "first", "second", "cores"), LAYOUTS.values(), ids=list(LAYOUTS)
)
def test_each_online_cpu_counts_once(tmp_path, online, first, second, cores):
    tree = two_nodes(tmp_path).write(f"{CPUS}/online", online)
    tree.write(f"{NODES}/node0/cpulist", first).write(f"{NODES}/node1/cpulist", second)

    providers = report(tree, static(reserved_cpus="0")).values()

    assert [each.cores for each in providers] == cores
    assert [totals(each).get("PCPU", 0) for each in providers] == [
        sum(map(len, each)) for each in cores
    ]


def test_an_old_kernel_has_only_masks(tmp_path):
    tree = Sysfs(tmp_path).write(f"{CPUS}/cpu1/online", 0).write(f"{CPUS}/cpu33/online", 1)
    for cpu in (0, 33):
        tree.write(f"{CPUS}/cpu{cpu}/topology/thread_siblings", "02,00000001")
    tree.write_all(f"{NODES}/node0", cpumap="02,00000003", meminfo="\nNode 0 MemTotal: 1024 kB")

    assert report(tree, static())["h:numa0"].cores == ((0, 33),)


def test_a_nul_at_the_end_of_each_file_changes_nothing(tmp_path):
    tree = two_nodes(tmp_path).fpga(CARD, [SSL], node=1)
    clean = report(tree, static())
    for folder, _, names in os.walk(tmp_path):
        for path in (Path(folder, name) for name in names):
            path.write_bytes(path.read_bytes() + b"\0")

    assert report(tree, static()) == clean


def test_huge_pages_are_not_also_ordinary_memory(tmp_path):
    pages = {64: 1, 2048: 110, 32768: 0, 2**20: 2}
    tree = Sysfs(tmp_path).cpus([(0,)]).node(0, [0], 4 * 2**20, pages)
    tree.write(f"{NODES}/node0/hugepages/hugepages-2048kB/surplus_hugepages", 10)

    assert report(tree)["h:numa0"].inventories == {
        "VCPU": Inventory(1),
        "MEMORY_MB": Inventory(4096, reserved=1 + 200 + 2048),
        "CUSTOM_HUGEPAGES_64K": Inventory(1),
        "CUSTOM_HUGEPAGES_2M": Inventory(100),
        "CUSTOM_HUGEPAGES_1G": Inventory(2),
    }


def test_the_memory_of_a_gpu_goes_with_the_gpu(tmp_path):
    tree = two_nodes(tmp_path).node(255)
    tree.write(f"proc/driver/nvidia/gpus/{CARD}/numa_status", "Node:      255\nStatus:    online")

    assert report(tree)["h:numa255"].inventories == {"MEMORY_MB": Inventory(1024, reserved=1024)}


RESERVATIONS = {
    "the defaults take a core": ({}, {0, 24}, [10, 12, 12, 12]),
    "800m takes a thread": ({"system_reserved_cpu": "500m"}, {0}, [11, 12, 12, 12]),
    "3 break one core": ({"system_reserved_cpu": "2.5"}, {0, 4, 24}, [9, 12, 12, 12]),
    "4 stay on a node": ({"system_reserved_cpu": "3700m"}, {0, 4, 24, 28}, [8, 12, 12, 12]),
    "14 take a node and a core": (
        {"system_reserved_cpu": "13.7"},
        {*range(0, 48, 4), 1, 25},
        [0, 10, 12, 12],
    ),
    "ids override amounts": ({"reserved_cpus": "2-3,47"}, {2, 3, 47}, [12, 12, 11, 10]),
}


@pytest.mark.parametrize(("options", "ids", "left"), RESERVATIONS.values(), ids=list(RESERVATIONS))
def test_static_reserves_what_the_kubelet_would(tmp_path, options, ids, left):
    tree, policy = interleaved(tmp_path), static(**options)
    _, *nodes = report(tree, policy).values()

    assert reserved(tree, policy) == ids
    assert [node.inventories["PCPU"].capacity for node in nodes] == left
    assert not any("VCPU" in node.inventories for node in nodes)


def test_reserved_cpus_stay_on_one_socket_of_a_node(tmp_path):
    tree = Sysfs(tmp_path).cpus([(n,) for n in range(8)], lambda cpu: cpu % 2).node(0, range(8))

    assert reserved(tree, static()) == {0, 2}


def test_policy_none_reserves_nothing(tmp_path):
    node = report(two_nodes(tmp_path), CpuPolicy.checked("none", reserved_cpus="0"))["h:numa0"]

    assert (node.inventories["VCPU"], node.cores, node.reserved_cpus) == (Inventory(4), (), set())


@pytest.mark.parametrize(
    ("hostname", "policy", "cause"),
    [
        ("h", static(reserved_cpus="0,24"), "names CPU 24, but this host's online CPUs are 0-7"),
        ("h", static(system_reserved_cpu="8"), "come to 9 CPUs, but this host has only 8"),
        ("h" * 195, NO_POOL, "host name is too long"),
    ],
    ids=["absent id", "too many", "long name"],
)
def test_what_cannot_apply_to_the_host_is_refused(tmp_path, hostname, policy, cause):
    with pytest.raises(Invalid, match=cause):
        describe(discover(two_nodes(tmp_path).root), hostname, policy)


INSTRUCTION_SETS = {
    "x86": (
        "flags\t: lm pni sse4_2 aes vmx novel\nvmx flags\t: ept",
        None,
        "ARCH_X86_64 CPU_X86_SSE3 CPU_X86_SSE42 CPU_X86_AESNI CPU_X86_VMX CPU_X86_INTEL_VMX",
    ),
    "only what all CPUs have": (
        "flags\t: lm avx avx512f\n\nflags\t: lm avx",
        None,
        "ARCH_X86_64 CPU_X86_AVX",
    ),
    "arm64": ("Features\t: asimd aes", None, "ARCH_AARCH64 CPU_AARCH64_ASIMD CPU_AARCH64_AES"),
    "arm32": ("Features\t: neon aes\nCPU architecture: 7", None, "ARCH_ARMV7"),
    "POWER": ("cpu\t\t: POWER9, altivec supported", "ppc64le", "ARCH_PPC64LE CPU_PPC64LE_POWER9"),
    "one without a trait": ("isa\t: rv64imafdc", "riscv64", ""),
}


@pytest.mark.parametrize(
    ("cpuinfo", "arch", "names"), INSTRUCTION_SETS.values(), ids=list(INSTRUCTION_SETS)
)
def test_cpu_traits_are_on_the_host_and_where_its_cpus_are(tmp_path, cpuinfo, arch, names):
    tree = Sysfs(tmp_path).cpus([(0, 1)]).node(0, [0, 1]).node(1).write("proc/cpuinfo", cpuinfo)
    tree.write_all("proc/sys/kernel", arch=arch)
    traits = {f"HW_{name}" for name in names.split()} | {"HW_CPU_HYPERTHREADING"}

    assert [each.traits for each in report(tree).values()] == [
        traits,
        traits | {"HW_NUMA_ROOT"},
        {"HW_NUMA_ROOT"},
    ]


def test_devices_lie_under_their_node_or_else_the_host(tmp_path):
    tree = two_nodes(tmp_path).pci("0000:01:00.0", "030200", "10de:1db6", node=1)
    tree.pci("0000:02:00.0", "030000", "1002:73a3").pci("0000:03:00.0", "0b4000", "1bcf:001c", 7)
    tree.write(f"{PCI}/0000:04:00.0/class", "0x030000")

    assert devices(tree) == {
        "h:gpu:0000:01:00.0": ("h:numa1", {"PGPU": 1}),
        "h:gpu:0000:02:00.0": ("h", {"PGPU": 1}),
        "h:accelerator:0000:03:00.0": ("h", {"CUSTOM_ACCELERATOR": 1}),
        "h:gpu:0000:04:00.0": ("h", {"PGPU": 1}),
    }
    assert report(tree)["h:gpu:0000:01:00.0"].traits == {
        "CUSTOM_PCI_VENDOR_10DE",
        "CUSTOM_PCI_ID_10DE_1DB6",
    }


@pytest.mark.parametrize(
    ("class_code", "ids"),
    [
        ("030000", "1a03:2000"),
        ("030000", "1002:515e"),
        ("020000", "8086:37d2"),
        ("010802", "144d:a808"),
    ],
    ids=["BMC", "BMC of a GPU maker", "NIC without functions", "disk"],
)
def test_what_no_workload_can_claim_is_left_out(tmp_path, class_code, ids):
    assert devices(two_nodes(tmp_path).pci(CARD, class_code, ids, virtual_functions=0)) == {}


@pytest.mark.parametrize(
    ("class_code", "kind", "resource_class"),
    [
        ("020000", "nic", "SRIOV_NET_VF"),
        ("030200", "gpu", "VGPU"),
        ("0b4000", "accelerator", "CUSTOM_ACCELERATOR_VF"),
    ],
)
def test_virtual_functions_count_once(tmp_path, class_code, kind, resource_class):
    tree = two_nodes(tmp_path).pci(CARD, class_code, "8086:37c8", 0, virtual_functions=2)
    for address in ("0000:3b:01.0", "0000:3b:01.1"):
        tree.pci(address, class_code, "8086:37c9", 0, physical=CARD)

    assert devices(tree) == {f"h:{kind}:{CARD}": ("h:numa0", {resource_class: 2})}
    assert ("HW_NIC_SRIOV" in report(tree)[f"h:{kind}:{CARD}"].traits) == (kind == "nic")


def fpga_traits(tree):
    return [
        {name.removeprefix("CUSTOM_FPGA_") for name in each.traits if "_FPGA_" in name}
        for each in report(tree).values()
        if "FPGA_CONTEXT" in each.inventories
    ]


def test_each_fpga_slot_is_a_provider_and_its_card_is_none(tmp_path):
    tree = two_nodes(tmp_path).fpga(CARD, [SSL, BLANK], node=1, region_id=SHELL)
    tree.fpga("0000:af:00.0", [ZIP], number=1).fpga("0000:b0:00.0", [], number=2)

    assert devices(tree) == {
        f"h:fpga:{CARD}:0": ("h:numa1", {"FPGA_CONTEXT": 1}),
        f"h:fpga:{CARD}:1": ("h:numa1", {"FPGA_CONTEXT": 1}),
        "h:fpga:0000:af:00.0:0": ("h", {"FPGA_CONTEXT": 1}),
    }
    assert fpga_traits(tree) == [
        {"INTEL", f"REGION_INTEL_{SHELL.upper()}", f"FUNCTION_ID_INTEL_{SSL.upper()}"},
        {"INTEL", f"REGION_INTEL_{SHELL.upper()}"},
        {"INTEL", f"FUNCTION_ID_INTEL_{ZIP.upper()}"},
    ]


def test_a_slot_that_is_being_programmed_has_no_function(tmp_path, monkeypatch):
    tree, read_text = two_nodes(tmp_path).fpga(CARD, [SSL]), Path.read_text

    def busy_port(path, *arguments, **options):
        if path.name == "afu_id":
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        return read_text(path, *arguments, **options)

    monkeypatch.setattr(Path, "read_text", busy_port)

    assert fpga_traits(tree) == [{"INTEL"}]


def test_fpgas_under_other_drivers(tmp_path):
    card = "sys/class/fpga/intel-fpga-dev.0"
    tree = two_nodes(tmp_path).pci(CARD, "120000", "8086:09c4", 0)
    tree.link(f"{card}/device", f"{PCI}/{CARD}").write(f"{card}/intel-fpga-port.0/afu_id", SSL)
    tree.pci("0000:af:00.0", "120000", "10ee:5004", 1).pci("0000:af:00.1", "120000", "10ee:5005", 1)

    assert list(devices(tree)) == [f"h:fpga:{CARD}:0", "h:fpga:0000:af:00.0:0"]
    assert fpga_traits(tree) == [{"INTEL", f"FUNCTION_ID_INTEL_{SSL.upper()}"}, {"XILINX"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{CPUS}/online", "7-0"),
        (f"{CPUS}/online", ""),
        (f"{CPUS}/online", "0-99999999"),
        (f"{CPUS}/cpu3/topology/thread_siblings_list", "three"),
        (f"{CPUS}/cpu3/topology/physical_package_id", "\N{SUPERSCRIPT TWO}"),
        (f"{NODES}/node1/cpulist", "2,,3"),
        (f"{NODES}/node1/cpulist", None),
        (f"{NODES}/node1/meminfo", "Node 1 MemTotal: lots"),
        (f"{NODES}/node1/meminfo", None),
        (f"{NODES}/node1/hugepages/hugepages-2048kB/nr_hugepages", "-4"),
        (f"{PCI}/{CARD}/class", "gpu"),
        (f"{PCI}/{CARD}/numa_node", ""),
        (f"{PCI}/{CARD}/sriov_numvfs", "1.5"),
        ("sys/class/fpga_region/region0/dfl-port.0/afu_id", "\x1b[2J"),
    ],
)
def test_a_malformed_or_missing_file_is_named(tmp_path, name, content):
    tree = two_nodes(tmp_path).fpga(CARD, [SSL]).write(name, content)
    if content is None:
        (tmp_path / name).unlink()

    with pytest.raises(HardwareError, match=re.escape(str(tmp_path / name))) as refusal:
        discover(tree.root)
    assert str(refusal.value).isprintable()


def test_a_root_that_is_no_machine_is_refused(tmp_path):
    shutil.rmtree(two_nodes(tmp_path).root / "sys")

    with pytest.raises(HardwareError, match="hold sys/ and proc/"):
        discover(tmp_path)
    with pytest.raises(HardwareError, match="Not a directory"):
        discover(tmp_path / "proc/cpuinfo")


def test_this_machine():
    assert discover(Path("/")).cpus >= os.sched_getaffinity(0)


def test_every_standard_name_exists():
    assert set(STANDARD_TRAITS) >= STANDARD_HARDWARE_TRAITS


def test_names_that_discovery_cannot_add_belong_to_others():
    traits = ["CUSTOM_GOLD", "CUSTOM_FPGA_FAST", "CUSTOM_PCI_SLOW", "HW_CPU_X86_AMD_SEV"]

    assert not any(map(owns_trait, traits))
    assert not any(map(owns_class, ["DISK_GB", "FPGA", "CUSTOM_LICENCE"]))


def test_uuids_never_change():
    assert uuid_of("compute-1:numa0") == "afa70fc5-abbb-51e4-91ab-244118799dd3"
