"""The events of heartbeats, reservations and leases."""

import pytest
import sqlalchemy as sa

from placement.db.tables import provider_states
from placement.service.consumer_side.ledger import expiry
from placement.service.events import sweep
from tests.support.calls.api import uuid_of
from tests.support.calls.events import Reader
from tests.support.calls.preemption import lend, preempt
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import age_leases, schedule
from tests.support.storage.racing import race

HEARTBEAT = f"/resource_providers/{uuid_of('host')}/heartbeat"
DOWN, UP = ("host.down", "host"), ("host.up", "host")
BOOKED, STARTED, ENDED = (
    (f"reservation.{each}", uuid_of("r")) for each in ("changed", "started", "ended")
)


@pytest.fixture
def tick(database):
    """What each worker does every second."""

    def tick():
        expiry.sweep(database)
        sweep.sweep(database)

    return tick


@pytest.fixture
def diary(api, database):
    return Diary(api, database)


def beat(api):
    api.post(HEARTBEAT, {"ttl": 60}, expect=204)


def fall_silent(database):
    ran_out = sa.update(provider_states).values(alive_until=provider_states.c.last_seen - 1)
    database.write(sa.Connection.execute, ran_out)


def test_an_outage_is_told_once_and_heartbeats_are_not(api, database, log, tick):
    beat(api)
    assert log.sentences() == ["host is up: this is its first heartbeat."]
    beat(api), tick()
    assert log.events() == []

    fall_silent(database)
    tick(), tick()
    down = log.only()
    beat(api), beat(api), tick()
    up = log.only()

    assert (down["kind"], down["caller"], down["before"]) == ("host.down", None, {"state": "up"})
    assert (up["kind"], up["before"], up["after"]) == ("host.up", down["after"], {"state": "up"})
    assert up["summary"] == f"host is up: it was down since {down['after']['since']}."


def test_an_outage_between_two_sweeps_is_told_too(api, database, log, tick):
    beat(api)
    log.events()

    fall_silent(database)
    beat(api), tick()

    assert log.kinds() == [DOWN, UP]


def test_sweeps_and_a_heartbeat_that_race_tell_each_outage_once(api, database, log, tick):
    beat(api)
    log.events()

    for _ in range(10):
        fall_silent(database)
        race(tick, tick, lambda: beat(api))

    assert log.kinds() == [DOWN, UP] * 10


def test_a_heartbeat_that_is_deleted_is_a_change_and_no_recovery(api, database, log):
    beat(api)
    api.delete(HEARTBEAT, expect=204)
    api.delete(HEARTBEAT, expect=204)
    assert log.sentences()[1:] == ["The status of host was changed by admin: unmonitored."]

    beat(api)
    fall_silent(database)
    api.delete(HEARTBEAT, expect=204)

    *_, last = found = log.events()
    assert [each["kind"] for each in found] == ["host.up", "host.down", "status.changed"]
    assert (last["before"]["state"], last["after"]) == ("down", {"state": "unmonitored"})


def test_a_reservation_from_its_booking_to_its_end(diary, log, tick):
    diary.book("r", {"VCPU": 1}, 1, 2, copies=2)
    tick()
    assert log.only()["after"] == {
        "project_id": "project",
        "user_id": "user",
        "start": diary.at(1),
        "end": diary.at(2),
        "hosts": ["host", "host"],
        "state": "pending",
    }
    diary.move_end("r", 3), diary.move_end("r", 3)
    assert log.only()["summary"].endswith(f"end {diary.at(2)} -> {diary.at(3)}.")

    diary.advance(1)
    race(tick, tick), tick()
    assert log.kinds() == [STARTED]
    diary.claim("r", "job")
    assert log.events() == []

    diary.advance(2)
    tick(), tick()
    expired, ended = log.events()
    assert (expired["kind"], expired["subject"]["uuid"]) == ("consumer.expired", uuid_of("job"))
    assert (ended["kind"], ended["caller"], ended["after"]["state"]) == (ENDED[0], None, "ended")


def test_a_window_that_no_sweep_saw_open_has_started_all_the_same(diary, log, tick):
    diary.book("r", {"VCPU": 1}, 1, 2)
    diary.advance(2)

    tick(), tick()

    assert log.kinds() == [BOOKED, STARTED, ENDED]


def test_one_that_is_cancelled_before_its_start_never_starts(diary, log, tick):
    diary.book("r", {"VCPU": 1}, 1, 2)
    diary.cancel("r")
    diary.advance(1)
    tick()

    _, ended = log.events()
    assert ended["summary"].startswith(f"Reservation {uuid_of('r')} was cancelled by admin")


def test_a_cancellation_gives_notice_and_ends_the_reservation_once(diary, log, tick):
    diary.book("r", {"VCPU": 1}, 0, 5)
    diary.claim("r", "job", ttl=60)
    tick(), log.events()

    diary.cancel("r")
    assert log.kinds() == [("consumer.notice", uuid_of("job")), ENDED]
    diary.advance(1)
    tick()
    assert log.kinds() == [("consumer.expired", uuid_of("job"))]


def test_healing_and_a_retirement_tell_where_the_copies_are(api, diary, log):
    diary.book("r", {"VCPU": 1}, 1, 2)
    api.provider("spare", VCPU=8)
    api.set_enabled("host", False)
    log.events()

    diary.heal("r")
    healed = log.only()
    api.delete(f"/trees/{uuid_of('spare')}?force=true", expect=200)

    assert (healed["before"]["hosts"], healed["after"]["hosts"]) == (["host"], ["spare"])
    assert healed["summary"].endswith("on host -> spare; copies healed 1.")
    assert log.kinds() == [("provider.deleted", "spare"), ENDED]


@pytest.mark.parametrize("ender", ["sweep", "claim", "release"])
def test_a_lease_that_runs_out_is_told_whoever_ends_it(api, database, log, tick, ender):
    schedule(api, {"VCPU": 8}, ["job"], ttl=60)
    age_leases(database, 61)

    if ender == "claim":
        schedule(api, {"VCPU": 8}, ["next"])
    elif ender == "release":
        api.delete(f"/allocations/{uuid_of('job')}")
    tick()

    event = log.only()
    assert (event["kind"], event["caller"], event["after"]) == ("consumer.expired", None, None)
    assert event["summary"].endswith("ran out: project project, 8 VCPU on host.")


def test_a_tenant_sees_its_own_events_and_not_who_has_preempted_it(api, diary, log):
    own, other = (Reader(api, roles="tenant", token=f"ann:{e}") for e in ("project", "other"))
    api.put("/quotas/project", {"limits": {"VCPU": 80}}, expect=200)
    api.provider("spare", PGPU=1)
    diary.book("r", {"PGPU": 1}, 1, 2)
    lend(api, {"VCPU": 8}, ["victim"])

    for _ in range(2):
        preempt(api, {"VCPU": 4}, caller={"token": "rival:production"}, hosts=["host"])

    quota, booked, notice = own.events()
    assert (quota["kind"], booked["kind"]) == ("quota.changed", "reservation.changed")
    assert (notice["kind"], notice["caller"], notice["request_id"]) == (
        "consumer.notice",
        None,
        None,
    )
    assert "rival" not in notice["summary"] and "preempted" in notice["after"]["notice"]
    assert log.events()[-1]["caller"] == "rival"
    assert other.events() == other.page("host=host")["events"] == []
