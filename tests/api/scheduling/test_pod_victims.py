"""POST /schedule/victims."""

import itertools
import random

import pytest
import sqlalchemy as sa

from placement.db.tables import consumers
from tests.api.scheduling.test_pod_kubelets import MEMORY, add_memory, add_smt, release
from tests.api.scheduling.test_pods import add, adopt, claim, cpus_of, judge
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import containers
from tests.support.oracles import effort
from tests.support.storage import databases


def victims(api, wanted, candidates, host=None, **more):
    """The victims' names and violations, or None. A candidate is a name, or one and fields."""
    given = dict(each if isinstance(each, tuple) else (each, {}) for each in candidates)
    listed = [{"uuid": uuid_of(name), **fields} for name, fields in given.items()]
    body = {"containers": containers(*wanted), "hosts": {"node": {"candidates": listed}}} | more
    body["hosts"]["node"] |= host or {}
    found = api.post("/schedule/victims", body, expect=200).json["hosts"].get("node")
    names = {uuid_of(name): name for name in given}
    return found and ("".join(map(names.get, found["victims"])), found["violations"])


@pytest.fixture
def full(api):
    """The pods a, b and c on one node of 7 CPUs, and d, e and f on the other."""
    add(api, 7, 7)
    for name, size in zip("abcdef", (3, 2, 2, 3, 2, 2), strict=True):
        claim(api, name, size)


GUARDED = {"budgets": ["web"]}
CASES = {
    "they free one NUMA node": ([4], "cfed", {}, {}, ("fe", 0)),
    "one larger victim is fewer than two": ([3], "bca", {}, {}, ("a", 0)),
    "no node can be freed": ([4], "cf", {}, {}, None),
    "no node is large enough": ([8], "abcdef", {}, {}, None),
    "each container needs a node": ([3, 3], "cfda", {}, {}, ("da", 0)),
    "a required one goes anyway": ([2], ["b", ("d", {"required": True})], {}, {}, ("d", 0)),
    "the caller's own totals count, also without a claim": (
        [2], ["b", ("z", {"frees": {"memory": 2**40}})], {"short": {"memory": 2**39}}, {},
        ("bz", 0)),
    "an earlier pod must fit as the host is": ([2], "b", {"earlier": [containers(1)]}, {}, None),
    "a budget is not broken": ([3], [("a", GUARDED), "b", "c"], {}, {}, ("bc", 0)),
    "unless that is allowed": (
        [3], [("a", GUARDED), "b", "c"], {"most_violations": 1}, {}, ("a", 1)),
    "a budget allows some": (
        [4], [("b", GUARDED), ("c", GUARDED), "a"], {}, {"budgets": {"web": 1}}, ("ba", 0)),
}  # fmt: skip


@pytest.mark.usefixtures("full")
def test_victims(api, database):
    before = database.read(databases.contents)

    found = {name: victims(api, *each[:3], **each[3]) for name, each in CASES.items()}

    assert found == {name: each[4] for name, each in CASES.items()}
    assert database.read(databases.contents) == before


@pytest.mark.usefixtures("full")
def test_victims_count_towards_the_quota_only_of_their_own_project(api):
    api.put("/quotas/project", {"limits": {"PCPU": 11}}, expect=200)
    api.put("/quotas/other", {"limits": {"PCPU": 1}}, expect=200)

    assert victims(api, [2], "bcd", project_id="project") == ("bd", 0)
    assert victims(api, [2], "bcd", project_id="project", promised={"PCPU": 1}) == ("bcd", 0)
    assert victims(api, [2], "bcd", project_id="other") is None


@pytest.mark.usefixtures("full")
def test_a_victim_that_has_borrowed_frees_nothing_of_the_limit(api, database):
    marking = sa.update(consumers).where(consumers.c.uuid == uuid_of("b")).values(preemptible=True)
    database.write(sa.Connection.execute, marking)
    api.put("/quotas/project", {"limits": {"PCPU": 11}, "borrow": {"PCPU": 2}}, expect=200)

    assert victims(api, [2], "bc", project_id="project") is None
    assert victims(api, [2], "bce", project_id="project") == ("ce", 0)


