"""Fitting parts whose NUMA nodes are already chosen: amounts, unit rules and required traits.

A part has a trait if all the providers that give it one of its classes have that trait. So a
required trait is met by a *restriction* of some class to the trait's holders.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part, traits_of
from placement.engine.numa.splits import ClassNeed, find_splits
from placement.model.queries import Group
from placement.model.trees import ProviderNode

_STEPS_FOR_A_PART = 15

NumaNodes = Set[ProviderNode] | None  # where a part may lie. None is anywhere.
_Inventories = dict[str, list[HostInventory]]  # by class


class _Restriction(NamedTuple):
    """One way for a part to get a trait: all of one class comes from these holders."""

    resource_class: str
    amount: int
    holders: list[HostInventory]


class _Choice(NamedTuple):
    """The restriction that the search has chosen for one required trait of a part."""

    part: Part
    number: int  # among the restrictions that it could choose
    restriction: _Restriction
    inventories: _Inventories  # those left to the part, under this and its earlier restrictions


def fit(host: Host, placed: Sequence[tuple[Part, NumaNodes]], budget: Budget) -> Layout | None:
    """Return a layout that keeps each part to its NUMA nodes, or None if there is none.

    It first splits the amounts under the restrictions that are forced, and searches for others only
    if a trait is missed.
    """
    budget.spend(len(placed) * sum(map(len, host.inventories.values())) // 8)
    inventories = {
        part: usable_inventories(host, part.group, numa_nodes) for part, numa_nodes in placed
    }
    layout = _split_classes(inventories, budget)
    if not layout or all(
        part.group.traits.is_met_by(traits_of(split))
        for part, split in layout.items()
        if part.group.traits.required
    ):
        return layout
    return _RestrictionSearch(inventories, budget).run()


def usable_inventories(host: Host, group: Group, numa_nodes: NumaNodes) -> _Inventories:
    """Return, by class, the inventories that could give the group at least some of an amount.

    They are in the order in which to try them. If a required trait is out of reach, there are none.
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
            and (not forbidden or forbidden.isdisjoint(each.provider.traits))
        ]
        if name in group.unsplit:
            inventories[name].sort(key=host.order_for_unsplit)
    for any_of in group.traits.required:
        match _restrictions(group, inventories, any_of):
            case []:
                return {name: [] for name in inventories}
            case [forced]:
                inventories[forced.resource_class] = forced.holders
    return inventories


def trait_holders(group: Group, inventories: _Inventories) -> list[list[HostInventory]]:
    """Return, for each trait that the group requires, the inventories whose provider has it."""
    return [
        [inventory for own in inventories.values() for inventory in _holders(own, any_of)]
        for any_of in group.traits.required
    ]


def _holders(inventories: list[HostInventory], any_of: Set[str]) -> list[HostInventory]:
    return [each for each in inventories if not any_of.isdisjoint(each.provider.traits)]


def _restrictions(group: Group, inventories: _Inventories, any_of: Set[str]) -> list[_Restriction]:
    """Return the restrictions that give the group one of these traits, and leave it enough room.

    If one of them takes nothing away, it is the only one.
    """
    found = []
    for name, amount in group.resources:
        if not (holders := _holders(inventories[name], any_of)):
            continue
        # An amount in several pieces needs the same trait on all of them.
        is_one_piece = group.is_unsplit(name) or amount < 2 * min(e.sizes.start for e in holders)
        by_trait = [holders] if is_one_piece else [_holders(holders, {t}) for t in sorted(any_of)]
        for own in dict.fromkeys(map(tuple, by_trait)):
            if len(own) == len(inventories[name]):
                return [_Restriction(name, amount, inventories[name])]
            if sum(each.free for each in own) >= amount:
                found.append(_Restriction(name, amount, list(own)))
    return found


