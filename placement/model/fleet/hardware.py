"""The names that stand for hardware: of providers, resource classes and traits."""

import enum
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from placement.model.fleet.cpus import PCPU, VCPU
from placement.model.names import FPGA_CONTEXT, NUMA_ROOT, STANDARD_TRAITS

SRIOV_NET_VF = "SRIOV_NET_VF"


class DeviceKind(enum.StrEnum):
    """What a PCI device is, as the name of its provider says: `HOST:gpu:0000:3b:00.0`."""

    GPU = "gpu"
    ACCELERATOR = "accelerator"
    NIC = "nic"


AMD, NVIDIA = "1002", "10de"  # the PCI vendor ids of their GPUs
MEMORY_MB, DISK_GB = "MEMORY_MB", "DISK_GB"
HOST_WIDE_CLASSES = (VCPU, PCPU, MEMORY_MB)  # the agent measures all that a host has of these
SRIOV = "HW_NIC_SRIOV"
PASSTHROUGH_ONLY = "CUSTOM_GPU_PASSTHROUGH_ONLY"  # a virtual machine can use it, and the host not
WHOLE_DEVICE_CLASSES: dict[str, str] = {
    DeviceKind.GPU: "PGPU",
    DeviceKind.ACCELERATOR: "CUSTOM_ACCELERATOR",
}
VIRTUAL_FUNCTION_CLASSES = {
    DeviceKind.GPU: "VGPU",
    DeviceKind.ACCELERATOR: "CUSTOM_ACCELERATOR_VF",
    DeviceKind.NIC: SRIOV_NET_VF,
}

PCI_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
SWITCH_INFIX = ":switch:"  # between a host's name and the address of a PCIe switch's upstream port
_SWITCH = re.compile(rf".+{SWITCH_INFIX}{PCI_ADDRESS}")
# What follows the host's name and a colon in the name of a NUMA node, a device or an FPGA slot.
_PART = re.compile(
    r"numa(?P<node>[0-9]{1,9})"
    rf"|(?P<kind>fpga|{'|'.join(DeviceKind)}):"
    rf"(?P<address>{PCI_ADDRESS})(?::[0-9]+)?"
)
_HYPERTHREADING = "HW_CPU_HYPERTHREADING"
_ARCHITECTURES = {
    name.removeprefix("HW_ARCH_").lower(): name
    for name in STANDARD_TRAITS
    if name.startswith("HW_ARCH_")
} | {"armv6l": "HW_ARCH_ARMV6", "armv7l": "HW_ARCH_ARMV7"}


def _flag_table(prefix: str, words: str) -> dict[str, list[str]]:
    """Return the traits for each CPU flag in `words`.

    A word is `flag`, or `flag=TRAIT,TRAIT` where the trait is spelled differently from the flag.
    """
    pairs = (word.partition("=") for word in words.split())
    return {
        flag: [prefix + name for name in (names or flag.upper().replace("_", "")).split(",")]
        for flag, _, names in pairs
    }


_X86 = _flag_table(
    "HW_CPU_X86_",
    """3dnow abm aes=AESNI amx_bf16 amx_int8 amx_tile avx avx2 avx512_bitalg avx512bw avx512cd
    avx512dq avx512er avx512f avx512ifma avx512pf avx512vbmi avx512_vbmi2 avx512vl avx512_vnni
    avx512_vpopcntdq gfni=AVX512GFNI vaes=AVX512VAES vpclmulqdq=AVX512VPCLMULQDQ bmi1=BMI bmi2
    f16c fma=FMA3 fma4 md_clear=INTEL_MD_CLEAR mmx mpx pcid=INTEL_PCID pclmulqdq=CLMUL pdpe1gb
    pni=SSE3 rtm=TSX sgx sha_ni=SHA sse sse2 sse4_1 sse4_2 sse4a ssse3 stibp svm=SVM,AMD_SVM tbm
    vmx=VMX,INTEL_VMX xop""",
)
_FLAGS = {
    "x86_64": _X86,
    "i686": _X86,
    "aarch64": _flag_table(
        "HW_CPU_AARCH64_",
        """aes asimd asimddp asimdhp asimdrdm atomics cpuid crc32 dcpop evtstrm fcma fp fphp jscvt
        lrcpc pmull sha1 sha2 sha3 sha512 sm3 sm4 sve""",
    ),
    "ppc64le": _flag_table("HW_CPU_PPC64LE_", "power8 power9"),
}

STANDARD_HARDWARE_TRAITS = frozenset(
    [NUMA_ROOT, SRIOV, _HYPERTHREADING, *_ARCHITECTURES.values()]
    + [name for table in _FLAGS.values() for names in table.values() for name in names]
)
_CUSTOM_TRAIT = re.compile(
    r"CUSTOM_PCI_(VENDOR|ID_[0-9A-F]{4})_[0-9A-F]{4}"
    r"|CUSTOM_FPGA_(INTEL|XILINX|(FUNCTION_ID|REGION)_INTEL_[0-9A-F]{32})"
    rf"|{PASSTHROUGH_ONLY}"
)
_FIXED_CLASSES = frozenset([*HOST_WIDE_CLASSES, FPGA_CONTEXT]).union(
    WHOLE_DEVICE_CLASSES.values(), VIRTUAL_FUNCTION_CLASSES.values()
)
_HUGE_PAGE_CLASS = re.compile(r"CUSTOM_HUGEPAGES_([0-9]{1,10})([KMG])")
_KB_BY_UNIT = {"G": 2**20, "M": 2**10, "K": 1}


