"""`placement run`, with a real server and real processes."""

import contextlib
import json
import os
import pty
import signal
import sys

import psutil
import pytest

from tests.support.processes import commands
from tests.support.processes.commands import wait_until
from tests.support.processes.jobs import finish, printed_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="placement run needs Linux")

# It starts a daemon in a session of its own, and prints both pids. Neither heeds SIGTERM.
STUBBORN = "trap '' TERM; echo $$ $(setsid sleep 600 >&- 2>&- & echo $!); exec sleep 600"


@pytest.fixture(autouse=True)
def cpu(api, client):
    """The one CPU that the host offers."""
    cpu = max(os.sched_getaffinity(0))
    client.set_cpus(api.provider("host", PCPU=1, MEMORY_MB=64), [[cpu]])
    return cpu


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def test_the_command_is_pinned_and_told_its_claim(start, client, cpu):
    script = (
        "import json, os, sys;"
        "seen = [list(os.sched_getaffinity(0)), sys.argv[1:], dict(os.environ)];"
        "print(json.dumps(seen), flush=1);"
        "sys.exit(int(input()))"
    )
    process = start(
        sys.executable, "-c", script, "-v", "--", "--help", resources="PCPU=1,MEMORY_MB:8"
    )

    affinity, arguments, told = json.loads(process.stdout.readline())
    claim = client.get_consumer(told["PLACEMENT_CONSUMER"])
    assert (affinity, arguments) == ([cpu], ["-v", "--", "--help"])
    assert list(claim["cpus"].values()) == [told["PLACEMENT_CPUS"]] == [str(cpu)]
    assert json.loads(told["PLACEMENT_ALLOCATIONS"]) == claim["allocations"]
    assert (told["PLACEMENT_DOMAIN"], claim["request"]["movable"]) == ("", False)
    assert finish(process, "7\n") == (7, "", "")
    assert list(client.consumers()) == []


def test_the_command_is_told_its_domain_and_the_claim_keeps_the_options(start, client):
    domains = [{"path": ["b1", "r1"], "hosts": "host"}]
    client.set_topology({"levels": ["block", "rack"], "domains": domains})
    options = "--domain b1 --within rack --same-parent pcpu,memory_mb"
    script = "echo $PLACEMENT_DOMAIN $PLACEMENT_CONSUMER; read line"

    process = start("sh", "-c", script, resources="PCPU=1,MEMORY_MB=1", options=options)

    domain, consumer = process.stdout.readline().split()
    request = client.get_consumer(consumer)["request"]
    assert (domain, request["domain"], request["within"]) == ("b1/r1", "b1", "rack")
    assert set(request["groups"]["job"]["same_parent"]) == {"PCPU", "MEMORY_MB"}
    assert finish(process, "\n") == (0, "", "")


def test_a_pinned_job_without_devices_does_not_read_its_hosts_tree(start, gateway):
    assert finish(start("true")) == (0, "", "")
    assert "/trees" not in [each.path for each in gateway.requests]


def test_a_signal_is_passed_on(start, client):
    process = start("sh", "-c", "echo $$; exec sleep 600", resources="MEMORY_MB=1")
    (command,) = printed_processes(process)
    assert set(command.cpu_affinity()) == os.sched_getaffinity(0)

    process.terminate()

    assert finish(process) == (128 + signal.SIGTERM, "", "")
    assert list(client.consumers()) == []


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="one CPU is held, and one is left")
def test_a_command_without_cpus_keeps_off_those_that_others_hold(start, client, cpu):
    every = os.sched_getaffinity(0)
    shared = {"resources": "MEMORY_MB=1", "options": "--ttl=4"}
    earlier = printed_processes(start("sh", "-c", "sleep 600 & echo $$ $!; wait", **shared))
    holder = start("sh", "-c", "echo $$; read line")
    printed_processes(holder)

    later = printed_processes(start("sh", "-c", "echo $$; exec sleep 600", **shared))

    def all_are_on(cpus):
        return all(set(each.cpu_affinity()) == cpus for each in (*earlier, *later))

    assert set(later[0].cpu_affinity()) == every - {cpu}
    wait_until(lambda: all_are_on(every - {cpu}))
    refused = start("true", resources="MEMORY_MB=1", launcher=["taskset", "-c", str(cpu)])
    status, _, errors = finish(refused)
    assert (status, "Other consumers hold all the CPUs" in errors) == (125, True)
    finish(holder, "\n")
    wait_until(lambda: all_are_on(every))


