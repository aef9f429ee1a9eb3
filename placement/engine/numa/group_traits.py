"""When a group of a /schedule request has a trait.

A provider has its own traits and those of the providers above it. A group has a trait

- if the host's root has it, and the group takes anything from the host's own tree; or
- if some class of the group comes wholly from providers with the trait, and so does each of its
  classes that a provider of the host's tree with the trait offers, in service or not.

`ways_to_have` states that rule. The search follows those ways, and `has` checks a split by them.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from placement.engine.numa.host import Host, HostInventory
from placement.model.requests.queries import Group
from placement.model.search.trees import ProviderNode

_Taken = Collection[HostInventory]  # the inventories of a split


class Way(NamedTuple):
    """One way for a group to have a trait: these classes come from providers that have it."""

    trait: str
    classes: tuple[str, ...]
    wholly: bool = True  # or else any piece of its one class is enough, from the host's own tree

    def holders(
        self, host: Host, inventories: Mapping[str, list[HostInventory]]
    ) -> dict[str, list[HostInventory]]:
        """Return, for each of its classes, those of the inventories that count towards it."""
        return {
            name: [each for each in inventories[name] if self._counts(host, each.provider)]
            for name in self.classes
        }

    def is_taken_by(self, host: Host, split: _Taken) -> bool:
        counted = (
            self._counts(host, e.provider) for e in split if e.resource_class in self.classes
        )
        return all(counted) if self.wholly else any(counted)

    def _counts(self, host: Host, provider: ProviderNode) -> bool:
        return (
            self.trait in provider.all_traits if self.wholly else provider.root_id == host.root.id
        )


def ways_to_have(host: Host, group: Group, trait: str) -> Iterator[Way]:
    """Yield the ways in which the group can have the trait on this host, whatever is free."""
    offered = tuple(name for name, _ in group.resources if trait in host.traits_of_class(name))
    if trait in host.root.traits:
        yield from (Way(trait, (name,), wholly=False) for name in offered)
    if offered:
        yield Way(trait, offered)
    else:  # only a sharing provider can bring it
        yield from (Way(trait, (name,)) for name, _ in group.resources)


def has(host: Host, group: Group, split: _Taken, trait: str) -> bool:
    """Return whether the group has the trait, if it takes its amounts from these inventories."""
    return any(way.is_taken_by(host, split) for way in ways_to_have(host, group, trait))


def has_required(host: Host, group: Group, split: _Taken) -> bool:
    return all(
        any(has(host, group, split, trait) for trait in any_of) for any_of in group.traits.required
    )


def preferred_met(host: Host, group: Group, split: _Taken) -> list[str]:
    """Return the group's preferred traits that it has with this split, in order."""
    present = host.root.traits.union(*(each.provider.all_traits for each in split))
    return [trait for trait in sorted(group.preferred & present) if has(host, group, split, trait)]


def may_serve(host: Host, group: Group, provider: ProviderNode) -> bool:
    """Return False if the provider, or the host's root, has a trait that the group forbids."""
    forbidden = group.traits.forbidden
    return forbidden.isdisjoint(provider.all_traits) and forbidden.isdisjoint(host.root.traits)


def without_inheritance(host: Host) -> Host:
    """Return the host as a candidates query sees it, where a trait is only its provider's own."""
    other = host.copy(lambda each: each.free)
    for inventories in other.inventories.values():
        for each in inventories:
            each.provider = replace(each.provider, parent=None)
    root = replace(host.root, traits=frozenset())
    return replace(other, root=root, traits_of_class=lambda _: frozenset())
