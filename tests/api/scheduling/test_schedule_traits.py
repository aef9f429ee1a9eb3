"""When a group of a schedule request has a trait, through the SQL and all that is built on it."""

import random

import pytest

from placement.model.requests.scheduling import Strategy, TopologyPolicy
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import (
    NUMA,
    SHARES,
    explain,
    hosts_of,
    no_fit,
    schedule,
    schedule_body,
)
from tests.support.oracles import effort, every_layout

AVX2, SSD = "HW_CPU_X86_AVX2", "STORAGE_DISK_SSD"
A100, T4, NEAR, MEMORY = "CUSTOM_A100", "CUSTOM_T4", "CUSTOM_NEAR", "CUSTOM_GPU_MEMORY"
ONE_GPU = {"PGPU": 1, MEMORY: 40}


@pytest.fixture
def host(api):
    """A host with a trait on its root, on one NUMA node and on each GPU, beside a shared disk."""
    api.provider("host", None, [AVX2], ["shared"])
    for node, traits, gpu, model in ("n0", [], "t4", T4), ("n1", [NEAR], "a100", A100):
        api.provider(node, "host", [NUMA, *traits], PCPU=4)
        api.provider(gpu, node, [model], PGPU=1, **{MEMORY: 80})
    api.provider("disk", None, [SHARES, SSD], ["shared"], DISK_GB=9)


def ask(api, resources, **fields):
    return api.post(
        "/schedule", schedule_body(resources, hosts=["host"], **fields), expect=200
    ).json


CASES = {
    "the root's trait is every provider's": ({"PCPU": 8}, {"required": [AVX2]}, ["n0", "n1"]),
    "a shared disk beside them takes nothing from it": (
        {"PCPU": 8, "DISK_GB": 1}, {"required": [AVX2, SSD]}, ["disk", "n0", "n1"]),
    "a shared disk alone does not have it": ({"DISK_GB": 1}, {"required": [AVX2]}, []),
    "forbidding it rules the host out": ({"PCPU": 1}, {"forbidden": [AVX2]}, []),
    "even for a shared disk alone": ({"DISK_GB": 1}, {"forbidden": [AVX2]}, []),
    "a GPU has its node's trait": ({"PGPU": 1}, {"required": [NEAR]}, ["a100"]),
    "and is forbidden by it": ({"PGPU": 2}, {"forbidden": [NEAR]}, []),
    "a node does not have its GPU's": ({"PCPU": 1}, {"required": [A100]}, []),
    "a GPU and its memory both have the trait": (ONE_GPU, {"required": [A100]}, ["a100"]),
    "two classes cannot bring a model each": (ONE_GPU, {"required": [A100, T4]}, []),
    "memory lends no trait to another GPU": (
        {"PGPU": 2, MEMORY: 40}, {"required": [f"in:{A100},{T4}"]}, []),
    "CPUs need no GPU's trait": (
        {"PCPU": 8, "PGPU": 1}, {"required": [T4]}, ["n0", "n1", "t4"]),
}  # fmt: skip


@pytest.mark.usefixtures("host")
@pytest.mark.parametrize("strategy", [*map(str, Strategy)])
def test_the_providers_that_serve_a_group(api, strategy):
    for case, (resources, traits, expected) in CASES.items():
        answer = ask(api, resources, count=True, strategy=strategy, **traits)

        found = [name for each in answer["placements"] for name in sorted(api.by_name(each))]
        assert (found, bool(answer["how_many"])) == (expected, bool(expected)), case


@pytest.mark.usefixtures("host")
def test_a_gpu_that_is_taken_lends_nothing_through_its_memory(api):
    api.claim("other", {"a100": {"PGPU": 1}})

    why = no_fit(api, ONE_GPU, ["job"], required=[A100])

    assert (why["near_misses"], why["ever_fits"]) == ([f"host has {A100}, but a100 is full"], True)
    assert schedule(api, ONE_GPU, preferred=[A100, AVX2])[0]["preferred_met"] == [AVX2]


@pytest.mark.usefixtures("host")
def test_gangs_and_reservations_have_their_traits_in_the_same_way(api, database):
    diary, traits = Diary(api, database), {"required": [AVX2, A100]}

    gang = no_fit(api, ONE_GPU, ["a", "b"], **traits)
    diary.book("first", ONE_GPU, 1, 2, **traits)

    assert gang["near_misses"] == ["Only 1 of the 2 consumers fit"]
    assert diary.refusal("second", ONE_GPU, 1, 2, **traits)["explanation"]["ever_fits"]
    assert not diary.refusal("third", {"PCPU": 1}, 1, 2, forbidden=[AVX2])["explanation"][
        "ever_fits"
    ]


def test_a_provider_out_of_service_still_binds_its_class(api):
    api.provider("host")
    api.provider("plain", "host", PGPU=1)
    api.provider("a100", "host", [A100], PGPU=1)
    api.provider("memory", "host", [A100], **{MEMORY: 80})
    api.set_enabled("a100", False)

    why = no_fit(api, ONE_GPU, ["job"], required=[A100])

    assert why["near_misses"] == ["host cannot use a100, which is disabled"]


