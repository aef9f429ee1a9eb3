"""Carrying out a plan, in an order that is safe to interrupt at any point."""

from collections.abc import Mapping
from dataclasses import replace

from placement.agent.describe.tree import ProviderState
from placement.agent.reconcile.cpu_changes import without_cpus
from placement.agent.reconcile.plan import Plan
from placement.agent.reconcile.recorded import RecordedProvider, inventories_to_json
from placement.client import Client, ClientError, Conflict
from placement.model.applying import uuid_of
from placement.model.cpus import PCPU
from placement.model.names import CUSTOM_PREFIX
from placement.model.providers import Inventory

_TRAIT_REFUSALS = ("placement.trait.in_use", "placement.trait.flapping")


class Writer:
    """Writes only what differs from the recorded state.

    It raises ConcurrentUpdate if someone else has changed a provider since it was read.
    """

    def __init__(self, client: Client, recorded: Mapping[str, RecordedProvider]) -> None:
        self._client = client
        self._current = {name: each.state for name, each in recorded.items()}
        self._generations = {name: each.generation for name, each in recorded.items()}
        self.warnings: list[str] = []
        self.changed: set[str] = set()

    def apply(self, plan: Plan) -> None:
        if plan.withdraws_cpus:
            self._withdraw_cpus()
        for target in plan.targets:
            self._create_or_move(target)
            # Traits come first, so that a slot is not claimed before it shows its function.
            self._set_traits(target)
            if self._needs_cpu_ids_first(target):
                self._set_cpus(target)
            self._set_inventories(target.name, target.inventories)
            self._set_cpus(target)
        for name in plan.removals:
            self._client.delete_provider(uuid_of(name))
            self.changed.add(name)

    def _withdraw_cpus(self) -> None:
        """Remove the CPU inventories of every provider, and then their CPU ids.

        If a claim gets in first, the inventories that were already removed are put back.
        """
        before = dict(self._current)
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
            uuid_of(name), lambda now: inventories_to_json(inventories) | now
        )

    def _create_or_move(self, target: ProviderState) -> None:
        name, parent = target.name, target.parent and uuid_of(target.parent)
        if name not in self._current:
            made = self._client.create_provider(name, uuid=uuid_of(name), parent=parent)
            self._current[name] = ProviderState(name, target.parent, {}, frozenset())
            self._record(self._current[name], made["generation"])
        elif self._current[name].parent != target.parent:
            self._client.move_provider(uuid_of(name), name, parent)
            self.changed.add(name)

    def _set_traits(self, target: ProviderState) -> None:
        name, current = target.name, self._current[target.name]
        if target.traits == current.traits:
            return
        for trait in sorted(target.traits - current.traits):
            if trait.startswith(CUSTOM_PREFIX):
                self._client.ensure_trait(trait)
        try:
            answer = self._client.set_provider_traits(
                uuid_of(name), target.traits, self._generations[name]
            )
        except Conflict as error:
            if error.code not in _TRAIT_REFUSALS:
                raise
            self.warnings.append(f"The traits of {name} stay as they are: {error.detail}")
        else:
            state = replace(current, traits=target.traits)
            self._record(state, answer["resource_provider_generation"])

    def _set_inventories(self, name: str, inventories: Mapping[str, Inventory]) -> None:
        current = self._current[name]
        if inventories == current.inventories:
            return
        for resource_class in sorted(inventories.keys() - current.inventories.keys()):
            if resource_class.startswith(CUSTOM_PREFIX):
                self._client.ensure_class(resource_class)
        answer = self._client.set_inventories(
            uuid_of(name), inventories_to_json(inventories), self._generations[name]
        )
        state = replace(current, inventories=inventories)
        self._record(state, answer["resource_provider_generation"])

    def _needs_cpu_ids_first(self, target: ProviderState) -> bool:
        """Return True if the new PCPU capacity exceeds the unreserved CPU ids now on record.

        PCPU may at no time exceed those ids, so the ids are written first when it grows, and last
        when it shrinks.
        """
        current = self._current[target.name]
        capacity = target.inventories.get(PCPU, Inventory(0)).capacity
        return capacity > len(current.cpu_ids - current.reserved_cpus)

    def _set_cpus(self, target: ProviderState) -> None:
        current = self._current[target.name]
        if _cpu_layout(target) != _cpu_layout(current):
            answer = self._client.set_cpus(uuid_of(target.name), target.cores, target.reserved_cpus)
            state = replace(current, cores=target.cores, reserved_cpus=target.reserved_cpus)
            self._record(state, answer["resource_provider_generation"])

    def _record(self, state: ProviderState, generation: int) -> None:
        """Remember a successful write, so that the next one names the right generation."""
        self._current[state.name] = state
        self._generations[state.name] = generation
        self.changed.add(state.name)


def _cpu_layout(provider: ProviderState) -> object:
    """Return the cores and the reserved CPUs in a form that compares equal in any order."""
    return set(map(frozenset, provider.cores)), provider.reserved_cpus
