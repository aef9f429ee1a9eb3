"""Claims with `duration`, leases under notice, and what the history keeps of bookings."""

from datetime import datetime

import pytest
import sqlalchemy as sa

from placement.service import verify
from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.pods import containers
from tests.support.calls.reservations import ENDING, HOUR, Diary
from tests.support.calls.scheduling import (
    NO_FIT,
    hosts_of,
    new_consumers,
    no_fit,
    schedule,
    schedule_body,
)
from tests.support.storage.racing import needs_row_locks, overtake, race

pytestmark = pytest.mark.usefixtures("verified")

GPUS, HALF = {"PGPU": 8}, {"PGPU": 4}


@pytest.fixture
def diary(api, database):
    api.provider("host", PGPU=8)
    return Diary(api, database)


def consumer(api, name, expect=200):
    return api.get(f"/consumers/{uuid_of(name)}", expect=expect).json


def renew(api, name, expect=200, **body):
    return api.post(f"/consumers/{uuid_of(name)}/renew", body, expect=expect).json


def release(api, name):
    api.delete(f"/allocations/{uuid_of(name)}", expect=204)


def listed(api, query=""):
    return api.get(f"/reservations?{query}", expect=200).json["reservations"]


def test_a_claim_that_ends_first_uses_what_is_booked_for_later(api, diary):
    diary.book("later", GPUS, 2, 3, project="other")
    too_long = api.post("/schedule", schedule_body(GPUS, ["job"], duration=2 * HOUR), expect=409)
    assert too_long.json["earliest_start"] == diary.at(3)
    assert no_fit(api, GPUS, ["job"], ttl=60)["ever_fits"]
    assert hosts_of(schedule(api, GPUS, duration=HOUR)) == ["host"]

    placed = schedule(api, GPUS, ["job"], duration=HOUR)

    assert schedule(api, GPUS, ["job"], duration=HOUR) == placed
    shown = consumer(api, "job")
    end, start = (datetime.fromisoformat(shown[key]) for key in ("expires_at", "created_at"))
    assert abs((end - start).total_seconds() - HOUR) <= 1
    assert renew(api, "job", ttl=9 * HOUR)["expires_at"] == shown["expires_at"]
    assert [each["at_risk"] for each in listed(api)] == [None, None]
    diary.advance(2)
    body = {"reservation": uuid_of("later"), "consumers": new_consumers(["next"])}
    body["consumers"][0]["project_id"] = "other"
    api.post("/schedule", body, expect=200)
    consumer(api, "job", expect=404)


@pytest.mark.parametrize("how", ["release", "expiry"])
def test_each_booking_goes_with_its_claim(api, database, diary, how):
    api.put("/quotas/project", {"limits": GPUS}, expect=200)
    schedule(api, HALF, ["a", "b"], duration=9 * HOUR, ttl=60)
    renew(api, "b", ttl=HOUR + 60)

    for name, left in ("a", [1]), ("b", []):
        if how == "release":
            release(api, name)
        else:
            diary.advance(1)
            expiry.sweep(database)
        assert [(len(e["placements"]), e["at_risk"]) for e in listed(api, "since=2020-01-01")] == [
            (count, None) for count in left
        ]
        assert api.get("/quotas/project").json["used"] == {"PGPU": 4 * sum(left)}


@pytest.mark.engine
def test_a_gang_with_a_firm_end_can_be_released_all_at_once(api, diary):
    schedule(api, {"PGPU": 1}, "abcdef", duration=HOUR)

    race(*(lambda name=name: release(api, name) for name in "abcdef"))

    assert listed(api) == []


def test_the_consumers_of_one_claim_may_be_of_several_projects(api, diary):
    body = schedule_body(HALF, ["a", "b"], duration=HOUR)
    body["consumers"][1]["project_id"] = "other"

    api.post("/schedule", body, expect=200)

    assert sorted(each["project_id"] for each in listed(api)) == ["other", "project"]


BAD = {
    "none at all": ({"duration": 0}, "duration"),
    "past the limit": ({"duration": 91 * 24 * HOUR}, "duration: the window lasts too many days"),
    "of a pod": ({"duration": 1, "groups": None, "containers": containers(GPUS)}, "duration: it"),
    "of a copy": ({"duration": 1, "groups": None, "reservation": uuid_of("r")}, "duration: it"),
}


