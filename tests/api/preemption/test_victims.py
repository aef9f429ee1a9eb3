"""Victims make the whole request fit, and are the fewest and then the newest."""

import itertools
import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.preemption import lend, preempt, release, uuids
from tests.support.calls.scheduling import (
    NUMA,
    SHARES,
    SSL,
    domains_of,
    hosts_of,
    numa_host,
    schedule_body,
    set_topology,
)
from tests.support.oracles.effort import seeds

pytestmark = pytest.mark.usefixtures("verified")
ONE_NODE = {"topology_policy": "single-numa-node"}
FOUR = {"VCPU": 4}


def full_hosts(api, **sizes_by_host):
    """Hosts of 4 VCPU that consumers named `a0`, `a1` and so on have, from the oldest on."""
    for host, sizes in sizes_by_host.items():
        api.provider(host, VCPU=4)
        for number, size in enumerate(sizes):
            lend(api, {"VCPU": size}, f"{host}{number}", host)


def carry_out(api, resources, names=("urgent",), **fields):
    """Return the victims of a request, and its placements once those have left."""
    victims = preempt(api, resources, names, **fields)["victims"]
    release(api, *victims)
    return victims, preempt(api, resources, names, expect=200, **fields)["placements"]


def test_a_dry_run_lists_the_fewest_first_and_then_the_newest(api):
    full_hosts(api, a=[4], b=[4], c=[2, 2], d=[2, 2], e=[1, 1, 1, 1])

    placements = preempt(api, FOUR, [], limit=4, expect=200)["placements"]

    assert hosts_of(placements) == ["b", "a", "d", "c"]
    assert [each["victim_count"] for each in placements] == [1, 1, 2, 2]


def test_the_victims_free_one_numa_node(api):
    api.provider("host")
    for node in "01":
        api.provider(f"numa{node}", "host", [NUMA, f"CUSTOM_NODE_{node}"], PCPU=4)
    for name, node in ("oldest", 0), ("older", 1), ("newer", 1), ("newest", 0):
        lend(api, {"PCPU": 2}, name, required=[f"CUSTOM_NODE_{node}"])

    (anywhere,) = preempt(api, {"PCPU": 4}, [], expect=200)["placements"]
    victims, (placement,) = carry_out(api, {"PCPU": 4}, **ONE_NODE)

    assert anywhere["victims"] == uuids("newer", "newest")
    assert victims == uuids("older", "newer")
    assert api.by_name(placement) == {"numa1": {"PCPU": 4}}


@pytest.mark.parametrize("is_of_pool", [False, True])
def test_sums_rule_out_hosts_whose_victims_are_on_both_nodes(make_api, is_of_pool):
    api = make_api()
    hosts = [f"h{number}" for number in range(12)]
    for host in hosts:
        api.provider(host)
        for node in f"{host}:0", f"{host}:1":
            api.provider(node, host, [NUMA])
            api.provider(f"{node}:switch", node)
            for gpu in range(3):
                api.provider(f"{node}:gpu{gpu}", f"{node}:switch", PGPU=1)
        if host != "h0":
            api.claim(f"on {host}", {f"{host}:{node}:gpu0": {"PGPU": 1} for node in "01"})
        for number in range(6 if host == "h0" else 4):
            lend(api, {"PGPU": 1}, f"{host}.{number}", host)
    if is_of_pool:
        api.put("/pools/aligned", {"hosts": "h[0-11]"} | ONE_NODE, expect=200)

    # That budget is too small to load the others.
    answer = preempt(make_api(search_budget=3000), {"PGPU": 3}, **({} if is_of_pool else ONE_NODE))

    assert set(answer["victims"]) < set(uuids(*(f"h0.{number}" for number in range(6))))


def test_the_victim_has_the_device_with_the_trait(api):
    api.provider("host")
    api.provider("ssl", "host", [SSL], FPGA_CONTEXT=1)
    api.provider("plain", "host", FPGA_CONTEXT=1)
    lend(api, {"FPGA_CONTEXT": 1}, "on ssl", required=[SSL])
    lend(api, {"FPGA_CONTEXT": 1}, "on plain")

    assert carry_out(api, {"FPGA_CONTEXT": 1}, required=[SSL])[0] == uuids("on ssl")


