"""The kubelet's layout, verdicts on hosts, and the adoption and correction of pods' claims."""

import random

import pytest

from placement.model.fleet.cpus import parse_cpu_list
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.pods import (
    CONTAINER_SCOPE,
    POD_SCOPE,
    USER,
    containers,
    node_fleet,
    pod_consumer,
)
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import NO_FIT, NUMA
from tests.support.oracles import effort
from tests.support.storage import databases
from tests.support.storage.racing import needs_row_locks, overtake, race

pytestmark = pytest.mark.usefixtures("verified")

GPU = {"PGPU": 1}


def add(api, *sizes, hosts="node", **more):
    api.post("/fleet/apply", node_fleet(hosts, *sizes, **more), expect=200)


def claim(api, name, *wanted, host="node"):
    """The pod's placement, or None if it does not fit."""
    body = {"containers": containers(*wanted), "hosts": [host], "consumers": [pod_consumer(name)]}
    answer = api.post("/schedule", body)
    if answer.status_code != 200:
        assert error_of(answer)["code"] == NO_FIT
        return None
    return answer.json["placements"][0]


def adopt(api, name, *wanted, expect=200, **who):
    body = {
        "host": "node",
        "containers": containers(*wanted),
        "consumer": pod_consumer(name, **who),
    }
    return api.post("/schedule/adopt", body, expect=expect).json


def correct(api, expect=200, **pods):
    lists = {
        uuid_of(pod): dict(zip("ab", own.split(";"), strict=False)) for pod, own in pods.items()
    }
    return api.post("/reports/pods", {"host": "node", "pods": lists}, expect=expect).json


def cpus_of(api, name):
    lists = api.get(f"/consumers/{uuid_of(name)}", expect=200).json["cpus"].values()
    return parse_cpu_list(",".join(lists))


def judge(api, hosts, *wanted, **more):
    """Each host's reason, or None if it fits."""
    body = {"hosts": hosts} | ({"containers": containers(*wanted)} if wanted else {}) | more
    answer = api.post("/schedule/verdicts", body, expect=200).json
    refused = {host: each["reason"] for each in answer["refused"] for host in each["hosts"]}
    assert sorted([*refused, *answer["fitting"]]) == sorted(hosts)
    return dict.fromkeys(answer["fitting"]) | refused


@pytest.mark.parametrize(
    ("sizes", "policy", "wanted", "nodes"),
    [
        ((3, 2), CONTAINER_SCOPE, [4], None),
        ((5, 3), CONTAINER_SCOPE, [5, 3], {"c0": 0, "c1": 1}),
        ((5, 3), CONTAINER_SCOPE, [3, 5], None),
        ((3, 5), CONTAINER_SCOPE, [[2], 4], None),
        ((3, 5), CONTAINER_SCOPE, [[2], 2, 4], {"c1": 0, "c2": 1}),
        ((5, 5), CONTAINER_SCOPE, [[4], 1], {"c0": 0, "c1": 0}),
        ((4, 4), CONTAINER_SCOPE, [[2], GPU], {"c0": 0, "c1": 1}),
        ((4, 4), CONTAINER_SCOPE, [[2], GPU | {"PCPU": 1}], None),
        ((4, 4), CONTAINER_SCOPE, [[GPU], GPU | {"PCPU": 1}, 1], {"c1": 1, "c2": 0}),
        ((3, 5), POD_SCOPE, [[2], 4], {"c1": 1}),
        ((3, 5), POD_SCOPE, [2, 2], {"c0": 1, "c1": 1}),
        ((3, 5), POD_SCOPE, [1, [5], 1], None),
    ],
)
def test_a_pod_gets_the_kubelets_layout(api, sizes, policy, wanted, nodes):
    add(api, *sizes, policy=policy, gpus=[1])

    fits, placement = judge(api, ["node"], *wanted)["node"] is None, claim(api, "pod", *wanted)

    assert (placement and {n: ids for n, (ids,) in placement["numa_node_ids"].items()}) == nodes
    assert fits == bool(nodes)


