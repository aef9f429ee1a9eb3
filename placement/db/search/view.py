"""One request's view of the fleet."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from placement.db import locks
from placement.db.connection.driver import Prepared
from placement.db.search import alike_for_pods, filters
from placement.db.search.alike import Comparison, hashed, what_is_left
from placement.db.search.bookings import calendar_of
from placement.db.search.cache import TreeCache
from placement.db.search.labels import Label
from placement.db.search.loader import TreeLoader
from placement.db.search.maintenance import Closure
from placement.db.search.shape import Shape
from placement.db.search.stats import Stats
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import availability
from placement.db.sql.batches import BATCH_SIZE, KEYS
from placement.db.sql.conditions import AGGREGATES, TRAITS
from placement.db.tables import provider_aggregates
from placement.model.descriptions.pools import pod_scoped, policies_of
from placement.model.fleet.cpus import PCPU
from placement.model.holdings.reservations import NEVER, Window
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.search.calendar import Booking, Calendar
from placement.model.search.domain_rules import DomainRules
from placement.model.search.domains import DomainMap
from placement.model.search.host_table import (
    ClassSets,
    EqualHosts,
    Floats,
    HostTable,
    Ints,
    Kinds,
    Mask,
    Pinning,
    Totals,
    Usage,
)
from placement.model.search.loans import Bin, Loans
from placement.model.search.totals import Room
from placement.model.search.trees import NO_TREE, SearchContext, Tree

_MOST_COMPARED = 12  # classes. A request for more would push their columns out of the cache.
_MOST_LABELS = 8  # that rule hosts out. The search checks the others.
_member = provider_aggregates.c
_ROOTS_IN = Prepared(
    sa.select(_member.aggregate, _member.root_id).where(
        _member.aggregate.in_(KEYS), _member.provider_id == _member.root_id
    )
)


@dataclasses.dataclass(frozen=True, slots=True)
class Overlay:
    """How a view differs from the records. The parts apply in this order."""

    trees: Mapping[int, Tree] = dataclasses.field(default_factory=dict)  # as a change leaves them
    bookings: Sequence[Booking] = ()  # all that those trees then have
    window: Window | None = None  # only the bookings of this time take room, and all claims
    period: Window | None = None  # whose maintenance withholds hosts, in place of the present's
    is_empty: bool = False  # nothing is allocated or booked
    is_in_service: bool = False  # nothing is disabled, down or in maintenance


class FleetView:
    """The hosts' totals, the host filters and the trees, as one request needs them.

    On a snapshot, one host speaks for all equal hosts, and an answer that nothing fits is true of
    one moment. Outside one it offers only totals and trees, whose revisions tell that they are
    still those of the stats (optimistic reads), and raises NeedsSnapshot otherwise.
    """

    def __init__(
        self,
        connection: sa.Connection,
        cache: TreeCache,
        shape: Shape,
        stats: Stats,
        overlay: Overlay,
        request: ScheduleRequest | None = None,
    ) -> None:
        """It obeys what the `request` of the shape asks of domains."""
        self.connection, self._cache, self.shape, self.stats = connection, cache, shape, stats
        self._request, self.relocation = request, request.relocation if request else None
        self.needs = shape.needs(stats.shared)
        self._withheld = (
            availability.withheld_non_roots(connection) if stats.has_withheld_non_roots else {}
        )
        # A fingerprint knows nothing of uuids or of status.
        table = cache.columns.table(stats.reader, self.needs)
        if shape.containers and PCPU in self.needs:
            table = table.with_more_free(PCPU, self.pinning().odd_threads)
        self._stored = table.singling_out({*stats.roots.values(), *self._withheld.values()})
        # The root ids of those of the request's `hosts` that exist, by name.
        self.named = cache.names.root_ids(connection, shape.hosts, table) if shape.hosts else {}
        self._calendars: list[Calendar] = []  # at most one, which its other overlays share
        self._lay(overlay)

    def when_empty(self) -> "FleetView":
        return self._with(window=None, is_empty=True, is_in_service=True)

    def unclaimed(self) -> "FleetView":
        """Return it as empty as `when_empty` does, but with all that is withheld now."""
        return self._with(window=None, is_empty=True)

    @property
    def withholds_parts(self) -> bool:
        """Whether a host that is offered may lack a device or a sharing provider that it needs."""
        return bool(self._withheld or (self._may_share and len(self._withheld_roots)))

    def in_service(self) -> "FleetView":
        return self._with(is_in_service=True)

    def during(self, window: Window) -> "FleetView":
        return self._with(window=window, period=window)

    def unbooked(self) -> "FleetView":
        return self._with(window=NEVER)

    @property
    def window(self) -> Window | None:
        return self._overlay.window

    @property
    def changed(self) -> Set[int]:
        """The root ids of the trees that it shows after a change set."""
        return self._overlay.trees.keys()

    def calendar(self) -> Calendar:
        self.stats.require_snapshot()
        if not self._calendars:
            stored = functools.partial(self._cache.get, self.connection)
            calendar = self._cache.calendar.get(self.connection, self._stored, stored)
            if trees := self._overlay.trees:
                newer = Calendar.of(trees.values(), self._overlay.bookings)
                calendar = calendar.updated(np.array(list(trees)), newer)
            self._calendars.append(calendar)
        return self._calendars[0]

    def loans(self, name: str, by: Bin) -> Loans:
        """Return what preemptible claims have of a class, as it is stored."""
        return self._cache.loans.get(self._on_snapshot(), self._stored, name, by)

    def needed_on_one_node(self, name: str) -> Floats:
        """Return how much of a class each host must have on one NUMA node, under its policy."""
        shape, found = self.shape, np.full(len(self.table), self.needs[name].on_one_numa_node)
        for policy, hosts in self._policies().items() if not shape.containers else ():
            own = shape._replace(policy=policy).needs(self.stats.shared)
            found[hosts] = np.maximum(found[hosts], own[name].on_one_numa_node)
        return found.astype(np.float64)

    def read_again(self, writer: sa.Connection, read: Mapping[int, Tree]) -> dict[int, Tree]:
        """Return this view's trees as they are now that `writer` has locked them.

        One that is newer is shown without the overlay's change set, which may no longer hold.
        """
        trees = locks.read_again(writer, read)
        newer = [tree for root_id, tree in trees.items() if tree is not read[root_id]]
        if self.window and newer:
            calendar = calendar_of(writer, newer)
            trees |= {tree.root.id: calendar.tree_during(self.window, tree) for tree in newer}
        return trees

    def _with(self, **changes: Any) -> "FleetView":
        other = copy.copy(self)
        other._lay(dataclasses.replace(self._overlay, **changes))
        return other

    def _lay(self, overlay: Overlay) -> None:
        """Work out the table, the trees and the host filters that the overlay gives."""
        self._overlay, stats = overlay, self.stats
        self.domain_rules: DomainRules | None = None  # if it is asked to schedule on a topology
        if (request := self._request) and (stats.topology or request.gang_rules.of_domains):
            self.domain_rules = DomainRules.of(self.domains, request, overlay.is_empty)
        self.table = self._stored.with_trees(overlay.trees)
        steps: list[Callable[[Tree], Tree]] = []
        if overlay.trees:
            steps.append(lambda tree: overlay.trees.get(tree.root.id, tree))
        if overlay.window and stats.has_bookings:
            calendar = self.calendar()
            self.table = calendar.table_during(overlay.window, self.table)
            steps.append(functools.partial(calendar.tree_during, overlay.window))
        if overlay.is_empty:
            # Once they are empty, the hosts of a kind are equal.
            kinds = self._kinds().when_empty.astype(np.int64)
            prints = np.where(self._is_singled_out(), self.table.root_ids, kinds)
            self.table = dataclasses.replace(self.table.when_empty(), fingerprints=prints)
            steps.append(Tree.when_empty)
        withheld = frozenset(() if overlay.is_in_service else self._withheld)
        # SQL knows nothing of overlays, so under one it asks only what an empty host would offer.
        self.tree_conditions = TreeConditions(
            stats.has_states and not overlay.is_in_service, bool(withheld), as_if_empty=bool(steps)
        )
        self._verdicts: dict[int, bool] = {}  # of the host filters, by `alike`
        self._alike: dict[int, Ints] = {}
        self._withheld_roots = stats.withheld_roots(overlay.period)[
            : 0 if overlay.is_in_service else None
        ]
        self._may_share = self.shape.may_share(stats.shared)
        self.loader = TreeLoader(
            self.connection,
            self._cache,
            self.table,
            self._withheld_roots,
            SearchContext(stats.roots, withheld=withheld, pod_scoped=pod_scoped(stats.pools)),
            with_sharing_providers=self._may_share,
            on_snapshot=stats.on_snapshot,
            seen_as=steps,
        )

    @property
    def context(self) -> SearchContext:
        return self.loader.context

    def confined_to(self) -> Mask | None:
        """Return the hosts that `in_tree`, `hosts`, domains and a gang leave, or None for all."""
        table, shape, rules = self.table, self.shape, self.domain_rules
        uuids = shape.confining_uuids(self.stats.shared)
        masks = [table.root_ids == self.stats.roots.get(uuid, NO_TREE) for uuid in uuids]
        masks += [table.among(self.named.values())] if shape.hosts else []
        masks += [table.among(shape.only_on)] if shape.only_on else []
        masks += [~table.among(shape.not_on)] if shape.not_on and not self._overlay.is_empty else []
        masks += [~table.among(shape.leaves)] if shape.leaves else []
        masks += (self.having(Label(AGGREGATES, each, on_root=False)) for each in shape.reaches)
        masks += [rules.allowed[rules.domains.leaves]] if rules and rules.confinements else []
        return functools.reduce(np.logical_and, masks) if masks else None

    def with_room(self) -> Mask:
        """Return the hosts whose totals are enough, among those that the request is confined to."""
        hosts, confined = self.table.with_room(self.needs), self.confined_to()
        return hosts if confined is None else hosts & confined

    def offered(self) -> Mask:
        """Return the hosts whose roots are offered."""
        return ~self.table.among(self._withheld_roots)

    @property
    def closures(self) -> list[Closure]:
        """The maintenance that withholds hosts from this view."""
        return [] if self._overlay.is_in_service else self.stats.closures_in(self._overlay.period)

    def awaiting_maintenance(self) -> Mask | None:
        """Return the hosts whose maintenance a claim would run into, or None if there are none.

        That of a sharing provider with a wanted class counts for all the hosts that it serves.
        """
        if self.window or not self.stats.closures:
            return None
        ahead = [
            e.root_ids for e in self.stats.closures if e.maintenance.window.start > self.stats.now
        ]
        if not ahead:
            return None
        last = self.table.among(np.concatenate(ahead))
        if shared := self.stats.shared:
            offering = np.any([self.totals_of(name).capacity > 0 for name in shared], axis=0)
            closing = set(self.table.root_ids[last & offering].tolist())
            by_aggregate = self.table.sharing.by_aggregate.items() if closing else ()
            if served := frozenset(name for name, own in by_aggregate if closing.intersection(own)):
                last |= self.having(Label(AGGREGATES, served, on_root=False))
        return last

    def eligible(self) -> Mask:
        """Return the hosts that are worth a search: they are offered, and have room and labels."""
        return self.suitable(self.with_room())

    def able(self) -> Mask:
        """Return the hosts that would be `eligible` if nothing were allocated or booked."""
        hosts, confined = self.table.when_empty().with_room(self.needs), self.confined_to()
        return self.suitable(hosts if confined is None else hosts & confined)

    def suitable(self, hosts: Mask) -> Mask:
        """Return those of the hosts that are offered, and have the request's labels."""
        root = self.shape.root
        if len(self._withheld_roots):
            hosts &= self.offered()
        if self.shape.is_schedule:
            hosts &= self._kinds().is_marked_disabled == 0
        for table, wanted in (TRAITS, root.traits), (AGGREGATES, root.aggregates):
            for names in dict.fromkeys(wanted.required):
                hosts &= self.having(Label(table, names, on_root=True))
            if wanted.forbidden:
                hosts &= ~self.having(Label(table, wanted.forbidden, on_root=True))
        return self.with_labels(hosts)

    def with_labels(self, hosts: Mask) -> Mask:
        """Return those of the hosts on which some provider has each of the groups' labels."""
        for table, names in filters.required_labels(self.shape, self.stats.shared)[:_MOST_LABELS]:
            hosts = hosts & self.having(Label(table, names, on_root=False))
        return hosts

    def having(self, label: Label) -> Mask:
        return self._cache.labels.having(self.stats.reader, label, self._on_snapshot)

    @functools.cached_property
    def domains(self) -> DomainMap | None:
        """Where the hosts lie, if the fleet has a topology."""
        revisions, rows = self.stats.topology, self.stats.reader.rows
        return revisions and self._cache.domains.get(rows, revisions, self._on_snapshot)

    def _on_snapshot(self) -> sa.Connection:
        self.stats.require_snapshot()
        return self.connection

    def members(self, aggregates: Collection[str]) -> dict[str, Ints]:
        """Return the rows of the hosts whose roots are in each of the aggregates."""
        self.stats.require_snapshot()
        root_ids: dict[str, list[int]] = {each: [] for each in aggregates}
        for aggregate, root_id in _ROOTS_IN.rows_for(self.connection, sorted(aggregates)):
            root_ids[aggregate].append(root_id)
        return {each: self.table.root_ids.searchsorted(own) for each, own in root_ids.items()}

    def alike(self, consumers: int = 1) -> Ints:
        """Return a number for each host, which is the same for those that are alike.

        They hold as many consumers, up to so many. See db/search/alike.py.
        """
        if consumers not in self._alike:
            is_compared = len(self.shape.classes) <= _MOST_COMPARED
            is_compared &= not (self.shape.containers and self._overlay.is_empty)
            self._alike[consumers] = (
                self._compare(consumers) if is_compared else self.table.fingerprints
            )
        return self._alike[consumers]

    def most_consumers(self, at_most: int) -> Ints:
        """Return an upper bound on the consumers of each host, by its sums and its NUMA nodes'."""
        most = self.table.most_copies(self.needs, at_most)
        if len(self.shape.classes) <= _MOST_COMPARED:
            comparison = Comparison(self.shape, self.stats.shared, self._policies())
            when_empty = functools.partial(self._usage, is_empty=True)
            is_told = self._is_indexed()
            if self.shape.containers:
                is_told &= self.pinning().odd_threads == 0
            most = np.where(is_told, comparison.tightened(most, self._usage, when_empty), most)
        return most.astype(np.int64)

    def judged_alone(self) -> Mask:
        """Return the hosts whose number in `alike` tells what they hold, at any time."""
        return self._is_indexed() & ~self._is_singled_out() & (not self._may_share)

    def _compare(self, consumers: int) -> Ints:
        shape, policies, usage = self.shape, self._policies(), self._usage
        if shape.containers:
            room, is_told = alike_for_pods.compare(
                shape, policies, consumers, usage, self.pinning()
            )
            return np.where(
                is_told, self._by_kind(room, *policies.values()), self.table.fingerprints
            )
        comparison = Comparison(shape, self.stats.shared, policies, consumers)
        room = comparison.of(self._kinds(), usage, functools.partial(usage, is_empty=True))
        return self._by_kind(room, *policies.values())

    def pinning(self) -> Pinning:
        return self._cache.columns.pinning(self.stats.reader)

    def _by_kind(self, *more: NDArray[Any]) -> Ints:
        """Return a hash of `more`, and of what the request can tell of each host's kind.

        A host that is not as the index has it has its fingerprint.
        """
        kinds, shape = self._kinds(), self.shape
        wanted = (each.aggregates for each in (shape.root, *shape.groups))
        named = {names for e in wanted for names in (*e.required, e.forbidden) if names}
        if self.tree_conditions.as_if_empty and not self._overlay.is_empty:
            own = [kinds.when_empty]  # which the host filters then ask about
        elif self._may_share or len(named) > _MOST_LABELS:
            own = [kinds.with_aggregates]
        elif named:
            own = [np.where(kinds.has_aggregates_below, kinds.with_aggregates, kinds.structure)]
            own += (self.having(Label(AGGREGATES, e, on_root=True)).astype(float) for e in named)
        else:
            own = [kinds.structure]
        return np.where(self._is_indexed(), hashed(*own, *more), self.table.fingerprints)

    def _is_indexed(self) -> Mask:
        """Return the hosts that are as the index has them, which knows nothing of overlays."""
        is_as_stored: Mask = self.table.fingerprints == self.stats.reader.rows.fingerprints
        return ~self._is_singled_out() if self._overlay.is_empty else is_as_stored

    def _kinds(self) -> Kinds:
        return self._cache.columns.kinds(self.stats.reader)

    def _usage(self, name: str, is_empty: bool = False) -> Usage:
        is_empty |= self._overlay.is_empty
        return self._cache.columns.usage(self.stats.reader, name, when_empty=is_empty)

    def _is_singled_out(self) -> Mask:
        is_own: Mask = self._stored.fingerprints == self._stored.root_ids
        return is_own

    def _policies(self) -> dict[TopologyPolicy | None, Mask]:
        """Return the hosts under each topology policy, which is their pool's or the request's."""
        of_pools = policies_of(self.stats.pools)
        found: dict[TopologyPolicy | None, Mask] = {}
        rest = np.ones(len(self.table), np.bool_)
        for policy in sorted(set(of_pools.values()) - {self.shape.policy}):
            aggregates = frozenset(each for each in of_pools if of_pools[each] is policy)
            found[policy] = self.having(Label(AGGREGATES, aggregates, on_root=True))
            rest &= ~found[policy]
        return found | {self.shape.policy: rest}

    def totals_of(self, resource_class: str) -> Totals:
        """Return the totals of any class, also of one that sharing providers have."""
        if self.window and (own := self.table.totals.get(resource_class)) and own.capacity.any():
            return own
        table = self.stored_table([resource_class])
        if self.window and self.stats.has_bookings:
            table = self.calendar().table_during(self.window, table)
        return table.totals[resource_class]

    def stored_table(self, classes: Collection[str]) -> HostTable:
        """Return the table with any classes' totals, whatever window this view shows."""
        totals = {name: self._cache.columns.totals(self.stats.reader, name) for name in classes}
        return dataclasses.replace(self._stored, totals=totals).with_trees(self._overlay.trees)

    def class_sets(self) -> ClassSets:
        return self._cache.columns.class_sets(self.stats.reader)

    def capacities(self, classes: Iterable[str]) -> dict[str, Room]:
        return self._cache.columns.capacities(self.stats.reader, classes)

    def offers(self, hosts: Mask) -> EqualHosts:
        """Return the sets of hosts in which the same providers have some of the classes free."""
        prints = self.table.fingerprints
        if len(classes := self.shape.classes) <= _MOST_COMPARED:
            prints = self._by_kind(*what_is_left([*map(self._usage, classes)]))
        return EqualHosts.by(prints, hosts)

    def of_one_kind(self, hosts: Mask) -> EqualHosts:
        """Return the sets of hosts that have the same providers and sharing providers."""
        return EqualHosts.by(self._by_kind() if hosts.any() else self.table.root_ids, hosts)

    def pass_filters(self, rows: Ints) -> Mask:
        """Return which of these rows pass the host filters. SQL judges one of all alike hosts."""
        self.stats.require_snapshot()
        prints, verdicts = self.alike()[rows].tolist(), self._verdicts
        by_print = dict(zip(prints, self.table.root_ids[rows].tolist(), strict=True))
        if asked := {root: each for each, root in by_print.items() if each not in verdicts}:
            passing = filters.passing(
                self.connection, self.shape, self.stats.shared, self.tree_conditions, asked
            )
            verdicts |= {each: root_id in passing for root_id, each in asked.items()}
        return np.fromiter(map(verdicts.__getitem__, prints), np.bool_, len(prints))

    def load(self, root_ids: Sequence[int] | Ints, ahead: Sequence[int] = ()) -> dict[int, Tree]:
        """Return the trees by root id and in the same order. It may read some others `ahead`."""
        return self.loader.load(self.table.revisions_of(root_ids), ahead)

    def load_rows(self, rows: Ints) -> dict[int, Tree]:
        """Return what `load` does for these rows."""
        return self.load(self.table.root_ids[rows])

    def each_tree(self, rows: Ints) -> Iterator[Tree]:
        """Yield the rows' trees, loading a batch at a time so that they are never all held."""
        for start in range(0, len(rows), BATCH_SIZE):
            yield from self.load_rows(rows[start : start + BATCH_SIZE]).values()