def test_the_victim_leaves_a_whole_core(api):
    numa_host(api, "host", [4])
    api.put(f"/resource_providers/{uuid_of('host:numa0')}/cpus", {"cores": [[0, 1], [2, 3]]})
    lend(api, {"PCPU": 1}, "beside a free thread")
    api.claim("nova", {"host:numa0": {"PCPU": 2}})
    api.put("/pools/whole", {"hosts": "host", "full_cores_only": True}, expect=200)

    victims, (placement,) = carry_out(api, {"PCPU": 2})

    assert (victims, placement["cpus"]) == (uuids("beside a free thread"), {"app": "0-1"})


def test_a_pod_preempts_as_the_kubelet_lays_it_out(api):
    numa_host(api, "host", [4, 2])
    lend(api, {"PCPU": 3}, "victim", **ONE_NODE)
    body = schedule_body({}, ["pod"], preempt=True)
    del body["groups"]
    body["containers"] = [{"name": "app", "resources": {"PCPU": 3}}]

    assert api.post("/schedule", body, expect=202).json["victims"] == uuids("victim")
    release(api, "victim")
    api.post("/schedule", body, expect=200)


def test_a_gang_costs_all_its_members(api):
    full_hosts(api, a=[2, 2], b=[], c=[], d=[])
    lend(api, FOUR, ["one", "two", "three"])

    assert preempt(api, FOUR)["victims"] == uuids("a0", "a1")


def test_a_gang_takes_one_gang_rather_than_more_single_victims(api):
    names = [f"rank {number}" for number in range(40)]
    full_hosts(api, **{f"g{number}-": [] for number in range(40)})
    lend(api, FOUR, names)
    full_hosts(api, **{f"s{number}-": [2, 2] for number in range(24)})

    assert preempt(api, FOUR, [f"new {n}" for n in range(24)])["victims"] == uuids(*names)


@pytest.mark.parametrize(("ttl", "status"), [(60, 202), (600, 409)])
def test_a_host_whose_maintenance_is_near_comes_last_and_must_be_free_in_time(api, ttl, status):
    full_hosts(api, a=[2, 2], b=[])
    lend(api, FOUR, "b0", "b", ttl=ttl)
    soon = datetime.now(UTC) + timedelta(minutes=5)
    api.put("/maintenance/fans", {"hosts": "b", "start": soon.isoformat()}, expect=200)

    assert preempt(api, FOUR)["victims"] == uuids("a0", "a1")
    last = preempt(api, FOUR, ["second"], expect=status)
    assert last.get("victims") == uuids("b0") or "maintenance" in last["explanation"]["hint"]


GANGS = {
    "anywhere": ({}, 2, ["a0", "f0"]),
    "in one rack": ({"within": "rack"}, 2, ["a0", "b0", "b1"]),
    "in one domain": ({"domain": "r2"}, 2, ["c0", "c1", "d0", "d1"]),
    "apart": ({"apart": "rack"}, 3, ["a0", "d0", "d1", "f0"]),
    "in slices": (
        {"slice": {"size": 2, "within": "rack"}},
        4,
        ["a0", "b0", "b1", "c0", "c1", "d0", "d1"],
    ),
}


@pytest.mark.parametrize(("rules", "count", "expected"), GANGS.values(), ids=list(GANGS))
@pytest.mark.parametrize("more_hosts", [0, 34], ids=["exactly", "greedily"])
def test_a_gang_keeps_to_its_domains(api, rules, count, expected, more_hosts):
    full_hosts(api, a=[4], b=[2, 2], c=[2, 2], d=[2, 2], e=[1] * 4, f=[4])
    others = [f"x{number}-" for number in range(more_hosts)]
    full_hosts(api, **dict.fromkeys(others, ()))
    if others:
        lend(api, {"VCPU": 1}, [f"small {number}" for number in range(4 * more_hosts)])
    racks = {"r1": "a,b", "r2": "c,d", "r3": "e,f", "r4": "x[0-99]-"}
    set_topology(api, ["rack"], racks)

    victims, placements = carry_out(api, FOUR, [f"rank {n}" for n in range(count)], **rules)

    assert victims == uuids(*expected)
    assert len(set(domains_of(placements))) == {"apart": 3, "within": 1, "domain": 1}.get(
        next(iter(rules), ""), 2
    )


