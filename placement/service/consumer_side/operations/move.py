"""Moving a consumer to another host in two steps: claiming a second place, and freeing one."""

import dataclasses
import hashlib
from collections import Counter
from typing import NamedTuple

import orjson

from placement.db.tree_rows import load_trees_around
from placement.model.changes import ChangeSet, Committed, Rules
from placement.model.errors import (
    NoRoom,
    UnknownName,
    listed,
)
from placement.model.fleet.providers import Amounts, totals_of
from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Move, NotMoving, Unsuitable
from placement.model.identity import ANYONE, Owner
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.parsing import Fields
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.search.trees import ProviderNode
from placement.service.consumer_side.ledger import locking, moves
from placement.service.consumer_side.placing import replacing, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import choosing, gangs, relocating
from placement.service.reads import catalog, host_names
from placement.service.reads.consumers import get_consumer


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
    mover = replacing.locked(fleet, uuid, owner)
    if mover.move and Move.from_stored_form(mover.move).digest == asked.digest:
        arrival = get_consumer(fleet.writer, uuid).moving_to
        return Committed(ChangeSet(), [arrival.placement] if arrival else [])
    replacing.require_movable(mover, asked.generation)
    if mover.gang and mover.gang_rules:
        locking.gang(fleet.writer, mover.gang)
    tree = replacing.tree_of(fleet, mover)
    if unknown := host_names.unknown(fleet.connection, {*asked.hosts}):
        raise UnknownName("host", unknown, "hosts")
    request = replacing.known(fleet, relocating.to_move(mover, tree, asked.groups), asked.groups)
    request = relocating.steered(request, leaves=mover.hosts)
    request = dataclasses.replace(request, hosts=frozenset(asked.hosts))
    if mover.gang_rules:
        gang = gangs.Gang(fleet.connection, mover.gang, mover.gang_rules)
        request = gang.confining(request, gang.others(mover, {}))
    if asked.allocations:
        target = _given(fleet, mover, request, asked.allocations)
    else:
        target = replacing.chosen(fleet, mover, request, owner)
    present = replacing.stored_placement(mover) or results.as_one_group(
        tree, mover.uuid, mover.allocations
    )
    new = Move(
        mover.allocations,
        target,
        replacing.new_request(mover, asked.groups),
        asked.digest,
        owner != ANYONE,
    )
    return ChangeSet(claims=[moves.beginning(mover, present, new)])


def finish(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of the new place alone, or raise NotMoving unless it has that already."""
    if (mover := replacing.locked(fleet, uuid, owner)).move:
        return ChangeSet(claims=[moves.finishing(mover)], rules=Rules.CAPACITY)
    if mover.moved_at is None:
        raise NotMoving(
            f"Consumer {uuid} is not moving: no move has begun, or it was cancelled. Its claim is "
            "where it was."
        )
    return Committed(ChangeSet())


def cancel(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of the old place alone, if the consumer is moving."""
    if (mover := replacing.locked(fleet, uuid, owner)).move:
        return ChangeSet(claims=[moves.cancelling(mover)], rules=Rules.CAPACITY)
    return Committed(ChangeSet())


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
        if (outcome := replacing.search(fleet, mover, there)).is_complete:
            return replacing.won(fleet, mover, outcome)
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
