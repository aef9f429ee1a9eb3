"""The value of hosts: how much of their free room a workload could use.

It is a weighted sum over the workload's commonest shapes. A shape that does not fit a host adds
nothing. One that does adds the mean of two measures, at the price of its scarcest class:

- the free room of that class in the places that are large enough for the shape, which is the
  measure of fragmentation gradient descent;
- as much of that room as the host's other classes could serve, which sees CPUs running out before
  the GPUs do.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from placement.engine.schedule.tight.rooms import (
    Amounts,
    Need,
    Numbering,
    Profiles,
    Rooms,
    Source,
    by_number,
    needs_of,
    with_off_node,
)
from placement.model.search.host_table import Ints, Mask
from placement.model.search.workload import RequestShape, Workload

_MOST_SHAPES, _MOST_CLASSES = 128, 12
_MOST_LIMITS = 8  # of one shape, or of one need. Those of its cheapest classes are left out.
# A class's price is its demand over its capacity, to this power. So the class that will run out
# first decides, and the others count only if they are nearly as scarce.
_SCARCITY_POWER = 4
# A shape's weight is its count and its size to these powers. Small and rare shapes weigh more than
# their share, since they are what fills the last gaps.
_COUNT_POWER, _SIZE_POWER = 0.75, -0.5
_UNLIMITED = 1e9  # copies


class Valuation:
    """A workload as arrays, which value many hosts at once. It never changes."""

    def __init__(self, workload: Workload, profiles: Profiles) -> None:
        self.capacities, self.profiles = workload.capacities, profiles
        counts = _commonest(workload)
        self._shapes = list(counts)
        self.scarcities = _scarcities(counts, workload)
        self.prices = {n: each / self.capacities[n].in_all for n, each in self.scarcities.items()}
        self._admitted: dict[int, Mask] = {}  # the shapes that a host admits, by its labels
        self.judges: dict[object, Any] = {}  # see judge.py
        self._has_filters = any(
            each.root_traits or each.member_of or any(group.traits for group, _ in each.groups)
            for each in counts
        )

        needs = [self.dearest_first(needs_of(each, self.capacities)) for each in counts]
        self._by_class: dict[str, list[Source]] = defaultdict(list)
        plain = (Source(name) for name in self.prices)
        used = (source for own in needs for need in own for source, _ in need.pieces)
        for source in dict.fromkeys((*plain, *used)):
            self._by_class[source.resource_class].append(source)
        in_order = (source for own in self._by_class.values() for source in own)
        sources = {source: at for at, source in enumerate(in_order)}

        # A limit bounds the copies of a shape. It is a sum over the host, or a need on one node.
        sums, on_nodes = Numbering[tuple[int, int]](), Numbering[Need]()
        sum_limits, other_limits, node_limits = [], [], []
        for shape, own in zip(counts, needs, strict=True):
            pieces = [(source, n * need.times) for need in own for source, n in need.pieces]
            pieces += [
                (Source(name), amount)
                for name, amount in shape.totals.items()
                if sum(source.resource_class == name for source, _ in pieces) > 1
            ]
            sum_limits.append([sums.of((sources[source], n)) for source, n in pieces])
            scarcest = own[0].pieces[0][0].resource_class
            others = zip(sum_limits[-1], pieces, strict=True)
            other_limits.append([at for at, (s, _) in others if s.resource_class != scarcest])
            node_limits.append([on_nodes.of(need) for need in own if need.on_one_node])
        self._sum_sources, self._sum_pieces = np.array(sums.values, np.int64).reshape(-1, 2).T
        self._sum_limits = _padded(sum_limits)
        self._other_limits = _padded([each or [-1] for each in other_limits])  # -1 is unlimited
        self._confined = np.flatnonzero([bool(each) for each in node_limits])
        self._node_limits = _padded([each for each in node_limits if each])
        self._node_sources = _padded([[sources[s] for s, _ in e.pieces] for e in on_nodes.values])
        self._node_pieces = _padded([[n for _, n in each.pieces] for each in on_nodes.values])
        self._node_times = np.array([each.times for each in on_nodes.values], np.float32)
        self._scarcest = np.array([sources[own[0].pieces[0][0]] for own in needs], np.int64)
        self._is_scarcest_on_node = np.array([own[0].on_one_node for own in needs], np.bool_)

        sizes = np.array([sum(self.prices[n] * a for n, a in e.totals.items()) for e in counts])
        prices = np.array([self.prices[own[0].pieces[0][0].resource_class] for own in needs])
        weights = np.array(list(counts.values())) ** _COUNT_POWER * sizes**_SIZE_POWER
        # The unit of value is about the size of the mean shape.
        self._weights = (weights * prices / (2 * (weights @ sizes) or 1)).astype(np.float32)
        self._sizes = (sizes / prices).astype(np.float32)[:, None]  # in the scarcest class

    def dearest_first(self, needs: Sequence[Need]) -> list[Need]:
        """Return the needs, and the pieces of each, by falling price."""

        def price(pieces: tuple[Source, int]) -> float:
            return self.prices.get(pieces[0].resource_class, 0) * pieces[0].piece * pieces[1]

        ordered = (
            e._replace(pieces=tuple(sorted(e.pieces, key=price, reverse=True))) for e in needs
        )
        return sorted(ordered, key=lambda each: -price(each.pieces[0]) * each.times)

    def of(self, rooms: Rooms) -> Amounts:
        """Return the value of each host."""
        if not self._shapes:
            return np.zeros(len(rooms.host_labels), np.float32)
        pieces, large_enough = self._by_source(rooms)
        sums = pieces.sum(1)[self._sum_sources] / self._sum_pieces.astype(np.float32)[:, None]
        sums = np.append(sums, np.full_like(sums[:1], _UNLIMITED), 0)
        fits = _least(sums, self._sum_limits) >= 1
        room = large_enough.sum(1)[self._scarcest]
        if len(self._confined) and pieces.shape[1] > 1:
            near, amounts = with_off_node(pieces), self._node_pieces.astype(np.float32)
            limits = zip(self._node_sources, amounts[:, :, None, None], strict=True)
            by_node = np.floor(np.minimum.reduce([near[own] / n for own, n in limits]))
            on_nodes = _least(by_node.sum(1) / self._node_times[:, None], self._node_limits)
            fits[self._confined] &= on_nodes >= 1
            (own,) = self._is_scarcest_on_node[self._confined].nonzero()
            serves = by_node[self._node_limits[0, own]] > 0
            serves[:, 0] = True
            shapes = self._confined[own]
            room[shapes] = (large_enough[self._scarcest[shapes]] * serves).sum(1)
        if self._has_filters:
            fits &= by_number(rooms.host_labels, self._admits)
        room += np.minimum(room, _least(sums, self._other_limits) * self._sizes)
        # Not matmul, whose threads would compete with the other workers.
        value: Amounts = np.einsum("s,sh->h", self._weights, room * fits)
        return value

    def _by_source(self, rooms: Rooms) -> tuple[Amounts, Amounts]:
        """Return, by source, node and host, the free pieces and the room where there are any."""
        pieces, large_enough = [], []
        for name, sources in self._by_class.items():
            usable = rooms.usable(name, [each.traits for each in sources])
            sizes = np.array([each.piece for each in sources], np.float32)[:, None, None, None]
            pieces.append(np.floor(usable / sizes).sum(2))
            large_enough.append((usable * (usable >= sizes)).sum(2))
        return np.concatenate(pieces), np.concatenate(large_enough)

    def _admits(self, labels: int) -> Mask:
        if labels not in self._admitted:
            host = self.profiles.host_labels.values[labels]
            self._admitted[labels] = np.array([host.pass_(each) for each in self._shapes])
        return self._admitted[labels]


def _commonest(workload: Workload) -> dict[RequestShape, int]:
    """Return the commonest shapes with their counts, but for those with too many other classes."""
    found: dict[RequestShape, int] = {}
    classes, known = set[str](), {name for name, room in workload.capacities.items() if room.in_all}
    for shape, count in workload.shapes.most_common(_MOST_SHAPES):
        own = shape.totals.keys()
        if own and own <= known and len(classes | own) <= _MOST_CLASSES:
            found[shape], classes = count, classes | own
    return found


def _scarcities(counts: dict[RequestShape, int], workload: Workload) -> dict[str, float]:
    """Return the price of each class's whole capacity, where that of the scarcest is 1."""
    demand = Counter[str]()
    for shape, count in counts.items():
        demand.update({name: count * amount for name, amount in shape.totals.items()})
    shares = {name: demand[name] / workload.capacities[name].in_all for name in demand}
    scarcest = max(shares.values(), default=1)
    return {n: (shares[n] / scarcest) ** _SCARCITY_POWER for n in demand}


def _padded(lists: Sequence[Sequence[int]]) -> Ints:
    """Return the lists as columns of one length. A short one repeats its first item."""
    length = min(_MOST_LIMITS, max(map(len, lists), default=1))
    rows = [[*each, *each[:1] * length][:length] for each in map(list, lists)]
    return np.array(rows, np.int64).reshape(-1, length).T


def _least(limits: Amounts, positions: Ints) -> Amounts:
    """Return, for each column of `positions`, the least of those rows of `limits`."""
    least: Amounts = limits[positions[0]]
    for each in positions[1:]:
        np.minimum(least, limits[each], out=least)
    return least
