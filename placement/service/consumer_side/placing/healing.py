"""Booking copies anew that are at risk, for the same window and request.

They are chosen on a snapshot without them, so that what is still good of their places can be had.
If not all fit, they are divided and tried again, since those that stay keep their room.
"""

import dataclasses
import itertools
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from placement.db import locks
from placement.model.changes import ChangeSet
from placement.model.errors import AgainstTopology, Conflict, UnknownName
from placement.model.holdings.quotas import Quota
from placement.model.holdings.reservations import CopyKey, Window
from placement.model.names import COMPUTE_STATUS_DISABLED, NUMA_ROOT, SHARES_VIA_AGGREGATE
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import (
    Affinity,
    Members,
    NewConsumer,
    Placement,
    ScheduleRequest,
    TopologyPolicy,
)
from placement.service.consumer_side.placing import results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.placing.contention import Outrun
from placement.service.consumer_side.placing.slices import (
    in_whole_slices,
    matched,
    mates_of,
    slices_of,
)
from placement.service.consumer_side.search import gangs, windows
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import quotas, reservations, risks
from placement.service.reads.providers import root_ids_of

_NO_CAPABILITIES = {COMPUTE_STATUS_DISABLED, NUMA_ROOT, SHARES_VIA_AGGREGATE}


class Healing:
    """Finds new places for some copies of one reservation, which is locked, as is its gang."""

    def __init__(self, fleet: Attempt, row: Any, only_on: frozenset[int] = frozenset()) -> None:
        """If there are root ids in `only_on`, the places are on those hosts."""
        fleet.pin()
        self._fleet, self._row, self._only_on = fleet, row, only_on
        self._stored = reservations.copies_of(fleet.connection, [row.uuid])
        request = reservations.requests_of(fleet.connection, [row.uuid]).get(row.uuid)
        placements = list(self._stored.values())
        self._request = request or _like(placements, risks.Providers(fleet.connection, placements))
        own = quotas.find(fleet.connection, row.project_id)
        self._over = {name: e.used[name] - limit for e in own for name, limit in e.limits.items()}
        self.rebooked: dict[CopyKey, Placement] = {}
        self.obstacle: str | None = None  # beside room and quota, if it has met one
        self._revisions: dict[int, int] = {}  # of the trees that those places rest on

    def rebook(self, keys: Sequence[CopyKey], most: int) -> None:
        """Add places for as many of the copies as it can to `rebooked`, until that has `most`.

        Where their domain has no room, the sound copies that must stay beside them move too.
        """
        while left := [each for each in keys if each not in self.rebooked]:
            self._divide(left, most)
            if self.rebooked.keys().isdisjoint(left):  # or else they may have made room for others
                break
        if not left or self._only_on:
            return
        claimed = [key for key, each in self._stored.items() if each.consumer_uuid]
        if rule := self._request.slice:
            movable = {*slices_of(left, rule)}.difference(slices_of(claimed, rule))
            self._divide(sorted(movable), sys.maxsize)
        if self._request.within and not claimed and not self.rebooked.keys() >= {*left}:
            self._try(sorted({*self._stored, *keys}))

    def _divide(self, keys: Sequence[CopyKey], most: int) -> None:
        if not keys or len(self.rebooked) >= most:
            return
        rule = self._request.slice
        first = in_whole_slices(keys, rule) if rule else keys
        first = (first or keys)[: most - len(self.rebooked)]
        if len(first) == len(keys):
            first = self._try(keys)
        if 0 < len(first) < len(keys):
            self._divide(first, most)
            self._divide([*itertools.filterfalse(set(first).__contains__, keys)], most)

    def lock(self, more: Mapping[int, int]) -> None:
        """Lock the trees, and `more` with their revisions. It raises Outrun if one has changed."""
        wanted = {**more, **self._revisions}
        locked = locks.try_to_lock_trees(
            self._fleet.writer, wanted, wait=not self._fleet.trees_to_lock
        )
        if locked != wanted or not more.items() <= wanted.items():
            raise Outrun(set(wanted))

    def _try(self, keys: Sequence[CopyKey]) -> Sequence[CopyKey]:
        """Return those of the copies that fit if all give up their places. Rebook all or none.

        They are whole slices, or else have none.
        """
        given_up = set(keys)
        rebooked = {key: e for key, e in self.rebooked.items() if key not in given_up}
        changes = ChangeSet(dropped_copies=self._stored.keys() & keys, rebooked=rebooked)
        after = self._fleet.after(changes)
        others = {key: e for key, e in (self._stored | rebooked).items() if key not in given_up}
        root_ids = root_ids_of(after.connection, {each.host_uuid for each in others.values()})
        hosts = {key: root_ids[each.host_uuid] for key, each in others.items()}
        mates = mates_of(keys, hosts, self._request.slice) if self._request.slice else {}
        if 0 < len(mates) < len(keys):
            return list(mates)
        try:
            outcome = self._outcome(after, keys, Members((*hosts.values(),), (*mates.values(),)))
        except (Conflict, UnknownName, AgainstTopology) as error:
            # Its gang's rules are no longer met, or its request names what has been deleted.
            self.obstacle = str(error)
            return []
        if not outcome:
            return []
        plans, is_allowed = outcome.ranked_plans, outcome.is_allowed
        plans = plans[: len(keys) // 2] if outcome.is_complete and not is_allowed else plans
        fitting = matched(keys, plans, mates, outcome.view.domain_rules)
        if is_allowed:
            for key, each in zip(fitting, plans, strict=True):
                self.rebooked[key] = results.placement_of(each, outcome.view.domains)
            trees = set(outcome.view.changed).union(*(each.plan.root_ids for each in plans))
            self._revisions |= outcome.view.table.revisions_of(sorted(trees))
        return fitting

    def _outcome(self, after: Snapshot, keys: Sequence[CopyKey], others: Members) -> Outcome | None:
        """Return the search for the copies beside the others, or None if no host is allowed."""
        row = self._row
        copies = (NewConsumer("", row.project_id, row.user_id),) * len(keys)
        request = gangs.beside(after, self._request.for_consumers(copies), row.gang, others)
        if only_on := self._only_on:
            if not (only_on := only_on & (request.only_on or only_on)):
                return None
            request = dataclasses.replace(request, only_on=only_on)
        stats = after.stats(request)
        stats = stats._replace(quotas=[self._eased(each, keys) for each in stats.quotas])
        return windows.within_quota(after, request, stats, Window(row.starts_at, row.ends_at))

    def _eased(self, quota: Quota, keys: Sequence[CopyKey]) -> Quota:
        """Return a quota that may be passed by what the copies leave, or by as much as it is now.

        The project's other bookings may keep those units closed. It would otherwise be stranded.
        """
        old = (
            self._stored[each].totals for each in {*self.rebooked, *keys} if each in self._stored
        )
        return quota.minus(sum(old, Counter[str]()) | Counter(self._over))


def _like(placements: Sequence[Placement], present: risks.Providers) -> ScheduleRequest:
    """Return a request for equals of some copies, whose own request was not stored.

    It asks for all that theirs can have: their amounts and alignment, the traits and aggregates
    that they have in common, and as many hosts.
    """
    first, groups = placements[0], {}
    for name, shares in first.shares.items():
        traits = frozenset.intersection(
            *(
                frozenset().union(*(present.by_uuid[uuid].all_traits for uuid in each.shares[name]))
                for each in placements
            )
        )
        amounts = first._replace(shares={name: shares}).totals
        groups[name] = Group(tuple(amounts.items()), NameFilter.all_of(traits - _NO_CAPABILITIES))
    hosts = {present.by_uuid[each.host_uuid] for each in placements}
    policy, affinity = TopologyPolicy.NONE, Affinity.ANY
    if all(len(nodes) < 2 for each in placements for nodes in each.numa_nodes.values()):
        is_one = all(len(set().union(*each.numa_nodes.values())) < 2 for each in placements)
        policy = TopologyPolicy.SINGLE_NUMA_NODE
        policy = TopologyPolicy.POD_LEVEL if is_one and len(groups) > 1 else policy
    if len(placements) > 1 and len(hosts) in (1, len(placements)):
        affinity = Affinity.SAME_HOST if len(hosts) == 1 else Affinity.DIFFERENT_HOSTS
    member_of = NameFilter.all_of(frozenset.intersection(*(each.aggregates for each in hosts)))
    return ScheduleRequest(groups, policy, affinity=affinity, member_of=member_of)
