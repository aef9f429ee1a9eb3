"""Plans, rankings and gangs compared with a brute-force oracle, on small random hosts."""

import random

import pytest

from placement.engine.budget import Budget
from placement.engine.numa import node_sets
from placement.engine.numa.host import host_of
from placement.engine.numa.plan import plan as plan_on
from placement.engine.schedule import gangs
from placement.model.requests.scheduling import Affinity, Strategy, TopologyPolicy
from tests.support.oracles import every_layout
from tests.support.oracles.every_layout import (
    BruteForce,
    random_groups,
    random_groups_with_traits,
    random_host,
    random_layered_host,
    random_sharing_providers,
    ways_of,
)
from tests.support.oracles.fleets import group, host_with, numa_node, ranking_of, state_for
from tests.support.oracles.trees import provider, tree

each_policy = pytest.mark.parametrize("policy", TopologyPolicy)


def check_plan(seed, policy):
    rng = random.Random(seed)
    host, sharing_providers = random_host(rng, rng.choice([3, 4])), random_sharing_providers(rng)
    groups = random_groups(rng, *rng.choice([(1, 8), (2, 5), (3, 3)]))

    plans = state_for(
        groups, policy, sharing_providers=sharing_providers, strategy=rng.choice([*Strategy])
    ).plans(host)

    return check_is_best(plans, BruteForce(host, sharing_providers, groups, policy), policy, seed)


def check_traits(seed, policy):
    rng = random.Random(seed)
    (host, pools), groups = random_layered_host(rng), random_groups_with_traits(rng)
    sharing_providers = [each for pool in pools for each in pool.sharing_providers]
    withheld = {each.id for each in host.providers[1:] if rng.random() < 0.1}
    above = [each.root for each in pools]
    oracle = BruteForce(host, sharing_providers, groups, policy, above=above, withheld=withheld)
    classes = {name for each in groups for name in each.classes}
    seen = host_of(host, sharing_providers, classes, lambda each: each.id not in withheld, {})

    alone, *several = (
        plan_on(seen, dict(enumerate(groups)), policy, Budget(10**6), n) for n in (1, 2, 3)
    )

    assert sum(map(bool, [alone, *several])) == oracle.most_consumers(3), seed
    assert all(oracle.allows(ways_of(each)) for gang in several for each in gang or ()), seed
    return check_is_best(alone, oracle, policy, seed)


def check_is_best(plans, oracle, policy, seed):
    merits = [oracle.merit(ways) for ways in oracle.layouts()]
    assert bool(plans) == bool(merits), seed
    if plans:
        found = len(plans[0].preferred_met), plans[0].width
        most_met, fewest_nodes = max(merits, key=lambda merit: (merit[0], -merit[1]))
        assert oracle.allows(ways_of(plans[0])), seed
        assert found == oracle.merit(ways_of(plans[0])), seed
        assert found == (most_met, found[1] if policy == "none" else fewest_nodes), seed
    return bool(plans)


def check_ranking(seed, policy):
    rng = random.Random(seed)
    hosts, groups = [random_host(rng) for _ in range(20)], random_groups(rng, most=2)
    state = state_for(
        groups,
        policy,
        sharing_providers=random_sharing_providers(rng),
        strategy=rng.choice([*Strategy]),
    )
    ranking = ranking_of(state, hosts)
    every_plan = [plans[0] for plans in map(state.plans, hosts) if plans]

    ranks = [ranked.rank for ranked in gangs.best_hosts(ranking, len(hosts))]

    every_rank = [ranking.rank_plan(each).rank for each in every_plan]
    scores = [rank.score for rank in ranks]
    assert ranks == sorted(every_rank), seed
    assert scores == sorted(scores, reverse=True), seed
    return bool(ranks)


def check_gang(seed, policy):
    rng = random.Random(seed)
    hosts, groups = [random_host(rng) for _ in range(2)], random_groups(rng, most=2, largest=3)
    count, affinity = rng.randint(2, 5), rng.choice([*Affinity])
    sharing_providers = random_sharing_providers(rng) if rng.random() < 0.2 else []
    oracles = {host.root: BruteForce(host, sharing_providers, groups, policy) for host in hosts}
    state = state_for(
        groups,
        policy,
        sharing_providers=sharing_providers,
        affinity=affinity,
        strategy=rng.choice([*Strategy]),
    )

    plans = [ranked.plan for ranked in gangs.place(ranking_of(state, hosts, count), count)]

    total = every_layout.summed(way for plan in plans for way in ways_of(plan))
    assert every_layout.is_within_capacity(total), seed
    assert all(oracles[plan.root].allows(ways_of(plan)) for plan in plans), seed
    hosts_used = len({plan.root for plan in plans})
    assert affinity != "same-host" or hosts_used <= 1, seed
    assert affinity != "different-hosts" or hosts_used == len(plans), seed
    if not sharing_providers:
        room = [each.most_consumers(count) for each in oracles.values()]
        most = {"any": sum(room), "same-host": max(room), "different-hosts": sum(map(bool, room))}
        assert len(plans) == min(count, most[affinity]), seed
    return len(plans) == count


@each_policy
def test_a_plan_exists_when_any_layout_does_and_is_the_best(policy):
    assert 30 < sum(check_plan(seed, policy) for seed in range(150)) < 120


@each_policy
def test_traits_hold_on_every_level_and_beside_sharing_providers(policy):
    assert 40 < sum(check_traits(seed, policy) for seed in range(300)) < 200


def test_nodes_that_differ_only_in_a_trait_above_their_devices_are_not_taken_for_equal():
    host = host_with([numa_node({"gpu": provider(GPU=4)}, traits) for traits in ("AB", "A", "B")])
    groups = [group(["A"], GPU=4), group(["B|C"], GPU=2), group(["B"], GPU=4)]

    assert state_for(groups, "single-numa-node").plans(host)


def test_a_piece_from_the_host_brings_its_roots_trait_to_an_amount_that_is_mostly_shared():
    pool = tree("pool", [], ["shared"], {"IP": 9}).root
    host = tree("host", ["A"], ["shared"], {"IP": 2})
    state = state_for([group(["A"], IP=4)], sharing_providers=[pool])

    assert [ways_of(each) for each in state.plans(host, 2)] == [
        [{(host.root, "IP"): 1, (pool, "IP"): 3}]
    ] * 2
    assert not state.plans(host, 3)


@each_policy
def test_the_search_for_large_hosts_agrees_on_small_ones(policy, monkeypatch):
    monkeypatch.setattr(node_sets, "FEW_NUMA_NODES", 0)

    assert 10 < sum(check_plan(seed, policy) for seed in range(150, 210)) < 50


@each_policy
def test_the_ranking_is_that_of_planning_every_host(policy):
    assert sum(check_ranking(seed, policy) for seed in range(8)) > 4


@each_policy
def test_a_gang_is_placed_whenever_it_can_be(policy):
    assert 10 < sum(check_gang(seed, policy) for seed in range(100)) < 90
