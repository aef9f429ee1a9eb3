"""Finding and locking another place for a consumer that has one: what a move and a resize share."""

import dataclasses
import sys

import orjson

from placement.db.search.loader import out_of_service_among
from placement.db.tree_rows import load_trees
from placement.engine.numa import policies
from placement.engine.schedule.ranking import RankedPlan
from placement.model.changes import RanOut
from placement.model.descriptions.pools import policies_of
from placement.model.errors import (
    AgainstTopology,
    Invalid,
    NoRoom,
    NotFound,
    StaleConsumer,
    UnknownName,
)
from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Immovable, Moving
from placement.model.identity import Owner
from placement.model.requests.parsing import Fields, groups_of
from placement.model.requests.scheduling import (
    NewConsumer,
    Placement,
    ScheduleRequest,
    TopologyPolicy,
)
from placement.model.search.domains import DomainMap
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import contention, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import choosing, relocating, staying
from placement.service.reads import catalog, movers
from placement.service.reads.pools import topologies


def locked(fleet: Attempt, uuid: str, owner: Owner) -> Mover:
    """Lock a consumer and return it, or raise NotFound unless it is this owner's."""
    if not locking.is_owned(fleet.writer_before_reading, uuid, owner):
        raise NotFound(f"Consumer {uuid} has no allocations.")
    (mover,) = movers.by_uuid(fleet.writer, [uuid])
    if mover.has_run_out:
        raise RanOut([uuid])
    return mover


def require_movable(mover: Mover, generation: int | None) -> None:
    if mover.under_way:
        raise Moving(mover.uuid, mover.under_way)
    if generation is not None and generation != mover.generation:
        raise StaleConsumer(mover.uuid, generation, mover.generation)
    if mover.obstacle:
        raise Immovable(mover.uuid, mover.obstacle)


class Replacing:
    """The search for the next place of a locked consumer that can move."""

    def __init__(self, fleet: Attempt, mover: Mover, groups: Fields | None) -> None:
        """`groups` are those of a new size."""
        fleet.pin()
        self._fleet, self._mover, self._groups = fleet, mover, groups
        own = load_trees(fleet.connection, {each.root_id for each in mover.allocation_rows})
        self.trees = {each.root.id: each for each in own}
        self.tree = self.trees[mover.host]

    @property
    def new_request(self) -> str | None:
        """The consumer's request with the new groups, or None if that stays as it is."""
        fields, groups = self._mover.fields, self._groups
        is_new = groups and fields and groups != fields["groups"]
        return orjson.dumps({**fields, "groups": groups}).decode() if fields and is_new else None

    def sized(self, request: ScheduleRequest) -> ScheduleRequest:
        """Return the request for a new size, or raise Invalid if its groups cannot be one.

        A consumer that has no request and lies on one NUMA node takes no more nodes than it must.
        """
        connection, mover = self._fleet.connection, self._mover
        if not self._groups:
            return request
        catalog.require_known_in(connection, ScheduleRequest(groups_of(self._groups, sys.maxsize)))
        self._require_in_service(request)
        if not request.groups:
            raise Invalid("groups: they must take something of a host, beside what is shared.")
        held = {each.provider_id for each in mover.allocation_rows}
        nodes = {each.numa_node_id for each in self.tree.providers if each.id in held} - {None}
        narrow, of_pools = TopologyPolicy.RESTRICTED, policies_of(topologies(connection))
        is_allowed = policies.on_host(narrow, self.tree.root.aggregates, of_pools)
        if not mover.fields and len(nodes) == 1 and is_allowed:
            return dataclasses.replace(request, policy=narrow)
        return request

    def _require_in_service(self, request: ScheduleRequest) -> None:
        """Raise NoRoom if more would stay on a sharing provider that is out of service."""
        assert request.relocation
        beyond = staying.held_beyond(self._mover, request.relocation.stays)
        uuids = {uuid for (uuid, _), amount in beyond.items() if amount < 0}
        for each in (e for tree in self.trees.values() for e in tree.providers if e.uuid in uuids):
            is_out = out_of_service_among(self._fleet.connection, each.lineage, None)
            if is_out or each.is_marked_disabled:
                raise NoRoom(f"{each.name} is disabled, down or in maintenance, and gives no more.")

    def search(self, request: ScheduleRequest) -> choosing.Outcome:
        """Return the outcome for the consumer. What it holds is free, where it may use that."""
        mover, relocation = self._mover, request.relocation
        assert relocation
        own = [each for each in mover.allocation_rows if each[1:4] in relocation.kept]
        seen = self._fleet.returning(mover, own) if own else self._fleet
        who = NewConsumer(mover.uuid, mover.project_id, mover.user_id)
        request = request.for_consumers((who,))
        try:
            return choosing.choose(seen, request, relocating.stats_of(seen, request))
        except (UnknownName, AgainstTopology) as error:
            raise Immovable(mover.uuid, relocating.outdated(error)) from None

    def won(self, outcome: choosing.Outcome) -> Placement:
        """Lock a complete outcome's place together with the consumer's own, and return it."""
        (ranked,), _ = contention.lock_plans(self._fleet, outcome, self.trees.keys())
        return self.placement(outcome.ranking.state.request, ranked, outcome.view.domains)

    def placement(
        self, request: ScheduleRequest, ranked: RankedPlan, domains: DomainMap | None
    ) -> Placement:
        """Return a plan with what stays. A consumer without a request has a single group."""
        assert request.relocation
        mover, found = self._mover, results.placement_of(ranked, domains)
        for group, uuid, name, amount in request.relocation.stays:
            own = found.shares.setdefault(group, {}).setdefault(uuid, {})
            own[name] = own.get(name, 0) + amount
            found.numa_nodes.setdefault(group, [])
        if not mover.fields:
            providers = (each.provider for each in ranked.plan.inventories.values())
            nodes = sorted({node for each in found.numa_nodes.values() for node in each})
            found = found._replace(shares={"": found.allocations}, numa_nodes={"": nodes})
            found = found.located({each.uuid: each.location for each in providers})
        return found._replace(consumer_uuid=mover.uuid, gang=mover.gang)
