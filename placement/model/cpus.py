"""CPU ids: kernel cpu lists, Kubernetes quantities, and which CPUs to pick."""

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
    generation: int
    cores: list[list[int]]
    reserved: list[int]
    assigned: dict[str, list[int]]  # by consumer uuid


def parse_cpu_list(text: str) -> frozenset[int]:
    """A list as the kernel writes it, such as `0-3,8`. It may be empty."""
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
    runs = itertools.groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0])
    spans = ([cpu for _, cpu in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def parse_quantity(text: str) -> Fraction:
    """A number of CPUs as Kubernetes writes it: `2`, `1.5` or `300m`."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise Invalid(f"'{text[:80]}' is not a CPU quantity such as 2, 1.5 or 300m.")
    return Fraction(match[1]) / (1000 if match[2] else 1)


def cores_of(rows: Iterable[Any]) -> list[list[int]]:
    threads = defaultdict(list)
    for row in rows:
        threads[row.core].append(row.cpu)
    return sorted(map(sorted, threads.values()))


def pick(cores: Iterable[Core], free: Set[int], count: int) -> list[int]:
    """Whole cores first, then threads of the cores that are most broken up, lowest ids first.

    Fewer than `count` come back only if fewer are free.
    """
    picked: list[int] = []
    rest = []
    for core in sorted(map(sorted, cores)):
        threads = [cpu for cpu in core if cpu in free]
        if len(threads) == len(core) <= count - len(picked):
            picked += threads
        elif threads:
            rest.append(threads)
    for threads in sorted(rest, key=len):
        picked += threads[: count - len(picked)]
    return sorted(picked)
