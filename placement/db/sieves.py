"""The conditions that a tree must meet to be searched.

Together they say that the tree, with its sharing providers, can serve every group. Whether it
can serve them all at once is left to the search.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Set

from placement.db import blocks
from placement.db.blocks import AGGREGATES, TRAITS, Condition, Labelling
from placement.db.reach import ROOT_ID, Reach
from placement.db.shapes import Shape
from placement.db.survey import Survey
from placement.model.queries import Filter, Group


def for_shape(shape: Shape, facts: Survey) -> Iterator[Condition]:
    reach, shared = facts.reach, facts.shared
    yield from reach.is_offered()
    if shape.plain:
        yield from _plain_labels(shape.plain, reach, shared)
    yield from TRAITS.passes(ROOT_ID, shape.root_traits)
    yield from _totals(shape, reach, shared)
    # The tree's own classes first: they are cheaper to ask for, and more often the ones lacking.
    for group in sorted(_single_provider_needs(shape), key=lambda need: need.classes <= shared):
        by_pool = group.classes <= shared
        if group.in_tree and not by_pool:
            yield blocks.root_of(group.in_tree) == ROOT_ID
        yield reach.serves(group, by_pool=by_pool)


def _single_provider_needs(shape: Shape) -> list[Group]:
    needs = list(shape.suffixed)
    if plain := shape.plain:
        traits, aggregates = Filter((), plain.traits.banned), Filter((), plain.aggregates.banned)
        needs += [Group((resource,), traits, aggregates) for resource in plain.resources]
    return list(dict.fromkeys(needs))


def _plain_labels(group: Group, reach: Reach, shared: Set[str]) -> Iterator[Condition]:
    """What the plain group asks of its providers together."""
    if group.in_tree:
        yield blocks.root_of(group.in_tree) == ROOT_ID
    if group.aggregates.banned:
        yield ~AGGREGATES.on_provider(ROOT_ID, group.aggregates.banned)
    # Every provider must be a member, so a pool helps only if it could be the only one.
    # Any provider may bring a trait, so a pool helps if it gives anything.
    for labelling, wish, by_pool in (
        (AGGREGATES, group.aggregates, group.classes <= shared),
        (TRAITS, group.traits, bool(group.classes & shared)),
    ):
        for choice in dict.fromkeys(wish.wanted):
            yield has_label(reach, labelling, choice, by_pool=by_pool)


def has_label(reach: Reach, labelling: Labelling, names: Set[str], *, by_pool: bool) -> Condition:
    own = labelling.in_tree(ROOT_ID, names)
    if not by_pool:
        return own
    return own | reach.has_pool(lambda pool, _: [labelling.on_provider(pool, names)])


def _totals(shape: Shape, reach: Reach, shared: Set[str]) -> Iterator[Condition]:
    """A class that several groups want must be free in that sum: 8 are not found among 7."""
    wanted: dict[str, Counter[int]] = defaultdict(Counter)
    for group in shape.groups:
        for name, amount in group.resources:
            wanted[name][amount] += 1
    for name, amounts in wanted.items():
        if amounts.total() > 1 and name not in shared:
            parts = (blocks.big(amount) * count for amount, count in amounts.items())
            yield reach.has_free(name, functools.reduce(operator.add, parts))
