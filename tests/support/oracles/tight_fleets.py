"""Small random fleets that are too full for most goals: a model, and the calls that make it."""

import itertools

from tests.support.calls.api import claim_body, uuid_of
from tests.support.calls.moves import allocations_body, move
from tests.support.calls.reservations import HOUR, Diary
from tests.support.calls.scheduling import SHARES, topology_body
from tests.support.oracles.fleets import numa_node
from tests.support.oracles.moves import LEVELS, Consumer, Fleet, Goal, Host, obeys
from tests.support.oracles.trees import provider, tree

FAST, A100, T4 = "CUSTOM_FAST", "CUSTOM_A100", "CUSTOM_T4"
PATHS = [("b1", "r1"), ("b1", "r1"), ("b1", "r2"), ("b1", "r2"), ("b2", "r3"), ()]
POLICIES = "none", "best-effort", "restricted", "single-numa-node", "pod-level-single-numa-node"
GANG_RULES = [
    {},
    {"affinity": "different-hosts"},
    {"affinity": "different-hosts", "within": "block"},
    {"affinity": "same-host"},
    {"within": "rack"},
    {"apart": "rack"},
    {"slice": {"size": 2, "within": "rack"}},
    {"same_aggregate": [uuid_of("east"), uuid_of("west")]},
]


def by_provider(place):
    held = {}
    for (name, kind), amount in sorted(place):
        held.setdefault(name, {})[kind] = amount
    return held


