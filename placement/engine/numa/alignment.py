"""Choosing cells for each cluster of parts, as few in all as its policy and the host allow."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.cell_sets import Supply
from placement.engine.numa.fitting import Cells, Part, fit
from placement.engine.numa.hosts import Host
from placement.engine.numa.policies import POLICIES, Cluster
from placement.engine.numa.splits import Split
from placement.model.errors import LimitExceeded
from placement.model.queries import Group
from placement.model.scheduling import TopologyPolicy
from placement.model.trees import Node

Layout = dict[Part, Split]
_Placed = tuple[frozenset[Node], Layout]  # a cluster's cells, and the layout up to and with it

# The fewest cells is NP-hard to find. After this much work, one cell more is accepted.
_STEPS_FOR_NARROWNESS = 20_000


def align(
    host: Host, parts: Sequence[Part], policy: TopologyPolicy, budget: Budget
) -> Layout | None:
    """None only if the parts cannot lie on this host under this policy."""

    @functools.cache
    def when_empty(part: Part) -> int:
        alone = _narrowest(host.when_empty(), Cluster((part,), len(host.cells)), budget)
        return len(alone[0]) if alone else 0

    clusters = POLICIES[policy](parts, len(host.cells), when_empty) if len(host.cells) > 1 else None
    if clusters is not None and len(clusters) == 1:
        found = _narrowest(host, clusters[0], budget)
        return found[1] if found else None
    anywhere = _lay_out(host, [(part, None) for part in parts], budget)
    if clusters is None or anywhere is None:
        return anywhere
    return _Packing(host, clusters, budget).narrowest(anywhere)


def _lay_out(host: Host, placed: Sequence[tuple[Part, Cells]], budget: Budget) -> Layout | None:
    splits = fit(host, placed, budget)
    if splits is None:
        return None
    return {part: split for (part, _), split in zip(placed, splits, strict=True)}


def _narrowest(host: Host, cluster: Cluster, budget: Budget) -> _Placed | None:
    supply = Supply(host, cluster.parts)

    def of_size(size: int, steps: Budget) -> _Placed | None:
        for cells in supply.sets(size, steps):
            if layout := _lay_out(host, [(part, cells) for part in cluster.parts], steps):
                return cells, layout
            steps.spend(size * size)
        return None

    sizes = range(supply.least_size(), cluster.widest + 1)
    if len(sizes) > 1 and not _lay_out(host, [(part, None) for part in cluster.parts], budget):
        return None
    for size in sizes[:-1]:
        with contextlib.suppress(LimitExceeded):
            if found := of_size(size, Budget(_STEPS_FOR_NARROWNESS)):
                return found
    return of_size(sizes[-1], budget) if sizes else None


class _Packing:
    """Several clusters, which compete for the cells."""

    def __init__(self, host: Host, clusters: list[Cluster], budget: Budget) -> None:
        self._host, self._budget = host, budget
        # The largest first, and equal ones side by side.
        self._clusters = sorted(clusters, key=lambda c: (-_size(c), repr(_kind(c))))
        self._position = {cell: at for at, cell in enumerate(host.cells)}
        self._supplies = {_kind(c): Supply(host, c.parts) for c in clusters}
        self._least: list[int] = []

    def narrowest(self, anywhere: Layout) -> Layout | None:
        alone = {_kind(c): c for c in self._clusters}
        widths = {kind: _narrowest(self._host, c, self._budget) for kind, c in alone.items()}
        self._least = [len(found[0]) for c in self._clusters if (found := widths[_kind(c)])]
        if len(self._least) < len(self._clusters) or not self._have_seats():
            return None
        spare = sum(cluster.widest for cluster in self._clusters) - sum(self._least)
        if any(cluster.widest < len(self._host.cells) for cluster in self._clusters):
            return self._within(spare, self._budget)
        # Any layout will do, so narrowness is only worth so much work.
        with contextlib.suppress(LimitExceeded):
            steps = Budget(_STEPS_FOR_NARROWNESS)
            for extra in range(spare + 1):
                if layout := self._within(extra, steps):
                    return layout
        with contextlib.suppress(LimitExceeded):
            return self._within(spare, Budget(_STEPS_FOR_NARROWNESS))
        return anywhere

    def _have_seats(self) -> bool:
        """Counts first: thirty nodes that each hold one guest do not hold thirty-one."""
        singles = Counter(_kind(c) for c in self._clusters if c.widest == 1)
        needs = {
            kind: sum((Counter(dict(g.resources)) for g in kind), Counter()) for kind in singles
        }
        for need in needs.values():
            guests = sum(count for kind, count in singles.items() if needs[kind] >= need)
            seats = sum(
                min(self._room(name, {cell}) // amount for name, amount in need.items())
                for cell in self._host.cells
            )
            if seats < guests:
                return False
        return True

    def _room(self, name: str, cells: set[Node] | frozenset[Node]) -> int:
        return sum(s.free for s in self._host.sources[name] if s.cell is None or s.cell in cells)

    def _within(self, extra: int, budget: Budget) -> Layout | None:
        """A layout that uses at most `extra` cells more than the clusters would each need alone."""

        def options(done: list[_Placed]) -> Iterator[_Placed]:
            at = len(done)
            cluster, least = self._clusters[at], self._least[at]
            left = extra - sum(len(cells) for cells, _ in done) + sum(self._least[:at])
            earlier = [
                (p, cells)
                for c, (cells, _) in zip(self._clusters[:at], done, strict=True)
                for p in c.parts
            ]
            has_twin = at > 0 and _kind(self._clusters[at - 1]) == _kind(cluster)
            for size in range(least, min(cluster.widest, least + left) + 1):
                for cells in self._supplies[_kind(cluster)].sets(size, budget):
                    # Of two equal clusters, only one order need be tried.
                    if has_twin and self._order(cells) < self._order(done[-1][0]):
                        continue
                    placed = [*earlier, *((part, cells) for part in cluster.parts)]
                    budget.spend(len(placed))
                    if self._has_room(placed, cells) and (
                        layout := _lay_out(self._host, placed, budget)
                    ):
                        budget.spend(4 * len(placed))
                        yield cells, layout

        found = next(assignments(len(self._clusters), options), None)
        return found[-1][1] if found else None

    def _order(self, cells: frozenset[Node]) -> tuple[int, list[int]]:
        return len(cells), sorted(map(self._position.__getitem__, cells))

    def _has_room(self, placed: list[tuple[Part, frozenset[Node]]], cells: frozenset[Node]) -> bool:
        """A quick look at the sums, for the parts that must lie within these cells."""
        needed = Counter[str]()
        for part, own in placed:
            if own <= cells:
                needed.update(dict(part.group.resources))
        return all(amount <= self._room(name, cells) for name, amount in needed.items())


def _kind(cluster: Cluster) -> tuple[Group, ...]:
    return tuple(part.group for part in cluster.parts)


def _size(cluster: Cluster) -> int:
    return sum(amount for part in cluster.parts for _, amount in part.group.resources)
