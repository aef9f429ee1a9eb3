"""The order of hosts by their domains, for a claim that goes to only one host."""

import numpy as np

from placement.engine.schedule.bounds import Bias
from placement.model.search.domain_rules import DomainRules
from placement.model.search.host_table import Floats


def with_nearness(bias: Bias, rules: DomainRules, room: Floats) -> Bias:
    """Return a bias for the fewest domains beside a gang's, and then for those with least room.

    `room` is how many such claims each host holds. Hosts in no domain come last.
    """
    domains, tree = rules.domains, rules.domains.tree
    by_leaf, depths = domains.by_leaf(room), tree.depths[1:]
    keys = np.array([*(tree.sums_around(by_leaf, e) for e in depths), np.zeros_like(by_leaf)])
    keys[-1, tree.nowhere] = 1
    order, ties = np.lexsort(keys), np.zeros_like(by_leaf)
    ties[order[1:]] = np.diff(keys[:, order]).any(0).cumsum()
    penalties = bias.penalties
    if rules.members.any():
        new = np.sum([tree.sums_around(rules.members, each) == 0 for each in depths], 0)
        new[tree.nowhere] += new[tree.nowhere] > 0
        penalties = new[domains.leaves] + (0 if penalties is None else penalties * (new.max() + 1))
    return Bias(penalties, ties[domains.leaves])
