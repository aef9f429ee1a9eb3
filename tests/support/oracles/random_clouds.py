"""Seeded clouds and queries for the brute-force model, and how they reach the API."""

import dataclasses
import uuid
from urllib.parse import urlencode

from tests.support.calls.api import uuid_of
from tests.support.oracles.brute_force import (
    SHARES,
    UNSUFFIXED,
    Group,
    Inventory,
    Provider,
    Query,
    Terms,
    lineage,
)

CLASSES = ["VCPU", "MEMORY_MB", "DISK_GB"]
TRAITS = ["HW_NUMA_ROOT", "STORAGE_DISK_SSD", "CUSTOM_GOLD"]
AGGREGATES = ["red", "green", "blue"]


def some(rng, items, chance):
    """Return each of the items with that chance."""
    return [item for item in items if rng.random() < chance]


def random_inventory(rng):
    inventory = Inventory(total=rng.randint(2, 9))
    odd = {
        "reserved": rng.randint(1, 2),
        "min_unit": 2,
        "max_unit": rng.randint(2, 3),
        "step_size": 2,
        "allocation_ratio": rng.choice([0.5, 1.5, 2.0]),
    }
    return dataclasses.replace(inventory, **dict(some(rng, odd.items(), 0.15)))


def random_provider(rng, parent, sharing):
    return Provider(
        parent,
        {name: random_inventory(rng) for name in some(rng, CLASSES, 0.55)},
        {*some(rng, TRAITS, 0.45), *([SHARES] if sharing else [])},
        set(some(rng, AGGREGATES, 0.55 if sharing else 0.3)),
    )


def mixed_cloud(rng):
    """Return a few small trees and two sharing providers. Any other may share too, even a child."""
    cloud = {}
    for host in range(3):
        tree = []
        for member in range(rng.randint(1, 4)):
            parent = rng.choice(tree) if tree else None
            tree.append(f"host{host}.{member}")
            cloud[tree[-1]] = random_provider(rng, parent, sharing=rng.random() < 0.15)
    return cloud | {f"pool{n}": random_provider(rng, None, sharing=True) for n in range(2)}


def wide_cloud(rng):
    """Return one host with two NUMA nodes, and six to eight scarce devices, many of them alike."""
    cloud = {"host": Provider()}
    for node in ("node0", "node1"):
        cloud[node] = Provider("host", {"VCPU": Inventory(rng.randint(2, 4))}, {"HW_NUMA_ROOT"})
    for number in range(rng.randint(6, 8)):
        cloud[f"device{number}"] = Provider(
            rng.choice(["node0", "node0", "node1", "node1", "host"]),
            {"VGPU": Inventory(rng.choice([1, 1, 2, 3]), max_unit=rng.choice([2, 1000]))},
            set(some(rng, TRAITS[1:], 0.5)),
        )
    return cloud


def random_terms(rng, names, chance, longest=2):
    names = rng.sample(names, len(names))
    forbidden = [names.pop() for _ in some(rng, range(2), chance / 2)]
    sizes = [rng.randint(1, min(longest, len(names))) for _ in some(rng, range(2), chance)]
    return Terms([rng.sample(names, size) for size in sizes], forbidden)


def random_group(rng, cloud, classes, chance=0.15):
    return Group(
        {name: rng.choice([1, 2, 2, 3]) for name in rng.sample(CLASSES, classes)},
        random_terms(rng, TRAITS, chance),
        random_terms(rng, AGGREGATES, chance),
        rng.choice([*cloud, "nobody"]) if rng.random() < chance else None,
    )


def mixed_query(rng, cloud):
    suffixes = rng.sample(["1", "2", "_net", "-B"], rng.choice([0, 0, 1, 1, 2, 2, 3]))
    chance = 0.15 if suffixes else 0.3
    groups = {suffix: random_group(rng, cloud, rng.choice([1, 1, 2]), 0.1) for suffix in suffixes}
    if not suffixes or rng.random() < 0.6:
        groups[UNSUFFIXED] = random_group(rng, cloud, rng.randint(1, 3), chance)
    subtrees = [rng.sample(suffixes, 2)] if len(suffixes) > 1 and rng.random() < 0.4 else []
    idle = random_group(rng, cloud, 0, 0.25)
    if suffixes and idle != Group() and rng.random() < 0.4:
        groups["_idle"] = idle
        subtrees.append(["_idle", *rng.sample(suffixes, rng.randint(0, len(suffixes)))])
    policies = ["none", "isolate"] + ([None] if len(groups.keys() - {UNSUFFIXED}) < 2 else [])
    return Query(groups, rng.choice(policies), subtrees, random_terms(rng, TRAITS, 0.12, 1))


