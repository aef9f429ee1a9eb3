"""A move holds both places until it is finished or cancelled. Each step may be sent again."""

from datetime import datetime

import pytest

from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.moves import (
    MOVING,
    NOT_FREE,
    NOT_MOVING,
    STALE,
    allocations_body,
    cancel,
    cpus_held,
    finish,
    move,
    pinned_host,
    resize,
    shown,
    sized,
)
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import NO_FIT, SHARES, new_consumers, schedule_body
from tests.support.storage import databases

pytestmark = pytest.mark.usefixtures("verified")

VM, DISK = uuid_of("vm"), {"disk": {"DISK_GB": 6}}
OLD, NEW = {"old:numa0": {"PCPU": 3}}, {"new:numa1": {"PCPU": 3}}
PLANNED = {"allocations": allocations_body(NEW | DISK), "generation": 1}


@pytest.fixture(autouse=True)
def _fleet(api):
    """The disk could not hold the consumer twice."""
    api.provider("disk", None, [SHARES], ["rack"], DISK_GB=10)
    pinned_host(api, "old", aggregates=["rack"])
    pinned_host(api, "new", first_cpu=10, aggregates=["rack"])
    body = schedule_body(
        {"PCPU": 3, "DISK_GB": 6},
        hosts=["old"],
        ttl=600,
        affinity="different-hosts",
        topology_policy="single-numa-node",
    )
    consumers = [new_consumers(["vm"])[0] | {"name": "web", "consumer_type": "JOB"}]
    api.post("/schedule", body | {"consumers": consumers}, expect=200)
    assert api.held_by("vm") == OLD | DISK


def listed(api, query):
    return [each["uuid"] for each in api.get(f"/consumers?{query}", expect=200).json["consumers"]]


def picked(consumer, *keys):
    return {key: consumer[key] for key in keys}


def test_a_moving_consumer_shows_its_old_place_and_the_new_one_apart(api):
    before = shown(api, "vm")

    placement = move(api, "vm", **PLANNED)

    during = shown(api, "vm")
    assert (api.by_name(placement), placement["host"]["name"]) == (NEW | DISK, "new")
    assert picked(placement, "consumer", "gang", "cpus") == {
        "consumer": VM,
        "gang": before["gang"],
        "cpus": {"app": "14-16"},
    }
    assert before["moving_to"] is None
    assert datetime.fromisoformat(during["moving_to"].pop("since")).tzinfo
    assert during["moving_to"] == placement
    same = "hosts", "allocations", "cpus", "numa_node_ids"
    assert picked(during, *same) == picked(before, *same)
    assert during["consumer_generation"] > before["consumer_generation"]


def test_the_providers_hold_both_places_and_the_shared_amount_once(api):
    move(api, "vm", **PLANNED)

    assert api.held_by("vm") == OLD | NEW | DISK
    for provider, held in (OLD | NEW | DISK).items():
        allocations = api.get(f"/resource_providers/{uuid_of(provider)}/allocations").json
        assert api.usages(provider) == allocations["allocations"][VM]["resources"] == held
    assert [cpus_held(api, each) for each in OLD | NEW] == [{VM: "0-2"}, {VM: "14-16"}]
    for provider in OLD | NEW:
        api.claim("other", {provider: {"PCPU": 2}}, expect=409)


def test_the_list_finds_a_moving_consumer_on_both_hosts(api):
    api.claim("still", {"old:numa1": {"PCPU": 1}})
    assert listed(api, "moving=true") == listed(api, "host=new") == []

    move(api, "vm")

    assert listed(api, "moving=true") == listed(api, "host=new") == [VM]
    assert listed(api, "moving=false") == [uuid_of("still")]
    assert sorted(listed(api, "host=old")) == sorted([VM, uuid_of("still")])
    assert api.get("/consumers?moving=true").json["consumers"][0]["moving_to"]["consumer"] == VM
    api.get("/consumers?moving=perhaps", expect=400)


