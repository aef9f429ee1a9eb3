"""GET /allocation_candidates: SQL picks the trees, and the search combines their providers."""

import functools
import random
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter, itemgetter

from placement.db.search import preferences
from placement.db.search.picking.paging import Page, Pager, first_range
from placement.db.search.picking.picker import Picker
from placement.engine.budget import Budget
from placement.engine.candidates.eligibility import demands_of
from placement.engine.candidates.lookalikes import search_for
from placement.engine.candidates.preferences import PreferenceSearch, preferences_of
from placement.engine.candidates.search import RoundRobin
from placement.model.errors import LimitExceeded
from placement.model.requests.queries import CandidateQuery
from placement.model.search.trees import Candidates, Choice, Tree
from placement.model.settings import Settings
from placement.service.consumer_side.search.snapshot import Snapshot

_NONE = Candidates((), [], [])
_ROOT_ID = attrgetter("root_id")


def find(fleet: Snapshot, query: CandidateQuery) -> Candidates:
    """Return the query's candidates, with the trees that supply them.

    An answer without candidates is always true of one moment.
    """
    settings, preferred = fleet.settings, len(preferences_of(query))
    if preferred > (most := settings.limits.max_preferred):
        raise LimitExceeded("The query prefers too many traits", "max_preferred", most)
    wanted = _count_wanted(query, settings)
    is_in_order = not (preferred or settings.placement.randomize_allocation_candidates)
    picker = fleet.pick_for(query, first_range(wanted) if is_in_order else None)
    found = _NONE if picker.has_ruled_out_all else _find(picker, settings, query, wanted)
    if not found.choices and picker.has_expired_leases:
        picker.require_snapshot()
        fleet.found_nothing, fleet.lacked_room = picker, True
    return found


def _find(picker: Picker, settings: Settings, query: CandidateQuery, wanted: int) -> Candidates:
    most = settings.limits.max_candidates
    shuffled = settings.placement.randomize_allocation_candidates
    taker = _Taker(picker, wanted, takes_all=wanted > most, shuffled=shuffled)
    budget = Budget(settings.limits.search_budget)
    if preferences_of(query):
        search = PreferenceSearch(query, budget, picker.context, shuffled=shuffled)
        _take_by_preference(taker, picker, search, budget)
    else:
        taker.take(search_for(query, budget, picker.context, wanted, shuffled=shuffled).choices)
    if len(choices := taker.choices) > most:
        raise LimitExceeded("Too many candidates; ask with a smaller limit", "max_candidates", most)
    demands, trees = demands_of(query), taker.trees | picker.sharing.trees
    giving = [at for at, demand in enumerate(demands) if demand.resources]
    givers = set().union(*(map(_ROOT_ID, map(itemgetter(at), choices)) for at in giving))
    return Candidates(demands, choices, [trees[root_id] for root_id in sorted(givers)])


class _Taker:
    """Gathers up to `wanted` choices, and the trees that it has searched."""

    def __init__(self, picker: Picker, wanted: int, *, takes_all: bool, shuffled: bool) -> None:
        self._picker, self._wanted = picker, wanted
        self._takes_all, self._shuffled = takes_all, shuffled
        self.choices: list[Choice] = []
        self.trees: dict[int, Tree] = {}

    def take(
        self,
        search: Callable[[Tree], Iterator[Choice]],
        root_ids: Collection[int] | None = None,
        may_go_on: Callable[[], bool] = lambda: True,
    ) -> None:
        """Add choices from these trees or all, round-robin, until it has enough or none is left."""
        round_robin = RoundRobin(self._wanted - len(self.choices))
        take = round_robin.drain if self._takes_all else round_robin.take_one_each

        def take_from(page: Page) -> None:
            self.trees |= page
            take(map(search, page.values()))

        pager = Pager(self._picker, take_from, lambda: round_robin.missing if may_go_on() else 0)
        if root_ids is None and not self._shuffled:
            pager.in_order()
        else:
            pager.among(root_ids, shuffled=self._shuffled)
        found = round_robin.finish()
        if self._shuffled:
            random.shuffle(found)
        self.choices += found


def _take_by_preference(
    taker: _Taker, picker: Picker, search: PreferenceSearch, budget: Budget
) -> None:
    """Take the choices that meet the most preferences first, each from the hosts that could.

    Preferences only order the answer, so once the allowance is spent the rest come in any order.
    """
    by_most, hosts = preferences.most_preferred(picker.connection, picker.shape), set[int]()
    for met in range(max(by_most, default=0), 0, -1):
        hosts.update(by_most.get(met, ()))
        choices = functools.partial(search.choices, met=met)
        taker.take(choices, hosts, lambda: budget.allowance.left > 0)
    taker.take(functools.partial(search.choices, met=0))


def _count_wanted(query: CandidateQuery, settings: Settings) -> int:
    """Return how many candidates to look for.

    At most it is one more than `max_candidates`, so that going past that is seen and not cut off.
    """
    bounds = (
        query.limit or 0,
        settings.placement.max_allocation_candidates,
        settings.limits.max_candidates + 1,
    )
    return min(bound for bound in bounds if bound > 0)
