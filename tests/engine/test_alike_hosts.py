"""Hosts that a request is said not to tell apart, beside a search of each of them."""

import random
from collections import defaultdict
from functools import partial

import numpy as np
import pytest

from placement.db.search import alike_for_pods
from placement.db.search.alike import Comparison
from placement.db.search.columns import ColumnCache
from placement.db.search.index import Reader, Rows
from placement.db.search.shape import shape_of_query, shape_of_schedule
from placement.engine.budget import Budget
from placement.engine.candidates.search import Search
from placement.engine.schedule import counting
from placement.model.requests.containers import Container, kept_groups
from placement.model.requests.queries import CandidateQuery
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.totals import fingerprint_of, totals_of
from placement.model.search.trees import InventoryState, SearchContext
from tests.support.oracles import effort
from tests.support.oracles.fleets import group, host_with, numa_node, state_for
from tests.support.oracles.trees import provider

CLASSES, TRAIT = ["PCPU", "MEMORY_MB", "DISK_GB"], "CUSTOM_FAST"
HOSTS, REQUESTS = 40, 40


def host_of_a_kind(kind, chance):
    """Return a host whose structure follows from the seed `kind`. Its sizes and use are random."""
    hardware = random.Random(kind)
    odd = hardware.choice([0, 0, 0.3])

    def inventories(share):
        found = {}
        for name in (each for each in CLASSES if hardware.random() < share):
            least, step = (2, hardware.choice([1, 2])) if hardware.random() < odd else (1, 1)
            capacity, used = chance.choice([6, 6, 6, 8]), chance.choice([0, 0, 0, 1, 2, 4, 5, 6])
            most = 3 if chance.random() < odd else capacity
            found[name] = InventoryState(capacity, used, least, most, step)
        return found

    def traits():
        return [TRAIT] * (hardware.random() < odd)

    def node():
        count = hardware.choice([0, 0, 2])
        children = {f"d{n}": provider(traits=traits(), **inventories(0.4)) for n in range(count)}
        return numa_node(children, traits(), **inventories(0.8))

    nodes = [node() for _ in range(hardware.choice([0, 2, 2, 3]))]
    on_root = inventories(hardware.choice([0, 0.4]) if nodes else 1)
    return host_with(nodes, traits=[TRAIT] * hardware.randint(0, 1), inventories=on_root)


def random_groups(chance):
    def one():
        names = chance.sample(CLASSES, chance.randint(1, 2))
        required, unsplit = [TRAIT] * (chance.random() < 0.2), names[: chance.random() < 0.2]
        return group(required, unsplit=unsplit, **{n: chance.randint(1, 7) for n in names})

    return [one() for _ in range(chance.choice([1, 1, 2, 3]))]


def indexed(trees):
    rows = Rows()
    rows.update([(each.root.id, 1, 0, totals_of(each)) for each in trees], [])
    return Reader(rows, 0), ColumnCache()


def sets_of(trees, shape, consumers=1):
    reader, columns = indexed(trees)
    kinds, usage = columns.kinds(reader), partial(columns.usage, reader)
    assert len(set(kinds.structure)) == 1
    policies = {shape.policy: np.ones(len(trees), bool)}
    if shape.containers:
        prints, is_told = alike_for_pods.compare(
            shape,
            policies,
            consumers,
            lambda name, is_empty=False: usage(name, when_empty=is_empty),
            columns.pinning(reader),
        )
        prints = np.where(is_told, prints, [fingerprint_of(totals_of(each)) for each in trees])
    else:
        comparison = Comparison(shape, set(), policies, consumers)
        prints = comparison.of(kinds, usage, partial(usage, when_empty=True))
    found = defaultdict(list)
    for each, tree in zip(prints.tolist(), trees, strict=True):
        found[each].append(tree)
    return [each for each in found.values() if len(each) > 1]


def trials(seed, tied=()):
    chance = random.Random(seed)
    for _ in range(REQUESTS):
        kind = chance.random()
        trees = [host_of_a_kind(kind, chance) for _ in range(HOSTS)]
        groups = [e._replace(same_parent=e.classes & {*tied}) for e in random_groups(chance)]
        yield trees, groups, chance.choice(list(TopologyPolicy))


each_tie = pytest.mark.parametrize("tied", [[], CLASSES[:2]], ids=["loose", "same_parent"])


@each_tie
@pytest.mark.parametrize("seed", effort.seeds(3))
def test_a_schedule_request_fits_all_alike_hosts_or_none(seed, tied):
    outcomes = []
    for trees, groups, policy in trials(seed, tied):
        state = state_for(groups, policy)
        for some in sets_of(trees, shape_of_schedule(state.request)):
            (fits,) = {bool(state.plans(each)) for each in some}
            outcomes.append(fits)
    assert min(outcomes.count(True), outcomes.count(False)) > 5


