"""Carrying out a plan, in an order that is safe to break off at any point."""

from collections.abc import Mapping
from dataclasses import replace

from placement.agent.describe.tree import Reported
from placement.agent.reconcile import recorded
from placement.agent.reconcile.cpu_changes import ids_of, without_cpus
from placement.agent.reconcile.plan import Plan
from placement.agent.reconcile.recorded import Booked
from placement.client import Client, ClientError, Conflict
from placement.model.applying import uuid_of
from placement.model.cpus import PCPU
from placement.model.names import CUSTOM_PREFIX
from placement.model.providers import Inventory

_TRAIT_REFUSALS = ("placement.trait.in_use", "placement.trait.flapping")


class Writer:
    """It writes only what differs, and raises ConcurrentUpdate if the books have moved on."""

    def __init__(self, client: Client, booked: Mapping[str, Booked]) -> None:
        self._client = client
        self._present = {name: each.state for name, each in booked.items()}
        self._generations = {name: each.generation for name, each in booked.items()}
        self.notes: list[str] = []
        self.changed: set[str] = set()

    def apply(self, plan: Plan) -> None:
        if plan.withdraws_cpus:
            self._withdraw_cpus()
        for target in plan.targets:
            self._place(target)
            # Traits come first, so that a slot is not claimed before it shows its function.
            self._set_traits(target)
            if self._outgrows_ids(target):
                self._set_cpus(target)
            self._set_inventories(target.name, target.inventories)
            self._set_cpus(target)
        for name in plan.removals:
            self._client.delete_provider(uuid_of(name))
            self.changed.add(name)

    def _withdraw_cpus(self) -> None:
        """If a claim gets in first, the CPUs that were already withdrawn go back on offer."""
        before = dict(self._present)
        try:
            for name, state in before.items():
                self._set_inventories(name, without_cpus(state.inventories))
        except ClientError:
            for name in self.changed:
                self._restore(name, before[name].inventories)
            raise
        for state in before.values():
            self._set_cpus(replace(state, cores=(), reserved_cpus=frozenset()))

    def _restore(self, name: str, inventories: Mapping[str, Inventory]) -> None:
        self._client.update_inventories(
            uuid_of(name), lambda now: recorded.to_json(inventories) | now
        )

    def _place(self, target: Reported) -> None:
        name, parent = target.name, target.parent and uuid_of(target.parent)
        if name not in self._present:
            made = self._client.create_provider(name, uuid=uuid_of(name), parent=parent)
            self._present[name] = Reported(name, target.parent, {}, frozenset())
            self._record(self._present[name], made["generation"])
        elif self._present[name].parent != target.parent:
            self._client.move_provider(uuid_of(name), name, parent)
            self.changed.add(name)

    def _set_traits(self, target: Reported) -> None:
        name, present = target.name, self._present[target.name]
        if target.traits == present.traits:
            return
        for trait in sorted(target.traits - present.traits):
            if trait.startswith(CUSTOM_PREFIX):
                self._client.ensure_trait(trait)
        try:
            answer = self._client.set_provider_traits(
                uuid_of(name), target.traits, self._generations[name]
            )
        except Conflict as error:
            if error.code not in _TRAIT_REFUSALS:
                raise
            self.notes.append(f"The traits of {name} stay as they are: {error.detail}")
        else:
            state = replace(present, traits=target.traits)
            self._record(state, answer["resource_provider_generation"])

    def _set_inventories(self, name: str, inventories: Mapping[str, Inventory]) -> None:
        present = self._present[name]
        if inventories == present.inventories:
            return
        for resource_class in sorted(inventories.keys() - present.inventories.keys()):
            if resource_class.startswith(CUSTOM_PREFIX):
                self._client.ensure_class(resource_class)
        answer = self._client.set_inventories(
            uuid_of(name), recorded.to_json(inventories), self._generations[name]
        )
        state = replace(present, inventories=inventories)
        self._record(state, answer["resource_provider_generation"])

    def _outgrows_ids(self, target: Reported) -> bool:
        """PCPU may at no time exceed the unreserved ids, so whichever grows is written first."""
        present = self._present[target.name]
        capacity = target.inventories.get(PCPU, Inventory(0)).capacity
        return capacity > len(ids_of(present) - present.reserved_cpus)

    def _set_cpus(self, target: Reported) -> None:
        present = self._present[target.name]
        if _layout(target) != _layout(present):
            answer = self._client.set_cpus(uuid_of(target.name), target.cores, target.reserved_cpus)
            state = replace(present, cores=target.cores, reserved_cpus=target.reserved_cpus)
            self._record(state, answer["resource_provider_generation"])

    def _record(self, state: Reported, generation: int) -> None:
        self._present[state.name] = state
        self._generations[state.name] = generation
        self.changed.add(state.name)


def _layout(provider: Reported) -> object:
    return set(map(frozenset, provider.cores)), provider.reserved_cpus
