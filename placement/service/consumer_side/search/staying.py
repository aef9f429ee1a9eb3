"""What a consumer has of sharing providers, which stays there, and which of its groups has it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Unsuitable
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.relocation import Stay
from placement.model.search.trees import ProviderNode

Providers = Mapping[str, ProviderNode]  # the consumer's sharing ones, by uuid


def as_it_is(mover: Mover) -> Iterator[Stay]:
    """Yield its shared amounts by group: first to one that has had it, or asks for just as much."""
    if not (shared := [each for each in mover.allocation_rows if each.is_shared]):
        return
    left, had = _amounts(mover), mover.stored_placement.shares if mover.stored_placement else {}
    for _, uuid, name, amount, *_ in shared:
        ranked = (
            (name not in had.get(group, {}).get(uuid, ()), own[name] != amount, group)
            for group, own in left.items()
        )
        for *_, group in sorted(ranked):
            if part := min(amount, left[group][name]):
                left[group][name], amount = left[group][name] - part, amount - part
                yield Stay(group, uuid, name, part)


def at_new_size(mover: Mover, groups: Mapping[str, Group], providers: Providers) -> Iterator[Stay]:
    """Yield its shared amounts for new groups, or raise Unsuitable if those cannot have them there.

    Each goes with its group, or else to one that has a new name. A class that a group had wholly of
    one provider grows and shrinks there.
    """
    old, left = _amounts(mover), {name: Counter(dict(e.resources)) for name, e in groups.items()}
    for group, uuid, name, amount in as_it_is(mover):
        named = [group] if group in groups else [each for each in groups if each not in old]
        if not (heirs := [each for each in named if left[each][name]]):
            continue
        if not (suiting := [e for e in heirs if _suits(groups[e], name, providers[uuid])]):
            raise Unsuitable(
                f"groups.{heirs[0]}: its {name} stays on {providers[uuid].name}, which does not "
                "have the traits that it asks for."
            )
        _, heir = min((left[each][name] != amount, each) for each in suiting)
        part = left[heir][name] if amount == old[group][name] else min(amount, left[heir][name])
        left[heir][name] -= part
        yield Stay(heir, uuid, name, part)


def held_beyond(mover: Mover, stays: Iterable[Stay]) -> Counter[tuple[str, str]]:
    """Return what it holds less what stays, by provider uuid and class. Growth is negative."""
    held = Counter(
        {(each.provider_uuid, each.resource_class): each.amount for each in mover.allocation_rows}
    )
    for _, uuid, name, amount in stays:
        held[uuid, name] -= amount
    return held


def without(group: Group, stay: Stay, provider: ProviderNode) -> Group:
    """Return a group less an amount that stays, and less the traits that its provider brings."""
    left = Counter(dict(group.resources)) - Counter({stay.resource_class: stay.amount})
    required = tuple(each for each in group.traits.required if each.isdisjoint(provider.all_traits))
    return group._replace(
        resources=tuple(left.items()),
        traits=NameFilter(required, group.traits.forbidden),
        unsplit=group.unsplit.intersection(left),
        same_parent=group.same_parent.intersection(left),
    )


def _suits(group: Group, name: str, provider: ProviderNode) -> bool:
    """Return whether a group may have a class of the provider. Its others may bring a trait."""
    is_met = group.classes != {name} or group.traits.is_met_by(provider.all_traits)
    return is_met and group.traits.forbidden.isdisjoint(provider.all_traits)


def _amounts(mover: Mover) -> dict[str, Counter[str]]:
    """Return what each of its present groups has. Without a request, it has one with no name."""
    if not mover.fields:
        return {"": mover.totals.copy()}
    return {name: Counter(each["resources"]) for name, each in mover.fields["groups"].items()}
