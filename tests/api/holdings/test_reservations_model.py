"""Random bookings and claims, beside a model that counts every inventory in every hour."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from placement.db.tables import inventories
from placement.service import verify
from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import uuid_of
from tests.support.calls.reservations import NOT_ACTIVE, Diary
from tests.support.calls.scheduling import NO_FIT, NUMA, SHARES, SSL, schedule_body
from tests.support.oracles import effort

SEEDS = effort.seeds(3)
STEPS, HOURS = 90, 60
RACKS = "left", "right"


@dataclass
class Booked:
    start: int
    end: int
    copies: list  # each a Counter by provider name and class
    consumers: dict = field(default_factory=dict)  # the copy of each


class Model:
    def __init__(self, api, database, chance):
        self.api, self.diary, self.chance = api, Diary(api, database), chance
        self.capacity, self.nodes, self.claims, self.booked = {}, {}, {}, {}
        self.add("disk", None, [SHARES], ["storage"], DISK_GB=chance.choice([8, 100]))
        for number in range(4):
            self.add(host := f"h{number}", None, [], ["storage", RACKS[number % 2]])
            for node in (f"{host}:0", f"{host}:1"):
                self.add(node, host, [NUMA], [], PCPU=chance.choice([3, 4]))
                slots = [f"{node}:{kind}" for kind in ("ssl", "plain") if chance.random() < 0.6]
                for slot in slots:
                    self.add(slot, node, [SSL] * slot.endswith("ssl"), [], FPGA_CONTEXT=1)
                self.nodes.setdefault(host, []).append([node, *slots])

    def add(self, name, parent, traits, aggregates, **amounts):
        self.api.provider(name, parent, traits, aggregates, **amounts)
        self.capacity |= {(name, each): total for each, total in amounts.items()}

    def free(self, start, end):
        """What each inventory has free in the fullest of these hours."""
        claimed, fullest = sum(self.claims.values(), Counter()), Counter()
        for hour in range(start, end):
            during = (each for each in self.booked.values() if each.start <= hour < each.end)
            fullest |= sum((copy for each in during for copy in each.copies), Counter())
        return {key: total - claimed[key] - fullest[key] for key, total in self.capacity.items()}

    def free_for_ever(self):
        return self.free(self.diary.hour, max((e.end for e in self.booked.values()), default=0))

    def fits(self, free, resources, count, fields):
        def copies(names):
            usable = [each for each in names if not ("required" in fields and "plain" in each)]
            own = ((name, n) for name, n in resources.items() if name != "DISK_GB")
            return min(sum(free.get((e, name), 0) for e in usable) // n for name, n in own)

        is_aligned = fields["topology_policy"] == "single-numa-node"
        most = {
            host: sum(map(copies, nodes)) if is_aligned else copies(nodes[0] + nodes[1])
            for host, nodes in self.nodes.items()
        }
        groups = [["h0", "h2"], ["h1", "h3"]] if "same_aggregate" in fields else [most]
        add_up = {"any": sum, "same-host": max, "different-hosts": lambda e: sum(map(bool, e))}
        has_disk = free["disk", "DISK_GB"] >= count * resources.get("DISK_GB", 0)
        totals = (add_up[fields["affinity"]]([most[host] for host in own]) for own in groups)
        return has_disk and max(totals) >= count

    def wish(self):
        pick = self.chance.choice
        resources = pick(
            [{"PCPU": 1}, {"PCPU": 3}, {"FPGA_CONTEXT": 1}, {"FPGA_CONTEXT": 1, "PCPU": 2}]
        )
        fields = {
            "topology_policy": pick(["none", "single-numa-node"]),
            "affinity": pick(["any", "any", "same-host", "different-hosts"]),
            "strategy": pick(["spread", "pack", "tight"]),
        }
        if "FPGA_CONTEXT" in resources:
            fields[pick(["required", "preferred"])] = [SSL]
        if self.chance.random() < 0.2:
            fields["same_aggregate"] = [*map(uuid_of, RACKS)]
        return resources | pick([{}, {}, {"DISK_GB": 2}]), fields

    def amounts(self, placement):
        by_name = self.api.by_name(placement).items()
        return Counter({(name, each): n for name, own in by_name for each, n in own.items()})

    def book(self, name):
        (resources, fields), count = self.wish(), self.chance.randint(1, 4)
        earliest, length = self.chance.random() < 0.6, self.chance.randint(1, 5)
        start = self.diary.hour + self.chance.randint(earliest, 4)
        starts = range(start, start + HOURS)
        first = next(
            (
                at
                for at in starts
                if self.fits(self.free(at, at + length), resources, count, fields)
            ),
            None,
        )
        is_made = first is not None and (earliest or first == start)
        answer = self.diary.book(
            *(name, resources, start, start + length),
            **fields | {"copies": count, "earliest": earliest, "expect": 201 if is_made else 409},
        )
        if is_made:
            assert answer["end"] == self.diary.at(first + length)
            self.booked[name] = Booked(
                first, first + length, [*map(self.amounts, answer["placements"])]
            )
        elif start > self.diary.hour:  # or else the window is not of whole hours
            assert answer["earliest_start"] == (first and self.diary.at(first))

    def claim(self, name):
        resources, fields = self.wish()
        fits = self.fits(self.free_for_ever(), resources, 1, fields)
        body = schedule_body(resources, [name], **fields)
        answer = self.api.post("/schedule", body, expect=200 if fits else 409).json
        if fits:
            self.claims[name] = self.amounts(answer["placements"][0])

    def put(self, name):
        key = provider, resource_class = self.chance.choice(sorted(self.capacity))
        fits = self.free_for_ever()[key] >= 1
        self.api.claim(name, {provider: {resource_class: 1}}, expect=204 if fits else 409)
        if fits:
            self.claims[name] = Counter([key])

    def release(self, _):
        holders = [self.claims, *(each.consumers for each in self.booked.values())]
        if own := self.chance.choice([each for each in holders if each] or [None]):
            self.api.delete(f"/allocations/{uuid_of(own.popitem()[0])}", expect=204)

    def claim_copy(self, name):
        if self.booked:
            chosen = min(
                self.chance.choices(sorted(self.booked), k=3), key=lambda e: self.booked[e].start
            )
            own, is_open = self.booked[chosen], self.booked[chosen].start <= self.diary.hour
            if is_open and len(own.consumers) < len(own.copies):
                (placement,) = self.diary.claim(chosen, name)
                own.consumers[name] = self.amounts(placement)
                assert [*own.consumers.values()].count(own.consumers[name]) <= own.copies.count(
                    own.consumers[name]
                )
            else:
                error = self.diary.claim(chosen, name, expect=409)
                assert error["code"] == (NO_FIT if is_open else NOT_ACTIVE)

    def move_end(self, _):
        if self.booked:
            own = self.booked[name := self.chance.choice(sorted(self.booked))]
            end = max(own.start, self.diary.hour) + self.chance.randint(1, 7)
            free, taken = self.free(own.end, end), sum(own.copies, Counter())
            fits = end <= own.end or all(free[key] >= n for key, n in taken.items())
            self.diary.move_end(name, end, 200 if fits else 409)
            own.end = end if fits else own.end

    def cancel(self, _):
        if self.booked:
            self.diary.cancel(name := self.chance.choice(sorted(self.booked)))
            del self.booked[name]

    def advance(self, _):
        self.diary.advance(1)
        self.booked = {name: e for name, e in self.booked.items() if e.end > self.diary.hour}


@pytest.mark.parametrize("seed", SEEDS)
def test_what_fits_is_given_at_the_earliest_time_and_nothing_twice(api, database, seed):
    chance = random.Random(seed)
    model = Model(api, database, chance)
    weights = {model.book: 12, model.claim_copy: 5, model.move_end: 3, model.advance: 2}
    weights |= {model.release: 2, model.claim: 1, model.put: 1, model.cancel: 1}

    for number in range(STEPS):
        chance.choices([*weights], [*weights.values()])[0](f"step{number}")
        assert min(model.free_for_ever().values()) >= 0
        if not number % 15:
            assert database.read(verify.find_differences) == []

    expiry.sweep(database)
    assert database.read(verify.find_differences) == []
    stored = database.read(lambda connection: connection.execute(inventories.select()).all())
    free = [each.capacity - each.used - each.held for each in stored]
    assert sorted(free) == sorted(model.free_for_ever().values())
