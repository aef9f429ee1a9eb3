"""Improving a plan on a small fleet, by trying every move and every pair of moves.

The greedy search can miss a move that helps only through a gang's rules, that breaks one place to
open two, or that goes to the very host which is to be cleared.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set

from placement.engine.moves.pruning import Measure, prune
from placement.engine.moves.sites import Site
from placement.engine.moves.world import Move, Resident, World
from placement.model.search.host_table import Mask
from placement.model.search.trees import NO_TREE

_MOST_HOSTS, _MOST_PAIRS = 64, 2000  # of a resident and a host
_SEARCHES = 64  # for the spots of one resident on one site
_STEPS_FOR_A_MEASURE = 40


class Exhaustive:
    def __init__(
        self, world: World, closed: Mask, measure: Measure, members: Set[str] = frozenset()
    ) -> None:
        """No resident goes to the `closed` hosts. The `measure` depends on where `members` are."""
        self._world, self._closed, self._measure, self._members = world, closed, measure, members

    def improve(self, most: int) -> None:
        """Bring the plan nearer to the measure `most`, and then shorten it, while two moves can."""
        world, measure = self._world, self._measure
        if world.size > _MOST_HOSTS:
            return
        world.load_residents(range(world.size))
        if len(self._distinct()) * world.size > _MOST_PAIRS:
            return
        while (value := measure({}, world.moved)) < most:
            if not (self._reach(value + 1, 0, 2) or self._reach(value + 1, len(world.moves), 2)):
                break
            with world.budget.lifted():
                prune(world, measure)
        self._reach(value, 0, min(2, len(world.moves) - 1))

    def _reach(self, wanted: int, kept: int, most: int) -> bool:
        """Replace all but the first `kept` moves by up to `most` that reach `wanted`, if any do."""
        world = self._world
        if not (most := min(most, world.max_moves - kept)) > 0:
            return False
        rest, is_reached = world.undo(kept), False
        try:
            is_reached = self._in_one(self._enough(wanted, None), wanted)
            is_reached = is_reached or (most > 1 and self._in_two(wanted))
        finally:
            if not is_reached:
                world.undo(kept)
                world.redo(rest)
        return is_reached

    def _in_one(self, residents: Sequence[Resident], wanted: int) -> bool:
        moves = (move for each in residents for move in self._every_move(each))
        return self._any(moves, lambda: self._measure({}, self._world.moved) >= wanted)

    def _in_two(self, wanted: int) -> bool:
        return any(
            self._any(self._every_move(first), functools.partial(self._in_one, seconds, wanted))
            for first in self._distinct()
            if (seconds := self._enough(wanted, first))
        )

    def _any(self, moves: Iterable[Move], is_good: Callable[[], bool]) -> bool:
        """Make the first of the moves after which all is good, and return whether there is one."""
        start = len(self._world.moves)
        for move in moves:
            self._world.make(move)
            if is_good():
                return True
            self._world.undo(start)
        return False

    def _enough(self, wanted: int, first: Resident | None) -> list[Resident]:
        """Return the residents whose release, after that of the `first`, would reach `wanted`.

        A release says nothing of a member's move, so with one of those any resident may do.
        """
        found = []
        for each in self._distinct(first):
            gone = [own for own in (first, each) if own]
            if any(e.mover.uuid in self._members for e in gone) or self._without(gone) >= wanted:
                found.append(each)
        return found

    def _without(self, residents: Sequence[Resident]) -> int:
        world, sites = self._world, dict[int, Site]()
        world.budget.spend(_STEPS_FOR_A_MEASURE)
        for each in residents:
            site = sites.get(each.row) or world.site(each.row)
            sites[each.row] = site.minus(each.mover.id, each.spot)
        return self._measure(sites, world.moved | {each.mover.uuid: NO_TREE for each in residents})

    def _distinct(self, but: Resident | None = None) -> list[Resident]:
        """Return one of each set of residents that no plan can tell apart."""
        world = self._world
        every = (e for row in range(world.size) for e in world.residents(row) if e is not but)
        keyed = {(e.row, e.kind, e.spot, world.site(e.row).threads and e): e for e in every}
        return [*keyed.values()]

    def _every_move(self, resident: Resident) -> Iterator[Move]:
        world, want = self._world, self._world.want(resident)
        for row in (
            (world.open_to(resident) & world.roomy(want) & ~self._closed).nonzero()[0].tolist()
        ):
            offers = want.offers(world.site(row), _SEARCHES)
            yield from (Move(resident, row, each.spot) for each in offers)
