"""Splitting a query into demands, and finding the providers that could serve each one alone."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from placement.model.requests.queries import UNSUFFIXED, CandidateQuery, Group
from placement.model.search.trees import (
    NO_TREE,
    Demand,
    ProviderNode,
    SearchContext,
    Tree,
    no_sharing_providers,
)

Options = list[list[ProviderNode]]  # for each demand, the providers that could serve it
# Whether a provider suits a group, given the provider and the root whose aggregates it inherits.
Admits = Callable[[ProviderNode, ProviderNode], bool]


def demands_of(query: CandidateQuery) -> tuple[Demand, ...]:
    """Return the query's demands in the order in which the search serves them.

    The most constraining come first, so that dead ends show early.
    """
    unsuffixed = query.groups.get(UNSUFFIXED, Group()).resources
    suffixed = [
        Demand(suffix, group.resources)
        for suffix, group in query.groups.items()
        if suffix != UNSUFFIXED
    ]
    suffixed.sort(key=lambda each: (bool(each.resources), -sum(n for _, n in each.resources)))
    return (*(Demand(UNSUFFIXED, (resource,)) for resource in unsuffixed), *suffixed)


class Eligibility:
    """The conditions of a query that concern one provider at a time."""

    def __init__(
        self, query: CandidateQuery, demands: Sequence[Demand], context: SearchContext
    ) -> None:
        roots = context.roots
        admits = {
            suffix: _admission(group, roots, unsuffixed=suffix == UNSUFFIXED)
            for suffix, group in query.groups.items()
        }
        kinds = [
            (demand.suffix == UNSUFFIXED, demand.resources, query.groups[demand.suffix])
            for demand in demands
        ]
        self._filters: list[_DemandFilter] = []
        for index, (demand, kind) in enumerate(zip(demands, kinds, strict=True)):
            same_as = earliest if (earliest := kinds.index(kind)) < index else None
            self._filters.append(_DemandFilter(demand, admits[demand.suffix], same_as))
        unsuffixed = query.groups.get(UNSUFFIXED, Group())
        self._unsuffixed_root_id = (
            roots.get(unsuffixed.in_tree, NO_TREE) if unsuffixed.in_tree else None
        )
        self._forbidden_aggregates = unsuffixed.aggregates.forbidden
        self._root_passes = functools.cache(query.root_traits.passes)
        self._sharing_providers, self._withheld = context.sharing_providers, context.withheld
        # By a tree's aggregates: the options among sharing providers, and those providers' roots.
        self._sharing_cache: dict[frozenset[str], tuple[Options, set[int]]] = {}

    def options(self, tree: Tree) -> Options | None:
        """Return each demand's options in this tree and its sharing providers.

        Return None if the root is ruled out, or some demand has no option.
        """
        root = tree.root
        if (
            not self._root_passes(root.traits)
            or not self._forbidden_aggregates.isdisjoint(root.aggregates)
            or self._unsuffixed_root_id not in (None, root.id)
        ):
            return None
        has_sharing = self._sharing_providers is not no_sharing_providers
        sharing_options = self._sharing_options(tree) if has_sharing else None
        options: Options = []
        for demand in self._filters:
            if demand.same_as is not None:
                options.append(options[demand.same_as])
                continue
            name = demand.first_class
            holders = tree.holders.get(name, ()) if name else tree.providers
            providers = demand.eligible(holders, root)
            if sharing_options:
                providers += sharing_options[len(options)]
            if self._withheld:
                providers = [each for each in providers if each.id not in self._withheld]
            if not providers:
                return None
            options.append(providers)
        return options

    def _sharing_options(self, tree: Tree) -> Options:
        """Return each demand's options among the sharing providers that the tree can use.

        The list is empty if no demand has any.
        """
        known = self._sharing_cache.get(tree.aggregates)
        if known is None:
            sharing_providers = self._sharing_providers(tree.aggregates)
            options = [demand.eligible(sharing_providers, None) for demand in self._filters]
            known = options if any(options) else [], {each.root_id for each in sharing_providers}
            self._sharing_cache[tree.aggregates] = known
        options, sharing_roots = known
        if tree.root.id in sharing_roots:  # the tree's own providers are among its options already
            return [
                [provider for provider in providers if provider.root_id != tree.root.id]
                for providers in options
            ]
        return options


class _DemandFilter:
    """The test of whether one provider could serve one demand."""

    __slots__ = ("_admits", "_resources", "first_class", "same_as")

    def __init__(self, demand: Demand, admits: Admits | None, same_as: int | None) -> None:
        self._resources, self._admits = demand.resources, admits
        # Only the holders of this class need to be looked at.
        self.first_class = demand.resources[0][0] if demand.resources else ""
        self.same_as = same_as  # the index of an earlier demand that asks the same

    def eligible(
        self, providers: Iterable[ProviderNode], root: ProviderNode | None
    ) -> list[ProviderNode]:
        """Return the providers that have room for the demand and suit its group.

        `root` is None for sharing providers, which inherit no aggregates.
        """
        found = []
        for provider in providers:
            for resource_class, amount in self._resources:
                state = provider.inventories.get(resource_class)
                if state is None or amount not in state.sizes:
                    break
            else:
                if self._admits is None or self._admits(provider, root or provider):
                    found.append(provider)
        return found


def _admission(group: Group, roots: Mapping[str, int], *, unsuffixed: bool) -> Admits | None:
    """Return the test of a group's traits, aggregates and tree, or None if it asks for none."""
    # The unsuffixed group's required traits may be spread over its providers, so the constraint
    # UnsuffixedTraits checks those.
    asks_traits = group.traits.forbidden if unsuffixed else group.traits
    if not (asks_traits or group.aggregates or group.in_tree):
        return None
    traits_pass = functools.cache(
        group.traits.forbidden.isdisjoint if unsuffixed else group.traits.passes
    )
    is_member = functools.cache(group.aggregates.is_met_by)
    forbidden = group.aggregates.forbidden
    tree_id = roots.get(group.in_tree, NO_TREE) if group.in_tree else None

    def admits(provider: ProviderNode, root: ProviderNode) -> bool:
        return (
            traits_pass(provider.traits)
            and (is_member(provider.aggregates) or (unsuffixed and is_member(root.aggregates)))
            and forbidden.isdisjoint(provider.aggregates)
            and (tree_id is None or provider.root_id == tree_id)
        )

    return admits