def admitted(free, wanted, policy):
    """The CPUs that a kubelet would take of those free on each node, worked out id by id."""
    for allowed in [[each] for each in free] if policy == POD_SCOPE else [free]:
        taken, reusable = set(), set()
        for each in containers(*wanted):
            count = each["resources"]["PCPU"]
            rooms = ([*reusable, *(own - taken)] for own in allowed if reusable <= own)
            if not (ids := set(next((own for own in rooms if len(own) >= count), [])[:count])):
                break
            taken, reusable = taken | ids, reusable | ids if each["init"] else reusable - ids
        else:
            return taken
    return None


@pytest.mark.parametrize("policy", [CONTAINER_SCOPE, POD_SCOPE])
@pytest.mark.parametrize("seed", effort.seeds(2))
def test_random_pods_take_what_a_kubelet_would(api, policy, seed):
    chance, nodes = random.Random(seed), [set(range(n, n + 6)) for n in (0, 6, 12)]
    add(api, 6, 6, 6, policy=policy)
    running = {}
    for number in range(40):
        sizes = [chance.randint(1, 4) for _ in range(chance.randint(1, 3))]
        wanted = [[each] if chance.random() < 0.4 else each for each in sizes[:-1]] + sizes[-1:]
        expected = admitted([own.difference(*running.values()) for own in nodes], wanted, policy)

        assert (judge(api, ["node"], *wanted)["node"] is None) == bool(expected)
        assert bool(claim(api, str(number), *wanted)) == bool(expected)
        if expected:
            running[str(number)] = got = cpus_of(api, str(number))
            assert [len(got & own) for own in nodes] == [len(expected & own) for own in nodes]
        elif running:
            del running[name := chance.choice(sorted(running))]
            api.delete(f"/allocations/{uuid_of(name)}", expect=204)


def test_the_lowest_node_is_the_kernels_and_not_the_oldest(api):
    for host, order in (("usual", (0, 1)), ("reversed", (1, 0))):
        api.provider(host)
        for number, size in zip(order, (5, 3), strict=True):
            api.provider(f"{host}:numa{number}", host, [NUMA], PCPU=size)

    found = judge(api, ["usual", "reversed"], 3, 5)

    assert [bool(found[each]) for each in ("usual", "reversed")] == [True, False]


def test_a_pod_is_refused_where_the_kubelet_would_take_what_is_booked(api, database):
    add(api, 4, 4, hosts="node[1-2]")
    Diary(api, database).book("later", {"PCPU": 3}, 5, 6, hosts=["node1"], unsplit=["PCPU"])
    claim(api, "first", 3, host="node2")

    assert claim(api, "second", 2, host="node1") is None
    assert judge(api, ["node1", "node2"], 2) == {
        "node1": "a reservation holds some of what it would get",
        "node2": None,
    }


def test_every_container_needs_whole_cores_where_the_pool_says_so(api):
    fleet = node_fleet("node", 4)
    fleet["pools"]["node"]["full_cores_only"] = True
    fleet["trees"][0]["descendants"][0]["cpus"]["cores"] = [[0, 2], [1, 3]]
    api.post("/fleet/apply", fleet, expect=200)

    assert claim(api, "odd", [2], 1) is None
    assert "PCPU only in multiples of 2" in judge(api, ["node"], [2], 1)["node"]
    assert adopt(api, "odd", 1)["cpus"] == {"c0": "0"}
    correct(api, odd="1")
    assert cpus_of(api, "odd") == {1}


@needs_row_locks
def test_a_pod_that_meets_another_write_is_laid_out_on_the_host_as_it_is(api, database):
    add(api, 4, 4)

    _, second = overtake(database, lambda: claim(api, "a", 1), lambda: claim(api, "b", 3))

    assert second["numa_node_ids"] == {"c0": [0]}


