"""Where in a host's tree a group's devices lie: the preference, and `same_parent`. No database."""

import random

import pytest

from placement.engine import near_misses
from placement.engine.budget import Budget
from placement.engine.numa.host import host_of
from placement.engine.numa.plan import plan
from placement.engine.schedule import counting, gangs
from placement.model.requests.scheduling import Count, NewConsumer, Strategy, TopologyPolicy
from tests.support.oracles import effort
from tests.support.oracles.every_layout import (
    BruteForce,
    is_within_capacity,
    random_device_group,
    random_host_with_switches,
    summed,
    ways_of,
)
from tests.support.oracles.fleets import group, host_with, numa_node, ranking_of, state_for
from tests.support.oracles.trees import provider, tree

each_policy = pytest.mark.parametrize("policy", TopologyPolicy)
each_strategy = pytest.mark.parametrize("strategy", Strategy)
BOTH = ["GPU", "VF"]
PAIR, TIED_PAIR = group(GPU=2, VF=1), group(same_parent=BOTH, GPU=2, VF=1)


def switch(name, gpus=2, functions=4, size=2):
    """Return a switch by its name, with so many of its GPUs and of its NIC's functions free."""
    devices = {f"{name}{n}": provider(GPU=(1, int(n >= gpus))) for n in range(size)}
    return {name: provider(devices | {f"{name}-nic": provider(VF=(4, 4 - functions))})}


def four_switches(gpus=(2, 2, 2, 2), functions=(4, 4, 4, 4), cpus=(8, 8)):
    """Return a host with the switches a and b on the node n0, and c and d on n1."""
    a, b, c, d = map(switch, "abcd", gpus, functions)
    return host_with(
        [numa_node(e, PCPU=(8, 8 - n)) for e, n in zip([a | b, c | d], cpus, strict=True)]
    )


def gpus_named(*names):
    return {name: provider(GPU=1) for name in names}


def names_of(plans):
    splits = (split for each in plans or () for split in each.splits.values())
    return [" ".join(sorted({each.provider.name for each in split})) for split in splits]


THREE_SWITCHES = host_with(
    [numa_node(switch("a", 1) | switch("b") | switch("c")), numa_node(switch("d", 0))]
)
NESTED = tree(
    far=provider(switch("a", 1) | switch("b", 0)), near=provider(switch("c", 1) | switch("d", 1))
)
ON_NODES = host_with([numa_node(gpus_named(*"abc")), numa_node(gpus_named(*"de"))])
LONE_GPU = host_with([numa_node(switch("a") | switch("b") | gpus_named("lone"))])
TWO_CLASSES = tree(
    a=provider(GPU=1, MB=(8, 8)), b=provider(GPU=(1, 1), MB=8), c=provider(GPU=1, MB=8)
)

# A host, the groups, and the providers that each gets under every strategy and policy.
PREFERRED = {
    "a pair and its NIC lie beneath one switch": (
        four_switches((1, 1, 1, 2)), [PAIR], ["d-nic d0 d1"]),
    "a switch whose NIC is full is passed over": (
        four_switches(functions=(0, 0, 0, 1)), [PAIR], ["d-nic d0 d1"]),
    "without a whole switch, a pair lies on one node": (
        four_switches((1, 0, 1, 1), (4, 4, 0, 4)), [PAIR], ["c0 d-nic d0"]),
    "four GPUs take two whole switches, and not three": (
        THREE_SWITCHES, [group(GPU=4)], ["b0 b1 c0 c1"]),
    "three GPUs take a whole switch and a broken one": (
        THREE_SWITCHES, [group(GPU=3)], ["a0 b0 b1"]),
    "three GPUs take the node that has no more": (
        four_switches((2, 2, 1, 2)), [group(GPU=3)], ["c0 d0 d1"]),
    "one GPU leaves the whole switches whole, on the fuller node": (
        four_switches((2, 2, 2, 1), cpus=(8, 2)), [group(GPU=1, PCPU=1)], ["d0 n1"]),
    "one GPU leaves the whole switches whole, on the emptier node": (
        four_switches((2, 0, 2, 1), cpus=(2, 8)), [group(GPU=1, PCPU=1)], ["d0 n1"]),
    "one GPU goes where the NIC is used up": (
        four_switches(functions=(4, 4, 0, 4)), [group(GPU=1)], ["c0"]),
    "one GPU takes that which is beneath no switch": (LONE_GPU, [group(GPU=1)], ["lone"]),
    "the CPUs follow the devices": (
        four_switches((1, 1, 2, 0)), [group(GPU=2, VF=1, PCPU=4)], ["c-nic c0 c1 n1"]),
    "no CPUs leave their device to fill a switch": (
        four_switches((1, 0, 2, 0), cpus=(0, 8)), [group(GPU=1, PCPU=4)], ["c0 n1"]),
    "two groups do not share a switch": (
        four_switches((0, 0, 2, 2), (4, 4, 3, 4)), [group(GPU=1, VF=1)] * 2,
        ["c-nic c0", "d-nic d0"]),
    "two groups share the only switch": (
        four_switches((0, 0, 0, 2)), [group(GPU=1, VF=1)] * 2, ["d-nic d0", "d-nic d1"]),
    "groups that would straddle switches all move": (
        host_with([numa_node(switch("a", 1) | switch("b") | switch("c") | switch("d", 1))]),
        [group(GPU=2)] * 3, ["b0 b1", "c0 c1", "a0 d0"]),
    "the larger group chooses first": (
        four_switches((0, 0, 2, 1)), [group(GPU=1), group(GPU=2)], ["d0", "c0 c1"]),
    "a group leaves the only switch with a NIC to one that needs it": (
        host_with([numa_node(switch("a", 2, 1) | switch("b", 3, 0, size=3))]),
        [group(GPU=2), PAIR], ["b0 b1", "a-nic a0 a1"]),
    "an upper switch holds what no lower one does": (NESTED, [group(GPU=2)], ["c0 d0"]),
    "of equal switches, that beneath the fuller one": (NESTED, [group(GPU=1)], ["a0"]),
    "a NUMA node is a subtree too": (ON_NODES, [group(GPU=2)], ["d e"]),
    "two classes come from one device": (TWO_CLASSES, [group(GPU=1, MB=4)], ["c"]),
}  # fmt: skip