class Location(NamedTuple):
    """Where a provider lies in its host, as the kernel numbers it."""

    numa_node_id: int | None = None
    pci_address: str | None = None


NOWHERE = Location()


class Locations(NamedTuple):
    """Where each group of a claim lies. A group is left out where nothing is known of it."""

    numa_node_ids: dict[str, list[int]]
    pci_addresses: dict[str, list[str]]

    @classmethod
    def by_group(
        cls, groups: Mapping[str, Iterable[str]], by_uuid: Mapping[str, Location]
    ) -> "Locations":
        """Return the locations of groups, given the uuids of each one's providers."""
        found = cls({}, {})
        for name, uuids in groups.items():
            known = {by_uuid.get(uuid, NOWHERE) for uuid in uuids}
            if ids := {each.numa_node_id for each in known if each.numa_node_id is not None}:
                found.numa_node_ids[name] = sorted(ids)
            if addresses := {each.pci_address for each in known if each.pci_address}:
                found.pci_addresses[name] = sorted(addresses)
        return found


def locate(name: str, parent: Location = NOWHERE) -> Location:
    """Return a provider's location: what its name says of it, and otherwise its parent's."""
    return _locate(name.partition(":")[2], parent)


@functools.lru_cache(maxsize=4096)
def _locate(part: str, parent: Location) -> Location:
    if not (match := _PART.fullmatch(part)):
        return parent
    if match["node"]:
        return Location(int(match["node"]))
    return Location(parent.numa_node_id, match["address"])


def switch_name(host: str, address: str) -> str:
    """Return the name of a PCIe switch's provider. It is no device, so `locate` passes over it."""
    return host + SWITCH_INFIX + address


def is_switch(name: str) -> bool:
    return bool(_SWITCH.fullmatch(name))


def bus_order(pci_address: str) -> tuple[int, str]:
    """Return the key that sorts PCI addresses, whose domains may differ in length."""
    return len(pci_address), pci_address


def format_distances(distances: Mapping[int, int]) -> str:
    """Return a NUMA node's distances by node id as text, such as `0:10 1:21`. It is stored."""
    return " ".join(f"{node}:{distance}" for node, distance in sorted(distances.items()))


@functools.lru_cache(maxsize=256)
def parse_distances(text: str) -> Mapping[int, int]:
    pairs = (each.split(":") for each in text.split())
    return {int(node): int(distance) for node, distance in pairs}


def whole_device_class(name: str) -> str | None:
    """Return the class in which the device with this provider name is offered whole, if any."""
    match = _PART.fullmatch(name.partition(":")[2])
    return WHOLE_DEVICE_CLASSES.get(match["kind"]) if match else None


def is_discovered_trait(name: str) -> bool:
    """Return True if hardware discovery can give this trait."""
    return name in STANDARD_HARDWARE_TRAITS or bool(_CUSTOM_TRAIT.fullmatch(name))


def is_discovered_class(name: str) -> bool:
    """Return True if hardware discovery can give this class."""
    return name in _FIXED_CLASSES or is_memory_class(name)


def is_memory_class(name: str) -> bool:
    """Return True for MEMORY_MB, and for the class of each size of huge page."""
    return name == MEMORY_MB or bool(_HUGE_PAGE_CLASS.fullmatch(name))


def is_device_class(name: str) -> bool:
    """Return True for every class but those of CPUs, memory and disk space."""
    return name not in (PCPU, VCPU, DISK_GB) and not is_memory_class(name)


def huge_page_class(size_kb: int) -> str:
    """Return the class for a page size, in its largest whole unit: CUSTOM_HUGEPAGES_2M for 2048."""
    units = _KB_BY_UNIT.items()
    return next(f"CUSTOM_HUGEPAGES_{size_kb // kb}{unit}" for unit, kb in units if not size_kb % kb)


def huge_pages_mb(amounts: Mapping[str, int]) -> int:
    """Return the MiB of memory in those of the amounts that are of huge pages, rounded up."""
    pages = ((_HUGE_PAGE_CLASS.fullmatch(name), count) for name, count in amounts.items())
    return math.ceil(sum(int(s[1]) * _KB_BY_UNIT[s[2]] * count for s, count in pages if s) / 1024)


def cpu_traits(architecture: str | None, flags: Iterable[str], has_smt: bool) -> Iterator[str]:
    """Yield the traits of CPUs, given their architecture and flags as Linux spells them."""
    if architecture in _ARCHITECTURES:
        yield _ARCHITECTURES[architecture]
        known = _FLAGS.get(architecture, {})
        yield from (name for flag in flags for name in known.get(flag, ()))
    if has_smt:
        yield _HYPERTHREADING


def pci_traits(vendor: str | None, product: str | None = None) -> Iterator[str]:
    if vendor:
        yield f"CUSTOM_PCI_VENDOR_{vendor}".upper()
        if product:
            yield f"CUSTOM_PCI_ID_{vendor}_{product}".upper()


def divided_trait(resource_class: str) -> str:
    """Return the trait of a host whose kubelet offers this class in other units than it has."""
    return f"CUSTOM_KUBELET_DIVIDES_{resource_class}"


def fpga_traits(maker: str, region_id: str | None, function_id: str | None) -> Iterator[str]:
    """Yield a slot's traits. The names are Cyborg's, so that its device profiles work."""
    yield f"CUSTOM_FPGA_{maker}"
    if region_id:
        yield f"CUSTOM_FPGA_REGION_{maker}_{region_id}".upper()
    if function_id:
        yield f"CUSTOM_FPGA_FUNCTION_ID_{maker}_{function_id}".upper()
