"""Several clusters, which compete for the cells: as few cells in all as the host allows."""

from collections.abc import Sequence

from placement.engine.budget import Budget
from placement.engine.numa import counting, effort
from placement.engine.numa.cell_search import CellSearch
from placement.engine.numa.cell_sets import Supply
from placement.engine.numa.first_fit import first_fit
from placement.engine.numa.fitting import fit
from placement.engine.numa.hosts import Host
from placement.engine.numa.parts import Layout, needs
from placement.engine.numa.policies import Cluster


def pack(host: Host, clusters: Sequence[Cluster], budget: Budget, *, narrow: bool) -> Layout | None:
    """None only if there is no layout. Unless `narrow`, any will do."""
    supplies = {kind: Supply(host, c.parts) for kind, c in {c.kind: c for c in clusters}.items()}
    budget.spend(2 * len(supplies) * sum(map(len, host.sources.values())))
    least = {kind: supply.least_size() for kind, supply in supplies.items()}
    if any(least[each.kind] > each.widest for each in clusters):
        return None
    clusters = _hardest_first(host, clusters, supplies)
    narrowest = sum(least[each.kind] for each in clusters)

    def width(layout: Layout) -> int:
        return sum(each.width_in(layout) for each in clusters)

    def guess(fullest_first: bool) -> Layout | None:
        return first_fit(host, clusters, budget, fullest_first=fullest_first)

    best = guess(host.fullest_first)
    if best and (not narrow or width(best) == narrowest):
        return best
    if not best and not counting.most_copies(host, clusters):
        return None
    best = min(filter(None, [best, guess(not host.fullest_first)]), key=width, default=None)
    search = CellSearch(host, clusters, supplies)
    if not best:
        best = fit(host, [(part, None) for each in clusters for part in each.parts], budget)
        if best and any(each.width_in(best) > each.widest for each in clusters):
            best = search.within(sum(each.widest for each in clusters), budget)
    if best and narrow:
        with effort.Spare() as steps:
            while width(best) > narrowest and (better := search.within(width(best) - 1, steps)):
                best = better
    return best


def _hardest_first(
    host: Host, clusters: Sequence[Cluster], supplies: dict[object, Supply]
) -> list[Cluster]:
    """Those with the fewest cells to choose from, then the largest; equal ones side by side."""
    free = {name: sum(s.free for s in sources) or 1 for name, sources in host.sources.items()}
    hardness = {}
    for number, (kind, cluster) in enumerate({each.kind: each for each in clusters}.items()):
        choices = sum(1 for _ in supplies[kind].sets(1, Budget(0)))
        share = sum(amount / free[name] for name, amount in needs(cluster.parts).items())
        hardness[kind] = choices, -share, number
    return sorted(clusters, key=lambda each: hardness[each.kind])
