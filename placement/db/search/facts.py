"""Facts about a request's names and about the fleet, as parts of one UNION ALL.

Each row has its kind, three numbers and a text. KEYS holds classes, traits and uuids alike.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db.search.shape import Shape
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import ZERO, Condition
from placement.db.tables import providers, resource_classes, traits
from placement.model.memo import memoized
from placement.model.names import STANDARD_TRAITS

Facts = Mapping[str, Mapping[str, int]]  # a row's first number, by its kind and its text

NO_TEXT = sa.literal_column("''", sa.String)


def fact(kind: str, text: sa.ColumnElement[Any], *numbers: sa.ColumnElement[Any]) -> Any:
    """Return a SELECT of the kind, three numbers and the text."""
    padded = (*numbers, ZERO, ZERO, ZERO)[:3]
    return sa.select(sa.literal_column(f"'{kind}'"), *padded, text)


def flag(condition: Condition, bit: int = 1) -> sa.ColumnElement[int]:
    return sa.case((condition, sa.literal_column(str(bit), sa.Integer)), else_=ZERO)


_class, _trait = resource_classes.c.name, traits.c.name
CLASSES = fact("class", _class, flag(conditions.is_shared(_class))).where(_class.in_(KEYS))
TRAITS = fact("trait", _trait).where(_trait.in_(KEYS))
ROOTS = fact("root", *providers.c["uuid", "root_id"]).where(providers.c.uuid.in_(KEYS))


class Names(NamedTuple):
    """What a request names, for CLASSES, TRAITS and ROOTS to look up."""

    classes: frozenset[str]
    custom_traits: frozenset[str]
    in_trees: frozenset[str]

    def union(self, other: "Names") -> "Names":
        return Names(*map(frozenset.union, self, other))

    def exist(self, facts: Facts) -> bool:
        return self.classes <= facts["class"].keys() and self.custom_traits <= facts["trait"].keys()

    def shared(self, facts: Facts) -> frozenset[str]:
        """Return those of the classes that some sharing provider has."""
        return frozenset(filter(facts["class"].get, self.classes))

    def roots(self, facts: Facts) -> dict[str, int]:
        """Return the root's id for each `in_tree` that names a provider."""
        return {uuid: root_id for uuid, root_id in facts["root"].items() if uuid in self.in_trees}


@memoized
def names_in(shape: Shape) -> Names:
    groups = {shape.root, *shape.groups}
    named = frozenset().union(*(group.trait_names for group in groups))
    in_trees = frozenset(group.in_tree for group in groups if group.in_tree)
    return Names(shape.classes, named.difference(STANDARD_TRAITS), in_trees)
