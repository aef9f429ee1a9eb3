"""A quota counts what a project's bookings close, and a booking first takes what is closed."""

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.reservations import HOUR, QUOTA_NEEDED, Diary
from tests.support.calls.scheduling import NUMA, SSL, hosts_of, schedule, schedule_body

pytestmark = pytest.mark.usefixtures("verified")

EXCEEDED, TENANT = "placement.quota.exceeded", {"token": "ann:project", "roles": "tenant"}


@pytest.fixture
def diary(api, database):
    """Three hosts, each with two nodes of 8 PCPU and two GPUs. The last has a trait."""
    for host, rack in ("a", "left"), ("b", "right"), ("c", "right"):
        api.provider(host, traits=[SSL] * (host == "c"), aggregates=[rack])
        for node in f"{host}:0", f"{host}:1":
            api.provider(node, host, [NUMA], PCPU=8)
            for gpu in f"{node}:0", f"{node}:1":
                api.provider(gpu, node, PGPU=1)
    return Diary(api, database)


def limit(api, **limits):
    api.put("/quotas/project", {"limits": limits}, expect=200)


def used(api):
    return api.get("/quotas/project", expect=200).json["used"]


@pytest.mark.parametrize("strategy", ["spread", "pack", "tight"])
def test_bookings_for_different_times_close_the_same_units(api, diary, strategy):
    limit(api, PGPU=99, PCPU=99)
    diary.book("first", {"PGPU": 2, "PCPU": 6}, 24, 25, hosts=["b"])

    for hour, resources in enumerate([{"PGPU": 1}, {"PCPU": 6}, {"PGPU": 2, "PCPU": 3}], 1):
        diary.book(f"at {hour}", resources, hour, hour + 1, strategy=strategy, preferred=[SSL])
    assert used(api) == {"PGPU": 2, "PCPU": 6}

    diary.book("larger", {"PGPU": 3, "PCPU": 9}, 30, 31, strategy=strategy)
    assert used(api) == {"PGPU": 3, "PCPU": 9}
    diary.book("gang", {"PGPU": 1}, 40, 41, copies=5, strategy=strategy)
    assert used(api) == {"PGPU": 5, "PCPU": 9}


def test_a_project_at_its_limit_can_book_other_times_and_claim_with_a_firm_end(api, diary):
    limit(api, PGPU=4)
    diary.book("first", {"PGPU": 4}, 24, 26)

    refusal = error_of(api.post("/schedule", schedule_body({"PGPU": 1}, ["job"]), expect=409))
    assert "is 4 PGPU: 4 are booked, and 1 more are wanted." in refusal["detail"]
    assert "4 are booked" in error_of(api.claim("vm", {"c:0:0": {"PGPU": 1}}, expect=409))["detail"]
    assert diary.refusal("same time", {"PGPU": 1}, 25, 27)["code"] == EXCEEDED
    assert diary.book("then", {"PGPU": 1}, 25, 27, earliest=True)["start"] == diary.at(26)
    counted = diary.book("count", {"PGPU": 1}, 3, 4, dry_run=True, count=True, expect=200)
    assert (counted["how_many"], counted["how_many_exact"]) == (4, True)
    assert len(schedule(api, {"PGPU": 2}, duration=HOUR, project_id="project")) == 1
    schedule(api, {"PGPU": 2}, ["x", "y"], duration=HOUR)
    assert used(api) == {"PGPU": 4}


def test_a_later_end_that_overlaps_an_own_booking_needs_quota(api, diary):
    limit(api, PCPU=6)
    diary.book("first", {"PCPU": 4}, 1, 2)
    diary.book("second", {"PCPU": 4}, 3, 4)

    diary.move_end("first", 3)
    assert diary.move_end("first", 4, expect=409)["errors"][0]["code"] == EXCEEDED
    limit(api, PCPU=8)
    diary.move_end("first", 4)
    assert used(api) == {"PCPU": 8}


def test_a_gang_takes_the_rack_in_which_its_quota_suffices(api, diary):
    diary.book("left", {"PGPU": 2}, 1, 2, hosts=["a"])
    diary.book("right", {"PGPU": 2}, 1, 2, copies=2, hosts=["b"])
    limit(api, PGPU=6)
    racks = [uuid_of("left"), uuid_of("right")]

    made = diary.book("gang", {"PGPU": 2}, 5, 6, copies=2, same_aggregate=racks, strategy="pack")

    assert hosts_of(made["placements"]) == ["b", "b"]


def test_a_tenant_books_a_later_start_only_of_classes_that_its_quota_limits(api, diary):
    def book(name, start, expect, **fields):
        body = diary.body(name, {"PGPU": 4, "PCPU": 1}, start, start + 2, hosts=["a"], **fields)
        return api.post("/reservations", body, expect=expect, **TENANT)

    assert error_of(book("later", 24, 409))["code"] == QUOTA_NEEDED
    limit(api, PCPU=99)
    assert "has none on PGPU." in error_of(book("later", 24, 409, dry_run=True))["detail"]
    book("now", 0, 201, earliest=True)
    assert error_of(book("next", 0, 409, earliest=True))["code"] == QUOTA_NEEDED
    diary.book("by an operator", {"PGPU": 1}, 24, 25)
    limit(api, PCPU=99, PGPU=4)
    book("later", 30, 201)


def test_a_project_over_a_lowered_limit_cannot_book_its_own_units_on_and_on(api, diary):
    diary.book("first", {"PGPU": 4}, 1, 2)
    limit(api, PGPU=2)

    refusal = diary.refusal("next", {"PGPU": 3}, 5, 6, earliest=True)

    assert "is 2 PGPU: 4 are booked, and 3 more are wanted." in refusal["detail"]
    diary.book("within", {"PGPU": 2}, 5, 6)
    diary.move_end("within", 7)
    diary.move_end("first", 3, expect=409)


def test_a_booking_keeps_off_the_units_that_another_quota_rests_on(api, diary):
    limit(api, PGPU=4)
    (mine,) = hosts_of(diary.book("first", {"PGPU": 4}, 1, 2)["placements"])

    theirs = diary.book("theirs", {"PGPU": 4}, 5, 6, copies=2, project="other")

    assert mine not in hosts_of(theirs["placements"])
    diary.book("last resort", {"PGPU": 1}, 5, 6, project="other")
    assert "taken by others" in diary.refusal("second", {"PGPU": 4}, 5, 6)["detail"]


def test_only_its_own_project_can_use_a_cancelled_uuid_again(diary):
    diary.book("mine", {"PGPU": 1}, 0, 2)
    diary.cancel("mine")

    assert "another request" in diary.refusal("mine", {"PGPU": 1}, 0, 2, project="other")["detail"]
