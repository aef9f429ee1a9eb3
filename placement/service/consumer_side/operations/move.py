"""Moving a consumer in two steps, and resizing it in one."""

import dataclasses
import hashlib
from collections import Counter
from typing import NamedTuple

import orjson

from placement.db.tree_rows import load_trees, load_trees_around
from placement.engine.budget import Budget
from placement.engine.numa import policies
from placement.engine.numa.host import host_of
from placement.engine.schedule.layouts import layouts_for
from placement.engine.schedule.ranking import Rank, RankedPlan
from placement.model.changes import ChangeSet, Committed, RanOut, Rules
from placement.model.descriptions.pools import policies_of
from placement.model.errors import (
    AgainstTopology,
    NoRoom,
    NotFound,
    StaleConsumer,
    UnknownName,
    listed,
)
from placement.model.fleet.providers import Amounts, totals_of
from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Immovable, Move, Moving, NotMoving, Unsuitable
from placement.model.identity import ANYONE, Owner
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.explanations import NoFit
from placement.model.requests.parsing import Fields
from placement.model.requests.scheduling import NewConsumer, Placement, ScheduleRequest
from placement.model.search.trees import ProviderNode, SearchContext, Tree
from placement.service.consumer_side.ledger import locking, moves
from placement.service.consumer_side.placing import contention, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import choosing, gangs, relocating
from placement.service.consumer_side.search.explain import explanations
from placement.service.reads import catalog, cpus, host_names, movers
from placement.service.reads.consumers import get_consumer
from placement.service.reads.locations import locations_of


class MoveRequest(NamedTuple):
    allocations: dict[str, Amounts] | None = None  # by provider uuid
    generation: int | None = None
    hosts: tuple[str, ...] = ()
    groups: Fields | None = None
    attempt: str | None = None

    @property
    def digest(self) -> str:
        asked = self._replace(hosts=tuple(sorted({*self.hosts})))
        return hashlib.sha256(orjson.dumps([*asked], option=orjson.OPT_SORT_KEYS)).hexdigest()


