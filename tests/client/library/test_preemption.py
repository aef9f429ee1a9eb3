"""Preemption through the client and `placement schedule`, against the real application."""

import os
import signal
import threading
import time

import pytest
from werkzeug import Response

from placement.client import (
    Conflict,
    NoFit,
    Preempting,
    Unavailable,
    WaitTimedOut,
    preemption,
    shapes,
)
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import schedule_body
from tests.support.processes.commands import wait_until
from tests.support.reference.shaped import shaped

SPOT = uuid_of("spot")
URGENT = schedule_body({"VCPU": 1}, ["one", "two"])


@pytest.fixture(autouse=True)
def _full_host(api, client, monkeypatch):
    monkeypatch.setattr(preemption, "_POLL_SECONDS", 0.02)
    api.provider("host", VCPU=2)
    client.schedule(schedule_body({"VCPU": 2}, ["spot"], preemptible=True, ttl=600))


@pytest.fixture
def victim_leaves_late(client, gateway):
    """The victim releases its claim once it has notice, and the claim has been sent 20 times."""

    def leave():
        wait_until(lambda: sum(each.path == "/schedule" for each in gateway.requests) > 20)
        assert client.get_consumer(SPOT)["notice"]
        client.delete_allocations(SPOT)

    thread = threading.Thread(target=leave)
    thread.start()
    yield
    thread.join()


def holders(client):
    return {each["uuid"] for each in client.consumers()}


def is_all_free(client):
    """Whether, with the victim gone, neither a claim nor a hold is left."""
    if SPOT in holders(client):
        client.delete_allocations(SPOT)
    return bool(client.schedule(schedule_body({"VCPU": 2}))["placements"])


def test_a_plain_schedule_does_not_take_a_hold_for_a_claim(client):
    with pytest.raises(Preempting) as raised:
        client.schedule(URGENT | {"preempt": True})

    assert shaped(raised.value.hold, shapes.Hold)["victims"] == [SPOT]
    assert not is_all_free(client)


def test_a_dry_run_names_the_victims_and_gives_no_notice(client):
    (placement,) = client.preempt(schedule_body({"VCPU": 1}))["placements"]

    assert shaped(placement, shapes.Placement)["victims"] == [SPOT]
    assert client.get_consumer(SPOT)["notice"] is None


def test_the_wait_outlasts_an_outage_and_a_lost_answer(client, gateway):
    def leave(hold):
        client.delete_allocations(*hold["victims"])
        gateway.refusals, gateway.losses = [Response("away", 503)] * 6, ["POST"]

    placements = client.preempt(URGENT, on_hold=leave)["placements"]

    assert {each["consumer"] for each in placements} == holders(client)
    assert (len(placements), gateway.refusals, gateway.losses) == (2, [], [])


def test_an_outage_beyond_the_hold_ends_the_wait(client, gateway):
    def fail(_):
        gateway.refusals = [Response("away", 503, {"Retry-After": "3600"})]

    with pytest.raises(Unavailable):
        client.preempt(URGENT, on_hold=fail)

    assert is_all_free(client)


def test_a_timeout_gives_up_the_hold(client):
    holds = []

    with pytest.raises(WaitTimedOut):
        client.preempt(URGENT, timeout=0.2, on_hold=holds.append)

    assert [each["victim_count"] for each in holds] == [1]
    assert is_all_free(client)


def test_a_host_that_fails_ends_the_wait(api, client):
    with pytest.raises(NoFit):
        client.preempt(URGENT, on_hold=lambda _: api.set_enabled("host", False))

    assert holders(client) == {SPOT}


def test_a_hold_whose_answer_is_lost_is_given_up(client, gateway):
    gateway.losses = ["POST"] * client.retries.attempts

    with pytest.raises(Unavailable):
        client.preempt(URGENT)

    assert client.get_consumer(SPOT)["notice"]
    assert is_all_free(client)


def test_a_claim_that_lands_after_an_interrupt_is_released(client, gateway):
    app, landed = gateway.app, []

    def interrupting(environ, start_response):
        gateway.app = app
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(0.2)  # in which a hasty DELETE would overtake this request
        landed.append(Response.from_app(app, environ, buffered=True))
        return landed[0](environ, start_response)

    def leave(_):
        client.delete_allocations(SPOT)
        gateway.app = interrupting

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            client.preempt(URGENT, on_hold=leave)
    finally:
        signal.signal(signal.SIGUSR1, before)

    assert ([each.status_code for each in landed], holders(client)) == ([200], set())


