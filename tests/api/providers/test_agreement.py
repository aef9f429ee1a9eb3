"""Every route, and the metrics, give the same free room and the same states."""

from collections import Counter

import pytest

from placement.db.tree_rows import load_trees_around
from placement.model.descriptions.applying import uuid_of
from placement.service.reads.providers import why_unschedulable
from tests.server.test_monitoring import samples
from tests.support.calls.api import error_of
from tests.support.calls.outages import (
    CASES,
    GPU,
    effective_states,
    names_on,
    troubled_fleet,
    whole_cores_host,
)
from tests.support.calls.scheduling import SHARES, explain, schedule_body, set_topology


def counts(api, name):
    return {key: n for key, n in samples(api.get("/metrics", expect=200).text, name).items() if n}


def test_states_agree_with_each_other_and_with_what_is_scheduled(api, database):
    troubled_fleet(api, database)
    expected = effective_states()

    trees = api.get("/trees", expect=200).json["trees"]
    statuses = {each["name"]: each["status"] for tree in trees for each in tree["providers"]}
    assert {name: each["effective_state"] for name, each in statuses.items()} == expected
    for name, status in statuses.items():
        assert api.get(f"/resource_providers/{uuid_of(name)}/status").json == status

    for summary in api.get("/trees/summary", expect=200).json["trees"]:
        host = summary["name"]
        assert summary["effective_state"] == expected[host]
        parts = zip(names_on(host)[1:], CASES[host][0][1:], strict=True)
        own = Counter(expected[name] for name, troubles in parts if troubles)
        if own.pop("withheld", None):  # it is counted all the same, by its own outage
            own["missing"] = 1
        assert +Counter(summary["parts_out_of_service"]) == own

    assert counts(api, "hosts") == {(host, expected[host]): 1 for host in CASES}
    assert counts(api, "devices") == {(host, "PGPU", case[2]): 1 for host, case in CASES.items()}

    placements = api.post("/schedule", schedule_body({"PGPU": 1}, limit=99)).json["placements"]
    usage = api.get("/fleet/usage", expect=200).json["usage"]
    assert [each["host"]["name"] for each in placements] == ["fine"]
    assert [each["pool"] for each in usage if each["available"]] == ["fine"]

    def reasons(connection):
        loaded = load_trees_around(connection, map(uuid_of, CASES)).values()
        every = [each for tree in loaded for each in tree.providers]
        why = why_unschedulable(connection, every)
        return {each.name: why[each.id] for each in every if each.id in why}

    why = database.read(reasons)
    assert why.keys() == {name for name, state in expected.items() if state != "up"}
    assert why[f"lost-off:{GPU}"] == f"lost-off:{GPU} is disabled"
    assert why[f"marked-node:{GPU}"] == "marked-node:numa0 is marked COMPUTE_STATUS_DISABLED"


def test_free_room_counts_whole_cores_and_is_never_below_zero(api):
    for name in ("cores", "twin"):
        whole_cores_host(api, name)
    api.provider("overfull", PCPU=4)
    api.provider("overfull:more", "overfull", PCPU=3)
    api.claim("guest", {"overfull": {"PCPU": 4}})
    api.replace("overfull", "inventories", {"PCPU": {"total": 2}})
    api.set_enabled("twin", False)

    trees, summaries = (api.get(each).json["trees"] for each in ("/trees", "/trees/summary"))

    free = [[each["inventories"]["PCPU"]["free"] for each in tree["providers"]] for tree in trees]
    assert free == [[6], [0, 3], [6]]
    assert [each["resources"]["PCPU"]["free"] for each in summaries] == [6, 3, 6]
    assert [each["free"] for each in api.get("/fleet/usage").json["usage"]] == [12, 3]
    assert counts(api, "free") == {("whole", "PCPU"): 12, ("", "PCPU"): 3}


@pytest.mark.parametrize(
    ("path", "status", "kind", "names"),
    [
        ("/allocation_candidates?resources=B:1,A:1", 400, "resource class", ["A", "B"]),
        ("/resource_providers?required=CUSTOM_A", 400, "trait", ["CUSTOM_A"]),
        ("/traits/CUSTOM_A", 404, "trait", ["CUSTOM_A"]),
        ("/pools/a", 404, "pool", ["a"]),
        ("/trees?pool=a.%20b", 400, "pool", ["a. b"]),
        ("/consumers?host=a,%20b", 400, "resource provider", ["a, b"]),
    ],
)
def test_an_error_gives_unknown_names_as_a_field(api, path, status, kind, names):
    error = error_of(api.get(path, expect=status))

    assert error["unknown"] == {"kind": kind, "names": names}
    assert error["code"] == "placement.undefined_code"


def test_an_error_gives_the_parts_of_the_body_that_it_refuses(api):
    def problems(*trees):
        return error_of(api.post("/fleet/apply", {"trees": trees}, expect=400))["problems"]

    paths = {each["path"] for each in problems({"name": 1, "uuid": 1})}
    assert paths == {"trees.0.name", "trees.0.uuid"}
    assert problems({"name": "a"}, {"name": "b", "traits": ["HW_NOPE"]}) == [
        {"path": "trees.1.traits", "detail": "b: No such trait: HW_NOPE."}
    ]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_shared_disk_is_counted_as_a_host_nowhere(api, is_enabled):
    api.provider("host", aggregates=["storage"], VCPU=4, DISK_GB=10)
    api.provider("disk", traits=[SHARES], aggregates=["storage"], DISK_GB=100, CUSTOM_IOPS=5)
    set_topology(api, ["rack"], {"r1": "host,disk"})
    api.set_enabled("disk", is_enabled)

    usage = api.get("/fleet/usage", expect=200).json["usage"]
    (rack,) = api.get("/topology/usage", expect=200).json["domains"]

    assert {each["resource_class"]: (each["hosts"], each["capacity"]) for each in usage} == {
        "CUSTOM_IOPS": (0, 5),
        "DISK_GB": (1, 110),
        "VCPU": (1, 4),
    }
    assert (rack["hosts"], rack["unknown_hosts"]) == (1, 0)
    assert counts(api, "hosts") == {("", "unmonitored"): 1}
    assert explain(api, "resources=VCPU:1,DISK_GB:50")["steps"][0]["hosts_left"] == 1