@each_policy
@pytest.mark.parametrize("strategy", [Strategy.SPREAD, Strategy.PACK])
@pytest.mark.parametrize(("host", "groups", "expected"), PREFERRED.values(), ids=list(PREFERRED))
def test_devices_lie_close_together(host, groups, expected, policy, strategy):
    assert names_of(state_for(groups, policy, strategy=strategy).plans(host)) == expected


def test_the_width_comes_before_the_switch_unless_the_policy_ignores_it():
    host, groups = four_switches((2, 0, 1, 1), cpus=(0, 8)), [group(GPU=2, PCPU=1)]

    assert names_of(state_for(groups, "best-effort").plans(host)) == ["c0 d0 n1"]
    assert names_of(state_for(groups, "none").plans(host)) == ["a0 a1 n1"]


@each_policy
@pytest.mark.parametrize(("strategy", "expected"), [("spread", "c0 c1 n1"), ("pack", "a0 a1 n0")])
def test_the_strategy_chooses_the_node_among_equal_switches(policy, strategy, expected):
    state = state_for([group(GPU=2, PCPU=1)], policy, strategy=Strategy(strategy))

    assert names_of(state.plans(four_switches(cpus=(4, 8)))) == [expected]


@each_policy
@each_strategy
def test_the_consumers_of_a_gang_share_no_switch_while_another_is_free(policy, strategy):
    consumers = tuple(NewConsumer(str(n), "project", "user") for n in range(4))
    state = state_for([group(GPU=1, VF=1)], policy, strategy=strategy, consumers=consumers)
    together = state.plans(host := four_switches(), 4)

    in_turn = [each.plan for each in gangs.place(ranking_of(state, [host], 4), 4)]

    for plans in together, in_turn:
        assert sorted(names_of(plans)) == [f"{each}-nic {each}0" for each in "abcd"]


def test_two_groups_share_no_switch_though_only_one_suits_the_second():
    fast = {"a": provider(gpus_named("a0", "a1") | {"a-nic": provider(VF=2)}, ["FAST"])}
    host = host_with([numa_node(fast | switch("b"))])
    groups = [group(GPU=1, VF=1), group(["FAST"], GPU=1, VF=1)]

    assert names_of(state_for(groups).plans(host)) == ["b-nic b0", "a-nic a0"]


def test_tight_chooses_among_devices_that_are_partly_used():
    def shares(name, *free):
        return provider(
            {f"{name}{at}": provider(MILLI=(1000, 1000 - n)) for at, n in enumerate(free)}
        )

    host = tree(a=shares("a", 0, 600), b=shares("b", 700, 1000))
    losses = {each: float(each.name != "b0") for each in host.holders["MILLI"]}
    seen = host_of(host, (), ["MILLI"], bool, {}, fullest_first=True, losses=losses)
    groups = {"job": group(unsplit=["MILLI"], MILLI=500)}

    assert names_of(plan(seen, groups, TopologyPolicy.NONE, Budget(10**6))) == ["b0"]


