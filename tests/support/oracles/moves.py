"""A model of moves on a small fleet, which tries every place for every consumer.

A *place* is a frozenset of `((provider, class), amount)`, and everything goes by its name.
"""

import dataclasses
import functools
import itertools
import json
from collections import Counter
from typing import NamedTuple

from placement.model.search.trees import Tree
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import NUMA
from tests.support.oracles.every_layout import BruteForce, summed
from tests.support.oracles.fleets import group

LEVELS = ["block", "rack"]
RULES = "affinity", "within", "apart", "slice", "same_aggregate"


@dataclasses.dataclass(frozen=True, eq=False)
class Host:
    """Its trees are empty. `disk` is the one sharing provider that it reaches, if any."""

    tree: Tree
    disk: Tree | None
    path: tuple

    @functools.cached_property
    def name(self):
        return self.tree.root.name

    @functools.cached_property
    def stock(self):
        """Its own inventories, each as (provider, class)."""
        return tuple((each.name, kind) for each in self.tree.providers for kind in each.inventories)

    def lineage(self, provider):
        (own,) = (each for each in self.tree.providers if each.name == provider)
        return [each for each in self.tree.providers if each.id in own.lineage]

    def traits(self, provider):
        return {trait for each in self.lineage(provider) for trait in each.traits}

    def node(self, provider):
        return next((each.name for each in self.lineage(provider) if NUMA in each.traits), None)

    def domain(self, level):
        return self.path[: LEVELS.index(level) + 1]

    def is_in(self, aggregate):
        return aggregate in map(uuid_of, self.tree.root.aggregates)

    def is_in_domain(self, domain):
        return not domain or f"{'/'.join(self.path)}/".startswith(f"{domain}/")

    def local(self, place):
        return frozenset(each for each in place if each[0] in self.stock)


class Consumer(NamedTuple):
    host: Host
    place: frozenset
    request: dict | None = None
    gang: str | None = None
    project: str = "project"
    type: str = "INSTANCE"
    pinned_by: str | None = None  # why it cannot move
    also_on: Host | None = None


def admits(host, request):
    """Whether the conditions on the host as a whole hold."""

    def holds(has, item):
        return not has(item[1:]) if item.startswith("!") else has(item)

    return (
        all(holds(host.is_in, each) for each in request.get("member_of", ()))
        and all(
            holds(host.tree.root.traits.__contains__, e) for e in request.get("root_required", ())
        )
        and host.is_in_domain(request.get("domain"))
    )


def obeys(rules, hosts):
    """Whether a gang may have a member on each of these hosts, which may be listed repeatedly."""
    spans = {
        "same-host": len(set(hosts)) <= 1,
        "different-hosts": len(set(hosts)) == len(hosts),
    }
    if not spans.get(rules.get("affinity"), True):
        return False
    if rules.keys() & {"within", "apart", "slice"} and not all(each.path for each in hosts):
        return False

    def members_by(level):
        return Counter(each.domain(level) for each in hosts).values()

    cut, zones = rules.get("slice"), rules.get("same_aggregate")
    return (
        ("within" not in rules or len(members_by(rules["within"])) <= 1)
        and ("apart" not in rules or set(members_by(rules["apart"])) <= {1})
        and (not cut or all(n % cut["size"] == 0 for n in members_by(cut["within"])))
        and (not zones or any(all(each.is_in(zone) for each in hosts) for zone in zones))
    )


@functools.lru_cache(4096)
def _layouts(host, request_text, withheld):
    request = json.loads(request_text)
    if not admits(host, request):
        return []
    groups = [
        group(**own["resources"], **{key: own[key] for key in own if key != "resources"})
        for own in request["groups"].values()
    ]
    oracle = BruteForce(
        host.tree,
        [host.disk.root] if host.disk else [],
        groups,
        request.get("topology_policy", "none"),
        withheld={each.id for each in host.tree.providers if each.name in withheld},
    )
    found = (summed(ways).items() for ways in oracle.layouts())
    places = {frozenset(((p.name, kind), n) for (p, kind), n in each) for each in found}
    return sorted(places, key=sorted)


@functools.lru_cache(4096)
def _like_for_like(old, place, new, withheld):
    had, has = old.tree.root, new.tree.root
    if not (had.traits <= has.traits and had.aggregates <= has.aggregates):
        return []
    amounts = sorted(old.local(place))
    choices = [
        [
            (target, kind)
            for target, offered in new.stock
            if offered == kind
            and old.traits(source) <= new.traits(target)
            and withheld.isdisjoint(each.name for each in new.lineage(target))
        ]
        for (source, kind), _ in amounts
    ]
    places = set()
    for targets in itertools.product(*choices):
        pairs = [*zip(amounts, targets, strict=True)]
        nodes = {(old.node(source), new.node(target)) for ((source, _), _), (target, _) in pairs}
        nodes = {each for each in nodes if each[0]}
        is_one_to_one = len(nodes) == len(dict(nodes)) == len({each for _, each in nodes})
        if is_one_to_one and len(set(targets)) == len(targets):
            places.add(place - old.local(place) | {(target, n) for (_, n), target in pairs})
    return sorted(places, key=sorted)


