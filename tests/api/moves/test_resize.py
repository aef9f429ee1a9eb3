"""A resize is one step on the consumer's own host, and keeps what it can."""

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.moves import STALE, move, pinned_host, resize, shown, sized
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import NO_FIT, SHARES, new_consumers, schedule, schedule_body
from tests.support.storage import databases

pytestmark = pytest.mark.usefixtures("verified")

A100, H100 = "CUSTOM_A100", "CUSTOM_H100"
GPU = {"PGPU": 1}


@pytest.fixture(autouse=True)
def _fleet(api):
    pinned_host(api, "host", gpus=[(0, A100), (0, A100), (1, A100), (1, H100)], aggregates=["rack"])
    api.provider("roomy", PCPU=100, PGPU=100)


def place(api, resources, taken=None, **fields):
    """Schedule `vm` while `taken` is held, so that it lies where a new claim would not."""
    if taken:
        api.claim("blocker", taken)
    body = schedule_body(resources, hosts=["host"], **fields)
    body["consumers"] = [new_consumers(["vm"])[0] | {"name": "web"}]
    (placement,) = api.post("/schedule", body, expect=200).json["placements"]
    if taken:
        api.delete(f"/allocations/{uuid_of('blocker')}", expect=204)
    return placement


def test_it_keeps_its_node_and_the_cpu_ids_that_it_can(api):
    taken = {"host:numa0": {"PCPU": 4}, "host:numa1": {"PCPU": 2}}
    assert place(api, {"PCPU": 2}, taken)["cpus"] == {"app": "6-7"}

    grown = resize(api, "vm", sized(PCPU=3))
    shrunk = resize(api, "vm", sized(PCPU=1))

    assert (api.by_name(grown), grown["cpus"]) == ({"host:numa1": {"PCPU": 3}}, {"app": "4,6-7"})
    assert shrunk["cpus"]["app"] in {"4", "6", "7"}
    assert shown(api, "vm")["cpus"] == {uuid_of("host:numa1"): shrunk["cpus"]["app"]}


def test_it_keeps_the_devices_that_it_can(api):
    place(api, GPU | {"PCPU": 1}, {f"host:gpu{number}": GPU for number in (0, 2, 3)})

    def gpus(**resources):
        return {
            name for name in api.by_name(resize(api, "vm", sized(**resources))) if "gpu" in name
        }

    assert gpus(PGPU=1, PCPU=3) == {"host:gpu1"}
    assert "host:gpu1" in (three := gpus(PGPU=3, PCPU=3))
    assert gpus(PGPU=2, PCPU=3) < three


def test_it_gives_up_a_device_that_lacks_a_trait_of_its_new_groups(api):
    place(api, GPU, required=[A100])

    placement = resize(api, "vm", {"train": {"resources": GPU, "required": [H100]}})

    assert api.by_name(placement) == api.held_by("vm") == {"host:gpu3": GPU}


def test_its_own_claim_counts_as_free_and_no_other_host_does(api):
    place(api, {"PCPU": 5})

    placement = resize(api, "vm", sized(PCPU=8))
    refusal = resize(api, "vm", sized(PCPU=9), 409)

    assert (placement["host"]["name"], placement["cpus"]) == ("host", {"app": "0-7"})
    assert (refusal["code"], refusal["explanation"]["fits"]) == (NO_FIT, False)
    assert api.held_by("vm") == api.by_name(placement)


def test_its_topology_policy_holds_and_may_send_it_to_another_node(api):
    place(api, {"PCPU": 2}, {"host:numa1": {"PCPU": 4}}, topology_policy="single-numa-node")
    api.claim("neighbour", {"host:numa0": {"PCPU": 2}})

    assert resize(api, "vm", sized(PCPU=5), 409)["code"] == NO_FIT
    assert api.by_name(resize(api, "vm", sized(PCPU=3))) == {"host:numa1": {"PCPU": 3}}