@pytest.mark.parametrize(("fields", "words"), BAD.values(), ids=list(BAD))
def test_a_bad_duration_is_named(api, diary, fields, words):
    body = {key: e for key, e in (schedule_body(GPUS, ["job"]) | fields).items() if e is not None}

    assert words in error_of(api.post("/schedule", body, expect=400))["detail"]


def test_a_cancellation_gives_notice_to_a_lease_which_keeps_its_room_until_it_ends(api, diary):
    diary.book("mine", HALF, 0, 9, copies=2)
    diary.book("after", GPUS, 9, 10)
    diary.claim("mine", "leased", ttl=diary.almost(2))
    diary.claim("mine", "plain")
    diary.round_ends_up()

    diary.cancel("mine")

    consumer(api, "plain", expect=404)
    diary.get("mine", expect=404)
    notice = {"reason": f"Reservation {uuid_of('mine')} was cancelled."}
    assert consumer(api, "leased")["notice"] == notice
    (refusal,) = renew(api, "leased", expect=409)["errors"]
    assert (refusal["code"], refusal["expires_at"]) == (ENDING, diary.at(2))
    assert diary.get("after")["at_risk"] is None
    assert diary.refusal("next", GPUS, 1, 2)["earliest_start"] == diary.at(2)
    diary.advance(2)
    renew(api, "leased", expect=404)
    schedule(api, GPUS, ["next"], duration=HOUR)


def test_a_lease_under_notice_frees_its_room_when_it_is_released(api, diary):
    diary.book("mine", GPUS, 0, 9)
    diary.claim("mine", "leased", ttl=HOUR)
    diary.cancel("mine")
    api.claim("guest", {"host": HALF}, expect=409)
    assert "Use a new uuid" in diary.refusal("mine", GPUS, 0, 9)["detail"]

    release(api, "leased")

    assert diary.book("mine", GPUS, 0, 9)["state"] == "active"


def test_shortening_gives_notice_only_to_a_lease_that_runs_past_the_new_end(api, database, diary):
    diary.book("mine", {"PGPU": 2}, 0, 9, copies=3)
    for name, lease in ("open", {}), ("short", {"ttl": 60}), ("long", {"ttl": diary.almost(4)}):
        diary.claim("mine", name, **lease)
    diary.round_ends_up()

    diary.move_end("mine", 2)

    shown = [consumer(api, each) for each in ("open", "short", "long")]
    assert [(e["expires_at"], bool(e["notice"])) for e in shown] == [
        (diary.at(2), False),
        (diary.at(1), False),
        (diary.at(4), True),
    ]
    diary.advance(3)
    expiry.sweep(database)
    assert (api.usages("host"), listed(api)) == ({"PGPU": 2}, [])
    assert no_fit(api, GPUS, ["next"], duration=HOUR)["ever_fits"]
    diary.advance(1)
    schedule(api, GPUS, ["next"])


@needs_row_locks
def test_a_renewal_that_a_cancellation_has_overtaken_is_refused(api, database, diary):
    diary.book("mine", GPUS, 0, 9)
    diary.claim("mine", "job", ttl=60)

    _, answer = overtake(database, lambda: diary.cancel("mine"), lambda: renew(api, "job", 409))

    assert answer["errors"][0]["code"] == ENDING


def test_a_refusal_says_when_a_lease_keeps_a_booking_out(api, diary):
    api.provider("other", PGPU=8)
    api.claim("guest", {"other": GPUS})
    schedule(api, HALF, ["job"], ttl=60)
    api.put("/quotas/theirs", {"limits": GPUS}, expect=200)
    theirs = diary.body("new", GPUS, 24, 25, project="theirs")

    refusal = diary.refusal("new", GPUS, 24, 25)
    hidden = api.post("/reservations", theirs, expect=409, token="ann:theirs", roles="tenant").text

    assert refusal["code"] == NO_FIT
    assert f"A lease (consumer {uuid_of('job')}) holds PGPU of host." in refusal["detail"]
    assert "a claim with duration would not" in hidden and uuid_of("job") not in hidden
    assert "lease" not in diary.refusal("new", GPUS, 24, 25, hosts=["other"])["detail"]


