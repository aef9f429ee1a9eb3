"""PCI functions, and which of them a workload can claim."""

import os
from collections.abc import Sequence
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.files import Faults
from placement.agent.hardware.machine import Device, PciFunction
from placement.model.hardware import AMD, NVIDIA, DeviceKind

DEVICES = "sys/bus/pci/devices"
_INTEL, _AMD_PROCESSORS = "8086", "1022"
_INTEL_DISPLAY_SLOT = "0000:00:02"
_REVISION_AND_CLASS = slice(8, 12)  # in the configuration space
_KINDS = {  # by the start of the class code
    "02": DeviceKind.NIC,
    "0c06": DeviceKind.NIC,  # InfiniBand
    "03": DeviceKind.GPU,
    "0b40": DeviceKind.ACCELERATOR,
    "12": DeviceKind.ACCELERATOR,
}
# Display chips that only show a console, by vendor or by vendor and product.
_CONSOLES = {
    "102b": "Matrox, in Dell, HPE and Nuvoton BMCs",
    "1a03": "ASPEED",
    "19e5": "Huawei iBMC",
    "18ca": "XGI",
    "126f": "Silicon Motion",
    "1002:515e": "ATI ES1000",
    "1002:4752": "ATI Rage XL",
    "1013": "Cirrus Logic, emulated",
    "1234": "QEMU",
    "1af4": "virtio",
    "1b36": "QXL",
    "15ad": "VMware",
    "1414": "Hyper-V",
    "80ee": "VirtualBox",
    "1d0f": "Amazon EC2",
}


def read(root: Path, faults: Faults) -> list[PciFunction]:
    """Return the physical functions. Virtual functions are only counted, on their physical one."""
    folders = faults.tolerate(files.entries, root / DEVICES) or ()
    physical = (each for each in folders if not os.path.islink(each / "physfn"))
    functions = (function_at(each, each.name, faults) for each in physical)
    return [
        each
        for each in functions
        if not (kind_of(each) and has_fallen_off_bus(root / DEVICES / each.address))
    ]


def function_at(folder: Path, address: str, faults: Faults) -> PciFunction:
    virtual_functions = faults.tolerate(files.count, folder / "sriov_numvfs")
    if virtual_functions is None:
        virtual_functions = len(faults.tolerate(files.numbered, folder, "virtfn") or ())
    return PciFunction(
        address,
        class_code=faults.tolerate(_hex, folder / "class", 6) or "",
        vendor=faults.tolerate(_hex, folder / "vendor", 4),
        product=faults.tolerate(_hex, folder / "device", 4),
        numa_node=faults.tolerate(files.optional_id, folder / "numa_node"),
        virtual_functions=virtual_functions,
    )


def has_fallen_off_bus(folder: Path) -> bool:
    """Return True if a device no longer answers, so that its configuration reads as all ones.

    Its other files stay as they were, since the kernel answers those from memory.
    """
    try:
        with open(folder / "config", "rb", buffering=0) as config:
            return config.read(_REVISION_AND_CLASS.stop)[_REVISION_AND_CLASS] == b"\xff" * 4
    except OSError:
        return False


def kind_of(function: PciFunction) -> DeviceKind | None:
    # A GPU without display outputs, such as AMD's Instinct, may have the class of an accelerator.
    if function.class_code.startswith("12") and function.vendor in (AMD, NVIDIA):
        return DeviceKind.GPU
    return _KINDS.get(function.class_code[:4]) or _KINDS.get(function.class_code[:2])


def slot_of(function: PciFunction) -> str:
    """Return a function's address without its number, which the functions of one device share."""
    return function.address.rpartition(".")[0]


def devices(functions: Sequence[PciFunction]) -> tuple[Device, ...]:
    """Return the GPUs, accelerators and NICs that a consumer can claim.

    Chips that only drive a display are left out, and so are NICs without virtual functions.
    """
    found = (Device(kind, each) for each in functions if (kind := kind_of(each)))
    return tuple(
        each
        for each in found
        if not _only_displays(each.pci, functions)
        and (each.kind is not DeviceKind.NIC or each.pci.virtual_functions)
    )


def _only_displays(function: PciFunction, functions: Sequence[PciFunction]) -> bool:
    """Return True for a console's chip, and for the display unit inside a processor.

    Intel's unit has a fixed address. AMD's shares its slot with other parts of the processor,
    which have another vendor id than AMD's GPUs.
    """
    if not function.class_code.startswith("03"):
        return False
    slot = slot_of(function)
    if function.vendor == _INTEL:
        return slot == _INTEL_DISPLAY_SLOT
    return (
        function.vendor in _CONSOLES
        or f"{function.vendor}:{function.product}" in _CONSOLES
        or any(each.vendor == _AMD_PROCESSORS and slot_of(each) == slot for each in functions)
    )


def _hex(path: Path, digits: int) -> str | None:
    return files.value(path, rf"0x([\da-f]{{{digits}}})", f"0x and {digits} hex digits")
