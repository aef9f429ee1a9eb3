"""Pools: their host lists, their members and their policies."""

import pytest

from placement.model.descriptions import hostlists
from placement.model.errors import Invalid, LimitExceeded
from tests.support.calls.api import error_of, uuid_of
from tests.support.storage.racing import race

HOST_LISTS = {
    "n[01-03,9]-ib,login-0": ["n01-ib", "n02-ib", "n03-ib", "n9-ib", "login-0"],
    "10.0.0.[0-2]": ["10.0.0.0", "10.0.0.1", "10.0.0.2"],
    "r[1-2]n[1-2]": ["r1n1", "r1n2", "r2n1", "r2n2"],
    "n[19]": ["n19"],
    "n[99-100],n[099-100]": ["n99", "n100", "n099"],
    "n[1-5/2] a,\n b, a": ["n1", "n3", "n5", "a", "b"],
}


@pytest.mark.parametrize(("text", "names"), HOST_LISTS.items())
def test_host_lists(text, names):
    assert hostlists.expand(text) == names


@pytest.mark.parametrize(
    "text", ["n[3-1]", "n[1", "n1]", "n[]", "n[a-b]", "@all", "n*", "a!b", " "]
)
def test_a_malformed_host_list_is_refused(text):
    with pytest.raises(Invalid, match="is not a host list"):
        hostlists.expand(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n[1-3],-n2", "a minus cannot take a host out"),
        ("n[1-3] -x n2", "a minus cannot take a host out"),
        ("NodeName=t[1-2] CPUs=8", "it is a setting"),
        ("n1 slots=4", "it is a setting"),
        ("ssh:n[1-3]", "a way to connect"),
        ("n1..n3", "no two dots"),
        ("n1 + n2", "starts with a letter or a digit"),
    ],
)
def test_the_notation_of_other_tools_is_refused_by_its_cause_unless_it_is_stored(text, cause):
    with pytest.raises(Invalid, match=cause):
        hostlists.expand(text)
    assert hostlists.expand_stored(text)


@pytest.mark.parametrize(
    ("one", "other", "is_similar"),
    [
        ("h1", "H1.example.org.", True),
        ("h1.lab", "h1.lab.example.org", True),
        ("h1.a.org", "h1.b.org", False),
        ("h1", "h10", False),
        ("10", "10.0.0.1", False),
    ],
)
def test_similar_host_names(one, other, is_similar):
    assert hostlists.is_similar(one, other) == hostlists.is_similar(other, one) == is_similar


def test_a_huge_host_list_is_refused_without_being_expanded():
    with pytest.raises(LimitExceeded, match="max_hosts"):
        hostlists.expand("a[1-999999999999]b[1-999999999999]")


def put(api, name="pinned", hosts="n[1-2]", expect=200, **fields):
    return api.put(f"/pools/{name}", {"hosts": hosts, **fields}, expect=expect)


def members(api, name="pinned"):
    aggregate = api.get(f"/pools/{name}", expect=200).json["aggregate"]
    found = api.get(f"/resource_providers?member_of={aggregate}").json["resource_providers"]
    return sorted(provider["name"] for provider in found)


def test_static_has_the_kubelets_defaults(api):
    pool = put(api, cpu_manager_policy="static").json

    assert (pool["kube_reserved_cpu"], pool["system_reserved_cpu"]) == ("300m", "1500m")
    assert (pool["topology_policy"], pool["host_count"], pool["member_count"]) == ("dynamic", 2, 0)
    assert api.get("/pools?host=n2").json == {"pools": [pool]}
    assert api.get("/pools?host=n3").json == {"pools": []}


def test_a_pool_that_is_found_by_one_host_counts_all_in_one_statement(api, statements):
    put(api)
    for host in ("n1", "n2"):
        api.provider(host)
        beat = {"ttl": 60, "waiting": f"{host} is busy"}
        api.post(f"/resource_providers/{uuid_of(host)}/heartbeat", beat, expect=204)
    statements.clear()

    (pool,) = api.get("/pools?host=n2").json["pools"]

    assert (pool["member_count"], pool["waiting"]) == (2, {"n2": "n2 is busy"})
    assert len(statements) == 1


BAD_POOLS = {
    "at least one reserved CPU": {"kube_reserved_cpu": "0", "system_reserved_cpu": "0m"},
    "reserved_cpus.": {"reserved_cpus": ""},
    "kube_reserved_cpu: 'lots'": {"kube_reserved_cpu": "lots"},
    "reserved_cpus: '3-1'": {"reserved_cpus": "3-1"},
    "reserved_memory: '1GB'": {"reserved_memory": ["1Gi", "1GB"]},
    "reserved_memory: '500m'": {"reserved_memory": ["500m"]},
    "needs some reserved memory": {"memory_manager_policy": "static", "reserved_memory": ["0"]},
    "topology_scope": {"topology_scope": "node"},
    "topology_policy": {"topology_policy": "strict"},
    "n[2-1]": {"hosts": "n[2-1]"},
}


