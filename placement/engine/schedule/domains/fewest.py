"""The fewest domains that hold a number of consumers, exactly.

Choices compare by how many domains they use at each level from the top, then by the rank of their
leaves' best hosts, and then by their domains' room at each level from the bottom. One integer has
all these as its digits. Sums over whole levels first rule out the domains that no best choice has.
The costs of the rest go up the tree through a `knapsack` at each level, and the amounts come down.
"""

from typing import NamedTuple

import numpy as np

from placement.engine.schedule.domains import runs
from placement.engine.schedule.domains.knapsack import (
    Costs,
    Knapsacks,
    Level,
    Options,
    roomiest_first,
)
from placement.engine.schedule.domains.limits import DomainLimits
from placement.model.search.host_table import Floats, Ints, Mask


class Leaves(NamedTuple):
    """What is known of each leaf."""

    most: Ints  # that its hosts hold
    room: Ints
    costs: Floats  # which sort as the ranks of their best hosts
    in_use: Mask  # it is taken anyway, so that neither it nor a domain above it costs anything


def fewest(limits: DomainLimits, leaves: Leaves, count: int) -> Ints:
    """Return how many of `count` consumers, which must fit, each leaf gets."""
    tree, rules = limits.tree, limits.rules
    top, most = _narrowed(limits, leaves, count)
    held = [np.minimum(each, count) for each in limits.held(most)]
    in_use = [tree.sums(leaves.in_use, each) > 0 for each in tree.depths]
    costs, never = _costs(limits, leaves._replace(most=most), top, count)
    (useful,) = held[-1].nonzero()
    options, levels = Options(useful, held[-1][useful], np.zeros(len(useful), costs[0].dtype)), []
    for depth in tree.depths[:top:-1]:
        own = (costs[depth] * ~in_use[depth])[options.domains]
        children = Level(tree.parents[depth], held[depth], in_use[depth])
        options = options._replace(costs=options.costs + own)
        levels.append(Knapsacks(children, options, held[depth - 1], never))
        options = levels[-1].options(rules.step if depth <= rules.slices + 1 else 1)

    numbers, _, inside = options.among(options.amounts == count)
    first_leaves = tree.of_leaves[top].searchsorted(numbers)
    keys: list[Costs] = [
        tree.sums_around(leaves.room, each)[first_leaves] for each in tree.depths[: top + 1]
    ]
    keys += inside if levels else leaves.costs[numbers], ~in_use[top][numbers]
    amounts: Ints = count * (np.arange(len(held[top])) == numbers[np.lexsort(keys)[0]])
    for each in reversed(levels):
        amounts = each.shares(amounts)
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
    in_order, before = roomiest_first(held, parents)
    position = runs.positions(parents)
    suffices = before + in_order >= count
    (lasts,) = (suffices & (position == position[suffices].min())).nonzero()
    needed = np.full(parents[-1] + 1, held.max() + 1)
    needed[parents[lasts]] = count - before[lasts]
    is_useful: Mask = held >= needed[parents]
    return is_useful


def _costs(limits: DomainLimits, leaves: Leaves, top: int, count: int) -> tuple[list[Costs], int]:
    """Return the cost of each domain below `top` by depth, and more than any choice costs."""
    tree, is_useful = limits.tree, leaves.most > 0
    ranks = np.unique(leaves.costs[is_useful]).searchsorted(leaves.costs) * is_useful
    used = {each: tree.sums(is_useful, each) > 0 for each in tree.depths[top + 1 :]}
    digits = [
        *((each, tree.sums(leaves.room, each) * used[each]) for each in used),
        (tree.depths[-1], ranks),
        *((each, used[each].astype(np.int64)) for each in reversed(used)),
    ]
    weights = [1]
    for _, values in digits:
        weights.append(weights[-1] * (int(np.sort(values)[-count:].sum()) + 1))
    kind = np.int64 if weights[-1] < 2**62 else object  # which is much slower
    costs: list[Costs] = [np.zeros(len(names), kind) for names in tree.names]
    for (depth, values), weight in zip(digits, weights, strict=False):
        costs[depth] += values.astype(kind) * weight
    return costs, weights[-1]
