"""Which providers could fill each slot, taken alone."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from placement.model.queries import UNSUFFIXED, CandidateQuery, Group
from placement.model.trees import (
    NO_TREE,
    Demand,
    ProviderNode,
    SearchContext,
    Tree,
    no_sharing_providers,
)

Options = list[list[ProviderNode]]  # for each slot
Admits = Callable[
    [ProviderNode, ProviderNode], bool
]  # given a provider and the root whose aggregates it inherits


def demands_of(query: CandidateQuery) -> tuple[Demand, ...]:
    """In the order of the search: what constrains most comes first, so dead ends show early."""
    unsuffixed = query.groups.get(UNSUFFIXED, Group()).resources
    suffixed = [
        Demand(suffix, g.resources) for suffix, g in query.groups.items() if suffix != UNSUFFIXED
    ]
    suffixed.sort(key=lambda demand: (bool(demand.resources), -sum(n for _, n in demand.resources)))
    return (*(Demand(UNSUFFIXED, (resource,)) for resource in unsuffixed), *suffixed)


class Eligibility:
    def __init__(
        self, query: CandidateQuery, demands: Sequence[Demand], context: SearchContext
    ) -> None:
        roots = context.roots
        groups = {
            suffix: _admission(group, roots, unsuffixed=suffix == UNSUFFIXED)
            for suffix, group in query.groups.items()
        }
        kinds = [
            (demand.suffix == UNSUFFIXED, demand.resources, query.groups[demand.suffix])
            for demand in demands
        ]
        self._needs = [
            _Need(
                demand, groups[demand.suffix], alike if (alike := kinds.index(kind)) < at else None
            )
            for at, (demand, kind) in enumerate(zip(demands, kinds, strict=True))
        ]
        unsuffixed = query.groups.get(UNSUFFIXED, Group())
        self._plain_tree = roots.get(unsuffixed.in_tree, NO_TREE) if unsuffixed.in_tree else None
        self._banned_from_root = unsuffixed.aggregates.forbidden
        self._root_passes = functools.cache(query.root_traits.passes)
        self._sharing_providers, self._withheld = context.sharing_providers, context.withheld
        self._pool_options: dict[frozenset[str], tuple[Options, set[int]]] = {}

    def options(self, tree: Tree) -> Options | None:
        """None if some slot cannot be filled around this tree."""
        root = tree.root
        if (
            not self._root_passes(root.traits)
            or not self._banned_from_root.isdisjoint(root.aggregates)
            or self._plain_tree not in (None, root.id)
        ):
            return None
        from_pools = (
            self._from_pools(tree) if self._sharing_providers is not no_sharing_providers else None
        )
        options: Options = []
        for need in self._needs:
            if need.alike is not None:
                options.append(options[need.alike])
                continue
            providers = need.able(
                tree.holders.get(need.first, ()) if need.first else tree.providers, root
            )
            if from_pools:
                providers += from_pools[len(options)]
            if self._withheld:
                providers = [
                    provider for provider in providers if provider.id not in self._withheld
                ]
            if not providers:
                return None
            options.append(providers)
        return options

    def _from_pools(self, tree: Tree) -> Options:
        known = self._pool_options.get(tree.aggregates)
        if known is None:
            sharing_providers = self._sharing_providers(tree.aggregates)
            options = [need.able(sharing_providers, None) for need in self._needs]
            known = (
                options if any(options) else [],
                {sharing_provider.root_id for sharing_provider in sharing_providers},
            )
            self._pool_options[tree.aggregates] = known
        options, pool_roots = known
        if tree.root.id in pool_roots:
            return [
                [provider for provider in providers if provider.root_id != tree.root.id]
                for providers in options
            ]
        return options


class _Need:
    __slots__ = ("_admits", "_resources", "alike", "first")

    def __init__(self, demand: Demand, admits: Admits | None, alike: int | None) -> None:
        self._resources, self._admits = demand.resources, admits
        self.first = demand.resources[0][0] if demand.resources else ""  # a class that it must have
        self.alike = alike  # an earlier slot that asks the same

    def able(
        self, providers: Iterable[ProviderNode], root: ProviderNode | None
    ) -> list[ProviderNode]:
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
    """What a group asks of a provider besides room. None if it asks nothing."""
    # The plain group's wanted traits may be spread over its providers; a rule checks them.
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
