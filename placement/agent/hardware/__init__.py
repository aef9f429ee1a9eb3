"""Discovery of a Linux host's hardware from sysfs and procfs.

Start with `machine`, the dataclasses that `discover` returns. `processors`, `numa`, `pci` and
`fpgas` each read one part, and `files` parses the kernel's file formats for all of them.
"""

from pathlib import Path

from placement.agent.hardware import fpgas, numa, pci, processors
from placement.agent.hardware.files import HardwareError
from placement.agent.hardware.machine import Machine

__all__ = ["HardwareError", "Machine", "discover"]


def discover(root: Path) -> Machine:
    """Return the hardware of the machine whose /sys and /proc lie under `root`.

    The result is never partial: a bad file raises a HardwareError that names it.
    """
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
        numa_nodes=numa_nodes,
        devices=pci.devices(each for each in functions if each.address not in fpga_addresses),
        fpga_slots=slots,
    )
