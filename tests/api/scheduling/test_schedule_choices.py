"""The strategy `tight`, and the fields `hosts`, `same_aggregate` and `count`."""

import itertools
import random
from unittest import mock

import pytest

from placement.engine.schedule.tight import judge
from placement.model.names import STANDARD_TRAITS
from placement.model.requests.scheduling import MOST_COUNTED, Strategy
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import NUMA, SHARES, hosts_of, no_fit, schedule, schedule_body
from tests.support.oracles import effort
from tests.support.storage.racing import race

RACKS = [uuid_of(f"rack{number}") for number in range(3)]
each_strategy = pytest.mark.parametrize("strategy", [*map(str, Strategy)])


def tight(api, consumer, resources, **fields):
    return schedule(api, resources, [consumer], strategy="tight", **fields)[0]


def how_many(api, resources, **fields):
    body = schedule_body(resources, count=True, **fields)
    return api.post("/schedule", body, expect=200).json["how_many"]


@pytest.mark.parametrize("device", ["PGPU", "CUSTOM_ANY_NAME"])
@pytest.mark.parametrize("other", ["DISK_GB", "CUSTOM_NEVER_ASKED_FOR"])
def test_tight_keeps_work_without_a_device_off_the_hosts_that_have_one(api, device, other):
    for name in "device0", "device1":
        api.provider(name, VCPU=8, **{device: 2})
    api.provider("plain", VCPU=16, **{other: 9})
    tight(api, "first", {"VCPU": 2, device: 1})

    found = [tight(api, f"job{number}", {"VCPU": 4}) for number in range(5)]

    assert hosts_of(found)[:4] == ["plain"] * 4
    assert hosts_of(found)[4].startswith("device")


@pytest.mark.parametrize("policy", ["none", "single-numa-node"])
def test_tight_keeps_work_without_a_device_off_the_numa_nodes_that_have_one(api, policy):
    api.provider("host")
    for name, total in ("beside", 8), ("plain", 16):
        api.provider(name, "host", [NUMA], PCPU=total)
    api.provider("gpu", "beside", PGPU=1)

    found = [tight(api, job, {"PCPU": 8}, topology_policy=policy) for job in "abc"]

    assert [[*api.by_name(each)] for each in found] == [["plain"], ["plain"], ["beside"]]


def test_tight_leaves_hosts_whole(api):
    for number in range(6):
        api.provider(f"host{number}", VCPU=32, PGPU=4)

    for number in range(6):
        tight(api, f"job{number}", {"VCPU": 4, "PGPU": 1})

    assert how_many(api, {"PGPU": 4}) == 4


def test_tight_judges_the_equal_hosts_of_a_gang_once_for_each_fullness(api):
    for number in range(6):
        api.provider(f"host{number}", VCPU=4)

    with mock.patch.object(judge, "try_all", wraps=judge.try_all) as trying:
        found = schedule(api, {"VCPU": 1}, [f"job{number}" for number in range(20)])

    assert hosts_of(found) == [f"host{number // 4}" for number in range(20)]
    assert trying.call_count == 5


def test_tight_keeps_nothing_of_a_very_large_request(api):
    api.provider("host", VCPU=8)
    schedule(api, {"VCPU": 1})
    judges = api.app._worker.learner._learnt.valuation.judges

    assert schedule(api, {"VCPU": 1}, forbidden=sorted(STANDARD_TRAITS)[:250])
    assert len(judges) == 1


def test_tight_judges_again_only_the_hosts_that_have_changed(api):
    for number in range(6):
        api.provider(f"host{number}", VCPU=40 + number)
    for number in range(8):
        api.claim(f"job{number}", {"host0": {"VCPU": 1}})
    first = schedule(api, {"VCPU": 2})

    with mock.patch.object(judge, "try_all", wraps=judge.try_all) as trying:
        again = schedule(api, {"VCPU": 2})
        tight(api, "one more", {"VCPU": 2})
        schedule(api, {"VCPU": 2})

    assert again == first
    assert [len(call.args[0].host_labels) for call in trying.call_args_list] == [1]


@pytest.mark.parametrize(("usual", "best"), [(4, "six"), (3, "five")])
def test_a_new_worker_leaves_room_in_the_size_that_the_fleet_is_asked_for(make_api, usual, best):
    """Two CPUs leave 3 of 5 or 4 of 6. The other consumers came by another route and worker."""
    api = make_api()
    for name, total in ("five", 5), ("six", 6), ("busy", 8 * usual):
        api.provider(name, PCPU=total)
    for number in range(8):
        api.claim(f"usual{number}", {"busy": {"PCPU": usual}})

    assert tight(make_api(), "job", {"PCPU": 2})["host"]["name"] == best


@pytest.mark.parametrize(("usual", "best"), [(4, "six"), (3, "five")])
@pytest.mark.parametrize(
    ("traits", "fields"),
    [([NUMA], {"topology_policy": "single-numa-node"}), ([], {"unsplit": ["PCPU"]})],
    ids=["NUMA nodes", "devices"],
)
def test_tight_chooses_in_the_same_way_inside_a_host(make_api, usual, best, traits, fields):
    api = make_api()
    api.provider("busy", PCPU=8 * usual)
    schedule(api, {"PCPU": usual}, "abcdefgh", strategy="tight", **fields)
    api.provider("host")
    for name, total in ("five", 5), ("six", 6):
        api.provider(name, "host", traits, PCPU=total)

    assert api.by_name(tight(make_api(), "job", {"PCPU": 2}, **fields)) == {best: {"PCPU": 2}}


