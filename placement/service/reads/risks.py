"""Judging which copies of reservations are at risk.

Risk is not stored. It follows from the providers as they are, so it ends when they recover.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from placement.db.search.bookings import bookings_on
from placement.db.search.maintenance import windows_on
from placement.db.tree_rows import load_trees_around
from placement.engine.numa import group_traits
from placement.engine.numa.host import host_of
from placement.model.errors import listed
from placement.model.holdings.reservations import ALWAYS, CopyKey, Window
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.search.calendar import Timelines
from placement.model.search.trees import InventoryKey, ProviderNode, Tree, unit_sizes
from placement.service.reads.providers import why_unschedulable
from placement.service.reads.topology import domains_of


class Providers:
    """The providers of some placements as they are now, with what keeps each from being used."""

    def __init__(self, connection: sa.Connection, placements: Sequence[Placement]) -> None:
        uuids = {uuid for each in placements for uuid in (each.host_uuid, *each.allocations)}
        self.trees: dict[int, Tree] = load_trees_around(connection, sorted(uuids))
        every = [each for tree in self.trees.values() for each in tree.providers]
        self.by_uuid = {each.uuid: each for each in every}
        self._unschedulable = why_unschedulable(connection, every)
        self._maintenance = windows_on(connection, self.trees)
        self._domains = domains_of(connection, (each.root.name for each in self.trees.values()))

    def inventories_of(self, placement: Placement) -> Iterator[tuple[ProviderNode, str, int]]:
        for uuid, amounts in placement.allocations.items():
            yield from ((self.by_uuid[uuid], name, amount) for name, amount in amounts.items())

    def refusal(
        self, placement: Placement, request: ScheduleRequest | None, window: Window
    ) -> str | None:
        """Return why the placement could not serve in a window however much room there were."""
        for provider in map(
            self.by_uuid.__getitem__, (placement.host_uuid, *placement.allocations)
        ):
            for each in self._maintenance.get(provider.root_id, ()):
                if each.window.overlaps(window):
                    return f"{self.trees[provider.root_id].root.name} is {each}."
            if why := self._unschedulable.get(provider.id):
                return f"{why}."
        host = self.trees[self.by_uuid[placement.host_uuid].root_id]
        for provider, name, amount in self.inventories_of(placement):
            is_shared = (
                SHARES_VIA_AGGREGATE in provider.traits and provider.aggregates & host.aggregates
            )
            if provider.root_id != host.root.id and not is_shared:
                return f"{provider.name} is no longer shared with {host.root.name}."
            state = provider.inventories[name]
            if amount not in unit_sizes(state.min_unit, state.max_unit, state.step):
                rules = "its unit rules" + " and full_cores_only" * bool(state.full_cores)
                return f"{provider.name} no longer gives {amount} {name} at once, by {rules}."
        if request and request.traits:
            return next(self._wrong_traits(placement, host, request), None)
        return None

    def completed(self, placement: Placement) -> Placement:
        """Return a stored placement with its host's present name and domain, and its locations."""
        name = self.by_uuid[placement.host_uuid].name
        named = placement._replace(host_name=name, domain=self._domains.get(name))
        return named.located({uuid: self.by_uuid[uuid].location for uuid in placement.allocations})

    def _wrong_traits(
        self, placement: Placement, tree: Tree, request: ScheduleRequest
    ) -> Iterator[str]:
        """Yield a sentence on each required trait that is lost, and each forbidden one gained."""
        root, drawn = tree.root, [self.by_uuid[uuid] for uuid in placement.allocations]
        for any_of in filter(root.traits.isdisjoint, request.root_traits.required):
            yield f"{root.name} no longer has {_either(any_of)}."
        if gained := request.root_traits.forbidden & root.traits:
            yield _has_forbidden(root, gained)
        host = host_of(tree, drawn, request.classes, lambda _: True, {})
        for name, group in request.groups.items():
            shares = placement.shares[name]
            every = (each for own in host.inventories.values() for each in own)
            split = [e for e in every if e.resource_class in shares.get(e.provider.uuid, ())]
            for any_of in group.traits.required:
                if not any(group_traits.has(host, group, split, trait) for trait in any_of):
                    names = {e.provider.name for e in split if not any_of & e.provider.all_traits}
                    verb = "has" if len(names) == 1 else "have"
                    yield f"{listed(names) or root.name} no longer {verb} {_either(any_of)}."
            for provider in (root, *(each.provider for each in split)):
                if gained := group.traits.forbidden & provider.all_traits:
                    yield _has_forbidden(provider, gained)


def _either(traits: frozenset[str]) -> str:
    return " or ".join(sorted(traits))


def _has_forbidden(provider: ProviderNode, traits: frozenset[str]) -> str:
    return f"{provider.name} now has {listed(traits)}, which the request forbids."


def too_little(provider: ProviderNode, name: str, lacking: int) -> str:
    return f"{provider.name} has {lacking} {name} too few for what is claimed and booked there."


def lacks(
    connection: sa.Connection,
    present: Providers,
    stored: Mapping[CopyKey, Placement],
    windows: Mapping[str, Window],
) -> dict[CopyKey, str]:
    """Return a sentence for each copy of which an inventory is overfull during its window."""
    suspects = [
        (key, provider, name)
        for key, placement in stored.items()
        for provider, name, _ in present.inventories_of(placement)
        if provider.inventories[name].slack < 0
    ]
    if not suspects:
        return {}
    keys: list[InventoryKey] = sorted({(provider.id, name) for _, provider, name in suspects})
    timelines = Timelines.of(keys, bookings_on(connection, (each for each, _ in keys)))
    number = {key: at for at, key in enumerate(keys)}
    numbers = np.array([number[provider.id, name] for _, provider, name in suspects])
    starts, ends = np.array([windows[key[0]] for key, _, _ in suspects]).T
    reliefs = timelines.peaks(numbers, *ALWAYS) - timelines.peaks(numbers, starts, ends)
    return {
        key: too_little(provider, name, -slack)
        for (key, provider, name), relief in zip(suspects, reliefs.tolist(), strict=True)
        if (slack := provider.inventories[name].slack + relief) < 0
    }