@pytest.mark.parametrize("names", [["spot"], ["one", "spot"]])
@pytest.mark.parametrize(("losses", "error"), [(0, Conflict), (4, Unavailable)])
def test_a_claim_from_before_is_never_released(client, gateway, names, losses, error):
    gateway.losses = ["POST"] * losses

    with pytest.raises(error):
        client.preempt(schedule_body({"VCPU": 1}, names))

    assert holders(client) == {SPOT}


@pytest.mark.parametrize("wait", ["", "--wait 0.01"])
@pytest.mark.usefixtures("victim_leaves_late")
def test_the_command_says_once_whom_it_waits_for_and_sees_it_through(attempt, client, wait):
    result = attempt(f"schedule --resources VCPU=2 --claim --preempt {wait} -f value -c consumer")

    (line,) = result.err.splitlines()
    assert line.endswith(f"at the latest for 1 preempted claim to leave: {SPOT}.")
    assert (result.status, holders(client)) == (0, {result.out.strip()})


def test_a_dry_run_shows_victims_and_a_tenant_only_their_number(client, data, gateway, monkeypatch):
    line = "schedule --resources VCPU=2 --preempt"
    client.set_quota("lab", {"VCPU": 2})

    (shown,) = data(line)
    gateway.roles = "tenant"
    monkeypatch.setenv("PLACEMENT_TOKEN", "ann:lab")
    (counted,) = data(line)

    assert (shown["victim_count"], shown["victims"]) == (1, [SPOT])
    assert (counted["victim_count"], "victims" in counted) == (1, False)


@pytest.mark.parametrize(("more", "times"), [("", 1), ("--claim", 1), ("--claim --wait 1", 2)])
def test_a_refusal_and_a_wait_name_the_option_that_would_help(attempt, more, times):
    assert attempt(f"schedule --resources VCPU=2 {more}").err.count("--preempt ") == times


def test_a_tenant_without_a_quota_does_not_wait(attempt, gateway, monkeypatch):
    gateway.roles = "tenant"
    monkeypatch.setenv("PLACEMENT_TOKEN", "ann:lab")

    result = attempt("schedule --resources VCPU=2 --claim --preempt --wait")

    assert (result.status, "quota" in result.err, "Waiting" in result.err) == (1, True, False)


def test_consumers_are_shown_and_filtered_by_whether_they_are_preemptible(api, data):
    api.provider("other", VCPU=2)
    (firm,) = data("schedule --resources VCPU=1 --claim")
    (spot,) = data("schedule --resources VCPU=1 --claim --preemptible --ttl 1m")

    def listed(option):
        return {each["uuid"]: each.get("preemptible") for each in data(f"consumer list {option}")}

    assert listed("--preemptible") == {SPOT: True, spot["consumer"]: True}
    assert listed("--no-preemptible") == {firm["consumer"]: None}
    assert listed("") == listed("--preemptible") | {firm["consumer"]: False}
    assert data("consumer show", SPOT)["preemptible"] is True


def test_an_operator_finds_a_hold_and_gives_it_up(client, data, attempt):
    with pytest.raises(Preempting):
        client.schedule(URGENT | {"preempt": True})
    assert len([shaped(each, shapes.Waiter) for each in client.holds(page_size=1)]) == 2

    rows = data("hold list --project project")

    assert {(e["consumer"], e["host"], e["victim_count"]) for e in rows} == {
        (uuid_of(name), "host", 1) for name in ("one", "two")
    }
    assert attempt("consumer release", uuid_of("one")).status == 0
    assert data("hold list") == []


MISUSES = {
    "schedule --preempt --preemptible": (2, "not allowed with"),
    "schedule --preemptible --claim": (1, "--preemptible needs --ttl"),
    "schedule --preempt --for 1h": (1, "--preempt cannot go with --for"),
    "schedule --preempt --count": (1, "--preempt cannot go with --count"),
    "schedule --preempt --verdicts --hosts host": (1, "--verdicts cannot go with --preempt"),
    "run --requeue -- true": (125, "--requeue goes with --preemptible"),
    "run --preemptible --requeue --gang g -- true": (125, "--requeue cannot go with --gang"),
}


@pytest.mark.parametrize("line", MISUSES)
def test_options_that_do_not_go_together_are_named(attempt, line):
    (status, message), (command, options) = MISUSES[line], line.split(" ", 1)

    result = attempt(f"{command} --resources VCPU=1 {options}")

    assert (result.status, message in result.err) == (status, True)
