"""Discovery of a Linux host's hardware from sysfs and procfs.

Start with `machine`, the dataclasses that `discover` returns. `processors`, `numa`, `pci`, `fpgas`,
`switches`, `gpus`, `vgpus`, `mig` and `cgroups` each read one part, and `files` parses the kernel's
file formats for all of them.
"""

from pathlib import Path

from placement.agent.hardware import cgroups, fpgas, gpus, numa, pci, processors
from placement.agent.hardware.files import Faults, HardwareError
from placement.agent.hardware.machine import Limits, Machine

__all__ = ["HardwareError", "Machine", "discover"]


def discover(root: Path, *, whole_host: bool = False) -> Machine:
    """Return the hardware of the machine whose /sys and /proc lie under `root`.

    A bad file costs only the fact that it holds, and adds a warning. It raises HardwareError only
    if the online CPUs or the amount of memory cannot be known. With `whole_host`, the limits of
    a container are not read.
    """
    faults = Faults()
    online = processors.online_cpus(root, faults)
    numa_nodes = numa.read(root, online, faults)
    functions = pci.read(root, faults)
    slots, fpga_addresses = fpgas.read(root, functions, faults)
    devices = pci.devices([each for each in functions if each.address not in fpga_addresses])
    architecture, flags = processors.instruction_set(root, faults)
    cores = processors.cores(root, online, faults)
    return Machine(
        architecture=architecture,
        flags=flags,
        cores=cores,
        sockets=processors.sockets(root, cores, faults),
        caches=processors.l3_caches(root, online, faults),
        numa_nodes=numa_nodes,
        devices=gpus.examine(root, devices, faults),
        fpga_slots=slots,
        limits=Limits() if whole_host else cgroups.read(root, faults),
        warnings=faults.warnings(),
    )
