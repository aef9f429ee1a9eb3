"""The conditions that a tree must meet to be searched, each with its meaning in words.

Together they say that the tree, with its sharing providers, can serve every group. Whether it can
serve them all at once is left to the search. An explanation counts the trees left after each.
"""

import dataclasses
import functools
import itertools
import operator
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache, cached

from placement.db.connection.driver import Prepared
from placement.db.search.shape import Shape
from placement.db.search.tree_conditions import ROOT_ID, TreeConditions
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import AGGREGATES, TRAITS, Condition, LabelTable
from placement.model.memo import memoized
from placement.model.names import COMPUTE_STATUS_DISABLED
from placement.model.requests import wording
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import TopologyPolicy

# The search checks every group itself. Past this many filters, or names in them, a statement costs
# more to plan than it saves.
_MOST_FOR_GROUPS, _MOST_NAMES = 48, 256
CACHED_TERMS = 1000  # the sum of the sizes of the shapes whose statements are kept

Label = tuple[LabelTable, frozenset[str]]  # traits or aggregates, of which a tree needs one


class HostFilter(NamedTuple):
    """One condition on the tree ROOT_ID, with the words that an explanation shows for it."""

    words: str  # with {} for what it asks
    asked: Group
    condition: Callable[[], Condition]  # it is built only for a statement that is not cached
    is_of_sum: bool = False  # it asks only that the one amount in `asked` is free in all

    def description(self, names: wording.Names) -> str:
        return self.words.format(wording.group(self.asked, names))


def host_filters(
    shape: Shape, shared: Set[str], tree: TreeConditions, *, in_detail: bool = False
) -> Iterator[HostFilter]:
    """Yield the filters for a shape, in the order in which an explanation lists them.

    `in_detail` adds filters that others imply, so that an explanation can be more precise about
    what ruled a host out. No filter asks for the root's status, in which equal hosts can differ.
    """
    shape = shape.abridged(_MOST_NAMES)
    yield from _root(shape.root, tree)
    of_groups = _split_groups if shape.is_schedule else _whole_groups
    yield from itertools.islice(of_groups(shape, tree, shared, in_detail), _MOST_FOR_GROUPS)
    if shape.is_schedule:
        # SearchContext.is_schedulable would refuse such a host too, but only after loading it.
        yield HostFilter(
            f"not marked {COMPUTE_STATUS_DISABLED}",
            Group(),
            lambda: ~TRAITS.on_provider(ROOT_ID, [COMPUTE_STATUS_DISABLED]),
        )


def parameterized(
    shape: Shape, shared: Set[str]
) -> tuple[Shape, frozenset[str], dict[str, object]]:
    """Return as much of the shape as the filters read, with placeholders, and their values."""
    return shape.abridged(_MOST_NAMES).parameterized(shared)


def passing(
    connection: sa.Connection,
    shape: Shape,
    shared: Set[str],
    tree: TreeConditions,
    root_ids: Iterable[int],
) -> set[int]:
    """Return those of the trees that pass every filter. It ignores the status of non-roots."""
    shape, shared, values = parameterized(shape, shared)
    tree = dataclasses.replace(tree, has_withheld_non_roots=False)
    statement, _ = _statement(shape, shared, tree, in_detail=False)
    return {root_id for (root_id,) in statement.rows_for(connection, root_ids, **values)}


def count_passed(
    connection: sa.Connection,
    shape: Shape,
    shared: Set[str],
    tree: TreeConditions,
    root_ids: Iterable[int],
) -> dict[int, int]:
    """Return, by root id, how many filters `in_detail` each tree passes before it fails one."""
    shape, shared, values = parameterized(shape, shared)
    statement, _ = _statement(shape, shared, tree, in_detail=True)
    return dict(statement.rows_for(connection, root_ids, **values))


@memoized
def required_labels(shape: Shape, shared: Set[str]) -> list[Label]:
    """Return the groups' labels that a tree needs itself, as no sharing provider can bring them."""
    labels: list[Label] = []
    for group in shape.groups:
        if group.resources and group.classes.isdisjoint(shared):
            labels += [(TRAITS, each) for each in group.traits.required]
            labels += [(AGGREGATES, each) for each in group.aggregates.required]
    return list(dict.fromkeys(labels))


@cached(LRUCache(CACHED_TERMS, getsizeof=operator.itemgetter(1)), lock=threading.Lock())
def _statement(
    shape: Shape, shared: frozenset[str], tree: TreeConditions, *, in_detail: bool
) -> tuple[Prepared, int]:
    """Return the statement of `passing` or, `in_detail`, of `count_passed`, and its cached size."""
    asked = sa.select(ROOT_ID).where(ROOT_ID.in_(KEYS))
    needed = [each.condition() for each in host_filters(shape, shared, tree)]
    if not in_detail:
        return Prepared(asked.where(*needed)), shape.size
    in_order = list(enumerate(host_filters(shape, shared, tree, in_detail=True)))
    stops = ((each.condition().is_not(sa.true()), number) for number, each in in_order)
    passed = sa.case(*stops, else_=len(in_order))
    # The search's own filters are fewer, and a host that passes them passes every one.
    if len(needed) < len(in_order):
        passed = sa.case((sa.and_(*needed), len(in_order)), else_=passed)
    return Prepared(asked.add_columns(passed)), 3 * shape.size


def _root(root: Group, tree: TreeConditions) -> Iterator[HostFilter]:
    """Yield the filters on the root provider itself: its tree, its aggregates and its traits."""
    for part in (
        Group(in_tree=root.in_tree),
        Group(aggregates=root.aggregates),
        Group(traits=root.traits),
    ):
        if any(part):
            yield HostFilter("a host {}", part, partial(_root_serves, part, tree))


