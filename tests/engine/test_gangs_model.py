"""Gangs and counts compared with a brute force, on hosts that compete for sharing providers."""

import random

import pytest

from placement.engine.budget import Allowance, Budget
from placement.engine.schedule import counting, gangs
from placement.model.errors import LimitExceeded
from placement.model.names import SHARES_VIA_AGGREGATE as SHARES
from placement.model.requests.scheduling import Affinity, Count, Strategy, TopologyPolicy
from placement.model.search.trees import InventoryState
from tests.support.oracles.every_layout import BruteForce, is_within_capacity, summed, ways_of
from tests.support.oracles.fleets import group, host_with, numa_node, ranking_of, state_for
from tests.support.oracles.trees import provider, tree

ANY, SAME_HOST, DIFFERENT_HOSTS = Affinity
UP_TO = 6


def pool(aggregate, traits=(), **inventories):
    return tree(aggregate, [SHARES, *traits], [aggregate], inventories).root


def random_case(rng):
    """Return hosts, sharing providers and groups. Some hosts are equal, and some share a disk."""

    def ssd():
        return ["SSD"] * (rng.random() < 0.4)

    def addresses():
        return InventoryState(rng.randint(1, 6), 0, 1, rng.choice([1, 9, 9]), 1)

    links = "abc"[: rng.randint(2, 3)]
    pools = [pool(each, ssd(), DISK_GB=rng.randint(2, 9)) for each in links]
    pools += [pool(each, IPV4_ADDRESS=addresses()) for each in links if rng.random() < 0.8]
    hosts = []
    for _ in range(rng.randint(2, 3)):
        nodes = [numa_node(PCPU=rng.randint(1, 7)) for _ in range(rng.randint(1, 2))]
        more = {"aggregates": rng.sample(links, rng.randint(1, 2))}
        if rng.random() < 0.3:
            more["inventories"] = {"DISK_GB": rng.randint(1, 4)}
        elif rng.random() < 0.15:
            more["disk"] = provider(None, [SHARES], [rng.choice(links)], DISK_GB=rng.randint(2, 5))
        copies = 2 if "disk" not in more and rng.random() < 0.25 else 1
        hosts += [host_with(nodes, **more) for _ in range(copies)]
    pools += [each for host in hosts for each in host.sharing_providers]
    groups = []
    for _ in range(rng.choice([1, 1, 2])):
        resources = {"PCPU": rng.randint(1, 3), "DISK_GB": rng.randint(1, 3)}
        resources |= {"IPV4_ADDRESS": rng.randint(1, 2)} if rng.random() < 0.25 else {}
        groups.append(group(ssd() * (rng.random() < 0.2), preferred=ssd(), **resources))
    return hosts, pools, groups


def most_that_fit(oracles, affinity):
    """Return how many consumers fit, up to UP_TO, by every layout on every host."""
    if affinity is SAME_HOST:
        return max(each.most_consumers(UP_TO) for each in oracles)
    reached = {frozenset(): 0}  # the most consumers, by what they take of sharing providers
    for oracle in oracles:
        layouts = {frozenset(summed(ways).items()) for ways in oracle.layouts()}
        level = dict(reached)
        for _ in range(1 if affinity is DIFFERENT_HOSTS else UP_TO):
            sums = (
                (summed([dict(before), dict(more)]), count + 1)
                for before, count in level.items()
                for more in layouts
            )
            level = {}
            for total, count in (each for each in sums if is_within_capacity(each[0])):
                key = frozenset(total.items())
                level[key] = max(count, level.get(key, 0))
                key = frozenset(each for each in key if SHARES in each[0][0].traits)
                reached[key] = max(count, reached.get(key, 0))
    return min(UP_TO, max(reached.values()))


def check(seed, affinity):
    """Check one case, and return whether placing the consumers in turn would have fallen short."""
    rng = random.Random(seed)
    hosts, pools, groups = random_case(rng)
    policy, strategy = rng.choice([*TopologyPolicy]), rng.choice([*Strategy])
    oracles, roots = {}, [each.root for each in hosts]
    for host in hosts:
        reached = [e for e in pools if e.aggregates & host.aggregates and e.root_id != host.root.id]
        oracles[host.root] = BruteForce(host, reached, groups, policy, above=roots)
    most = most_that_fit(list(oracles.values()), affinity)

    def state():
        return state_for(
            groups, policy, sharing_providers=pools, affinity=affinity, strategy=strategy
        )

    for count in {max(1, most), min(UP_TO, most + 1), UP_TO}:
        ranking = ranking_of(state(), hosts, count)
        plans = [each.plan for each in gangs.place(ranking, count)]
        assert len(plans) == min(count, most), seed
        assert len(plans) == count or ranking.most_that_fit == most, seed
        assert is_within_capacity(summed(way for each in plans for way in ways_of(each))), seed
        assert all(oracles[each.root].allows(ways_of(each)) for each in plans), seed
        used = len({each.root for each in plans})
        assert used == {ANY: used, SAME_HOST: bool(plans), DIFFERENT_HOSTS: len(plans)}[affinity]

    counted = counting.how_many(state(), [(each, 1) for each in hosts])
    assert min(UP_TO, counted.at_least) == most, seed
    assert counted.is_exact or most == UP_TO, seed
    return len(gangs.place_in_turn(ranking_of(state(), hosts, UP_TO), UP_TO)) < most