@pytest.mark.usefixtures("verified")
def test_workers_that_race_under_tight_fill_the_fleet_exactly(make_api):
    workers = [make_api() for _ in range(2)]
    for number in range(3):
        workers[0].provider(f"host{number}", PCPU=4)

    def claim(number):
        body = schedule_body({"PCPU": 2}, [f"job{number}"], strategy="tight")
        return lambda: workers[number % 2].post("/schedule", body).status_code

    assert sorted(race(*map(claim, range(8)))) == [200] * 6 + [409] * 2


def test_the_default_strategy_is_a_setting_and_a_repeat_outlasts_a_change_of_it(make_api):
    api, packing = (make_api(default_strategy=each) for each in (Strategy.SPREAD, Strategy.PACK))
    api.provider("small", PCPU=4)
    api.provider("large", PCPU=8)

    assert hosts_of(schedule(packing, {"PCPU": 1}, limit=1)) == ["small"]
    assert hosts_of(schedule(packing, {"PCPU": 1}, limit=1, strategy="spread")) == ["large"]
    assert hosts_of(schedule(api, {"PCPU": 1}, ["job"])) == ["large"]
    assert hosts_of(schedule(packing, {"PCPU": 1}, ["job"])) == ["large"]


def test_small_jobs_leave_a_whole_host_for_a_large_one_by_default(api):
    for name in "a", "b":
        api.provider(name, PGPU=8)
    for number in range(4):
        schedule(api, {"PGPU": 1}, [f"small{number}"])

    assert hosts_of(schedule(api, {"PGPU": 8}, ["large"])) == ["b"]


@each_strategy
def test_hosts_keeps_the_choice_to_the_roots_named(api, strategy):
    for name in "a", "b", "c":
        api.provider(name)
        api.provider(f"{name}:node", name, PCPU=4)
    names = ["c", "a", "c", "b:node", "B", "gone"]

    assert {*hosts_of(schedule(api, {"PCPU": 1}, hosts=names, strategy=strategy))} == {"a", "c"}
    assert how_many(api, {"PCPU": 1}, hosts=names) == 8
    assert not schedule(api, {"PCPU": 1}, hosts=["a"], in_tree=uuid_of("b"))
    assert no_fit(api, {"PCPU": 1}, ["job"], hosts=["gone"])["near_misses"] == [
        "No host is named gone"
    ]


def test_a_count_shares_out_a_shared_disk_and_stops_at_its_limit(api):
    for name in "a", "b":
        api.provider(name, aggregates=["shared"], VCPU=4, MEMORY_MB=10**6)
    api.provider("disk", None, [SHARES], ["shared"], DISK_GB=50)

    assert how_many(api, {"VCPU": 1, "DISK_GB": 10}) == 5
    assert how_many(api, {"MEMORY_MB": 1}) == MOST_COUNTED
    assert how_many(api, {"VCPU": 5}) == 0
    assert "how_many" not in api.post("/schedule", schedule_body({"VCPU": 1})).json


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"consumers": ["job"], "count": True}, "it is for a dry run"),
        ({"count": 1}, "count"),
        ({"hosts": []}, "hosts"),
        ({"hosts": "a"}, "hosts"),
        ({"same_aggregate": []}, "same_aggregate"),
        ({"same_aggregate": ["rack"]}, "same_aggregate"),
    ],
)
def test_a_bad_field_is_named(api, fields, cause):
    refused = api.post("/schedule", schedule_body({"PCPU": 1}, **fields), expect=400)

    assert cause in error_of(refused)["detail"]


@each_strategy
@pytest.mark.parametrize("seed", effort.seeds(3))
def test_counts_and_gangs_agree_with_a_count_of_every_host_and_rack(api, strategy, seed):
    rng, nodes, racks = random.Random(seed), {}, {}
    for host in "abcdef":
        nodes[host], racks[host] = rng.choices(range(1, 8), k=2), {*rng.choices(RACKS, k=2)}
        api.provider(host, aggregates=racks[host])
        for number, total in enumerate(nodes[host]):
            api.provider(f"{host}{number}", host, [NUMA], PCPU=total)
    totals = {"any": sum, "same-host": max, "different-hosts": lambda each: sum(map(bool, each))}

    for affinity, asked in itertools.product(totals, [[], RACKS[:1], RACKS]):
        size, named = rng.randint(2, 4), rng.sample([*nodes], rng.randint(3, 6))
        room = {host: sum(total // size for total in nodes[host]) for host in named}
        sets = [[e for e in named if rack in racks[e]] for rack in asked] or [named]
        most = max(totals[affinity]([0, *map(room.get, some)]) for some in sets)
        fields = {"affinity": affinity, "hosts": named, "strategy": strategy}
        fields |= {"topology_policy": "single-numa-node"} | (
            {"same_aggregate": asked} if asked else {}
        )
        consumers = [f"job{number}" for number in range(most + 1)]

        assert how_many(api, {"PCPU": size}, **fields) == most
        no_fit(api, {"PCPU": size}, consumers, **fields)
        used = {*hosts_of(schedule(api, {"PCPU": size}, consumers[1:], **fields))}
        assert any(used <= {*some} for some in sets)
        for each in consumers[1:]:
            api.delete(f"/allocations/{uuid_of(each)}", expect=204)
