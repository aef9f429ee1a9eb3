"""Moving pods' amounts of one class to where the kubelet has put them, with the least change."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from placement.model.search.trees import ProviderNode, kernel_order

Held = Counter[ProviderNode]


class Sighting(NamedTuple):
    """An amount that a pod is known to have of some providers, in any shares."""

    pod: int
    amount: int
    among: Sequence[ProviderNode]


class Rehomed(NamedTuple):
    held: Mapping[int, Held]  # by pod
    misplaced: set[int]  # the pods of which some lies elsewhere than it was sighted


def rehome(
    name: str,
    providers: Sequence[ProviderNode],
    held: Mapping[int, Held],
    sightings: Sequence[Sighting],
) -> Rehomed | None:
    """Return what the pods hold of a class afterwards, or None if the providers lack room for that.

    Sightings come first, and of those the exact ones. A pod without any keeps its amount, where it
    is if there is room, and otherwise as the kubelet would: whole, on the lowest node.
    """
    books, strays = _Books(name, providers, held), Counter[int]()
    for is_exact in True, False:
        own = [each for each in sightings if (len(each.among) == 1) is is_exact]
        lacking = [books.keep(*each) for each in own]
        for (pod, _, among), amount in zip(own, lacking, strict=True):
            strays[pod] += books.take(pod, amount, among)
    misplaced, sighted = set(+strays), {each.pod for each in sightings}
    displaced: list[tuple[int, int, int | None]] = [
        (pod, books.keep(pod, n, providers), None) for pod, n in (+strays).items()
    ]
    for pod in (each for each in held if each not in sighted):
        for provider, amount in held[pod].items():
            if amount > books.room[provider] or books.take(pod, amount, [provider]):
                displaced.append((pod, amount, provider.numa_node_id))
    for pod, amount, node in displaced:
        nearest = sorted(providers, key=lambda e: (e.numa_node_id != node, kernel_order(e)))
        if books.take(pod, amount, [e for e in nearest if amount <= books.room[e]] or nearest):
            return None
    return Rehomed({pod: +books.new[pod] for pod in held}, misplaced)


class _Books:
    """The room of the providers once all pods have given theirs back, and what they get anew."""

    def __init__(
        self, name: str, providers: Sequence[ProviderNode], held: Mapping[int, Held]
    ) -> None:
        self._old = {pod: Held(own) for pod, own in held.items()}
        self.new = defaultdict[int, Held](Held)
        self.room = Held({each: each.inventories[name].without_rules().free for each in providers})
        self.room.update(sum(held.values(), Held()))

    def keep(self, pod: int, amount: int, among: Sequence[ProviderNode]) -> int:
        """Take an amount from what the pod had of some providers, and return what it lacks."""
        for each in among:
            some = min(amount, self._old[pod][each], self.room[each])
            self._old[pod][each] -= some
            amount -= some - self.take(pod, some, [each])
        return amount

    def take(self, pod: int, amount: int, among: Sequence[ProviderNode]) -> int:
        """Take an amount from some providers in turn, and return what it lacks."""
        for each in among:
            some = min(amount, self.room[each])
            self.room[each] -= some
            self.new[pod][each] += some
            amount -= some
        return amount
