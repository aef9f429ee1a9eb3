"""A model of bookings that counts every inventory in every hour, and tries every layout."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

RACKS = {"left": ("h0", "h2"), "right": ("h1", "h3")}
NEVER = 10**6


@dataclass
class Lease:
    hours: int | None  # of its ttl
    end: int
    has_notice: bool = False


@dataclass
class Copy:
    host: str
    amounts: Counter  # by provider name and class
    consumer: str | None = None
    lease: Lease | None = None


@dataclass
class Booked:
    project: str
    start: int
    end: int
    copies: list
    resources: dict
    fields: dict
    is_firm: bool = False

    def end_of(self, copy):
        return max(self.end, copy.lease.end if copy.lease else 0)


@dataclass
class Timeline:
    hour: int = 0
    capacity: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)  # of each host: lists of a node and its slots
    programmed: set = field(default_factory=set)
    disabled: set = field(default_factory=set)
    maintenance: dict = field(default_factory=dict)  # hosts, a start and an end
    claims: dict = field(default_factory=dict)  # a project and amounts
    booked: dict = field(default_factory=dict)
    limits: dict = field(default_factory=dict)  # by project

    def peaks(self, start, end, project=None, without=()):
        spans = [
            (each.start, each.end_of(copy), copy.amounts)
            for each in self.booked.values()
            for copy in each.copies
            if project in (None, each.project) and not any(copy is other for other in without)
        ]
        fullest = Counter()
        for hour in {start, *(first for first, _, _ in spans if start < first < end)}:
            fullest |= sum((own for first, last, own in spans if first <= hour < last), Counter())
        return fullest

    def claimed(self, project=None):
        own = (amounts for whose, amounts in self.claims.values() if project in (None, whose))
        return sum(own, Counter())

    def free(self, start, end=NEVER, without=()):
        """What each inventory has free in the fullest of these hours."""
        taken = self.claimed() + self.peaks(start, end, without=without)
        return {key: total - taken[key] for key, total in self.capacity.items()}

    def used(self, project):
        """What counts against the project's quota, by class."""
        return by_class(self.claimed(project) + self.peaks(self.hour, NEVER, project))

    def allows(self, project, more):
        used, limits = self.used(project), self.limits.get(project, {})
        return all(more[name] <= max(0, limit - used[name]) for name, limit in limits.items())

    def open_hosts(self, start, end):
        start = max(start, self.hour)
        windows = self.maintenance.values()
        closed = (hosts for hosts, first, last in windows if first < end and start < last)
        return set(self.nodes) - self.disabled - set().union(*closed)

    def is_at_risk(self, booked, copy, start, end):
        slots = {name for name, kind in copy.amounts if kind == "FPGA_CONTEXT"}
        has_lost_trait = "required" in booked.fields and not slots <= self.programmed
        return has_lost_trait or copy.host not in self.open_hosts(start, end)

    def is_within_limits(self, project, start, end, resources, more=0):
        """Whether the quota holds in these hours alone, with so many more consumers."""
        held, limits = self.claimed(project) + self.peaks(start, end, project), self.limits
        own = limits.get(project, {}).items()
        return all(by_class(held)[e] + more * resources[e] <= n for e, n in own if e in resources)

    def can_book(self, project, start, end, *wish):
        """Whether some layout fits both the fleet and the quota."""
        if not self.is_within_limits(project, start, end, wish[0], wish[1]):
            return False
        spare = self.peaks(self.hour, NEVER, project) - self.peaks(start, end, project)
        costs = self.costs(self.free(start, end), self.open_hosts(start, end), *wish, spare)
        return any(self.allows(project, Counter(dict(each))) for each in costs)

    def can_heal(self, booked, copies):
        start, affinity = max(booked.start, self.hour), booked.fields["affinity"]
        hosts = self.open_hosts(start, booked.end)
        others = {each.host for each in booked.copies if not any(each is own for own in copies)}
        if affinity == "different-hosts":
            hosts -= others
        elif affinity == "same-host" and others:
            hosts &= others
        if "same_aggregate" in booked.fields:
            hosts &= {e for rack in RACKS.values() if others <= set(rack) for e in rack}
        free = self.free(start, booked.end, without=copies)
        project, limits = booked.project, self.limits.get(booked.project, {})
        closed = self.peaks(self.hour, NEVER, project, copies)
        spare = closed - self.peaks(start, booked.end, project, copies)
        kept, used = by_class(self.claimed(project) + closed), self.used(project)
        left = by_class(sum((each.amounts for each in copies), Counter()))
        return any(
            all(
                kept[e] + dict(cost).get(e, 0) <= max(used[e], n + left[e])
                for e, n in limits.items()
            )
            for cost in self.costs(free, hosts, booked.resources, len(copies), booked.fields, spare)
        )

    def costs(self, free, hosts, resources, count, fields, spare=None):
        """What each way to place so many consumers closes beyond the spare units, by class."""
        if free["disk", "DISK_GB"] < count * resources.get("DISK_GB", 0):
            return set()
        numbers = {"any": range(count + 1), "same-host": (0, count), "different-hosts": (0, 1)}
        found = set()
        for rack in RACKS.values() if "same_aggregate" in fields else [self.nodes]:
            ways = {(0, frozenset())}
            for host in hosts.intersection(rack):
                own = {
                    (number, _frozen(by_class(amounts - (spare or Counter()))))
                    for number, amounts in self._together(host, free, resources, count, fields)
                    if number in numbers[fields["affinity"]]
                }
                ways = {(n + m, _sum(a, b)) for n, a in ways for m, b in own if n + m <= count}
            found |= {cost for number, cost in ways if number == count}
        return found

    def _together(self, host, free, resources, count, fields):
        layouts, sums = list(self._layouts(host, resources, fields)), {frozenset()}
        for number in range(count + 1):
            yield from ((number, Counter(dict(each))) for each in sums)
            more = {_sum(each, layout) for each in sums for layout in layouts}
            sums = {each for each in more if all(n <= free[key] for key, n in each)}

    def _layouts(self, host, resources, fields):
        nodes, cpus = self.nodes[host], resources.get("PCPU", 0)
        is_aligned = fields["topology_policy"] == "single-numa-node"
        for some in ([each] for each in nodes) if is_aligned else [nodes]:
            slots = [slot for _, *own in some for slot in own]
            slots = [e for e in slots if "required" not in fields or e in self.programmed]
            for split in itertools.product(range(cpus + 1), repeat=len(some)):
                for slot in slots if "FPGA_CONTEXT" in resources else [None]:
                    amounts = Counter({(e[0], "PCPU"): n for e, n in zip(some, split, strict=True)})
                    amounts[slot, "FPGA_CONTEXT"] = int(bool(slot))
                    if sum(split) == cpus:
                        yield _frozen(amounts)

    def advance(self):
        self.hour += 1
        for booked in self.booked.values():
            for copy in [each for each in booked.copies if each.lease]:
                if copy.lease.end <= self.hour:
                    self.release(booked, copy)
        self.drop_what_is_over()

    def release(self, booked, copy):
        copy.consumer = copy.lease = None
        booked.copies = [each for each in booked.copies if not (booked.is_firm and each is copy)]

    def drop_what_is_over(self):
        for booked in self.booked.values():
            booked.copies = [each for each in booked.copies if booked.end_of(each) > self.hour]
        self.booked = {name: each for name, each in self.booked.items() if each.copies}


def by_class(amounts):
    return sum((Counter({name: n}) for (_, name), n in amounts.items()), Counter())


def _frozen(amounts):
    return frozenset((+amounts).items())


def _sum(one, other):
    return _frozen(Counter(dict(one)) + Counter(dict(other)))
