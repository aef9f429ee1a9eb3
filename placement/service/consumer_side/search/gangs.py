"""What a gang's rules and living members ask of the consumers that join it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import (
    allocations,
    consumers,
    copies,
    gang_requests,
    inventories,
    provider_aggregates,
    reservations,
    waiters,
)
from placement.model import clock
from placement.model.descriptions.topology import lies_in
from placement.model.errors import Conflict, Invalid, NotFound, listed
from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Move
from placement.model.identity import Owner
from placement.model.requests.scheduling import (
    Affinity,
    GangRules,
    Members,
    Placement,
    ScheduleRequest,
)
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads.providers import root_ids_of

_gang = sa.bindparam("gang", type_=sa.String)
_RULES = sa.select(gang_requests.c.rules).where(gang_requests.c.uuid == _gang)
_MEMBERS = (
    sa.select(*consumers.c["project_id", "user_id", "uuid", "move"])
    .add_columns(*consumers.c["preemptible", "notice", "expires_at"])
    .add_columns(*inventories.c["root_id", "sharing"])
    .add_columns(sa.case((inventories.c.sharing, consumers.c.placement)).label("placement"))
    .select_from(consumers.join(allocations).join(inventories))
    .where(consumers.c.gang == _gang, consumers.c.expires_at.is_(None) | ~LEASE_HAS_EXPIRED)
)
# The hosts of those to come: unclaimed copies, and consumers that wait for their victims.
_TO_COME = sa.union_all(
    sa.select(copies.c.host_id, copies.c.consumer)
    .join_from(reservations, copies)
    .where(reservations.c.gang == _gang, copies.c.consumer.is_(None)),
    sa.select(*waiters.c["host_id", "consumer"]).where(waiters.c.gang == _gang),
)
_AGGREGATES = sa.select(*provider_aggregates.c["provider_id", "aggregate"]).where(
    provider_aggregates.c.provider_id.in_(KEYS)
)


class Joining(NamedTuple):
    request: ScheduleRequest  # confined to where the gang allows its consumers
    rules: GangRules


def joining(fleet: Snapshot, request: ScheduleRequest, owner: Owner) -> Joining:
    """Return the request under the rules of the gang that it names, if any.

    It raises NotFound unless the gang has living members, of the owner and of each of its projects.
    """
    if not request.gang:
        return Joining(request, request.gang_rules)
    fleet.pin()
    connection, key = fleet.connection, {"gang": request.gang}
    members = [each for each in connection.execute(_MEMBERS, key) if each.uuid not in fleet.changed]
    projects = {each.project_id for each in members if owner.owns(*each[:2])}
    named = {each.project_id for each in request.consumers}
    if request.project_id and "project_id" in (request.fields or ()):  # and not just the token's
        named.add(request.project_id)
    others = named - projects
    if others or not (projects and (stored := connection.scalar(_RULES, key))):
        whose = f" of project {min(others)}" if others else ""
        raise NotFound(f"gang: no consumer{whose} is in gang {request.gang}.")
    rules = GangRules.from_stored_form(stored)
    uuids = {each.uuid for each in request.consumers}
    to_come = tuple(e.host_id for e in connection.execute(_TO_COME, key) if e.consumer not in uuids)
    _require_same(request, rules)
    if request.consumers:
        _require_same_standing(request, members)
    own = rules._replace(domain=request.domain or rules.domain)
    return Joining(
        _confined(connection, request, own, _with(connection, Members(to_come), members)), rules
    )


def beside(
    fleet: Snapshot, request: ScheduleRequest, gang: str | None, copies: Members
) -> ScheduleRequest:
    """Return the request under its own rules, beside some copies and their gang."""
    members = fleet.connection.execute(_MEMBERS, {"gang": gang}).all() if gang else []
    taken = _with(fleet.connection, copies, members)
    return _confined(fleet.connection, request, request.gang_rules, taken)


class Gang:
    """A gang while its members move."""

    def __init__(self, connection: sa.Connection, uuid: str | None, rules: GangRules) -> None:
        self._connection, self.rules, key = connection, rules, {"gang": uuid}
        self._hosts: list[tuple[str | None, int]] = []
        if self.rules._replace(domain=None) != GangRules():
            self._hosts += _hosts(connection, connection.execute(_MEMBERS, key).all())
            self._hosts += ((None, each) for each in connection.scalars(_TO_COME, key))

    @property
    def uuids(self) -> set[str]:
        """Those of the members whose hosts bind the others."""
        return {uuid for uuid, _ in self._hosts if uuid}

    def hosts(self, moved: Mapping[str, int], but: str = "") -> tuple[int, ...]:
        """Return the members' root ids, given those to which some have `moved` by uuid."""
        return tuple(sorted(moved.get(uuid or "", at) for uuid, at in self._hosts if uuid != but))

    def others(self, mover: Mover, moved: Mapping[str, int]) -> Members:
        is_in_slice = self.rules.slice and self.rules.slice.size > 1
        return Members(self.hosts(moved, mover.uuid), (mover.host,) if is_in_slice else ())

    def confining(self, request: ScheduleRequest, others: Members) -> ScheduleRequest:
        """Return a request under the gang's rules, or raise Conflict."""
        rules = self.rules._replace(domain=request.domain or self.rules.domain)
        return _confined(self._connection, request, rules, others)


