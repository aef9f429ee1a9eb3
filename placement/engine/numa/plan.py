"""The entry point of the NUMA search: the best way to put one or more consumers on one host.

`plan` first finds a layout that ignores preferred traits. It then meets as many of those as it can,
by treating some as required and searching again. Last, it takes the best of the layouts that are as
good in those respects.
"""

import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.arrangement import arrange
from placement.engine.numa.fit import usable_inventories
from placement.engine.numa.group_traits import preferred_met
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import (
    Layout,
    Part,
    ResidualHost,
    numa_nodes_of,
    width_of,
)
from placement.engine.numa.splits import Split
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.trees import InventoryKey, ProviderNode

_ID = operator.attrgetter("id")
_FEW_PREFERENCES = 6  # up to this many, every combination is tried
_STEPS_FOR_A_TRY, _STEPS_FOR_ALL_TRIES = 10_000, 200_000

_Preference = tuple[Part, str]  # a part, and a trait that it prefers
_Stricter = dict[Part, Part]  # for each part, a copy that requires some of its preferred traits


class Pinning(NamedTuple):
    """What a kubelet chooses for a pod beside amounts."""

    cpus: frozenset[int]  # of the providers that record ids
    memory_sets: frozenset[tuple[int, ...]]  # the ids of the NUMA nodes that give memory together


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """What one consumer takes of one host."""

    root: ProviderNode
    splits: dict[str, Split]  # by group
    preferred_met: list[str]  # a trait is listed once for each group that gets it
    numa_nodes: dict[str, list[ProviderNode]]  # by group
    amounts: dict[InventoryKey, int]  # of all groups together
    inventories: dict[InventoryKey, HostInventory]  # those that it draws on
    root_ids: set[int]  # of the host, and of those inventories
    pinning: Pinning | None = None

    @property
    def totals(self) -> Counter[str]:
        """What it takes of each class."""
        found = Counter[str]()
        for (_, name), amount in self.amounts.items():
            found[name] += amount
        return found

    @property
    def width(self) -> int:
        return sum([len(numa_nodes) or 1 for numa_nodes in self.numa_nodes.values()])


def plan(
    host: Host,
    groups: Mapping[str, Group],
    policy: TopologyPolicy,
    budget: Budget,
    count: int = 1,
    earlier: Iterable[Plan] = (),
) -> list[Plan] | None:
    """Return a plan for each of `count` consumers, or None if they do not fit together.

    The best plans meet the most preferences and, among those, use the fewest NUMA nodes. `earlier`
    has those of the same gang that the host has already given its room to.
    """
    aligner = Aligner(host, groups, policy, budget)
    parts = aligner.parts(count)
    layout = aligner.align(parts, budget)
    if not layout:
        return None
    beside = (split for each in earlier for split in each.splits.values())
    if any(group.preferred for group in groups.values()):
        layout = _meet_preferences(host, aligner, {part: layout[part] for part in parts}, budget)
        stricter = _requiring(parts, _met(host, layout))
        strict = {stricter[part]: layout[part] for part in parts}
        arranged = arrange(host, aligner, strict, beside, budget)
        layout = {part: arranged[stricter[part]] for part in parts}
    else:
        layout = arrange(host, aligner, layout, beside, budget)
    return _plans_of(host, parts, layout)


def unarranged(
    host: Host, groups: Mapping[str, Group], policy: TopologyPolicy, budget: Budget, count: int
) -> list[Plan] | None:
    """Return plans wherever `plan` does, without regard to preferences or to what lies near."""
    aligner = Aligner(host, groups, policy, budget)
    layout = aligner.align(parts := aligner.parts(count), budget)
    return _plans_of(host, parts, layout) if layout else None


def _plans_of(host: Host, parts: Sequence[Part], layout: Layout) -> list[Plan]:
    by_consumer = itertools.groupby(parts, lambda part: part.consumer)
    return [plan_of(host, list(own), layout) for _, own in by_consumer]


