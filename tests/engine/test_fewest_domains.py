"""The choice of domains, with its ties, compared with a brute force over every set of leaves."""

import itertools
import random

import numpy as np
import pytest

from placement.engine.schedule.domains.fewest import Leaves, fewest
from placement.engine.schedule.domains.limits import DomainLimits
from placement.model.search.domain_rules import DomainRules
from placement.model.search.domains import DomainMap, DomainTree
from tests.support.oracles.effort import seeds


def limits_for(names, **rules):
    tree = DomainTree.of([f"level{n}" for n in range(names[0].count("/") + 1)], names)
    rows = np.arange(tree.nowhere + 1)
    return DomainLimits(DomainRules(DomainMap(tree, rows, rows), rows < 0, **rules))


def cost_of(tree, leaves, chosen):
    """The new domains of each level from the top, and then their room from the bottom."""
    new = [sorted({*each[chosen]} - {*each[leaves.in_use]}) for each in tree.of_leaves]
    rooms = [tree.sums(leaves.room, depth)[new[depth]].sum() for depth in tree.depths]
    return [*map(len, new[1:]), *rooms[:0:-1]]


@pytest.mark.parametrize("seed", seeds(20))
def test_no_set_of_leaves_is_better(seed):
    rng = random.Random(seed)
    for _ in range(10):
        depth, spread = rng.randint(1, 4), rng.choice([2, 3])
        paths = ("/".join(rng.choices("abc"[:spread], k=depth)) for _ in range(9))
        names = [*dict.fromkeys(paths)] if depth > 1 else list("abcdefgh")
        slices = rng.randint(1, depth) * (rng.random() < 0.3)
        limits = limits_for(names, slices=slices, step=rng.randint(2, 3) if slices else 1)
        most = np.array([*rng.choices([0, 1, 2, 3, 3, 5, 8], k=len(names)), 0])
        # Rooms so large that a choice's cost may not fit 64 bits
        room = (most + rng.choices([0, 0, 1], k=len(most))) * rng.choice([1, 10**6])
        in_use = np.array([rng.random() < 0.1 for _ in most]) & (room > 0)
        leaves, step = Leaves(most, room, np.zeros(len(most)), in_use), limits.rules.step
        if not (total := limits.most(most)):
            continue
        count = step * rng.randint(1, total // step)

        amounts = fewest(limits, leaves, count)

        assert amounts.sum() == limits.most(amounts) == count
        assert (amounts <= most).all()
        sets = map(np.array, itertools.product([False, True], repeat=len(names)))
        holding = (e for each in sets if limits.most(most * (e := np.append(each, False))) >= count)
        best = min(cost_of(limits.tree, leaves, each) for each in holding)
        assert cost_of(limits.tree, leaves, amounts > 0) == best


def test_the_strategy_counts_after_the_number_of_domains_and_before_their_room():
    most = np.array([2, 4, 3, 1, 0])
    leaves = Leaves(most, most, np.array([0.5, 0.2, 0.5, 0.1, np.inf]), most < 0)

    chosen = [fewest(limits_for(list("abcd")), leaves, count).nonzero()[0] for count in (2, 6)]

    assert [each.tolist() for each in chosen] == [[1], [0, 1]]