def wide_query(rng, _cloud):
    count = rng.choice([3, 4, 4, 5])
    groups = {f"_dev{n}": Group({"VGPU": rng.choice([1, 1, 1, 2])}) for n in range(count)}
    devices = list(groups)
    # Five free groups would have too many combinations to try them all.
    for suffix in rng.sample(devices, count - rng.randint(2, 3)):
        traits = [rng.choice(TRAITS[1:])]
        groups[suffix].traits = rng.choice([Terms([traits]), Terms(forbidden=traits)])
    anchors = {
        "_numa": Group(traits=Terms([["HW_NUMA_ROOT"]])),
        "_cpu": Group({"VCPU": rng.randint(1, 3)}),
    }
    subtrees = []
    for suffix in some(rng, anchors, 0.4):
        groups[suffix] = anchors[suffix]
        subtrees.append([suffix, *rng.sample(devices, rng.randint(1, 3))])
    if rng.random() < 0.2:
        subtrees.append(rng.sample(devices, 2))
    if count < 5 and rng.random() < 0.3:
        groups[UNSUFFIXED] = Group({rng.choice(["VCPU", "VGPU"]): 1})
    shuffled = dict(rng.sample(list(groups.items()), len(groups)))
    return Query(shuffled, rng.choice(["none", "isolate"]), subtrees)


def _choices(names):
    return ("in:" if len(names) > 1 else "") + ",".join(names)


def group_parameters(group, suffix=UNSUFFIXED):
    traits, aggregates = group.traits, group.aggregates
    pairs = [
        ("resources", ",".join(f"{name}:{n}" for name, n in group.resources.items())),
        *(("required", _choices(names)) for names in traits.required),
        ("required", ",".join(f"!{name}" for name in traits.forbidden)),
        *(("member_of", _choices([*map(uuid_of, names)])) for names in aggregates.required),
        ("in_tree", group.in_tree and uuid_of(group.in_tree)),
    ]
    if aggregates.forbidden:
        pairs.append(("member_of", "!" + _choices([*map(uuid_of, aggregates.forbidden)])))
    return [(key + suffix, value) for key, value in pairs if value]


def query_string(query):
    root = query.root_traits
    root_terms = [name for (name,) in root.required] + [f"!{name}" for name in root.forbidden]
    pairs = [
        *(pair for s, group in query.groups.items() for pair in group_parameters(group, s)),
        *(("same_subtree", ",".join(suffixes)) for suffixes in query.same_subtree),
        ("group_policy", query.group_policy),
        ("root_required", ",".join(root_terms)),
    ]
    return urlencode([(key, value) for key, value in pairs if value], safe=":,!")


def _inventories(provider):
    return {
        name: {key: value for key, value in vars(inventory).items() if key != "used"}
        for name, inventory in provider.inventories.items()
    }


def store(api, cloud):
    """Create the cloud's providers through the API."""
    api.put("/traits/CUSTOM_GOLD")
    for name, each in cloud.items():
        traits, aggregates = sorted(each.traits), sorted(each.aggregates)
        api.provider(name, each.parent, traits, aggregates, **_inventories(each))


def claim_some(rng, api, cloud, name):
    for resource_class, inventory in cloud[name].inventories.items():
        amount = rng.randint(1, 3)
        consumer = str(uuid.UUID(int=rng.getrandbits(128)))
        expected = 204 if inventory.gives(amount) else 409
        api.claim(consumer, {name: {resource_class: amount}}, expect=expected)
        inventory.used += amount if expected == 204 else 0


def replace_inventories(rng, api, cloud, name):
    """Replace the provider's inventories with random ones, which may leave it over capacity."""
    inventories = cloud[name].inventories
    for resource_class, inventory in inventories.items():
        inventories[resource_class] = dataclasses.replace(
            random_inventory(rng), used=inventory.used
        )
    api.replace(name, "inventories", _inventories(cloud[name]))


def flip_trait(rng, api, cloud, name):
    cloud[name].traits ^= {rng.choice([*TRAITS, SHARES, SHARES])}
    api.replace(name, "traits", sorted(cloud[name].traits))


def flip_aggregate(rng, api, cloud, name):
    cloud[name].aggregates ^= {rng.choice(AGGREGATES)}
    api.replace(name, "aggregates", [uuid_of(each) for each in cloud[name].aggregates])


def flip_status(api, cloud, name):
    cloud[name].enabled ^= True
    api.set_enabled(name, cloud[name].enabled)


def move(rng, api, cloud, name):
    parent = rng.choice([None, None, *(n for n in cloud if name not in lineage(cloud, n))])
    cloud[name].parent = parent
    body = {"name": name, "parent_provider_uuid": parent and uuid_of(parent)}
    api.put(f"/resource_providers/{uuid_of(name)}", body, expect=200)


# Each makes one random change to a provider, both in the model and through the API.
CHANGES = [claim_some, replace_inventories, flip_trait, flip_aggregate, move]
