"""CPU ids: which ones a claim gets, and the notations for lists and quantities of CPUs."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from placement.model.errors import Invalid

PCPU, VCPU = "PCPU", "VCPU"
MAX_CPU_ID = 65_535

Core = Sequence[int]  # the ids of its threads

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_QUANTITY = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(m?)")


@dataclass(frozen=True, slots=True)
class CpuTopology:
    """A provider's CPU ids by core, with those that are reserved and those that consumers hold."""

    generation: int
    cores: list[list[int]]
    reserved: list[int]
    assigned: dict[str, list[int]]  # by consumer uuid
    offline: list[int]  # those that a consumer still holds


def pick(cores: Iterable[Core], free: Set[int], count: int) -> list[int]:
    """Return `count` of the `free` CPU ids, sorted, or all of them if fewer are free.

    It is greedy. It first takes wholly free cores, as long as a whole one is still needed, so that
    consumers seldom share a core. It then takes threads from the cores with the fewest free, which
    keeps other cores whole. Ties go to the lowest ids.
    """
    picked: list[int] = []
    remaining = []
    for core in sorted(map(sorted, cores)):
        threads = [cpu for cpu in core if cpu in free]
        if len(threads) == len(core) <= count - len(picked):
            picked += threads
        elif threads:
            remaining.append(threads)
    for threads in sorted(remaining, key=len):
        picked += threads[: count - len(picked)]
    return sorted(picked)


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
