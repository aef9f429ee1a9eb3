"""What releases, expiry, retirement, the history and an export make of a moving consumer."""

import pytest
import sqlalchemy as sa

from placement.db.tables import consumers
from placement.service.consumer_side.ledger import expiry
from placement.service.moving.exporting.exporter import export_database
from tests.support.calls.api import claim_body, uuid_of
from tests.support.calls.moves import (
    NOT_MOVING,
    allocations_body,
    cancel,
    cpus_held,
    finish,
    move,
    pinned_host,
    resize,
    shown,
    sized,
)
from tests.support.calls.scheduling import SHARES, age_leases, schedule
from tests.support.storage.openstack_database import OpenStackDatabase

pytestmark = pytest.mark.usefixtures("verified")

VM, SIZE, DISK = uuid_of("vm"), {"PCPU": 3, "DISK_GB": 6}, {"disk": {"DISK_GB": 6}}
OLD, NEW = {"old:numa0": {"PCPU": 3}}, {"new:numa1": {"PCPU": 3}}


@pytest.fixture(autouse=True)
def _moving(api, database):
    """`vm` claimed two hours ago, and has just begun to move."""
    api.provider("disk", None, [SHARES], ["rack"], DISK_GB=10)
    for name in "old", "new":
        pinned_host(api, name, aggregates=["rack"])
    api.put("/quotas/project", {"limits": {"PCPU": 50, "DISK_GB": 50}}, expect=200)
    schedule(api, SIZE, ["vm"], hosts=["old"], ttl=600)
    earlier = sa.update(consumers).values(claimed_at=consumers.c.claimed_at - 7_200_000)
    database.write(sa.Connection.execute, earlier)
    move(api, "vm", allocations=allocations_body(NEW | DISK), generation=1)


def past(api):
    return api.get("/history/claims", expect=200).json["claims"]


def release(api, _=None):
    api.delete(f"/allocations/{VM}", expect=204)


def write_nothing(api, _):
    body = claim_body({}, shown(api, "vm")["consumer_generation"])
    api.post("/allocations", {VM: body}, expect=204)


def expire(_, database):
    age_leases(database, 601)
    expiry.sweep(database)


@pytest.mark.parametrize("end", [release, write_nothing, expire])
def test_the_end_of_the_consumer_frees_both_places(api, database, end):
    end(api, database)

    assert [sum(api.usages(each).values()) for each in OLD | NEW | DISK] == [0, 0, 0]
    assert [cpus_held(api, each) for each in OLD | NEW] == [{}, {}]
    assert api.get("/quotas/project").json["used"] == {"PCPU": 0, "DISK_GB": 0}
    cause = "expiry" if end is expire else "release"
    assert sorted(e["host"] for e in past(api) if e["ended_by"] == cause) == ["new", "old"]
    for step in move, finish, cancel:
        step(api, "vm", 404)
    schedule(api, SIZE, ["vm"])
    assert (shown(api, "vm")["moving_to"], finish(api, "vm", 409)["code"]) == (None, NOT_MOVING)


@pytest.mark.parametrize("host", ["old", "new"])
def test_a_claim_takes_either_place_of_a_lease_that_has_run_out(api, database, host):
    age_leases(database, 601)

    schedule(api, {"PCPU": 8}, ["next"], hosts=[host])

    assert (api.held_by("vm"), api.usages("disk")) == ({}, {"DISK_GB": 0})


def test_a_lease_that_has_run_out_takes_no_further_step(api, database):
    age_leases(database, 601)

    assert finish(api, "vm", 404)["status"] == move(api, "vm", 404)["status"] == 404
    assert resize(api, "vm", sized(PCPU=1), 404)["status"] == 404


@pytest.mark.parametrize(("host", "kept", "other"), [("old", NEW, "new"), ("new", OLD, "old")])
def test_retiring_one_host_leaves_it_at_rest_on_the_other(api, host, kept, other):
    api.delete(f"/trees/{uuid_of(host)}", expect=409)

    answer = api.delete(f"/trees/{uuid_of(host)}?force=true", expect=200).json

    after = shown(api, "vm")
    assert (answer["consumers"], after["moving_to"]) == ([VM], None)
    assert api.held_by("vm") == api.by_name(after) == kept | DISK
    assert [*after["cpus"]] == [*map(uuid_of, kept)]
    assert api.get("/quotas/project").json["used"] == SIZE
    assert after["request"]["groups"] == sized(**SIZE)
    assert resize(api, "vm", sized(PCPU=4, DISK_GB=6))["host"]["name"] == other


@pytest.mark.parametrize(("end", "left"), [(finish, "new"), (cancel, "old")])
def test_the_history_has_both_hosts_for_the_time_of_the_move(api, end, left):
    end(api, "vm")
    release(api)

    rows = [(e["start"], e["end"], e["host"], e["resources"]["PCPU"]) for e in past(api)]

    start, moving, moved, released = sorted({time for each in rows for time in each[:2]})
    assert sorted(rows) == [
        (start, moving, "old", 3),
        (moving, moved, "new", 3),
        (moving, moved, "old", 3),
        (moved, released, left, 3),
    ]


@pytest.mark.parametrize("steps", [[], [finish], [cancel], [cancel, move, finish]])
def test_past_usage_counts_the_time_before_the_move_once(api, steps):
    def hours():
        found = api.get("/history/usage?since=2020-01-01", expect=200).json["usages"]
        return {each["resource_class"]: each["unit_hours"] for each in found}

    for step in steps:
        step(api, "vm")
    before = hours()
    release(api)

    assert [before, hours()] == [pytest.approx({"PCPU": 6, "DISK_GB": 12}, abs=0.5)] * 2


def test_a_resize_ends_a_claim_in_the_history(api):
    cancel(api, "vm")
    resize(api, "vm", sized(PCPU=1, DISK_GB=6))
    release(api)

    *_, large, small = past(api)

    assert [(e["resources"]["PCPU"], e["ended_by"]) for e in (large, small)] == [
        (3, "change"),
        (1, "release"),
    ]
    assert large["end"] == small["start"]


def test_an_export_keeps_both_places_and_names_the_move(database, tmp_path):
    target = OpenStackDatabase(f"sqlite:///{tmp_path}/target.db", keys=True)

    report = export_database(database, target.url, lambda *_: None)

    held = target.select(
        "SELECT p.name, a.consumer_id, a.used FROM allocations a"
        " JOIN resource_providers p ON p.id = a.resource_provider_id"
    )
    assert sorted(held) == [("disk", VM, 6), ("new:numa1", VM, 3), ("old:numa0", VM, 3)]
    assert [each for each in map(str, report.losses) if "mov" in each.lower() and VM in each]