def test_a_gang_on_one_host(api):
    full_hosts(api, a=[2, 1, 1], b=[2, 2], c=[1, 1, 1])

    victims, placements = carry_out(api, {"VCPU": 2}, ["one", "two"], affinity="same-host")

    assert (victims, hosts_of(placements)) == (uuids("b0", "b1"), ["b", "b"])


@pytest.fixture
def shared_disk(api):
    api.provider("disk", traits=[SHARES], aggregates=["storage"], DISK_GB=10)
    for name in "ab":
        api.provider(name, aggregates=["storage"], VCPU=4)


def test_a_shared_disk_is_freed_by_a_victim_on_another_host(api, shared_disk):
    lend(api, {"VCPU": 1, "DISK_GB": 6}, "large", "a")
    lend(api, {"VCPU": 1, "DISK_GB": 4}, "small", "a")

    assert carry_out(api, {"VCPU": 4, "DISK_GB": 5}, hosts=["b"])[0] == uuids("large")


def test_one_victim_frees_both_the_host_and_the_shared_disk(api, shared_disk):
    lend(api, {"VCPU": 4, "DISK_GB": 10}, "both", "a")
    lend(api, FOUR, "newer", "b")
    for name in "cdefgh":
        api.provider(name, aggregates=["storage"], VCPU=4)
        lend(api, FOUR, f"on {name}", name)

    assert carry_out(api, {"VCPU": 4, "DISK_GB": 5})[0] == uuids("both")


def test_a_gang_uses_the_host_of_the_victim_that_frees_the_disk(api, shared_disk):
    api.provider("c", aggregates=["storage"], VCPU=4)
    lend(api, {"VCPU": 4, "DISK_GB": 10}, "both", "a")
    lend(api, FOUR, "older", "b")
    lend(api, FOUR, "newer", "c")

    victims, _ = carry_out(api, {"VCPU": 4, "DISK_GB": 5}, ["one", "two"])

    assert victims == uuids("both", "newer")


def test_a_gang_on_hosts_of_which_one_shares_all_that_it_has(api):
    api.provider("a", traits=[SHARES], aggregates=["storage"], MEMORY_MB=4, DISK_GB=4)
    for name in "bc":
        api.provider(name, aggregates=["storage"], MEMORY_MB=4)
    lend(api, {"MEMORY_MB": 4, "DISK_GB": 2}, "victim", "c")

    victims, _ = carry_out(api, {"MEMORY_MB": 4, "DISK_GB": 1}, ["one", "two", "three"])

    assert victims == uuids("victim")


@pytest.mark.parametrize("disk", [960, 99_999], ids=["full", "ample"])
def test_many_holders_of_a_shared_disk_cost_few_steps(make_api, disk):
    api = make_api(search_budget=60_000)
    api.provider("disk", traits=[SHARES], aggregates=["storage"], DISK_GB=disk)
    for host in range(12):
        api.provider(f"h{host}", aggregates=["storage"], VCPU=8)
    for number in range(96):
        lend(api, {"VCPU": 1, "DISK_GB": 10}, f"job {number}", strategy="pack")
    gang = [f"rank {number}" for number in range(6)]

    assert preempt(api, {"VCPU": 8, "DISK_GB": 80}, gang)["victim_count"] == 48
    release(api, gang[0])
    assert preempt(api, {"VCPU": 1, "DISK_GB": 10}, ["small"])["victim_count"] == 1
    (first, *_) = preempt(api, {"VCPU": 8, "DISK_GB": 700}, [], expect=200)["placements"]
    assert first["victim_count"] == (70 if disk == 960 else 8)


