"""The shape of a request: all that its SQL depends on.

Building a statement costs more than running it. Schedulers send few shapes and many amounts, so
statements are built and prepared once for each `parameterized` shape, whose amounts are parameters.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from placement.db.sql.conditions import Placeholder
from placement.model.queries import UNSUFFIXED, CandidateQuery, Group
from placement.model.scheduling import ScheduleRequest, TopologyPolicy


class Shape(NamedTuple):
    """A candidates query or a schedule request, in the one hashable form that the filters read."""

    unsuffixed: Group | None
    suffixed: tuple[Group, ...]
    root: Group  # what the tree's root must meet
    policy: TopologyPolicy | None = None  # only a schedule request has one

    @property
    def is_schedule(self) -> bool:
        """Whether it is of a schedule request, whose amounts may come from several providers."""
        return self.policy is not None

    @property
    def groups(self) -> tuple[Group, ...]:
        return (self.unsuffixed, *self.suffixed) if self.unsuffixed else self.suffixed

    @property
    def classes(self) -> frozenset[str]:
        return frozenset().union(*(group.classes for group in self.groups))

    @property
    def amounts(self) -> dict[str, Counter[int]]:
        """Return, for each class, how many groups want each amount."""
        amounts: dict[str, Counter[int]] = defaultdict(Counter)
        for group in self.groups:
            for name, amount in group.resources:
                amounts[name][amount] += 1
        return amounts

    def parameterized(self) -> tuple["Shape", dict[str, int]]:
        """Return the shape with a Placeholder for each amount, and the values that fill them in."""
        placeholders: dict[tuple[str, int], Placeholder] = {}

        def with_placeholders(group: Group) -> Group:
            resources = [
                (r[0], placeholders.setdefault(r, Placeholder(len(placeholders))))
                for r in group.resources
            ]
            return Group(tuple(resources), *group[1:])

        unsuffixed = self.unsuffixed and with_placeholders(self.unsuffixed)
        shape = Shape(unsuffixed, tuple(map(with_placeholders, self.suffixed)), *self[2:])
        return shape, {placeholder.key: amount for (_, amount), placeholder in placeholders.items()}


def shape_of_query(query: CandidateQuery) -> Shape:
    suffixed = tuple(group for suffix, group in query.groups.items() if suffix != UNSUFFIXED)
    return Shape(query.groups.get(UNSUFFIXED), suffixed, Group(traits=query.root_traits))


def shape_of_schedule(request: ScheduleRequest) -> Shape:
    root = Group((), request.root_traits, request.member_of, request.in_tree)
    return Shape(None, tuple(request.groups.values()), root, request.policy)
