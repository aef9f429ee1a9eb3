"""Emptying some hosts, by best-fit decreasing.

If some residents stay, it starts again, and others make way for those that have no place. If some
still stay, it starts again with those first ("squeaky wheel" optimization).
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from placement.engine.moves.exhaustive import Exhaustive
from placement.engine.moves.pruning import prune
from placement.engine.moves.rehousing import Rehousing
from placement.engine.moves.sites import Site
from placement.engine.moves.world import Move, Resident, World
from placement.model.search.host_table import Mask

_ROUNDS, _DEPTH = 3, 2


class Draining:
    def __init__(self, world: World, hosts: Mask) -> None:
        self._world, self.hosts, self.rows = world, hosts, hosts.nonzero()[0].tolist()
        world.load_residents(self.rows)
        self.residents = [each for row in self.rows for each in world.residents(row)]
        self.tried: set[Resident] = set()  # for which a place has been looked for
        self._rehousing = Rehousing(world, hosts)
        self._uuids = {each.mover.uuid for each in self.residents}
        self.short_classes = self._short_classes()
        self._best: list[Move] = []

    def search(self) -> None:
        """Leave the world with the best plan, also if the budget ends the search."""
        world = self._world
        order = sorted(self.residents, key=lambda each: -each.bulk)
        try:
            for depth in 0, *[_DEPTH] * _ROUNDS:
                world.undo()
                staying = self._in_turn(order, depth)
                self._keep_if_better()
                moved = [each for each in order if each not in staying]
                is_same = depth and [*staying, *moved] == order
                if is_same or not staying or len(moved) == world.max_moves:
                    break
                order = [*staying, *moved] if depth else order
        finally:
            self._keep_if_better()
            world.undo()
            world.redo(self._best)
        Exhaustive(world, self.hosts, self.measure).improve(len(self.residents))

    def measure(self, sites: Mapping[int, Site], moved: Mapping[str, int]) -> int:
        """Return how many residents have left the hosts."""
        return len(self._uuids.intersection(moved))

    def _short_classes(self) -> set[str]:
        """Return the classes of which more must leave than all other hosts in service have free."""
        leaving, fleet = Counter[str](), self._world.fleet
        for resident in self.residents:
            for each in resident.mover.allocation_rows:
                leaving[each.resource_class] += each.amount * (not each.is_shared)
        others = fleet.offered & ~self.hosts
        return {
            name for name, n in leaving.items() if n > fleet.totals(name).free.sum(where=others)
        }

    def _in_turn(self, order: Sequence[Resident], depth: int) -> dict[Resident, None]:
        """Move each resident that can be moved, and return the others."""
        homeless, staying = set[Hashable](), dict[Resident, None]()
        for resident in order:
            has_turn = self._world.moves_left > 0
            # Making way only shifts what is free, of which there is too little of a short class.
            is_in_vain = (
                resident.kind in homeless or self.short_classes & resident.mover.totals.keys()
            )
            if not self._rehousing.rehouse(resident, 0 if is_in_vain else depth):
                homeless.add(resident.kind)
                staying[resident] = None
            self.tried.update([resident] if has_turn else ())
        return staying

    def _keep_if_better(self) -> None:
        def worth(moves: Sequence[Move]) -> tuple[int, int]:
            return sum(bool(self.hosts[each.resident.row]) for each in moves), -len(moves)

        with self._world.budget.lifted():
            prune(self._world, self.measure)
        self._best = max(self._best, self._world.moves[:], key=worth)