@pytest.mark.parametrize(
    ("affinity", "cases"), [(ANY, 70), (SAME_HOST, 30), (DIFFERENT_HOSTS, 120)]
)
def test_a_gang_is_refused_only_if_no_layout_holds_it(affinity, cases):
    saved = sum(check(seed, affinity) for seed in range(cases))

    assert saved > 3 or affinity is SAME_HOST


def chain(length, disk=10):
    """Return hosts that each reach two disks of a row, and those disks. The last reaches one."""
    pools = [pool(f"p{n}", DISK_GB=disk + n) for n in range(length)]
    links = [[f"p{n}", f"p{n + 1}"] for n in range(length)]
    return [tree(aggregates=each, inventories={"VCPU": 1}) for each in links], pools


@pytest.mark.parametrize("affinity", [ANY, DIFFERENT_HOSTS])
def test_every_host_of_a_chain_gives_way_to_the_next(affinity):
    hosts, pools = chain(100, disk=1000)
    state = state_for([group(VCPU=1, DISK_GB=1000)], sharing_providers=pools, affinity=affinity)

    plans = [each.plan for each in gangs.place(ranking_of(state, hosts, 100), 100)]

    assert len(plans) == 100
    assert is_within_capacity(summed(way for each in plans for way in ways_of(each)))


@pytest.mark.parametrize("groups", [[group(VCPU=1, DISK_GB=30)], [group(VCPU=1, DISK_GB=10)] * 3])
def test_an_ordinary_refusal_takes_no_search(groups):
    """In half of the racks the disk runs out first, and in the others the CPUs."""
    cpus, disks = len(groups), [95, 9000] * 10
    pools = [pool(f"rack{n}", DISK_GB=size) for n, size in enumerate(disks)]
    hosts = [
        tree(aggregates=[f"rack{n}"], inventories={"VCPU": (cpus + used, used)})
        for n in range(len(disks))
        for used in range(10)
    ]
    ranking = ranking_of(state_for(groups, sharing_providers=pools, steps=0), hosts, 131)

    assert (len(gangs.place(ranking, 131)), ranking.most_that_fit) == (130, 130)


def test_the_end_of_the_budget_is_an_error_and_not_a_refusal():
    hosts, pools = chain(10)
    state = state_for([group(VCPU=1, DISK_GB=10)], sharing_providers=pools, steps=100)

    with pytest.raises(LimitExceeded):
        gangs.place(ranking_of(state, hosts, 10), 10)


def test_a_count_that_is_cut_short_is_a_range():
    hosts, pools = chain(50, disk=100)
    state = state_for([group(VCPU=1, DISK_GB=100)], sharing_providers=pools)
    state.budget = Budget(0, Allowance(0))

    assert counting.how_many(state, [(each, 1) for each in hosts]) == Count(49, 50)


def test_a_shared_disk_goes_to_the_hosts_whose_own_disks_lack_the_least():
    """A consumer takes 50 GB of the shared disk, or 20 on a host that holds its larger amount."""
    own_disks = [{}] * 40 + [{"DISK_GB": 45}] * 40
    hosts = [tree(aggregates=["san"], inventories={"VCPU": 2, **own}) for own in own_disks]
    groups = [group(VCPU=1, DISK_GB=20), group(VCPU=1, DISK_GB=30)]

    def placed(count):
        state = state_for(groups, sharing_providers=[pool("san", DISK_GB=600)], steps=50_000)
        ranking = ranking_of(state, hosts, count)
        return len(gangs.place(ranking, count)), ranking.most_that_fit

    assert placed(30) == placed(31) == (30, 30)


@pytest.mark.parametrize("once", range(10, 15))
def test_a_gang_that_was_planned_together_stays_on_different_hosts_after_lost_races(once):
    """The last five hosts are short of disk until the first ones move to another."""
    pools = [pool("small", DISK_GB=71), pool("large", DISK_GB=80)]
    hosts = [tree(aggregates=["small", "large"], inventories={"VCPU": 99}) for _ in range(10)]
    hosts += [tree(aggregates=["large"], inventories={"VCPU": 9}) for _ in range(5)]
    options = {"affinity": DIFFERENT_HOSTS, "strategy": Strategy.SPREAD}
    state = state_for([group(VCPU=1, DISK_GB=10)], sharing_providers=pools, **options)
    ranking = ranking_of(state, hosts, 15)
    plans = [each.plan for each in gangs.place(ranking, 15)]
    on_large = [each for each in plans if (pools[1].id, "DISK_GB") in each.amounts]
    again, twice = next(each for each in plans if each.root is hosts[once].root), on_large[:2]

    ranking.concede([again, *twice], for_good={each.root.id for each in twice})

    assert [each.plan.root for each in gangs.place_in_turn(ranking, 3)] == [again.root]
