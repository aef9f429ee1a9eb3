"""Making room for copies of a request: in each arena that its rules leave, keeping the best."""

from collections.abc import Mapping

import numpy as np

from placement.engine.moves.copies import Copies
from placement.engine.moves.exhaustive import Exhaustive
from placement.engine.moves.opener import Opener
from placement.engine.moves.openings import nearest_first
from placement.engine.moves.pruning import prune
from placement.engine.moves.sites import Site
from placement.engine.moves.world import Move
from placement.model.search.host_table import Ints, Mask

_ARENAS_COMPARED, _MOST_ARENAS = 32, 512  # once the goal is reached in one, and until then
_SLICES_COMPARED = 6


class MakingRoom:
    def __init__(self, copies: Copies, wanted: int) -> None:
        self.copies, self.wanted, self._world = copies, wanted, copies.world
        self._best: tuple[int, list[Move]] = 0, []

    def search(self) -> None:
        """Leave the world with the best plan, also if the budget ends the search."""
        world = self._world
        self.copies.count_stored()
        self._best, limit = (self.measure({}, {}), []), world.max_moves
        try:
            self._in_each_arena(limit)
        finally:
            world.max_moves = limit
            self._keep_if_better()
            world.undo()
            world.redo(self._best[1])
        most = min(self.wanted, self.copies.most_on(np.arange(world.size)))
        Exhaustive(world, self._mask([]), self.measure, self.copies.goal.members).improve(most)

    def measure(self, sites: Mapping[int, Site], moved: Mapping[str, int]) -> int:
        """Return how many of the wanted copies fit."""
        return min(self.wanted, self.copies.total(sites, moved))

    def _in_each_arena(self, max_moves: int) -> None:
        world = self._world
        for tried, rows in enumerate(self._arenas()):
            count, best = self._best
            is_reached = count == self.wanted
            if is_reached and (len(best) <= 1 or tried >= _ARENAS_COMPARED):
                break
            if tried >= _MOST_ARENAS:
                world.has_passed_over = True
                break
            if (most := min(self.wanted, self.copies.most_on(rows))) > count or most == self.wanted:
                world.undo()
                world.max_moves = len(best) - 1 if is_reached else max_moves
                self._fill(self._mask(rows), most)
                self._keep_if_better()

    def _arenas(self) -> list[Ints]:
        """Return them, first those that hold most, and then by the host that lacks least."""
        copies, stored = self.copies, self.copies.stored
        rows = nearest_first(self._world, copies.want, copies.want.hosts.able, stored + 1)
        ranks = np.zeros(self._world.size)
        ranks[rows] = np.arange(len(rows))
        arenas = (each for each in copies.tally.arenas() if len(each))
        return sorted(arenas, key=lambda each: (-stored[each].sum(), ranks[each].min()))

    def _fill(self, arena: Mask, wanted: int) -> None:
        """Open places in one arena. In slices, it completes the cheapest slice, again and again."""
        world, copies, tally = self._world, self.copies, self.copies.tally
        if (domains := tally.slices(arena)) is None:
            Opener(copies, arena, arena).open(wanted)
            return
        while domains and (before := copies.tally.total(places := copies.places(arena))) < wanted:
            start, ways = len(world.moves), list[list[Move]]()
            lacking = [(-places[each].sum() % tally.step or tally.step, each) for each in domains]
            lacking.sort(key=lambda pair: pair[0])
            domains = [rows for _, rows in lacking]
            for more, rows in lacking:
                Opener(copies, self._mask(rows), arena).open(places[rows].sum() + more)
                has_gained = copies.tally.total(copies.places(arena)) > before
                moves = world.undo(start)
                if not has_gained:
                    del domains[len(ways)]
                    continue
                ways.append(moves)
                if len(ways) == _SLICES_COMPARED or len(moves) == 1:
                    break
            for moves in sorted(ways, key=len)[:1]:
                world.redo(moves)

    def _keep_if_better(self) -> None:
        with self._world.budget.lifted():
            prune(self._world, self.measure)
            own = self.measure({}, self._world.moved), self._world.moves[:]
        self._best = max(self._best, own, key=lambda each: (each[0], -len(each[1])))

    def _mask(self, rows: Ints | list[int]) -> Mask:
        hosts = np.zeros(self._world.size, np.bool_)
        hosts[rows] = True
        return hosts
