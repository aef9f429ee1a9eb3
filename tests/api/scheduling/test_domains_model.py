"""Gangs on a topology, compared with a brute force over every set of leaves."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

import pytest

from tests.support.calls.api import error_of
from tests.support.calls.scheduling import (
    NO_FIT,
    NUMA,
    SHARES,
    domains_of,
    hosts_of,
    schedule_body,
    set_topology,
)
from tests.support.oracles.effort import seeds

LEVELS = ["pod", "block", "rack"]
FAST = "CUSTOM_FAST"


class Fleet:
    """Hosts of mixed sizes, some partly used. Their sums promise more than some of them hold."""

    def __init__(self, api, rng):
        self.levels = LEVELS[rng.randint(0, 2) :]
        paths = {
            tuple(
                f"{level[0]}{rng.randint(1, 9 if len(self.levels) == 1 else 3)}"
                for level in self.levels
            )
            for _ in range(rng.randint(3, 9))
        }
        self.path_of, self.free, self.fast, self.disk_of, self.disks = {}, {}, set(), {}, {}
        has_disks = rng.random() < 0.4
        reaches = {path[0]: rng.randint(1, 3) for path in sorted(paths)}
        for path in sorted(paths):
            disk = path[: reaches[path[0]]] if has_disks else None
            if disk and disk not in self.disks:
                self.disks[disk] = rng.randint(1, 7)
                api.provider(str(disk), None, [SHARES], [str(disk)], DISK_GB=self.disks[disk])
            for _ in range(rng.randint(1, 3)):
                self._add_host(api, rng, path, disk)
        hosts = {"/".join(e): ",".join(h for h, p in self.path_of.items() if p == e) for e in paths}
        set_topology(api, self.levels, dict(rng.sample(sorted(hosts.items()), len(hosts))))

    def _add_host(self, api, rng, path, disk):
        host = f"n{len(self.path_of)}"
        self.path_of[host], self.disk_of[host] = path, disk
        api.provider(host, aggregates=[str(disk)] if disk else [])
        for number in range(rng.randint(1, 2)):
            node, total = f"{host}:numa{number}", rng.choice([2, 4, 5, 8])
            traits = [NUMA, FAST] if rng.random() < 0.7 or not self.fast else [NUMA]
            api.provider(node, host, traits, PCPU=total)
            self.free[host, number] = total - (used := rng.choice([0, 0, 1, total]))
            self.fast |= {(host, number)} if FAST in traits else set()
            if used:
                api.claim(f"on {node}", {node: {"PCPU": used}})

    def holds(self, size, fields):
        """How many consumers each host holds by itself."""
        found = Counter()
        for (host, number), free in self.free.items():
            if "required" not in fields or (host, number) in self.fast:
                found[host] += free // size
        most = 1 if fields.get("affinity") == "different-hosts" else 99
        domain = tuple(fields["domain"].split("/")) if "domain" in fields else ()
        return {
            host: min(count, most)
            for host, count in found.items()
            if self.path_of[host][: len(domain)] == domain
        }


class Rules(NamedTuple):
    """Each level is the length of its domains' paths."""

    within: int
    apart: int
    slices: int
    size: int

    def are_met_by(self, paths):
        runs = [paths[at : at + self.size] for at in range(0, len(paths), self.size)]
        return (
            len({each[: self.within] for each in paths}) == 1
            and (not self.apart or len({each[: self.apart] for each in paths}) == len(paths))
            and all(len({each[: self.slices] for each in run}) == 1 for run in runs)
        )


def random_request(rng, fleet):
    depths, fields = range(len(fleet.levels) + 1), {"topology_policy": "single-numa-node"}
    within, slices, apart = (rng.choice(depths) * (rng.random() < 0.45) for _ in range(3))
    apart *= apart > max(within, slices)
    rules = Rules(within, apart, slices, rng.randint(2, 3) if slices else 1)
    for key, depth in ("within", within), ("apart", apart):
        fields |= {key: fleet.levels[depth - 1]} if depth else {}
    fields |= {"slice": {"size": rules.size, "within": fleet.levels[slices - 1]}} if slices else {}
    fields |= {"strategy": rng.choice(["tight", "tight", "pack", "spread"])}
    fields |= {"required": [FAST]} if rng.random() < 0.4 else {}
    fields |= {"affinity": "different-hosts"} if rng.random() < 0.2 else {}
    fields |= {"domain": rng.choice([*fleet.path_of.values()])[0]} if rng.random() < 0.15 else {}
    return rules, fields