@each_tie
@pytest.mark.parametrize("seed", effort.seeds(3))
def test_hosts_that_are_alike_for_a_count_hold_as_many(seed, tied):
    seen = set()
    for trees, groups, policy in trials(seed, tied):
        state = state_for(groups, policy)
        for some in sets_of(trees, shape_of_schedule(state.request), consumers=1000):
            counts = [counting.how_many(state.afresh(), [(each, 1)]) for each in some]

            assert max(e.at_least for e in counts) <= min(e.at_most for e in counts), groups
            seen.add(counts[0].at_least)
    assert len(seen) > 3


def bounds_of(trees, state):
    reader, columns = indexed(trees)
    shape, usage = shape_of_schedule(state.request), partial(columns.usage, reader)
    comparison = Comparison(shape, set(), {shape.policy: np.ones(len(trees), bool)})
    return comparison.tightened(np.full(len(trees), 99.0), usage, partial(usage, when_empty=True))


@pytest.mark.parametrize("as_pod", [False, True])
@pytest.mark.parametrize("seed", effort.seeds(2))
def test_no_host_holds_more_than_its_nodes_are_said_to(seed, as_pod):
    reached = 0
    for number, (trees, groups, policy) in enumerate(trials(seed)):
        pod = tuple(Container(f"c{n}", e.resources, n < number % 3) for n, e in enumerate(groups))
        state = state_for(groups, policy)
        if as_pod and not policy.is_weaker_than(TopologyPolicy.RESTRICTED):
            state = state_for(kept_groups(pod).values(), policy, containers=pod)
        for tree, bound in zip(trees[:10], bounds_of(trees[:10], state), strict=True):
            held = counting.how_many(state.afresh(), [(tree, 1)]).at_least

            assert held <= bound, (groups, policy)
            reached += held == bound > 0
    assert reached > 10


def test_the_bound_by_nodes_packs_different_groups_together():
    trees = [host_with([numa_node(PCPU=n) for n in free]) for free in ([7, 3], [7, 4], [10, 10])]
    state = state_for([group(PCPU=6), group(PCPU=4)], "single-numa-node")

    assert bounds_of(trees, state).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", effort.seeds(3))
def test_a_query_has_a_candidate_on_all_alike_hosts_or_none(seed):
    outcomes = []
    for trees, groups, policy in trials(seed):
        named = dict(zip(["", "_A", "_B"], groups, strict=False))
        query = CandidateQuery(named, isolate=policy is TopologyPolicy.NONE)
        search = Search(query, Budget(10**9), SearchContext())
        for some in sets_of(trees, shape_of_query(query)):
            (fits,) = set(map(search.finds_any, some))
            outcomes.append(fits)
    assert min(outcomes.count(True), outcomes.count(False)) > 5


@pytest.mark.parametrize("seed", effort.seeds(2))
def test_the_kubelet_admits_a_pod_on_all_alike_hosts_or_none(seed):
    outcomes = []
    for number, (trees, groups, policy) in enumerate(trials(seed)):
        pod = [Container(f"c{n}", e.resources, n < number % 3) for n, e in enumerate(groups)]
        state = state_for(kept_groups(pod).values(), policy, containers=tuple(pod))
        for some in sets_of(trees, shape_of_schedule(state.request)):
            (fits,) = {bool(state.plans(each)) for each in some}
            outcomes.append(fits)
    assert min(outcomes.count(True), outcomes.count(False)) > 5


@pytest.mark.parametrize("policy", TopologyPolicy)
def test_same_parent_tells_hosts_apart_by_the_switches_that_have_room(policy):
    def host(used):
        gpus = [provider(PGPU=(1, each)) for each in used]
        pairs = [provider({"a": a, "b": b}) for a, b in (gpus[:2], gpus[2:])]
        return host_with([numa_node({"s0": pairs[0], "s1": pairs[1]}), numa_node(PCPU=1)])

    trees = [host(used) for used in ([0, 0, 1, 1], [0, 1, 0, 1]) * 2]
    loose, tied = (state_for([group(same_parent=e, PGPU=2)], policy) for e in ([], ["PGPU"]))

    assert sets_of(trees, shape_of_schedule(loose.request)) == [trees]
    assert sets_of(trees, shape_of_schedule(tied.request)) == [trees[::2], trees[1::2]]


def test_room_beyond_the_request_makes_no_difference():
    trees = [
        host_with([numa_node(PCPU=(32, n % 4), MEMORY_MB=(65536, 100 * n + at)) for at in (0, 1)])
        for n in range(HOSTS)
    ]
    request = state_for([group(PCPU=17, MEMORY_MB=1024)] * 3, "single-numa-node").request

    assert [len(each) for each in sets_of(trees, shape_of_schedule(request))] == [HOSTS]
