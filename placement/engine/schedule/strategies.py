"""The ranking strategies, which order hosts that meet as many preferences at the same width.

`spread` and `pack` are here, and `tight` is a package of its own. To add one, give it a name in
`model.requests.scheduling.Strategy`, derive a class from `RankingStrategy`, and have
`consumer_side.search.choosing` make it. The request schema, the command line and the API reference
take their choices from that enum. Its words for users are in `api.reference.areas.scheduling` and
docs/ranking.md.
"""

from placement.engine.numa.host import Losses, Taken
from placement.model.requests.scheduling import Strategy
from placement.model.search.host_table import Floats, Ints, Mask
from placement.model.search.trees import Tree


class RankingStrategy:
    """Orders the hosts, and the NUMA nodes within a host, by how full they are.

    A cost runs from 0 to 1, and the lowest wins. Equal hosts must have equal costs.
    """

    def __init__(self, *, fullest_first: bool) -> None:
        self.fullest_first = fullest_first
        self.tiers: Ints | None = None  # of the hosts, if it keeps away from the higher ones

    def costs(self, hosts: Mask, fractions_free: Floats) -> Floats:
        """Return the cost of each of the `hosts`, given what a consumer would leave free."""
        return fractions_free if self.fullest_first else 1 - fractions_free

    def cost_after(self, tree: Tree, taken: Taken, fraction_free: float) -> float:
        """Return the cost of one more consumer, on a host of which the request has taken some."""
        return fraction_free if self.fullest_first else 1 - fraction_free

    def losses(self, tree: Tree, taken: Taken) -> Losses:
        """Return what is lost by using each of a host's providers, if fullness does not decide."""
        return {}


def by_fullness(name: Strategy | None) -> RankingStrategy:
    """Return `spread` or `pack`. The latter stands in for `tight` where no choice is made."""
    return RankingStrategy(fullest_first=name in (Strategy.PACK, Strategy.TIGHT))
