"""Explanations agree with the search, and name what a host lacks.

PLACEMENT_TEST_SEEDS=200 tries more clouds.
"""

import copy
import random

import pytest

from placement.model.requests.scheduling import TopologyPolicy
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import (
    NUMA,
    SHARES,
    SSL,
    ZIP,
    explain,
    new_consumers,
    no_fit,
    numa_host,
    schedule,
)
from tests.support.oracles import brute_force, effort, random_clouds

SEEDS = effort.seeds(2)
THREE_AND_TWO = "host7 has 5 PCPU free, but at most 3 on one NUMA node; 4 wanted"


@pytest.mark.parametrize("policy", ["restricted", "single-numa-node", "pod-level-single-numa-node"])
def test_three_and_two_on_both_routes(api, policy):
    numa_host(api, "host1", [1, 0])
    numa_host(api, "host7", [3, 2])

    for why in (
        explain(api, "resources=PCPU:4"),
        no_fit(api, {"PCPU": 4}, ["pod"], topology_policy=policy),
    ):
        assert why["near_misses"] == [THREE_AND_TWO, "host1 has 1 PCPU free; 4 wanted"]
        assert why["ever_fits"]


def test_a_host_that_nova_has_disabled_is_not_said_to_lack_what_it_has(api):
    numa_host(api, "host7", [3, 2])
    api.replace("host7", "traits", ["COMPUTE_STATUS_DISABLED"])

    why = no_fit(api, {"PCPU": 4}, ["pod"], topology_policy="single-numa-node")

    assert why["near_misses"] == [f"{THREE_AND_TWO}, and host7 is marked COMPUTE_STATUS_DISABLED"]


def test_restricted_is_not_blamed_on_one_node_where_it_allows_two(api):
    numa_host(api, "host", [2, 1, 1])
    for node in ("host:numa0", "host:numa1"):
        api.replace(node, "inventories", {"PCPU": {"total": 4}, "MEMORY_MB": {"total": 8}})

    why = no_fit(api, {"PCPU": 4, "MEMORY_MB": 9}, ["pod"], topology_policy="restricted")

    assert why["near_misses"] == [
        "host does not meet: all of it at once, under the topology policy restricted"
    ]


@pytest.mark.parametrize(
    ("resources", "fields", "words"),
    [
        ({"VGPU": 1}, {}, "host has no VGPU"),
        ({"FPGA_CONTEXT": 1}, {"required": [SSL]}, f"host has {SSL}, but taken is full"),
        (
            {"PCPU": 2, "FPGA_CONTEXT": 1},
            {"topology_policy": "single-numa-node"},
            "host has enough in all, but no one NUMA node with room for 1 FPGA_CONTEXT and 2 PCPU",
        ),
    ],
)
def test_a_near_miss_names_what_is_lacking(api, resources, fields, words):
    api.provider("host")
    api.provider("node0", "host", [NUMA], PCPU=2)
    api.provider("node1", "host", [NUMA], PCPU=1)
    api.provider("taken", "node0", [SSL], FPGA_CONTEXT=1)
    api.provider("blank", "node1", FPGA_CONTEXT=1)
    api.claim("guest", {"taken": {"FPGA_CONTEXT": 1}})

    assert no_fit(api, resources, ["pod"], **fields)["near_misses"] == [words]


def test_an_empty_service_blames_no_constraint(api):
    for why in (explain(api, "resources=VCPU:1"), no_fit(api, {"VCPU": 1}, ["pod"])):
        assert (why["blocked_by"], why["ever_fits"], why["near_misses"]) == ("any host", False, [])


def busy_cloud(api, rng, make_cloud):
    cloud = make_cloud(rng)
    random_clouds.store(api, cloud)
    for name in rng.choices(list(cloud), k=2 * len(cloud)):
        random_clouds.claim_some(rng, api, cloud, name)
    random_clouds.flip_status(api, cloud, rng.choice(list(cloud)[1:]))
    return cloud


def as_if_empty(cloud):
    cloud = copy.deepcopy(cloud)
    for provider in cloud.values():
        provider.enabled = True
        for stock in provider.inventories.values():
            stock.used = 0
    return cloud


