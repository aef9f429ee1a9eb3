"""Many consumers at once: gangs, claims that are sent again, and racing schedulers."""

import functools
from collections import Counter

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import (
    NO_FIT,
    SHARES,
    hosts_of,
    no_fit,
    numa_host,
    schedule,
    schedule_body,
)
from tests.support.storage import databases
from tests.support.storage.racing import overtake, race

CPU = {"VCPU": 1}


def pods(count):
    return [f"pod{number}" for number in range(count)]


@pytest.fixture
def fleet(api):
    for name, cpus in {"small": 2, "middle": 4, "large": 6}.items():
        api.provider(name, aggregates=["san"], VCPU=cpus)


def test_a_gang_of_a_thousand_fills_the_fleet_exactly(api, statements):
    for number in range(4):
        api.provider(f"host{number}", VCPU=250)
    statements.clear()

    placements = schedule(api, CPU, pods(1000))

    assert len(statements) < 25
    assert [each["consumer"] for each in placements] == [*map(uuid_of, pods(1000))]
    assert [api.usages(f"host{number}") for number in range(4)] == [{"VCPU": 250}] * 4


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize(
    ("count", "fields", "expected"),
    [
        (6, {"strategy": "spread"}, {"small": 1, "middle": 2, "large": 3}),
        (6, {"strategy": "pack"}, {"small": 2, "middle": 4}),
        (3, {"strategy": "pack", "affinity": "same-host"}, {"middle": 3}),
        (5, {"affinity": "same-host"}, {"large": 5}),
        (
            3,
            {"strategy": "pack", "affinity": "different-hosts"},
            {"small": 1, "middle": 1, "large": 1},
        ),
    ],
)
def test_strategy_and_affinity(api, count, fields, expected):
    assert Counter(hosts_of(schedule(api, CPU, pods(count), **fields))) == expected
    assert {host: api.usages(host)["VCPU"] for host in expected} == expected


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize(
    ("affinity", "most", "where"),
    [
        ("any", 12, ""),
        ("same-host", 6, " on one host"),
        ("different-hosts", 3, " on different hosts"),
    ],
)
def test_a_gang_that_is_one_too_many_gets_nothing(api, database, affinity, most, where):
    before = database.read(databases.contents)

    explanation = no_fit(api, CPU, pods(most + 1), affinity=affinity)

    assert explanation["blocked_by"] == f"room for all {most + 1} consumers{where}"
    assert explanation["near_misses"] == [f"Only {most} of the {most + 1} consumers fit"]
    assert not explanation["ever_fits"]
    assert database.read(databases.contents) == before


@pytest.mark.usefixtures("fleet")
def test_a_gang_counts_what_it_takes_of_a_shared_pool(api):
    api.provider("pool", traits=[SHARES], aggregates=["san"], DISK_GB=45)
    wanted = CPU | {"DISK_GB": 10}

    assert no_fit(api, wanted, pods(5))["near_misses"] == ["Only 4 of the 5 consumers fit"]
    schedule(api, wanted, pods(4))

    assert api.usages("pool") == {"DISK_GB": 40}
    assert no_fit(api, wanted, ["late"])["ever_fits"]


@pytest.mark.usefixtures("fleet")
def test_a_claim_that_is_sent_again_changes_nothing(api, database):
    first = schedule(api, CPU, pods(12), ttl=600)
    before = database.read(databases.contents)

    assert schedule(api, CPU, pods(12), ttl=600) == first
    assert schedule(api, CPU, pods(12)[::-1], ttl=600, strategy="spread") == first[::-1]
    assert database.read(databases.contents) == before


@pytest.mark.usefixtures("fleet")
@pytest.mark.usefixtures("verified")
def test_a_consumer_that_holds_something_else_is_refused(api, database):
    schedule(api, CPU, ["scheduled", "resized"])
    api.claim("resized", {"large": {"VCPU": 2}}, generation=1)
    api.claim("claimed", {"large": CPU})
    before = database.read(databases.contents)

    for body in (
        schedule_body({"VCPU": 2}, ["scheduled"]),
        schedule_body(CPU, ["scheduled"], ttl=60),
        schedule_body(CPU, ["scheduled", "new"]),
        schedule_body(CPU, ["resized"]),
        schedule_body(CPU, ["claimed"]),
    ):
        error = error_of(api.post("/schedule", body, expect=409))
        assert error["code"] == "placement.schedule.consumer_taken"
        assert body["consumers"][0]["uuid"] in error["detail"]
    assert database.read(databases.contents) == before


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("overlap", [overtake, lambda _, *calls: race(*calls, *calls)])
def test_a_claim_that_is_sent_twice_at_once_is_made_once(api, database, count, overlap):
    send = functools.partial(schedule, api, CPU, pods(count))

    first, *others = overlap(database, send, send)

    assert others == [first] * len(others)
    assert sum(api.usages(host)["VCPU"] for host in ("small", "middle", "large")) == count


@pytest.mark.parametrize(
    ("strategy", "gang"), [("spread", 1), ("pack", 1), ("spread", 2), ("tight", 2)]
)
@pytest.mark.usefixtures("verified")
def test_sixteen_racing_schedulers_fill_the_fleet_to_the_last_unit(make_api, strategy, gang):
    workers = [make_api(), make_api()]
    api = workers[0]
    for number in range(4):
        numa_host(api, f"host{number}", [4, 4])
    nodes = [f"host{number}:numa{node}" for number in range(4) for node in range(2)]

    def scheduler(number):
        placed = 0
        while True:
            names = [f"pod {number} {placed + member}" for member in range(gang)]
            body = schedule_body(
                {"PCPU": 1}, names, strategy=strategy, topology_policy="single-numa-node"
            )
            response = workers[number % 2].post("/schedule", body)
            if response.status_code != 200:
                assert error_of(response)["code"] == NO_FIT
                # Nothing is released, so any room that is left now was there at the refusal.
                assert api.offers("resources=PCPU:1") == []
                return placed
            placed += gang

    placed = race(*(functools.partial(scheduler, number) for number in range(16)))

    assert sum(placed) == 32
    assert [api.usages(node) for node in nodes] == [{"PCPU": 4}] * 8
