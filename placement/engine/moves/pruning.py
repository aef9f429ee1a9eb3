"""Dropping the moves that a plan does not need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from placement.engine.moves.sites import Site
from placement.engine.moves.world import Move, World

# Gives how near a goal is after the world's moves, but with some other sites by row. It is also
# given the root ids to which residents have then moved, by uuid.
Measure = Callable[[Mapping[int, Site], Mapping[str, int]], int]


def prune(world: World, measure: Measure) -> None:
    """Drop moves, the last first, for as long as the plan stays valid and as good without one."""
    plan, moved, sites = dict.fromkeys(world.moves), dict(world.moved), dict[int, Site]()
    value, size, by_row = measure({}, moved), len(plan) + 1, defaultdict(list)
    for move in plan:
        by_row[move.row].append(move)
        by_row[move.resident.row].append(move)
    while len(plan) < size:
        size = len(plan)
        for move in reversed([*plan]):
            rows, uuid = (move.row, move.resident.row), move.resident.mover.uuid
            rest = {row: [each for each in by_row[row] if each is not move] for row in rows}
            other = {row: site for row in rows if (site := _replayed(world, row, rest[row]))}
            root_id = moved.pop(uuid)
            is_as_good = len(other) == 2 and measure(sites | other, moved) >= value
            if is_as_good and _suits_gang(world, plan, move):
                sites |= other
                by_row |= rest
                del plan[move]
            else:
                moved[uuid] = root_id
    if sites:
        world.undo()
        world.redo(plan)


def _replayed(world: World, row: int, moves: Sequence[Move]) -> Site | None:
    """Return a host after its own moves, or None if one of them finds no room in its turn."""
    site = world.stored[row]
    for resident, target, spot in moves:
        if target != row:
            site = site.minus(resident.mover.id, resident.spot)
        elif site.has_room_for(spot):
            site = site.plus(resident.mover.id, spot)
        else:
            return None
    return site


def _suits_gang(world: World, plan: Iterable[Move], dropped: Move) -> bool:
    """Return whether the other moves in its gang obey the gang's rules without one."""
    gang, moved = dropped.resident.mover.gang, dict[str, int]()
    for move in (e for e in plan if gang and e.resident.mover.gang == gang and e is not dropped):
        allowed = world.fleet.allowed(move.resident.mover, moved)
        if allowed is not None and not allowed[move.row]:
            return False
        moved[move.resident.mover.uuid] = int(world.fleet.root_ids[move.row])
    return True
