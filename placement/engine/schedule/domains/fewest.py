"""The fewest domains that hold a number of consumers, exactly.

Choices compare by how many domains they use at each level from the top, then by the strategy's
rank of their leaves, and then by their domains' room at each level from the bottom. One integer has
all these as its digits. Sums over whole levels first rule out the domains that no best choice has.
Among the rest it is a multiple-choice knapsack at each parent, solved by dynamic programming.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.engine.schedule.domains.limits import DomainLimits
from placement.model.checkpoints import checkpoint
from placement.model.search.host_table import Floats, Ints, Mask

# The amounts that a domain can hold, rising, each with the least cost of what it uses inside.
_Options = tuple[tuple[int, int], ...]


class Leaves(NamedTuple):
    """What is known of each leaf."""

    most: Ints  # that its hosts hold
    room: Ints
    costs: Floats  # of its best host, by the strategy
    in_use: Mask  # it is taken anyway, so that neither it nor a domain above it costs anything


class _Domain(NamedTuple):
    is_in_use: bool
    cost: int  # of using it at all
    number: int
    options: _Options
    children: Sequence["_Domain"] = ()  # those in use last, and the others the cheapest first


def fewest(limits: DomainLimits, leaves: Leaves, count: int) -> Ints:
    """Return how many of `count` consumers, which must fit, each leaf gets."""
    tree, amounts = limits.tree, np.zeros_like(leaves.most)
    depth, most = _narrowed(limits, leaves, count)
    (useful,) = most.nonzero()
    rooms = [tree.sums_around(leaves.room, each) for each in tree.depths]
    if depth == tree.depths[-1]:
        keys = [each[useful] for each in (*rooms, leaves.costs, ~leaves.in_use)]
        amounts[useful[np.lexsort(keys)[0]]] = count
        return amounts
    knapsack = _Knapsack(limits, leaves._replace(most=most), depth, count)

    def cost_of(top: _Domain) -> tuple[int, ...]:
        leaf = tree.of_leaves[depth].searchsorted(top.number)
        return top.options[-1][1], *(each[leaf] for each in rooms[depth:0:-1]), top.number

    for leaf, amount in knapsack.shares(min(knapsack.tops, key=cost_of), count):
        amounts[leaf] = amount
    return amounts


def _narrowed(limits: DomainLimits, leaves: Leaves, count: int) -> tuple[int, Ints]:
    """Return a depth at which a best choice has one domain, and what the leaves hold.

    Leaves that no best choice has hold nothing there.
    """
    tree, most = limits.tree, leaves.most
    if leaves.in_use.any():
        depth = limits.rules.within
        near = (most * (tree.sums_around(leaves.in_use, e) > 0) for e in tree.depths[:depth:-1])
        most = next((each for each in near if limits.held(each)[depth].max() >= count), most)
        return depth, most * (limits.held(most)[depth] >= count)[tree.of_leaves[depth]]
    held = limits.held(most)
    depth = max(each for each in tree.depths if held[each].max() >= count)
    if depth == tree.depths[-1]:
        return depth, most * (held[depth] >= count)
    parents = tree.parents[depth + 1]
    is_useful = _among_the_fewest(held[depth + 1] * (held[depth] >= count)[parents], parents, count)
    return depth, most * is_useful[tree.of_leaves[depth + 1]]


def _among_the_fewest(held: Ints, parents: Ints, count: int) -> Mask:
    """Return the domains that are in some smallest set of siblings which holds `count`.

    The roomiest siblings are such a set, and any other domain could replace only the last of them.
    """
    order = np.lexsort((-held, parents))
    firsts, sums = parents.searchsorted(parents), np.append(0, held[order].cumsum())
    before, position = sums[:-1] - sums[firsts], np.arange(len(held)) - firsts
    suffices = before + held[order] >= count
    (lasts,) = (suffices & (position == position[suffices].min())).nonzero()
    needed = np.full(parents[-1] + 1, held.max() + 1)
    needed[parents[lasts]] = count - before[lasts]
    is_useful: Mask = held >= needed[parents]
    return is_useful


class _Knapsack:
    """The options of each domain from the leaves up to `tops`, which are those at a depth."""

    def __init__(self, limits: DomainLimits, leaves: Leaves, depth: int, count: int) -> None:
        tree, rules = limits.tree, limits.rules
        held = [np.minimum(each, count) for each in limits.held(leaves.most)]
        in_use = [tree.sums(leaves.in_use, each) > 0 for each in tree.depths]
        costs, self._never = _costs(limits, leaves, tree.depths[depth + 1 :], count)
        options_of = functools.cache(self._options)  # for equal parents
        below: dict[int, list[_Domain]] = {}
        for at in reversed(tree.depths[depth:]):
            (numbers,) = held[at].nonzero()
            columns = tree.parents[at], held[at], in_use[at], costs[at] * ~in_use[at]
            step, found = rules.step if at <= rules.slices else 1, defaultdict(list)
            for number, parent, most, is_in_use, cost in zip(
                numbers.tolist(), *(each[numbers].tolist() for each in columns), strict=True
            ):
                children = _without_spares(below[number], most) if below else ()
                offers = tuple((each.cost, each.options) for each in children)
                options = options_of(offers, most, step) if offers else ((most, 0),)
                found[parent].append(_Domain(is_in_use, cost, number, options, children))
            below = found
        self.tops = [each for siblings in below.values() for each in siblings]

    def shares(self, domain: _Domain, amount: int) -> Iterator[tuple[int, int]]:
        """Yield the leaves of a domain's cheapest way to hold an amount, each with its part."""
        if not domain.children:
            yield domain.number, amount
            return
        tables = list(self._tables([(e.cost, e.options) for e in domain.children], amount))
        for child, before, after in zip(
            domain.children[::-1], tables[-2::-1], tables[::-1], strict=False
        ):
            if amount and (child.is_in_use or after[amount] < before[amount]):
                parts = (
                    min(most, amount)
                    for most, cost in child.options[::-1]
                    if before[max(0, amount - most)] + child.cost + cost == after[amount]
                )
                if part := next(parts, 0):
                    yield from self.shares(child, part)
                    amount -= part

    def _options(self, offers: Sequence[tuple[int, _Options]], most: int, step: int) -> _Options:
        """Return the amounts, in steps, of which no larger one is as cheap (a Pareto front)."""
        checkpoint()
        *_, table = self._tables(offers, most)
        costs = table[step::step]
        (ends,) = np.append(costs[:-1] < costs[1:], True).nonzero()
        return tuple(zip(((ends + 1) * step).tolist(), costs[ends].tolist(), strict=True))

    def _tables(self, offers: Sequence[tuple[int, _Options]], most: int) -> Iterator[NDArray[Any]]:
        """Yield the least cost of holding each amount up to `most`, with ever more offers."""
        table: NDArray[Any] = np.full(most + 1, self._never, _type_for(self._never))
        table[0] = 0
        yield table
        for own_cost, options in offers:
            before, table = table, table.copy()
            padded = np.concatenate([np.zeros(most, table.dtype), before]) + own_cost
            for amount, cost in options:
                start = max(0, most - amount)
                np.minimum(table, padded[start : start + most + 1] + cost, out=table)
            yield table