@pytest.mark.usefixtures("full")
def test_a_host_that_is_disabled_or_unknown_has_no_victims(api):
    (root,) = api.get("/resource_providers?name=node").json["resource_providers"]
    api.put(f"/resource_providers/{root['uuid']}/status", {"enabled": False}, expect=200)
    hosts = {name: {"candidates": [{"uuid": uuid_of("a")}]} for name in ("node", "unknown")}

    answer = api.post("/schedule/victims", {"containers": containers(1), "hosts": hosts})

    assert answer.json == {"hosts": {}}


def test_the_victims_of_a_wide_pod_leave_no_node_used_alone(api):
    add_memory(api, 10, 10)
    for name, size in ("a", 1), ("b", 9), ("c", 1):
        claim(api, name, {MEMORY: size})

    assert victims(api, [{MEMORY: 11}], "abc") == ("abc", 0)
    assert victims(api, [{MEMORY: 2}], "abc") == ("", 0)


def test_a_pod_on_the_siblings_of_reserved_cpus_is_no_victim_for_whole_cores(api):
    add_smt(api, reserved=(0, 1), full_cores_only=True)
    for name, size in zip("wbac", (2, 2, 2, 8), strict=True):
        adopt(api, name, size)
    assert cpus_of(api, "a") == {8, 9}

    assert victims(api, [2], "ab") == ("b", 0)


def test_the_holder_of_an_unhealthy_gpu_is_no_victim(api):
    add(api, 4, gpus=[0, 0])
    gpu = next(iter(claim(api, "a", {"PGPU": 1})["allocations"]))
    claim(api, "b", {"PGPU": 1})
    generation = api.get(f"/resource_providers/{gpu}").json["generation"]
    fields = {"total": 1, "reserved": 1, "resource_provider_generation": generation}
    api.put(f"/resource_providers/{gpu}/inventories/PGPU", fields, expect=200)

    assert victims(api, [{"PGPU": 1}], "ab") == ("b", 0)


def test_a_pod_that_the_empty_host_would_refuse_still_has_victims(api):
    add(api, 7, 8)
    claim(api, "x", 7)
    claim(api, "y", 2)

    assert victims(api, [[2], 8], "xy") == ("y", 0)


@pytest.mark.parametrize("seed", effort.seeds(1))
def test_no_fewer_victims_would_do_once_they_are_really_released(api, seed):
    chance = random.Random(seed)
    add_smt(api)
    for name in "abcde":
        claim(api, name, chance.randint(2, 4))
    running = {e: api.get(f"/consumers/{uuid_of(e)}").json.get("cpus") for e in "abcde"}
    running = {name: ",".join(own.values()) for name, own in running.items() if own}
    wanted = [chance.randint(1, 3)], chance.randint(4, 6)

    def fits_without(names):
        for name in names:
            release(api, name)
        fits = judge(api, ["node"], *wanted)["node"] is None
        for name in names:
            claim(api, name, 1)
        seen = {uuid_of(name): {"c0": own} for name, own in running.items()}
        assert not api.post("/reports/pods", {"host": "node", "pods": seen}).json["warnings"]
        return fits

    found, _ = victims(api, wanted, running)

    assert fits_without(found)
    assert not (found and any(map(fits_without, itertools.combinations(running, len(found) - 1))))


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ({"candidates": [{"uuid": uuid_of("a")}] * 2}, "the same uuid"),
        ({"candidates": [{"uuid": "a"}]}, "hosts.node.candidates.0.uuid"),
        ({"candidates": [], "short": {"cpu": -1}}, "hosts.node.short.cpu"),
        ({}, "candidates: Missing"),
    ],
)
def test_bad_input_is_named(api, host, words):
    body = {"containers": containers(1), "hosts": {"node": host}}

    assert words in api.post("/schedule/victims", body, expect=400).text
