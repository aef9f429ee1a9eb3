"""`placement consumer move` and `resize`, and all that can happen around the command of --exec."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from werkzeug import Response

from placement.cli.moves import mover
from placement.client import Retries
from tests.support.calls.api import uuid_of
from tests.support.processes import commands
from tests.support.processes.jobs import finish
from tests.support.processes.moves import PLACEMENT

WEB = uuid_of("web")
MOVE = "consumer move web --host h2"


@pytest.fixture(autouse=True)
def web(fleet):
    fleet.place("web", "h1", 2)
    return fleet


def test_a_move_by_hand_is_visible_until_it_is_finished(web, attempt, run, data):
    web.place("other", "h3", 1)
    claimed = attempt(MOVE)

    assert (claimed.status, web.where()["web"]) == (0, "h1>h2")
    assert f"`placement consumer move {WEB} --finish`" in claimed.err
    assert data(MOVE)["allocations"] == {"h2": {"VCPU": 2}}
    for only in ("--moving", "--host h1", "--host h2", "--provider h2", "--host 'h[1-2]'"):
        assert run(f"consumer list {only} -f value -c name -c hosts -c moving_to") == "h1 web h2\n"
    shown = data("consumer show web")
    assert (shown["moving_to"], shown["new_allocations"]) == ("h2", {"h2": {"VCPU": 2}})
    assert WEB in attempt("host retire h2").err

    assert run("consumer move web --finish") == ""
    assert (web.where()["web"], data("consumer list --moving")) == ("h2", [])


def test_a_cancelled_move_cannot_be_finished(web, attempt, run, data):
    data(MOVE)
    run("consumer move web --cancel")

    assert (attempt("consumer move web --finish").status, web.where()) == (1, {"web": "h1"})


def test_a_resize_keeps_the_group_and_a_move_can_resize_too(api, web, attempt, data):
    web.place("other", "h1", 1)
    assert data("consumer resize web --resources vcpu=3")["allocations"] == {"h1": {"VCPU": 3}}
    assert data("consumer show web")["request"]["groups"] == {"vm": {"resources": {"VCPU": 3}}}

    refused = attempt("consumer resize web --resources VCPU=4")
    assert refused.status == 1
    assert "Hosts left" in refused.err
    assert "`placement consumer move` takes the same options" in refused.err
    assert attempt(f"{MOVE} --resources VCPU=4 --exec true").status == 0
    assert api.held_by("web") == {"h2": {"VCPU": 4}}


def test_a_cancel_after_the_finish_says_where_the_consumer_is(attempt, run, data):
    data(MOVE)
    run("consumer move web --finish")

    result = attempt("consumer move web --cancel")

    assert result.status == 0
    assert "not moving, so nothing was cancelled. The records have it on h2." in result.err


def test_the_cpus_of_a_consumer_without_a_request_have_names(api, client, data):
    for host in ("n1", "n2"):
        api.provider(host)
        node = api.provider(f"{host}:numa1", host, traits=["HW_NUMA_ROOT"], PCPU=2)
        client.set_cpus(node, [(4, 5)], set())
    api.claim("vm", {"n1:numa1": {"PCPU": 2}})

    place = data("consumer move", uuid_of("vm"))

    assert (place["cpus"], place["numa_nodes"]) == ({"app": "4-5"}, {"app": ["n2:numa1"]})
    assert data("consumer show", uuid_of("vm"))["new_cpus"] == {"n2:numa1": "4-5"}


def test_a_move_is_advised_only_for_a_size_that_some_host_could_hold(api, attempt, data):
    api.provider("g", VCPU=8)
    api.provider("g:gpu", "g", traits=["CUSTOM_H100"], PGPU=1)
    data("schedule --resources VCPU=1,PGPU=1 --required CUSTOM_H100 --claim --name job")

    never = attempt("consumer resize job --resources PGPU=0").err
    elsewhere = attempt("consumer resize web --resources VCPU=6").err

    assert ("consumer move" in never, "consumer move" in elsewhere) == (False, True)
    assert "It requires CUSTOM_H100, which --required '' drops." in never
    assert data("consumer resize job --resources PGPU=0 --required ''")["host"] == "g"


def test_an_immovable_claim_is_refused(attempt, data):
    data("schedule --resources VCPU=1 --claim --name pinned --immovable")

    assert data("consumer show pinned")["request"]["movable"] is False
    assert attempt("consumer move pinned").status == 1


MISTAKES = {
    "consumer move web --host h9": (1, "No provider has the name or uuid h9"),
    "consumer move web --host h1:part": (1, "Give whole hosts"),
    "consumer move nobody": (1, "No consumer is named nobody"),
    "consumer move web --resources VCPU=5": (1, "It fits on no other host"),
    "consumer move web --finish --host h2": (2, "take no host"),
    "consumer move web --finish --cancel": (2, "not allowed with"),
    "consumer move web --exec ' '": (2, "--exec: it is empty"),
    "consumer move web --keep-credentials": (2, "goes with --exec"),
    "consumer resize web": (2, "give --resources"),
}


def test_a_mistake_is_named_and_changes_nothing(api, attempt):
    api.provider("h1:part", "h1")
    for line, (status, cause) in MISTAKES.items():
        result = attempt(line)
        assert (result.status, result.out, cause in result.err) == (status, "", True), result
    assert api.held_by("web") == {"h1": {"VCPU": 2}}


def variables():
    pairs = (each.partition("=") for each in Path("variables").read_text().split("\0"))
    return {name: value for name, _, value in pairs if name.startswith("PLACEMENT_")}


def test_the_command_gets_the_facts_as_text_and_no_credentials(api, client, attempt):
    name = "$(touch ran); `touch ran` '\""
    for host in ("n1", "n2"):
        api.provider(host)
        node = api.provider(f"{host}:numa1", host, traits=["HW_NUMA_ROOT"], PCPU=2)
        client.set_cpus(node, [(4, 5)], set())
    attempt(
        "schedule --resources PCPU=2 --host n1 --project lab --consumer",
        uuid_of("odd"),
        "--name",
        name,
    )

    result = attempt("consumer move --exec 'env -0 >variables'", name)

    expected = {
        "PLACEMENT_CONSUMER": uuid_of("odd"),
        "PLACEMENT_NAME": name,
        "PLACEMENT_PROJECT": "lab",
        "PLACEMENT_CONSUMER_TYPE": "JOB",
        "PLACEMENT_FROM_HOST": "n1",
        "PLACEMENT_FROM_HOST_UUID": uuid_of("n1"),
        "PLACEMENT_TO_HOST": "n2",
        "PLACEMENT_TO_HOST_UUID": uuid_of("n2"),
        "PLACEMENT_RESOURCES": '{"PCPU":2}',
        "PLACEMENT_ALLOCATIONS": f'{{"{node}":{{"resources":{{"PCPU":2}}}}}}',
        "PLACEMENT_CPUS": "4-5",
        "PLACEMENT_NUMA_NODES": "1",
        "PLACEMENT_TOKEN": None,
    }
    assert (result.status, Path("ran").exists()) == (0, False)
    assert {key: variables().get(key) for key in expected} == expected


MEANWHILE = {
    "it fails": ("exit 7", 1, {"web": "h1"}, "status 7. The move is cancelled"),
    "it is killed": ("kill -KILL $$", 1, {"web": "h1>h2"}, "both places stay held"),
    "its program is killed": ("sh -c 'kill -KILL $$'", 1, {"web": "h1>h2"}, "by signal 9"),
    "ssh fails": ("exit 255", 1, {"web": "h1"}, "status 255. The move is cancelled"),
    "it finishes the move itself": ("p move web --finish", 0, {"web": "h2"}, "Moving"),
    "the consumer is released": ("p release web", 1, {}, "was released meanwhile"),
    "it is released, and the command fails": ("p release web; false", 1, {}, "was released"),
    "the move is cancelled": ("p move web --cancel", 1, {"web": "h1"}, "records have it on h1."),
    "another's move is not finished": (
        "p move web --cancel; p move web --host h3", 1, {"web": "h1>h3"}, "and moving to h3"),
    "another's move to the same place is not finished": (
        "p move web --cancel; p move web --host h2", 1, {"web": "h1>h2"}, "and moving to h2"),
    "another's move to the same place is not cancelled": (
        "p move web --cancel; p move web --host h2; false", 1, {"web": "h1>h2"}, "Someone else"),
    "another's move is not cancelled": (
        "p move web --cancel; p move web --host h3; false", 1, {"web": "h1>h3"}, "Someone else"),
}  # fmt: skip


@pytest.mark.parametrize(("script", "status", "where", "said"), MEANWHILE.values(), ids=MEANWHILE)
def test_what_happens_during_the_command(web, attempt, script, status, where, said):
    command = f'p() {{ {PLACEMENT} consumer "$@"; }}; {script}'

    result = attempt(f"{MOVE} --keep-credentials --exec", command)

    assert (result.status, web.where()) == (status, where)
    assert said in result.err


def test_a_move_that_is_open_is_not_carried_out_twice(web, attempt, data):
    data(MOVE)

    result = attempt(f"{MOVE} --exec 'touch ran'")

    assert (result.status, Path("ran").exists(), web.where()) == (1, False, {"web": "h1>h2"})


@pytest.fixture
def outage(gateway, monkeypatch):
    """Once the file `ran` exists, so many requests get a 503."""
    monkeypatch.setattr(mover, "_PATIENCE", Retries(attempts=2, first_pause=0))
    app, answers = gateway.app, []
    gateway.app = lambda *call: (answers.pop() if answers and Path("ran").exists() else app)(*call)
    return answers


def test_a_short_outage_is_waited_out(web, attempt, outage):
    outage += [Response("away", 503)] * 5

    result = attempt(f"{MOVE} --exec 'touch ran'")

    assert (result.status, web.where()) == (0, {"web": "h2"})
    assert "Waiting for the service" in result.err


@pytest.mark.parametrize(("status", "host"), [(0, "h2"), (1, "h1")])
def test_after_a_long_outage_it_names_the_command_to_run(web, attempt, run, outage, status, host):
    outage += [Response("away", 503)] * 99

    result = attempt(f"{MOVE} --exec 'touch ran; exit {status}'")

    outage.clear()
    assert (result.status, web.where()) == (1, {"web": "h1>h2"})
    run(result.err.split("`")[-2].removeprefix("placement "))
    assert web.where() == {"web": host}


@pytest.fixture
def started(gateway, tmp_path):
    """Starts a real process, and returns it once its command runs."""
    processes = []

    def start(script, line=MOVE):
        settings = {"PLACEMENT_URL": gateway.url, "PLACEMENT_TOKEN": "admin"}
        process = subprocess.Popen(
            [commands.BIN / "placement", *line.split(), "-f", "json", "--exec", script],
            env=commands.environment(tmp_path) | settings,
            text=True,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        processes.append(process)
        commands.wait_until(Path("ran").exists)
        return process

    yield start
    Path("go").touch()
    for process in processes:
        with process:
            process.kill()


WAITING = "touch ran; until [ -e go ]; do sleep 0.02; done"


def signalled(process):
    process.terminate()
    assert any("Stopping when the command ends" in line for line in process.stderr)


def test_the_command_reads_no_input_and_keeps_out_of_the_output(started):
    process = started("touch ran; cat; echo noise")

    status, output, errors = finish(process, "typed")

    assert (status, json.loads(output)["host"]) == (0, "h2")
    assert errors.splitlines()[1:] == ["noise"]


def test_a_signal_waits_for_the_command_and_its_move_is_finished(web, started):
    process = started(WAITING)

    signalled(process)
    Path("go").touch()

    assert (finish(process)[0], web.where()) == (0, {"web": "h2"})


def test_a_signal_ends_a_plan_after_the_move_that_is_under_way(web, started):
    web.place("db", "h1", 2)
    process = started(WAITING, "plan drain h1")

    signalled(process)
    Path("go").touch()

    status, output, _ = finish(process)
    (made,) = json.loads(output)
    assert status == 128 + signal.SIGTERM
    assert web.where() == {"web": "h1", "db": "h1", made["name"]: made["to"]}


def program(text):
    """Return the command for a script, which is a child of the shell and notes its pid."""
    Path("migrate").write_text(f"#!/bin/sh\necho $$ >pid\n{text}\n")
    Path("migrate").chmod(0o755)
    return "./migrate"


def program_runs():
    return psutil.pid_exists(int(Path("pid").read_text()))


@pytest.mark.parametrize("line", ["{}", "{}; touch next", "({}; :) | cat", "{} & wait"])
def test_a_second_signal_reaches_the_programs(web, started, line):
    process = started(line.format(program(WAITING)))

    signalled(process)
    process.terminate()

    assert (process.wait(30), program_runs()) == (128 + signal.SIGTERM, False)
    assert (web.where(), Path("next").exists()) == ({"web": "h1>h2"}, False)


def test_a_program_that_outlives_the_shell_is_waited_for(web, started):
    process = started(f"{program(WAITING)} & kill -KILL $$")

    assert any("Waiting for the programs" in line for line in process.stderr)
    Path("go").touch()

    assert (process.wait(30), program_runs(), web.where()) == (1, False, {"web": "h1>h2"})


def test_a_daemon_of_a_command_that_succeeds_is_left_alone(web, started):
    process = started(f"{program(WAITING)} &")

    assert (process.wait(30), program_runs(), web.where()) == (0, True, {"web": "h2"})


@pytest.mark.parametrize("line", ["{}", "cd . && {} && true"])
@pytest.mark.parametrize(
    ("trap", "status", "where"),
    [("trap 'exit 0' INT", 0, "h2"), ("trap 'exit 1' INT", 130, "h1"), (":", 130, "h1>h2")],
)
def test_after_ctrl_c_the_program_has_the_last_word(web, started, line, trap, status, where):
    process = started(line.format(program(f"{trap}; {WAITING}")))

    os.killpg(process.pid, signal.SIGINT)

    assert (finish(process)[0], web.where()) == (status, {"web": where})