def test_each_host_gets_a_reason_that_names_no_host(api):
    add(api, 4, 4, hosts="node[1-5]")
    add(api, 3, 3, hosts="small")
    add(api, 4, 4, hosts="lax", policy="best-effort")
    claim(api, "a", 1, 4, host="node2")
    claim(api, "b", 1, host="node3")
    claim(api, "c", 2, 3, host="node5")
    (root,) = api.get("/resource_providers?name=node4").json["resource_providers"]
    api.put(f"/resource_providers/{root['uuid']}/status", {"enabled": False}, expect=200)

    assert judge(api, [*(f"node{n}" for n in range(1, 5)), "small", "lax", "node1:numa0"], 4) == {
        "node1": None,
        "node2": "the host has fewer than 4 PCPU free",
        "node3": None,
        "node4": "the host is disabled or down",
        "small": "no NUMA node has 4 PCPU",
        "lax": "the host's pool, aggregates or traits rule it out",
        "node1:numa0": "the host has not been reported",
    }
    assert judge(api, ["node5"], 3) == {"node5": "no NUMA node has 3 PCPU free"}
    groups = {name: {"resources": {"PCPU": n}} for name, n in (("small", 1), ("large", 2))}
    assert judge(api, ["node5"], groups=groups) == {"node5": None}
    assert "the kubelet would find no NUMA node" in judge(api, ["node5"], 1, 2)["node5"]
    api.put("/quotas/team", {"limits": {"PCPU": 3}}, expect=200)
    assert "quota of project team is 3 PCPU" in judge(api, ["node1"], 4, project_id="team")["node1"]


@pytest.mark.parametrize(
    ("strategy", "best"), [("spread", "empty"), ("pack", "gpu"), ("tight", "used")]
)
def test_scores_rank_hosts_as_the_strategy_does(api, strategy, best):
    add(api, 4, 4, hosts="empty,used", pool="plain")
    add(api, 4, 4, hosts="gpu", gpus=[0])
    claim(api, "a", 1, host="used")
    claim(api, "b", 3, host="gpu")
    body = {"containers": containers(1), "hosts": ["empty", "used", "gpu"], "strategy": strategy}

    scores = api.post("/schedule/verdicts", body, expect=200).json["fitting"]

    ranked = [each["host"]["name"] for each in api.post("/schedule", body).json["placements"]]
    assert (sorted(scores, key=scores.get, reverse=True), ranked[0]) == (ranked, best)


def test_what_a_worker_remembers_of_hosts_is_never_out_of_date(api, make_api):
    add(api, 3, 5, hosts="node[1-2]")
    other, hosts = make_api(), ["node1", "node2", "node3"]
    assert [each is None for each in judge(api, hosts, 3, 3).values()] == [True, True, False]
    (root,) = api.get("/resource_providers?name=node2").json["resource_providers"]
    (node,) = api.get("/resource_providers?name=node1:numa1").json["resource_providers"]
    status, pool = f"/resource_providers/{node['uuid']}/status", node_fleet("node[1-3]")["pools"]
    changes = [
        lambda: other.put(f"/resource_providers/{root['uuid']}", {"name": "node3"}, expect=200),
        lambda: other.put(status, {"enabled": False}, expect=200),
        lambda: other.put(status, {"enabled": True}, expect=200),
        lambda: other.put("/pools/node", pool["node"] | {"topology_policy": POD_SCOPE}, expect=200),
    ]

    for change in changes:
        before = judge(api, hosts, 3, 3)
        change()
        assert judge(api, hosts, 3, 3) == judge(make_api(), hosts, 3, 3) != before


def test_a_node_that_only_an_init_container_fits_makes_a_host_unlike_others(api):
    add(api, 16, 16, hosts="node[1-3]")
    for host, taken in ("node1", 15), ("node2", 16), ("node3", 15):
        assert claim(api, f"on {host}", taken, host=host)
    pod = {"containers": containers([1], 4), "strategy": "spread"}

    counted = api.post("/schedule", pod | {"count": True}, expect=200).json
    gang = pod | {"affinity": "same-host", "consumers": [*map(pod_consumer, "ab")]}
    placements = api.post("/schedule", gang, expect=200).json["placements"]

    assert (counted["how_many"], counted["how_many_exact"]) == (4, True)
    assert {each["host"]["name"] for each in placements} == {"node2"}