@pytest.mark.parametrize(("cause", "fields"), BAD_POOLS.items())
def test_a_bad_pool_is_refused_by_its_cause(api, cause, fields):
    refusal = put(api, expect=400, cpu_manager_policy="static", **fields)

    assert cause in error_of(refusal)["detail"]
    assert api.get("/pools").json == {"pools": []}


def test_membership_follows_the_list_and_the_names(api):
    api.provider("n1")
    api.provider("n3")
    put(api)
    api.provider("n2")
    assert members(api) == ["n1", "n2"]

    put(api, hosts="n[2-4]")
    api.put(f"/resource_providers/{uuid_of('n1')}", {"name": "n4"}, expect=200)
    child = {"name": "n2", "parent_provider_uuid": uuid_of("n3")}
    api.put(f"/resource_providers/{uuid_of('n2')}", child, expect=200)
    assert members(api) == ["n3", "n4"]

    api.delete("/pools/pinned", expect=204)
    assert api.get(f"/resource_providers/{uuid_of('n3')}/aggregates").json["aggregates"] == []
    api.delete("/pools/pinned", expect=404)


def test_writing_the_same_pool_again_bumps_no_generation(api):
    api.provider("n1")
    put(api)
    generation = api.generation("n1")

    put(api)

    assert api.generation("n1") == generation


def test_a_host_is_in_one_pool_at_most(api):
    put(api)

    refusal = put(api, "other", "n[2-3]", expect=409)

    assert "n2 (in pinned)" in error_of(refusal)["detail"]
    api.get("/pools/other", expect=404)


def test_only_the_pool_changes_who_has_its_aggregate(api):
    aggregate = put(api).json["aggregate"]
    api.provider("n1")
    api.provider("outsider")

    assert api.replace("n1", "aggregates", []).json["aggregates"] == [aggregate]
    api.replace("outsider", "aggregates", [aggregate], expect=409)


@pytest.mark.usefixtures("verified")
def test_a_host_that_appears_while_its_pool_is_written_joins_it(api):
    for n in range(5):
        race(lambda n=n: api.provider(f"h{n}"), lambda n=n: put(api, f"p{n}", f"h{n}"))

        assert members(api, f"p{n}") == [f"h{n}"]


def patch(api, name="pinned", expect=200, **fields):
    return api.request("PATCH", f"/pools/{name}", fields, expect=expect)


@pytest.mark.parametrize(
    ("text", "added", "removed", "expected"),
    [
        ("n[1-4]", ["n5", "login"], ["n2"], "login,n[1,3-5]"),
        ("n[08-09].lab", ["n10.lab"], [], "n[08-10].lab"),
        ("r[1-2]n[1-2]", ["r3n1", "r3n2"], [], "r[1-3]n[1-2]"),
        ("b, a", ["a"], ["c"], "b, a"),
    ],
)
def test_a_host_list_is_edited(text, added, removed, expected):
    assert hostlists.edited(text, added, removed) == expected


def test_a_patch_changes_what_it_names_and_keeps_the_rest(api):
    for name in ("n1", "n2", "n3"):
        api.provider(name)
    put(api, cpu_manager_policy="static", reserved_cpus="0", topology_policy="restricted")

    pool = patch(api, add_hosts="n[3-4]", remove_hosts="n1", reserved_cpus=None).json

    assert (pool["hosts"], pool["reserved_cpus"]) == ("n[2-4]", None)
    assert (pool["cpu_manager_policy"], pool["topology_policy"]) == ("static", "restricted")
    assert members(api, "pinned") == ["n2", "n3"]


KUBE, SYSTEM = "kube_reserved_cpu", "system_reserved_cpu"
AMOUNTS = {
    "one on a new pool": ([{KUBE: "1"}], ("1", "0")),
    "one in place of the defaults": ([{}, {"full_cores_only": True}, {SYSTEM: "1"}], ("0", "1")),
    "one after the other": ([{KUBE: "1"}, {SYSTEM: "2"}], ("1", "2")),
    "a default that was given": ([{KUBE: "300m", SYSTEM: "1500m"}, {KUBE: "1"}], ("1", "1500m")),
    "the only one taken back": ([{KUBE: "1"}, {KUBE: None}], ("300m", "1500m")),
}


