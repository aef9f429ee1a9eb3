"""From made-up sysfs trees to the providers that stand for them."""

import errno
import os
import re
import shutil
from pathlib import Path

import pytest

from placement.agent.describe.tree import describe
from placement.agent.hardware import HardwareError, discover
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.pools import CpuPolicy
from placement.model.errors import Invalid
from placement.model.fleet.hardware import (
    STANDARD_HARDWARE_TRAITS,
    is_discovered_class,
    is_discovered_trait,
)
from placement.model.fleet.providers import Inventory
from placement.model.names import STANDARD_TRAITS
from tests.support.processes.sysfs import CPUS, NODES, PCI, Sysfs, interleaved, two_nodes

NO_POOL = CpuPolicy()
CARD, OTHER_CARD = "0000:3b:00.0", "0000:af:00.0"
UUIDS = [f"GPU-{n * 8}-1111-2222-3333-444444444444" for n in "ba"]
SSL, ZIP, SHELL, BLANK = "5a" * 16, "0f" * 16, "c3" * 16, "0" * 32


def static(**options):
    return CpuPolicy.checked("static", **options)


def report(tree, policy=NO_POOL):
    providers = {}
    for each in describe(discover(tree.root), "h", policy):
        assert each.name not in providers
        assert each.parent is None or each.parent in providers
        assert all(map(is_discovered_trait, each.traits))
        assert all(map(is_discovered_class, each.inventories))
        providers[each.name] = each
    return providers


def totals(provider):
    return {name: each and each.total for name, each in provider.inventories.items()}


def all_totals(tree):
    return {name: totals(each) for name, each in report(tree).items()}


def devices(tree):
    found = report(tree).items()
    return {name: (each.parent, totals(each)) for name, each in found if name.count(":") > 1}


def reserved(tree, policy):
    return set().union(*(each.cpus.reserved for each in report(tree, policy).values()))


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

    assert [each.cpus.cores for each in providers] == cores
    assert [totals(each).get("PCPU", 0) for each in providers] == [
        sum(map(len, each)) for each in cores
    ]