def _without_spares(siblings: list[_Domain], most: int) -> list[_Domain]:
    """Return the siblings in order, but of those with equal options only as many as hold `most`."""
    kept, held = [], Counter[_Options]()
    for each in sorted(siblings):
        if each.is_in_use or held[each.options] < most:
            held[each.options] += each.options[-1][0]
            kept.append(each)
    return kept


def _costs(
    limits: DomainLimits, leaves: Leaves, depths: range, count: int
) -> tuple[list[NDArray[Any]], int]:
    """Return the cost of each domain by depth, and a number that is more than any choice costs."""
    tree, is_useful = limits.tree, leaves.most > 0
    ranks = np.unique(leaves.costs[is_useful]).searchsorted(leaves.costs) * is_useful
    used = {each: tree.sums(is_useful, each) > 0 for each in depths}
    digits = [
        *((each, tree.sums(leaves.room, each) * used[each]) for each in depths),
        (depths[-1], ranks),
        *((each, used[each].astype(np.int64)) for each in depths[::-1]),
    ]
    weights = [1]
    for _, values in digits:
        weights.append(weights[-1] * (int(np.sort(values)[-count:].sum()) + 1))
    costs: list[NDArray[Any]] = [
        np.zeros(len(names), _type_for(weights[-1])) for names in tree.names
    ]
    for (depth, values), weight in zip(digits, weights, strict=False):
        costs[depth] += values.astype(costs[depth].dtype) * weight
    return costs, weights[-1]


def _type_for(never: int) -> type:
    """Return a type that holds the sum of two costs. Python's own integers are much slower."""
    return np.int64 if never < 2**62 else object
