"""Fitting parts whose NUMA nodes are already chosen: amounts, unit rules and conditions.

A required trait is met by a *restriction* of some of the part's classes to the trait's holders.
Mostly only one will do. There is a choice among the traits of an `in:`, and with sharing providers.
`same_parent` is met in the same way, by a restriction to the children of one provider.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.group_traits import has_required, may_serve, ways_to_have
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.parents import (
    families,
    has_one_parent,
    parent_of,
    pigeonholes,
    tied_amounts,
)
from placement.engine.numa.splits import ClassNeed, Split, find_splits
from placement.model.requests.queries import Group
from placement.model.search.trees import ProviderNode

_STEPS_FOR_A_PART = 15

NumaNodes = Set[ProviderNode] | None  # where a part may lie. None is anywhere.
_Inventories = dict[str, list[HostInventory]]  # by class
_Condition = Set[str] | None  # traits of which a part needs one, or None for its `same_parent`


class _Restriction(NamedTuple):
    """One way for a part to meet a condition. It need not name classes that it leaves alone."""

    all_from: _Inventories
    some_from: _Inventories  # a piece of the class comes from these, and the rest from any
    parent: int | None = None  # of `all_from`, if it is for `same_parent`


class _Choice(NamedTuple):
    """The restriction that the search has chosen for one condition of a part."""

    part: Part
    number: int  # among the restrictions that it could choose
    restriction: _Restriction
    inventories: _Inventories  # those left to the part, under this and its earlier restrictions


def fit(host: Host, placed: Sequence[tuple[Part, NumaNodes]], budget: Budget) -> Layout | None:
    """Return a layout that keeps each part to its NUMA nodes, or None if there is none.

    It first splits the amounts under the restrictions that are forced, and searches for others only
    if a condition is missed.
    """
    budget.spend(len(placed) * sum(map(len, host.inventories.values())) // 8)
    inventories = {
        part: usable_inventories(host, part.group, numa_nodes) for part, numa_nodes in placed
    }
    layout = _split_classes(inventories, {}, budget)
    if not layout or all(
        meets_conditions(host, part.group, split)
        for part, split in layout.items()
        if part.group.traits.required or part.group.same_parent
    ):
        return layout
    return _RestrictionSearch(host, inventories, budget).run()


def meets_conditions(host: Host, group: Group, split: Split) -> bool:
    """Return whether the split gives the group its required traits and its `same_parent`."""
    return has_required(host, group, split) and has_one_parent(group, split)


def usable_inventories(host: Host, group: Group, numa_nodes: NumaNodes) -> _Inventories:
    """Return, by class, the inventories that could give the group at least some of an amount.

    They are in the order in which to try them. If a condition is out of reach, there are none.
    """
    forbidden, inventories = group.traits.forbidden, {}
    for name, amount in group.resources:
        is_whole = group.is_unsplit(name)
        inventories[name] = [
            each
            for each in host.inventories[name]
            if (numa_nodes is None or each.numa_node in numa_nodes or each.numa_node is None)
            and each.sizes
            and (amount in each.sizes if is_whole else each.sizes.start <= amount)
            and (not forbidden or may_serve(host, group, each.provider))
        ]
        if name in group.unsplit:
            inventories[name].sort(key=host.order_for_unsplit)
    for any_of in group.traits.required:
        match _restrictions(host, group, inventories, any_of):
            case []:
                return {name: [] for name in inventories}
            case [forced]:
                inventories |= forced.all_from
    if group.same_parent:
        roomy = {each.parent for each in _restrictions(host, group, inventories, None)}
        for name in group.same_parent:
            inventories[name] = [e for e in inventories[name] if parent_of(e.provider) in roomy]
    return inventories


def trait_holders(group: Group, inventories: _Inventories) -> list[list[HostInventory]]:
    """Return, for each trait that the group requires, the inventories whose provider has it.

    The group must take something from one of them, whichever way it gets the trait.
    """
    every = inventories.values()
    return [
        [each for own in every for each in own if not any_of.isdisjoint(each.provider.all_traits)]
        for any_of in group.traits.required
    ]


def _conditions(group: Group) -> list[_Condition]:
    """Return the group's conditions. The parent comes first, since it mostly settles the rest."""
    return [None, *group.traits.required] if group.same_parent else [*group.traits.required]


