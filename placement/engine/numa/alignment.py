"""Applying a topology policy on one host, and choosing the search that it calls for."""

import copy
from collections.abc import Mapping, Sequence

from placement.engine.budget import Budget
from placement.engine.numa.bounds import most_copies
from placement.engine.numa.fit import fit
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.node_assignment import assign_nodes
from placement.engine.numa.node_sets import narrowest_layout
from placement.engine.numa.policies import POLICIES, AlignmentUnit
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import TopologyPolicy


class Aligner:
    """Finds layouts for the groups of one request on one host, under one topology policy."""

    def __init__(
        self, host: Host, groups: Mapping[str, Group], policy: TopologyPolicy, budget: Budget
    ) -> None:
        self._host, self._groups, self._budget = host, groups, budget
        self._policy = POLICIES[policy if len(host.numa_nodes) > 1 else TopologyPolicy.NONE]
        self._empty: Host | None = None
        self._widths_when_empty: dict[Group, int] = {}
        self._unproven: list[Part] = []  # whose widths when empty may be less than was found

    def on(self, residual: Host) -> "Aligner":
        """Return an aligner for a copy of the same host that has less free."""
        other = copy.copy(self)
        other._host = residual
        return other

    def parts(self, consumers: int) -> list[Part]:
        """Return a part for each group of each of that many consumers."""
        return [
            Part(consumer, *each) for consumer in range(consumers) for each in self._groups.items()
        ]

    def align(self, parts: Sequence[Part], budget: Budget, *, narrow: bool = True) -> Layout | None:
        """Return a layout that the policy allows, or None only if there is none.

        With `narrow`, it uses as few NUMA nodes as the search can find. Without, any layout will
        do.
        """
        layout = self._search(parts, budget, narrow=narrow)
        if layout and self._prove_widths():
            return self._search(parts, budget, narrow=narrow)
        return layout

    def _search(self, parts: Sequence[Part], budget: Budget, *, narrow: bool) -> Layout | None:
        units = self.units(parts)
        if not units or not (narrow or any(self._is_confined(each) for each in units)):
            return fit(self._host, [(part, None) for part in parts], budget)
        if len(units) == 1:
            return narrowest_layout(self._host, units[0], budget)
        return assign_nodes(self._host, units, budget, narrow=narrow)

    def most_consumers(self) -> int:
        """Return an upper bound on how many consumers fit."""
        parts = self.parts(1)
        node_count = len(self._host.numa_nodes)
        units = self.units(parts) or [AlignmentUnit((part,), node_count) for part in parts]
        return most_copies(self._host, units)

    def units(self, parts: Sequence[Part]) -> list[AlignmentUnit] | None:
        """Return the parts' alignment units, or None if NUMA nodes do not matter."""
        return self._policy(parts, len(self._host.numa_nodes), self._width_when_empty)

    def _is_confined(self, unit: AlignmentUnit) -> bool:
        return unit.max_width < len(self._host.numa_nodes)

    def _width_when_empty(self, part: Part) -> int:
        """Return the fewest nodes found for the part on the empty host, or 0 if it never fits."""
        # The group as it was asked for, so that a preference earns it no further node.
        group = self._groups[part.name]
        if group not in self._widths_when_empty:
            alone = Part(0, part.name, group)
            self._widths_when_empty[group] = self._empty_width(alone, len(self._host.numa_nodes))
            self._unproven.append(alone)
        return self._widths_when_empty[group]

    def _prove_widths(self) -> bool:
        """Lower each width when empty to the true minimum, and return whether any has changed.

        The proof can be long. Only a layout needs it: what does not fit a width fits no smaller.
        """
        widths, has_changed = self._widths_when_empty, False
        while self._unproven:
            group = (part := self._unproven.pop()).group
            while widths[group] > 1 and (less := self._empty_width(part, widths[group] - 1)):
                widths[group], has_changed = less, True
        return has_changed

    def _empty_width(self, part: Part, max_width: int) -> int:
        """Return a width of up to `max_width` at which the part fits the empty host, or else 0."""
        self._empty = self._empty or self._host.when_empty()
        unit = AlignmentUnit((part,), max_width)
        layout = narrowest_layout(self._empty, unit, self._budget)
        return unit.width_in(layout) if layout else 0