def test_a_terminal_is_read_and_its_ctrl_c_arrives_once(start):
    take_terminal = (
        "import os, sys; os.open(os.ttyname(0), os.O_RDWR); os.execv(sys.argv[1], sys.argv[1:])"
    )
    script = (
        "from signal import *; pthread_sigmask(SIG_BLOCK, [SIGINT, SIGUSR1]);"
        "print(input(), flush=1);"
        "[print(sigwait([SIGINT, SIGUSR1]).name, flush=1) for _ in range(2)]"
    )
    keyboard, terminal = pty.openpty()
    launcher = [sys.executable, "-c", take_terminal]
    process = start(sys.executable, "-c", script, launcher=launcher, stdin=terminal)
    os.close(terminal)

    with open(keyboard, "wb", buffering=0) as keys:
        keys.write(b"typed\n")
        assert process.stdout.readline() == "typed\n"
        keys.write(b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        process.send_signal(signal.SIGUSR1)  # it travels behind any second SIGINT
        assert finish(process) == (0, "SIGUSR1\n", "")


def test_what_the_command_leaves_behind_ends_with_it(start):
    process = start("sh", "-c", "setsid sleep 600 >&- 2>&- & echo $!; read line")
    daemons = printed_processes(process)

    assert finish(process, "\n") == (0, "", "")
    assert alive(daemons) == []


def test_renewals_outlast_an_outage_but_the_command_not_its_lease(start, gateway):
    process = start("sh", "-c", STUBBORN, options="--ttl=3")
    family = printed_processes(process)
    gateway.losses = ["POST"]
    wait_until(lambda: sum(each.path.endswith("/renew") for each in gateway.requests) >= 5)
    assert alive(family) == family

    gateway.down = True

    status, _, errors = finish(process)
    assert (status, alive(family)) == (125, [])
    assert errors.endswith("The command was stopped. The lease was not renewed in time.\n")


def test_the_command_is_stopped_when_its_lease_is_gone(start, client):
    process = start("sh", "-c", STUBBORN, options="--ttl=4")
    family = printed_processes(process)

    client.delete_allocations(next(client.consumers())["uuid"])

    status, _, errors = finish(process)
    assert (status, alive(family)) == (125, [])
    assert "The lease is gone" in errors


MISHAPS = {
    "placement run is killed": (600, lambda run, keeper: run.kill()),
    "its process group is killed": (600, lambda run, keeper: os.killpg(run.pid, signal.SIGKILL)),
    "the keeper is killed": (600, lambda run, keeper: keeper.kill()),
    "placement run is suspended": (2, lambda run, keeper: run.send_signal(signal.SIGSTOP)),
}


@pytest.mark.parametrize(("ttl", "mishap"), MISHAPS.values(), ids=list(MISHAPS))
def test_no_process_outlives_its_supervision(start, ttl, mishap):
    process = start("sh", "-c", STUBBORN, options=f"--ttl={ttl}")
    family = printed_processes(process)
    keeper = family[0].parent()
    wait_until(lambda: os.getpgid(keeper.pid) == keeper.pid)

    mishap(process, keeper)

    wait_until(lambda: not alive(family))


REFUSALS = {
    "no such command": (["absent"], {}, 127, "Cannot run absent: No such file"),
    "not a program": (["/"], {}, 126, "Cannot run /: Permission denied"),
    "no fit": (["true"], {"resources": "PCPU=2"}, 125, "would not fit even if"),
    "no CPU ids": (["true"], {"options": "--hostname=plain"}, 125, "plain reports no CPU ids"),
    "foreign CPU ids": (["true"], {"options": "--hostname=far"}, 125, "cannot use: 60000"),
    "no such host": (["true"], {"options": "--hostname=\x1b[1m"}, 125, r"no host named \x1b[1m"),
    "no dashes": ([], {"options": "ls -v"}, 125, "after two dashes"),
    "a fraction": (["true"], {"resources": "PCPU=1.5"}, 2, "'PCPU=1.5' is not"),
}


@pytest.mark.parametrize(
    ("command", "how", "expected", "message"), REFUSALS.values(), ids=list(REFUSALS)
)
def test_a_refusal_says_why_and_holds_nothing(start, api, client, command, how, expected, message):
    api.provider("plain", PCPU=2)
    client.set_cpus(api.provider("far", PCPU=1), [[60_000]])

    status, output, errors = finish(start(*command, **how))

    assert (status, output, list(client.consumers())) == (expected, "", [])
    assert message in errors


def test_help_imports_no_http_library(tmp_path):
    script = (
        "import sys; from placement.cmd.main import main\n"
        "try: main(['--help'])\nfinally: print(*sys.modules)"
    )

    words = set(commands.run(tmp_path, sys.executable, "-c", script).stdout.split())

    assert "placement.cli.run" in words
    assert not words & {"urllib3", "requests", "openstack", "rich", "psutil"}


def test_a_tenants_job_is_its_projects_and_outlasts_a_rotation(start, client, gateway, tmp_path):
    gateway.roles, token = "tenant", tmp_path / "token"
    token.write_text("old:lab\n")
    process = start("sh", "-c", "echo $$; read line", options=f"--ttl=2 --token-file={token}")
    printed_processes(process)

    token.write_text("new:lab\n")
    gateway.revoked = {"old:lab"}
    wait_until(lambda: sum("new:lab" in each.headers.values() for each in gateway.requests) >= 4)

    assert finish(process, "\n") == (0, "", "")
    gateway.roles = "admin"
    assert [(e["project_id"], e["caller"]) for e in client.past_claims()] == [("lab", "new")]


def test_a_job_waits_for_its_quota_and_then_for_room(start, api, client):
    api.claim("first", {"host": {"MEMORY_MB": 10}}, project="lab")
    api.claim("second", {"host": {"MEMORY_MB": 50}})
    client.set_quota("lab", {"MEMORY_MB": 20})
    process = start("echo", "ran", resources="MEMORY_MB=20", options="--project=lab --wait")

    assert "Waiting. The quota of project lab is 20" in process.stderr.readline()
    api.claim("first", {}, generation=1)
    assert "Waiting. Nothing fits." in process.stderr.readline()
    api.claim("second", {}, generation=1)
    assert finish(process) == (0, "ran\n", "")