def _restrictions(
    host: Host, group: Group, inventories: _Inventories, condition: _Condition
) -> list[_Restriction]:
    """Return the restrictions under which the group meets a condition, and has enough room.

    If one of them takes nothing away, it is the only one.
    """
    if condition is None:
        return [
            _Restriction(each, {}, parent_of(each[min(each)][0].provider))
            for each in families(tied_amounts(group), inventories)
        ]
    found = []
    for way in (way for trait in sorted(condition) for way in ways_to_have(host, group, trait)):
        holders = way.holders(host, inventories)
        if not all(holders.values()):
            continue
        fewer = {name: own for name, own in holders.items() if len(own) < len(inventories[name])}
        if not fewer:
            return [_Restriction({}, {})]
        is_for_all = way.wholly or group.is_unsplit(way.classes[0])
        restriction = _Restriction(fewer, {}) if is_for_all else _Restriction({}, fewer)
        if _most_served(group, restriction) and restriction not in found:
            found.append(restriction)
    return _merged(group, inventories, found) if len(found) > 1 else found


def _merged(
    group: Group, inventories: _Inventories, restrictions: list[_Restriction]
) -> list[_Restriction]:
    """Return the restrictions, with those of the same one-piece amount joined into one.

    An amount in several pieces needs the same trait on all of them, so those stay apart.
    """
    for name, amount in group.resources:
        alike = [each for each in restrictions if each.all_from.keys() == {name}]
        holders = {inventory for each in alike for inventory in each.all_from[name]}
        if alike and (group.is_unsplit(name) or amount < 2 * min(e.sizes.start for e in holders)):
            joined = _Restriction({name: [e for e in inventories[name] if e in holders]}, {})
            restrictions = [joined, *(each for each in restrictions if each not in alike)]
    return restrictions


