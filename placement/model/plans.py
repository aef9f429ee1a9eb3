"""The request and the answer of POST /plans."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from placement.model.fleet.providers import Amounts
from placement.model.holdings.claims import UNKNOWN_TYPE
from placement.model.holdings.movers import Mover
from placement.model.requests.scheduling import Count
from placement.model.search.trees import ProviderNode

USUAL_MOVES, MOST_MOVES = 50, 1000


class Fixed(NamedTuple):
    """The consumers that a plan must leave where they are."""

    consumers: frozenset[str] = frozenset()
    projects: frozenset[str] = frozenset()
    consumer_types: frozenset[str] = frozenset()

    def has(self, mover: Mover) -> bool:
        return mover.uuid in self.consumers or self.has_all(mover.project_id, mover.consumer_type)

    def has_all(self, project_id: str, consumer_type: str | None) -> bool:
        """Return whether it has every consumer of a project that has this type."""
        return project_id in self.projects or (consumer_type or UNKNOWN_TYPE) in self.consumer_types


class StoppedBy(enum.StrEnum):
    MAX_MOVES = "max_moves"
    BUDGET = "budget"


def out_of_turn(stopped_by: StoppedBy | None) -> str:
    """Return why a consumer stays for which a plan has not looked for a place."""
    return f"The plan reached its {stopped_by} before this one's turn."


class PlannedMove(NamedTuple):
    mover: Mover
    source: ProviderNode  # a root, as is the next
    target: ProviderNode
    allocations: dict[str, Amounts]  # by provider uuid
    gain: int  # how much nearer it brings the goal


class Stuck(NamedTuple):
    mover: Mover
    host: ProviderNode
    reason: str
    is_certain: bool  # no longer search could empty the hosts


class MovePlan(NamedTuple):
    achieved: bool
    moves: Sequence[PlannedMove]
    stopped_by: StoppedBy | None
    counts: tuple[Count, Count] | None = None  # of the copies that fit before and afterwards
    stuck: Sequence[Stuck] = ()
