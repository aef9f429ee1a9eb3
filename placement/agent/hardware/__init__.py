"""What a Linux host has, as sysfs and procfs tell it."""

from pathlib import Path

from placement.agent.hardware import fpgas, numa, pci, processors
from placement.agent.hardware.files import HardwareError
from placement.agent.hardware.machine import Machine

__all__ = ["HardwareError", "Machine", "discover"]


def discover(root: Path) -> Machine:
    """All of the machine whose /sys and /proc lie under `root`, or an error that names a file."""
    online = processors.online_cpus(root)
    numa_nodes = numa.read(root, online)
    functions = pci.read(root)
    slots, fpga_addresses = fpgas.read(root, functions)
    architecture, flags = processors.instruction_set(root)
    return Machine(
        architecture=architecture,
        flags=flags,
        cores=processors.cores(root, online),
        sockets=processors.sockets(root, online),
        nodes=numa_nodes,
        devices=pci.devices(each for each in functions if each.address not in fpga_addresses),
        fpga_slots=slots,
    )
