"""Plans that are longer than a brute force can find, who may ask, and the hint that leads there."""

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.moves import WHOLE_HOST, carry_out, fill, plan
from tests.support.calls.scheduling import no_fit, schedule, schedule_body
from tests.support.storage import databases


def test_two_moves_let_a_waiting_job_run_and_the_plan_writes_nothing(api, database):
    fill(api, a=[4, 2, 1], b=[4, 2], c=[4, 2, 1])
    before = database.read(databases.contents)

    answer = plan(api, room_for=schedule_body({"PGPU": 4}), copies=1)

    assert database.read(databases.contents) == before
    assert (answer["achieved"], answer["how_many_before"], answer["how_many"]) == (True, 0, 1)
    assert [each["gain"] for each in answer["moves"]] == [0, 1]
    carry_out(api, answer)
    assert schedule(api, {"PGPU": 4}, ["waiting"])


@pytest.mark.parametrize(
    ("max_moves", "how_many", "stopped_by"),
    [(1, 1, "max_moves"), (3, 3, "max_moves"), (50, 6, None)],
)
def test_a_goal_out_of_reach_defragments(api, max_moves, how_many, stopped_by):
    fill(api, **{host: [2] for host in "abcdefgh"})

    answer = plan(api, room_for=WHOLE_HOST, copies=100_000, max_moves=max_moves)

    assert (answer["achieved"], answer["stopped_by"]) == (False, stopped_by)
    assert answer["how_many"] == len(answer["moves"]) == how_many


def test_those_that_max_moves_leaves_are_stuck_too(api):
    fill(api, a=[1, 1, 1], b=[])

    answer = plan(api, empty={"hosts": ["a"]}, max_moves=2)

    assert (answer["achieved"], answer["stopped_by"], len(answer["moves"])) == (
        False,
        "max_moves",
        2,
    )
    named = sorted(each["consumer"] for each in answer["moves"] + answer["stuck"])
    assert named == sorted(uuid_of(f"a{number}") for number in range(3))


def test_a_drain_makes_way_on_several_hosts(api):
    fill(api, a=[4, 4], b=[4, 1], c=[4, 1], d=[6])

    answer = plan(api, empty={"hosts": ["a"]})

    assert (answer["achieved"], answer["stuck"]) == (True, [])
    assert sorted(each["gain"] for each in answer["moves"]) == [0, 0, 1, 1]
    carry_out(api, answer)
    assert api.usages("a") == {"PGPU": 0}


@pytest.mark.parametrize(
    ("roles", "status"),
    [("admin", 200), ("scheduler", 200), ("tenant", 403), ("agent", 403), ("member", 403)],
)
def test_plans_are_for_operators_and_schedulers(api, roles, status):
    fill(api, a=[1])

    answer = api.post("/plans", {"room_for": WHOLE_HOST}, roles=roles, token="user:project")

    assert answer.status_code == status


@pytest.mark.parametrize(("sizes", "has_hint"), [([4], True), ([5], False)])
def test_a_refusal_points_to_a_plan_if_the_fleet_has_the_room_in_all(api, sizes, has_hint):
    fill(api, a=[4], b=sizes)

    claim = no_fit(api, {"PGPU": 8}, ["job"])
    dry_run = api.post("/schedule", WHOLE_HOST, expect=200).json["explanation"]

    assert ["placement plan room" in e.get("hint", "") for e in (claim, dry_run)] == [has_hint] * 2


@pytest.mark.parametrize("withheld", [None, "disk", "a:nic"])
def test_no_hint_is_given_if_a_part_or_a_shared_disk_that_it_needs_is_withheld(api, withheld):
    api.provider("disk", traits=["MISC_SHARES_VIA_AGGREGATE"], aggregates=["nfs"], DISK_GB=9)
    fill(api, a=[4], b=[4])
    api.replace("a", "aggregates", [uuid_of("nfs")])
    api.provider("a:nic", "a", SRIOV_NET_VF=1)
    if withheld:
        api.set_enabled(withheld, False)

    why = no_fit(api, {"PGPU": 8, "DISK_GB": 1, "SRIOV_NET_VF": 1}, ["job"])

    assert (why["ever_fits"], "plan room" in why.get("hint", "")) == (True, not withheld)


def test_no_hint_is_given_for_what_no_host_could_hold(api):
    fill(api, a=[1], b=[1])

    assert "hint" not in no_fit(api, {"PGPU": 9}, ["job"])
