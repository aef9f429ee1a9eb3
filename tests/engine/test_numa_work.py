"""Hard requests on 64 NUMA nodes are answered within a small part of the search budget."""

import itertools
import random

import pytest

from placement.engine.budget import Allowance, Budget
from placement.engine.schedule import gangs
from placement.model.errors import LimitExceeded
from placement.model.requests.scheduling import Affinity, TopologyPolicy
from tests.support.oracles.every_layout import is_within_capacity, summed, ways_of
from tests.support.oracles.fleets import group, host_with, numa_node, ranking_of, state_for
from tests.support.oracles.trees import provider

NONE, BEST_EFFORT, RESTRICTED, SINGLE, POD = TopologyPolicy
STEPS = 100_000
TRAITS = [f"T{number}" for number in range(16)]


def host_of_64(each):
    return host_with([each(number) for number in range(64)])


def with_slot(number):
    return numa_node({f"slot{number}": provider(FPGA=1, traits=[TRAITS[number % 16]])}, PCPU=16)


def mixed_groups():
    rng = random.Random(0)
    return [group(PCPU=rng.randint(1, 12), MEMORY_MB=rng.randint(1, 12)) for _ in range(30)]


EMPTY = host_of_64(lambda n: numa_node(PCPU=16, MEMORY_MB=16))
FRAGMENTED = host_of_64(lambda n: numa_node(PCPU=(16, n % 16), MEMORY_MB=(16, n * 7 % 13)))
LOPSIDED = host_of_64(lambda n: numa_node(PCPU=1 + n % 15, MEMORY_MB=15 - n % 15))
SLOTS = host_of_64(with_slot)

# A host, the groups, the strictest policy under which they fit, and the nodes used in all.
CASES = {
    "a group of 32 nodes": (EMPTY, [group(PCPU=500, MEMORY_MB=300)], RESTRICTED, 32),
    "a group of the 24 emptiest nodes": (FRAGMENTED, [group(PCPU=324)], BEST_EFFORT, 24),
    "CPUs where there is no memory": (LOPSIDED, [group(PCPU=240, MEMORY_MB=240)], RESTRICTED, 30),
    "64 groups of a node each": (EMPTY, [group(PCPU=10)] * 64, SINGLE, 64),
    "65 groups of a node each": (EMPTY, [group(PCPU=10)] * 65, BEST_EFFORT, 66),
    "40 groups of a node and a half": (EMPTY, [group(PCPU=24)] * 40, RESTRICTED, 80),
    "30 mixed groups": (FRAGMENTED, mixed_groups(), SINGLE, 30),
    "five groups for four slots": (SLOTS, [group(["T0"], FPGA=2)] * 5, None, 0),
    "eight traits of four slots": (SLOTS, [group(TRAITS[:8], FPGA=4)], None, 0),
}


@pytest.mark.parametrize("policy", TopologyPolicy)
@pytest.mark.parametrize(("host", "groups", "strictest", "width"), CASES.values(), ids=list(CASES))
def test_a_hard_request(host, groups, strictest, width, policy):
    plans = state_for(groups, policy, steps=STEPS).plans(host)

    assert bool(plans) is bool(strictest and not strictest.is_weaker_than(policy))
    if plans:
        assert is_within_capacity(summed(ways_of(plans[0])))
        assert policy is NONE or plans[0].width == width


PREFERENCES = {
    "one slot meets one of many": ([group(preferred=TRAITS, FPGA=1)], SINGLE, 1),
    "four slots share one": ([group(preferred=TRAITS, FPGA=4)], RESTRICTED, 1),
    "twenty slots share none": ([group(preferred=TRAITS, FPGA=20)], BEST_EFFORT, 0),
    "thirty groups want four slots": ([group(preferred=["T0"], PCPU=2, FPGA=1)] * 30, SINGLE, 4),
    "each group wants its own": ([group(preferred=[t], FPGA=1) for t in TRAITS * 2], SINGLE, 32),
}


@pytest.mark.parametrize(("groups", "policy", "met"), PREFERENCES.values(), ids=list(PREFERENCES))
def test_many_preferences(groups, policy, met):
    [plan] = state_for(groups, policy, steps=STEPS).plans(SLOTS)

    assert len(plan.preferred_met) == met


@pytest.mark.parametrize("affinity", [Affinity.SAME_HOST, Affinity.ANY])
@pytest.mark.parametrize(("policy", "placed"), [(BEST_EFFORT, 1000), (SINGLE, 960)])
def test_a_gang_of_a_thousand_on_one_host(policy, placed, affinity):
    state = state_for([group(PCPU=3)], policy, steps=STEPS, affinity=affinity)

    ranked_plans = gangs.place(
        ranking_of(state, [host_of_64(lambda n: numa_node(PCPU=47))], 1000), 1000
    )

    assert len(ranked_plans) == placed
    assert is_within_capacity(
        summed(way for ranked in ranked_plans for way in ways_of(ranked.plan))
    )


def test_ordinary_hosts_cost_none_of_the_budget_however_many_they_are():
    hosts = [host_with([numa_node(PCPU=(12, used)) for used in (7, 9, 9, 10)]) for _ in range(100)]
    state = state_for([group(PCPU=4), group(PCPU=4)], SINGLE, steps=0)

    assert gangs.best_hosts(ranking_of(state, hosts), 5) == []


def test_the_end_of_the_budget_is_an_error_and_not_a_refusal():
    with pytest.raises(LimitExceeded, match="too many steps"):
        state_for(mixed_groups(), SINGLE, steps=10).plans(FRAGMENTED)


def fewest_nodes(rooms, wanted):
    """Return the size of the smallest set of the nodes that has enough of each class, or None."""
    subsets = (some for n in range(len(rooms)) for some in itertools.combinations(rooms, n + 1))
    enough = (e for e in subsets if all(map(int.__ge__, map(sum, zip(*e, strict=True)), wanted)))
    return len(next(enough, ())) or None


def test_restricted_allows_no_further_node_however_little_is_left_for_improvements():
    classes, refused = ("PCPU", "MEMORY_MB", "VGPU"), 0
    for seed in range(30):
        rng = random.Random(seed)
        ranges = (1, 4), (5, 12), (13, 20)
        sizes = [rng.sample([rng.randint(*each) for each in ranges], 3) for _ in range(14)]
        used = [[rng.choice([0, 0, 0, 1, each // 2]) for each in own] for own in sizes]
        nodes = [
            dict(zip(classes, zip(*e, strict=True), strict=True))
            for e in zip(sizes, used, strict=True)
        ]
        free = [[size - taken for size, taken in each.values()] for each in nodes]
        wanted = [rng.randint(50, 70) for _ in classes]
        state = state_for([group(**dict(zip(classes, wanted, strict=True)))], RESTRICTED)
        state.budget = Budget(STEPS, Allowance(0))

        plans = state.plans(host_with([numa_node(**each) for each in nodes]))

        width = fewest_nodes(sizes, wanted)
        fits = fewest_nodes(free, wanted) == width
        assert (plans and plans[0].width) == (width if fits else None), seed
        refused += not fits
    assert 2 < refused < 28
