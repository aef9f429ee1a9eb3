"""Quotas: the most of each class that a project's consumers may hold together.

A class has a *limit*, a *borrow* or both. Preemptible claims count only against its borrow or, if
it has none, against its limit like all others.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from placement.model.errors import QuotaExceeded
from placement.model.fleet.providers import Amounts

MAX_LIMIT = 2**53  # which every reader of JSON keeps exactly

Charges = Mapping[tuple[str, str], int]  # by project and class


class Quota(NamedTuple):
    project_id: str
    limits: Amounts
    used: Amounts  # what counts against each limit
    borrow: Amounts
    borrowed: Amounts  # what counts against each borrow
    is_borrowing: bool = False  # as `for_preemptible` returns it

    @staticmethod
    def none(project_id: str) -> "Quota":
        return Quota(project_id, {}, {}, {}, {})

    def for_preemptible(self) -> "Quota":
        """Return the quota as it binds preemptible claims: each borrow in place of the limit."""
        limits, used = self.limits | self.borrow, self.used | self.borrowed
        return self._replace(limits=limits, used=used, is_borrowing=True)

    def counts(self, name: str, *, is_preemptible: bool) -> bool:
        """Return whether such a claim of a class is part of `used`."""
        return name not in self.borrow or is_preemptible == self.is_borrowing

    def part_of(self, charges: Charges, preemptible: Charges | None = None) -> Counter[str]:
        """Return those of some charges that count against its limits. Some may be `preemptible`."""
        own, borrowed = self.project_id, self.borrowed_of(preemptible or {})
        return Counter({name: charges.get((own, name), 0) - borrowed[name] for name in self.limits})

    def borrowed_of(self, preemptible: Charges) -> Counter[str]:
        """Return those of the charges of preemptible claims that count against its borrows."""
        return Counter({name: preemptible.get((self.project_id, name), 0) for name in self.borrow})

    def after(self, charges: Charges, preemptible: Charges) -> "Quota":
        """Return the stored quota after some charges, of which a part is `preemptible`."""
        more = self.borrowed_of(preemptible)
        borrowed = {name: n + more[name] for name, n in self.borrowed.items()}
        return self.plus(self.part_of(charges, preemptible))._replace(borrowed=borrowed)

    def plus(self, more: Mapping[str, int]) -> "Quota":
        return self._replace(used={name: n + more.get(name, 0) for name, n in self.used.items()})

    def minus(self, less: Mapping[str, int]) -> "Quota":
        return self.plus({name: -amount for name, amount in less.items()})

    def refusal(self, more: Mapping[str, int]) -> QuotaExceeded | None:
        """Return the error for a change of these amounts, or None if the quota allows it.

        A project that is over a limit may keep or lower its use. Of several classes that are over,
        it names one for which no release would help, if there is one.
        """
        borrows = self.borrow if self.is_borrowing else {}
        refusals = [
            QuotaExceeded(
                self.project_id, name, limit, self.used[name], more[name], borrow=name in borrows
            )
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
    """Return the quotas in rows that have the table's columns, in the order of the projects."""
    found: dict[str, Quota] = {}
    for project_id, name, limit, used, borrow, preemptible in sorted(map(tuple, rows)):
        quota = found.setdefault(project_id, Quota.none(project_id))
        if borrow is not None:
            quota.borrow[name], quota.borrowed[name] = borrow, preemptible
        if limit is not None:
            quota.limits[name], quota.used[name] = limit, used - quota.borrowed.get(name, 0)
    return list(found.values())
