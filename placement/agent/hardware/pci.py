"""PCI functions, and which of them a workload can claim."""

from collections.abc import Iterable
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.machine import Device, DeviceKind, PciFunction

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


def read(root: Path) -> list[PciFunction]:
    """Return the physical functions. Virtual functions are only counted, on their physical one."""
    folders = files.entries(root / "sys/bus/pci/devices")
    return [function_at(each, each.name) for each in folders if not (each / "physfn").is_symlink()]


def function_at(folder: Path, address: str) -> PciFunction:
    return PciFunction(
        address,
        class_code=_hex(folder / "class", 6) or "",
        vendor=_hex(folder / "vendor", 4),
        product=_hex(folder / "device", 4),
        numa_node=files.optional_id(folder / "numa_node"),
        virtual_functions=files.count(folder / "sriov_numvfs") or 0,
    )


def kind_of(function: PciFunction) -> DeviceKind | None:
    return _KINDS.get(function.class_code[:4]) or _KINDS.get(function.class_code[:2])


def devices(functions: Iterable[PciFunction]) -> tuple[Device, ...]:
    """Return the GPUs, accelerators and NICs that a consumer can claim.

    Console display chips are left out, and so are NICs without virtual functions.
    """
    found = (Device(kind, each) for each in functions if (kind := kind_of(each)))
    return tuple(filter(_can_be_claimed, found))


def _can_be_claimed(device: Device) -> bool:
    pci = device.pci
    if device.kind is DeviceKind.GPU:
        return pci.vendor not in _CONSOLES and f"{pci.vendor}:{pci.product}" not in _CONSOLES
    return device.kind is not DeviceKind.NIC or pci.virtual_functions > 0


def _hex(path: Path, digits: int) -> str | None:
    return files.value(path, rf"0x([\da-f]{{{digits}}})", f"0x and {digits} hex digits")
