"""Limits on the work of one search, counted in steps."""

from placement.model.errors import LimitExceeded

_SOFT_STEPS = 40_000
_FREE_STEPS_PER_HOST = 1_000


class Budget:
    """A count of the steps that a search may spend without finding anything.

    Running out raises LimitExceeded, so that it is never mistaken for an empty answer.
    """

    def __init__(self, steps: int) -> None:
        self._limit = self._left = steps

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise LimitExceeded(
                "The search took too many steps; ask for fewer groups or a smaller limit",
                "search_budget",
                self._limit,
            )


class SoftBudget(Budget):
    """A budget for optional work, such as improving an answer that is already valid.

    It is a context manager. When its steps run out, the `with` block ends without an error.
    """

    def __init__(self, steps: int = _SOFT_STEPS) -> None:
        super().__init__(steps)

    def __enter__(self) -> "SoftBudget":
        return self

    def __exit__(self, kind: object, *_: object) -> bool:
        return kind is _SoftBudgetSpent

    @property
    def spent(self) -> int:
        return self._limit - self._left

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise _SoftBudgetSpent


class HostBudget(Budget):
    """A budget for one host, whose first steps are free and whose others are charged to `budget`.

    So the size of a fleet alone never exhausts a request's budget.
    """

    def __init__(self, budget: Budget) -> None:
        super().__init__(_FREE_STEPS_PER_HOST)
        self._budget = budget

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            self._budget.spend(steps)


class _SoftBudgetSpent(Exception):
    """Unwinds a search to the `with` block of its SoftBudget."""