def amounts_of(plans: Iterable[Plan]) -> Counter[InventoryKey]:
    """Return what the plans take together."""
    amounts = Counter[InventoryKey]()
    for each in plans:
        amounts.update(each.amounts)
    return amounts


def plan_of(host: Host, parts: Sequence[Part], layout: Layout) -> Plan:
    """Return the plan of the one consumer whose parts these are."""
    found = Plan(host.root, {}, [], {}, {}, {}, {host.root.id})
    for part in parts:
        split = found.splits[part.name] = layout[part]
        if part.group.preferred:
            found.preferred_met.extend(preferred_met(host, part.group, split))
        used = sorted(numa_nodes_of([split]), key=_ID) if host.has_numa else [host.root]
        found.numa_nodes[part.name] = used
        for inventory, amount in split.items():
            key = inventory.provider.id, inventory.resource_class
            found.amounts[key] = found.amounts.get(key, 0) + amount
            found.inventories[key] = inventory
            found.root_ids.add(inventory.provider.root_id)
    return found


def _meet_preferences(host: Host, aligner: Aligner, baseline: Layout, budget: Budget) -> Layout:
    """Return the layout that meets the most preferences, starting from one that ignores them.

    A preference only orders the answers, so this search has a soft budget and never fails a
    request.
    """
    preferences = _attainable(host, baseline)
    if len(_met(host, baseline)) == len(preferences):
        return baseline
    search = _PreferenceSearch(host, aligner, baseline)
    with SoftBudget(budget, _STEPS_FOR_ALL_TRIES) as steps:
        if len(preferences) <= _FEW_PREFERENCES:
            search.every_combination(preferences, steps)
        else:
            search.greedily(preferences, steps)
    if len(preferences) > _FEW_PREFERENCES:
        search.narrow(budget)
    return search.best


class _PreferenceSearch:
    """Tries sets of preferences as if they were required, and keeps the best layout in `best`."""

    def __init__(self, host: Host, aligner: Aligner, baseline: Layout) -> None:
        self._host, self._aligner, self.best = host, aligner, baseline
        self._fits_alone: dict[object, bool] = {}

    def every_combination(self, preferences: Sequence[_Preference], steps: Budget) -> None:
        """Try every subset of the preferences, the largest first, until a size fits."""
        for size in range(len(preferences), len(_met(self._host, self.best)), -1):
            for some in itertools.combinations(preferences, size):
                self._try_requiring(some, steps)
            if len(_met(self._host, self.best)) >= size:
                return

    def greedily(self, preferences: Sequence[_Preference], steps: Budget) -> None:
        """Add preferences in order, and keep each one that fits with those accepted before.

        They are added in batches, which double while they fit and go back to one when they do not.
        """
        accepted: list[_Preference] = []
        likely = dict.fromkeys(
            self._likely(preferences, steps) if len(self.best) > 1 else preferences
        )
        waiting, batch = list(likely | dict.fromkeys(preferences)), max(1, len(likely))
        while waiting:
            if self._try_requiring([*accepted, *waiting[:batch]], steps, narrow=False):
                accepted, waiting, batch = accepted + waiting[:batch], waiting[batch:], 2 * batch
            elif min(batch, len(waiting)) > 1:
                batch = 1
            else:
                # A trait that one part cannot get, no equal part can get either.
                stricter = _requiring(self.best, accepted)
                refused = stricter[waiting[0][0]].group, waiting[0][1]
                waiting = [
                    (part, trait)
                    for part, trait in waiting
                    if (stricter[part].group, trait) != refused
                ]

    def narrow(self, budget: Budget) -> None:
        """Look for a layout on fewer nodes that meets the same preferences as `best`."""
        with SoftBudget(budget, _STEPS_FOR_ALL_TRIES) as steps:
            self._try(_requiring(self.best, _met(self._host, self.best)), steps)

    def _likely(self, preferences: Sequence[_Preference], steps: Budget) -> list[_Preference]:
        """Return the preferences met if each part takes from what the earlier ones left."""
        residual, accepted = ResidualHost(self._host), []
        aligner = self._aligner.on(residual.host)
        for part, own in itertools.groupby(preferences, lambda preference: preference[0]):
            residual.switch_to(part.consumer)
            kept, taken = list[_Preference](), None
            for preference in own:
                stricter = _requiring([part], [*kept, preference])
                if layout := _try_align(aligner, stricter, steps, narrow=False):
                    kept, taken = [*kept, preference], layout
            residual.take(taken or {})
            accepted += kept
        return accepted

    def _try_requiring(
        self, preferences: Iterable[_Preference], steps: Budget, *, narrow: bool = True
    ) -> bool:
        """Return whether a layout was found that meets all these preferences."""
        stricter = _requiring(self.best, preferences)
        steps.spend(len(stricter))
        is_possible = (narrow and len(stricter) == 1) or self._each_fits_alone(stricter, steps)
        return is_possible and self._try(stricter, steps, narrow=narrow)

    def _each_fits_alone(self, stricter: _Stricter, steps: Budget) -> bool:
        """Return whether each stricter part fits alone, which is much quicker than all together."""
        for part, strict in stricter.items():
            key = part.group, strict.group
            if key not in self._fits_alone and part.group != strict.group:
                self._fits_alone[key] = self._try({part: strict}, steps, narrow=False)
            if not self._fits_alone.get(key, True):
                return False
        return True

    def _try(self, stricter: _Stricter, steps: Budget, *, narrow: bool = True) -> bool:
        """Return whether a layout was found, and keep it if it has every part and beats `best`."""
        layout = _try_align(self._aligner, stricter, steps, narrow=narrow)
        if layout and len(layout) == len(self.best):
            self.best = min(self.best, layout, key=self._cost)
        return bool(layout)

    def _cost(self, layout: Layout) -> tuple[int, int]:
        """Return a key that sorts by the most preferences met, and then by the least width."""
        return -len(_met(self._host, layout)), sum(width_of([split]) for split in layout.values())