# A host, the groups, and what a near miss says after "host has".
MISSES = {
    "the amounts lie beneath several parents": (
        four_switches((1, 1, 1, 2), (4, 4, 4, 0)), [TIED_PAIR],
        "2 GPU and 1 VF free, but not beneath one parent"),
    "too few parents for the groups": (
        four_switches((1, 1, 1, 2)), [TIED_PAIR] * 2,
        "2 GPU and 1 VF free, but beneath one parent for only 1 of the 2 groups that need them"),
    "a root is no sibling of its children": (
        tree(inventories={"VF": 1}, **gpus_named("a", "b")), [TIED_PAIR],
        "2 GPU and 1 VF free, but not beneath one parent"),
    "the siblings lack the trait": (
        tree(**{n: provider({f"{n}0": provider(traits="A", GPU=1), f"{n}1": provider(GPU=1)})
                for n in "ab"}),
        [group(["A"], same_parent=["GPU"], GPU=2)],
        "2 GPU free, but not beneath one parent with A"),
}  # fmt: skip


@each_policy
@pytest.mark.parametrize(("host", "groups", "words"), MISSES.values(), ids=list(MISSES))
def test_same_parent_refuses_a_host_and_says_why(host, groups, words, policy):
    state = state_for(groups, policy)

    assert not state.plans(host)
    assert (
        near_misses.of_split_amounts(state.host(host), groups, policy).words == f"host has {words}"
    )


def test_same_parent_is_blamed_if_its_switch_is_far_from_the_cpus():
    host = four_switches((2, 0, 1, 1), cpus=(0, 8))
    state = state_for([group(same_parent=["GPU"], GPU=2, PCPU=1)], "single-numa-node")
    asked = state.host(host), [*state.request.groups.values()], state.request.policy

    assert not state.plans(host)
    words = "but not with GPU beneath one parent"
    assert near_misses.of_split_amounts(*asked).words == f"host would fit it, {words}"
    assert state.why_not(host).words == f"there is room, {words}"


def test_same_parent_is_not_blamed_for_what_else_is_lacking():
    host = four_switches((2, 0, 0, 0), cpus=(0, 8))
    state = state_for([group(same_parent=["GPU"], GPU=2, PCPU=1)], "single-numa-node")
    asked = state.host(host), [*state.request.groups.values()], state.request.policy

    assert "no one NUMA node" in near_misses.of_split_amounts(*asked).words
    assert "parent" not in state.why_not(host).words


def test_a_root_meets_same_parent_alone():
    pools = [tree(f"pool{n}", [], ["shared"], {"VF": n}).root for n in (1, 2)]
    host = tree("host", [], ["shared"], {"GPU": 1, "VF": 1})

    def names(**amounts):
        groups = [group(same_parent=amounts, **amounts)]
        return names_of(state_for(groups, sharing_providers=pools).plans(host))

    assert [names(GPU=1, VF=1), names(GPU=1, VF=2)] == [["host"], []]
    assert [names(VF=2), names(VF=3)] == [["pool2"], []]


def test_restricted_allows_the_width_that_same_parent_needs():
    host = host_with(
        [numa_node(switch("a")), numa_node(gpus_named("b") | switch("c", 1, size=1), PCPU=2)]
    )
    state = state_for([group(same_parent=["GPU"], GPU=2, PCPU=2)], "restricted")

    assert names_of(state.plans(host)) == ["a0 a1 n1"]


def test_nodes_that_differ_only_in_their_switches_are_not_taken_for_equal():
    def node(name, *sizes):
        gpus = (gpus_named(*(f"{name}{at}{n}" for n in range(e))) for at, e in enumerate(sizes))
        return numa_node({f"{name}{at}": provider(e) for at, e in enumerate(gpus)}, PCPU=4)

    host = host_with([node("a", 2, 2), node("b", 3, 1)])
    groups = [group(same_parent=["GPU"], GPU=2, PCPU=1)] * 2 + [group(GPU=1, PCPU=3)]

    assert state_for([*groups, group(GPU=3, PCPU=1)], "single-numa-node").plans(host)


@each_policy
def test_many_switches_are_counted_and_refused_in_few_steps(policy):
    def node(n):
        switches = (switch(f"s{n}{at}", 3, 1 + at, size=3) for at in range(4))
        return numa_node({name: each for own in switches for name, each in own.items()})

    host = host_with([*map(node, range(8))])
    mixed = state_for([TIED_PAIR, group(same_parent=BOTH, GPU=2, VF=2)], policy, steps=100_000)

    assert counting.how_many(state_for([TIED_PAIR], policy), [(host, 1)]) == Count(32, 32)
    assert not mixed.plans(host, 17)
    assert counting.how_many(mixed, [(host, 1)]) == Count(16, 16)


