"""A provider tree at one revision, in the form that the search reads.

Providers and trees compare by identity, which keeps the search's inner loops in C.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from placement.model.fleet.cpus import FreeCores
from placement.model.fleet.hardware import NOWHERE, Location, is_memory_class
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import COMPUTE_STATUS_DISABLED, NUMA_ROOT, SHARES_VIA_AGGREGATE

NO_TREE = 0  # no root has this id

InventoryKey = tuple[int, str]  # provider id and resource class


def unit_sizes(min_unit: int, max_unit: int, step_size: int) -> range:
    """Return the amounts that one allocation may have under an inventory's unit rules."""
    return range(min_unit + -min_unit % step_size, max_unit + 1, step_size)


@dataclass(frozen=True, slots=True)
class InventoryState:
    """An inventory as the search sees it."""

    capacity: int
    used: int
    min_unit: int
    max_unit: int
    step_size: int
    full_cores: FreeCores | None = None  # set if the host's pool has `full_cores_only`
    held: int = 0  # for reservations, beyond what their claims have in `used`
    step: int = field(init=False)  # every amount is a multiple of it
    free: int = field(init=False)  # what can still be given, and so never below 0
    room: int = field(init=False)  # the most that one more allocation may take
    sizes: range = field(init=False)  # every amount that fits now

    def __post_init__(self) -> None:
        step, free = self.step_size, max(0, self.slack)
        if self.full_cores:
            step = math.lcm(step, self.full_cores.size)
        room = min(self.max_unit, free)
        object.__setattr__(self, "step", step)
        object.__setattr__(self, "free", free)
        object.__setattr__(self, "room", room)
        object.__setattr__(self, "sizes", unit_sizes(self.min_unit, room, step))

    @property
    def slack(self) -> int:
        """What is neither allocated nor booked. It is negative if the inventory is overfull."""
        unclaimed, cores = self.capacity - self.used, self.full_cores
        return (min(unclaimed, cores.total) if cores else unclaimed) - self.held

    def with_usage(self, used: int, held: int, cores: FreeCores | None) -> "InventoryState":
        """Return the inventory with other usage. `cores` are the provider's, if they change."""
        cores = self.full_cores and (cores or self.full_cores)
        if used == self.used and held == self.held and cores == self.full_cores:
            return self
        rules = self.min_unit, self.max_unit, self.step_size
        return InventoryState(self.capacity, used, *rules, cores, held)

    def without_rules(self) -> "InventoryState":
        """Return the inventory without its bookings, unit rules and `full_cores_only`."""
        return InventoryState(self.capacity, self.used, 1, MAX_AMOUNT, 1)

    def without_full_cores(self) -> "InventoryState":
        return replace(self, full_cores=None) if self.full_cores else self

    def when_empty(self) -> "InventoryState":
        return self.with_usage(0, 0, self.full_cores and self.full_cores.emptied())


@dataclass(slots=True, eq=False)
class ProviderNode:
    """One provider of a Tree, with its traits, aggregates and inventories."""

    id: int
    uuid: str
    name: str
    parent_uuid: str | None
    root_id: int
    lineage: tuple[int, ...]  # ids from the root down to this provider
    traits: frozenset[str]
    aggregates: frozenset[str]
    inventories: Mapping[str, InventoryState]
    location: Location = NOWHERE
    cores: FreeCores | None = None  # None unless it records CPU ids
    distances: Mapping[int, int] | None = None  # from a NUMA node to each, by the kernel's ids
    memory_group: int | None = None  # of a NUMA node. See `Tree.memory_sets`.
    # Its Tree works these three out.
    parent: "ProviderNode | None" = field(default=None, repr=False)  # only for its traits
    is_marked_disabled: bool = False  # it, or a provider above it, has COMPUTE_STATUS_DISABLED
    numa_node_id: int | None = None  # the nearest provider at or above it with HW_NUMA_ROOT
    _all_traits: frozenset[str] | None = field(default=None, init=False, repr=False)

    @property
    def all_traits(self) -> frozenset[str]:
        """Its own traits and those of the providers above it, as /schedule counts them."""
        if self._all_traits is None:
            above = self.parent.all_traits if self.parent else frozenset()
            self._all_traits = _union(above, self.traits)
        return self._all_traits

    def with_room(
        self, inventories: Mapping[str, InventoryState], cores: FreeCores | None
    ) -> "ProviderNode":
        """Return a copy with other inventories and cores, for a new Tree."""
        own = self.id, self.uuid, self.name, self.parent_uuid, self.root_id, self.lineage
        labels, rest = (self.traits, self.aggregates), (self.distances, self.memory_group)
        return ProviderNode(*own, *labels, inventories, self.location, cores, *rest)


