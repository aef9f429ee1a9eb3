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
from placement.model.holdings.moves import Move, Moving, NotMoving, Unsuitable
from placement.model.identity import ANYONE, Owner
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.explanations import NoFit
from placement.model.requests.parsing import Fields
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.trees import ProviderNode
from placement.service.consumer_side.ledger import locking, moves
from placement.service.consumer_side.placing import replacing, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.placing.replacing import Replacing
from placement.service.consumer_side.search import choosing, gangs, relocating
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.explain import explanations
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
    if mover.under_way and mover.under_way.digest == asked.digest:
        arrival = get_consumer(fleet.writer, uuid).moving_to
        return Committed(ChangeSet(), [arrival.placement] if arrival else [])
    if asked.attempt and asked.attempt == mover.move_attempt and not mover.under_way:
        raise NotMoving(f"The move of consumer {uuid} that had this attempt has ended already.")
    replacing.require_movable(mover, asked.generation)
    if mover.gang and mover.gang_rules:
        locking.gang(fleet.writer, mover.gang)
    place = Replacing(fleet, mover, asked.groups)
    host_names.require(fleet.connection, {*asked.hosts}, "hosts")
    request = place.sized(relocating.to_move(mover, place.trees, asked.groups))
    request = relocating.steered(request, leaves=mover.hosts)
    request = dataclasses.replace(request, hosts=frozenset(asked.hosts))
    if mover.gang_rules:
        gang = gangs.Gang(fleet.connection, mover.gang, mover.gang_rules)
        request = gang.confining(request, gang.others(mover, {}))
    if asked.allocations:
        target = place.won(_given(fleet, mover, place, request, asked.allocations))
    else:
        target = place.won(_chosen(mover, place, request, owner))
    source = mover.allocations
    present = mover.stored_placement or results.as_one_group(place.tree, uuid, source)
    new = Move(source, target, place.new_request, asked.digest, counts_both=owner != ANYONE)
    return ChangeSet(claims=[moves.beginning(mover, present, new, asked.attempt)])


def finish(
    fleet: Attempt, uuid: str, attempt: str | None, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of the new place alone, or raise NotMoving unless it has that already."""
    if _is_moving(mover := replacing.locked(fleet, uuid, owner), attempt):
        return ChangeSet(claims=[moves.finishing(mover)], rules=Rules.CAPACITY)
    if attempt not in (None, mover.move_attempt):
        raise NotMoving(f"Consumer {uuid} is not moving, and its last move had another attempt.")
    if mover.moved_at is None:
        raise NotMoving(
            f"Consumer {uuid} is not moving: no move has begun, or it was cancelled. Its claim is "
            "where it was."
        )
    return Committed(ChangeSet())


def cancel(
    fleet: Attempt, uuid: str, attempt: str | None, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of the old place alone, if the consumer is moving."""
    if _is_moving(mover := replacing.locked(fleet, uuid, owner), attempt):
        return ChangeSet(claims=[moves.cancelling(mover)], rules=Rules.CAPACITY)
    return Committed(ChangeSet())


def _is_moving(mover: Mover, attempt: str | None) -> bool:
    """Return whether a consumer is moving, or raise Moving if that is for another attempt."""
    if mover.under_way and attempt not in (None, mover.move_attempt):
        raise Moving(mover.uuid, mover.under_way, "Another attempt began that.")
    return bool(mover.under_way)


def _chosen(mover: Mover, place: Replacing, request: ScheduleRequest, owner: Owner) -> Outcome:
    """Return the best place, with devices like its own if there is such a one, or raise NoFit."""
    alike = relocating.on_like_devices(request, mover, place.tree) if mover.fields else request
    if alike != request and (outcome := place.search(alike)).is_complete:
        return outcome
    if not (outcome := place.search(request)).is_complete:
        raise NoFit(explanations.of_refusal(outcome, owner))
    return outcome


def _given(
    fleet: Attempt,
    mover: Mover,
    place: Replacing,
    request: ScheduleRequest,
    allocations: dict[str, Amounts],
) -> Outcome:
    """Return the outcome of just these allocations, if the engine finds that they suit."""
    trees = load_trees_around(fleet.connection, sorted(allocations)).values()
    by_uuid = {each.uuid: each for tree in trees for each in tree.providers}
    if unknown := allocations.keys() - by_uuid.keys():
        raise UnknownName("resource provider", unknown, "allocations")
    catalog.require_known(fleet.connection, catalog.CLASSES, totals_of(allocations))

    def refusal(why: str) -> Unsuitable:
        return Unsuitable(f"allocations: consumer {mover.uuid} cannot move there. {why}")

    assert request.relocation
    new, wanted = {uuid: Counter(own) for uuid, own in allocations.items()}, Counter(request.totals)
    for _, uuid, name, amount in request.relocation.stays:
        new.setdefault(uuid, Counter())[name] -= amount
        wanted[name] += amount
    exact = frozenset((uuid, name, n) for uuid, own in new.items() for name, n in own.items() if n)
    if totals_of(allocations) != wanted:
        raise refusal(f"They must add up to {listed(f'{name}={n}' for name, n in wanted.items())}.")
    if any(each[2] < 0 for each in exact):
        raise refusal("What it has of a sharing provider must stay there.")
    providers = [by_uuid[uuid] for uuid, *_ in exact]
    local = [each for each in providers if SHARES_VIA_AGGREGATE not in each.traits] or providers
    if len(hosts := frozenset(each.root_id for each in local)) != 1 or hosts == mover.hosts:
        raise refusal("They must lie on one host, and not on its own.")
    if hosts <= (request.only_on or hosts):
        there = dataclasses.replace(relocating.steered(request, exact=exact), only_on=hosts)
        if (outcome := place.search(there)).is_complete:
            return outcome
        _require_room(outcome, mover, allocations, {each.uuid: each for each in providers})
    rules = "its request" if mover.fields else "the rule of like for like"
    others = " or its gang's rules" * bool(mover.gang_rules)
    others += ", or not reach its sharing providers" * bool(request.relocation.reaches)
    raise refusal(f"That would break {rules}{others}.")


def _require_room(
    outcome: Outcome,
    mover: Mover,
    allocations: dict[str, Amounts],
    by_uuid: dict[str, ProviderNode],
) -> None:
    """Raise NoRoom if the allocations are refused for what is taken or out of service."""
    for uuid, provider in by_uuid.items():
        amounts, own = allocations[uuid], mover.allocations.get(uuid, {})
        for name in amounts.keys() & provider.inventories.keys():
            if (free := provider.inventories[name].free) < amounts[name] - own.get(name, 0):
                raise NoRoom(
                    f"No room for {amounts[name]} {name} on {provider.name}: {free} are free."
                )
    is_marked = any(each.is_marked_disabled for each in by_uuid.values())
    if is_marked or choosing.choose_again(outcome, outcome.view.in_service()).is_complete:
        raise NoRoom("allocations: a provider of theirs is disabled, down or in maintenance.")
