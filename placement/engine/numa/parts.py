"""The pieces of a request, and what they take of a host."""

from collections.abc import Iterable
from dataclasses import dataclass

from placement.engine.numa.splits import Split
from placement.model.queries import Group
from placement.model.trees import Node


@dataclass(slots=True, eq=False)
class Part:
    """One group of one consumer."""

    owner: int
    name: str
    group: Group


Layout = dict[Part, Split]


def needs(parts: Iterable[Part]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for part in parts:
        for name, amount in part.group.resources:
            totals[name] = totals.get(name, 0) + amount
    return totals


def cells_of(splits: Iterable[Split]) -> set[Node]:
    return {source.cell for split in splits for source in split if source.cell}


def width_of(splits: Iterable[Split]) -> int:
    return len(cells_of(splits)) or 1
