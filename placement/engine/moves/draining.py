"""Emptying some hosts: first-fit decreasing by best fit, with others making way where need be.

If some tenants stay, it starts again with those first ("squeaky wheel" optimization).
"""

from collections.abc import Hashable, Mapping, Sequence

from placement.engine.moves import finishing
from placement.engine.moves.rehousing import Rehousing
from placement.engine.moves.sites import Site
from placement.engine.moves.world import Move, Tenant, World
from placement.model.search.host_table import Mask

_ROUNDS, _DEPTH = 3, 2


class Draining:
    def __init__(self, world: World, hosts: Mask) -> None:
        self._world, self.hosts, self.rows = world, hosts, hosts.nonzero()[0].tolist()
        world.load_tenants(self.rows)
        self.tenants = [each for row in self.rows for each in world.tenants(row)]
        self.tried: set[Tenant] = set()  # for which a place has been looked for
        self._rehousing = Rehousing(world, hosts)
        self._left = {
            row: sum(n for e in world.tenants(row) for _, n in e.spot) for row in self.rows
        }
        self._fixed = {row: sum(world.site(row).used) - self._left[row] for row in self.rows}
        self._outdated = world.watch()
        self._best: list[Move] = []

    def search(self) -> None:
        """Leave the world with the best plan, also if the budget ends the search."""
        world = self._world
        order = sorted(self.tenants, key=lambda each: -each.bulk)
        try:
            for _ in range(_ROUNDS):
                world.undo()
                staying = self._in_turn(order)
                self._keep_if_better()
                again = [*staying, *(each for each in order if each.mover.uuid in world.moved)]
                if again == order or len(order) - len(staying) == world.max_moves:
                    break
                order = again
        finally:
            self._keep_if_better()
            world.undo()
            world.redo(self._best)
        if len(self.tenants) <= 2:
            finishing.shortest(world, self.hosts, self.measure, 0)

    def measure(self, sites: Mapping[int, Site]) -> int:
        """Return a number that rises with each tenant that leaves, to 0."""
        now = {row: self._world.site(row) for row in self._outdated}
        self._outdated.clear()
        self._left |= self._left_on(now)
        return -sum((self._left | self._left_on(sites)).values())

    def _left_on(self, sites: Mapping[int, Site]) -> dict[int, int]:
        """Return the sum of what tenants still hold of each of the sites that is to be emptied."""
        return {row: sum(sites[row].used) - self._fixed[row] for row in sites if self.hosts[row]}

    def _in_turn(self, order: Sequence[Tenant]) -> list[Tenant]:
        """Move each tenant that can be moved, and return the others."""
        homeless, staying = set[Hashable](), []
        for tenant in order:
            has_turn = self._world.moves_left > 0
            if not self._rehousing.rehouse(tenant, 0 if tenant.kind in homeless else _DEPTH):
                homeless.add(tenant.kind)
                staying.append(tenant)
            self.tried.update([tenant] if has_turn else ())
        return staying

    def _keep_if_better(self) -> None:
        def worth(moves: Sequence[Move]) -> tuple[int, int]:
            return sum(bool(self.hosts[each.tenant.row]) for each in moves), -len(moves)

        with self._world.budget.lifted():
            finishing.prune(self._world, self.measure)
        self._best = max(self._best, self._world.moves[:], key=worth)
