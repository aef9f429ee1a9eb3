"""A brute-force oracle for the candidates query. It shares no code with the service.

A cloud is a dict of providers by name. A condition on traits or aggregates is `Terms`.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field

SHARES = "MISC_SHARES_VIA_AGGREGATE"
UNSUFFIXED = ""


@dataclass
class Inventory:
    total: int
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = 1000
    step_size: int = 1
    allocation_ratio: float = 1.0
    used: int = 0

    @property
    def capacity(self):
        return math.floor((self.total - self.reserved) * self.allocation_ratio)

    def has_room(self, amount):
        return amount <= min(self.max_unit, self.capacity - self.used)

    def gives(self, amount):
        return self.has_room(amount) and amount >= self.min_unit and amount % self.step_size == 0


@dataclass
class Provider:
    parent: str | None = None
    inventories: dict[str, Inventory] = field(default_factory=dict)
    traits: set[str] = field(default_factory=set)
    aggregates: set[str] = field(default_factory=set)
    enabled: bool = True

    def gives(self, resources):
        return all(
            n in self.inventories and self.inventories[n].gives(a) for n, a in resources.items()
        )


@dataclass
class Terms:
    """Asks for one name from each list of `required`, and for none of `forbidden`."""

    required: list[list[str]] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)

    def met_by(self, names):
        return all(names.intersection(choices) for choices in self.required)

    def none_forbidden_in(self, names):
        return names.isdisjoint(self.forbidden)

    def hold_for(self, names):
        return self.met_by(names) and self.none_forbidden_in(names)


@dataclass
class Group:
    resources: dict[str, int] = field(default_factory=dict)
    traits: Terms = field(default_factory=Terms)
    aggregates: Terms = field(default_factory=Terms)
    in_tree: str | None = None


@dataclass
class Query:
    groups: dict[str, Group]
    group_policy: str | None = None
    same_subtree: list[list[str]] = field(default_factory=list)
    root_traits: Terms = field(default_factory=Terms)


def lineage(cloud, name):
    """Return the provider and those above it, ending with its root."""
    parent = cloud[name].parent
    return [name, *(lineage(cloud, parent) if parent else [])]


def root_of(cloud, name):
    return lineage(cloud, name)[-1] if name in cloud else None


def is_offered(cloud, name):
    return all(cloud[each].enabled for each in lineage(cloud, name))


def matching_providers(cloud, group):
    """Return the providers that meet the whole group alone.

    That is the rule for a suffixed group, and for GET /resource_providers.
    """
    return [
        name
        for name, provider in cloud.items()
        if provider.gives(group.resources)
        and group.traits.hold_for(provider.traits)
        and group.aggregates.hold_for(provider.aggregates)
        and (group.in_tree is None or root_of(cloud, group.in_tree) == root_of(cloud, name))
    ]


def candidate(amounts, mappings):
    """Return a form that sorts and hashes, of {(provider, class): amount} and {suffix: names}."""
    return (
        tuple(sorted(amounts.items())),
        tuple(sorted((suffix, tuple(sorted(names))) for suffix, names in mappings.items())),
    )


def candidates(cloud, query):
    return {
        found
        for root, provider in cloud.items()
        if provider.parent is None
        and provider.enabled
        and query.root_traits.hold_for(provider.traits)
        for found in _candidates_of_tree(cloud, root, query)
    }


def summaries(cloud, found):
    """Return a summary of every provider of each tree that gives something to a candidate."""
    roots = {root_of(cloud, name) for amounts, _ in found for (name, _), _ in amounts}
    return {
        name: {
            "resources": {
                resource_class: {"capacity": inventory.capacity, "used": inventory.used}
                for resource_class, inventory in provider.inventories.items()
            },
            "traits": sorted(provider.traits),
            "parent": provider.parent,
            "root": root_of(cloud, name),
        }
        for name, provider in cloud.items()
        if root_of(cloud, name) in roots
    }


def _candidates_of_tree(cloud, root, query):
    """Yield the candidates of one tree and its sharing providers, by trying every combination.

    A way to serve a group is a list of (provider, resources).
    """
    tree = {name for name in cloud if root_of(cloud, name) == root}
    joined = {aggregate for name in tree for aggregate in cloud[name].aggregates}
    reach = tree | {n for n, p in cloud.items() if SHARES in p.traits and p.aggregates & joined}
    reach = {name for name in reach if is_offered(cloud, name)}
    ways = [
        _unsuffixed_ways(cloud, root, tree, reach, group)
        if suffix == UNSUFFIXED
        else [[(n, group.resources)] for n in matching_providers(cloud, group) if n in reach]
        for suffix, group in query.groups.items()
    ]
    for choice in itertools.product(*ways):
        mappings = {s: {n for n, _ in way} for s, way in zip(query.groups, choice, strict=True)}
        if not _well_placed(cloud, query, mappings):
            continue
        amounts = Counter()
        for name, resources in itertools.chain(*choice):
            for resource_class, amount in resources.items():
                amounts[name, resource_class] += amount
        if all(cloud[n].inventories[c].has_room(amount) for (n, c), amount in amounts.items()):
            yield candidate(amounts, mappings)


def _unsuffixed_ways(cloud, root, tree, reach, group):
    if group.in_tree is not None:
        reach = tree & reach if group.in_tree in tree else set()

    def is_member(name):
        own, inherited = cloud[name].aggregates, cloud[root].aggregates
        terms = group.aggregates
        met = terms.met_by(own) or (name in tree and terms.met_by(inherited))
        return met and terms.none_forbidden_in(own | inherited)

    per_class = [
        [(n, {c: amount}) for n in reach if cloud[n].gives({c: amount}) and is_member(n)]
        for c, amount in group.resources.items()
    ]
    return [
        way
        for way in itertools.product(*per_class)
        if group.traits.hold_for({trait for name, _ in way for trait in cloud[name].traits})
    ]


def _well_placed(cloud, query, mappings):
    """Return whether the mappings obey group_policy and same_subtree."""
    chosen = {suffix: min(names) for suffix, names in mappings.items() if suffix != UNSUFFIXED}
    if query.group_policy == "isolate" and len(set(chosen.values())) < len(chosen):
        return False
    for suffixes in query.same_subtree:
        names = {chosen[suffix] for suffix in suffixes}
        if not names.intersection(*(lineage(cloud, name) for name in names)):
            return False
    return True
