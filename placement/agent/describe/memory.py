"""A host's inventories of memory and huge pages, and how much of each is kept back."""

from collections.abc import Mapping

from placement.agent.hardware.machine import Machine, NumaNode
from placement.model.descriptions.pools import MemoryPolicy
from placement.model.errors import Invalid
from placement.model.fleet.hardware import MEMORY_MB, huge_page_class, huge_pages_mb
from placement.model.fleet.memory import MIB
from placement.model.fleet.providers import MAX_AMOUNT, Inventory

_LEAST_FOR_SYSTEM_MB = 512


def default_for_system(memory_mb: int) -> int:
    """Return the MiB to keep for the system: 2%, or if that is more, 512 MiB up to a quarter."""
    return max(memory_mb // 50, min(_LEAST_FOR_SYSTEM_MB, memory_mb // 4))


def inventories(
    machine: Machine, for_system: int | None, policy: MemoryPolicy
) -> dict[int, dict[str, Inventory | None]]:
    """Return the inventories of each NUMA node, by its id. None is an unknown number of pages.

    The totals are the machine's. `reserved` has what a container may not use, the system's MiB, and
    memory that is given out under another class, as huge pages or with a GPU. A static `policy`
    takes the place of `for_system`, and raises Invalid if it does not fit the host.
    """
    limits = machine.limits
    nodes = [each for each in machine.numa_nodes if each.memory_kb >= 1024]
    usable = [
        each
        for each in nodes
        if not each.is_gpu_memory and each.id in (limits.memory_nodes or {each.id})
    ]
    ordinary = {
        each.id: max(0, each.memory_kb // 1024 - _pages_mb(each.huge_pages)) for each in usable
    }
    if policy.is_static:
        left = _left_by_kubelet(machine, policy)
        ordinary, for_system = {node_id: left[node_id] for node_id in ordinary}, 0
    most = sum(ordinary.values())
    if limits.memory_kb is not None:
        most = min(most, limits.memory_kb // 1024)
    most -= default_for_system(most) if for_system is None else min(for_system, most)
    offered_mb = _cut_to(most, ordinary)

    found: dict[int, dict[str, Inventory | None]] = {each.id: {} for each in machine.numa_nodes}
    for node in nodes:
        found[node.id][MEMORY_MB] = _inventory(node.memory_kb // 1024, offered_mb.get(node.id, 0))
        for size, count in () if node.is_gpu_memory else node.huge_pages.items():
            pages = {each.id: each.huge_pages.get(size) or 0 for each in usable}
            offered = _cut_to(limits.huge_pages.get(size), pages).get(node.id, 0)
            found[node.id][huge_page_class(size)] = _inventory(count, offered) if count else None
    return found


def _left_by_kubelet(machine: Machine, policy: MemoryPolicy) -> dict[int, int]:
    """Return the MiB that a kubelet can give out on each NUMA node, by its id."""
    nodes, quantities = machine.numa_nodes, policy.reserved_memory
    if len(quantities) != len(nodes):
        raise Invalid(
            f"The pool's reserved_memory needs a quantity for each NUMA node. It has "
            f"{len(quantities)}, but this host has {len(nodes)}."
        )
    left = {}
    for node, quantity, reserved in zip(nodes, quantities, policy.reserved_bytes, strict=True):
        if reserved > (ordinary := _ordinary_bytes(node)):
            raise Invalid(
                f"The pool's reserved_memory has {quantity} for NUMA node {node.id}, which has "
                f"only {ordinary // MIB}Mi apart from huge pages."
            )
        left[node.id] = (ordinary - reserved) // MIB
    return left


def _ordinary_bytes(node: NumaNode) -> int:
    pages_kb = sum(size * (count or 0) for size, count in node.huge_pages.items())
    return max(0, node.memory_kb - pages_kb) * 1024


def _pages_mb(pages: Mapping[int, int | None]) -> int:
    return huge_pages_mb({huge_page_class(size): count or 0 for size, count in pages.items()})


def _inventory(total: int, offered: int) -> Inventory:
    total = min(total, MAX_AMOUNT)
    return Inventory(total, reserved=max(0, total - offered))


def _cut_to(most: int | None, amounts: Mapping[int, int]) -> dict[int, int]:
    """Return the amounts, cut in proportion so that their sum is no more than `most`."""
    whole = sum(amounts.values())
    left = whole if most is None else min(most, whole)
    shares = {}
    for key, amount in amounts.items():
        shares[key] = amount and amount * left // whole
        whole, left = whole - amount, left - shares[key]
    return shares
