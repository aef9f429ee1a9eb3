"""What cannot move is refused a move and a resize, and a plan leaves it where it is."""

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.moves import IMMOVABLE, finish, move, plan, resize, sized
from tests.support.calls.pods import containers, node_fleet, pod_consumer
from tests.support.calls.reservations import HOUR, Diary
from tests.support.calls.scheduling import SHARES, new_consumers, schedule, schedule_body

pytestmark = pytest.mark.usefixtures("verified")

SIZE, ON_OLD = {"PCPU": 2}, {"hosts": ["old"]}


@pytest.fixture
def diary(api, database):
    api.post("/fleet/apply", node_fleet("old,new,third", 4, pool="nodes"), expect=200)
    return Diary(api, database)


def node_of(api, host):
    (node,) = api.get(f"/resource_providers?name={host}:numa0").json["resource_providers"]
    return node["uuid"]


def reserved(diary, **fields):
    diary.book("booked", SIZE, 0, 9, **ON_OLD)
    diary.claim("booked", "vm", **fields)


def under_notice(diary):
    reserved(diary, ttl=600)
    diary.cancel("booked")


def pod(diary):
    body = {"containers": containers(2), "consumers": [pod_consumer("vm")]}
    diary.api.post("/schedule", body | ON_OLD, expect=200)


def adopted(diary):
    body = {"host": "old", "containers": containers(2), "consumer": pod_consumer("vm")}
    diary.api.post("/schedule/adopt", body, expect=200)


def job_of_an_older_release(diary):
    """All that `placement run` sent before it could say `movable`."""
    body = {
        "groups": {"job": {"resources": SIZE}},
        "topology_policy": "best-effort",
        "in_tree": node_of(diary.api, "old"),
        "ttl": 60,
        "consumers": [new_consumers(["vm"])[0] | {"consumer_type": "JOB"}],
    }
    diary.api.post("/schedule", body, expect=200)


def on_two_hosts(diary):
    diary.api.claim("vm", {node_of(diary.api, host): SIZE for host in ("old", "third")})


def rewritten(diary):
    schedule(diary.api, SIZE, ["vm"], movable=False, **ON_OLD)
    diary.api.claim("vm", {node_of(diary.api, "old"): {"PCPU": 1}}, generation=1)


CLAIMS = {
    "a copy of a reservation": reserved,
    "a copy that says so": lambda diary: reserved(diary, movable=False),
    "under notice": under_notice,
    "a firm end": lambda diary: schedule(diary.api, SIZE, ["vm"], duration=HOUR, **ON_OLD),
    "one that says so": lambda diary: schedule(diary.api, SIZE, ["vm"], movable=False, **ON_OLD),
    "one that said so, and was rewritten": rewritten,
    "a pod": pod,
    "an adopted pod": adopted,
    "a job of an older release": job_of_an_older_release,
    "on two hosts": on_two_hosts,
}


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=list(CLAIMS))
def test_it_stays(api, diary, claim):
    claim(diary)
    before = api.held_by("vm")

    refusals = move(api, "vm", 409), resize(api, "vm", sized(PCPU=3), 409)
    drain = plan(api, empty=ON_OLD)
    room = plan(api, room_for=schedule_body({"PCPU": 4}, **ON_OLD))

    assert [each["code"] for each in refusals] == [IMMOVABLE] * 2
    assert [(each["achieved"], each["moves"]) for each in (drain, room)] == [(False, [])] * 2
    assert [each["consumer"] for each in drain["stuck"]] == [uuid_of("vm")]
    assert api.held_by("vm") == before


def test_a_consumer_without_a_host_cannot_move(api, diary):
    api.provider("disk", traits=[SHARES], aggregates=["rack"], DISK_GB=9)
    api.provider("other disk", traits=[SHARES], aggregates=["rack"], DISK_GB=9)
    api.claim("volume", {"disk": {"DISK_GB": 1}})

    assert move(api, "volume", 409)["code"] == IMMOVABLE


def test_a_plan_leaves_a_moving_consumer_alone(api, diary):
    schedule(api, SIZE, ["vm"], **ON_OLD)
    move(api, "vm", hosts=["new"])

    for host in "old", "new":
        answer = plan(api, empty={"hosts": [host]})
        assert (answer["moves"], [e["consumer"] for e in answer["stuck"]]) == ([], [uuid_of("vm")])


@pytest.mark.parametrize("kind", ["JOB", "POD"])
@pytest.mark.parametrize("fields", [{"ttl": 600}, {"movable": True}])
def test_a_type_does_not_tell(api, diary, kind, fields):
    consumers = [new_consumers(["vm"])[0] | {"consumer_type": kind}]
    body = schedule_body(SIZE, **ON_OLD, **fields) | {"consumers": consumers}
    api.post("/schedule", body, expect=200)

    move(api, "vm", hosts=["new"])

    assert [*finish(api, "vm")["allocations"]] == [node_of(api, "new")]