def test_an_old_kernel_has_only_masks(tmp_path):
    tree = Sysfs(tmp_path).write(f"{CPUS}/cpu1/online", 0).write(f"{CPUS}/cpu33/online", 1)
    for cpu in (0, 33):
        tree.write(f"{CPUS}/cpu{cpu}/topology/thread_siblings", "02,00000001")
    tree.write_all(f"{NODES}/node0", cpumap="02,00000003", meminfo="\nNode 0 MemTotal: 1024 kB")

    assert report(tree, static())["h:numa0"].cpus.cores == ((0, 33),)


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
        "MEMORY_MB": Inventory(4096, reserved=1 + 200 + 2048 + 461),  # and a quarter of the rest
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
    "800m takes a thread": ({"system_reserved_cpu": "800m"}, {0}, [11, 12, 12, 12]),
    "one amount has no default added": ({"kube_reserved_cpu": "1"}, {0}, [11, 12, 12, 12]),
    "3 break one core": ({"system_reserved_cpu": "2.5"}, {0, 4, 24}, [9, 12, 12, 12]),
    "4 stay on a node": ({"system_reserved_cpu": "4"}, {0, 4, 24, 28}, [8, 12, 12, 12]),
    "14 take a node and a core": (
        {"system_reserved_cpu": "14"},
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

    assert (node.inventories["VCPU"], node.cpus.reserved) == (Inventory(4), set())


@pytest.mark.parametrize(
    ("hostname", "policy", "cause"),
    [
        ("h", static(reserved_cpus="0,24"), "names CPU 24, but this host's online CPUs are 0-7"),
        ("h", static(system_reserved_cpu="9"), "come to 9 CPUs, but this host has only 8"),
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
        (f"{NODES}/node1/meminfo", "Node 1 MemTotal: \x1b[2J"),
        (f"{NODES}/node1/meminfo", None),
    ],
)
def test_it_stops_if_the_cpus_or_the_memory_cannot_be_known(tmp_path, name, content):
    tree = two_nodes(tmp_path).write(name, content)
    if content is None:
        (tmp_path / name).unlink()

    with pytest.raises(HardwareError, match=re.escape(str(tmp_path / name))) as refusal:
        discover(tree.root)
    assert str(refusal.value).isprintable()


def rich_machine(root):
    """Build a host with one of everything, and a second source for what the kernel gives twice."""
    tree = two_nodes(root).node(1, [2, 3, 6, 7], huge_pages={2048: 4}).fpga(CARD, [SSL], 1, SHELL)
    tree.nvidia(OTHER_CARD, 0, UUIDS[0]).write(f"{PCI}/{OTHER_CARD}/sriov_numvfs", 0)
    tree.write(f"proc/driver/nvidia/gpus/{OTHER_CARD}/numa_status", "Node: -1")
    for cpu in range(1, 8):
        tree.write(f"{CPUS}/cpu{cpu}/online", 1)
    tree.write(f"{NODES}/node0/cpumap", "33").write(f"{NODES}/node1/cpumap", "cc")
    return tree.write("proc/sys/kernel/arch", "x86_64")


# The files that alone hold a fact, and the providers that may differ without it.
ONLY_SOURCES = {
    "cpuinfo": ("h",), "nr_hugepages": ("h:numa1",), "information": ("h:gpu",),
    "afu_id": ("h:fpga",), "compat_id": ("h:fpga",),
    **dict.fromkeys(("class", "vendor", "device", "numa_node"), ("h:gpu", "h:fpga")),
}  # fmt: skip


@pytest.mark.parametrize("content", [b"", b"\x1b[2J\xff", None], ids=["empty", "junk", "a folder"])
def test_any_one_odd_file_costs_only_its_own_fact(tmp_path, content):
    tree = rich_machine(tmp_path)
    clean = report(tree, static())
    paths = [Path(folder, name) for folder, _, names in os.walk(tmp_path) for name in names]

    for path in (each for each in paths if each.name != "meminfo"):
        kept = path.read_bytes()
        path.unlink()
        path.mkdir() if content is None else path.write_bytes(content)
        found = report(tree, static())
        assert all(map(str.isprintable, discover(tmp_path).warnings))
        path.rmdir() if content is None else None
        path.write_bytes(kept)

        differing = {name for name in clean | found if clean.get(name) != found.get(name)}
        assert all(name.startswith(ONLY_SOURCES.get(path.name, ())) for name in differing), path
        assert [found[name].cpus for name in ("h:numa0", "h:numa1")] == [
            clean[name].cpus for name in ("h:numa0", "h:numa1")
        ]


def test_an_odd_file_is_named_and_an_unknown_count_is_not_taken_for_none(tmp_path):
    name = f"{NODES}/node1/hugepages/hugepages-2048kB/nr_hugepages"
    tree = two_nodes(tmp_path).write(name, "-4")

    (warning,) = discover(tmp_path).warnings

    assert warning.startswith(f"{tmp_path / name} is malformed")
    assert totals(report(tree)["h:numa1"])["CUSTOM_HUGEPAGES_2M"] is None


GPUS = {
    "AMD's Instinct has the class of an accelerator": ([(CARD, "120000", "1002:74a1")], [CARD]),
    "Intel's display unit": (
        [("0000:00:02.0", "030000", "8086:a780"), (CARD, "030000", "10de:2684")], [CARD]),
    "any other vendor's chip for a display": (
        [("0000:00:01.0", "030000", "1d17:3a04"), (CARD, "030200", "1ed5:0222")], [CARD]),
    "one whose vendor is unreadable": (
        [(CARD, "030000", "junk:2000"), (OTHER_CARD, "120000", "junk:74a1")], []),
    "Intel's card": ([(CARD, "038000", "8086:0bd5")], [CARD]),
    "AMD's display unit": (
        [("0000:0c:00.0", "030000", "1002:164e"), ("0000:0c:00.2", "108000", "1022:1649"),
         (CARD, "030000", "1002:744c"), ("0000:3b:00.1", "040300", "1002:ab30")], [CARD]),
    "a virtual machine's, on the root bus": (
        [("0000:00:02.0", "030200", "10de:1eb8")], ["0000:00:02.0"]),
}  # fmt: skip


@pytest.mark.parametrize(("functions", "addresses"), GPUS.values(), ids=list(GPUS))
def test_a_gpu_is_what_computes(tmp_path, functions, addresses):
    tree = two_nodes(tmp_path)
    for function in functions:
        tree.pci(*function)

    assert devices(tree) == {f"h:gpu:{each}": ("h", {"PGPU": 1}) for each in addresses}


def test_a_device_that_has_fallen_off_the_bus_is_gone(tmp_path):
    tree = two_nodes(tmp_path).fpga(CARD, [SSL]).nvidia(OTHER_CARD).nvidia("0000:b0:00.0")
    (tmp_path / PCI / "0000:b0:00.0/config").write_bytes(bytes.fromhex("de10b020" + "00" * 60))
    for address in (CARD, OTHER_CARD):
        (tmp_path / PCI / address / "config").write_bytes(b"\xff" * 64)

    assert list(devices(tree)) == ["h:gpu:0000:b0:00.0"]


def gpu_ids(tree):
    return [each.gpu_ids for name, each in report(tree).items() if ":gpu:" in name]


NVIDIA_IDS = {
    "UUIDs": (UUIDS, [(UUIDS[0],), (UUIDS[1],)]),
    "one has not been started": ([UUIDS[0], "GPU-????????-????"], [(UUIDS[0],), ()]),
    "none has been started": (["GPU-????????-????"] * 2, [("0",), ("1",)]),
    "the first is under another driver": ([None, "GPU-????????-????"], [(), ("0",)]),
    "no driver": ([None, None], [("0",), ("1",)]),
}


@pytest.mark.parametrize(("uuids", "ids"), NVIDIA_IDS.values(), ids=list(NVIDIA_IDS))
def test_the_ids_of_nvidias_gpus(tmp_path, uuids, ids):
    tree = two_nodes(tmp_path).nvidia(CARD, uuid=uuids[0]).nvidia(OTHER_CARD, uuid=uuids[1])

    assert gpu_ids(tree) == ids


def test_a_unique_id_of_zero_is_none(tmp_path):
    tree = two_nodes(tmp_path).pci(CARD, "120000", "1002:74a1")

    assert gpu_ids(tree.write(f"{PCI}/{CARD}/unique_id", "0" * 16)) == [()]


def test_the_ids_of_amds_gpus(tmp_path):
    tree = two_nodes(tmp_path)
    for bus in ("3b", "af", "b0", "c0"):
        tree.pci(f"0001:{bus}:00.0", "120000", "1002:74a1")
    tree.write(f"{PCI}/0001:c0:00.0/unique_id", "f00d")
    # A CPU, a GPU without a UUID, one with, and two partitions that share theirs.
    nodes = [(0, 0, 0), (8, 0xAF00, 0), (8, 0x3B00, 0xABC), (4, 0xB000, 7), (4, 0xB001, 7)]
    for number, (simds, location, unique_id) in enumerate(nodes):
        properties = f"simd_count {simds}\nlocation_id {location}\ndomain 1\nunique_id {unique_id}"
        tree.write(f"sys/class/kfd/kfd/topology/nodes/{number}/properties", properties)

    assert gpu_ids(tree) == [
        ("GPU-0000000000000abc",),
        ("0",),
        ("2", "3"),
        ("GPU-000000000000f00d",),
    ]
    tree.write("sys/class/kfd/kfd/topology/nodes/1/properties", "")
    assert gpu_ids(tree) == [("GPU-0000000000000abc",), (), (), ("GPU-000000000000f00d",)]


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

    assert not any(map(is_discovered_trait, traits))
    assert not any(map(is_discovered_class, ["DISK_GB", "FPGA", "CUSTOM_LICENCE"]))


def test_uuids_never_change():
    assert uuid_of("compute-1:numa0") == "afa70fc5-abbb-51e4-91ab-244118799dd3"


def test_distances_are_read_by_node_number_and_a_wrong_row_is_left_out(tmp_path):
    tree = Sysfs(tmp_path).cpus([(0,), (1,), (2,)]).node(0, [0]).node(2, [1]).node(10, [2])
    for number, row in (0, "10 12 32"), (2, "12 10"), (10, "32 21 10"):
        tree.write(f"{NODES}/node{number}/distance", row)

    assert [each.distances for each in report(tree).values()] == [
        {},
        {0: 10, 2: 12, 10: 32},
        {},
        {0: 32, 2: 21, 10: 10},
    ]


def test_only_the_level_3_caches_are_reported(tmp_path):
    tree = Sysfs(tmp_path).cpus([(n, n + 4) for n in range(4)]).node(0, range(8))
    for cpu in range(8):
        folder, half = f"{CPUS}/cpu{cpu}/cache", "0-1,4-5" if cpu % 4 < 2 else "2-3,6-7"
        tree.write_all(f"{folder}/index1", level=2, shared_cpu_list=cpu)
        tree.write_all(f"{folder}/index2", level=3, shared_cpu_list=half)
        tree.write_all(f"{folder}/index3", level=4, shared_cpu_list="0-7")

    assert report(tree)["h:numa0"].cpus.caches == ((0, 1, 4, 5), (2, 3, 6, 7))
