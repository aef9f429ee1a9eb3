"""Laying out the parts of a request on one host, under a policy."""

import copy
from collections.abc import Mapping, Sequence

from placement.engine.budget import Budget
from placement.engine.numa.bounds import most_copies
from placement.engine.numa.fit import fit
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.node_sets import narrowest
from placement.engine.numa.packing import pack
from placement.engine.numa.policies import POLICIES, AlignmentUnit
from placement.model.queries import Group
from placement.model.scheduling import TopologyPolicy


class Aligner:
    def __init__(
        self, host: Host, groups: Mapping[str, Group], policy: TopologyPolicy, budget: Budget
    ) -> None:
        self._host, self._groups, self._budget = host, groups, budget
        self._policy = POLICIES[policy if len(host.numa_nodes) > 1 else TopologyPolicy.NONE]
        self._empty: Host | None = None
        self._widths_when_empty: dict[Group, int] = {}

    def on(self, leftover: Host) -> "Aligner":
        """For the same host, with less free."""
        other = copy.copy(self)
        other._host = leftover
        return other

    def parts(self, consumers: int) -> list[Part]:
        return [Part(owner, *each) for owner in range(consumers) for each in self._groups.items()]

    def align(self, parts: Sequence[Part], budget: Budget, *, narrow: bool = True) -> Layout | None:
        """None only if the parts cannot lie here. Unless `narrow`, any lawful layout will do."""
        units = self._units(parts)
        if not units or not (narrow or any(self._is_confined(each) for each in units)):
            return fit(self._host, [(part, None) for part in parts], budget)
        if len(units) == 1:
            return narrowest(self._host, units[0], budget)
        return pack(self._host, units, budget, narrow=narrow)

    def most_consumers(self) -> int:
        """No more can fit, but perhaps fewer."""
        parts = self.parts(1)
        units = self._units(parts) or [
            AlignmentUnit((p,), len(self._host.numa_nodes)) for p in parts
        ]
        return most_copies(self._host, units)

    def _units(self, parts: Sequence[Part]) -> list[AlignmentUnit] | None:
        return self._policy(parts, len(self._host.numa_nodes), self._width_when_empty)

    def _is_confined(self, unit: AlignmentUnit) -> bool:
        return unit.widest < len(self._host.numa_nodes)

    def _width_when_empty(self, part: Part) -> int:
        # The group as it was asked for: a preference earns it no further cell.
        group = self._groups[part.name]
        if group not in self._widths_when_empty:
            alone = AlignmentUnit((Part(0, part.name, group),), len(self._host.numa_nodes))
            self._empty = self._empty or self._host.when_empty()
            layout = narrowest(self._empty, alone, self._budget)
            self._widths_when_empty[group] = alone.width_in(layout) if layout else 0
        return self._widths_when_empty[group]
