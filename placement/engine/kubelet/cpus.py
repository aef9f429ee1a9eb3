"""The kubelet's CPU manager, under its policy static."""

from collections.abc import Mapping
from dataclasses import dataclass

from placement.engine.kubelet.votes import Admission, AlwaysRefused, Nodes, Refused, Vote, width_for
from placement.model.fleet.cpu_packing import Topology
from placement.model.fleet.cpus import PCPU
from placement.model.requests.containers import Container


@dataclass(slots=True)
class CpuManager:
    """Sets of CPUs are bit masks."""

    machine: Topology  # its parts are the NUMA nodes, and theirs the cores
    reserved: int
    free: int
    full_cores_only: bool  # the option full-pcpus-only

    def vote(self, wanted: Mapping[str, int], pod: Admission) -> Vote | None:
        if not (amount := wanted.get(PCPU)):
            return None
        left_over = _left_over(pod)

        def has_room(nodes: Nodes) -> bool:
            cpus = self._cpus_of(nodes)
            return not left_over & ~cpus and ((self.free | left_over) & cpus).bit_count() >= amount

        sizes = [each.cpus.bit_count() for each in self.machine.parts]  # reserved CPUs count
        return Vote(f"{amount} {PCPU}", width_for(amount, sizes), has_room)

    def allocate(self, container: Container, nodes: Nodes | None, pod: Admission) -> None:
        """Init containers' CPUs are only offered with the free ones, so some may be passed over."""
        if not (amount := dict(container.resources).get(PCPU)):
            return
        if self.full_cores_only:
            self._require_full_cores(amount)
        assert nodes, "it has voted"
        cpus = self.machine.take((self.free | _left_over(pod)) & self._cpus_of(nodes), amount)
        self.free &= ~cpus
        pod.cpus = {name: own & ~cpus for name, own in pod.cpus.items()} | {container.name: cpus}

    def _require_full_cores(self, amount: int) -> None:
        """Raise the kubelet's SMTAlignmentError. Its tests know neither nodes nor leftovers."""
        cores = [core.cpus for node in self.machine.parts for core in node.parts]
        if amount % (threads := self.machine.cpus.bit_count() // len(cores)):
            raise AlwaysRefused(f"the host gives {PCPU} only in multiples of {threads}")
        beside_reserved = sum(each for each in cores if each & self.reserved)
        if (self.free & ~beside_reserved).bit_count() < amount:
            raise Refused(f"the kubelet would find too few whole cores for {amount} {PCPU}")

    def _cpus_of(self, nodes: Nodes) -> int:
        return sum([self.machine.parts[each].cpus for each in nodes])


def _left_over(pod: Admission) -> int:
    return sum([pod.cpus.get(each, 0) for each in pod.init_containers])
