"""A bound on the work of one search."""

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
