"""The limit on the work of one request, counted in steps.

A request has one `Budget`. Work that an answer needs is charged to it, and running out is an error.
Work that only improves an answer is charged to its `allowance`, and running out ends that work.

Each new budget is also a checkpoint for the request's deadline, and so is each stretch of steps.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from placement.model.checkpoints import checkpoint, seconds_left
from placement.model.errors import LimitExceeded

STEPS_FOR_A_HOST = 250  # what loading a host and planning a small request on it takes
_SOFT_STEPS = 40_000
_FREE_STEPS = 1_000
_STRETCH = 2_000


@dataclass(slots=True)
class Allowance:
    """The steps that a request may still spend on improving answers that are already valid."""

    left: int


class Budget:
    """A count of the steps that a search may spend without finding anything.

    Running out raises LimitExceeded, so that it is never mistaken for an empty answer.
    """

    def __init__(self, steps: int, allowance: Allowance | None = None) -> None:
        self.limit = self._left = steps
        self.allowance = allowance or Allowance(steps)
        self._begin_stretch()

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < self._end_of_stretch:
            if self._left < 0:
                raise LimitExceeded(
                    "The search took too many steps; ask for fewer groups or a smaller limit",
                    "search_budget",
                    self.limit,
                )
            self._begin_stretch()

    def _begin_stretch(self) -> None:
        self._end_of_stretch = max(self._left - _STRETCH, 0)
        checkpoint()


class PlanBudget(Budget):
    """A budget for a search that has an answer at any time, and so must end before the deadline."""

    def __init__(self, steps: int, allowance: Allowance) -> None:
        self._spare_seconds = seconds_left() / 2  # in which to put the answer in order
        super().__init__(steps, allowance)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Charge nothing in a block, which works on what has been found so far."""
        left, self._left = self._left, sys.maxsize
        self._begin_stretch()
        try:
            yield
        finally:
            self._left, self._end_of_stretch = left, max(left, 0)

    def _begin_stretch(self) -> None:
        if self._left <= self.limit and seconds_left() < self._spare_seconds:
            self._left = 0
        super()._begin_stretch()


class SoftBudget(Budget):
    """A budget for one piece of optional work, which draws on the allowance of `budget`.

    It is a context manager. When its steps run out, the `with` block ends without an error. It has
    a few steps even once the allowance is spent, which is enough for a small request.
    """

    def __init__(self, budget: Budget, steps: int = _SOFT_STEPS) -> None:
        super().__init__(min(steps, max(budget.allowance.left, _FREE_STEPS)), budget.allowance)

    def __enter__(self) -> "SoftBudget":
        return self

    def __exit__(self, kind: object, *_: object) -> bool:
        return kind is _SoftBudgetSpent

    @property
    def spent(self) -> int:
        return self.limit - self._left

    def spend(self, steps: int) -> None:
        self._left -= steps
        self.allowance.left -= steps
        if self._left < self._end_of_stretch:
            if self._left < 0:
                raise _SoftBudgetSpent
            self._begin_stretch()


class HostBudget(Budget):
    """A budget for one host, whose first steps are free and whose others are charged to `budget`.

    So a request of a few groups never exhausts its budget through the size of the fleet alone.
    """

    def __init__(self, budget: Budget) -> None:
        super().__init__(_FREE_STEPS, budget.allowance)
        self._budget = budget

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            self._budget.spend(min(steps, -self._left))


class _SoftBudgetSpent(Exception):
    """Unwinds a search to the `with` block of its SoftBudget."""
