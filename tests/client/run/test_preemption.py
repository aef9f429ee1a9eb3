"""`placement run` as a victim and as a preemptor, with a real server and real processes."""

import os
import signal
import sys

import pytest

from placement.client import Preempting
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import schedule_body
from tests.support.processes.commands import wait_until
from tests.support.processes.jobs import finish, printed_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="placement run needs Linux")

SPOT = "--preemptible --ttl=8"
URGENT = schedule_body({"PCPU": 1}, ["urgent"], preempt=True)
# After SIGTERM it saves until it has read a line, and then exits with 0.
SAVER = (
    "trap 'echo saving; read go; echo state >saved; exit 0' TERM;"
    "echo $PLACEMENT_CONSUMER $PLACEMENT_CPUS; while :; do sleep 0.1 & wait; done"
)


@pytest.fixture(autouse=True)
def host(api, client):
    host = api.provider("host", PCPU=1, MEMORY_MB=64)
    client.set_cpus(host, [[max(os.sched_getaffinity(0))]])
    return host


def give_notice(client):
    with pytest.raises(Preempting):
        client.schedule(URGENT)


def claims_sent(gateway):
    return sum(each.path == "/schedule" for each in gateway.requests)


def test_a_job_that_preempts_another_starts_only_after_that_has_ended(start, client, gateway):
    victim = start("sh", "-c", SAVER, options="--preemptible --ttl=16")
    consumer, _ = victim.stdout.readline().split()

    # Its lease is shorter than its wait, which must not count against it.
    urgent = start("cat", "saved", options="--preempt --ttl=2")

    assert urgent.stderr.readline().endswith(f"1 preempted claim to leave: {consumer}.\n")
    assert victim.stdout.readline() == "saving\n"
    sent = claims_sent(gateway)
    wait_until(lambda: claims_sent(gateway) >= sent + 2)
    status, _, errors = finish(victim, "go\n")
    assert (status, errors.endswith("The command was preempted.\n")) == (124, True)
    assert finish(urgent) == (0, "state\n", "")
    assert [each["ended_by"] for each in client.past_claims()].count("preemption") == 1
    assert list(client.consumers()) == []


def test_a_job_waits_through_a_refusal_until_there_is_a_victim(start, client):
    client.schedule(schedule_body({"PCPU": 1}, ["firm"]))
    client.schedule(schedule_body({"MEMORY_MB": 64}, ["spot"], preemptible=True, ttl=600))
    urgent = start("echo", "ran", resources="PCPU=1,MEMORY_MB=1", options="--preempt --wait")

    assert "Waiting. Nothing fits." in urgent.stderr.readline()
    assert client.get_consumer(uuid_of("spot"))["notice"] is None
    client.delete_allocations(uuid_of("firm"))
    assert any(uuid_of("spot") in line for line in urgent.stderr)
    client.delete_allocations(uuid_of("spot"))
    assert finish(urgent) == (0, "ran\n", "")


def test_a_requeued_job_starts_anew_on_what_is_then_free(start, client, host):
    cpus = sorted(os.sched_getaffinity(0))
    job = start("sh", "-c", f"test -e saved && exec printenv; {SAVER}", options=f"{SPOT} --requeue")
    first, _ = job.stdout.readline().split()
    give_notice(client)
    assert job.stdout.readline() == "saving\n"
    print("go", file=job.stdin, flush=True)

    assert any("Waiting. Nothing fits." in line for line in job.stderr)
    client.set_cpus(host, [[cpus[0]]])
    assert client.preempt(URGENT)["placements"]
    client.delete_allocations(uuid_of("urgent"))

    status, output, _ = finish(job)
    assert (status, f"PLACEMENT_CPUS={cpus[0]}\n" in output) == (0, True)
    assert "PLACEMENT_CONSUMER=" in output and first not in output
    assert list(client.consumers()) == []


def test_a_victim_that_will_not_stop_is_killed_within_its_lease(start, client):
    script = "trap '' TERM; echo $$; exec sleep 600"
    job = start("sh", "-c", script, options="--preemptible --ttl=4")
    (command,) = printed_processes(job)
    give_notice(client)

    assert client.preempt(URGENT)["placements"]

    assert not command.is_running()
    assert finish(job)[0] == 124


def test_a_victim_whose_claim_is_released_is_killed_at_once(start, client):
    job = start("sh", "-c", SAVER, options="--preemptible --ttl=8")
    consumer, _ = job.stdout.readline().split()
    give_notice(client)
    assert job.stdout.readline() == "saving\n"

    client.delete_allocations(consumer)

    assert any("Killing the command" in line for line in job.stderr)
    assert job.wait() == 124  # though it has never been told to go on


def test_a_job_that_the_user_has_told_to_stop_is_not_requeued(start, client):
    job = start("sh", "-c", SAVER, options=f"{SPOT} --requeue")
    job.stdout.readline()
    give_notice(client)
    assert job.stdout.readline() == "saving\n"

    job.terminate()

    status, output, errors = finish(job, "go\n")
    assert (status, output, "anew" in errors) == (124, "", False)


def test_a_job_that_ends_by_itself_is_not_requeued(start):
    assert finish(start("sh", "-c", "exit 3", options=f"{SPOT} --requeue")) == (3, "", "")


def test_a_requeued_job_can_be_stopped_while_it_waits(start, client):
    job = start("sh", "-c", "echo $$; exec sleep 600", options="--preemptible --ttl=4 --requeue")
    printed_processes(job)
    give_notice(client)
    assert any("Waiting. Nothing fits." in line for line in job.stderr)

    job.terminate()

    assert finish(job)[0] == -signal.SIGTERM


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_wait_gives_up_the_hold(start, client, number):
    client.schedule(schedule_body({"PCPU": 1}, ["spot"], preemptible=True, ttl=600))
    urgent = start("echo", "ran", options="--preempt", launcher=["env", "--default-signal=INT"])
    assert "Waiting until" in urgent.stderr.readline()

    urgent.send_signal(number)

    assert finish(urgent)[:2] == (128 + number, "")
    client.delete_allocations(uuid_of("spot"))
    assert client.schedule(schedule_body({"PCPU": 1}))["placements"]
