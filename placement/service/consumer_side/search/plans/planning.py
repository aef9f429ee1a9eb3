"""Plans for the two goals: room for a request, and empty hosts. Nothing is locked or written."""

from collections.abc import Callable, Set

from placement.engine.budget import Allowance, PlanBudget
from placement.engine.moves.copies import Copies
from placement.engine.moves.draining import Draining
from placement.engine.moves.pruning import Measure
from placement.engine.moves.room import MakingRoom
from placement.engine.moves.world import World
from placement.model.errors import LimitExceeded, UnknownName
from placement.model.fleet.providers import Amounts
from placement.model.plans import Fixed, MovePlan, PlannedMove, StoppedBy
from placement.model.requests.scheduling import ScheduleRequest
from placement.service.consumer_side.search.plans.goals import RoomGoal
from placement.service.consumer_side.search.plans.records import Records
from placement.service.consumer_side.search.plans.stuck import stuck_on
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import topology

_SEARCHES = 5  # a plan has the budget of so many


def room_for(
    fleet: Snapshot, request: ScheduleRequest, copies: int, max_moves: int, fixed: Fixed
) -> MovePlan:
    """Return the fewest moves that it finds for so many copies to fit, or for as many as can."""
    fleet.pin()
    goal = RoomGoal(fleet, request, copies, budget := _budget(fleet))
    if (before := goal.count(fleet, {})).at_least >= copies:
        return MovePlan(True, [], None, (before, before))
    world = World(Records(fleet, fixed, budget, request), budget, max_moves)
    room = MakingRoom(Copies(world, goal), goal.wanted)
    is_spent = _runs_out(room.search)
    with budget.lifted():
        tallied = goal.tally({}).total(room.copies.stored), room.copies.total({}, world.moved)
        moves = _planned(world, room.copies.total)
    after = before = goal.raised(before, tallied[0], fleet, {})
    if moves:
        later = fleet.showing([each.tree for each in world.changed.values()])
        after = goal.raised(goal.count(later, world.moved), tallied[1], later, world.moved)
    if after.at_least <= before.at_least:
        moves, after = [], before
    fleet.lacked_room, is_achieved = True, after.at_least >= copies
    why = None if is_achieved else _stopped_by(world, is_spent)
    return MovePlan(is_achieved, moves, why, (before, after))


def empty(
    fleet: Snapshot, hosts: Set[str], domain: str | None, max_moves: int, fixed: Fixed
) -> MovePlan:
    """Return moves that leave as few consumers as it can on some hosts, or on those of a domain."""
    fleet.pin()
    records = Records(fleet, fixed, budget := _budget(fleet))
    names = (
        {*fleet.connection.scalars(topology.hosts_in(fleet.connection, domain))}
        if domain
        else hosts
    )
    named = fleet.cache.names.root_ids(fleet.connection, names, records.view.table)
    if unknown := hosts - named.keys():
        raise UnknownName("host", unknown, "empty.hosts")
    world, emptied = World(records, budget, max_moves), records.view.table.among(named.values())
    with budget.lifted():
        draining = Draining(world, emptied)
    is_spent = _runs_out(draining.search)
    with budget.lifted():
        moves = _planned(world, draining.measure)
        is_left = any(each.mover.uuid not in world.moved for each in draining.residents)
        why = _stopped_by(world, is_spent) if is_left else None
        stuck = list(stuck_on(records, world, draining, why))
    fleet.lacked_room = is_left
    return MovePlan(not stuck, moves, why, stuck=stuck)


def _budget(fleet: Snapshot) -> PlanBudget:
    steps = fleet.settings.limits.search_budget
    return PlanBudget(_SEARCHES * steps, Allowance(2 * steps))


def _runs_out(search: Callable[[], None]) -> bool:
    """Run a search, and return whether its budget has ended it."""
    try:
        search()
    except LimitExceeded:
        return True
    return False


def _stopped_by(world: World, is_spent: bool) -> StoppedBy | None:
    if (is_spent or world.has_passed_over) and world.moves_left:
        return StoppedBy.BUDGET
    return StoppedBy.MAX_MOVES if world.was_cut_short or not world.moves_left else None


def _planned(world: World, measure: Measure) -> list[PlannedMove]:
    """Return the world's moves, each with what it gains."""
    found, moves = [], world.undo()
    value = measure({}, {})
    for move in moves:
        world.redo([move])
        mover, ground = move.resident.mover, world.site(move.row).ground
        allocations: dict[str, Amounts] = {}
        taken = [(ground.providers[at].uuid, ground.keys[at][1], n) for at, n in move.spot]
        for uuid, name, amount in (
            *taken,
            *(each[1:4] for each in mover.allocation_rows if each.is_shared),
        ):
            allocations.setdefault(uuid, {})[name] = amount
        source = world.site(move.resident.row).ground.tree.root
        gain = measure({}, world.moved) - value
        found.append(PlannedMove(mover, source, ground.tree.root, allocations, gain))
        value += gain
    return found
