"""The topology: its routes, the room in its domains, and the lists that go by a domain."""

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import (
    SHARES,
    domains_of,
    schedule,
    set_topology,
    topology_body,
)

pytestmark = pytest.mark.usefixtures("verified")

LEVELS = ["block", "rack"]
RACKS = {"b1/r1": "n[1-2]", "b10/r1": "n4", "b1/r2": "n3,n9"}
NONE = {"levels": [], "domains": []}


@pytest.fixture
def mapped(api):
    """Five hosts with eight GPUs each, of which n5 is in no domain. There is no n9."""
    for name in ("n1", "n2", "n3", "n4", "n5"):
        api.provider(name)
        api.provider(f"{name}:gpu", name, PGPU=8)
    set_topology(api, LEVELS, RACKS)


def domain_by_host(api, query=""):
    trees = api.get(f"/trees/summary?{query}", expect=200).json["trees"]
    return {each["name"]: each["domain"] for each in trees}


def test_it_comes_back_as_it_was_given_until_it_is_removed(api):
    assert api.get("/topology", expect=200).json == NONE

    stored = set_topology(api, LEVELS, RACKS).json

    assert stored == api.get("/topology", expect=200).json == topology_body(LEVELS, RACKS)
    api.put("/topology", NONE, expect=200)
    assert api.get("/topology", expect=200).json == NONE


REFUSED = {
    "a host in two racks": (
        *(LEVELS, {"b1/r1": "n[1-3]", "b2/r1": "n3"}),
        "domains.1.hosts: n3 is in both b1/r1 and b2/r1, and a host can be in only one rack.",
    ),
    "a short path": (LEVELS, {"b1": "n1"}, "domains.0.path: b1 needs one name for each level"),
    "an empty name": (LEVELS, {"b1/": "n1"}, "domains.0.path.1: "),
    "a name with a space at its end": (LEVELS, {"b1/r1 ": "n1"}, "'r1 ' is not a name"),
    "a line break": (LEVELS, {"b1/r\n1": "n1"}, "is not a name"),
    "a long path": (LEVELS, {"b" * 200 + "/" + "r" * 55: "n1"}, "255 characters at most"),
    "a bad host list": (LEVELS, {"b1/r1": "n[3-1]"}, "domains.0.hosts: 'n[3-1]' is not a host"),
    "too many hosts": (["rack"], {"r1": "n[1-999999999]"}, "max_hosts"),
    "a level twice": (["rack", "rack"], {"a/b": "n1"}, "levels: rack is given twice."),
    "nine levels": (list("abcdefghi"), {"a": "n1"}, "levels: a topology has 8 at most"),
    "no levels": ([], {"r1": "n1"}, "levels: give both"),
    "no domains": (LEVELS, {}, "levels: give both"),
}


@pytest.mark.parametrize(("levels", "domains", "words"), REFUSED.values(), ids=list(REFUSED))
def test_what_is_not_one_tree_is_refused_and_changes_nothing(api, levels, domains, words):
    set_topology(api, LEVELS, RACKS)

    assert words in error_of(set_topology(api, levels, domains, expect=400))["detail"]
    assert api.get("/topology").json == topology_body(LEVELS, RACKS)


@pytest.mark.parametrize(
    ("paths", "words"), [([["a/b"]], "has a /"), ([["r1"], ["r1"]], "r1 is given twice")]
)
def test_a_path_names_one_domain(api, paths, words):
    domains = [{"path": each, "hosts": f"n{at}"} for at, each in enumerate(paths)]

    refused = api.put("/topology", {"levels": ["rack"], "domains": domains}, expect=400)

    assert words in error_of(refused)["detail"]


