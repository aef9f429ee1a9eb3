"""Choosing among the layouts on one host that have the same rank.

The parts that have a choice of devices go first, the largest first. Then each consumer's other
parts are moved, together and one alignment unit at a time. `local_search` makes each move, within a
soft budget.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.devices import Devices, Scope, Users
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Layout, Part, ResidualHost, width_of
from placement.engine.numa.local_search import Distances, LocalSearch, scopes_of
from placement.engine.numa.locality import flaws_of
from placement.engine.numa.splits import Split


def arrange(
    host: Host, aligner: Aligner, layout: Layout, earlier: Iterable[Split], budget: Budget
) -> Layout:
    """Return the best layout found that is no wider, and has all that the parts require.

    `earlier` has what other parts of the same request have taken of the host.
    """
    devices = Devices(host)
    choosing = devices.with_a_choice(layout)
    if not choosing and len(host.numa_nodes) < 2:
        return layout
    consumers: dict[int, list[Part]] = defaultdict(list)
    for part in layout:
        consumers[part.consumer].append(part)
    distances, settled = Distances(host.numa_nodes), set[Part]()

    def search() -> LocalSearch:
        residual, steps = ResidualHost(host, layout), SoftBudget(budget)
        return LocalSearch(residual, consumers, aligner, distances, devices, steps)

    if choosing:
        every = (scope for own in consumers.values() for scope in scopes_of(aligner, own))
        scopes = devices.largest_first(each for each in every if not choosing.isdisjoint(each))
        layout = _choose_devices(search, devices, scopes, devices.users(earlier))
        settled.update(*scopes)
    imperfect = [
        consumer
        for consumer, own in consumers.items()
        if not settled.issuperset(own) and not _is_ideal({e: layout[e] for e in own}, distances)
    ]
    if not imperfect or len(host.numa_nodes) < 2:
        return layout
    others = search()
    for consumer in imperfect:
        others.improve_consumer(consumer, settled)
    return others.residual.layout


def _choose_devices(
    search: Callable[[], LocalSearch], devices: Devices, scopes: Sequence[Scope], users: Users
) -> Layout:
    """Return a layout in which the scopes have chosen afresh or, if that fails, in place."""
    found = len(scopes) > 1 and devices.best_order(scopes, lambda e: _afresh(search(), e, users))
    return found or _in_place(search(), scopes, users)


def _afresh(search: LocalSearch, scopes: Sequence[Scope], earlier: Users) -> Layout | None:
    """Return a layout in which each scope has chosen from all that those before it have left.

    Moved one at a time, scopes would keep each other from the subtrees that they straddle. This is
    greedy, so it returns None if one finds no room, or if the layout is worse than the present one.
    """
    residual, devices, users = search.residual, search.devices, earlier.copy()
    before = dict(residual.layout)
    for scope in scopes:
        residual.switch_to(scope[0].consumer)
        residual.give_back(scope)
    for scope in scopes:
        if not search.place(scope):
            return None
        search.improve(scope, users)
        users.update(devices.users(residual.layout[each] for each in scope))
    after = residual.layout
    old, new = ((search.width(each), devices.closeness(each.values())) for each in (before, after))
    return after if new <= old else None


def _in_place(search: LocalSearch, scopes: Sequence[Scope], earlier: Users) -> Layout:
    """Return a layout in which each scope has moved to the best of what all the others leave."""
    layout, devices = search.residual.layout, search.devices
    users = earlier + devices.users(layout.values())
    for scope in scopes:
        users.subtract(devices.users(layout[each] for each in scope))
        search.improve(scope, users)
        users.update(devices.users(layout[each] for each in scope))
    return layout


def _is_ideal(layout: Layout, distances: Distances) -> bool:
    splits = layout.values()
    widths = [width_of(splits)] if distances.are_known else (width_of([each]) for each in splits)
    return max(widths) == 1 and not any(flaws_of(layout))
