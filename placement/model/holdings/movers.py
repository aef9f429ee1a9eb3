"""A consumer as a move or a plan needs it, and the rule for which ones cannot move."""

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from placement.model.fleet.providers import Amounts, totals_of
from placement.model.holdings.moves import Move
from placement.model.requests.containers import is_pod
from placement.model.requests.scheduling import GangRules, Placement

# What `placement run` has sent when it did not send `movable`.
_RUN_TYPE, _RUN_GROUP = "JOB", "job"
_RUN_FIELDS = frozenset(("groups", "topology_policy", "in_tree", "ttl"))


class Allocation(NamedTuple):
    provider_id: int
    provider_uuid: str
    resource_class: str
    amount: int
    root_id: int
    is_shared: bool  # its provider is a sharing one


@dataclass(eq=False)
class Mover:
    id: int
    uuid: str
    generation: int
    project_id: str
    user_id: str
    consumer_type: str | None
    name: str | None
    gang: str | None
    ttl: int | None
    notice: str | None
    reservation: str | None
    movable: bool | None
    moved_at: int | None
    move_attempt: str | None
    request_digest: str | None
    shape: str | None
    # These four are JSON.
    request: str | None
    rules: str | None  # of its gang
    placement: str | None
    move: str | None
    has_run_out: bool
    is_stand_in: bool  # for an instance that Nova is migrating
    allocation_rows: list[Allocation] = field(default_factory=list)

    @property
    def allocations(self) -> dict[str, Amounts]:
        found: dict[str, Amounts] = {}
        for each in self.allocation_rows:
            found.setdefault(each.provider_uuid, {})[each.resource_class] = each.amount
        return found

    @functools.cached_property
    def totals(self) -> Counter[str]:
        return totals_of(self.allocations)

    @functools.cached_property
    def hosts(self) -> frozenset[int]:
        """The root ids of the trees in which it holds more than sharing providers."""
        return frozenset(each.root_id for each in self.allocation_rows if not each.is_shared)

    @property
    def host(self) -> int:
        """The root id of its host, if it has no `obstacle`."""
        (root_id,) = self.hosts
        return root_id

    @functools.cached_property
    def fields(self) -> dict[str, Any] | None:
        """Its request, unless that is not for what it holds, as after a class was renamed."""
        if not self.request:
            return None
        fields: dict[str, Any] = orjson.loads(self.request)
        asked = totals_of({name: e["resources"] for name, e in fields.get("groups", {}).items()})
        return fields if asked == self.totals else None

    @functools.cached_property
    def stored_placement(self) -> Placement | None:
        """Its `placement`, unless that is not what it holds."""
        found = Placement.from_stored_form(self.placement) if self.placement else None
        return found if found and found.allocations == self.allocations else None

    @functools.cached_property
    def under_way(self) -> Move | None:
        """Its `move`, if it is moving."""
        return Move.from_stored_form(self.move) if self.move else None

    @functools.cached_property
    def gang_rules(self) -> GangRules | None:
        """Those of its gang, if that has any."""
        found = GangRules.from_stored_form(self.rules) if self.rules else None
        return None if found == GangRules() else found

    @functools.cached_property
    def obstacle(self) -> str | None:
        """A sentence on why it cannot move, or None if it can."""
        if self.under_way:
            return f"It is moving to {self.under_way.target.host_name} already."
        if self.notice:
            return "Its lease has been given notice."
        if self.reservation:
            return "It is the claim of a reservation, or has a firm end."
        if is_pod(self.consumer_type, self.user_id):
            return "It is a pod, which its kubelet has laid out."
        if self.movable is not None and not self.movable:  # some drivers give 0
            return "It was scheduled with movable false, as pods and `placement run` jobs are."
        if self.movable is None and self._is_of_run():
            return "It is a job of `placement run`."
        if self.is_stand_in:
            return "It holds the old place of an instance that Nova is migrating."
        if len(self.hosts) != 1:
            return "It lies on several hosts." if self.hosts else "It has only sharing providers."
        return None

    def _is_of_run(self) -> bool:
        """Return whether it has all the marks of such a job. Anyone may use the type alone."""
        if not (self.consumer_type == _RUN_TYPE and self.ttl):
            return False
        if self.fields:
            return self.fields.keys() >= _RUN_FIELDS and [*self.fields["groups"]] == [_RUN_GROUP]
        return bool(self.stored_placement and [*self.stored_placement.shares] == [_RUN_GROUP])
