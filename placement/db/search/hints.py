"""What a worker remembers of the fleet between candidates queries. No answer rests on it."""

import time
from collections.abc import Callable
from typing import NamedTuple

_SECONDS, _MOST_WIDTHS = 60, 256


class Assumed(NamedTuple):
    """What a statement takes to be true of the fleet, so that it has no needless conditions.

    The statement also reads whether that is so, and if not, it is built and run again.
    """

    shared: frozenset[str] = frozenset()  # the classes that some sharing provider has
    has_states: bool = False  # some provider has a row in provider_states
    has_withheld_non_roots: bool = False
    has_maintenance: bool = False  # at any time


class Hints:
    """Guesses that spare a query a round trip. Threads may overwrite each other's."""

    def __init__(self) -> None:
        self._known = Assumed()
        self._ends: dict[int, tuple[float, int]] = {}

    def assumed(self, classes: frozenset[str]) -> Assumed:
        shared, *rest = self._known
        return Assumed(shared & classes, *rest)

    def correct(self, classes: frozenset[str], found: Assumed) -> None:
        self._known = found._replace(shared=self._known.shared - classes | found.shared)

    def end_of_first(self, width: int, read: Callable[[], int]) -> int:
        """Return the id up to which there have lately been so many trees.

        A range may end at any id. One that is out of date only makes a page too large or small.
        """
        until, last = self._ends.get(width, (0, 0))
        if (now := time.monotonic()) >= until:
            kept = self._ends if len(self._ends) < _MOST_WIDTHS else {}
            self._ends = kept | {width: (now + _SECONDS, last := read())}
        return last
