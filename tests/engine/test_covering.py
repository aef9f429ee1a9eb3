"""The search for the fewest victims, beside a brute force."""

import itertools
import random

import pytest

from placement.engine.budget import Budget
from placement.engine.covering import Candidate, Disruptions, fewest
from tests.support.oracles import effort

NO_BUDGETS = Disruptions({}, 0)


def random_case(chance):
    def candidate():
        frees = {chance.choice("ab"): chance.randint(1, 3), "total": chance.randint(0, 1)}
        budgets = tuple(name for name in "xy" if chance.random() < 0.25)
        return Candidate(frees, frozenset(frees.items()), budgets, chance.random() < 0.05)

    candidates = [candidate() for _ in range(chance.randint(0, 9))]
    on_a_node = [{node: chance.randint(0, 7)} for node in "ab"]
    disruptions = Disruptions({"x": chance.randint(0, 1)}, chance.randint(0, 2))
    return candidates, [on_a_node, [{"total": chance.randint(0, 2)}]], disruptions


def frees_enough(victims, shortfalls):
    def meets(amounts):
        return all(sum(e.frees.get(key, 0) for e in victims) >= n for key, n in amounts.items())

    return all(any(map(meets, own)) for own in shortfalls)


@pytest.mark.parametrize("seed", effort.seeds(2))
def test_the_victims_are_the_fewest_and_then_the_least_valuable(seed):
    chance, sizes = random.Random(seed), set()
    for _ in range(150):
        candidates, shortfalls, disruptions = random_case(chance)

        def fits(chosen, candidates=candidates):  # a rule that no shortfall tells
            return sum(candidates[at].frees.get("a", 0) for at in chosen) != 2

        def is_valid(chosen, case=(candidates, shortfalls, disruptions)):
            victims = [case[0][at] for at in chosen]
            return (
                all(at in chosen for at, each in enumerate(case[0]) if each.is_required)
                and frees_enough(victims, case[1])
                and case[2].violations(victims) <= case[2].most_violations
                and fits(chosen)
            )

        every = range(len(candidates))
        subsets = ([*e] for n in range(len(every) + 1) for e in itertools.combinations(every, n))
        best = min(filter(is_valid, subsets), key=lambda e: (len(e), e[::-1]), default=None)

        found = fewest(candidates, shortfalls, disruptions, fits, Budget(10**7), 10**7)

        assert found == best
        sizes.add((found and len(found)) or (found is None and -1))
    assert sizes >= {-1, 1, 2, 3}


def test_a_victim_is_one_violation_however_many_budgets_it_breaks():
    both, one = Candidate({}, 0, ("x", "y")), Candidate({}, 0, ("x",))

    assert Disruptions({"x": 1}, 0).violations([both, one]) == 1
    assert Disruptions({"x": 1}, 0).violations([one, both]) == 2


def test_where_the_search_is_too_long_no_victim_can_be_spared():
    candidates = [Candidate({}, number) for number in range(40)]
    needed = [3, 9, 17, 22, 30, 31]

    found = fewest(
        candidates, [], NO_BUDGETS, lambda some: {*needed} <= {*some}, Budget(10**6), 10**4
    )

    assert found == needed


def test_many_small_victims_are_found_without_trying_their_subsets():
    candidates = [Candidate({at % 2: 1, "memory": at}, at) for at in range(110)]
    asked = []

    def fits(some):
        asked.append(some)
        return True

    found = fewest(candidates, [[{0: 30}, {1: 30}]], NO_BUDGETS, fits, Budget(10**6), 10**5)

    assert (found, len(asked)) == (list(range(0, 60, 2)), 2)


def test_without_steps_the_largest_go_and_are_exchanged_for_the_least_valuable():
    sizes = [1] * 30 + [4, 7, 8, 8, 9]
    candidates = [Candidate({"cpu": size}, at) for at, size in enumerate(sizes)]

    found = fewest(candidates, [[{"cpu": 15}]], NO_BUDGETS, lambda _: True, Budget(10**6), 0)

    assert [sizes[at] for at in found] == [7, 8]
