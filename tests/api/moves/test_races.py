"""Moves that race claims, releases, expiry and each other give nothing out twice."""

import functools

import pytest

from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.move_races import race_for_a_host_of_a_gang, race_for_moves
from tests.support.calls.moves import MOVING, allocations_body, move, sized
from tests.support.calls.scheduling import age_leases, schedule, schedule_body
from tests.support.oracles.effort import EFFORT
from tests.support.storage.racing import overtake, race

pytestmark = pytest.mark.usefixtures("verified")

VM, SIZE = f"/consumers/{uuid_of('vm')}", {"PCPU": 3}


def claim_on(host):
    return "POST", "/schedule", schedule_body({"PCPU": 2}, ["rival"], hosts=[host])


CALLS = {
    "move": ("POST", f"{VM}/move", {"hosts": ["new"]}),
    "planned move": ("POST", f"{VM}/move", {"allocations": allocations_body({"new": SIZE})}),
    "finish": ("POST", f"{VM}/move/finish"),
    "cancel": ("DELETE", f"{VM}/move"),
    "resize": ("POST", f"{VM}/resize", {"groups": sized(PCPU=4)}),
    "shrink": ("POST", f"{VM}/resize", {"groups": sized(PCPU=1)}),
    "release": ("DELETE", f"/allocations/{uuid_of('vm')}"),
    "claim on new": claim_on("new"),
    "claim one on old": ("POST", "/schedule", schedule_body({"PCPU": 1}, ["rival"], hosts=["old"])),
    "retire new": ("DELETE", f"/trees/{uuid_of('new')}"),
}
# Whether `vm` is moving, the call that commits first, the one that starts just before that, the
# second's status, and what `vm` then holds on each host.
OVERTAKEN = [
    (False, "move", "claim on new", 409, {"old": 3, "new": 3}),
    (False, "claim on new", "move", 409, {"old": 3}),
    (False, "claim on new", "planned move", 409, {"old": 3}),
    (False, "move", "move", 200, {"old": 3, "new": 3}),
    (False, "move", "release", 204, {}),
    (False, "release", "move", 404, {}),
    (False, "move", "resize", 409, {"old": 3, "new": 3}),
    (False, "shrink", "move", 200, {"old": 1, "new": 1}),
    (False, "shrink", "planned move", 409, {"old": 1}),
    (False, "move", "retire new", 409, {"old": 3, "new": 3}),
    (False, "resize", "claim one on old", 409, {"old": 4}),
    (False, "claim one on old", "resize", 409, {"old": 3}),
    (False, "release", "resize", 404, {}),
    (True, "finish", "cancel", 204, {"new": 3}),
    (True, "cancel", "finish", 409, {"old": 3}),
    (True, "release", "finish", 404, {}),
]


@pytest.fixture
def fleet(api):
    for name in "old", "new":
        host = api.provider(name, PCPU=4)
        api.put(f"/resource_providers/{host}/cpus", {"cores": [[n] for n in range(4)]}, expect=200)
    api.put("/quotas/project", {"limits": {"PCPU": 50}}, expect=200)
    schedule(api, SIZE, ["vm"], hosts=["old"], ttl=600)
    return api


def call(api, name):
    return functools.partial(api.request, *CALLS[name])


@pytest.mark.parametrize(
    ("is_moving", "first", "second", "status", "held"),
    OVERTAKEN,
    ids=[f"{first}, then {second}" for _, first, second, *_ in OVERTAKEN],
)
def test_the_later_call_sees_the_earlier(fleet, database, is_moving, first, second, status, held):
    if is_moving:
        move(fleet, "vm")

    earlier, later = overtake(database, call(fleet, first), call(fleet, second))

    assert (earlier.status_code < 300, later.status_code) == (True, status), later.text
    assert fleet.held_by("vm") == {host: {"PCPU": amount} for host, amount in held.items()}


def test_a_release_just_after_a_finish_frees_both_hosts(fleet, database):
    move(fleet, "vm")

    finished, released = overtake(database, call(fleet, "finish"), call(fleet, "release"))

    # A finish shows the consumer after its commit. If it is gone, the release counts as earlier.
    assert (finished.status_code, released.status_code) in {(200, 204), (404, 204)}
    assert fleet.usages("old") == fleet.usages("new") == {"PCPU": 0}
    assert fleet.get("/consumers").json["consumers"] == []


@pytest.mark.parametrize("step", ["finish", "cancel", "move", "resize"])
def test_a_step_beside_a_sweep_does_not_bring_a_lease_back(fleet, database, step):
    if step in ("finish", "cancel"):
        move(fleet, "vm")
    age_leases(database, 601)

    race(call(fleet, step), lambda: expiry.sweep(database))
    expiry.sweep(database)

    assert fleet.get("/consumers").json["consumers"] == []
    assert fleet.usages("old") == fleet.usages("new") == {"PCPU": 0}


def test_one_of_several_operators_gets_the_move(fleet):
    fleet.provider("third", PCPU=4)

    answers = race(
        *(functools.partial(fleet.post, f"{VM}/move", {"attempt": str(n)}) for n in range(5))
    )

    refusals = [error_of(each)["code"] for each in answers if each.status_code != 200]
    assert (refusals, len(fleet.held_by("vm"))) == ([MOVING] * 4, 2)


def test_moves_race_claims_releases_and_expiry_on_two_workers(server):
    url = server(workers=2)

    race_for_moves([url], rounds=8 * EFFORT)
    race_for_a_host_of_a_gang([url], rounds=6 * EFFORT)
