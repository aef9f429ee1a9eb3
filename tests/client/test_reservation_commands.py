"""`placement reservation`, and `placement run` in a window."""

import json
import os
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from placement.cli import times
from placement.model.errors import Invalid
from tests.support.jobs import finish, printed_processes
from tests.support.scheduling import schedule_body

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="placement run needs Linux")
OWNER = {"project_id": "research", "user_id": "ann"}


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def host(api, client):
    client.set_cpus(api.provider("host", PCPU=1, MEMORY_MB=64), [[max(os.sched_getaffinity(0))]])


def book(client, after, seconds):
    start = datetime.now(UTC) + timedelta(seconds=after)
    window = {"start": start, "end": start + timedelta(seconds=seconds)}
    return client.create_reservation(schedule_body({"PCPU": 1}) | OWNER | window)


@pytest.mark.usefixtures("in_berlin")
@pytest.mark.parametrize(
    ("text", "in_utc"),
    [
        ("2027-01-05 09:00", "2027-01-05 08:00"),
        (" 2027-7-5  9:00 ", "2027-07-05 07:00"),
        ("2027-01-05T09:00:00", "2027-01-05 08:00"),
        ("2027-01-05", "2027-01-04 23:00"),
        ("2027-01-05 09:00 UTC", "2027-01-05 09:00"),
        ("2027-01-05t09:00z", "2027-01-05 09:00"),
        ("2027-01-05 09:00-05:00", "2027-01-05 14:00"),
        ("17:30", "2027-01-05 16:30"),
        ("9:00", "2027-01-06 08:00"),
        ("Tuesday 9:00", "2027-01-12 08:00"),
        ("fri at 9:00", "2027-01-08 08:00"),
    ],
)
def test_times_are_taken_as_people_type_them(text, in_utc):
    noon_on_tuesday = datetime(2027, 1, 5, 11, tzinfo=UTC)

    found = times.parse(text, "--start", noon_on_tuesday)

    assert f"{found.astimezone(UTC):%Y-%m-%d %H:%M}" == in_utc
    assert times.parse(times.shown(found.isoformat()), "--start") == found


@pytest.mark.usefixtures("in_berlin")
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2027-03-28 02:30", "does not exist here"),
        ("2027-10-31 02:30", "comes twice here"),
        *(
            (each, "is not a time")
            for each in ("05/01/2027", "9", "", "2027-02-30", "soon", "24:00")
        ),
    ],
)
def test_an_unclear_time_is_refused(text, words):
    with pytest.raises(Invalid, match=words):
        times.parse(text, "--start")


@pytest.mark.usefixtures("host", "in_berlin")
def test_a_reservation_from_its_creation_to_its_cancellation(run, data, attempt):
    day = f"{datetime.now() + timedelta(days=3):%Y-%m-%d}"
    create = f"reservation create --resources PCPU=1 --start '{day} 09:00'"
    first = data(f"{create} --until 17:00")

    refused = attempt(f"{create} --for 1h")
    second = data(f"{create} --for 1h --earliest")
    extended = attempt("reservation extend --for 2h", first["uuid"])
    shortened = run("reservation extend --end 12:00", first["uuid"])

    assert f"The earliest start that fits is {day} 17:00+0" in refused.err
    assert (refused.status, extended.status) == (1, 1)
    assert second["uuid"] in extended.err
    assert f"{day} 12:00+0" in shortened
    assert second["start"] == first["end"]
    assert data("reservation show", second["uuid"])["placements"] == [{"host": {"PCPU": 1}}]
    assert [e["uuid"] for e in data(f"reservation list --since '{day} 13:00'")] == [second["uuid"]]
    assert "0 free of 1, 1 booked" in run("tree")
    assert "Reservations: 2." in attempt("host retire host").err
    run("reservation cancel", first["uuid"], second["uuid"])
    assert data("reservation list") == []


@pytest.mark.usefixtures("host")
def test_schedule_claims_a_copy_for_the_project_of_its_reservation(client, data, run):
    uuid = book(client, 0, 600)["uuid"]

    (placement,) = data("schedule --claim --reservation", uuid)

    assert client.get_consumer(placement["consumer"])["project_id"] == "research"
    run("provider delete host --force")
    assert list(client.reservations()) == list(client.consumers()) == []


@pytest.mark.usefixtures("host")
def test_a_claim_can_wait_for_a_copy_that_is_at_risk(api, client, attempt):
    uuid = book(client, 0, 600)["uuid"]
    api.set_enabled("host", False)

    errors = attempt("schedule --claim --wait 2 --reservation", uuid).err

    assert "Waiting. 0 of the unclaimed copies" in errors
    assert "needs --claim" in attempt("schedule --reservation", uuid).err


@on_linux
@pytest.mark.usefixtures("host")
def test_run_waits_for_the_window_follows_its_end_and_stops_the_command_in_time(start, client):
    booked = book(client, 1.5, 600)
    options = f"--ttl 8 --reservation {booked['uuid']}"
    process = start("sh", "-c", "echo $$; exec sleep 600", resources=None, options=options)
    (command,) = printed_processes(process)
    now = datetime.now(UTC)
    assert now >= datetime.fromisoformat(booked["start"])
    client.set_reservation_end(booked["uuid"], now + timedelta(seconds=5))

    status, _, errors = finish(process)

    assert (status, command.is_running()) == (125, False)
    assert "Its reservation's window is over." in errors


@on_linux
@pytest.mark.usefixtures("host")
def test_run_for_a_while_uses_the_time_before_a_booking(start, client):
    later = book(client, 3600, 600)

    too_long = finish(start("true", options="--for 2h"))
    status, output, _ = finish(start("printenv", "PLACEMENT_ALLOCATIONS", options="--for 30m"))

    assert too_long[0] == 125
    assert "The earliest start that fits is" in too_long[2]
    assert (status, json.loads(output)) == (0, later["placements"][0]["allocations"])
    assert [each["uuid"] for each in client.reservations()] == [later["uuid"]]
