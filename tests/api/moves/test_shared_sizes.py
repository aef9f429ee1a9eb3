"""A new size for a consumer that has volumes on sharing providers, which stay there."""

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.moves import NOT_FREE, UNSUITABLE, move, resize, shown, sized
from tests.support.calls.scheduling import SHARES, new_consumers

pytestmark = pytest.mark.usefixtures("verified")

HDD, SSD = "CUSTOM_HDD", "CUSTOM_SSD"
APP = {"app": {"resources": {"VCPU": 2, "DISK_GB": 20}, "forbidden": [HDD, SSD]}}


def volume(size, **more):
    return {"resources": {"DISK_GB": size}, **more}


GROUPS = APP | {"cold": volume(10, required=[HDD]), "hot": volume(5, required=[SSD])}


@pytest.fixture(autouse=True)
def _fleet(api):
    for name, trait in ("hdd", HDD), ("ssd", SSD):
        api.provider(name, traits=[SHARES, trait], aggregates=["nfs"], DISK_GB=50)
    for host, aggregates in ("old", ["nfs"]), ("far", []):
        api.provider(host, aggregates=aggregates, VCPU=8, DISK_GB=100)
    body = {"groups": GROUPS, "hosts": ["old"], "consumers": new_consumers(["vm"])}
    api.post("/schedule", body, expect=200)


def disks(api, answer):
    return {
        name: each["DISK_GB"] for name, each in api.by_name(answer).items() if "DISK_GB" in each
    }


SIZES = {
    "the local one grows": ({"app": APP["app"] | sized(VCPU=2, DISK_GB=25)["app"]}, (25, 10, 5)),
    "the second volume grows": ({"hot": volume(9, required=[SSD])}, (20, 10, 9)),
    "the volumes swap sizes": (
        {"cold": volume(5, required=[HDD]), "hot": volume(10, required=[SSD])},
        (20, 5, 10),
    ),
    "one more is added": ({"log": volume(3, required=[SSD])}, (20, 10, 8)),
}


@pytest.mark.parametrize(("changes", "sizes"), SIZES.values(), ids=list(SIZES))
def test_each_group_changes_where_it_is(api, changes, sizes):
    placement = resize(api, "vm", GROUPS | changes)

    assert disks(api, placement) == dict(zip(("old", "hdd", "ssd"), sizes, strict=True))
    assert placement["mappings"]["hot"] == [uuid_of("ssd")]


@pytest.mark.parametrize("traits", [{"required": [SSD]}, {"forbidden": [HDD]}])
def test_a_volume_cannot_ask_for_what_its_disk_is_not(api, traits):
    assert resize(api, "vm", GROUPS | {"cold": volume(10, **traits)}, 409)["code"] == UNSUITABLE


def test_an_unknown_trait_of_a_volume_is_named(api):
    error = resize(api, "vm", GROUPS | {"cold": volume(10, preferred=["CUSTOM_NONE"])}, 400)

    assert "CUSTOM_NONE" in error["detail"]


def test_a_volume_grows_only_into_room_that_is_in_service(api):
    api.put(f"/resource_providers/{uuid_of('ssd')}/status", {"enabled": False}, expect=200)

    for name, trait, size in ("cold", HDD, 51), ("hot", SSD, 6):
        larger = GROUPS | {name: volume(size, required=[trait])}
        assert resize(api, "vm", larger, 409)["code"] == NOT_FREE
    assert disks(api, shown(api, "vm")) == {"old": 20, "hdd": 10, "ssd": 5}


def test_a_move_that_drops_the_volumes_need_not_reach_them(api):
    move(api, "vm", expect=409)

    assert disks(api, move(api, "vm", groups=APP)) == {"far": 20}


def test_without_a_request_the_shared_part_stays(api):
    api.claim("guest", {"old": {"VCPU": 1, "DISK_GB": 20}, "hdd": {"DISK_GB": 10}})
    api.claim("booted", {"old": {"VCPU": 1}, "hdd": {"DISK_GB": 10}})

    assert disks(api, resize(api, "guest", sized(VCPU=1, DISK_GB=25))) == {"old": 15, "hdd": 10}
    assert disks(api, resize(api, "booted", sized(VCPU=1, DISK_GB=25))) == {"hdd": 25}
