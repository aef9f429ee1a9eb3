"""Fitting groups whose cells are settled: amounts, unit rules and traits, all at once.

Choosing which inventories a group must draw on, so that it gets its required traits.
"""

from collections.abc import Callable, Iterator, Sequence, Set

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.host import Host, Source
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.splits import Want, share_out
from placement.model.queries import Group
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import Node

Cells = Set[Node] | None  # where a group may lie. None is anywhere.
_Sources = dict[str, list[Source]]  # by class
Pin = tuple[Part, Source]
Need = tuple[Part, list[Source]]  # the part must draw on one of these
_STEPS_FOR_A_PART = 15


def fit(host: Host, placed: Sequence[tuple[Part, Cells]], budget: Budget) -> Layout | None:
    """What each part takes, or None if they cannot all be served from their cells."""
    budget.spend(len(placed) * sum(map(len, host.sources.values())) // 8)
    sources = {part: sources_for(host, part.group, cells) for part, cells in placed}
    unpinned = _share(sources, [], budget)
    to_cover = [
        (part, holders)
        for part, own in sources.items()
        for holders in wanted_holders(part.group, own)
    ]
    if not unpinned or all(unpinned[part].keys() & holders for part, holders in to_cover):
        return unpinned
    return cover(to_cover, lambda pins: _share(sources, pins, budget), budget)


def sources_for(host: Host, group: Group, cells: Cells) -> _Sources:
    """Those that could give the group at least part of an amount."""
    banned, sources = group.traits.banned, {}
    for name, amount in group.resources:
        is_whole = name in NEVER_SPLIT
        sources[name] = [
            source
            for source in host.sources[name]
            if (cells is None or source.cell in cells or source.cell is None)
            and source.sizes
            and (amount in source.sizes if is_whole else source.sizes.start <= amount)
            and (not banned or banned.isdisjoint(source.node.traits))
        ]
    for choice in group.traits.wanted:
        _narrow_to_holders(sources, group, choice)
    return sources


def wanted_holders(group: Group, sources: _Sources) -> list[list[Source]]:
    """For each trait that the group requires, the sources that would bring it."""
    return [
        [source for own in sources.values() for source in _holders(own, choice)]
        for choice in group.traits.wanted
    ]


def _holders(sources: list[Source], choice: Set[str]) -> list[Source]:
    return [source for source in sources if not choice.isdisjoint(source.node.traits)]


def _narrow_to_holders(sources: _Sources, group: Group, choice: Set[str]) -> None:
    """If only one class can bring the trait, and it comes in one piece, that settles the trait."""
    holding = [
        (n, amount, own) for n, amount in group.resources if (own := _holders(sources[n], choice))
    ]
    if len(holding) == 1:
        name, amount, holders = holding[0]
        if name in NEVER_SPLIT or amount < 2 * min(s.sizes.start for s in sources[name]):
            sources[name] = holders


def _share(sources: dict[Part, _Sources], pins: Sequence[Pin], budget: Budget) -> Layout | None:
    budget.spend(len(sources) * _STEPS_FOR_A_PART)
    by_class: dict[str, dict[Part, Want]] = {}
    for part, own in sources.items():
        for name, amount in part.group.resources:
            want = Want(part.owner, amount, own[name], [], name in NEVER_SPLIT)
            by_class.setdefault(name, {})[part] = want
    for part, source in pins:
        by_class[source.resource_class][part].pinned.append(source)
    layout: Layout = {part: {} for part in sources}
    for wants in by_class.values():
        splits = share_out(list(wants.values()), budget)
        if splits is None:
            return None
        for part, split in zip(wants, splits, strict=True):
            layout[part] |= split
    return layout


def cover(
    needs: Sequence[Need], share: Callable[[list[Pin]], Layout | None], budget: Budget
) -> Layout | None:
    """`share` gives a layout in which each pin's part draws on its source, if there is one."""
    if not _are_enough(needs):
        return None
    needs = sorted(needs, key=lambda need: len(need[1]))

    def first_pins(are_good: Callable[[list[Pin]], object]) -> list[Pin] | None:
        def options(chosen: list[Pin]) -> Iterator[Pin]:
            part, holders = needs[len(chosen)]
            budget.spend(len(chosen) + len(holders))
            pins = list(dict.fromkeys(chosen))
            if serving := [pin for pin in pins if pin[0] is part and pin[1] in holders]:
                yield serving[0]
                return
            for source in holders:
                budget.spend(len(pins) + 2)
                if _leave_room(more := [*pins, (part, source)]) and are_good(more):
                    yield part, source

        found = next(assignments(len(needs), options), None)
        return found and list(dict.fromkeys(found))

    # Whether the pins alone fit is quick to see, and mostly settles it.
    if not (pins := first_pins(bool)):
        return None
    if layout := share(pins):
        return layout
    return share(pins) if (pins := first_pins(share)) else None


def _are_enough(needs: Sequence[Need]) -> bool:
    """Twelve parts cannot each draw on one of ten slots."""
    drawing: dict[frozenset[Source], set[Part]] = {}
    for part, holders in needs:
        drawing.setdefault(frozenset(holders), set()).add(part)
    return all(
        len(parts) <= sum(source.free // source.sizes.start for source in holders)
        for holders, parts in drawing.items()
    )


def _leave_room(pins: Sequence[Pin]) -> bool:
    """The last pin, with the others of its source and the others of its part's class."""
    part, source = pins[-1]
    name = source.resource_class
    taken = source.sizes.start * sum(other is source for _, other in pins)
    given = sum(s.sizes.start for p, s in pins if p is part and s.resource_class == name)
    return taken <= source.free and given <= dict(part.group.resources)[name]
