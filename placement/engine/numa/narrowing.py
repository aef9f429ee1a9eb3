"""The fewest cells for one cluster."""

from placement.engine.budget import Budget
from placement.engine.numa import effort
from placement.engine.numa.cell_sets import Supply
from placement.engine.numa.fitting import Cells, fit
from placement.engine.numa.hosts import Host
from placement.engine.numa.parts import Layout
from placement.engine.numa.policies import Cluster


def narrowest(
    host: Host, cluster: Cluster, budget: Budget, *, thorough: bool = True
) -> Layout | None:
    """None only if it cannot lie within its widest, unless the search is not to be `thorough`."""
    budget.spend(2 * len(cluster.parts) * sum(map(len, host.sources.values())))
    supply = Supply(host, cluster.parts)

    def on(cells: Cells, steps: Budget) -> Layout | None:
        return fit(host, [(part, cells) for part in cluster.parts], steps)

    def of_size(size: int, steps: Budget) -> Layout | None:
        return next(filter(None, (on(cells, steps) for cells in supply.sets(size, steps))), None)

    least = supply.least_size()
    while least <= cluster.widest and supply.is_quick_to_list(least):
        if layout := of_size(least, budget):
            return layout
        least += 1
    if least > cluster.widest:
        return None

    # The fewest is NP-hard to find, so start from a good guess and take off a cell at a time.
    best = on(supply.guess(), budget) or on(None, budget)
    if best and thorough:
        with effort.Spare() as steps:
            while cluster.width_in(best) > least:
                size = min(cluster.width_in(best) - 1, cluster.widest)
                if narrower := of_size(size, steps):
                    best = narrower
                else:
                    least = size + 1
                    if least > cluster.widest:
                        return None
        if cluster.width_in(best) > cluster.widest:
            return of_size(cluster.widest, budget)
    return best if best and cluster.width_in(best) <= cluster.widest else None