def most_in(fleet, leaves, holds, rules):
    """The largest gang on some leaves. Every way to share it among them is tried."""
    room = [sum(n for host, n in holds.items() if fleet.path_of[host] == e) for e in leaves]
    states = {(): 0}  # by what is on each disk, and in each domain of the slices and of `apart`
    for leaf, most in zip(leaves, room, strict=True):
        (disk,) = {fleet.disk_of[host] for host, path in fleet.path_of.items() if path == leaf}
        keys = [("slices", leaf[: rules.slices]), ("disk", disk)]
        keys += [("apart", leaf[: rules.apart])] if rules.apart else []
        limits = {keys[1]: fleet.disks.get(disk, 99), **dict.fromkeys(keys[2:], 1)}
        later = {}
        for (state, total), taken in itertools.product(states.items(), range(most + 1)):
            sums = Counter(dict(state)) + Counter(dict.fromkeys(keys, taken))
            if all(sums[key] <= limit for key, limit in limits.items()):
                sums[keys[0]] %= rules.size
                sums[keys[1]] *= bool(disk)
                key = tuple(sorted((+sums).items()))
                later[key] = max(later.get(key, 0), total + taken)
        states = later
    return max(n for state, n in states.items() if all(k != "slices" for (k, _), _ in state))


def domain_counts(paths):
    return [len({each[:depth] for each in paths}) for depth in range(1, len(paths[0]) + 1)]


def best_of(fleet, holds, rules, count):
    """The largest gang, and the fewest domains for `count` consumers or None."""
    leaves = sorted({fleet.path_of[host] for host, most in holds.items() if most})
    together = [[*own] for _, own in itertools.groupby(leaves, lambda e: e[: rules.within])]
    most = max((most_in(fleet, each, holds, rules) for each in together), default=0)
    sets = (
        e for own in together for n in range(len(own)) for e in itertools.combinations(own, n + 1)
    )
    fitting = (
        e for e in sorted(sets, key=domain_counts) if most_in(fleet, e, holds, rules) >= count
    )
    return most, domain_counts(next(fitting)) if most >= count else None


@pytest.mark.parametrize("seed", seeds(10))
def test_gangs_and_counts_agree_with_a_brute_force(api, seed):
    rng = random.Random(seed)
    fleet = Fleet(api, rng)
    for number in range(10):
        (rules, fields), size = random_request(rng, fleet), rng.randint(1, 4)
        resources = {"PCPU": size} | ({"DISK_GB": 1} if fleet.disks else {})
        names = [f"{number}.{n}" for n in range(rules.size * rng.randint(1, 9 // rules.size))]
        most, fewest = best_of(fleet, fleet.holds(size, fields), rules, len(names))

        counted = api.post("/schedule", schedule_body(resources, count=True, **fields), expect=200)
        answer = api.post("/schedule", schedule_body(resources, names, **fields))

        assert (counted.json["how_many"], counted.json["how_many_exact"]) == (most, True), fields
        if not fewest:
            assert (error := error_of(answer))["code"] == NO_FIT, fields
            assert not most or f" {most} of the " in error["explanation"]["near_misses"][0]
            continue
        assert answer.status_code == 200, fields
        paths = [fleet.path_of[host] for host in hosts_of(answer.json["placements"])]
        assert domains_of(answer.json["placements"]) == ["/".join(each) for each in paths]
        assert rules.are_met_by(paths), fields
        if fields["strategy"] != "spread":
            assert domain_counts(paths) == fewest, fields
        for each in answer.json["placements"]:
            api.delete(f"/allocations/{each['consumer']}", expect=204)
