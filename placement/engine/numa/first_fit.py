"""Placing clusters one after another, never going back. It is quick, and may miss a layout."""

from collections.abc import Sequence

from placement.engine.budget import Budget
from placement.engine.numa.fitting import fit
from placement.engine.numa.hosts import Host
from placement.engine.numa.leftovers import Leftover
from placement.engine.numa.narrowing import narrowest
from placement.engine.numa.parts import Layout, cells_of
from placement.engine.numa.policies import Cluster


def first_fit(
    host: Host, clusters: Sequence[Cluster], budget: Budget, *, fullest_first: bool
) -> Layout | None:
    left = Leftover(host)
    left.host.fullest_first = fullest_first
    may_repeat = fullest_first or len(clusters) > 2 * len(host.cells)
    last: dict[object, Layout] = {}
    for cluster in clusters:
        left.turn_to(cluster.parts[0].owner)
        found = None
        if may_repeat and len(cells := cells_of(last.get(cluster.kind, {}).values())) == 1:
            found = fit(left.host, [(part, cells) for part in cluster.parts], budget)
        if not found:
            left.host.sort_cells()
            found = narrowest(left.host, cluster, budget, thorough=False)
        if not found:
            return None
        last[cluster.kind] = found
        left.take(found)
    return left.layout
