"""The request by which the engine finds a consumer's next place."""

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from placement.db.search.stats import Stats
from placement.model.errors import Invalid
from placement.model.fleet.hardware import is_device_class
from placement.model.holdings.movers import Allocation, Mover
from placement.model.names import COMPUTE_STATUS_DISABLED, NUMA_ROOT
from placement.model.requests.parsing import Fields, parse
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.relocation import Piece, Relocation
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.trees import ProviderNode, Tree
from placement.service.consumer_side.search import staying
from placement.service.consumer_side.search.snapshot import Snapshot

# The others only chose its first place, or are its gang's.
_BINDING = (
    *("groups", "topology_policy", "strategy"),
    *("pool", "member_of", "root_required", "domain"),
)
_IN_PLACE = "groups", "topology_policy", "strategy"

Trees = Mapping[int, Tree]  # all that a consumer holds something of, by root id


def to_move(mover: Mover, trees: Trees, groups: Fields | None = None) -> ScheduleRequest:
    """Return what a consumer asks of another host, but for its gang's rules.

    `groups` are those of a new size.
    """
    tree = trees[mover.host]
    if mover.fields or groups:
        request = _asked(mover, trees, _only(mover.fields, _BINDING), groups)
    else:
        request = _like_for_like(mover, tree)
    if not mover.fields:
        labels = NameFilter.all_of(_traits(tree.root)), NameFilter.all_of(tree.root.aggregates)
        request = dataclasses.replace(request, root_traits=labels[0], member_of=labels[1])
    assert request.relocation
    shared, stays = _shared(mover, trees), request.relocation.stays
    return steered(request, reaches=frozenset(shared[e.provider_uuid].aggregates for e in stays))


def to_resize(mover: Mover, trees: Trees, groups: Fields) -> ScheduleRequest:
    """Return what a consumer asks of its own host, once its claim is free."""
    request = _asked(mover, trees, _only(mover.fields, _IN_PLACE), groups)
    kept = frozenset(each[1:4] for each in mover.allocation_rows if not each.is_shared)
    return dataclasses.replace(steered(request, kept=kept), only_on=mover.hosts)


def steered(request: ScheduleRequest, **parts: Any) -> ScheduleRequest:
    """Return the request with some parts of its `relocation` replaced."""
    relocation = (request.relocation or Relocation())._replace(**parts)
    return dataclasses.replace(request, relocation=relocation)


def on_like_devices(request: ScheduleRequest, mover: Mover, tree: Tree) -> ScheduleRequest:
    """Return the request in which each group that names no trait needs those of its devices."""
    traits = device_traits(mover, tree)

    def as_before(group: Group) -> Group:
        own = frozenset().union(*(traits.get(name, ()) for name in group.classes))
        return group if group.traits else group.requiring(sorted(own))

    return dataclasses.replace(request, groups={n: as_before(e) for n, e in request.groups.items()})


def device_traits(mover: Mover, tree: Tree) -> dict[str, frozenset[str]]:
    """Return, for each class of a consumer's devices, the traits that all of them have."""
    by_class, trees = defaultdict(list), {mover.host: tree}
    for each in mover.allocation_rows:
        if is_device_class(each.resource_class) and not each.is_shared:
            by_class[each.resource_class].append(_traits(_provider(trees, each)) - {NUMA_ROOT})
    return {name: frozenset.intersection(*own) for name, own in by_class.items()}


def kind_of(mover: Mover, tree: Tree) -> object:
    """Return a key that is equal for consumers for which `to_move` asks the same of a host."""
    if mover.fields:
        return repr(_only(mover.fields, _BINDING)), *staying.as_it_is(mover)
    shared = frozenset(each.provider_id for each in mover.allocation_rows if each.is_shared)
    return _traits(tree.root), tree.root.aggregates, shared, *_pieces(mover, tree)


def stats_of(fleet: Snapshot, request: ScheduleRequest) -> Stats:
    """Return the stats for a stored request, in which a deleted trait is one that no host has."""
    return fleet.stats(request)._replace(names_exist=True)


def outdated(error: Invalid) -> str:
    """Return why a consumer cannot move, whose request names a pool or a domain that has gone."""
    return f"Its request can no longer be met: {error}"


def _only(fields: Fields | None, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: fields[key] for key in keys if fields and key in fields}


def _asked(mover: Mover, trees: Trees, fields: Fields, groups: Fields | None) -> ScheduleRequest:
    """Return the request in some fields, less what stays on sharing providers."""
    request = parse({**fields, "groups": groups or fields["groups"]}, sys.maxsize)
    shared, rest = _shared(mover, trees), dict(request.groups)
    is_new = groups and groups != fields.get("groups")
    stays = tuple(staying.at_new_size(mover, rest, shared) if is_new else staying.as_it_is(mover))
    for each in stays:
        rest[each.group] = staying.without(rest[each.group], each, shared[each.provider_uuid])
    required, forbidden = request.root_traits
    forbidden = forbidden.union(*(each.traits.forbidden for each in rest.values()))
    request = dataclasses.replace(
        request,
        groups={name: each for name, each in rest.items() if each.resources},
        root_traits=NameFilter(required, forbidden),
        relocation=Relocation(stays=stays),
    )
    return request if mover.fields else on_like_devices(request, mover, trees[mover.host])


def _shared(mover: Mover, trees: Trees) -> staying.Providers:
    return {
        each.provider_uuid: _provider(trees, each)
        for each in mover.allocation_rows
        if each.is_shared
    }


def _like_for_like(mover: Mover, tree: Tree) -> ScheduleRequest:
    groups, pieces = dict[str, Group](), list[Piece]()
    for number, (name, amount, share, traits) in enumerate(_pieces(mover, tree)):
        own = NameFilter.all_of(traits - tree.root.traits)
        groups[str(number)] = Group(((name, amount),), own, unsplit=frozenset([name]))
        pieces.append(Piece(str(number), share))
    relocation = Relocation(stays=tuple(staying.as_it_is(mover)), pieces=tuple(pieces))
    return ScheduleRequest(groups, relocation=relocation)


def _pieces(mover: Mover, tree: Tree) -> Iterator[tuple[str, int, int | None, frozenset[str]]]:
    """Yield the class, the amount, the NUMA node's number and the traits of each local amount."""
    by_id, shares = {each.id: each for each in tree.providers}, dict[int, int]()
    for each in (each for each in mover.allocation_rows if not each.is_shared):
        node = (provider := by_id[each.provider_id]).numa_node_id
        share = None if node is None else shares.setdefault(node, len(shares))
        yield each.resource_class, each.amount, share, _traits(provider)


def _provider(trees: Trees, held: Allocation) -> ProviderNode:
    return next(each for each in trees[held.root_id].providers if each.id == held.provider_id)


def _traits(provider: ProviderNode) -> frozenset[str]:
    return provider.all_traits - {COMPUTE_STATUS_DISABLED}
