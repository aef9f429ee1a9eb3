"""Laying a consumer out like for like: as it lies now, on another host.

Each NUMA node's share goes whole to a node of its own, and each amount to a provider of its own
that has the traits of the one that it leaves. Both are bipartite matchings.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeVar

from placement.engine.budget import Budget
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Part
from placement.engine.numa.plan import Plan, plan_of
from placement.model.requests.queries import Group
from placement.model.requests.relocation import Piece
from placement.model.search.trees import ProviderNode

Left = TypeVar("Left", bound=Hashable)
Right = TypeVar("Right", bound=Hashable)


def plan_like(
    host: Host, groups: Mapping[str, Group], pieces: Sequence[Piece], budget: Budget
) -> Plan | None:
    """Return a plan for the pieces, each of which is a group of one amount, or None."""
    options = {each: _options(host, groups[each.group]) for each in pieces}
    shares = defaultdict(list)
    for each in pieces:
        if each.share is not None:
            shares[each.share].append(each)

    def on(node: ProviderNode, some: Collection[Piece]) -> dict[Piece, list[HostInventory]]:
        return {each: [e for e in options[each] if e.numa_node is node] for each in some}

    holding = {
        number: [node for node in host.numa_nodes if _matching(on(node, own), budget)]
        for number, own in shares.items()
    }
    if (nodes := _matching(holding, budget)) is None:
        return None
    for number, node in nodes.items():
        options |= on(node, shares[number])
    if not (chosen := _matching(options, budget)):
        return None
    parts = {each: Part(0, each.group, groups[each.group]) for each in pieces}
    layout = {part: {chosen[each]: part.group.resources[0][1]} for each, part in parts.items()}
    return plan_of(host, list(layout), layout)


def _options(host: Host, group: Group) -> list[HostInventory]:
    """Return the host's own inventories that could take a piece, first those on no node."""
    ((name, amount),) = group.resources
    roomy = (each for each in host.inventories[name] if amount in each.sizes)
    own = (each for each in roomy if each.provider.root_id == host.root.id)
    alike = (each for each in own if group.traits.is_met_by(each.provider.all_traits))
    return sorted(alike, key=lambda e: (e.numa_node is not None, host.order_for_unsplit(e)))


def _matching(options: Mapping[Left, Sequence[Right]], budget: Budget) -> dict[Left, Right] | None:
    """Return another of its options for each key, or None. It searches for augmenting paths."""
    chosen: dict[Left, Right] = {}
    holder: dict[Right, Left] = {}
    for first in options:
        reached_from: dict[Right, Left] = {}
        queue = deque([first])
        end: Right | None = None
        while queue and end is None:
            budget.spend(1 + len(options[key := queue.popleft()]))
            new = [each for each in options[key] if each not in reached_from]
            reached_from |= dict.fromkeys(new, key)
            end = next((each for each in new if each not in holder), None)
            queue += (holder[each] for each in new if each in holder)
        if end is None:
            return None
        while end is not None:
            holder[end] = key = reached_from[end]
            given_up, chosen[key] = chosen.get(key), end
            end = given_up
    return chosen