def test_a_host_is_in_the_domain_that_lists_its_present_name(api, mapped):
    def scheduled(host):
        return domains_of(schedule(api, {"PGPU": 1}, hosts=[host]))

    assert scheduled("n1") + scheduled("n5") == ["b1/r1", None]

    api.provider("n9", PGPU=8)
    api.put(f"/resource_providers/{uuid_of('n1')}", {"name": "old"}, expect=200)
    api.put(f"/resource_providers/{uuid_of('n5')}", {"name": "n1"}, expect=200)
    assert scheduled("n9") + scheduled("old") + scheduled("n1") == ["b1/r2", None, "b1/r1"]

    api.delete(f"/trees/{uuid_of('n2')}", expect=200)
    assert scheduled("n4") == ["b10/r1"]
    set_topology(api, ["row"], {"Reihe ü": "n4"})
    assert scheduled("n4") + scheduled("n3") == ["Reihe ü", None]
    assert api.get("/trees?name=n4").json["trees"][0]["domain"] == "Reihe ü"


def test_nova_sees_nothing_of_it(api):
    api.provider("n1", VCPU=1)
    before = api.get(f"/resource_providers/{uuid_of('n1')}/aggregates").json

    set_topology(api, LEVELS, RACKS)

    assert api.get(f"/resource_providers/{uuid_of('n1')}/aggregates").json == before


def test_a_repeated_claim_and_a_reservation_tell_their_domains(api, mapped):
    first, again = (schedule(api, {"PGPU": 1}, ["job"], hosts=["n3"]) for _ in range(2))
    body = {"groups": {"a": {"resources": {"PGPU": 1}}}, "hosts": ["n4"], "duration": 60}
    booked = api.post("/reservations", body | {"project_id": "p", "user_id": "u"}, expect=201).json

    assert domains_of(first + again) == ["b1/r2"] * 2
    shown = api.get(f"/reservations/{booked['uuid']}").json
    assert domains_of(booked["placements"] + shown["placements"]) == ["b10/r1"] * 2


def test_usage_sums_every_level(api, mapped):
    api.provider("disk", traits=[SHARES], DISK_GB=9)
    api.claim("job", {"n1:gpu": {"PGPU": 3}})
    api.set_enabled("n2", False)
    api.set_enabled("n3:gpu", False)

    def usage(query=""):
        found = api.get(f"/topology/usage?{query}", expect=200).json
        assert (found["levels"], found["hosts_in_no_domain"]) == (LEVELS, 1)
        return [
            (
                e["domain"],
                e["level"],
                e["hosts"],
                e["unknown_hosts"],
                *e["resources"]["PGPU"].values(),
            )
            for e in found["domains"]
        ]

    assert usage() == [
        ("b1", "block", 3, 1, 24, 3, 0, 21, 5),
        ("b1/r1", "rack", 2, 0, 16, 3, 0, 13, 5),
        ("b1/r2", "rack", 1, 1, 8, 0, 0, 8, 0),
        ("b10", "block", 1, 0, 8, 0, 0, 8, 8),
        ("b10/r1", "rack", 1, 0, 8, 0, 0, 8, 8),
    ]
    set_topology(api, LEVELS, {"b1/r1": "n2", "b1/r2": "n[1,3-4]"})
    assert usage("domain=b1/r2") == [("b1/r2", "rack", 3, 0, 24, 3, 0, 21, 13)]


def test_usage_without_a_topology_has_no_domains(api):
    api.provider("n1", VCPU=1)

    assert api.get("/topology/usage", expect=200).json == NONE | {"hosts_in_no_domain": 1}
    assert "no topology" in error_of(api.get("/fleet/usage?domain=b1", expect=400))["detail"]


