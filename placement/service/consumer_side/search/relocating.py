"""The request by which the engine finds a consumer's next place."""

import dataclasses
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from placement.db.search.stats import Stats
from placement.model.errors import Invalid
from placement.model.holdings.movers import Allocation, Mover
from placement.model.names import COMPUTE_STATUS_DISABLED
from placement.model.requests.parsing import Fields, parse
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.relocation import Held, Piece, Relocation
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.trees import ProviderNode, Tree
from placement.service.consumer_side.search.snapshot import Snapshot

# The others only chose its first place, or are its gang's.
_BINDING = (
    *("groups", "topology_policy", "strategy"),
    *("pool", "member_of", "root_required", "domain"),
)
_IN_PLACE = "groups", "topology_policy", "strategy"


def to_move(mover: Mover, tree: Tree, groups: Fields | None = None) -> ScheduleRequest:
    """Return what a consumer asks of another host, but for its gang's rules.

    `tree` is that of its host, and `groups` are those of a new size.
    """
    if mover.fields:
        return _asked(mover, _only(mover.fields, _BINDING), groups)
    request = _of_new_size(mover, tree, groups) if groups else _like_for_like(mover, tree)
    return dataclasses.replace(
        request, root_traits=_all_of(_traits(tree.root)), member_of=_all_of(tree.root.aggregates)
    )


def to_resize(mover: Mover, tree: Tree, groups: Fields) -> ScheduleRequest:
    """Return what a consumer asks of its own host, once its claim is free."""
    if mover.fields:
        request = _asked(mover, _only(mover.fields, _IN_PLACE), groups)
    else:
        request = _of_new_size(mover, tree, groups)
    kept = frozenset(each[1:4] for each in mover.held if not each.is_shared)
    return dataclasses.replace(steered(request, kept=kept), only_on=mover.hosts)


def steered(request: ScheduleRequest, **parts: Any) -> ScheduleRequest:
    """Return the request with some parts of its `relocation` replaced."""
    assert request.relocation
    return dataclasses.replace(request, relocation=request.relocation._replace(**parts))


def kind_of(mover: Mover, tree: Tree) -> object:
    """Return a key that is equal for consumers for which `to_move` gives the same."""
    if mover.fields:
        return repr(_only(mover.fields, _BINDING)), _staying(mover, mover.totals)
    labels = _traits(tree.root), tree.root.aggregates
    return labels, tuple((*each[2:4], *piece[1:]) for each, piece in _pieces(mover, tree))


def stats_of(fleet: Snapshot, request: ScheduleRequest) -> Stats:
    """Return the stats for a stored request, in which a deleted trait is one that no host has."""
    return fleet.stats(request)._replace(names_exist=True)


def outdated(error: Invalid) -> str:
    """Return why a consumer cannot move, whose request names a pool or a domain that has gone."""
    return f"Its request can no longer be met: {error}"


def _only(fields: Fields, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: fields[key] for key in keys if key in fields}


def _asked(mover: Mover, fields: Fields, groups: Fields | None) -> ScheduleRequest:
    request = parse({**fields, "groups": groups} if groups else fields, sys.maxsize)
    return dataclasses.replace(
        request, relocation=Relocation(exact=_staying(mover, request.totals))
    )


def _staying(mover: Mover, totals: Mapping[str, int]) -> Held:
    """Return what stays on sharing providers. The first of a class takes a change of its total."""
    change = Counter({name: totals.get(name, 0) - n for name, n in mover.totals.items()})
    found = set()
    for each in (each for each in mover.held if each.is_shared):
        amount = max(0, each.amount + change[name := each.resource_class])
        change[name] -= amount - each.amount
        found |= {(each.provider_uuid, name, amount)} if amount else set()
    return frozenset(found)


def _of_new_size(mover: Mover, tree: Tree, groups: Fields) -> ScheduleRequest:
    """Return the request for one that has none. A group that names no trait keeps its devices'."""
    request, by_id = _asked(mover, {}, groups), {each.id: each for each in tree.providers}
    by_class = defaultdict(list)
    for each in (each for each in mover.held if not each.is_shared):
        by_class[each.resource_class].append(_traits(by_id[each.provider_id]) - tree.root.traits)

    def as_before(group: Group) -> Group:
        common = (frozenset.intersection(*by_class[e]) for e in group.classes & by_class.keys())
        return group if group.traits else group.requiring(sorted(frozenset().union(*common)))

    return dataclasses.replace(request, groups={n: as_before(e) for n, e in request.groups.items()})


def _like_for_like(mover: Mover, tree: Tree) -> ScheduleRequest:
    pieces = dict(_pieces(mover, tree))
    groups = {
        piece.group: Group((each[2:4],), unsplit=frozenset([each.resource_class]))
        for each, piece in pieces.items()
    }
    relocation = Relocation(exact=_staying(mover, mover.totals), pieces=tuple(pieces.values()))
    return ScheduleRequest(groups, relocation=relocation)


def _pieces(mover: Mover, tree: Tree) -> Iterator[tuple[Allocation, Piece]]:
    by_id, shares = {each.id: each for each in tree.providers}, dict[int, int]()
    for number, each in enumerate(mover.held):
        if each.is_shared:
            yield each, Piece(str(number), None, frozenset(), each.provider_uuid)
        else:
            node = (provider := by_id[each.provider_id]).numa_node_id
            share = None if node is None else shares.setdefault(node, len(shares))
            yield each, Piece(str(number), share, _traits(provider), None)


def _traits(provider: ProviderNode) -> frozenset[str]:
    return provider.all_traits - {COMPUTE_STATUS_DISABLED}


def _all_of(names: frozenset[str]) -> NameFilter:
    return NameFilter(tuple(frozenset([each]) for each in sorted(names)))
