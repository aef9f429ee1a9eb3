"""Finding the hosts that came nearest to serving a request, and saying what each lacks.

The totals give every host's shortfall, so the nearest are those of the whole fleet. They know
nothing of traits, so with those they are lower bounds for a best-first search.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from placement.db.search.labels import Label
from placement.db.search.view import FleetView
from placement.db.sql.conditions import AGGREGATES
from placement.engine.near_misses import Miss, shortfall_with_traits
from placement.engine.numa.group_traits import without_inheritance
from placement.engine.numa.host import Host, host_of
from placement.model.errors import listed
from placement.model.requests.explanations import no_such_hosts
from placement.model.requests.queries import Group
from placement.model.search.host_table import Floats, Ints
from placement.model.search.trees import ProviderNode, Tree
from placement.service.consumer_side.search.explain.filter_counts import FilterCounts
from placement.service.reads.providers import why_marked, why_withheld

_EXAMINED, _SHOWN = 20, 5
_MOST_FOR_TRAITS = 1000  # sets of equal hosts that are loaded to learn what they have with a trait
_ROOMIEST_AGGREGATES = 5  # of sharing providers, whose hosts are credited with their room

Diagnosis = Callable[[Host, Sequence[Group]], Miss | None]


class _Distance(NamedTuple):
    """How far a host is from serving the request. Distances compare field by field."""

    lacks_label: bool  # a required trait or aggregate, which no release would bring
    shortfall: float
    minus_passed: int


def near_misses(counts: FilterCounts, last_step: str, diagnose: Diagnosis) -> list[Miss]:
    """Return a sentence on each of the few hosts that lack the least, the nearest first."""
    view, in_service = counts.view, counts.view.in_service()
    rows, distances = _nearest(counts, in_service)
    hosts = _hosts(in_service, rows)
    states, found = _states(view, hosts), []
    constraints = [*map(counts.description, counts.filters), last_step]
    for (tree, host), row, distance in zip(hosts.items(), rows, distances, strict=True):
        passed = counts.passed[row]
        miss = diagnose(host, view.shape.groups) if passed >= _label_filters(counts) else None
        if not distance.lacks_label and (withheld := _withheld(tree, host, states)):
            offered = host.copy(lambda e: e.free * states.keys().isdisjoint(e.provider.lineage))
            now = miss and diagnose(offered, view.shape.groups)
            miss = _with_status(tree.root, miss, now, *withheld)
        miss = miss or Miss(0.5, f"{tree.root.name} does not meet: {constraints[passed]}")
        found.append((distance, miss.shortfall, row, miss))
    return [*(miss for *_, miss in sorted(found)[:_SHOWN]), *_unknown_names(view)]


def _hosts(view: FleetView, rows: Ints) -> dict[Tree, Host]:
    sharing, classes = view.context.sharing_providers, view.shape.classes
    trees = view.load_rows(rows).values()
    hosts = {e: host_of(e, sharing(e.aggregates), classes, lambda _: True, {}) for e in trees}
    if view.shape.is_schedule or not any(each.traits for each in view.shape.groups):
        return hosts
    return {tree: without_inheritance(host) for tree, host in hosts.items()}


def _label_filters(counts: FilterCounts) -> int:
    """Return how many of the first filters ask only for traits and aggregates."""
    return sum(1 for _ in itertools.takewhile(lambda e: not e.asked.resources, counts.filters))


def _nearest(counts: FilterCounts, in_service: FleetView) -> tuple[Ints, list[_Distance]]:
    """Return the rows of the nearest hosts, of which few are equal, and how far each is.

    Hosts that lack a label come up only if all do.
    """
    view = counts.view
    rows = (equal := view.table.equal_hosts(counts.hosts)).firsts
    passed = counts.passed[rows]
    lacks_label = (passed < _label_filters(counts)) | ~view.with_labels(counts.hosts)[rows]
    shortfalls = np.where(lacks_label, 0, _shortfalls(view, rows))
    keys = rows, -passed, shortfalls, lacks_label
    order = np.lexsort(keys)
    if any(each.traits for each in view.shape.groups) and not lacks_label.all():
        order = _count_traits(in_service, rows, order[~lacks_label[order]], shortfalls)
        order = order[np.lexsort([each[order] for each in keys])]
    order = order[:_EXAMINED]
    chosen, distances = list[int](), []
    for at in order[lacks_label[order] == lacks_label[order[:1]]].tolist():
        count = min(equal.sizes[at], _SHOWN if len(chosen) < _SHOWN else 1)
        chosen += equal.rows[equal.starts[at] :][:count].tolist()
        distances += [_Distance(lacks_label[at], shortfalls[at], -passed[at])] * count
    return np.array(chosen, np.int64), distances


def _count_traits(view: FleetView, rows: Ints, order: Ints, shortfalls: Floats) -> Ints:
    """Raise the shortfalls by what is lacking with traits, and return the positions so treated.

    It goes in `order`, until no later row can be among the nearest.
    """
    end = 0
    while end < min(len(order), _MOST_FOR_TRAITS):
        if end and np.sort(shortfalls[order[:end]])[_SHOWN - 1] <= shortfalls[order[end]]:
            break
        some, end = order[end : 2 * end + _EXAMINED], 2 * end + _EXAMINED
        own = [
            shortfall_with_traits(e, view.shape.groups) for e in _hosts(view, rows[some]).values()
        ]
        shortfalls[some] = np.maximum(shortfalls[some], own)
    return order[:end]


def _shortfalls(view: FleetView, rows: Ints) -> Floats:
    """Return the fraction that each row lacks of each amount, summed over the classes."""
    shortfalls = np.zeros(len(rows))
    for name, need in view.shape.needs(frozenset()).items():
        totals = view.totals_of(name)
        shared = _shared_room(view, totals.free)[rows] if name in view.stats.shared else 0
        pairs = zip(totals, need, strict=False)
        lacking = (1 - np.maximum(free[rows], shared) / amount for free, amount in pairs if amount)
        shortfalls += np.maximum.reduce([np.zeros(len(rows)), *lacking])
    return shortfalls


def _shared_room(view: FleetView, free: Floats) -> Floats:
    """Return what each host could draw on one of the roomiest sharing providers of a class."""
    table, rooms = view.table, np.zeros(len(view.table))
    by_aggregate = sorted(
        (free[table.root_ids.searchsorted(root_ids)].max(), aggregate)
        for aggregate, root_ids in table.sharing.by_aggregate.items()
    )
    for room, aggregate in by_aggregate[-_ROOMIEST_AGGREGATES:]:
        rooms[view.having(Label(AGGREGATES, frozenset([aggregate]), on_root=False))] = room
    return rooms


def _unknown_names(view: FleetView) -> Iterator[Miss]:
    if names := view.shape.hosts - view.named.keys():
        yield Miss(1, no_such_hosts(names))
    if uuids := {*view.shape.confining_uuids(view.stats.shared)} - view.stats.roots.keys():
        yield Miss(1, f"No provider has the uuid {listed(uuids)}")


def _states(view: FleetView, hosts: dict[Tree, Host]) -> dict[int, str]:
    """Return, by id, the word for each of the hosts' providers that is itself withheld."""
    every = {each.id: each for tree in hosts for each in tree.providers}
    for host in hosts.values():
        every |= {e.provider.id: e.provider for own in host.inventories.values() for e in own}
    marked = why_marked(every.values()) if view.shape.is_schedule else {}
    ids = {above for each in every.values() for above in each.lineage}
    closed = {
        root_id: str(each.maintenance)
        for each in reversed(view.closures)
        for root_id in ids.intersection(each.root_ids.tolist())
    }
    return why_withheld(view.connection, ids if view.stats.has_states else ()) | marked | closed


def _withheld(tree: Tree, host: Host, states: dict[int, str]) -> tuple[ProviderNode, str] | None:
    """Return the highest provider that withholds the host or one of its inventories, and how."""
    own = {each.id: each for each in tree.providers}
    holders = (each.provider for inventories in host.inventories.values() for each in inventories)
    for holder in (tree.root, *holders):
        for above in filter(states.__contains__, holder.lineage):
            return own.get(above, holder), states[above]
    return None


def _with_status(
    root: ProviderNode, miss: Miss | None, now: Miss | None, withheld: ProviderNode, state: str
) -> Miss:
    """Return the miss of a host that is withheld, or that cannot use a provider which is.

    `miss` is what it would lack with everything in service, and `now` what it lacks as it is.
    """
    if not miss:
        subject = (
            root.name if withheld is root else f"{root.name} cannot use {withheld.name}, which"
        )
        return Miss(0, f"{subject} is {state}")
    if withheld is not root and now == miss:
        return miss
    words = now.words if now and withheld is not root else miss.words
    return miss._replace(words=f"{words}, and {withheld.name} is {state}")
