"""The conditions that a tree must meet to be searched, each with its meaning in words.

Together they say that the tree, with its sharing providers, can serve every group. Whether it
can serve them all at once is left to the search. An explanation counts the trees left after each.
"""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Set
from typing import NamedTuple

from placement.db.search.shape import Shape
from placement.db.search.stats import PlanStats
from placement.db.search.tree_conditions import ROOT_ID, TreeConditions
from placement.db.sql import conditions
from placement.db.sql.conditions import AGGREGATES, TRAITS, Condition, Labelling, sum_of
from placement.model import wording
from placement.model.names import COMPUTE_STATUS_DISABLED
from placement.model.queries import Group, NameFilter
from placement.model.scheduling import NEVER_SPLIT, TopologyPolicy

# The search checks every group itself. Past this many, a sieve costs more to plan than it saves.
_MOST_FOR_GROUPS = 48


class HostFilter(NamedTuple):
    words: str
    condition: Condition
    about: Group | None = None  # the room that it asks for, if any


def host_filters(
    shape: Shape, stats: PlanStats, *, in_detail: bool = False
) -> Iterator[HostFilter]:
    """`in_detail` adds sieves that others imply, so that an explanation can tell which one bit."""
    tree_conditions, shared = stats.tree_conditions, stats.shared
    yield from _root(shape.root)
    of_groups = _split_groups if shape.policy else _whole_groups
    yield from itertools.islice(
        of_groups(shape, tree_conditions, shared, in_detail), _MOST_FOR_GROUPS
    )
    if shape.policy:
        # SearchContext.is_schedulable would refuse such a host too, but only after loading it.
        is_disabled = TRAITS.on_provider(ROOT_ID, [COMPUTE_STATUS_DISABLED])
        yield HostFilter(f"not marked {COMPUTE_STATUS_DISABLED}", ~is_disabled)
    yield from (
        HostFilter("enabled and not down", condition) for condition in tree_conditions.is_offered()
    )


def _root(root: Group) -> Iterator[HostFilter]:
    for part in (
        Group(in_tree=root.in_tree),
        Group(aggregates=root.aggregates),
        Group(traits=root.traits),
    ):
        if clauses := conditions.serves(ROOT_ID, ROOT_ID, part):
            yield HostFilter(
                f"a host {wording.group(part)}", functools.reduce(operator.and_, clauses)
            )


def _whole_groups(
    shape: Shape, tree_conditions: TreeConditions, shared: Set[str], in_detail: bool
) -> Iterator[HostFilter]:
    needs = list(shape.suffixed)
    if unsuffixed := shape.unsuffixed:
        yield from _plain_labels(unsuffixed, tree_conditions, shared)
        traits, aggregates = (
            NameFilter((), unsuffixed.traits.forbidden),
            NameFilter((), unsuffixed.aggregates.forbidden),
        )
        needs += [Group((resource,), traits, aggregates) for resource in unsuffixed.resources]
    # The tree's own classes first: they are cheaper to ask for, and more often the ones lacking.
    needs = sorted(dict.fromkeys(needs), key=lambda need: need.classes <= shared)
    for need in needs:
        if need.in_tree and not need.classes <= shared:
            yield _in_tree(need.in_tree)
    yield from _totals(shape, tree_conditions, shared, even_single=in_detail)
    if in_detail:
        amounts = [Group((resource,)) for need in needs for resource in need.resources]
        needs = list(dict.fromkeys([*amounts, *needs]))
    yield from (_one_provider(need, tree_conditions, shared) for need in needs)


def _split_groups(
    shape: Shape, tree_conditions: TreeConditions, shared: Set[str], in_detail: bool
) -> Iterator[HostFilter]:
    yield from _totals(shape, tree_conditions, shared, even_single=True)
    groups = dict.fromkeys(shape.groups)
    for name, amount in dict.fromkeys(each for group in groups for each in group.resources):
        if name in NEVER_SPLIT:
            yield _one_provider(Group(((name, amount),)), tree_conditions, shared)
        elif name in shared:
            is_offered = tree_conditions.offers_some([name], NameFilter(), by_pool=True)
            yield HostFilter(f"some {name} free", is_offered, Group(((name, amount),)))
        elif shape.policy is TopologyPolicy.SINGLE_NUMA_NODE:
            yield _on_one_node(name, Counter([amount]), tree_conditions)
    if shape.policy is TopologyPolicy.POD_LEVEL:
        wanted = shape.amounts.items()
        yield from (
            _on_one_node(name, each, tree_conditions) for name, each in wanted if name not in shared
        )
    for group in groups:
        for choice in group.traits.required:
            traits = NameFilter((choice,), group.traits.forbidden)
            by_pool = not group.classes.isdisjoint(shared)
            words = f"a provider with room, {wording.group(Group(traits=traits))}"
            yield HostFilter(
                words, tree_conditions.offers_some(group.classes, traits, by_pool=by_pool), group
            )


def _one_provider(need: Group, tree_conditions: TreeConditions, shared: Set[str]) -> HostFilter:
    condition = tree_conditions.serves(need, by_pool=need.classes <= shared)
    return HostFilter(f"one provider {wording.group(need)}", condition, need)


def _in_tree(provider_uuid: str) -> HostFilter:
    words = f"a host {wording.group(Group(in_tree=provider_uuid))}"
    return HostFilter(words, conditions.root_of(provider_uuid) == ROOT_ID)


def _plain_labels(
    group: Group, tree_conditions: TreeConditions, shared: Set[str]
) -> Iterator[HostFilter]:
    """What the plain group asks of its providers together."""
    yield from _root(
        Group(aggregates=NameFilter((), group.aggregates.forbidden), in_tree=group.in_tree)
    )
    # Every provider must be a member, so a pool helps only if it could be the only one.
    for choice in group.aggregates.required:
        words = f"some provider {wording.group(Group(aggregates=NameFilter((choice,))))}"
        yield HostFilter(
            words, _has_label(tree_conditions, AGGREGATES, choice, group.classes <= shared)
        )
    # Any provider may bring a trait, so a pool helps if it gives anything.
    for choice in group.traits.required:
        words = f"some provider {wording.group(Group(traits=NameFilter((choice,))))}"
        yield HostFilter(
            words, _has_label(tree_conditions, TRAITS, choice, bool(group.classes & shared))
        )


def _has_label(
    tree_conditions: TreeConditions, labelling: Labelling, names: Set[str], by_pool: bool
) -> Condition:
    own = labelling.in_tree(ROOT_ID, names)
    if not by_pool:
        return own
    return own | tree_conditions.has_pool(lambda pool, _: [labelling.on_provider(pool, names)])


def _totals(
    shape: Shape, tree_conditions: TreeConditions, shared: Set[str], *, even_single: bool
) -> Iterator[HostFilter]:
    """What the groups want of a class must be free in sum: 8 are not found among 7."""
    for name, amounts in shape.amounts.items():
        if (even_single or amounts.total() > 1) and name not in shared:
            total = sum(amounts.elements())
            condition = tree_conditions.has_free(name, sum_of(amounts))
            yield HostFilter(f"{total} {name} free in all", condition, Group(((name, total),)))


def _on_one_node(name: str, amounts: Counter[int], tree_conditions: TreeConditions) -> HostFilter:
    total = sum(amounts.elements())
    condition = tree_conditions.may_have_on_one_numa_node(name, sum_of(amounts))
    return HostFilter(f"{total} {name} free on one NUMA node", condition, Group(((name, total),)))
