"""Binding a command's memory to the NUMA nodes of its claim, with set_mempolicy(2)."""

import ctypes
import os
import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from placement.client import shapes
from placement.model.errors import PlacementError
from placement.model.fleet.cpus import format_cpu_list, parse_cpu_list
from placement.model.fleet.hardware import MEMORY_MB, is_memory_class

# The C library has no wrapper, and libnuma may not be installed. From the kernel's syscall tables.
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261, "s390x": 270}
_MPOL_BIND = 2
_ALLOWED = re.compile(r"^Mems_allowed_list:(.*)$", re.MULTILINE)
_WORD_BITS = 64


def claimed_nodes(
    tree: Sequence[shapes.TreeProvider], allocations: Mapping[str, shapes.Allocation]
) -> set[int]:
    """Return the ids of the NUMA nodes on which memory or huge pages are claimed.

    If neither is, they are the nodes of the rest of the claim, as far as those have memory. It
    raises PlacementError if memory is claimed on a provider whose node is unknown.
    """
    claimed = [each for each in tree if each["uuid"] in allocations]
    givers = [
        each
        for each in claimed
        if any(map(is_memory_class, allocations[each["uuid"]]["resources"]))
    ]
    if unknown := next((each for each in givers if each["numa_node_id"] is None), None):
        raise PlacementError(
            f"The command's memory cannot be bound: the NUMA node of {unknown['name']} is unknown. "
            "Run `placement agent` on the host."
        )
    with_memory = {each["numa_node_id"] for each in tree if MEMORY_MB in each["inventories"]}
    ids = {each["numa_node_id"] for each in givers} or with_memory.intersection(
        each["numa_node_id"] for each in claimed
    )
    return {each for each in ids if each is not None}


def bind(node_ids: Set[int]) -> None:
    """Take this thread's new memory, and that of all that it starts, only from these nodes."""
    # The kernel silently drops the nodes that are outside the cpuset, or have no memory.
    allowed = _ALLOWED.search(Path("/proc/self/status").read_text(errors="replace"))
    if allowed and (unusable := node_ids - parse_cpu_list(allowed[1])):
        raise PlacementError(
            f"The claim has NUMA nodes whose memory this process cannot use: "
            f"{format_cpu_list(unusable)}. They are outside its cpuset, or those of another host."
        )
    machine = os.uname().machine
    if machine not in _SET_MEMPOLICY:
        raise PlacementError(f"The command's memory cannot be bound on {machine}.")
    mask = (ctypes.c_uint64 * (max(node_ids) // _WORD_BITS + 1))()
    for node in node_ids:
        mask[node // _WORD_BITS] |= 1 << node % _WORD_BITS
    bits = len(mask) * _WORD_BITS + 1  # the kernel reads one bit less than it is told
    number, mode = ctypes.c_long(_SET_MEMPOLICY[machine]), ctypes.c_long(_MPOL_BIND)
    if ctypes.CDLL(None, use_errno=True).syscall(number, mode, mask, ctypes.c_ulong(bits)):
        cause = os.strerror(ctypes.get_errno())
        raise PlacementError(f"The command's memory cannot be bound: set_mempolicy: {cause}.")
