"""Giving a consumer another size, at once and on its own host."""

from placement.engine.budget import Budget
from placement.engine.numa import policies
from placement.engine.numa.host import host_of
from placement.engine.schedule.layouts import layouts_for
from placement.model.changes import ChangeSet, Committed
from placement.model.descriptions.pools import policies_of
from placement.model.holdings.movers import Mover
from placement.model.identity import Owner
from placement.model.requests.explanations import NoFit
from placement.model.requests.parsing import Fields
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.search.trees import SearchContext
from placement.service.consumer_side.ledger import moves
from placement.service.consumer_side.placing import replacing, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.placing.replacing import Replacing
from placement.service.consumer_side.search import relocating, staying
from placement.service.consumer_side.search.explain import explanations
from placement.service.reads import cpus
from placement.service.reads.locations import locations_of


def resize(
    fleet: Attempt, uuid: str, groups: Fields, generation: int | None, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of other groups on the consumer's own host, or its place if it has them."""
    mover = replacing.locked(fleet, uuid, owner)
    may_repeat = generation == mover.generation - 1
    replacing.require_movable(mover, None if may_repeat else generation)
    place = Replacing(fleet, mover, groups)
    request = place.sized(relocating.to_resize(mover, place.trees, groups))
    found = _inside_claim(fleet, mover, place, request)
    if found and not place.new_request and found.totals == mover.totals:
        stored = mover.stored_placement or found
        same = found._replace(
            shares=stored.shares, numa_nodes=stored.numa_nodes, score=stored.score
        )
        located = same.located(locations_of(fleet.connection, mover.allocations))
        held = cpus.held_by(fleet.connection, [uuid]).get(uuid, {})
        return Committed(ChangeSet(), [located.with_cpus(held)])
    replacing.require_movable(mover, generation)
    if not found:
        if not (outcome := place.search(request)).is_complete:
            raise NoFit(explanations.of_refusal(outcome, owner))
        found = place.won(outcome)
    return ChangeSet(claims=[moves.claim_at(mover, found, place.new_request)])


def _inside_claim(
    fleet: Attempt, mover: Mover, place: Replacing, request: ScheduleRequest
) -> Placement | None:
    """Return a placement that takes nothing but what the consumer holds, whatever its status."""
    assert request.relocation
    held = staying.held_beyond(mover, request.relocation.stays)
    shared = [each for tree in place.trees.values() for each in tree.sharing_providers]
    whole = host_of(place.tree, shared, request.classes, lambda _: True, {})
    host = whole.copy(lambda each: max(0, held[each.provider.uuid, each.resource_class]))
    stats = relocating.stats_of(fleet, request)
    policy = policies.on_host(request.policy, host.root.aggregates, policies_of(stats.pools))
    budget = Budget(fleet.settings.limits.search_budget)
    layouts = layouts_for(request, SearchContext())
    if not (plans := layouts.plans(host, policy or request.policy, budget, 1)):
        return None
    return place.placement(request, results.unranked(plans[0]), fleet.view(request, stats).domains)