def test_lists_go_by_a_domain_of_any_level(api, mapped):
    for host in ("n1", "n3", "n4", "n5"):
        api.claim(f"on {host}", {f"{host}:gpu": {"PGPU": 1}}, project=host)
        api.claim("past", {f"{host}:gpu": {"PGPU": 1}}, project=f"{host} past")
        api.delete(f"/allocations/{uuid_of('past')}", expect=204)

    def projects(path, key):
        return sorted(each["project_id"] for each in api.get(path, expect=200).json[key])

    assert domain_by_host(api, "domain=b1") == {"n1": "b1/r1", "n2": "b1/r1", "n3": "b1/r2"}
    assert domain_by_host(api, "domain=b10/r1") == {"n4": "b10/r1"}
    assert projects("/consumers?domain=b1", "consumers") == ["n1", "n3"]
    assert projects("/history/claims?domain=b1/r2", "claims") == ["n3 past"]
    assert projects("/history/usage?since=2020-01-01&domain=b10", "usages") == ["n4", "n4 past"]
    (usage,) = api.get("/fleet/usage?domain=b1", expect=200).json["usage"]
    assert [usage[e] for e in ("hosts", "capacity", "used", "largest_on_one_node")] == [3, 24, 2, 8]


@pytest.mark.parametrize(
    "path",
    [
        *("/trees?", "/trees/summary?", "/consumers?", "/fleet/usage?", "/topology/usage?"),
        *("/history/claims?", "/history/usage?since=2020-01-01&"),
    ],
)
def test_an_unknown_domain_is_named_with_those_that_may_be_meant(api, mapped, path):
    error = error_of(api.get(f"{path}domain=R1", expect=400))

    assert error["unknown"] == {"kind": "domain", "names": ["R1"]}
    assert "b1/r1, b10/r1" in error["detail"]
    api.get(f"{path}domain=b%25", expect=400)


def test_maintenance_of_a_domain_follows_the_map(api, mapped):
    def offered():
        return sorted(each["host"]["name"] for each in schedule(api, {"PGPU": 1}))

    window = api.put("/maintenance/fans", {"domain": "b1"}, expect=200).json
    assert (window["domain"], window["hosts"]) == ("b1", "n[1-2],n3,n9")
    assert offered() == ["n4", "n5"]

    api.put("/maintenance/later", {"domain": "b1", "start": "2100-01-01T00:00:00Z"}, expect=200)
    set_topology(api, LEVELS, {"b1/r1": "n[2-4]", "b2/r1": "n1"})
    assert offered() == ["n5"]
    assert api.get("/maintenance/later", expect=200).json["hosts"] == "n[2-4]"

    api.put("/topology", NONE, expect=200)
    assert offered() == ["n5"]


@pytest.mark.parametrize("body", [{}, {"hosts": "n1", "domain": "b1"}, {"domain": "b7"}])
def test_maintenance_needs_hosts_or_a_domain(api, mapped, body):
    assert "domain" in error_of(api.put("/maintenance/fans", body, expect=400))["detail"]


def test_apply_replaces_it_with_the_trees(api, mapped):
    body = {
        "trees": [{"name": "n6"}],
        "topology": topology_body(LEVELS, {"b1/r1": "n[1-3]", "b2/r1": "n6"}),
    }

    rehearsed = api.post("/fleet/apply", body | {"dry_run": True}, expect=200).json["changes"]
    assert api.get("/topology").json == topology_body(LEVELS, RACKS)

    assert api.post("/fleet/apply", body, expect=200).json["changes"] == rehearsed
    assert rehearsed[-1]["details"] == [
        "domains added: b2/r1",
        "domains removed: b1/r2, b10/r1",
        "hosts added: n6",
        "hosts removed: n4, n9",
        "hosts moved: n3 (b1/r2 -> b1/r1)",
    ]
    assert api.post("/fleet/apply", body, expect=200).json["changes"] == []
    assert api.post("/fleet/apply", {"prune": True}, expect=200).json["changes"] == []
    assert domain_by_host(api, "domain=b2") == {"n6": "b2/r1"}


def test_apply_names_the_place_of_a_fault_in_it(api):
    body = {"topology": topology_body(["rack"], {"r1": "n1", "r2": "n1"})}

    (problem,) = error_of(api.post("/fleet/apply", body, expect=400))["problems"]

    assert problem["path"] == "topology.domains.1.hosts"
