"""Moves, resizes and plans where the records are overfull, out of service, stale or very many."""

import pytest

from tests.support.calls.api import claim_body, uuid_of
from tests.support.calls.moves import (
    WHOLE_HOST,
    carry_out,
    fill,
    finish,
    move,
    pinned_host,
    plan,
    resize,
    sized,
)
from tests.support.calls.scheduling import SHARES, age_leases, no_fit, schedule, schedule_body

pytestmark = pytest.mark.usefixtures("verified")

A100, H100 = "CUSTOM_A100", "CUSTOM_H100"
STRAINS = {
    "overfull": {"total": 8},
    "with a larger min_unit": {"total": 20, "min_unit": 10},
    "disabled": None,
}


def targets(answer):
    return [each["to"]["name"] for each in answer["moves"]]


@pytest.mark.parametrize("inventory", STRAINS.values(), ids=list(STRAINS))
def test_what_stays_on_a_shared_disk_needs_no_room(api, inventory):
    disk = api.provider("disk", traits=[SHARES], aggregates=["nfs"], DISK_GB=20)
    for host, aggregates in ("old", ["nfs"]), ("far", []), ("new", ["nfs"]):
        api.provider(host, aggregates=aggregates, VCPU=8)
    api.claim("guest", {"old": {"VCPU": 2}, "disk": {"DISK_GB": 6}})
    schedule(api, {"VCPU": 2, "DISK_GB": 6}, ["job"], hosts=["old"])
    if inventory:
        api.replace("disk", "inventories", {"DISK_GB": inventory})
    else:
        api.put(f"/resource_providers/{disk}/status", {"enabled": False}, expect=200)

    carry_out(api, answer := plan(api, empty={"hosts": ["old"]}))

    assert targets(answer) == ["new", "new"]
    assert api.by_name(move(api, "job")) == {"old": {"VCPU": 2}, "disk": {"DISK_GB": 6}}


def test_a_consumer_may_go_to_the_host_that_shares_its_disk(api):
    api.provider("server", traits=[SHARES], aggregates=["nfs"], VCPU=8, DISK_GB=20)
    api.provider("old", aggregates=["nfs"], VCPU=8)
    api.claim("guest", {"old": {"VCPU": 2}, "server": {"DISK_GB": 6}})

    carry_out(api, plan(api, empty={"hosts": ["old"]}))

    assert api.by_name(finish(api, "guest")) == {"server": {"VCPU": 2, "DISK_GB": 6}}


def test_a_resize_keeps_its_amount_of_an_overfull_class(api):
    api.provider("host", VCPU=8, MEMORY_MB=64)
    for name in "guest", "other":
        api.claim(name, {"host": {"VCPU": 4, "MEMORY_MB": 8}})
    api.replace("host", "inventories", {"VCPU": {"total": 6}, "MEMORY_MB": {"total": 64}})

    grown = resize(api, "guest", sized(VCPU=4, MEMORY_MB=16))

    assert api.by_name(grown) == {"host": {"VCPU": 4, "MEMORY_MB": 16}}
    resize(api, "guest", sized(VCPU=5, MEMORY_MB=16), expect=409)


def test_a_new_size_keeps_one_without_a_request_on_one_node(api):
    for host in "old", "split", "whole":
        pinned_host(api, host)
    api.claim("guest", {"old:numa0": {"PCPU": 2}})
    api.claim("tenant", {"split:numa0": {"PCPU": 2}, "split:numa1": {"PCPU": 2}})

    move(api, "guest", expect=409, groups=sized(PCPU=3), hosts=["split"])
    assert len(move(api, "guest", groups=sized(PCPU=3))["allocations"]) == 1


def test_a_job_that_named_no_model_rather_keeps_its_own(api):
    for host, model in ("old", H100), ("fuller", A100), ("same", H100):
        api.provider(host)
        api.provider(f"{host}:gpu", host, [model], PGPU=4)
    schedule(api, {"PGPU": 1}, ["job"], hosts=["old"], strategy="pack")
    api.claim("other", {"fuller:gpu": {"PGPU": 3}})

    assert targets(plan(api, empty={"hosts": ["old"]})) == ["same"]
    assert targets(plan(api, empty={"hosts": ["old", "same"]})) == ["fuller"]
    assert move(api, "job")["host"]["name"] == "same"


def test_the_hint_counts_only_hosts_with_the_trait(api):
    for host, model in ("a", A100), ("h", H100):
        api.provider(host, traits=[model], PGPU=4)
    api.claim("other", {"a": {"PGPU": 3}})

    assert "hint" not in no_fit(api, {"PGPU": 2}, ["job"], required=[A100])


def test_a_drain_does_not_wait_for_the_sweep(api, database):
    fill(api, a=[8], b=[])
    schedule(api, {"PGPU": 8}, ["lease"], ttl=60)
    age_leases(database, 61)

    assert targets(plan(api, empty={"hosts": ["a"]})) == ["b"]


def test_a_shortage_in_all_is_certain_and_a_limit_is_not(api):
    fill(api, a=[4, 4], b=[2], c=[1, 1])

    def certain(*hosts, **more):
        return {each["certain"] for each in plan(api, empty={"hosts": hosts}, **more)["stuck"]}

    assert (certain("a", "b"), certain("a", max_moves=1)) == ({True}, {False})


@pytest.fixture
def narrow(make_api):
    """A service that compares 32 hosts for one place, and looks at 128 if it must."""
    return make_api(search_budget=100_000)


def many(api, jobs_of_each):
    hosts = [f"h{number}" for number in range(len(jobs_of_each))]
    stock = {"inventories": {"PGPU": {"total": 8}}}
    trees = [{"name": each, "uuid": uuid_of(each), **stock} for each in hosts]
    api.post("/fleet/apply", {"trees": trees}, expect=200)
    claims = {
        uuid_of(f"{host}.{at}"): claim_body({host: {"PGPU": size}}) | {"project_id": project}
        for host, jobs in zip(hosts, jobs_of_each, strict=True)
        for at, (size, project) in enumerate(jobs)
    }
    api.post("/allocations", claims, expect=204)


def test_hosts_on_which_nothing_can_move_hide_no_other(narrow):
    many(narrow, [[(1 + each % 3, "fixed")] for each in range(200)] + [[(4, "free")]])

    answer = plan(narrow, room_for=WHOLE_HOST, fixed={"projects": ["fixed"]})

    assert [each["from"]["name"] for each in answer["moves"]] == ["h200"]


def test_equal_hosts_hide_no_other(narrow):
    many(narrow, [[(5, "p")]] * 200 + [[(2, "p")] * 3])

    answer = plan(narrow, room_for=schedule_body({"PGPU": 4}))

    assert [each["from"]["name"] for each in answer["moves"]] == ["h200"]


def test_a_plan_that_runs_out_of_budget_says_so_and_is_valid(make_api):
    api = make_api(search_budget=3_500)
    many(api, [[(2, "p"), (1, "p")]] * 30)

    carry_out(api, answer := plan(api, room_for=WHOLE_HOST, copies=1000))

    counted = api.post("/schedule", WHOLE_HOST | {"count": True}, expect=200).json["how_many"]
    assert (answer["stopped_by"], answer["how_many"]) == ("budget", counted)
    assert 0 < counted < 18


def test_a_plan_ends_before_the_deadline(api, monkeypatch):
    fill(api, a=[2], b=[2])
    left = iter([20.0])
    monkeypatch.setattr("placement.engine.budget.seconds_left", lambda: next(left, 9.0))

    answer = plan(api, room_for=WHOLE_HOST)

    assert (answer["moves"], answer["stopped_by"]) == ([], "budget")
