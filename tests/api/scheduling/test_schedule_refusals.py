"""What an answer says of its own certainty, of a quota's refusal, and of unknown hosts."""

import pytest

from placement.model.requests.scheduling import MOST_COUNTED
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import (
    NO_FIT,
    SHARES,
    hosts_of,
    new_consumers,
    no_fit,
    schedule,
    schedule_body,
)

WITH_DISK = {"VCPU": 1, "DISK_GB": 10}


def dry_run(api, resources, **fields):
    return api.post("/schedule", schedule_body(resources, **fields), expect=200).json


def counted(api, resources, **fields):
    answer = dry_run(api, resources, count=True, **fields)
    return answer["how_many"], answer["how_many_exact"]


@pytest.fixture
def two_disks(api):
    """The roomier disk is the only one that the last hosts reach."""
    api.provider("both", aggregates=["rack", "small", "large"], VCPU=1)
    for number in range(3):
        api.provider(f"one{number}", aggregates=["rack", "large"], VCPU=1)
    api.provider("small disk", traits=[SHARES], aggregates=["small"], DISK_GB=10)
    api.provider("large disk", traits=[SHARES], aggregates=["large"], DISK_GB=25)


@pytest.mark.usefixtures("two_disks", "verified")
@pytest.mark.parametrize("affinity", ["any", "different-hosts"])
@pytest.mark.parametrize("strategy", ["spread", "pack", "tight"])
def test_a_gang_leaves_a_shared_disk_to_the_hosts_that_have_no_other(api, strategy, affinity):
    fields = {"strategy": strategy, "affinity": affinity}
    api.put(f"/resource_providers/{uuid_of('one1')}/status", {"enabled": False}, expect=200)

    assert counted(api, WITH_DISK, **fields) == (3, True)
    assert no_fit(api, WITH_DISK, "abcd", **fields)["near_misses"] == [
        "Only 3 of the 4 consumers fit"
    ]
    assert sorted(hosts_of(schedule(api, WITH_DISK, "abc", **fields))) == ["both", "one0", "one2"]
    assert no_fit(api, WITH_DISK, "def", **fields)["ever_fits"]


@pytest.mark.usefixtures("two_disks", "verified")
def test_a_reservation_does_so_too_in_one_of_several_aggregates_and_at_a_later_start(api, database):
    diary, racks = Diary(api, database), [uuid_of("rack"), uuid_of("small")]
    diary.book("first", WITH_DISK, 1, 2, copies=3, same_aggregate=racks)

    assert diary.refusal("second", WITH_DISK, 1, 2, copies=3)["earliest_start"] == diary.at(2)
    tried = diary.book("second", WITH_DISK, 2, 3, dry_run=True, count=True, expect=200)
    assert (tried["how_many"], tried["how_many_exact"]) == (3, True)


def test_a_count_says_whether_it_is_exact(api):
    api.provider("host", VCPU=MOST_COUNTED, MEMORY_MB=MOST_COUNTED + 1)
    api.put("/quotas/lab", {"limits": {"MEMORY_MB": 7}}, expect=200)

    assert counted(api, {"VCPU": 1}) == (MOST_COUNTED, True)
    assert counted(api, {"MEMORY_MB": 1}) == (MOST_COUNTED, False)
    assert counted(api, {"MEMORY_MB": 1}, project_id="lab") == (7, True)
    assert counted(api, {"PGPU": 1}) == (0, True)


def test_unknown_hosts_are_passed_over_and_named(api, database):
    api.provider("host", VCPU=3)
    api.provider("child", "host")
    cpu, hosts, unknown = {"VCPU": 1}, ["host", "hots", "child"], ["child", "hots"]
    diary = Diary(api, database)

    assert "unknown_hosts" not in dry_run(api, cpu, hosts=["host"])
    assert dry_run(api, cpu, hosts=["hots"])["unknown_hosts"] == ["hots"]
    assert dry_run(api, cpu, hosts=hosts)["unknown_hosts"] == unknown
    assert dry_run(api, cpu, consumers="a", hosts=hosts)["unknown_hosts"] == unknown
    assert diary.book("later", cpu, 0, 1, hosts=hosts)["unknown_hosts"] == unknown
    assert "No host is named child, hots" in no_fit(api, cpu, "bc", hosts=hosts)["near_misses"]


@pytest.fixture
def hard_gang(make_api):
    """A worker with a small budget, and a gang that needs nearly all of three shared disks."""
    api = make_api(search_budget=1000)
    for name, size in {"a": 240, "b": 290, "both": 260}.items():
        api.provider(f"disk {name}", traits=[SHARES], aggregates=[name], DISK_GB=size)
    for number, cpus in enumerate([32, 8, 32, 8]):
        api.provider(f"host{number}", aggregates=["ab"[number % 2], "both"], VCPU=cpus)
    groups = {f"g{size}": {"resources": {"VCPU": 1, "DISK_GB": size}} for size in (10, 50)}
    return api, {"groups": groups, "consumers": new_consumers("abcdefghijklm")}


def test_a_gang_gets_another_strategys_layout_if_the_search_under_tight_is_too_long(hard_gang):
    api, body = hard_gang

    api.post("/schedule", body | {"strategy": "pack"}, expect=400)
    assert len(api.post("/schedule", body, expect=200).json["placements"]) == 13


def test_a_certain_refusal_stays_one_if_the_empty_fleet_is_too_hard_to_judge(hard_gang):
    api, body = hard_gang
    api.claim("filler", {"disk both": {"DISK_GB": 260}})

    error = error_of(api.post("/schedule", body, expect=409))

    assert (error["code"], error["explanation"]["ever_fits"]) == (NO_FIT, None)
