"""Fitting groups whose cells are settled: amounts, unit rules and traits, all at once."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.hosts import Host, Source
from placement.engine.numa.splits import Split, Want, share_out
from placement.model.queries import Group
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import Node

Cells = Set[Node] | None  # where a group may lie. None is anywhere.
_Pin = tuple[int, Source] | None  # a part, and an inventory that it must draw on for a trait


@dataclass(frozen=True, slots=True)
class Part:
    """One group of one consumer."""

    owner: int
    name: str
    group: Group


def fit(host: Host, placed: Sequence[tuple[Part, Cells]], budget: Budget) -> list[Split] | None:
    """What each part takes, or None if they cannot all be served from their cells."""
    sources = [_sources(host, part.group, cells) for part, cells in placed]
    to_cover = [
        (index, choice)
        for index, (part, _) in enumerate(placed)
        for choice in part.group.traits.wanted
        if not _narrow_to_holders(sources[index], part.group, choice)
    ]
    parts = [part for part, _ in placed]

    def pins(earlier: list[_Pin]) -> Iterator[_Pin]:
        index, choice = to_cover[len(earlier)]
        if any(pin and pin[0] == index and _has(pin[1], choice) for pin in earlier):
            yield None
            return
        for source in (s for each in sources[index].values() for s in each if _has(s, choice)):
            if _share(parts, sources, [*earlier, (index, source)], budget):
                yield index, source
            else:
                budget.spend(len(parts))

    unpinned = _share(parts, sources, [], budget)
    if unpinned is None or all(any(_has(s, choice) for s in unpinned[i]) for i, choice in to_cover):
        return unpinned
    chosen = next(assignments(len(to_cover), pins), None)
    return None if chosen is None else _share(parts, sources, chosen, budget)


def _sources(host: Host, group: Group, cells: Cells) -> dict[str, list[Source]]:
    return {
        name: [
            source
            for source in host.usable(group, name, amount)
            if (cells is None or source.cell is None or source.cell in cells)
            and (name not in NEVER_SPLIT or amount in source.sizes)
        ]
        for name, amount in group.resources
    }


def _has(source: Source, choice: Set[str]) -> bool:
    return not choice.isdisjoint(source.node.traits)


def _narrow_to_holders(sources: dict[str, list[Source]], group: Group, choice: Set[str]) -> bool:
    """If only one class can bring the trait, and it comes in one piece, that settles the trait."""
    holding = [
        (n, amount) for n, amount in group.resources if any(_has(s, choice) for s in sources[n])
    ]
    if len(holding) != 1:
        return False
    name, amount = holding[0]
    if name not in NEVER_SPLIT and amount >= 2 * min(s.sizes[0] for s in sources[name]):
        return False
    sources[name] = [source for source in sources[name] if _has(source, choice)]
    return True


def _share(
    parts: Sequence[Part],
    sources: Sequence[dict[str, list[Source]]],
    pins: Sequence[_Pin],
    budget: Budget,
) -> list[Split] | None:
    by_class: dict[str, dict[int, Want]] = {}
    for index, part in enumerate(parts):
        own_pins = {pin[1] for pin in pins if pin and pin[0] == index}
        for name, amount in part.group.resources:
            usable = sources[index][name]
            pinned = own_pins.intersection(usable)
            want = Want(part.owner, amount, usable, pinned, whole=name in NEVER_SPLIT)
            by_class.setdefault(name, {})[index] = want
    taken: list[Split] = [{} for _ in parts]
    for wants in by_class.values():
        splits = share_out(list(wants.values()), budget)
        if splits is None:
            return None
        for index, split in zip(wants, splits, strict=True):
            taken[index] |= split
    return taken
