"""A quota's `borrow`, against which preemptible claims count in place of its limits."""

import functools
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.service import verify
from placement.service.consumer_side.ledger import quotas
from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.moves import OVER_QUOTA, TENANT, cancel, finish, move, resize, sized
from tests.support.calls.scheduling import age_leases, schedule, schedule_body
from tests.support.storage import databases
from tests.support.storage.racing import race

pytestmark = pytest.mark.usefixtures("verified")

SPOT = {"preemptible": True, "ttl": 60}


def quota(api, method="PUT", project="project", expect=200, **maps):
    return api.request(method, f"/quotas/{project}", maps, expect=expect)


def use(api, project="project", name="PGPU"):
    """What counts against the limit and against the borrow. Each is None if there is none."""
    found = api.get(f"/quotas/{project}", expect=200).json
    return found["used"].get(name), found["borrowed"].get(name)


def refused(api, resources, consumers=("more",), **fields):
    error = error_of(
        api.post("/schedule", schedule_body(resources, consumers, **fields), expect=409)
    )
    assert error["code"] == OVER_QUOTA
    return error


@pytest.fixture
def team(api):
    """A project that has 3 of its limit of 4, and has borrowed 2 of 5."""
    api.provider("host", VCPU=100, PGPU=100)
    schedule(api, {"PGPU": 3}, ["own"])
    schedule(api, {"PGPU": 2, "VCPU": 1}, ["spot"], **SPOT)
    quota(api, limits={"PGPU": 4}, borrow={"PGPU": 5})
    return api