def test_since_finds_the_reservations_that_have_ended(api, database, diary):
    api.provider("other", PGPU=8)
    api.put("/pools/second", {"hosts": "other"}, expect=200)
    for name, start, end in ("over", 1, 2), ("cut", 2, 9), ("never", 9, 10), ("ahead", 10, 11):
        diary.book(name, GPUS, start, end, hosts=["other" if name == "cut" else "host"])
    diary.advance(3)
    diary.cancel("cut")
    diary.cancel("never")
    expiry.sweep(database)

    def found(query, since=0):
        shown = listed(api, f"since={diary.at(since)}&{query}")
        return [(each["state"], *hosts_of(each["placements"])) for each in shown]

    over, cut, ahead = ("ended", "host"), ("cancelled", "other"), ("pending", "host")
    assert found("") == [over, cut, ahead]
    assert found("", since=2) == [cut, ahead]
    assert found("host=host") == found("provider=host") == [over, ahead]
    assert found("pool=second") == [cut]
    first = api.get(f"/reservations?since={diary.at(0)}&limit=2").json
    assert [each["uuid"] for each in api.get(first["next"]).json["reservations"]] == [
        uuid_of("ahead")
    ]
    assert [each["state"] for each in listed(api)] == ["pending"]


def test_usage_has_the_hours_that_were_booked_and_not_claimed(api, database, diary):
    def booked_hours():
        (row,) = api.get("/history/usage?since=2020-01-01", expect=200).json["usages"]
        return pytest.approx(row["booked_hours"], abs=0.1)

    diary.book("mine", HALF, 1, 6, copies=2)
    diary.advance(2)
    assert booked_hours() == 8 * 1.5
    diary.claim("mine", "job")
    diary.advance(1)
    assert booked_hours() == 8 * 1.5 + 4
    api.claim("job", {"host": {"PGPU": 1}}, generation=1)
    diary.advance(1)
    release(api, "job")
    assert booked_hours() == 8 * 1.5 + 4 + 7
    diary.advance(5)
    assert booked_hours() == 8 * 1.5 + 4 + 7 + 8 * 1.5
    expiry.sweep(database)
    assert booked_hours() == 8 * 1.5 + 4 + 7 + 8 * 1.5


def test_a_claim_whose_window_is_just_over_is_released_for_the_next(api, diary):
    schedule(api, HALF, ["first"], duration=60)
    diary.advance(1)

    schedule(api, {"PGPU": 1}, ["next"], duration=60)

    assert api.usages("host") == {"PGPU": 1}


DAMAGE = {
    "UPDATE bookings SET ends_at = NULL": "bookings.ends_at is None",
    "UPDATE consumers SET reservation = NULL": "has outlasted its claim",
    "UPDATE reservations SET copy_count = 2": "copy_count is 2, and should be 1",
}


@pytest.mark.parametrize(("damage", "words"), DAMAGE.items(), ids=list(DAMAGE.values()))
def test_a_repair_holds_a_copy_to_its_claim(api, database, diary, damage, words):
    schedule(api, HALF, ["firm"], duration=HOUR)
    diary.book("mine", HALF, 0, 9)
    diary.claim("mine", "leased", ttl=HOUR)
    diary.cancel("mine")
    database.write(sa.Connection.exec_driver_sql, damage)

    repaired = database.write(verify.repair)

    assert any(words in each.description for each in repaired)
    assert api.usages("host") == GPUS


def test_a_copy_that_went_with_its_claim_cannot_be_claimed_again(api, diary):
    schedule(api, {"PGPU": 2}, "abc", duration=HOUR)
    uuid = consumer(api, "a")["reservation"]
    release(api, "a")

    body = {"reservation": uuid, "consumers": new_consumers(["again"])}

    assert error_of(api.post("/schedule", body, expect=409))["code"] == NO_FIT
    assert api.post(f"/reservations/{uuid}/heal", expect=200).json["healed"] == 0
