"""Small made-up trees of /sys and /proc, laid out as the kernel lays them out."""

import os
from pathlib import Path

from placement.model.fleet.cpus import format_cpu_list

CPUS = "sys/devices/system/cpu"
NODES = "sys/devices/system/node"
PCI = "sys/bus/pci/devices"
GIB_IN_KB = 2**20


class Sysfs:
    """Each method adds to the tree under `root`, and returns the builder."""

    def __init__(self, root):
        self.root = Path(root)
        self._bridges = {}  # the path of bridges above each device that has any

    def behind(self, bridges, *addresses):
        """Make the devices that are later added at these addresses lie behind a path of bridges."""
        self._bridges |= dict.fromkeys(addresses, f"{bridges}/")
        return self

    def switch(self, above, upstream, *addresses):
        """Put each device behind a port of its own of a switch, itself behind the path `above`."""
        bus = f"{upstream[:5]}{int(upstream[5:7], 16) + 1:02x}"
        for number, address in enumerate(addresses):
            self.behind(f"{above}/{upstream}/{bus}:{number:02x}.0", address)
        return self

    def _device(self, address):
        return f"sys/devices/pci0000:00/{self._bridges.get(address, '')}{address}"

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
        return self

    def write_all(self, folder, **contents):
        for name, content in contents.items():
            if content is not None:
                self.write(f"{folder}/{name}", content)
        return self

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))
        return self

    def cpus(self, cores, socket_of=lambda cpu: 0, flags="lm sse2"):
        """Add online CPUs. `cores` holds the thread ids of each core."""
        for core in cores:
            for cpu in core:
                self.write_all(
                    f"{CPUS}/cpu{cpu}/topology",
                    thread_siblings_list=format_cpu_list(core),
                    physical_package_id=socket_of(cpu),
                )
        online = sorted(cpu for core in cores for cpu in core)
        self.write(
            "proc/cpuinfo", "".join(f"processor\t: {n}\nflags\t\t: {flags}\n\n" for n in online)
        )
        return self.write(f"{CPUS}/online", format_cpu_list(online))

    def node(self, number, cpus=(), memory_kb=GIB_IN_KB, huge_pages=None):
        folder = f"{NODES}/node{number}"
        for size_kb, count in (huge_pages or {}).items():
            self.write(f"{folder}/hugepages/hugepages-{size_kb}kB/nr_hugepages", count)
        meminfo = f"Node {number} MemTotal: {memory_kb:>14} kB\nNode {number} MemFree: 0 kB"
        return self.write_all(folder, cpulist=format_cpu_list(cpus), meminfo=meminfo)

    def pci(self, address, class_code, ids, node=-1, virtual_functions=None, physical=None):
        """Add a PCI function. `ids` is `vendor:product`, and a virtual one names its `physical`."""
        folder = self._device(address)
        vendor, product = ids.split(":")
        self.write(f"{folder}/class", f"0x{class_code}").link(f"{PCI}/{address}", folder)
        if physical:
            self.link(f"{folder}/physfn", self._device(physical))
        return self.write_all(
            folder,
            vendor=f"0x{vendor}",
            device=f"0x{product}",
            numa_node=node,
            sriov_numvfs=virtual_functions,
        )

    def bind(self, address, driver):
        return self.link(f"{self._device(address)}/driver", f"sys/bus/pci/drivers/{driver}")

    def cgroups(self, files, membership="0::/"):
        """Add files of cgroups, and the lines that say which the agent is in."""
        return self.write("proc/self/cgroup", membership).write_all("sys/fs/cgroup", **files)

    def unplug(self, address):
        (self.root / PCI / address).unlink()
        return self

    def nvidia(self, address, node=-1, uuid=None, minor=0):
        """Add a GPU, and with a `uuid`, what its driver shows of it."""
        if uuid:
            information = f"Model: \t\t A100\nGPU UUID: \t {uuid}\nBus Location: \t {address}"
            information += f"\nDevice Minor: \t {minor}"
            self.write(f"proc/driver/nvidia/gpus/{address}/information", information)
        return self.pci(address, "030200", "10de:20b0", node)

    def fpga(self, address, functions, node=-1, region_id=None, number=0):
        """Add the `number`th card under the DFL driver, with a slot for each id in `functions`."""
        self.pci(address, "120000", "8086:09c4", node)
        card = f"{self._device(address)}/fpga_region/region{number}"
        self.link(f"sys/class/fpga_region/region{number}", card)
        self.link(f"{card}/device", self._device(address))
        for port, function in enumerate(functions):
            self.write_all(f"{card}/dfl-port.{number * 4 + port}", id=port, afu_id=function)
        inner_name = f"region{number + 100}"
        inner = f"{card}/dfl-fme.{number}/dfl-fme-region.{number}/fpga_region/{inner_name}"
        self.link(f"sys/class/fpga_region/{inner_name}", inner)
        return self.write_all(inner, uevent="", compat_id=region_id)


def two_nodes(root):
    """Build eight CPUs: n and n + 4 share a core, and each NUMA node has two cores and 1 GiB."""
    tree = Sysfs(root).cpus([(n, n + 4) for n in range(4)], socket_of=lambda cpu: cpu % 4 // 2)
    return tree.node(0, [0, 1, 4, 5]).node(1, [2, 3, 6, 7])


def interleaved(root, cores=24, nodes=4):
    """Build one socket. CPU n is in NUMA node n mod `nodes`, and shares a core with n + `cores`."""
    tree = Sysfs(root).cpus([(n, n + cores) for n in range(cores)])
    for number in range(nodes):
        tree.node(number, range(number, 2 * cores, nodes), 32 * GIB_IN_KB)
    return tree