def test_a_new_quota_tells_what_was_borrowed_before_it(team):
    assert team.get("/quotas").json["quotas"] == [
        {
            "project_id": "project",
            "limits": {"PGPU": 4},
            "used": {"PGPU": 3},
            "borrow": {"PGPU": 5},
            "borrowed": {"PGPU": 2},
        }
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_the_limit_and_the_borrow_are_filled_apart(team, order):
    for name, amount, fields in [("last", 1, {}), ("lent", 3, SPOT)][::order]:
        schedule(team, {"PGPU": amount}, [name], **fields)

    assert use(team) == (4, 5)
    assert "borrow" not in refused(team, {"PGPU": 1})["quota"]
    assert refused(team, {"PGPU": 1}, **SPOT)["quota"]["borrow"] is True


def test_without_a_borrow_preemptible_claims_count_against_the_limit(team):
    quota(team, "PATCH", limits={"PGPU": 6}, borrow={"PGPU": None})
    assert "borrow" not in refused(team, {"PGPU": 2}, **SPOT)["quota"]
    team.claim("spot", {"host": {"PGPU": 4}}, generation=1, expect=409)
    schedule(team, {"PGPU": 1}, ["more"], **SPOT)
    assert use(team) == (6, None)

    quota(team, "PATCH", borrow={"PGPU": 0})

    assert use(team) == (3, 3)


def test_a_borrow_alone_limits_no_ordinary_claim_and_lets_a_tenant_book_nothing(team):
    assert quota(team, borrow={"VCPU": 0}).json["limits"] == {}

    schedule(team, {"VCPU": 50}, ["large"])
    schedule(team, {"PGPU": 50}, ["lent"], **SPOT)

    assert refused(team, {"VCPU": 1}, **SPOT)["explanation"]["ever_fits"] is False
    assert use(team, name="VCPU") == (None, 1)
    start = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    booking = {"groups": sized(VCPU=1), "start": start, "duration": 60}
    booking |= {"project_id": "project", "user_id": "user"}
    answer = team.post("/reservations", booking, expect=409, **TENANT)
    assert error_of(answer)["code"] == "placement.quota.needed"


def test_every_route_is_refused_by_the_borrow_and_writes_nothing(team, database):
    body, before = claim_body({"host": {"PGPU": 6}}, 1), database.read(databases.contents)

    for answer in (
        team.put(f"/allocations/{uuid_of('spot')}", body, expect=409),
        team.post("/allocations", {uuid_of("spot"): body}, expect=409),
        team.post("/schedule", schedule_body({"PGPU": 2}, ["a", "b"], **SPOT), expect=409),
    ):
        error = error_of(answer)
        assert error["detail"] == (
            "The quota of project project lets it borrow 5 PGPU: 2 are borrowed, and 4 more are "
            "wanted."
        )
        assert error["quota"] == {
            "project_id": "project",
            "resource_class": "PGPU",
            "limit": 5,
            "used": 2,
            "wanted": 4,
            "borrow": True,
        }
    assert database.read(databases.contents) == before


def test_a_project_over_both_bounds_may_shrink_and_release(team):
    quota(team, limits={"PGPU": 0}, borrow={"PGPU": 0})

    team.claim("spot", {"host": {"PGPU": 1, "VCPU": 9}}, generation=1)
    assert use(team) == (3, 1)
    team.delete(f"/allocations/{uuid_of('spot')}", expect=204)
    assert use(team) == (3, 0)


@pytest.mark.parametrize(("own", "spot", "status"), [(5, 0, 409), (4, 1, 204), (1, 4, 409)])
def test_a_write_whose_sum_is_nothing_obeys_each_bound(team, database, own, spot, status):
    assert not database.wariness.covers(["project"])  # so on PostgreSQL it goes with the COMMIT
    quota(team, "PATCH", borrow={"PGPU": 3})
    body = {
        uuid_of(name): claim_body({"host": {"PGPU": amount}} if amount else {}, 1)
        for name, amount in (("own", own), ("spot", spot))
    }

    team.post("/allocations", body, expect=status)

    assert use(team) == ((3, 2) if status == 409 else (own, spot))


def test_a_preemptible_consumer_takes_what_it_has_borrowed_to_another_project(team):
    quota(team, project="other", limits={"PGPU": 9}, borrow={"PGPU": 1})
    team.claim("spot", {"host": {"PGPU": 2}}, generation=1, project="other", expect=409)
    team.claim("spot", {"host": {"PGPU": 1}}, generation=1, project="other")

    assert (use(team), use(team, "other")) == ((3, 0), (0, 1))


def test_a_preemptible_consumer_is_never_evacuated_past_a_quota(team):
    team.provider("other", VCPU=9, PGPU=9)
    quota(team, limits={"PGPU": 5})
    both = {name: {"PGPU": 2, "VCPU": 1} for name in ("host", "other")}

    team.claim("spot", both, generation=1, expect=409)

    assert use(team) == (5, None)


def test_a_lease_that_has_run_out_gives_back_what_it_has_borrowed(team, database):
    age_leases(database, 61)

    schedule(team, {"PGPU": 5}, ["next"], **SPOT)

    assert use(team) == (3, 5)


@pytest.mark.parametrize(("caller", "during"), [(None, 3), (TENANT, 5)])
def test_a_move_counts_against_the_borrow(team, database, caller, during):
    team.provider("other", VCPU=9, PGPU=9)
    larger = sized(PGPU=3, VCPU=1)
    quota(team, limits={"PGPU": 0}, borrow={"PGPU": during - 1})
    assert move(team, "spot", 409, caller, groups=larger)["quota"]["borrow"] is True
    quota(team, "PATCH", borrow={"PGPU": during})

    for end, after in (cancel, 2), (finish, 3):
        move(team, "spot", caller=caller, groups=larger)
        assert use(team) == (3, during)
        assert database.read(verify.find_differences) == []
        end(team, "spot", caller=caller)
        assert use(team) == (3, after)


def test_a_resize_counts_against_the_borrow(team):
    assert resize(team, "spot", sized(PGPU=6), 409)["quota"]["borrow"] is True

    resize(team, "spot", sized(PGPU=5))

    assert use(team) == (3, 5)


@pytest.mark.parametrize(("fields", "count"), [({}, 1), (SPOT, 3)])
def test_a_dry_run_and_its_count_obey_the_bound_of_their_kind(team, fields, count):
    def dry_run(amount):
        body = schedule_body({"PGPU": amount}, count=True, project_id="project", **fields)
        return team.post("/schedule", body, expect=200).json

    assert dry_run(1)["how_many"] == count
    assert dry_run(count)["placements"]
    assert ("borrow" in dry_run(count + 1)["explanation"]["near_misses"][0]) == bool(fields)


HINTS = {
    "it would fit the borrow": ({"PGPU": 3}, {}, True),
    "it would pass that too": ({"PGPU": 4}, {}, False),
    "another class has no borrow": ({"PGPU": 2, "VCPU": 2}, {}, False),
    "no host could hold it": ({"PGPU": 2, "DISK_GB": 1}, {}, False),
    "a firm end is never preemptible": ({"PGPU": 3}, {"duration": 60}, False),
    "it is preemptible already": ({"PGPU": 4}, SPOT, False),
}


@pytest.mark.parametrize(("resources", "fields", "hints"), HINTS.values(), ids=list(HINTS))
def test_a_refusal_says_if_the_claim_could_borrow(team, resources, fields, hints):
    quota(team, "PATCH", limits={"VCPU": 2})

    hint = refused(team, resources, **fields)["explanation"].get("hint")

    assert ("could run as preemptible" in (hint or "")) == hints


def test_put_replaces_both_maps_and_patch_keeps_what_it_does_not_name(team):
    def bounds(*how, **maps):
        found = quota(team, *how, **maps).json
        return found["limits"], found["borrow"]

    assert bounds("PATCH", borrow={"VCPU": 1}) == ({"PGPU": 4}, {"PGPU": 5, "VCPU": 1})
    assert bounds("PATCH", limits={"PGPU": None}) == ({}, {"PGPU": 5, "VCPU": 1})
    assert bounds(limits={"VCPU": 2}) == ({"VCPU": 2}, {})
    assert bounds(borrow={"VCPU": 2}) == ({}, {"VCPU": 2})
    team.delete("/quotas/project", expect=204)
    team.get("/quotas/project", expect=404)


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize("borrow", [{"PGPU": -1}, {"PGPU": "2"}, {"PGPU": 2**64}, [], None])
def test_a_bad_borrow_is_named_and_changes_nothing(team, method, borrow):
    answer = quota(team, method, expect=400, limits={}, borrow=borrow)

    assert "borrow" in error_of(answer)["detail"]
    assert use(team) == (3, 2)


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_body_needs_a_map_and_known_classes(team, method):
    assert "limits" in quota(team, method, expect=400).text
    assert "CUSTOM_NONE" in quota(team, method, expect=400, borrow={"CUSTOM_NONE": 1}).text


def test_a_borrow_follows_its_class_through_a_renaming_and_keeps_it_from_deletion(api):
    api.put("/resource_classes/CUSTOM_OLD", expect=201)
    quota(api, borrow={"CUSTOM_OLD": 1})
    api.put("/resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version="1.2", expect=200)

    assert use(api, name="CUSTOM_NEW") == (None, 0)
    assert "a borrow in the quota" in api.delete("/resource_classes/CUSTOM_NEW", expect=409).text


def repair(connection):
    for each in verify.find_differences(connection):
        each.fix(connection)


@pytest.mark.parametrize("mend", [repair, quotas.recount])
def test_wrong_sums_are_found_and_worked_out_again(team, database, mend):
    database.write(lambda e: e.execute(sa.update(tables.quotas).values(used=9, preemptible=1)))
    assert len(database.read(verify.find_differences)) == 2

    database.write(mend)

    assert use(team) == (3, 2)


def test_racing_claims_fill_the_borrow_and_the_limit_exactly(team):
    for number in range(12):  # so that only the quota's row stands between them
        team.provider(f"host{number}", PGPU=9)

    def claim(number):
        fields = SPOT if number % 3 else {}
        body = schedule_body({"PGPU": 1}, [f"job{number}"], hosts=[f"host{number}"], **fields)
        answer = team.post("/schedule", body, token=f"user{number}:project", roles="scheduler")
        return bool(fields), answer.status_code == 200 or error_of(answer)["code"]

    outcomes = race(*(functools.partial(claim, number) for number in range(12)))

    assert Counter(outcomes) == {
        (True, True): 3,
        (True, OVER_QUOTA): 5,
        (False, True): 1,
        (False, OVER_QUOTA): 3,
    }
    assert use(team) == (4, 5)