def move(
    fleet: Attempt, uuid: str, asked: MoveRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of a second place, or that place if the same call has claimed it."""
    mover = _locked(fleet, uuid, owner)
    if mover.move and Move.from_stored_form(mover.move).digest == asked.digest:
        arrival = get_consumer(fleet.writer, uuid).moving_to
        return Committed(ChangeSet(), [arrival.placement] if arrival else [])
    _require_movable(mover, asked.generation)
    if mover.gang and mover.gang_rules:
        locking.gang(fleet.writer, mover.gang)
    tree = _tree_of(fleet, mover)
    if unknown := host_names.unknown(fleet.connection, {*asked.hosts}):
        raise UnknownName("host", unknown, "hosts")
    request = _known(fleet, relocating.to_move(mover, tree, asked.groups), asked.groups)
    request = relocating.steered(request, leaves=mover.hosts)
    request = dataclasses.replace(request, hosts=frozenset(asked.hosts))
    if mover.gang_rules:
        gang = gangs.Gang(fleet.connection, mover.gang, mover.gang_rules)
        request = gang.confining(request, gang.others(mover, {}))
    if asked.allocations:
        target = _given(fleet, mover, request, asked.allocations)
    else:
        target = _chosen(fleet, mover, request, owner)
    present = _stored(mover) or results.as_one_group(tree, mover.uuid, mover.allocations)
    new = Move(
        mover.allocations, target, _fields(mover, asked.groups), asked.digest, owner != ANYONE
    )
    return ChangeSet(claims=[moves.beginning(mover, present, new)])


def finish(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of the new place alone, or raise NotMoving unless it has that already."""
    if (mover := _locked(fleet, uuid, owner)).move:
        return ChangeSet(claims=[moves.finishing(mover)], rules=Rules.CAPACITY)
    if mover.moved_at is None:
        raise NotMoving(
            f"Consumer {uuid} is not moving: no move has begun, or it was cancelled. Its claim is "
            "where it was."
        )
    return Committed(ChangeSet())


def cancel(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of the old place alone, if the consumer is moving."""
    if (mover := _locked(fleet, uuid, owner)).move:
        return ChangeSet(claims=[moves.cancelling(mover)], rules=Rules.CAPACITY)
    return Committed(ChangeSet())


def resize(
    fleet: Attempt, uuid: str, groups: Fields, generation: int | None, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of other groups on the consumer's own host, or its place if it has them."""
    mover = _locked(fleet, uuid, owner)
    may_repeat = generation == mover.generation - 1
    _require_movable(mover, None if may_repeat else generation)
    tree, fields = _tree_of(fleet, mover), _fields(mover, groups)
    request = _known(fleet, relocating.to_resize(mover, tree, groups), groups)
    inside = _inside_claim(fleet, mover, tree, request)
    if inside and not fields and inside.totals == mover.totals:
        held = cpus.held_by(fleet.connection, [uuid]).get(uuid, {})
        stored = _stored(mover) or inside
        same = inside._replace(
            shares=stored.shares, numa_nodes=stored.numa_nodes, score=stored.score
        )
        located = same.located(locations_of(fleet.connection, mover.allocations))
        return Committed(ChangeSet(), [located.with_cpus(held)])
    _require_movable(mover, generation)
    placement = inside or _chosen(fleet, mover, request, owner)
    return ChangeSet(claims=[moves.claim_at(mover, placement, fields)])


def _stored(mover: Mover) -> Placement | None:
    """Return the consumer's placement, unless it has none or that is not what it holds."""
    found = Placement.from_stored_form(mover.placement) if mover.placement else None
    return found if found and found.allocations == mover.allocations else None


def _locked(fleet: Attempt, uuid: str, owner: Owner) -> Mover:
    if not locking.is_owned(fleet.writer_before_reading, uuid, owner):
        raise NotFound(f"Consumer {uuid} has no allocations.")
    (mover,) = movers.by_uuid(fleet.writer, [uuid])
    if mover.has_run_out:
        raise RanOut([uuid])
    return mover


def _require_movable(mover: Mover, generation: int | None) -> None:
    if mover.move:
        raise Moving(mover.uuid, Move.from_stored_form(mover.move))
    if generation is not None and generation != mover.generation:
        raise StaleConsumer(mover.uuid, generation, mover.generation)
    if mover.obstacle:
        raise Immovable(mover.uuid, mover.obstacle)


def _tree_of(fleet: Attempt, mover: Mover) -> Tree:
    fleet.pin()
    (tree,) = load_trees(fleet.connection, mover.hosts)
    return tree


def _known(fleet: Attempt, request: ScheduleRequest, groups: Fields | None) -> ScheduleRequest:
    """Return the request, or raise Invalid if new groups name an unknown class or trait."""
    if groups:
        catalog.require_known_in(fleet.connection, ScheduleRequest(request.groups))
    return request


def _fields(mover: Mover, groups: Fields | None) -> str | None:
    """Return the consumer's request with new groups, or None if it stays as it is."""
    if not (groups and mover.fields) or groups == mover.fields["groups"]:
        return None
    return orjson.dumps(mover.fields | {"groups": groups}).decode()


def _search(fleet: Attempt, mover: Mover, request: ScheduleRequest) -> choosing.Outcome:
    """Return the outcome for one consumer, with its own claim free where it may use that."""
    assert request.relocation
    may_use_own = not request.relocation.leaves or any(each.is_shared for each in mover.held)
    seen = fleet.after(ChangeSet(releases=[mover.uuid])) if may_use_own else fleet
    request = request.for_consumers((NewConsumer(mover.uuid, mover.project_id, mover.user_id),))
    try:
        return choosing.choose(seen, request, relocating.stats_of(seen, request))
    except (UnknownName, AgainstTopology) as error:
        raise Immovable(mover.uuid, relocating.outdated(error)) from None


def _chosen(fleet: Attempt, mover: Mover, request: ScheduleRequest, owner: Owner) -> Placement:
    if not (outcome := _search(fleet, mover, request)).is_complete:
        raise NoFit(explanations.of_refusal(outcome, owner))
    return _won(fleet, mover, outcome)


def _won(fleet: Attempt, mover: Mover, outcome: choosing.Outcome) -> Placement:
    """Lock the outcome's place together with the consumer's own, and return it."""
    own = {each.root_id for each in mover.held}
    (ranked,), _ = contention.lock_plans(fleet, outcome, own)
    return _as_its(mover, results.placement_of(ranked, outcome.view.domains), ranked)


def _as_its(mover: Mover, placement: Placement, ranked: RankedPlan) -> Placement:
    if not mover.fields:
        by_uuid = {e.provider.uuid: e.provider.location for e in ranked.plan.inventories.values()}
        nodes = sorted({node for own in placement.numa_nodes.values() for node in own})
        one = placement._replace(shares={"": placement.allocations}, numa_nodes={"": nodes})
        placement = one.located(by_uuid)
    return placement._replace(consumer_uuid=mover.uuid, gang=mover.gang)


def _given(
    fleet: Attempt, mover: Mover, request: ScheduleRequest, allocations: dict[str, Amounts]
) -> Placement:
    """Return the placement of just these allocations, if the engine finds that they suit."""
    trees = load_trees_around(fleet.connection, sorted(allocations))
    by_uuid = {
        e.uuid: e for tree in trees.values() for e in tree.providers if e.uuid in allocations
    }
    if unknown := allocations.keys() - by_uuid.keys():
        raise UnknownName("resource provider", unknown, "allocations")
    catalog.require_known(fleet.connection, catalog.CLASSES, totals_of(allocations))
    exact = frozenset((uuid, *each) for uuid, own in allocations.items() for each in own.items())
    hosts = frozenset(e.root_id for e in by_uuid.values() if SHARES_VIA_AGGREGATE not in e.traits)

    def refusal(why: str) -> Unsuitable:
        return Unsuitable(f"allocations: consumer {mover.uuid} cannot move there. {why}")

    assert request.relocation
    if totals_of(allocations) != Counter(request.totals):
        wanted = listed(f"{name}={amount}" for name, amount in request.totals.items())
        raise refusal(f"They must add up to {wanted}.")
    if not request.relocation.exact <= exact:
        raise refusal("What it has of a sharing provider must stay there.")
    if len(hosts) != 1 or hosts == mover.hosts:
        raise refusal("They must lie on one host, and not on its own.")
    if hosts <= (request.only_on or hosts):
        there = dataclasses.replace(relocating.steered(request, exact=exact), only_on=hosts)
        if (outcome := _search(fleet, mover, there)).is_complete:
            return _won(fleet, mover, outcome)
        _require_room(outcome, mover, allocations, by_uuid)
    rules = "its request" if mover.fields else "the rule of like for like"
    raise refusal(
        f"That would break {rules}" + (" or its gang's rules." if mover.gang_rules else ".")
    )


def _require_room(
    outcome: choosing.Outcome,
    mover: Mover,
    allocations: dict[str, Amounts],
    by_uuid: dict[str, ProviderNode],
) -> None:
    """Raise NoRoom if the allocations are refused for what is taken or out of service."""
    for uuid, amounts in allocations.items():
        provider, own = by_uuid[uuid], mover.allocations.get(uuid, {})
        for name in amounts.keys() & provider.inventories.keys():
            if (free := provider.inventories[name].free) < amounts[name] - own.get(name, 0):
                raise NoRoom(
                    f"No room for {amounts[name]} {name} on {provider.name}: {free} are free."
                )
    is_marked = any(each.is_marked_disabled for each in by_uuid.values())
    if is_marked or choosing.choose_again(outcome, outcome.view.in_service()).is_complete:
        raise NoRoom("allocations: a provider of theirs is disabled, down or in maintenance.")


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
    ranked = RankedPlan(Rank(0, 0, plans[0].width, 0, tree.root.id), plans[0])
    return _as_its(mover, results.placement_of(ranked, fleet.view(request, stats).domains), ranked)
