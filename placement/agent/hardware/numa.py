"""NUMA nodes, with their CPUs and memory."""

from collections import Counter
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.machine import NumaNode


def read(root: Path, online: frozenset[int]) -> tuple[NumaNode, ...]:
    """Return the NUMA nodes. If the kernel lists none, one node holds all CPUs and memory."""
    folders = files.numbered(root / "sys/devices/system/node", "node")
    if not folders:
        memory_kb = _memory_kb(root / "proc/meminfo")
        return (NumaNode(0, online, memory_kb, _huge_pages(root / "sys/kernel/mm/hugepages")),)
    listed = {number: _cpus(folder) & online for number, folder in folders.items()}
    # Bad firmware lists a CPU in several nodes. Its true node is unknown, so it gets none.
    mentions = Counter(cpu for cpus in listed.values() for cpu in cpus)
    of_gpus = _gpu_memory_numa_nodes(root)
    return tuple(
        NumaNode(
            number,
            frozenset(cpu for cpu in listed[number] if mentions[cpu] == 1),
            _memory_kb(folder / "meminfo"),
            _huge_pages(folder / "hugepages"),
            is_gpu_memory=number in of_gpus and not listed[number],
        )
        for number, folder in folders.items()
    )


def _cpus(folder: Path) -> frozenset[int]:
    if (cpus := files.cpu_set(folder, "cpulist", "cpumap")) is None:
        raise files.HardwareError(f"{folder / 'cpulist'} is missing, and so is cpumap.")
    return cpus


def _memory_kb(meminfo: Path) -> int:
    total = files.value(meminfo, r".*?\bMemTotal: *(\d{1,12}) kB.*", "a MemTotal line in kB")
    if total is None:
        raise files.HardwareError(f"{meminfo} is missing.")
    return int(total)


def _huge_pages(folder: Path) -> dict[int, int]:
    """Return the number of persistent huge pages, by page size in kB."""
    pages = {}
    for size_kb, size_folder in files.numbered(folder, "hugepages-", "kB").items():
        # Surplus pages are borrowed from ordinary memory, and return to it when freed.
        surplus = files.count(size_folder / "surplus_hugepages") or 0
        pages[size_kb] = (files.count(size_folder / "nr_hugepages") or 0) - surplus
    return {size_kb: count for size_kb, count in pages.items() if count > 0}


def _gpu_memory_numa_nodes(root: Path) -> set[int]:
    """Return the ids of the NUMA nodes that are the memory of a cache-coherent NVIDIA GPU."""
    numbers = (
        files.value(gpu / "numa_status", r".*?\bNode:\s*(-?\d{1,10})\b.*", "a Node line")
        for gpu in files.entries(root / "proc/driver/nvidia/gpus")
    )
    return {int(number) for number in numbers if number}
