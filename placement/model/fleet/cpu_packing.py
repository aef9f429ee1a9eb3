"""The order in which a kubelet takes CPUs. Sets of CPUs are bit masks here, for speed."""

import itertools
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple


def mask_of(ids: Iterable[int]) -> int:
    return sum(1 << cpu for cpu in ids)


def ids_in(mask: int) -> frozenset[int]:
    return frozenset(cpu for cpu, bit in enumerate(bin(mask)[:1:-1]) if bit == "1")


class Topology(NamedTuple):
    """A machine, a socket, a NUMA node, a core or a thread, with its parts in the order of ids."""

    cpus: int
    parts: tuple["Topology", ...] = ()

    @classmethod
    def of(cls, positions: Iterable[tuple[int, ...]]) -> "Topology":
        """Return a machine, given each CPU's path: the ids of what it lies in, and last its own."""

        def part(own: list[tuple[int, ...]], depth: int) -> Topology:
            if not own or depth == len(own[0]):
                return cls(mask_of(each[-1] for each in own))
            runs = itertools.groupby(own, itemgetter(depth))
            return cls.joining(part(list(run), depth + 1) for _, run in runs)

        return part(sorted(positions), 0)

    @classmethod
    def joining(cls, parts: Iterable["Topology"]) -> "Topology":
        own = tuple(parts)
        return cls(sum(each.cpus for each in own), own)

    def take(self, free: int, count: int) -> int:
        """Return `count` of the `free` CPUs, or all if fewer are free, packed closely.

        Like the kubelet's takeByTopologyNUMAPacked, it takes the largest parts that are wholly free
        and wholly needed, level by level, down to single threads.
        """
        left = free = free & self.cpus
        depth = 0
        while count and left:
            depth += 1
            for part in list(self._fullest_first(left, depth)):
                if part.cpus & left == part.cpus and (size := part.cpus.bit_count()) <= count:
                    left, count = left ^ part.cpus, count - size
        return free ^ left

    def _fullest_first(self, free: int, depth: int) -> Iterator["Topology"]:
        """Yield the parts at a depth. At each level, that with the fewest free CPUs comes first."""
        parts = [each for each in self.parts if each.cpus & free]
        parts.sort(key=lambda each: (each.cpus & free).bit_count())
        for each in parts:
            yield from each._fullest_first(free, depth - 1) if depth > 1 else (each,)
