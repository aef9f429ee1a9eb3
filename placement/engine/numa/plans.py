"""The best way to put one or more consumers on one host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placement.engine.budget import Budget
from placement.engine.numa import preferences
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.hosts import Host
from placement.engine.numa.parts import Layout, Part, cells_of
from placement.engine.numa.splits import Split
from placement.model.queries import Group
from placement.model.scheduling import TopologyPolicy
from placement.model.trees import Node


@dataclass(frozen=True, slots=True)
class Plan:
    """What one consumer takes."""

    root: Node
    splits: dict[str, Split]  # by group
    preferred_met: list[str]  # once for each group that has it
    cells: dict[str, list[Node]]  # by group

    @property
    def width(self) -> int:
        return sum(max(1, len(cells)) for cells in self.cells.values())


def plan(
    host: Host, groups: Mapping[str, Group], policy: TopologyPolicy, budget: Budget, count: int = 1
) -> list[Plan] | None:
    """A plan for each of `count` consumers: the most preferred traits, then the fewest cells."""
    aligner = Aligner(host, groups, policy, budget)
    parts = aligner.parts(count)
    layout = aligner.align(parts, budget)
    if not layout:
        return None
    if any(group.preferred for group in groups.values()):
        layout = preferences.improve(host, aligner, {part: layout[part] for part in parts})
    starts = range(0, len(parts), len(groups))
    return [_plan(host, parts[start : start + len(groups)], layout) for start in starts]


def _plan(host: Host, parts: Sequence[Part], layout: Layout) -> Plan:
    splits = {part.name: layout[part] for part in parts}
    met = [trait for part in parts for trait in preferences.met_by(part, layout[part])]
    cells = {
        name: sorted(cells_of([split]), key=lambda cell: cell.id) if host.has_numa else [host.root]
        for name, split in splits.items()
    }
    return Plan(host.root, splits, met, cells)