def _root_serves(part: Group, tree: TreeConditions) -> Condition:
    clauses = conditions.serves(ROOT_ID, ROOT_ID, part, lookup=tree.lookup)
    return functools.reduce(operator.and_, clauses)


def _whole_groups(
    shape: Shape, tree: TreeConditions, shared: Set[str], in_detail: bool
) -> Iterator[HostFilter]:
    """Yield the filters of a candidates query, where each amount comes from one provider."""
    needs = list(shape.suffixed)
    if unsuffixed := shape.unsuffixed:
        yield from _unsuffixed_labels(unsuffixed, tree, shared)
        traits = NameFilter((), unsuffixed.traits.forbidden)
        aggregates = NameFilter((), unsuffixed.aggregates.forbidden)
        needs += [Group((resource,), traits, aggregates) for resource in unsuffixed.resources]
    # The tree's own classes first: they are cheaper to ask for, and more often the ones lacking.
    needs = sorted(dict.fromkeys(needs), key=lambda need: need.classes <= shared)
    for need in needs:
        if need.in_tree and not need.classes <= shared:
            yield _in_tree(need.in_tree)
    yield from _totals(shape, tree, shared, even_single=in_detail)
    if in_detail:
        amounts = [Group((resource,)) for need in needs for resource in need.resources]
        needs = list(dict.fromkeys([*amounts, *needs]))
    yield from (_one_provider(need, tree, shared) for need in needs)


def _split_groups(
    shape: Shape, tree: TreeConditions, shared: Set[str], in_detail: bool
) -> Iterator[HostFilter]:
    """Yield the filters of a schedule request, where an amount may come from several providers."""
    yield from _totals(shape, tree, shared, even_single=True)
    groups = dict.fromkeys(shape.groups)
    amounts = ((*each, group.is_unsplit(each[0])) for group in groups for each in group.resources)
    for name, amount, is_unsplit in dict.fromkeys(amounts):
        if is_unsplit:
            yield _one_provider(Group(((name, amount),)), tree, shared)
        elif name in shared:
            has_some = partial(tree.has_some_free, [name], NameFilter(), or_sharing=True)
            yield HostFilter(f"some {name} free", Group(((name, amount),)), has_some)
        elif shape.policy is TopologyPolicy.SINGLE_NUMA_NODE:
            yield _on_one_numa_node(name, Counter([amount]), tree)
    if shape.policy is TopologyPolicy.POD_LEVEL:
        wanted = shape.amounts.items()
        yield from (
            _on_one_numa_node(name, each, tree) for name, each in wanted if name not in shared
        )
    for group in groups:
        for choice in group.traits.required:
            traits = NameFilter((choice,), group.traits.forbidden)
            or_sharing = not group.classes.isdisjoint(shared)
            condition = partial(tree.has_some_free, group.classes, traits, or_sharing=or_sharing)
            yield HostFilter("a provider with room, {}", Group(traits=traits), condition)


def _one_provider(need: Group, tree: TreeConditions, shared: Set[str]) -> HostFilter:
    condition = partial(tree.serves, need, or_sharing=need.classes <= shared)
    return HostFilter("one provider {}", need, condition)


def _in_tree(provider_uuid: str) -> HostFilter:
    asked = Group(in_tree=provider_uuid)
    return HostFilter("a host {}", asked, lambda: conditions.root_of(provider_uuid) == ROOT_ID)


def _unsuffixed_labels(
    group: Group, tree: TreeConditions, shared: Set[str]
) -> Iterator[HostFilter]:
    """Yield the filters for the labels that the unsuffixed group asks of its providers together."""
    yield from _root(
        Group(aggregates=NameFilter((), group.aggregates.forbidden), in_tree=group.in_tree), tree
    )
    # Every provider must be a member, so a sharing provider helps only if it could give everything.
    for choice in group.aggregates.required:
        asked = Group(aggregates=NameFilter((choice,)))
        or_sharing = group.classes <= shared
        yield HostFilter(
            "some provider {}", asked, partial(_has_label, tree, AGGREGATES, choice, or_sharing)
        )
    # Any provider may bring a trait, so a sharing provider helps if it gives anything.
    for choice in group.traits.required:
        asked = Group(traits=NameFilter((choice,)))
        or_sharing = bool(group.classes & shared)
        yield HostFilter(
            "some provider {}", asked, partial(_has_label, tree, TRAITS, choice, or_sharing)
        )


def _has_label(
    tree: TreeConditions, labels: LabelTable, names: Set[str], or_sharing: bool
) -> Condition:
    own = labels.in_tree(ROOT_ID, names, tree.lookup)
    if not or_sharing:
        return own
    wanted = NameFilter((frozenset(names),))
    return own | tree.has_sharing_provider(partial(labels.passes, name_filter=wanted))


def _totals(
    shape: Shape, tree: TreeConditions, shared: Set[str], *, even_single: bool
) -> Iterator[HostFilter]:
    """Yield, for each class that is not shared, the filter that the groups' sum of it is free.

    A class that only one group wants gets one only with `even_single`.
    """
    for name, amounts in shape.amounts.items():
        if (even_single or amounts.total() > 1) and name not in shared:
            total = sum(amounts.elements())
            condition = partial(tree.has_free, name, amounts)
            asked = Group(((name, total),))
            yield HostFilter(f"{total} {name} free in all", asked, condition, is_of_sum=True)


def _on_one_numa_node(name: str, amounts: Counter[int], tree: TreeConditions) -> HostFilter:
    total = sum(amounts.elements())
    condition = partial(tree.may_have_on_one_numa_node, name, amounts)
    return HostFilter(f"{total} {name} free on one NUMA node", Group(((name, total),)), condition)