@pytest.mark.parametrize("strategy", ["pack", "tight"])
def test_judging_many_hosts_again_reads_none_of_them(api, statements, strategy):
    add(api, 4, 4, hosts="node[1-300]")
    hosts = [f"node{number}" for number in range(1, 301)]
    judge(api, hosts, 2, 3, strategy=strategy)
    statements.clear()

    assert set(judge(api, hosts, 2, 3, strategy=strategy).values()) == {None}
    assert len([each for each in statements if "SELECT" in each]) == 1


def test_an_adoption_passes_quota_status_and_bookings_but_takes_nothing_twice(api, database):
    add(api, 3, 2)
    diary = Diary(api, database)
    booked = diary.book("later", {"PCPU": 2}, 5, 6)
    api.put("/quotas/project", {"limits": {"PCPU": 2}}, expect=200)
    root = booked["placements"][0]["host"]["uuid"]
    api.put(f"/resource_providers/{root}/status", {"enabled": False}, expect=200)

    placement = adopt(api, "old", 4)

    api.put(f"/resource_providers/{root}/status", {"enabled": True}, expect=200)
    assert placement["numa_node_ids"] == {"c0": [0, 1]}
    assert adopt(api, "old", 4) == placement
    assert api.get("/quotas/project").json["used"] == {"PCPU": 6}
    assert "PCPU too few" in diary.get("later")["at_risk"]
    assert "less than 2 PCPU" in adopt(api, "more", 2, expect=409)["errors"][0]["detail"]


@pytest.mark.parametrize("is_corrected", [False, True])
def test_an_adoption_under_another_cluster_name_changes_only_the_name(api, is_corrected):
    add(api, 4, 4, gpus=[1])
    adopt(api, "pod", GPU | {"PCPU": 2}, user="kubernetes:former")
    correct(api, pod="6-7" if is_corrected else "4-5")
    api.put("/quotas/project", {"limits": {"PCPU": 1}}, expect=200)
    before = api.get(f"/consumers/{uuid_of('pod')}").json

    placement = adopt(api, "pod", GPU | {"PCPU": 2})

    after = api.get(f"/consumers/{uuid_of('pod')}").json
    assert (after["user_id"], after["cpus"]) == (USER, before["cpus"])
    assert placement["numa_node_ids"] == after["numa_node_ids"] == before["numa_node_ids"]
    assert adopt(api, "pod", GPU | {"PCPU": 2}) == placement
    assert api.get("/quotas/project").json["used"]["PCPU"] == 2


@pytest.mark.parametrize(
    ("host", "holder", "user"),
    [
        ("other", {}, USER),
        ("node", {"project_id": "other"}, USER),
        ("node", {"consumer_type": "JOB"}, USER),
        ("node", {"user_id": "batch"}, USER),
        ("node", {}, "batch"),
    ],
)
def test_an_adoption_takes_over_no_other_claim(api, host, holder, user):
    add(api, 4, hosts="node,other", pool="both")
    consumer = pod_consumer("pod", "kubernetes:former") | holder
    body = {"host": host, "containers": containers(1), "consumer": consumer}
    api.post("/schedule/adopt", body, expect=200)

    (error,) = adopt(api, "pod", 1, expect=409, user=user)["errors"]

    assert error["code"] == "placement.schedule.consumer_taken"


def test_a_correction_swaps_pods_between_nodes_with_their_devices(api, database):
    add(api, 4, 4, gpus=[0, 1])
    claim(api, "a", GPU | {"PCPU": 4})
    claim(api, "b", 3)

    outcome = correct(api, a="4-7", b="1-2;3", ended="0")

    assert (cpus_of(api, "a"), cpus_of(api, "b")) == ({4, 5, 6, 7}, {1, 2, 3})
    assert f"pod {uuid_of('a')}: CPUs 0-3 -> 4-7." in outcome["changes"]
    assert (outcome["warnings"], outcome["unclaimed"]) == ([], [uuid_of("ended")])
    assert [bool(claim(api, "c", GPU | {"PCPU": 1})), bool(claim(api, "d", GPU))] == [True, False]
    before = database.read(databases.contents)
    assert correct(api, a="4-7", b="1-3") == {"changes": [], "warnings": [], "unclaimed": []}
    assert database.read(databases.contents) == before