# Fleets are uniform, so most providers can share the result with many others.
@functools.lru_cache(maxsize=2048)
def _union(some: frozenset[str], more: frozenset[str]) -> frozenset[str]:
    return some | more


def kernel_order(provider: ProviderNode) -> tuple[float, int]:
    """Return a key that sorts by the kernel's NUMA node id, or without one, by age."""
    node = provider.location.numa_node_id
    return math.inf if node is None else node, provider.id


@dataclass(slots=True, eq=False)
class Tree:
    """A root and all the providers beneath it, as they were at one revision."""

    revision: int
    providers: tuple[ProviderNode, ...]  # parents before their children
    root: ProviderNode = field(init=False)
    aggregates: frozenset[str] = field(init=False)  # of any of its providers
    holders: dict[str, list[ProviderNode]] = field(init=False)  # by resource class
    # The API keeps the tree's provider summaries here, so they last as long as the revision.
    rendered: bytes | None = None
    kind: tuple[int, ...] | None = None  # `kind_of` keeps it here, and `after` passes it on
    profiles: tuple[object, ...] = field(default=(), init=False)  # see candidates/lookalikes.py
    _traits_by_class: dict[str, frozenset[str]] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.root = self.providers[0]
        self.aggregates = self.root.aggregates
        self.holders = {}
        by_id: dict[int, ProviderNode] = {}
        for provider in self.providers:
            by_id[provider.id] = provider
            if provider is not self.root:
                parent = provider.parent = by_id[provider.lineage[-2]]
                provider.is_marked_disabled = parent.is_marked_disabled
                provider.numa_node_id = parent.numa_node_id
            if COMPUTE_STATUS_DISABLED in provider.traits:
                provider.is_marked_disabled = True
            if NUMA_ROOT in provider.traits:
                provider.numa_node_id = provider.id
            if not provider.aggregates <= self.aggregates:
                self.aggregates |= provider.aggregates
            for resource_class in provider.inventories:
                self.holders.setdefault(resource_class, []).append(provider)

    @property
    def sharing_providers(self) -> list[ProviderNode]:
        return [each for each in self.providers if SHARES_VIA_AGGREGATE in each.traits]

    def traits_of_class(self, resource_class: str) -> frozenset[str]:
        """Return the traits of its providers that have a class, in service or not."""
        if self._traits_by_class is None:
            self._traits_by_class = {
                name: functools.reduce(_union, {each.all_traits for each in own})
                for name, own in self.holders.items()
            }
        return self._traits_by_class.get(resource_class, frozenset())

    def memory_sets(self) -> dict[int, tuple[int, ...]]:
        """Return, by id, the NUMA nodes that give memory together with each that is in use.

        A kubelet joins several for a large container. They then share a `memory_group`, which binds
        only while the memory of one of them is used, so that no release has to clear it.
        """
        used = {
            each.numa_node_id
            for name, own in self.holders.items()
            if is_memory_class(name)
            for each in own
            if each.inventories[name].used
        }
        sets = defaultdict[tuple[int | None, int | None], list[int]](list)
        for each in self.providers:
            if each.numa_node_id == each.id:
                sets[each.memory_group, None if each.memory_group else each.id].append(each.id)
        return {node: tuple(own) for own in sets.values() if used & {*own} for node in own}

    def grouping(self, memory_sets: Iterable[Sequence[int]]) -> dict[int, int | None]:
        """Return each `memory_group` that must change for these sets to be used, by provider id."""
        old = {each.id: each.memory_group for each in self.providers}
        new = {node: min(own) if len(own) > 1 else None for own in memory_sets for node in own}
        broken = {old[node] for node in new}
        new = {node: None for node, group in old.items() if group in broken} | new
        return {node: group for node, group in new.items() if group != old[node]}

    def regrouped(self, groups: Mapping[int, int | None]) -> "Tree":
        """Return the tree with other values of `memory_group`, by provider id."""
        if not any(each.id in groups for each in self.providers):
            return self
        own = (replace(e, memory_group=groups.get(e.id, e.memory_group)) for e in self.providers)
        return Tree(self.revision, tuple(own), kind=self.kind)

    def after(
        self,
        used: Mapping[InventoryKey, int],
        cores: Mapping[int, FreeCores],
        held: Mapping[InventoryKey, int],
    ) -> "Tree":
        """Return a copy with changes of `used` and `held`, and with `cores` by provider id.

        It shares the providers that stay as they are.
        """

        touched = {provider_id for provider_id, _ in (*used, *held)}.union(cores)

        def copied(provider: ProviderNode) -> ProviderNode:
            if provider.id not in touched:
                return provider
            own_cores = cores.get(provider.id, provider.cores)
            inventories = {
                name: each.with_usage(
                    each.used + used.get(key, 0), each.held + held.get(key, 0), own_cores
                )
                for name, each in provider.inventories.items()
                for key in [(provider.id, name)]
            }
            if inventories == provider.inventories and own_cores == provider.cores:
                return provider
            return provider.with_room(inventories, own_cores)

        return Tree(self.revision, tuple(map(copied, self.providers)), kind=self.kind)

    def when_empty(self) -> "Tree":
        """Return a copy in which nothing is used or booked."""
        emptied = (
            each.with_room(
                {name: own.when_empty() for name, own in each.inventories.items()},
                each.cores and each.cores.emptied(),
            )
            for each in self.providers
        )
        return Tree(self.revision, tuple(emptied))


