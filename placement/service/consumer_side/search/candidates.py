"""GET /allocation_candidates: totals and SQL pick the trees, and the search combines providers."""

import functools
import random
from collections.abc import Callable, Iterator
from operator import itemgetter

from placement.db.search import scan
from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.candidates.eligibility import demands_of
from placement.engine.candidates.preferences import PreferenceSearch, preferences_of
from placement.engine.candidates.search import RoundRobin, Search
from placement.model.errors import LimitExceeded
from placement.model.requests.queries import CandidateQuery
from placement.model.search.host_table import Mask
from placement.model.search.trees import Candidates, Choice, Tree
from placement.model.settings import Settings
from placement.service.consumer_side.search.snapshot import Snapshot


def find(fleet: Snapshot, query: CandidateQuery) -> Candidates:
    """Return the query's candidates, with the trees that supply them.

    An answer without candidates is always true of one moment.
    """
    if len(preferences_of(query)) > (most := fleet.settings.limits.max_preferred):
        raise LimitExceeded("The query prefers too many traits", "max_preferred", most)
    view = fleet.view(query)
    found = _find(view, fleet.settings, query)
    if not found.choices:
        view.confirm_nothing_fits()
        fleet.lacked_room = True
    return found


def first_choice(view: FleetView, query: CandidateQuery, budget: Budget) -> Choice | None:
    taker = _Taker(view, 1)
    taker.take(view.with_room(), Search(query, budget, view.context).choices)
    return next(iter(taker.choices), None)


def _find(view: FleetView, settings: Settings, query: CandidateQuery) -> Candidates:
    most = settings.limits.max_candidates
    shuffled = settings.placement.randomize_allocation_candidates
    wanted = _count_wanted(query, settings)
    taker = _Taker(view, wanted, takes_all=wanted > most, shuffled=shuffled)
    hosts = view.with_room()
    if not hosts.any():
        return Candidates((), [], [])
    budget = Budget(settings.limits.search_budget)
    if preferences_of(query):
        search = PreferenceSearch(query, budget, view.context, shuffled=shuffled)
        _take_by_preference(taker, view, hosts, search, budget)
    else:
        taker.take(hosts, Search(query, budget, view.context, shuffled=shuffled).choices)
    if len(choices := taker.choices) > most:
        raise LimitExceeded("Too many candidates; ask with a smaller limit", "max_candidates", most)
    demands, trees = demands_of(query), taker.trees | view.loader.sharing_trees
    giving = [at for at, demand in enumerate(demands) if demand.resources]
    givers = {provider.root_id for at in giving for provider in set(map(itemgetter(at), choices))}
    return Candidates(demands, choices, [trees[root_id] for root_id in sorted(givers)])


class _Taker:
    """Gathers up to `wanted` choices, and the trees that it has searched."""

    def __init__(
        self, view: FleetView, wanted: int, *, takes_all: bool = False, shuffled: bool = False
    ) -> None:
        self._view, self._wanted = view, wanted
        self._takes_all, self._shuffled = takes_all, shuffled
        self.choices: list[Choice] = []
        self.trees: dict[int, Tree] = {}

    def take(
        self,
        hosts: Mask,
        search: Callable[[Tree], Iterator[Choice]],
        may_go_on: Callable[[], bool] = lambda: True,
    ) -> None:
        """Add choices from these hosts, round-robin, until there are enough or none is left."""
        round_robin = RoundRobin(self._wanted - len(self.choices))
        take = round_robin.drain if self._takes_all else round_robin.take_one_each

        def missing() -> int:
            return round_robin.missing if may_go_on() else 0

        for page in scan.pages(self._view, hosts, missing, shuffled=self._shuffled):
            self.trees |= page
            take(map(search, page.values()))
        found = round_robin.finish()
        if self._shuffled:
            random.shuffle(found)
        self.choices += found


def _take_by_preference(
    taker: _Taker, view: FleetView, hosts: Mask, search: PreferenceSearch, budget: Budget
) -> None:
    """Take the choices that meet the most preferences first, each from the hosts that could.

    Preferences only order the answer, so once the allowance is spent the rest come in any order.
    """
    most = view.most_preferred()
    for met in range(most[hosts].max(), 0, -1):
        choices = functools.partial(search.choices, met=met)
        taker.take(hosts & (most >= met), choices, lambda: budget.allowance.left > 0)
    taker.take(hosts, functools.partial(search.choices, met=0))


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