def test_a_device_that_cannot_follow_stays(api):
    add(api, 4, 4, gpus=[0])
    claim(api, "pod", GPU | {"PCPU": 1})

    assert "could not follow" in correct(api, pod="4")["warnings"][0]
    assert api.get(f"/consumers/{uuid_of('pod')}").json["numa_node_ids"] == {"": [0, 1]}


@pytest.mark.parametrize(("seen", "left"), [("0", {1, 2, 3}), ("0-2", {4, 5, 6, 7})])
def test_a_pod_that_the_kubelet_has_not_seen_keeps_its_amount(api, seen, left):
    add(api, 4, 4)
    claim(api, "new", 2)
    adopt(api, "old", len(parse_cpu_list(seen)))

    correct(api, old=seen)

    assert cpus_of(api, "old") == parse_cpu_list(seen)
    assert len(cpus_of(api, "new") & left) == 2


def test_a_pod_that_is_half_admitted_does_not_shrink(api):
    add(api, 4, 4)
    claim(api, "pod", 2, 2)

    assert correct(api, pod="0-1")["changes"] == []


def test_a_correction_takes_nothing_from_others_and_says_so(api):
    add(api, 4, 2)
    adopt(api, "job", 2, user="batch")
    adopt(api, "old", 2)
    claim(api, "new", 2)

    outcome = correct(api, old="1-2,99", job="4-5")

    assert (cpus_of(api, "job"), cpus_of(api, "old")) == ({0, 1}, {2})
    assert "CPU 1,99, which is reserved, unknown or another" in outcome["warnings"][0]
    assert "more claims than PCPU" in correct(api, old="2-4")["warnings"][0]
    assert cpus_of(api, "old") == {2}


@needs_row_locks
def test_a_claim_between_two_reads_of_a_correction_is_not_taken_for_anothers(api, database):
    add(api, 4, 4)
    adopt(api, "old", 2)
    pending = ["new"]

    def claim_once(_connection, _cursor, text, *_):
        if "cpus.reserved, cpus.consumer_id" in text and pending:
            claim(api, pending.pop(), 2)

    with databases.on_each_statement(database, claim_once):
        outcome = correct(api, old="2-3")

    assert (pending, outcome["warnings"], cpus_of(api, "old")) == ([], [], {2, 3})


def test_corrections_race_claims_and_releases(api):
    add(api, 6, 6)
    adopt(api, "old", 2)

    def come_and_go(name):
        for _ in range(5):
            if claim(api, name, 2):
                api.delete(f"/allocations/{uuid_of(name)}", expect=204)

    def correct_often():
        for ids in ("6-7", "0-1", "2,8", "4-5"):
            assert correct(api, old=ids)["warnings"] == []
            assert cpus_of(api, "old") == parse_cpu_list(ids)

    race(correct_often, lambda: come_and_go("a"), lambda: come_and_go("b"))


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/schedule", {"groups": {"a": {"resources": GPU}}}, "the place of groups"),
        ("/schedule", {"containers": containers(1) * 2}, "the same name"),
        ("/schedule", {"topology_policy": "best-effort"}, "not known for best-effort"),
        ("/schedule", {"containers": containers(*[1] * 257)}, "max_groups"),
        ("/schedule/verdicts", {}, "hosts: Missing"),
        ("/schedule/verdicts", {"hosts": ["a", ""]}, "hosts.1"),
        ("/schedule/verdicts", {"hosts": ["a\0"]}, "NUL"),
        ("/schedule/verdicts", {"hosts": ["a", 1]}, "hosts.1"),
        ("/schedule/verdicts", {"hosts": ["a"], "containers": containers({"NO": 1})}, "NO"),
    ],
)
def test_bad_input_is_named(api, path, body, words):
    assert words in api.post(path, {"containers": containers(1)} | body, expect=400).text


def test_a_bad_checkpoint_is_named(api):
    assert f"pods.{uuid_of('pod')}.a" in correct(api, 400, pod="3-1")["errors"][0]["detail"]
    assert "No host has the name node" in correct(api, 404, pod="1")["errors"][0]["detail"]
