"""The ranking strategies, which order hosts that meet as many preferences at the same width.

To add one, give it a name in `model.scheduling.Strategy` and a row in `STRATEGIES`. The request
schema, the command line and the API reference take their choices from that enum.
"""

from collections.abc import Callable
from dataclasses import dataclass

from placement.model.scheduling import Strategy


@dataclass(frozen=True, slots=True)
class RankingStrategy:
    # From the share of a host that the request would leave free, its cost. Both run from 0 to 1,
    # and the host of the lowest cost wins.
    cost: Callable[[float], float]
    # Inside the host, whether the fullest NUMA nodes are tried first, or the emptiest.
    fullest_first: bool


STRATEGIES = {
    Strategy.SPREAD: RankingStrategy(cost=lambda share_free: 1 - share_free, fullest_first=False),
    Strategy.PACK: RankingStrategy(cost=lambda share_free: share_free, fullest_first=True),
}
