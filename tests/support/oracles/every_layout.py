"""Small random hosts, and a brute-force oracle for /schedule that tries every layout on them."""

import itertools
from collections import Counter

from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import NUMA_ROOT, SHARES_VIA_AGGREGATE
from placement.model.search.trees import InventoryState
from tests.support.oracles.fleets import group, host_with, numa_node
from tests.support.oracles.trees import provider, tree

TRAITS = ["A", "B", "C"]


def random_host(rng, most_numa_nodes=3):
    def random_provider(kind, chances, children=None):
        inventories = {
            name: _random_inventory(rng)
            for name, chance in chances.items()
            if rng.random() < chance
        }
        return kind(children, _some(rng, 0.3), **inventories)

    def devices():
        return {
            f"d{rng.random()}": random_provider(provider, {"FPGA": 1})
            for _ in range(rng.randrange(2))
        }

    numa_nodes = [
        random_provider(numa_node, {"PCPU": 0.95, "DISK_GB": 0.3}, devices())
        for _ in range(rng.choice([0, 1, 2, *[most_numa_nodes] * 4]))
    ]
    if len(numa_nodes) > 1 and not numa_nodes[0][0] and rng.random() < 0.5:
        numa_nodes[1] = numa_nodes[0]
    _, traits, _, inventories = random_provider(
        provider, {"PCPU": 0.2 if numa_nodes else 1, "DISK_GB": 0.6}
    )
    return host_with(
        numa_nodes, traits=traits, aggregates=["shared"], inventories=inventories, **devices()
    )


def random_sharing_providers(rng):
    return [
        tree("shared-disk", _some(rng, 0.3), ["shared"], {"DISK_GB": _random_inventory(rng)}).root
        for _ in range(rng.randrange(3))
    ]


def random_layered_host(rng):
    """Return a host with traits on every level, and the trees of its sharing providers.

    Its devices have two classes, and the sharing providers have classes that may be split.
    """

    def described(classes, children=None, traits=(), aggregates=()):
        inventories = {name: _random_inventory(rng) for name in classes if rng.random() < 0.7}
        return provider(children, [*traits, *_some(rng, 0.25)], aggregates, **inventories)

    def named(count, make):
        return {f"p{rng.random()}": make() for _ in range(count)}

    def device():
        bare = described(["GPU", "GPU_MB"])
        return described([], named(1, lambda: bare)) if rng.random() < 0.3 else bare

    def node():
        return described(["PCPU"], named(rng.randrange(3), device), [NUMA_ROOT])

    def pool():
        return described(["IP", "DISK_GB"], None, [SHARES_VIA_AGGREGATE], ["shared"])

    def grown(children, traits, aggregates, inventories):
        return tree(f"t{rng.random()}", traits, aggregates, inventories, **children)

    host = grown(*described(["IP", "DISK_GB"], named(2, node), aggregates=["shared"]))
    pools = [rng.choice([pool(), described([], named(1, pool))]) for _ in range(rng.randrange(3))]
    return host, [grown(*each) for each in pools]


def random_host_with_switches(rng):
    """Return a host whose devices lie beneath switches, nested ones, NUMA nodes and the root."""

    def device():
        classes = rng.choice([["GPU"], ["GPU"], ["GPU"], ["VF"], ["VF"], ["GPU", "VF"]])
        plain = rng.choice([(1, 0), (1, 0), (2, 0), (2, 1), (1, 1)])
        own = {name: plain if rng.random() < 0.85 else _random_inventory(rng) for name in classes}
        return provider(None, _some(rng, 0.2), **own)

    def named(children):
        return {f"p{rng.random()}": each for each in children}

    def switch():
        nested = [provider(named([device(), device()]))] * (rng.random() < 0.2)
        return provider(named([*(device() for _ in range(rng.randint(2, 3))), *nested]))

    def beneath():
        return named(rng.choice([switch, switch, device])() for _ in range(rng.randint(1, 2)))

    nodes = [numa_node(beneath(), PCPU=(3, rng.randrange(4))) for _ in range(rng.choice([0, 2, 2]))]
    if nodes and rng.random() < 0.3:
        nodes[1] = nodes[0]
    on_root = ({} if nodes else {"PCPU": 4}) | ({"VF": 1} if rng.random() < 0.1 else {})
    off_node = beneath() if not nodes or rng.random() < 0.2 else {}
    return host_with(nodes, aggregates=["shared"], inventories=on_root, **off_node)


