"""The kubelet's device manager, for one class. Whatever is neither CPUs nor memory is a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placement.engine.kubelet.votes import Admission, Nodes, Refused, Vote, width_for
from placement.model.requests.containers import Container


@dataclass(slots=True)
class DeviceManager:
    """Devices that lie on NUMA nodes. Among equal ones the kubelet's choice is chance."""

    name: str
    sizes: Sequence[int]  # by node, with those that are unhealthy
    free: list[int]

    def vote(self, wanted: Mapping[str, int], pod: Admission) -> Vote | None:
        if not (amount := wanted.get(self.name)):
            return None
        left_over = pod.left_over(self.name, pod.init_containers)

        def has_room(nodes: Nodes) -> bool:
            room = left_over.total() + sum([self.free[each] for each in nodes])
            return room >= amount and left_over.keys() <= {*nodes}

        return Vote(f"{amount} {self.name}", width_for(amount, self.sizes), has_room)

    def allocate(self, container: Container, nodes: Nodes | None, pod: Admission) -> None:
        if amount := dict(container.resources).get(self.name):
            assert nodes, "it has voted"
            lacking = pod.take_over(container.name, self.name, amount, pod.init_containers)
            pod.take_free(container.name, self.name, lacking, self.free, nodes)


@dataclass(slots=True)
class UnalignedDevices:
    """Devices that lie on no NUMA node, and so have no vote."""

    name: str
    free: int

    def vote(self, wanted: Mapping[str, int], pod: Admission) -> None:
        return None

    def allocate(self, container: Container, nodes: Nodes | None, pod: Admission) -> None:
        if amount := dict(container.resources).get(self.name):
            lacking = pod.take_over(container.name, self.name, amount, pod.init_containers)
            if lacking > self.free:
                raise Refused(f"the host has too few {self.name} free")
            self.free -= lacking
            pod.amounts[container.name][None, self.name] += lacking
