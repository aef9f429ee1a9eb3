"""`placement plan room` and `drain`, with and without --exec."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from werkzeug import Response

from placement.client import shapes
from tests.support.calls.api import uuid_of
from tests.support.processes.moves import PLACEMENT
from tests.support.reference.shaped import shaped

LOG = 'echo "$PLACEMENT_NAME" >>log'
WHOLE_HOST = "plan room --resources VCPU=4"


@pytest.fixture
def scattered(fleet):
    """Each host has one small consumer, so two could be emptied."""
    for name, host in {"a": "h1", "b": "h2", "c": "h3"}.items():
        fleet.place(name, host, 1, project=f"p-{name}", kind=f"T{name.upper()}")
    return fleet


@pytest.fixture
def crowded(fleet):
    """h1 has three consumers, and the other hosts none."""
    for name in "abc":
        fleet.place(name, "h1", 1)
    return fleet


def logged():
    return Path("log").read_text().split() if Path("log").exists() else []


def test_the_clients_plans_have_their_shapes(scattered, client):
    room = client.plan({"room_for": {"groups": {"app": {"resources": {"VCPU": 4}}}}})
    drain = client.plan({"empty": {"hosts": ["h1"]}, "fixed": {"projects": ["p-a"]}})

    assert shaped(*shaped(room, shapes.Plan)["moves"], shapes.Move)["gain"] == 1
    assert shaped(*shaped(drain, shapes.Plan)["stuck"], shapes.Stuck)["name"] == "a"


def test_a_refusal_points_to_a_plan_that_makes_it_fit(scattered, attempt, run):
    assert "placement plan room" in attempt("schedule --resources VCPU=4 --claim").err
    before = scattered.where()

    _, heading, _, _, _, *summary = run(WHOLE_HOST).splitlines()

    assert heading.replace("|", "").split() == [
        *("move", "consumer", "name", "resources", "from", "to", "gain")
    ]
    assert summary == [
        "The request has 1 place after 1 move, and 0 before.",
        "Nothing was moved. --exec COMMAND carries the plan out.",
    ]
    assert scattered.where() == before
    assert attempt(f"{WHOLE_HOST} --exec true").out.endswith(f"{summary[0]}\n")
    assert run(WHOLE_HOST) == "The request has 1 place without any move.\n"
    assert run("schedule --resources VCPU=4 --claim")


ROOM = {
    "--copies 2": (0, 2, "2 places after 2 moves, and 0 before"),
    "--copies 3": (3, 0, "No way was found to make room for 3"),
    "--copies 2 --max-moves 1": (4, 0, "stopped at --max-moves 1. Raise it"),
    "--defragment": (0, 2, "2 places after 2 moves"),
    "--defragment --max-moves 1": (0, 1, "stopped at --max-moves 1"),
}


@pytest.mark.parametrize("options", ROOM)
def test_moves_are_made_only_for_a_goal_that_they_reach(scattered, attempt, options):
    status, moves, said = ROOM[options]

    planned = attempt(f"{WHOLE_HOST} {options}")
    done = attempt(f"{WHOLE_HOST} {options} -f json --exec", LOG)

    assert (planned.status, said in planned.out) == (status, True)
    assert (done.status, len(logged())) == (status, moves)
    assert [each["name"] for each in json.loads(done.out)] == logged()


@pytest.mark.parametrize(
    "fixed", ["--fixed a --fixed c", "--fixed-project p-a,p-c", "--fixed-type ta, tc"]
)
def test_what_is_fixed_stays(scattered, attempt, fixed):
    assert attempt(f"{WHOLE_HOST} --defragment {fixed} -f value -c name").out == "b\n"


@pytest.mark.parametrize(
    "typo", ["--fixed-project p-z", "--fixed-type TZ", f"--fixed {uuid_of('z')}"]
)
def test_a_protection_that_matches_no_one_is_not_passed_over(scattered, attempt, typo):
    line = f"plan drain h1 --fixed b --fixed-project p-b --fixed-type tb {typo}"

    planned, done = attempt(line), attempt(f"{line} --exec", LOG)

    assert (planned.status, done.status, logged()) == (0, 1, [])
    assert all(f"No consumer matches {typo}" in each.err for each in (planned, done))


def test_a_drain_moves_what_it_can_and_names_the_rest(crowded, attempt):
    crowded.place("odd\x1b[2J", "h1", 1, movable=False)

    planned = attempt("plan drain h1 -f json")
    done = attempt("plan drain h1 --exec", LOG)

    *moves, stuck = json.loads(planned.out)
    assert [(each["move"], each["reason"]) for each in moves] == [(1, None), (2, None), (3, None)]
    assert (stuck["name"], stuck["from"], stuck["to"]) == ("odd\x1b[2J", "h1", None)
    assert (planned.status, done.status, sorted(logged())) == (3, 3, ["a", "b", "c"])
    assert done.out.splitlines()[-2:] == [
        "The hosts still have 1 consumer after 3 moves:",
        rf"  {stuck['consumer']} (odd\x1b[2J) on h1: {stuck['reason']}",
    ]
    assert [line.split()[1] for line in done.err.splitlines()] == ["[1/3]", "[2/3]", "[3/3]"]


def test_a_drain_stops_at_max_moves(crowded, attempt):
    result = attempt("plan drain h1 --max-moves 1 --exec", LOG)

    assert (result.status, len(logged())) == (4, 1)
    assert "The hosts still have 2 consumers after 1 move:" in result.out
    assert result.out.count("The plan reached its max_moves before this one's turn.") == 2


def test_a_failed_command_stops_the_plan_and_the_earlier_moves_are_shown(crowded, attempt):
    result = attempt("plan drain h1 -f json --exec", f"[ ! -e log ] && {LOG}")

    (made,) = json.loads(result.out)
    assert result.status == 1
    assert "After 1 move: The command failed with status 1. The move is cancelled" in result.err
    assert crowded.where() == {"a": "h1", "b": "h1", "c": "h1", made["name"]: made["to"]}


def first_time(script):
    return f"[ -e log ] || {{ {script}; }} >/dev/null; {LOG}"


OTHERS = 'for n in a b c; do [ $n = "$PLACEMENT_NAME" ] || {} ; done'
CHANGES = {
    "released": (OTHERS.format(f"{PLACEMENT} consumer release $n"), 1),
    "resized": (OTHERS.format(f"{PLACEMENT} consumer resize $n --required '!HW_NUMA_ROOT'"), 3),
}


@pytest.mark.parametrize(("change", "moves"), CHANGES.values(), ids=CHANGES)
def test_a_stale_move_is_planned_again(crowded, attempt, change, moves):
    result = attempt("plan drain h1 --keep-credentials --exec", first_time(change))

    assert (result.status, len(logged()), len(set(logged()))) == (0, moves, moves)
    assert "Planning again" in result.err
    assert "h1" not in crowded.where().values()


def test_one_that_arrives_during_a_drain_is_moved_too(crowded, attempt):
    arrival = f"{PLACEMENT} schedule --resources VCPU=1 --host h1 --claim --name late"

    result = attempt("plan drain h1 --keep-credentials --exec", first_time(arrival))

    assert (result.status, logged()[3:]) == (0, ["late"])


def test_one_that_is_released_as_it_moves_does_not_stop_the_others(crowded, attempt):
    release = f"{PLACEMENT} consumer release $PLACEMENT_CONSUMER"

    result = attempt("plan drain h1 --keep-credentials --exec", first_time(release))

    assert (result.status, len(logged()), len(crowded.where())) == (0, 3, 2)
    assert "was released meanwhile" in result.err


def test_no_more_is_moved_once_the_room_that_was_made_is_taken(scattered, attempt):
    taken = (
        f'{PLACEMENT} consumer move "$PLACEMENT_CONSUMER" --finish; {PLACEMENT} schedule '
        '--resources VCPU=1 --host "$PLACEMENT_FROM_HOST" --claim --immovable'
    )
    scattered.place("d", "h3", 1, movable=False)

    result = attempt(f"{WHOLE_HOST} --copies 2 --keep-credentials --exec", first_time(taken))

    assert (result.status, len(logged())) == (3, 1)
    assert result.out.endswith("put the goal out of reach, so --exec stopped.\n")


def test_plans_that_keep_going_stale_are_given_up(crowded, attempt, gateway):
    app, taken = gateway.app, Response(json.dumps({"errors": [{"detail": "Taken."}]}), 409)
    gateway.app = lambda env, start: (taken if env["PATH_INFO"].endswith("/move") else app)(
        env, start
    )

    result = attempt("plan drain h1 --exec", LOG)

    assert (result.status, logged()) == (1, [])
    assert "5 plans in a row failed" in result.err


NOVA = """
import os, sys, uuid
from placement.client import Client