@dataclass(frozen=True, slots=True)
class Demand:
    """What one provider must give: a suffixed group, or one class of the unsuffixed group."""

    suffix: str
    resources: tuple[tuple[str, int], ...]


Choice = tuple[ProviderNode, ...]  # a provider for each demand


@dataclass(frozen=True, slots=True)
class Candidates:
    """The answer to a candidates query. Each choice has a provider for each of `demands`."""

    demands: tuple[Demand, ...]
    choices: list[Choice]
    trees: list[Tree]  # those that give a resource to some choice


# Gives the sharing providers that are in any of some aggregates.
SharingProviderLookup = Callable[[frozenset[str]], Sequence[ProviderNode]]


def no_sharing_providers(aggregates: frozenset[str]) -> Sequence[ProviderNode]:
    """Return none. The search recognizes this function, and then skips its work on sharing."""
    return ()


@dataclass(frozen=True, slots=True)
class SearchContext:
    """What a search must know besides the tree itself.

    Its two rules apply to trees whose root is offered. That much is settled in SQL, by
    `availability.root_is_offered`, so that a withheld host is never even loaded.
    """

    roots: Mapping[str, int] = field(default_factory=dict)  # root ids, by in_tree uuid
    sharing_providers: SharingProviderLookup = no_sharing_providers
    # The non-root providers that are disabled, down or missing, and all beneath them.
    withheld: Set[int] = frozenset()
    pod_scoped: Set[str] = frozenset()  # the aggregates of the pools whose `topology_scope` is pod

    def is_offered(self, provider: ProviderNode) -> bool:
        """Return whether the candidates query may use the provider.

        Neither it nor a provider above it is disabled, down or missing. As in OpenStack Placement,
        COMPUTE_STATUS_DISABLED is a trait like any other there.
        """
        return provider.id not in self.withheld

    def is_schedulable(self, provider: ProviderNode) -> bool:
        """Return whether /schedule may use the provider. Choice, claim and usage all ask this.

        It is offered, and neither it nor a provider above it has COMPUTE_STATUS_DISABLED.
        """
        return self.is_offered(provider) and not provider.is_marked_disabled
