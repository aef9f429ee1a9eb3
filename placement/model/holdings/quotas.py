"""Quotas: the most of each class that a project's consumers may hold together."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from placement.model.errors import QuotaExceeded
from placement.model.fleet.providers import Amounts

MAX_LIMIT = 2**53  # which every reader of JSON keeps exactly


class Quota(NamedTuple):
    project_id: str
    limits: Amounts
    used: Amounts  # of the classes that have a limit

    def part_of(self, charges: Mapping[tuple[str, str], int]) -> Counter[str]:
        """Return those of some amounts by project and class that count against its limits."""
        return Counter({name: charges.get((self.project_id, name), 0) for name in self.limits})

    def plus(self, more: Mapping[str, int]) -> "Quota":
        return self._replace(used={name: n + more.get(name, 0) for name, n in self.used.items()})

    def minus(self, less: Mapping[str, int]) -> "Quota":
        return self.plus({name: -amount for name, amount in less.items()})

    def refusal(self, more: Mapping[str, int]) -> QuotaExceeded | None:
        """Return the error for a change of these amounts, or None if the quota allows it.

        A project that is over a limit may keep or lower its use. Of several classes that are over,
        it names one for which no release would help, if there is one.
        """
        refusals = [
            QuotaExceeded(self.project_id, name, limit, self.used[name], more[name])
            for name, limit in sorted(self.limits.items())
            if more.get(name, 0) > max(0, limit - self.used[name])
        ]
        return max(refusals, key=lambda each: each.wanted > each.limit, default=None)

    def refusal_of_time(
        self, booked: Mapping[str, int], idle: Mapping[str, int]
    ) -> QuotaExceeded | None:
        """Return the error for a booking whose own window would be over a limit, or None.

        `idle` is the part of `used` that the project has booked only for other times. So one that
        is over a lowered limit cannot book its own units on and on.
        """
        if error := self.minus(idle).refusal(booked):
            name = error.resource_class
            return QuotaExceeded(self.project_id, name, error.limit, self.used[name], error.wanted)
        return None

    def most_consumers(self, each: Mapping[str, int], up_to: int) -> int:
        """Return how many more consumers of these amounts the quota allows."""
        rooms = ((self.limits[n] - self.used[n]) // each[n] for n in self.limits.keys() & each)
        return max(0, min([up_to, *rooms]))


def quotas_of(rows: Iterable[Sequence[Any]]) -> list[Quota]:
    """Return rows of project, class, limit and use as quotas, in the order of the projects."""
    found: dict[str, Quota] = {}
    for project_id, name, limit, amount in sorted(map(tuple, rows)):
        quota = found.setdefault(project_id, Quota(project_id, {}, {}))
        quota.limits[name], quota.used[name] = int(limit), amount
    return list(found.values())
