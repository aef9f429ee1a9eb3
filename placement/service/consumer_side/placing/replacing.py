"""Finding and locking another place for a consumer that has one: what a move and a resize share."""

import orjson

from placement.db.tree_rows import load_trees
from placement.engine.schedule.ranking import RankedPlan
from placement.model.changes import ChangeSet, RanOut
from placement.model.errors import (
    AgainstTopology,
    NotFound,
    StaleConsumer,
    UnknownName,
)
from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Immovable, Move, Moving
from placement.model.identity import Owner
from placement.model.requests.explanations import NoFit
from placement.model.requests.parsing import Fields
from placement.model.requests.scheduling import NewConsumer, Placement, ScheduleRequest
from placement.model.search.domains import DomainMap
from placement.model.search.trees import Tree
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import contention, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import choosing, relocating
from placement.service.consumer_side.search.explain import explanations
from placement.service.reads import catalog, movers


def locked(fleet: Attempt, uuid: str, owner: Owner) -> Mover:
    """Lock a consumer and return it, or raise NotFound unless it is this owner's."""
    if not locking.is_owned(fleet.writer_before_reading, uuid, owner):
        raise NotFound(f"Consumer {uuid} has no allocations.")
    (mover,) = movers.by_uuid(fleet.writer, [uuid])
    if mover.has_run_out:
        raise RanOut([uuid])
    return mover


def require_movable(mover: Mover, generation: int | None) -> None:
    if mover.move:
        raise Moving(mover.uuid, Move.from_stored_form(mover.move))
    if generation is not None and generation != mover.generation:
        raise StaleConsumer(mover.uuid, generation, mover.generation)
    if mover.obstacle:
        raise Immovable(mover.uuid, mover.obstacle)


def tree_of(fleet: Attempt, mover: Mover) -> Tree:
    fleet.pin()
    (tree,) = load_trees(fleet.connection, mover.hosts)
    return tree


def stored_placement(mover: Mover) -> Placement | None:
    """Return the consumer's placement, unless it has none or that is not what it holds."""
    found = Placement.from_stored_form(mover.placement) if mover.placement else None
    return found if found and found.allocations == mover.allocations else None


def known(fleet: Attempt, request: ScheduleRequest, groups: Fields | None) -> ScheduleRequest:
    """Return the request, or raise Invalid if new groups name an unknown class or trait."""
    if groups:
        catalog.require_known_in(fleet.connection, ScheduleRequest(request.groups))
    return request


def new_request(mover: Mover, groups: Fields | None) -> str | None:
    """Return the consumer's request with new groups, or None if it stays as it is."""
    if not (groups and mover.fields) or groups == mover.fields["groups"]:
        return None
    return orjson.dumps(mover.fields | {"groups": groups}).decode()


def search(fleet: Attempt, mover: Mover, request: ScheduleRequest) -> choosing.Outcome:
    """Return the outcome for one consumer, with its own claim free where it may use that."""
    assert request.relocation
    may_use_own = not request.relocation.leaves or any(each.is_shared for each in mover.held)
    seen = fleet.after(ChangeSet(releases=[mover.uuid])) if may_use_own else fleet
    request = request.for_consumers((NewConsumer(mover.uuid, mover.project_id, mover.user_id),))
    try:
        return choosing.choose(seen, request, relocating.stats_of(seen, request))
    except (UnknownName, AgainstTopology) as error:
        raise Immovable(mover.uuid, relocating.outdated(error)) from None


def chosen(fleet: Attempt, mover: Mover, request: ScheduleRequest, owner: Owner) -> Placement:
    """Return the best place, which it has locked, or raise NoFit."""
    if not (outcome := search(fleet, mover, request)).is_complete:
        raise NoFit(explanations.of_refusal(outcome, owner))
    return won(fleet, mover, outcome)


def won(fleet: Attempt, mover: Mover, outcome: choosing.Outcome) -> Placement:
    """Lock the outcome's place together with the consumer's own, and return it."""
    own = {each.root_id for each in mover.held}
    (ranked,), _ = contention.lock_plans(fleet, outcome, own)
    return as_its(mover, ranked, outcome.view.domains)


def as_its(mover: Mover, ranked: RankedPlan, domains: DomainMap | None) -> Placement:
    """Return a plan as the consumer's placement. One without a request has a single group."""
    placement = results.placement_of(ranked, domains)
    if not mover.fields:
        by_uuid = {e.provider.uuid: e.provider.location for e in ranked.plan.inventories.values()}
        nodes = sorted({node for own in placement.numa_nodes.values() for node in own})
        one = placement._replace(shares={"": placement.allocations}, numa_nodes={"": nodes})
        placement = one.located(by_uuid)
    return placement._replace(consumer_uuid=mover.uuid, gang=mover.gang)
