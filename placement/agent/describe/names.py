"""The resource classes and traits that stand for hardware, and which the agent therefore owns."""

import re
from collections.abc import Iterator

from placement.agent.hardware.machine import DeviceKind, FpgaSlot, Machine, PciFunction
from placement.model.cpus import PCPU, VCPU
from placement.model.names import FPGA_CONTEXT, NUMA_ROOT, STANDARD_TRAITS

MEMORY_MB = "MEMORY_MB"
SRIOV = "HW_NIC_SRIOV"
WHOLE_DEVICE_CLASSES = {DeviceKind.GPU: "PGPU", DeviceKind.ACCELERATOR: "CUSTOM_ACCELERATOR"}
VIRTUAL_FUNCTION_CLASSES = {
    DeviceKind.GPU: "VGPU",
    DeviceKind.ACCELERATOR: "CUSTOM_ACCELERATOR_VF",
    DeviceKind.NIC: "SRIOV_NET_VF",
}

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
)
_FIXED_CLASSES = frozenset([VCPU, PCPU, MEMORY_MB, FPGA_CONTEXT]).union(
    WHOLE_DEVICE_CLASSES.values(), VIRTUAL_FUNCTION_CLASSES.values()
)
_HUGE_PAGE_CLASS = re.compile(r"CUSTOM_HUGEPAGES_[0-9]+[KMG]")


def owns_trait(name: str) -> bool:
    """Return True if hardware discovery can add this trait, and so may also remove it.

    Any other trait was set by someone else, and the agent leaves it alone.
    """
    return name in STANDARD_HARDWARE_TRAITS or bool(_CUSTOM_TRAIT.fullmatch(name))


def owns_class(name: str) -> bool:
    """Return True if hardware discovery can add this class, and so may also remove it."""
    return name in _FIXED_CLASSES or bool(_HUGE_PAGE_CLASS.fullmatch(name))


def huge_page_class(size_kb: int) -> str:
    """Return the class for a page size, in its largest whole unit: CUSTOM_HUGEPAGES_2M for 2048."""
    units = (("G", 2**20), ("M", 2**10), ("K", 1))
    return next(f"CUSTOM_HUGEPAGES_{size_kb // kb}{unit}" for unit, kb in units if not size_kb % kb)


def cpu_traits(machine: Machine) -> Iterator[str]:
    if machine.architecture in _ARCHITECTURES:
        yield _ARCHITECTURES[machine.architecture]
        known = _FLAGS.get(machine.architecture, {})
        yield from (name for flag in machine.flags for name in known.get(flag, ()))
    if any(len(core) > 1 for core in machine.cores):
        yield _HYPERTHREADING


def pci_traits(function: PciFunction) -> Iterator[str]:
    if function.vendor:
        yield f"CUSTOM_PCI_VENDOR_{function.vendor}".upper()
        if function.product:
            yield f"CUSTOM_PCI_ID_{function.vendor}_{function.product}".upper()


def fpga_traits(slot: FpgaSlot) -> Iterator[str]:
    """Yield a slot's traits. The CUSTOM_FPGA names are Cyborg's, so its device profiles work."""
    yield from pci_traits(slot.card)
    yield f"CUSTOM_FPGA_{slot.maker}"
    if slot.region_id:
        yield f"CUSTOM_FPGA_REGION_{slot.maker}_{slot.region_id}".upper()
    if slot.function_id:
        yield f"CUSTOM_FPGA_FUNCTION_ID_{slot.maker}_{slot.function_id}".upper()