@functools.lru_cache(65536)
def _holds(host, request_text, withheld, free):
    """For 0, 1, 2 and more copies on the host, the least that they take of its shared disk."""
    needs = [
        (
            [dict(place).get(key, 0) for key in host.stock],
            sum(dict(place - host.local(place)).values()),
        )
        for place in _layouts(host, request_text, withheld)
    ]
    least, reached = [], {(free, 0)}
    while reached:
        least.append(min(shared for _, shared in reached))
        reached = {
            (left, shared + more)
            for before, shared in reached
            for need, more in needs
            for left in [tuple(map(int.__sub__, before, need))]
            if min(left) >= 0
        }
    return tuple(least)


@functools.lru_cache(65536)
def _largest_gang(rules_text, members, holds, free_disks):
    rules, free = json.loads(rules_text), dict(free_disks)

    def fits(counts):
        hosts, taken = list(members), Counter()
        for (host, least), count in zip(holds, counts, strict=True):
            hosts += [host] * count
            taken[host.disk and host.disk.root.name] += least[count]
        return all(n <= free.get(disk, 0) for disk, n in taken.items()) and obeys(rules, hosts)

    every = itertools.product(*(range(len(least)) for _, least in holds))
    return next((sum(e) for e in sorted(every, key=sum, reverse=True) if fits(e)), 0)


@dataclasses.dataclass
class Fleet:
    """`free` is less what is booked, and `withheld` has the providers that are out of service."""

    hosts: dict
    free: dict
    consumers: dict = dataclasses.field(default_factory=dict)
    withheld: frozenset = frozenset()

    def has_room(self, place):
        return all(amount <= self.free[key] for key, amount in place)

    def take(self, place, sign=1):
        for key, amount in place:
            self.free[key] -= sign * amount

    def places_for(self, request, host):
        """Those that a new consumer could have now."""
        return [*filter(self.has_room, _layouts(host, json.dumps(request), self.withheld))]

    def members(self, gang, but=None):
        return [e for name, e in self.consumers.items() if gang and e.gang == gang and name != but]

    def destinations(self, name, may_share=False):
        """Each host and place to which it may move now. No plan `may_share` a local amount."""
        mover = self.consumers[name]
        shared = mover.place - mover.host.local(mover.place)
        others = [each.host for each in self.members(mover.gang, but=name)]
        for host in self.hosts.values():
            if mover.pinned_by or host is mover.host or host.name in self.withheld:
                continue
            if not mover.request:
                places = _like_for_like(mover.host, mover.place, host, self.withheld)
            elif obeys(mover.request, [*others, host]):
                places = _layouts(host, json.dumps(mover.request), self.withheld)
            else:
                continue
            for place in places:
                new = place - shared
                if shared <= place and self.has_room(new) and (may_share or host.local(new) == new):
                    yield host, place

    def after(self, name, host, place):
        """The fleet once that move is finished."""
        mover = self.consumers[name]
        moved = self.consumers | {name: mover._replace(host=host, place=place)}
        later = Fleet(self.hosts, dict(self.free), moved, self.withheld)
        later.take(mover.place, -1)
        later.take(place)
        return later

    def moves(self, but=()):
        names = (each for each in self.consumers if each not in but)
        return [(name, *each) for name in names for each in self.destinations(name)]

    def short_plans(self):
        """Every list of up to two moves, with the fleet that it leaves. The shortest come first."""
        ones = [([move], self.after(*move)) for move in self.moves()]
        twos = [
            ([first, second], fleet.after(*second))
            for (first,), fleet in ones
            for second in fleet.moves(but=[first[0]])
        ]
        return [([], self), *ones, *twos]

    def how_many(self, request):
        text, members = json.dumps(request), self.members(request.get("gang"))
        rules = members[0].request if members else request
        holds = tuple(
            (host, _holds(host, text, self.withheld, tuple(self.free[key] for key in host.stock)))
            for host in self.hosts.values()
            if host.name not in self.withheld and host.is_in_domain(rules.get("domain"))
        )
        disks = {host.disk.root.name for host, _ in holds if host.disk}
        return _largest_gang(
            json.dumps({key: rules[key] for key in RULES if key in rules}),
            tuple(each.host for each in members),
            holds,
            frozenset((each, self.free[each, "DISK_GB"]) for each in disks),
        )


class Goal(NamedTuple):
    """`body` is that of POST /plans, but `room_for` names a gang by the model's word for it."""

    body: dict

    def hosts(self, fleet):
        """Those to empty. No plan moves a consumer to one of them, not even to make way."""
        asked = self.body.get("empty", {"hosts": []})
        if "hosts" in asked:
            return {fleet.hosts[each] for each in asked["hosts"]}
        return {each for each in fleet.hosts.values() if each.is_in_domain(asked["domain"])}

    def staying(self, fleet):
        hosts = self.hosts(fleet)
        return {name for name, each in fleet.consumers.items() if {each.host, each.also_on} & hosts}

    def lack(self, fleet):
        """The copies that are missing, or the consumers that are still to leave."""
        if "empty" in self.body:
            return len(self.staying(fleet))
        return max(0, self.body.get("copies", 1) - fleet.how_many(self.body["room_for"]))

    def fixed(self, fleet):
        fixed = self.body.get("fixed", {})
        return {
            name
            for name, each in fleet.consumers.items()
            if uuid_of(name) in fixed.get("consumers", ())
            or each.project in fixed.get("projects", ())
            or each.type in fixed.get("consumer_types", ())
        }