def depth_of(way):
    """Return the depth of the lowest provider above all the devices, or 99 for a single one."""
    lineages = {each.lineage for each, name in way if name in BOTH}
    return 99 if len(lineages) == 1 else len(set.intersection(*map(set, lineages)))


def check_preference(seed, policy):
    rng = random.Random(seed)
    host, asked = random_host_with_switches(rng), random_device_group(rng, 0.3)
    oracle = BruteForce(host, [], [asked], policy)
    if host.root.inventories.keys() & BOTH:  # whose class may not count as a device
        return False

    def rank(way):
        met, width = oracle.merit([way])
        return -met, width * (policy != "none"), -depth_of(way)

    plans = state_for([asked], policy, strategy=rng.choice([*Strategy])).plans(host)

    ranks = [rank(way) for (way,) in oracle.layouts()]
    assert bool(plans) == bool(ranks), seed
    if plans:
        assert oracle.allows(ways_of(plans[0])), seed
        assert rank(*ways_of(plans[0])) == min(ranks), seed
    return bool(plans)


def check_gang(seed, policy, strategy):
    """Check each consumer in turn against all that those before it have left."""
    rng = random.Random(seed)
    gpus, functions = ([rng.randint(0, most) for _ in "abcd"] for most in (2, 4))
    host, asked = four_switches(gpus, functions), rng.choice([PAIR, group(GPU=1, VF=1)])
    consumers = tuple(NewConsumer(str(n), "project", "user") for n in range(4))
    state = state_for([asked], policy, strategy=strategy, consumers=consumers)
    oracle, taken = BruteForce(host, [], [asked], policy), []

    def holder(way):
        return set.intersection(*(set(each.lineage) for each, _ in way))

    def rank(way):
        used, own = summed(taken), holder(way)
        beneath = [e for e in host.holders["GPU"] if own <= set(e.lineage)]
        left = sum(e.inventories["GPU"].free - used[e, "GPU"] for e in beneath)
        return -len(own), sum(holder(each) == own for each in taken), left * (len(own) > 1)

    for ranked in gangs.place_in_turn(ranking_of(state, [host], 4), 4):
        ways = (way for (way,) in oracle.layouts() if is_within_capacity(summed([*taken, way])))
        assert rank(*ways_of(ranked.plan)) == min(map(rank, ways)), seed
        taken += ways_of(ranked.plan)
    return len(taken) > 1


def check_condition(seed, policy):
    rng = random.Random(seed)
    host = random_host_with_switches(rng)
    pools = [tree("pool", [], ["shared"], {"VF": 2}).root] * (rng.random() < 0.2)
    groups = [random_device_group(rng, 0.8) for _ in range(rng.choice([1, 1, 2]))]
    oracle = BruteForce(host, pools, groups, policy)
    state = state_for(groups, policy, sharing_providers=pools, strategy=rng.choice([*Strategy]))

    found = [state.plans(host, count) for count in (1, 2, 3)]

    most = oracle.most_consumers(3)
    counter = state_for(groups, policy, sharing_providers=pools, to_count=True)
    count = counting.how_many(counter, [(host, 1)])
    assert (min(count.at_least, 3), min(count.at_most, 3)) == (most, most), seed
    assert sum(map(bool, found)) == most <= state.most_consumers(host), seed
    for plans in filter(None, found):
        assert all(oracle.allows(ways_of(each)) for each in plans), seed
        assert is_within_capacity(summed(way for each in plans for way in ways_of(each))), seed
    return most > 0


@each_policy
@pytest.mark.parametrize("seed", effort.seeds(1))
def test_no_layout_of_the_same_rank_has_a_lower_holder(policy, seed):
    assert 50 < sum(check_preference(200 * seed + n, policy) for n in range(200)) < 190


@each_policy
@pytest.mark.parametrize("strategy", [Strategy.SPREAD, Strategy.PACK])
@pytest.mark.parametrize("seed", effort.seeds(1))
def test_each_consumer_takes_the_lowest_unshared_fullest_holder(policy, strategy, seed):
    assert sum(check_gang(40 * seed + n, policy, strategy) for n in range(40)) > 10


@each_policy
@pytest.mark.parametrize("seed", effort.seeds(1))
def test_same_parent_holds_as_many_consumers_as_any_layout_does(policy, seed):
    assert 20 < sum(check_condition(150 * seed + n, policy) for n in range(150)) < 130
