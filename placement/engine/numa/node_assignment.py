"""Choosing NUMA nodes for several alignment units that compete for them: a bin packing problem.

A quick heuristic, `first_fit`, settles most requests. An exhaustive search, `NodeAssignmentSearch`,
runs only if that finds no layout, or one that may be wider than necessary.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.bounds import most_copies
from placement.engine.numa.fit import fit
from placement.engine.numa.host import Host, HostInventory, room_by_numa_node
from placement.engine.numa.layout import Layout, Part, ResidualHost, numa_nodes_of, total_amounts
from placement.engine.numa.node_sets import NodeSetSearch, narrowest_layout
from placement.engine.numa.parents import parent_of
from placement.engine.numa.policies import AlignmentUnit
from placement.model.search.trees import ProviderNode

_NumaNodes = frozenset[ProviderNode]
_Rooms = dict[str, dict[ProviderNode | None, int]]  # by class, then by NUMA node or None


def assign_nodes(
    host: Host, units: Sequence[AlignmentUnit], budget: Budget, *, narrow: bool
) -> Layout | None:
    """Return a layout of all the units, or None only if there is none.

    With `narrow`, the sum of their widths is the least that can be found within a soft budget.
    Without, any layout will do.
    """
    by_kind = {each.kind: each for each in units}
    node_sets = {kind: NodeSetSearch(host, unit.parts) for kind, unit in by_kind.items()}
    budget.spend(2 * len(node_sets) * sum(map(len, host.inventories.values())))
    least = {kind: search.min_width() for kind, search in node_sets.items()}
    if any(least[each.kind] > each.max_width for each in units):
        return None
    units = _hardest_first(host, units, node_sets)
    lower_bound = sum(least[each.kind] for each in units)

    def width(layout: Layout) -> int:
        return sum(each.width_in(layout) for each in units)

    def greedy(fullest_first: bool) -> Layout | None:
        return first_fit(host, units, budget, fullest_first=fullest_first)

    best = greedy(host.fullest_first)
    if best and (not narrow or width(best) == lower_bound):
        return best
    if not best and not most_copies(host, units):
        return None
    best = min(filter(None, [best, greedy(not host.fullest_first)]), key=width, default=None)
    search = NodeAssignmentSearch(host, units, node_sets)
    if not best:
        best = fit(host, [(part, None) for each in units for part in each.parts], budget)
        if best and any(each.width_in(best) > each.max_width for each in units):
            best = search.within(sum(each.max_width for each in units), budget)
    if best and narrow:
        with SoftBudget(budget) as steps:
            while width(best) > lower_bound and (better := search.within(width(best) - 1, steps)):
                best = better
    return best


def _hardest_first(
    host: Host, units: Sequence[AlignmentUnit], node_sets: dict[object, NodeSetSearch]
) -> list[AlignmentUnit]:
    """Return the units sorted by how few single nodes could hold them, and then the largest first.

    Equal units end up side by side.
    """
    free = {name: sum(each.free for each in own) or 1 for name, own in host.inventories.items()}
    hardness = {}
    for number, (kind, unit) in enumerate({each.kind: each for each in units}.items()):
        node_count = sum(1 for _ in node_sets[kind].of_width(1, Budget(0)))
        fraction = sum(amount / free[name] for name, amount in total_amounts(unit.parts).items())
        hardness[kind] = node_count, -fraction, number
    return sorted(units, key=lambda each: hardness[each.kind])


def first_fit(
    host: Host, units: Sequence[AlignmentUnit], budget: Budget, *, fullest_first: bool
) -> Layout | None:
    """Return a layout found by placing the units in order and never going back, or None.

    With the units sorted hardest first, this is a form of first-fit decreasing, in which the nodes
    are sorted anew for each unit. It is quick, and may miss a layout that exists.
    """
    residual = ResidualHost(host)
    residual.host.fullest_first = fullest_first
    # Trying the node of the last equal unit first spares a search.
    may_repeat = fullest_first or len(units) > 2 * len(host.numa_nodes)
    last: dict[object, Layout] = {}
    for unit in units:
        residual.switch_to(unit.parts[0].consumer)
        found = None
        if may_repeat and len(numa_nodes := numa_nodes_of(last.get(unit.kind, {}).values())) == 1:
            found = fit(residual.host, [(part, numa_nodes) for part in unit.parts], budget)
        if not found:
            residual.host.sort_numa_nodes()
            found = narrowest_layout(residual.host, unit, budget, thorough=False)
        if not found:
            return None
        last[unit.kind] = found
        residual.take(found)
    return residual.layout


class NodeAssignmentSearch:
    """Backtracking over a set of NUMA nodes for each unit, with forward checking.

    Symmetry breaking skips the assignments that only swap equal units or equivalent nodes.
    """

    def __init__(
        self, host: Host, units: Sequence[AlignmentUnit], node_sets: Mapping[object, NodeSetSearch]
    ) -> None:
        """Equal units must be side by side, and `node_sets` is keyed by the units' kind."""
        self._host, self._units = host, units
        self._node_sets = [node_sets[each.kind] for each in units]
        least = {kind: search.min_width() for kind, search in node_sets.items()}
        self._min_widths = [least[each.kind] for each in units]
        self._needs = [total_amounts(each.parts) for each in units]
        self._rooms = {name: room_by_numa_node(own) for name, own in host.inventories.items()}
        self._position = {numa_node: at for at, numa_node in enumerate(host.numa_nodes)}
        self._node_labels = _label_nodes(host, units)
        self._unit_labels = _label_units(host, units)
        # Units on different nodes still compete for what lies on no node.
        self._has_off_node_room = any(None in own and len(own) > 1 for own in self._rooms.values())

    def within(self, width: int, budget: Budget) -> Layout | None:
        """Return a layout in which the units' widths sum to at most `width`, or None."""
        slack = width - sum(self._min_widths)
        every = assignments(len(self._units), lambda done: self._options(done, slack, budget))
        layouts = (fit(self._host, self._placed(chosen, None), budget) for chosen in every)
        return next(filter(None, layouts), None)

    def _options(self, done: list[_NumaNodes], slack: int, budget: Budget) -> Iterator[_NumaNodes]:
        """Yield the sets of nodes that the next unit can have, after those in `done`.

        `slack` is how many nodes all the units together may use beyond their minimum widths.
        """
        at = len(done)
        budget.spend(2 * len(self._units) + 3 * len(self._host.numa_nodes))
        slack -= sum(map(len, done)) - sum(self._min_widths[:at])
        follows_equal = at > 0 and self._unit_labels[at - 1] == self._unit_labels[at]
        first = self._order(done[-1]) if follows_equal else (0, [])
        left = self._rooms_left(done)
        if not self._could_finish(at, left):
            return
        previous = self._previous_equivalents(done)
        max_width = min(self._units[at].max_width, self._min_widths[at] + slack)
        for width in range(max(self._min_widths[at], first[0]), max_width + 1):
            for numa_nodes in self._node_sets[at].of_width(width, budget):
                budget.spend(6 * width)
                is_canonical = all(previous.get(each, each) in numa_nodes for each in numa_nodes)
                if (
                    is_canonical
                    and self._order(numa_nodes) >= first
                    and self._has_room(left, numa_nodes, at)
                ):
                    near = None if self._has_off_node_room else numa_nodes
                    if fit(self._host, self._placed([*done, numa_nodes], near), budget):
                        yield numa_nodes

    def _placed(
        self, chosen: list[_NumaNodes], near: _NumaNodes | None
    ) -> list[tuple[Part, _NumaNodes]]:
        """Return the parts with their chosen nodes, for the units that touch `near`, or for all."""
        return [
            (part, numa_nodes)
            for unit, numa_nodes in zip(self._units, chosen, strict=False)
            if near is None or not near.isdisjoint(numa_nodes)
            for part in unit.parts
        ]

    def _order(self, numa_nodes: _NumaNodes) -> tuple[int, list[int]]:
        """Return the key by which equal units must order their sets, for symmetry breaking."""
        return len(numa_nodes), sorted(map(self._position.__getitem__, numa_nodes))

    def _rooms_left(self, done: list[_NumaNodes]) -> _Rooms:
        """Return the room by class and node, less what single-node units are sure to take."""
        left = {name: dict(rooms) for name, rooms in self._rooms.items()}
        for need, (numa_node, *others) in zip(self._needs, done, strict=False):
            for name, amount in () if others else need.items():
                own = min(amount, left[name].get(numa_node, 0))
                left[name][numa_node] = left[name].get(numa_node, 0) - own
                left[name][None] = left[name].get(None, 0) - (amount - own)
        return left

    def _has_room(self, left: _Rooms, numa_nodes: _NumaNodes, at: int) -> bool:
        return all(
            sum(left[name].get(numa_node, 0) for numa_node in (None, *numa_nodes)) >= amount
            for name, amount in self._needs[at].items()
        )

    def _could_finish(self, at: int, left: _Rooms) -> bool:
        """Return False if the single-node units from `at` on cannot fit the room that is left.

        A node's room counts only towards the units that are small enough for it.
        """
        singles = [
            self._needs[n] for n in range(at, len(self._needs)) if self._units[n].max_width == 1
        ]
        for name, rooms in left.items():
            amounts = sorted((need[name] for need in singles if name in need), reverse=True)
            off_node = rooms.get(None, 0)
            own = sorted((room for numa_node, room in rooms.items() if numa_node), reverse=True)
            needed, room, reached = 0, off_node, 0
            for amount in amounts:
                while reached < len(own) and own[reached] + off_node >= amount:
                    room, reached = room + own[reached], reached + 1
                needed += amount
                if needed > room:
                    return False
        return True

    def _previous_equivalents(self, done: list[_NumaNodes]) -> dict[ProviderNode, ProviderNode]:
        """Return, for each node, the last equivalent one before it, or else the node itself.

        Nodes are equivalent if they have the same label and hold the same units. For symmetry
        breaking, a set may include a node only together with its previous equivalent.
        """
        units_on: dict[ProviderNode, list[object]] = {each: [] for each in self._host.numa_nodes}
        for label, numa_nodes in zip(self._unit_labels, done, strict=False):
            for numa_node in numa_nodes:
                units_on[numa_node].append(label if len(numa_nodes) == 1 else (label, numa_nodes))
        previous, last = {}, dict[object, ProviderNode]()
        for numa_node, own in units_on.items():
            key = self._node_labels[numa_node], *own
            previous[numa_node], last[key] = last.get(key, numa_node), numa_node
        return previous


