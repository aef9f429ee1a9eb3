"""A bound on the work of one search.

Budgets for work that may be given up, and for work that every host is entitled to.
"""

from placement.model.errors import LimitExceeded


class Budget:
    """Counts the steps that find nothing. Its end is an error, never an empty answer."""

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


_SPARE_STEPS = 40_000
_STEPS_PER_HOST = 1_000


class _GivenUp(Exception):
    pass


class Spare(Budget):
    """For improving on an answer. When these steps run out, the `with` block just ends."""

    def __init__(self, steps: int = _SPARE_STEPS) -> None:
        super().__init__(steps)

    def __enter__(self) -> "Spare":
        return self

    def __exit__(self, kind: object, *_: object) -> bool:
        return kind is _GivenUp

    @property
    def spent(self) -> int:
        return self._limit - self._left

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise _GivenUp


class Allowance(Budget):
    """A host's first steps are free, so that a fleet's size alone never ends the budget."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(_STEPS_PER_HOST)
        self._budget = budget

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            self._budget.spend(steps)