def random_device_group(rng, tied):
    """Return a group for a `random_host_with_switches`. `tied` is the chance of `same_parent`."""
    devices = rng.choice([{"GPU": 1}, {"GPU": 2}, {"GPU": 3}, *[{"GPU": 1, "VF": 1}] * 2])
    devices = rng.choice([devices, devices, {"GPU": 2, "VF": 1}])
    resources = devices | ({"PCPU": rng.randint(1, 2)} if rng.random() < 0.4 else {})
    classes = rng.choice([devices, devices, devices, ["GPU"], rng.sample(sorted(resources), 1)])
    return group(
        rng.choice([*[[]] * 8, ["A"], ["A|B"]]),
        preferred=_some(rng, 0.1)[:1],  # of several, nearness does not choose which are met
        unsplit=[name for name in resources if rng.random() < 0.05],
        same_parent=classes if rng.random() < tied else (),
        **resources,
    )


def random_groups_with_traits(rng):
    """Return one or two groups for a `random_layered_host`."""

    def one():
        classes = rng.choice([["PCPU", "GPU", "GPU_MB"], ["IP", "DISK_GB"], ["GPU", "IP"]])
        resources = {name: rng.randint(1, 3) for name in rng.sample(classes, rng.randint(1, 2))}
        first, second, third = rng.sample(TRAITS, 3)
        required = rng.choice([[], [first], [first], [f"{first}|{second}"], [first, second]])
        unsplit = [name for name in resources if rng.random() < 0.15]
        return group(
            required, [third] * (rng.random() < 0.2), _some(rng, 0.3), unsplit, **resources
        )

    first = one()
    return rng.choice([[first], [first], [first, first], [first, one()]])


def random_groups(rng, most=3, largest=5):
    def one():
        resources = {"PCPU": rng.randint(1, largest)} if rng.random() < 0.9 else {"FPGA": 1}
        resources |= {name: rng.randint(1, 2) for name in ("FPGA", "DISK_GB") if rng.random() < 0.3}
        required = [*_some(rng, 0.08), *(["A|B"] if rng.random() < 0.12 else [])]
        unsplit = [name for name in resources if rng.random() < 0.15]
        preferred = rng.sample(TRAITS, rng.choice([0, 0, 1, 2]))
        return group(required, _some(rng, 0.04), preferred, unsplit, **resources)

    groups = [one() for _ in range(rng.randint(1, most))]
    return [groups[0] if rng.random() < 0.3 else each for each in groups]


def _some(rng, chance):
    return [trait for trait in TRAITS if rng.random() < chance]


def _random_inventory(rng):
    capacity = rng.randint(2, 6)
    used = rng.choice([0, 0, 1, rng.randint(0, capacity + 1)])
    if rng.random() < 0.7:
        return InventoryState(capacity, used, 1, MAX_AMOUNT, 1)
    return InventoryState(
        capacity, used, rng.choice([1, 1, 2]), rng.randint(2, 4), rng.choice([1, 1, 2])
    )


