"""Fitting groups whose cells are settled: amounts, unit rules and traits, all at once.

Choosing which inventories a group must draw on, so that it gets its required traits.
"""

from collections.abc import Callable, Iterator, Sequence, Set

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.splits import Want, share_out
from placement.model.queries import Group
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import ProviderNode

NumaNodes = Set[ProviderNode] | None  # where a group may lie. None is anywhere.
_Inventories = dict[str, list[HostInventory]]  # by class
Pin = tuple[Part, HostInventory]
Need = tuple[Part, list[HostInventory]]  # the part must draw on one of these
_STEPS_FOR_A_PART = 15


def fit(host: Host, placed: Sequence[tuple[Part, NumaNodes]], budget: Budget) -> Layout | None:
    """What each part takes, or None if they cannot all be served from their cells."""
    budget.spend(len(placed) * sum(map(len, host.inventories.values())) // 8)
    inventories = {
        part: usable_inventories(host, part.group, numa_nodes) for part, numa_nodes in placed
    }
    unpinned = _share(inventories, [], budget)
    to_cover = [
        (part, holders)
        for part, own in inventories.items()
        for holders in wanted_holders(part.group, own)
    ]
    if not unpinned or all(unpinned[part].keys() & holders for part, holders in to_cover):
        return unpinned
    return cover(to_cover, lambda pins: _share(inventories, pins, budget), budget)


def usable_inventories(host: Host, group: Group, numa_nodes: NumaNodes) -> _Inventories:
    """Those that could give the group at least part of an amount."""
    forbidden, inventories = group.traits.forbidden, {}
    for name, amount in group.resources:
        is_whole = name in NEVER_SPLIT
        inventories[name] = [
            inventory
            for inventory in host.inventories[name]
            if (
                numa_nodes is None
                or inventory.numa_node in numa_nodes
                or inventory.numa_node is None
            )
            and inventory.sizes
            and (amount in inventory.sizes if is_whole else inventory.sizes.start <= amount)
            and (not forbidden or forbidden.isdisjoint(inventory.provider.traits))
        ]
    for choice in group.traits.required:
        _narrow_to_holders(inventories, group, choice)
    return inventories


def wanted_holders(group: Group, inventories: _Inventories) -> list[list[HostInventory]]:
    """For each trait that the group requires, the sources that would bring it."""
    return [
        [inventory for own in inventories.values() for inventory in _holders(own, choice)]
        for choice in group.traits.required
    ]


def _holders(inventories: list[HostInventory], choice: Set[str]) -> list[HostInventory]:
    return [
        inventory for inventory in inventories if not choice.isdisjoint(inventory.provider.traits)
    ]


def _narrow_to_holders(inventories: _Inventories, group: Group, choice: Set[str]) -> None:
    """If only one class can bring the trait, and it comes in one piece, that settles the trait."""
    holding = [
        (n, amount, own)
        for n, amount in group.resources
        if (own := _holders(inventories[n], choice))
    ]
    if len(holding) == 1:
        name, amount, holders = holding[0]
        if name in NEVER_SPLIT or amount < 2 * min(s.sizes.start for s in inventories[name]):
            inventories[name] = holders


def _share(
    inventories: dict[Part, _Inventories], pins: Sequence[Pin], budget: Budget
) -> Layout | None:
    budget.spend(len(inventories) * _STEPS_FOR_A_PART)
    by_class: dict[str, dict[Part, Want]] = {}
    for part, own in inventories.items():
        for name, amount in part.group.resources:
            want = Want(part.owner, amount, own[name], [], name in NEVER_SPLIT)
            by_class.setdefault(name, {})[part] = want
    for part, inventory in pins:
        by_class[inventory.resource_class][part].pinned.append(inventory)
    layout: Layout = {part: {} for part in inventories}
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
            for inventory in holders:
                budget.spend(len(pins) + 2)
                if _leave_room(more := [*pins, (part, inventory)]) and are_good(more):
                    yield part, inventory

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
    drawing: dict[frozenset[HostInventory], set[Part]] = {}
    for part, holders in needs:
        drawing.setdefault(frozenset(holders), set()).add(part)
    return all(
        len(parts) <= sum(inventory.free // inventory.sizes.start for inventory in holders)
        for holders, parts in drawing.items()
    )


def _leave_room(pins: Sequence[Pin]) -> bool:
    """The last pin, with the others of its source and the others of its part's class."""
    part, inventory = pins[-1]
    name = inventory.resource_class
    taken = inventory.sizes.start * sum(other is inventory for _, other in pins)
    given = sum(s.sizes.start for p, s in pins if p is part and s.resource_class == name)
    return taken <= inventory.free and given <= dict(part.group.resources)[name]
