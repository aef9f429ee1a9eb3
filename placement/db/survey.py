"""One statement that tells how a candidate query is best run."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import blocks, tables
from placement.db.blocks import AGGREGATES, TRAITS, Labelling
from placement.db.shapes import Shape

Label = tuple[Labelling, frozenset[str]]  # any one of these traits, or of these aggregates

_RARE_BELOW = 500  # providers
_MOST_LABELS = 8
_MOST_COLUMNS = 500


@dataclass(frozen=True, slots=True)
class Survey:
    names_exist: bool
    shared: frozenset[str]  # the wanted classes that some sharing provider has
    roots: dict[str, int]  # for each `in_tree` that exists
    rare: Label | None  # what few trees have, and every tree in the answer needs


def take(connection: sa.Connection, shape: Shape) -> Survey:
    questions = _questions(shape)
    answers = itertools.chain.from_iterable(
        connection.execute(statement).one() for statement in questions.statements
    )
    names_exist = bool(next(answers))
    shared = frozenset(name for name in questions.classes if next(answers))
    roots = {uuid: root for uuid in questions.named if (root := next(answers))}
    # A sharing provider can bring a label in place of the tree.
    rare = [label for label, by in questions.labels if next(answers) and by.isdisjoint(shared)]
    return Survey(names_exist, shared, roots, rare[0] if rare else None)


@dataclass(frozen=True, slots=True)
class _Questions:
    classes: list[str]
    named: list[str]
    labels: list[tuple[Label, frozenset[str]]]
    statements: list[sa.Executable]


@functools.lru_cache(maxsize=128)
def _questions(shape: Shape) -> _Questions:
    classes = sorted({name for group in shape.groups for name in group.classes})
    traits = shape.root_traits.names.union(*(group.traits.names for group in shape.groups))
    named = sorted({group.in_tree for group in shape.groups if group.in_tree})
    labels = list(dict.fromkeys(_labels(shape)))[:_MOST_LABELS]
    columns = [
        _all_stored(tables.resource_classes, classes) & _all_stored(tables.traits, sorted(traits)),
        *map(blocks.is_shared, classes),
        *map(blocks.root_of, named),
        *(labelling.is_rare(names, _RARE_BELOW) for (labelling, names), _ in labels),
    ]
    parts = (columns[at : at + _MOST_COLUMNS] for at in range(0, len(columns), _MOST_COLUMNS))
    return _Questions(classes, named, labels, [sa.select(*part) for part in parts])


def _labels(shape: Shape) -> Iterator[tuple[Label, frozenset[str]]]:
    """Each wanted label, with the classes of the group that wants it."""
    for choice in shape.root_traits.wanted:
        yield (TRAITS, choice), frozenset()
    for group in shape.groups:
        if group.resources:
            yield from (((TRAITS, each), group.classes) for each in group.traits.wanted)
            yield from (((AGGREGATES, each), group.classes) for each in group.aggregates.wanted)


def _all_stored(table: sa.Table, names: list[str]) -> blocks.Condition:
    stored = sa.select(sa.func.count()).where(blocks.among(table.c.name, names))
    return stored.scalar_subquery() == len(names) if names else sa.true()
