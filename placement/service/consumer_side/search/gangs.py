"""What a gang's rules and living members ask of the consumers that join it."""

import dataclasses
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import (
    allocations,
    consumers,
    gang_requests,
    inventories,
    provider_aggregates,
)
from placement.model.errors import Conflict, Invalid, NotFound, listed
from placement.model.identity import Owner
from placement.model.requests.scheduling import Affinity, GangRules, ScheduleRequest
from placement.service.consumer_side.search.snapshot import Snapshot

_gang = sa.bindparam("gang", type_=sa.String)
_FOUNDING = sa.select(*gang_requests.c["rules", "generation"]).where(gang_requests.c.uuid == _gang)
_MEMBERS = (
    sa.select(*consumers.c["project_id", "user_id"], *inventories.c["root_id", "sharing"])
    .select_from(consumers.join(allocations).join(inventories))
    .where(consumers.c.gang == _gang, consumers.c.expires_at.is_(None) | ~LEASE_HAS_EXPIRED)
)
_AGGREGATES = sa.select(*provider_aggregates.c["provider_id", "aggregate"]).where(
    provider_aggregates.c.provider_id.in_(KEYS)
)


class Joining(NamedTuple):
    request: ScheduleRequest  # confined to where the gang allows its consumers
    rules: GangRules
    generation: int | None = None  # of the gang, if the request names one


def joining(fleet: Snapshot, request: ScheduleRequest, owner: Owner) -> Joining:
    """Return the request under the rules of the gang that it names, if any.

    It raises NotFound unless the gang has living members, of the owner and of each of its projects.
    """
    if not request.gang:
        return Joining(request, request.gang_rules)
    fleet.pin()
    members = fleet.connection.execute(_MEMBERS, {"gang": request.gang}).all()
    projects = {each.project_id for each in members if owner.owns(*each[:2])}
    stored = fleet.connection.execute(_FOUNDING, {"gang": request.gang}).first()
    others = {each.project_id for each in request.consumers} - projects
    if not (stored and projects) or others:
        whose = f" of project {min(others)}" if others else ""
        raise NotFound(f"gang: no consumer{whose} is in gang {request.gang}.")
    rules = GangRules.from_stored_form(stored.rules)
    _require_same(request, rules)
    hosts = frozenset(each.root_id for each in members if not each.sharing)
    confined = dataclasses.replace(
        request,
        affinity=rules.affinity,
        same_aggregate=_holding_all(fleet.connection, rules.same_aggregate, hosts),
        only_on=hosts if rules.affinity is Affinity.SAME_HOST else frozenset(),
        not_on=hosts if rules.affinity is Affinity.DIFFERENT_HOSTS else frozenset(),
    )
    return Joining(confined, rules, stored.generation)


def _require_same(request: ScheduleRequest, rules: GangRules) -> None:
    """Raise Invalid if the request gives other rules than its gang has."""
    for key, own, theirs in zip(GangRules._fields, request.gang_rules, rules, strict=True):
        if key in (request.fields or ()) and own != theirs:
            words = theirs if isinstance(theirs, str) else listed(theirs) or "none"
            raise Invalid(
                f"{key}: gang {request.gang} has {words}. Give the same, or leave it out."
            )


def _holding_all(
    connection: sa.Connection, aggregates: frozenset[str], hosts: frozenset[int]
) -> frozenset[str]:
    """Return those of the aggregates that have all the hosts, or raise Conflict if none has."""
    if not aggregates:
        return aggregates
    pairs = set(map(tuple, rows_for(connection, _AGGREGATES, hosts)))
    if found := frozenset(e for e in aggregates if all((host, e) in pairs for host in hosts)):
        return found
    raise Conflict(
        "gang: its members' hosts are no longer all in one of its aggregates, which are "
        f"{listed(aggregates)}."
    )