def check_steps(why, context):
    left = [step["hosts_left"] for step in why["steps"]]
    assert left == sorted(left, reverse=True), context
    assert all(left[:-1]), context
    assert why["fits"] == (left[-1] > 0), context
    assert why["blocked_by"] == (None if why["fits"] else why["steps"][-1]["constraint"]), context
    assert bool(why["near_misses"]) == (left[0] > 0 and not why["fits"]), context


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("make_cloud", "make_query", "queries"),
    [
        (random_clouds.mixed_cloud, random_clouds.mixed_query, 25),
        (random_clouds.wide_cloud, random_clouds.wide_query, 4),
    ],
    ids=["mixed", "wide"],
)
def test_a_query_is_said_to_fit_exactly_when_it_does(api, seed, make_cloud, make_query, queries):
    rng = random.Random(seed)
    cloud = busy_cloud(api, rng, make_cloud)
    for _ in range(queries):
        query = make_query(rng, cloud)
        text = random_clouds.query_string(query)

        why = explain(api, text)

        context = f"{text}\n{why}\n{cloud}"
        check_steps(why, context)
        assert why["fits"] == bool(api.offers(f"{text}&limit=1")), context
        assert why["ever_fits"] == bool(brute_force.candidates(as_if_empty(cloud), query)), context


