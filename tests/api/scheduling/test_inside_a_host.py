"""Which providers and CPUs of a host a group gets: traits, `unsplit`, nearness and whole cores."""

import itertools
import random

import pytest

from placement.model.fleet import cpus
from placement.model.requests.scheduling import Strategy
from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.scheduling import NUMA, no_fit, schedule, schedule_body
from tests.support.oracles import effort

A100, T4, MILLI = "CUSTOM_A100", "CUSTOM_T4", "CUSTOM_GPU_MILLI"
each_strategy = pytest.mark.parametrize("strategy", [*map(str, Strategy)])


def placed(api, resources, **fields):
    return api.by_name(schedule(api, resources, **fields)[0])


def report(api, nodes, distances=None):
    """Report the host `h`. Each node is a list of its L3 caches, and each of those of its cores."""
    providers = [{"name": "h"}]
    for number, caches in enumerate(nodes):
        cores, shared = [*itertools.chain(*caches)], [[*itertools.chain(*e)] for e in caches]
        providers.append(
            {
                "name": f"h:numa{number}",
                "parent": "h",
                "traits": [NUMA],
                "inventories": {"PCPU": {"total": sum(map(len, cores))}},
                "cpus": {"cores": cores, "caches": shared},
                "distances": dict(enumerate(distances[number])) if distances else {},
            }
        )
    api.post("/reports", {"reporter": "r", "ttl": 600, "providers": providers}, expect=200)
    found = api.get("/resource_providers", expect=200).json["resource_providers"]
    api.names |= {each["uuid"]: each["name"] for each in found}
    return {each["name"]: each["uuid"] for each in found}


def pairs(first, count):
    return [[cpu, cpu + 1] for cpu in range(first, first + 2 * count, 2)]


def cpus_of(api, consumer, amount, **fields):
    return schedule(api, {"PCPU": amount}, [consumer], **fields)[0]["cpus"]["app"]


@pytest.fixture
def _mixed_gpus(api):
    api.provider("h", PCPU=8)
    for name, trait in ("t4", T4), ("a", A100), ("other-t4", T4), ("b", A100):
        api.provider(name, "h", [trait], PGPU=1)


@each_strategy
@pytest.mark.usefixtures("_mixed_gpus")
@pytest.mark.parametrize("kind", ["required", "preferred"])
def test_a_trait_holds_for_every_provider_of_one_class(api, kind, strategy):
    found = placed(api, {"PGPU": 2, "PCPU": 8}, strategy=strategy, **{kind: [A100]})

    assert found == {"h": {"PCPU": 8}, "a": {"PGPU": 1}, "b": {"PGPU": 1}}


@pytest.mark.usefixtures("_mixed_gpus")
def test_a_mix_of_devices_has_neither_trait(api):
    for required in [A100], [A100, T4], [f"in:{A100},{T4}"]:
        assert not schedule(api, {"PGPU": 3}, required=required)
    assert schedule(api, {"PGPU": 3}, preferred=[A100])[0]["preferred_met"] == []


@pytest.mark.usefixtures("_mixed_gpus")
def test_two_different_devices_are_two_groups(api):
    groups = {each: {"resources": {"PGPU": 1}, "required": [each]} for each in (A100, T4)}

    (found,) = api.post("/schedule", {"groups": groups}, expect=200).json["placements"]

    assert found["mappings"] == {A100: [uuid_of("a")], T4: [uuid_of("t4")]}


def test_an_unsplit_share_comes_from_one_device_or_none(api):
    api.provider("h")
    for name, total in ("gpu0", 300), ("gpu1", 400):
        api.provider(name, "h", **{MILLI: total})

    assert len(placed(api, {MILLI: 460})) == 2
    assert placed(api, {MILLI: 350}, unsplit=[MILLI]) == {"gpu1": {MILLI: 350}}
    (miss,) = no_fit(api, {MILLI: 460}, ["job"], unsplit=[MILLI])["near_misses"]
    assert "at most 400" in miss
    refused = api.post("/schedule", schedule_body({MILLI: 1}, unsplit=["PCPU"]), expect=400)
    assert "PCPU is not among the group's resources" in error_of(refused)["detail"]


@each_strategy
@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted"])
@pytest.mark.parametrize(("room", "expected"), [(4096, (3072, 1024)), (2500, (2500, 1596))])
def test_memory_follows_the_cpus_as_far_as_there_is_room(api, strategy, policy, room, expected):
    api.provider("h")
    api.provider("large", "h", [NUMA], PCPU=48, MEMORY_MB=room)
    api.provider("small", "h", [NUMA], PCPU=16, MEMORY_MB=65536)

    found = placed(api, {"PCPU": 64, "MEMORY_MB": 4096}, strategy=strategy, topology_policy=policy)

    assert (found["large"]["MEMORY_MB"], found["small"]["MEMORY_MB"]) == expected


@each_strategy
@pytest.mark.parametrize("home", ["n0", "n1"])
def test_cpus_lie_beside_the_device_under_no_policy(api, strategy, home):
    api.provider("h")
    for node in "n0", "n1":
        api.provider(node, "h", [NUMA], PCPU=8)
    api.provider("gpu", home, PGPU=1)

    assert placed(api, {"PCPU": 2, "PGPU": 1}, strategy=strategy).keys() == {home, "gpu"}


