"""A query with its amounts left blank.

Building a statement costs more than running it. Schedulers send few shapes and many amounts, so
statements are built, and prepared, once for each shape.
"""

from dataclasses import dataclass

from placement.db.blocks import Blank
from placement.model.queries import PLAIN, CandidateQuery, Filter, Group


@dataclass(frozen=True, slots=True)
class Shape:
    plain: Group | None
    suffixed: tuple[Group, ...]
    root_traits: Filter

    @property
    def groups(self) -> tuple[Group, ...]:
        return (self.plain, *self.suffixed) if self.plain else self.suffixed

    @property
    def classes(self) -> frozenset[str]:
        return frozenset().union(*(group.classes for group in self.groups))


def shape_of(query: CandidateQuery) -> tuple[Shape, dict[str, int]]:
    """The shape, and the parameters that fill it in."""
    blanks: dict[tuple[str, int], Blank] = {}

    def blanked(group: Group) -> Group:
        resources = tuple(
            (resource[0], blanks.setdefault(resource, Blank(len(blanks))))
            for resource in group.resources
        )
        return Group(resources, group.traits, group.aggregates, group.in_tree)

    groups = {suffix: blanked(group) for suffix, group in query.groups.items()}
    shape = Shape(groups.pop(PLAIN, None), tuple(groups.values()), query.root_traits)
    return shape, {blank.key: amount for (_, amount), blank in blanks.items()}
