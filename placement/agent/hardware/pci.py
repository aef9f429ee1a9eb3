"""PCI functions, and which of them a workload can claim."""

import os
from collections.abc import Sequence
from pathlib import Path

from placement.agent.hardware import files, switches
from placement.agent.hardware.files import Faults
from placement.agent.hardware.machine import Device, PciFunction
from placement.model.fleet.hardware import AMD, NVIDIA, DeviceKind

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
CONTROLLER_3D = "0302"  # it has no display output
_ATI_PRODUCTS = ("3", "4", "5")  # from before AMD's GPUs computed; old servers' consoles have them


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
    vendor, driver = folder / "vendor", folder / "driver"
    return PciFunction(
        address,
        class_code=faults.tolerate(_hex, folder / "class", 6) or "",
        vendor=(faults.tolerate(_hex, vendor, 4) or "") if os.path.exists(vendor) else None,
        product=faults.tolerate(_hex, folder / "device", 4),
        numa_node=faults.tolerate(files.optional_id, folder / "numa_node"),
        virtual_functions=virtual_functions,
        driver=Path(os.path.realpath(driver)).name if os.path.islink(driver) else None,
        ports=switches.ports_above(folder, faults),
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
    # So in that class only the vendor tells what a device is.
    if function.class_code.startswith("12") and function.vendor in (AMD, NVIDIA, ""):
        return DeviceKind.GPU if function.vendor else None
    return _KINDS.get(function.class_code[:4]) or _KINDS.get(function.class_code[:2])


def slot_of(function: PciFunction) -> str:
    """Return a function's address without its number, which the functions of one device share."""
    return function.address.rpartition(".")[0]


def devices(functions: Sequence[PciFunction]) -> tuple[Device, ...]:
    """Return the GPUs, accelerators and NICs that a consumer can claim.

    Chips that only drive a display are left out, and so are NICs without virtual functions.
    """
    found = (
        Device(kind, each, each.virtual_functions or None)
        for each in functions
        if (kind := kind_of(each))
    )
    return tuple(
        each
        for each in found
        if (each.kind is not DeviceKind.GPU or _computes(each.pci, functions))
        and (each.kind is not DeviceKind.NIC or each.parts)
    )


def _computes(function: PciFunction, functions: Sequence[PciFunction]) -> bool:
    """Return True if a graphics chip has no display output, or is a card of a maker of GPUs.

    The display unit inside Intel's processors has a fixed address. That in AMD's shares its slot
    with other parts of the processor, which have another vendor id than AMD's GPUs.
    """
    slot = slot_of(function)
    if function.class_code.startswith((CONTROLLER_3D, "12")) or function.vendor in (NVIDIA, None):
        return True
    if function.vendor == AMD and not (function.product or "").startswith(_ATI_PRODUCTS):
        return not any(e.vendor == _AMD_PROCESSORS and slot_of(e) == slot for e in functions)
    return function.vendor == _INTEL and slot != _INTEL_DISPLAY_SLOT


def _hex(path: Path, digits: int) -> str | None:
    return files.value(path, rf"0x([\da-f]{{{digits}}})", f"0x and {digits} hex digits")
