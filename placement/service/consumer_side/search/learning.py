"""What a worker has learnt of the workload, for the strategy `tight`.

It comes from the consumers in the database. So all workers learn the same, whichever of them took a
claim, and a new one knows it at once.
"""

import time
from typing import NamedTuple

from placement.db.search import workload
from placement.db.search.view import FleetView
from placement.engine.schedule.tight.rooms import Profiles
from placement.engine.schedule.tight.value import Valuation
from placement.model.search.workload import Workload

# It learns again after this many new consumers, or half as many as it knows if that is fewer.
_MOST_UNSEEN = 512
_SECONDS_KEPT = 60
_MOST_PROFILES = 20_000
_MOST_CLASSES = 16  # of the commonest shapes. A shape with any other is not valued.


class _Learnt(NamedTuple):
    valuation: Valuation
    newest_ids: range  # of consumers. While the newest is one of these, the valuation holds.
    until: float


class Learner:
    """Keeps one worker's valuation of hosts current. All its threads share it."""

    def __init__(self) -> None:
        self._learnt: _Learnt | None = None

    def valuation(self, view: FleetView) -> Valuation:
        """Return the valuation for the workload, which it reads again after new consumers."""
        learnt, newest = self._learnt, view.stats.newest_consumer_id
        if learnt and len(learnt.valuation.profiles.by_fingerprint) > _MOST_PROFILES:
            learnt = None
        if learnt and newest in learnt.newest_ids and time.monotonic() < learnt.until:
            return learnt.valuation
        shapes = workload.newest_shapes(view.connection)
        profiles = learnt.valuation.profiles if learnt else Profiles()
        classes = dict.fromkeys(name for each, _ in shapes.most_common() for name in each.totals)
        capacities = view.capacities(list(classes)[:_MOST_CLASSES])
        valuation = Valuation(Workload(shapes, capacities), profiles)
        unseen = min(shapes.total() // 2, _MOST_UNSEEN)
        newest_ids = range(newest - unseen, newest + unseen + 1)
        self._learnt = _Learnt(valuation, newest_ids, time.monotonic() + _SECONDS_KEPT)
        return valuation