def random_request(rng):
    def group():
        classes = rng.sample(random_clouds.CLASSES, rng.randint(1, 2))
        keys = random_clouds.some(rng, ["required", "forbidden", "preferred"], 0.25)
        traits = zip(keys, rng.sample(random_clouds.TRAITS, 3), strict=False)
        resources = {name: rng.randint(1, 6) for name in classes}
        return {"resources": resources} | {key: [trait] for key, trait in traits}

    return {
        "groups": {f"g{number}": group() for number in range(rng.randint(1, 2))},
        "topology_policy": rng.choice(list(TopologyPolicy)),
        "affinity": rng.choice(["any", "same-host", "different-hosts"]),
        "consumers": new_consumers(["one", "two"][: rng.choice([1, 1, 2])]),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_schedule_is_said_ever_to_fit_exactly_when_it_does_once_all_have_left(api, seed):
    rng = random.Random(seed)
    cloud = busy_cloud(api, rng, random_clouds.mixed_cloud)
    requests = [random_request(rng) for _ in range(15)]

    def attempt(body):
        """Whether it fits, and whether it ever would."""
        response = api.post("/schedule", body)
        if response.status_code == 200:
            for consumer in body["consumers"]:
                api.delete(f"/allocations/{consumer['uuid']}", expect=204)
            return True, True
        why = response.json["errors"][0]["explanation"]
        check_steps(why, f"{body}\n{why}\n{cloud}")
        assert not why["fits"]
        return False, why["ever_fits"]

    promised = [attempt(body) for body in requests]
    for consumer in api.get("/consumers", expect=200).json["consumers"]:
        api.delete(f"/allocations/{consumer['uuid']}", expect=204)
    for name in (name for name, provider in cloud.items() if not provider.enabled):
        api.set_enabled(uuid_of(name), True)

    for body, (fitted, ever_fits) in zip(requests, promised, strict=True):
        assert fitted or attempt(body)[0] == ever_fits, f"{body}\n{cloud}"


def test_near_misses_are_the_nearest_hosts_of_the_whole_fleet(api):
    for number in range(45):
        api.provider(f"far{number}", PCPU=1 + number % 5)
    api.provider("near", PCPU=7)

    for explanation in explain(api, "resources=PCPU:8"), no_fit(api, {"PCPU": 8}, ["job"]):
        assert explanation["near_misses"][0].startswith("near has 7 PCPU free")


def test_a_disabled_node_is_called_disabled(api):
    numa_host(api, "host", [4])
    api.set_enabled("host:numa0", False)

    for explanation in explain(api, "resources=PCPU:2"), no_fit(api, {"PCPU": 2}, ["job"]):
        assert explanation["near_misses"] == ["host cannot use host:numa0, which is disabled"]


@pytest.mark.parametrize(("rule", "value"), [("min_unit", 4), ("max_unit", 2), ("step_size", 2)])
def test_a_unit_rule_is_named(api, rule, value):
    api.provider("host", PCPU={"total": 8, rule: value})

    for explanation in explain(api, "resources=PCPU:3"), no_fit(api, {"PCPU": 3}, ["job"]):
        assert rule in explanation["near_misses"][0]
    assert explanation["blocked_by"] == f"amounts allowed by {rule} of PCPU"


def test_a_request_for_one_host_or_pool_names_it_and_no_other(api):
    api.provider("small", PCPU=2)
    api.provider("large", PCPU=3)
    api.put("/pools/pinned", {"hosts": "small"})

    for explanation, name in (
        (explain(api, f"resources=PCPU:4&in_tree={uuid_of('small')}"), "small"),
        (no_fit(api, {"PCPU": 4}, ["job"], in_tree=uuid_of("small")), "small"),
        (no_fit(api, {"PCPU": 4}, ["job"], hosts=["small"]), "small"),
        (no_fit(api, {"PCPU": 4}, ["job"], pool="pinned"), "pinned"),
    ):
        assert name in str(explanation["steps"])
        assert [each.split()[0] for each in explanation["near_misses"]] == ["small"]


def test_a_shared_disk_is_not_counted_as_a_host(api):
    api.provider("host", aggregates=["shared"], VCPU=1)
    api.provider("disk", None, [SHARES], ["shared"], DISK_GB=9)

    explanation = explain(api, "resources=VCPU:2,DISK_GB:1")

    assert explanation["steps"][0]["hosts_left"] == len(explanation["near_misses"]) == 1


def test_a_query_that_only_a_split_would_serve_is_pointed_to_schedule(api):
    numa_host(api, "host", [3, 2])

    assert explain(api, "resources=PCPU:4")["hint"].startswith("POST /schedule would place it on")
    assert "hint" not in explain(api, "resources=PCPU:6")


def test_the_nearest_host_is_the_one_that_has_the_most_with_the_trait(api):
    for number in range(25):
        api.provider(f"far{number}", FPGA_CONTEXT=4 + number)
        api.provider(f"far{number}:slot", f"far{number}", [SSL], FPGA_CONTEXT=1)
    api.provider("near", None, [SSL], FPGA_CONTEXT=3)

    why = no_fit(api, {"FPGA_CONTEXT": 4}, ["job"], required=[SSL])

    assert why["near_misses"][0] == "near has 3 FPGA_CONTEXT free; 4 wanted"


def test_a_pools_topology_policy_is_named_where_it_is_the_cause(api):
    numa_host(api, "host7", [3, 2])
    api.put("/pools/pinned", {"hosts": "host7", "topology_policy": "single-numa-node"})

    assert no_fit(api, {"PCPU": 4}, ["job"])["near_misses"] == [
        f"{THREE_AND_TWO} (its pool's topology policy is single-numa-node)"
    ]


def test_a_disabled_provider_is_named_only_where_it_matters(api):
    numa_host(api, "host", [4, 4])
    api.provider("slot", "host", FPGA_CONTEXT=1)
    api.provider("spare", "host", FPGA_CONTEXT=1)
    api.set_enabled("spare", False)
    (before,) = no_fit(api, {"PCPU": 9, "FPGA_CONTEXT": 1}, ["job"])["near_misses"]
    api.set_enabled("host:numa1", False)
    (after,) = no_fit(api, {"PCPU": 9}, ["job"])["near_misses"]

    assert before == "host has 8 PCPU free; 9 wanted"
    assert after == "host has 4 PCPU free; 9 wanted, and host:numa1 is disabled"


@pytest.mark.parametrize(
    ("name", "amounts", "fields", "words"),
    [
        ("VGPU", [4, 4], {"required": [SSL]}, f"6 VGPU free with {SSL}; 8 wanted"),
        ("VGPU", [7], {"forbidden": [ZIP]}, f"6 VGPU free without {ZIP}; 7 wanted"),
        ("VGPU", [2], {"required": [SSL, ZIP]}, "different traits need a group each"),
        ("VGPU", [4] * 3, {"unsplit": ["VGPU"]}, "only 2 times 4 on one provider; 3 times wanted"),
        ("PCPU", [3, 1], {}, "its step_size is 2; 3 wanted"),
    ],
)
def test_what_several_groups_or_traits_lack_together_is_named(api, name, amounts, fields, words):
    api.provider("host", PCPU={"total": 8, "step_size": 2})
    for trait in SSL, ZIP:
        api.provider(trait, "host", [trait], VGPU=6)
    groups = {f"g{at}": {"resources": {name: n}} | fields for at, n in enumerate(amounts)}

    why = api.post("/schedule", {"groups": groups}, expect=200).json["explanation"]

    assert why["near_misses"][0].endswith(words)


def test_hosts_that_differ_only_in_an_odd_thread_are_counted_apart(api):
    nodes = [
        {"name": f"$host:numa{n}", "traits": [NUMA], "inventories": {"PCPU": {"total": 4}}}
        | {"cpus": {"cores": [[n, n + 1], [n + 2, n + 3]]}}
        for n in (0, 4)
    ]
    api.post("/fleet/apply", {"trees": [{"hosts": "h[1-2]", "descendants": nodes}]}, expect=200)
    for host, amount in ("h1", 2), ("h2", 1):
        for node in "ab":
            one_node = {"topology_policy": "single-numa-node", "strategy": "spread"}
            schedule(api, {"PCPU": amount}, [host + node], hosts=[host], **one_node)
    pool = {"hosts": "h[1-2]", "cpu_manager_policy": "static", "reserved_cpus": "9"}
    api.put("/pools/whole", pool | {"full_cores_only": True}, expect=200)

    steps = explain(api, "resources=PCPU:3")["steps"]

    assert [each["hosts_left"] for each in steps] == [2, 2, 1, 0]
