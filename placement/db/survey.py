"""One statement that tells how a candidate query is best run."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import blocks, tables
from placement.db.availability import ANY_INNER_OUT, ANY_STATE
from placement.db.blocks import AGGREGATES, TRAITS, Labelling
from placement.db.prepared import Prepared
from placement.db.reach import Reach
from placement.db.shapes import Shape
from placement.model.names import STANDARD_CLASSES, STANDARD_TRAITS
from placement.model.trees import NO_TREE

Label = tuple[Labelling, frozenset[str]]  # any one of these traits, or of these aggregates

_RARE_BELOW = 500  # providers
_LARGE_ABOVE = 4000  # providers, as far as the roots' ids tell
_MOST_LABELS = 8
_MOST_CLASSES = 64  # any further one is taken to be shared, which is slower but never wrong


@dataclass(frozen=True, slots=True)
class Survey:
    names_exist: bool
    shared: frozenset[str]  # the wanted classes that some sharing provider has
    roots: tuple[tuple[str, int], ...]  # for each `in_tree`, its root's id or NO_TREE
    reach: Reach
    rare: Label | None  # what few trees have, and every tree in the answer needs
    is_large: bool  # probing every tree would be slow


def take(connection: sa.Connection, shape: Shape, *, emptied: bool = False) -> Survey:
    """`emptied` plans for a fleet where nothing is allocated, disabled or down."""
    questions = _questions(shape)
    answers = iter(questions.statement.rows(connection)[0])
    names_exist = bool(next(answers))
    is_large = bool(next(answers))
    reach = Reach(bool(next(answers)), bool(next(answers)))
    shared = shape.classes - {name for name in questions.is_shared if not next(answers)}
    roots = tuple((uuid, next(answers)) for uuid in questions.root_of)
    # A sharing provider can bring a label in place of the tree.
    rare = [label for label, by in questions.labels if next(answers) and by.isdisjoint(shared)]
    return Survey(
        names_exist,
        shared,
        roots,
        Reach(is_empty=True) if emptied else reach,
        rare[0] if rare else None,
        is_large,
    )


def holds(shape: Shape, facts: Survey) -> blocks.Condition:
    """All that a right answer depends on is as the survey found it."""
    questions = _questions(shape)
    return sa.and_(
        questions.names_exist,
        *_same_states(facts.reach),
        *(is_so if name in facts.shared else ~is_so for name, is_so in questions.is_shared.items()),
        *(questions.root_of[uuid] == root_id for uuid, root_id in facts.roots),
    )


def _same_states(reach: Reach) -> Iterator[blocks.Condition]:
    """A plan that looks for states stays right when they have gone."""
    if reach.is_empty:
        return
    if not reach.has_states:
        yield ~ANY_STATE
    elif not reach.has_inner_out:
        yield ~ANY_INNER_OUT


@dataclass(frozen=True, slots=True)
class _Questions:
    names_exist: blocks.Condition
    is_shared: dict[str, blocks.Condition]
    root_of: dict[str, blocks.Id]
    labels: list[tuple[Label, frozenset[str]]]
    statement: Prepared


@functools.lru_cache(maxsize=128)
def _questions(shape: Shape) -> _Questions:
    traits = shape.root.traits.names.union(*(group.trait_names for group in shape.groups))
    names_exist = sa.and_(
        sa.true(),
        *_all_stored(tables.resource_classes, shape.classes.difference(STANDARD_CLASSES)),
        *_all_stored(tables.traits, traits.difference(STANDARD_TRAITS)),
    )
    is_shared = {name: blocks.is_shared(name) for name in sorted(shape.classes)[:_MOST_CLASSES]}
    root_of: dict[str, blocks.Id] = {
        group.in_tree: sa.func.coalesce(blocks.root_of(group.in_tree), NO_TREE)
        for group in shape.groups
        if group.in_tree
    }
    labels = list(dict.fromkeys(_labels(shape)))[:_MOST_LABELS]
    rarities = (labelling.is_rare(names, _RARE_BELOW) for (labelling, names), _ in labels)
    is_large = blocks.probe(tables.trees, tables.trees.c.id > _LARGE_ABOVE)
    general = names_exist, is_large, ANY_STATE, ANY_INNER_OUT
    statement = Prepared(sa.select(*general, *is_shared.values(), *root_of.values(), *rarities))
    return _Questions(names_exist, is_shared, root_of, labels, statement)


def _labels(shape: Shape) -> Iterator[tuple[Label, frozenset[str]]]:
    """Each wanted label, with the classes of the group that wants it."""
    yield from (((TRAITS, each), frozenset()) for each in shape.root.traits.wanted)
    yield from (((AGGREGATES, each), frozenset()) for each in shape.root.aggregates.wanted)
    for group in shape.groups:
        if group.resources:
            yield from (((TRAITS, each), group.classes) for each in group.traits.wanted)
            yield from (((AGGREGATES, each), group.classes) for each in group.aggregates.wanted)


def _all_stored(table: sa.Table, names: frozenset[str]) -> Iterator[blocks.Condition]:
    if names:
        stored = sa.select(sa.func.count()).where(blocks.among(table.c.name, names))
        yield stored.scalar_subquery() == len(names)