def _with(connection: sa.Connection, known: Members, members: Sequence[Any]) -> Members:
    """Return the `known` ones with the hosts of some rows of members."""
    moves = {each.uuid: each.move for each in members if each.move}
    targets = [Move.from_stored_form(each).target.host_uuid for each in moves.values()]
    root_ids = root_ids_of(connection, set(targets))
    every = known.every + tuple(root_id for _, root_id in _hosts(connection, members))
    return Members(every, known.vacancies, tuple(root_ids[each] for each in targets))


def _confined(
    connection: sa.Connection, request: ScheduleRequest, rules: GangRules, members: Members
) -> ScheduleRequest:
    """Return the request for more of a gang that has these members, or raise Conflict."""
    hosts = frozenset(members.every)
    if rules.affinity is Affinity.SAME_HOST and len(hosts) > 1:
        raise Conflict(
            "gang: its affinity is same-host, but its members are no longer on one host."
        )
    rules = rules._replace(same_aggregate=_holding_all(connection, rules.same_aggregate, hosts))
    return dataclasses.replace(
        request,
        **rules._asdict(),
        members=members,
        only_on=hosts if rules.affinity is Affinity.SAME_HOST else frozenset(),
        not_on=hosts if rules.affinity is Affinity.DIFFERENT_HOSTS else frozenset(),
    )


def _hosts(connection: sa.Connection, members: Sequence[Any]) -> list[tuple[str, int]]:
    """Return each member's uuid with the root id of its host, and of both while it moves.

    One that has only sharing providers is on the host that it was placed on.
    """
    hosts = {(each.uuid, each.root_id) for each in members if not each.sharing}
    settled = {uuid for uuid, _ in hosts}
    stored = {e.uuid: e.placement for e in members if e.uuid not in settled and e.placement}
    placed = {uuid: Placement.from_stored_form(each).host_uuid for uuid, each in stored.items()}
    root_ids = root_ids_of(connection, set(placed.values()))
    return [*hosts, *((uuid, root_ids[each]) for uuid, each in placed.items() if each in root_ids)]


def _require_same(request: ScheduleRequest, rules: GangRules) -> None:
    """Raise Invalid if the request gives other rules than its gang has.

    It may name a domain inside that of the gang, or any if that has none.
    """
    for key, own, theirs in zip(GangRules._fields, request.gang_rules, rules, strict=True):
        if key == "domain" and (not rules.domain or lies_in(request.domain or "", rules.domain)):
            continue
        if key in (request.fields or ()) and own != theirs:
            words = (listed(theirs) if isinstance(theirs, frozenset) else theirs) or "none"
            raise Invalid(
                f"{key}: gang {request.gang} has {words}. Give the same, or leave it out."
            )


def _require_same_standing(request: ScheduleRequest, members: Sequence[Any]) -> None:
    """Raise unless new members are preemptible just as the gang is, and it has had no notice."""
    if request.preemptible != (is_preemptible := bool(members[0].preemptible)):
        raise Invalid(
            f"preemptible: gang {request.gang} is {'' if is_preemptible else 'not '}preemptible, "
            "and so must be all who join it."
        )
    if is_preemptible and members[0].notice:
        ends_at = clock.short_iso(max(each.expires_at for each in members))
        raise Conflict(f"gang: {request.gang} has been preempted, and ends at {ends_at}.")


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
