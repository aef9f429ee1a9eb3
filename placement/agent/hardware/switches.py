"""The PCIe switches above a device, as its path under /sys/devices names them."""

import itertools
import os
import re
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.files import Faults
from placement.agent.hardware.machine import SwitchPort
from placement.model.fleet.hardware import PCI_ADDRESS

# Broadcom's PEX88000 and PEX89000 show one chip as a switch with further switches beneath it.
_ID_FILES = ("vendor", "device", "subsystem_vendor")
_TWO_LEVEL_CHIPS = {("0x1000", "0xc010", "0x1000"), ("0x1000", "0xc030", "0x1000")}


def ports_above(device: Path, faults: Faults) -> tuple[SwitchPort, ...]:
    """Return the port of each switch that leads to a device, the outermost first.

    The bridges in its path are a root port, and then an upstream and a downstream port for each
    switch. Only root may read a port's type, so its position has to tell.
    """
    above = Path(os.path.realpath(device)).parents
    bridges = [*itertools.takewhile(lambda each: re.fullmatch(PCI_ADDRESS, each.name), above)][::-1]
    ports: list[SwitchPort] = []
    outer_ids = None
    for upstream, downstream in zip(bridges[1::2], bridges[2::2], strict=False):
        ids = tuple(faults.tolerate(files.text, upstream / name) for name in _ID_FILES)
        is_same_chip = ids == outer_ids and ids in _TWO_LEVEL_CHIPS
        switch = ports.pop().switch if is_same_chip else upstream.name
        ports.append(SwitchPort(switch, downstream.name))
        outer_ids = None if is_same_chip else ids
    return tuple(ports)
