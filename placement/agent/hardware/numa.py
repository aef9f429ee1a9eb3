"""NUMA nodes, with their CPUs and memory."""

from collections import Counter
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.files import Faults
from placement.agent.hardware.gpus import NVIDIA_GPUS
from placement.agent.hardware.machine import NumaNode


def read(root: Path, online: frozenset[int], faults: Faults) -> tuple[NumaNode, ...]:
    """Return the NUMA nodes. If the kernel lists none, one node holds all CPUs and memory."""
    folders = files.numbered(root / "sys/devices/system/node", "node")
    if not folders:
        memory_kb = _memory_kb(root / "proc/meminfo")
        huge_pages = _huge_pages(root / "sys/kernel/mm/hugepages", faults)
        return (NumaNode(0, online, memory_kb, huge_pages),)
    listed = {number: _cpus(folder, faults) & online for number, folder in folders.items()}
    # Bad firmware lists a CPU in several nodes. Its true node is unknown, so it gets none.
    mentions = Counter(cpu for cpus in listed.values() for cpu in cpus)
    of_gpus = _gpu_memory_numa_nodes(root, faults)
    return tuple(
        NumaNode(
            number,
            frozenset(cpu for cpu in listed[number] if mentions[cpu] == 1),
            _memory_kb(folder / "meminfo"),
            _huge_pages(folder / "hugepages", faults),
            is_gpu_memory=number in of_gpus and not listed[number],
            distances=faults.tolerate(_distances, folder / "distance", list(folders)) or {},
        )
        for number, folder in folders.items()
    )


def _cpus(folder: Path, faults: Faults) -> frozenset[int]:
    """Return the CPUs in a node's list, or else those that its folder links to."""
    listed = files.cpu_set(folder, "cpulist", "cpumap", faults)
    return listed or frozenset(faults.tolerate(files.numbered, folder, "cpu") or ())


def _distances(path: Path, numbers: list[int]) -> dict[int, int] | None:
    """Return a node's distances by node number. The file has one for each node, in their order."""
    pattern = rf"(\d{{1,9}}(?:\s+\d{{1,9}}){{{len(numbers) - 1}}})"
    row = files.value(path, pattern, f"a distance for each of the {len(numbers)} nodes")
    return dict(zip(numbers, map(int, row.split()), strict=True)) if row else None


def _memory_kb(meminfo: Path) -> int:
    total = files.value(meminfo, r".*?\bMemTotal: *(\d{1,12}) kB.*", "a MemTotal line in kB")
    if total is None:
        raise files.HardwareError(f"{meminfo} is missing.")
    return int(total)


def _huge_pages(folder: Path, faults: Faults) -> dict[int, int | None]:
    """Return the number of persistent huge pages, or None if it is unknown, by page size in kB."""
    pages = {}
    sizes = faults.tolerate(files.numbered, folder, "hugepages-", "kB") or {}
    for size_kb, size_folder in sizes.items():
        count = faults.tolerate(files.count, size_folder / "nr_hugepages")
        # Surplus pages are borrowed from ordinary memory, and return to it when freed.
        surplus = faults.tolerate(files.count, size_folder / "surplus_hugepages") or 0
        pages[size_kb] = count and max(count - surplus, 0)
    return {size_kb: count for size_kb, count in pages.items() if size_kb and count != 0}


def _gpu_memory_numa_nodes(root: Path, faults: Faults) -> set[int]:
    """Return the ids of the NUMA nodes that are the memory of a cache-coherent NVIDIA GPU."""
    pattern = r".*?\bNode:\s*(-?\d{1,10})\b.*"
    numbers = (
        faults.tolerate(files.value, gpu / "numa_status", pattern, "a Node line")
        for gpu in faults.tolerate(files.entries, root / NVIDIA_GPUS) or ()
    )
    return {int(number) for number in numbers if number}
