"""Giving a consumer another size, at once and on its own host."""

from collections import Counter

from placement.db.tree_rows import load_trees
from placement.engine.budget import Budget
from placement.engine.numa import policies
from placement.engine.numa.host import host_of
from placement.engine.schedule.layouts import layouts_for
from placement.model.changes import ChangeSet, Committed
from placement.model.descriptions.pools import policies_of
from placement.model.holdings.movers import Mover
from placement.model.identity import Owner
from placement.model.requests.parsing import Fields
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.search.trees import SearchContext, Tree
from placement.service.consumer_side.ledger import moves
from placement.service.consumer_side.placing import replacing, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import relocating
from placement.service.reads import cpus
from placement.service.reads.locations import locations_of


def resize(
    fleet: Attempt, uuid: str, groups: Fields, generation: int | None, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of other groups on the consumer's own host, or its place if it has them."""
    mover = replacing.locked(fleet, uuid, owner)
    may_repeat = generation == mover.generation - 1
    replacing.require_movable(mover, None if may_repeat else generation)
    tree, fields = replacing.tree_of(fleet, mover), replacing.new_request(mover, groups)
    request = replacing.known(fleet, relocating.to_resize(mover, tree, groups), groups)
    inside = _inside_claim(fleet, mover, tree, request)
    if inside and not fields and inside.totals == mover.totals:
        held = cpus.held_by(fleet.connection, [uuid]).get(uuid, {})
        stored = replacing.stored_placement(mover) or inside
        same = inside._replace(
            shares=stored.shares, numa_nodes=stored.numa_nodes, score=stored.score
        )
        located = same.located(locations_of(fleet.connection, mover.allocations))
        return Committed(ChangeSet(), [located.with_cpus(held)])
    replacing.require_movable(mover, generation)
    placement = inside or replacing.chosen(fleet, mover, request, owner)
    return ChangeSet(claims=[moves.claim_at(mover, placement, fields)])


def _inside_claim(
    fleet: Attempt, mover: Mover, tree: Tree, request: ScheduleRequest
) -> Placement | None:
    """Return a placement that takes nothing but what the consumer holds, whatever its status."""
    if Counter(request.totals) - mover.totals:
        return None
    held = {(each.provider_id, each.resource_class): each.amount for each in mover.held}
    others = load_trees(fleet.connection, {each.root_id for each in mover.held} - mover.hosts)
    shared = [each for own in others for each in own.sharing_providers]
    whole = host_of(tree, shared, request.classes, lambda _: True, {})
    host = whole.copy(lambda each: held.get((each.provider.id, each.resource_class), 0))
    stats = relocating.stats_of(fleet, request)
    policy = policies.on_host(request.policy, tree.root.aggregates, policies_of(stats.pools))
    budget = Budget(fleet.settings.limits.search_budget)
    layouts = layouts_for(request, SearchContext())
    if not (plans := layouts.plans(host, policy or request.policy, budget, 1)):
        return None
    return replacing.as_its(mover, results.unranked(plans[0]), fleet.view(request, stats).domains)
