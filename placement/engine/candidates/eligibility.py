"""Which providers could fill each slot, taken alone."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from placement.model.queries import PLAIN, CandidateQuery, Group
from placement.model.trees import NO_TREE, Node, Slot, Surroundings, Tree, no_pools

Options = list[list[Node]]  # for each slot
Admits = Callable[[Node, Node], bool]  # given a provider and the root whose aggregates it inherits


def slots_of(query: CandidateQuery) -> tuple[Slot, ...]:
    """In the order of the search: what constrains most comes first, so dead ends show early."""
    plain = query.groups.get(PLAIN, Group()).resources
    suffixed = [Slot(suffix, g.resources) for suffix, g in query.groups.items() if suffix != PLAIN]
    suffixed.sort(key=lambda slot: (bool(slot.resources), -sum(n for _, n in slot.resources)))
    return (*(Slot(PLAIN, (resource,)) for resource in plain), *suffixed)


class Eligibility:
    def __init__(self, query: CandidateQuery, slots: Sequence[Slot], fleet: Surroundings) -> None:
        roots = fleet.roots
        groups = {
            suffix: _admission(group, roots, plain=suffix == PLAIN)
            for suffix, group in query.groups.items()
        }
        kinds = [
            (slot.suffix == PLAIN, slot.resources, query.groups[slot.suffix]) for slot in slots
        ]
        self._needs = [
            _Need(slot, groups[slot.suffix], alike if (alike := kinds.index(kind)) < at else None)
            for at, (slot, kind) in enumerate(zip(slots, kinds, strict=True))
        ]
        plain = query.groups.get(PLAIN, Group())
        self._plain_tree = roots.get(plain.in_tree, NO_TREE) if plain.in_tree else None
        self._banned_from_root = plain.aggregates.banned
        self._root_passes = functools.cache(query.root_traits.passes)
        self._pools, self._withheld = fleet.pools, fleet.withheld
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
        from_pools = self._from_pools(tree) if self._pools is not no_pools else None
        options: Options = []
        for need in self._needs:
            if need.alike is not None:
                options.append(options[need.alike])
                continue
            nodes = need.able(tree.holders.get(need.first, ()) if need.first else tree.nodes, root)
            if from_pools:
                nodes += from_pools[len(options)]
            if self._withheld:
                nodes = [node for node in nodes if node.id not in self._withheld]
            if not nodes:
                return None
            options.append(nodes)
        return options

    def _from_pools(self, tree: Tree) -> Options:
        known = self._pool_options.get(tree.aggregates)
        if known is None:
            pools = self._pools(tree.aggregates)
            options = [need.able(pools, None) for need in self._needs]
            known = options if any(options) else [], {pool.root_id for pool in pools}
            self._pool_options[tree.aggregates] = known
        options, pool_roots = known
        if tree.root.id in pool_roots:
            return [[node for node in nodes if node.root_id != tree.root.id] for nodes in options]
        return options


class _Need:
    __slots__ = ("_admits", "_resources", "alike", "first")

    def __init__(self, slot: Slot, admits: Admits | None, alike: int | None) -> None:
        self._resources, self._admits = slot.resources, admits
        self.first = slot.resources[0][0] if slot.resources else ""  # a class that it must have
        self.alike = alike  # an earlier slot that asks the same

    def able(self, nodes: Iterable[Node], root: Node | None) -> list[Node]:
        found = []
        for node in nodes:
            for resource_class, amount in self._resources:
                stock = node.stock.get(resource_class)
                if stock is None or amount not in stock.sizes:
                    break
            else:
                if self._admits is None or self._admits(node, root or node):
                    found.append(node)
        return found


def _admission(group: Group, roots: Mapping[str, int], *, plain: bool) -> Admits | None:
    """What a group asks of a provider besides room. None if it asks nothing."""
    # The plain group's wanted traits may be spread over its providers; a rule checks them.
    asks_traits = group.traits.banned if plain else group.traits
    if not (asks_traits or group.aggregates or group.in_tree):
        return None
    traits_pass = functools.cache(group.traits.banned.isdisjoint if plain else group.traits.passes)
    is_member = functools.cache(group.aggregates.is_met_by)
    banned = group.aggregates.banned
    tree_id = roots.get(group.in_tree, NO_TREE) if group.in_tree else None

    def admits(node: Node, root: Node) -> bool:
        return (
            traits_pass(node.traits)
            and (is_member(node.aggregates) or (plain and is_member(root.aggregates)))
            and banned.isdisjoint(node.aggregates)
            and (tree_id is None or node.root_id == tree_id)
        )

    return admits
