"""The programmable slots of FPGA cards."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from placement.agent.hardware import files, pci
from placement.agent.hardware.files import Faults
from placement.agent.hardware.machine import FpgaMaker, FpgaSlot, PciFunction
from placement.model.fleet.hardware import DeviceKind

_XILINX = "10ee"


class _Driver(NamedTuple):
    """Where one FPGA driver puts its files in sysfs."""

    cards: str  # the folder with an entry for each card
    manager: str  # the name prefix of a card's management engine
    port: str  # the name prefix of a card's ports, one for each slot
    region_ids: tuple[str, ...]  # globs for a card's region id file, the preferred first


_INTEL_DRIVERS = (
    _Driver(
        "sys/class/fpga_region",
        "dfl-fme.",
        "dfl-port.",
        ("dfl-fme.*/dfl-fme-region.*/fpga_region/region*/compat_id", "compat_id"),
    ),
    # Intel's own driver, from before the kernel had one.
    _Driver(
        "sys/class/fpga",
        "intel-fpga-fme.",
        "intel-fpga-port.",
        ("intel-fpga-fme.*/pr/interface_id",),
    ),
)


def read(
    root: Path, functions: Iterable[PciFunction], faults: Faults
) -> tuple[tuple[FpgaSlot, ...], set[str]]:
    """Return the slots, and the PCI addresses of their cards, which are not also plain devices."""
    slots: list[FpgaSlot] = []
    addresses = set()
    for driver in _INTEL_DRIVERS:
        for folder in faults.tolerate(files.entries, root / driver.cards) or ():
            ports = faults.tolerate(files.numbered, folder, driver.port) or {}
            if ports or faults.tolerate(files.numbered, folder, driver.manager):
                card = _card(folder, faults)
                addresses.add(card.address)
                if not pci.has_fallen_off_bus(folder / "device"):
                    slots += _slots(driver, folder, ports.values(), card, faults)
    # An Alveo card has one function for management and one for work, and is one slot.
    xilinx_cards: dict[str, PciFunction] = {}
    for each in functions:
        is_alveo = each.vendor == _XILINX and pci.kind_of(each) is DeviceKind.ACCELERATOR
        if is_alveo and each.address not in addresses:
            addresses.add(each.address)
            xilinx_cards.setdefault(pci.slot_of(each), each)
    slots += (FpgaSlot(FpgaMaker.XILINX, card) for card in xilinx_cards.values())
    return tuple(slots), addresses


def _card(folder: Path, faults: Faults) -> PciFunction:
    # The PCI address is stable, whereas the number in the folder's name depends on probe order.
    link = folder / "device"
    address = Path(os.path.realpath(link)).name if os.path.islink(link) else folder.name
    return pci.function_at(link, address, faults)


def _slots(
    driver: _Driver, folder: Path, ports: Iterable[Path], card: PciFunction, faults: Faults
) -> Iterator[FpgaSlot]:
    paths = (path for pattern in driver.region_ids for path in sorted(folder.glob(pattern)))
    region_id = next(filter(None, (faults.tolerate(_guid, path) for path in paths)), None)
    for position, port in enumerate(ports):
        number = faults.tolerate(files.count, port / "id")
        yield FpgaSlot(
            FpgaMaker.INTEL,
            card,
            position if number is None else number,
            faults.tolerate(_guid, port / "afu_id"),
            region_id,
        )


def _guid(path: Path) -> str | None:
    """Return the GUID in the file, or None if it is absent or all zeros."""
    digits = files.value(path, r"([\da-f]{32})", "32 hex digits")
    return digits if digits and int(digits, 16) else None