@pytest.mark.parametrize(("patches", "expected"), AMOUNTS.values(), ids=list(AMOUNTS))
def test_no_default_is_added_to_an_amount_that_was_given(api, patches, expected):
    for fields in patches:
        pool = patch(api, hosts="n1", cpu_manager_policy="static", **fields).json

    for_agent = api.get("/reports/settings?host=n1").json
    assert (pool[KUBE], pool[SYSTEM]) == (for_agent[KUBE], for_agent[SYSTEM]) == expected


def test_an_agent_is_told_the_memory_policy_and_the_scope(api):
    fields = {
        "memory_manager_policy": "static",
        "reserved_memory": ["1.5Gi", "0"],
        "topology_scope": "pod",
    }
    put(api, **fields)

    assert patch(api, add_hosts="n3").json.items() >= fields.items()
    assert api.get("/reports/settings?host=n3").json.items() >= fields.items()


def test_a_refused_patch_changes_nothing(api):
    before = put(api).json
    put(api, "other", "m1")

    for status, cause, fields in [
        (404, "No such pool", {"name": "absent", "add_hosts": "n3"}),
        (409, "m1 (in other)", {"add_hosts": "n3,m1"}),
        (400, "leave the host list empty", {"remove_hosts": "n[1-2]"}),
        (400, "both added and removed: n3", {"add_hosts": "n3", "remove_hosts": "n3"}),
        (400, "cannot go with", {"hosts": "n1", "add_hosts": "n3"}),
        (400, "not a host list", {"add_hosts": "n[3"}),
    ]:
        assert cause in error_of(patch(api, expect=status, **fields))["detail"]
    assert api.get("/pools/pinned").json == before


def test_patches_that_race_lose_no_update(api):
    put(api, hosts="n[1-5]")

    for n in range(1, 5):
        race(
            lambda n=n: patch(api, add_hosts=f"a{n}"),
            lambda n=n: patch(api, remove_hosts=f"n{n}"),
        )

    assert api.get("/pools/pinned").json["hosts"] == "a[1-4],n5"


def test_a_pool_shows_which_hosts_are_waiting(api):
    put(api)
    path = f"/resource_providers/{api.provider('n1')}/heartbeat"

    api.post(path, {"ttl": 60, "waiting": "2 VCPU are claimed"}, expect=204)
    assert api.get("/pools/pinned").json["waiting"] == {"n1": "2 VCPU are claimed"}
    api.post(path, {"ttl": 60}, expect=204)
    assert api.get("/pools/pinned").json["waiting"] == {}


HOST_POLICIES = {
    "a dynamic host obeys a lax request": ("dynamic", "none", 4, True),
    "and a strict one": ("dynamic", "single-numa-node", 4, False),
    "a stricter host applies its own": ("single-numa-node", "none", 4, False),
    "and serves what meets it": ("single-numa-node", "none", 3, True),
    "a weaker host is passed over": ("best-effort", "restricted", 1, False),
}


@pytest.mark.parametrize(
    ("own", "asked", "cpus", "fits"), HOST_POLICIES.values(), ids=list(HOST_POLICIES)
)
def test_schedule_obeys_the_hosts_own_policy(api, own, asked, cpus, fits):
    put(api, topology_policy=own)
    api.provider("n1")
    for name, free in {"left": 3, "right": 2}.items():
        api.provider(name, "n1", ["HW_NUMA_ROOT"], PCPU=free)
    body = {"groups": {"app": {"resources": {"PCPU": cpus}}}, "topology_policy": asked}

    assert bool(api.post("/schedule", body, expect=200).json["placements"]) == fits


def test_schedule_keeps_to_the_pool_that_it_names(api):
    put(api)
    api.provider("n1", PCPU=2)
    api.provider("roomy", PCPU=64)

    def schedule(cpus, pool, expect=200):
        body = {"groups": {"app": {"resources": {"PCPU": cpus}}}, "pool": pool}
        return api.post("/schedule", body, expect=expect).json

    assert [each["host"]["name"] for each in schedule(1, "pinned")["placements"]] == ["n1"]
    assert "pool pinned" in schedule(3, "pinned")["explanation"]["steps"][1]["constraint"]
    schedule(1, "absent", expect=400)


def test_racing_changes_that_create_a_pool_lose_nothing(api):
    changes = {"topology_policy": "restricted"}, {"cpu_manager_policy": "static"}

    race(
        *(
            lambda e=e: api.request("PATCH", "/pools/new", {"hosts": "a"} | e, expect=200)
            for e in changes
        )
    )

    assert api.get("/pools/new").json.items() >= (changes[0] | changes[1]).items()
