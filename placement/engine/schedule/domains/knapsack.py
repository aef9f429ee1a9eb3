"""The least cost at which each domain of a level holds each amount, given its children's options.

That is a multiple-choice knapsack for each domain, solved by dynamic programming. The tables of a
whole level are one array, so it takes only as many steps as one domain's children have options.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.engine.schedule.domains import runs
from placement.model.checkpoints import checkpoint
from placement.model.search.host_table import Ints, Mask

Costs = NDArray[Any]  # of 64 bits, or else Python's integers


class Options(NamedTuple):
    """Ways to use the domains of a level. Each holds up to an amount, at a cost."""

    domains: Ints
    amounts: Ints
    costs: Costs

    def among(self, some: Ints | Mask) -> "Options":
        return Options(self.domains[some], self.amounts[some], self.costs[some])


class Level(NamedTuple):
    """What is known of each domain of a level, by its number."""

    parents: Ints
    held: Ints  # the most that it holds
    in_use: Mask  # so that it costs nothing itself


class Knapsacks:
    """The tables of the parents of a level's domains."""

    def __init__(self, children: Level, options: Options, held: Ints, never: int) -> None:
        """Each parent holds at most `held`, and nothing costs as much as `never`."""
        self._held, self._child_count = held, len(children.held)
        self._options = options = _worth_trying(children, options, held)
        self._parents, self._rows = np.unique(
            children.parents[options.domains], return_inverse=True
        )
        positions = runs.positions(self._rows)
        self._steps = np.split(
            positions.argsort(kind="stable"), np.bincount(positions).cumsum()[:-1]
        )
        is_first = np.diff(options.domains, prepend=-1) != 0
        in_use, span = children.in_use[options.domains], np.arange(held.max() + 1)
        self._table = table = np.full((len(self._parents), len(span)), never, options.costs.dtype)
        table[:, 0] = 0
        before, self._gains = table.copy(), list[Mask]()  # before the child whose options are tried
        for step in self._steps:
            checkpoint()
            rows = self._rows[step]
            before[rows[is_first[step]]] = table[rows[is_first[step]]]
            rests = np.maximum(span - options.amounts[step, None], 0)
            costs, known = before[rows[:, None], rests] + options.costs[step, None], table[rows]
            # A domain that is in use wins a tie, and so is filled first.
            self._gains.append(costs < known + in_use[step, None])
            table[rows] = np.minimum(costs, known)

    def options(self, step: int) -> Options:
        """Return each parent's amounts, in steps, of which no larger is as cheap (a front)."""
        costs, amounts = self._table[:, step::step], np.arange(step, self._table.shape[1], step)
        held = self._held[self._parents, None]
        is_end = amounts == held
        is_end[:, :-1] |= (costs[:, :-1] < costs[:, 1:]) & (amounts[:-1] < held)
        rows, columns = is_end.nonzero()
        return Options(self._parents[rows], amounts[columns], costs[rows, columns])

    def shares(self, amounts: Ints) -> Ints:
        """Return what each child gets, for its parent to hold its amount at the least cost."""
        left, shares = amounts[self._parents], np.zeros(self._child_count, np.int64)
        for step, gains in zip(self._steps[::-1], self._gains[::-1], strict=True):
            rows, children = self._rows[step], self._options.domains[step]
            is_taken = gains[np.arange(len(step)), left[rows]] & (shares[children] == 0)
            parts = np.minimum(self._options.amounts[step], left[rows]) * is_taken
            shares[children] += parts
            left[rows] -= parts
        return shares


def roomiest_first(held: Ints, parents: Ints) -> tuple[Ints, Ints]:
    """Return what siblings hold, in falling order, and what those before each hold in sum."""
    in_order = held[np.lexsort((-held, parents))]
    return in_order, runs.sums_before(in_order, parents)


def _worth_trying(children: Level, options: Options, held: Ints) -> Options:
    """Return the options that a best choice may have, by parent and child, with those in use last.

    No best choice has more new children than the roomiest that hold it all. So of the options for
    one amount, only so many of the cheapest can be needed (an exchange argument).
    """
    _, before = roomiest_first(children.held, children.parents)
    needed = np.bincount(children.parents, before < held[children.parents])
    parents, in_use = children.parents[options.domains], children.in_use[options.domains]
    kinds = (parents * (options.amounts.max() + 1) + options.amounts) * 2 + in_use
    order = np.lexsort((options.costs, kinds))
    kept = np.sort(order[(runs.positions(kinds[order]) < needed[parents[order]]) | in_use[order]])
    kept = kept[held[parents[kept]] > 0]
    return options.among(kept[np.lexsort((in_use[kept], parents[kept]))])
