"""The ranking strategies, which order hosts that meet as many preferences at the same width.

To add one, give it a name in `model.scheduling.Strategy` and a row in `STRATEGIES`. The request
schema, the command line and the API reference take their choices from that enum. Its words for
users are in `api.reference.areas.scheduling` and docs/scheduling.md.

A cost sees one number, `RankBound.fraction_free`, which `bounds` works out from each host's totals,
or an array of them. A strategy that needs to know more of a host adds a field there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from placement.model.scheduling import Strategy


@dataclass(frozen=True, slots=True)
class RankingStrategy:
    """How a strategy orders the hosts, and the NUMA nodes within a host."""

    # Maps the fraction of a host that the request would leave free to the host's cost. Both run
    # from 0 to 1, and the lowest cost wins.
    cost: Callable[[Any], Any]
    # Inside the host, whether the fullest NUMA nodes are tried first, or the emptiest.
    fullest_first: bool


STRATEGIES = {
    Strategy.SPREAD: RankingStrategy(cost=lambda fraction: 1 - fraction, fullest_first=False),
    Strategy.PACK: RankingStrategy(cost=lambda fraction: fraction, fullest_first=True),
}