def _most_served(group: Group, restriction: _Restriction) -> float:
    """Return an upper bound on how many such groups the restriction's holders have room for."""
    amounts = dict(group.resources)
    whole = (_free(own) // amounts[name] for name, own in restriction.all_from.items())
    return min((*whole, *map(_free, restriction.some_from.values())), default=math.inf)


def _free(inventories: Sequence[HostInventory]) -> int:
    return sum(each.free for each in inventories)


def _split_classes(
    inventories: dict[Part, _Inventories],
    some_from: Mapping[tuple[Part, str], Set[HostInventory]],
    budget: Budget,
) -> Layout | None:
    """Return a layout on these inventories, or None. Each class is split by itself."""
    budget.spend(len(inventories) * _STEPS_FOR_A_PART)
    by_class: dict[str, dict[Part, ClassNeed]] = {}
    for part, own in inventories.items():
        for name, amount in part.group.resources:
            need = ClassNeed(part.consumer, amount, own[name], part.group.is_unsplit(name))
            by_class.setdefault(name, {})[part] = need
    for (part, name), holders in some_from.items():
        by_class[name][part].some_from = holders
    layout: Layout = {part: {} for part in inventories}
    for needs in by_class.values():
        splits = find_splits(list(needs.values()), budget)
        if splits is None:
            return None
        for part, split in zip(needs, splits, strict=True):
            layout[part] |= split
    return layout


class _RestrictionSearch:
    """Backtracking over a restriction for each condition of each part.

    Symmetry breaking skips the choices that only swap equal parts, or equivalent parents.
    """

    def __init__(self, host: Host, inventories: dict[Part, _Inventories], budget: Budget) -> None:
        self._host, self._inventories, self._budget = host, inventories, budget
        self._equals: dict[object, list[Part]] = {}
        for part, own in inventories.items():
            every = tuple(each for some in own.values() for each in some)
            consumer = any(each.is_limited_by_max_unit for each in every) and part.consumer
            self._equals.setdefault((part.group, every, consumer), []).append(part)
        # Each has a part, one of its conditions, and the level to keep in order with.
        self._levels: list[tuple[Part, _Condition, int | None]] = []
        for parts in self._equals.values():
            previous = None
            for part in parts:
                first = len(self._levels)
                for at, condition in enumerate(_conditions(part.group)):
                    self._levels.append((part, condition, None if at else previous))
                previous = first
        has_parents = any(part.group.same_parent for part in inventories)
        self._parent_labels = self._label_parents() if has_parents else {}

    def _label_parents(self) -> dict[int, int]:
        """Return a number for each parent, equal for those that no part can tell apart."""
        users = defaultdict[HostInventory, int](int)  # a bit for each set of equal parts
        for at, parts in enumerate(self._equals.values()):
            for own in self._inventories[parts[0]].values():
                for each in own:
                    users[each] |= 1 << at
        contents = defaultdict[int, list[object]](list)
        for each, bits in users.items():
            labels = each.provider.all_traits, each.provider.root_id, bits
            contents[parent_of(each.provider)].append(
                (each.resource_class, each.free, each.sizes, labels)
            )
        numbers: dict[object, int] = {}
        return {at: numbers.setdefault(tuple(own), len(numbers)) for at, own in contents.items()}

    def run(self) -> Layout | None:
        """Return a layout in which every part meets its conditions, or None if there is none.

        The first choices that have room in sum are quick to find, and mostly work. Only if they do
        not is every step of the search checked with a full layout.
        """
        if not self._enough_holders() or not (chosen := self._first(bool)):
            return None
        if layout := self._layout(chosen):
            return layout
        return self._layout(chosen) if (chosen := self._first(self._layout)) else None

    def _enough_holders(self) -> bool:
        """Return False if more parts need a trait or a parent than there is room for.

        A pigeonhole check. It is cheap, and spares the backtracking search.
        """
        for parts in self._equals.values():
            group, inventories = parts[0].group, self._inventories[parts[0]]
            for condition in _conditions(group):
                ways = _restrictions(self._host, group, inventories, condition)
                if len(parts) > sum(_most_served(group, each) for each in ways):
                    return False
        groups = (part.group for part in self._inventories)
        return all(held >= wanted for _, held, wanted in pigeonholes(self._host, groups))

    def _first(self, is_viable: Callable[[list[_Choice]], object]) -> list[_Choice] | None:
        def options(chosen: list[_Choice]) -> Iterator[_Choice]:
            part, condition, equal_level = self._levels[len(chosen)]
            continues = chosen and chosen[-1].part is part
            left = chosen[-1].inventories if continues else self._inventories[part]
            self._budget.spend(sum(map(len, left.values())))
            least = 0 if equal_level is None else chosen[equal_level].number
            restrictions = _restrictions(self._host, part.group, left, condition)
            in_use, tried = {each.restriction.parent for each in chosen}, set()
            for number, each in enumerate(restrictions[least:], least):
                if each.parent is not None and each.parent not in in_use:
                    if (label := self._parent_labels[each.parent]) in tried:
                        continue
                    tried.add(label)
                choice = _Choice(part, number, each, left | each.all_from)
                self._budget.spend(len(chosen) + 2)
                if _has_room_for_last(more := [*chosen, choice]) and is_viable(more):
                    yield choice

        return next(assignments(len(self._levels), options), None)

    def _layout(self, chosen: list[_Choice]) -> Layout | None:
        restricted = {each.part: each.inventories for each in chosen}
        some_from = {
            (each.part, name): set(holders)
            for each in chosen
            for name, holders in each.restriction.some_from.items()
        }
        return _split_classes(self._inventories | restricted, some_from, self._budget)


def _has_room_for_last(chosen: list[_Choice]) -> bool:
    """Return whether the last choice's holders have room for all that is restricted to them."""
    for name, own in chosen[-1].restriction.all_from.items():
        holders = set(own)
        parts = {
            each.part
            for each in chosen
            if name in each.restriction.all_from and holders.issuperset(each.inventories[name])
        }
        if sum(dict(part.group.resources)[name] for part in parts) > _free(own):
            return False
    return True