@pytest.mark.parametrize(
    ("end", "kept", "freed", "ids"), [(finish, NEW, OLD, "14-16"), (cancel, OLD, NEW, "0-2")]
)
def test_an_end_frees_one_place_and_keeps_all_else(api, end, kept, freed, ids):
    before, (kept_node,), (freed_node,) = shown(api, "vm"), kept, freed
    move(api, "vm", **PLANNED)

    end(api, "vm")

    after = shown(api, "vm")
    assert api.held_by("vm") == api.by_name(after) == kept | DISK
    assert (after["moving_to"], after["cpus"]) == (None, {uuid_of(kept_node): ids})
    assert after["numa_node_ids"] == {"app": [int(kept_node[-1])]}
    assert (api.usages(freed_node), cpus_held(api, freed_node)) == ({"PCPU": 0}, {})
    same = "name", "gang", "request", "expires_at", "project_id", "user_id", "consumer_type"
    assert picked(after, *same) == picked(before, *same)
    assert listed(api, "moving=true") == listed(api, f"host={freed_node[:3]}") == []


def test_a_lease_is_renewed_during_a_move(api):
    placement = move(api, "vm")

    renewed = api.post(f"/consumers/{VM}/renew", {"ttl": 7000}, expect=200).json

    assert renewed["moving_to"]["allocations"] == placement["allocations"]
    assert finish(api, "vm")["expires_at"] == renewed["expires_at"]


@pytest.mark.parametrize(
    "body",
    [{}, PLANNED, {"hosts": ["new"], "attempt": "mine"}, {"groups": sized(PCPU=2, DISK_GB=6)}],
)
def test_the_same_move_again_changes_nothing(api, database, body):
    first = move(api, "vm", **body)
    before = database.read(databases.contents)

    assert move(api, "vm", **body) == first
    assert database.read(databases.contents) == before


@pytest.mark.parametrize("body", [{}, PLANNED, PLANNED | {"attempt": "theirs"}, {"hosts": ["new"]}])
def test_any_other_move_is_refused_meanwhile(api, body):
    move(api, "vm", **PLANNED, attempt="mine")

    assert move(api, "vm", 409, **body)["code"] == MOVING


def test_a_finish_again_changes_nothing_and_nor_does_a_late_cancel(api, database):
    move(api, "vm")
    first = finish(api, "vm")
    before = database.read(databases.contents)

    again = finish(api, "vm")
    cancel(api, "vm")

    same = "allocations", "hosts", "cpus", "consumer_generation", "moving_to"
    assert picked(first, *same) == picked(again, *same) == picked(shown(api, "vm"), *same)
    assert database.read(databases.contents) == before


def test_a_late_repeat_of_a_planned_move_is_stale(api):
    move(api, "vm", **PLANNED)
    finish(api, "vm")

    assert move(api, "vm", 409, **PLANNED)["code"] == STALE


@pytest.mark.parametrize("steps", [[], [move, cancel], [move, finish, move, cancel]])
def test_only_a_move_that_was_not_cancelled_can_be_finished(api, database, steps):
    for step in steps:
        step(api, "vm")
    before = database.read(databases.contents)

    cancel(api, "vm")

    assert finish(api, "vm", 409)["code"] == NOT_MOVING
    assert database.read(databases.contents) == before


def test_a_consumer_moves_there_and_back(api):
    hosts = []
    for _ in range(3):
        hosts.append(move(api, "vm")["host"]["name"])
        finish(api, "vm")

    assert hosts == ["new", "old", "new"]


def test_a_write_since_the_plan_makes_it_stale(api):
    api.claim("vm", {"old:numa1": {"PCPU": 3}} | DISK, generation=1, type="JOB")

    assert move(api, "vm", 409, **PLANNED)["code"] == STALE
    assert api.by_name(move(api, "vm", **PLANNED | {"generation": 2})) == NEW | DISK


