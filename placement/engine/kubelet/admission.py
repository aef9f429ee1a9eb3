"""The kubelet's topology manager, under its policies single-numa-node and restricted."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from placement.engine.budget import Budget
from placement.engine.kubelet.votes import (
    Admission,
    AlwaysRefused,
    Manager,
    Nodes,
    Refused,
    Vote,
    lowest_first,
)
from placement.model.fleet.hardware import is_memory_class
from placement.model.requests.containers import Container

_WIDTH = attrgetter("width")


@dataclass(slots=True)
class Kubelet:
    node_count: int
    managers: Sequence[Manager]
    is_restricted: bool  # or else single-numa-node
    is_pod_scope: bool
    budget: Budget

    def admit(self, containers: tuple[Container, ...]) -> Admission:
        """Return what a pod gets, which the managers then count as used.

        If it raises Refused, the managers are left in no useful state.
        """
        pod = Admission()
        for scope, wanted in _scopes(containers, self.is_pod_scope):
            nodes = self._winner([*filter(None, [e.vote(wanted, pod) for e in self.managers])])
            for container in scope:
                for manager in self.managers:
                    manager.allocate(container, nodes, pod)
                if container.is_init:
                    pod.init_containers.append(container.name)
        return pod

    def _winner(self, votes: Sequence[Vote]) -> Nodes | None:
        """Return the lowest set that has every vote, or None if the managers are left to choose."""
        if not votes:
            return tuple(range(self.node_count)) if self.is_restricted else None
        narrow, wide = min(votes, key=_WIDTH), max(votes, key=_WIDTH)
        if wide.width > 1 and not self.is_restricted:
            raise AlwaysRefused(f"no NUMA node has {wide.subject}")
        if narrow.width < wide.width:
            raise AlwaysRefused(
                f"{wide.subject} would lie on {wide.width} NUMA nodes and {narrow.subject} on "
                f"{narrow.width}, and the kubelet wants them on the same"
            )
        for nodes in lowest_first(self.node_count, wide.width, self.budget):
            if all(each.has_room(nodes) for each in votes):
                return nodes
        wanted = " and ".join(each.subject for each in votes)
        where = "NUMA node" if wide.width == 1 else f"{wide.width} NUMA nodes"
        whom = "the pod" if self.is_pod_scope else "a container"
        raise Refused(f"the kubelet would find no {where} with {wanted} for {whom}")


@functools.lru_cache(maxsize=64)
def _scopes(
    containers: tuple[Container, ...], is_pod_scope: bool
) -> list[tuple[Sequence[Container], Mapping[str, int]]]:
    """Return the containers that are aligned together, each with the most that they use at once."""
    if not is_pod_scope:
        return [([each], dict(each.resources)) for each in containers]
    peak, running, ordinary = Counter[str](), Counter[str](), set[str]()
    for each in containers:
        peak |= (now := running + Counter(dict(each.resources)))
        running = running if each.is_init else now
        ordinary.update(() if each.is_init or each.is_sidecar else dict(each.resources))
    # The memory manager overlooks a size of page that only init containers and sidecars ask for.
    return [
        (containers, {n: e for n, e in peak.items() if n in ordinary or not is_memory_class(n)})
    ]
