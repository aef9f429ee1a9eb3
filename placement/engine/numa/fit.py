"""Fitting parts whose NUMA nodes are already chosen: amounts, unit rules and required traits.

A part has a trait only if it takes something from a provider with that trait. A *trait cover*
names, for each required trait, the inventory that the part must draw on to get it.
"""

from collections.abc import Callable, Iterator, Sequence, Set

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.splits import ClassNeed, find_splits
from placement.model.queries import Group
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import ProviderNode

_STEPS_FOR_A_PART = 15

NumaNodes = Set[ProviderNode] | None  # where a part may lie. None is anywhere.
_Inventories = dict[str, list[HostInventory]]  # by class
_TraitNeed = tuple[Part, list[HostInventory]]  # for a trait, the part must draw on one of these
_TraitSource = tuple[Part, HostInventory]  # the one that it does draw on
_TraitCover = list[_TraitSource]


def fit(host: Host, placed: Sequence[tuple[Part, NumaNodes]], budget: Budget) -> Layout | None:
    """Return a layout that keeps each part to its NUMA nodes, or None if there is none.

    It first splits the amounts with no trait cover, and searches for one only if a trait is missed.
    """
    budget.spend(len(placed) * sum(map(len, host.inventories.values())) // 8)
    inventories = {
        part: usable_inventories(host, part.group, numa_nodes) for part, numa_nodes in placed
    }
    layout = _split_classes(inventories, [], budget)
    needs = [
        (part, holders)
        for part, own in inventories.items()
        for holders in trait_holders(part.group, own)
    ]
    if not layout or all(layout[part].keys() & holders for part, holders in needs):
        return layout
    return _cover_traits(needs, lambda cover: _split_classes(inventories, cover, budget), budget)


def usable_inventories(host: Host, group: Group, numa_nodes: NumaNodes) -> _Inventories:
    """Return, by class, the inventories that could give the group at least some of an amount."""
    forbidden, inventories = group.traits.forbidden, {}
    for name, amount in group.resources:
        is_whole = name in NEVER_SPLIT
        inventories[name] = [
            each
            for each in host.inventories[name]
            if (numa_nodes is None or each.numa_node in numa_nodes or each.numa_node is None)
            and each.sizes
            and (amount in each.sizes if is_whole else each.sizes.start <= amount)
            and (not forbidden or forbidden.isdisjoint(each.provider.traits))
        ]
    for any_of in group.traits.required:
        _restrict_to_holders(inventories, group, any_of)
    return inventories


def trait_holders(group: Group, inventories: _Inventories) -> list[list[HostInventory]]:
    """Return, for each trait that the group requires, the inventories whose provider has it."""
    return [
        [inventory for own in inventories.values() for inventory in _holders(own, any_of)]
        for any_of in group.traits.required
    ]


def _holders(inventories: list[HostInventory], any_of: Set[str]) -> list[HostInventory]:
    return [each for each in inventories if not any_of.isdisjoint(each.provider.traits)]


def _restrict_to_holders(inventories: _Inventories, group: Group, any_of: Set[str]) -> None:
    """Drop from a class the inventories that lack the trait, where the choice is forced.

    It is forced if only that class can bring the trait, and its amount must come in one piece.
    """
    holding = [
        (name, amount, own)
        for name, amount in group.resources
        if (own := _holders(inventories[name], any_of))
    ]
    if len(holding) == 1:
        name, amount, holders = holding[0]
        if name in NEVER_SPLIT or amount < 2 * min(each.sizes.start for each in inventories[name]):
            inventories[name] = holders


def _split_classes(
    inventories: dict[Part, _Inventories], cover: _TraitCover, budget: Budget
) -> Layout | None:
    """Return a layout that draws on every inventory of the trait cover, or None.

    With the cover fixed, the classes are independent, so each is split by itself.
    """
    budget.spend(len(inventories) * _STEPS_FOR_A_PART)
    by_class: dict[str, dict[Part, ClassNeed]] = {}
    for part, own in inventories.items():
        for name, amount in part.group.resources:
            need = ClassNeed(part.consumer, amount, own[name], [], name in NEVER_SPLIT)
            by_class.setdefault(name, {})[part] = need
    for part, inventory in cover:
        by_class[inventory.resource_class][part].must_use.append(inventory)
    layout: Layout = {part: {} for part in inventories}
    for needs in by_class.values():
        splits = find_splits(list(needs.values()), budget)
        if splits is None:
            return None
        for part, split in zip(needs, splits, strict=True):
            layout[part] |= split
    return layout


def _cover_traits(
    needs: Sequence[_TraitNeed], layout_with: Callable[[_TraitCover], Layout | None], budget: Budget
) -> Layout | None:
    """Return a layout in which every part has its required traits, or None if there is none.

    Backtracking over trait covers, taking first the need with the fewest holders. `layout_with`
    returns a layout that obeys a cover, if there is one.
    """
    if not _enough_holders(needs):
        return None
    needs = sorted(needs, key=lambda need: len(need[1]))

    def first_cover(is_viable: Callable[[_TraitCover], object]) -> _TraitCover | None:
        def options(chosen: _TraitCover) -> Iterator[_TraitSource]:
            part, holders = needs[len(chosen)]
            budget.spend(len(chosen) + len(holders))
            cover = list(dict.fromkeys(chosen))
            if serving := [pair for pair in cover if pair[0] is part and pair[1] in holders]:
                yield serving[0]
                return
            for inventory in holders:
                budget.spend(len(cover) + 2)
                if _has_room_for_last(more := [*cover, (part, inventory)]) and is_viable(more):
                    yield part, inventory

        found = next(assignments(len(needs), options), None)
        return found and list(dict.fromkeys(found))

    # The first cover with room for its smallest amounts is quick to find, and mostly works. Only
    # if it does not is every step of the search checked with a full layout.
    if not (cover := first_cover(bool)):
        return None
    if layout := layout_with(cover):
        return layout
    return layout_with(cover) if (cover := first_cover(layout_with)) else None


def _enough_holders(needs: Sequence[_TraitNeed]) -> bool:
    """Return False if more parts need a trait than its holders have room for.

    A pigeonhole check. It is cheap, and spares the backtracking search.
    """
    drawing: dict[frozenset[HostInventory], set[Part]] = {}
    for part, holders in needs:
        drawing.setdefault(frozenset(holders), set()).add(part)
    return all(
        len(parts) <= sum(inventory.free // inventory.sizes.start for inventory in holders)
        for holders, parts in drawing.items()
    )


def _has_room_for_last(cover: _TraitCover) -> bool:
    """Return whether the cover's last entry fits, if each entry takes the smallest amount allowed.

    Its inventory must have that much free, and its part must need that much of the class.
    """
    part, inventory = cover[-1]
    name = inventory.resource_class
    taken = inventory.sizes.start * sum(other is inventory for _, other in cover)
    given = sum(
        each.sizes.start for taker, each in cover if taker is part and each.resource_class == name
    )
    return taken <= inventory.free and given <= dict(part.group.resources)[name]
