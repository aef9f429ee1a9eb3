"""The condition `same_parent`: some classes of a group come from providers that have one parent.

A root has no parent, so it meets the condition only by giving all those classes itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from placement.engine.numa.host import Host, HostInventory
from placement.model.requests.queries import Group
from placement.model.search.trees import ProviderNode

Family = dict[str, list[HostInventory]]  # by class, those of the providers that have one parent


def parent_of(provider: ProviderNode) -> int:
    """Return the id of its parent or, for a root, a number that no other provider gets."""
    return provider.lineage[-2] if len(provider.lineage) > 1 else -provider.id


def has_one_parent(group: Group, split: Iterable[HostInventory]) -> bool:
    """Return whether the group meets its `same_parent`, if it takes from these inventories."""
    return len({parent_of(e.provider) for e in split if e.resource_class in group.same_parent}) < 2


def tied_amounts(group: Group) -> dict[str, int]:
    """Return the group's amounts of the classes in its `same_parent`."""
    return {name: amount for name, amount in group.resources if name in group.same_parent}


def families(
    amounts: Mapping[str, int], inventories: Mapping[str, Sequence[HostInventory]]
) -> list[Family]:
    """Return the families that have these amounts free in sum, in the inventories' order."""
    by_parent = defaultdict[int, Family](lambda: {name: [] for name in amounts})
    for name in amounts:
        for each in inventories[name]:
            by_parent[parent_of(each.provider)][name].append(each)
    return [each for each in by_parent.values() if times_in(each, amounts)]


def times_in(family: Family, amounts: Mapping[str, int]) -> int:
    """Return how many times the family has these amounts free."""
    return min(sum(each.free for each in family[name]) // n for name, n in amounts.items())


def pigeonholes(host: Host, groups: Iterable[Group]) -> Iterator[tuple[dict[str, int], int, int]]:
    """Yield each set of tied amounts, how often the host has it, and how many groups need it.

    A group that needs more of each class counts too. What a family has over is of no use to them.
    """
    counts = Counter(tuple(tied_amounts(each).items()) for each in groups if each.same_parent)
    needs = [(dict(each), count) for each, count in counts.items()]
    for least, _ in needs:
        held = sum(times_in(each, least) for each in families(least, host.inventories))
        as_large = (n for own, n in needs if all(own.get(name, 0) >= least[name] for name in least))
        yield least, held, sum(as_large)