def test_the_choice_follows_what_other_workers_write(make_api):
    api, other = make_api(), make_api()
    full_hosts(api, a=[2, 2], b=[1] * 4)
    assert hosts_of(preempt(api, FOUR, [], limit=1, expect=200)["placements"]) == ["a"]

    release(other, "b0", "b1", "b2", "b3")
    lend(other, FOUR, "whole", "b")

    assert preempt(api, FOUR)["victims"] == uuids("whole")


class RandomFleet:
    """Hosts of two NUMA nodes, with claims that are preemptible, in gangs, or neither."""

    def __init__(self, api, chance):
        self.hosts, self.units = [f"h{number}" for number in range(chance.randint(2, 4))], []
        self.free = {}
        for host in self.hosts:
            api.provider(host)
            for node in f"{host}:0", f"{host}:1":
                api.provider(node, host, [NUMA], PCPU=6)
                self.free[node] = 6
        set_topology(api, ["rack"], {"r0": "h0,h2", "r1": "h1,h3"})
        for number in range(16):
            names = [f"{number}.{each}" for each in range(chance.choice([1, 1, 1, 2, 3]))]
            is_lent = chance.random() < 0.75 and len(self.units) < 9
            fields = {"preemptible": True, "ttl": 60} if is_lent else {}
            fields |= ONE_NODE | {"strategy": chance.choice(["pack", "spread"])}
            body = schedule_body({"PCPU": chance.randint(1, 4)}, names, **fields)
            placed = api.post("/schedule", body).json.get("placements", [])
            held = [(node, e["PCPU"]) for own in placed for node, e in api.by_name(own).items()]
            for node, amount in held:
                self.free[node] -= amount
            self.units += [(names, held)] if placed and is_lent else []

    def fits(self, gone, size, count, rules):
        free = dict(self.free)
        for node, amount in (each for _, held in gone for each in held):
            free[node] += amount
        nodes = [[free[f"{host}:{node}"] for node in "01"] for host in self.hosts]
        is_split = "topology_policy" not in rules
        copies = [sum(e) // size if is_split else sum(n // size for n in e) for e in nodes]
        if rules.get("affinity") == "different-hosts":
            copies = [min(1, each) for each in copies]
        racks = [sum(copies[0::2]), sum(copies[1::2])]
        if rules.get("affinity") == "same-host":
            return max(copies) >= count
        if "apart" in rules:
            return sum(map(bool, racks)) >= count
        return (max(racks) if "within" in rules else sum(racks)) >= count

    def best_victims(self, *request):
        """Return the fewest, and of those the ones whose oldest is the newest, or None."""
        numbers = range(len(self.units))
        subsets = (e for n in range(len(numbers) + 1) for e in itertools.combinations(numbers, n))
        fitting = [e for e in subsets if self.fits([self.units[at] for at in e], *request)]
        if not fitting:
            return None
        best = min(fitting, key=lambda e: (len(self.names(e)), [-at for at in e]))
        return uuids(*self.names(best))

    def names(self, numbers):
        return [name for at in numbers for name in self.units[at][0]]


RULES = [{}, {"within": "rack"}, {"apart": "rack"}]
RULES += ({"affinity": each} for each in ("same-host", "different-hosts"))


@pytest.mark.parametrize("seed", seeds(6))
def test_the_victims_are_those_of_a_brute_force(api, seed):
    chance = random.Random(seed)
    fleet = RandomFleet(api, chance)
    for size, policy in itertools.product((3, 4, 6), ({}, ONE_NODE)):
        dry_run = preempt(api, {"PCPU": size}, [], expect=200, **policy)["placements"]
        assert (dry_run[0]["victims"] if dry_run else None) == fleet.best_victims(size, 1, policy)
    size, count = chance.randint(2, 6), chance.randint(2, 3)
    rules = chance.choice(RULES) | chance.choice([{}, ONE_NODE])
    request = {"PCPU": size}, [f"rank {number}" for number in range(count)]

    if expected := fleet.best_victims(size, count, rules):
        assert carry_out(api, *request, **rules)[0] == expected
    else:
        preempt(api, *request, expect=409 if expected is None else 200, **rules)