client, moved = Client.from_environment(), os.environ["PLACEMENT_CONSUMER"]
old = client.get_allocations(moved)
if "elsewhere" in sys.argv:
    host = client.find_provider("h4")["uuid"]
else:
    host = os.environ["PLACEMENT_TO_HOST_UUID"]
writes = {moved: old | {"allocations": {host: {"resources": {"VCPU": 1}}}}}
if "unconfirmed" in sys.argv:
    writes[str(uuid.uuid4())] = old | {"consumer_generation": None}
client.set_many_allocations(writes)
"""


def nova(*words):
    return shlex.join([sys.executable, "-c", NOVA, *words]) + f" && {LOG}"


ADVISE = "plan drain h1 --advise --keep-credentials --exec"


def test_advice_claims_nothing(crowded, attempt, gateway):
    result = attempt(ADVISE, nova())

    assert (result.status, sorted(logged())) == (0, ["a", "b", "c"])
    assert "h1" not in crowded.where().values()
    assert [each.path for each in gateway.requests if "/move" in each.path] == []


def test_advice_is_planned_again_after_a_move_to_another_host(api, crowded, attempt, gateway):
    api.provider("h4", VCPU=4)
    api.set_enabled("h4", False)

    result = attempt(ADVISE, nova("elsewhere"))

    assert (result.status, set(crowded.where().values())) == (0, {"h4"})
    assert sum(each.path == "/plans" for each in gateway.requests) == 4


def test_advice_reports_where_a_consumer_really_went(api, fleet, attempt):
    api.provider("h4", VCPU=4)
    fleet.place("a", "h1", 1)

    result = attempt(
        "plan drain h1 h4 -f json --advise --keep-credentials --exec", nova("elsewhere")
    )

    made, stuck = json.loads(result.out)
    assert (result.status, made["to"], made["gain"], stuck["from"]) == (3, "h4", 0, "h4")
    assert list(made["allocations"]) == [uuid_of("h4")]
    assert "moved twice" in stuck["reason"]


@pytest.mark.parametrize(("change", "moves"), CHANGES.values(), ids=CHANGES)
def test_stale_advice_is_planned_again(crowded, attempt, change, moves):
    result = attempt(ADVISE, f"[ -e log ] || {{ {change}; }}; {nova()}")

    assert (result.status, len(logged())) == (0, moves)
    assert "Planning again" in result.err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (LOG, "is still on h1"),
        (nova("unconfirmed"), "holds its place there"),
        (f"{LOG}; false", "failed with status 1"),
    ],
    ids=["it has not left", "its migration is not confirmed", "it fails"],
)
def test_advice_stops_while_the_old_place_is_held(crowded, attempt, command, said):
    result = attempt(ADVISE, command)

    assert (result.status, len(logged()), said in result.err) == (1, 1, True)


@pytest.fixture
def racks(client):
    paths = {"h1": ["b1", "r1"], "h2": ["b1", "r2"], "h3": ["b2", "r1"], "absent": ["b2", "r2"]}
    domains = [{"path": path, "hosts": host} for host, path in paths.items()]
    client.set_topology({"levels": ["block", "rack"], "domains": domains})


EACH = {
    "--each rack": (0, "b1/r1 yes b1/r2 yes b2/r1 yes", "survives the loss of any one rack."),
    "--each block": (0, "b1 yes b2 yes", "survives the loss of any one block."),
    "--each rack --domain b2": (0, "b2/r1 yes", "survives the loss of any one rack of b2."),
    "--each block --fixed a": (3, "b1 no b2 yes", "does not survive the loss of b1."),
    "--each block --max-moves 1": (4, "b1 unknown b2 yes", "planning was stopped for b1."),
}


@pytest.mark.parametrize("options", EACH)
def test_whether_the_fleet_survives_each_loss(crowded, racks, attempt, options):
    status, answers, sentence = EACH[options]

    result = attempt(f"plan drain {options} -f value -c domain -c survives")

    assert (result.status, result.out.split()) == (status, answers.split())
    assert result.err.endswith(f"{sentence}\n")


def test_a_rack_may_need_more_moves_than_the_default(api, racks, attempt):
    api.provider("h1", VCPU=60)
    attempt("schedule --resources VCPU=1 --claim 60")
    api.provider("h2", VCPU=60)

    assert attempt("plan drain --domain b1/r1").status == 4
    assert attempt("plan drain --each rack").status == 0


MISTAKES = {
    "plan drain": (2, "give either hosts, --domain or --each"),
    "plan drain h1 --domain b1": (2, "give either"),
    "plan drain h9": (1, "No provider has the name or uuid h9"),
    "plan drain --domain b1/r3": (1, "b1/r3"),
    "plan drain --each rak": (1, "Did you mean rack?"),
    "plan drain --each block --domain b1/r1": (1, "b1/r1 has no block"),
    "plan drain --each rack --exec true": (2, "neither hosts nor --exec"),
    "plan drain h1 --advise": (2, "go with --exec"),
    "plan drain h1 --max-moves 1001": (2, "more than 1000"),
    "plan drain h1 --fixed nobody": (1, "No consumer is named nobody"),
    "plan drain h1 --exec true -c typo": (1, "There is no column typo"),
    "plan room": (2, "--resources"),
    "plan room --resources VCPUS=1": (1, "Did you mean VCPU?"),
    "plan room --resources VCPU=1 --copies 2 --defragment": (2, "not allowed with"),
}


def test_a_mistake_is_named_and_moves_nothing(crowded, racks, attempt):
    for line, (status, cause) in MISTAKES.items():
        result = attempt(line)
        assert (result.status, result.out, cause in result.err) == (status, "", True), result
    assert set(crowded.where().values()) == {"h1"}