@pytest.mark.usefixtures("host")
def test_a_root_with_a_forbidden_trait_is_named_as_the_cause(api):
    body = schedule_body({"PCPU": 1}, forbidden=[AVX2], hosts=["host"])

    why = no_fit(api, {"PCPU": 1}, ["job"], forbidden=[AVX2])
    (refused,) = api.post("/schedule/verdicts", body, expect=200).json["refused"]

    assert (why["blocked_by"], why["ever_fits"]) == (f"a host without {AVX2}", False)
    assert why["near_misses"] == [f"host does not meet: a host without {AVX2}"]
    assert refused["cause"] == "excluded"


@pytest.mark.usefixtures("host")
def test_an_explanation_counts_the_traits_that_a_provider_has_from_above(api):
    api.claim("other", {"a100": {"PGPU": 1}})

    why = no_fit(api, {"PGPU": 1}, ["job"], required=[NEAR])

    assert why["blocked_by"] == f"a provider with room, with {NEAR}"
    assert why["near_misses"] == [f"host has {NEAR}, but a100 is full"]


@pytest.mark.parametrize("level", range(7))
def test_a_trait_reaches_down_any_number_of_levels(api, level):
    api.provider("rival", PGPU=9)
    for at in range(7):
        held = {"PGPU": 1} if at == 6 else {}
        api.provider(f"p{at}", f"p{at - 1}" if at else None, [NEAR] * (at == level), **held)

    def how_many(**traits):
        return api.post("/schedule", schedule_body({"PGPU": 1}, count=True, **traits)).json[
            "how_many"
        ]

    assert (how_many(required=[NEAR]), how_many(forbidden=[NEAR])) == (1, 9)
    assert hosts_of(schedule(api, {"PGPU": 1}, preferred=[NEAR], strategy="spread", limit=1)) == [
        "p0"
    ]


@pytest.mark.usefixtures("host")
def test_a_candidates_query_and_its_explanation_count_only_a_providers_own_traits(api):
    assert not api.offers(f"resources=PCPU:1&required={AVX2}")
    assert len(api.offers(f"resources=PGPU:1&required=!{AVX2},!{NEAR}")) == 2
    assert explain(api, f"resources=PCPU:1&required={AVX2}")["near_misses"] == [
        f"host has 0 PCPU free with {AVX2}; 1 wanted"
    ]


def test_tight_judges_hosts_by_the_traits_that_they_have_from_above(make_api):
    """Two CPUs leave 3 of 5 or 4 of 6. A host that it took for unfit would be ranked by `pack`."""
    api = make_api()
    for name, total in ("busy", 32), ("five", 5), ("six", 6):
        api.provider(name, None, [AVX2])
        api.provider(f"{name}:cpus", name, PCPU=total)
    fields = {"required": [AVX2], "strategy": "tight"}
    schedule(api, {"PCPU": 4}, "abcdefgh", hosts=["busy"], **fields)

    assert hosts_of(schedule(make_api(), {"PCPU": 2}, ["job"], **fields)) == ["six"]


def custom(name):
    return name if name in (NUMA, SHARES, "PCPU", "DISK_GB") else f"CUSTOM_{name}"


def store(api, tree):
    """Create a tree, with what is used of each inventory as reserved."""
    for each in tree.providers:
        inventories = {
            custom(name): {"total": own.capacity, "reserved": min(own.used, own.capacity)}
            | {rule: getattr(own, rule) for rule in ("min_unit", "max_unit", "step_size")}
            for name, own in each.inventories.items()
        }
        traits = [*map(custom, each.traits)]
        api.provider(each.name, each.parent_uuid, traits, each.aggregates, **inventories)


def body_of(group):
    return {
        "resources": {custom(name): amount for name, amount in group.resources},
        "required": [f"in:{','.join(map(custom, each))}" for each in group.traits.required],
        "forbidden": [*map(custom, group.traits.forbidden)],
        "preferred": [*map(custom, group.preferred)],
        "unsplit": [*map(custom, group.unsplit)],
    }


@pytest.mark.parametrize("seed", effort.seeds(3))
def test_hosts_and_their_order_agree_with_a_brute_force(api, seed):
    rng = random.Random(seed)
    first, pools = every_layout.random_layered_host(rng)
    hosts = [first, *(every_layout.random_layered_host(rng)[0] for _ in range(3))]
    api.provider("names", None, [*map(custom, "ABC")], CUSTOM_GPU=1, CUSTOM_GPU_MB=1, CUSTOM_IP=1)
    for tree in (*hosts, *pools):
        store(api, tree)
    sharing = [each for pool in pools for each in pool.sharing_providers]
    above = [each.root for each in pools]

    for _ in range(15):
        groups = every_layout.random_groups_with_traits(rng)
        policy = rng.choice([each for each in TopologyPolicy if each != "restricted"])
        expected = {}
        for host in hosts:
            oracle = every_layout.BruteForce(host, sharing, groups, policy, above=above)
            if merits := [*map(oracle.merit, oracle.layouts())]:
                expected[host.root.name] = max(merits)[0]
        body = {"groups": {f"g{at}": body_of(each) for at, each in enumerate(groups)}}
        body |= {"topology_policy": policy, "strategy": rng.choice([*Strategy])}

        def answer(among, body=body, **fields):
            names = [each.root.name for each in among]
            return api.post("/schedule", body | fields | {"hosts": names}, expect=200).json

        found = hosts_of(answer(hosts)["placements"])
        counted = [each.root.name for each in hosts if answer([each], count=True)["how_many"]]

        assert sorted(found) == sorted(counted) == sorted(expected), body
        assert [*map(expected.get, found)] == sorted(expected.values(), reverse=True), body
