"""The kubelet's memory manager, under its policy Static. Huge pages are memory too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from placement.engine.budget import Budget
from placement.engine.kubelet.votes import (
    Admission,
    Nodes,
    Refused,
    Vote,
    lowest_first,
    width_for,
)
from placement.model.requests.containers import Container

_Amounts = Mapping[str, int]


@dataclass(slots=True)
class MemoryManager:
    """All of a container's memory comes from one set of nodes. Sets in use never overlap."""

    sizes: Mapping[str, Sequence[int]]  # by class and node
    free: Mapping[str, list[int]]
    in_use: list[Nodes | None]  # the set that each node is used in
    budget: Budget

    def vote(self, wanted: _Amounts, pod: Admission) -> Vote | None:
        """Where no set at all has room it has no vote, and refuses only when it allocates."""
        wanted = {name: amount for name, amount in wanted.items() if name in self.free}
        unused = tuple(node for node, own in enumerate(self.in_use) if not own)
        largest = {unused, *filter(None, self.in_use)}
        if not (wanted and any(self._has_room(wanted, each, pod) for each in largest)):
            return None
        return Vote(_words(wanted), self._width(wanted), lambda e: self._has_room(wanted, e, pod))

    def allocate(self, container: Container, nodes: Nodes | None, pod: Admission) -> None:
        if not (wanted := {n: amount for n, amount in container.resources if n in self.free}):
            return
        if not (nodes and _holds(self.free, nodes, wanted)):
            wider = (
                each for each in self._sets(self._width(wanted)) if set(nodes or ()) <= {*each}
            )
            nodes = next((each for each in wider if self._has_room(wanted, each, pod)), None)
        if not (nodes and self._is_allowed(nodes)):
            raise Refused(f"the kubelet would find no NUMA nodes that can give {_words(wanted)}")
        for name, amount in wanted.items():
            lacking = pod.take_over(container.name, name, amount, _givers(pod, nodes))
            pod.take_free(container.name, name, lacking, self.free[name], nodes)
        pod.memory_nodes[container.name] = nodes
        for node in nodes:
            self.in_use[node] = nodes

    def _has_room(self, wanted: _Amounts, nodes: Nodes, pod: Admission) -> bool:
        if givers := _givers(pod, nodes):
            wanted = {name: n - pod.left_over(name, givers).total() for name, n in wanted.items()}
        return self._is_allowed(nodes) and _holds(self.free, nodes, wanted)

    def _is_allowed(self, nodes: Nodes) -> bool:
        return all(self.in_use[each] in (None, nodes) for each in nodes)

    def _width(self, wanted: _Amounts) -> int:
        least = max(width_for(amount, self.sizes[name]) for name, amount in wanted.items())
        for width in range(least, len(self.in_use)):
            if any(_holds(self.sizes, each, wanted) for each in self._sets(width)):
                return width
        return len(self.in_use)

    def _sets(self, width: int) -> Iterator[Nodes]:
        return lowest_first(len(self.in_use), width, self.budget)


def _holds(rooms: Mapping[str, Sequence[int]], nodes: Nodes, wanted: _Amounts) -> bool:
    return all(sum([rooms[name][e] for e in nodes]) >= amount for name, amount in wanted.items())


def _givers(pod: Admission, nodes: Nodes) -> list[str]:
    """Return the init containers whose memory is reused on a set, which must be just theirs."""
    return [each for each in pod.init_containers if pod.memory_nodes.get(each) == nodes]


def _words(wanted: _Amounts) -> str:
    return " and ".join(f"{amount} {name}" for name, amount in wanted.items())