class BruteForce:
    """The rules of /schedule on one host, applied to every way of serving the groups.

    A *way* to serve a group is a dict of amounts by (provider, class). `above` has the providers
    above the sharing ones, and `withheld` the ids of those that are out of service.
    """

    def __init__(self, host, sharing_providers, groups, policy, *, above=(), withheld=frozenset()):
        every = [*host.providers, *sharing_providers]
        self._host, self._providers = host, [e for e in every if withheld.isdisjoint(e.lineage)]
        by_id = {each.id: each for each in (*every, *above)}
        self._has = {e: {t for n in e.lineage for t in by_id[n].traits} for e in every}
        self._groups, self._policy = groups, policy
        roots = {each.id for each in host.providers if NUMA_ROOT in each.traits}
        self._numa_node_of = {
            each: next((above for above in each.lineage[::-1] if above in roots), None)
            for each in self._providers
        }
        self._ways = [self._allowed(each) for each in groups]

    def width(self, *ways):
        return max(
            1, len({self._numa_node_of[provider] for way in ways for provider, _ in way} - {None})
        )

    def merit(self, ways):
        """Return the number of preferences met, and the width."""
        pairs = zip(self._groups, ways, strict=True)
        met = sum(len(each.preferred & self._traits(way)) for each, way in pairs)
        return met, sum(map(self.width, ways))

    def allows(self, ways):
        """Return whether these ways, one for each group, are a valid layout."""
        is_each_allowed = all(way in allowed for way, allowed in zip(ways, self._ways, strict=True))
        return is_each_allowed and self._go_together(ways)

    def layouts(self):
        """Return every valid layout of one consumer."""
        return list(filter(self._go_together, itertools.product(*self._ways)))

    def most_consumers(self, up_to):
        """Return how many consumers fit together, counting no further than `up_to`."""
        each = {frozenset(summed(ways).items()) for ways in self.layouts()}
        reached = {frozenset()}
        for count in range(up_to):
            sums = (summed([dict(before), dict(more)]) for before in reached for more in each)
            reached = {frozenset(total.items()) for total in sums if is_within_capacity(total)}
            if not reached:
                return count
        return up_to

    def _go_together(self, ways):
        """Return whether ways that are each valid are also valid for one consumer together."""
        total = summed(ways)
        is_apart = self._policy == "pod-level-single-numa-node" and self.width(*ways) > 1
        obeys = all(
            _obeys_units(p.inventories[name], amount) for (p, name), amount in total.items()
        )
        return obeys and is_within_capacity(total) and not is_apart

    def _allowed(self, asked):
        """Return the group's ways that fit now and that the topology policy allows."""
        when_empty = list(self._on_empty_host(asked))
        widest = {
            "restricted": min(map(self.width, when_empty), default=0),
            "single-numa-node": 1,
        }.get(self._policy, len(self._providers))
        return [way for way in when_empty if is_within_capacity(way) and self.width(way) <= widest]

    def _on_empty_host(self, asked):
        for splits in itertools.product(*(self._splits(asked, *each) for each in asked.resources)):
            way = dict(summed(splits))
            near = self._host.root.traits.union(*(self._has[provider] for provider, _ in way))
            has_traits = asked.traits.is_met_by(self._traits(way))
            tied = {each for each, name in way if name in asked.same_parent}
            parents = {each.lineage[:-1] for each in tied}
            are_siblings = len(tied) < 2 or (len(parents) == 1 and () not in parents)
            if has_traits and are_siblings and not asked.traits.forbidden & near:
                yield way

    def _traits(self, way):
        """Return the traits that a group has if it is served in this way."""
        own, classes, found = self._host.providers, {name for _, name in way}, set()
        for trait in {trait for each, _ in way for trait in self._has[each]}:
            wholly = classes - {name for each, name in way if trait not in self._has[each]}
            offered = {
                name for each in own if trait in self._has[each] for name in each.inventories
            }
            if wholly and offered & classes <= wholly:
                found.add(trait)
        return found | self._host.root.traits if any(each in own for each, _ in way) else found

    def _splits(self, asked, name, amount):
        holders = [(each, name) for each in self._providers if name in each.inventories]
        for units in itertools.combinations_with_replacement(holders, amount):
            split = Counter(units)
            inventories = [(each.inventories[name], n) for (each, _), n in split.items()]
            fits = all(_obeys_units(state, n) and n <= state.capacity for state, n in inventories)
            if fits and (name not in {"DISK_GB", *asked.unsplit} or len(split) == 1):
                yield split


def ways_of(plan):
    """Return a plan of the engine in the oracle's form, as a way for each group."""
    return [
        {(each.provider, each.resource_class): amount for each, amount in split.items()}
        for split in plan.splits.values()
    ]


def summed(ways):
    total = Counter()
    for way in ways:
        total.update(way)
    return total


def is_within_capacity(way):
    return all(
        p.inventories[name].used + n <= p.inventories[name].capacity for (p, name), n in way.items()
    )


def _obeys_units(state, amount):
    return state.min_unit <= amount <= state.max_unit and amount % state.step_size == 0
