"""CPU ids: which ones a claim gets, and the notations for lists and quantities of CPUs."""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from placement.model.errors import Invalid
from placement.model.fleet.cpu_packing import mask_of

PCPU, VCPU = "PCPU", "VCPU"
MAX_CPU_ID = 65_535

Core = Sequence[int]  # the ids of its threads
_Cache = list[list[int]]  # the cores that share an L3 cache

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_QUANTITY = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(m?)")


@dataclass(frozen=True, slots=True)
class CpuTopology:
    """A provider's CPU ids by core, with those that are reserved and those that consumers hold."""

    generation: int
    cores: list[list[int]]
    reserved: list[int]
    assigned: dict[str, list[int]]  # by consumer uuid
    offline: list[int]  # in `cores` only while a consumer has them


class CpuIds(NamedTuple):
    """A provider's online CPUs by core, and as bit masks those that are reserved and assigned."""

    cores: tuple[tuple[int, ...], ...]
    reserved: int
    assigned: int


class FreeCores(NamedTuple):
    """How many of a provider's CPUs lie in *whole* cores, of which every online thread is free."""

    size: int  # the threads of its largest core
    by_cache: tuple[int, ...]  # for each L3 cache, the largest first
    when_empty: int  # if none were assigned
    ids: CpuIds

    @classmethod
    def of(cls, threads: Iterable[tuple[int, int, int | None, bool, bool]]) -> "FreeCores":
        """Return them, given each online CPU's id, core, cache, and if it is reserved or assigned.

        A core counts only if its size divides `size`, so that every multiple of that can be picked.
        """
        by_core, reserved, assigned = defaultdict[tuple[int, int | None], list[int]](list), 0, 0
        for cpu, core, cache, is_reserved, is_assigned in threads:
            by_core[core, cache].append(cpu)
            reserved, assigned = reserved | is_reserved << cpu, assigned | is_assigned << cpu
        size = max(map(len, by_core.values()), default=1)
        by_cache, when_empty = Counter[int | None](), 0
        for (_, cache), own in by_core.items():
            if not ((mask := mask_of(own)) & reserved or size % len(own)):
                when_empty += len(own)
                by_cache[cache] += 0 if mask & assigned else len(own)
        cores = _shared(tuple(sorted([tuple(sorted(own)) for own in by_core.values()])))
        ids = CpuIds(cores, reserved, assigned)
        return cls(size, tuple(sorted(by_cache.values(), reverse=True)), when_empty, ids)

    def emptied(self) -> "FreeCores":
        return self._replace(by_cache=(self.when_empty,), ids=self.ids._replace(assigned=0))

    @property
    def total(self) -> int:
        return sum(self.by_cache)


@functools.lru_cache(maxsize=256)
def _shared(cores: tuple[tuple[int, ...], ...]) -> tuple[tuple[int, ...], ...]:
    """Return one copy for all equal providers (interning)."""
    return cores


def pick(
    cores: Iterable[Core], free: Set[int], count: int, cache_of: Mapping[int, int] | None = None
) -> list[int]:
    """Return `count` of the `free` CPU ids, sorted, or all of them if fewer are free.

    It is greedy. It first takes wholly free cores, the largest first, as long as a whole one is
    still needed, so that consumers seldom share a core. It then takes threads from the cores with
    the fewest free, which keeps other cores whole. Both come from as few L3 caches as it can find,
    which `cache_of` gives by CPU. Ties go to the lowest ids.
    """
    cache_of, by_cache = cache_of or {}, defaultdict(list)
    for core in sorted(map(sorted, cores)):
        by_cache[cache_of.get(core[0])].append(core)
    chosen = _fewest_caches(list(by_cache.values()), free, count)
    others = (own for own in by_cache.values() if own not in chosen)
    picked: list[int] = []
    remaining = []
    for at, own in enumerate((*chosen, *others)):
        for core in sorted(own, key=len, reverse=True):
            threads = [cpu for cpu in core if cpu in free]
            if len(threads) == len(core) <= count - len(picked):
                picked += threads
            elif threads:
                remaining.append((at >= len(chosen), len(threads), threads))
    for *_, threads in sorted(remaining):
        picked += threads[: count - len(picked)]
    return sorted(picked)


def _fewest_caches(caches: list[_Cache], free: Set[int], count: int) -> list[_Cache]:
    """Return the caches to pick from.

    It takes those with the most whole cores until one can give the rest, and that one by best fit.
    """
    if len(caches) < 2:
        return caches
    size, chosen = max(len(core) for own in caches for core in own), list[_Cache]()
    rooms = [  # the CPUs of whole cores, and the other free ones
        (whole := len(whole_cores(own, free)), len(free & {*itertools.chain(*own)}) - whole, own)
        for own in caches
    ]
    while rooms:
        odd = count % size
        if enough := [e for e in rooms if e[0] >= count - odd and e[0] + e[1] >= count]:
            return [*chosen, min(enough, key=lambda room: (room[1] < odd, room[0]))[2]]
        rooms.remove(largest := max(rooms, key=lambda room: room[0]))
        chosen.append(largest[2])
        count -= largest[0]
    return chosen


def whole_cores(cores: Iterable[Core], among: Set[int]) -> set[int]:
    """Return the CPUs of the cores that lie wholly `among` some CPUs."""
    return {cpu for core in cores if among >= {*core} for cpu in core}


def parse_cpu_list(text: str) -> frozenset[int]:
    """Return the ids in a list as the kernel writes it, such as `0-3,8`. It may be empty."""
    ranges = set()
    for item in text.split(",") if text.strip() else ():
        match = _RANGE.fullmatch(item.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_CPU_ID:
            raise Invalid(
                f"'{text[:80]}' is not a CPU list such as 0-3,8, with ids up to {MAX_CPU_ID}."
            )
        ranges.add((int(match[1]), int(match[2] or match[1])))
    ids: list[int] = []
    for first, last in sorted(ranges):
        ids += range(max(first, ids[-1] + 1) if ids else first, last + 1)
    return frozenset(ids)


def format_cpu_list(ids: Iterable[int]) -> str:
    """Return the ids as the kernel would list them, such as `0-3,8`."""
    runs = itertools.groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0])
    spans = ([cpu for _, cpu in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def parse_quantity(text: str) -> Fraction:
    """Return the number of CPUs in a Kubernetes quantity, such as `2`, `1.5` or `300m`."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise Invalid(f"'{text[:80]}' is not a CPU quantity such as 2, 1.5 or 300m.")
    return Fraction(match[1]) / (1000 if match[2] else 1)


def cores_of(rows: Iterable[Any]) -> list[list[int]]:
    """Return the CPU ids of each core, sorted, from rows that have a `core` and a `cpu`."""
    threads = defaultdict(list)
    for row in rows:
        threads[row.core].append(row.cpu)
    return sorted(map(sorted, threads.values()))


def cache_by_cpu(rows: Iterable[Any]) -> dict[int, int]:
    """Return the L3 cache of each CPU that has one, from rows that have a `cpu` and a `cache`."""
    return {row.cpu: row.cache for row in rows if row.cache is not None}
