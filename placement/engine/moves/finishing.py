"""What both goals do last: looking for a shorter plan, and dropping the moves that are needless."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from placement.engine.moves.sites import Site
from placement.engine.moves.world import Move, Tenant, World
from placement.model.search.host_table import Mask

_MOST_HOSTS, _MOST_PAIRS = 64, 2000  # of a tenant and a host, up to which every plan is tried
_SEARCHES = 64  # for the spots of one tenant on one site

Measure = Callable[[Mapping[int, Site]], int]  # how near the goal is, with some sites in place


def shortest(
    world: World, closed: Mask, measure: Measure, wanted: int, members: Set[str] = frozenset()
) -> None:
    """Make the plan one of two moves or fewer that reaches `wanted`, if a small fleet has one.

    It tries them all. The greedy search can miss one in which a move only
    helps through a gang's rules, or by going to the very host that is to be cleared. The
    `members` are the uuids of those whose hosts the `measure` depends on.
    """
    is_reached = measure({}) >= wanted
    longest = min(2, world.max_moves, len(world.moves) - 1 if is_reached else 2)
    if world.size > _MOST_HOSTS or longest < 1:
        return
    world.load_tenants(range(world.size))
    plan = world.undo()
    try:
        if len(_distinct(world)) * world.size <= _MOST_PAIRS:
            search = _Exhaustive(world, closed, measure, wanted, members)
            if search.in_one(search.enough({})) or (longest > 1 and search.in_two()):
                plan = world.moves[:]
    finally:
        world.undo()
        world.redo(plan)


class _Exhaustive(NamedTuple):
    world: World
    closed: Mask
    measure: Measure
    wanted: int
    members: Set[str]

    def enough(self, sites: Mapping[int, Site], gone: Tenant | None = None) -> list[Tenant]:
        """Return the tenants whose release would reach the goal, beside one that is `gone`.

        It says nothing of a member's move, so with one of those any tenant may do.
        """
        found, is_member = [], bool(gone and gone.mover.uuid in self.members)
        for each in _distinct(self.world, gone):
            self.world.budget.spend(40)
            left = (sites.get(each.row) or self.world.site(each.row)).minus(
                each.mover.id, each.spot
            )
            may_do = is_member or each.mover.uuid in self.members
            if may_do or self.measure({**sites, each.row: left}) >= self.wanted:
                found.append(each)
        return found

    def in_one(self, tenants: Sequence[Tenant]) -> bool:
        """Make a move of one of them that reaches the goal, and return whether there is one."""
        moves = (move for each in tenants for move in _every_move(self.world, each, self.closed))
        return self._any(moves, lambda: self.measure({}) >= self.wanted)

    def in_two(self) -> bool:
        for first in _distinct(self.world):
            left = self.world.site(first.row).minus(first.mover.id, first.spot)
            if seconds := self.enough({first.row: left}, first):
                moves = _every_move(self.world, first, self.closed)
                if self._any(moves, functools.partial(self.in_one, seconds)):
                    return True
        return False

    def _any(self, moves: Iterable[Move], is_good: Callable[[], bool]) -> bool:
        start = len(self.world.moves)
        for move in moves:
            self.world.make(move)
            if is_good():
                return True
            self.world.undo(start)
        return False


def _distinct(world: World, gone: Tenant | None = None) -> list[Tenant]:
    """Return one of each set of tenants that no plan can tell apart."""
    every = (each for row in range(world.size) for each in world.tenants(row) if each is not gone)
    return [*{(e.row, e.kind, e.spot, world.site(e.row).threads and e): e for e in every}.values()]


def _every_move(world: World, tenant: Tenant, closed: Mask) -> Iterator[Move]:
    want = world.want(tenant)
    for row in (world.open_to(tenant) & world.roomy(want) & ~closed).nonzero()[0].tolist():
        yield from (
            Move(tenant, row, each.spot) for each in want.offers(world.site(row), _SEARCHES)
        )


def prune(world: World, measure: Measure) -> None:
    """Drop moves, the last first, for as long as the plan stays valid and as good without one."""
    value, sites, by_row = measure({}), dict[int, Site](), defaultdict(list)
    plan = dict.fromkeys(world.moves)
    for move in plan:
        by_row[move.row].append(move)
        by_row[move.tenant.row].append(move)
    size = len(plan) + 1
    while len(plan) < size:
        size = len(plan)
        for move in reversed([*plan]):
            rest = {
                row: [e for e in by_row[row] if e is not move]
                for row in (move.row, move.tenant.row)
            }
            other = {row: site for row, own in rest.items() if (site := _replayed(world, row, own))}
            uuid = move.tenant.mover.uuid
            root_id = world.moved.pop(uuid)
            is_as_good = len(other) == 2 and measure(sites | other) >= value
            if is_as_good and _suits_gang(world, plan, move):
                sites |= other
                by_row |= rest
                del plan[move]
            else:
                world.moved[uuid] = root_id
    if sites:
        world.undo()
        world.redo(plan)


def _replayed(world: World, row: int, moves: Sequence[Move]) -> Site | None:
    """Return a host after its own moves, or None if one of them finds no room in its turn."""
    site = world.stored[row]
    for tenant, target, spot in moves:
        if target != row:
            site = site.minus(tenant.mover.id, tenant.spot)
        elif site.has_room_for(spot):
            site = site.plus(tenant.mover.id, spot)
        else:
            return None
    return site


def _suits_gang(world: World, plan: Iterable[Move], dropped: Move) -> bool:
    """Return whether the other moves in its gang obey the gang's rules without one."""
    gang, moved = dropped.tenant.mover.gang, dict[str, int]()
    for move in (e for e in plan if gang and e.tenant.mover.gang == gang and e is not dropped):
        allowed = world.fleet.allowed(move.tenant.mover, moved)
        if allowed is not None and not allowed[move.row]:
            return False
        moved[move.tenant.mover.uuid] = int(world.fleet.root_ids[move.row])
    return True