def _try_align(
    aligner: Aligner, stricter: _Stricter, steps: Budget, *, narrow: bool
) -> Layout | None:
    """Return a layout of the stricter parts, keyed by the original ones.

    Return None if there is none, or if the steps for one try run out before that is known.
    """
    layout = None
    with SoftBudget(steps, _STEPS_FOR_A_TRY + 2000 * len(stricter)) as own:
        layout = aligner.align(list(stricter.values()), own, narrow=narrow)
    steps.spend(own.spent)
    return layout and {part: layout[strict] for part, strict in stricter.items()}


def _attainable(host: Host, parts: Iterable[Part]) -> list[_Preference]:
    """Return the preferences that some usable provider could meet.

    First come the traits that are found with the most other preferred ones: on one provider, and
    then on one NUMA node.
    """
    by_group = {}
    for group in {part.group for part in parts if part.group.preferred}:
        preferred = group.preferred
        on_node: dict[object, set[str]] = defaultdict(set)
        usable = list(itertools.chain(*usable_inventories(host, group, None).values()))
        for inventory in usable:
            on_node[inventory.numa_node] |= preferred & inventory.provider.all_traits
        usable.sort(
            key=lambda each: (
                -len(preferred & each.provider.all_traits),
                -len(on_node[each.numa_node]),
            )
        )
        traits = (
            trait for each in usable for trait in sorted(preferred & each.provider.all_traits)
        )
        by_group[group] = list(dict.fromkeys(traits))
    return [(part, trait) for part in parts for trait in by_group.get(part.group, ())]


def _requiring(parts: Iterable[Part], preferences: Iterable[_Preference]) -> _Stricter:
    """Return a stricter copy of each part, which requires its traits among `preferences`."""
    traits = defaultdict(list)
    for part, trait in preferences:
        traits[part].append(trait)
    return {
        part: Part(part.consumer, part.name, part.group.requiring(sorted(traits[part])))
        for part in parts
    }


def _met(host: Host, layout: Layout) -> list[_Preference]:
    """Return the preferences that the layout meets."""
    return [
        (part, trait) for part in layout for trait in preferred_met(host, part.group, layout[part])
    ]