def _split_classes(inventories: dict[Part, _Inventories], budget: Budget) -> Layout | None:
    """Return a layout on these inventories, or None. Each class is split by itself."""
    budget.spend(len(inventories) * _STEPS_FOR_A_PART)
    by_class: dict[str, dict[Part, ClassNeed]] = {}
    for part, own in inventories.items():
        for name, amount in part.group.resources:
            need = ClassNeed(part.consumer, amount, own[name], part.group.is_unsplit(name))
            by_class.setdefault(name, {})[part] = need
    layout: Layout = {part: {} for part in inventories}
    for needs in by_class.values():
        splits = find_splits(list(needs.values()), budget)
        if splits is None:
            return None
        for part, split in zip(needs, splits, strict=True):
            layout[part] |= split
    return layout


class _RestrictionSearch:
    """Backtracking over a restriction for each required trait of each part.

    Symmetry breaking skips the choices that only swap equal parts.
    """

    def __init__(self, inventories: dict[Part, _Inventories], budget: Budget) -> None:
        self._inventories, self._budget = inventories, budget
        self._equals: dict[object, list[Part]] = {}
        for part, own in inventories.items():
            every = tuple(each for some in own.values() for each in some)
            consumer = any(each.is_limited_by_max_unit for each in every) and part.consumer
            self._equals.setdefault((part.group, every, consumer), []).append(part)
        # Each has a part, the traits of which it needs one, and the level to keep in order with.
        self._levels: list[tuple[Part, Set[str], int | None]] = []
        for parts in self._equals.values():
            previous = None
            for part in parts:
                first = len(self._levels)
                for at, any_of in enumerate(part.group.traits.required):
                    self._levels.append((part, any_of, None if at else previous))
                previous = first

    def run(self) -> Layout | None:
        """Return a layout in which every part has its required traits, or None if there is none.

        The first choices that have room in sum are quick to find, and mostly work. Only if they do
        not is every step of the search checked with a full layout.
        """
        if not self._enough_holders() or not (chosen := self._first(bool)):
            return None
        if layout := self._layout(chosen):
            return layout
        return self._layout(chosen) if (chosen := self._first(self._layout)) else None

    def _enough_holders(self) -> bool:
        """Return False if more equal parts need a trait than its holders have room for.

        A pigeonhole check. It is cheap, and spares the backtracking search.
        """
        for parts in self._equals.values():
            group, inventories = parts[0].group, self._inventories[parts[0]]
            for any_of in group.traits.required:
                ways = _restrictions(group, inventories, any_of)
                if len(parts) > sum(sum(e.free for e in w.holders) // w.amount for w in ways):
                    return False
        return True

    def _first(self, is_viable: Callable[[list[_Choice]], object]) -> list[_Choice] | None:
        def options(chosen: list[_Choice]) -> Iterator[_Choice]:
            part, any_of, equal_level = self._levels[len(chosen)]
            continues = chosen and chosen[-1].part is part
            left = chosen[-1].inventories if continues else self._inventories[part]
            self._budget.spend(sum(map(len, left.values())))
            least = 0 if equal_level is None else chosen[equal_level].number
            for number, each in enumerate(_restrictions(part.group, left, any_of)[least:], least):
                choice = _Choice(part, number, each, left | {each.resource_class: each.holders})
                self._budget.spend(len(chosen) + 2)
                if _has_room_for_last(more := [*chosen, choice]) and is_viable(more):
                    yield choice

        return next(assignments(len(self._levels), options), None)

    def _layout(self, chosen: list[_Choice]) -> Layout | None:
        restricted = {each.part: each.inventories for each in chosen}
        return _split_classes(self._inventories | restricted, self._budget)


def _has_room_for_last(chosen: list[_Choice]) -> bool:
    """Return whether the last choice's holders have room for all that is restricted to them."""
    holders = set(chosen[-1].restriction.holders)
    within = (each for each in chosen if holders.issuperset(each.restriction.holders))
    amounts = {each.part: each.restriction.amount for each in within}
    return sum(amounts.values()) <= sum(each.free for each in holders)
