"""Sets of cells that hold enough, found without listing every subset."""

import bisect
import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence

from placement.engine.budget import Budget
from placement.engine.numa.fitting import Part
from placement.engine.numa.hosts import Host
from placement.model.trees import Node

_FEW_CELLS = 6
_SLACK = 1e-9


class Supply:
    """What each cell can give towards some parts, as shares of what they lack without any cell."""

    def __init__(self, host: Host, parts: Sequence[Part]) -> None:
        self._cells = host.cells
        needed = Counter[str]()
        for part in parts:
            needed.update(dict(part.group.resources))
        self._dimensions: list[dict[Node | None, float]] = []
        for name, amount in needed.items():
            rooms = Counter[Node | None]()
            if len(parts) == 1:
                for source in host.usable(parts[0].group, name, amount):
                    rooms[source.cell] += source.sizes[-1]
            else:
                for source in host.sources[name]:
                    rooms[source.cell] += source.free
            if (lacking := amount - rooms.pop(None, 0)) > 0:
                self._dimensions.append({c: min(1, room / lacking) for c, room in rooms.items()})
        for group in dict.fromkeys(part.group for part in parts):
            usable = [
                s for name, amount in group.resources for s in host.usable(group, name, amount)
            ]
            for choice in group.traits.wanted:
                holders = {s.cell for s in usable if not choice.isdisjoint(s.node.traits)}
                if None not in holders:
                    self._dimensions.append(dict.fromkeys(holders, 1.0))

    def least_size(self) -> int:
        """No smaller set can be enough."""
        return max((self._fewest(each) for each in self._dimensions), default=1)

    def sets(self, size: int, budget: Budget) -> Iterator[frozenset[Node]]:
        """Each set of that many cells whose sums are enough. It may still not fit."""
        if size == 1 or len(self._cells) <= _FEW_CELLS:
            for cells in itertools.combinations(self._cells, size):
                if all(sum(d.get(c, 0) for c in cells) > 1 - _SLACK for d in self._dimensions):
                    yield frozenset(cells)
        else:
            yield from self._branch_and_bound(size, budget)

    def _fewest(self, dimension: dict[Node | None, float]) -> int:
        sums = list(itertools.accumulate(sorted(dimension.values(), reverse=True)))
        return bisect.bisect(sums, 1 - _SLACK) + 1

    def _branch_and_bound(self, size: int, budget: Budget) -> Iterator[frozenset[Node]]:
        # Blends of the dimensions catch cells that are rich in one class and poor in another.
        count = len(self._dimensions)
        blends = [[1] * count] + [[1 + 2 * (i == j) for j in range(count)] for i in range(count)]

        def shares(cell: Node) -> list[float]:
            plain = [each.get(cell, 0) for each in self._dimensions]
            return plain + [sum(map(operator.mul, b, plain)) / sum(b) for b in blends if count > 1]

        vectors = {cell: shares(cell) for cell in self._cells}
        cells = sorted(self._cells, key=lambda cell: -sum(vectors[cell]))
        columns = list(zip(*(vectors[cell] for cell in cells), strict=True))
        # best[at][d][k] is the most that k cells from `at` on can give in dimension d.
        best = [
            [[0, *itertools.accumulate(sorted(column[at:], reverse=True))] for column in columns]
            for at in range(len(cells))
        ]

        def extend(start: int, chosen: list[Node], have: list[float]) -> Iterator[frozenset[Node]]:
            more = size - len(chosen)
            if not more:
                yield from [frozenset(chosen)] if all(h > 1 - _SLACK for h in have) else []
                return
            for at in range(start, len(cells) - more + 1):
                budget.spend(len(have))
                if any(h + most[more] < 1 - _SLACK for h, most in zip(have, best[at], strict=True)):
                    return
                with_it = list(map(operator.add, have, vectors[cells[at]]))
                yield from extend(at + 1, [*chosen, cells[at]], with_it)

        return extend(0, [], [0.0] * len(columns))
