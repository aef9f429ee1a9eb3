"""The best way to put one or more consumers on one host."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placement.engine.budget import Budget
from placement.engine.numa.alignment import Layout, align
from placement.engine.numa.fitting import Part
from placement.engine.numa.hosts import Host
from placement.engine.numa.splits import Split
from placement.model.queries import Group
from placement.model.scheduling import TopologyPolicy
from placement.model.trees import Node

# Up to this many preferences, every combination is tried. Past it, they are added one by one.
_FEW_WISHES = 6
_Wish = tuple[int, str]  # a part's number and a trait that it prefers


@dataclass(frozen=True, slots=True)
class Plan:
    """What one consumer takes."""

    root: Node
    splits: dict[str, Split]  # by group
    preferred_met: list[str]  # once for each group that has it
    cells: dict[str, list[Node]]  # by group

    @property
    def width(self) -> int:
        return sum(max(1, len(cells)) for cells in self.cells.values())


def plan(
    host: Host, groups: Mapping[str, Group], policy: TopologyPolicy, budget: Budget, count: int = 1
) -> list[Plan] | None:
    """A plan for each of `count` consumers: the most preferred traits, then the fewest cells."""
    parts = [Part(owner, name, group) for owner in range(count) for name, group in groups.items()]

    def granting(wishes: Sequence[_Wish]) -> list[Plan] | None:
        asked = list(parts)
        for index, trait in wishes:
            part = asked[index]
            asked[index] = Part(part.owner, part.name, part.group.requiring([trait]))
        layout = align(host, asked, policy, budget)
        return _plans(host, layout, list(groups), count) if layout else None

    best = granting([])
    wishes = [
        (index, trait)
        for index, part in enumerate(parts)
        for trait in sorted(part.group.preferred)
        if best and any(trait in s.node.traits for n in part.group.classes for s in host.sources[n])
    ]
    if len(wishes) > _FEW_WISHES:
        granted: list[_Wish] = []
        for wish in wishes:
            if better := granting([*granted, wish]):
                best, granted = better, [*granted, wish]
        return best
    met = sum(len(each.preferred_met) for each in best or ())
    for size in range(len(wishes), met, -1):
        found = filter(None, map(granting, itertools.combinations(wishes, size)))
        if narrowest := min(found, key=lambda plans: sum(p.width for p in plans), default=None):
            return narrowest
    return best


def _plans(host: Host, layout: Layout, names: list[str], count: int) -> list[Plan]:
    by_key = {(part.owner, part.name): (part, split) for part, split in layout.items()}
    plans = []
    for owner in range(count):
        own = [by_key[owner, name] for name in names]
        met = [
            trait
            for part, split in own
            for trait in sorted(part.group.preferred)
            if any(trait in source.node.traits for source in split)
        ]
        cells = {part.name: _cells(host, split) for part, split in own}
        plans.append(Plan(host.root, {part.name: split for part, split in own}, met, cells))
    return plans


def _cells(host: Host, split: Split) -> list[Node]:
    if not host.cells:
        return [host.root]
    return sorted({source.cell for source in split if source.cell}, key=lambda cell: cell.id)