def _label_nodes(host: Host, units: Sequence[AlignmentUnit]) -> dict[ProviderNode | None, int]:
    """Return a number for each node, equal for nodes that the request cannot tell apart."""
    traits = {name for each in units for part in each.parts for name in part.group.traits.names}
    contents: dict[ProviderNode | None, list[object]] = {
        each: [] for each in (None, *host.numa_nodes)
    }
    parents = _label_parents(host, units)
    for each in itertools.chain(*host.inventories.values()):
        relevant = each.provider.all_traits & traits, parents.get(each)
        contents[each.numa_node].append((each.resource_class, each.free, each.sizes, relevant))
    numbers: dict[object, int] = {}
    return {each: numbers.setdefault(tuple(own), len(numbers)) for each, own in contents.items()}


def _label_parents(host: Host, units: Sequence[AlignmentUnit]) -> dict[HostInventory, object]:
    """Return a label of the parent of each inventory whose class is in some `same_parent`.

    The parents within one node are numbered there, so that nodes of one build get equal labels. A
    parent whose children lie in several places keeps its identity.
    """
    tied = {name for each in units for part in each.parts for name in part.group.same_parent}
    children = defaultdict(list)
    for each in (each for name in sorted(tied) for each in host.inventories[name]):
        children[parent_of(each.provider)].append(each)
    labels, counts = dict[HostInventory, object](), Counter[ProviderNode | None]()
    for parent, own in children.items():
        numa_node, *others = {each.numa_node for each in own}
        counts[numa_node] += not others
        labels |= dict.fromkeys(own, (parent,) if others else counts[numa_node])
    return labels


def _label_units(host: Host, units: Sequence[AlignmentUnit]) -> list[int]:
    """Return a number for each unit, equal for units that can swap places.

    Equal units of different consumers cannot if max_unit, which is for each consumer, could bind.
    """
    own = [part for each in units for part in each.parts if part.consumer == 0]
    consumer_matters = max(Counter(each.parts[0].consumer for each in units).values()) > 1 and any(
        inventory.stored.max_unit < min(inventory.free, amount)
        for name, amount in total_amounts(own).items()
        for inventory in host.inventories[name]
    )
    numbers: dict[object, int] = {}
    keys = ((each.kind, each.parts[0].consumer if consumer_matters else 0) for each in units)
    return [numbers.setdefault(key, len(numbers)) for key in keys]