CLOSINGS = {
    "claimed": lambda api, _: api.claim("other", {f"new:numa{n}": {"PCPU": 2} for n in range(2)}),
    "booked": lambda _, diary: diary.book("later", {"PCPU": 8}, 5, 6, hosts=["new"]),
    "disabled": lambda api, _: api.set_enabled("new", False),
    "disabled nodes": lambda api, _: [api.set_enabled(f"new:numa{n}", False) for n in range(2)],
    "disabled by Nova": lambda api, _: api.replace("new", "traits", ["COMPUTE_STATUS_DISABLED"]),
    "in maintenance": lambda _, diary: diary.maintain("fans", "new", 0),
}


@pytest.mark.parametrize("close", CLOSINGS.values(), ids=list(CLOSINGS))
def test_no_move_takes_room_that_is_closed(api, database, close):
    close(api, Diary(api, database))

    planned, chosen = move(api, "vm", 409, **PLANNED), move(api, "vm", 409)

    assert (planned["code"], chosen["code"]) == (NOT_FREE, NO_FIT)
    assert chosen["explanation"]["fits"] is False
    assert (api.held_by("vm"), shown(api, "vm")["moving_to"]) == (OLD | DISK, None)


def test_a_move_leaves_a_disabled_host_and_ends_on_one_that_was_disabled_since(api):
    api.set_enabled("old", False)
    move(api, "vm", **PLANNED)
    api.set_enabled("new", False)

    assert api.by_name(finish(api, "vm")) == NEW | DISK


@pytest.mark.parametrize(("end", "size"), [(finish, 4), (cancel, 3)])
def test_a_new_size_becomes_the_request_only_when_the_move_is_finished(api, end, size):
    placement = move(api, "vm", groups=sized(PCPU=4, DISK_GB=6))
    assert placement["cpus"]["app"] in ("10-13", "14-17")

    end(api, "vm")

    request = shown(api, "vm")["request"]
    assert request["groups"] == sized(PCPU=size, DISK_GB=6)
    assert request["topology_policy"] == "single-numa-node"
    assert [own["PCPU"] for own in api.held_by("vm").values() if "PCPU" in own] == [size]


@pytest.mark.parametrize(
    ("size", "end", "left"), [(2, finish, 2), (2, cancel, 6), (9, finish, 9), (9, cancel, 6)]
)
def test_a_shared_amount_of_a_new_size_is_held_once_at_the_larger(api, size, end, left):
    move(api, "vm", groups=sized(PCPU=3, DISK_GB=size))
    assert api.usages("disk") == {"DISK_GB": max(size, 6)}

    end(api, "vm")

    assert api.usages("disk") == api.held_by("vm")["disk"] == {"DISK_GB": left}


@pytest.mark.parametrize("allocations", [OLD | DISK, NEW | DISK, OLD | NEW])
def test_no_other_write_changes_a_moving_consumer(api, allocations):
    move(api, "vm", **PLANNED)
    body = claim_body(allocations, shown(api, "vm")["consumer_generation"], type="JOB")

    refusals = [
        error_of(api.put(f"/allocations/{VM}", body, expect=409)),
        error_of(api.post("/allocations", {VM: body}, expect=409)),
        resize(api, "vm", sized(PCPU=1, DISK_GB=6), 409),
    ]

    assert [each["code"] for each in refusals] == [MOVING] * 3
    assert api.held_by("vm") == OLD | NEW | DISK


def test_a_late_repeat_with_an_attempt_ends_no_other_move(api):
    for host in "abc":
        api.provider(host, VGPU=4)
    api.claim("guest", {"a": {"VGPU": 1}})
    move(api, "guest", hosts=["b"], attempt="first")
    finish(api, "guest", attempt="first")

    assert finish(api, "guest", attempt="first")["hosts"][0]["name"] == "b"
    assert move(api, "guest", expect=409, hosts=["b"], attempt="first")["code"] == NOT_MOVING
    move(api, "guest", hosts=["c"], attempt="second")
    assert finish(api, "guest", expect=409, attempt="first")["code"] == MOVING
    api.delete(f"/consumers/{uuid_of('guest')}/move?attempt=first", expect=409)
    assert finish(api, "guest", attempt="second")["hosts"][0]["name"] == "c"
    assert finish(api, "guest", expect=409, attempt="first")["code"] == NOT_MOVING