def test_the_lease_name_and_gang_stay_and_the_request_has_the_new_groups(api):
    place(api, {"PCPU": 2}, ttl=600, affinity="different-hosts")
    before = shown(api, "vm")

    placement = resize(api, "vm", sized(PCPU=3))

    after, same = shown(api, "vm"), ("name", "gang", "expires_at", "moving_to")
    assert [after[key] for key in same] == [before[key] for key in same]
    assert after["request"] == before["request"] | {"groups": sized(PCPU=3)}
    assert (placement["consumer"], placement["gang"]) == (uuid_of("vm"), before["gang"])
    assert api.by_name(move(api, "vm")) == {"roomy": {"PCPU": 3}}


@pytest.mark.parametrize("affinity", ["same-host", "different-hosts"])
def test_a_member_of_a_gang_is_resized_where_it_is(api, affinity):
    first, _ = schedule(api, {"PCPU": 1}, ["vm", "other"], affinity=affinity)

    assert resize(api, "vm", sized(PCPU=2))["host"] == first["host"]


def test_a_consumer_without_a_request_is_resized_too(api):
    api.claim("vm", {"host:numa1": {"PCPU": 1}, "host:gpu2": GPU})

    placement = resize(api, "vm", sized(PCPU=2, PGPU=1))

    assert api.by_name(placement) == {"host:numa1": {"PCPU": 2}, "host:gpu2": GPU}


def test_a_shared_amount_changes_on_its_own_provider(api):
    for name, total in ("disk", 10), ("emptier disk", 100), ("fuller disk", 9):
        api.provider(name, None, [SHARES], ["rack"], DISK_GB=total)
    api.claim("vm", {"host:numa0": {"PCPU": 1}, "disk": {"DISK_GB": 6}})

    assert api.by_name(resize(api, "vm", sized(PCPU=1, DISK_GB=9)))["disk"] == {"DISK_GB": 9}


@pytest.mark.parametrize("more", [{}, {"generation": 1}])
def test_the_same_resize_again_changes_nothing(api, database, more):
    place(api, {"PCPU": 2})
    first = resize(api, "vm", sized(PCPU=3), **more)
    before = database.read(databases.contents)

    again = resize(api, "vm", sized(PCPU=3), **more)

    assert (again["allocations"], again["cpus"]) == (first["allocations"], first["cpus"])
    assert database.read(databases.contents) == before


def test_a_stale_generation_is_refused(api):
    place(api, {"PCPU": 2})
    resize(api, "vm", sized(PCPU=3), generation=1)

    assert resize(api, "vm", sized(PCPU=4), 409, generation=1)["code"] == STALE
    assert resize(api, "vm", sized(PCPU=4), generation=2)["cpus"] == {"app": "0-3"}


CLOSINGS = {
    "disabled": lambda diary: diary.api.set_enabled("host", False),
    "disabled by Nova": lambda diary: diary.api.replace(
        "host", "traits", ["COMPUTE_STATUS_DISABLED"]
    ),
    "in maintenance": lambda diary: diary.maintain("fans", "host", 0),
    "booked": lambda diary: diary.book("later", {"PCPU": 5}, 5, 6, hosts=["host"]),
}


@pytest.mark.parametrize("close", CLOSINGS.values(), ids=list(CLOSINGS))
def test_on_a_host_that_takes_no_more_it_shrinks_but_does_not_grow(api, database, close):
    place(api, {"PCPU": 3})
    close(Diary(api, database))

    assert resize(api, "vm", sized(PCPU=4), 409)["code"] == NO_FIT
    assert api.by_name(resize(api, "vm", sized(PCPU=2))) == {"host:numa0": {"PCPU": 2}}


def test_it_shrinks_on_a_provider_that_is_over_its_capacity(api):
    schedule(api, {"PCPU": 50}, ["vm", "other"], hosts=["roomy"])
    api.replace("roomy", "inventories", {"PCPU": {"total": 60}})

    assert api.by_name(resize(api, "vm", sized(PCPU=40))) == {"roomy": {"PCPU": 40}}
