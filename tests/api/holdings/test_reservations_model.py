"""Random bookings, claims, failures and maintenance, beside a brute force over every hour."""

import itertools
import random
from collections import Counter

import pytest

from placement.db.tables import inventories
from placement.service import verify
from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import uuid_of
from tests.support.calls.reservations import AT_RISK, ENDING, NOT_ACTIVE, Diary
from tests.support.calls.scheduling import NO_FIT, NUMA, SHARES, SSL, schedule_body
from tests.support.oracles import effort
from tests.support.oracles.timeline import NEVER, RACKS, Booked, Copy, Lease, Timeline

SEEDS = effort.seeds(4)
STEPS, HOURS = 130, 40
LIMITED, PROJECTS = "project", ("project", "project", "other")


class Caller:
    """Takes each step on both the service and the timeline, and compares them."""

    def __init__(self, api, database, chance):
        self.api, self.diary, self.chance = api, Diary(api, database), chance
        self.line, self.uuids = Timeline(), {}
        self.add("disk", None, [SHARES], ["storage"], DISK_GB=chance.choice([8, 100]))
        for rack, hosts in RACKS.items():
            for host in hosts:
                self.add(host, None, [], ["storage", rack])
                self.line.nodes[host] = [self.add_node(f"{host}:{n}", host) for n in range(2)]
        limits = {"PCPU": chance.randint(5, 16), "FPGA_CONTEXT": chance.randint(2, 6)}
        api.put(f"/quotas/{LIMITED}", {"limits": limits}, expect=200)
        self.line.limits[LIMITED] = limits

    def add(self, name, parent, traits, aggregates, **amounts):
        self.api.provider(name, parent, traits, aggregates, **amounts)
        self.line.capacity |= {(name, each): total for each, total in amounts.items()}

    def add_node(self, node, host):
        self.add(node, host, [NUMA], [], PCPU=self.chance.choice([3, 4]))
        slots = [f"{node}:{kind}" for kind in ("ssl", "plain") if self.chance.random() < 0.6]
        for slot in slots:
            self.add(slot, node, [SSL] * slot.endswith("ssl"), [], FPGA_CONTEXT=1)
        self.line.programmed.update(each for each in slots if each.endswith("ssl"))
        return [node, *slots]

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

    def copy_of(self, placement):
        by_name = self.api.by_name(placement).items()
        amounts = Counter({(name, each): n for name, own in by_name for each, n in own.items()})
        return Copy(placement["host"]["name"], amounts)

    def some_reservation(self, key=None):
        """One that has not ended, as its name and its model."""
        line = self.line
        living = [each for each in sorted(line.booked.items()) if each[1].end > line.hour]
        if not living:
            return None, None
        return min(self.chance.choices(living, k=3), key=lambda e: key(e[1]) if key else 0)

    def held(self):
        return [(own, e) for own in self.line.booked.values() for e in own.copies if e.consumer]

    def lease(self, end):
        """A lease that ends by the hour `end`, and the fields that ask for it."""
        hours = self.chance.choice([None, 1, 2, 6])
        fields = {"ttl": self.diary.almost(hours)} if hours else {}
        return Lease(hours, min(end, self.line.hour + (hours or NEVER))), fields

    def book(self, name):
        line, project = self.line, self.chance.choice(PROJECTS)
        (resources, fields), count = self.wish(), self.chance.randint(1, 3)
        earliest, length = self.chance.random() < 0.5, self.chance.randint(1, 5)
        start = line.hour + self.chance.randint(earliest, 6)
        wish = resources, count, fields
        starts = range(start, start + HOURS)
        first = next((e for e in starts if line.can_book(project, e, e + length, *wish)), None)
        is_made = first is not None and (earliest or first == start)
        answer = self.diary.book(
            *(name, resources, start, start + length),
            **fields | {"copies": count, "earliest": earliest, "project": project},
            expect=201 if is_made else 409,
        )
        if is_made:
            assert answer["end"] == self.diary.at(first + length)
            copies = [*map(self.copy_of, answer["placements"])]
            self.keep(name, Booked(project, first, first + length, copies, resources, fields))
        elif start > line.hour and "earliest_start" in answer:  # or it is not of whole hours
            assert answer["earliest_start"] == (first and self.diary.at(first))

    def keep(self, name, booked, uuid=None):
        line, before = self.line, self.line.used(booked.project)
        assert not any(line.is_at_risk(booked, e, booked.start, booked.end) for e in booked.copies)
        line.booked[name], self.uuids[name] = booked, uuid or uuid_of(name)
        for kind, limit in line.limits.get(booked.project, {}).items():
            assert line.used(booked.project)[kind] <= max(limit, before[kind])

    def claim_for_a_while(self, name):
        line, (resources, fields) = self.line, self.wish()
        names, hours = [name, f"{name}b"][: self.chance.randint(1, 2)], self.chance.randint(1, 4)
        end = line.hour + hours
        fits = line.can_book(LIMITED, line.hour, end, resources, len(names), fields)
        lease, ttl = self.lease(end)
        body = schedule_body(resources, names, duration=self.diary.almost(hours), **fields, **ttl)
        answer = self.api.post("/schedule", body, expect=200 if fits else 409).json
        if fits:
            copies = [*map(self.copy_of, answer["placements"])]
            for copy, consumer in zip(copies, names, strict=True):
                copy.consumer, copy.lease = consumer, Lease(lease.hours, lease.end)
            uuid = self.api.get(f"/consumers/{uuid_of(name)}").json["reservation"]
            self.keep(name, Booked(LIMITED, line.hour, end, copies, resources, fields, True), uuid)

    def claim(self, name):
        line, (resources, fields) = self.line, self.wish()

        def fits_on(hosts):
            return line.costs(line.free(line.hour), hosts, resources, 1, fields)

        fits = fits_on(line.open_hosts(line.hour, line.hour + 1))
        fits = fits and line.allows(LIMITED, Counter(resources))
        expiry.sweep(self.diary.database)  # or a claim that fits need not see all the room
        body = schedule_body(resources, [name], **fields)
        answer = self.api.post("/schedule", body, expect=200 if fits else 409).json
        if fits:
            copy, undisturbed = self.copy_of(*answer["placements"]), line.open_hosts(0, NEVER)
            assert copy.host in line.open_hosts(line.hour, line.hour + 1)
            assert copy.host in undisturbed or not fits_on(undisturbed)
            line.claims[name] = LIMITED, copy.amounts

    def put(self, name):
        line = self.line
        key = provider, kind = self.chance.choice(sorted(line.capacity))
        fits = line.free(line.hour)[key] >= 1 and line.allows(LIMITED, Counter([kind]))
        self.api.claim(name, {provider: {kind: 1}}, expect=204 if fits else 409)
        if fits:
            line.claims[name] = LIMITED, Counter([key])

    def release(self, _):
        if holders := [*sorted(self.line.claims), *self.held()]:
            if isinstance(name := self.chance.choice(holders), str):
                del self.line.claims[name]
            else:
                booked, copy = name
                name = copy.consumer
                self.line.release(booked, copy)
                self.line.drop_what_is_over()
            self.api.delete(f"/allocations/{uuid_of(name)}", expect=204)

    def renew(self, _):
        if held := self.held():
            booked, copy = self.chance.choice(held)
            lease, address = copy.lease, f"/consumers/{uuid_of(copy.consumer)}/renew"
            answer = self.api.post(address, expect=409 if lease.has_notice else 200).json
            if lease.has_notice:
                assert answer["errors"][0]["code"] == ENDING
            else:
                lease.end = min(booked.end, self.line.hour + (lease.hours or NEVER))

    def at_risk(self, booked):
        idle = (each for each in booked.copies if not each.consumer)
        return [e for e in idle if self.line.is_at_risk(booked, e, booked.start, booked.end)]

    def claim_copy(self, name):
        chosen, booked = self.some_reservation(lambda each: (each.is_firm, each.start))
        if not booked:
            return
        line, idle = self.line, [each for each in booked.copies if not each.consumer]
        at_risk, (lease, ttl) = self.at_risk(booked), self.lease(booked.end)
        serves = any(not line.is_at_risk(booked, each, line.hour, line.hour + 1) for each in idle)
        heals = any(line.can_heal(booked, some) for some in [at_risk, *zip(at_risk)] if some)
        consumer = {"uuid": uuid_of(name), "project_id": booked.project, "user_id": "user"}
        body = {"reservation": self.uuids[chosen], "consumers": [consumer], **ttl}
        is_given = booked.start <= line.hour and (serves or heals)
        answer = self.api.post("/schedule", body, expect=200 if is_given else 409).json
        if not is_given:
            code = NOT_ACTIVE if booked.start > line.hour else AT_RISK if idle else NO_FIT
            assert answer["errors"][0]["code"] == code
            return
        shown = self.follow(chosen, booked, at_risk)
        copy = booked.copies[[each.get("consumer") for each in shown].index(uuid_of(name))]
        assert copy.amounts == self.copy_of(*answer["placements"]).amounts
        assert not line.is_at_risk(booked, copy, line.hour, line.hour + 1)
        copy.consumer, copy.lease = name, lease

    def heal(self, _):
        name, booked = self.some_reservation(lambda each: -len(self.at_risk(each)))
        if booked:
            at_risk = self.at_risk(booked)
            all_fit = at_risk and self.line.can_heal(booked, at_risk)
            self.api.post(f"/reservations/{self.uuids[name]}/heal", expect=200)
            self.follow(name, booked, at_risk)
            assert not (all_fit and self.at_risk(booked))
            assert not any(self.line.can_heal(booked, [each]) for each in self.at_risk(booked))

    def follow(self, name, booked, may_move):
        """Take over where the service has moved some copies, and return all that it shows."""
        shown = self.api.get(f"/reservations/{self.uuids[name]}", expect=200).json["placements"]
        for copy, placement in zip(booked.copies, shown, strict=True):
            new, window = self.copy_of(placement), (booked.start, booked.end)
            if (new.host, new.amounts) != (copy.host, copy.amounts):
                assert any(copy is each for each in may_move)
                assert not self.line.is_at_risk(booked, new, *window)
                copy.host, copy.amounts = new.host, new.amounts
            assert bool(placement["at_risk"]) == self.line.is_at_risk(booked, copy, *window)
        hosts = {each.host for each in booked.copies}
        wanted = {"same-host": 1, "different-hosts": len(shown)}.get(booked.fields["affinity"])
        assert wanted in (None, len(hosts))
        if "same_aggregate" in booked.fields:
            assert any(hosts <= set(rack) for rack in RACKS.values())
        return shown

    def move_end(self, _):
        name, booked = self.some_reservation(lambda each: -sum(bool(e.lease) for e in each.copies))
        if not booked:
            return
        line, old, before = self.line, booked.end, self.line.used(booked.project)
        booked.end = end = max(booked.start, line.hour) + self.chance.randint(1, 7)
        used, limits = line.used(booked.project), line.limits.get(booked.project, {})
        fits = end <= old or (
            min(line.free(line.hour).values()) >= 0
            and all(used[name] <= max(limit, before[name]) for name, limit in limits.items())
            and line.is_within_limits(booked.project, old, end, booked.resources)
            and not any(line.is_at_risk(booked, each, old, end) for each in booked.copies)
        )
        body = {"end": self.diary.at(end)}
        self.api.put(f"/reservations/{self.uuids[name]}", body, expect=200 if fits else 409)
        booked.end = end if fits else old
        for lease in (each.lease for each in booked.copies if each.lease and fits):
            lease.has_notice |= bool(lease.hours) and lease.end > end
            if not lease.has_notice and lease.end == old != end:
                lease.end = min(end, max(old, line.hour + (lease.hours or NEVER)))

    def cancel(self, _):
        name, booked = self.some_reservation(lambda each: -sum(bool(e.lease) for e in each.copies))
        if booked:
            self.api.delete(f"/reservations/{self.uuids[name]}", expect=204)
            booked.end = self.line.hour
            booked.copies = [each for each in booked.copies if each.lease and each.lease.hours]
            for each in booked.copies:
                each.lease.has_notice = True
            self.line.drop_what_is_over()

    def fail_or_recover(self, _):
        disabled = self.line.disabled
        host = min(disabled) if len(disabled) > 1 else self.chance.choice(sorted(self.line.nodes))
        self.api.set_enabled(host, host in disabled)
        disabled ^= {host}

    def program(self, _):
        taken = itertools.chain(self.line.claimed(), *(copy.amounts for _, copy in self.held()))
        slots = {key for key in self.line.capacity if key[1] == "FPGA_CONTEXT"} - set(taken)
        if slots:
            slot, _ = self.chance.choice(sorted(slots))
            self.line.programmed ^= {slot}
            self.api.replace(slot, "traits", [SSL] * (slot in self.line.programmed))

    def maintain(self, _):
        name, hosts = self.chance.choice("ab"), self.chance.sample(sorted(self.line.nodes), 2)
        hosts, start = (
            hosts[: self.chance.randint(1, 2)],
            self.line.hour + self.chance.randint(0, 7),
        )
        end = self.chance.choice([start + 1, start + 2, start + 4, None])
        self.diary.maintain(name, ",".join(hosts), start, end)
        self.line.maintenance[name] = hosts, start, end or NEVER

    def advance(self, _):
        self.diary.advance(1)
        self.line.advance()

    def compare(self, database):
        line = self.line
        expiry.sweep(database)
        assert database.read(verify.find_differences) == []
        stored = database.read(lambda connection: connection.execute(inventories.select()).all())
        free = [each.capacity - each.used - each.held for each in stored]
        assert sorted(free) == sorted(line.free(line.hour).values())
        assert +Counter(self.api.get(f"/quotas/{LIMITED}").json["used"]) == +Counter(
            {name: line.used(LIMITED)[name] for name in line.limits[LIMITED]}
        )
        leases = {
            each["uuid"]: (each["expires_at"], bool(each["notice"]))
            for each in self.api.get("/consumers").json["consumers"]
            if each["reservation"]
        }
        assert leases == {
            uuid_of(copy.consumer): (self.diary.at(copy.lease.end), copy.lease.has_notice)
            for _, copy in self.held()
        }


@pytest.mark.parametrize("seed", SEEDS)
def test_what_fits_is_given_at_the_earliest_time_and_nothing_twice(api, database, seed):
    chance = random.Random(seed)
    caller = Caller(api, database, chance)
    weights = {caller.book: 12, caller.claim_copy: 7, caller.claim_for_a_while: 4}
    weights |= {caller.move_end: 4, caller.advance: 3, caller.heal: 4, caller.release: 3}
    weights |= {caller.fail_or_recover: 2, caller.maintain: 2, caller.program: 2, caller.cancel: 2}
    weights |= {caller.renew: 2, caller.claim: 2, caller.put: 1}

    for number in range(STEPS):
        chance.choices([*weights], [*weights.values()])[0](f"step{number}")
        caller.diary.round_ends_up()
        assert min(caller.line.free(caller.line.hour).values()) >= 0
        if not number % 10:
            caller.compare(database)

    caller.compare(database)
