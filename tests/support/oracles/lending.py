"""A model of leases, notice, holds and borrowing on hosts of one provider, by brute force.

Amounts are Counters, by host and class or else by class. Times are seconds.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict

GRACE = 60


def total(counters):
    return sum(counters, Counter())


def by_class(amounts):
    return total(Counter({kind: n}) for (_, kind), n in amounts.items())


def on(hosts, resources):
    """What consumers of one size take, one for each entry in `hosts`."""
    return total(Counter({(host, kind): n for kind, n in resources.items()}) for host in hosts)


@dataclasses.dataclass
class Request:
    uuids: list
    project: str
    resources: dict
    affinity: str | None = None

    @property
    def charge(self):
        return total(Counter(self.resources) for _ in self.uuids)


@dataclasses.dataclass(eq=False)
class Consumer:
    uuid: str
    project: str
    amounts: Counter
    gang: str | None = None
    preemptible: bool = False
    ttl: int | None = None
    ends_at: int | None = None
    has_notice: bool = False
    generation: int = 1


@dataclasses.dataclass(eq=False)
class Hold:
    request: Request
    hosts: list
    victims: list  # also those that have left
    ready_at: int
    is_sure: bool = True  # until one of its hosts is disabled or shrunk

    @property
    def amounts(self):
        return on(self.hosts, self.request.resources)


def members(gangs):
    return list(itertools.chain(*gangs))


def cost(victims):
    return sum(not each.has_notice for each in victims)


class Lending:
    def __init__(self):
        self.now, self.totals, self.disabled = 0, Counter(), set()
        self.consumers = {}  # by uuid
        self.holds, self.cancelled = [], []
        self.limits, self.borrow = defaultdict(dict), defaultdict(dict)  # by project, then class

    def staying(self, hold):
        return [each for each in hold.victims if self.consumers.get(each.uuid) is each]

    def hold_of(self, uuid):
        return next((each for each in self.holds if uuid in each.request.uuids), None)

    def used(self):
        return total(each.amounts for each in self.consumers.values())

    def set_aside(self):
        """What the holds keep, beyond what their victims still have."""
        return total(e.amounts - total(v.amounts for v in self.staying(e)) for e in self.holds)

    def free(self, gone=()):
        return self.totals + total(each.amounts for each in gone) - self.used() - self.set_aside()

    def allows(self, request, hosts, free):
        """Whether the request may have one of `hosts` for each consumer."""
        spans = {"same-host": 1, "different-hosts": len(hosts)}.get(request.affinity)
        is_shaped = len(hosts) == len(request.uuids) and spans in (None, len(set(hosts)))
        return is_shaped and not self.disabled & set(hosts) and on(hosts, request.resources) <= free

    def fits(self, request, gone=(), among=None):
        hosts, free = set(among or (host for host, _ in self.totals)), self.free(gone)
        ways = itertools.combinations_with_replacement(hosts, len(request.uuids))
        return any(self.allows(request, each, free) for each in ways)

    def lenders(self):
        """The preemptible consumers that no hold counts on, in a list for each gang."""
        taken, found = {e for hold in self.holds for e in hold.victims}, defaultdict(list)
        for each in self.consumers.values():
            if each.preemptible and each not in taken:
                found[each.gang or each.uuid].append(each)
        return list(found.values())

    def least_cost(self, request):
        """The fewest who must be given notice for the request to fit, or None."""
        lenders = self.lenders()
        if not self.fits(request, members(lenders)):
            return None
        sets = (itertools.combinations(lenders, size + 1) for size in range(len(lenders)))
        choices = sorted(map(members, itertools.chain(*sets)), key=cost)
        return next(cost(each) for each in choices if self.fits(request, each))

    def is_borrowed(self, project, kind, preemptible):
        return preemptible and kind in self.borrow[project]

    def use(self, project, kind, *, borrowed):
        """What counts against the project's borrow, or else against its limit."""
        claimed = sum(
            by_class(each.amounts)[kind]
            for each in self.consumers.values()
            if each.project == project
            and self.is_borrowed(project, kind, each.preemptible) == borrowed
        )
        requests = [] if borrowed else [each.request for each in self.holds + self.cancelled]
        return claimed + sum(each.charge[kind] for each in requests if each.project == project)

    def passed_bound(self, project, more, *, preemptible=False):
        """The kind of bound that `more` would pass, which is "borrow" or "limit", or None."""
        for kind, amount in more.items():
            borrowed = self.is_borrowed(project, kind, preemptible)
            most = (self.borrow if borrowed else self.limits)[project].get(kind)
            if most is not None and self.use(project, kind, borrowed=borrowed) + amount > most:
                return "borrow" if borrowed else "limit"
        return None

    def deadlines(self):
        leases = {each.ends_at for each in self.consumers.values() if each.ttl}
        lapses = {each.ready_at + GRACE for each in self.holds}
        return sorted(leases | lapses | {each.ready_at for each in self.cancelled})

    def advance(self, now):
        self.now = now
        self.consumers = {k: e for k, e in self.consumers.items() if not e.ttl or e.ends_at > now}
        self.holds = [each for each in self.holds if each.ready_at + GRACE > now]
        self.cancelled = [each for each in self.cancelled if each.ready_at > now]
