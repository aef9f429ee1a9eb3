"""`placement reservation`, and `placement run` in a window."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest

from placement.service.consumer_side.ledger import expiry
from tests.support.calls.scheduling import age_leases, schedule_body
from tests.support.processes.jobs import finish, printed_processes
from tests.support.processes.zones import in_berlin  # noqa: F401

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="placement run needs Linux")
OWNER = {"project_id": "research", "user_id": "ann"}


@pytest.fixture
def host(api, client):
    client.set_cpus(api.provider("host", PCPU=1, MEMORY_MB=64), [[max(os.sched_getaffinity(0))]])


def book(client, after, seconds):
    start = datetime.now(UTC) + timedelta(seconds=after)
    window = {"start": start, "end": start + timedelta(seconds=seconds)}
    return client.create_reservation(schedule_body({"PCPU": 1}) | OWNER | window)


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
    assert data("reservation list --at-risk") == []
    run("host disable host")
    assert len(data("reservation list --at-risk")) == 2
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
    options = f"--ttl 5 --reservation {booked['uuid']}"
    process = start("sh", "-c", "echo $$; exec sleep 600", resources=None, options=options)
    (command,) = printed_processes(process)
    now = datetime.now(UTC)
    assert now >= datetime.fromisoformat(booked["start"])
    client.set_reservation_end(booked["uuid"], now + timedelta(seconds=7))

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


@on_linux
@pytest.mark.usefixtures("host")
def test_a_killed_run_leaves_no_booking(start, client, database):
    process = start("sh", "-c", "echo $$; exec sleep 600", options="--for 2h")
    printed_processes(process)
    assert len(list(client.reservations())) == 1

    process.kill()
    age_leases(database, 60)
    expiry.sweep(database)

    assert list(client.reservations()) == []


@on_linux
@pytest.mark.usefixtures("host")
def test_run_that_is_given_notice_stops_its_command_and_only_then_frees_its_room(start, client):
    uuid = book(client, 0, 600)["uuid"]
    script = "trap 'echo saving; read go; exit' TERM; echo $$; while :; do sleep 0.1; done"
    process = start("sh", "-c", script, resources=None, options=f"--ttl 8 --reservation {uuid}")
    printed_processes(process)

    client.cancel_reservation(uuid)

    assert process.stdout.readline() == "saving\n"
    assert client.schedule(schedule_body({"PCPU": 1}))["placements"] == []
    status, _, errors = finish(process, "go\n")
    assert (status, list(client.consumers())) == (125, [])
    assert f"Stopping the command. Reservation {uuid} was cancelled." in errors


@pytest.mark.usefixtures("host")
def test_schedule_claims_for_a_while_before_a_booking(client, data, attempt):
    book(client, 3600, 600)

    refused = attempt("schedule --resources PCPU=1 --claim --for 2h")
    (placement,) = data("schedule --resources PCPU=1 --claim --for 30m --ttl 60")

    assert "The earliest start that fits is" in refused.err
    client.cancel_reservation(data("consumer show", placement["consumer"])["reservation"])
    assert data("consumer show", placement["consumer"])["notice"].endswith("was cancelled.")


@pytest.mark.usefixtures("host")
def test_heal_moves_a_booking_or_says_that_it_is_still_at_risk(api, client, data, attempt):
    uuid = book(client, 3600, 600)["uuid"]
    api.set_enabled("host", False)
    stuck = attempt("reservation heal", uuid)
    api.provider("other", PCPU=1)

    assert (stuck.status, "host is disabled" in stuck.err) == (1, True)
    assert data("reservation heal", uuid)["hosts"] == ["other"]