@each_strategy
@pytest.mark.parametrize("policy", ["none", "best-effort"])
@pytest.mark.parametrize("seed", effort.seeds(4))
def test_the_nodes_are_as_near_as_any_that_have_room(api, strategy, policy, seed):
    """Compared with every set of nodes, on a host with random distances and random use."""
    rng, nodes = random.Random(seed), range(5)
    apart = {
        frozenset(pair): rng.choice([11, 12, 21, 32]) for pair in itertools.combinations(nodes, 2)
    }
    distances = [[apart.get(frozenset([a, b]), 10) for b in nodes] for a in nodes]
    uuids = report(api, [[pairs(8 * n, 4)] for n in nodes], distances)
    free = [rng.choice([2, 4, 6]) for _ in nodes]
    api.claim("others", {uuids[f"h:numa{n}"]: {"PCPU": 8 - free[n]} for n in nodes})

    def cost(some):
        furthest = max(distances[a][b] for a in some for b in some)
        return (furthest, len(some)) if policy == "none" else (len(some), furthest)

    for amount in range(2, sum(free) + 1, 4):
        (found,) = schedule(api, {"PCPU": amount}, strategy=strategy, topology_policy=policy)
        every = (some for size in nodes for some in itertools.combinations(nodes, size + 1))
        least = min(cost(some) for some in every if sum(free[n] for n in some) >= amount)
        assert cost(found["numa_node_ids"]["app"]) == least, amount


@each_strategy
def test_whole_cores_come_before_the_siblings_of_other_consumers(api, strategy):
    uuids = report(api, [[pairs(0, 2)], [pairs(4, 2)]])
    for consumer in "abcd":
        api.claim(consumer, {uuids["h:numa0"]: {"PCPU": 1}})
    for consumer in "bd":
        api.delete(f"/allocations/{uuid_of(consumer)}", expect=204)

    assert cpus_of(api, "job", 2, strategy=strategy) == "4-5"


@each_strategy
def test_one_cache_comes_before_two(api, strategy):
    report(api, [[pairs(0, 1), pairs(2, 1)], [pairs(4, 1), pairs(6, 2), pairs(10, 3)]])

    assert cpus_of(api, "four", 4, strategy=strategy) == "6-9"
    assert cpus_of(api, "six", 6, strategy=strategy) == "10-15"


def test_picked_cpus_share_as_few_cores_and_span_as_few_caches_as_any():
    cores = pairs(0, 6)
    cache_of = {cpu: cpu // 4 for cpu in range(12)}
    for seed in range(150):
        rng = random.Random(seed)
        free = {cpu for cpu in range(12) if rng.random() < 0.8}
        whole = cpus.whole_cores(cores, free)
        if not whole:
            continue
        count = 2 * rng.randint(1, len(whole) // 2)

        picked = {*cpus.pick(cores, free, count, cache_of)}

        every = itertools.combinations(whole, count)
        fewest = min(len({*map(cache_of.get, some)}) for some in every)
        assert len(cpus.whole_cores(cores, picked & free)) == count, seed
        assert len({*map(cache_of.get, picked)}) == fewest, seed


@pytest.fixture
def node(api):
    """Three cores in a pool with `full_cores_only`, of which an older claim has broken one."""
    uuid = report(api, [[pairs(0, 3)]])["h:numa0"]
    api.claim("older", {uuid: {"PCPU": 1}})
    api.put("/pools/whole", {"hosts": "h", "full_cores_only": True})
    return uuid


def test_full_cores_only_gives_whole_cores_by_every_route(api, node):
    api.claim("put", {node: {"PCPU": 2}})

    assert api.get(f"/consumers/{uuid_of('put')}").json["cpus"] == {node: "2-3"}
    assert cpus_of(api, "scheduled", 2) == "4-5"
    assert api.offers("resources=PCPU:1") == api.offers("resources=PCPU:2") == []


@pytest.mark.parametrize("amount", [1, 3, 5])
def test_full_cores_only_refuses_other_amounts_by_name(api, node, amount):
    wanted = {node: {"PCPU": amount}}
    put = api.claim("job", wanted, expect=409)
    posted = api.post("/allocations", {uuid_of("job"): claim_body(wanted)}, expect=409)
    explained = api.get(f"/allocation_candidates/explain?resources=PCPU:{amount}", expect=200)

    assert api.offers(f"resources=PCPU:{amount}") == []
    for answer in put.text, posted.text, explained.text, no_fit(api, {"PCPU": amount}, ["job"]):
        assert "full_cores_only" in str(answer)


def test_an_older_claim_keeps_its_half_core_and_the_rule_ends_with_the_setting(api, node):
    api.claim("older", {node: {"PCPU": 1}}, generation=1)
    api.put("/pools/whole", {"hosts": "h"}, expect=200)

    assert cpus_of(api, "job", 5) == "1-5"


def test_full_cores_are_found_among_caches_whose_cores_differ_in_size(api):
    report(api, [[[[0], [2, 3]], [[4, 5]]]])
    api.put("/pools/whole", {"hosts": "h", "full_cores_only": True})

    assert cpus_of(api, "job", 4) == "2-5"