class TightFleet:
    """`model` is the fleet, and `install` makes the service hold the very same."""

    def __init__(self, rng):
        self._rng, self._steps = rng, []
        self._numa_share = rng.choice([0, 1, 1, 0.6])
        self._device = rng.choice([None, None, ("PGPU", 1), ("VGPU", 3)])
        self._has_memory = rng.random() < 0.3
        self._disks = [
            tree(name, [SHARES], [name], {"DISK_GB": rng.randint(5, 12)})
            for name in rng.choice([[], [], ["nfs"], ["nfs", "ceph"]])
        ]
        hosts = [self._host(f"h{number}") for number in range(rng.randint(3, 5))]
        self._trees = [*(each.tree for each in hosts), *self._disks]
        totals = {
            (each.name, kind): inventory.capacity
            for own in self._trees
            for each in own.providers
            for kind, inventory in each.inventories.items()
        }
        self.model = Fleet({each.name: each for each in hosts}, totals)
        self._fill()
        self._withhold()

    def install(self, api, database):
        hosts = self.model.hosts.values()
        paths = sorted({each.path for each in hosts} - {()})
        domains = {"/".join(p): ",".join(e.name for e in hosts if e.path == p) for p in paths}
        fleet = {
            "trees": [*map(_described, self._trees)],
            "topology": topology_body(LEVELS, domains),
        }
        for trait in FAST, A100, T4:
            api.put(f"/traits/{trait}", expect=201)
        api.post("/fleet/apply", fleet, expect=200)
        api.names |= {uuid_of(p.name): p.name for each in self._trees for p in each.providers}
        for step, *arguments in self._steps:
            step(Diary(api, database), *arguments)

    def goal(self, kind):
        rng, body = self._rng, {}
        if kind == "room_for":
            request = self._request(rng.randint(2, 6)) | self._rules_of_goal()
            if "gang" in request:
                request.pop("domain", None)
            step = request.get("slice", {}).get("size", 1)
            more = rng.choice([1, 1, 1, 1, 1, 2, 2, 0, 50])
            body = {
                "room_for": request,
                "copies": max(step, self.model.how_many(request) + step * more),
            }
        elif rng.random() < 0.8:
            body = {"empty": {"hosts": rng.sample([*self.model.hosts], rng.choice([1, 1, 1, 2]))}}
        else:
            body = {"empty": {"domain": self._domain()}}
        if rng.random() < 0.25:
            some = [uuid_of(each) for each in self.model.consumers if rng.random() < 0.3]
            kinds = {"consumers": some}, {"projects": ["other"]}, {"consumer_types": ["JOB"]}
            body["fixed"] = rng.choice(kinds)
        return Goal(body | ({"max_moves": rng.randint(1, 3)} if rng.random() < 0.25 else {}))

    def _rules_of_goal(self):
        held = self.model.consumers.values()
        gangs = sorted({each.gang for each in held if each.gang and "slice" not in each.request})
        if gangs and self._rng.random() < 0.15:
            return {"gang": self._rng.choice(gangs)}
        return self._rng.choice(GANG_RULES) if self._rng.random() < 0.5 else {}

    def _domain(self):
        path = self._rng.choice([each.path for each in self.model.hosts.values() if each.path])
        return "/".join(path[: self._rng.choice([1, 2, 2])])

    def _host(self, name):
        rng = self._rng

        def devices(parent, most):
            models = [rng.choice([A100, A100, T4]) for _ in range(rng.randint(most - 1, most))]
            return {
                f"{parent}:gpu{number}": provider(None, [model], **dict([self._device]))
                for number, model in enumerate(models if self._device else ())
            }

        def stock(cpus):
            return {"PCPU": cpus} | ({"MEMORY_MB": cpus} if self._has_memory else {})

        disk = rng.choice([*self._disks * 4, None])
        own = {"DISK_GB": 4} if self._disks and (not disk or rng.random() < 0.3) else {}
        if rng.random() < self._numa_share:
            nodes = f"{name}:numa0", f"{name}:numa1"
            children = {e: numa_node(devices(e, 1), **stock(rng.choice([3, 4, 4]))) for e in nodes}
        else:
            children, own = devices(name, 2), own | stock(rng.randint(4, 8))
        zones = rng.choice([["east"], ["east"], ["east"], ["east", "west"], ["west"], []])
        aggregates = [*zones, *([disk.root.name] if disk else [])]
        grown = tree(name, [FAST] * (rng.random() < 0.25), aggregates, own, **children)
        return Host(grown, disk, rng.choice(PATHS[:-1] if name == "h0" else PATHS))

    def _request(self, cpus):
        rng = self._rng
        first = {"resources": {"PCPU": cpus}}
        if self._has_memory:
            first["resources"]["MEMORY_MB"] = rng.randint(1, 3)
        if self._disks and rng.random() < 0.5:
            first["resources"]["DISK_GB"] = rng.randint(1, 2)
        if self._device and rng.random() < 0.4:
            first["resources"][self._device[0]] = rng.choice([1, 1, 2])
            first |= rng.choice([{}, {}, {"required": [A100]}, {"forbidden": [A100]}])
        if unsplit := [
            e for e in first["resources"] if rng.random() < (0.7 if "MB" in e else 0.25)
        ]:
            first["unsplit"] = unsplit
        groups = {"app": first}
        if cpus > 1 and rng.random() < 0.2:
            first["resources"]["PCPU"] -= cpus // 2
            groups["aid"] = {"resources": {"PCPU": cpus // 2}}
        conditions = [
            {"member_of": [rng.choice([uuid_of("east"), f"!{uuid_of('west')}"])]},
            {"root_required": [rng.choice([FAST, f"!{FAST}"])]},
            {"domain": self._domain()},
        ]
        policy = {"topology_policy": rng.choice([*POLICIES, "single-numa-node"])}
        return {"groups": groups} | policy | rng.choice([*conditions, *[{}] * 12])

    def _fill(self):
        def free_cpus():
            return sum(n for (_, kind), n in self.model.free.items() if kind == "PCPU")

        rng, seldom = self._rng, [self._add_booking, self._add_firm_end, self._start_move]
        left = free_cpus() * rng.uniform(0.25, 0.55)
        for number in range(60):
            if free_cpus() <= left:
                return
            add = rng.choice([self._add_gang, *[self._add_one] * 2])
            if seldom and rng.random() < 0.08:
                add = seldom.pop(rng.randrange(len(seldom)))
            add(f"c{number}", self._request(rng.choice([1, 2, 2, 3, 3, 4])))

    def _places(self, request):
        hosts = self.model.hosts.values()
        return [[(host, each) for each in self.model.places_for(request, host)] for host in hosts]

    def _somewhere(self, request):
        choices = [each for each in self._places(request) if each]
        return choices and self._rng.choice(self._rng.choice(choices))

    def _add_one(self, name, request):
        rng = self._rng
        if not (found := self._somewhere(request)):
            return
        owner = rng.choice(["project", "project", "other"]), rng.choice(["INSTANCE", "POD", "JOB"])
        consumer = Consumer(*found, request, None, *owner)
        if rng.random() < 0.35:
            consumer = consumer._replace(request=None)
        elif rng.random() < 0.12:
            consumer = consumer._replace(request=request | {"movable": False}, pinned_by="request")
        self.model.take(consumer.place)
        self.model.consumers[name] = consumer
        self._steps.append((_claim, {name: consumer}))

    def _add_gang(self, gang, request):
        request = request | (rules := self._rng.choice(GANG_RULES))
        size = 2 if "slice" in rules or not rules else self._rng.choice([1, 2, 2, 2, 3])
        for _ in range(5):
            members = {}
            while len(members) < size and (found := self._somewhere(request)):
                self.model.take(found[1])
                members[f"{gang}.{len(members)}"] = Consumer(*found, request, gang)
            if len(members) == size and obeys(rules, [each.host for each in members.values()]):
                self.model.consumers |= members
                self._steps.append((_claim, members))
                return
            for each in members.values():
                self.model.take(each.place, -1)

    def _only_place(self, request):
        """A booking cannot be told where to lie, so it goes to a host that leaves no choice."""
        found = next((each[0] for each in self._places(request) if len(each) == 1), None)
        if found:
            self.model.take(found[1])
        return found

    def _add_booking(self, name, request):
        if found := self._only_place(request):
            self._steps.append((_book, name, request | {"hosts": [found[0].name]}))

    def _add_firm_end(self, name, request):
        if found := self._only_place(request):
            consumer = Consumer(*found, request | {"duration": 9 * HOUR}, pinned_by="firm end")
            self.model.consumers[name] = consumer
            self._steps.append((_claim, {name: consumer}))

    def _start_move(self, *_):
        if moves := [each for each in self.model.moves() if not self.model.consumers[each[0]].gang]:
            name, host, place = self._rng.choice(moves)
            self.model.take(host.local(place))
            mover = self.model.consumers[name]
            self.model.consumers[name] = mover._replace(pinned_by="moving", also_on=host)
            self._steps.append((_start_move, name, place))

    def _withhold(self):
        rng = self._rng
        host = rng.choice([*self.model.hosts.values()])
        part = rng.choice(host.tree.providers).name
        step, name = rng.choice(
            [(_disable, part), (_disable, part), (_maintain, host.name), (_mark, host.name)]
        )
        if rng.random() < 0.35:
            self.model.withheld = frozenset([name])
            self._steps.append((step, name))
        if rng.random() < 0.2:
            self._steps.append((_announce, rng.choice([*self.model.hosts])))


def _described(grown):
    """An item of `trees` for /fleet/apply."""
    ids, below = itertools.count(), [each.name for each in grown.providers[1:]]

    def fields(each):
        totals = {kind: own.capacity for kind, own in each.inventories.items()}
        cores = [[next(ids)] for _ in range(totals.get("PCPU", 0))]
        return (
            {"name": each.name, "uuid": uuid_of(each.name), "traits": sorted(each.traits)}
            | {"aggregates": sorted(map(uuid_of, each.aggregates))}
            | {"inventories": {kind: {"total": total} for kind, total in totals.items()}}
            | ({"cpus": {"cores": cores}} if cores else {})
            | ({"parent": below.index(each.parent_uuid)} if each.parent_uuid in below else {})
        )

    root, *descendants = map(fields, grown.providers)
    return root | {"descendants": descendants}


def _claim(diary, members):
    """Those with a request are scheduled. A write of the same totals then lays them as drawn."""
    api, first, generation = diary.api, next(iter(members.values())), None
    wanted = {name: by_provider(each.place) for name, each in members.items()}
    if first.request:
        owner = {"project_id": first.project, "user_id": "user", "consumer_type": first.type}
        body = first.request | {
            "hosts": sorted({each.host.name for each in members.values()}),
            "consumers": [{"uuid": uuid_of(name), "name": name} | owner for name in members],
        }
        placements, generation = api.post("/schedule", body, expect=200).json["placements"], 1
        if [*map(api.by_name, placements)] == [*wanted.values()]:
            return
    body = {
        uuid_of(name): claim_body(own, generation, first.project, type=first.type)
        for name, own in wanted.items()
    }
    api.post("/allocations", body, expect=204)


def _book(diary, name, request):
    diary.api.post("/reservations", diary.body(name, {}, 2, 4, "later") | request, expect=201)


def _start_move(diary, name, place):
    move(diary.api, name, allocations=allocations_body(by_provider(place)))


def _disable(diary, name):
    diary.api.set_enabled(name, False)


def _maintain(diary, name):
    diary.maintain("now", name, 0)


def _announce(diary, name):
    diary.maintain("later", name, 20)


def _mark(diary, name):
    traits = diary.api.get(f"/resource_providers/{uuid_of(name)}/traits").json["traits"]
    diary.api.replace(name, "traits", [*traits, "COMPUTE_STATUS_DISABLED"])
